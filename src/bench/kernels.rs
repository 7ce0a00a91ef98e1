//! Each kernel family alone, forward and backward, on the workload's graph and sentences.

use std::path::Path;

use ndarray::{Array2, array};
use rand::{RngExt, SeedableRng};

use super::{Rng, Workload};
use crate::Result;
use crate::compute::{
    Convergence, Device, Evidence, Ids, Program, Recorder, Segments, Tensor, WIDE_TILE, Weight,
    Weights,
};
use crate::graph::{Lists, Names};
use crate::ikg::{self, Ikg};
use crate::store::Writer;
use crate::text::words;

const WIDTH: usize = 128;
const WORD_WIDTH: usize = 300;
const NEGATIVES: usize = 20;
const SWEEPS: usize = 8;

/// One of the four fused kernel families.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// A BiLSTM from token ids, with gradients for the word vectors and both weights.
    Lstm,
    /// The log-softmax over each node's edges, with gradients for the entity and relation queries.
    RelationAttention,
    /// The hinge rank loss over 20 negatives, with the queries' gradient.
    HingeRank,
    /// Eight sweeps, with gradients for the evidence and the coupling.
    MeanField,
}

impl Family {
    /// All four.
    pub const ALL: [Self; 4] =
        [Self::Lstm, Self::RelationAttention, Self::HingeRank, Self::MeanField];

    /// The name of its job.
    pub fn name(self) -> &'static str {
        ["lstm", "relation-attention", "hinge-rank", "mean-field"][self as usize]
    }

    /// The batch size of that job.
    pub fn batch(self) -> usize {
        [64, 256, 256, 64][self as usize]
    }

    pub(super) fn unit(self) -> &'static str {
        ["sentences", "nodes", "queries", "dialogs"][self as usize]
    }
}

/// A family's program with its inputs. It differentiates half the sum of its output's squares.
pub struct Kernel {
    weights: Weights,
    program: Program,
}

