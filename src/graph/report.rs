//! How a reader interpreted a file, and what it left out.

use std::fmt;

use serde::Serialize;

/// How a file was read. It displays what was skipped as one line, which is empty if nothing was.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ReadReport {
    /// Lines that were skipped, by cause.
    pub skipped: Vec<Skipped>,
    /// Triples that repeat an earlier one.
    pub duplicates: usize,
    /// The format, then the columns and separators that were used.
    pub details: Vec<String>,
    /// What was left out other than whole lines, such as missing values and unknown keys.
    pub omissions: Vec<String>,
    /// Each alias that a graph file defines, with the name of its entity.
    #[serde(skip)]
    pub aliases: Vec<(String, String)>,
}

/// The lines that were skipped for one cause.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Skipped {
    /// Why, such as `an empty field`.
    pub cause: &'static str,
    /// How many.
    pub count: usize,
    /// The first of them, counted from 1.
    pub first_line: u64,
}

impl ReadReport {
    /// Whether every line was used.
    pub fn is_empty(&self) -> bool {
        self.skipped.is_empty() && self.duplicates == 0 && self.omissions.is_empty()
    }

    /// One line with the details and everything that was skipped.
    pub fn summarize(&self) -> String {
        let skipped = if self.is_empty() { String::new() } else { format!("; {self}") };
        format!("read as {}{skipped}", self.details.join("; "))
    }

    /// A report whose only detail is the `format`.
    pub(crate) fn new(format: String) -> Self {
        Self { details: vec![format], ..Self::default() }
    }

    /// Records that `count` of some `items` were left out, if there were any.
    pub(crate) fn omit(&mut self, count: usize, items: &str) {
        if count > 0 {
            self.omissions.push(format!("skipped {items}: {count}"));
        }
    }

    pub(crate) fn skip(&mut self, cause: &'static str, line: u64) {
        match self.skipped.iter_mut().find(|skipped| skipped.cause == cause) {
            Some(skipped) => skipped.count += 1,
            None => self.skipped.push(Skipped { cause, count: 1, first_line: line }),
        }
    }
}

impl fmt::Display for ReadReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let skipped = self.skipped.iter().map(|Skipped { cause, count, first_line }| match count {
            1 => format!("skipped line {first_line} ({cause})"),
            _ => format!("skipped {count} lines ({cause}; the first is line {first_line})"),
        });
        let duplicates =
            (self.duplicates > 0).then(|| format!("duplicate triples merged: {}", self.duplicates));
        formatter.write_str(
            &skipped
                .chain(self.omissions.iter().cloned())
                .chain(duplicates)
                .collect::<Vec<_>>()
                .join(", "),
        )
    }
}
