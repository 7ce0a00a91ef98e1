//! What the baselines in `benches/frameworks` read: turns as numbers, and our results on them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use ndarray::{Array2, Axis, s};

use super::example_table::{ExampleChunk, ExampleTable};
use super::objective::Objective;
use crate::compute::{NONE, Optimizer, Recorder, UpdateRule, Weights};
use crate::corpus::Dialog;
use crate::graph::Lists;
use crate::store::Writer;
use crate::walker::batch::Batch;
use crate::walker::capacities::Capacities;
use crate::walker::evaluation::REQUEST;
use crate::walker::examples::{Example, Skipped};
use crate::walker::features::{FeatureTables, TermInputs};
use crate::walker::network::Network;
use crate::walker::search::{Found, Ranking};
use crate::walker::searcher::{SearchJob, SearchResult, Searcher};
use crate::walker::turn::Turn;
use crate::walker::{Recipe, Scorer, Walker};
use crate::{Error, Result};

/// The examples whose loss and gradients are written.
const CHECKED: usize = 32;
/// The turns whose context features one run computes.
const CONTEXT_BATCH_SIZE: usize = 64;

/// Columns by name. The baselines know their widths.
#[derive(Default)]
struct Columns {
    ids: Vec<(String, Vec<u32>)>,
    values: Vec<(String, Vec<f32>)>,
    matrices: Vec<(String, Array2<f32>)>,
}

impl Columns {
    fn add_ids(&mut self, name: String, ids: &[u32]) {
        self.ids.push((name, ids.to_vec()));
    }

    fn add_lists(&mut self, name: String, lists: &Lists) {
        self.add_ids(format!("{name}.offsets"), lists.offsets());
        self.add_ids(format!("{name}.values"), lists.values());
    }
}

impl Walker {
    /// Writes a safetensors file for a build of this model in another framework: the examples of
    /// `training` with their negatives and the gradients of the first few, and those of `searched`
    /// with their rankings. No weight changes.
    pub fn export(
        &mut self,
        training: &[Dialog],
        searched: &[Dialog],
        seed: u64,
        path: &Path,
    ) -> Result<()> {
        let Scorer::Network(network) = &self.scorer else {
            return Err(Error::Invalid("the counting baseline has no network to export".into()));
        };
        let read_examples =
            |dialogs| self.knowledge.scorable(dialogs, &mut Skipped::default(), &self.device);
        let mut exporter = Exporter { walker: self, network, columns: Columns::default() };
        let mut examples = read_examples(training)?;
        examples.retain(|example| example.path.len() <= self.settings().hops());
        exporter.add_turns(
            "train",
            &Vec::from_iter(examples.iter().map(|example| example.turn.clone())),
        )?;
        exporter.add_training(&examples, seed as u32)?;

        let given: Vec<Turn> =
            read_examples(searched)?.into_iter().map(|example| example.turn).collect();
        let linked: Vec<Turn> = given.iter().map(|turn| self.relink(turn)).collect();
        for (name, turns) in [("given", given), ("linked", linked)] {
            exporter.add_turns(name, &turns)?;
            exporter.add_rankings(name, &turns)?;
        }
        if let Some(statistics) = &network.statistics {
            exporter.add_feature_tables(statistics.tables)?;
        }

        let columns = exporter.columns;
        let mut writer = Writer::new("walker-export");
        columns.ids.iter().for_each(|(name, ids)| _ = writer.tensor(name, &[ids.len()], ids));
        columns
            .values
            .iter()
            .for_each(|(name, values)| _ = writer.tensor(name, &[values.len()], values));
        columns.matrices.iter().for_each(|(name, matrix)| _ = writer.matrix(name, matrix));
        writer.json("top", &REQUEST.top).save(path)
    }
}

struct Exporter<'a> {
    walker: &'a Walker,
    network: &'a Network,
    columns: Columns,
}

