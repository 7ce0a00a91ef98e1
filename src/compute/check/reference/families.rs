//! The LSTM and the hinge rank loss.

use ndarray::Array2;

use super::{Reference, sigmoid};
use crate::compute::ops::{HingeRank, Lstm};

impl Reference<'_> {
    pub(super) fn lstm(&mut self, op: &Lstm) {
        let (inputs, recurrent) =
            (self.look_up(op.inputs, Some(op.ids)), self.values(op.recurrent));
        let (units, mut out) = (op.hidden, Array2::zeros(self.shape(op.out)));
        for sequence in self.segments(op.offsets, op.sequences) {
            for d in 0..op.directions {
                let (mut h, mut c) = (vec![0.0; units], vec![0.0; units]);
                for step in 0..sequence.len() {
                    let token =
                        if d == 0 { sequence.start + step } else { sequence.end - 1 - step };
                    let gate = |col: usize| {
                        let fed_back = (0..units).map(|k| h[k] * recurrent[[d * units + k, col]]);
                        inputs[[token, d * 4 * units + col]] + fed_back.sum::<f64>()
                    };
                    let gates: Vec<f64> = (0..4 * units).map(gate).collect();
                    for unit in 0..units {
                        let [i, f, g, o] = [0, 1, 2, 3].map(|gate| gates[gate * units + unit]);
                        c[unit] = sigmoid(f) * c[unit] + sigmoid(i) * g.tanh();
                        h[unit] = sigmoid(o) * c[unit].tanh();
                        out[[token, d * units + unit]] = h[unit];
                    }
                }
            }
        }
        self.set_values(op.out, out);
    }

    pub(super) fn hinge_rank(&mut self, op: &HingeRank) {
        let (queries, table) = (self.values(op.queries), self.values(op.table));
        let (gold, negatives) = (self.indices(op.gold), self.ids(op.negatives));
        self.write(op.loss, false, |b, _| {
            let term = |negative: usize| {
                let parts = (0..table.ncols()).map(|col| {
                    let (q, y, n) =
                        (queries[[b, col]], table[[gold[b], col]], table[[negative, col]]);
                    n * y - q * (y - n)
                });
                parts.sum::<f64>().max(0.0)
            };
            let counts = |&id: &usize| id != gold[b] && id.max(gold[b]) < table.nrows();
            negatives.row(b).iter().map(|&id| id as usize).filter(counts).map(term).sum()
        });
    }
}
