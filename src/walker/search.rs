//! Beam search on the device: a whole batch of turns in one run.

use std::ops::Range;

use super::batch::{Batch, Inputs};
use super::capacities::Capacities;
use super::knowledge::Knowledge;
use super::network::{Arrival, Network, Purpose, RelationAttention, Scene, Step};
use super::walk_graph::WalkGraph;
use super::{MAX_HOPS, Modalities};
use crate::compute::{
    Best, Device, EXCLUDED, Ids, MergeRule, NONE, Program, Recorder, Segments, Tensor, Weight,
    Weights,
};
use crate::graph::{EntityId, RelationId};
use crate::{Error, Result};

/// The most turns in one run. On the CPU, the tensors of so few stay in a core's cache.
const CPU_BATCH_SIZE: usize = 16;
const GPU_BATCH_SIZE: usize = 256;
/// A beam wider than this takes fewer turns in a run, which bounds the memory.
const TYPICAL_BEAM: usize = 32;

/// What a search is asked for. Each has its own recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Request {
    /// How many entities, and how many paths.
    pub top: usize,
    /// Rank whole paths too.
    pub paths: bool,
    pub attention: bool,
}

impl Request {
    pub fn beam(self, knowledge: &Knowledge) -> usize {
        knowledge.settings.beam.max(self.top)
    }

    /// The turns in one run.
    pub fn batch_size(self, knowledge: &Knowledge, device: &Device) -> usize {
        let max_size = if device.is_gpu() { GPU_BATCH_SIZE } else { CPU_BATCH_SIZE };
        (max_size * TYPICAL_BEAM / self.beam(knowledge)).clamp(1, max_size)
    }
}

/// A walk that a search found.
#[derive(Clone, Debug)]
pub(super) struct Found {
    /// Its place among the turn's starts.
    pub start: usize,
    /// Its edges in the walk graph, STOP included, and then `NONE`.
    pub edges: [u32; MAX_HOPS],
    pub entity: EntityId,
    pub score: f32,
    /// Its row in the frontier of each hop, if attention was asked for.
    pub rows: [u32; MAX_HOPS],
}

impl Found {
    /// The relation and the target of each hop before it stops.
    pub fn get_steps(&self, walk: &WalkGraph) -> impl Iterator<Item = (RelationId, EntityId)> {
        self.edges.iter().take_while(|&&edge| edge != NONE).map_while(|&edge| walk.step(edge))
    }
}

/// One turn's results, best first.
#[derive(Clone, Debug, Default)]
pub(super) struct Ranking {
    /// Distinct entities, each with its best path.
    pub entities: Vec<Found>,
    pub paths: Vec<Found>,
}

/// The outputs that describe a set of walks.
#[derive(Clone, Default)]
struct Trails {
    /// Each walk's start, unless the walks are the starts.
    starts: Option<Ids>,
    /// For each hop: the edge that it took, and its row in that hop's frontier.
    hops: Vec<(Ids, Ids)>,
}

struct Listing {
    /// How many each turn has.
    places: usize,
    starts: Ids,
    entities: Ids,
    scores: Tensor,
    edges: Vec<Ids>,
    rows: Vec<Ids>,
}

/// The outputs that show attention.
#[derive(Default)]
pub(super) struct AttentionOutputs {
    pub modality: Option<Tensor>,
    pub tokens: Option<Tensor>,
    pub history: Option<Tensor>,
    /// For each hop, with the owner and the relation of each group.
    pub relations: Vec<(RelationAttention, Ids, Ids)>,
}

/// The inputs and outputs of a search's program.
pub(super) struct Recording {
    pub attention: AttentionOutputs,
    inputs: Inputs,
    priors: Tensor,
    /// The sentences' cached vectors, and those that the run makes.
    known: Option<Tensor>,
    encoded: Option<Tensor>,
    entities: Listing,
    paths: Option<Listing>,
}

impl Recording {
    /// `projected_words` is a table of `weights`: see [`Serving`](super::network::Serving).
    pub fn compile(
        knowledge: &Knowledge,
        network: &Network,
        weights: &Weights,
        projected_words: Option<Weight>,
        capacities: Capacities,
        request: Request,
    ) -> Result<(Self, Program)> {
        let r = Recorder::new(weights);
        let inputs = Inputs::new(&r, &capacities);
        // Only a session caches sentences, and it never asks for whole paths.
        let uses_cache = !request.paths && knowledge.settings.modalities == Modalities::Dialog;
        let vector_len = 2 * knowledge.settings.hidden_size;
        let known = uses_cache.then(|| r.input(inputs.sentences.count(), vector_len));
        let priors = r.input(inputs.entities.rows(), 1);
        let scene =
            network.encode(&r, inputs, capacities, Purpose::Search { projected_words, known });
        let encoded = known.and(scene.encoded.sentences).map(|encoding| r.output(encoding.pooled));
        let (entities, paths, attention) = record_walk(knowledge, network, &scene, priors, request);
        let recording = Self { attention, inputs, priors, known, encoded, entities, paths };
        Ok((recording, r.compile()?))
    }

