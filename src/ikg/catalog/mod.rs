//! Entities and their attribute values, as users name them.

mod builder;
mod column;
mod file;
mod inspect;
mod json;
mod name_column;
mod read;
mod spelling;
mod synonyms;
mod table;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

pub use inspect::GraphOrTable;
pub use read::{Format, ReadOptions};
pub use synonyms::Synonyms;

use super::Slot;
use crate::graph::{EntityId, Names};
use crate::text::{fold, fold_letters};
use crate::{Error, Result};

/// An attribute type, such as cuisine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct AttributeId(pub u32);

impl AttributeId {
    /// The entities' names. Users ask for one as for any value, but its evidence goes on the entity itself.
    pub const NAME: Self = Self(0);
}

/// A value of one attribute. The same text under another attribute is another value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ValueId(pub u32);

/// Entities and their attribute values: a user's table, or the subjects of a graph.
#[derive(Clone, Debug)]
pub struct Catalog {
    attributes: Names,
    vocabularies: Vec<Vocabulary>,
    /// Each attribute's first value, and then the number of values.
    first_values: Vec<u32>,
    entity_names: Vec<u32>,
    /// The entities with value `v` are `holders[holder_offsets[v]..holder_offsets[v + 1]]`, ascending.
    holder_offsets: Vec<u32>,
    holders: Vec<EntityId>,
    /// Values that are entities too, as a film's director is.
    pub(super) links: Vec<(ValueId, EntityId)>,
    synonyms: Synonyms,
    /// For each attribute, its share of the coupling, if that was learned.
    pub(super) weights: Option<Vec<f32>>,
}

/// The values of one attribute.
#[derive(Clone, Debug, Default)]
struct Vocabulary {
    /// As the file first spelt them.
    spellings: Names,
    /// The same values by [`Self::key`]. Entities' names have none: `Up` and `UP` may be two films.
    keys: Names,
    /// Built by the first request that matches no other way.
    compact: OnceLock<spelling::CompactIndex>,
}

impl Vocabulary {
    /// Texts that differ only in case, accents, spacing or a final full stop are one value. So are `4`
    /// and the `4.0` that a data frame makes of it in a column with gaps.
    /// A stored model is rebuilt by these keys, so a wider rule would merge its values.
    fn key(text: &str) -> String {
        let whole = text.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok());
        fold_letters(whole.or(text.strip_suffix('.')).unwrap_or(text))
    }

    fn insert(&mut self, text: &str) -> u32 {
        let index = self.spellings.id(text).unwrap_or_else(|| self.keys.insert(&Self::key(text)));
        if index as usize == self.spellings.len() {
            self.spellings.insert(text);
        }
        index
    }
}

impl Catalog {
    /// The number of entities.
    pub fn entity_count(&self) -> usize {
        self.entity_names.len()
    }

    /// The attribute types, without the entities' names.
    pub fn attributes(&self) -> impl Iterator<Item = &str> {
        self.attributes.iter().skip(1)
    }

    /// The entity's name, the attribute and the value of every fact, ordered by entity.
    pub fn list_facts(&self) -> Vec<[&str; 3]> {
        let values = (self.values(AttributeId::NAME).end..self.value_count() as u32).map(ValueId);
        let mut facts: Vec<(EntityId, ValueId)> = values
            .flat_map(|value| self.holders(value).iter().map(move |&entity| (entity, value)))
            .collect();
        facts.sort_unstable();
        let name_fact = |(entity, value)| {
            [
                self.entity_name(entity),
                self.attribute_name(self.attribute_of(value)),
                self.spelling(value),
            ]
        };
        facts.into_iter().map(name_fact).collect()
    }

    /// The learned weight of each attribute, if there are any.
    pub fn weights(&self) -> Option<BTreeMap<&str, f32>> {
        Some(self.attributes.iter().zip(self.weights.as_ref()?.iter().copied()).skip(1).collect())
    }

    /// Takes the learned weights of another catalog, such as an earlier version of this one.
    /// An attribute that it lacks gets the full weight.
    pub fn adopt_weights(&mut self, trained: &Self) -> Result<()> {
        let known: Vec<_> =
            self.attributes.iter().map(|name| trained.attributes.find(name)).collect();
        let weights = trained.weights.as_ref().filter(|_| known[1..].iter().any(Option::is_some));
        let weights = weights.ok_or_else(|| {
            Error::Invalid("the model has no weights for these attributes".into())
        })?;
        self.weights =
            Some(known.into_iter().map(|id| id.map_or(1.0, |id| weights[id as usize])).collect());
        Ok(())
    }

