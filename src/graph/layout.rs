//! Selects the columns of delimited triples, from the options or from the first rows.

use super::header::{Header, has_relation_heading, is_index_heading};
use super::options::Column;
use super::{Names, TripleColumns};
use crate::store::{format_names, is_comment, without_margin};

pub(super) const COLUMNS_OPTION: &str = "--triple-columns SUBJECT,RELATION,OBJECT";

/// Where the rows of a file have their subject, relation and object.
pub(super) struct Layout {
    /// A constant relation repeats the subject's index.
    pub columns: [usize; 3],
    pub constant_relation: Option<String>,
    /// The maximum number of fields in a row.
    pub width: usize,
    pub header: Option<Vec<String>>,
    /// The number of rows to skip at the start.
    pub title_count: usize,
    pub is_kgtk: bool,
}

impl Layout {
    fn new(
        columns: [usize; 3],
        first_row: &[String],
        has_header: bool,
        title_count: usize,
    ) -> Self {
        let header = has_header.then(|| first_row.to_vec());
        let is_kgtk = has_header && Header::parse(first_row).is_some_and(|header| header.is_kgtk);
        Self {
            columns,
            constant_relation: None,
            width: first_row.len(),
            header,
            title_count,
            is_kgtk,
        }
    }

    /// Uses a known header, or else the first three columns.
    pub fn detect(sample: &[Vec<String>]) -> Result<Self, String> {
        // Only a header shows that the rows above it are titles. Anywhere else, a short row is an error.
        let title_count = count_titles(sample, 3);
        let plain = Self { width: 3, ..Self::new([0, 1, 2], &[], false, 0) };
        let [first_row, rows @ ..] = &sample[title_count..] else { return Ok(plain) };
        let Some(header) = Header::parse(first_row) else {
            return check_headerless(sample, title_count).map(|()| plain);
        };
        let relation =
            header.relations.iter().find(|&&column| contains_relations(first_row, rows, column));
        let Some(&relation) = relation else {
            let (subject, object) = (&first_row[header.subject], &first_row[header.object]);
            return Err(format!(
                "no column of {} names a relation; select one with {COLUMNS_OPTION}, or name a constant one, as in --triple-columns '{subject},=related to,{object}'",
                format_names(first_row)
            ));
        };
        Ok(Self::new([header.subject, relation, header.object], first_row, true, title_count))
    }

    /// Uses the columns that the user selected.
    pub fn select(
        sample: &[Vec<String>],
        TripleColumns(selected): &TripleColumns,
    ) -> Result<Self, String> {
        let resolve = |row: &[String]| {
            let find_heading = |heading: &String| {
                let headings: Names = row.iter().collect();
                let heading = headings.name(headings.find(heading)?);
                row.iter().position(|field| field == heading)
            };
            let [subject, relation, object] = selected.each_ref().map(|column| match column {
                Column::Heading(heading) => find_heading(heading),
                Column::Index(index) => (*index < row.len()).then_some(*index),
                Column::Constant(_) => None,
            });
            let relation = if let Column::Constant(_) = selected[1] { subject } else { relation };
            Some([subject?, relation?, object?])
        };
        let constant_relation = match &selected[1] {
            Column::Constant(name) => Some(name.clone()),
            _ => None,
        };
        let has_headings = selected.iter().any(|column| matches!(column, Column::Heading(_)));
        let first_index = count_titles(sample, if constant_relation.is_some() { 2 } else { 3 });
        let candidates = if has_headings {
            0..sample.len()
        } else {
            first_index..sample.len().min(first_index + 1)
        };
        let found =
            candidates.into_iter().find_map(|index| Some((index, resolve(&sample[index])?)));
        let Some((index, columns)) = found else {
            let first_row =
                sample.get(first_index).or(sample.first()).map_or(&[][..], Vec::as_slice);
            return Err(format!(
                "the columns of --triple-columns are not found; the first row has {} fields: {}",
                first_row.len(),
                format_names(first_row)
            ));
        };
        let has_header = has_headings || is_header(&sample[index], &sample[index + 1..], columns);
        // OpenKE starts a file with its number of triples.
        let has_count =
            index == 1 && matches!(&sample[0][..], [count] if count.parse::<u64>().is_ok());
        let title_count = if has_header || has_count { index } else { 0 };
        Ok(Self {
            constant_relation,
            ..Self::new(columns, &sample[index], has_header, title_count)
        })
    }

