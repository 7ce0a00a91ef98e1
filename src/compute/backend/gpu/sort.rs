//! Deduplicating and sorting ids.

use super::{Buffer, Family, Grid, Lowering, THREADS, arguments, family};
use crate::compute::ops::{SortIds, Unique};

static SORT: Family = family!("sort");

/// The sorted runs that one launch merges into one.
const MERGE_WAYS: usize = 16;

impl Lowering<'_> {
    pub(super) fn unique(&mut self, &Unique { ref inputs, bound, out }: &Unique) {
        let word_count = bound.div_ceil(32);
        let tile_count = word_count.div_ceil(THREADS);
        let length = word_count + tile_count;
        let bitmap = self.workspace(length);
        self.launch(&SORT, "clear_bitmap", Grid::threads(length), &arguments![bitmap, length]);
        for &ids in inputs {
            let with = arguments![ids, bitmap, rows = ids.rows, id_limit = bound, word_count];
            self.launch(&SORT, "mark_ids", Grid::threads(ids.rows.capacity), &with);
        }
        let with = arguments![bitmap, distinct = out, rows = out.rows, word_count];
        self.launch(&SORT, "list_marked_ids", Grid::blocks(tile_count), &with);
        self.last_launch().counted = vec![out.rows.slot];
    }

    pub(super) fn sort_ids(&mut self, op: &SortIds) {
        let SortIds { ids, bound, .. } = *op;
        let rows = ids.rows;
        let groups = op.group_count();
        let [mut keys, mut order] = [(); 2].map(|()| self.workspace(rows.capacity));
        let with = arguments![ids, out_keys = keys, out_order = order, rows, bound];
        self.launch(&SORT, "sort_tiles", Grid::threads(rows.capacity), &with);

        let mut run_length = THREADS;
        loop {
            // The last launch writes the offsets in place of the keys.
            let is_last = run_length * MERGE_WAYS >= rows.capacity;
            let out_keys = (!is_last).then(|| self.workspace(rows.capacity));
            let out_order = match out_keys {
                Some(_) => self.workspace(rows.capacity),
                None => Buffer::of(op.order, self.plan),
            };
            let offsets = is_last.then_some(op.offsets);
            let distinct = op.distinct.filter(|_| is_last);
            let with = arguments![
                keys, order, distinct, out_keys, out_order, offsets, rows, groups, bound,
                run_length
            ];
            let item_count = rows.capacity + if is_last { groups.capacity + 1 } else { 0 };
            let lanes = if self.target.is_cuda { MERGE_WAYS } else { 1 };
            self.launch(&SORT, "merge_runs", Grid::teams(item_count, lanes), &with);
            let Some(out_keys) = out_keys else { return };
            keys = out_keys;
            order = out_order;
            run_length *= MERGE_WAYS;
        }
    }
}
