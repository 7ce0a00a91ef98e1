//! Training: a softmax that sets each edge's object against random entities.

use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::negatives::NegativeSampler;
use super::{Embeddings, Settings, translate};
use crate::compute::queue::{Batches, run_queued};
use crate::compute::{
    Device, Ids, Optimizer, Program, Recorder, Tensor, UpdateRule, Weight, Weights,
};
use crate::graph::Graph;
use crate::{Error, Result};

/// About how long a stored vector is before training.
const FIRST_LENGTH: f32 = 0.3;

/// Trains on the graph's edges as they are: each teaches its object, given its subject and relation.
/// To learn subjects too, pass [`Graph::with_reverses`].
///
/// `progress` gets each epoch, counted from 1, and its mean loss.
pub fn train(
    graph: &Graph,
    settings: &Settings,
    device: &Device,
    progress: &mut dyn FnMut(usize, f32),
) -> Result<Embeddings> {
    settings.validate()?;
    if graph.edge_count() == 0 {
        return Err(Error::Invalid("a graph with no edges gives nothing to train on".into()));
    }
    let rows = graph.entities().len().max(graph.relations().len());
    if rows.saturating_mul(settings.dimensions) > i32::MAX as usize {
        let most = i32::MAX as usize / rows;
        return Err(Error::Invalid(format!("{rows} vectors can have at most {most} dimensions")));
    }
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(settings.seed);
    let mut weights = Weights::new(device);
    let mut random_rows = |rows: usize| {
        let bound = FIRST_LENGTH * (3.0 / settings.dimensions as f32).sqrt();
        let value = || rng.random_range(-bound..bound);
        weights.add(Array2::from_shape_simple_fn((rows, settings.dimensions), value).view())
    };
    let tables = [random_rows(graph.entities().len())?, random_rows(graph.relations().len())?];
    let optimizer = Optimizer::new(&mut weights, &tables, UpdateRule::ADAGRAD, settings.rate)?;
    let sampler = NegativeSampler::new(graph, settings, &mut weights)?;
    let r = Recorder::new(&weights);
    let step = Step::record(&r, tables, &sampler, settings);
    let mut program = r.minimize(step.loss, &optimizer)?;

    let edges = graph.triples().map(|(s, r, o)| [s.0, r.0, o.0]).collect();
    let mut trainer =
        Trainer { settings, weights, optimizer, step, edges, rng, epoch_loss: 0.0, progress };
    let step_count = settings.epochs * trainer.get_steps_per_epoch();
    run_queued(&mut program, &mut (0..step_count), &mut trainer)?;

    let Trainer { weights, .. } = trainer;
    let mut entities = weights.read(tables[0])?;
    for mut entity in entities.rows_mut() {
        entity /= entity.dot(&entity).sqrt().max(f32::MIN_POSITIVE);
    }
    let relations = weights.read(tables[1])?;
    // The last update comes after the last loss.
    if !entities.iter().chain(&relations).all(|value| value.is_finite()) {
        return Err(Error::Diverged { epoch: settings.epochs });
    }
    Ok(Embeddings { entities, relations })
}

/// The steps of all epochs, as one sequence of batches.
struct Trainer<'a> {
    settings: &'a Settings,
    weights: Weights,
    optimizer: Optimizer,
    step: Step,
    edges: Vec<[u32; 3]>,
    rng: Xoshiro256PlusPlus,
    epoch_loss: f64,
    progress: &'a mut dyn FnMut(usize, f32),
}

impl Trainer<'_> {
    fn get_steps_per_epoch(&self) -> usize {
        self.edges.len().div_ceil(self.settings.batch_size)
    }
}

impl Batches for Trainer<'_> {
    fn start(&mut self, program: &mut Program, index: usize) -> Result<()> {
        let Settings { batch_size, epochs, rate, decay, .. } = *self.settings;
        let edge_count = self.edges.len();
        let first_edge = index % self.get_steps_per_epoch() * batch_size;
        let batch = first_edge..edge_count.min(first_edge + batch_size);
        // An epoch's Fisher-Yates shuffle is spread over its steps, so the device never waits for it.
        for position in batch.clone() {
            self.edges.swap(position, self.rng.random_range(position..edge_count));
        }
        self.step.set_edges(program, &self.edges[batch])?;
        program.set_seed(self.rng.random());
        if decay {
            let step_count = epochs * self.get_steps_per_epoch();
            self.optimizer.rate = rate * (1.0 - index as f32 / step_count as f32);
        }
        self.optimizer.step(program, &mut self.weights)
    }

    fn finish(&mut self, program: &Program, index: usize) -> Result<()> {
        let epoch = index / self.get_steps_per_epoch() + 1;
        self.epoch_loss += f64::from(program.get_slice(self.step.loss)?.iter().sum::<f32>());
        if !self.epoch_loss.is_finite() {
            return Err(Error::Diverged { epoch });
        }
        if index + 1 == epoch * self.get_steps_per_epoch() {
            let mean_loss = std::mem::take(&mut self.epoch_loss) / self.edges.len() as f64;
            (self.progress)(epoch, mean_loss as f32);
        }
        Ok(())
    }
}

/// The forward pass of one step.
pub(super) struct Step {
    /// The subjects, relations and objects.
    edges: [Ids; 3],
    pub negatives: Ids,
    /// An output, with a row for each edge.
    pub loss: Tensor,
}

impl Step {
    pub fn record(
        r: &Recorder<'_>,
        tables: [Weight; 2],
        sampler: &NegativeSampler,
        settings: &Settings,
    ) -> Self {
        let [entity_table, relation_table] = tables.map(|table| r.weight(table));
        let batch = r.rows(settings.batch_size);
        let edges @ [subjects, relations, objects] = [(); 3].map(|()| r.input_ids(batch, 1));
        let (negatives, corrections) = sampler.record(r);
        let entities = |ids| r.normalize(r.gather(entity_table, ids));

        let target = translate(r, entities(subjects), relation_table, relations);
        let query = r.scale(target, settings.sharpness);
        let gold = r.dots((query.into(), entities(objects).into()), &[]);
        let negative_logits = if let Some(corrections) = corrections {
            // One more column has the product add the corrections.
            let query = r.concat(query, &[r.fill(batch, 1, 1.0)]);
            r.matmul_transposed(query, r.concat(entities(negatives), &[corrections]))
        } else {
            r.matmul_transposed(query, entities(negatives))
        };
        let all = r.log_sum_exp(r.concat(gold, &[r.log_sum_exp(negative_logits)]));
        Self { edges, negatives, loss: r.output(r.add(all, r.scale(gold, -1.0))) }
    }

    pub fn set_edges(&self, program: &mut Program, batch: &[[u32; 3]]) -> Result<()> {
        self.edges.into_iter().enumerate().try_for_each(|(column, input)| {
            program.set_ids(input, &batch.iter().map(|edge| edge[column]).collect::<Vec<_>>())
        })
    }
}
