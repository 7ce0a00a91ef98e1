//! Selects the column that names a table's entities.

use super::column::{Column, is_number, is_url};
use super::table::Table;
use crate::graph::is_name_heading;
use crate::text::fold;

/// The last words of headings that describe an entity or identify it by a code.
const ATTRIBUTE_WORDS: &str = "id code sku key no number ref slug date address city town state country region area \
    category type kind genre cuisine status description comment comments notes email phone";
/// A column such as `Director Name` names something other than the row.
const ROLE_WORDS: &str =
    "director author artist owner manager contact chef publisher brand parent file user";

impl Table {
    /// The index of the column of names. It contains URLs only if no other column has distinct words.
    pub(super) fn select_name_column(&self) -> usize {
        let headings: Vec<String> = self.headings.iter().map(fold).collect();
        let find = |test: &dyn Fn(usize) -> bool| (0..headings.len()).find(|&index| test(index));
        let get_distinct_count = |index: usize| self.columns[index].texts.len();
        let has_words = |index: usize| {
            !contains_urls(&self.columns[index]) && !self.columns[index].texts.iter().all(is_number)
        };
        let is_distinct =
            |index: usize| get_distinct_count(index) * 2 > self.lines.len() && has_words(index);
        let is_entity = |index: usize| {
            let with_digits =
                self.columns[index].texts.iter().filter(|text| text.contains(char::is_numeric));
            is_distinct(index)
                && !contains_word(ATTRIBUTE_WORDS, headings[index].rsplit(' ').next())
                && !headings[index].ends_with(" name")
                && with_digits.count() * 2 <= get_distinct_count(index)
        };
        let is_headed = |index: usize| is_name_heading(&headings[index]) && is_distinct(index);
        let is_role = |index: usize| contains_word(ROLE_WORDS, headings[index].rsplit(' ').nth(1));
        let select_qualified = || {
            let qualified =
                find(&|index| is_headed(index) && !is_role(index)).or_else(|| find(&is_headed))?;
            let rival = find(&is_entity).filter(|&rival| {
                let is_first = Some(rival) == find(&has_words) && rival < qualified;
                !headings[qualified].starts_with(&headings[rival])
                    && (is_role(qualified)
                        || (is_first && get_distinct_count(rival) >= get_distinct_count(qualified)))
            });
            rival.or(Some(qualified))
        };
        find(&|index| headings[index] == "name" && !contains_urls(&self.columns[index]))
            .or_else(|| self.find_query_label())
            .or_else(|| find(&|index| is_headed(index) && !headings[index].ends_with(" name")))
            .or_else(select_qualified)
            .or_else(|| find(&is_distinct))
            .or_else(|| {
                find(&|index| get_distinct_count(index) > 0 && !contains_urls(&self.columns[index]))
            })
            .unwrap_or(0)
    }

    /// The column `itemLabel` of a SPARQL result whose first column, `item`, contains IRIs.
    /// Such a result has a row for each combination of an item's values.
    pub(super) fn find_query_label(&self) -> Option<usize> {
        let label = self.headings.id(&format!("{}Label", self.headings.name(0)))?;
        contains_urls(&self.columns[0]).then_some(label as usize)
    }
}

fn contains_urls(column: &Column) -> bool {
    column.texts.iter().filter(|text| is_url(text)).count() * 2 > column.texts.len()
}

fn contains_word(words: &str, word: Option<&str>) -> bool {
    words.split_whitespace().any(|candidate| Some(candidate) == word)
}
