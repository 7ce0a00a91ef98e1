//! The one way in for users' files.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{DeserializeOwned, Deserializer, SeqAccess, Visitor};

use super::binary::describe_unsupported;
use super::compression::{Decompressed, STANDARD_INPUT};
use crate::{Error, Result};

/// The most text, after decompression, that a file read as a whole may hold.
pub const MAX_TEXT_BYTES: u64 = 1 << 30;

const COMPRESSION_EXTENSIONS: [&str; 6] = [".gz", ".bz2", ".xz", ".zst", ".zstd", ".zip"];
/// How many names a message lists.
const MAX_LISTED_NAMES: usize = 12;
pub(super) const BYTE_ORDER_MARK: &str = "\u{feff}";
pub(super) const BUFFER_BYTES: usize = 1 << 16;
pub(super) const NOT_UTF8: &str = "not UTF-8 text; save the file as UTF-8";

/// Decodes a stream as its byte order mark says.
pub(super) fn decode(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Reads at most [`MAX_TEXT_BYTES`] into a buffer that starts with `capacity`.
pub(super) fn read_limited(path: &Path, source: impl Read, capacity: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(capacity);
    source.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes).map_err(Error::io(path))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES { Err(too_large(path)) } else { Ok(bytes) }
}

fn validate_text(path: &Path, bytes: Vec<u8>) -> Result<String> {
    let create_error =
        |bytes: &[u8], offset: usize, message: &str| match describe_unsupported(bytes) {
            Some(message) => Error::format(path, None, message),
            None => Error::format(path, Some(line_ends(&bytes[..offset]) + 1), message),
        };
    // Zero bytes are valid UTF-8, but they come from binary files and unmarked UTF-16.
    if let Some(offset) = memchr::memchr(0, &bytes) {
        let message = "holds a zero byte, so it is not UTF-8 text, but an unknown binary format or UTF-16 without a byte order mark";
        return Err(create_error(&bytes, offset, message));
    }
    String::from_utf8(bytes)
        .map_err(|error| create_error(error.as_bytes(), error.utf8_error().valid_up_to(), NOT_UTF8))
}

/// The first few of `names`, quoted, for a message.
pub(crate) fn format_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let quote = |name: &str| format!("{:?}", &name[..name.floor_char_boundary(80)]);
    let listed: Vec<String> =
        names.by_ref().take(MAX_LISTED_NAMES).map(|name| quote(name.as_ref())).collect();
    match names.count() {
        0 => listed.join(", "),
        count => format!("{} and {count} more", listed.join(", ")),
    }
}

/// The whole text of a file, with the name that errors give it.
#[derive(Debug)]
pub struct Input<'a> {
    path: PathBuf,
    text: Cow<'a, str>,
    compression: Option<&'static str>,
    /// The name of the file in a zip archive.
    member_name: Option<String>,
    /// The binary table format that `text` was converted from, as CSV.
    source_format: Option<String>,
}

