//! The networks, each written once in ops. Training and search record the same steps.

mod baselines;
mod cell;
mod encoder;
mod frontier;
mod guided;
mod paper;
mod parameters;

use std::sync::OnceLock;

use ndarray::Array2;

pub(super) use encoder::WORDS;
pub(super) use frontier::{Arrival, Frontier};
pub(super) use guided::TRAINED_RELATIONS;
pub(super) use paper::RELATION_ATTENTION;
pub(super) use parameters::{Parameters, Values, read_values, write_values};

use super::Preset;
use super::batch::Inputs;
use super::capacities::Capacities;
use super::counts::Counts;
use super::features::{ContextFeatures, Statistics};
use super::knowledge::Knowledge;
use crate::Result;
use crate::compute::{EXCLUDED, IdTable, Ids, Recorder, Segments, Tensor, Weight, Weights};
use cell::State;
use encoder::{Encoded, Encoder};

/// The names of the frozen TransE vectors in a model file. The last relation is STOP.
pub(super) const ENTITIES: &str = "transe.entities";
pub(super) const RELATIONS: &str = "transe.relations";

/// The graph on the device. See [`WalkGraph`](super::walk_graph::WalkGraph).
pub(super) struct Tables {
    pub entities: Weight,
    pub relations: Weight,
    /// By relation: `EXCLUDED` for STOP, and else zero.
    stop_barred: Weight,
    group_starts: IdTable,
    group_relations: IdTable,
    edge_starts: IdTable,
    pub edge_relations: IdTable,
    pub targets: IdTable,
    next: IdTable,
    /// The entities of [`Step::Named`].
    pub answers: IdTable,
}

/// What every hop of a recording can see.
pub(super) struct Scene<'a> {
    pub r: &'a Recorder<'a>,
    pub tables: &'a Tables,
    pub inputs: Inputs,
    pub encoded: Encoded,
    /// Only the default model has them.
    context_features: Option<ContextFeatures>,
    capacities: Capacities,
    dropout: f32,
}

/// Vectors to match with those of an edge's target and relation.
#[derive(Clone, Copy)]
pub(super) struct Queries {
    pub entity: Tensor,
    pub relation: Option<Tensor>,
}

impl Queries {
    /// Eq. 8. `rows` gives the queries' row for each item of the walks' segments.
    fn scores(
        self,
        scene: &Scene<'_>,
        frontier: &Frontier,
        rows: impl Fn(Segments) -> Ids,
    ) -> Tensor {
        let (r, groups) = (scene.r, frontier.groups);
        let relations = r.weight(scene.tables.relations).at(groups.relations);
        let targets = r.weight(scene.tables.entities).at(frontier.targets);
        let of_groups =
            self.relation.map(|query| r.dots((query.at(rows(groups.segments)), relations), &[]));
        frontier.scores(
            scene,
            of_groups,
            r.dots((self.entity.at(rows(frontier.edges)), targets), &[]),
        )
    }
}

#[derive(Clone, Copy)]
pub(super) enum RelationAttention {
    /// A row for each start, and a column for each relation.
    OfAll(Tensor),
    /// A row for each of the frontier's groups.
    OfGroups(Tensor),
}

/// A decoder's verdict at one hop.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// Each edge's log-probability.
    Softmax { scores: Tensor, attention: RelationAttention },
    /// Each edge's score, from queries that a hinge loss trains.
    Ranked { scores: Tensor, queries: Queries, attention: Option<RelationAttention> },
    /// No walk: the logits of [`Tables::answers`] are `query · outputsᵀ`.
    Named { query: Tensor, outputs: Tensor },
}

pub(super) trait Decoder: Send + Sync {
    /// Records one hop. `state` is none at the first, and carries over to the next.
    fn step(&self, scene: &Scene<'_>, frontier: &Frontier, state: &mut Option<State>) -> Step;
}

pub(super) struct Network {
    pub parameters: Parameters,
    pub decoder: Box<dyn Decoder>,
    /// Only the default model has them.
    pub statistics: Option<Statistics>,
    pub tables: Tables,
    encoder: Encoder,
    serving: OnceLock<Serving>,
}

/// The weights as search reads them.
pub(super) struct Serving {
    pub weights: Weights,
    /// Each word's input to the sentence LSTM, unless the vocabulary is too large for that.
    pub projected_words: Option<Weight>,
}

/// What the encoder is recorded for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Training {
        dropout: f32,
    },
    /// `known` is added to the sentences' vectors: a cached sentence is there, and has no tokens.
    Search {
        projected_words: Option<Weight>,
        known: Option<Tensor>,
    },
}

