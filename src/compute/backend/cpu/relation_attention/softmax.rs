//! The softmax within segments, and its gradient.

use pulp::Simd;

use crate::compute::backend::cpu::frame::{EXP, Frame};
use crate::compute::backend::cpu::simd::{dot, max, spans, sum, sum_exp};
use crate::compute::ops::{Softmax, SoftmaxGrad};

pub fn softmax<S: Simd>(frame: &Frame<'_, S>, op: &Softmax) {
    let (simd, x, out) = (frame.simd, frame.values(op.x), frame.output(op.out));
    frame.each_segment(
        frame.offsets(op.offsets, op.count),
        2 * EXP,
        #[inline(always)]
        |_, items, _| {
            // SAFETY: each segment is visited once, and has its own items.
            let (x, out) = (&x[items.clone()], unsafe { out.claim_rows(items) });
            let max = max(simd, x);
            if op.log {
                let log_sum = sum_exp(simd, x, max).ln();
                for at in spans(simd, x.len()) {
                    at.store(out, at.load(x) - max - log_sum);
                }
            } else {
                for at in spans(simd, x.len()) {
                    at.store(out, (at.load(x) - max).exp());
                }
                let scale = 1.0 / sum(simd, out);
                for at in spans(simd, x.len()) {
                    at.store(out, at.load(out) * scale);
                }
            }
        },
    );
}

pub fn softmax_grad<S: Simd>(frame: &Frame<'_, S>, op: &SoftmaxGrad) {
    let (simd, out, d_out) = (frame.simd, frame.values(op.out), frame.values(op.d_out));
    let d_x = frame.output(op.d_x);
    frame.each_segment(
        frame.offsets(op.offsets, op.count),
        EXP,
        #[inline(always)]
        |_, items, _| {
            let (out, d_out) = (&out[items.clone()], &d_out[items.clone()]);
            // SAFETY: each segment is visited once, and has its own items.
            let d_x = unsafe { d_x.claim_rows(items) };
            let total = if op.log { sum(simd, d_out) } else { dot(simd, out, d_out) };
            for at in spans(simd, out.len()) {
                let (out, d_out) = (at.load(out), at.load(d_out));
                at.store(
                    d_x,
                    if op.log { d_out - out.exp() * total } else { out * (d_out - total) },
                );
            }
        },
    );
}
