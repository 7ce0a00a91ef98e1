//! Recording random ids.

use crate::compute::ops::{Op, ReplaceIds, Sample, get_threshold};
use crate::compute::{Ids, Recorder};

impl Recorder<'_> {
    /// Uniform draws, a column for each of `range_indices`. A row of `ranges` holds pairs of start and
    /// end, and a column draws from the pair that its index names. The result is the drawn entry of
    /// `values`, or without them the drawn position.
    pub(crate) fn sample(&self, ranges: Ids, range_indices: &[u32], values: Option<Ids>) -> Ids {
        let indices = self.constant_ids(range_indices, 1);
        let mut tape = self.tape.borrow_mut();
        let range_count = ranges.0.cols / 2;
        let is_valid = range_indices.iter().all(|&index| (index as usize) < range_count)
            && values.is_none_or(|values| values.0.cols == 1);
        tape.require(is_valid, || {
            format!("sample: expected one column of values, and range indices below {range_count}")
        });
        let (seed, stream) = tape.add_random_stream();
        let out = tape.computed(ranges.rows(), range_indices.len());
        tape.push(Op::Sample(Sample {
            ranges: ranges.0,
            range_indices: indices.0,
            values: values.map(|values| values.0),
            seed,
            stream,
            out,
        }));
        Ids(out)
    }

    /// Replaces each id by its counterpart in `replacements` with this `probability`.
    pub(crate) fn replace_ids(&self, ids: Ids, replacements: Ids, probability: f32) -> Ids {
        if probability == 0.0 {
            return ids;
        }
        let mut tape = self.tape.borrow_mut();
        tape.require(ids.0.same_shape(replacements.0), || {
            "replace_ids: expected `ids` and `replacements` of one shape".into()
        });
        let (seed, stream) = tape.add_random_stream();
        let out = tape.like(ids.0);
        tape.push(Op::ReplaceIds(ReplaceIds {
            ids: ids.0,
            replacements: replacements.0,
            seed,
            stream,
            threshold: get_threshold(probability),
            out,
        }));
        Ids(out)
    }
}
