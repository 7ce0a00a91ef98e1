//! The state of a training run between two epochs.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Training;
use super::identity::RunIdentity;
use super::migration::WordRows;
use super::questions::Questions;
use crate::store::{Reader, Writer};
use crate::walker::file::{load_values, store_values};
use crate::walker::knowledge::Knowledge;
use crate::walker::network::Values;
use crate::{Error, Result};

const KIND: &str = "walker-checkpoint";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Position {
    pub epochs: usize,
    pub steps: u64,
    /// The best epoch so far, and the bits of its merit, which JSON would round.
    pub best: Option<(usize, u64)>,
}

#[derive(Default)]
pub(super) struct Checkpoint {
    /// Only the same run may resume.
    identity: RunIdentity,
    /// The file whose mode and owner the checkpoint takes.
    pub model_path: Option<PathBuf>,
    pub position: Position,
    pub weights: Values,
    pub optimizer: Values,
    /// The trained weights of the best epoch.
    pub best: Values,
}

impl Checkpoint {
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut writer = Writer::new(KIND);
        writer.json("identity", &self.identity).json("position", &self.position);
        store_values(&mut writer, "weights", &self.weights);
        store_values(&mut writer, "optimizer", &self.optimizer);
        store_values(&mut writer, "best", &self.best);
        writer.save_with_access_of(path, self.model_path.as_deref())
    }

    fn load(reader: &Reader, identity: RunIdentity) -> Result<Self> {
        Ok(Self {
            identity,
            model_path: None,
            position: reader.json("position")?,
            weights: load_values(reader, "weights")?,
            optimizer: load_values(reader, "optimizer")?,
            best: load_values(reader, "best")?,
        })
    }
}

/// The field of a format-1 position that identifies the run.
#[derive(Deserialize)]
struct PositionV1 {
    run: u64,
}

impl Training<'_> {
    /// The checkpoint of this same run, or a new one if there is no file. Any other file is an error.
    /// The rows come with a checkpoint of format 1, whose optimizer state is yet to be remapped.
    pub(super) fn open_checkpoint(
        &self,
        knowledge: &Knowledge,
        values: &Values,
        questions: Option<&Questions>,
    ) -> Result<(Checkpoint, Option<WordRows>)> {
        let Some(path) = self.checkpoint else { return Ok(Default::default()) };
        let identity = RunIdentity::new(self, knowledge, values);
        if !path.try_exists().map_err(Error::io(path))? {
            return Ok((Checkpoint { identity, ..Checkpoint::default() }, None));
        }
        let create_mismatch_error = |differences: &str| {
            Error::Invalid(format!(
                "{}: this checkpoint is of a run that differs in {differences}; repeat that run to \
                 resume it, choose another output, or delete the checkpoint to start again",
                path.display()
            ))
        };
        let reader = Reader::open(path, KIND).map_err(add_recovery_hint)?;
        if reader.get_version() == 1 {
            let PositionV1 { run } = reader.json("position")?;
            let word_rows = self.match_format_1(run, knowledge, values, questions)?;
            let word_rows =
                word_rows.ok_or_else(|| create_mismatch_error("its data or settings"))?;
            let mut checkpoint = Checkpoint::load(&reader, identity)?;
            word_rows.remap_weights(&mut checkpoint);
            return Ok((checkpoint, Some(word_rows)));
        }
        let differences = identity.list_differences(&reader.json("identity")?);
        if !differences.is_empty() {
            return Err(create_mismatch_error(&differences.join(", ")));
        }
        Ok((Checkpoint::load(&reader, identity)?, None))
    }
}

/// Replaces the hint of a format error, which is written for models, with one for a checkpoint.
fn add_recovery_hint(error: Error) -> Error {
    let Error::Format { path, message, .. } = error else { return error };
    let cause = message.split_once("; restore").map_or(message.as_str(), |(cause, _)| cause);
    let message = format!(
        "cannot resume from this checkpoint ({cause}); restore it, or delete it to start again"
    );
    Error::format(&path, None, message)
}
