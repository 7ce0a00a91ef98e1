//! The op set: what every backend must compute.
//!
//! These hold for every op, and backends rely on them:
//! - The recorder has checked the shapes.
//! - An op touches only the live rows of a tensor. The rest may hold anything, NaN included.
//! - What an op writes never overlaps what it reads, and holds anything beforehand unless the op
//!   has `accumulate` set, which adds to it.
//! - Ids are data, and unchecked: one at or past a table's live rows reads as a row of zeros.
//! - The same inputs, backend and thread count give the same bytes.

mod dense;
mod hinge_rank;
mod lstm;
mod map;
mod mean_field;
mod optimizer;
mod relation_attention;
mod sample;
mod sort;
mod sum_by_key;

pub(crate) use dense::*;
pub(crate) use hinge_rank::*;
pub(crate) use lstm::*;
pub(crate) use map::*;
pub(crate) use mean_field::*;
pub(crate) use optimizer::*;
pub(crate) use relation_attention::*;
pub(crate) use sample::*;
pub(crate) use sort::*;
pub(crate) use sum_by_key::*;

pub use mean_field::{TIE_TOLERANCE, WIDE_TILE};
pub use optimizer::UpdateRule;
pub use relation_attention::MergeRule;

use super::Tensor;

/// One step of a program.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    /// `out` is another shape over the memory of `source`. The planner removes it.
    View {
        source: Tensor,
        out: Tensor,
    },
    MatMul(MatMul),
    SumRows(SumRows),
    CopyColumns(CopyColumns),
    Normalize(Normalize),
    NormalizeGrad(NormalizeGrad),
    LogSumExp(LogSumExp),
    LogSumExpGrad(LogSumExpGrad),
    Map(Map),
    MapGrad(MapGrad),
    Dropout(Dropout),
    Lstm(Lstm),
    LstmGrad(LstmGrad),
    Expand(Expand),
    Find(Find),
    Gather(Gather),
    Dots(Dots),
    Pool(Pool),
    Softmax(Softmax),
    SoftmaxGrad(SoftmaxGrad),
    Merge(Merge),
    TopK(TopK),
    Unique(Unique),
    SortIds(SortIds),
    SumByKey(SumByKey),
    FindKey(FindKey),
    Sample(Sample),
    ReplaceIds(ReplaceIds),
    HingeRank(HingeRank),
    MeanField(MeanField),
    MeanFieldGrad(MeanFieldGrad),
    RankNodes(RankNodes),
    Update(Update),
}

/// Lists tensors and optional tensors alike.
macro_rules! tensors {
    ($($operand:expr),*) => {
        std::iter::empty()$(.chain(Option::<Tensor>::from($operand)))*.collect::<Vec<Tensor>>()
    };
}

impl Op {
    /// Whether it can exceed a capacity, and so cancel the run's updates.
    pub(crate) fn can_overflow(&self) -> bool {
        matches!(self, Self::Expand(_) | Self::SumByKey(_))
    }

    /// The tensors that the op reads, and those that it writes or adds to.
    pub(crate) fn operands(&self) -> (Vec<Tensor>, Vec<Tensor>) {
        match self {
            Self::View { source, out } => (vec![*source], vec![*out]),
            Self::MatMul(op) => (tensors![op.a, op.b, op.bias], vec![op.out]),
            Self::SumRows(op) => (vec![op.x], vec![op.out]),
            Self::CopyColumns(op) => (vec![op.source], vec![op.out]),
            Self::Normalize(op) => (vec![op.x], vec![op.out]),
            Self::NormalizeGrad(op) => (vec![op.x, op.d_out], vec![op.d_x]),
            Self::LogSumExp(op) => (vec![op.x], vec![op.out]),
            Self::LogSumExpGrad(op) => (vec![op.x, op.out, op.d_out], vec![op.d_x]),
            Self::Map(op) => (op.inputs.clone(), vec![op.out]),
            Self::MapGrad(op) => (
                [&op.inputs[..], &[op.d_out]].concat(),
                op.d_inputs.iter().flatten().copied().collect(),
            ),
            Self::Dropout(op) => (vec![op.x, op.seed], vec![op.out]),
            Self::Lstm(op) => {
                (vec![op.inputs, op.ids, op.offsets, op.recurrent], tensors![op.out, op.saved])
            }
            Self::LstmGrad(op) => (
                vec![op.offsets, op.recurrent, op.out, op.saved, op.d_out],
                tensors![op.d_gates, op.d_recurrent],
            ),
            Self::Expand(op) => (vec![op.ids, op.starts], vec![op.offsets, op.owners, op.items]),
            Self::Find(op) => {
                let ids = op.lists.map(|lists| lists.ids);
                let offsets = op.lists.map(|lists| lists.offsets);
                (tensors![op.keys, ids, offsets, op.values], vec![op.out])
            }
            Self::Gather(op) => (tensors![op.table, op.ids, op.scales], vec![op.out]),
            Self::Dots(op) => (tensors![op.queries, op.query_ids, op.table, op.ids], vec![op.out]),
            Self::Pool(op) => {
                (tensors![op.table, op.ids, op.weights, op.offsets, op.order], vec![op.out])
            }
            Self::Softmax(op) => (vec![op.x, op.offsets], vec![op.out]),
            Self::SoftmaxGrad(op) => (vec![op.out, op.d_out, op.offsets], vec![op.d_x]),
            Self::Merge(op) => (vec![op.scores, op.keys, op.offsets, op.owners], vec![op.out]),
            Self::TopK(op) => (vec![op.scores, op.offsets], vec![op.positions, op.values]),
            Self::Unique(op) => (op.inputs.clone(), vec![op.out]),
            Self::SortIds(op) => (tensors![op.ids, op.distinct], vec![op.offsets, op.order]),
            Self::SumByKey(op) => (
                vec![op.keys, op.offsets, op.owners, op.lists, op.weights, op.routes],
                vec![op.table, op.sums],
            ),
            Self::FindKey(op) => (vec![op.keys, op.segments, op.offsets, op.table], vec![op.out]),
            Self::Sample(op) => {
                (tensors![op.ranges, op.range_indices, op.values, op.seed], vec![op.out])
            }
            Self::ReplaceIds(op) => (vec![op.ids, op.replacements, op.seed], vec![op.out]),
            Self::HingeRank(op) => {
                (vec![op.queries, op.table, op.gold, op.negatives], tensors![op.loss, op.slopes])
            }
            Self::MeanField(op) => (
                vec![op.sweeps.graph, op.sweeps.couplings, op.places, op.strengths],
                vec![op.field, op.mean, op.settled],
            ),
            Self::MeanFieldGrad(op) => (
                vec![op.sweeps.graph, op.sweeps.couplings, op.mean, op.d_field],
                tensors![op.adjoint, op.d_edges],
            ),
            Self::RankNodes(op) => (vec![op.field], vec![op.nodes, op.scores]),
            Self::Update(op) => (
                tensors![op.gradient, op.ids, op.schedule],
                tensors![op.weight, op.squares, op.momentum],
            ),
        }
    }
}
