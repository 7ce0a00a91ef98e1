//! The LSTM over whole variable-length sequences.
//!
//! N tokens in S sequences, H hidden units, D directions (1 or 2), U distinct inputs.

use crate::compute::{Rows, Tensor};

/// Runs each sequence from a zero state; direction 1 runs from its last token to its first.
///
/// For token `t` and direction `d`, with the gates in the order i, f, g, o:
/// `[i f g o] = inputs[ids[t], d·4H..] + h · recurrent[d·H.., ..]`,
/// `c = σ(f)·c + σ(i)·tanh(g)`, `h = σ(o)·tanh(c)`.
#[derive(Clone, Debug)]
pub(crate) struct Lstm {
    /// `[U, D·4H]`: each distinct input, already projected and with the bias added.
    pub inputs: Tensor,
    /// `[N, 1]`.
    pub ids: Tensor,
    /// S.
    pub sequences: Rows,
    pub offsets: Tensor,
    /// `[D·H, 4H]`.
    pub recurrent: Tensor,
    /// `[N, D·H]`.
    pub out: Tensor,
    /// `[N, D·5H]`: the gates and cells, in a layout of the backend's choice. Set only for training.
    pub saved: Option<Tensor>,
    pub hidden: usize,
    pub directions: usize,
}

/// Backpropagation through time for [`Lstm`].
#[derive(Clone, Debug)]
pub(crate) struct LstmGrad {
    pub sequences: Rows,
    pub offsets: Tensor,
    pub recurrent: Tensor,
    pub out: Tensor,
    pub saved: Tensor,
    pub d_out: Tensor,
    /// `[N, D·4H]`: the gradient of each token's row of `inputs`.
    pub d_gates: Tensor,
    pub d_recurrent: Option<Tensor>,
    pub hidden: usize,
    pub directions: usize,
}
