//! The paper's graph decoder (Eq. 6 to 8). Its state depends on the start, not on the path so far.

use super::cell::{Cell, State};
use super::parameters::{Init, Layer, Parameters};
use super::{Decoder, Frontier, Queries, RelationAttention, Scene, Step, Tables};
use crate::Result;

/// The name, in a model file, of the layer with a column for each relation.
pub(in crate::walker) const RELATION_ATTENTION: &str = "walk.relation_attention";

pub(super) struct PaperDecoder {
    attention: Layer,
    cell: Cell,
}

impl PaperDecoder {
    pub fn new(p: &mut Parameters, tables: &Tables, context: usize) -> Result<Self> {
        let (relations, size) = tables.relations.shape();
        // The attention over all relations then starts with a sum of about one.
        let bias = Init::Fill(-(relations as f32).ln());
        Ok(Self {
            attention: p.layer_with(RELATION_ATTENTION, &[size, context], relations, Some(bias))?,
            cell: Cell::new(p, size)?,
        })
    }
}

impl Decoder for PaperDecoder {
    fn step(&self, scene: &Scene<'_>, frontier: &Frontier, state: &mut Option<State>) -> Step {
        let r = scene.r;
        let before = state.unwrap_or_else(|| State::new(r, scene.encoded.entity));
        let alpha = r.sigmoid(self.attention.apply(r, &[before.h, scene.encoded.context]));
        let attended = r.matmul(alpha, r.weight(scene.tables.relations));
        let after = *state.insert(self.cell.step(r, r.add(before.h, attended), before));

        let queries = Queries { entity: after.h, relation: Some(attended) };
        let scores = queries.scores(scene, frontier, |walks| frontier.starts_of(r, walks));
        Step::Ranked { scores, queries, attention: Some(RelationAttention::OfAll(alpha)) }
    }
}
