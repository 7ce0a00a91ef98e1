//! The capacities that a Walker's programs are recorded with.

use super::features::{CONTEXT_FEATURE_COUNT, TermSizes};

/// The largest tensor or workspace that spare capacity may cause, in 4-byte elements. Every wgpu
/// adapter can bind this much.
const MAX_TENSOR_LEN: usize = 32 << 20;

/// Row counts: those that a program has memory for, or those that a batch needs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Capacities {
    // The host knows these exactly.
    pub turns: usize,
    pub starts: usize,
    pub sentences: usize,
    pub tokens: usize,
    pub terms: usize,

    // The device counts these, so a run may overflow. They affect no bit of a result.
    /// The groups of one hop, and its edges.
    pub groups: usize,
    pub edges: usize,
    /// The sources of the context terms, the keys of those, and the distinct pairs of start and key.
    pub sources: usize,
    pub keys: usize,
    pub distinct_keys: usize,
}

impl Capacities {
    /// Adds what the context terms of one start need.
    pub fn add_context(&mut self, sizes: TermSizes) {
        self.sources += sizes.source_count;
        self.keys += sizes.key_count;
        self.distinct_keys += sizes.key_count / 2;
    }

    /// The larger of each count.
    pub fn max(mut self, mut other: Self) -> Self {
        for (own, other) in self.host_counted_mut().into_iter().zip(other.host_counted_mut()) {
            *own = (*own).max(*other);
        }
        for ((own, _), (other, _)) in
            self.device_counted_mut().into_iter().zip(other.device_counted_mut())
        {
            *own = (*own).max(*other);
        }
        self
    }

    /// The same, with zero for the counts that the host knows.
    pub fn without_host_counts(mut self) -> Self {
        self.host_counted_mut().into_iter().for_each(|count| *count = 0);
        self
    }

    fn host_counted_mut(&mut self) -> [&mut usize; 5] {
        [&mut self.turns, &mut self.starts, &mut self.sentences, &mut self.tokens, &mut self.terms]
    }

    /// Each with the most elements that one of its rows takes in a tensor or workspace.
    fn device_counted_mut(&mut self) -> [(&mut usize, usize); 5] {
        [
            (&mut self.groups, 1),
            (&mut self.edges, 2),
            (&mut self.sources, 2),
            (&mut self.keys, 4),
            (&mut self.distinct_keys, 2 * CONTEXT_FEATURE_COUNT),
        ]
    }

    /// Grows to hold `needed`, with enough to spare that it seldom has to again. Returns whether it grew.
    pub fn grow(&mut self, mut needed: Self) -> bool {
        let before = *self;
        // Batches have a maximum size, so turns and starts need nothing to spare.
        let spare_rows =
            [0, 0, needed.sentences / 8 + 4, needed.tokens / 8 + 128, needed.terms / 8 + 64];
        let host_counted = self.host_counted_mut().into_iter().zip(needed.host_counted_mut());
        for ((capacity, needed), spare) in host_counted.zip(spare_rows) {
            if *capacity < (*needed).max(1) {
                *capacity = (*needed + spare).next_power_of_two();
            }
        }
        for (index, (needed, _)) in needed.device_counted_mut().into_iter().enumerate() {
            self.grow_device_counted(index, *needed);
        }
        *self != before
    }

    /// Grows the count that an op with this `capacity` overflowed, which `needed` more rows.
    pub fn grow_after_overflow(&mut self, needed: usize, capacity: usize) {
        let kind_count = self.device_counted_mut().len();
        self.grow_device_counted(capacity % kind_count, needed);
    }

    /// The capacity is `index` modulo the number of counts, so that an overflow identifies its count.
    fn grow_device_counted(&mut self, index: usize, needed: usize) {
        let mut counts = self.device_counted_mut();
        let kind_count = counts.len();
        let (capacity, row_len) = &mut counts[index];
        if **capacity < needed.max(1) {
            let limit = MAX_TENSOR_LEN / *row_len - 2 * kind_count;
            let generous = (needed + needed / 2 + 1024).min(limit);
            **capacity = generous.max(needed).next_multiple_of(kind_count) + index;
        }
    }

    /// Whether a count is so large that a search should take fewer turns at a time.
    pub fn is_oversized(mut self) -> bool {
        self.device_counted_mut()
            .into_iter()
            .any(|(rows, row_len)| *rows * row_len > MAX_TENSOR_LEN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grow_after_overflow_grows_only_the_count_that_overflowed() {
        let mut initial = Capacities::default();
        assert!(initial.grow(Capacities::default()) && !initial.grow(Capacities::default()));
        let mut grown = initial;
        grown.grow_after_overflow(5000, initial.keys);
        assert!(grown.keys >= 5000);
        assert_eq!(grown, Capacities { keys: grown.keys, ..initial });

        // Spare capacity alone never makes a tensor too large.
        grown.grow_after_overflow(MAX_TENSOR_LEN / 2 - 100, initial.edges);
        assert!(!grown.is_oversized());
        grown.grow_after_overflow(MAX_TENSOR_LEN / 2 + 1, grown.edges);
        assert!(grown.is_oversized());
    }
}
