//! Chooses the words that a model stores.

use std::collections::{BTreeSet, HashSet};

use ndarray::Array2;

use super::questions::Questions;
use super::{Progress, Training};
use crate::corpus::Dialog;
use crate::graph::Names;
use crate::text::tokens::Tokens;
use crate::text::vectors::WordVectors;
use crate::walker::Modalities;
use crate::walker::knowledge::Knowledge;
use crate::walker::network::{Values, WORDS};
use crate::{Error, Result};

/// A word in fewer distinct dialogs may be private, and stays unknown. That also teaches the model
/// what to do with new words.
const MIN_DIALOGS_PER_WORD: usize = 3;
/// A word with more digits, such as a card or phone number, stays unknown however often it occurs.
const MAX_DIGITS_PER_WORD: usize = 4;

impl Training<'_> {
    /// Adds the dialogs' common words, those of the questions, and any given vectors.
    /// `dialog_hashes` has the hash of each of `self.dialogs`.
    pub(super) fn learn_words(
        &self,
        knowledge: &mut Knowledge,
        values: &mut Values,
        questions: Option<&Questions>,
        dialog_hashes: &[u64],
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<()> {
        // Sorted, since a word's initial vector follows from its row and would reveal the order.
        let mut words = BTreeSet::new();
        if knowledge.settings.modalities >= Modalities::Sentence {
            words.extend(find_common_words(self.dialogs, dialog_hashes));
            words.extend(questions.iter().flat_map(|questions| questions.words()));
        }
        let words: Names = words.into_iter().collect();
        let Knowledge { vocabulary, settings, .. } = knowledge;
        if let Some(table) =
            self.read_word_vectors(vocabulary, &words, settings.word_size, progress)?
        {
            settings.word_size = Some(table.ncols());
            values.insert(WORDS.to_owned(), table);
        }
        words.iter().for_each(|word| _ = vocabulary.insert(word));
        settings.word_size = Some(settings.word_size());
        settings.validate()
    }

    /// If there is a file of word vectors, adds its most frequent words and its `required_words` to
    /// `vocabulary`, and returns a table with a row for each word of `vocabulary`.
    pub(super) fn read_word_vectors(
        &self,
        vocabulary: &mut Names,
        required_words: &Names,
        word_size: Option<usize>,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Option<Array2<f32>>> {
        let Some(path) = self.word_vectors else { return Ok(None) };
        if self.base.is_some() {
            return Err(Error::Invalid(
                "a model that is fine-tuned keeps its own word vectors".into(),
            ));
        }
        let vectors = WordVectors::read(path, required_words, word_size)?;
        progress(Progress::WordVectors { path, report: &vectors.report });
        let mut rows = vec![0.0; vocabulary.len() * vectors.width];
        rows.extend(vectors.values);
        vectors.words.iter().for_each(|word| _ = vocabulary.insert(word));
        let table = Array2::from_shape_vec((vocabulary.len(), vectors.width), rows);
        table.map(Some).map_err(|error| Error::Shape(error.to_string()))
    }
}

#[derive(Clone, Default)]
struct DocumentFrequency {
    dialog_count: usize,
    last_dialog_hash: Option<u64>,
}

fn find_common_words(dialogs: &[Dialog], dialog_hashes: &[u64]) -> Vec<String> {
    let mut words = Names::new();
    let mut frequencies: Vec<DocumentFrequency> = Vec::new();
    let mut seen_hashes = HashSet::new();
    for (dialog, &hash) in dialogs.iter().zip(dialog_hashes) {
        if !seen_hashes.insert(hash) {
            continue;
        }
        for turn in &dialog.turns {
            for word in Tokens::new(&turn.text).words() {
                let id = words.insert(word) as usize;
                frequencies.resize(words.len(), DocumentFrequency::default());
                let frequency = &mut frequencies[id];
                if frequency.last_dialog_hash.replace(hash) != Some(hash) {
                    frequency.dialog_count += 1;
                }
            }
        }
    }
    let common_words = words.iter().zip(frequencies).filter(|(word, frequency)| {
        frequency.dialog_count >= MIN_DIALOGS_PER_WORD
            && word.matches(char::is_numeric).count() <= MAX_DIGITS_PER_WORD
    });
    common_words.map(|(word, _)| word.to_owned()).collect()
}
