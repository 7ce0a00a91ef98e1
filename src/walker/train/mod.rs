//! Training a Walker.

mod checkpoint;
mod epochs;
mod example_table;
mod export;
mod identity;
mod labels;
mod migration;
mod objective;
mod prepare;
mod questions;
mod resident_column;
mod sampler;
mod starts;
#[cfg(test)]
mod tests;
mod trainer;
mod vocabulary;

use std::path::Path;

use rand::SeedableRng;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::examples::{Example, Skipped};
use super::held_out::hash_dialog;
use super::network::ENTITIES;
use super::{Alias, Modalities, Preset, Recall, Recipe, Settings, Walker};
use crate::compute::Device;
use crate::corpus::{Dialog, Split};
use crate::embed;
use crate::graph::Graph;
use crate::store::OutputLock;
use crate::{Error, Result};
use checkpoint::Checkpoint;
use questions::Questions;
use sampler::EpochSampler;
use starts::Choice;

type Rng = rand_xoshiro::Xoshiro256PlusPlus;

/// Each use of chance has its own stream, so that a resumed run draws what the first would have.
#[derive(Clone, Copy, Debug)]
enum Stream {
    Stop,
    Starts,
    Epoch(usize),
}

/// A training run: its data and its settings.
#[non_exhaustive]
pub struct Training<'a> {
    /// The graph to walk. The reverse of each edge is added.
    pub graph: &'a Graph,
    /// What to learn from. With none, the default model learns from the names of relations alone.
    pub dialogs: &'a [Dialog],
    /// The epoch that does best on these is kept. With none, the last is.
    pub validation: &'a [Dialog],
    /// The model to train, unless there is a `base`.
    pub settings: Settings,
    /// How to train it.
    pub recipe: Recipe,
    /// A model to fine-tune. It brings its own settings, vectors and counts.
    pub base: Option<&'a Walker>,
    /// Vectors for every entity and relation of the graph, in place of training TransE.
    pub embeddings: Option<&'a embed::Model>,
    /// A GloVe, word2vec or fastText text file to start the word vectors from.
    pub word_vectors: Option<&'a Path>,
    /// More names for the linker.
    pub aliases: &'a [Alias],
    /// The split that the dialogs came from, for the model to remember.
    pub split: Option<Split>,
    /// A file that holds the run after each epoch. If it holds this same run, training resumes there.
    /// If it holds another, that is an error. Remove it once the model is saved.
    pub checkpoint: Option<&'a Path>,
    /// Where the model will be saved. If that file exists, the checkpoint gets its mode and owner.
    pub model_path: Option<&'a Path>,
}

/// News from a training run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// The training or the validation dialogs have been read.
    Read {
        /// `training` or `validation`.
        part: &'static str,
        /// The turns that can be used.
        examples: usize,
        /// The paths that cannot.
        skipped: &'a Skipped,
    },
    /// The word vectors have been read.
    WordVectors {
        /// Their file.
        path: &'a std::path::Path,
        /// How it was read.
        report: &'a crate::graph::ReadReport,
    },
    /// The run takes up its checkpoint, which holds this many epochs.
    Resumed(usize),
    /// TransE has finished an epoch.
    Embedding {
        /// Counted from 1.
        epoch: usize,
        /// How many there will be.
        epochs: usize,
    },
    /// A step has finished.
    Step {
        /// Counted from 1.
        epoch: usize,
        /// How many there will be.
        epochs: usize,
        /// The examples of this epoch so far.
        done: usize,
        /// The examples in an epoch.
        total: usize,
        /// The mean loss of the step's examples.
        loss: f64,
    },
    /// An epoch has finished, and is in the checkpoint.
    Epoch {
        /// Counted from 1.
        epoch: usize,
        /// How many there will be.
        epochs: usize,
        /// The mean loss of its examples.
        loss: f64,
        /// On the validation dialogs, from the gold start.
        recall: Option<&'a Recall>,
        /// Whether it is the one to keep, so far.
        best: bool,
    },
}

/// A run before its first step.
struct Prepared {
    walker: Walker,
    sampler: EpochSampler,
    valid: Vec<Example>,
    checkpoint: Checkpoint,
}

impl<'a> Training<'a> {
    /// The default model on a graph, with no dialogs yet.
    pub fn new(graph: &'a Graph) -> Self {
        Self::of(Preset::Default, graph)
    }

    /// A preset, with its own settings and recipe.
    pub fn of(preset: Preset, graph: &'a Graph) -> Self {
        Self {
            graph,
            dialogs: &[],
            validation: &[],
            settings: Settings::new(preset),
            recipe: Recipe::new(preset),
            base: None,
            embeddings: None,
            word_vectors: None,
            aliases: &[],
            split: None,
            checkpoint: None,
            model_path: None,
        }
    }

