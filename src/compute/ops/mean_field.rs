//! Mean-field inference on one sparse graph, for a batch of dialogs.
//!
//! Dialogs come in tiles of L lanes, 1 or [`WIDE_TILE`]. A tensor over N nodes is `[tiles, N·L]` with
//! the lane innermost: an edge then reads one cache line, and a tile's state stays in cache however
//! large the batch is.

use std::ops::Range;

use crate::compute::Tensor;

/// The lanes of a tile that holds more than one dialog.
pub const WIDE_TILE: usize = 16;

/// The most nodes in a block of [`GraphLayout::blocks`].
pub(crate) const BLOCK_NODES: usize = 256;

/// Nodes of which no two are joined, so that they can be updated at once.
#[derive(Clone, Debug)]
pub(crate) struct Colour {
    pub nodes: Range<usize>,
    pub blocks: Range<usize>,
}

/// Where the parts of a graph lie in its one table of `u32`, which spares WGSL three of its eight bindings.
///
/// The table starts with the N + 1 offsets of the nodes' edges. Within a colour, degrees never rise.
#[derive(Clone, Debug)]
pub(crate) struct GraphLayout {
    /// Every edge from both of its ends.
    pub neighbours: Range<usize>,
    /// A label for each of those. Without them there is one coupling, and a sweep reads half as much.
    pub labels: Option<Range<usize>>,
    /// Block `b` is the nodes `blocks[b]..blocks[b + 1]`. Blocks have about equal numbers of edges.
    pub blocks: Range<usize>,
    /// None is empty.
    pub colours: Vec<Colour>,
}

/// Gauss-Seidel sweeps from a state of zeros: each colour in turn is updated from its nodes' inputs,
/// `s[i] = Σ couplings[labels[e]] · message[neighbours[e]]` over the edges `e` of node `i`.
///
/// Take the largest change and the largest signal of a dialog's nodes outside the first colour. The
/// dialog has settled in a sweep, from `min_sweeps` on, if `change <= tolerance · signal`. A tile stops
/// once all its dialogs have settled in one sweep, or after `max_sweeps`.
///
/// The graph comes from a `FieldGraph`, so unlike other ids its own are known to be in range.
#[derive(Clone, Debug)]
pub(crate) struct Sweeps {
    pub graph: Tensor,
    pub layout: GraphLayout,
    /// `[R, 1]`.
    pub couplings: Tensor,
    pub lanes: usize,
    pub min_sweeps: usize,
    pub max_sweeps: usize,
    pub tolerance: f32,
}

/// `field = s + h` and `mean = tanh(field)`, where `h` is the sum of the strengths at a place.
/// The messages are `mean`, the change is that of `field`, and the signal is `|s|`.
#[derive(Clone, Debug)]
pub(crate) struct MeanField {
    pub sweeps: Sweeps,
    /// `[P, 1]`: positions in `field`, ascending. Those past its live rows are ignored.
    pub places: Tensor,
    /// `[P, 1]`.
    pub strengths: Tensor,
    pub field: Tensor,
    pub mean: Tensor,
    /// `[tiles, L]`, `u32`: the first sweep in which each dialog settled, or 0.
    pub settled: Tensor,
}

/// The gradient at the fixed point, which needs no record of the forward sweeps. The same sweeps solve
/// `adjoint = d_field + (1 − mean²)·s`, where `adjoint` is the message, the change and the signal.
#[derive(Clone, Debug)]
pub(crate) struct MeanFieldGrad {
    pub sweeps: Sweeps,
    pub mean: Tensor,
    pub d_field: Tensor,
    /// The gradient of the evidence at every place.
    pub adjoint: Tensor,
    /// `[E, 1]`: `Σ adjoint[i] · mean[neighbours[e]]` over all dialogs, for the edge `e` of node `i`.
    pub d_edges: Option<Tensor>,
}

/// Scores within this share of the best one are tied with it.
pub const TIE_TOLERANCE: f32 = 4e-6;

/// Ranking keeps the peak of each group of this many candidates, and a word that marks those taken.
pub(crate) const RANK_GROUP: usize = 32;

/// Each dialog's `k` best nodes. The next one is always the first node left whose score is at least
/// `best − TIE_TOLERANCE·|best|`, so rounding, which differs between backends, does not reorder ties.
/// Spare places hold `NONE` and `EXCLUDED`.
#[derive(Clone, Debug)]
pub(crate) struct RankNodes {
    /// `[tiles, N·L]`.
    pub field: Tensor,
    pub candidates: Range<usize>,
    pub lanes: usize,
    pub k: usize,
    /// `[tiles, L·k]`, `u32`.
    pub nodes: Tensor,
    /// `[tiles, L·k]`.
    pub scores: Tensor,
}

impl RankNodes {
    pub fn groups(&self) -> usize {
        self.candidates.len().div_ceil(RANK_GROUP)
    }
}

/// The order of [`RankNodes`], in `f64`: positions in `scores`.
pub(crate) fn rank_with_ties(scores: &[f64], k: usize) -> Vec<usize> {
    let mut left: Vec<usize> = (0..scores.len()).rev().collect();
    left.sort_by(|&a, &b| scores[a].total_cmp(&scores[b]));
    let next = || {
        let best = scores[*left.last()?];
        let floor = best - f64::from(TIE_TOLERANCE) * best.abs();
        let tied = left.partition_point(|&node| scores[node] < floor)..left.len();
        tied.min_by_key(|&at| left[at]).map(|at| left.remove(at))
    };
    std::iter::from_fn(next).take(k).collect()
}
