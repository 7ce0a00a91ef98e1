//! A table of entities, and how its columns become names and attributes.

use std::collections::HashMap;

use super::ReadOptions;
use super::builder::Builder;
use super::column::{Column, is_number, is_url, parse_list_literal, split};
use crate::Result;
use crate::graph::{EntityId, Names, ReadReport, find_header, is_name_heading};
use crate::store::{Input, Rows, format_names, without_margin};
use crate::text::{fold, normalize_name};

/// A nested JSON key repeats those around it, so without these a small file could fill the memory.
const MAX_COLUMNS: usize = 50_000;
const MAX_HEADING_BYTES: usize = 1000;
/// The folded names of a row that sums the others.
const TOTAL_NAMES: [&str; 7] =
    ["total", "totals", "grand total", "subtotal", "sub total", "sum", "average"];

#[derive(Default)]
pub(super) struct Table {
    pub headings: Names,
    pub columns: Vec<Column>,
    /// Each row's line, or in JSON its number.
    pub lines: Vec<u64>,
}

pub(super) fn check_heading(heading: &str) -> Result<&str, String> {
    match heading.len() {
        0..=MAX_HEADING_BYTES => Ok(heading),
        _ => Err(format!("a column's heading is over the limit of {MAX_HEADING_BYTES} bytes")),
    }
}

impl Table {
    pub fn from_rows(input: &Input, report: &mut ReadReport) -> Result<Self> {
        let rows = Rows::new(input);
        report.details.push(format!("a table in {}", rows.describe()));
        let mut titles = find_header(&rows.sample()).unwrap_or(0);
        let (mut table, mut header) = (Self::default(), None::<Vec<Option<usize>>>);
        let mut headings: Vec<String> = Vec::new();
        rows.for_each_with_comments(|line, fields, is_comment| {
            if titles > 0 {
                titles -= 1;
                report.skip("a title", line);
                return Ok(());
            }
            let Some(columns) = &header else {
                // A column without a heading, or as pandas names one, is an index or a margin.
                let has_heading =
                    |heading: &str| !heading.is_empty() && !heading.starts_with("Unnamed: ");
                let columns = fields.iter().map(|it| has_heading(it).then(|| table.column(it)));
                let columns = columns.map(Option::transpose).collect::<Result<_, _>>();
                header = Some(columns.map_err(|message| input.error(line, message))?);
                headings = fields.iter().map(|&it| it.to_owned()).collect();
                return Ok(());
            };
            // Files that were joined repeat it.
            if headings == fields {
                report.skip("the header again", line);
                return Ok(());
            }
            let width = columns.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            if is_comment && (fields.len() != columns.len() || without_margin(fields).len() == 1) {
                report.skip("a comment", line);
                return Ok(());
            }
            if fields.len() < width
                || fields.iter().skip(columns.len()).any(|field| !field.is_empty())
            {
                let mend = if fields.len() < width {
                    "an empty cell needs its delimiter"
                } else {
                    "quote a cell that holds the delimiter"
                };
                return Err(input.error(
                    line,
                    format!("the header has {width} fields and this row {}; {mend}", fields.len()),
                ));
            }
            table.start_row(line);
            for (column, text) in columns.iter().zip(fields) {
                column.iter().for_each(|&column| table.add(column, text));
            }
            Ok(())
        })?;
        Ok(table)
    }

    pub fn headings(&self) -> Vec<&str> {
        self.headings.iter().collect()
    }

    pub fn row_count(&self) -> usize {
        self.lines.len()
    }

    pub fn start_row(&mut self, line: u64) {
        self.lines.push(line);
    }

    /// The column with this heading, which is added if it is new.
    pub fn column(&mut self, heading: &str) -> Result<usize, String> {
        let column = self.headings.insert(check_heading(heading)?) as usize;
        if column == MAX_COLUMNS {
            return Err(format!("a table may have at most {MAX_COLUMNS} columns"));
        }
        self.columns.resize_with(self.headings.len(), Column::default);
        Ok(column)
    }

