//! Products, row-wise and elementwise ops, and the optimisers.

use ndarray::{Array2, s};

use super::{Reference, log_sum_exp, sigmoid};
use crate::compute::Precision;
use crate::compute::check::tolerance::exact_in;
use crate::compute::ops::{
    CopyColumns, Dropout, Form, Function, LogSumExp, Map, MatMul, NORMALIZE_EPSILON, Normalize,
    SumRows, Update, UpdateRule, mix,
};

impl Reference<'_> {
    pub(super) fn mat_mul(&mut self, op: &MatMul) {
        let [a, b] = [op.a, op.b].map(|operand| match self.sources.precision {
            Precision::F32 => self.values(operand),
            reduced => self.values(operand).mapv(|it| exact_in(reduced, it as f32).into()),
        });
        let (a, b) = match op.form {
            Form::Plain => (a.view(), b.view()),
            Form::TransposeA => (a.t(), b.view()),
            Form::TransposeB => (a.view(), b.t()),
        };
        let bias = op.bias.map_or_else(|| vec![0.0; op.out.cols], |bias| self.column(bias));
        let product = a.dot(&b);
        self.write(op.out, op.accumulate, |m, n| bias[n] + product[[m, n]]);
    }

    pub(super) fn sum_rows(&mut self, op: &SumRows) {
        let x = self.values(op.x);
        self.write(op.out, op.accumulate, |_, col| x.column(col).sum());
    }

    pub(super) fn copy_columns(&mut self, op: &CopyColumns) {
        let unwritten = || Array2::from_elem(self.shape(op.out), f64::NAN);
        let mut out = self.computed.get(&op.out.id).cloned().unwrap_or_else(unwritten);
        let source = self.values(op.source);
        out.slice_mut(s![.., op.out_start..op.out_start + op.width])
            .assign(&source.slice(s![.., op.source_start..op.source_start + op.width]));
        self.set_values(op.out, out);
    }

    pub(super) fn normalize(&mut self, op: &Normalize) {
        let mut x = self.values(op.x);
        for mut row in x.rows_mut() {
            row /= (row.iter().map(|x| x * x).sum::<f64>() + f64::from(NORMALIZE_EPSILON)).sqrt();
        }
        self.set_values(op.out, x);
    }

    pub(super) fn log_sum_exp(&mut self, op: &LogSumExp) {
        let x = self.values(op.x);
        self.write(op.out, false, |row, _| log_sum_exp(x.row(row).iter().copied()));
    }

    pub(super) fn map(&mut self, op: &Map) {
        let inputs: Vec<_> = op.inputs.iter().map(|&input| self.values(input)).collect();
        self.write(op.out, false, |row, col| {
            let [a, b, c] = [0, 1, 2].map(|index| inputs.get(index).map_or(0.0, |x| x[[row, col]]));
            match op.function {
                Function::Add => a + b,
                Function::Mul => a * b,
                Function::Scale { factor, .. } => f64::from(factor) * a,
                Function::Tanh => a.tanh(),
                Function::Sigmoid => sigmoid(a),
                Function::Relu => a.max(0.0),
                Function::CellState => (1.0 - sigmoid(a)) * c + sigmoid(a) * b.tanh(),
                Function::CellOutput => sigmoid(a) * b.tanh(),
                Function::Log1p => a.ln_1p(),
                Function::Reciprocal => a.recip(),
            }
        });
    }

    pub(super) fn dropout(&mut self, op: &Dropout) {
        let (x, key) = (self.values(op.x), mix(self.ids(op.seed)[[0, 0]] ^ mix(op.stream)));
        self.write(op.out, false, |row, col| {
            let kept = mix(key.wrapping_add((row * op.x.cols + col) as u32)) >= op.threshold;
            if kept { x[[row, col]] * f64::from(op.scale) } else { 0.0 }
        });
    }

    pub(super) fn update(&mut self, op: &Update) {
        if self.overflow.is_some() {
            return;
        }
        let schedule = self.column(op.schedule);
        let [rate, shrink, unbias_m, unbias_s] = [0, 1, 2, 3].map(|index| schedule[index]);
        let (mut w, mut s) = (self.values(op.weight), self.values(op.squares));
        let mut m = self.values(op.momentum.unwrap_or(op.squares));
        let ids = op.ids.map(|ids| self.indices(ids));
        for ((row, col), g) in self.values(op.gradient).indexed_iter() {
            let at = [ids.as_ref().map_or(row, |ids| ids[row]), col];
            let direction = match op.rule {
                UpdateRule::Adagrad { epsilon } => {
                    s[at] += g * g;
                    g / (s[at].sqrt() + f64::from(epsilon))
                }
                UpdateRule::AdamW { beta1, beta2, epsilon } => {
                    let (beta1, beta2) = (f64::from(beta1), f64::from(beta2));
                    m[at] = beta1 * m[at] + (1.0 - beta1) * g;
                    s[at] = beta2 * s[at] + (1.0 - beta2) * g * g;
                    m[at] * unbias_m / ((s[at] * unbias_s).sqrt() + f64::from(epsilon))
                }
            };
            w[at] = w[at] * shrink - rate * direction;
        }
        self.set_values(op.weight, w);
        self.set_values(op.squares, s);
        if let Some(momentum) = op.momentum {
            self.set_values(momentum, m);
        }
    }
}
