//! The CUDA backend. It needs only the driver: kernels ship as PTX, and a run is one graph launch.
//!
//! All of a device's work goes through one stream, which keeps steps, reads and writes in order.

mod cublas;
mod driver;
mod event;
mod graph;
mod kernels;
mod memory;
mod order;
mod program;
mod ptx;
mod route;

use std::sync::Arc;

use cublas::LazyCublas;
use driver::{Card, Context};
use memory::Memory;
pub(crate) use program::Attachment;
use program::Program;

use super::gpu::Target;
use super::threads::{GRAIN, Threads};
use super::{Backend, Executable, Storage};
use crate::compute::plan::Plan;
use crate::compute::{DeviceChoice, GpuInfo, Precision};
use crate::{Error, Result};

const ABSENT: &str = "there is no CUDA driver with a card";
/// `cudaStreamPerThread`.
const STREAM_PER_THREAD: usize = 2;

pub(crate) fn list() -> Result<Vec<GpuInfo>> {
    // Someone who installed a driver expects it to be used, so `auto` must try it and say why not.
    let cards = driver::cards().unwrap_or_else(|fault| vec![Err(fault)]);
    if cards.is_empty() {
        return Err(Error::Device(ABSENT.into()));
    }
    let info = |(index, card): (usize, Result<Card>)| {
        let (description, software) = match card {
            Ok(card) => (card.description, card.emulated),
            Err(fault) => (format!("unusable: {fault}"), false),
        };
        GpuInfo { choice: DeviceChoice::Cuda(index), description, software }
    };
    Ok(cards.into_iter().enumerate().map(info).collect())
}

pub(crate) fn open(index: usize, threads: usize) -> Result<Arc<dyn Backend>> {
    // SAFETY: no stream is borrowed.
    unsafe { open_on(index, threads, None) }
}

/// # Safety
/// A `stream` belongs to the card's primary context, and outlives all that is made on the backend.
pub(crate) unsafe fn open_on(
    index: usize,
    threads: usize,
    stream: Option<*mut std::ffi::c_void>,
) -> Result<Arc<dyn Backend>> {
    if stream.is_some_and(|it| it.addr() == STREAM_PER_THREAD) {
        return Err(Error::Invalid(
            "cudaStreamPerThread is another stream on each thread; create one and pass that".into(),
        ));
    }
    let cards = driver::cards()?;
    let why = if cards.is_empty() { ABSENT } else { "CUDA has no such card; see `kgdial devices`" };
    let card = cards.into_iter().nth(index).ok_or_else(|| Error::Device(why.into()))??;
    // SAFETY: as the caller promises.
    let context = Arc::new(unsafe { Context::new(card, stream.map(|it| it.cast())) }?);
    let threads = Arc::new(Threads::new(threads, GRAIN)?);
    Ok(Arc::new(Cuda {
        index,
        context,
        threads,
        cublas: Arc::default(),
        precision: Precision::F32,
    }))
}

#[derive(Clone)]
struct Cuda {
    index: usize,
    context: Arc<Context>,
    threads: Arc<Threads>,
    cublas: Arc<LazyCublas>,
    precision: Precision,
}

impl Backend for Cuda {
    fn description(&self) -> String {
        let cublas = self.cublas.description().map(|it| format!(", {it}")).unwrap_or_default();
        format!("cuda:{} ({}{cublas})", self.index, self.context.card.description)
    }

    fn threads(&self) -> &Threads {
        &self.threads
    }

    fn precision(&self) -> Precision {
        self.precision
    }

    fn in_precision(&self, precision: Precision) -> Option<Arc<dyn Backend>> {
        let other = Self { precision, ..self.clone() };
        self.context.card.tensor_cores.map(|_| Arc::new(other) as _)
    }

    /// An emulator sees an overrun only between allocations, so there each tensor gets its own.
    fn block_limit(&self) -> usize {
        if self.context.card.emulated { 0 } else { usize::MAX }
    }

    fn overlaps_ops(&self) -> bool {
        true
    }

    fn is_dry_run(&self) -> bool {
        self.context.card.is_dry_run()
    }

    fn get_fingerprint(&self) -> Option<String> {
        self.context.card.read_fingerprint()
    }

    fn store(&self, words: &[u32]) -> Result<Arc<dyn Storage>> {
        let memory = self.context.watch(Memory::new(&self.context, words.len()))?;
        memory.write(words)?;
        Ok(Arc::new(memory))
    }

    fn compile(&self, plan: &Arc<Plan>) -> Result<Box<dyn Executable>> {
        let target = Target {
            max_groups: self.context.card.max_groups,
            precision: self.precision,
            tensor_cores: self.context.card.tensor_cores,
            is_cuda: true,
            binding_words: usize::MAX,
        };
        let program = Program::new(&self.context, &self.cublas, plan, target);
        Ok(Box::new(self.context.watch(program)?))
    }

    fn is_lost(&self) -> bool {
        self.context.is_lost()
    }
}
