//! Mean field, its adjoint, and the ranking of nodes.

use super::{Buffer, Family, Grid, Lowering, Operand, arguments, family};
use crate::compute::ops::{MeanField, MeanFieldGrad, RANK_GROUP, RankNodes, Sweeps, WIDE_TILE};
use crate::compute::{NONE, TIE_TOLERANCE, Tensor};

static MEAN_FIELD: Family = family!("mean_field");

const _: () = assert!(WIDE_TILE == 16 && RANK_GROUP == 32, "the kernels are written for these");

impl Lowering<'_> {
    pub(super) fn mean_field(&mut self, op: &MeanField) {
        let MeanField { places, strengths, field, mean, settled, .. } = *op;
        let Sweeps { lanes, min_sweeps, max_sweeps, tolerance, .. } = op.sweeps;
        let (tiles, items) = (field.rows, places.rows);
        let rule = arguments![places, strengths, field, items];
        let progress = self.sweeps(&op.sweeps, mean, "sweep_forward", &rule);
        let with = arguments![progress, settled, tiles, lanes, min_sweeps, max_sweeps, tolerance];
        self.launch(&MEAN_FIELD, "find_settled", Grid::threads(settled.words()), &with);
    }

    pub(super) fn mean_field_grad(&mut self, op: &MeanFieldGrad) {
        let MeanFieldGrad { mean, d_field, adjoint, d_edges, .. } = *op;
        self.sweeps(&op.sweeps, adjoint, "sweep_adjoint", &arguments![mean, d_field]);
        let Some(d_edges) = d_edges else { return };
        let Sweeps { graph, lanes, .. } = op.sweeps;
        let (tiles, nodes, neighbours) =
            (mean.rows, mean.cols / lanes, op.sweeps.layout.neighbours.start);
        let with = arguments![graph, adjoint, mean, d_edges, tiles, nodes, lanes, neighbours];
        self.launch(&MEAN_FIELD, "edge_gradients", Grid::teams(d_edges.words(), lanes), &with);
    }

    /// A launch for each colour of each sweep, with the `rule`'s own arguments last. Returns the progress.
    fn sweeps(
        &mut self,
        sweeps: &Sweeps,
        messages: Tensor,
        kernel: &'static str,
        rule: &[(&'static str, &dyn Operand)],
    ) -> Buffer {
        let Sweeps { graph, ref layout, couplings, lanes, min_sweeps, max_sweeps, tolerance } =
            *sweeps;
        let (tiles, nodes, neighbours) =
            (messages.rows, messages.cols / lanes, layout.neighbours.start);
        let labels = layout.labels.as_ref().map_or(NONE as usize, |labels| labels.start);
        let words = tiles.capacity * max_sweeps * 2 * lanes;
        let progress = self.workspace(words);
        let with = arguments![progress, tiles, lanes, max_sweeps];
        self.launch(&MEAN_FIELD, "clear_progress", Grid::threads(words), &with);

        for sweep in 0..max_sweeps {
            for colour in &layout.colours {
                let (blocks, block_count) =
                    (layout.blocks.start + colour.blocks.start, colour.blocks.len());
                let known = if sweep == 0 { colour.nodes.start } else { nodes };
                let measured = colour.nodes.start > 0;
                let phase = arguments![
                    graph,
                    couplings,
                    progress,
                    messages,
                    tiles,
                    nodes,
                    lanes,
                    neighbours,
                    labels,
                    blocks,
                    block_count,
                    sweep,
                    min_sweeps,
                    max_sweeps,
                    known,
                    measured,
                    tolerance
                ];
                let grid = Grid::blocks(tiles.capacity * block_count);
                self.launch(&MEAN_FIELD, kernel, grid, &[&phase[..], rule].concat());
            }
        }
        progress
    }

    pub(super) fn rank_nodes(&mut self, op: &RankNodes) {
        let RankNodes { field, lanes, k, nodes: best_nodes, scores: best_scores, .. } = *op;
        let (tiles, nodes, first, candidates) =
            (field.rows, field.cols / lanes, op.candidates.start, op.candidates.len());
        let (dialogs, tolerance) = (tiles.capacity * lanes, TIE_TOLERANCE);
        let [peaks, taken] = [(); 2].map(|()| self.workspace(dialogs * op.groups()));
        let with = arguments![field, peaks, taken, tiles, nodes, lanes, first, candidates];
        self.launch(&MEAN_FIELD, "rank_peaks", Grid::threads(dialogs * op.groups()), &with);
        let with = arguments![
            field,
            peaks,
            taken,
            best_nodes,
            best_scores,
            tiles,
            nodes,
            lanes,
            first,
            candidates,
            k,
            tolerance
        ];
        self.launch(
            &MEAN_FIELD,
            "rank_picks",
            Grid { groups: dialogs, threads: RANK_GROUP },
            &with,
        );
    }
}
