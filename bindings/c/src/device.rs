//! Choosing where to compute.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use kgdial::compute::{Device, DeviceChoice};

use crate::arguments::{required, text};
use crate::results::{free, give};
use crate::status::{create, kgdial_status, release};

/// Where models compute. Threads may share it.
pub struct kgdial_device {
    pub(crate) device: Device,
    choice: DeviceChoice,
    /// The error of each GPU that "auto" tried and could not use.
    gpu_errors: Vec<String>,
}

/// Which device was chosen, and why.
#[repr(C)]
pub struct kgdial_device_info {
    /// The name that opens this device, such as "cpu" or "cuda:0".
    pub name: *const c_char,
    /// That name, with the device's model.
    pub description: *const c_char,
    /// Why it was chosen, in one line.
    pub reason: *const c_char,
    /// The error of each GPU that "auto" tried and could not use.
    pub gpu_errors: *const *const c_char,
    /// The length of `gpu_errors`.
    pub gpu_error_count: usize,
    /// Whether it is a CUDA or wgpu device.
    pub is_gpu: bool,
}

impl kgdial_device {
    fn explain_choice(&self) -> &'static str {
        match self.choice {
            DeviceChoice::Auto if self.device.is_gpu() => "it is the first hardware GPU that works",
            DeviceChoice::Auto if self.gpu_errors.is_empty() => "no hardware GPU is available",
            DeviceChoice::Auto => "no hardware GPU works",
            _ => "it was requested by name",
        }
    }
}

/// Opens "auto", "cpu", "cuda", "cuda:N", "wgpu" or "wgpu:N". A `threads` of 1 keeps each
/// call on its caller's thread, and 0 takes one for each core.
///
/// In a process that was forked after a GPU driver was initialized, "auto" takes the CPU. Opening a
/// GPU, or computing on an inherited one, is KGDIAL_DEVICE. Inherited handles can still be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_device_open(
    name: *const c_char,
    threads: usize,
    device: Option<&mut MaybeUninit<Option<Box<kgdial_device>>>>,
) -> kgdial_status {
    create(device, || {
        // SAFETY: by the contract, `name` is null or a C string.
        let choice = unsafe { text(name, "name") }?.parse()?;
        let mut gpu_errors = Vec::new();
        let device =
            Device::open_reporting(choice, threads, |error| gpu_errors.push(error.to_string()))?;
        Ok(kgdial_device { device, choice, gpu_errors })
    })
}

/// Tells which device `kgdial_device_open` chose, and why.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_device_get_info(
    device: Option<&kgdial_device>,
    info: Option<&mut MaybeUninit<*mut kgdial_device_info>>,
) -> kgdial_status {
    give(info, |arena| {
        let handle = required(device, "device")?;
        let description = handle.device.to_string();
        Ok(kgdial_device_info {
            name: arena.text(description.split(' ').next().unwrap_or_default()),
            description: arena.text(&description),
            reason: arena.text(handle.explain_choice()),
            gpu_errors: arena.list(&handle.gpu_errors, |error| arena.text(error)),
            gpu_error_count: handle.gpu_errors.len(),
            is_gpu: handle.device.is_gpu(),
        })
    })
}

/// Frees a device's information.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_device_info_free(info: *mut kgdial_device_info) {
    // SAFETY: by the contract, `info` is null or a live result of `kgdial_device_get_info`.
    unsafe { free(info) }
}

/// Frees a device's handle.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_device_free(device: Option<Box<kgdial_device>>) {
    release(device);
}
