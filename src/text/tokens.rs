//! Splitting text into words.

use std::ops::Range;
use std::sync::LazyLock;

use hashbrown::HashSet;
use unicode_segmentation::UnicodeSegmentation;

use super::fold;

/// One word of an utterance. In a script without spaces, one character.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Token {
    /// Its bytes within [`Tokens::text`].
    pub span: Range<usize>,
    pub capitalised: bool,
    /// It is the first word of a sentence, where a capital says nothing.
    pub opens_sentence: bool,
    /// An opening quotation mark stands straight before it.
    pub quoted: bool,
}

/// The words of a text.
pub(crate) struct Tokens {
    /// The words as [`fold`] spells them, with no separator, so that a run of words is one slice.
    pub text: String,
    pub tokens: Vec<Token>,
}

impl Tokens {
    pub fn new(text: &str) -> Self {
        let mut folded = String::with_capacity(text.len());
        let mut tokens = Vec::with_capacity(text.len() / 4 + 1);
        let mut end = 0;
        // In a text that is all capitals, they mark nothing.
        let has_small_letters = text.contains(char::is_lowercase);
        for (start, word) in text.unicode_word_indices() {
            let gap = &text[end..start];
            let mut opens_sentence = end == 0 || gap.contains(['.', '?', '!', '\n']);
            let mut quoted = gap.ends_with(['"', '\'', '“', '‘', '«', '「', '《']);
            let mut capitalised = has_small_letters && word.starts_with(char::is_uppercase);
            let mut push_token = |piece: &str| {
                let span = folded.len()..folded.len() + piece.len();
                folded.push_str(piece);
                folded[span.clone()].make_ascii_lowercase();
                tokens.push(Token { span, capitalised, opens_sentence, quoted });
                (opens_sentence, quoted, capitalised) = (false, false, false);
            };
            if word.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                push_token(word);
            } else {
                // Folding splits at the apostrophes and underscores that Unicode counts as part of a word.
                fold(word).split(' ').filter(|piece| !piece.is_empty()).for_each(push_token);
            }
            end = start + word.len();
        }
        Self { text: folded, tokens }
    }

    pub fn words(&self) -> impl ExactSizeIterator<Item = &str> {
        self.tokens.iter().map(|token| &self.text[token.span.clone()])
    }
}

/// The words that the models see in a text: folded, and split where Unicode puts word boundaries.
///
/// ```
/// assert_eq!(kgdial::text::words("Amélie's 导演?"), ["amelie", "s", "导", "演"]);
/// ```
pub fn words(text: &str) -> Vec<String> {
    Tokens::new(text).words().map(str::to_owned).collect()
}

/// The English words that hold a sentence together, and name nothing.
pub(crate) const FUNCTION_WORDS: &str = include_str!("english/function_words.txt");
/// The English words of small talk, which are also the titles of many films and songs.
pub(crate) const EVERYDAY_WORDS: &str = include_str!("english/everyday_words.txt");

pub(crate) fn is_function_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| FUNCTION_WORDS.split_whitespace().collect());
    WORDS.contains(word)
}

pub(crate) fn is_everyday_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        [EVERYDAY_WORDS, FUNCTION_WORDS].into_iter().flat_map(str::split_whitespace).collect()
    });
    WORDS.contains(word)
}