    pub fn feed(&self, program: &mut Program, batch: &mut Batch) -> Result<()> {
        self.inputs.feed(program, batch)?;
        program.set_slice(self.priors, &batch.priors)?;
        let Some(known) = self.known else { return Ok(()) };
        batch.known.resize(batch.sentences.len() * known.cols(), 0.0);
        program.set_slice(known, &batch.known)
    }

    /// Hands the vectors of a finished run's new sentences to the cache.
    pub fn cache_sentences(&self, program: &Program, batch: &Batch) -> Result<()> {
        let Some(encoded) = self.encoded else { return Ok(()) };
        let vectors = program.get(encoded)?;
        for (sentence, utterance) in &batch.awaited {
            if let Some(vector) = &utterance.vector {
                vector.get_or_init(|| vectors.row(*sentence as usize).to_vec().into());
            }
        }
        Ok(())
    }

    /// The `top` best of a finished run's turn number `turn`.
    pub fn ranking(
        &self,
        program: &Program,
        batch: &Batch,
        turn: usize,
        top: usize,
    ) -> Result<Ranking> {
        let starts = batch.starts.offsets()[turn]..batch.starts.offsets()[turn + 1];
        let read =
            |listing: &Listing| listing.read(program, turn * listing.places, top, starts.clone());
        Ok(Ranking {
            entities: read(&self.entities)?,
            paths: self.paths.as_ref().map_or(Ok(Vec::new()), read)?,
        })
    }
}

fn record_walk(
    knowledge: &Knowledge,
    network: &Network,
    scene: &Scene<'_>,
    priors: Tensor,
    request: Request,
) -> (Listing, Option<Listing>, AttentionOutputs) {
    let Scene { r, inputs, tables, encoded, .. } = scene;
    let shown = |x: Option<Tensor>| x.filter(|_| request.attention).map(|x| r.output(x));
    let mut attention = AttentionOutputs {
        modality: shown(encoded.modality),
        tokens: shown(encoded.sentences.map(|it| it.attention)),
        history: shown(encoded.history.map(|it| it.attention)),
        relations: Vec::new(),
    };
    let beam = request.beam(knowledge);
    let list = |scores,
                ends,
                items: Segments,
                walks,
                trails: &Trails,
                frontier,
                rule: Option<MergeRule>| {
        let turns = r.nest(walks, items);
        let count = knowledge.graph.entities().len();
        let best = match rule {
            Some(rule) => r.top_keys(scores, (ends, count), turns, rule, request.top),
            None => r.top_k(scores, turns, request.top),
        };
        Listing::new(r, best, ends, trails.follow(r, best, items, frontier).0, request)
    };

    // The walks of each turn, and their scores so far.
    let (mut walks, mut so_far) = (inputs.starts, priors);
    let (mut trails, mut arrival, mut state) = (Trails::default(), None, None);
    for hop in 0.. {
        let frontier = scene.frontier(hop, trails.starts, arrival);
        let (scores, relations, rule) = match network.decoder.step(scene, &frontier, &mut state) {
            Step::Softmax { scores, attention } => (scores, Some(attention), MergeRule::LogSumExp),
            Step::Ranked { scores, attention, .. } => (scores, attention, MergeRule::Max),
            Step::Named { query, outputs } => {
                let items = r.equal_segments(query.rows(), outputs.rows().capacity());
                let logits = r.reshape(r.matmul_transposed(query, outputs), items.items(), 1);
                let mut scores =
                    r.add(r.log_softmax(logits, items), r.gather(so_far, items.owners()));
                let ends = r.repeat_ids(r.id_table(tables.answers), query.rows());
                if !knowledge.findings.round_trips {
                    scores = r.add(scores, round_trips_excluded(scene, ends, items.owners()));
                }
                return (
                    list(scores, ends, items, walks, &trails, None, Some(MergeRule::LogSumExp)),
                    None,
                    attention,
                );
            }
        };
        if let Some(relations) = relations.filter(|_| request.attention) {
            let relations = match relations {
                RelationAttention::OfAll(alpha) => RelationAttention::OfAll(r.output(alpha)),
                RelationAttention::OfGroups(alpha) => RelationAttention::OfGroups(r.output(alpha)),
            };
            let groups = frontier.groups;
            attention.relations.push((
                relations,
                r.output_ids(groups.segments.owners()),
                r.output_ids(groups.relations),
            ));
        }
        let mut scores = r.add(scores, r.gather(so_far, frontier.edges.owners()));

        if hop + 1 == knowledge.settings.hops() {
            if !knowledge.findings.round_trips {
                let starts = frontier.starts_of(r, frontier.edges);
                scores = r.add(scores, round_trips_excluded(scene, frontier.targets, starts));
            }
            let list = |rule| {
                list(
                    scores,
                    frontier.targets,
                    frontier.edges,
                    walks,
                    &trails,
                    Some(frontier.ids),
                    rule,
                )
            };
            return (list(Some(rule)), request.paths.then(|| list(None)), attention);
        }
        let best = r.top_k(scores, r.nest(walks, frontier.edges), beam);
        let (followed, parents) = trails.follow(r, best, frontier.edges, Some(frontier.ids));
        let edges = followed.hops[hop].0;
        let relations = r.gather_ids(r.id_table(tables.edge_relations), edges);
        arrival = Some(Arrival { parents: Some(parents), edges, relations });
        (walks, so_far, trails) = (r.equal_segments(walks.count(), beam), best.scores, followed);
    }
    unreachable!("the last hop returns")
}