    /// Adds a cell to the last row.
    pub fn add(&mut self, column: usize, text: &str) {
        if !text.is_empty() {
            let Column { texts, cells } = &mut self.columns[column];
            cells.push((self.lines.len() as u32 - 1, texts.insert(&normalize_name(text))));
        }
    }

    pub fn build(
        self,
        input: &Input,
        options: &ReadOptions,
        report: &mut ReadReport,
    ) -> Result<Builder> {
        if self.lines.is_empty() || self.columns.is_empty() {
            return Err(
                input.error(None, "holds no entities; a table needs a header and a row for each")
            );
        }
        let column =
            |name: &String| self.headings.require("column", name).map(|column| column as usize);
        let names = match &options.name_column {
            Some(heading) => column(heading)?,
            None if !input.is_json() && self.is_header_data() => {
                return Err(input.error(None, format!(
                    "the first row ({}) may be data or a header; add a header above it, or give --name-column if it is one",
                    format_names(self.headings.iter())
                )));
            }
            None => self.select_name_column(),
        };
        let chosen = options.columns.iter().map(column).collect::<Result<Vec<_>>>()?;

        if self.columns[names].cells.is_empty() {
            let heading = self.headings.name(names as u32);
            return Err(input.error(None, format!("the column of names, {heading:?}, is empty")));
        }
        let mut builder = Builder::new(self.headings.name(names as u32), options.synonyms.clone());
        let entities = self.add_entities(input, names, &mut builder, report);
        let attributes: Vec<usize> = (0..self.columns.len())
            .filter(|index| *index != names && (chosen.is_empty() || chosen.contains(index)))
            .collect();
        let headings =
            format_names(attributes.iter().map(|&index| self.headings.name(index as u32)));
        report.details.push(format!(
            "names in {:?}, attributes {headings}",
            self.headings.name(names as u32)
        ));
        self.add_values(&attributes, &entities, options.separator.as_deref(), &mut builder, report);
        Ok(builder)
    }

    /// Whether the headings resemble the cells below them, as in a file without a header.
    fn is_header_data(&self) -> bool {
        // Years or ranks, which head the columns of a wide table.
        let integers: Vec<u32> =
            self.headings.iter().filter_map(|heading| heading.parse().ok()).collect();
        let has_numbered_columns = integers.len() > 1
            && integers.len() == self.headings.iter().filter(|heading| is_number(heading)).count()
            && (integers.is_sorted() || integers.iter().rev().is_sorted());
        let resembles_cells = |(heading, column): &(&str, &Column)| {
            let is_numeric = |text: &str| is_number(text) && text.contains(char::is_numeric);
            column.texts.id(heading).is_some()
                || is_url(heading)
                || (!has_numbered_columns
                    && is_numeric(heading)
                    && column.texts.iter().all(is_numeric))
        };
        let count = self.headings.iter().zip(&self.columns).filter(resembles_cells).count();
        count > 0 && count * 4 >= self.columns.len() && !self.headings.iter().any(is_name_heading)
    }

    /// Returns the entity of each row, or `None` for a row that is skipped.
    fn add_entities(
        &self,
        input: &Input,
        name_column: usize,
        builder: &mut Builder,
        report: &mut ReadReport,
    ) -> Vec<Option<EntityId>> {
        let names = self.get_first_cells(name_column);
        let keys = (self.find_query_label() == Some(name_column)).then(|| self.get_first_cells(0));
        if keys.is_some() {
            report.details.push(format!("rows merged by {:?}", self.headings.name(0)));
        }
        let is_total = self.find_totals(name_column, &names);
        let nameless =
            if input.is_json() { "no name; an object counts as a line" } else { "no name" };
        let mut entities_by_key = HashMap::new();
        let mut entities = vec![None; self.lines.len()];
        for (row, &line) in self.lines.iter().enumerate() {
            match (names[row], keys.as_ref().and_then(|keys| keys[row])) {
                (None, _) => report.skip(nameless, line),
                _ if is_total[row] => report.skip("totals", line),
                (Some(name), None) => entities[row] = Some(builder.entity(name)),
                (Some(name), Some(key)) => {
                    entities[row] =
                        Some(*entities_by_key.entry(key).or_insert_with(|| builder.entity(name)))
                }
            }
        }
        entities
    }

