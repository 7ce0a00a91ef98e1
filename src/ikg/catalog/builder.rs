//! Collects entities and their values in any order.

use super::{AttributeId, Catalog, Synonyms, ValueId, Vocabulary};
use crate::graph::{EntityId, Names};

/// A value by its place within its attribute, since numbers across attributes are given out last.
#[derive(Clone, Copy)]
pub(super) struct NewValue(AttributeId, u32);

pub(super) struct Builder {
    attributes: Names,
    vocabularies: Vec<Vocabulary>,
    entity_names: Vec<u32>,
    pub synonyms: Synonyms,
    pub facts: Vec<(NewValue, EntityId)>,
    pub links: Vec<(NewValue, EntityId)>,
}

impl Builder {
    /// `name_heading` is the attribute by which users name an entity.
    pub fn new(name_heading: &str, synonyms: Synonyms) -> Self {
        Self {
            attributes: Names::from_iter([name_heading]),
            vocabularies: vec![Vocabulary::default()],
            entity_names: Vec::new(),
            synonyms,
            facts: Vec::new(),
            links: Vec::new(),
        }
    }

    /// A new entity, even if another has this name.
    pub fn entity(&mut self, name: &str) -> EntityId {
        let (entity, name) =
            (EntityId(self.entity_names.len() as u32), self.vocabularies[0].spellings.insert(name));
        self.entity_names.push(name);
        self.facts.push((NewValue(AttributeId::NAME, name), entity));
        entity
    }

    pub fn attribute(&mut self, name: &str) -> AttributeId {
        let attribute = self.attributes.insert(name);
        self.vocabularies.resize_with(self.attributes.len(), Vocabulary::default);
        AttributeId(attribute)
    }

    /// A value, or the one that its text is a synonym of.
    pub fn value(&mut self, attribute: AttributeId, text: &str) -> NewValue {
        let text = self.synonyms.canonical(self.attributes.name(attribute.0), text);
        NewValue(attribute, self.vocabularies[attribute.0 as usize].insert(text))
    }

    pub fn finish(self) -> Catalog {
        let Self { attributes, vocabularies, entity_names, synonyms, facts, links } = self;
        let mut first_values = vec![0];
        for (attribute, vocabulary) in vocabularies.iter().enumerate() {
            first_values.push(first_values[attribute] + vocabulary.spellings.len() as u32);
        }
        let [facts, links] = [facts, links].map(|pairs| {
            let number =
                |NewValue(attribute, index)| ValueId(first_values[attribute.0 as usize] + index);
            let mut pairs: Vec<_> =
                pairs.into_iter().map(|(value, entity)| (number(value), entity)).collect();
            pairs.sort_unstable_by_key(|(value, entity)| {
                u64::from(value.0) << 32 | u64::from(entity.0)
            });
            pairs.dedup();
            pairs
        });
        let mut holder_offsets = vec![0; first_values[vocabularies.len()] as usize + 1];
        for (value, _) in &facts {
            holder_offsets[value.0 as usize + 1] += 1;
        }
        for value in 1..holder_offsets.len() {
            holder_offsets[value] += holder_offsets[value - 1];
        }
        let holders = facts.iter().map(|&(_, entity)| entity).collect();
        Catalog {
            attributes,
            vocabularies,
            first_values,
            entity_names,
            holder_offsets,
            holders,
            links,
            synonyms,
            weights: None,
        }
    }
}
