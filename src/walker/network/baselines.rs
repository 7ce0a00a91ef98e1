//! The paper's three neural baselines, kept small.

use super::cell::{Cell, State};
use super::frontier::carry;
use super::parameters::{Init, Layer, Parameters};
use super::{Decoder, Frontier, Queries, Scene, Step, equal_shares};
use crate::Result;
use crate::compute::Weight;

/// Decodes a path's entities one by one, into the entities' space. It never sees a relation.
pub(super) struct Seq2seq {
    first_state: Layer,
    cell: Cell,
    output: Layer,
}

impl Seq2seq {
    pub fn new(p: &mut Parameters, size: usize, context: usize) -> Result<Self> {
        Ok(Self {
            first_state: p.layer("seq2seq.first_state", &[context], size)?,
            cell: Cell::new(p, size)?,
            output: p.layer("seq2seq.output", &[size], size)?,
        })
    }
}

impl Decoder for Seq2seq {
    fn step(&self, scene: &Scene<'_>, frontier: &Frontier, state: &mut Option<State>) -> Step {
        let Scene { r, tables, encoded, .. } = scene;
        let (before, entity) = match frontier.arrival.zip(*state) {
            None => (State::new(r, self.first_state.apply(r, &[encoded.context])), encoded.entity),
            Some((arrival, State { h, c })) => (
                State { h: carry(r, h, arrival.parents), c: carry(r, c, arrival.parents) },
                r.gather(
                    r.weight(tables.entities),
                    r.gather_ids(r.id_table(tables.targets), arrival.edges),
                ),
            ),
        };
        let after = *state.insert(self.cell.step(r, entity, before));
        let queries = Queries { entity: self.output.apply(r, &[after.h]), relation: None };
        Step::Ranked {
            scores: queries.scores(scene, frontier, |walks| walks.owners()),
            queries,
            attention: None,
        }
    }
}

/// Matches the utterance with the facts one hop from the start, and retrieves one of those facts.
pub(super) struct TriLstm {
    key: Layer,
    entity_query: Layer,
    relation_query: Layer,
}

impl TriLstm {
    pub fn new(p: &mut Parameters, size: usize, context: usize) -> Result<Self> {
        Ok(Self {
            key: p.layer("tri_lstm.key", &[context], size)?,
            entity_query: p.layer("tri_lstm.entity_query", &[context, size, size], size)?,
            relation_query: p.layer("tri_lstm.relation_query", &[context, size, size], size)?,
        })
    }
}

impl Decoder for TriLstm {
    fn step(&self, scene: &Scene<'_>, frontier: &Frontier, _: &mut Option<State>) -> Step {
        let Scene { r, tables, encoded, .. } = scene;
        let objects = r.weight(tables.entities).at(frontier.targets);
        let relations = r
            .weight(tables.relations)
            .at(r.gather_ids(r.id_table(tables.edge_relations), frontier.ids));
        let key = self.key.apply(r, &[encoded.context]).at(frontier.edges.owners());
        let matches = Some(r.softmax(r.dots((key, objects), &[(key, relations)]), frontier.edges));
        let seen = [
            encoded.context,
            r.pool(objects, matches, frontier.edges),
            r.pool(relations, matches, frontier.edges),
        ];
        let queries = Queries {
            entity: self.entity_query.apply(r, &seen),
            relation: Some(self.relation_query.apply(r, &seen)),
        };
        Step::Ranked {
            scores: queries.scores(scene, frontier, |walks| walks.owners()),
            queries,
            attention: None,
        }
    }
}

/// Reads the mean of the start's neighbours as outside knowledge, and then names an entity outright.
pub(super) struct ExtEd {
    hidden: Layer,
    outputs: Weight,
}

impl ExtEd {
    pub fn new(p: &mut Parameters, size: usize, context: usize, answers: usize) -> Result<Self> {
        Ok(Self {
            hidden: p.layer("ext_ed.hidden", &[context, size], size)?,
            outputs: p.trained("ext_ed.outputs", (answers, size), Init::Uniform(0.05))?,
        })
    }
}

impl Decoder for ExtEd {
    fn step(&self, scene: &Scene<'_>, frontier: &Frontier, _: &mut Option<State>) -> Step {
        let Scene { r, tables, encoded, dropout, .. } = scene;
        let neighbours = r.weight(tables.entities).at(frontier.targets);
        let knowledge = r.pool(neighbours, Some(equal_shares(r, frontier.edges)), frontier.edges);
        let query = r.tanh(self.hidden.apply(r, &[encoded.context, knowledge]));
        Step::Named { query: r.dropout(query, *dropout), outputs: r.weight(self.outputs) }
    }
}