impl<'a> Input<'a> {
    /// Reads a file, or standard input for `-`, of at most [`MAX_TEXT_BYTES`] after decompression.
    /// An xlsx or Parquet file is converted to CSV.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_sheet(path, None)
    }

    /// As [`Self::read`], with the `sheet` to read from an xlsx workbook.
    pub fn read_sheet(path: &Path, sheet: Option<&str>) -> Result<Self> {
        let (name, size) = match path == Path::new(STANDARD_INPUT) {
            true => (Path::new("standard input"), 0),
            false => (path, path.metadata().map_err(Error::io(path))?.len()),
        };
        if size > MAX_TEXT_BYTES {
            return Err(too_large(name));
        }
        let Decompressed { reader, compression, member_name } = Decompressed::open(path)?;
        let (text, source_format) = match read_limited(name, decode(reader), size as usize + 1)? {
            #[cfg(feature = "xlsx")]
            bytes if super::xlsx::is_workbook(&bytes) => {
                let (text, description) = super::xlsx::read_sheet(name, &bytes, sheet)?;
                (text, Some(description))
            }
            _ if sheet.is_some() => {
                return Err(Error::format(name, None, "--sheet applies only to an xlsx workbook"));
            }
            #[cfg(feature = "parquet")]
            bytes if bytes.starts_with(super::binary::PARQUET_MAGIC) => {
                (super::parquet::read_rows(name, bytes)?, Some("Parquet".to_owned()))
            }
            bytes => (validate_text(name, bytes)?, None),
        };
        Ok(Self {
            path: name.to_owned(),
            text: Cow::Owned(text),
            compression,
            member_name,
            source_format,
        })
    }

    /// Text that is already in memory. `name` stands for the file: its extension tells the format.
    pub fn from_text(name: &str, text: &'a str) -> Self {
        Self {
            path: name.into(),
            text: Cow::Borrowed(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)),
            compression: None,
            member_name: None,
            source_format: None,
        }
    }

    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The extension in lower case, looking past that of a compression format.
    pub(crate) fn extension(&self) -> String {
        let path = self.member_name.as_ref().map_or(&*self.path, Path::new);
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let stem = COMPRESSION_EXTENSIONS.iter().find_map(|extension| name.strip_suffix(extension));
        stem.unwrap_or(&name)
            .rsplit_once('.')
            .map_or_else(String::new, |(_, extension)| extension.to_owned())
    }

    /// Whether the text is CSV that was converted from a binary table.
    pub(crate) fn is_converted(&self) -> bool {
        self.source_format.is_some()
    }

    /// The file's format and compression, given the format of its text.
    pub(crate) fn describe(&self, text_format: impl Display) -> String {
        let format = self.source_format.clone().unwrap_or_else(|| text_format.to_string());
        match self.compression {
            Some(compression) => format!("{format} ({compression})"),
            None => format,
        }
    }

    pub(crate) fn error(&self, line: impl Into<Option<u64>>, message: impl Into<String>) -> Error {
        Error::format(&self.path, line.into(), message)
    }

    /// The error for text that stands for more than [`MAX_TEXT_BYTES`].
    pub(crate) fn too_large(&self) -> Error {
        too_large(&self.path)
    }

    /// Whether the text is JSON, by its extension or its start.
    pub(crate) fn is_json(&self) -> bool {
        let mut start = self.text.chars().filter(|c| !c.is_whitespace());
        let opening = (start.next(), start.next());
        matches!(opening, (Some('{'), Some('"')) | (Some('['), Some('{')))
            || self.extension().contains("json")
    }

    /// Reads JSON Lines, or one JSON array of the same values. `expected` shows what a value looks like.
    pub(crate) fn json_values<T: DeserializeOwned>(&self, expected: &str) -> Result<Vec<T>> {
        let mut values = Vec::new();
        self.for_each_json(expected, |value| values.push(value))?;
        Ok(values)
    }

    /// As [`Self::json_values`], holding one value at a time.
    pub(crate) fn for_each_json<T: DeserializeOwned>(
        &self,
        expected: &str,
        mut visit: impl FnMut(T),
    ) -> Result<()> {
        let mut parser = serde_json::Deserializer::from_str(&self.text);
        let outcome = if self.text.trim_start().starts_with('[') {
            parser.deserialize_seq(EachElement(&mut visit)).and_then(|()| parser.end())
        } else {
            parser.into_iter().try_for_each(|value| value.map(&mut visit))
        };
        outcome.map_err(|error| self.json_error(&error, expected))
    }

    /// Reads the text as one JSON value.
    pub(crate) fn json<T: DeserializeOwned>(&self, expected: &str) -> Result<T> {
        serde_json::from_str(&self.text).map_err(|error| self.json_error(&error, expected))
    }

    fn json_error(&self, error: &serde_json::Error, expected: &str) -> Error {
        self.error(error.line() as u64, json_fault(error, expected))
    }
}

/// What is wrong with some JSON, for an error that names the line itself. `expected` shows the right form.
pub fn json_fault(error: &serde_json::Error, expected: &str) -> String {
    let cause =
        error.to_string().replace(&format!(" at line {} column", error.line()), " at column");
    // An unknown key is quoted as it is.
    format!("{}; the form is {expected}", cause.replace(['\n', '\r'], " "))
}

pub(super) fn too_large(path: &Path) -> Error {
    let limit = MAX_TEXT_BYTES >> 30;
    Error::format(path, None, format!("holds more than the limit of {limit} GiB of text"))
}

struct EachElement<'f, T>(&'f mut dyn FnMut(T));

impl<'de, T: DeserializeOwned> Visitor<'de> for EachElement<'_, T> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        while let Some(element) = elements.next_element()? {
            self.0(element);
        }
        Ok(())
    }
}

/// Counts LF, CR and CRLF alike.
pub(super) fn line_ends(bytes: &[u8]) -> u64 {
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes);
    ends.filter(|&at| !bytes[at..].starts_with(b"\r\n")).count() as u64
}
