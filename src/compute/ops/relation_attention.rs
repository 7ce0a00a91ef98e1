//! Attention over ragged sets: a node's edges, or a sentence's tokens.
//!
//! P items in S segments. A segment may be empty or hold 200,000 items, so work is split by items.
//! Nothing here stores a vector for each item unless that is its output. Optional ids default to
//! the item's own position.

use crate::compute::{Rows, Tensor};

/// Lists the CSR ranges `starts[id]..starts[id + 1]` of a batch of ids, and sets the live rows of
/// `items`. A range is empty if `id + 1` is past `starts`, or if it runs backwards.
///
/// If the total is above the capacity, every offset and the live rows become 0. Then, unless an
/// earlier op has overflowed, the overflow counts become the total (saturated) and the capacity.
#[derive(Clone, Debug)]
pub(crate) struct Expand {
    /// `[S, 1]`.
    pub ids: Tensor,
    pub starts: Tensor,
    /// Its first S + 1 words are written.
    pub offsets: Tensor,
    /// `[P, 1]`: each item's segment.
    pub owners: Tensor,
    /// `[P, 1]`: the members of the ranges, in order.
    pub items: Tensor,
}

/// `out[p]` is the position in `values` of `keys[p]`, or `NONE`. It is looked for within the item's
/// list, or without `lists` in all the live `values`. Either is strictly ascending.
#[derive(Clone, Debug)]
pub(crate) struct Find {
    pub keys: Tensor,
    pub lists: Option<FindLists>,
    pub values: Tensor,
    pub out: Tensor,
}

/// Item `p` has the list `l = ids[p]`, which is `values[offsets[l]..offsets[l + 1]]`; past `count` it is empty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FindLists {
    pub ids: Tensor,
    pub count: Rows,
    pub offsets: Tensor,
}

/// `out[p] = scales[p] · table[ids[p]]`.
#[derive(Clone, Debug)]
pub(crate) struct Gather {
    pub table: Tensor,
    pub ids: Option<Tensor>,
    /// `[P, 1]`.
    pub scales: Option<Tensor>,
    pub out: Tensor,
    /// The table holds `u32`: words are copied, a missing row is all `NONE`, and neither `scales`
    /// nor `accumulate` is set.
    pub of_ids: bool,
    pub accumulate: bool,
}

/// `out[p, 0] = queries[query_ids[p]] · table[ids[p]]`. Widths run from 1 to hundreds.
#[derive(Clone, Debug)]
pub(crate) struct Dots {
    pub queries: Tensor,
    pub query_ids: Option<Tensor>,
    pub table: Tensor,
    pub ids: Option<Tensor>,
    pub out: Tensor,
    pub accumulate: bool,
}

/// `out[s] = Σ weights[p] · table[ids[p]]` over `p = order[k]`, `k` in `offsets[s]..offsets[s + 1]`.
///
/// With an `order` this is the deterministic scatter: the gradient of a gather.
#[derive(Clone, Debug)]
pub(crate) struct Pool {
    pub table: Tensor,
    pub ids: Option<Tensor>,
    /// `[P, 1]`.
    pub weights: Option<Tensor>,
    pub offsets: Tensor,
    /// Its entries, up to the last offset, are live items.
    pub order: Option<Tensor>,
    /// `[S, D]`.
    pub out: Tensor,
    pub accumulate: bool,
}

/// The softmax of `x[P, 1]` within each segment, or its logarithm, `(x − max) − ln Σ exp(x − max)`.
#[derive(Clone, Debug)]
pub(crate) struct Softmax {
    pub x: Tensor,
    pub count: Rows,
    pub offsets: Tensor,
    pub out: Tensor,
    pub log: bool,
}

/// `d_x = out · (d_out − Σ out·d_out)`, or for the logarithm `d_x = d_out − exp(out) · Σ d_out`.
#[derive(Clone, Debug)]
pub(crate) struct SoftmaxGrad {
    pub out: Tensor,
    pub d_out: Tensor,
    pub count: Rows,
    pub offsets: Tensor,
    pub d_x: Tensor,
    pub log: bool,
}

/// How the scores of the items that share a key become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeRule {
    /// The best score.
    Max,
    /// The logarithm of the summed exponentials: for log-probabilities.
    LogSumExp,
}

/// Among a segment's items with one key, the best (the first, of equals) gets their merged score.
/// The rest become `EXCLUDED`, as do items that are excluded already or whose key is past `key_count`.
#[derive(Clone, Debug)]
pub(crate) struct Merge {
    pub scores: Tensor,
    pub keys: Tensor,
    pub key_count: usize,
    pub count: Rows,
    pub offsets: Tensor,
    pub owners: Tensor,
    pub out: Tensor,
    pub rule: MergeRule,
    /// Only this many of a segment's best results, and their equals, will be used. The others may be
    /// `EXCLUDED`, or lower than they should be.
    pub keep: Option<usize>,
}

/// The `k` best items of each segment, best first and equals by position. Excluded items and NaN are
/// left out, and spare places hold `NONE` and `EXCLUDED`.
#[derive(Clone, Debug)]
pub(crate) struct TopK {
    pub scores: Tensor,
    pub count: Rows,
    pub offsets: Tensor,
    /// `[S·k, 1]`: positions in `scores`.
    pub positions: Tensor,
    /// `[S·k, 1]`.
    pub values: Tensor,
    /// At most [`MAX_TOP_K`].
    pub k: usize,
}

/// The largest `k` of a top-k.
pub(crate) const MAX_TOP_K: usize = 1024;