    pub fn describe(&self) -> String {
        let [subject, mut relation, object] = self.columns.map(|column| match &self.header {
            Some(header) => format!("{:?}", header[column]),
            None => format!("column {}", column + 1),
        });
        if let Some(name) = &self.constant_relation {
            relation = format!("always {name:?}");
        }
        let header = if self.header.is_some() { "" } else { "no header, " };
        format!("{header}subject {subject}, relation {relation}, object {object}")
    }
}

fn count_titles(sample: &[Vec<String>], min_field_count: usize) -> usize {
    let is_title = |row: &&Vec<String>| {
        row.iter().filter(|field| !field.is_empty()).count() < min_field_count
            || (is_comment(row) && Header::parse(row).is_none())
    };
    sample.iter().take_while(is_title).count()
}

fn get_values(rows: &[Vec<String>], column: usize) -> impl Iterator<Item = &str> {
    rows.iter()
        .filter_map(move |row| row.get(column))
        .map(String::as_str)
        .filter(|value| !value.is_empty())
}

fn is_number(text: &str) -> bool {
    text.replace(',', ".").parse::<f64>().is_ok()
}

/// An empty column, a column of weights and Gephi's column of directions contain no relations.
fn contains_relations(header: &[String], rows: &[Vec<String>], column: usize) -> bool {
    let heading = header[column].to_lowercase();
    let allows_numbers = has_relation_heading(&[&heading])
        || ["r", "p", "1", "type"].contains(&&*heading)
        || heading.ends_with("id");
    let is_relation = |value: &str| match value {
        "Directed" | "Undirected" | "Mixed" | "directed" | "undirected" => heading != "type",
        _ => allows_numbers || !is_number(value),
    };
    rows.is_empty() || get_values(rows, column).any(is_relation)
}

/// Whether `row` is a header, where `columns` were selected by position.
fn is_header(row: &[String], rows: &[Vec<String>], columns: [usize; 3]) -> bool {
    if is_number(&row[columns[0]]) {
        return is_index_heading(&row[0]);
    }
    let heads_numbers = |column: usize| {
        !row[column].is_empty()
            && !is_number(&row[column])
            && get_values(rows, column).count() > 1
            && get_values(rows, column).all(is_number)
    };
    let relation_recurs = get_values(rows, columns[1]).any(|value| value == row[columns[1]]);
    Header::parse(row).is_some()
        || (!relation_recurs
            && (has_relation_heading(row)
                || (0..row.len()).any(|column| column != columns[2] && heads_numbers(column))))
}

/// Rejects a file without a known header that would be misread as subjects, relations and objects.
fn check_headerless(sample: &[Vec<String>], title_count: usize) -> Result<(), String> {
    let starts: Vec<&str> =
        sample.iter().skip(title_count.max(1) - 1).take(3).map(|row| &*row[0]).collect();
    match (without_margin(&sample[title_count]), &starts[..]) {
        ([_, _, _], [index, "0", "1"]) if is_index_heading(index) => Err(format!(
            "the first column is a data frame's index, which leaves two for a subject, a relation and an object; select them with {COLUMNS_OPTION}"
        )),
        ([first, _, last], _) if has_relation_heading(&[first, last]) => Err(format!(
            "the first row looks like a header with its columns in another order; select them with {COLUMNS_OPTION}"
        )),
        _ => Ok(()),
    }
}
