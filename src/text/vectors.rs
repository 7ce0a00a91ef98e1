//! Word vectors in the text format of GloVe, word2vec and fastText.

use std::path::Path;

use super::{fold_letters, words};
use crate::graph::{Names, ReadReport};
use crate::store::Lines;
use crate::{Error, Result};

/// These files list words by frequency. This many are kept even if no training dialog has them.
const COMMON_WORDS: usize = 50_000;
pub(crate) const MAX_WIDTH: usize = 4096;

/// The vectors that a model needs from a file.
pub(crate) struct WordVectors {
    pub words: Names,
    pub width: usize,
    /// A row for each word.
    pub values: Vec<f32>,
    pub report: ReadReport,
}

impl WordVectors {
    /// Reads the commonest words and those in `wanted`. Of spellings that fold alike, the first counts.
    pub fn read(path: &Path, wanted: &Names, expected_width: Option<usize>) -> Result<Self> {
        let mut vectors = Self {
            words: Names::new(),
            width: 0,
            values: Vec::new(),
            report: ReadReport::default(),
        };
        let mut lines = Lines::open(path)?;
        let mut declared_width = None;
        while let Some(line) = lines.read_bytes()? {
            if vectors.width == 0
                && declared_width.is_some_and(|width| is_binary_entry(line, width))
            {
                let message = "the binary word2vec format is not read; export it as text, as gensim's save_word2vec_format(binary=False) does";
                return Err(Error::format(path, None, message));
            }
            // word2vec cuts long words at a byte limit, which can split a character.
            let Ok(line) = str::from_utf8(line) else {
                vectors.report.skip("a word that is not UTF-8", lines.number());
                continue;
            };
            // Only ASCII spaces part the fields: some files have a vector for the no-break space.
            let fields: Vec<&str> = line.split_ascii_whitespace().collect();
            if vectors.width == 0 {
                if let [count, width] = fields[..]
                    && let (Ok(_), Ok(width)) = (count.parse::<usize>(), width.parse::<usize>())
                {
                    declared_width = Some(width).filter(|&width| width > 0);
                    continue;
                }
                let declared = declared_width.filter(|&width| width == fields.len());
                vectors.width = expected_width.or(declared).unwrap_or(fields.len().max(2) - 1);
            }
            if let Some(cause) =
                vectors.add(&fields, wanted).map_err(|message| lines.error(message))?
            {
                vectors.report.skip(cause, lines.number());
            }
        }
        if vectors.words.is_empty() {
            return Err(Error::format(path, None, "holds no word vectors"));
        }
        let details = format!(
            "word vectors in text; kept {} words of {} numbers",
            vectors.words.len(),
            vectors.width
        );
        vectors.report.details.push(details);
        Ok(vectors)
    }

    /// Adds an entry if it is needed. Returns the cause if it cannot be used.
    fn add(&mut self, fields: &[&str], wanted: &Names) -> Result<Option<&'static str>, String> {
        let (width, found) = (self.width, fields.len() - 1);
        if width > MAX_WIDTH {
            return Err(format!("a vector of {found} numbers, where the limit is {MAX_WIDTH}"));
        }
        // GloVe has a few entries with spaces in them, such as `. . .`.
        let (spelling, numbers) = fields.split_at(fields.len().saturating_sub(width).max(1));
        let is_number = |field: &&str| field.parse::<f32>().is_ok();
        if fields.len() == width && fields.iter().all(is_number) {
            return Ok(Some("no word"));
        }
        if numbers.len() != width || (spelling.len() > 1 && spelling[1..].iter().all(is_number)) {
            return Err(format!("a vector of {found} numbers, where the word size is {width}"));
        }
        let spelling = spelling.join(" ");
        let tokens = words(&spelling);
        // Tokenization drops punctuation, which would give the vector of `</s>` to `s`.
        let word = match &tokens[..] {
            [word] if word.chars().count() >= fold_letters(&spelling).chars().count() => word,
            _ => return Ok(Some("not a single word")),
        };
        let is_kept = self.words.len() < COMMON_WORDS || wanted.id(word).is_some();
        if is_kept && self.words.id(word).is_none() {
            self.words.insert(word);
            for number in numbers {
                let value = number.parse::<f32>().ok().filter(|value| value.is_finite());
                self.values.push(value.ok_or_else(|| format!("{number:?} is not a number"))?);
            }
        }
        Ok(None)
    }
}

/// Whether the bytes after the word of the first entry are raw `f32` values, where text has `width` numbers.
fn is_binary_entry(line: &[u8], width: usize) -> bool {
    let values = line.splitn(2, |&byte| byte == b' ').nth(1).unwrap_or_default();
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    !values.iter().rev().take(width.saturating_mul(2)).all(is_text)
        || (width > 1 && !values.iter().any(u8::is_ascii_whitespace))
}
