//! Elementwise ops. All their tensors have one shape.

use crate::compute::Tensor;

/// A function of up to three numbers, `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    /// `a + b`. Its gradient needs no `MapGrad`.
    Add,
    /// `a · b`.
    Mul,
    /// `factor · a`. Its gradient is another `Scale`, by `gradient_factor`, which kernels ignore.
    Scale {
        factor: f32,
        gradient_factor: f32,
    },
    Tanh,
    Sigmoid,
    Relu,
    /// The Walker's cell state: `(1 − σ(a))·c + σ(a)·tanh(b)`.
    CellState,
    /// The Walker's cell output: `σ(a)·tanh(b)`.
    CellOutput,
    /// `ln(1 + a)`, for `a` above −1.
    Log1p,
    /// `1 / a`.
    Reciprocal,
}

/// `out = function(inputs)`.
#[derive(Clone, Debug)]
pub(crate) struct Map {
    pub function: Function,
    pub inputs: Vec<Tensor>,
    pub out: Tensor,
}

/// `d_inputs[i] = d_out · ∂function/∂inputs[i]`, for the inputs that want one.
#[derive(Clone, Debug)]
pub(crate) struct MapGrad {
    pub function: Function,
    pub inputs: Vec<Tensor>,
    pub d_out: Tensor,
    pub d_inputs: Vec<Option<Tensor>>,
}

/// Element `i`, in row-major order, is `x · scale` if `mix(key + i) >= threshold`, and else zero,
/// where `key = mix(seed ^ mix(stream))` and sums wrap. The same op on `d_out` is its gradient.
#[derive(Clone, Debug)]
pub(crate) struct Dropout {
    pub x: Tensor,
    /// One `u32`.
    pub seed: Tensor,
    pub out: Tensor,
    /// Tells apart the dropouts of one program.
    pub stream: u32,
    pub threshold: u32,
    pub scale: f32,
}

/// The counter-based generator: MurmurHash3's 32-bit finaliser.
#[inline(always)]
pub(crate) fn mix(mut x: u32) -> u32 {
    x = (x ^ (x >> 16)).wrapping_mul(0x85eb_ca6b);
    x = (x ^ (x >> 13)).wrapping_mul(0xc2b2_ae35);
    x ^ (x >> 16)
}
