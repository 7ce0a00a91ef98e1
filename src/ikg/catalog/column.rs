//! One column of a table, and how its cells become values.

use std::collections::HashSet;

use crate::graph::Names;
use crate::text::fold;

/// What spreadsheets, data frames and databases write for a missing value.
const MISSING_MARKERS: [&str; 16] = [
    "N/A", "n/a", "N/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N", "--",
    "\u{2013}", "\u{2014}", "#VALUE!", "#DIV/0!",
];
/// Words of the headings under which a comma separates items.
const LIST_HEADINGS: [&str; 8] =
    ["tags", "genres", "cuisines", "categories", "keywords", "amenities", "languages", "topics"];

#[derive(Default)]
pub(super) struct Column {
    pub texts: Names,
    /// The row and the text of each cell that is not empty. In JSON a row may have several.
    pub cells: Vec<(u32, u32)>,
}

impl Column {
    /// The texts of the column that mean that a value is missing.
    pub fn find_missing_markers(&self) -> Vec<&'static str> {
        let contextual = ["NA", "None", "-", "?"];
        let values = || {
            self.texts
                .iter()
                .filter(|text| !MISSING_MARKERS.contains(text) && !contextual.contains(text))
        };
        let is_code =
            |text: &str| text.len() <= 4 && text.bytes().all(|byte| byte.is_ascii_uppercase());
        let is_marker = |marker: &&str| match *marker {
            // Namibia or North America, among other codes.
            "NA" => values().next().is_none() || !values().any(is_code),
            "None" => values().next().is_some() && values().all(|text| text.parse::<f64>().is_ok()),
            "-" | "--" => self.texts.id("+").is_none(),
            _ => true,
        };
        let present = MISSING_MARKERS
            .into_iter()
            .chain(contextual)
            .filter(|marker| self.texts.id(marker).is_some());
        present.filter(is_marker).collect()
    }

    /// The separators of the column's lists. A rare `|` or `;` does not hide a more common separator.
    pub fn detect_separators(&self, heading: &str) -> Vec<&'static str> {
        let mut separators = Vec::new();
        let mut max_count = 0;
        for separator in ["|", ";", ","] {
            let count = self.get_plain_texts().filter(|text| text.contains(separator)).count();
            if count > max_count && (separator != "," || self.has_comma_lists(heading)) {
                separators.push(separator);
                max_count = count;
            }
        }
        separators
    }

    fn get_plain_texts(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().filter(|text| parse_list_literal(text).is_none())
    }

    /// An item of a list is first in one cell and later in another, or has a cell to itself, or the
    /// lists are sorted. None of these is true of the parts of an address.
    fn has_comma_lists(&self, heading: &str) -> bool {
        let cells: Vec<Vec<&str>> =
            self.get_plain_texts().map(|text| split(text, &[","])).collect();
        let lists = || cells.iter().filter(|items| items.len() > 1);
        let firsts: HashSet<&str> =
            cells.iter().filter_map(|items| items.first().copied()).collect();
        let later: HashSet<&str> = lists().flat_map(|items| &items[1..]).copied().collect();
        let singles: HashSet<&str> =
            cells.iter().filter(|items| items.len() == 1).map(|items| items[0]).collect();
        let recurs = |item: &&&str| {
            !is_number(item)
                && (singles.contains(**item) || (firsts.contains(**item) && later.contains(**item)))
        };
        let item_count = lists().flatten().count();
        let is_sorted = |items: &Vec<&str>| {
            items.is_sorted() && items.iter().all(|item| item.starts_with(char::is_alphabetic))
        };
        // Each comma of an unordered list has an even chance of being in order.
        let are_sorted = item_count - lists().count() >= 6 && lists().all(is_sorted);
        item_count > 0
            && (lists().flatten().filter(recurs).count() * 4 >= item_count
                || are_sorted
                || fold(heading)
                    .rsplit(' ')
                    .next()
                    .is_some_and(|word| LIST_HEADINGS.contains(&word)))
    }
}

pub(super) fn is_number(text: &str) -> bool {
    !text.chars().any(char::is_alphabetic)
}

pub(super) fn is_url(text: &str) -> bool {
    ["http://", "https://", "www.", "urn:"]
        .iter()
        .any(|start| text.trim_start_matches('<').starts_with(start))
}

/// The trimmed, non-empty parts of `cell`.
pub(super) fn split<'a>(cell: &'a str, separators: &[&str]) -> Vec<&'a str> {
    let mut parts = vec![cell];
    for separator in separators {
        parts = parts.into_iter().flat_map(|part| part.split(separator)).map(str::trim).collect();
    }
    parts.retain(|part| !part.is_empty());
    parts
}

/// The items of a list, tuple or set of strings or numbers, as Python, NumPy and JSON write it.
pub(super) fn parse_list_literal(cell: &str) -> Option<Vec<String>> {
    let mut rest = match cell.as_bytes() {
        [b'[', .., b']'] | [b'(' | b'{', b'\'' | b'"', .., b')' | b'}'] => {
            cell[1..cell.len() - 1].trim()
        }
        _ => return None,
    };
    let is_gap = |character: char| character == ',' || character.is_whitespace();
    let mut items = Vec::new();
    while let Some(&first) = rest.as_bytes().first() {
        let length = if matches!(first, b'\'' | b'"') {
            let mut is_escaped = false;
            let end = 1 + rest[1..].bytes().position(|byte| {
                let is_end = byte == first && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
                is_end
            })?;
            let unescape = |_| rest[1..end].replace("\\'", "'").replace("\\\\", "\\");
            items.push(
                serde_json::from_str(&rest[..=end]).unwrap_or_else(unescape).trim().to_owned(),
            );
            end + 1
        } else {
            let item = rest.split(is_gap).next()?;
            if !matches!(item, "None" | "null" | "nan") {
                item.parse::<f64>().ok()?;
                items.push(item.to_owned());
            }
            item.len()
        };
        rest = rest[length..].trim_start_matches(is_gap);
    }
    items.retain(|item| !item.is_empty());
    Some(items)
}
