//! A context's kernels, each loaded on its first use: the driver has to compile their PTX.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CStr, CString};
use std::ptr::{null_mut, without_provenance_mut};

use cudarc::driver::result;
use cudarc::driver::sys::{self, CUjit_option as JitOption};

use super::driver::{Current, check, failed};
use super::ptx::Signature;
use crate::compute::backend::gpu::{Family, Launch};
use crate::{Error, Result};

/// Enough for the first few lines of the compiler's errors.
const LOG_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Kernels {
    modules: HashMap<&'static str, sys::CUmodule>,
    /// By family and name.
    kernels: HashMap<(&'static str, &'static str), Kernel>,
}

struct Kernel {
    function: sys::CUfunction,
    signature: Signature,
    /// What it has reserved, beyond what it declares.
    shared_bytes: u32,
}

impl Kernels {
    /// Fails unless the launch has the arguments that its kernel declares.
    pub fn function(&mut self, launch: &Launch, _: &Current) -> Result<sys::CUfunction> {
        let kernel = match self.kernels.entry((launch.family.name, launch.kernel)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let module = match self.modules.entry(launch.family.name) {
                    Entry::Occupied(loaded) => *loaded.get(),
                    Entry::Vacant(place) => *place.insert(compile(launch.family)?),
                };
                let name = CString::new(launch.kernel).expect("a kernel's name has no NUL");
                // SAFETY: modules stay loaded until `unload`.
                let function = unsafe { result::module::get_function(module, name) };
                let function = function.map_err(failed("find a kernel"))?;
                place.insert(Kernel {
                    function,
                    signature: Signature::of(launch)?,
                    shared_bytes: 0,
                })
            }
        };
        kernel.signature.check(launch)?;
        if launch.shared_bytes > kernel.shared_bytes {
            // A block gets more than 48 KiB only if its kernel asks.
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            let bytes = launch.shared_bytes as i32;
            // SAFETY: the function is live.
            let status = unsafe { sys::cuFuncSetAttribute(kernel.function, limit, bytes) };
            check(status, "reserve shared memory")?;
            kernel.shared_bytes = launch.shared_bytes;
        }
        Ok(kernel.function)
    }

    /// # Safety
    /// None of its kernels is running, or will be launched again.
    pub unsafe fn unload(&mut self) {
        self.kernels.clear();
        for (_, module) in self.modules.drain() {
            // SAFETY: as the caller promises.
            let _ = unsafe { result::module::unload(module) };
        }
    }
}

fn compile(family: &Family) -> Result<sys::CUmodule> {
    let (mut module, mut log) = (null_mut(), [0u8; LOG_BYTES]);
    let mut options =
        [JitOption::CU_JIT_ERROR_LOG_BUFFER, JitOption::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    // A number stands in the place of its option's pointer.
    let mut values = [log.as_mut_ptr().cast(), without_provenance_mut(LOG_BYTES)];
    let (ptx, count) = (family.ptx.as_ptr().cast(), options.len() as u32);
    // SAFETY: `family!` ends the PTX with a NUL, and the log has the room that is stated.
    let status = unsafe {
        sys::cuModuleLoadDataEx(&mut module, ptx, count, options.as_mut_ptr(), values.as_mut_ptr())
    };
    check(status, &format!("compile {}.ptx", family.name)).map(|()| module).map_err(|error| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        Error::Device(log.lines().fold(error.to_string(), |text, line| text + "; " + line.trim()))
    })
}
