//! Attention over ragged sets. An op that reduces segments first summarises equal chunks of their
//! items, unless its capacity is too small to hold one.

use super::dense::lanes_for;
use super::{Family, Grid, Lowering, arguments, family};
use crate::compute::ops::{Dots, Gather, Pool, Softmax, SoftmaxGrad};

static ATTENTION: Family = family!("relation_attention");

const WARP: usize = 32;
const POOL_RUN: usize = 32;
const POOL_CHUNK: usize = 256;
const SOFTMAX_CHUNK: usize = 512;

impl Lowering<'_> {
    pub(super) fn gather(&mut self, op: &Gather) {
        let Gather { ids, scales: weights, out, .. } = *op;
        let (rows, table_rows, cols) = (out.rows, op.table.rows, out.cols);
        let grid = Grid::threads(rows.capacity * self.target.vectors(cols));
        for window in self.windows(op.table) {
            let (table, accumulate) =
                (self.through(window, op.table), op.accumulate || !window.is_first());
            let with = arguments![table, ids, weights, out, rows, table_rows, cols, accumulate];
            self.launch(&ATTENTION, "gather", grid, &with);
            self.limit_to(window);
        }
    }

    pub(super) fn dots(&mut self, op: &Dots) {
        // Only the second is taken by windows.
        let mut sides = [(op.queries, op.query_ids), (op.table, op.ids)];
        if !self.fits_a_binding(op.queries) {
            sides.reverse();
        }
        let ([(queries, query_ids), (whole, ids)], out) = (sides, op.out);
        let (rows, query_rows, table_rows) = (out.rows, queries.rows, whole.rows);
        let (cols, lanes) = (whole.cols, lanes_for(whole.cols));
        for window in self.windows(whole) {
            let (table, accumulate) =
                (self.through(window, whole), op.accumulate || !window.is_first());
            let with = arguments![
                queries, query_ids, table, ids, out, rows, query_rows, table_rows, cols, lanes,
                accumulate
            ];
            self.launch(&ATTENTION, "dots", Grid::teams(rows.capacity, lanes), &with);
            self.limit_to(window);
        }
    }

    pub(super) fn pool(&mut self, op: &Pool) {
        let Pool { ids, weights, offsets, order, out, .. } = *op;
        let (segments, table_rows, cols) = (out.rows, op.table.rows, out.cols);
        let items = order.or(ids).or(weights).unwrap_or(op.table).rows.capacity;
        let (chunk_row, chunks) = (items / POOL_RUN, items.div_ceil(POOL_CHUNK));
        let partials = (items >= POOL_RUN).then(|| self.workspace((chunk_row + chunks) * cols));
        let vectors = self.target.vectors(cols);
        for window in self.windows(op.table) {
            let (table, accumulate) =
                (self.through(window, op.table), op.accumulate || !window.is_first());
            if partials.is_some() {
                let with = arguments![
                    table, ids, weights, order, offsets, partials, segments, table_rows, cols,
                    chunk_row
                ];
                let grid = Grid::blocks(chunks * vectors.div_ceil(WARP));
                self.launch(&ATTENTION, "pool_chunks", grid, &with);
                self.limit_to(window);
            }
            let with = arguments![
                table, ids, weights, order, offsets, partials, out, segments, table_rows, cols,
                chunk_row, accumulate
            ];
            self.launch(&ATTENTION, "pool", Grid::threads(segments.capacity * vectors), &with);
            self.limit_to(window);
        }
    }

    pub(super) fn softmax(&mut self, op: &Softmax) {
        let Softmax { x: scores, count: segments, offsets, out, log: logarithm } = *op;
        let chunks = scores.rows.capacity / SOFTMAX_CHUNK;
        let partials = (chunks > 0).then(|| self.workspace(2 * chunks));
        if partials.is_some() {
            let with = arguments![scores, offsets, partials, segments];
            self.launch(&ATTENTION, "softmax_chunks", Grid::teams(chunks, WARP), &with);
        }
        let with = arguments![scores, offsets, partials, out, segments, logarithm];
        self.launch(&ATTENTION, "softmax", Grid::teams(segments.capacity + chunks, WARP), &with);
    }

    pub(super) fn softmax_grad(&mut self, op: &SoftmaxGrad) {
        let SoftmaxGrad { out: scores, d_out, count: segments, offsets, d_x: out, log: logarithm } =
            *op;
        let chunks = scores.rows.capacity / SOFTMAX_CHUNK;
        let partials = (chunks > 0).then(|| self.workspace(chunks));
        if partials.is_some() {
            let with = arguments![scores, d_out, offsets, partials, segments, logarithm];
            self.launch(&ATTENTION, "softmax_grad_chunks", Grid::teams(chunks, WARP), &with);
        }
        let with = arguments![scores, d_out, offsets, partials, out, segments, logarithm];
        self.launch(
            &ATTENTION,
            "softmax_grad",
            Grid::teams(segments.capacity + chunks, WARP),
            &with,
        );
    }
}
