//! Dialogs that are labelled with the user's goal.

mod dstc2;

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::acts::{Entry, slots};
use super::state::DONTCARE;
use super::{Catalog, Hypothesis, Slot, State, Transition, Turn};
use crate::Result;
use crate::store::Input;

const TURN_FORM: &str =
    r#"{"inform": {"food": "thai"}, "deny": {"area": "east"}, "dontcare": ["price"]}"#;
const DIALOG_FORM: &str = r#"{"turns": [{"inform": {"food": "thai"}}], "goal": {"food": "thai"}}"#;

/// A dialog, and what its user wanted in the end.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(expecting = "a dialog")]
pub struct LabelledDialog {
    /// The user's turns.
    pub turns: Vec<LabelledTurn>,
    /// The values wanted after the last turn. A `name` picks out the entity itself.
    #[serde(deserialize_with = "slots")]
    pub goal: Vec<Slot>,
}

/// A turn as it was recognised, and as it was meant.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Entry")]
pub struct LabelledTurn {
    /// The recogniser's hypotheses.
    pub recognised: Turn,
    /// The true acts, where they are known.
    pub transcript: Option<Turn>,
}

impl TryFrom<Entry> for LabelledTurn {
    type Error = String;

    fn try_from(mut entry: Entry) -> Result<Self, String> {
        Ok(Self { transcript: entry.transcript.take(), recognised: entry.try_into()? })
    }
}

/// Which version of each turn is tracked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Recognition {
    /// The true acts, or the best hypothesis where there are none
    Transcript,
    /// The best hypothesis, taken as sure
    OneBest,
    /// Every hypothesis, taken as sure, as in the paper
    NBestClamped,
    /// Every hypothesis, weighted by its confidence
    #[default]
    NBest,
}

impl LabelledTurn {
    fn heard(&self, recognition: Recognition) -> Turn {
        let hypotheses = self.recognised.hypotheses.iter();
        let sure = |hypothesis: &Hypothesis| Hypothesis { confidence: 1.0, ..hypothesis.clone() };
        match (recognition, &self.transcript) {
            (Recognition::Transcript, Some(transcript)) => transcript.clone(),
            (Recognition::Transcript | Recognition::OneBest, _) => {
                let best = hypotheses.min_by(|a, b| b.confidence.total_cmp(&a.confidence));
                best.map_or_else(Turn::default, |best| sure(best).into())
            }
            (Recognition::NBestClamped, _) => Turn { hypotheses: hypotheses.map(sure).collect() },
            (Recognition::NBest, _) => self.recognised.clone(),
        }
    }
}

impl LabelledDialog {
    /// The state after the last turn. Slots that the catalog lacks are added to `unknown`.
    pub(super) fn track(
        &self,
        catalog: &Catalog,
        recognition: Recognition,
        transition: Transition,
        unknown: &mut impl Extend<Slot>,
    ) -> Result<State> {
        let mut state = State::default();
        for turn in &self.turns {
            unknown.extend(state.advance(catalog, &turn.heard(recognition), transition)?);
        }
        Ok(state)
    }

    /// The goal without the attributes that do not matter.
    pub(super) fn wanted(&self) -> impl Iterator<Item = &Slot> {
        self.goal.iter().filter(|slot| slot.value != DONTCARE)
    }

    /// Every value that the user asked for at any time, which is what the paper scores against.
    pub(super) fn mentioned(&self) -> Vec<Slot> {
        let meant =
            self.turns.iter().flat_map(|turn| turn.heard(Recognition::Transcript).hypotheses);
        let asked =
            meant.flat_map(|hypothesis| hypothesis.inform).filter(|slot| slot.value != DONTCARE);
        asked.chain(self.wanted().cloned()).collect()
    }
}

/// Reads a DSTC2 folder, or JSON Lines with a dialog on each. `docs/formats.md` has the details.
pub fn read_dialogs(path: impl AsRef<Path>) -> Result<Vec<LabelledDialog>> {
    let path = path.as_ref();
    if path.is_dir() {
        return dstc2::read(path);
    }
    let input = Input::read(path)?;
    let dialogs = input.json_values(DIALOG_FORM)?;
    if dialogs.is_empty() { Err(input.error(None, "holds no dialogs")) } else { Ok(dialogs) }
}

/// Reads the turns of one dialog from JSON Lines, a turn on each.
pub fn read_turns(path: impl AsRef<Path>) -> Result<Vec<Turn>> {
    Input::read(path.as_ref())?.json_values(TURN_FORM)
}

impl State {
    /// Reads a state that was saved as JSON. An empty file, as `mktemp` makes, starts a dialog.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let input = Input::read(path.as_ref())?;
        if input.text().trim().is_empty() {
            return Ok(Self::default());
        }
        input.json(r#"{"constraints": [{"attribute": "food", "value": "thai", "weight": 1}]}"#)
    }
}
