//! The LSTM over whole variable-length sequences.
//!
//! A task packs one direction's weights once, and walks a share of the sequences a few dozen at a
//! time. One that ends gives its row to the next, so nothing is padded and nothing is sorted.

use std::ops::Range;

use pulp::Simd;

use super::forms::Form;
use super::frame::{Frame, items_of, share_segments};
use super::matrix::{Matrix, Output};
use super::product::{self, Onto, Panels, Product, multiply, packed_len};
use super::simd::{LINE, prefetch_line, spans};
use crate::compute::ops::{Lstm, LstmGrad};

/// The most sequences that a task walks at once.
const WALKS: usize = 36;

fn packed_weights(hidden: usize) -> usize {
    packed_len(hidden, 4 * hidden).max(packed_len(4 * hidden, hidden))
}

pub(super) fn task_scratch(hidden: usize) -> usize {
    (packed_weights(hidden) + (WALKS * 6 + 9) * hidden).max(product::SCRATCH)
}

/// A task's scratch memory. Row `w` of each matrix belongs to walk `w`.
struct State<'a> {
    weights: Panels<'a>,
    /// `[WALKS, 4H]`: the gates, or their gradients.
    gates: &'a mut [f32],
    /// `[WALKS, H]`: the hidden state, or its gradient.
    hidden: &'a mut [f32],
    /// `[WALKS, H]`: the cell, or its gradient.
    cells: &'a mut [f32],
    /// `[4H]`.
    zeros: &'a [f32],
    /// `[5H]`: one token's gates and cell, where they are not saved.
    spare: &'a mut [f32],
}

impl<'a> State<'a> {
    fn new(
        units: usize,
        scratch: &'a mut [f32],
        pack: impl FnOnce(&'a mut [f32]) -> Panels<'a>,
    ) -> Self {
        let (packed, scratch) = scratch.split_at_mut(packed_weights(units));
        let (gates, scratch) = scratch.split_at_mut(WALKS * 4 * units);
        let (hidden, scratch) = scratch.split_at_mut(WALKS * units);
        let (cells, scratch) = scratch.split_at_mut(WALKS * units);
        let (zeros, spare) = scratch[..9 * units].split_at_mut(4 * units);
        zeros.fill(0.0);
        Self { weights: pack(packed), gates, hidden, cells, zeros, spare }
    }
}

/// The sequences under way in a task, in rounds of one token each.
struct Walks<'a> {
    offsets: &'a [u32],
    waiting: Range<usize>,
    reversed: bool,
    /// The tokens that each walk has left.
    left: [Range<usize>; WALKS],
    /// The walks of this round, the next of them to step, and those that go on to the next round.
    active: usize,
    row: usize,
    kept: usize,
}

/// One token of one walk.
struct Step {
    token: usize,
    /// The walk's row in this round, and in the next if there is a `next` token.
    row: usize,
    next_row: usize,
    next: Option<usize>,
}

impl<'a> Walks<'a> {
    fn new(offsets: &'a [u32], waiting: Range<usize>, reversed: bool) -> Self {
        Self {
            offsets,
            waiting,
            reversed,
            left: [const { 0..0 }; WALKS],
            active: 0,
            row: 0,
            kept: 0,
        }
    }

    /// Starts a round, and gives the rows of the walks that begin in it. Earlier rows carry on.
    fn next_round(&mut self) -> Option<Range<usize>> {
        let carried = std::mem::take(&mut self.kept);
        (self.active, self.row) = (carried, 0);
        while self.active < WALKS
            && let Some(sequence) = self.waiting.next()
        {
            self.left[self.active] = items_of(self.offsets, sequence);
            self.active += usize::from(!self.left[self.active].is_empty());
        }
        (self.active > 0).then_some(carried..self.active)
    }

    fn next_step(&mut self) -> Option<Step> {
        let (row, next_row) = (self.row, self.kept);
        let mut left = self.left[..self.active].get(row)?.clone();
        let take =
            |left: &mut Range<usize>| if self.reversed { left.next_back() } else { left.next() };
        let (token, next) = (take(&mut left)?, take(&mut left.clone()));
        self.left[next_row] = left;
        self.row += 1;
        self.kept += usize::from(next.is_some());
        Some(Step { token, row, next_row, next })
    }
}

/// Calls `walk` with a direction and some sequences, until each has been walked in each direction.
fn each_share<S: Simd>(
    frame: &Frame<'_, S>,
    offsets: &[u32],
    (directions, units): (usize, usize),
    walk: impl Fn(usize, Range<usize>, &mut [f32]) + Sync,
) {
    let sequences = offsets.len() - 1;
    let tasks = frame.tasks_for((offsets[sequences] as usize + 4) * directions * 6 * units * units);
    let parts = (tasks / directions).clamp(1, sequences.max(1));
    let tasks = tasks.min(parts * directions);
    frame.run(
        tasks,
        #[inline(always)]
        |task, scratch| {
            for share in (task..parts * directions).step_by(tasks) {
                let sequences = share_segments(offsets, share / directions, parts);
                if offsets[sequences.start] < offsets[sequences.end] {
                    walk(share % directions, sequences, scratch);
                }
            }
        },
    );
}

