//! Text that is too long to hold, or still being written, a line at a time.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::binary::describe_unsupported;
use super::compression::Decompressed;
use super::input::{BUFFER_BYTES, BYTE_ORDER_MARK, NOT_UTF8, decode};
use crate::{Error, Result};

/// The most bytes that a line of a stream may have.
pub const MAX_LINE_BYTES: usize = 8 << 20;

/// The lines of a stream, whatever ends them.
pub struct Lines {
    reader: BufReader<Box<dyn Read>>,
    path: PathBuf,
    number: u64,
    line: Vec<u8>,
    /// The last line ended in CR, and to look for its LF could have meant waiting.
    after_cr: bool,
}

impl Lines {
    /// Opens a file, compressed or not.
    pub fn open(path: &Path) -> Result<Self> {
        let mut source = BufReader::with_capacity(BUFFER_BYTES, Decompressed::open(path)?.reader);
        if let Some(message) = describe_unsupported(source.fill_buf().map_err(Error::io(path))?) {
            return Err(Error::format(path, None, message));
        }
        Ok(Self::new(path, Box::new(decode(source))))
    }

    /// Reads UTF-8 from a source that errors call `name`.
    pub fn new(name: impl Into<PathBuf>, source: Box<dyn Read>) -> Self {
        let reader = BufReader::with_capacity(BUFFER_BYTES, source);
        Self { reader, path: name.into(), number: 0, line: Vec::new(), after_cr: false }
    }

    /// The next line that is not blank, without the spaces around it.
    pub fn read(&mut self) -> Result<Option<&str>> {
        if self.read_bytes()?.is_none() {
            return Ok(None);
        }
        str::from_utf8(without_margins(&self.line)).map(Some).map_err(|_| self.error(NOT_UTF8))
    }

    /// As [`Self::read`], without UTF-8 validation.
    pub(crate) fn read_bytes(&mut self) -> Result<Option<&[u8]>> {
        while self.fill()? {
            if !without_margins(&self.line).is_empty() {
                return Ok(Some(without_margins(&self.line)));
            }
        }
        Ok(None)
    }

    /// Whether another line can be read without waiting.
    pub fn has_more_at_hand(&self) -> bool {
        memchr::memchr2(b'\n', b'\r', self.reader.buffer().trim_ascii_start()).is_some()
    }

    /// The number of the last line that was read, counted from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether that line was complete but not UTF-8, an error after which reading can continue.
    pub fn has_invalid_utf8(&self) -> bool {
        self.line.len() <= MAX_LINE_BYTES && str::from_utf8(&self.line).is_err()
    }

    /// An error that names that line.
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::format(&self.path, Some(self.number), message)
    }

    /// Reads one line, and tells whether there was one.
    fn fill(&mut self) -> Result<bool> {
        self.line.clear();
        self.number += 1;
        loop {
            let chunk = self.reader.fill_buf().map_err(Error::io(&self.path))?;
            if chunk.is_empty() {
                return Ok(!self.line.is_empty());
            }
            if std::mem::take(&mut self.after_cr) && chunk[0] == b'\n' {
                self.reader.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', chunk);
            let length = end.unwrap_or(chunk.len());
            self.line.extend_from_slice(&chunk[..length]);
            self.after_cr = end.is_some_and(|end| chunk[end] == b'\r');
            self.reader.consume(length + usize::from(end.is_some()));
            if self.line.len() > MAX_LINE_BYTES {
                let limit = MAX_LINE_BYTES >> 20;
                return Err(self.error(format!("the line is over the limit of {limit} MiB")));
            }
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

fn without_margins(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(line).trim_ascii()
}
