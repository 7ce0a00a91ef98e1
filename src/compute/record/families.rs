//! Recording the kernel families that are one op each.

use crate::compute::ops::{HingeRank, Lstm, Op};
use crate::compute::{Ids, Recorder, Segments, Tensor};

impl Recorder<'_> {
    /// An LSTM of H units over each sequence, from a zero state: `[tokens, D·H]`.
    ///
    /// `recurrent` is `[D·H, 4H]` for D directions, 1 or 2, with the gates in the order i, f, g, o.
    /// Token `t` takes the row `ids[t]` of `inputs`, which is `[_, D·4H]` and already holds `x·W + b`.
    /// So a word that occurs many times is projected once.
    pub fn lstm(&self, inputs: Tensor, ids: Ids, sequences: Segments, recurrent: Tensor) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let hidden = (recurrent.cols / 4).max(1);
        let directions = inputs.cols / (4 * hidden);
        let fits = matches!(directions, 1 | 2)
            && (inputs.cols, recurrent.cols) == (directions * 4 * hidden, 4 * hidden)
            && recurrent.rows == tape.fixed(directions * hidden);
        tape.require(fits, || "an LSTM takes inputs of D·4H columns and D·H × 4H weights".into());
        tape.require_column(ids.0, sequences.items(), "an LSTM's ids");
        let out = tape.computed(sequences.items(), directions * hidden);
        tape.push(Op::Lstm(Lstm {
            inputs,
            ids: ids.0,
            sequences: sequences.count,
            offsets: sequences.offsets,
            recurrent,
            out,
            saved: None,
            hidden,
            directions,
        }));
        out
    }

    /// For each query `q`, the loss `Σ max(0, n·y − q·(y − n))`, where `y` is its gold row of `table`
    /// and `n` runs over its negative rows. The margin is their similarity.
    ///
    /// Negatives that are [`NONE`](crate::compute::NONE) or the gold row are skipped, and so is a
    /// query whose gold is `NONE`. Only the queries get a gradient.
    pub fn hinge_rank(&self, queries: Tensor, table: Tensor, gold: Ids, negatives: Ids) -> Tensor {
        let mut tape = self.tape.borrow_mut();
        let fits = queries.cols == table.cols && negatives.rows() == queries.rows;
        tape.require(fits, || {
            "hinge rank takes a table as wide as its queries, and negatives for each".into()
        });
        tape.require_column(gold.0, queries.rows, "hinge rank's gold ids");
        let loss = tape.computed(queries.rows, 1);
        let (gold, negatives) = (gold.0, negatives.0);
        tape.push(Op::HingeRank(HingeRank { queries, table, gold, negatives, loss, slopes: None }));
        loss
    }
}
