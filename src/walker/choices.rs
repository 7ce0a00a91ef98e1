//! What a user chooses about a training run, in the same words for every front end.

use serde::Deserialize;

use super::{Modalities, Negatives, Preset, Recipe, Settings, Walker};
use crate::corpus::{Dialog, Split};
use crate::embed;

/// Changes to a preset's [`Settings`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "cli", command(next_help_heading = "The model (defaults follow the preset)"))]
pub struct Shape {
    /// Which model (default: default)
    #[cfg_attr(feature = "cli", arg(long, value_enum))]
    pub preset: Option<Preset>,
    /// What it reads
    #[cfg_attr(feature = "cli", arg(long, value_enum, ignore_case = true))]
    pub inputs: Option<Modalities>,
    /// The longest walk, 1 to 4 (default: what covers 99% of the training paths)
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub hops: Option<usize>,
    /// The width of entity and relation vectors
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub entity_size: Option<usize>,
    /// The width of word vectors
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub word_size: Option<usize>,
    /// The units of each LSTM direction
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub hidden_size: Option<usize>,
    /// How many utterances before the last one are read
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub window: Option<usize>,
    /// How many prefixes a search extends at each hop
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub beam: Option<usize>,
    /// Learn features that hide the domain, and condition the walk on it
    #[cfg_attr(feature = "cli", arg(long))]
    pub adversarial: bool,
}

/// Changes to a preset's [`Recipe`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(
    feature = "cli",
    command(next_help_heading = "Training (defaults follow the preset and the size of the data)")
)]
pub struct Learning {
    /// Passes over the examples
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub epochs: Option<usize>,
    /// Examples in a step
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub batch_size: Option<usize>,
    /// The learning rate
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub rate: Option<f32>,
    /// Each step shrinks the weights by the rate times this
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub weight_decay: Option<f32>,
    /// The share of activations to drop
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub dropout: Option<f32>,
    /// Where a hinge loss draws its negatives
    #[cfg_attr(feature = "cli", arg(long, value_enum))]
    pub negatives: Option<Negatives>,
    /// Questions made from the names of relations, for each epoch
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub questions: Option<usize>,
    /// Passes of TransE over the graph
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub embedding_epochs: Option<usize>,
}

impl Shape {
    /// The settings. Given `embeddings` set the default of the entity size.
    pub fn settings(&self, embeddings: Option<&embed::Model>) -> Settings {
        let mut it = Settings::new(self.preset.unwrap_or(Preset::Default));
        let embedded = embeddings.map(|model| model.settings().dimensions);
        it.modalities = self.inputs.unwrap_or(it.modalities);
        it.hops = self.hops.or(it.hops);
        it.entity_size = self.entity_size.or(embedded).unwrap_or(it.entity_size);
        it.word_size = self.word_size;
        it.hidden_size = self.hidden_size.unwrap_or(it.hidden_size);
        it.window = self.window.unwrap_or(it.window);
        it.beam = self.beam.unwrap_or(it.beam);
        it.adversarial = self.adversarial;
        it
    }
}

impl Learning {
    /// The recipe.
    pub fn recipe(&self, preset: Preset, seed: u64) -> Recipe {
        let mut it = Recipe::new(preset);
        (it.epochs, it.embedding_epochs, it.seed) = (self.epochs, self.embedding_epochs, seed);
        it.batch_size = self.batch_size.unwrap_or(it.batch_size);
        it.rate = self.rate.unwrap_or(it.rate);
        it.weight_decay = self.weight_decay.unwrap_or(it.weight_decay);
        it.dropout = self.dropout.unwrap_or(it.dropout);
        it.negatives = self.negatives.unwrap_or(it.negatives);
        it.questions = self.questions.or(it.questions);
        it
    }
}

/// The dialogs of a training run.
pub struct Parts {
    /// To learn from.
    pub dialogs: Vec<Dialog>,
    /// To pick the best epoch by.
    pub validation: Vec<Dialog>,
    /// The split that made them, if any.
    pub split: Option<Split>,
}

impl Parts {
    /// Splits `dialogs` if there is a `split_seed`, or if they are those that `base` split: fine-tuning
    /// must not learn from what the first training kept for testing.
    pub fn new(
        dialogs: Vec<Dialog>,
        validation: Option<Vec<Dialog>>,
        split_seed: Option<u64>,
        base: Option<&Walker>,
    ) -> Self {
        let inherited = base.and_then(|base| base.split_of(&dialogs));
        let split = inherited.or(split_seed.map(|seed| Split::new(&dialogs, seed)));
        let [dialogs, held_out, _] = match split {
            Some(split) => split.parts(dialogs),
            None => [dialogs, Vec::new(), Vec::new()],
        };
        Self { dialogs, validation: validation.unwrap_or(held_out), split }
    }
}

impl Walker {
    /// The split that training made of these dialogs, if it made one. Only its third part is fit to test on.
    pub fn split_of(&self, dialogs: &[Dialog]) -> Option<Split> {
        self.split().filter(|split| split.is_of(dialogs))
    }
}
