//! Recording attention over ragged sets.

use crate::compute::ops::{
    Dots, Expand, Find, FindLists, Gather, MAX_TOP_K, Merge, Op, Pool, Softmax, TopK,
};
use crate::compute::tape::{Count, Source, Tape};
use crate::compute::{Ids, MergeRule, Recorder, Rows, Segments, Tensor};

/// A vector for each item, read where it lies. A [`Tensor`] converts into its own rows in order.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    table: Tensor,
    ids: Option<Tensor>,
}

impl Tensor {
    /// The rows `ids` of this tensor, without copying them.
    pub fn at(self, ids: Ids) -> Lookup {
        Lookup { table: self, ids: Some(ids.0) }
    }
}

impl From<Tensor> for Lookup {
    fn from(table: Tensor) -> Self {
        Self { table, ids: None }
    }
}

impl Lookup {
    fn items(self) -> Rows {
        self.ids.unwrap_or(self.table).rows
    }
}

/// The result of [`Recorder::top_k`]: `k` rows for each segment, best first.
#[derive(Clone, Copy, Debug)]
pub struct Best {
    /// The items, or [`NONE`](crate::compute::NONE) where the segment ran out.
    pub items: Ids,
    /// Their scores, or [`EXCLUDED`](crate::compute::EXCLUDED).
    pub scores: Tensor,
}

impl Tape {
    pub(super) fn require_column(&mut self, column: Tensor, rows: Rows, what: &str) {
        let fits = column.rows == rows && column.cols == 1;
        self.require(fits, || format!("{what} must be one column, with a row for each item"));
    }

    fn require_lookup(&mut self, lookup: Lookup, items: Rows) {
        let fits = lookup.items() == items && lookup.ids.is_none_or(|ids| ids.cols == 1);
        self.require(fits, || "a lookup must give one row for each item".into());
    }

    pub(super) fn gather(&mut self, table: Tensor, ids: Option<Tensor>, of_ids: bool) -> Tensor {
        let lookup = Lookup { table, ids };
        self.require_lookup(lookup, lookup.items());
        let out = self.computed(lookup.items(), table.cols);
        self.push(Op::Gather(Gather { table, ids, scales: None, out, of_ids, accumulate: false }));
        out
    }
}

