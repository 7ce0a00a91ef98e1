//! A user's other words for values.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::graph::ReadReport;
use crate::store::{Input, Rows, without_margin};
use crate::text::{fold, fold_letters};

/// Other words for values. They apply to the catalog's own cells and to users' requests alike.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Synonyms {
    /// By folded synonym, then by folded attribute, which is empty for any.
    values: BTreeMap<String, BTreeMap<String, String>>,
}

impl Synonyms {
    /// Reads rows of `synonym, value` or `attribute, synonym, value`. A header may give another order.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::read_with_report(path)?.0)
    }

    /// As [`Self::read`], with a report of how the file was read.
    pub fn read_with_report(path: impl AsRef<Path>) -> Result<(Self, ReadReport)> {
        let input = Input::read(path.as_ref())?;
        let (mut synonyms, (rows, header)) =
            (Self::default(), Rows::new(&input).below(Self::header));
        rows.for_each(|line, fields| {
            let entry = match (header, without_margin(fields)) {
                (Some(columns), _) => {
                    columns.map(|at| at.and_then(|at| fields.get(at).copied()).unwrap_or(""))
                }
                (None, &[synonym, value]) => ["", synonym, value],
                (None, &[attribute, synonym, value]) => [attribute, synonym, value],
                _ => [""; 3],
            };
            let [attribute, synonym, value] = entry;
            if synonym.is_empty() || value.is_empty() {
                return Err(input.error(
                    line,
                    "expected a synonym and a value, or an attribute, a synonym and a value",
                ));
            }
            match synonyms.insert(attribute, synonym, value) {
                Some(earlier) if fold_letters(&earlier) != fold_letters(value) => {
                    Err(input.error(line, format!("{synonym:?} already stands for {earlier:?}")))
                }
                _ => Ok(()),
            }
        })?;
        let mut report = ReadReport::new(format!("synonyms in {}", rows.describe()));
        report.details.push(
            if header.is_some() { "columns by heading" } else { "no header, the value last" }
                .to_owned(),
        );
        Ok((synonyms, report))
    }

    /// Makes `synonym` stand for `value` under `attribute`, or under any if that is empty.
    /// Returns what it stood for before.
    pub fn insert(&mut self, attribute: &str, synonym: &str, value: &str) -> Option<String> {
        self.values
            .entry(fold_letters(synonym))
            .or_default()
            .insert(fold(attribute), value.to_owned())
    }

    /// Adds those of `other`, which win where both have one.
    pub(super) fn extend(&mut self, other: &Self) {
        for (synonym, values) in &other.values {
            self.values.entry(synonym.clone()).or_default().extend(values.clone());
        }
    }

    pub(super) fn canonical<'a>(&'a self, attribute: &str, text: &'a str) -> &'a str {
        if self.values.is_empty() {
            return text;
        }
        let values = self.values.get(&fold_letters(text));
        values
            .and_then(|values| values.get(&fold(attribute)).or_else(|| values.get("")))
            .map_or(text, String::as_str)
    }

    /// The columns of the attribute, the synonym and the value, if this row is a header.
    fn header(fields: &[String]) -> Option<[Option<usize>; 3]> {
        let headings: [&[&str]; 3] =
            [&["attribute", "slot", "type"], &["synonym", "alias"], &["value", "canonical"]];
        let column =
            |names: &[&str]| fields.iter().position(|field| names.contains(&fold(field).as_str()));
        Some(headings.map(column))
            .filter(|[_, synonym, value]| synonym.is_some() && value.is_some())
    }
}
