//! Detects whether a file contains triples or a table of entities.

use std::collections::HashMap;

use super::Statements;
use super::header::{Header, has_relation_heading};
use crate::store::{Input, Rows, is_comment, without_margin};
use crate::text::fold;

/// How many rows are searched for a recurrence of the first.
const MAX_SEARCHED_ROWS: usize = 100_000;
/// How many rows are compared with each other.
const MAX_COMPARED_ROWS: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    Triples,
    /// JSON, or other than three columns, with no headings of triples.
    Table,
    /// Three columns, of which one is headed as names.
    NamedTable,
    /// A table to a reader that accepts tables, though its rows could be read as triples.
    ProbableTable,
    /// Three columns with evidence for both.
    Ambiguous,
}

impl Shape {
    pub fn detect(input: &Input) -> Self {
        if Statements::is_rdf(input) {
            return Self::Triples;
        }
        if input.is_json() {
            return Self::Table;
        }
        let rows = Rows::new(input);
        let sample = rows.sample();
        let Some(index) = find_header(&sample) else { return Self::Table };
        let first_row = without_margin(&sample[index]);
        match first_row.len() {
            _ if Self::is_triples_header(first_row) => Self::Triples,
            3 => Self::detect_three_columns(&rows, index, first_row),
            // An index column without a header, which the reader of triples rejects with a hint.
            4 if matches!(first_row[0].as_str(), "0" | "1") => Self::Triples,
            _ if Header::parse(first_row).is_some() || has_relation_heading(first_row) => {
                Self::ProbableTable
            }
            _ => Self::Table,
        }
    }

    pub fn is_triples_header(row: &[impl AsRef<str>]) -> bool {
        // `head name, relation, tail name` is no table.
        Header::parse(row).is_some_and(|header| !header.is_ambiguous)
            && !row.iter().any(|field| field.as_ref().eq_ignore_ascii_case("name"))
    }

    /// A table's header is unlike its other rows, and the parts of a triple recur.
    fn detect_three_columns(rows: &Rows, header_index: usize, first_row: &[String]) -> Self {
        let has_names = first_row.iter().any(|field| is_name_heading(field));
        let mut middles = HashMap::new();
        let mut row_count = 0;
        let mut conflict_count = 0;
        let mut identifier_count = 0;
        let mut recurs = false;
        let mut preceding_count = header_index + 1;
        rows.any(|fields| {
            if preceding_count > 0 || without_margin(fields) == first_row {
                preceding_count = preceding_count.saturating_sub(1);
                return false;
            }
            let &[subject, middle, object, ..] = fields else { return false };
            row_count += 1;
            if row_count <= MAX_COMPARED_ROWS {
                let earlier =
                    middles.entry(subject.to_owned()).or_insert_with(|| middle.to_owned());
                conflict_count += usize::from(earlier != middle);
                identifier_count += usize::from(middle.contains(['_', '~']));
            }
            let shares_entity = || {
                [subject, object].iter().any(|&name| name == first_row[0] || name == first_row[2])
            };
            recurs = middle == first_row[1] || (!has_names && shares_entity());
            recurs || row_count == MAX_SEARCHED_ROWS
        });
        // Headings are words in one style.
        let is_unlike_header = first_row.iter().any(|field| field.parse::<f64>().is_ok())
            || (first_row[0].starts_with(char::is_uppercase)
                && first_row[1].starts_with(char::is_lowercase));
        // A lower-case `name` in the middle is a common relation.
        let heads_names = is_name_heading(&first_row[0])
            || first_row[1] == "Name"
            || fold(&first_row[2]) == "name";
        let compared_count = row_count.min(MAX_COMPARED_ROWS);
        if recurs {
            Self::Triples
        } else if heads_names && row_count > 0 {
            Self::NamedTable
        } else if has_names {
            Self::ProbableTable
        } else if row_count == 0 || is_unlike_header || identifier_count * 2 > compared_count {
            Self::Triples
        } else if conflict_count * 10 >= compared_count {
            Self::Ambiguous
        } else {
            Self::ProbableTable
        }
    }
}

/// The header among the first rows: the first that is as wide as most, and more than half filled.
pub(crate) fn find_header(sample: &[Vec<String>]) -> Option<usize> {
    let filled = |row: &Vec<String>| row.iter().filter(|field| !field.is_empty()).count();
    let max_filled = sample.iter().filter(|row| !is_comment(row)).map(filled).max()?;
    let is_short = |row: &Vec<String>| {
        sample.iter().filter(|other| filled(other) > row.len()).count() * 2 > sample.len()
    };
    // A short row is a title only if the next looks like a header. Else the rows below it are in error.
    let names_follow = |index: usize| {
        sample.iter().skip(index + 1).take(3).flatten().any(|field| is_name_heading(field))
    };
    // `# of rooms` is a heading, in a row that has a heading for names too.
    let is_header = |row: &Vec<String>| {
        !is_comment(row)
            || row[1..].iter().any(|field| is_name_heading(field))
            || Header::parse(row).is_some()
    };
    // A row of group headings has gaps or repeats, and the real header is below it.
    let is_group_row = |index: usize| {
        let has_name =
            |row: &Vec<String>| row.iter().any(|field| field.eq_ignore_ascii_case("name"));
        let row = &sample[index];
        (filled(row) < row.len() || row.windows(2).any(|pair| pair[0] == pair[1]))
            && !has_name(row)
            && Header::parse(row).is_none()
            && sample.get(index + 1).is_some_and(has_name)
    };
    sample.iter().enumerate().position(|(index, row)| {
        filled(row) * 2 > max_filled
            && is_header(row)
            && !is_group_row(index)
            && !(is_short(row) && names_follow(index))
    })
}

pub(crate) fn is_name_heading(heading: &str) -> bool {
    let heading = fold(heading);
    matches!(heading.as_str(), "name" | "title" | "label")
        || heading.ends_with(" name")
        || heading.starts_with("name of ")
}
