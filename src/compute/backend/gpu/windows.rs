//! Tables that are larger than a binding, which only wgpu limits.
//!
//! A lookup runs once for each window of the table's rows, and reads ids outside it as zeros.

use super::{Argument, Buffer, Lowering, Operand};
use crate::compute::Tensor;
use crate::compute::plan::{ALIGNMENT, padded};

/// Consecutive rows of a table.
#[derive(Clone, Copy)]
pub(super) struct Window {
    first_row: usize,
    /// `None` for the whole table.
    rows: Option<usize>,
}

impl Window {
    pub fn is_first(self) -> bool {
        self.first_row == 0
    }

    pub fn is_whole(self) -> bool {
        self.rows.is_none()
    }
}

impl Lowering<'_> {
    pub(super) fn fits_a_binding(&self, tensor: Tensor) -> bool {
        padded(tensor.words()) <= self.target.binding_words
    }

    pub(super) fn windows(&self, table: Tensor) -> Vec<Window> {
        // Any multiple of this many rows starts where a binding may.
        let rows = self.target.binding_words / table.cols / ALIGNMENT * ALIGNMENT;
        if self.fits_a_binding(table) || rows == 0 {
            return vec![Window { first_row: 0, rows: None }];
        }
        let window = |first_row| Window { first_row, rows: Some(rows) };
        (0..table.rows.capacity).step_by(rows).map(window).collect()
    }

    /// What a window shows of a table.
    pub(super) fn through(&self, window: Window, table: Tensor) -> Buffer {
        let (whole, start) = (Buffer::of(table, self.plan), window.first_row * table.cols);
        let words = window.rows.map_or(whole.words, |rows| rows * table.cols);
        Buffer { start, words: words.min(whole.words - start), ..whole }
    }

    /// Tells the last launch of its window. A shader takes a parameter that is left out as zero.
    pub(super) fn limit_to(&mut self, window: Window) {
        if let Some(rows) = window.rows {
            let bounds: [(_, Argument); 2] =
                [("window_start", window.first_row), ("window_rows", rows)]
                    .map(|(name, value)| (name, value.lower(self.plan)));
            self.last_launch().arguments.extend(bounds);
        }
    }
}
