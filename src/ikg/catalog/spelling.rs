//! Matches a request's value to a catalog's that is spelled differently.

use std::collections::HashMap;

use crate::graph::Names;
use crate::text::fold_letters;

/// Writes `1,200` as `1200` and `4,5` as `4.5`. Returns `None` for any other text.
fn normalize_number(text: &str) -> Option<String> {
    let (head, tail) = text.strip_prefix('-').unwrap_or(text).split_once(',')?;
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let (groups, fraction) = tail.split_once('.').unwrap_or((tail, "0"));
    if !is_digits(head) || !is_digits(fraction) {
        None
    } else if head.len() <= 3
        && !head.starts_with('0')
        && groups.split(',').all(|group| group.len() == 3 && is_digits(group))
    {
        Some(text.replace(',', ""))
    } else {
        is_digits(tail).then(|| text.replace(',', "."))
    }
}

/// Spellings by their compact key, with `None` where several share one.
#[derive(Clone, Debug)]
pub(super) struct CompactIndex(HashMap<String, Option<u32>>);

impl CompactIndex {
    pub fn new(spellings: &Names) -> Self {
        let mut index = HashMap::new();
        for (id, spelling) in (0..).zip(spellings.iter()) {
            index.entry(compact(spelling)).and_modify(|entry| *entry = None).or_insert(Some(id));
        }
        Self(index)
    }

    /// The only spelling that differs from `text` just in the spaces, hyphens and apostrophes between letters,
    /// or in a number's separators.
    pub fn find(&self, text: &str) -> Option<u32> {
        *self.0.get(&compact(text))?
    }
}

fn compact(text: &str) -> String {
    if let Some(number) = normalize_number(text) {
        return number;
    }
    let mut key = String::new();
    let mut gap_start = None;
    for character in fold_letters(text).chars() {
        if matches!(character, ' ' | '-' | '_' | '\'' | '\u{2019}') {
            gap_start = gap_start.or(key.ends_with(char::is_alphabetic).then_some(key.len()));
        } else if let Some(start) = gap_start.take().filter(|_| character.is_alphabetic()) {
            key.truncate(start);
        }
        key.push(character);
    }
    key
}
