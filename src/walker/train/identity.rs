//! What identifies a training run, so that only the same run resumes a checkpoint.

use std::collections::BTreeMap;

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

use super::Training;
use crate::compute::UpdateRule;
use crate::corpus::Dialog;
use crate::walker::Recipe;
use crate::walker::knowledge::Knowledge;
use crate::walker::network::Values;

/// Each setting as JSON text, and a hash of each input, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RunIdentity {
    settings: BTreeMap<String, String>,
    input_hashes: BTreeMap<String, u64>,
}

impl RunIdentity {
    /// `values` are the weights that the run starts from.
    pub fn new(training: &Training<'_>, knowledge: &Knowledge, values: &Values) -> Self {
        let Knowledge { graph, settings, findings, usage, vocabulary, .. } = knowledge;
        let objects = [json!(settings), serialize_recipe(&training.recipe)];
        let settings = objects.iter().filter_map(Value::as_object).flatten();

        let mut graph_hasher = InputHasher::default();
        graph_hasher.add_texts(graph.entities().iter());
        graph_hasher.add_texts(graph.relations().iter());
        for column in [graph.offsets(), graph.edge_relations(), graph.edge_targets()] {
            graph_hasher.add_slice(column);
        }
        let mut dialog_hasher = InputHasher::for_dialogs(training.dialogs);
        dialog_hasher.add_slice(usage.paths.values());
        let mut metadata_hasher = InputHasher::default();
        metadata_hasher.add_slice(&serde_json::to_vec(findings).expect("findings are plain data"));
        let mut weight_hasher = InputHasher::default();
        weight_hasher.add_texts(vocabulary.iter());
        training.list_initial_weights(values).for_each(|weights| weight_hasher.add_slice(weights));
        let hashers = [
            ("the graph", graph_hasher),
            ("the training dialogs", dialog_hasher),
            ("the validation dialogs", InputHasher::for_dialogs(training.validation)),
            ("the aliases, domains or split", metadata_hasher),
            ("the vocabulary or initial weights", weight_hasher),
        ];
        Self {
            settings: settings.map(|(name, value)| (name.clone(), value.to_string())).collect(),
            input_hashes: hashers.map(|(name, hasher)| (name.to_owned(), hasher.0.digest())).into(),
        }
    }

    /// Names each setting and input in which the `stored` run differs from this one.
    pub fn list_differences(&self, stored: &Self) -> Vec<String> {
        let settings = stored.settings.iter().filter_map(|(name, stored_value)| {
            let value = self.settings.get(name).map_or("absent", String::as_str);
            (value != stored_value).then(|| format!("{name} (was {stored_value}, is {value})"))
        });
        let inputs = self.input_hashes.iter();
        let inputs = inputs.filter(|&(name, hash)| stored.input_hashes.get(name) != Some(hash));
        settings.chain(inputs.map(|(name, _)| name.clone())).collect()
    }
}

impl Training<'_> {
    /// The elements of `values`, and of the given embeddings.
    pub(super) fn list_initial_weights<'a>(
        &'a self,
        values: &'a Values,
    ) -> impl Iterator<Item = &'a [f32]> {
        let embeddings = self.embeddings.iter().map(|model| model.embeddings());
        let tables = embeddings.flat_map(|tables| [&tables.entities, &tables.relations]);
        let get_elements =
            |matrix: &'a Array2<f32>| matrix.as_slice_memory_order().unwrap_or_default();
        values.values().chain(tables).map(get_elements)
    }
}

/// The keys are stored in checkpoints, so they do not follow a renamed field.
fn serialize_recipe(recipe: &Recipe) -> Value {
    let &Recipe {
        epochs,
        batch_size,
        rule,
        rate,
        weight_decay,
        dropout,
        negatives,
        questions,
        embedding_epochs,
        seed,
    } = recipe;
    // Through its shortest decimal form, so that a message shows 0.003 and not 0.003000000026.
    let widen = |value: f32| value.to_string().parse::<f64>().ok();
    let optimizer = match rule {
        UpdateRule::Adagrad { epsilon } => json!(("adagrad", widen(epsilon))),
        UpdateRule::AdamW { beta1, beta2, epsilon } => {
            json!(("adamw", [beta1, beta2, epsilon].map(widen)))
        }
    };
    json!({
        "epochs": epochs,
        "batch_size": batch_size,
        "optimizer": optimizer,
        "rate": widen(rate),
        "weight_decay": widen(weight_decay),
        "dropout": widen(dropout),
        "negatives": negatives,
        "questions": questions,
        "embedding_epochs": embedding_epochs,
        "seed": seed,
    })
}

/// Hashes length-prefixed bytes. Unlike `std::hash::Hash`, the encoding is the same in every build.
#[derive(Default)]
struct InputHasher(Xxh3);

impl InputHasher {
    fn for_dialogs(dialogs: &[Dialog]) -> Self {
        let mut hasher = Self::default();
        for dialog in dialogs {
            hasher.add_texts(dialog.domain.as_deref().into_iter());
            hasher.add_length(dialog.turns.len());
            for turn in &dialog.turns {
                hasher.add_slice(turn.text.as_bytes());
                hasher.add_length(turn.paths.len());
                for path in &turn.paths {
                    hasher.add_texts(path.as_flattened().iter().map(String::as_str));
                }
            }
        }
        hasher
    }

    fn add_length(&mut self, length: usize) {
        self.0.update(&(length as u64).to_le_bytes());
    }

    fn add_slice<T: bytemuck::Pod>(&mut self, values: &[T]) {
        self.add_length(values.len());
        self.0.update(bytemuck::cast_slice(values));
    }

    fn add_texts<'a>(&mut self, texts: impl ExactSizeIterator<Item = &'a str>) {
        self.add_length(texts.len());
        texts.for_each(|text| self.add_slice(text.as_bytes()));
    }
}
