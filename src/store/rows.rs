//! Rows of delimited text, as spreadsheets and data frames save them.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::mem::take;
use std::ops::ControlFlow;

use csv_core::ReadFieldResult;

use super::Input;
use super::input::line_ends;
use crate::Result;

/// In order of preference, where several fit equally well.
const DELIMITERS: [u8; 4] = *b"\t;,|";
const SAMPLE_ROWS: usize = 50;
/// Bounds the cost of trying a wrong delimiter, under which one open quote can take in the whole file.
const SAMPLE_BYTES: usize = 1 << 20;

/// A delimited file. Fields come trimmed, and rows without content are left out.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    input: &'a Input<'a>,
    text: &'a str,
    delimiter: u8,
    quoted: bool,
    /// Rows that start above this line are left out.
    first_line: u64,
}

/// A row with its quotes still on.
struct Raw<'r, 'a> {
    line: u64,
    fields: &'r [&'a str],
}

impl<'a> Rows<'a> {
    /// Takes the declared delimiter, or else the one under which most of the first rows have one width.
    pub(crate) fn new(input: &'a Input) -> Self {
        let text = input.text();
        if input.is_converted() {
            return Self { input, text, delimiter: b',', quoted: true, first_line: 1 };
        }
        let declared = find_declared_delimiter(text);
        let first_line = 1 + u64::from(declared.is_some());
        // In a TSV file a quote is part of a name, unless the writer quoted every field.
        let all_quoted = |line: &str| {
            line.split('\t').map(trim).all(|field| field.is_empty() || in_quotes(field).is_some())
        };
        let mut lines = text.split(['\n', '\r']).take(SAMPLE_ROWS);
        let quotes_tabs = lines.find(|line| line.trim().contains('\t')).is_some_and(all_quoted);
        let with = |delimiter| Self {
            input,
            text,
            delimiter,
            quoted: delimiter != b'\t' || quotes_tabs,
            first_line,
        };
        if let Some(delimiter) = declared {
            return with(delimiter);
        }
        let candidates = DELIMITERS.map(with).into_iter();
        candidates.min_by_key(|rows| Reverse(rows.regularity())).expect("four candidates")
    }

    /// Splits at spaces, if no delimiter occurs outside comments.
    pub(crate) fn or_space_separated(self) -> Self {
        let keeps_delimiter = self.input.is_converted() || self.regularity() > 0;
        if keeps_delimiter { self } else { Self { delimiter: b' ', quoted: true, ..self } }
    }

    /// Splits at tabs if most rows have one, for files whose rows differ in width.
    pub(crate) fn prefer_tabs(self) -> Self {
        let tabbed = Self { delimiter: b'\t', quoted: false, ..self };
        let sample = tabbed.sample();
        let tabbed_count = sample.iter().filter(|row| without_margin(row).len() > 1).count();
        let keeps_delimiter = self.delimiter == b'\t'
            || self.input.is_converted()
            || tabbed_count * 2 <= sample.len();
        if keeps_delimiter { self } else { tabbed }
    }

    /// The file's format, for a report.
    pub(crate) fn describe(&self) -> String {
        self.input.describe(match self.delimiter {
            b'\t' => "tab-separated text".to_owned(),
            b',' => "comma-separated text".to_owned(),
            b' ' => "space-separated text".to_owned(),
            delimiter => format!("text separated by {:?}", char::from(delimiter)),
        })
    }

    /// The first few rows.
    pub(crate) fn sample(&self) -> Vec<Vec<String>> {
        self.numbered_sample().into_iter().map(|(_, fields)| fields).collect()
    }

    /// The rows below the first that `header` makes something of, with that. With none, all the rows.
    pub(crate) fn below<H>(self, header: impl Fn(&[String]) -> Option<H>) -> (Self, Option<H>) {
        let mut sample = self.numbered_sample().into_iter();
        match sample.find_map(|(line, fields)| Some((line, header(&fields)?))) {
            Some((line, header)) => (Self { first_line: line + 1, ..self }, Some(header)),
            None => (self, None),
        }
    }

    /// Calls `row` with each row's line, counted from 1, and its fields.
    pub(crate) fn for_each(&self, mut row: impl FnMut(u64, &[&str]) -> Result<()>) -> Result<()> {
        self.for_each_with_comments(|line, fields, _| row(line, fields))
    }