impl Exporter<'_> {
    fn build_batch(&self, turns: &[Turn]) -> Batch {
        let Walker { knowledge, counts, .. } = self.walker;
        let mut batch = Batch::default();
        turns.iter().for_each(|turn| batch.push(knowledge, counts.view_without(None), turn));
        batch
    }

    fn add_turns(&mut self, name: &str, turns: &[Turn]) -> Result<()> {
        let mut context_entities = Lists::default();
        let mut context_values = Vec::new();
        for turns in turns.chunks(CONTEXT_BATCH_SIZE) {
            for features in self.compute_context_features(&self.build_batch(turns))? {
                context_entities.push(features.keys().copied());
                context_values.extend(features.into_values().flatten());
            }
        }
        let batch = self.build_batch(turns);
        let columns = &mut self.columns;
        columns.add_lists(format!("{name}.starts"), &batch.starts);
        columns.add_lists(format!("{name}.history"), &batch.history);
        columns.add_lists(format!("{name}.sentences"), &batch.sentences);
        columns.add_lists(format!("{name}.marked"), &context_entities);
        columns.add_ids(format!("{name}.cues"), &batch.cues);
        columns.add_ids(format!("{name}.last"), &batch.last);
        columns.values.push((format!("{name}.priors"), batch.priors));
        columns.values.push((format!("{name}.marks"), context_values));
        Ok(())
    }

    /// For each start: the entities that have a context feature, with their features.
    fn compute_context_features(&self, batch: &Batch) -> Result<Vec<BTreeMap<u32, Vec<f32>>>> {
        let mut features = vec![BTreeMap::new(); batch.priors.len()];
        let Some(statistics) = &self.network.statistics else { return Ok(features) };
        let weights = &self.network.parameters.weights;
        run_with_capacities(batch.get_sizes(), |capacities| {
            let r = Recorder::new(weights);
            let terms = TermInputs::new(&r, r.rows(capacities.starts), capacities.terms);
            let context = statistics.record_context(&r, terms, &capacities);
            let starts = r.nest(context.summands.segments, context.summands.lists).owners();
            let entities = context.summands.keys;
            let rows = context.find_rows(&r, entities, starts);
            let outputs = [starts, entities, rows].map(|ids| r.output_ids(ids));
            let values = r.output(context.values);
            let mut program = r.compile()?;
            terms.feed(&mut program, &batch.terms)?;
            program.run(weights)?;

            let [starts, entities, rows] = outputs.map(|ids| program.get_ids(ids));
            let values = program.get(values)?;
            for ((&start, &entity), &row) in starts?.iter().zip(entities?).zip(rows?) {
                features[start as usize]
                    .entry(entity)
                    .or_insert_with(|| values.row(row as usize).to_vec());
            }
            Ok(())
        })?;
        Ok(features)
    }

    fn add_feature_tables(&mut self, tables: FeatureTables) -> Result<()> {
        let weights = &self.network.parameters.weights;
        let edge_rows = weights.read_ids(tables.edge_rows)?;
        let edge_rows: Vec<usize> = edge_rows.into_iter().map(|row| row as usize).collect();
        let edges = weights.read(tables.edges)?.select(Axis(0), &edge_rows);
        let entities = weights.read(tables.entities)?.slice(s![..-1, ..]).to_owned();
        self.columns
            .matrices
            .extend([("features.edges".into(), edges), ("features.entities".into(), entities)]);
        Ok(())
    }

    fn add_rankings(&mut self, name: &str, turns: &[Turn]) -> Result<()> {
        let mut job = RankingJob { turns, rankings: Vec::new() };
        Searcher::default().search(
            self.walker,
            &mut job,
            0..turns.len(),
            REQUEST,
            Capacities::default(),
        )?;
        let entities: Vec<&[Found]> =
            job.rankings.iter().map(|ranking| &ranking.entities[..]).collect();
        let paths: Vec<&[Found]> = job.rankings.iter().map(|ranking| &ranking.paths[..]).collect();
        for (part, lists) in [("entities", entities), ("paths", paths)] {
            let results =
                || lists.iter().flat_map(|list| (0..REQUEST.top).map(|rank| list.get(rank)));
            let ends = results().map(|found| found.map_or(NONE, |found| found.entity.0));
            let scores = results().map(|found| found.map_or(0.0, |found| found.score));
            self.columns.ids.push((format!("{name}.best_{part}.ends"), ends.collect()));
            self.columns.values.push((format!("{name}.best_{part}.scores"), scores.collect()));
        }
        Ok(())
    }

    fn add_training(&mut self, examples: &[Example], seed: u32) -> Result<()> {
        let Walker { knowledge, counts, .. } = self.walker;
        let chunk =
            ExampleChunk::new(knowledge, counts, examples.iter().map(|example| (example, None)));
        let mut table = ExampleTable::new(knowledge, &[chunk]);
        let mut weights = self.network.parameters.weights.extended();
        table.upload(&mut weights, &[])?;
        let recipe = Recipe { dropout: 0.0, ..Recipe::new(knowledge.settings.preset) };
        let indices: Vec<u32> = (0..examples.len() as u32).collect();
        self.add_labels(&weights, &table, &indices, &recipe, seed)?;
        self.add_gradients(
            &mut weights,
            &table,
            &indices[..indices.len().min(CHECKED)],
            &recipe,
            seed,
        )
    }

    /// A step on the first examples draws these same negatives, since a draw depends only on the seed,
    /// the order of the sampling ops and its position.
    fn add_labels(
        &mut self,
        weights: &Weights,
        table: &ExampleTable,
        indices: &[u32],
        recipe: &Recipe,
        seed: u32,
    ) -> Result<()> {
        let r = Recorder::new(weights);
        let labels = table.record_labels(&r, r.constant_ids(indices, 1));
        let mut outputs = Vec::new();
        for (hop, gold) in labels.hops.iter().enumerate() {
            let negatives = gold.sample_negatives(&r, &self.network.tables, recipe.negatives);
            outputs.extend([
                (format!("train.hop{hop}.edges"), gold.edges),
                (format!("train.hop{hop}.wrong_entities"), negatives.entities),
                (format!("train.hop{hop}.wrong_relations"), negatives.relations),
            ]);
            outputs.extend(
                (hop + 1 == labels.hops.len()).then(|| ("train.wrong_ends".into(), negatives.ends)),
            );
        }
        outputs.iter_mut().for_each(|(_, ids)| *ids = r.output_ids(*ids));
        let mut program = r.compile()?;
        program.set_seed(seed);
        program.run(weights)?;
        for (name, ids) in outputs {
            self.columns.add_ids(name, program.get_ids(ids)?);
        }
        Ok(())
    }

    /// Takes a real training step, with a learning rate of zero.
    fn add_gradients(
        &mut self,
        weights: &mut Weights,
        table: &ExampleTable,
        indices: &[u32],
        recipe: &Recipe,
        seed: u32,
    ) -> Result<()> {
        let (names, trained): (Vec<_>, Vec<_>) =
            self.network.parameters.trained_by_name().into_iter().unzip();
        // With β₁ = 0 the momentum is the gradient.
        let rule = UpdateRule::AdamW { beta1: 0.0, beta2: 0.0, epsilon: 1.0 };
        let mut optimizer = Optimizer::new(weights, &trained, rule, 0.0)?;
        let step = table.index_step(indices);
        run_with_capacities(step.sizes, |capacities| {
            let r = Recorder::new(weights);
            let objective = Objective::record(
                &r,
                &self.walker.knowledge,
                self.network,
                table,
                capacities,
                recipe,
            );
            let mut program = r.minimize(objective.loss, &optimizer)?;
            objective.inputs.feed(&mut program, &step)?;
            program.set_seed(seed);
            optimizer.step(&mut program, weights)?;
            program.wait()?;
            self.columns.values.push(("loss".into(), program.get_slice(objective.loss)?.to_vec()));
            Ok(())
        })?;
        for (name, momentum) in names.iter().zip(optimizer.state().skip(1).step_by(2)) {
            self.columns.matrices.push((format!("gradients.{name}"), weights.read(momentum)?));
        }
        Ok(())
    }
}

/// Calls `run` with capacities that hold `sizes`, and again with larger ones while it overflows.
fn run_with_capacities(
    sizes: Capacities,
    mut run: impl FnMut(Capacities) -> Result<()>,
) -> Result<()> {
    let mut capacities = Capacities::default();
    capacities.grow(sizes);
    loop {
        match run(capacities) {
            Err(Error::Capacity { needed, capacity }) => {
                capacities.grow_after_overflow(needed, capacity)
            }
            result => return result,
        }
    }
}

struct RankingJob<'a> {
    turns: &'a [Turn],
    rankings: Vec<Ranking>,
}

impl SearchJob for RankingJob<'_> {
    fn prepare(&mut self, indices: Range<usize>) -> Vec<Result<Turn>> {
        self.turns[indices].iter().cloned().map(Ok).collect()
    }

    fn finish(&mut self, _: usize, result: Result<SearchResult<'_>>) {
        self.rankings.extend(result.map(|result| result.ranking));
    }
}
