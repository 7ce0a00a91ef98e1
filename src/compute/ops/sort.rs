//! Deduplicating and sorting ids, so that a gradient is scattered by segments with no float atomics.

use crate::compute::{Rows, Tensor};

/// Lists the distinct ids below `bound` of all `inputs` in ascending order, and sets the live rows of `out`.
#[derive(Clone, Debug)]
pub(crate) struct Unique {
    /// Columns of ids.
    pub inputs: Vec<Tensor>,
    pub bound: usize,
    /// Its capacity is at least `bound` or the inputs' capacities together, so it never overflows.
    pub out: Tensor,
}

/// A stable sort: group `g` is the positions `order[offsets[g]..offsets[g + 1]]` of `ids`, ascending.
///
/// Group `g` holds the id `distinct[g]`, or without `distinct` the id `g`. Ids from the live value of
/// `bound` on are in no group, and `order` holds anything past the last offset.
#[derive(Clone, Debug)]
pub(crate) struct SortIds {
    /// `[P, 1]`.
    pub ids: Tensor,
    pub bound: Rows,
    /// Ascending. It has every one of `ids` that is below `bound`.
    pub distinct: Option<Tensor>,
    /// Its first word, and one for each group, are written.
    pub offsets: Tensor,
    /// `[P, 1]`.
    pub order: Tensor,
}

impl SortIds {
    pub fn group_count(&self) -> Rows {
        self.distinct.map_or(self.bound, |distinct| distinct.rows)
    }
}
