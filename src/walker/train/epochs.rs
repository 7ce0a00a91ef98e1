//! The loop over epochs: validation, the best weights so far, and the checkpoint.

use std::time::{Duration, Instant};

use super::checkpoint::Checkpoint;
use super::sampler::EpochSampler;
use super::trainer::Trainer;
use super::{Progress, Stream, Training};
use crate::walker::evaluation::RecallScorer;
use crate::walker::examples::Example;
use crate::walker::network::{Values, read_values, write_values};
use crate::walker::searcher::Searcher;
use crate::walker::{Scorer, Walker};
use crate::{Error, Result};

/// A checkpoint is due after one second of training for each whole multiple of this size. An epoch on a
/// GPU can be shorter than writing one.
const CHECKPOINT_BYTES_PER_SECOND: usize = 16 << 20;

impl Training<'_> {
    /// Trains from where `checkpoint` stands, and leaves the best epoch's weights in the model.
    pub(super) fn run_epochs(
        &self,
        walker: &mut Walker,
        sampler: &EpochSampler,
        valid: &[Example],
        mut checkpoint: Checkpoint,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<()> {
        let Scorer::Network(network) = &walker.scorer else { return Ok(()) };
        if sampler.epochs == 0 {
            return Ok(());
        }
        let mut trainer = Trainer::new(walker, network, &self.recipe, sampler)?;
        trainer.optimizer.steps = checkpoint.position.steps;
        let state = trainer.optimizer.state().enumerate();
        let state: Vec<_> = state.map(|(index, weight)| (index.to_string(), weight)).collect();
        let trained = network.parameters.trained_by_name();
        write_values(&mut trainer.weights, &state, &checkpoint.optimizer)?;
        let mut recall_scorer = RecallScorer::new(Searcher::for_training);
        let mut checkpoint_due = Instant::now();

        for epoch in checkpoint.position.epochs + 1..=sampler.epochs {
            let plan = trainer.plan_epoch(&mut self.rng(Stream::Epoch(epoch)))?;
            let loss = trainer.run_epoch(&plan, epoch, progress)?;
            let recall = (!valid.is_empty())
                .then(|| recall_scorer.score(walker, valid, None))
                .transpose()?;
            let current = read_values(&trainer.weights, &trained)?;
            if !is_finite(&current) {
                return Err(Error::Diverged { epoch });
            }
            let position = &mut checkpoint.position;
            let score =
                recall.as_ref().map_or(0.0, |recall| recall.merit(walker.settings().preset));
            let best = position.best.is_none_or(|(_, best)| score >= f64::from_bits(best));
            if best {
                position.best = Some((epoch, score.to_bits()));
                checkpoint.best = current.clone();
            }
            position.epochs = epoch;
            position.steps = trainer.optimizer.steps;
            let is_due = epoch < sampler.epochs && Instant::now() >= checkpoint_due;
            if let Some(path) = self.checkpoint.filter(|_| is_due) {
                // The frozen weights are read only once.
                if checkpoint.weights.is_empty() {
                    checkpoint.weights = network.parameters.values()?;
                }
                checkpoint.weights.extend(current);
                checkpoint.optimizer = read_values(&trainer.weights, &state)?;
                checkpoint.save(path)?;
                checkpoint_due = Instant::now() + get_checkpoint_interval(&checkpoint);
            }
            let recall = recall.as_ref();
            progress(Progress::Epoch { epoch, epochs: sampler.epochs, loss, recall, best });
        }
        write_values(&mut trainer.weights, &trained, &checkpoint.best)
    }
}

fn get_checkpoint_interval(checkpoint: &Checkpoint) -> Duration {
    let groups = [&checkpoint.weights, &checkpoint.optimizer, &checkpoint.best];
    let value_count: usize =
        groups.into_iter().flat_map(Values::values).map(|matrix| matrix.len()).sum();
    Duration::from_secs((value_count * size_of::<f32>() / CHECKPOINT_BYTES_PER_SECOND) as u64)
}

fn is_finite(values: &Values) -> bool {
    // With no early exit, the loop is vectorized.
    values.values().all(|matrix| matrix.fold(true, |all, value| all & value.is_finite()))
}
