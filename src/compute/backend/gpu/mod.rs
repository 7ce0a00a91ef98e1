//! Lowers a plan's ops to kernel launches, once for both CUDA and wgpu.
//!
//! Each file here goes with `kernels/<file>.cu` and `shaders/<file>.wgsl`, which give the same
//! kernels the same names and arguments. Only CUDA has those for tensor cores and thin products.
//!
//! Grids are sized for capacities, up to what fills the device,
//! and kernels stride over the live rows. So a schedule is built once and replayed unchanged.

mod dense;
mod hinge_rank;
mod launch;
mod lstm;
mod map;
mod matmul;
mod matmul_thin;
mod mean_field;
mod neighbours;
mod optimizer;
mod ranking;
mod relation_attention;
mod sample;
mod sort;
mod sum_by_key;
mod target;
mod transfer;
mod windows;

pub(crate) use launch::{Argument, Buffer, Family, Launch};
use launch::{Grid, Lowering, Operand, THREADS, arguments, family};
#[cfg(feature = "cuda")]
pub(crate) use matmul::{Destination, Product, Replaceable};
pub(crate) use target::{Target, TensorCores};
pub(crate) use transfer::Transfer;

use crate::compute::ops::Op;
use crate::compute::plan::Plan;
use crate::{Error, Result};

/// The bytes of a word.
pub(crate) const WORD: usize = size_of::<u32>();

/// What a runtime replays: launches, with the results that they would give one after another.
#[derive(Default)]
pub(crate) struct Schedule {
    pub launches: Vec<Launch>,
    /// For each op of the plan, the launches up to its last.
    pub op_ends: Vec<usize>,
    #[cfg(feature = "cuda")]
    pub products: Vec<Replaceable>,
    /// The sizes of the plan's blocks, and then of the workspaces.
    pub blocks: Vec<usize>,
}

impl Schedule {
    pub fn new(plan: &Plan, target: Target) -> Result<Self> {
        let mut gpu = Lowering::new(plan, target);
        for op in &plan.ops {
            gpu.begin_op(op);
            match op {
                Op::View { .. } => {}
                Op::MatMul(op) if gpu.is_thin(op) => gpu.thin_product(op),
                Op::MatMul(op) => gpu.matmul(op),
                Op::SumRows(op) => gpu.sum_rows(op),
                Op::CopyColumns(op) => gpu.copy_columns(op),
                Op::Normalize(op) => gpu.normalize(op),
                Op::NormalizeGrad(op) => gpu.normalize_grad(op),
                Op::LogSumExp(op) => gpu.log_sum_exp(op),
                Op::LogSumExpGrad(op) => gpu.log_sum_exp_grad(op),
                Op::Map(op) => gpu.map(op),
                Op::MapGrad(op) => gpu.map_grad(op),
                Op::Dropout(op) => gpu.dropout(op),
                Op::Lstm(op) => gpu.lstm(op),
                Op::LstmGrad(op) => gpu.lstm_grad(op),
                Op::Expand(op) => gpu.expand(op),
                Op::Find(op) => gpu.find(op),
                Op::Gather(op) if op.of_ids => gpu.gather_ids(op),
                Op::Gather(op) => gpu.gather(op),
                Op::Dots(op) => gpu.dots(op),
                Op::Pool(op) => gpu.pool(op),
                Op::Softmax(op) => gpu.softmax(op),
                Op::SoftmaxGrad(op) => gpu.softmax_grad(op),
                Op::Merge(op) => gpu.merge(op),
                Op::TopK(op) => gpu.top_k(op),
                Op::Unique(op) => gpu.unique(op),
                Op::SortIds(op) => gpu.sort_ids(op),
                Op::SumByKey(op) => gpu.sum_by_key(op),
                Op::FindKey(op) => gpu.find_key(op),
                Op::Sample(op) => gpu.sample(op),
                Op::ReplaceIds(op) => gpu.replace_ids(op),
                Op::HingeRank(op) => gpu.hinge_rank(op),
                Op::MeanField(op) => gpu.mean_field(op),
                Op::MeanFieldGrad(op) => gpu.mean_field_grad(op),
                Op::RankNodes(op) => gpu.rank_nodes(op),
                Op::Update(op) => gpu.update(op),
            }
            gpu.end_op();
        }
        let schedule = gpu.schedule;
        match schedule.blocks[plan.blocks.len()..].iter().find(|&&it| it > i32::MAX as usize) {
            None => Ok(schedule),
            Some(words) => Err(Error::Device(format!(
                "an op needs a workspace of {words} values, more than a GPU kernel can index"
            ))),
        }
    }
}
