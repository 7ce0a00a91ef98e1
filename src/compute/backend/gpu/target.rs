//! What the choice of kernels depends on.

use crate::compute::Precision;

/// A device, as the lowering sees it.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    /// The thread blocks that keep the whole device busy.
    pub max_groups: usize,
    pub precision: Precision,
    pub tensor_cores: Option<TensorCores>,
    /// There a thread moves four values at once where rows are aligned, and launches may overlap.
    pub is_cuda: bool,
    /// The most words that a kernel can take as one buffer.
    pub binding_words: usize,
}

/// The limits of a CUDA card that has `mma.sync` for tf32, f16 and bf16.
#[derive(Clone, Copy)]
pub(crate) struct TensorCores {
    pub multiprocessors: usize,
    /// The most that a block can ask for.
    pub shared_bytes: usize,
}

impl Target {
    /// Gradients underflow in f16. They take the nearest precision that has the range of f32, and so
    /// a loss needs no scaling.
    pub(super) fn precision_of(&self, is_gradient: bool) -> Precision {
        match self.precision {
            Precision::F16 if is_gradient && self.tensor_cores.is_some() => Precision::Tf32,
            Precision::F16 if is_gradient => Precision::F32,
            asked => asked,
        }
    }

    /// The loads that a row of `cols` values takes.
    pub(super) fn vectors(&self, cols: usize) -> usize {
        if self.is_cuda && cols.is_multiple_of(4) { cols / 4 } else { cols }
    }
}
