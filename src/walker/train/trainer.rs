//! Runs the steps of an epoch, with the host ahead of the device.

use std::ops::Range;

use super::example_table::{ExampleChunk, ExampleTable};
use super::objective::Objective;
use super::sampler::{EpochPlan, EpochSampler};
use super::{Progress, Rng};
use crate::compute::queue::{Batches, run_queued};
use crate::compute::{Optimizer, Program, Recorder, UpdateRule, Weights};
use crate::walker::capacities::Capacities;
use crate::walker::network::Network;
use crate::walker::{Recipe, Walker};
use crate::{Error, Result};

/// The fraction of AdamW's steps over which its learning rate rises.
const WARM_UP_FRACTION: f32 = 0.03;

/// What training keeps on the device besides the model. Dropping it frees all that.
pub(super) struct Trainer<'a> {
    walker: &'a Walker,
    network: &'a Network,
    recipe: &'a Recipe,
    sampler: &'a EpochSampler,
    /// The network's weights, followed by the optimizer's state and the examples.
    pub weights: Weights,
    pub optimizer: Optimizer,
    examples: ExampleTable,
    compiled: Option<CompiledStep>,
}

struct CompiledStep {
    capacities: Capacities,
    objective: Objective,
    program: Program,
}

impl<'a> Trainer<'a> {
    /// It changes the weights of `network`, so nothing else may use them during one of its calls.
    pub fn new(
        walker: &'a Walker,
        network: &'a Network,
        recipe: &'a Recipe,
        sampler: &'a EpochSampler,
    ) -> Result<Self> {
        let mut weights = network.parameters.weights.extended();
        let mut optimizer =
            Optimizer::new(&mut weights, &network.parameters.trained, recipe.rule, recipe.rate)?;
        optimizer.weight_decay = recipe.weight_decay;
        let examples = sampler.build_example_table(walker);
        Ok(Self { walker, network, recipe, sampler, weights, optimizer, examples, compiled: None })
    }

    /// Makes and uploads an epoch's questions, and lays out its steps.
    pub fn plan_epoch(&mut self, rng: &mut Rng) -> Result<EpochPlan> {
        let Walker { knowledge, counts, .. } = self.walker;
        let questions = (self.sampler).map_new_questions(self.walker, rng, |examples| {
            ExampleChunk::new(knowledge, counts, examples)
        });
        if self.examples.upload(&mut self.weights, &questions)? {
            self.compiled = None;
        }
        let preset = knowledge.settings.preset;
        Ok(self.sampler.plan_epoch(preset, &self.examples, self.recipe.batch_size, rng))
    }

    /// Takes the steps of `plan`, and returns the mean loss. The features then count every dialog again.
    pub fn run_epoch(
        &mut self,
        plan: &EpochPlan,
        epoch: usize,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<f64> {
        // The host's counts can choose a kernel, so they follow from this epoch alone: a resumed run
        // then has the same ones. The device's counts change no result, and only ever grow.
        let needed = plan
            .steps
            .iter()
            .fold(Capacities::default(), |needed, step| needed.max(step.indices.sizes));
        let mut capacities = self
            .compiled
            .as_ref()
            .map_or_else(Capacities::default, |compiled| compiled.capacities.without_host_counts());
        capacities.grow(needed);

        let first_step_number = self.optimizer.steps;
        let mut remaining: Range<usize> = 0..plan.steps.len();
        let mut totals = EpochTotals::default();
        while !remaining.is_empty() {
            let mut compiled =
                match self.compiled.take().filter(|compiled| compiled.capacities == capacities) {
                    Some(compiled) => compiled,
                    None => self.compile_step(capacities)?,
                };
            // An overflow has cancelled the steps that were started after it.
            self.optimizer.steps = first_step_number + remaining.start as u64;
            let mut steps = EpochSteps {
                trainer: self,
                objective: &compiled.objective,
                plan,
                epoch,
                counted_fold: None,
                totals: &mut totals,
                progress,
            };
            match run_queued(&mut compiled.program, &mut remaining, &mut steps) {
                Ok(()) => self.compiled = Some(compiled),
                Err(Error::Capacity { needed, capacity }) => {
                    capacities.grow_after_overflow(needed, capacity)
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(statistics) = &self.network.statistics {
            statistics.count_all_dialogs(&mut self.weights)?;
        }
        Ok(totals.loss / totals.example_count.max(1) as f64)
    }

    #[cfg(test)]
    pub fn get_capacities(&self) -> Capacities {
        self.compiled.as_ref().map_or_else(Capacities::default, |compiled| compiled.capacities)
    }

    fn compile_step(&self, capacities: Capacities) -> Result<CompiledStep> {
        let r = Recorder::new(&self.weights);
        let knowledge = &self.walker.knowledge;
        let objective =
            Objective::record(&r, knowledge, self.network, &self.examples, capacities, self.recipe);
        let program = r.minimize(objective.loss, &self.optimizer)?;
        Ok(CompiledStep { capacities, objective, program })
    }
}

#[derive(Default)]
struct EpochTotals {
    example_count: usize,
    loss: f64,
}

/// The steps of an epoch that go through one program.
struct EpochSteps<'a, 'b, 'c> {
    trainer: &'a mut Trainer<'b>,
    objective: &'a Objective,
    plan: &'a EpochPlan,
    epoch: usize,
    /// The fold that the features leave out once the queued steps have run, if that is known.
    counted_fold: Option<usize>,
    totals: &'a mut EpochTotals,
    progress: &'a mut (dyn FnMut(Progress<'_>) + 'c),
}

impl Batches for EpochSteps<'_, '_, '_> {
    fn start(&mut self, program: &mut Program, index: usize) -> Result<()> {
        let Trainer { recipe, sampler, optimizer, weights, .. } = self.trainer;
        let step = &self.plan.steps[index];
        if let Some(fold_input) = self.objective.fold {
            let is_new_fold = self.counted_fold.replace(step.fold) != Some(step.fold);
            fold_input.feed(program, is_new_fold.then(|| &self.plan.folds[step.fold][..]))?;
        }
        self.objective.inputs.feed(program, &step.indices)?;
        program.set_seed(step.seed);
        if matches!(recipe.rule, UpdateRule::AdamW { .. }) {
            let epoch_size = sampler.get_examples_per_epoch();
            let earlier_count = (self.epoch - 1) * epoch_size + step.earlier_example_count;
            let midpoint = earlier_count as f32 + step.indices.examples.len() as f32 / 2.0;
            let elapsed = midpoint / (sampler.epochs * epoch_size) as f32;
            let factor =
                (elapsed / WARM_UP_FRACTION).min((1.0 - elapsed) / (1.0 - WARM_UP_FRACTION));
            optimizer.rate = recipe.rate * factor.max(0.0);
        }
        optimizer.step(program, weights)
    }

    fn finish(&mut self, program: &Program, index: usize) -> Result<()> {
        let example_count = self.plan.steps[index].indices.examples.len();
        let loss: f64 =
            program.get_slice(self.objective.loss)?.iter().copied().map(f64::from).sum();
        self.totals.example_count += example_count;
        self.totals.loss += loss;
        (self.progress)(Progress::Step {
            epoch: self.epoch,
            epochs: self.trainer.sampler.epochs,
            done: self.totals.example_count,
            total: self.trainer.sampler.get_examples_per_epoch(),
            loss: loss / example_count as f64,
        });
        if loss.is_finite() { Ok(()) } else { Err(Error::Diverged { epoch: self.epoch }) }
    }
}
