//! The hinge rank loss.

use super::{Argument, Buffer, Family, Grid, Lowering, arguments, family};
use crate::compute::ops::HingeRank;

static HINGE_RANK: Family = family!("hinge_rank");

impl Lowering<'_> {
    pub(super) fn hinge_rank(&mut self, op: &HingeRank) {
        let HingeRank { queries, gold, negatives, loss, slopes, .. } = *op;
        let (rows, table_rows) = (queries.rows, op.table.rows);
        let (cols, per_query) = (queries.cols, negatives.cols);

        // A term needs two rows at once, so those of a table in windows are first brought together.
        let (windows, words) = (self.windows(op.table), queries.words() * (1 + per_query));
        let fetched = (!windows[0].is_whole()).then(|| self.workspace(words));
        for window in windows.into_iter().filter(|window| !window.is_whole()) {
            let table = self.through(window, op.table);
            let with =
                arguments![table, gold, negatives, fetched, rows, table_rows, cols, per_query];
            self.launch(&HINGE_RANK, "hinge_fetch", Grid::threads(words), &with);
            self.limit_to(window);
        }

        let table = fetched.unwrap_or(Buffer::of(op.table, self.plan));
        let with = arguments![
            queries, table, gold, negatives, loss, slopes, rows, table_rows, cols, per_query
        ];
        self.launch(&HINGE_RANK, "hinge_rank", Grid::blocks(rows.capacity), &with);
        self.last_launch().arguments.extend(fetched.map(|_| ("is_fetched", Argument::U32(1))));
    }
}
