//! The default decoder: a softmax over a node's real edges, guided by the text and by counts.

use ndarray::Array2;

use super::cell::{Cell, State};
use super::frontier::carry;
use super::parameters::{Init, Layer, Parameters};
use super::{Decoder, Frontier, RelationAttention, Scene, Step, Tables};
use crate::Result;
use crate::compute::{Tensor, Weight};
use crate::walker::Modalities;
use crate::walker::features::{CONTEXT_WEIGHTS, EDGE_WEIGHTS, ENTITY_WEIGHTS, FeatureTables};
use crate::walker::knowledge::Knowledge;

/// The name of the trained relation vectors in a model file.
pub(in crate::walker) const TRAINED_RELATIONS: &str = "walk.relations";

pub(super) struct GuidedDecoder {
    relations: Weight,
    cues: Weight,
    relation_names: Weight,
    features: FeatureTables,
    /// One for each hop, if the model reads text.
    listeners: Vec<Listener>,
    /// One for each hop: the part of the hidden layer that all of a start's walks share.
    plans: Vec<Layer>,
    feedback: Layer,
    attention: Layer,
    cell: Cell,
    hidden: Layer,
    entity_query: Layer,
    /// Its part of the entity query, which favours targets like the start.
    likeness: Weight,
    relation_query: Layer,
    cue_weight: Layer,
    edge_weights: Layer,
    entity_weights: Layer,
    context_weights: Layer,
}

/// One hop's own reading of the last utterance.
struct Listener {
    attention: Layer,
    cue_gate: Layer,
}

impl GuidedDecoder {
    pub fn new(
        p: &mut Parameters,
        knowledge: &Knowledge,
        features: FeatureTables,
        tables: &Tables,
        context: usize,
    ) -> Result<Self> {
        let settings = &knowledge.settings;
        let (size, states) = (settings.entity_size, 2 * settings.hidden_size);
        let (hidden, listens) = (2 * size, settings.modalities >= Modalities::Sentence);
        let (mut listeners, mut plans) = (Vec::new(), Vec::new());
        for hop in 0..settings.hops() {
            let inputs = [context, size, states];
            plans.push(p.layer(
                &format!("walk.hop{hop}.plan"),
                &inputs[..2 + usize::from(listens)],
                hidden,
            )?);
            if listens {
                listeners.push(Listener {
                    attention: p.layer_with(
                        &format!("walk.hop{hop}.attention"),
                        &[states],
                        1,
                        None,
                    )?,
                    cue_gate: p.layer(&format!("walk.hop{hop}.cue_gate"), &[states], 1)?,
                });
            }
        }
        let embedded = p.weights.read(tables.relations)?;
        let arrival =
            [size, size, size, EDGE_WEIGHTS.len(), ENTITY_WEIGHTS.len(), CONTEXT_WEIGHTS.len()];
        Ok(Self {
            relations: p.trained(TRAINED_RELATIONS, embedded.dim(), Init::Like(embedded.view()))?,
            cues: p.weights.add(knowledge.cues.vectors.view())?,
            relation_names: p.weights.add(knowledge.cues.names.view())?,
            features,
            listeners,
            plans,
            feedback: p.layer("walk.feedback", &[size; 3], size)?,
            attention: p.layer("walk.attention", &[size, context], size)?,
            cell: Cell::new(p, size)?,
            hidden: p.layer_with("walk.hidden", &arrival, hidden, None)?,
            entity_query: p.head("walk.entity_query", hidden, &vec![0.0; size])?,
            likeness: p.trained(
                "walk.likeness",
                (size, size),
                Init::Like(Array2::eye(size).view()),
            )?,
            relation_query: p.layer("walk.relation_query", &[hidden], size)?,
            cue_weight: p.head("walk.cue_weight", hidden, &[6.0])?,
            edge_weights: p.head("walk.edge_weights", hidden, &EDGE_WEIGHTS)?,
            entity_weights: p.head("walk.entity_weights", hidden, &ENTITY_WEIGHTS)?,
            context_weights: p.head("walk.mark_weights", hidden, &CONTEXT_WEIGHTS)?,
        })
    }

    /// For each start, a summary of the words that concern this hop, and the sum of their cues.
    fn listen(&self, scene: &Scene<'_>, hop: usize) -> Option<(Tensor, Tensor)> {
        let Scene { r, inputs, .. } = scene;
        let (listener, states) = (self.listeners.get(hop)?, scene.encoded.sentences?.states);
        let attention = r.softmax(listener.attention.apply(r, &[states]), inputs.sentences);
        let gates = r.sigmoid(listener.cue_gate.apply(r, &[states]));
        let summary = r.pool(states, Some(attention), inputs.sentences);
        let cues = r.pool(r.weight(self.cues).at(inputs.cues), Some(gates), inputs.sentences);
        Some((
            r.dropout(r.gather(summary, inputs.last), scene.dropout),
            r.gather(cues, inputs.last),
        ))
    }
}

