//! The table of gradient rules.

use super::Tensor;
use super::autodiff::Backward;
use super::ops::{
    CopyColumns, Dots, Dropout, Form, Function, HingeRank, LogSumExp, LogSumExpGrad, Lstm,
    LstmGrad, Map, MapGrad, MatMul, MeanField, MeanFieldGrad, Normalize, NormalizeGrad, Op, Pool,
    Softmax, SoftmaxGrad, SumRows, Sweeps,
};

impl Backward<'_> {
    /// Appends the ops that take the gradient of one op's output back to its inputs.
    pub(super) fn apply_rule(&mut self, step: usize) {
        let op = self.tape.ops[step].clone();
        let Some(d_out) = op.operands().1.into_iter().find_map(|out| self.upstream(out)) else {
            return;
        };
        match op {
            Op::View { source, .. } => {
                let view = self.tape.view(d_out, source.rows, source.cols);
                self.pass_on(source, view);
            }
            Op::MatMul(MatMul { a, b, bias, form, .. }) => {
                let (for_a, for_b) = match form {
                    Form::Plain => ((d_out, b, Form::TransposeB), (a, d_out, Form::TransposeA)),
                    Form::TransposeA => ((b, d_out, Form::TransposeB), (a, d_out, Form::Plain)),
                    Form::TransposeB => ((d_out, b, Form::Plain), (d_out, a, Form::TransposeA)),
                };
                for (x, (a, b, form)) in [(a, for_a), (b, for_b)] {
                    self.write(x, |out, accumulate| {
                        Op::MatMul(MatMul { a, b, bias: None, out, form, accumulate })
                    });
                }
                if let Some(bias) = bias {
                    self.write(bias, |out, accumulate| {
                        Op::SumRows(SumRows { x: d_out, out, accumulate })
                    });
                }
            }
            // Only a concatenation records this, so all of `source` was copied.
            Op::CopyColumns(CopyColumns { source, out_start: source_start, width, .. }) => {
                self.derive(source, |out| {
                    Op::CopyColumns(CopyColumns {
                        source: d_out,
                        source_start,
                        out,
                        out_start: 0,
                        width,
                    })
                });
            }
            Op::Normalize(Normalize { x, .. }) => {
                self.derive(x, |d_x| Op::NormalizeGrad(NormalizeGrad { x, d_out, d_x }));
            }
            Op::LogSumExp(LogSumExp { x, out }) => {
                self.derive(x, |d_x| Op::LogSumExpGrad(LogSumExpGrad { x, out, d_out, d_x }));
            }
            Op::Map(op) => self.map_rule(op, d_out),
            Op::Dropout(op) => {
                self.derive(op.x, |out| Op::Dropout(Dropout { x: d_out, out, ..op }))
            }
            Op::Lstm(op) => self.lstm_rule(step, op, d_out),
            Op::Gather(op) if op.scales.is_none() => {
                self.scatter((op.table, op.ids), (d_out, None), None);
            }
            Op::Dots(op) => {
                let (queries, table) = ((op.queries, op.query_ids), (op.table, op.ids));
                self.scatter(queries, table, Some(d_out));
                self.scatter(table, queries, Some(d_out));
            }
            Op::Pool(op) if op.order.is_none() => {
                let segments = self.tape.segments.iter().find(|it| it.offsets == op.offsets);
                let owners = segments.map(|segments| segments.owners.0);
                self.scatter((op.table, op.ids), (d_out, owners), op.weights);
                if let Some(weights) = op.weights {
                    self.write(weights, |out, accumulate| {
                        let (table, ids) = (op.table, op.ids);
                        Op::Dots(Dots {
                            queries: d_out,
                            query_ids: owners,
                            table,
                            ids,
                            out,
                            accumulate,
                        })
                    });
                }
            }
            Op::Softmax(Softmax { x, count, offsets, out, log }) => self.derive(x, |d_x| {
                Op::SoftmaxGrad(SoftmaxGrad { out, d_out, count, offsets, d_x, log })
            }),
            Op::HingeRank(op) if self.varies(op.table) => {
                self.unsupported("the table of a hinge rank loss cannot be trained");
            }
            Op::HingeRank(op) => {
                let slopes = op.slopes.unwrap_or_else(|| self.tape.like(op.queries));
                self.scatter((op.queries, None), (slopes, None), Some(d_out));
                self.tape.ops[step] = Op::HingeRank(HingeRank { slopes: Some(slopes), ..op });
            }
            Op::MeanField(op) => self.mean_field_rule(op, d_out),
            _ => self.unsupported(
                "a merge, a top-k, a sum by key and a gradient have no gradient of their own",
            ),
        }
    }

    /// Adds to the gradient of `x` what the op from `make` writes to a new tensor.
    fn derive(&mut self, x: Tensor, make: impl FnOnce(Tensor) -> Op) {
        let term = self.term_for(x);
        self.tape.ops.extend(term.map(make));
        self.add(x, term);
    }

    fn map_rule(&mut self, Map { function, inputs, .. }: Map, d_out: Tensor) {
        match function {
            Function::Add => inputs.into_iter().for_each(|x| self.pass_on(x, d_out)),
            Function::Scale { gradient_factor, .. } => self.derive(inputs[0], |out| {
                let function = Function::Scale { factor: gradient_factor, gradient_factor };
                Op::Map(Map { function, inputs: vec![d_out], out })
            }),
            _ => {
                let d_inputs: Vec<_> = inputs.iter().map(|&x| self.term_for(x)).collect();
                let terms: Vec<_> = inputs.iter().copied().zip(d_inputs.clone()).collect();
                self.tape.push(Op::MapGrad(MapGrad { function, inputs, d_out, d_inputs }));
                terms.into_iter().for_each(|(x, term)| self.add(x, term));
            }
        }
    }

    fn mean_field_rule(&mut self, op: MeanField, d_field: Tensor) {
        let MeanField { sweeps, places, strengths, mean, .. } = op;
        let Sweeps { graph, couplings, .. } = sweeps;
        let (adjoint, edges) =
            (self.tape.like(mean), self.tape.fixed(sweeps.layout.neighbours.len()));
        let d_edges = self.varies(couplings).then(|| self.tape.computed(edges, 1));
        self.tape.push(Op::MeanFieldGrad(MeanFieldGrad {
            sweeps,
            mean,
            d_field,
            adjoint,
            d_edges,
        }));
        let all_places = self.tape.times(mean.rows, mean.cols);
        let by_place = self.tape.view(adjoint, all_places, 1);
        self.scatter((strengths, None), (by_place, Some(places)), None);
        let Some(table) = d_edges else { return };
        let by_label = self.tape.edges_by_label.iter().find(|it| it[0] == graph).copied();
        self.write(couplings, |out, accumulate| match by_label {
            Some([_, offsets, order]) => {
                let (ids, weights, order) = (None, None, Some(order));
                Op::Pool(Pool { table, ids, weights, offsets, order, out, accumulate })
            }
            None => Op::SumRows(SumRows { x: table, out, accumulate }),
        });
    }

    fn lstm_rule(&mut self, step: usize, op: Lstm, d_out: Tensor) {
        let Lstm { sequences, offsets, recurrent, out, hidden, directions, .. } = op;
        let saved =
            op.saved.unwrap_or_else(|| self.tape.computed(out.rows, directions * 5 * hidden));
        let d_gates = self.tape.computed(out.rows, directions * 4 * hidden);
        let d_recurrent = self.term_for(recurrent);
        self.tape.push(Op::LstmGrad(LstmGrad {
            sequences,
            offsets,
            recurrent,
            out,
            saved,
            d_out,
            d_gates,
            d_recurrent,
            hidden,
            directions,
        }));
        self.add(recurrent, d_recurrent);
        self.scatter((op.inputs, Some(op.ids)), (d_gates, None), None);
        self.tape.ops[step] = Op::Lstm(Lstm { saved: Some(saved), ..op });
    }
}
