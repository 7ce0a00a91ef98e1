//! Ops on the rows of a matrix.

use super::{Family, Grid, Lowering, arguments, family};
use crate::compute::ops::{
    CopyColumns, LogSumExp, LogSumExpGrad, NORMALIZE_EPSILON, Normalize, NormalizeGrad,
};

static DENSE: Family = family!("dense");

/// The team that reduces a row: about 16 values for each lane, and at most a warp.
pub(super) fn lanes_for(cols: usize) -> usize {
    (cols / 16).next_power_of_two().min(32)
}

impl Lowering<'_> {
    pub(super) fn copy_columns(&mut self, op: &CopyColumns) {
        let CopyColumns { source: x, source_start: start, out, out_start, width } = *op;
        let (rows, cols) = (x.rows, x.cols);
        let with = arguments![x, out, rows, width, cols, start, out_cols = out.cols, out_start];
        self.launch(&DENSE, "copy_columns", Grid::threads(rows.capacity * width), &with);
    }

    pub(super) fn normalize(&mut self, &Normalize { x, out }: &Normalize) {
        let (rows, cols, lanes) = (x.rows, x.cols, lanes_for(x.cols));
        let with = arguments![x, out, rows, cols, lanes, epsilon = NORMALIZE_EPSILON];
        self.launch(&DENSE, "unit_rows", Grid::teams(rows.capacity, lanes), &with);
    }

    pub(super) fn normalize_grad(&mut self, &NormalizeGrad { x, d_out, d_x }: &NormalizeGrad) {
        let (rows, cols, lanes) = (x.rows, x.cols, lanes_for(x.cols));
        let with = arguments![x, d_out, d_x, rows, cols, lanes, epsilon = NORMALIZE_EPSILON];
        self.launch(&DENSE, "unit_rows_grad", Grid::teams(rows.capacity, lanes), &with);
    }

    pub(super) fn log_sum_exp(&mut self, &LogSumExp { x, out }: &LogSumExp) {
        let (rows, cols, lanes) = (x.rows, x.cols, lanes_for(x.cols));
        let with = arguments![x, out, rows, cols, lanes];
        self.launch(&DENSE, "log_sum_exp", Grid::teams(rows.capacity, lanes), &with);
    }

    pub(super) fn log_sum_exp_grad(&mut self, op: &LogSumExpGrad) {
        let LogSumExpGrad { x, out, d_out, d_x } = *op;
        let with = arguments![x, out, d_out, d_x, rows = x.rows, cols = x.cols];
        self.launch(&DENSE, "log_sum_exp_grad", Grid::threads(x.words()), &with);
    }
}
