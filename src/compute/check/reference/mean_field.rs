//! Mean field and the ranking of its nodes.

use ndarray::{Array2, ArrayViewMut2};

use super::Reference;
use crate::compute::ops::{MeanField, RankNodes, Sweeps, rank_with_ties};
use crate::compute::{EXCLUDED, NONE};

impl Reference<'_> {
    pub(super) fn mean_field(&mut self, op: &MeanField) {
        let (tiles, lanes) = (self.live(op.field.rows), op.sweeps.lanes);
        let mut evidence = vec![0.0; tiles * op.field.cols];
        for (place, strength) in self.indices(op.places).into_iter().zip(self.column(op.strengths))
        {
            if let Some(sum) = evidence.get_mut(place) {
                *sum += strength;
            }
        }
        let graph = self.indices(op.sweeps.graph);
        let (mut fields, mut settled) = (Vec::new(), Vec::new());
        for tile in evidence.chunks(op.field.cols) {
            let evidence = Array2::from_shape_fn((tile.len() / lanes, lanes), |(node, lane)| {
                tile[node * lanes + lane]
            });
            let mut field = Array2::zeros(evidence.dim());
            settled.extend(self.sweep(&op.sweeps, &graph, &evidence, field.view_mut()));
            fields.extend(field);
        }
        self.fill(op.field, fields);
        self.fill(op.settled, settled);
    }

    /// Solves one tile, `[nodes, lanes]`, and returns the sweep in which each lane settled.
    fn sweep(
        &self,
        op: &Sweeps,
        graph: &[usize],
        evidence: &Array2<f64>,
        mut field: ArrayViewMut2<'_, f64>,
    ) -> Vec<u32> {
        let (offsets, neighbours) = (graph, &graph[op.layout.neighbours.clone()]);
        let (couplings, labels) =
            (self.column(op.couplings), op.layout.labels.clone().map(|labels| &graph[labels]));
        let coupling = |edge: usize| couplings[labels.map_or(0, |labels| labels[edge])];
        let mut settled = vec![0; op.lanes];
        for sweep in 1..=op.max_sweeps {
            let mut all_settled = true;
            for (lane, mut field) in field.columns_mut().into_iter().enumerate() {
                let (mut change, mut signal) = (0.0, 0.0);
                for node in 0..field.len() {
                    let edges = offsets[node]..offsets[node + 1];
                    let input: f64 =
                        edges.map(|edge| coupling(edge) * field[neighbours[edge]].tanh()).sum();
                    let earlier =
                        std::mem::replace(&mut field[node], input + evidence[[node, lane]]);
                    if !op.layout.colours[0].nodes.contains(&node) {
                        change = (field[node] - earlier).abs().max(change);
                        signal = input.abs().max(signal);
                    }
                }
                let is_settled =
                    sweep >= op.min_sweeps && change <= f64::from(op.tolerance) * signal;
                if is_settled && settled[lane] == 0 {
                    settled[lane] = sweep as u32;
                }
                all_settled &= is_settled;
            }
            if all_settled {
                break;
            }
        }
        settled
    }

    pub(super) fn rank_nodes(&mut self, op: &RankNodes) {
        let mut picks = Vec::new();
        for tile in self.values(op.field).rows() {
            for lane in 0..op.lanes {
                let scores: Vec<f64> =
                    op.candidates.clone().map(|node| tile[node * op.lanes + lane]).collect();
                let best = rank_with_ties(&scores, op.k)
                    .into_iter()
                    .map(|at| ((op.candidates.start + at) as u32, scores[at]));
                picks.extend(best.chain(std::iter::repeat((NONE, EXCLUDED.into()))).take(op.k));
            }
        }
        self.fill(op.nodes, picks.iter().map(|pick| pick.0));
        self.fill(op.scores, picks.iter().map(|pick| pick.1));
    }
}