impl Decoder for GuidedDecoder {
    fn step(&self, scene: &Scene<'_>, frontier: &Frontier, state: &mut Option<State>) -> Step {
        let Scene { r, tables, encoded, dropout, .. } = scene;
        let context_features = scene.context_features.expect("the default model has statistics");
        let (entities, relations) = (r.weight(tables.entities), r.weight(self.relations));
        let (edge_features, entity_features) =
            (r.weight(self.features.edges), r.weight(self.features.entities));
        let rows_of = |edges| r.gather_ids(r.id_table(self.features.edge_rows), edges);
        let (groups, walk_of_group) = (frontier.groups, frontier.groups.segments.owners());
        // Unit vectors are too faint beside the other inputs of a layer.
        let amplified =
            |x: Tensor| r.dropout(r.scale(x, 0.15 * (x.cols() as f32).sqrt()), *dropout);

        let start = amplified(encoded.entity);
        let (before, arrival) = match frontier.arrival.zip(*state) {
            None => (State::new(r, encoded.entity), vec![start]),
            Some((arrival, State { h, c })) => {
                let at = r.gather_ids(r.id_table(tables.targets), arrival.edges);
                let node = amplified(r.gather(entities, at));
                let relation = amplified(r.gather(relations, arrival.relations));
                let h =
                    r.tanh(self.feedback.apply(r, &[carry(r, h, arrival.parents), node, relation]));
                let starts = frontier.starts_of(r, r.equal_segments(at.rows(), 1));
                let edge = r.gather(edge_features, rows_of(arrival.edges));
                let context_rows = context_features.find_rows(r, at, starts);
                let context = r.gather(context_features.values, context_rows);
                let seen = vec![node, relation, edge, r.gather(entity_features, at), context];
                (State { h, c: carry(r, c, arrival.parents) }, seen)
            }
        };

        let leaving = relations.at(groups.relations);
        let query =
            self.attention.apply(r, &[before.h, carry(r, encoded.context, frontier.starts)]);
        let alpha = r.softmax(r.dots((query.at(walk_of_group), leaving), &[]), groups.segments);
        let z = r.add(before.h, r.pool(leaving, Some(alpha), groups.segments));
        let after = *state.insert(self.cell.step(r, z, before));

        let heard = self.listen(scene, frontier.hop);
        let shared: Vec<Tensor> =
            [encoded.context, start].into_iter().chain(heard.map(|it| it.0)).collect();
        let plan = carry(r, self.plans[frontier.hop].apply(r, &shared), frontier.starts);
        let own = self.hidden.apply(r, &[&[after.h][..], &arrival].concat());
        let hidden = r.dropout(r.relu(r.add(plan, own)), *dropout);
        let head = |layer: &Layer| layer.apply(r, &[hidden]);

        let mut of_groups = r.dots((head(&self.relation_query).at(walk_of_group), leaving), &[]);
        if let Some((_, cues)) = heard {
            let names = r.weight(self.relation_names).at(groups.relations);
            let matches = r.dots((carry(r, cues, frontier.starts).at(walk_of_group), names), &[]);
            of_groups =
                r.add(of_groups, r.mul(matches, r.gather(head(&self.cue_weight), walk_of_group)));
        }
        // A stopped state is past the entities' tables, so STOP has no entity terms.
        let (next, walk) =
            (r.gather_ids(r.id_table(tables.next), frontier.ids), frontier.edges.owners());
        let context_rows =
            context_features.find_rows(r, next, frontier.starts_of(r, frontier.edges));
        let like_start =
            carry(r, r.matmul(encoded.entity, r.weight(self.likeness)), frontier.starts);
        let of_edges = r.dots(
            (r.add(head(&self.entity_query), like_start).at(walk), entities.at(next)),
            &[
                (head(&self.edge_weights).at(walk), edge_features.at(rows_of(frontier.ids))),
                (head(&self.entity_weights).at(walk), entity_features.at(next)),
                (head(&self.context_weights).at(walk), context_features.values.at(context_rows)),
            ],
        );
        let scores =
            r.log_softmax(frontier.scores(scene, Some(of_groups), of_edges), frontier.edges);
        Step::Softmax { scores, attention: RelationAttention::OfGroups(alpha) }
    }
}
