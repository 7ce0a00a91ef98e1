//! Recording products and row-wise ops.

use crate::compute::ops::{CopyColumns, Form, LogSumExp, MatMul, Normalize, Op};
use crate::compute::tape::Count;
use crate::compute::{Recorder, Tensor};

impl Recorder<'_> {
    /// `a · b`, for `a[M, K]` and `b[K, N]`.
    pub fn matmul(&self, a: Tensor, b: Tensor) -> Tensor {
        self.linear((a, b), &[], None)
    }

    /// `a · bᵀ`, for `a[M, K]` and `b[N, K]`.
    pub fn matmul_transposed(&self, a: Tensor, b: Tensor) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let fits = a.cols == b.cols && matches!(tape.count(b.rows), Count::Fixed(_));
        tape.require(fits, || format!("a · bᵀ needs b with fixed rows and {} columns", a.cols));
        let out = tape.computed(a.rows, b.rows.capacity);
        tape.push(Op::MatMul(MatMul {
            a,
            b,
            bias: None,
            out,
            form: Form::TransposeB,
            accumulate: false,
        }));
        out
    }

    /// A sum of products `x · w`, plus a bias of one row. It is one layer over several inputs,
    /// without joining them first.
    pub fn linear(
        &self,
        first: (Tensor, Tensor),
        more: &[(Tensor, Tensor)],
        bias: Option<Tensor>,
    ) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let out = tape.computed(first.0.rows, first.1.cols);
        let one_row = tape.fixed(1);
        let bias_fits = bias.is_none_or(|bias| bias.rows == one_row && bias.cols == out.cols);
        tape.require(bias_fits, || format!("a bias must be 1 × {}", out.cols));
        for (index, &(a, b)) in [first].iter().chain(more).enumerate() {
            let fits = a.rows == out.rows && b.rows == tape.fixed(a.cols) && b.cols == out.cols;
            tape.require(fits, || {
                let (x, w) = ((a.rows.capacity, a.cols), (b.rows.capacity, b.cols));
                format!("{x:?} times {w:?} does not give {:?}", (out.rows.capacity, out.cols))
            });
            let (bias, accumulate) = (bias.filter(|_| index == 0), index > 0);
            tape.push(Op::MatMul(MatMul { a, b, bias, out, form: Form::Plain, accumulate }));
        }
        out
    }

    /// Joins tensors side by side.
    pub fn concat(&self, first: Tensor, more: &[Tensor]) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let out =
            tape.computed(first.rows, first.cols + more.iter().map(|it| it.cols).sum::<usize>());
        let mut out_start = 0;
        for &source in [first].iter().chain(more) {
            tape.require(source.rows == out.rows, || "joined tensors must share their rows".into());
            let width = source.cols;
            tape.push(Op::CopyColumns(CopyColumns {
                source,
                source_start: 0,
                out,
                out_start,
                width,
            }));
            out_start += width;
        }
        out
    }

    /// Scales each row to unit length. A row of zeros stays so.
    pub fn normalize(&self, x: Tensor) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let out = tape.like(x);
        tape.push(Op::Normalize(Normalize { x, out }));
        out
    }

    /// `ln Σ exp` of each row, as one column. Less the gold item's logit, it is the cross-entropy.
    pub fn log_sum_exp(&self, x: Tensor) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let out = tape.computed(x.rows, 1);
        tape.push(Op::LogSumExp(LogSumExp { x, out }));
        out
    }
}
