//! The CPU backend. A run goes through its ops in order, on the caller's thread, and shares the
//! larger ones with a warm pool.
//!
//! The order of a sum never depends on the threads, so their number changes no bit of a result.

mod dense;
mod forms;
mod frame;
mod hinge_rank;
mod lstm;
mod map;
mod matrix;
mod mean_field;
mod memory;
mod optimizer;
mod peak;
mod product;
mod relation_attention;
mod sample;
mod simd;
mod sort;
mod sum_by_key;

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use pulp::{Arch, Simd, WithSimd};

use self::forms::{Forms, Stored};
use self::frame::{Frame, Workspace};
use self::memory::Memory;
use super::threads::{FlushDenormals, GRAIN, Threads};
use super::{Backend, Executable, Storage};
use crate::compute::ops::Op;
use crate::compute::plan::Plan;
use crate::{Error, Result};

/// The CPU, with the best instruction set that it has. Zero threads means one for each core.
pub(crate) fn open(threads: usize) -> Result<Arc<dyn Backend>> {
    struct Open(usize);
    impl WithSimd for Open {
        type Output = Result<Arc<dyn Backend>>;

        fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
            with(simd, self.0, GRAIN)
        }
    }
    Arch::new().dispatch(Open(threads))
}

/// Tests pass a small `grain`, so that small ops are shared too.
pub(crate) fn with<S: Simd>(simd: S, threads: usize, grain: usize) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(Cpu { simd, threads: Arc::new(Threads::new(threads, grain)?) }))
}

#[derive(Clone)]
struct Cpu<S> {
    simd: S,
    threads: Arc<Threads>,
}

impl<S: Simd> Backend for Cpu<S> {
    fn description(&self) -> String {
        let instructions = match S::F32_LANES {
            16 => "AVX-512",
            8 => "AVX2",
            4 if cfg!(target_arch = "aarch64") => "NEON",
            4 => "128-bit SIMD",
            _ => "no SIMD",
        };
        let threads = self.threads.count();
        format!("cpu ({instructions}, {threads} thread{})", if threads == 1 { "" } else { "s" })
    }

    fn arithmetic_peak(&self) -> Option<f64> {
        Some(peak::flops(self.simd, &self.threads))
    }

    fn threads(&self) -> &Threads {
        &self.threads
    }

    fn is_gpu(&self) -> bool {
        false
    }

    fn store(&self, words: &[u32]) -> Result<Arc<dyn Storage>> {
        let mut memory = Memory::zeroed(words.len())?;
        memory.words_mut().copy_from_slice(words);
        Ok(Arc::new(Stored::new(memory)))
    }

    fn store_zeros(&self, len: usize) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(Stored::new(Memory::zeroed(len)?)))
    }

    fn adopt(&self, pages: MmapMut) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(Stored::new(pages.into())))
    }

    fn compile(&self, plan: &Arc<Plan>) -> Result<Box<dyn Executable>> {
        let stored = (plan.storages.iter())
            .map(|storage| (Arc::clone(storage) as Arc<dyn Any + Send + Sync>).downcast())
            .collect::<Result<_, _>>()
            .map_err(|_| Error::Device("a weight is on another device".into()))?;
        let forms = Forms::new(plan, stored);
        let workspace = Workspace::new(plan, forms, self.threads.count(), scratch(plan))?;
        Ok(Box::new(Schedule { cpu: self.clone(), plan: Arc::clone(plan), workspace }))
    }
}

/// The working memory that the ops of a plan need besides their operands, in words.
#[derive(Clone, Copy, Default)]
struct Scratch {
    /// For the op as a whole.
    shared: usize,
    /// For each of its tasks.
    task: usize,
}

