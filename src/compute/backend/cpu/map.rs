//! Elementwise ops.

use pulp::Simd;

use super::frame::{EXP, Frame, TOUCH};
use super::matrix::Table;
use super::simd::spans;
use crate::compute::Tensor;
use crate::compute::ops::{Dropout, Function, Map, MapGrad, mix};

fn work_per_value(function: Function) -> usize {
    match function {
        Function::Add | Function::Mul | Function::Scale { .. } | Function::Relu => TOUCH,
        Function::Tanh | Function::Sigmoid | Function::Log1p | Function::Reciprocal => EXP,
        Function::CellState | Function::CellOutput => 2 * EXP,
    }
}

/// `a`, `b` and `c`. Those that a function lacks repeat its last input.
fn arguments<'a, S: Simd>(frame: &'a Frame<'_, S>, inputs: &[Tensor]) -> [Table<'a>; 3] {
    [0, 1, 2].map(|index| frame.table(inputs[index.min(inputs.len() - 1)]))
}

pub(super) fn map<S: Simd>(frame: &Frame<'_, S>, op: &Map) {
    let (simd, inputs) = (frame.simd, arguments(frame, &op.inputs));
    frame.split_rows(
        [Some(op.out)],
        op.out.cols * work_per_value(op.function),
        #[inline(always)]
        |rows, [out], _| {
            let [a, b, c] = inputs.map(|input| input.slice(&rows));
            // A loop for each function, so that the choice is made once.
            macro_rules! each {
                (|$($input:ident),*| $value:expr) => {
                    for at in spans(simd, out.len()) {
                        $(let $input = at.load($input);)*
                        at.store(out, $value);
                    }
                };
            }
            match op.function {
                Function::Add => each!(|a, b| a + b),
                Function::Mul => each!(|a, b| a * b),
                Function::Scale { factor, .. } => each!(|a| a * factor),
                Function::Tanh => each!(|a| a.tanh()),
                Function::Sigmoid => each!(|a| a.sigmoid()),
                Function::Relu => each!(|a| a.all(0.0).max(a)),
                Function::CellState => each!(|a, b, c| a.sigmoid().mul_add(b.tanh() - c, c)),
                Function::CellOutput => each!(|a, b| a.sigmoid() * b.tanh()),
                Function::Log1p => each!(|a| a.log1p()),
                Function::Reciprocal => each!(|a| 1.0 / a),
            }
        },
    );
}

pub(super) fn map_grad<S: Simd>(frame: &Frame<'_, S>, op: &MapGrad) {
    let (simd, inputs, d_out) = (frame.simd, arguments(frame, &op.inputs), frame.table(op.d_out));
    frame.split_rows(
        [0, 1, 2].map(|index| op.d_inputs.get(index).copied().flatten()),
        d_out.cols * work_per_value(op.function),
        #[inline(always)]
        |rows, mut d_inputs, _| {
            let ([a, b, c], d_out) = (inputs.map(|input| input.slice(&rows)), d_out.slice(&rows));
            // Takes the partial derivatives.
            macro_rules! each {
                (|$($input:ident),*| $slopes:expr) => {
                    for at in spans(simd, d_out.len()) {
                        $(let $input = at.load($input);)*
                        let (slopes, d_out) = ($slopes, at.load(d_out));
                        for (d_input, &slope) in d_inputs.iter_mut().zip(&slopes) {
                            if !d_input.is_empty() {
                                at.store(d_input, d_out * slope);
                            }
                        }
                    }
                };
            }
            match op.function {
                Function::Add => each!(|a| [a.all(1.0); 2]),
                Function::Mul => each!(|a, b| [b, a]),
                Function::Scale { gradient_factor, .. } => each!(|a| [a.all(gradient_factor)]),
                Function::Tanh => each!(|a| {
                    let tanh = a.tanh();
                    [1.0 - tanh * tanh]
                }),
                Function::Sigmoid => each!(|a| {
                    let gate = a.sigmoid();
                    [gate * (1.0 - gate)]
                }),
                Function::Log1p => each!(|a| [1.0 / (1.0 + a)]),
                Function::Reciprocal => each!(|a| [-1.0 / (a * a)]),
                Function::Relu => each!(|a| [a.all(1.0).where_positive(a)]),
                Function::CellState => each!(|a, b, c| {
                    let (gate, tanh) = (a.sigmoid(), b.tanh());
                    [gate * (1.0 - gate) * (tanh - c), gate * (1.0 - tanh * tanh), 1.0 - gate]
                }),
                Function::CellOutput => each!(|a, b| {
                    let (gate, tanh) = (a.sigmoid(), b.tanh());
                    [gate * (1.0 - gate) * tanh, gate * (1.0 - tanh * tanh)]
                }),
            }
        },
    );
}

pub(super) fn dropout<S: Simd>(frame: &Frame<'_, S>, op: &Dropout) {
    let (x, &Dropout { threshold, scale, .. }) = (frame.table::<f32>(op.x), op);
    let key = mix(frame.ids(op.seed)[0] ^ mix(op.stream));
    frame.split_rows(
        [Some(op.out)],
        x.cols * 2 * TOUCH,
        #[inline(always)]
        move |rows, [out], _| {
            let first = key.wrapping_add((rows.start * x.cols) as u32);
            // Without a branch, and with these in registers, the compiler vectorises the loop.
            let (threshold, scale) = (threshold, scale);
            for (index, (out, x)) in out.iter_mut().zip(x.slice(&rows)).enumerate() {
                let kept = mix(first.wrapping_add(index as u32)) >= threshold;
                *out = f32::from_bits((x * scale).to_bits() & u32::from(kept).wrapping_neg());
            }
        },
    );
}
