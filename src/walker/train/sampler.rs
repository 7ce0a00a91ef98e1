//! What an epoch trains on: new questions, and a new order and new folds of the dialogs.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::Rng;
use super::example_table::{ExampleChunk, ExampleTable, StepIndices};
use super::prepare::Corpus;
use super::questions::Questions;
use crate::walker::examples::Example;
use crate::walker::{Preset, Walker};

/// The default model goes through the dialogs in this many parts, each with the counts of all the others.
const FOLD_COUNT: usize = 12;
/// The questions, or the dialogs, that a thread takes at a time. No result depends on the thread count.
const CHUNK_LEN: usize = 128;
/// Tries at each question, of which some fail.
const MAX_QUESTION_ATTEMPTS: usize = 16;

/// What the epochs draw on.
pub(super) struct EpochSampler {
    pub corpus: Corpus,
    pub questions: Option<Questions>,
    pub questions_per_epoch: usize,
    pub epochs: usize,
}

/// The steps of one epoch.
pub(super) struct EpochPlan {
    /// By fold: the dialogs that its steps learn from, and so leave out of the counts.
    pub folds: Vec<Vec<usize>>,
    pub steps: Vec<PlannedStep>,
}

pub(super) struct PlannedStep {
    pub indices: StepIndices,
    pub fold: usize,
    /// Of its dropout masks and its negatives.
    pub seed: u32,
    /// The examples of the epoch's earlier steps.
    pub earlier_example_count: usize,
}

impl EpochSampler {
    pub fn get_examples_per_epoch(&self) -> usize {
        self.corpus.examples.len() + self.questions_per_epoch
    }

    /// The results of `convert` on chunks of the corpus, in order. Each example comes with its dialog.
    pub fn map_corpus<T: Send>(
        &self,
        walker: &Walker,
        convert: impl Fn(&mut dyn Iterator<Item = (&Example, Option<usize>)>) -> T + Sync,
    ) -> Vec<T> {
        let chunks: Vec<_> = self.corpus.dialogs.chunks(CHUNK_LEN).collect();
        walker.device.par_map(&chunks, 1, |dialogs| {
            convert(&mut dialogs.iter().flat_map(|(dialog, examples)| {
                self.corpus.examples[examples.clone()]
                    .iter()
                    .map(|example| (example, Some(*dialog)))
            }))
        })
    }

    /// The same on one epoch's worth of new questions, which have no dialog.
    pub fn map_new_questions<T: Send>(
        &self,
        walker: &Walker,
        rng: &mut Rng,
        convert: impl Fn(&mut dyn Iterator<Item = (&Example, Option<usize>)>) -> T + Sync,
    ) -> Vec<T> {
        let Some(questions) = &self.questions else { return Vec::new() };
        let chunks: Vec<(usize, u64)> = (0..self.questions_per_epoch)
            .step_by(CHUNK_LEN)
            .map(|first| (CHUNK_LEN.min(self.questions_per_epoch - first), rng.random()))
            .collect();
        walker.device.par_map(&chunks, 1, |&(count, seed)| {
            let mut rng = Rng::seed_from_u64(seed);
            let attempts = (0..MAX_QUESTION_ATTEMPTS * count).filter_map(|_| {
                questions.make(&walker.knowledge, &walker.counts, &self.corpus.examples, &mut rng)
            });
            let examples: Vec<Example> = attempts.take(count).collect();
            convert(&mut examples.iter().map(|example| (example, None)))
        })
    }

    pub fn build_example_table(&self, walker: &Walker) -> ExampleTable {
        let Walker { knowledge, counts, .. } = walker;
        let chunks =
            self.map_corpus(walker, |examples| ExampleChunk::new(knowledge, counts, examples));
        ExampleTable::new(knowledge, &chunks)
    }

    /// Shuffles the examples of `table`, which has this epoch's questions, and cuts them into steps.
    pub fn plan_epoch(
        &self,
        preset: Preset,
        table: &ExampleTable,
        max_batch_size: usize,
        rng: &mut Rng,
    ) -> EpochPlan {
        let mut dialogs: Vec<_> = self.corpus.dialogs.iter().collect();
        dialogs.shuffle(rng);
        let questions = table.get_question_indices();
        let fold_count =
            if preset == Preset::Default { dialogs.len().clamp(1, FOLD_COUNT) } else { 1 };
        let mut plan = EpochPlan { folds: Vec::new(), steps: Vec::new() };
        let mut earlier_example_count = 0;
        for fold in 0..fold_count {
            let get_part =
                |total: usize| fold * total / fold_count..(fold + 1) * total / fold_count;
            let dialogs = &dialogs[get_part(dialogs.len())];
            plan.folds.push(dialogs.iter().map(|(dialog, _)| *dialog).collect());

            // A dialog's examples stay together, since they share their sentences.
            let mut groups: Vec<_> = dialogs.iter().map(|(_, examples)| examples.clone()).collect();
            let fold_questions =
                get_part(questions.len()).map(|index| questions.start as usize + index);
            groups.extend(fold_questions.map(|question| question..question + 1));
            groups.shuffle(rng);
            let examples: Vec<u32> =
                groups.into_iter().flatten().map(|index| index as u32).collect();

            // Batches are of about equal size, so that no step is taken on a stray few examples.
            let step_count = examples.len().div_ceil(max_batch_size).max(1);
            for batch in examples.chunks(examples.len().div_ceil(step_count).max(1)) {
                let indices = table.index_step(batch);
                plan.steps.push(PlannedStep {
                    indices,
                    fold,
                    seed: rng.random(),
                    earlier_example_count,
                });
                earlier_example_count += batch.len();
            }
        }
        plan
    }
}
