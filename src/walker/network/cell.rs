//! The decoder's cell (Eq. 6): coupled input and forget gates, with full peephole matrices.

use super::parameters::{Layer, Parameters};
use crate::Result;
use crate::compute::{Recorder, Tensor};

#[derive(Clone, Copy)]
pub(in crate::walker) struct State {
    pub h: Tensor,
    pub c: Tensor,
}

impl State {
    pub(super) fn new(r: &Recorder<'_>, h: Tensor) -> Self {
        Self { h, c: r.fill(h.rows(), h.cols(), 0.0) }
    }
}

pub(super) struct Cell {
    input_gate: Layer,
    candidate: Layer,
    output_gate: Layer,
}

impl Cell {
    pub fn new(p: &mut Parameters, size: usize) -> Result<Self> {
        Ok(Self {
            input_gate: p.layer("cell.input_gate", &[size; 2], size)?,
            candidate: p.layer("cell.candidate", &[size; 2], size)?,
            output_gate: p.layer("cell.output_gate", &[size; 3], size)?,
        })
    }

    pub fn step(&self, r: &Recorder<'_>, z: Tensor, State { h, c }: State) -> State {
        let c =
            r.cell_state(self.input_gate.apply(r, &[h, c]), self.candidate.apply(r, &[z, h]), c);
        State { h: r.cell_output(self.output_gate.apply(r, &[z, h, c]), c), c }
    }
}
