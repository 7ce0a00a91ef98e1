//! Attention over ragged sets.

use std::collections::BTreeMap;

use super::{Reference, log_sum_exp};
use crate::compute::ops::{Dots, Expand, Find, Gather, Merge, Pool, Softmax, TopK};
use crate::compute::tensor::EXCLUDED_BELOW;
use crate::compute::{EXCLUDED, MergeRule, NONE, Tensor};

/// The items that are not excluded, best first and equals by position.
fn ranked(scores: &[f64], items: std::ops::Range<usize>) -> Vec<usize> {
    let mut items: Vec<usize> = items.filter(|&p| scores[p] > f64::from(EXCLUDED_BELOW)).collect();
    // Adding zero makes the two zeros equal.
    items.sort_by(|&p, &q| (scores[q] + 0.0).total_cmp(&(scores[p] + 0.0)));
    items
}

impl Reference<'_> {
    fn factors(&self, factors: Option<Tensor>, items: usize) -> Vec<f64> {
        factors.map_or_else(|| vec![1.0; items], |factors| self.column(factors))
    }

    pub(super) fn expand(&mut self, op: &Expand) {
        let starts = self.ids(op.starts);
        let range = |id: usize| {
            if id + 1 < starts.len() { starts[[id, 0]]..starts[[id + 1, 0]] } else { 0..0 }
        };
        let mut ranges: Vec<_> = self.indices(op.ids).into_iter().map(range).collect();
        let (total, capacity) = (ranges.iter().map(|it| it.len()).sum(), op.items.rows.capacity);
        if total > capacity {
            self.overflow.get_or_insert((usize::min(total, u32::MAX as usize), capacity));
            ranges.fill(0..0);
        }
        let (mut offsets, mut owners, mut items) = (vec![0], Vec::new(), Vec::new());
        for (segment, range) in (0u32..).zip(ranges) {
            items.extend(range);
            owners.resize(items.len(), segment);
            offsets.push(items.len() as u32);
        }
        self.counts.insert(op.items.rows.slot, items.len());
        self.fill(op.offsets, offsets);
        self.fill(op.owners, owners);
        self.fill(op.items, items);
    }

    pub(super) fn find(&mut self, op: &Find) {
        let [keys, values] = [op.keys, op.values].map(|tensor| self.indices(tensor));
        let lists = op
            .lists
            .map(|lists| (self.indices(lists.ids), self.segments(lists.offsets, lists.count)));
        self.write(op.out, false, |p, _| {
            let mut list = match &lists {
                Some((ids, segments)) => segments.get(ids[p]).cloned().unwrap_or(0..0),
                None => 0..values.len(),
            };
            list.find(|&at| values[at] == keys[p]).map_or(NONE, |at| at as u32).into()
        });
    }

    pub(super) fn gather(&mut self, op: &Gather) {
        if op.of_ids {
            let (table, ids) = (self.ids(op.table), op.ids.map(|ids| self.indices(ids)));
            return self.write(op.out, false, |p, col| {
                let row = ids.as_ref().map_or(p, |ids| ids[p]);
                table.get((row, col)).copied().unwrap_or(NONE).into()
            });
        }
        let rows = self.look_up(op.table, op.ids);
        let scales = self.factors(op.scales, rows.nrows());
        self.write(op.out, op.accumulate, |p, col| scales[p] * rows[[p, col]]);
    }

    pub(super) fn dots(&mut self, op: &Dots) {
        let products = self.look_up(op.queries, op.query_ids) * self.look_up(op.table, op.ids);
        self.write(op.out, op.accumulate, |p, _| products.row(p).sum());
    }

    pub(super) fn pool(&mut self, op: &Pool) {
        let rows = self.look_up(op.table, op.ids);
        let weights = self.factors(op.weights, rows.nrows());
        let order = op.order.map_or_else(|| (0..rows.nrows()).collect(), |it| self.indices(it));
        let segments = self.segments(op.offsets, op.out.rows);
        self.write(op.out, op.accumulate, |s, col| {
            order[segments[s].clone()].iter().map(|&p| weights[p] * rows[[p, col]]).sum()
        });
    }

    pub(super) fn softmax(&mut self, op: &Softmax) {
        let (x, mut out) = (self.column(op.x), Vec::new());
        for items in self.segments(op.offsets, op.count) {
            let max = x[items.clone()].iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let shifted = x[items].iter().map(|x| x - max);
            let log_sum = log_sum_exp(shifted.clone());
            out.extend(shifted.map(|x| if op.log { x - log_sum } else { (x - log_sum).exp() }));
        }
        self.fill(op.out, out);
    }

    pub(super) fn merge(&mut self, op: &Merge) {
        let (scores, keys) = (self.column(op.scores), self.indices(op.keys));
        let mut out = vec![f64::from(EXCLUDED); scores.len()];
        for items in self.segments(op.offsets, op.count) {
            let mut groups = BTreeMap::<usize, Vec<usize>>::new();
            for p in ranked(&scores, items).into_iter().filter(|&p| keys[p] < op.key_count) {
                groups.entry(keys[p]).or_default().push(p);
            }
            for group in groups.into_values() {
                out[group[0]] = match op.rule {
                    MergeRule::Max => scores[group[0]],
                    MergeRule::LogSumExp => log_sum_exp(group.iter().map(|&p| scores[p])),
                };
            }
        }
        self.fill(op.out, out);
    }

    pub(super) fn top_k(&mut self, op: &TopK) {
        let (scores, mut best) = (self.column(op.scores), Vec::new());
        for items in self.segments(op.offsets, op.count) {
            let ranked = ranked(&scores, items);
            best.extend((0..op.k).map(|place| ranked.get(place).copied()));
        }
        self.fill(op.positions, best.iter().map(|p| p.map_or(NONE, |p| p as u32)));
        self.fill(op.values, best.iter().map(|p| p.map_or(EXCLUDED.into(), |p| scores[p])));
    }
}
