//! Tells a file's format, and makes a catalog of its triples.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::builder::Builder;
use super::table::Table;
use super::{Catalog, Synonyms, json};
use crate::graph::{self, EntityId, ReadReport, Shape, Statements};
use crate::store::{Input, Reader};
use crate::text::fold_letters;
use crate::{Error, Result};

/// What a delimited file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// A header, then an entity on each row
    Table,
    /// A subject, a relation and an object on each row
    Triples,
}

/// How to read a catalog. The defaults suit most files.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// By default it is told from the content.
    pub format: Option<Format>,
    /// The table's column of names.
    pub name_column: Option<String>,
    /// The columns or relations to use. None means all.
    pub columns: Vec<String>,
    /// What separates several values in a cell. Empty means that cells are never split.
    pub separator: Option<String>,
    /// Other words for values.
    pub synonyms: Synonyms,
    /// The options that are shared with the graph readers.
    pub graph: graph::ReadOptions,
}

impl ReadOptions {
    /// The format that the options state or imply.
    pub(super) fn get_explicit_format(&self) -> Result<Option<Format>> {
        let has_table_option = self.name_column.is_some() || self.separator.is_some();
        let format = self.format.or(has_table_option.then_some(Format::Table));
        match (format, &self.graph.triple_columns) {
            (Some(Format::Table), Some(_)) => Err(Error::Invalid(
                "--triple-columns conflicts with --format table, --name-column and --separator"
                    .into(),
            )),
            (_, Some(_)) => Ok(Some(Format::Triples)),
            (_, None) => Ok(format),
        }
    }
}

impl Catalog {
    /// Reads a table, triples, RDF or a trained model. `docs/formats.md` has the details.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<(Self, ReadReport)> {
        let path = path.as_ref();
        if Reader::recognises(path) {
            return Ok((Self::load(path, options)?, ReadReport::new("an IKG model".to_owned())));
        }
        Self::from_input(&Input::read_sheet(path, options.graph.sheet.as_deref())?, options)
    }

    /// Reads a delimited table from memory.
    pub fn parse(table: &str) -> Result<Self> {
        let options = ReadOptions { format: Some(Format::Table), ..ReadOptions::default() };
        Ok(Self::from_input(&Input::from_text("table.csv", table), &options)?.0)
    }

    /// Reads text in any of the formats of [`Self::read`].
    pub fn from_input(input: &Input, options: &ReadOptions) -> Result<(Self, ReadReport)> {
        let mut report = ReadReport::default();
        let format = match (options.get_explicit_format()?, Statements::is_rdf(input)) {
            // JSON-LD without its extension can be a table too.
            (Some(Format::Table), true) if input.is_json() => Format::Table,
            (_, true) => Format::Triples,
            (Some(format), _) => format,
            (None, _) => match Shape::detect(input) {
                Shape::Triples => Format::Triples,
                Shape::Table | Shape::NamedTable | Shape::ProbableTable => Format::Table,
                Shape::Ambiguous => {
                    let message = "its three columns may be a table under a header, or triples; give --format table or --format triples";
                    return Err(input.error(None, message));
                }
            },
        };
        let table = match format {
            Format::Triples => None,
            // The reader of triples refuses JSON by name.
            Format::Table if input.is_json() => {
                Some(json::read(input, &mut report)?).filter(|table| {
                    !matches!(options.get_explicit_format(), Ok(None))
                        || !Shape::is_triples_header(&table.headings())
                })
            }
            Format::Table => Some(Table::from_rows(input, &mut report)?),
        };
        let builder = match table {
            Some(table) => table.build(input, options, &mut report)?,
            None => from_statements(input, options, &mut report)?,
        };
        let catalog = builder.finish();
        if catalog.holders.len() == catalog.entity_count() {
            return Err(input.error(None, "no entity has a value, so there is nothing to rank by"));
        }
        Ok((catalog, report))
    }
}

/// Every subject is an entity, and every relation an attribute.
fn from_statements(
    input: &Input,
    options: &ReadOptions,
    report: &mut ReadReport,
) -> Result<Builder> {
    let statements = Statements::read(input, &options.graph, report)?;
    let (relations, triples) = (&statements.graph.relations, &statements.graph.triples);
    let chosen = options
        .columns
        .iter()
        .map(|name| relations.require("relation", name))
        .collect::<Result<Vec<_>>>()?;
    let headings = ["name".to_owned(), "entity".to_owned()]
        .into_iter()
        .chain((2..).map(|n| format!("entity {n}")));
    let heading = headings
        .into_iter()
        .find(|heading| relations.iter().all(|it| fold_letters(it) != *heading))
        .expect("an endless list");

    let mut builder = Builder::new(&heading, options.synonyms.clone());
    // Relations that differ only in case or accents are one attribute.
    let mut spellings = HashMap::new();
    let mut attribute =
        |name| builder.attribute(spellings.entry(fold_letters(name)).or_insert(name));
    let attributes: Vec<_> = (0..)
        .zip(relations.iter())
        .map(|(id, name)| (chosen.is_empty() || chosen.contains(&id)).then(|| attribute(name)))
        .collect();
    let mut entities: Vec<Option<EntityId>> = vec![None; statements.graph.entities.len()];
    for &[subject, ..] in triples {
        entities[subject as usize].get_or_insert_with(|| builder.entity(statements.name(subject)));
    }
    for &[subject, relation, object] in triples {
        if let (Some(attribute), Some(entity)) =
            (attributes[relation as usize], entities[subject as usize])
        {
            let value = builder.value(attribute, statements.name(object));
            builder.facts.push((value, entity));
            builder.links.extend(entities[object as usize].map(|linked| (value, linked)));
        }
    }
    add_aliases(&statements, &mut builder.synonyms);
    Ok(builder)
}

/// Makes each alias a synonym for requests, unless it is a node's name or stands for several names.
fn add_aliases(statements: &Statements, synonyms: &mut Synonyms) {
    if statements.aliases.is_empty() {
        return;
    }
    let nodes = 0..statements.graph.entities.len() as u32;
    let names: HashSet<String> = nodes.map(|node| fold_letters(statements.name(node))).collect();
    let mut targets = HashMap::new();
    for (alias, node) in &statements.aliases {
        let name = statements.name(*node);
        let target = targets.entry(fold_letters(alias)).or_insert(Some(name));
        target.take_if(|other| *other != name);
    }
    let mut aliases = Synonyms::default();
    for (alias, name) in targets {
        if let Some(name) = name.filter(|_| !names.contains(&alias)) {
            aliases.insert("", &alias, name);
        }
    }
    aliases.extend(synonyms);
    *synonyms = aliases;
}
