//! Elementwise ops.

use super::{Argument, Family, Grid, Lowering, arguments, family};
use crate::compute::ops::{Dropout, Function, Map, MapGrad};

static MAP: Family = family!("map");

/// A function's number in the kernels, and its factor.
fn function_code(function: Function) -> (usize, f32) {
    match function {
        Function::Add => (0, 1.0),
        Function::Mul => (1, 1.0),
        Function::Scale { factor, .. } => (2, factor),
        Function::Tanh => (3, 1.0),
        Function::Sigmoid => (4, 1.0),
        Function::Relu => (5, 1.0),
        Function::CellState => (6, 1.0),
        Function::CellOutput => (7, 1.0),
        Function::Log1p => (8, 1.0),
        Function::Reciprocal => (9, 1.0),
    }
}

impl Lowering<'_> {
    pub(super) fn map(&mut self, op: &Map) {
        let [a, b, c] = [0, 1, 2].map(|index| op.inputs.get(index).copied());
        let (out, (function, factor)) = (op.out, function_code(op.function));
        let with = arguments![a, b, c, out, rows = out.rows, cols = out.cols, function, factor];
        self.launch(&MAP, "map", Grid::threads(out.words()), &with);
    }

    pub(super) fn map_grad(&mut self, op: &MapGrad) {
        let [a, b, c] = [0, 1, 2].map(|index| op.inputs.get(index).copied());
        let [d_a, d_b, d_c] = [0, 1, 2].map(|index| op.d_inputs.get(index).copied().flatten());
        let (d_out, (function, factor)) = (op.d_out, function_code(op.function));
        let (rows, cols) = (d_out.rows, d_out.cols);
        let with = arguments![a, b, c, d_out, d_a, d_b, d_c, rows, cols, function, factor];
        self.launch(&MAP, "map_grad", Grid::threads(d_out.words()), &with);
    }

    pub(super) fn dropout(&mut self, op: &Dropout) {
        let Dropout { x: a, seed, out, scale: factor, .. } = *op;
        let (stream, threshold) = (Argument::U32(op.stream), Argument::U32(op.threshold));
        let with =
            arguments![a, seed, out, rows = a.rows, cols = a.cols, stream, threshold, factor];
        self.launch(&MAP, "dropout", Grid::threads(out.words()), &with);
    }
}
