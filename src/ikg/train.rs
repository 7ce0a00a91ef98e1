//! Learns a potential for each attribute from labelled dialogs.

use std::collections::BTreeMap;

use ndarray::Array2;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::batch::Batch;
use super::coupling::MIN_WEIGHT;
use super::network::Network;
use super::{Catalog, Ikg, LabelledDialog, Recognition, Settings, State, Transition, evaluate};
use crate::compute::{
    Device, EXCLUDED, Evidence, Optimizer, Program, Recorder, Tensor, UpdateRule, Weight, Weights,
};
use crate::{Error, Result};

/// The logit of an entity for each constraint that it meets at full weight.
const SHARPNESS: f64 = 8.0;
const BATCH: usize = 64;
/// The most fields in a step, which makes batches smaller on a large graph.
const MAX_BATCH_WORDS: usize = 1 << 22;

/// How to train.
#[derive(Clone, Debug)]
pub struct TrainSettings {
    /// Passes over the dialogs.
    pub epochs: usize,
    /// The first learning rate, which then falls to zero.
    pub rate: f32,
    /// Which version of each turn is tracked.
    pub input: Recognition,
    /// How it is tracked.
    pub transition: Transition,
    /// The seed of the dialogs' order.
    pub seed: u64,
}

impl Default for TrainSettings {
    fn default() -> Self {
        Self {
            epochs: 20,
            rate: 0.1,
            input: Recognition::default(),
            transition: Transition::default(),
            seed: 0,
        }
    }
}

/// What [`train`] did.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Trained {
    /// The dialogs that were used.
    pub dialogs: usize,
    /// Those without evidence, or whose goal no entity meets any part of.
    pub skipped: usize,
    /// The mean loss of each epoch.
    pub losses: Vec<f32>,
}

struct Example {
    state: State,
    /// The nodes of the entities that cover the most of the goal.
    best: Vec<usize>,
}

/// Fits each attribute's share of the coupling, and stores it in the catalog.
///
/// The loss is the cross-entropy of the entities that cover the goal best, differentiated through the fixed point.
/// No share can pass 1, so ρ never passes that of uniform weights, and the fixed point stays unique.
pub fn train(
    catalog: &mut Catalog,
    dialogs: &[LabelledDialog],
    settings: &Settings,
    training: &TrainSettings,
    device: &Device,
) -> Result<Trained> {
    let network = Network::new(catalog, Some(&vec![1.0; catalog.attribute_ids().len()]), settings)?;
    let rho = network.summary().rho;
    if rho >= 1.0 {
        return Err(Error::Invalid(format!(
            "training needs one fixed point, so rho must be below 1, not {rho:.3}"
        )));
    }
    if training.epochs == 0 || !(training.rate > 0.0 && training.rate.is_finite()) {
        return Err(Error::Invalid(
            "training needs one epoch or more, and a learning rate above 0".into(),
        ));
    }
    let mut examples = examples(catalog, &network, dialogs, training)?;
    let mut trainer = Trainer::new(catalog, &network, &examples, device)?;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(training.seed);
    let mut losses = Vec::new();
    for epoch in 0..training.epochs {
        examples.shuffle(&mut random);
        trainer.optimizer.rate = training.rate * (1.0 - epoch as f32 / training.epochs as f32);
        let loss = examples
            .chunks(trainer.batch_size)
            .map(|batch| trainer.step(batch))
            .sum::<Result<f32>>()?;
        if !loss.is_finite() {
            return Err(Error::Diverged { epoch: epoch + 1 });
        }
        losses.push(loss / examples.len() as f32);
    }
    catalog.weights = Some(trainer.shares(&examples)?);
    Ok(Trained { dialogs: examples.len(), skipped: dialogs.len() - examples.len(), losses })
}

/// Coverage at K = 1 on dialogs that were not trained on.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Validation {
    /// With the same weight for every attribute.
    pub uniform: f64,
    /// With the learned weights.
    pub learned: f64,
    /// Whether the catalog still has the learned weights.
    pub kept: bool,
}

/// Compares a catalog's learned weights with uniform ones, and goes back to those if they do better.
pub fn validate(
    catalog: &mut Catalog,
    dialogs: &[LabelledDialog],
    settings: &Settings,
    training: &TrainSettings,
    device: &Device,
) -> Result<Validation> {
    let coverage = |catalog: &Catalog| -> Result<f64> {
        let ikg = Ikg::new(catalog.clone(), settings, device)?;
        Ok(evaluate(&ikg, dialogs, training.input, training.transition)?.all.coverage[&1])
    };
    let mut plain = catalog.clone();
    plain.weights = Some(vec![1.0; catalog.attribute_ids().len()]);
    let (uniform, learned) = (coverage(&plain)?, coverage(catalog)?);
    let kept = learned >= uniform;
    if !kept {
        *catalog = plain;
    }
    Ok(Validation { uniform, learned, kept })
}

fn examples(
    catalog: &Catalog,
    network: &Network,
    dialogs: &[LabelledDialog],
    training: &TrainSettings,
) -> Result<Vec<Example>> {
    let mut examples = Vec::new();
    for dialog in dialogs {
        let state = dialog.track(catalog, training.input, training.transition, &mut Vec::new())?;
        let mut covered = BTreeMap::new();
        let holders = dialog.wanted().flat_map(|slot| catalog.holders(catalog.find(slot)));
        for &entity in holders.filter(|&&entity| network.is_candidate(entity)) {
            *covered.entry(network.entity_node(entity)).or_insert(0) += 1;
        }
        let most = covered.values().copied().max();
        if most.is_some() && network.evidence(catalog, &state).next().is_some() {
            let best =
                covered.into_iter().filter(|&(_, count)| Some(count) == most).map(|(node, _)| node);
            examples.push(Example { state, best: best.collect() });
        }
    }
    if examples.is_empty() {
        return Err(Error::Invalid(
            "no dialog has both evidence and a goal that the catalog knows".into(),
        ));
    }
    Ok(examples)
}

