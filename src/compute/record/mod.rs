//! Recording a model: its inputs, weights and outputs. The ops are in the files beside this one.

mod dense;
mod families;
mod map;
mod mean_field;
mod relation_attention;
mod sample;
mod sort;
mod sum_by_key;

use std::cell::RefCell;

use ndarray::ArrayView2;

pub use mean_field::{Convergence, Evidence, Fields, MAX_SWEEPS};
pub use relation_attention::{Best, Lookup};
pub(crate) use sum_by_key::{KeySums, Summands};

use super::ops::{Gather, Op};
use super::tape::{Count, Pattern, Source, Tape};
use super::weights::with_words;
use super::{IdTable, Ids, Program, Rows, Segments, Tensor, Weight, Weights};
use crate::Result;

/// Records the ops of a model, to be compiled into a [`Program`].
///
/// Its methods compute nothing and return handles, so calls nest like the equations. The first
/// mistake, such as shapes that do not fit, is the error of [`Self::compile`].
pub struct Recorder<'w> {
    weights: &'w Weights,
    pub(crate) tape: RefCell<Tape>,
}

impl<'w> Recorder<'w> {
    /// Starts a program over these weights, on their device.
    pub fn new(weights: &'w Weights) -> Self {
        Self { weights, tape: RefCell::new(Tape::new(weights.device().compile_options())) }
    }

    /// A row count that each run sets anew, up to `capacity`. Spare rows cost memory but no work.
    pub fn rows(&self, capacity: usize) -> Rows {
        self.tape.borrow_mut().rows(Count::Host, capacity)
    }

    /// A row count that never changes.
    pub fn fixed_rows(&self, rows: usize) -> Rows {
        self.tape.borrow_mut().fixed(rows)
    }

    /// A row count that is always `factor` times another.
    pub fn rows_times(&self, rows: Rows, factor: usize) -> Rows {
        self.tape.borrow_mut().times(rows, factor)
    }

    /// A matrix that [`Program::set`] sets.
    pub fn input(&self, rows: Rows, cols: usize) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let from_host = tape.count(rows) != Count::Device;
        tape.require(from_host, || "an input cannot have rows counted on the device".into());
        tape.tensor(rows, cols, Source::Input)
    }

    /// Ids that [`Program::set_ids`] sets.
    pub fn input_ids(&self, rows: Rows, cols: usize) -> Ids {
        Ids(self.input(rows, cols))
    }

    /// Segments that [`Program::set_segments`] sets.
    pub fn input_segments(&self, count: Rows, items: Rows) -> Segments {
        let owners = self.input(items, 1);
        let mut tape = self.tape.borrow_mut();
        let from_host = tape.count(count) != Count::Device;
        tape.require(from_host, || "input segments cannot be counted on the device".into());
        let offsets = tape.offsets(count, Source::Derived);
        tape.add_segments(count, offsets, owners)
    }

    /// `count` segments of `length` items each.
    pub fn equal_segments(&self, count: Rows, length: usize) -> Segments {
        let mut tape = self.tape.borrow_mut();
        tape.require(length > 0, || "equal segments need a length of 1 or more".into());
        let items = tape.times(count, length);
        let ramp = |factor, divisor| Source::Constant(Pattern::Ramp { factor, divisor });
        let (offsets, owners) =
            (tape.offsets(count, ramp(length, 1)), tape.tensor(items, 1, ramp(1, length)));
        tape.add_segments(count, offsets, owners)
    }

    /// A weight as a tensor.
    pub fn weight(&self, weight: Weight) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        if let Err(error) = self.weights.storage(weight) {
            tape.fail(error);
        }
        let source = Source::Weight(weight);
        let known = tape.tensors.iter().find(|(_, known)| *known == source).map(|(it, _)| *it);
        known.unwrap_or_else(|| {
            let rows = tape.fixed(weight.shape.0);
            tape.tensor(rows, weight.shape.1, source)
        })
    }

    /// A resident column of ids.
    pub fn id_table(&self, table: IdTable) -> Ids {
        Ids(self.weight(table.0))
    }

    /// A small constant. A large one belongs in the [`Weights`], where programs share it.
    pub fn constant(&self, values: ArrayView2<'_, f32>) -> Tensor {
        with_words(values, |words| self.constant_words(words, values.dim()))
    }

    /// A small constant of ids, as rows of `cols`.
    pub(crate) fn constant_ids(&self, ids: &[u32], cols: usize) -> Ids {
        Ids(self.constant_words(ids, (ids.len() / cols, cols)))
    }

    fn constant_words(&self, words: &[u32], (row_count, cols): (usize, usize)) -> Tensor {
        let rows = self.fixed_rows(row_count);
        self.tape.borrow_mut().tensor(rows, cols, Source::Constant(Pattern::Words(words.to_vec())))
    }

    /// The first `rows` of a tensor, with no copy and no gradient. They must be among its live rows.
    pub(crate) fn first_rows(&self, x: Tensor, rows: Rows) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        tape.require(rows.capacity <= x.rows.capacity, || {
            format!("first_rows: expected at most {} rows, got {}", x.rows.capacity, rows.capacity)
        });
        tape.view(x, rows, x.cols)
    }

    /// [`Self::first_rows`] of ids.
    pub(crate) fn first_ids(&self, ids: Ids, rows: Rows) -> Ids {
        Ids(self.first_rows(ids.0, rows))
    }

    /// Copies the live rows of `values` over the first rows of a weight, for later ops and programs to
    /// read. Run such a program by an optimizer's step, or by [`Program::run_assignments`].
    pub(crate) fn assign(&self, weight: Weight, values: Tensor) {
        let out = self.first_rows(self.weight(weight), values.rows);
        let mut tape = self.tape.borrow_mut();
        tape.require(out.cols == values.cols, || {
            format!("assign: expected {} columns, got {}", out.cols, values.cols)
        });
        let copy = Gather {
            table: values,
            ids: None,
            scales: None,
            out,
            of_ids: false,
            accumulate: false,
        };
        tape.push(Op::Gather(copy));
    }

    /// A constant with one value everywhere.
    pub fn fill(&self, rows: Rows, cols: usize, value: f32) -> Tensor {
        self.tape.borrow_mut().tensor(rows, cols, Source::Constant(Pattern::Fill(value)))
    }

    /// The same values in another shape, with no copy: `[R, k·C]` as `[R·k, C]`, or the reverse.
    pub fn reshape(&self, x: Tensor, rows: Rows, cols: usize) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let same_size = tape.times(x.rows, x.cols) == tape.times(rows, cols);
        tape.require(same_size, || "a reshape must keep the number of values".into());
        tape.view(x, rows, cols)
    }

    /// Makes a tensor readable after each run, by the handle that this returns.
    #[must_use]
    pub fn output(&self, x: Tensor) -> Tensor {
        self.output_words(x, false)
    }

    /// Makes ids readable after each run, by the handle that this returns.
    #[must_use]
    pub fn output_ids(&self, ids: Ids) -> Ids {
        Ids(self.output_words(ids.0, true))
    }

    fn output_words(&self, x: Tensor, of_ids: bool) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        if !tape.owns(x.rows) {
            return x;
        }
        // Inputs, constants and weights lie outside what is downloaded, so they are copied there.
        let computed = tape.tensors[tape.root(x.id)].1 == Source::Computed;
        let out = if computed { x } else { tape.gather(x, None, of_ids) };
        tape.outputs.push(out);
        out
    }

    /// Plans the memory and compiles the ops that the outputs need.
    pub fn compile(self) -> Result<Program> {
        Program::new(self.tape.into_inner(), self.weights)
    }
}
