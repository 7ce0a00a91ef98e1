//! Ops on whole matrices and their rows.

use std::ops::Range;

use pulp::Simd;

use super::forms;
use super::frame::{EXP, Frame, MANY_ROWS, TOUCH};
use super::matrix::{Matrix, Output};
use super::product::{Onto, Panels, Product, WIDE, multiply, share_columns};
use super::simd::{dot, max, scale_into, spans, sum, sum_exp};
use crate::compute::ops::{
    CopyColumns, Form, LogSumExp, LogSumExpGrad, MatMul, NORMALIZE_EPSILON, Normalize,
    NormalizeGrad, SumRows,
};

/// Whether it may be the sum of two products, one for each half of the depth. A gradient's way back
/// through a wide weight is, and a narrow weight's gradient over many rows: each thread then reads only
/// the operands that it has.
fn may_be_halved(op: &MatMul) -> bool {
    match op.form {
        Form::Plain => false,
        Form::TransposeA => op.out.cols < WIDE && op.out.words() <= WIDE * WIDE,
        Form::TransposeB => op.b.cols >= WIDE && op.b.cols > 2 * op.out.cols,
    }
}

pub(super) fn shared_scratch(op: &MatMul) -> usize {
    if may_be_halved(op) { op.out.words() } else { 0 }
}

pub(super) fn mat_mul<S: Simd>(frame: &Frame<'_, S>, op: &MatMul) {
    let (a, b) = (Matrix::from(frame.table(op.a)), Matrix::from(frame.table(op.b)));
    let out = frame.output(op.out);
    let onto = match op.bias {
        Some(bias) => Onto::Bias(frame.values(bias)),
        None if op.accumulate => Onto::Output,
        None => Onto::Zero,
    };
    let product = match op.form {
        Form::Plain => {
            let packed = frame.form(op.b, forms::Form::Panels);
            let packed = packed.map(|room| Panels::packed::<S>(room, (b.rows(), b.cols())));
            Product { packed, ..Product::new(a, b, out, onto) }
        }
        // One column would fill one lane. Its transpose is a row with the same values.
        Form::TransposeA if b.cols() == 1 && op.bias.is_none() => {
            Product::new(b.transposed(), a, Output::new(out.into_slice(), 1, a.cols()), onto)
        }
        Form::TransposeA => Product::new(a.transposed(), b, out, onto),
        Form::TransposeB => Product::new(a, b.transposed(), out, onto),
    };
    let depth = product.a.cols();
    match op.form {
        Form::TransposeA if may_be_halved(op) && depth >= MANY_ROWS => {
            by_halves(frame, op, product, depth / 2)
        }
        Form::TransposeB if may_be_halved(op) => {
            by_halves(frame, op, product, share_columns::<S>(depth, 0, 2).end)
        }
        _ => multiply(frame, &[product]),
    }
}

fn by_halves<S: Simd>(frame: &Frame<'_, S>, op: &MatMul, product: Product<'_>, middle: usize) {
    let Product { a, b, out, onto, .. } = product;
    let (simd, (rows, cols)) = (frame.simd, out.shape());
    let half = |depths: Range<usize>, out, onto| {
        Product::new(a.part(0..rows, depths.clone()), b.part(depths, 0..cols), out, onto)
    };
    // The caller takes the last task, and so already has the output in its cache.
    let halves = [
        half(0..middle, frame.shared_scratch(rows, cols), Onto::Zero),
        half(middle..a.cols(), out, onto),
    ];
    multiply(frame, &halves);
    let [Product { out: first, .. }, _] = halves;
    let first = &*first.into_slice();
    frame.split_rows(
        [Some(op.out)],
        op.out.cols * TOUCH,
        #[inline(always)]
        |rows, [out], _| scale_into(simd, out, 1.0, &first[rows.start * op.out.cols..], true),
    );
}

pub(super) fn sum_rows<S: Simd>(frame: &Frame<'_, S>, op: &SumRows) {
    let (simd, x, out) = (frame.simd, frame.table::<f32>(op.x), frame.output(op.out));
    frame.split_columns(
        x.cols,
        x.values.len() * 4 * TOUCH,
        #[inline(always)]
        |cols| {
            // SAFETY: the shares of columns do not overlap.
            let out = unsafe { out.claim(0..1, cols.clone()) }.into_slice();
            if !op.accumulate {
                out.fill(0.0);
            }
            if x.cols == 1 {
                return out[0] += sum(simd, x.values);
            }
            for row in 0..x.rows {
                scale_into(simd, out, 1.0, &x.row(row)[cols.clone()], true);
            }
        },
    );
}

pub(super) fn copy_columns<S: Simd>(frame: &Frame<'_, S>, op: &CopyColumns) {
    let source = frame.table(op.source);
    frame.each_row(op.out, op.width * TOUCH, |row, out| {
        out[op.out_start..][..op.width]
            .copy_from_slice(&source.row(row)[op.source_start..][..op.width]);
    });
}

#[inline(always)]
fn inverse_length<S: Simd>(simd: S, x: &[f32]) -> f32 {
    1.0 / (dot(simd, x, x) + NORMALIZE_EPSILON).sqrt()
}

pub(super) fn normalize<S: Simd>(frame: &Frame<'_, S>, op: &Normalize) {
    let (simd, x) = (frame.simd, frame.table(op.x));
    frame.each_row(
        op.out,
        x.cols * 2 * TOUCH,
        #[inline(always)]
        |row, out| scale_into(simd, out, inverse_length(simd, x.row(row)), x.row(row), false),
    );
}

pub(super) fn normalize_grad<S: Simd>(frame: &Frame<'_, S>, op: &NormalizeGrad) {
    let (simd, x, d_out) = (frame.simd, frame.table(op.x), frame.table(op.d_out));
    frame.each_row(
        op.d_x,
        x.cols * 3 * TOUCH,
        #[inline(always)]
        |row, d_x| {
            let (x, d_out) = (x.row(row), d_out.row(row));
            let scale = inverse_length(simd, x);
            let along = dot(simd, x, d_out) * scale * scale;
            for at in spans(simd, x.len()) {
                at.store(d_x, (at.load(d_out) - at.load(x) * along) * scale);
            }
        },
    );
}

pub(super) fn log_sum_exp<S: Simd>(frame: &Frame<'_, S>, op: &LogSumExp) {
    let (simd, x) = (frame.simd, frame.table(op.x));
    frame.each_row(
        op.out,
        x.cols * EXP,
        #[inline(always)]
        |row, out| {
            let max = max(simd, x.row(row));
            out[0] = max + sum_exp(simd, x.row(row), max).ln();
        },
    );
}

pub(super) fn log_sum_exp_grad<S: Simd>(frame: &Frame<'_, S>, op: &LogSumExpGrad) {
    let (simd, x) = (frame.simd, frame.table(op.x));
    let (out, d_out) = (frame.values(op.out), frame.values(op.d_out));
    frame.each_row(
        op.d_x,
        x.cols * EXP,
        #[inline(always)]
        |row, d_x| {
            let (x, out, d_out) = (x.row(row), out[row], d_out[row]);
            for at in spans(simd, x.len()) {
                at.store(d_x, (at.load(x) - out).exp() * d_out);
            }
        },
    );
}
