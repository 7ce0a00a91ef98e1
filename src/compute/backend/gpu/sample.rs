//! Random ids.

use super::{Argument, Family, Grid, Lowering, arguments, family};
use crate::compute::ops::{ReplaceIds, Sample};

static SAMPLE: Family = family!("sample");

impl Lowering<'_> {
    pub(super) fn sample(&mut self, op: &Sample) {
        let Sample { ranges, range_indices, values, seed, out, .. } = *op;
        let with = arguments![
            ranges,
            range_indices,
            values,
            seed,
            out,
            rows = out.rows,
            value_rows = values.unwrap_or(out).rows,
            cols = out.cols,
            range_cols = ranges.cols,
            stream = Argument::U32(op.stream),
        ];
        self.launch(&SAMPLE, "sample_ids", Grid::threads(out.words()), &with);
    }

    pub(super) fn replace_ids(&mut self, op: &ReplaceIds) {
        let ReplaceIds { ids, replacements, seed, out, .. } = *op;
        let with = arguments![
            ids,
            replacements,
            seed,
            out,
            rows = out.rows,
            cols = out.cols,
            stream = Argument::U32(op.stream),
            threshold = Argument::U32(op.threshold),
        ];
        self.launch(&SAMPLE, "replace_ids", Grid::threads(out.words()), &with);
    }
}
