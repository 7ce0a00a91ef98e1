//! The cells of a binary table as CSV text, so that every reader of rows accepts it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use super::MAX_TEXT_BYTES;
use super::input::too_large;
use crate::{Error, Result};

/// CSV text of at most [`MAX_TEXT_BYTES`].
pub(super) struct Grid<'a> {
    path: &'a Path,
    pub text: String,
}

impl<'a> Grid<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, text: String::new() }
    }

    pub fn push_row(&mut self, cells: &[String]) -> Result<()> {
        for (index, cell) in cells.iter().enumerate() {
            if index > 0 {
                self.text.push(',');
            }
            if cell.contains([',', '"', '\n', '\r']) {
                self.text.extend(["\"", &cell.replace('"', "\"\""), "\""]);
            } else {
                self.text.push_str(cell);
            }
        }
        self.text.push('\n');
        check_size(self.path, self.text.len() as u64)
    }
}

pub(super) fn check_size(path: &Path, byte_count: u64) -> Result<()> {
    if byte_count > MAX_TEXT_BYTES { Err(too_large(path)) } else { Ok(()) }
}

pub(super) fn format_error(path: &Path, format: &str, cause: impl std::fmt::Display) -> Error {
    let cause = cause.to_string().replace(['\n', '\r'], " ");
    Error::format(path, None, format!("unreadable {format} file: {cause}"))
}

/// Runs a decoder whose library panics on some corrupt files, and returns an error for those.
pub(super) fn catch_panic<T>(
    path: &Path,
    format: &str,
    decode: impl FnOnce() -> Result<T>,
) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(format_error(path, format, "corrupt or unsupported data")))
}
