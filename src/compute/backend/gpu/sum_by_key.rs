//! Sums by key.

use super::{Argument, Family, Grid, Lowering, arguments, family};
use crate::compute::ops::{FindKey, SumByKey};

static SUM_BY_KEY: Family = family!("sum_by_key");

impl Lowering<'_> {
    pub(super) fn sum_by_key(&mut self, op: &SumByKey) {
        let SumByKey { keys, offsets, owners, lists, weights, routes, table, sums, .. } = *op;
        let rows = keys.rows;
        let capacity = sums.rows.capacity;
        let cols = sums.cols;
        let slots = self.workspace(rows.capacity);
        let totals = self.workspace(2 * sums.words());
        let counter = self.workspace(1);
        let item_grid = Grid::threads(rows.capacity);

        self.launch(&SUM_BY_KEY, "clear_slots", item_grid, &arguments![table, counter, rows]);
        let with =
            arguments![keys, offsets, owners, table, slots, totals, counter, rows, capacity, cols];
        self.launch(&SUM_BY_KEY, "insert_keys", item_grid, &with);
        let list_rows = weights.rows;
        let with = arguments![lists, weights, routes, table, slots, totals, rows, list_rows, cols];
        self.launch(&SUM_BY_KEY, "add_weights", item_grid, &with);

        let [needed_slot, capacity_slot] = self.plan.overflow_slots();
        let with = arguments![
            totals,
            counter,
            sums,
            rows = sums.rows,
            overflow = Argument::Count(needed_slot),
            overflow_capacity = Argument::Count(capacity_slot),
            capacity,
            cols,
        ];
        self.launch(&SUM_BY_KEY, "finish_sums", Grid::threads(sums.words()), &with);
        self.last_launch().counted = vec![sums.rows.slot, needed_slot, capacity_slot];
    }

    pub(super) fn find_key(&mut self, op: &FindKey) {
        let FindKey { keys, segments: owners, count: segments, offsets, table, out } = *op;
        let with = arguments![keys, owners, offsets, table, out, segments, rows = out.rows];
        self.launch(&SUM_BY_KEY, "find_key", Grid::threads(out.words()), &with);
    }
}
