//! Choosing a device.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::backend::{self, Backend};
use super::{CompileOptions, Precision, check, fork};
use crate::{Error, Result};

/// A device as a user names it: `auto`, `cpu`, `cuda`, `cuda:N`, `wgpu` or `wgpu:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The first that works of the CUDA cards, the hardware wgpu adapters and the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// A CUDA card, numbered as the driver does.
    Cuda(usize),
    /// A wgpu adapter. Discrete cards are numbered first, and software adapters last.
    Wgpu(usize),
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_ascii_lowercase();
        let (backend, index) = match name.split_once(':') {
            Some((backend, index)) => (backend, index.parse().ok()),
            None => (name.as_str(), Some(0)),
        };
        match (backend, index) {
            _ if name == "auto" => Ok(Self::Auto),
            _ if name == "cpu" => Ok(Self::Cpu),
            ("cuda", Some(index)) => Ok(Self::Cuda(index)),
            ("wgpu", Some(index)) => Ok(Self::Wgpu(index)),
            _ => Err(Error::Invalid(format!(
                "unknown device {text:?}; use auto, cpu, cuda, cuda:N, wgpu or wgpu:N"
            ))),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
            Self::Wgpu(index) => write!(f, "wgpu:{index}"),
        }
    }
}

/// A GPU that a driver offers.
#[derive(Clone, Debug)]
pub struct GpuInfo {
    /// What opens it.
    pub choice: DeviceChoice,
    /// Its model and driver.
    pub description: String,
    /// It is emulated on the CPU, so `auto` never takes it.
    pub software: bool,
}

/// Where weights live and programs run. Clones share the device.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<dyn Backend>, CompileOptions);

impl Device {
    pub(crate) fn new(backend: Arc<dyn Backend>) -> Self {
        Self(backend, CompileOptions::default())
    }

    /// The same device, compiling its programs with other options.
    pub fn with_compile_options(&self, options: CompileOptions) -> Self {
        Self(Arc::clone(&self.0), options)
    }

    /// The options that its programs are compiled with.
    pub fn compile_options(&self) -> CompileOptions {
        self.1
    }

    /// The CPU. With one thread, work stays on the caller's; zero means one for each core.
    pub fn cpu(threads: usize) -> Result<Self> {
        backend::cpu::open(threads).map(Self::new)
    }

    /// Opens a device. `threads` is as for [`Self::cpu`], and for a GPU they build large
    /// batches. A GPU must first pass [`check::quick`], and an adapter that fails with subgroups is
    /// tried without. A pass is cached by device, driver, precision and build, in `$KGDIAL_CACHE_DIR`
    /// or else in the user's cache directory. An empty `KGDIAL_CACHE_DIR` disables the cache.
    ///
    /// In a process that was forked after a GPU driver was initialized, `auto` takes the CPU and a
    /// GPU is an [`Error::Device`].
    pub fn open(choice: DeviceChoice, threads: usize) -> Result<Self> {
        Self::open_reporting(choice, threads, |_| {})
    }

    /// Like [`Self::open`], and tells `passed_over` the fault of each GPU that `auto` found but
    /// could not use.
    pub fn open_reporting(
        choice: DeviceChoice,
        threads: usize,
        mut passed_over: impl FnMut(Error),
    ) -> Result<Self> {
        match choice {
            DeviceChoice::Auto => {
                for gpu in Self::gpus().flatten().flatten().filter(|gpu| !gpu.software) {
                    match Self::open(gpu.choice, threads) {
                        Ok(device) => return Ok(device),
                        Err(error) => passed_over(error),
                    }
                }
                Self::cpu(threads)
            }
            DeviceChoice::Cpu => Self::cpu(threads),
            DeviceChoice::Cuda(_) | DeviceChoice::Wgpu(_) => {
                Self::open_unchecked(choice, threads)?.verify().map_err(unusable(choice))
            }
        }
    }

    /// Like [`Self::open`], but a GPU that is asked for by name skips its check: to examine one that
    /// fails it, or to start sooner on one that is known to pass.
    pub fn open_unchecked(choice: DeviceChoice, threads: usize) -> Result<Self> {
        let opened = match choice {
            DeviceChoice::Auto | DeviceChoice::Cpu => return Self::open(choice, threads),
            DeviceChoice::Cuda(index) => backend::cuda::open(index, threads),
            DeviceChoice::Wgpu(index) => backend::wgpu::open(index, threads),
        };
        opened.map(Self::new).map_err(unusable(choice))
    }

