//! The options of the graph readers.

use std::str::FromStr;

use serde::Deserialize;

use crate::{Error, Result};

/// How to read a graph file. The defaults suit most files.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// The columns of the triples, as headings or positions from 1; `=NAME` is a constant relation
    #[cfg_attr(feature = "cli", arg(long, value_name = "SUBJECT,RELATION,OBJECT"))]
    pub triple_columns: Option<TripleColumns>,
    /// Skip and count the invalid lines of N-Triples, N-Quads or delimited triples
    #[cfg_attr(feature = "cli", arg(long))]
    pub skip_bad_lines: bool,
    /// The sheet of an xlsx workbook, if not the first with data
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub sheet: Option<String>,
}

/// The columns of the subject, the relation and the object. It parses from `SUBJECT,RELATION,OBJECT`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Vec<serde_json::Value>")]
pub struct TripleColumns(pub(super) [Column; 3]);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Column {
    Heading(String),
    /// Counted from 0.
    Index(usize),
    /// The same text in every row.
    Constant(String),
}

impl TripleColumns {
    /// Each of `columns` is a heading or a position from 1. The relation may be a constant, `=NAME`.
    pub fn new(columns: &[impl AsRef<str>]) -> Result<Self> {
        let columns: Vec<&str> = columns.iter().map(|column| column.as_ref().trim()).collect();
        let error = |cause: &str| Error::Invalid(format!("triple columns {columns:?}: {cause}"));
        let [subject, relation, object] = columns[..] else {
            return Err(error("expected three, as SUBJECT,RELATION,OBJECT"));
        };
        let parse_column = |text: &str| match text.parse::<usize>() {
            Ok(0) => Err(error("positions start at 1")),
            Ok(position) => Ok(Column::Index(position - 1)),
            Err(_) if text.is_empty() => Err(error("a heading is empty")),
            Err(_) => Ok(Column::Heading(text.to_owned())),
        };
        if subject == relation || relation == object || subject == object {
            return Err(error("the three columns must differ"));
        }
        let relation = match relation.strip_prefix('=').map(str::trim) {
            Some("") => return Err(error("the constant relation is empty")),
            Some(name) => Column::Constant(name.to_owned()),
            None => parse_column(relation)?,
        };
        Ok(Self([parse_column(subject)?, relation, parse_column(object)?]))
    }
}

impl FromStr for TripleColumns {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new(&text.split(',').collect::<Vec<_>>())
    }
}

impl TryFrom<Vec<serde_json::Value>> for TripleColumns {
    type Error = Error;

    fn try_from(columns: Vec<serde_json::Value>) -> Result<Self> {
        let texts = columns
            .iter()
            .map(|column| column.as_str().map_or_else(|| column.to_string(), str::to_owned));
        Self::new(&texts.collect::<Vec<_>>())
    }
}
