//! A dialog's evidence, and how each turn changes it.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use super::operators::{normalize_hypothesis, require_equality};
use super::{Catalog, Hypothesis, Slot, Turn};
use crate::text::fold_letters;
use crate::{Error, Result};

/// The value by which language understanding says that an attribute does not matter.
pub(super) const DONTCARE: &str = "dontcare";

/// Evidence this weak is forgotten, which keeps a state small.
const NEGLIGIBLE: f32 = 1e-4;

/// The most slots in a turn, and the most constraints in a state.
const MAX_SLOTS: usize = 1000;

/// What a turn does to earlier evidence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transition {
    /// It stays, so evidence accumulates, as in the paper.
    Identity,
    /// A new value scales the attribute's earlier values by 1 − its confidence. Values that some entity
    /// has together with the new one stay, so a user can ask for both `Romantic` and `Parking`.
    #[default]
    Replace,
    /// It is multiplied by this factor, from 0 to 1.
    Decay(f32),
}

impl Transition {
    /// Says what is wrong with a decay's factor.
    pub(crate) fn check(self) -> Result<(), String> {
        match self {
            Self::Decay(factor) if !(0.0..=1.0).contains(&factor) => {
                Err(format!("must be from 0 to 1, not {factor}"))
            }
            _ => Ok(()),
        }
    }
}

/// The evidence for or against one value. It displays as `attribute=value` or `attribute!=value`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constraint {
    /// The value, as the catalog spells it.
    #[serde(flatten)]
    pub slot: Slot,
    /// The confidence, negative for a denial. Repeats can add up to more than 1.
    pub weight: f32,
}

impl fmt::Display for Constraint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.weight < 0.0 { "!=" } else { "=" };
        write!(formatter, "{}{sign}{}", self.slot.attribute, self.slot.value)
    }
}

/// All that is kept of a dialog. It names values by their text, so it outlives a change of catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    #[serde(deserialize_with = "bounded")]
    constraints: Vec<Constraint>,
}

/// Reads only what [`State::advance`] could have made.
fn bounded<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Constraint>, D::Error> {
    let given = Vec::<Constraint>::deserialize(deserializer)?;
    if given.len() > MAX_SLOTS || given.iter().any(|it| !it.weight.is_finite()) {
        let message = format!("a state holds at most {MAX_SLOTS} constraints, of finite weight");
        return Err(serde::de::Error::custom(message));
    }
    Ok(merged(given))
}

/// One constraint for each value, with the sum of its weights.
fn merged(constraints: impl IntoIterator<Item = Constraint>) -> Vec<Constraint> {
    let mut distinct: Vec<Constraint> = Vec::new();
    for new in constraints {
        match distinct.iter_mut().find(|old| old.slot == new.slot) {
            Some(old) => old.weight = (old.weight + new.weight).clamp(f32::MIN, f32::MAX),
            None => distinct.push(new),
        }
    }
    distinct
}

impl State {
    /// The evidence, in the order of first mention.
    pub fn constraints(&self) -> &[Constraint] {
        &self.constraints
    }

    /// A client may have written the state, in which a denial is a negative weight and never an operator.
    pub(crate) fn check_operators(&self, catalog: &Catalog) -> Result<()> {
        let mut slots = self.constraints.iter().map(|constraint| constraint.slot.clone());
        slots.try_for_each(|slot| require_equality(catalog, slot).map(drop))
    }

