//! Recording sums by key.

use crate::compute::ops::{FindKey, Op, SumByKey, TABLE_WORDS_PER_ITEM};
use crate::compute::tape::Count;
use crate::compute::{Ids, Recorder, Segments, Tensor};

/// The operands of [`Recorder::sum_by_key`]: lists of keys, with one weight for all the keys of a list.
#[derive(Clone, Copy)]
pub(crate) struct Summands {
    /// The lists of each segment.
    pub segments: Segments,
    /// The items of each list.
    pub lists: Segments,
    /// The key of each item.
    pub keys: Ids,
    /// The weight of each list, at least zero.
    pub weights: Tensor,
    /// Two ids for each list: the column that it adds to, and a key to skip or `NONE`.
    pub routes: Ids,
}

/// The result of [`Recorder::sum_by_key`].
#[derive(Clone, Copy)]
pub(crate) struct KeySums {
    /// A row for each distinct key of each segment, in no particular order: see [`Recorder::find_key`].
    pub sums: Tensor,
    items: Segments,
    table: Tensor,
}

impl Recorder<'_> {
    /// Sums the weights of each segment's items by key, in `cols` columns. A run with more than
    /// `capacity` distinct pairs of segment and key fails with [`Error::Capacity`](crate::Error::Capacity).
    pub(crate) fn sum_by_key(&self, summands: Summands, cols: usize, capacity: usize) -> KeySums {
        let Summands { segments, lists, keys, weights, routes } = summands;
        let items = self.nest(segments, lists);
        let mut tape = self.tape.borrow_mut();
        tape.require_column(keys.0, lists.items(), "the keys to sum by");
        tape.require_column(weights, lists.count(), "the weights to sum");
        tape.require(routes.rows() == lists.count() && routes.0.cols == 2, || {
            "sum_by_key: expected `routes` with two columns, and a row for each list".into()
        });
        let table = tape.computed(lists.items(), TABLE_WORDS_PER_ITEM);
        let key_count = tape.rows(Count::Device, capacity);
        let sums = tape.computed(key_count, cols);
        tape.push(Op::SumByKey(SumByKey {
            keys: keys.0,
            count: items.count,
            offsets: items.offsets,
            owners: items.owners.0,
            lists: lists.owners.0,
            weights,
            routes: routes.0,
            table,
            sums,
        }));
        KeySums { sums, items, table }
    }

    /// The row of the sums for each key in its segment, or `NONE`.
    pub(crate) fn find_key(&self, sums: KeySums, keys: Ids, segments: Ids) -> Ids {
        let mut tape = self.tape.borrow_mut();
        tape.require_column(keys.0, keys.rows(), "the keys to find");
        tape.require_column(segments.0, keys.rows(), "the segments to search");
        let out = tape.like(keys.0);
        tape.push(Op::FindKey(FindKey {
            keys: keys.0,
            segments: segments.0,
            count: sums.items.count,
            offsets: sums.items.offsets,
            table: sums.table,
            out,
        }));
        Ids(out)
    }
}
