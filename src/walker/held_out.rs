//! Tells the dialogs that a model was trained on from those that it may be tested on.

use std::fmt;

use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

use super::Walker;
use super::examples::Skipped;
use super::usage::{Usage, Used};
use crate::corpus::Dialog;
use crate::store::{Reader, Writer};
use crate::text::fold;
use crate::{Error, Result};

const HASHES_KEY: &str = "trained_dialogs.hashes";
const INCOMPLETE_KEY: &str = "trained_dialogs.incomplete";

/// Hashes a dialog's folded text, so that case, punctuation, domain labels and corrected paths do not
/// make it another dialog. A turn with no text contributes its paths.
pub(super) fn hash_dialog(dialog: &Dialog) -> u64 {
    let mut hasher = Xxh3::new();
    for turn in &dialog.turns {
        let names = turn.paths.iter().flatten().flatten().filter(|_| turn.text.trim().is_empty());
        for text in names.chain([&turn.text]).map(|text| fold(text)).filter(|text| !text.is_empty())
        {
            hasher.update(text.as_bytes());
            hasher.update(&[0]);
        }
    }
    hasher.digest()
}

/// The hashes of the dialogs that a model was trained on, and of its split's validation part.
#[derive(Clone, Debug, Default)]
pub(super) struct TrainedDialogs {
    /// Ascending and distinct. Each is two `u32`, the widest integer type of a model file.
    hashes: Vec<[u32; 2]>,
    /// Some training dialogs have no hash, because a model of format 1 was trained on them.
    is_incomplete: bool,
}

impl TrainedDialogs {
    pub fn extend(&mut self, hashes: impl IntoIterator<Item = u64>) {
        self.hashes.extend(hashes.into_iter().map(bytemuck::cast::<u64, [u32; 2]>));
        self.hashes.sort_unstable();
        self.hashes.dedup();
    }

    fn contains(&self, dialog: &Dialog) -> bool {
        self.hashes.binary_search(&bytemuck::cast(hash_dialog(dialog))).is_ok()
    }

    pub fn store<'a>(&'a self, writer: &mut Writer<'a>) {
        writer.tensor(HASHES_KEY, &[self.hashes.len(), 2], self.hashes.as_flattened());
        writer.json(INCOMPLETE_KEY, &self.is_incomplete);
    }

    pub fn load(reader: &Reader, usage: &Usage) -> Result<Self> {
        if reader.get_version() == 1 {
            return Ok(Self { hashes: Vec::new(), is_incomplete: usage.dialogs() > 0 });
        }
        let (_, values) = reader.tensor::<u32>(HASHES_KEY)?;
        match values.as_chunks() {
            (hashes, []) if hashes.is_sorted() => {
                Ok(Self { hashes: hashes.to_vec(), is_incomplete: reader.json(INCOMPLETE_KEY)? })
            }
            _ => Err(reader.damaged(format!("{HASHES_KEY} is not a sorted list of pairs"))),
        }
    }
}

/// What an evaluation left out, so as to score only held-out dialogs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Exclusion {
    /// The number of dialogs that were left out: those that the model was trained on, and the
    /// training and validation parts of its split.
    pub excluded_dialogs: usize,
    /// The model is of format 1 or descends from one, so training dialogs may be among those scored.
    pub may_include_trained: bool,
    /// [`Walker::evaluate`] was given only training dialogs, so its figures are training recall.
    pub is_training_set: bool,
}

/// A note for the user. It is empty if nothing was left out and nothing is in doubt.
impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.excluded_dialogs;
        let excluded =
            format!("left out {count} dialogs that were used for training or validation");
        let notes = [
            (count > 0).then_some(excluded.as_str()),
            self.is_training_set
                .then_some("all these dialogs were trained on, so this is training recall"),
            self.may_include_trained.then_some(
                "a model of format 1 has no dialog hashes, so it cannot tell whether the scored \
                 dialogs were trained on",
            ),
        ];
        f.write_str(&notes.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}

impl Walker {
    /// The dialogs that the model was not trained on. Of the corpus that it split, only the test part.
    ///
    /// It is an error if none remains, or if a model without dialog hashes is given what appears to
    /// be its training data.
    pub fn select_held_out(&self, mut dialogs: Vec<Dialog>) -> Result<(Vec<Dialog>, Exclusion)> {
        const HINT: &str = "test on other dialogs, or score them anyway with --include-trained \
                            (Python: include_trained=True; Rust: Walker::evaluate_all)";
        let trained_dialogs = &self.knowledge.trained_dialogs;
        let total_count = dialogs.len();
        let split = self.split_of(&dialogs);
        if let Some(split) = split {
            [_, _, dialogs] = split.parts(dialogs);
        }
        dialogs.retain(|dialog| !trained_dialogs.contains(dialog));
        if dialogs.is_empty() && total_count > 0 {
            return Err(Error::Invalid(format!(
                "all {total_count} dialogs were used for training or validation; {HINT}"
            )));
        }
        let may_include_trained = trained_dialogs.is_incomplete && split.is_none();
        if may_include_trained {
            let match_count = self.count_usage_matches(&dialogs);
            if 2 * match_count > dialogs.len() {
                return Err(Error::Invalid(format!(
                    "a model of format 1 cannot tell which dialogs it was trained on, and \
                     {match_count} of these {} have the paths and entities of a training dialog; \
                     give the unedited file of its split, train it again, {HINT}",
                    dialogs.len()
                )));
            }
        }
        let excluded_dialogs = total_count - dialogs.len();
        Ok((dialogs, Exclusion { excluded_dialogs, may_include_trained, is_training_set: false }))
    }

    /// Whether the model has no split, and was trained on every one of `dialogs`.
    pub(super) fn is_training_set(&self, dialogs: &[Dialog]) -> bool {
        let trained_dialogs = &self.knowledge.trained_dialogs;
        self.split().is_none() && dialogs.iter().all(|dialog| trained_dialogs.contains(dialog))
    }

    /// The number of `dialogs` that have the same paths and mentions as some training dialog.
    fn count_usage_matches(&self, dialogs: &[Dialog]) -> usize {
        let knowledge = &self.knowledge;
        let usage_index = knowledge.usage.index();
        let mut match_count = 0;
        for (examples, mentions) in
            knowledge.read_dialogs(dialogs, &mut Skipped::default(), &self.device)
        {
            let paths = examples.into_iter().map(|example| example.path);
            let paths: Vec<_> =
                paths.filter(|path| path.len() <= knowledge.settings.hops()).collect();
            if !paths.is_empty() && usage_index.contains_key(&Used::new(paths, mentions)) {
                match_count += 1;
            }
        }
        match_count
    }
}
