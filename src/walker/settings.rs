//! What a Walker is, and how it is trained.

use serde::{Deserialize, Serialize};

use crate::compute::UpdateRule;
use crate::text::vectors::MAX_WIDTH;
use crate::{Error, Result};

/// The most hops that a walk can take.
pub const MAX_HOPS: usize = 4;
/// The most answers that a query can ask for, and the widest beam.
pub const MAX_TOP: usize = 1000;

/// The models that a Walker can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// A softmax over real edges, guided by the text and by training counts
    Default,
    /// The DialKG Walker as Moon et al. (2019) describe it
    Paper,
    /// Baseline: a sequence decoder with a zero-shot output layer
    Seq2seq,
    /// Baseline: ranks the facts one hop from the start
    TriLstm,
    /// Baseline: a softmax over the entities seen in training, with no walk
    ExtEd,
    /// Baseline: follows training counts, and reads no text
    Counting,
}

/// The inputs that a model reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Modalities {
    /// The start entities
    #[cfg_attr(feature = "cli", value(name = "E"))]
    #[serde(rename = "E")]
    Entities,
    /// Those and the last utterance
    #[cfg_attr(feature = "cli", value(name = "E+S"))]
    #[serde(rename = "E+S")]
    Sentence,
    /// Those and the utterances before it
    #[cfg_attr(feature = "cli", value(name = "E+S+D"))]
    #[serde(rename = "E+S+D")]
    Dialog,
}

/// The shape of a model. Its file stores them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// Which model.
    pub preset: Preset,
    /// What it reads.
    pub modalities: Modalities,
    /// The width of entity and relation vectors, and of the decoder's state.
    pub entity_size: usize,
    /// The width of word vectors. `None` takes that of the given vectors, or else the preset's.
    pub word_size: Option<usize>,
    /// The units of each LSTM direction.
    pub hidden_size: usize,
    /// How many utterances before the last one are read.
    pub window: usize,
    /// The longest walk. `None` takes the length that covers 99% of the training paths.
    pub hops: Option<usize>,
    /// How many prefixes a search extends at each hop.
    pub beam: usize,
    /// Learn features that hide the dialog's domain, and condition the walk on it (the paper's Eq. 9).
    pub adversarial: bool,
}

impl Settings {
    /// The preset's own settings.
    pub fn new(preset: Preset) -> Self {
        Self {
            preset,
            modalities: match preset {
                Preset::Default | Preset::Paper | Preset::Seq2seq => Modalities::Dialog,
                Preset::TriLstm | Preset::ExtEd => Modalities::Sentence,
                Preset::Counting => Modalities::Entities,
            },
            entity_size: 128,
            word_size: None,
            hidden_size: if preset == Preset::Paper { 128 } else { 64 },
            window: 3,
            hops: matches!(preset, Preset::TriLstm).then_some(1),
            beam: 25,
            adversarial: false,
        }
    }

    pub(super) fn word_size(&self) -> usize {
        self.word_size.unwrap_or(if self.preset == Preset::Paper { 300 } else { 100 })
    }

    pub(super) fn hops(&self) -> usize {
        self.hops.unwrap_or(2)
    }

    pub(super) fn validate(&self) -> Result<()> {
        within("the entity size", self.entity_size, 1, 2048)?;
        within("the word size", self.word_size(), 1, MAX_WIDTH)?;
        within("the hidden size", self.hidden_size, 1, 1024)?;
        within("the window", self.window, 0, 16)?;
        within("the beam", self.beam, 1, MAX_TOP)?;
        within(
            "the hops",
            self.hops(),
            1,
            if self.preset == Preset::TriLstm { 1 } else { MAX_HOPS },
        )
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::new(Preset::Default)
    }
}

/// Where the hinge loss draws its negatives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Negatives {
    /// Half from the edges of the node being left, and half from the whole graph
    Neighbours,
    /// All from the whole graph, as in the paper
    Uniform,
}

/// How a model is trained.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Recipe {
    /// Passes over the examples. `None` takes more of them the smaller the corpus is. With zero,
    /// the model has the weights that training would start from.
    pub epochs: Option<usize>,
    /// Examples in a step.
    pub batch_size: usize,
    /// The optimiser.
    pub rule: UpdateRule,
    /// The learning rate. AdamW's falls in a line to zero; Adagrad lowers its own.
    pub rate: f32,
    /// Each step shrinks a weight by `rate · weight_decay`.
    pub weight_decay: f32,
    /// The share of activations that training drops.
    pub dropout: f32,
    /// For the presets with a hinge loss.
    pub negatives: Negatives,
    /// Questions made from the names of relations, anew for each epoch. `None` follows the size of
    /// the data.
    pub questions: Option<usize>,
    /// Passes of TransE over the graph. `None` takes more of them the smaller the graph is.
    pub embedding_epochs: Option<usize>,
    /// The seed of every random choice.
    pub seed: u64,
}

impl Recipe {
    /// The preset's own recipe.
    pub fn new(preset: Preset) -> Self {
        let shared = Self {
            epochs: None,
            batch_size: 64,
            rule: UpdateRule::ADAMW,
            rate: 2e-3,
            weight_decay: 0.01,
            dropout: 0.3,
            negatives: Negatives::Neighbours,
            questions: Some(0),
            embedding_epochs: None,
            seed: 0,
        };
        match preset {
            Preset::Default => {
                Self { rate: 3e-3, weight_decay: 0.1, dropout: 0.2, questions: None, ..shared }
            }
            Preset::Paper => Self {
                batch_size: 10,
                rule: UpdateRule::ADAGRAD,
                rate: 0.01,
                weight_decay: 0.0,
                dropout: 0.0,
                ..shared
            },
            _ => shared,
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        within("the epochs", self.epochs.unwrap_or(1), 0, 100_000)?;
        within("the embedding epochs", self.embedding_epochs.unwrap_or(1), 1, 100_000)?;
        within("the batch size", self.batch_size, 1, 16_384)?;
        within("the number of questions", self.questions.unwrap_or(0), 0, 10_000_000)?;
        within("the learning rate", self.rate, 1e-9, 100.0)?;
        within("the weight decay", self.weight_decay, 0.0, 10.0)?;
        within("the dropout", self.dropout, 0.0, 0.95)
    }
}

impl Default for Recipe {
    fn default() -> Self {
        Self::new(Preset::Default)
    }
}

pub(super) fn within<T: PartialOrd + std::fmt::Display>(
    what: &str,
    value: T,
    low: T,
    high: T,
) -> Result<()> {
    if low <= value && value <= high {
        return Ok(());
    }
    Err(Error::Invalid(format!("{what} must be from {low} to {high}, not {value}")))
}