    /// Reads `TYPE=VALUE`, or a bare name, or a bare value that only one attribute has.
    pub fn parse_slot(&self, text: &str) -> Result<Slot> {
        let typed = text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..]));
        if let Some((attribute, value)) =
            typed.clone().find(|(attribute, _)| self.attribute(attribute).is_some())
        {
            return Ok(Slot::new(attribute, value));
        }
        let found: Vec<Slot> = self
            .attribute_ids()
            .filter_map(|id| self.value(id, text))
            .map(|it| self.slot(it))
            .collect();
        match (&found[..], typed.clone().next()) {
            ([slot], _) => Ok(slot.clone()),
            // In a graph, an entity is also the value of the relations that lead to it.
            ([name, ..], _) if name.attribute == self.attribute_name(AttributeId::NAME) => {
                Ok(name.clone())
            }
            ([], Some((attribute, value))) => Ok(Slot::new(attribute, value)),
            ([], None) => {
                let all: Names =
                    self.vocabularies.iter().flat_map(|it| it.spellings.iter()).collect();
                Err(Error::Unknown {
                    kind: "value".into(),
                    name: text.into(),
                    nearest: all.nearest(text),
                })
            }
            ([first, second, ..], _) => Err(Error::Invalid(format!(
                "{text:?} is a value of {} attributes; choose one, as in {:?} or {:?}",
                found.len(),
                first.to_string(),
                second.to_string()
            ))),
        }
    }

    /// Reads a type of entity: `TYPE=VALUE`, or a bare value, under the attribute where it is commonest.
    pub fn parse_type(&self, text: &str) -> Result<Slot> {
        let holder_count = |value: &ValueId| self.holders(*value).len();
        let values =
            self.attribute_ids().skip(1).filter_map(|attribute| self.value(attribute, text));
        values.max_by_key(holder_count).map_or_else(
            || super::operators::require_equality(self, self.parse_slot(text)?),
            |value| Ok(self.slot(value)),
        )
    }

    /// Fails, with the nearest matches, if the catalog lacks the slot's attribute or its value.
    pub fn check(&self, slot: &Slot) -> Result<()> {
        self.require(slot).map(drop)
    }

    pub(super) fn require(&self, slot: &Slot) -> Result<ValueId> {
        let attribute = self.require_attribute(&slot.attribute)?;
        self.value(attribute, &slot.value).ok_or_else(|| {
            let kind = self.attribute_name(attribute);
            let name = self.synonyms.canonical(kind, &slot.value);
            let nearest = suggestions(&self.vocabularies[attribute.0 as usize].spellings, name);
            Error::Unknown { kind: kind.into(), name: name.into(), nearest }
        })
    }

    pub(super) fn require_attribute(&self, name: &str) -> Result<AttributeId> {
        self.attribute(name).ok_or_else(|| Error::Unknown {
            kind: "attribute".into(),
            name: name.into(),
            nearest: suggestions(&self.attributes, name),
        })
    }

    pub(super) fn attribute(&self, name: &str) -> Option<AttributeId> {
        let means_name =
            || matches!(fold(name).as_str(), "name" | "entity").then_some(AttributeId::NAME);
        self.attributes.find(name).map(AttributeId).or_else(means_name)
    }

    pub(super) fn attribute_ids(&self) -> impl ExactSizeIterator<Item = AttributeId> + use<> {
        (0..self.attributes.len() as u32).map(AttributeId)
    }

    pub(super) fn attribute_name(&self, attribute: AttributeId) -> &str {
        self.attributes.name(attribute.0)
    }

    pub(super) fn find(&self, slot: &Slot) -> Option<ValueId> {
        self.value(self.attribute(&slot.attribute)?, &slot.value)
    }

    fn value(&self, attribute: AttributeId, text: &str) -> Option<ValueId> {
        let Vocabulary { spellings, keys, compact } = &self.vocabularies[attribute.0 as usize];
        let index = spellings.id(text).or_else(|| {
            let text = self.synonyms.canonical(self.attribute_name(attribute), text);
            keys.id(&Vocabulary::key(text)).or_else(|| spellings.find(text)).or_else(|| {
                compact.get_or_init(|| spelling::CompactIndex::new(spellings)).find(text)
            })
        });
        index.map(|index| ValueId(self.first_values[attribute.0 as usize] + index))
    }

    /// The numbers of an attribute's values.
    pub(super) fn values(&self, attribute: AttributeId) -> Range<u32> {
        self.first_values[attribute.0 as usize]..self.first_values[attribute.0 as usize + 1]
    }

    pub(super) fn value_count(&self) -> usize {
        self.holder_offsets.len() - 1
    }

    pub(super) fn attribute_of(&self, value: ValueId) -> AttributeId {
        AttributeId(self.first_values.partition_point(|&first| first <= value.0) as u32 - 1)
    }

    pub(super) fn spelling(&self, value: ValueId) -> &str {
        let attribute = self.attribute_of(value).0 as usize;
        self.vocabularies[attribute].spellings.name(value.0 - self.first_values[attribute])
    }

    /// A value as the catalog spells it.
    pub(super) fn slot(&self, value: ValueId) -> Slot {
        Slot::new(self.attribute_name(self.attribute_of(value)), self.spelling(value))
    }

    pub(super) fn entity_name(&self, entity: EntityId) -> &str {
        self.spelling(ValueId(self.entity_names[entity.0 as usize]))
    }

    /// The entities that have a value, ascending. A value that the catalog lacks has none.
    pub(super) fn holders(&self, value: impl Into<Option<ValueId>>) -> &[EntityId] {
        let offset = |value: u32| self.holder_offsets[value as usize] as usize;
        value.into().map_or(&[], |ValueId(value)| &self.holders[offset(value)..offset(value + 1)])
    }

    pub(super) fn has(&self, entity: EntityId, value: impl Into<Option<ValueId>>) -> bool {
        self.holders(value).binary_search(&entity).is_ok()
    }

    /// Whether some entity has both values.
    pub(super) fn go_together(&self, a: Option<ValueId>, b: Option<ValueId>) -> bool {
        let (rare, common) =
            if self.holders(a).len() < self.holders(b).len() { (a, b) } else { (b, a) };
        self.holders(rare).iter().any(|&entity| self.has(entity, common))
    }
}

/// The nearest names, or all of them where none is near and they are few.
fn suggestions(names: &Names, name: &str) -> Vec<String> {
    let nearest = names.nearest(name);
    if nearest.is_empty() && names.len() <= 12 {
        names.iter().map(str::to_owned).collect()
    } else {
        nearest
    }
}
