//! Sums by key within segments, kept in a hash table for each segment.
//!
//! P items in S segments. The items come from L lists, and C is the width of a key's sums.

use crate::compute::{Rows, Tensor};

/// The words of [`SumByKey::table`] for each item: two slots, each a key and its row of the sums.
pub(crate) const TABLE_WORDS_PER_ITEM: usize = 4;

/// Gives each distinct key of each segment, `NONE` aside, a row of `sums`, and sets their live rows.
///
/// Item `p`, of the list `l = lists[p]`, adds `weights[l]` to the column `routes[l, 0]` of its key's row,
/// unless that key is `routes[l, 1]`, the column is past C, or `l` is past L. Weights are at least
/// zero and sums stay below 2³², because a GPU adds them in 32.32 fixed point.
///
/// The order of the rows is unspecified and may change from run to run: only [`FindKey`] tells a key's
/// row. If the rows exceed their capacity, none is live and the run overflows as in `Expand`.
#[derive(Clone, Debug)]
pub(crate) struct SumByKey {
    /// `[P, 1]`.
    pub keys: Tensor,
    /// S.
    pub count: Rows,
    pub offsets: Tensor,
    /// `[P, 1]`: each item's segment.
    pub owners: Tensor,
    /// `[P, 1]`.
    pub lists: Tensor,
    /// `[L, 1]`.
    pub weights: Tensor,
    /// `[L, 2]`, `u32`.
    pub routes: Tensor,
    /// `[P, 4]`: the hash tables, in a layout of the backend's choice.
    pub table: Tensor,
    /// `[_, C]`.
    pub sums: Tensor,
}

/// `out[p]` is the row of a [`SumByKey`]'s sums for `keys[p]` in the segment `segments[p]`, or `NONE`.
#[derive(Clone, Debug)]
pub(crate) struct FindKey {
    pub keys: Tensor,
    pub segments: Tensor,
    /// The segments and the table of the [`SumByKey`].
    pub count: Rows,
    pub offsets: Tensor,
    pub table: Tensor,
    pub out: Tensor,
}
