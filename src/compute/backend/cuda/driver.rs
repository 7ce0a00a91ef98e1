//! The CUDA driver: its cards, a context on one, and handles that free themselves.
//!
//! This uses `cudarc`'s thin bindings, because its owning types make a graph only by capturing a
//! stream: see [`super::graph`].

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult, CUstreamCaptureMode};
use cudarc::driver::{DriverError, result};

use super::kernels::Kernels;
use crate::compute::backend::gpu::{Launch, TensorCores};
use crate::compute::fork;
use crate::{Error, Result};

/// What the committed PTX calls for: see `scripts/ptx.py`.
const OLDEST_DRIVER: i32 = 12_000;
const OLDEST_CAPABILITY: i32 = 7;
/// From here on, tensor cores take tf32 and bf16.
const TENSOR_CAPABILITY: i32 = 8;
/// The compute capability by which CUDA marks a device that is emulated on the CPU.
const EMULATION_CAPABILITY: i32 = 9999;
/// A multiprocessor holds up to 2,048 threads.
const BLOCKS_PER_MULTIPROCESSOR: usize = 8;
/// Names that cudarc also tries.
const DRIVER_LIBRARIES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

/// An adapter for `map_err` that says what was being done.
pub(super) fn failed(action: &str) -> impl FnOnce(DriverError) -> Error {
    move |error| {
        let cause = match error.error_string() {
            _ if error.0 == CUresult::CUDA_ERROR_STUB_LIBRARY => {
                "its library is the toolkit's stub; take `stubs` off the library path".into()
            }
            _ if error.0 == CUresult::CUDA_ERROR_NOT_INITIALIZED => {
                "initialization error, as in a process that was forked after its parent used CUDA"
                    .into()
            }
            Ok(text) => text.to_string_lossy().into_owned(),
            Err(_) => format!("{:?}", error.0),
        };
        Error::Device(format!("CUDA could not {action}: {cause}"))
    }
}

pub(super) fn check(status: CUresult, action: &str) -> Result<()> {
    status.result().map_err(failed(action))
}

pub(super) struct Card {
    device: sys::CUdevice,
    /// The major and minor compute capability.
    pub capability: (i32, i32),
    /// The major version of CUDA that its driver is for.
    pub driver: i32,
    pub description: String,
    pub emulated: bool,
    /// The blocks that fill it.
    pub max_groups: usize,
    pub tensor_cores: Option<TensorCores>,
}

impl Card {
    /// Whether it is the emulator under `KGDIAL_EMULATOR_DRY_RUN=1`, whose results are all invalid.
    pub fn is_dry_run(&self) -> bool {
        self.emulated && self.description.contains("dry run")
    }

    /// Identifies the device and its driver, unless a query fails or it is a dry run.
    pub fn read_fingerprint(&self) -> Option<String> {
        if self.is_dry_run() || fork::is_driver_inherited() {
            return None;
        }
        let mut uuid = sys::CUuuid { bytes: [0; 16] };
        let mut cuda_version = 0;
        // SAFETY: each call writes only its first argument, and `device` came from the driver.
        unsafe {
            sys::cuDeviceGetUuid_v2(&mut uuid, self.device).result().ok()?;
            sys::cuDriverGetVersion(&mut cuda_version).result().ok()?;
        }
        // The driver API has only the CUDA version, which several driver releases share.
        let release = std::fs::read_to_string("/proc/driver/nvidia/version").unwrap_or_default();
        let Self { description, capability, max_groups, .. } = self;
        Some(format!(
            "{:?}",
            (uuid.bytes, description, capability, max_groups, cuda_version, release)
        ))
    }
}

/// cudarc has such a function only while no crate in the build makes it link the driver.
fn is_driver_installed() -> bool {
    static LIBRARY: LazyLock<Option<libloading::Library>> = LazyLock::new(|| {
        // SAFETY: the driver's initializers have no preconditions, and it is never unloaded.
        DRIVER_LIBRARIES.iter().find_map(|&name| unsafe { libloading::Library::new(name) }.ok())
    });
    LIBRARY.is_some()
}

