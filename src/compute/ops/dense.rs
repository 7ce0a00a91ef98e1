//! Ops on whole matrices and their rows.

use crate::compute::Tensor;

/// Which operand of a product is read transposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// `[M, K] · [K, N]`. K is fixed.
    Plain,
    /// `[K, M]ᵀ · [K, N]`: a weight's gradient. M is fixed; no live rows give zeros.
    TransposeA,
    /// `[M, K] · [N, K]ᵀ`. N is fixed.
    TransposeB,
}

/// `out[M, N] = a · b + bias`.
#[derive(Clone, Debug)]
pub(crate) struct MatMul {
    pub a: Tensor,
    pub b: Tensor,
    /// `[1, N]`, added to every row. Never set together with `accumulate`.
    pub bias: Option<Tensor>,
    pub out: Tensor,
    pub form: Form,
    pub accumulate: bool,
}

/// `out[1, C]` is the sum of the rows of `x[R, C]`: a bias's gradient.
#[derive(Clone, Debug)]
pub(crate) struct SumRows {
    pub x: Tensor,
    pub out: Tensor,
    pub accumulate: bool,
}

/// Copies `width` columns of each row, and leaves the other columns of `out` as they are.
#[derive(Clone, Debug)]
pub(crate) struct CopyColumns {
    pub source: Tensor,
    pub source_start: usize,
    pub out: Tensor,
    pub out_start: usize,
    pub width: usize,
}

/// Keeps a row of zeros at zero when it is scaled to unit length.
pub(crate) const NORMALIZE_EPSILON: f32 = 1e-12;

/// `out[r] = x[r] / sqrt(|x[r]|² + NORMALIZE_EPSILON)`.
#[derive(Clone, Debug)]
pub(crate) struct Normalize {
    pub x: Tensor,
    pub out: Tensor,
}

/// With `s = 1 / sqrt(|x|² + NORMALIZE_EPSILON)` for a row: `d_x = s·d_out − s³·(x · d_out)·x`.
#[derive(Clone, Debug)]
pub(crate) struct NormalizeGrad {
    pub x: Tensor,
    pub d_out: Tensor,
    pub d_x: Tensor,
}

/// `out[r, 0] = ln Σ exp(x[r, c])`.
#[derive(Clone, Debug)]
pub(crate) struct LogSumExp {
    pub x: Tensor,
    pub out: Tensor,
}

/// `d_x[r, c] = d_out[r] · exp(x[r, c] − out[r])`.
#[derive(Clone, Debug)]
pub(crate) struct LogSumExpGrad {
    pub x: Tensor,
    pub out: Tensor,
    pub d_out: Tensor,
    pub d_x: Tensor,
}
