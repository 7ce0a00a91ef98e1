//! What a device must provide to run programs.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
pub(crate) mod gpu;
pub(crate) mod threads;
#[cfg(feature = "wgpu")]
pub(crate) mod wgpu;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use memmap2::MmapMut;

use self::threads::Threads;
use super::Precision;
use super::plan::Plan;
use crate::Result;

/// A device: it holds weights and compiles plans. All memory is counted in 32-bit words.
pub(crate) trait Backend: Send + Sync {
    /// The device as a user would name it, with its model.
    fn description(&self) -> String;

    fn precision(&self) -> Precision {
        Precision::F32
    }

    /// The same device in another precision, if it has that one.
    fn in_precision(&self, _: Precision) -> Option<Arc<dyn Backend>> {
        None
    }

    /// The size past which the planner starts another block. A larger tensor gets a block of its own.
    fn block_limit(&self) -> usize {
        usize::MAX
    }

    /// Whether ops that share no memory may run at once.
    fn overlaps_ops(&self) -> bool {
        false
    }

    /// The operations a second of nothing but multiply-adds, if it can measure that.
    fn arithmetic_peak(&self) -> Option<f64> {
        None
    }

    /// The host's threads.
    fn threads(&self) -> &Threads;

    fn is_gpu(&self) -> bool {
        true
    }

    /// Whether it is the CUDA emulator in its dry-run mode, which skips every launch and copy.
    fn is_dry_run(&self) -> bool {
        false
    }

    /// Identifies the device and its driver in the cache of checks. With `None`, no result is cached.
    fn get_fingerprint(&self) -> Option<String> {
        None
    }

    /// Opens the same device without subgroups, if this one uses them.
    fn open_without_subgroups(&self) -> Option<Result<Arc<dyn Backend>>> {
        None
    }

    /// Copies a weight to the device. It may be empty.
    fn store(&self, words: &[u32]) -> Result<Arc<dyn Storage>>;

    fn store_zeros(&self, len: usize) -> Result<Arc<dyn Storage>> {
        self.store(&vec![0; len])
    }

    /// Like [`Self::store`], for a weight in pages of its own, which it may keep.
    fn adopt(&self, pages: MmapMut) -> Result<Arc<dyn Storage>> {
        self.store(bytemuck::cast_slice(&pages))
    }

    /// Allocates the plan's blocks, writes its constants and prepares its ops for replay.
    fn compile(&self, plan: &Arc<Plan>) -> Result<Box<dyn Executable>>;

    /// Whether a call has failed in a way that every later one will. It must not block.
    fn is_lost(&self) -> bool {
        false
    }
}

/// The device memory of one weight. A backend downcasts it to its own type.
///
/// `Weights` lets nothing else use a storage while `write`, or a launch that updates it, is called.
/// A backend that runs ahead of the host must keep these calls and its launches in order.
pub(crate) trait Storage: Any + Send + Sync {
    fn read(&self, words: &mut [u32]) -> Result<()>;

    /// Replaces the words from `offset` on, which must lie within the weight.
    fn write_at(&self, offset: usize, words: &[u32]) -> Result<()>;

    fn write(&self, words: &[u32]) -> Result<()> {
        self.write_at(0, words)
    }
}

/// A compiled plan with its own scratch memory. It allocates no device memory to run.
pub(crate) trait Executable: Send {
    /// Copies `upload` to the start of `Plan::upload`, and starts the ops. It need not wait for them.
    fn launch(&mut self, upload: &[u32]) -> Result<()>;

    /// Like [`Self::launch`], with some inputs and outputs in the caller's device memory.
    ///
    /// # Safety
    /// Each attachment's memory holds its words, and lives until the run has finished.
    #[cfg(feature = "cuda")]
    unsafe fn launch_attached(&mut self, _upload: &[u32], _: &[cuda::Attachment]) -> Result<()> {
        Err(crate::Error::Invalid("only a CUDA device can use CUDA buffers".into()))
    }

    /// One whole run, with the time of each op of the plan.
    fn time_ops(&mut self, upload: &[u32]) -> Result<Vec<Duration>> {
        self.launch(upload).and_then(|()| self.wait()).map(|()| Vec::new())
    }

    /// Waits for the last launch.
    fn wait(&mut self) -> Result<()>;

    /// The latest runs whose downloads it holds. A launch displaces the oldest, after waiting for it.
    fn queue_depth(&self) -> usize {
        1
    }

    /// Waits for the run that `_later_count` runs were launched after, fewer than the queue's depth.
    fn wait_for_earlier(&mut self, _later_count: usize) -> Result<()> {
        self.wait()
    }

    /// The words of `Plan::download` of the run that was last waited for.
    fn download(&self) -> &[u32];
}

/// Stands in for a backend whose Cargo feature is off.
#[cfg(not(all(feature = "cuda", feature = "wgpu")))]
macro_rules! left_out {
    ($backend:ident) => {
        pub(crate) mod $backend {
            use crate::{Error, Result};

            const WHY: &str = concat!("this build lacks the `", stringify!($backend), "` feature");

            pub fn list() -> Result<Vec<crate::compute::GpuInfo>> {
                Err(Error::Device(WHY.into()))
            }

            pub fn open(
                _index: usize,
                _threads: usize,
            ) -> Result<std::sync::Arc<dyn super::Backend>> {
                Err(Error::Device(WHY.into()))
            }
        }
    };
}

#[cfg(not(feature = "cuda"))]
left_out!(cuda);
#[cfg(not(feature = "wgpu"))]
left_out!(wgpu);
