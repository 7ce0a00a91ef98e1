//! Merging by key, and top-k.

use super::{Family, Grid, Lowering, arguments, family};
use crate::compute::ops::{MAX_TOP_K, Merge, MergeRule, TopK};

static RANKING: Family = family!("ranking");

const _: () = assert!(MAX_TOP_K <= 1024, "the kernels keep at most 1,024 leaders");

impl Lowering<'_> {
    pub(super) fn merge(&mut self, op: &Merge) {
        let Merge { scores, keys, key_count, offsets, owners, out, rule, .. } = *op;
        let (rows, items) = (scores.rows, scores.rows.capacity);
        let (winners, slots) = (self.workspace(2 * items), self.workspace(items));
        let sums = (rule == MergeRule::LogSumExp).then(|| self.workspace(2 * items));
        let grid = Grid::threads(items);

        self.launch(&RANKING, "merge_clear", grid, &arguments![winners, sums, rows]);
        let with = arguments![scores, keys, offsets, owners, winners, slots, rows, key_count];
        self.launch(&RANKING, "merge_insert", grid, &with);
        if sums.is_some() {
            self.launch(
                &RANKING,
                "merge_sum",
                grid,
                &arguments![scores, winners, slots, sums, rows],
            );
        }
        let with = arguments![scores, winners, slots, sums, out, rows];
        self.launch(&RANKING, "merge_finish", grid, &with);
    }

    pub(super) fn top_k(&mut self, op: &TopK) {
        let TopK { scores, count: segments, offsets, positions, values: out, k } = *op;
        // Large enough that a chunk's finalists are a small part of it.
        let chunk = (8 * k).max(2048);
        let chunks = scores.rows.capacity / chunk;
        let finalists = (chunks > 0).then(|| self.workspace(chunks * k));
        if finalists.is_some() {
            let with = arguments![scores, offsets, finalists, segments, k, chunk];
            self.launch(&RANKING, "top_k_chunks", Grid::blocks(chunks), &with);
        }
        let with = arguments![scores, offsets, finalists, positions, out, segments, k, chunk];
        self.launch(&RANKING, "top_k", Grid::blocks(segments.capacity), &with);
    }
}
