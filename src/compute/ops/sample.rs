//! Random ids, from the counter-based generator of dropout.
//!
//! Element `i`, in row-major order, draws `mix(key + i)`, where `key = mix(seed ^ mix(stream))` and
//! sums wrap. So every backend draws the same ids.

use crate::compute::Tensor;

/// Draws uniformly from ranges. With `start, end = ranges[r, 2g], ranges[r, 2g + 1]` for
/// `g = range_indices[c]`: `out[r, c] = values[start + draw % (end − start)]`.
///
/// Without `values` it is the position itself. An empty range, or a position past `values`, gives `NONE`.
#[derive(Clone, Debug)]
pub(crate) struct Sample {
    /// `[R, 2G]`.
    pub ranges: Tensor,
    /// `[K, 1]`, a constant whose entries are all below G.
    pub range_indices: Tensor,
    /// One column.
    pub values: Option<Tensor>,
    /// One `u32`.
    pub seed: Tensor,
    pub stream: u32,
    /// `[R, K]`.
    pub out: Tensor,
}

/// `out[i]` is `ids[i]` if `draw >= threshold`, and else `replacements[i]`. All have one shape.
#[derive(Clone, Debug)]
pub(crate) struct ReplaceIds {
    pub ids: Tensor,
    pub replacements: Tensor,
    /// One `u32`.
    pub seed: Tensor,
    pub stream: u32,
    pub threshold: u32,
    pub out: Tensor,
}

/// The threshold below which a draw falls with this probability.
pub(crate) fn get_threshold(probability: f32) -> u32 {
    (f64::from(probability) * 2f64.powi(32)) as u32
}