    /// As [`Self::for_each`], with whether the row is a comment. A quoted field starts none.
    pub(crate) fn for_each_with_comments(
        &self,
        mut row: impl FnMut(u64, &[&str], bool) -> Result<()>,
    ) -> Result<()> {
        let is_open = |field: &&str| field.contains(['\n', '\r']) && in_quotes(field).is_none();
        let fault = self.visit(|Raw { line, fields: raw }, fields| {
            if self.quoted && raw.iter().any(|field| field.starts_with('"') && is_open(field)) {
                let message = "a quote is never closed, and takes in the lines below it";
                return ControlFlow::Break(self.input.error(line, message));
            }
            row(line, fields, is_comment(raw))
                .map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        fault.map_or(Ok(()), Err)
    }

    /// Whether any row passes the test. It stops at the first that does.
    pub(crate) fn any(&self, mut test: impl FnMut(&[&str]) -> bool) -> bool {
        let until_passed = |_: Raw, fields: &[&str]| match test(fields) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        self.visit(until_passed).is_some()
    }

    fn numbered_sample(&self) -> Vec<(u64, Vec<String>)> {
        let head =
            Self { text: &self.text[..self.text.floor_char_boundary(SAMPLE_BYTES)], ..*self };
        let mut sample = Vec::new();
        head.visit(|Raw { line, .. }, fields| {
            sample.push((line, fields.iter().map(|&field| field.to_owned()).collect()));
            match sample.len() {
                SAMPLE_ROWS => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            }
        });
        sample
    }

    /// How many sampled rows share the commonest width above one.
    fn regularity(&self) -> usize {
        let widths: Vec<usize> = self
            .sample()
            .iter()
            .skip_while(|row| is_comment(row))
            .map(Vec::len)
            .filter(|&width| width > 1)
            .collect();
        let sharing = |width| widths.iter().filter(|other| *other == width).count();
        widths.iter().map(sharing).max().unwrap_or(0)
    }

    fn visit<B>(&self, mut row: impl FnMut(Raw, &[&str]) -> ControlFlow<B>) -> Option<B> {
        let mut with_content = |raw: Raw, fields: &[&str]| {
            if raw.line < self.first_line || fields.iter().all(|field| field.is_empty()) {
                return ControlFlow::Continue(());
            }
            row(raw, fields)
        };
        let unquoted = |raw: Raw| {
            let fields = raw.fields;
            if !fields.iter().any(|field| field.starts_with('"')) {
                return with_content(raw, fields);
            }
            let texts: Vec<Cow<str>> = fields.iter().map(|field| self.unquote(field)).collect();
            with_content(raw, &texts.iter().map(|text| trim(text)).collect::<Vec<_>>())
        };
        self.split(unquoted).break_value()
    }

    /// Quotes that do not wrap the field are part of it. So are those in a TSV file, unless a
    /// spreadsheet doubled others inside them, as in `"""M"" is for Malice"`.
    fn unquote<'f>(&self, field: &'f str) -> Cow<'f, str> {
        match in_quotes(field) {
            Some(inner) if inner.contains('"') => inner.replace("\"\"", "\"").into(),
            Some(inner) if self.quoted => inner.into(),
            _ => field.into(),
        }
    }

    fn split<B>(&self, mut row: impl FnMut(Raw) -> ControlFlow<B>) -> ControlFlow<B> {
        let bytes = self.text.as_bytes();
        let mut reader = None;
        let (mut fields, mut start, mut line, mut inner_lines) = (Vec::new(), 0, 1, 0);
        while let Some(rest) = bytes.get(start..) {
            let length = memchr::memchr3(self.delimiter, b'\n', b'\r', rest);
            let mut end = start + length.unwrap_or(rest.len());
            if self.quoted && self.text[start..end].trim_start_matches(is_blank).starts_with('"') {
                // The library would take a quote after a space for text.
                start = end - self.text[start..end].trim_start_matches(is_blank).len();
                let build = || csv_core::ReaderBuilder::new().delimiter(self.delimiter).build();
                end = start + field_length(reader.get_or_insert_with(build), &bytes[start..]);
                inner_lines += line_ends(&bytes[start..end]);
            }
            fields.push(trim(&self.text[start..end]));
            start = end + 1;
            if bytes.get(end) != Some(&self.delimiter) {
                if self.delimiter == b' ' {
                    fields.retain(|field| !field.is_empty());
                }
                row(Raw { line, fields: &fields })?;
                fields.clear();
                line += take(&mut inner_lines) + u64::from(!bytes[end..].starts_with(b"\r\n"));
            }
        }
        ControlFlow::Continue(())
    }
}

/// The delimiter of a first line such as `sep=;`, which is Excel's way to declare one.
fn find_declared_delimiter(text: &str) -> Option<u8> {
    let (keyword, rest) = text.strip_prefix('"').unwrap_or(text).split_at_checked(4)?;
    let (&delimiter, rest) = rest.as_bytes().split_first()?;
    let mut padding = rest.iter().take_while(|byte| !b"\r\n".contains(byte));
    let is_declaration = keyword.eq_ignore_ascii_case("sep=")
        && (delimiter.is_ascii_punctuation() || b"\t ".contains(&delimiter))
        && delimiter != b'"'
        && padding.all(|byte| *byte == delimiter || b"\" ".contains(byte));
    is_declaration.then_some(delimiter)
}

/// Whether a row starts with `# ` or `##`. `#Horror` is a name.
pub(crate) fn is_comment(fields: &[impl AsRef<str>]) -> bool {
    fields.first().is_some_and(|field| matches!(field.as_ref().as_bytes(), [b'#', b' ' | b'#', ..]))
}

/// The length of the CSV field that `bytes` start with.
fn field_length(reader: &mut csv_core::Reader, bytes: &[u8]) -> usize {
    reader.reset();
    let mut length = 0;
    while length < bytes.len() {
        let (result, read, _) = reader.read_field(&bytes[length..], &mut [0; 256]);
        length += read;
        if let ReadFieldResult::Field { .. } = result {
            return length - 1;
        }
    }
    length
}

/// A row without the empty fields at its end.
pub(crate) fn without_margin<S: AsRef<str>>(fields: &[S]) -> &[S] {
    &fields
        [..fields.iter().rposition(|field| !field.as_ref().is_empty()).map_or(0, |last| last + 1)]
}

/// Files that were joined with `cat` have a byte order mark where each of them began.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

fn trim(field: &str) -> &str {
    match field.as_bytes() {
        // Most fields, told without decoding.
        [b'!'..=b'~', .., b'!'..=b'~'] => field,
        _ => field.trim_matches(is_blank),
    }
}

/// What lies between a field's quotes, if each quote in there is doubled.
fn in_quotes(field: &str) -> Option<&str> {
    let inner = field.strip_prefix('"')?.strip_suffix('"')?;
    inner.split("\"\"").all(|part| !part.contains('"')).then_some(inner)
}
