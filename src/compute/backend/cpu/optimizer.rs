//! One optimiser step on one weight.

use pulp::Simd;

use super::frame::{EXP, Frame, share};
use super::product::WIDE;
use super::simd::{prefetch, spans};
use crate::compute::ops::{Update, UpdateRule};

/// How many rows ahead a sparse update fetches.
const LOOK_AHEAD: usize = 6;

pub(super) fn update<S: Simd>(frame: &Frame<'_, S>, op: &Update) {
    if frame.has_overflowed() {
        return;
    }
    let (simd, gradient) = (frame.simd, frame.table::<f32>(op.gradient));
    let (ids, schedule) = (op.ids.map(|ids| frame.ids(ids)), frame.values(op.schedule));
    let state = [Some(op.weight), Some(op.squares), op.momentum];
    let state = state.map(|tensor| tensor.map(|tensor| frame.output(tensor)));
    let work = gradient.values.len() * EXP;
    if ids.is_none() && gradient.cols >= WIDE && gradient.cols > 2 * gradient.rows {
        return frame.split_columns(
            gradient.cols,
            work,
            #[inline(always)]
            |cols| {
                for row in 0..gradient.rows {
                    let state = state.each_ref().map(|tensor| match tensor {
                        // SAFETY: the shares of columns do not overlap.
                        Some(it) => unsafe { it.claim(row..row + 1, cols.clone()) }.into_slice(),
                        None => &mut [],
                    });
                    step(simd, op.rule, schedule, &gradient.row(row)[cols.clone()], state);
                }
            },
        );
    }
    let tasks = frame.tasks_for(work).min(gradient.rows);
    frame.run(
        tasks,
        #[inline(always)]
        |task, _| {
            let rows = share(gradient.rows, task, tasks);
            let claim = |rows: std::ops::Range<usize>| {
                state.each_ref().map(|tensor| match tensor {
                    // SAFETY: the tasks' shares do not overlap, and no id occurs twice.
                    Some(tensor) => unsafe { tensor.claim_rows(rows.clone()) },
                    None => &mut [],
                })
            };
            let Some(ids) = ids else {
                return step(simd, op.rule, schedule, gradient.slice(&rows), claim(rows));
            };
            let claim_row = |row: usize| claim(ids[row] as usize..ids[row] as usize + 1);
            for row in rows.clone() {
                if row + LOOK_AHEAD < rows.end {
                    claim_row(row + LOOK_AHEAD).iter().for_each(|values| prefetch(values));
                }
                step(simd, op.rule, schedule, gradient.row(row), claim_row(row));
            }
        },
    );
}

#[inline(always)]
fn step<S: Simd>(
    simd: S,
    rule: UpdateRule,
    schedule: &[f32],
    gradient: &[f32],
    [weight, squares, momentum]: [&mut [f32]; 3],
) {
    let (rate, shrink) = (schedule[0], schedule[1]);
    // Loads come before stores: the arrays all start on a page, and a load that follows a store to the
    // same place in another page has to wait on some processors.
    match rule {
        UpdateRule::Adagrad { epsilon } => {
            for at in spans(simd, gradient.len()) {
                let (g, w) = (at.load(gradient), at.load(weight));
                let s = g.mul_add(g, at.load(squares));
                at.store(squares, s);
                at.store(weight, w * shrink - g * rate / (s.sqrt() + epsilon));
            }
        }
        UpdateRule::AdamW { beta1, beta2, epsilon } => {
            let (rate, unbias_squares) = (rate * schedule[2], schedule[3]);
            for at in spans(simd, gradient.len()) {
                let (g, w) = (at.load(gradient), at.load(weight));
                let m = at.load(momentum).mul_add(g.all(beta1), g * (1.0 - beta1));
                let s = at.load(squares).mul_add(g.all(beta2), g * g * (1.0 - beta2));
                at.store(momentum, m);
                at.store(squares, s);
                let change = m * rate / ((s * unbias_squares).sqrt() + epsilon);
                at.store(weight, w * shrink - change);
            }
        }
    }
}
