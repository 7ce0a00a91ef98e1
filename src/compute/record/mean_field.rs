//! Recording mean-field inference.

use std::ops::Range;

use crate::compute::ops::{MeanField, Op, RankNodes, Sweeps, WIDE_TILE};
use crate::compute::tape::Count;
use crate::compute::{Best, FieldTables, Ids, Recorder, Rows, Tensor};

/// The most sweeps that a program may record.
pub const MAX_SWEEPS: usize = 1000;

/// The evidence of a batch of dialogs, which come in tiles.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// The dialogs in a tile: 1, or [`WIDE_TILE`] for throughput.
    pub lanes: usize,
    /// The number of tiles.
    pub tiles: Rows,
    /// Each item's `(tile · nodes + node) · lanes + lane`, ascending.
    pub places: Ids,
    /// What each item adds to the field at its place.
    pub strengths: Tensor,
}

/// When sweeps stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Convergence {
    /// A dialog has settled once no field changes by more than this share of its largest input.
    pub tolerance: f32,
    /// The sweeps to run in any case, from 1.
    pub min_sweeps: usize,
    /// The sweeps to give up after, at most [`MAX_SWEEPS`].
    pub max_sweeps: usize,
}

/// The result of [`Recorder::mean_field`].
#[derive(Clone, Copy, Debug)]
pub struct Fields {
    /// `[tiles, nodes · lanes]`, lane innermost: half of each node's log-odds.
    pub field: Tensor,
    /// `[tiles, lanes]`: the sweep in which each dialog settled, or 0 if it did not.
    pub settled: Ids,
    pub(crate) lanes: usize,
}

impl Recorder<'_> {
    /// Solves `field[i] = h[i] + Σⱼ couplings[label(i, j)] · tanh(field[j])` for each dialog's evidence `h`.
    ///
    /// The couplings and strengths get the gradient of the fixed point, which is unique while the
    /// spectral radius of the coupling matrix is below 1.
    pub fn mean_field(
        &self,
        graph: &FieldTables,
        couplings: Tensor,
        evidence: Evidence,
        convergence: Convergence,
    ) -> Fields {
        let table = |table| self.id_table(table).0;
        let (stored, by_label) = (table(graph.graph), graph.by_label.map(|it| it.map(table)));

        let mut tape = self.tape.borrow_mut();
        let Evidence { lanes, tiles, places: Ids(places), strengths } = evidence;
        let Convergence { tolerance, min_sweeps, max_sweeps } = convergence;
        let label_rows = tape.fixed(graph.label_count);
        tape.require_column(couplings, label_rows, "the couplings");
        tape.require_column(places, places.rows, "the places of evidence");
        tape.require_column(strengths, places.rows, "the strengths of evidence");
        tape.require(lanes == 1 || lanes == WIDE_TILE, || {
            format!("a tile has 1 or {WIDE_TILE} lanes, not {lanes}")
        });
        let from_host = tape.count(tiles) != Count::Device;
        tape.require(from_host, || "tiles cannot be counted on the device".into());
        tape.require(
            tolerance >= 0.0 && (1..=max_sweeps).contains(&min_sweeps) && max_sweeps <= MAX_SWEEPS,
            || {
                format!(
                    "mean field takes a tolerance of 0 or more, and from 1 to {MAX_SWEEPS} sweeps"
                )
            },
        );
        tape.edges_by_label.extend(by_label.map(|[offsets, order]| [stored, offsets, order]));

        let [field, mean, settled] = [graph.node_count, graph.node_count, 1]
            .map(|cols| tape.computed(tiles, cols.saturating_mul(lanes)));
        let layout = graph.layout.clone();
        let sweeps =
            Sweeps { graph: stored, layout, couplings, lanes, min_sweeps, max_sweeps, tolerance };
        tape.push(Op::MeanField(MeanField { sweeps, places, strengths, field, mean, settled }));
        Fields { field, settled: Ids(settled), lanes }
    }

    /// The `k` nodes among `candidates` with the largest fields, as `[tiles, lanes · k]`. Of those within
    /// [`TIE_TOLERANCE`](crate::compute::TIE_TOLERANCE) of each other, the first comes first.
    pub fn rank_nodes(&self, fields: Fields, candidates: Range<usize>, k: usize) -> Best {
        let mut tape = self.tape.borrow_mut();
        let Fields { field, lanes, .. } = fields;
        let fits = !candidates.is_empty() && candidates.end.saturating_mul(lanes) <= field.cols;
        tape.require(fits, || "the candidates must be one or more nodes of the graph".into());
        let [nodes, scores] = [(); 2].map(|()| tape.computed(field.rows, k.saturating_mul(lanes)));
        tape.push(Op::RankNodes(RankNodes { field, candidates, lanes, k, nodes, scores }));
        Best { items: Ids(nodes), scores }
    }
}
