//! A catalog and its learned weights as one model file.

use std::path::Path;

use super::builder::Builder;
use super::{AttributeId, Catalog, ReadOptions, Synonyms, ValueId};
use crate::graph::{EntityId, Names};
use crate::ikg::coupling::MIN_WEIGHT;
use crate::store::{Reader, Writer};
use crate::{Error, Result};

const KIND: &str = "ikg";

impl Catalog {
    /// Writes a model file, which [`Self::read`] takes in place of the table.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut texts = Names::new();
        let values = (0..self.value_count() as u32).map(ValueId);
        let text_of: Vec<u32> =
            values.clone().map(|value| texts.insert(self.spelling(value))).collect();
        let row = |value: ValueId, entity: EntityId| {
            [entity.0, self.attribute_of(value).0, text_of[value.0 as usize]]
        };
        let facts: Vec<u32> = (values.skip(self.values(AttributeId::NAME).len()))
            .flat_map(|value| {
                self.holders(value).iter().flat_map(move |&entity| row(value, entity))
            })
            .collect();
        let links: Vec<u32> =
            self.links.iter().flat_map(|&(value, entity)| row(value, entity)).collect();
        let names: Vec<u32> =
            self.entity_names.iter().map(|&name| text_of[name as usize]).collect();

        let mut writer = Writer::new(KIND);
        self.attributes.store(&mut writer, "attributes");
        texts.store(&mut writer, "texts");
        if let Some(weights) = &self.weights {
            writer.tensor("weights", &[weights.len()], weights);
        }
        writer
            .tensor("names", &[names.len()], &names)
            .tensor("facts", &[facts.len() / 3, 3], &facts)
            .tensor("links", &[links.len() / 3, 3], &links)
            .json("synonyms", &self.synonyms)
            .save(path.as_ref())
    }

    pub(super) fn load(path: &Path, options: &ReadOptions) -> Result<Self> {
        if options.name_column.is_some()
            || options.separator.is_some()
            || options.graph.triple_columns.is_some()
            || !options.columns.is_empty()
        {
            let path = path.display();
            return Err(Error::Invalid(format!(
                "{path}: a model's columns were fixed when it was trained"
            )));
        }
        let reader = Reader::open(path, KIND)?;
        let (attributes, texts) =
            (Names::load(&reader, "attributes")?, Names::load(&reader, "texts")?);
        let indices = |name| reader.tensor::<u32>(name).map(|(_, values)| values);
        let (names, facts, links) = (indices("names")?, indices("facts")?, indices("links")?);
        let weights = reader
            .has("weights")
            .then(|| reader.tensor::<f32>("weights").map(|it| it.1))
            .transpose()?;

        let row_fits = |row: &[u32]| {
            let ranges = [0..names.len(), 1..attributes.len(), 0..texts.len()];
            row.len() == 3
                && ranges.iter().zip(row).all(|(range, &index)| range.contains(&(index as usize)))
        };
        let fits = !facts.is_empty()
            && attributes.iter().collect::<Names>().len() == attributes.len()
            && names.iter().all(|&text| (text as usize) < texts.len())
            && facts.chunks(3).chain(links.chunks(3)).all(row_fits)
            && weights.iter().all(|it| {
                it.len() == attributes.len() && it.iter().all(|w| (MIN_WEIGHT..=1.0).contains(w))
            });
        if !fits {
            return Err(reader.damaged("its entities, values and weights do not fit together"));
        }

        // The stored values have been through the stored synonyms already.
        let mut builder = Builder::new(attributes.name(0), options.synonyms.clone());
        for name in attributes.iter() {
            builder.attribute(name);
        }
        for &text in &names {
            builder.entity(texts.name(text));
        }
        let mut pair = |row: &[u32]| {
            (builder.value(AttributeId(row[1]), texts.name(row[2])), EntityId(row[0]))
        };
        let (facts, links): (Vec<_>, _) =
            (facts.chunks(3).map(&mut pair).collect(), links.chunks(3).map(&mut pair).collect());
        builder.facts.extend(facts);
        builder.links = links;
        let mut synonyms: Synonyms = reader.json("synonyms")?;
        synonyms.extend(&options.synonyms);
        Ok(Self { weights, synonyms, ..builder.finish() })
    }
}