/// The values of one token and direction in an output with `width` of them for each.
///
/// # Safety
/// Only the task that walks this token in this direction may call it, once.
#[inline(always)]
unsafe fn claim<'a>(
    out: &Output<'a>,
    token: usize,
    direction: usize,
    width: usize,
) -> &'a mut [f32] {
    // SAFETY: the caller has these values to itself.
    unsafe { out.claim(token..token + 1, nth(direction, width)) }.into_slice()
}

#[inline(always)]
fn nth(index: usize, width: usize) -> Range<usize> {
    index * width..(index + 1) * width
}

#[inline(always)]
fn split<const N: usize>(values: &mut [f32], width: usize) -> [&mut [f32]; N] {
    let mut parts = values.chunks_exact_mut(width);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

pub(super) fn lstm<S: Simd>(frame: &Frame<'_, S>, op: &Lstm) {
    let (simd, units) = (frame.simd, op.hidden);
    let (inputs, ids) = (frame.table::<f32>(op.inputs), frame.ids(op.ids));
    let (offsets, recurrent) = (frame.offsets(op.offsets, op.sequences), frame.table(op.recurrent));
    let packed = frame.form(op.recurrent, Form::Panels);
    let packed = packed.map(|room| Panels::packed::<S>(room, (recurrent.rows, recurrent.cols)));
    let (out, saved) = (frame.output(op.out), op.saved.map(|saved| frame.output(saved)));
    each_share(
        frame,
        offsets,
        (op.directions, units),
        #[inline(always)]
        |direction, sequences, scratch| {
            let weights = Matrix::from(recurrent).part(nth(direction, units), 0..4 * units);
            let State { weights, gates, hidden, cells, zeros, spare } =
                State::new(units, scratch, |room| match packed {
                    Some(packed) => packed.part::<S>(nth(direction, units), 0..4 * units),
                    None => Panels::pack(simd, weights, room),
                });
            let input = |token: usize| {
                inputs.get(ids[token] as usize).map(|row| &row[nth(direction, 4 * units)])
            };
            let mut walks = Walks::new(offsets, sequences, direction == 1);
            while let Some(fresh) = walks.next_round() {
                let carried = Output::new(gates, fresh.start, 4 * units);
                weights.multiply(
                    simd,
                    Matrix::new(hidden, fresh.start, units),
                    carried,
                    Onto::Zero,
                    None,
                );
                gates[fresh.start * 4 * units..fresh.end * 4 * units].fill(0.0);
                cells[fresh.start * units..fresh.end * units].fill(0.0);

                while let Some(Step { token, row, next_row, next }) = walks.next_step() {
                    if let Some(next) = next {
                        prefetch_all(input(next).unwrap_or_default().as_ptr(), 4 * units);
                        prefetch_all(out.at(next, direction * units), units);
                        if let Some(saved) = &saved {
                            prefetch_all(saved.at(next, direction * 5 * units), 5 * units);
                        }
                    }
                    if row != next_row {
                        cells.copy_within(nth(row, units), next_row * units);
                    }
                    // SAFETY: this task alone walks the token in this direction.
                    let (out, saved) = unsafe {
                        (
                            claim(&out, token, direction, units),
                            saved.as_ref().map(|it| claim(it, token, direction, 5 * units)),
                        )
                    };
                    let terms = [&gates[nth(row, 4 * units)], input(token).unwrap_or(zeros)];
                    let (cell, hidden) =
                        (&mut cells[nth(next_row, units)], &mut hidden[nth(next_row, units)]);
                    advance(simd, terms, cell, [out, hidden], saved.unwrap_or(spare));
                }
            }
        },
    );
}

/// Starts to fetch what the next round reads or writes, which in a large batch is far away.
#[inline(always)]
fn prefetch_all(start: *const f32, len: usize) {
    (0..len).step_by(LINE).for_each(|at| prefetch_line(start.wrapping_add(at)));
}

/// One token, from the two terms of its gates. `saved` gets the gates and the cell.
#[inline(always)]
fn advance<S: Simd>(
    simd: S,
    terms: [&[f32]; 2],
    cell: &mut [f32],
    outs: [&mut [f32]; 2],
    saved: &mut [f32],
) {
    let units = cell.len();
    // A loop for each gate is short enough for the processor to overlap its rounds.
    let (gates, saved_cell) = saved.split_at_mut(4 * units);
    for (index, gate) in gates.chunks_exact_mut(units).enumerate() {
        let (recurrent, input) = (&terms[0][nth(index, units)], &terms[1][nth(index, units)]);
        for at in spans(simd, units) {
            let x = at.load(recurrent) + at.load(input);
            at.store(gate, if index == 2 { x.tanh() } else { x.sigmoid() });
        }
    }
    let ([i, f, g, o], [out, hidden]) = (split(gates, units), outs);
    for at in spans(simd, units) {
        let c = at.load(f).mul_add(at.load(cell), at.load(i) * at.load(g));
        let h = at.load(o) * c.tanh();
        at.store(cell, c);
        at.store(saved_cell, c);
        at.store(out, h);
        at.store(hidden, h);
    }
}

pub(super) fn lstm_grad<S: Simd>(frame: &Frame<'_, S>, op: &LstmGrad) {
    let (simd, units) = (frame.simd, op.hidden);
    let (offsets, recurrent) = (frame.offsets(op.offsets, op.sequences), frame.table(op.recurrent));
    let [out, saved, d_out] = [op.out, op.saved, op.d_out].map(|it| frame.table::<f32>(it));
    // `before` is the hidden state from which each token started.
    let (d_gates, before) = (frame.output(op.d_gates), frame.shared_scratch(out.rows, out.cols));
    each_share(
        frame,
        offsets,
        (op.directions, units),
        #[inline(always)]
        |direction, sequences, scratch| {
            let weights = Matrix::from(recurrent).part(nth(direction, units), 0..4 * units);
            let State { weights, gates, hidden, cells, zeros, .. } =
                State::new(units, scratch, |room| Panels::pack(simd, weights.transposed(), room));
            let saved = |token: usize| &saved.row(token)[nth(direction, 5 * units)];
            let own = nth(direction, units);
            let mut walks = Walks::new(offsets, sequences, direction == 0);
            while let Some(fresh) = walks.next_round() {
                let carried = Output::new(hidden, fresh.start, units);
                weights.multiply(
                    simd,
                    Matrix::new(gates, fresh.start, 4 * units),
                    carried,
                    Onto::Zero,
                    None,
                );
                hidden[fresh.start * units..fresh.end * units].fill(0.0);
                cells[fresh.start * units..fresh.end * units].fill(0.0);

                while let Some(Step { token, row, next_row, next }) = walks.next_step() {
                    if row != next_row {
                        cells.copy_within(nth(row, units), next_row * units);
                    }
                    let (cell_before, hidden_before) = next
                        .map_or((&zeros[..units], &zeros[..units]), |next| {
                            (&saved(next)[4 * units..], &out.row(next)[own.clone()])
                        });
                    if let Some(next) = next {
                        // The step after that starts from the cell and the state of its own next token.
                        let after = if direction == 0 {
                            next.saturating_sub(1)
                        } else {
                            (next + 1).min(out.rows - 1)
                        };
                        prefetch_all(saved(next).as_ptr(), 4 * units);
                        prefetch_all(saved(after)[4 * units..].as_ptr(), units);
                        prefetch_all(out.row(after)[own.clone()].as_ptr(), units);
                        prefetch_all(d_out.row(next)[own.clone()].as_ptr(), units);
                    }
                    let d_hidden = [&hidden[nth(row, units)], &d_out.row(token)[own.clone()]];
                    let gates = &mut gates[nth(next_row, 4 * units)];
                    let d_cell = &mut cells[nth(next_row, units)];
                    retreat(simd, saved(token), cell_before, d_hidden, d_cell, gates);
                    // SAFETY: this task alone walks the token in this direction.
                    unsafe {
                        claim(&d_gates, token, direction, 4 * units).copy_from_slice(gates);
                        claim(&before, token, direction, units).copy_from_slice(hidden_before);
                    }
                }
            }
        },
    );

    let Some(d_recurrent) = op.d_recurrent.map(|it| frame.output(it)) else { return };
    let (d_gates, before) = (d_gates.into_matrix(), before.into_matrix());
    let product = |direction: usize| {
        Product::new(
            before.part(0..out.rows, nth(direction, units)).transposed(),
            d_gates.part(0..out.rows, nth(direction, 4 * units)),
            // SAFETY: each direction has its own rows.
            unsafe { d_recurrent.claim(nth(direction, units), 0..4 * units) },
            Onto::Zero,
        )
    };
    match op.directions {
        1 => multiply(frame, &[product(0)]),
        _ => multiply(frame, &[product(0), product(1)]),
    }
}

/// Takes the gradient of a token's hidden state, in two terms, back to its gates and earlier cell.
#[inline(always)]
fn retreat<S: Simd>(
    simd: S,
    saved: &[f32],
    cell_before: &[f32],
    d_hidden: [&[f32]; 2],
    d_cell: &mut [f32],
    d_gates: &mut [f32],
) {
    let units = d_cell.len();
    let [i, f, g, o, cell] = std::array::from_fn(|index| &saved[nth(index, units)]);
    let [d_i, d_f, d_g, d_o] = split(d_gates, units);
    for at in spans(simd, units) {
        let (i, f, g, o) = (at.load(i), at.load(f), at.load(g), at.load(o));
        let (tanh, d_h) = (at.load(cell).tanh(), at.load(d_hidden[0]) + at.load(d_hidden[1]));
        let d_c = (d_h * o).mul_add(1.0 - tanh * tanh, at.load(d_cell));
        at.store(d_i, d_c * g * i * (1.0 - i));
        at.store(d_f, d_c * at.load(cell_before) * f * (1.0 - f));
        at.store(d_g, d_c * i * (1.0 - g * g));
        at.store(d_o, d_h * tanh * o * (1.0 - o));
        at.store(d_cell, d_c * f);
    }
}