    fn get_first_cells(&self, column: usize) -> Vec<Option<&str>> {
        let Column { texts, cells } = &self.columns[column];
        let mut first_cells = vec![None; self.lines.len()];
        cells
            .iter()
            .rev()
            .for_each(|&(row, text)| first_cells[row as usize] = Some(texts.name(text)));
        first_cells
    }

    /// For each row, whether it is named as totals are and has only numbers. In a table of numbers
    /// alone it must be the last too, since a company may be named `Total`.
    fn find_totals(&self, name_column: usize, names: &[Option<&str>]) -> Vec<bool> {
        let is_total_name =
            |name: &str| name.len() < 16 && TOTAL_NAMES.contains(&fold(name).as_str());
        let mut is_total: Vec<bool> =
            names.iter().map(|name| name.is_some_and(is_total_name)).collect();
        if !is_total.contains(&true) {
            return is_total;
        }
        let mut has_words = false;
        for (_, column) in
            self.columns.iter().enumerate().filter(|(index, _)| *index != name_column)
        {
            let markers = column.find_missing_markers();
            for &(row, text) in &column.cells {
                let text = column.texts.name(text);
                if !is_number(text) && !markers.contains(&text) {
                    is_total[row as usize] = false;
                    has_words = true;
                }
            }
        }
        if !has_words {
            let data_count = is_total.iter().rposition(|&is_total| !is_total).unwrap_or(0);
            is_total[..data_count].fill(false);
        }
        is_total
    }

    fn add_values(
        &self,
        columns: &[usize],
        entities: &[Option<EntityId>],
        separator: Option<&str>,
        builder: &mut Builder,
        report: &mut ReadReport,
    ) {
        let mut headings_by_separator: Vec<(String, Vec<&str>)> = Vec::new();
        let mut used_markers = Names::new();
        let mut missing_count = 0;
        for &index in columns {
            let (heading, column) = (self.headings.name(index as u32), &self.columns[index]);
            let attribute = builder.attribute(heading);
            let markers = column.find_missing_markers();
            let separators = match separator {
                Some("") => Vec::new(),
                Some(separator) => vec![separator],
                None => column.detect_separators(heading),
            };
            let mut has_literals = false;
            // Each distinct text is split once, when its first cell is reached.
            let mut values_by_text = vec![None; column.texts.len()];
            for &(row, text_id) in &column.cells {
                let Some(entity) = entities[row as usize] else { continue };
                let text = column.texts.name(text_id);
                if markers.contains(&text) {
                    used_markers.insert(text);
                    missing_count += 1;
                    continue;
                }
                let values: &Vec<_> = values_by_text[text_id as usize].get_or_insert_with(|| {
                    let literal = parse_list_literal(text).filter(|_| separator != Some(""));
                    has_literals |= literal.is_some();
                    match literal {
                        Some(items) => {
                            items.iter().map(|item| builder.value(attribute, item)).collect()
                        }
                        None => split(text, &separators)
                            .into_iter()
                            .map(|item| builder.value(attribute, item))
                            .collect(),
                    }
                });
                builder.facts.extend(values.iter().map(|&value| (value, entity)));
            }
            let split_at =
                (!separators.is_empty()).then(|| format!("split at {}", format_names(&separators)));
            for description in
                split_at.into_iter().chain(has_literals.then(|| "read as list literals".to_owned()))
            {
                match headings_by_separator.iter_mut().find(|(other, _)| *other == description) {
                    Some((_, headings)) => headings.push(heading),
                    None => headings_by_separator.push((description, vec![heading])),
                }
            }
        }
        let describe = |(description, headings): (String, Vec<&str>)| {
            format!("{} {description}", format_names(headings))
        };
        report.details.extend(headings_by_separator.into_iter().map(describe));
        report.omit(
            missing_count,
            &format!("missing values ({})", format_names(used_markers.iter())),
        );
    }
}
