//! Random ids.

use super::Reference;
use crate::compute::ops::{ReplaceIds, Sample, mix};
use crate::compute::{NONE, Tensor};

impl Reference<'_> {
    /// The draw for each row and column of `out`.
    fn create_generator(
        &self,
        seed: Tensor,
        stream: u32,
        out: Tensor,
    ) -> impl Fn(usize, usize) -> u32 + use<> {
        let key = mix(self.ids(seed)[[0, 0]] ^ mix(stream));
        move |row, col| mix(key.wrapping_add((row * out.cols + col) as u32))
    }

    pub(super) fn sample(&mut self, op: &Sample) {
        let draw = self.create_generator(op.seed, op.stream, op.out);
        let ranges = self.ids(op.ranges);
        let range_indices = self.indices(op.range_indices);
        let values = op.values.map(|values| self.ids(values));
        self.write(op.out, false, |row, col| {
            let [start, end] = [0, 1].map(|side| ranges[[row, 2 * range_indices[col] + side]]);
            if start >= end {
                return NONE.into();
            }
            let position = start + draw(row, col) % (end - start);
            let look_up =
                |values: &ndarray::Array2<u32>| values.get((position as usize, 0)).copied();
            values.as_ref().map_or(Some(position), look_up).unwrap_or(NONE).into()
        });
    }

    pub(super) fn replace_ids(&mut self, op: &ReplaceIds) {
        let draw = self.create_generator(op.seed, op.stream, op.out);
        let [ids, replacements] = [op.ids, op.replacements].map(|tensor| self.ids(tensor));
        self.write(op.out, false, |row, col| {
            let source = if draw(row, col) >= op.threshold { &ids } else { &replacements };
            source[[row, col]].into()
        });
    }
}
