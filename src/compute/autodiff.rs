//! Reverse-mode differentiation: walks a recording backwards and appends the gradient's ops.
//! The rule for each op is in [`super::rules`].

use super::ops::{Function, Gather, Map, Op, Pool};
use super::tape::Tape;
use super::{Recorder, Tensor};
use crate::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Want {
    Dense,
    /// A weight that is only looked up gets a gradient for just the rows that were read.
    SparseWherePossible,
}

#[derive(Clone, Copy)]
pub(super) struct Gradient {
    pub values: Tensor,
    /// The rows that `values` is for, if not all.
    pub ids: Option<Tensor>,
    /// No other gradient shares its memory, so terms can be added in place.
    exclusive: bool,
}

pub(super) struct Backward<'a> {
    pub tape: &'a mut Tape,
    /// By forward tensor: whether it depends on a wanted one.
    varies: Vec<bool>,
    gradients: Vec<Option<Gradient>>,
    /// By forward tensor: the distinct rows that are looked up, if its gradient is sparse.
    sparse_rows: Vec<Option<Tensor>>,
}

impl<'a> Backward<'a> {
    /// The gradient of `Σ out · upstream` for each of `wanted` that `out` depends on.
    pub fn run(
        tape: &'a mut Tape,
        out: Tensor,
        upstream: Tensor,
        wanted: &[Tensor],
        want: Want,
    ) -> Vec<Option<Gradient>> {
        tape.require(out.same_shape(upstream), || "an upstream gradient has another shape".into());
        for tensor in wanted.iter().chain([&out, &upstream]) {
            tape.owns(tensor.rows);
        }
        if tape.error.is_some() {
            return vec![None; wanted.len()];
        }
        let mut sparse_rows = vec![None; tape.tensors.len()];
        for &table in wanted.iter().filter(|_| want == Want::SparseWherePossible) {
            sparse_rows[table.id] = record_sparse_rows(tape, table);
        }
        let tensors = tape.tensors.len();
        tape.first_gradient.get_or_insert(tensors);
        let (varies, gradients) = (vec![false; tensors], vec![None; tensors]);
        let mut backward = Self { tape, varies, gradients, sparse_rows };
        for tensor in wanted {
            backward.varies[tensor.id] = true;
        }
        for op in &backward.tape.ops {
            let (reads, writes) = op.operands();
            if reads.iter().any(|tensor| backward.varies[tensor.id]) {
                writes.iter().for_each(|tensor| backward.varies[tensor.id] = true);
            }
        }
        backward.pass_on(out, upstream);
        for step in (0..backward.tape.ops.len()).rev() {
            backward.apply_rule(step);
        }
        wanted.iter().map(|tensor| backward.gradients[tensor.id]).collect()
    }

    fn sparse_rows(&self, table: Tensor) -> Option<Tensor> {
        self.sparse_rows[table.id]
    }

    pub fn varies(&self, tensor: Tensor) -> bool {
        self.varies[tensor.id]
    }

    /// The gradient of an op's output, if the op needs a rule at all.
    pub fn upstream(&self, out: Tensor) -> Option<Tensor> {
        self.gradients[out.id].filter(|_| self.varies(out)).map(|gradient| gradient.values)
    }

    /// A new tensor for a term of the gradient of `x`, if `x` needs one. Hand it to [`Self::add`].
    pub fn term_for(&mut self, x: Tensor) -> Option<Tensor> {
        self.varies(x).then(|| self.tape.like(x))
    }

    /// Adds a term that nothing else uses to the gradient of `x`.
    pub fn add(&mut self, x: Tensor, term: Option<Tensor>) {
        if let Some(term) = term {
            self.add_term(x, term, true);
        }
    }

    /// Adds a term that other gradients may share to the gradient of `x`.
    pub fn pass_on(&mut self, x: Tensor, term: Tensor) {
        if self.varies(x) {
            self.add_term(x, term, false);
        }
    }

    fn add_term(&mut self, x: Tensor, mut values: Tensor, mut exclusive: bool) {
        if let Some(earlier) = self.gradients[x.id] {
            let inputs = vec![earlier.values, values];
            (values, exclusive) = (self.tape.like(values), true);
            self.tape.push(Op::Map(Map { function: Function::Add, inputs, out: values }));
        }
        self.gradients[x.id] = Some(Gradient { values, ids: self.sparse_rows(x), exclusive });
    }

