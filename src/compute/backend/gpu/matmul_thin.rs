//! Products that are too small to fill a card with tiles. Only CUDA has these kernels, in f32.

use super::{Argument, Buffer, Family, Grid, Lowering, Operand, arguments, family};
use crate::compute::ops::{Form, MatMul};
use crate::compute::{Precision, Tensor};

static THIN: Family = family!(cuda "matmul_thin");

/// The results of a block.
const ROWS: usize = 8;
const COLS: usize = 32;
/// The products that one launch can add up.
const TERMS: usize = 4;

impl Lowering<'_> {
    pub(super) fn is_thin(&self, &MatMul { a, out, form, .. }: &MatMul) -> bool {
        let limit = self.plan.options.max_skinny_multiplications;
        let has_kernel = self.target.is_cuda && self.target.precision == Precision::F32;
        has_kernel && form != Form::TransposeA && a.cols * out.words() <= limit
    }

    pub(super) fn thin_product(&mut self, op: &MatMul) {
        let MatMul { a, b, bias, out, form, accumulate } = *op;
        let kernel = if form == Form::Plain { "matmul_thin" } else { "matmul_thin_transpose_b" };
        let result = Buffer::of(out, self.plan);
        let continues = self.schedule.launches.last().is_some_and(|last| {
            last.kernel == kernel && last.writes == [result] && free_term(&last.arguments).is_some()
        });
        if !(continues && accumulate && bias.is_none()) {
            let (rows, n) = (out.rows, out.cols);
            let unused = arguments![a = None::<Tensor>, b = None::<Tensor>, width = 0usize];
            let with = [&arguments![bias, out, rows, n, accumulate][..], &unused.repeat(TERMS)];
            let grid = Grid::blocks(rows.capacity.div_ceil(ROWS) * n.div_ceil(COLS));
            self.launch(&THIN, kernel, grid, &with.concat());
        }
        let term = [a.lower(self.plan), b.lower(self.plan), a.cols.lower(self.plan)];
        let arguments = &mut self.last_launch().arguments;
        let first = free_term(arguments).expect("the launch has room for the term");
        arguments[first..].iter_mut().zip(term).for_each(|((_, unused), given)| *unused = given);
    }
}

/// Where the arguments of the first unused term start.
fn free_term(arguments: &[(&str, Argument)]) -> Option<usize> {
    arguments.iter().position(|it| matches!(it, ("a", Argument::Buffer(None))))
}