/// The cards, of which there are none without a driver. The outer error is a driver that does not work.
///
/// Every other driver call comes after this, because `cudarc` panics on a missing library or symbol.
pub(super) fn cards() -> Result<Vec<Result<Card>>> {
    if !is_driver_installed() {
        return Ok(Vec::new());
    }
    fork::claim_drivers()?;
    let mut version = 0;
    // SAFETY: it writes one integer, and may be called before `cuInit`.
    check(unsafe { sys::cuDriverGetVersion(&mut version) }, "start")?;
    let (major, minor) = (version / 1000, version % 1000 / 10);
    if version < OLDEST_DRIVER {
        return Err(Error::Device(format!(
            "the driver is for CUDA {major}.{minor}; update it to one for 12.0 or later"
        )));
    }
    match result::init() {
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => return Ok(Vec::new()),
        started => started.map_err(failed("start"))?,
    }
    let count = result::device::get_count().map_err(failed("count its cards"))?;
    Ok((0..count).map(|it| card(it, major).map_err(failed("describe the card"))).collect())
}

fn card(ordinal: i32, driver: i32) -> Result<Card, DriverError> {
    let device = result::device::get(ordinal)?;
    // SAFETY: the driver has just given out `device`.
    let attribute = |which| unsafe { result::device::get_attribute(device, which) };
    // SAFETY: likewise.
    let gibibytes = unsafe { result::device::total_mem(device) }? as f64 / f64::from(1 << 30);
    let capability = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let multiprocessors = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
    let multiprocessors = multiprocessors.max(1) as usize;
    let shared_bytes =
        attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize;
    Ok(Card {
        device,
        capability: (
            capability,
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ),
        driver,
        description: format!("{}, {gibibytes:.0} GiB", result::device::get_name(device)?),
        emulated: capability == EMULATION_CAPABILITY,
        max_groups: multiprocessors * BLOCKS_PER_MULTIPROCESSOR,
        tensor_cores: (capability >= TENSOR_CAPABILITY)
            .then_some(TensorCores { multiprocessors, shared_bytes }),
    })
}

