//! Recording the deduplication and sorting of ids.

use crate::compute::ops::{Find, Op, SortIds, Unique};
use crate::compute::tape::{Count, Source, Tape};
use crate::compute::{Ids, Recorder, Rows, Tensor};

impl Tape {
    pub(in crate::compute) fn unique(&mut self, inputs: Vec<Tensor>, bound: usize) -> Tensor {
        let id_count: usize = inputs.iter().map(|ids| ids.rows.capacity).sum();
        let rows = self.rows(Count::Device, id_count.min(bound));
        let out = self.computed(rows, 1);
        self.push(Op::Unique(Unique { inputs, bound, out }));
        out
    }

    /// Records a [`SortIds`], unless the tape has the same one already.
    pub(in crate::compute) fn sort_ids(
        &mut self,
        ids: Tensor,
        bound: Rows,
        distinct: Option<Tensor>,
    ) -> SortIds {
        let existing = self.ops.iter().find_map(|op| match op {
            Op::SortIds(op) if (op.ids, op.bound, op.distinct) == (ids, bound, distinct) => {
                Some(op)
            }
            _ => None,
        });
        if let Some(op) = existing {
            return op.clone();
        }
        let group_count = distinct.map_or(bound, |distinct| distinct.rows);
        let offsets = self.offsets(group_count, Source::Computed);
        let op = SortIds { ids, bound, distinct, offsets, order: self.like(ids) };
        self.push(Op::SortIds(op.clone()));
        op
    }
}

impl Recorder<'_> {
    /// The distinct ids below `bound` of a column, ascending, and each id's position among them or `NONE`.
    pub(crate) fn unique(&self, ids: Ids, bound: usize) -> (Ids, Ids) {
        let mut tape = self.tape.borrow_mut();
        tape.require_column(ids.0, ids.rows(), "the ids to deduplicate");
        let distinct = tape.unique(vec![ids.0], bound);
        let positions = tape.like(ids.0);
        tape.push(Op::Find(Find { keys: ids.0, lists: None, values: distinct, out: positions }));
        (Ids(distinct), Ids(positions))
    }
}
