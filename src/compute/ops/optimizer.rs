//! One optimiser step on one weight.

use crate::compute::Tensor;

/// How a gradient `g` changes a weight `w`. Both rules first shrink `w` by `rate · weight_decay`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UpdateRule {
    /// `s += g²`, then `w −= rate · g / (√s + epsilon)`.
    Adagrad {
        /// Keeps the divisor above zero.
        epsilon: f32,
    },
    /// `m = β₁m + (1 − β₁)g` and `s = β₂s + (1 − β₂)g²`, then `w −= rate · m̂ / (√ŝ + epsilon)`,
    /// where the hats undo the bias towards zero.
    AdamW {
        /// β₁.
        beta1: f32,
        /// β₂.
        beta2: f32,
        /// Keeps the divisor above zero.
        epsilon: f32,
    },
}

/// The columns of [`Update::schedule`].
pub(crate) const SCHEDULE_COLS: usize = 4;

/// Updates a weight in place. It does nothing once this run, or one that it is queued behind, has overflowed.
#[derive(Clone, Debug)]
pub(crate) struct Update {
    pub weight: Tensor,
    /// The shape of `weight`, or one row for each of `ids`.
    pub gradient: Tensor,
    /// The distinct rows to update, all within the weight. The others keep their values and state.
    pub ids: Option<Tensor>,
    /// `s`.
    pub squares: Tensor,
    /// `m`, for AdamW.
    pub momentum: Option<Tensor>,
    /// `[rate, 1 − rate · weight_decay, m̂ / m, ŝ / s]`.
    pub schedule: Tensor,
    pub rule: UpdateRule,
}