/// A card's primary context, which other CUDA libraries in the process share.
pub(super) struct Context {
    pub card: Card,
    raw: sys::CUcontext,
    pub stream: sys::CUstream,
    owns_stream: bool,
    kernels: Mutex<Kernels>,
    is_lost: AtomicBool,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Context {}
// SAFETY: the driver locks its contexts, streams and modules itself.
unsafe impl Sync for Context {}

/// While this lives, a context is current on this thread, and the thread is in relaxed stream
/// capture mode. The caller's context and mode are restored afterwards.
///
/// In the default mode, an allocation or a query fails while any other thread captures a graph in
/// global mode, and also invalidates that capture.
pub(super) struct Current {
    previous_capture_mode: Option<CUstreamCaptureMode>,
    not_send: PhantomData<*const ()>,
}

/// Sets this thread's stream capture mode, and returns the previous mode.
fn exchange_capture_mode(mut mode: CUstreamCaptureMode) -> Result<CUstreamCaptureMode> {
    // SAFETY: the call reads and writes only `mode`.
    let status = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
    check(status, "set the stream capture mode").map(|()| mode)
}

impl Drop for Current {
    fn drop(&mut self) {
        if let Some(mode) = self.previous_capture_mode {
            let _ = exchange_capture_mode(mode);
        }
        // SAFETY: `Context::enter` pushed a context on this thread, which `Current` cannot leave.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}

impl Context {
    /// # Safety
    /// A `stream` belongs to the card's primary context, and outlives this.
    pub unsafe fn new(card: Card, stream: Option<sys::CUstream>) -> Result<Self> {
        if card.capability.0 < OLDEST_CAPABILITY {
            let needs = format!("compute capability {OLDEST_CAPABILITY}.0 or later");
            return Err(Error::Device(format!("{} lacks {needs}", card.description)));
        }
        // SAFETY: the device came from the driver, and `drop` releases the context once.
        let raw = unsafe { result::primary_ctx::retain(card.device) };
        let raw = raw.map_err(failed("open the card"))?;
        let (kernels, is_lost) = Default::default();
        let mut context =
            Self { card, raw, stream: null_mut(), owns_stream: false, kernels, is_lost };
        let _current = context.enter()?;
        // Our own does not wait for the default stream, which other libraries may be using.
        let own = || result::stream::create(result::stream::StreamKind::NonBlocking);
        context.stream = stream.map_or_else(own, Ok).map_err(failed("make a stream"))?;
        context.owns_stream = stream.is_none();
        Ok(context)
    }

    pub fn enter(&self) -> Result<Current> {
        fork::check_process()?;
        // SAFETY: the context is retained for as long as `self` lives.
        check(unsafe { sys::cuCtxPushCurrent_v2(self.raw) }, "use the card")?;
        let mut current = Current { previous_capture_mode: None, not_send: PhantomData };
        current.previous_capture_mode =
            Some(exchange_capture_mode(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?);
        Ok(current)
    }

    pub fn synchronize(&self, _: &Current) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { result::stream::synchronize(self.stream) }.map_err(failed("finish its work"))
    }

    /// A launch's kernel, valid for as long as the context, if the launch has its arguments.
    pub fn function(&self, launch: &Launch, current: &Current) -> Result<sys::CUfunction> {
        self.kernels.lock().unwrap_or_else(PoisonError::into_inner).function(launch, current)
    }

    /// Passes on an outcome, and after an error finds out whether the card still works.
    pub fn watch<T>(&self, outcome: Result<T>) -> Result<T> {
        // A fault that spoils the context comes back from every later call, even one that only asks.
        let answers = |_current: Current| {
            // SAFETY: the stream lives as long as `self`.
            let status = unsafe { sys::cuStreamQuery(self.stream) };
            matches!(status, CUresult::CUDA_SUCCESS | CUresult::CUDA_ERROR_NOT_READY)
        };
        if outcome.is_err() && !self.enter().is_ok_and(answers) {
            self.is_lost.store(true, Relaxed);
        }
        outcome
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if fork::is_driver_inherited() {
            return;
        }
        let current = self.enter();
        let kernels = self.kernels.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: all that uses these handles holds the context, and waited for its work when it was
        // dropped. Errors mean that the device is lost, and then there is nothing left to free.
        unsafe {
            kernels.unload();
            if self.owns_stream {
                let _ = result::stream::destroy(self.stream);
            }
            drop(current);
            let _ = result::primary_ctx::release(self.card.device);
        }
    }
}

/// A driver object that is freed on drop, with its context kept alive until then.
pub(super) struct Owned<T: Copy> {
    pub raw: T,
    pub context: Arc<Context>,
    free: unsafe fn(T) -> CUresult,
}

// SAFETY: `T` is a handle or an allocation of the driver, which no thread owns.
unsafe impl<T: Copy> Send for Owned<T> {}
// SAFETY: sharing it gives out only the handle, and every use of that is itself unsafe.
unsafe impl<T: Copy> Sync for Owned<T> {}

impl<T: Copy> Owned<T> {
    /// # Safety
    /// `raw` belongs to `context`, `free` is the call that frees it, and nothing else will.
    pub unsafe fn new(context: &Arc<Context>, raw: T, free: unsafe fn(T) -> CUresult) -> Self {
        Self { raw, context: Arc::clone(context), free }
    }
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        if fork::is_driver_inherited() {
            return;
        }
        let _current = self.context.enter();
        // SAFETY: as promised to `new`.
        let _ = unsafe { (self.free)(self.raw) };
    }
}