struct Trainer<'a> {
    catalog: &'a Catalog,
    network: &'a Network,
    weights: Weights,
    logits: Weight,
    optimizer: Optimizer,
    program: Program,
    evidence: Evidence,
    /// Added to the logits: `EXCLUDED` for all but the gold entities.
    gold: Tensor,
    loss: Tensor,
    batch_size: usize,
    batch: Batch,
    mask: Vec<f32>,
}

impl<'a> Trainer<'a> {
    fn new(
        catalog: &'a Catalog,
        network: &'a Network,
        examples: &[Example],
        device: &Device,
    ) -> Result<Self> {
        let (nodes, labels) = (network.graph.node_count(), network.shares.len());
        let batch_size = (MAX_BATCH_WORDS / nodes).clamp(1, BATCH);
        let most_items = examples
            .iter()
            .map(|it| network.evidence(catalog, &it.state).count())
            .fold(1, usize::max);
        let mut weights = Weights::new(device);
        let tables = network.graph.store(&mut weights)?;
        let logits = weights.add(Array2::zeros((labels, 1)).view())?;
        let optimizer = Optimizer::new(&mut weights, &[logits], UpdateRule::ADAMW, 0.0)?;
        let mask = |(_, node)| if network.candidates.contains(&node) { 0.0 } else { EXCLUDED };
        let candidates = weights.add(Array2::from_shape_fn((1, nodes), mask).view())?;
        let ceilings: Vec<f32> = network.couplings().map(|coupling| coupling as f32).collect();

        let r = Recorder::new(&weights);
        let evidence = Batch::record(&r, 1, batch_size, batch_size * most_items);
        let dialogs = evidence.tiles;
        let free = r.scale(r.sigmoid(r.weight(logits)), 1.0 - MIN_WEIGHT);
        let shares = r.add(free, r.fill(free.rows(), 1, MIN_WEIGHT));
        let couplings = r.mul(
            shares,
            r.constant(Array2::from_shape_fn((labels, 1), |(at, _)| ceilings[at]).view()),
        );
        let fields = r.mean_field(&tables, couplings, evidence, network.convergence).field;
        let scores = r.scale(fields, (SHARPNESS / network.coupling) as f32);
        let (gold, any) =
            (r.input(dialogs, nodes), r.matmul(r.fill(dialogs, 1, 1.0), r.weight(candidates)));
        let log_mass = |mask| r.log_sum_exp(r.add(scores, mask));
        let loss = r.output(r.add(log_mass(any), r.scale(log_mass(gold), -1.0)));
        let program = r.minimize(loss, &optimizer)?;
        let (batch, mask) = Default::default();
        Ok(Self {
            catalog,
            network,
            weights,
            logits,
            optimizer,
            program,
            evidence,
            gold,
            loss,
            batch_size,
            batch,
            mask,
        })
    }

    /// Takes one step, and returns the summed loss.
    fn step(&mut self, examples: &[Example]) -> Result<f32> {
        let states: Vec<&State> = examples.iter().map(|it| &it.state).collect();
        self.batch.fill(self.catalog, self.network, &states, 1);
        self.batch.feed(&mut self.program, self.evidence)?;
        self.mask.clear();
        self.mask.resize(examples.len() * self.gold.cols(), EXCLUDED);
        for (mask, example) in self.mask.chunks_mut(self.gold.cols()).zip(examples) {
            example.best.iter().for_each(|&node| mask[node] = 0.0);
        }
        self.program.set_slice(self.gold, &self.mask)?;
        self.optimizer.step(&mut self.program, &mut self.weights)?;
        self.program.wait()?;
        Ok(self.program.get_slice(self.loss)?.iter().sum())
    }

    /// Each attribute's share, scaled so that the largest is 1. One that no dialog speaks of keeps the
    /// full weight, since its faint gradient says nothing about its worth as a constraint.
    fn shares(&self, examples: &[Example]) -> Result<Vec<f32>> {
        let mut is_spoken = vec![false; self.network.shares.len()];
        for value in examples
            .iter()
            .flat_map(|it| it.state.constraints())
            .filter_map(|it| self.catalog.find(&it.slot))
        {
            is_spoken[self.catalog.attribute_of(value).0 as usize] =
                self.network.value_node(value).is_some();
        }
        let share = |logit: &f32| MIN_WEIGHT + (1.0 - MIN_WEIGHT) / (1.0 + (-logit).exp());
        let logits = self.weights.read(self.logits)?;
        let shares: Vec<_> = logits
            .iter()
            .zip(is_spoken)
            .map(|(logit, spoken)| spoken.then(|| share(logit)))
            .collect();
        let largest = shares.iter().flatten().copied().fold(MIN_WEIGHT, f32::max);
        Ok(shares
            .into_iter()
            .map(|share| share.map_or(1.0, |share| (share / largest).clamp(MIN_WEIGHT, 1.0)))
            .collect())
    }
}
