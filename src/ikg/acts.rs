//! What a user says in one turn, as language understanding reports it.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// An attribute and one of its values. It displays as `attribute=value`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    /// Such as `cuisine`, or `name` for an entity itself.
    pub attribute: String,
    /// Such as `thai`.
    pub value: String,
}

impl Slot {
    /// A slot, without stray spaces.
    pub fn new(attribute: &str, value: &str) -> Self {
        Self { attribute: attribute.trim().to_owned(), value: value.trim().to_owned() }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}={}", self.attribute, self.value)
    }
}

/// One reading of what the user said.
#[derive(Clone, Debug, PartialEq)]
pub struct Hypothesis {
    /// The values that the user wants.
    pub inform: Vec<Slot>,
    /// The values that the user rules out.
    pub deny: Vec<Slot>,
    /// The attributes that no longer matter.
    pub dontcare: Vec<String>,
    /// From 0 to 1.
    pub confidence: f32,
}

impl Default for Hypothesis {
    fn default() -> Self {
        Self { inform: Vec::new(), deny: Vec::new(), dontcare: Vec::new(), confidence: 1.0 }
    }
}

/// One turn of the user. `docs/formats.md` gives its JSON form.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    /// Its rival readings. What several of them say has the sum of their confidences, up to 1.
    pub hypotheses: Vec<Hypothesis>,
}

impl Turn {
    /// A sure turn that asks for these attributes and values.
    pub fn inform<'a>(slots: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Hypothesis { inform: slots_of(slots), ..Hypothesis::default() }.into()
    }

    /// A sure turn that rules out these attributes and values.
    pub fn deny<'a>(slots: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Hypothesis { deny: slots_of(slots), ..Hypothesis::default() }.into()
    }

    /// What limits on a turn's size count. An empty hypothesis counts as one.
    pub(crate) fn slot_count(&self) -> usize {
        let slots = |it: &Hypothesis| (it.inform.len() + it.deny.len() + it.dontcare.len()).max(1);
        self.hypotheses.iter().map(slots).sum()
    }
}

fn slots_of<'a>(slots: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Slot> {
    slots.into_iter().map(|(attribute, value)| Slot::new(attribute, value)).collect()
}

impl From<Hypothesis> for Turn {
    fn from(hypothesis: Hypothesis) -> Self {
        Self { hypotheses: vec![hypothesis] }
    }
}

/// A turn or a hypothesis in JSON. Other keys are refused, since a misspelt act would silently say nothing.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a turn")]
pub(super) struct Entry {
    #[serde(deserialize_with = "slots")]
    inform: Vec<Slot>,
    #[serde(deserialize_with = "slots")]
    deny: Vec<Slot>,
    dontcare: Vec<String>,
    confidence: Option<f32>,
    hypotheses: Vec<Entry>,
    /// What the user really meant, in a labelled dialog.
    pub transcript: Option<Turn>,
    #[serde(rename = "text")]
    _text: Option<IgnoredAny>,
    /// The attributes that the user asks about, which are no evidence.
    #[serde(rename = "request")]
    _request: Option<IgnoredAny>,
}

/// Validates inside the visitor, where the parser still adds the line to an error. `try_from` does not.
impl<'de> Deserialize<'de> for Turn {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TurnVisitor;

        impl<'de> Visitor<'de> for TurnVisitor {
            type Value = Turn;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a turn")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Turn, A::Error> {
                Entry::deserialize(MapAccessDeserializer::new(map))?
                    .try_into()
                    .map_err(A::Error::custom)
            }
        }

        deserializer.deserialize_map(TurnVisitor)
    }
}

impl TryFrom<Entry> for Turn {
    type Error = String;

    fn try_from(
        Entry { inform, deny, dontcare, confidence, hypotheses, .. }: Entry,
    ) -> Result<Self, String> {
        let own = Hypothesis { inform, deny, dontcare, confidence: confidence.unwrap_or(1.0) };
        if hypotheses.is_empty() {
            return own.check().map(|()| own.into());
        }
        if own != Hypothesis::default() {
            return Err("a turn has either hypotheses or acts of its own".into());
        }
        let turns = hypotheses.into_iter().map(Self::try_from).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { hypotheses: turns.into_iter().flat_map(|turn| turn.hypotheses).collect() })
    }
}

impl Hypothesis {
    pub(super) fn check(&self) -> Result<(), String> {
        // Recognisers' scores that should sum to 1 can pass it by rounding.
        if (0.0..=1.001).contains(&self.confidence) {
            Ok(())
        } else {
            Err(format!("a confidence must be from 0 to 1, not {}", self.confidence))
        }
    }
}

/// Reads `{"food": "thai", "style": ["quiet", "modern"], "stars": 4}`.
pub(super) fn slots<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Slot>, D::Error> {
    let mut slots = Vec::new();
    for (attribute, values) in BTreeMap::<String, Value>::deserialize(deserializer)? {
        for value in values.as_array().map_or(std::slice::from_ref(&values), Vec::as_slice) {
            match value {
                Value::Null => {}
                Value::String(text) if text.trim().is_empty() => {}
                Value::String(text) => slots.push(Slot::new(&attribute, text)),
                Value::Number(_) | Value::Bool(_) => {
                    slots.push(Slot::new(&attribute, &value.to_string()))
                }
                _ => {
                    return Err(D::Error::custom(format!(
                        "{attribute:?} needs a value or a list of values"
                    )));
                }
            }
        }
    }
    Ok(slots)
}