    /// Trains. The same data, settings, device and thread count give the same model.
    pub fn run(&self, device: &Device, progress: &mut dyn FnMut(Progress<'_>)) -> Result<Walker> {
        let _lock = self.checkpoint.map(OutputLock::acquire).transpose()?;
        let Prepared { mut walker, sampler, valid, checkpoint } = self.prepare(device, progress)?;
        self.fit_starts(&mut walker, &sampler)?;
        self.run_epochs(&mut walker, &sampler, &valid, checkpoint, progress)?;
        Ok(walker)
    }

    fn prepare(&self, device: &Device, progress: &mut dyn FnMut(Progress<'_>)) -> Result<Prepared> {
        self.settings.validate()?;
        self.recipe.validate()?;
        if self.graph.edge_count() == 0 {
            return Err(Error::Invalid("the graph has no edges to walk".into()));
        }
        let (mut knowledge, mut values) = self.foundation(device)?;
        let listens = knowledge.settings.modalities >= Modalities::Sentence;
        let questions =
            (listens && self.recipe.questions != Some(0)).then(|| Questions::new(&knowledge));
        let dialog_hashes = device.par_map(self.dialogs, 64, hash_dialog);
        self.learn_words(
            &mut knowledge,
            &mut values,
            questions.as_ref(),
            &dialog_hashes,
            progress,
        )?;
        // A split's validation part shares a file with the test part, and must not be mistaken for it.
        let split_validation = self.validation.iter().filter(|_| self.split.is_some());
        knowledge.trained_dialogs.extend(split_validation.map(hash_dialog).chain(dialog_hashes));
        let mut skipped = Skipped::default();
        let corpus = self.read_dialogs(&mut knowledge, &mut skipped, device)?;
        let examples = corpus.examples.len();
        if examples == 0 && (questions.is_none() || knowledge.settings.preset == Preset::ExtEd) {
            return Err(Error::Invalid(
                "with no dialogs, only a model that reads questions can be trained".into(),
            ));
        }
        progress(Progress::Read { part: "training", examples, skipped: &skipped });
        let mut skipped = Skipped::default();
        let mut valid = Vec::new();
        if !self.validation.is_empty() {
            valid = knowledge.scorable(self.validation, &mut skipped, device)?;
            progress(Progress::Read {
                part: "validation",
                examples: valid.len(),
                skipped: &skipped,
            });
        }

        let fitting =
            (2 * examples / 5).max(5 * knowledge.graph.relations().len()).clamp(1000, 20_000);
        let questions_per_epoch =
            questions.as_ref().map_or(0, |_| self.recipe.questions.unwrap_or(fitting));
        let enough = if knowledge.settings.preset == Preset::Default { 120_000 } else { 60_000 };
        let epochs =
            self.recipe.epochs.unwrap_or((enough / (examples + questions_per_epoch)).clamp(3, 30));
        let sampler = EpochSampler { corpus, questions, questions_per_epoch, epochs };

        let (mut checkpoint, word_rows) =
            self.open_checkpoint(&knowledge, &values, sampler.questions.as_ref())?;
        checkpoint.model_path = self.model_path.map(Path::to_owned);
        if checkpoint.position.epochs > 0 {
            values = std::mem::take(&mut checkpoint.weights);
            progress(Progress::Resumed(checkpoint.position.epochs));
        }
        if !values.contains_key(ENTITIES) && knowledge.settings.preset != Preset::Counting {
            values.append(&mut self.embed(&knowledge, device, progress)?);
        }
        let walker = Walker::assemble(knowledge, values, Some(self.recipe.seed), device)?;
        if let Some(word_rows) = word_rows {
            word_rows.remap_optimizer_state(&mut checkpoint, &walker);
        }
        Ok(Prepared { walker, sampler, valid, checkpoint })
    }

    fn rng(&self, stream: Stream) -> Rng {
        let stream = match stream {
            Stream::Stop => 0,
            Stream::Starts => 1,
            Stream::Epoch(epoch) => 1 + epoch as u64,
        };
        Rng::seed_from_u64(xxh3_64_with_seed(&stream.to_le_bytes(), self.recipe.seed))
    }

    fn fit_starts(&self, walker: &mut Walker, sampler: &EpochSampler) -> Result<()> {
        let mut rng = self.rng(Stream::Starts);
        let Walker { knowledge, counts, .. } = &*walker;
        let list_choices = |examples: &mut dyn Iterator<Item = (&Example, Option<usize>)>| {
            let create_choice =
                |(example, dialog)| Choice::new(knowledge, counts.view_without(dialog), example);
            examples.filter_map(create_choice).collect::<Vec<_>>()
        };
        let mut chunks = sampler.map_corpus(walker, list_choices);
        chunks.extend(sampler.map_new_questions(walker, &mut rng, list_choices));
        let choices = chunks.into_iter().flatten().collect();
        starts::fit(&mut walker.knowledge.findings.start_weights, choices, &walker.device, &mut rng)
    }
}
