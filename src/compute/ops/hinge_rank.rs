//! The hinge rank loss of the Walker's paper (Eq. 5).

use crate::compute::Tensor;

/// With `q = queries[b]`, `y = table[gold[b]]` and `n = table[negatives[b, k]]`:
/// `loss[b] = Σₖ max(0, n·y − q·(y − n))`.
///
/// A negative that is past the table or equal to the gold id is skipped. A gold id past the table
/// gives a loss and slopes of zero.
#[derive(Clone, Debug)]
pub(crate) struct HingeRank {
    /// `[B, D]`.
    pub queries: Tensor,
    /// `[V, D]`, a constant.
    pub table: Tensor,
    /// `[B, 1]`.
    pub gold: Tensor,
    /// `[B, K]`.
    pub negatives: Tensor,
    /// `[B, 1]`.
    pub loss: Tensor,
    /// `[B, D]`: `∂loss[b]/∂q`, the sum of `n − y` over the positive terms. Set only for training.
    pub slopes: Option<Tensor>,
}