/// `EXCLUDED` for each end that is its walk's own start, and else zero.
fn round_trips_excluded(Scene { r, inputs, .. }: &Scene<'_>, ends: Ids, own_starts: Ids) -> Tensor {
    let starts = inputs.entities.rows();
    let found = r.find(ends, own_starts, r.equal_segments(starts, 1), inputs.entities);
    r.gather(r.fill(starts, 1, EXCLUDED), found)
}

impl Trails {
    /// The trails of the `best` items, which take `edges`, and the walks that they continue.
    fn follow(
        &self,
        r: &Recorder<'_>,
        best: Best,
        items: Segments,
        edges: Option<Ids>,
    ) -> (Self, Ids) {
        let parents = r.gather_ids(items.owners(), best.items);
        let inherit = |ids| r.gather_ids(ids, parents);
        let hops = self.hops.iter().map(|&(edges, rows)| (inherit(edges), inherit(rows)));
        let hops =
            hops.chain(edges.map(|edges| (r.gather_ids(edges, best.items), parents))).collect();
        (Self { starts: Some(self.starts.map_or(parents, inherit)), hops }, parents)
    }
}

impl Listing {
    fn new(r: &Recorder<'_>, best: Best, ends: Ids, trails: Trails, request: Request) -> Self {
        let rows = trails.hops.iter().filter(|_| request.attention);
        Self {
            places: request.top,
            starts: r.output_ids(trails.starts.unwrap_or(best.items)),
            entities: r.output_ids(r.gather_ids(ends, best.items)),
            scores: r.output(best.scores),
            edges: trails.hops.iter().map(|&(edges, _)| r.output_ids(edges)).collect(),
            rows: rows.map(|&(_, rows)| r.output_ids(rows)).collect(),
        }
    }

    /// The `top` results from row `first` on, of a turn that has the starts `turn_starts`.
    fn read(
        &self,
        program: &Program,
        first: usize,
        top: usize,
        turn_starts: Range<u32>,
    ) -> Result<Vec<Found>> {
        let columns =
            |all: &[Ids]| all.iter().map(|&ids| program.get_ids(ids)).collect::<Result<Vec<_>>>();
        let (edges, rows) = (columns(&self.edges)?, columns(&self.rows)?);
        let (starts, entities) = (program.get_ids(self.starts)?, program.get_ids(self.entities)?);
        let scores = program.get_slice(self.scores)?;
        let found = |place: usize| Found {
            start: (starts[place] - turn_starts.start) as usize,
            edges: std::array::from_fn(|hop| edges.get(hop).map_or(NONE, |edges| edges[place])),
            entity: EntityId(entities[place]),
            score: scores[place],
            rows: std::array::from_fn(|hop| rows.get(hop).map_or(NONE, |rows| rows[place])),
        };
        let places = (first..first + top).take_while(|&place| turn_starts.contains(&starts[place]));
        if !places.clone().all(|place| scores[place].is_finite()) {
            return Err(Error::Invalid(
                "a score overflowed: the model's weights are too large".into(),
            ));
        }
        Ok(places.map(found).collect())
    }
}