impl Recorder<'_> {
    /// Copies the rows `ids` of a table. An id past its end gives zeros.
    pub fn gather(&self, table: Tensor, ids: Ids) -> Tensor {
        self.tape.borrow_mut().gather(table, Some(ids.0), false)
    }

    /// Copies the rows `ids` of a table of ids. An id past its end gives [`NONE`](crate::compute::NONE).
    pub fn gather_ids(&self, table: Ids, ids: Ids) -> Ids {
        Ids(self.tape.borrow_mut().gather(table.0, Some(ids.0), true))
    }

    /// A column of ids with fixed rows, end to end as many `times` as that count has rows.
    pub fn repeat_ids(&self, Ids(column): Ids, times: Rows) -> Ids {
        let (length, first_row) =
            (column.rows.capacity, Ids(self.fill(times, 1, f32::from_bits(0))));
        let row = Ids(self.reshape(column, self.fixed_rows(1), length));
        Ids(self.reshape(self.gather_ids(row, first_row).0, self.rows_times(times, length), 1))
    }

    /// The neighbour sets of `nodes` in a CSR graph with these `offsets`: a segment for each node, and
    /// the edge numbers in them. The edges are counted on the device, and a run with more than
    /// `capacity` fails with [`Error::Capacity`](crate::Error::Capacity).
    pub fn expand(&self, nodes: Ids, offsets: Ids, capacity: usize) -> (Segments, Ids) {
        let edges = self.tape.borrow_mut().rows(Count::Device, capacity);
        self.expand_into(nodes, offsets, edges)
    }

    /// Like [`Self::expand`]. If the host sets `edges`, it must set them to the right total, and ops
    /// that need their rows on the host, such as cuBLAS, can then work on the result.
    pub(crate) fn expand_into(&self, nodes: Ids, offsets: Ids, edges: Rows) -> (Segments, Ids) {
        let mut tape = self.tape.borrow_mut();
        let (ids, starts) = (nodes.0, offsets.0);
        tape.require(ids.cols == 1 && starts.cols == 1, || {
            "nodes and offsets must be columns".into()
        });
        let offsets = tape.offsets(ids.rows, Source::Computed);
        let (owners, items) = (tape.computed(edges, 1), tape.computed(edges, 1));
        tape.push(Op::Expand(Expand { ids, starts, offsets, owners, items }));
        (tape.add_segments(ids.rows, offsets, owners), Ids(items))
    }

    /// The items of `inner` divided among the segments of `outer`, whose items are `inner`'s segments.
    pub fn nest(&self, outer: Segments, inner: Segments) -> Segments {
        let mut tape = self.tape.borrow_mut();
        tape.require(outer.items() == inner.count, || {
            "the outer items must be the inner segments".into()
        });
        let offsets = tape.gather(inner.offsets, Some(outer.offsets), true);
        let owners = tape.gather(outer.owners.0, Some(inner.owners.0), true);
        tape.add_segments(outer.count, offsets, owners)
    }

    /// Looks for each key in the segment `within` of `values`, which must ascend in each segment.
    /// Gives its position in `values`, or [`NONE`](crate::compute::NONE).
    pub fn find(&self, keys: Ids, within: Ids, lists: Segments, values: Ids) -> Ids {
        let mut tape = self.tape.borrow_mut();
        tape.require_column(keys.0, keys.rows(), "the keys to find");
        tape.require_column(within.0, keys.rows(), "the lists to search");
        tape.require_column(values.0, lists.items(), "the values to search");
        let out = tape.like(keys.0);
        let lists = Some(FindLists { ids: within.0, count: lists.count, offsets: lists.offsets });
        tape.push(Op::Find(Find { keys: keys.0, lists, values: values.0, out }));
        Ids(out)
    }

    /// A score for each item: the sum, over these pairs, of the dot product of its two vectors.
    pub fn dots(&self, first: (Lookup, Lookup), more: &[(Lookup, Lookup)]) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let out = tape.computed(first.0.items(), 1);
        for (index, &(query, key)) in [first].iter().chain(more).enumerate() {
            tape.require_lookup(query, out.rows);
            tape.require_lookup(key, out.rows);
            let widths = (query.table.cols, key.table.cols);
            tape.require(widths.0 == widths.1, || format!("a dot product of widths {widths:?}"));
            tape.push(Op::Dots(Dots {
                queries: query.table,
                query_ids: query.ids,
                table: key.table,
                ids: key.ids,
                out,
                accumulate: index > 0,
            }));
        }
        out
    }

    /// The sum of each segment's vectors, each times its weight if there are `weights`.
    pub fn pool(
        &self,
        vectors: impl Into<Lookup>,
        weights: Option<Tensor>,
        segments: Segments,
    ) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let lookup @ Lookup { table, ids } = vectors.into();
        tape.require_lookup(lookup, segments.items());
        if let Some(weights) = weights {
            tape.require_column(weights, segments.items(), "pooling weights");
        }
        let (offsets, out) = (segments.offsets, tape.computed(segments.count, table.cols));
        tape.push(Op::Pool(Pool {
            table,
            ids,
            weights,
            offsets,
            order: None,
            out,
            accumulate: false,
        }));
        out
    }

    /// `Σ values[ids[k]]` over each of the first `rows` lists of a resident CSR table. It has no gradient.
    pub(crate) fn sum_lists(&self, values: Tensor, offsets: Ids, ids: Ids, rows: Rows) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        tape.require(rows.capacity < offsets.rows().capacity, || {
            format!("sum_lists: expected the offsets of at least {} lists", rows.capacity)
        });
        let out = tape.computed(rows, values.cols);
        tape.push(Op::Pool(Pool {
            table: values,
            ids: Some(ids.0),
            weights: None,
            offsets: offsets.0,
            order: None,
            out,
            accumulate: false,
        }));
        out
    }

    /// The softmax of a column of scores within each segment.
    pub fn softmax(&self, scores: Tensor, segments: Segments) -> Tensor {
        self.record_softmax(scores, segments, false)
    }

    /// The logarithm of [`Self::softmax`].
    pub fn log_softmax(&self, scores: Tensor, segments: Segments) -> Tensor {
        self.record_softmax(scores, segments, true)
    }

    fn record_softmax(&self, x: Tensor, segments: Segments, log: bool) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        tape.require_column(x, segments.items(), "a softmax's scores");
        let (Segments { count, offsets, .. }, out) = (segments, tape.like(x));
        tape.push(Op::Softmax(Softmax { x, count, offsets, out, log }));
        out
    }

    /// Merges the items of a segment that share a key below `key_count`. The best of them gets the
    /// merged score, and the others become [`EXCLUDED`](crate::compute::EXCLUDED).
    pub fn merge(
        &self,
        scores: Tensor,
        keys: Ids,
        key_count: usize,
        segments: Segments,
        rule: MergeRule,
    ) -> Tensor {
        self.record_merge(scores, (keys, key_count), segments, rule, None)
    }

    /// [`Self::top_k`] of [`Self::merge`]. It need not merge the keys that cannot be among the best.
    pub fn top_keys(
        &self,
        scores: Tensor,
        (keys, key_count): (Ids, usize),
        segments: Segments,
        rule: MergeRule,
        k: usize,
    ) -> Best {
        self.top_k(
            self.record_merge(scores, (keys, key_count), segments, rule, Some(k)),
            segments,
            k,
        )
    }

    fn record_merge(
        &self,
        scores: Tensor,
        (keys, key_count): (Ids, usize),
        segments: Segments,
        rule: MergeRule,
        keep: Option<usize>,
    ) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        tape.require_column(scores, segments.items(), "the scores to merge");
        tape.require_column(keys.0, segments.items(), "the keys to merge by");
        let (Segments { count, offsets, owners: Ids(owners) }, out) = (segments, tape.like(scores));
        tape.push(Op::Merge(Merge {
            scores,
            keys: keys.0,
            key_count,
            count,
            offsets,
            owners,
            out,
            rule,
            keep,
        }));
        out
    }

    /// The `k` best items of each segment, for `k` up to 1,024. Of equal scores the earlier item wins.
    pub fn top_k(&self, scores: Tensor, segments: Segments, k: usize) -> Best {
        let mut tape = self.tape.borrow_mut();
        tape.require((1..=MAX_TOP_K).contains(&k), || {
            format!("top-k takes k from 1 to {MAX_TOP_K}, not {k}")
        });
        tape.require_column(scores, segments.items(), "the scores to rank");
        let Segments { count, offsets, .. } = segments;
        let rows = tape.times(count, k);
        let (positions, values) = (tape.computed(rows, 1), tape.computed(rows, 1));
        tape.push(Op::TopK(TopK { scores, count, offsets, positions, values, k }));
        Best { items: Ids(positions), scores: values }
    }
}