impl Network {
    pub fn new(mut parameters: Parameters, knowledge: &Knowledge, counts: &Counts) -> Result<Self> {
        let (p, Knowledge { settings, graph, walk, findings, .. }) = (&mut parameters, knowledge);
        let (size, stop) = (settings.entity_size, walk.stop as usize);
        let barred =
            Array2::from_shape_fn((stop + 1, 1), |(it, _)| if it == stop { EXCLUDED } else { 0.0 });
        let tables = Tables {
            entities: p.frozen(ENTITIES, (graph.entities().len(), size))?,
            relations: p.frozen(RELATIONS, (stop + 1, size))?,
            stop_barred: p.weights.add(barred.view())?,
            group_starts: p.weights.add_ids(&walk.group_starts)?,
            group_relations: p.weights.add_ids(&walk.group_relations)?,
            edge_starts: p.weights.add_ids(&walk.edge_starts)?,
            edge_relations: p.weights.add_ids(&walk.relations)?,
            targets: p.weights.add_ids(&walk.targets)?,
            next: p.weights.add_ids(&walk.next)?,
            answers: p.weights.add_ids(&findings.answers)?,
        };
        let statistics = (settings.preset == Preset::Default)
            .then(|| Statistics::new(&mut p.weights, knowledge, counts))
            .transpose()?;
        let encoder = Encoder::new(p, knowledge)?;
        let context = encoder.width;
        let decoder: Box<dyn Decoder> = match (settings.preset, &statistics) {
            (_, Some(statistics)) => Box::new(guided::GuidedDecoder::new(
                p,
                knowledge,
                statistics.tables,
                &tables,
                context,
            )?),
            (Preset::Seq2seq, _) => Box::new(baselines::Seq2seq::new(p, size, context)?),
            (Preset::TriLstm, _) => Box::new(baselines::TriLstm::new(p, size, context)?),
            (Preset::ExtEd, _) => {
                Box::new(baselines::ExtEd::new(p, size, context, findings.answers.len())?)
            }
            // Counting has no network, and never comes here.
            _ => Box::new(paper::PaperDecoder::new(p, &tables, context)?),
        };
        Ok(Self { parameters, decoder, statistics, tables, encoder, serving: OnceLock::new() })
    }

    /// The first call prepares them, and no weight may change after it.
    pub fn serving(&self) -> Result<&Serving> {
        if let Some(serving) = self.serving.get() {
            return Ok(serving);
        }
        let mut weights = self.parameters.weights.extended();
        let projected_words = self.encoder.project_words(&mut weights)?;
        Ok(self.serving.get_or_init(|| Serving { weights, projected_words }))
    }

    /// Records the encoder and the context features.
    pub fn encode<'a>(
        &'a self,
        r: &'a Recorder<'a>,
        inputs: Inputs,
        capacities: Capacities,
        purpose: Purpose,
    ) -> Scene<'a> {
        let dropout = purpose.get_dropout();
        let encoded = self.encoder.encode(r, &self.tables, inputs, purpose);
        let context_features = (self.statistics.as_ref())
            .map(|statistics| statistics.record_context(r, inputs.terms, &capacities));
        Scene { r, tables: &self.tables, inputs, encoded, context_features, capacities, dropout }
    }
}

impl Purpose {
    fn get_dropout(self) -> f32 {
        match self {
            Self::Training { dropout } => dropout,
            Self::Search { .. } => 0.0,
        }
    }
}

/// The weights that make a pool a mean.
fn equal_shares(r: &Recorder<'_>, segments: Segments) -> Tensor {
    r.softmax(r.fill(segments.items(), 1, 0.0), segments)
}
