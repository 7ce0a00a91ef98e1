//! Tables in JSON: an object for each entity.

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::table::{Table, check_heading};
use crate::Result;
use crate::graph::{ReadReport, is_name_heading};
use crate::store::{Input, format_names};

const FORM: &str = r#"[{"name": "...", "attribute": "value"}, ...]"#;

pub(super) fn read(input: &Input, report: &mut ReadReport) -> Result<Table> {
    report.details.push(format!("a table in {}", input.describe("JSON")));
    let (mut table, mut outcome) = (Table::default(), Ok(()));
    if let Ok(Record(fields)) = input.json(FORM) {
        outcome = add_document(&mut table, &fields, report);
    } else {
        input.for_each_json(FORM, |Record(fields)| {
            if outcome.is_ok() {
                outcome = match &fields[..] {
                    [(_, rows)] if is_rows(rows) => add_rows(&mut table, rows),
                    _ => add_row(&mut table, fields.iter().map(|(key, value)| (key, value))),
                };
            }
        })?;
    }
    outcome.map(|()| table).map_err(|message| input.error(None, message))
}

/// A file that is one object: a wrapper such as `{"count": 2, "places": [...]}`, several such
/// lists, or a lone entity.
fn add_document(
    table: &mut Table,
    fields: &[(String, Value)],
    report: &mut ReadReport,
) -> Result<(), String> {
    let values = || fields.iter().map(|(_, value)| value);
    match values().filter(|value| is_rows(value)).collect::<Vec<_>>()[..] {
        [rows] => add_rows(table, rows),
        [_, _, ..]
            if !fields.iter().any(|(key, value)| is_name_heading(key) && value.is_string()) =>
        {
            let lists = || fields.iter().filter(|(_, value)| is_rows(value));
            report.details.push(format!(
                "the lists {} as values of \"type\"",
                format_names(lists().map(|(key, _)| key))
            ));
            for (key, rows) in lists() {
                for row in rows.as_array().into_iter().flatten().filter_map(Value::as_object) {
                    add_row(table, row.iter())?;
                    table.column("type").map(|column| table.add(column, key.trim()))?;
                }
            }
            Ok(())
        }
        [] if !values().all(|value| value.is_object() || value.is_array()) => {
            add_row(table, fields.iter().map(|(key, value)| (key, value)))
        }
        _ => Err(format!(
            "does not hold one list of entities; the form is {FORM}, which pandas calls orient=\"records\""
        )),
    }
}

fn is_rows(value: &Value) -> bool {
    value.as_array().is_some_and(|rows| !rows.is_empty() && rows.iter().all(Value::is_object))
}

fn add_rows(table: &mut Table, rows: &Value) -> Result<(), String> {
    let mut rows = rows.as_array().into_iter().flatten().filter_map(Value::as_object);
    rows.try_for_each(|row| add_row(table, row.iter()))
}

fn add_row<'a>(
    table: &mut Table,
    mut fields: impl Iterator<Item = (&'a String, &'a Value)>,
) -> Result<(), String> {
    table.start_row(table.row_count() as u64 + 1);
    fields.try_for_each(|(heading, value)| add_cell(table, heading.trim(), value))
}

fn add_cell(table: &mut Table, heading: &str, value: &Value) -> Result<(), String> {
    let text = match value {
        Value::Null => return Ok(()),
        Value::Array(values) => {
            return values.iter().try_for_each(|value| add_cell(table, heading, value));
        }
        Value::Object(fields) => {
            let outer = check_heading(heading)?;
            let add = |(key, value)| add_cell(table, &format!("{outer}.{key}"), value);
            return fields.iter().try_for_each(add);
        }
        Value::String(text) => text.trim(),
        Value::Bool(_) | Value::Number(_) => &value.to_string(),
    };
    table.column(heading).map(|column| table.add(column, text))
}

/// A JSON object's fields in the file's order, which decides the column of names.
struct Record(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Record {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object for each entity")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(field) = fields.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
