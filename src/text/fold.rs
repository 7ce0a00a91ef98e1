//! The spelling under which names are compared.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Lowers the case, drops accents, and turns each run of punctuation, underscores and spaces into one space.
///
/// ```
/// assert_eq!(kgdial::text::fold("  Amélie_(2001 Film)"), "amelie 2001 film");
/// ```
pub fn fold(text: &str) -> String {
    fold_with(text, |c| !c.is_alphanumeric() && (c.is_ascii() || !is_combining_mark(c)))
}

/// As [`fold`], but symbols stay, so that `A+` and `A-`, or `$` and `$$`, remain two values.
pub(crate) fn fold_letters(text: &str) -> String {
    fold_with(text, char::is_whitespace)
}

/// The NFC form of `name`, with a space for each no-break space, so that names that look equal are equal.
pub(crate) fn normalize_name(name: &str) -> Cow<'_, str> {
    if name.is_ascii() || (!name.contains('\u{a0}') && unicode_normalization::is_nfc(name)) {
        return Cow::Borrowed(name);
    }
    name.nfc().map(|character| if character == '\u{a0}' { ' ' } else { character }).collect()
}

fn fold_with(text: &str, is_gap: impl Fn(char) -> bool) -> String {
    if text.is_ascii() {
        return join_words(text.chars().map(|c| c.to_ascii_lowercase()), text.len(), is_gap);
    }
    // Composing again keeps Hangul syllables and voiced kana whole.
    let letters = text.nfkd().flat_map(char::to_lowercase).filter(|&c| !is_accent(c)).nfc();
    join_words(letters, text.len(), is_gap)
}

fn join_words(
    chars: impl Iterator<Item = char>,
    capacity: usize,
    is_gap: impl Fn(char) -> bool,
) -> String {
    let mut folded = String::with_capacity(capacity);
    let mut gap = false;
    for c in chars {
        if is_gap(c) {
            gap = !folded.is_empty();
            continue;
        }
        if std::mem::take(&mut gap) {
            folded.push(' ');
        }
        match plain_letters(c) {
            Some(letters) => folded.push_str(letters),
            None => folded.push(c),
        }
    }
    folded
}

/// Marks that writers leave out at will. The vowel signs of Indic scripts and Thai are letters, and stay.
fn is_accent(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{300}'..='\u{36f}' | '\u{5b0}'..='\u{5bd}' | '\u{64b}'..='\u{652}' | '\u{fe00}'..='\u{fe0f}')
}

/// Letters that Unicode does not decompose, as they are typed on a keyboard that lacks them.
fn plain_letters(c: char) -> Option<&'static str> {
    Some(match c {
        'ß' => "ss",
        'æ' => "ae",
        'œ' => "oe",
        'þ' => "th",
        'ø' => "o",
        'ł' => "l",
        'đ' | 'ð' => "d",
        'ı' => "i",
        'ς' => "σ",
        _ => return None,
    })
}