    /// A CUDA card that does all its work on the caller's `CUstream` or `cudaStream_t`, in order with
    /// the caller's own. Null is the default stream. `cudaStreamPerThread` is refused, since it names
    /// another stream on each thread. The card must first pass [`check::quick`].
    ///
    /// [`Program::enqueue`](super::Program::enqueue) then runs on the caller's memory.
    ///
    /// # Safety
    /// The stream belongs to the card's primary context, which is the CUDA runtime's and PyTorch's.
    /// It outlives the device and all that is made on it, and is not being captured into a graph.
    #[cfg(feature = "cuda")]
    pub unsafe fn on_cuda_stream(index: usize, stream: *mut std::ffi::c_void) -> Result<Self> {
        // SAFETY: as the caller promises.
        let opened = unsafe { backend::cuda::open_on(index, 1, Some(stream)) }.map(Self::new);
        opened.and_then(Self::verify).map_err(unusable(DeviceChoice::Cuda(index)))
    }

    /// The same device, multiplying in another precision. It must first pass [`check::quick`] in that.
    ///
    /// # Errors
    /// [`Error::Device`] if it is not one of [`Self::precisions`].
    pub fn with_precision(&self, precision: Precision) -> Result<Self> {
        let device = self.with_precision_unchecked(precision)?;
        if precision == self.precision() {
            return Ok(device);
        }
        device
            .clone()
            .verify()
            .map_err(|error| Error::Device(format!("cannot use {device}: {error}")))
    }

    /// Returns this device if it passes the check before first use, or else the same device without
    /// subgroups if that passes.
    pub(super) fn verify(self) -> Result<Self> {
        let Err(error) = check::run_quick_unless_cached(&self) else { return Ok(self) };
        let Some(fallback) = self.0.open_without_subgroups() else { return Err(error) };
        fallback.and_then(|backend| Self(backend, self.1).verify()).map_err(|fallback_error| {
            Error::Device(format!("{error}; without subgroups, {fallback_error}"))
        })
    }

    /// Like [`Self::with_precision`], without the check.
    pub fn with_precision_unchecked(&self, precision: Precision) -> Result<Self> {
        self.in_precision(precision).ok_or_else(|| {
            let offered = self.precisions().map(Precision::name).collect::<Vec<_>>().join(", ");
            Error::Device(format!("{self} cannot compute in {precision}; it has {offered}"))
        })
    }

    fn in_precision(&self, precision: Precision) -> Option<Self> {
        if precision == self.precision() {
            return Some(self.clone());
        }
        self.0.in_precision(precision).map(|backend| Self(backend, self.1))
    }

    /// What it multiplies in: `f32`, unless it came from [`Self::with_precision`].
    pub fn precision(&self) -> Precision {
        self.0.precision()
    }

    /// The precisions that it has.
    pub fn precisions(&self) -> impl Iterator<Item = Precision> {
        Precision::ALL.into_iter().filter(|&precision| self.in_precision(precision).is_some())
    }

    /// Whether a call has failed in a way that every later one will: a fault of a CUDA kernel, say, or
    /// a driver's reset. It does not wait for the device.
    ///
    /// CUDA and Direct3D 12 then need a new process. A GPU that a forked child inherits is lost too.
    pub fn is_lost(&self) -> bool {
        self.0.is_lost() || (self.is_gpu() && fork::is_driver_inherited())
    }

    /// The GPUs of CUDA and then those of wgpu, or why that backend has none. Each driver is
    /// loaded only when the iterator reaches it.
    pub fn gpus() -> impl Iterator<Item = Result<Vec<GpuInfo>>> {
        [backend::cuda::list, backend::wgpu::list].into_iter().map(|list| list())
    }
}

fn unusable(choice: DeviceChoice) -> impl FnOnce(Error) -> Error {
    move |error| Error::Device(format!("cannot use {choice}: {error}"))
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.description())?;
        match self.precision() {
            Precision::F32 => Ok(()),
            reduced => write!(f, " in {reduced}"),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