fn scratch(plan: &Plan) -> Scratch {
    let for_task = |task| Scratch { shared: 0, task };
    let needs = plan.ops.iter().map(|op| match op {
        Op::MatMul(op) => Scratch { shared: dense::shared_scratch(op), task: product::SCRATCH },
        Op::Lstm(op) => for_task(lstm::task_scratch(op.hidden)),
        Op::LstmGrad(op) => Scratch { shared: op.out.words(), task: lstm::task_scratch(op.hidden) },
        Op::Merge(op) => for_task(relation_attention::merge_scratch(op)),
        Op::TopK(op) => for_task(relation_attention::top_k_scratch(op.k)),
        Op::Unique(op) => Scratch { shared: op.bound.div_ceil(32), task: 0 },
        Op::SortIds(op) => {
            Scratch { shared: op.distinct.map_or(0, |_| op.bound.capacity), task: 0 }
        }
        Op::SumByKey(op) => Scratch { shared: op.keys.words(), task: 0 },
        Op::HingeRank(op) => for_task(op.queries.cols),
        Op::RankNodes(op) => for_task(mean_field::rank_scratch(op)),
        _ => Scratch::default(),
    });
    needs.fold(Scratch::default(), |most, need| Scratch {
        shared: most.shared.max(need.shared),
        task: most.task.max(need.task),
    })
}

struct Schedule<S> {
    cpu: Cpu<S>,
    plan: Arc<Plan>,
    workspace: Workspace,
}

impl<S: Simd> Executable for Schedule<S> {
    fn launch(&mut self, upload: &[u32]) -> Result<()> {
        let _flush = FlushDenormals::new();
        self.workspace.forms.refresh(self.cpu.simd)?;
        let frame = self.workspace.frame(self.cpu.simd, &self.cpu.threads, &self.plan, upload);
        for op in &self.plan.ops {
            execute(&frame, op);
        }
        Ok(())
    }

    fn time_ops(&mut self, upload: &[u32]) -> Result<Vec<Duration>> {
        let _flush = FlushDenormals::new();
        self.workspace.forms.refresh(self.cpu.simd)?;
        let frame = self.workspace.frame(self.cpu.simd, &self.cpu.threads, &self.plan, upload);
        let time = |op| {
            let start = Instant::now();
            execute(&frame, op);
            start.elapsed()
        };
        Ok(self.plan.ops.iter().map(time).collect())
    }

    fn wait(&mut self) -> Result<()> {
        Ok(())
    }

    fn download(&self) -> &[u32] {
        &self.workspace.exchange()[self.plan.download.clone()]
    }
}

fn execute<S: Simd>(frame: &Frame<'_, S>, op: &Op) {
    match op {
        Op::View { .. } => {}
        Op::MatMul(op) => dense::mat_mul(frame, op),
        Op::SumRows(op) => dense::sum_rows(frame, op),
        Op::CopyColumns(op) => dense::copy_columns(frame, op),
        Op::Normalize(op) => dense::normalize(frame, op),
        Op::NormalizeGrad(op) => dense::normalize_grad(frame, op),
        Op::LogSumExp(op) => dense::log_sum_exp(frame, op),
        Op::LogSumExpGrad(op) => dense::log_sum_exp_grad(frame, op),
        Op::Map(op) => map::map(frame, op),
        Op::MapGrad(op) => map::map_grad(frame, op),
        Op::Dropout(op) => map::dropout(frame, op),
        Op::Lstm(op) => lstm::lstm(frame, op),
        Op::LstmGrad(op) => lstm::lstm_grad(frame, op),
        Op::Expand(op) => relation_attention::expand(frame, op),
        Op::Find(op) => relation_attention::find(frame, op),
        Op::Gather(op) => relation_attention::gather(frame, op),
        Op::Dots(op) => relation_attention::dots(frame, op),
        Op::Pool(op) => relation_attention::pool(frame, op),
        Op::Softmax(op) => relation_attention::softmax(frame, op),
        Op::SoftmaxGrad(op) => relation_attention::softmax_grad(frame, op),
        Op::Merge(op) => relation_attention::merge(frame, op),
        Op::TopK(op) => relation_attention::top_k(frame, op),
        Op::Unique(op) => sort::unique(frame, op),
        Op::SortIds(op) => sort::sort_ids(frame, op),
        Op::SumByKey(op) => sum_by_key::sum_by_key(frame, op),
        Op::FindKey(op) => sum_by_key::find_key(frame, op),
        Op::Sample(op) => sample::sample(frame, op),
        Op::ReplaceIds(op) => sample::replace_ids(frame, op),
        Op::HingeRank(op) => hinge_rank::hinge_rank(frame, op),
        Op::MeanField(op) => mean_field::mean_field(frame, op),
        Op::MeanFieldGrad(op) => mean_field::mean_field_grad(frame, op),
        Op::RankNodes(op) => mean_field::rank_nodes(frame, op),
        Op::Update(op) => optimizer::update(frame, op),
    }
}
