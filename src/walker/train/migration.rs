//! Resumes a checkpoint of format 1.
//!
//! Such a file identifies its run by a hash of `Debug` output, and does not store its vocabulary, which
//! had every word that occurred twice, in order of occurrence. Both are recomputed here.

use std::hash::{Hash, Hasher};

use ndarray::Axis;
use xxhash_rust::xxh3::Xxh3;

use super::Training;
use super::checkpoint::Checkpoint;
use super::questions::Questions;
use crate::Result;
use crate::graph::Names;
use crate::text::tokens::Tokens;
use crate::walker::knowledge::{Knowledge, SPECIAL_WORDS};
use crate::walker::network::{Values, WORDS};
use crate::walker::{Modalities, Scorer, Walker};

/// For each word of the current vocabulary, its row in the tables of a format-1 checkpoint.
pub(super) struct WordRows {
    rows: Vec<usize>,
    stored_row_count: usize,
}

impl WordRows {
    fn remap(&self, tables: &mut Values, name: &str) {
        if let Some(table) =
            tables.get_mut(name).filter(|table| table.nrows() == self.stored_row_count)
        {
            *table = table.select(Axis(0), &self.rows);
        }
    }

    pub fn remap_weights(&self, checkpoint: &mut Checkpoint) {
        self.remap(&mut checkpoint.weights, WORDS);
        self.remap(&mut checkpoint.best, WORDS);
    }

    /// The optimizer's tables are numbered in the order of the trained weights, which only `walker` has.
    pub fn remap_optimizer_state(&self, checkpoint: &mut Checkpoint, walker: &Walker) {
        let Scorer::Network(network) = &walker.scorer else { return };
        let (trained, words) = (&network.parameters.trained, network.parameters.named.get(WORDS));
        let Some(position) = trained.iter().position(|weight| Some(weight) == words) else {
            return;
        };
        let tables_per_weight = checkpoint.optimizer.len() / trained.len();
        for index in position * tables_per_weight..(position + 1) * tables_per_weight {
            self.remap(&mut checkpoint.optimizer, &index.to_string());
        }
    }
}

impl Training<'_> {
    /// `None` if `stored_hash` is the format-1 identity of another run.
    pub(super) fn match_format_1(
        &self,
        stored_hash: u64,
        knowledge: &Knowledge,
        values: &Values,
        questions: Option<&Questions>,
    ) -> Result<Option<WordRows>> {
        let (mut all_words, mut repeated_words) = (Names::new(), Names::new());
        if knowledge.settings.modalities >= Modalities::Sentence {
            for turn in self.dialogs.iter().flat_map(|dialog| &dialog.turns) {
                for word in Tokens::new(&turn.text).words() {
                    if all_words.len() as u32 > all_words.insert(word) {
                        repeated_words.insert(word);
                    }
                }
            }
            for word in questions.iter().flat_map(|questions| questions.words()) {
                all_words.insert(&word);
                repeated_words.insert(&word);
            }
        }
        let mut vocabulary = match self.base {
            Some(base) => base.knowledge.vocabulary.clone(),
            None => SPECIAL_WORDS.into_iter().collect(),
        };
        let table = self.read_word_vectors(
            &mut vocabulary,
            &all_words,
            knowledge.settings.word_size,
            &mut |_| {},
        )?;
        let word_vectors = table.map(|table| Values::from([(WORDS.to_owned(), table)]));
        if self.hash_format_1(knowledge, word_vectors.as_ref().unwrap_or(values)) != stored_hash {
            return Ok(None);
        }
        repeated_words.iter().for_each(|word| _ = vocabulary.insert(word));
        let find_row = |word| vocabulary.id(word).map(|id| id as usize);
        let rows: Option<Vec<usize>> = knowledge.vocabulary.iter().map(find_row).collect();
        Ok(rows.map(|rows| WordRows { rows, stored_row_count: vocabulary.len() }))
    }

    /// The structs are spelled out, so that a new or renamed field does not change the text.
    fn hash_format_1(&self, knowledge: &Knowledge, values: &Values) -> u64 {
        macro_rules! format_struct {
            ($name:literal, $value:expr, $($field:ident),+) => {{
                let fields = [$(format!("{}: {:?}", stringify!($field), $value.$field)),+];
                format!("{} {{ {} }}", $name, fields.join(", "))
            }};
        }
        let Knowledge { graph, settings, findings, usage, .. } = knowledge;
        let structs = [
            format_struct! {
                "Settings", settings, preset, modalities, entity_size, word_size, hidden_size, window,
                hops, beam, adversarial
            },
            format_struct! {
                "Findings", findings, round_trips, start_weights, domains, answers, aliases, split
            },
            format_struct! {
                "Recipe", self.recipe, epochs, batch_size, rule, rate, weight_decay, dropout, negatives,
                questions, embedding_epochs, seed
            },
        ];
        let mut hasher = Xxh3::new();
        structs.concat().hash(&mut hasher);
        (self.dialogs, self.validation, usage.paths.values()).hash(&mut hasher);
        (graph.offsets(), graph.edge_relations(), graph.edge_targets()).hash(&mut hasher);
        for name in graph.entities().iter().chain(graph.relations().iter()) {
            name.hash(&mut hasher);
        }
        for weights in self.list_initial_weights(values) {
            hasher.update(bytemuck::cast_slice(weights));
        }
        hasher.finish()
    }
}