    /// Takes in a turn, and returns the slots in it that the catalog lacks: [`Catalog::check`] gives their
    /// nearest matches. They still replace earlier values, and every result lists them as missed.
    pub fn advance(
        &mut self,
        catalog: &Catalog,
        turn: &Turn,
        transition: Transition,
    ) -> Result<Vec<Slot>> {
        check(turn, transition)?;
        let mut unknown = Vec::new();
        self.check_operators(catalog)?;
        let mut readings = Vec::with_capacity(turn.hypotheses.len());
        for hypothesis in &turn.hypotheses {
            readings.push(canonical(
                catalog,
                &normalize_hypothesis(catalog, hypothesis)?,
                &mut unknown,
            ));
        }
        unknown.sort();
        unknown.dedup();
        let total = |says: &dyn Fn(&Hypothesis) -> bool| {
            readings.iter().filter(|it| says(it)).map(|it| it.confidence).sum::<f32>()
        };
        let confidence = |says: &dyn Fn(&Hypothesis) -> bool| total(says).min(1.0);
        // Where many readings are all taken as sure, one of them alone cannot erase what is known.
        let whole = total(&|_| true).max(1.0);
        let kept = |withdraws: &dyn Fn(&Hypothesis) -> bool| 1.0 - total(withdraws) / whole;

        // A state may have been written by a client, or for another catalog.
        let respelt = |it: Constraint| Constraint { slot: spelt(catalog, &it.slot), ..it };
        self.constraints = merged(self.constraints.drain(..).map(respelt));
        for old in &mut self.constraints {
            let waives = |reading: &Hypothesis| reading.dontcare.contains(&old.slot.attribute);
            old.weight *= match transition {
                Transition::Identity => kept(&waives),
                Transition::Decay(factor) => factor * kept(&waives),
                Transition::Replace => kept(&|it| waives(it) || supersedes(catalog, it, old)),
            };
        }
        let mut said: Vec<&Slot> = Vec::new();
        for slot in readings.iter().flat_map(|it| it.inform.iter().chain(&it.deny)) {
            if said.contains(&slot) {
                continue;
            }
            said.push(slot);
            let weight = confidence(&|it| it.inform.contains(slot))
                - confidence(&|it| it.deny.contains(slot));
            match self.constraints.iter_mut().find(|old| old.slot == *slot) {
                Some(old) => old.weight += weight,
                None => self.constraints.push(Constraint { slot: slot.clone(), weight }),
            }
        }
        self.constraints.retain(|constraint| constraint.weight.abs() > NEGLIGIBLE);
        self.constraints.drain(..self.constraints.len().saturating_sub(MAX_SLOTS));
        Ok(unknown)
    }
}

fn check(turn: &Turn, transition: Transition) -> Result<()> {
    turn.hypotheses.iter().try_for_each(Hypothesis::check).map_err(Error::Invalid)?;
    if turn.slot_count() > MAX_SLOTS {
        return Err(Error::Invalid(format!("a turn may hold at most {MAX_SLOTS} slots")));
    }
    transition.check().map_err(|fault| Error::Invalid(format!("a decay {fault}")))
}

/// A hypothesis in the catalog's spellings.
fn canonical(catalog: &Catalog, hypothesis: &Hypothesis, unknown: &mut Vec<Slot>) -> Hypothesis {
    let attribute = |name: &str| catalog.attribute(name).map(|id| catalog.attribute_name(id));
    let is_waiver =
        |slot: &&Slot| slot.value.eq_ignore_ascii_case(DONTCARE) && catalog.find(slot).is_none();
    let waived = hypothesis.inform.iter().filter(is_waiver).map(|slot| &slot.attribute);
    let mut dontcare = Vec::new();
    for name in hypothesis.dontcare.iter().chain(waived) {
        unknown.extend(attribute(name).is_none().then(|| Slot::new(name, DONTCARE)));
        dontcare.push(attribute(name).unwrap_or(name).to_owned());
    }
    let mut spell = |slot: &Slot| {
        unknown.extend(catalog.find(slot).is_none().then(|| slot.clone()));
        spelt(catalog, slot)
    };
    let [inform, deny] = [&hypothesis.inform, &hypothesis.deny]
        .map(|slots| slots.iter().filter(|slot| !is_waiver(slot)).map(&mut spell).collect());
    Hypothesis { inform, deny, dontcare, confidence: hypothesis.confidence }
}

/// A slot as the catalog spells it. A value that it lacks is folded, so that its spellings still meet.
fn spelt(catalog: &Catalog, slot: &Slot) -> Slot {
    if let Some(value) = catalog.find(slot) {
        return catalog.slot(value);
    }
    let attribute = catalog.attribute(&slot.attribute).map(|id| catalog.attribute_name(id));
    Slot::new(attribute.unwrap_or(&slot.attribute), &fold_letters(&slot.value))
}

/// Whether a reading speaks of the same value again, or asks for one that no entity has together with it.
fn supersedes(catalog: &Catalog, reading: &Hypothesis, old: &Constraint) -> bool {
    let is_rival = |new: &Slot| {
        new.attribute == old.slot.attribute
            && !catalog.go_together(catalog.find(new), catalog.find(&old.slot))
    };
    reading.inform.contains(&old.slot)
        || reading.deny.contains(&old.slot)
        || (old.weight > 0.0 && reading.inform.iter().any(is_rival))
}
