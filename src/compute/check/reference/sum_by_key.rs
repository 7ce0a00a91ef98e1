//! Sums by key. Here a row of the table is an item's key and that key's row of the sums.

use std::collections::HashMap;

use ndarray::Array2;

use super::Reference;
use crate::compute::NONE;
use crate::compute::ops::{FindKey, SumByKey};

impl Reference<'_> {
    pub(super) fn sum_by_key(&mut self, op: &SumByKey) {
        let [keys, owners, lists] = [op.keys, op.owners, op.lists].map(|ids| self.indices(ids));
        let weights = self.column(op.weights);
        let routes = self.ids(op.routes);
        let mut rows = HashMap::new();
        let mut sums = Array2::zeros((keys.len(), op.sums.cols));
        for (item, &key) in keys.iter().enumerate().filter(|&(_, &key)| key != NONE as usize) {
            let next_row = rows.len();
            let row = *rows.entry((owners[item], key)).or_insert(next_row);
            let list = lists[item];
            if routes[[list, 1]] as usize != key
                && let Some(sum) = sums.get_mut((row, routes[[list, 0]] as usize))
            {
                *sum += weights[list];
            }
        }
        let capacity = op.sums.rows.capacity;
        if rows.len() > capacity {
            self.overflow.get_or_insert((rows.len(), capacity));
            rows.clear();
        }
        self.counts.insert(op.sums.rows.slot, rows.len());
        self.fill::<f64>(op.sums, sums);
        self.write(op.table, false, |item, col| match col {
            0 => keys[item] as f64,
            _ => rows.get(&(owners[item], keys[item])).map_or(NONE.into(), |&row| row as f64),
        });
    }

    pub(super) fn find_key(&mut self, op: &FindKey) {
        let table = self.ids(op.table);
        let mut rows = HashMap::new();
        for (segment, items) in (0..).zip(self.segments(op.offsets, op.count)) {
            rows.extend(items.map(|item| ((segment, table[[item, 0]]), table[[item, 1]])));
        }
        let queries = self.ids(op.segments).into_iter().zip(self.ids(op.keys));
        self.fill(op.out, queries.map(|query| rows.get(&query).copied().unwrap_or(NONE)));
    }
}
