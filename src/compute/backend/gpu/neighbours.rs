//! Listing and searching the neighbour sets of a CSR graph.

use super::{Argument, Family, Grid, Lowering, THREADS, arguments, family};
use crate::compute::ops::{Expand, Find, Gather};

static NEIGHBOURS: Family = family!("neighbours");

impl Lowering<'_> {
    pub(super) fn expand(&mut self, &Expand { ids, starts, offsets, owners, items }: &Expand) {
        let (segments, start_rows, rows) = (ids.rows, starts.rows, items.rows);
        let tiles = segments.capacity.div_ceil(THREADS);
        let tile_totals = (tiles > 1).then(|| self.workspace(tiles));
        if tile_totals.is_some() {
            let with = arguments![ids, starts, tile_totals, segments, start_rows];
            self.launch(&NEIGHBOURS, "expand_tiles", Grid::blocks(tiles), &with);
        }

        let [needed_slot, capacity_slot] = self.plan.overflow_slots();
        let with = arguments![
            ids,
            starts,
            tile_totals,
            offsets,
            segments,
            start_rows,
            rows,
            overflow = Argument::Count(needed_slot),
            overflow_capacity = Argument::Count(capacity_slot),
            capacity = rows.capacity,
        ];
        self.launch(&NEIGHBOURS, "expand_offsets", Grid::blocks(tiles), &with);
        self.last_launch().counted = vec![rows.slot, needed_slot, capacity_slot];

        let with = arguments![ids, starts, offsets, owners, items, segments, rows];
        self.launch(&NEIGHBOURS, "expand_items", Grid::threads(rows.capacity), &with);
    }

    pub(super) fn find(&mut self, op: &Find) {
        let Find { keys, lists, values: table, out } = *op;
        let ids = lists.map(|lists| lists.ids);
        let offsets = lists.map(|lists| lists.offsets);
        let segments = lists.map_or(table.rows, |lists| lists.count);
        let with = arguments![keys, ids, offsets, table, out, segments, rows = out.rows];
        self.launch(&NEIGHBOURS, "find", Grid::threads(out.words()), &with);
    }

    pub(super) fn gather_ids(&mut self, &Gather { table, ids, out, .. }: &Gather) {
        let (rows, table_rows, cols) = (out.rows, table.rows, out.cols);
        let with = arguments![table, ids, out, rows, table_rows, cols];
        self.launch(&NEIGHBOURS, "gather_ids", Grid::threads(out.words()), &with);
    }
}