    /// Adds to the gradient of `x` by the op that `write` makes from an output and `accumulate`.
    pub fn write(&mut self, x: Tensor, write: impl FnOnce(Tensor, bool) -> Op) {
        match self.gradients[x.id] {
            _ if !self.varies(x) => {}
            Some(Gradient { values, exclusive: true, .. }) => self.tape.push(write(values, true)),
            _ => {
                let rows = self.sparse_rows(x).unwrap_or(x).rows;
                let term = self.tape.computed(rows, x.cols);
                self.tape.push(write(term, false));
                self.add_term(x, term, true);
            }
        }
    }

    /// For every item `p`, adds `scales[p] · source[source_ids[p]]` to the gradient of `table[ids[p]]`.
    pub fn scatter(
        &mut self,
        (table, ids): (Tensor, Option<Tensor>),
        (source, source_ids): (Tensor, Option<Tensor>),
        scales: Option<Tensor>,
    ) {
        if !self.varies(table) {
            return;
        }
        // A lookup by the sparse rows themselves has one item for each row of the gradient.
        let Some(ids) = ids.filter(|&ids| Some(ids) != self.sparse_rows(table)) else {
            return self.write(table, |out, accumulate| {
                let ids = source_ids;
                Op::Gather(Gather { table: source, ids, scales, out, of_ids: false, accumulate })
            });
        };
        let (offsets, order) = self.sorted(table, ids);
        self.write(table, |out, accumulate| {
            let (ids, weights) = (source_ids, scales);
            Op::Pool(Pool { table: source, ids, weights, offsets, order, out, accumulate })
        });
    }

    /// The offsets and order that list the items of `ids` by the row of `table` that they read.
    fn sorted(&mut self, table: Tensor, ids: Tensor) -> (Tensor, Option<Tensor>) {
        let owned =
            self.tape.segments.iter().find(|it| it.owners.0 == ids && it.count == table.rows);
        if let (Some(segments), None) = (owned, self.sparse_rows(table)) {
            return (segments.offsets, None);
        }
        let sorted = self.tape.sort_ids(ids, table.rows, self.sparse_rows(table));
        (sorted.offsets, Some(sorted.order))
    }

    pub fn unsupported(&mut self, message: &str) {
        self.tape.fail(Error::Invalid(message.into()));
    }
}

/// Records the distinct rows of `table` that are read, if every op that reads it looks rows up by ids.
fn record_sparse_rows(tape: &mut Tape, table: Tensor) -> Option<Tensor> {
    let mut all_ids = Vec::new();
    for op in &tape.ops {
        let read_count = op.operands().0.iter().filter(|operand| operand.id == table.id).count();
        let lookups = match op {
            Op::Gather(op) => vec![(op.table, op.ids)],
            Op::Pool(op) => vec![(op.table, op.ids)],
            Op::Dots(op) => vec![(op.table, op.ids), (op.queries, op.query_ids)],
            Op::Lstm(op) => vec![(op.inputs, Some(op.ids))],
            _ => Vec::new(),
        };
        let ids: Vec<Tensor> = (lookups.into_iter())
            .filter_map(|(looked_up, ids)| ids.filter(|_| looked_up.id == table.id))
            .collect();
        if ids.len() != read_count {
            return None;
        }
        all_ids.extend(ids);
    }
    all_ids.sort_by_key(|ids| ids.id);
    all_ids.dedup();
    let bound = table.rows.capacity;
    let is_distinct = |ids: Tensor| {
        tape.ops.iter().any(|op| matches!(op, Op::Unique(op) if op.out == ids && op.bound <= bound))
    };
    match all_ids[..] {
        [] => None,
        [ids] if is_distinct(ids) => Some(ids),
        _ => Some(tape.unique(all_ids, bound)),
    }
}

impl Recorder<'_> {
    /// The gradient of `Σ out · upstream` with respect to each of `wanted`.
    pub fn gradients(&self, out: Tensor, upstream: Tensor, wanted: &[Tensor]) -> Vec<Tensor> {
        let gradients =
            Backward::run(&mut self.tape.borrow_mut(), out, upstream, wanted, Want::Dense);
        let zeros = |tensor: &Tensor| self.fill(tensor.rows, tensor.cols, 0.0);
        (gradients.into_iter().zip(wanted))
            .map(|(gradient, tensor)| gradient.map_or_else(|| zeros(tensor), |it| it.values))
            .collect()
    }
}
