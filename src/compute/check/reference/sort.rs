//! Deduplicating and sorting ids.

use std::collections::BTreeSet;

use super::Reference;
use crate::compute::ops::{SortIds, Unique};

impl Reference<'_> {
    pub(super) fn unique(&mut self, op: &Unique) {
        let ids = op.inputs.iter().flat_map(|&input| self.ids(input));
        let distinct: BTreeSet<u32> = ids.filter(|&id| (id as usize) < op.bound).collect();
        self.counts.insert(op.out.rows.slot, distinct.len());
        self.fill(op.out, distinct);
    }

    pub(super) fn sort_ids(&mut self, op: &SortIds) {
        let ids = self.indices(op.ids);
        let bound = self.live(op.bound);
        let mut order: Vec<u32> = (0..ids.len() as u32).collect();
        order.sort_by_key(|&position| ids[position as usize]);
        let group_ids = op.distinct.map_or_else(|| (0..bound).collect(), |ids| self.indices(ids));
        let count_below =
            |id| order.partition_point(|&position| ids[position as usize] < id) as u32;
        let offsets: Vec<u32> = group_ids.into_iter().chain([bound]).map(count_below).collect();
        self.fill(op.offsets, offsets);
        self.fill(op.order, order);
    }
}