/// A kernel under construction, and everything that another implementation needs to repeat it.
struct Sketch {
    weights: Weights,
    rng: Rng,
    /// Whether results are copied back whole, which a timing leaves out.
    exported: bool,
    floats: Vec<(&'static str, Array2<f32>)>,
    ids: Vec<(&'static str, Vec<u32>)>,
}

/// A recording, and what to feed it and read from it.
struct Recording<'w> {
    r: Recorder<'w>,
    ids: Vec<(Ids, Vec<u32>)>,
    segments: Option<(Segments, Vec<u32>)>,
}

type Results = Vec<(&'static str, Tensor)>;

/// Keeps a tensor's ops in the program, while only one of its values is copied back.
pub(super) fn keep(r: &Recorder<'_>, tensor: Tensor) {
    let values = r.reshape(tensor, r.rows_times(tensor.rows(), tensor.cols()), 1);
    _ = r.output(r.gather(values, r.equal_segments(r.fixed_rows(1), 1).owners()));
}

impl Kernel {
    /// Records and feeds it.
    pub fn new(family: Family, batch: usize, workload: &Workload, device: &Device) -> Result<Self> {
        let mut sketch = Sketch::new(workload, device, false);
        let (program, _) = sketch.record(family, batch, workload)?;
        Ok(Self { weights: sketch.weights, program })
    }

    /// One pass forward and one backward.
    pub fn run(&mut self) -> Result<()> {
        self.program.run(&self.weights)
    }
}

/// Stores each family's inputs, its output `out` and its gradients `d_*`, under its name.
pub(super) fn export(workload: &Workload, device: &Device, path: &Path) -> Result<()> {
    let mut sketches = Vec::new();
    for family in Family::ALL {
        let mut sketch = Sketch::new(workload, device, true);
        let (mut program, results) = sketch.record(family, family.batch(), workload)?;
        program.run(&sketch.weights)?;
        for (name, tensor) in results {
            sketch.floats.push((name, program.get(tensor)?.to_owned()));
        }
        sketches.push((family.name(), sketch));
    }
    let mut writer = Writer::new("kernels");
    for (family, Sketch { floats, ids, .. }) in &sketches {
        floats.iter().for_each(|(name, it)| _ = writer.matrix(&format!("{family}.{name}"), it));
        for (name, ids) in ids {
            writer.tensor(&format!("{family}.{name}"), &[ids.len()], ids);
        }
    }
    writer.save(path)
}

impl<'w> Recording<'w> {
    fn new(weights: &'w Weights) -> Self {
        Self { r: Recorder::new(weights), ids: Vec::new(), segments: None }
    }

    fn ids(&mut self, rows: crate::compute::Rows, ids: &[u32]) -> Ids {
        let input = self.r.input_ids(rows, ids.len() / rows.capacity());
        self.ids.push((input, ids.to_vec()));
        input
    }

    fn finish(
        self,
        out: Tensor,
        wanted: &[(&'static str, Tensor)],
        exported: bool,
    ) -> Result<(Program, Results)> {
        let r = self.r;
        let (names, wanted): (Vec<_>, Vec<_>) = wanted.iter().copied().unzip();
        let gradients = names.into_iter().zip(r.gradients(out, out, &wanted));
        let mut results: Results = gradients.chain([("out", out)]).collect();
        for (_, tensor) in &mut results {
            if exported { *tensor = r.output(*tensor) } else { keep(&r, *tensor) }
        }
        let mut program = r.compile()?;
        self.ids.iter().try_for_each(|(input, ids)| program.set_ids(*input, ids))?;
        self.segments.iter().try_for_each(|(it, offsets)| program.set_segments(*it, offsets))?;
        Ok((program, results))
    }
}

impl Sketch {
    fn new(workload: &Workload, device: &Device, exported: bool) -> Self {
        let (weights, rng) = (Weights::new(device), Rng::seed_from_u64(workload.sources.seed));
        Self { weights, rng, exported, floats: Vec::new(), ids: Vec::new() }
    }

    fn add(&mut self, name: &'static str, values: Array2<f32>) -> Result<Weight> {
        let weight = self.weights.add(values.view());
        self.floats.extend(self.exported.then_some((name, values)));
        weight
    }

    /// Rows of about unit length.
    fn random(&mut self, name: &'static str, rows: usize, cols: usize) -> Result<Weight> {
        let bound = (3.0 / cols as f32).sqrt();
        let values =
            Array2::from_shape_simple_fn((rows, cols), || self.rng.random_range(-bound..bound));
        self.add(name, values)
    }

    fn note(&mut self, name: &'static str, ids: &[u32]) {
        self.ids.extend(self.exported.then(|| (name, ids.to_vec())));
    }

    fn record(
        &mut self,
        family: Family,
        batch: usize,
        workload: &Workload,
    ) -> Result<(Program, Results)> {
        match family {
            Family::Lstm => self.lstm(batch, workload),
            Family::RelationAttention => self.relation_attention(batch, workload),
            Family::HingeRank => self.hinge_rank(batch, workload),
            Family::MeanField => self.mean_field(batch, workload),
        }
    }

    fn lstm(&mut self, batch: usize, workload: &Workload) -> Result<(Program, Results)> {
        let (mut vocabulary, mut sentences) = (Names::new(), Lists::default());
        for query in workload.queries()?.iter().cycle().take(batch) {
            sentences.push(words(&query.text).iter().map(|word| vocabulary.insert(word)));
        }
        let hidden = workload.sources.hidden_size.unwrap_or(WIDTH);
        let table = self.random("words", vocabulary.len(), WORD_WIDTH)?;
        let input = self.random("input", WORD_WIDTH, 8 * hidden)?;
        let bias = self.random("bias", 1, 8 * hidden)?;
        let recurrent = self.random("recurrent", 2 * hidden, 4 * hidden)?;
        self.note("tokens", sentences.values());
        self.note("offsets", sentences.offsets());

        let mut it = Recording::new(&self.weights);
        let segments = it.r.input_segments(it.r.rows(batch), it.r.rows(sentences.values().len()));
        it.segments = Some((segments, sentences.offsets().to_vec()));
        let tokens = it.ids(segments.items(), sentences.values());
        let r = &it.r;
        let [table, input, bias, recurrent] =
            [table, input, bias, recurrent].map(|it| r.weight(it));
        let out = r.lstm(r.linear((table, input), &[], Some(bias)), tokens, segments, recurrent);
        let wanted =
            [("d_words", table), ("d_input", input), ("d_bias", bias), ("d_recurrent", recurrent)];
        it.finish(out, &wanted, self.exported)
    }

    fn relation_attention(
        &mut self,
        batch: usize,
        workload: &Workload,
    ) -> Result<(Program, Results)> {
        let graph = workload.graph()?;
        let steps =
            workload.dialogs()?.iter().flat_map(|it| &it.turns).flat_map(|it| &it.paths).flatten();
        let nodes =
            steps.filter_map(|[subject, ..]| graph.find_entity(subject)).cycle().take(batch);
        let edges = nodes.clone().map(|node| graph.edges(node).len()).sum();
        let nodes: Vec<u32> = nodes.map(|node| node.0).collect();
        let tables = [
            self.random("entity_queries", batch, WIDTH)?,
            self.random("relation_queries", batch, WIDTH)?,
            self.random("entities", graph.entities().len(), WIDTH)?,
            self.random("relations", graph.relations().len(), WIDTH)?,
        ];
        let mut column = |name, ids| {
            self.note(name, ids);
            self.weights.add_ids(ids)
        };
        let offsets = column("offsets", graph.offsets())?;
        let targets = column("targets", graph.edge_targets())?;
        let edge_relations = column("edge_relations", graph.edge_relations())?;
        self.note("nodes", &nodes);

        let mut it = Recording::new(&self.weights);
        let nodes = it.ids(it.r.fixed_rows(batch), &nodes);
        let r = &it.r;
        let [for_entities, for_relations, entities, relations] = tables.map(|it| r.weight(it));
        let (sets, edges) = r.expand(nodes, r.id_table(offsets), edges);
        let pair = |queries: Tensor, table: Tensor, column| {
            (queries.at(sets.owners()), table.at(r.gather_ids(r.id_table(column), edges)))
        };
        let scores = r.dots(
            pair(for_entities, entities, targets),
            &[pair(for_relations, relations, edge_relations)],
        );
        let out = r.log_softmax(scores, sets);
        let wanted = [("d_entity_queries", for_entities), ("d_relation_queries", for_relations)];
        it.finish(out, &wanted, self.exported)
    }

    fn hinge_rank(&mut self, batch: usize, workload: &Workload) -> Result<(Program, Results)> {
        let count = workload.graph()?.entities().len();
        let (queries, table) =
            (self.random("queries", batch, WIDTH)?, self.random("table", count, WIDTH)?);
        let [gold, negatives] = [batch, batch * NEGATIVES].map(|ids| {
            (0..ids).map(|_| self.rng.random_range(0..count as u32)).collect::<Vec<u32>>()
        });
        self.note("gold", &gold);
        self.note("negatives", &negatives);

        let mut it = Recording::new(&self.weights);
        let rows = it.r.fixed_rows(batch);
        let (gold, negatives) = (it.ids(rows, &gold), it.ids(rows, &negatives));
        let queries = it.r.weight(queries);
        let out = it.r.hinge_rank(queries, it.r.weight(table), gold, negatives);
        it.finish(out, &[("d_queries", queries)], self.exported)
    }

    /// The export's `out` is `[tiles · nodes · lanes, 1]`, and `places` are positions in it.
    fn mean_field(&mut self, batch: usize, workload: &Workload) -> Result<(Program, Results)> {
        let ikg = Ikg::new(workload.catalog()?, &ikg::Settings::default(), &Device::cpu(1)?)?;
        let states: Vec<_> =
            workload.states(ikg.catalog())?.into_iter().cycle().take(batch).collect();
        let lanes = if batch < WIDE_TILE { 1 } else { WIDE_TILE };
        let (graph, couplings, places, strengths) = ikg.field_inputs(&states, lanes);
        let mut neighbours = Lists::default();
        for node in 0..graph.node_count() {
            neighbours.push(graph.neighbours(node).map(|(neighbour, _)| neighbour as u32));
        }
        let colours: Vec<u32> = graph.colours().map(|nodes| nodes.end as u32).collect();
        self.note("offsets", neighbours.offsets());
        self.note("neighbours", neighbours.values());
        self.note("colour_ends", &colours);
        self.note("places", &places);
        self.floats.push(("lanes", array![[lanes as f32]]));
        let column = |values: Vec<f32>| ndarray::Array1::from(values).insert_axis(ndarray::Axis(1));
        let couplings = self.add("coupling", column(couplings))?;
        let strengths = self.add("strengths", column(strengths))?;
        let tables = graph.store(&mut self.weights)?;

        let mut it = Recording::new(&self.weights);
        let places = it.ids(it.r.fixed_rows(places.len()), &places);
        let r = &it.r;
        let [couplings, strengths] = [couplings, strengths].map(|it| r.weight(it));
        let evidence =
            Evidence { lanes, tiles: r.fixed_rows(batch.div_ceil(lanes)), places, strengths };
        let convergence = Convergence { tolerance: 0.0, min_sweeps: SWEEPS, max_sweeps: SWEEPS };
        let field = r.mean_field(&tables, couplings, evidence, convergence).field;
        let out = r.reshape(field, r.rows_times(field.rows(), field.cols()), 1);
        it.finish(out, &[("d_coupling", couplings), ("d_strengths", strengths)], self.exported)
    }
}
