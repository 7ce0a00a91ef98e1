//! Finds the names of entities in text.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::OnceLock;

use hashbrown::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::tokens::{Tokens, is_everyday_word};
use super::words;
use crate::Result;
use crate::graph::{EntityId, Lists, Names};
use crate::store::{Reader, Writer};

/// Longer names are not looked for.
const MAX_NAME_WORDS: usize = 32;
/// A key that more entities share links only this many: see [`Linker::rank_ambiguous_keys`].
const MAX_ENTITIES_PER_KEY: usize = 64;
/// The most mentions in one utterance. It bounds all later work on a turn.
const MAX_MENTIONS: usize = 512;
const ARTICLES: [&str; 3] = ["the", "a", "an"];

/// An index of names by their folded words run together, so that `spiderman` is `Spider-Man`.
#[derive(Clone, Debug)]
pub(crate) struct Linker {
    keys: Names,
    /// For each key, `2 · entity`, plus 1 if the key is only part of that entity's name.
    entries: Lists,
    filter: OnceLock<KeyFilter>,
}

/// Nearly every run of words is no key, and no start of one. This tells so from the cache.
#[derive(Clone, Debug)]
struct KeyFilter {
    /// A bit for each key, by its hash.
    bits: Vec<u64>,
    /// By the hash of a key's first [`PREFIX_BYTES`]: the greatest length of such a key, saturated.
    max_lengths: Vec<u8>,
}

const PREFIX_BYTES: usize = 6;

impl KeyFilter {
    fn new(keys: &Names) -> Self {
        let word_count = (keys.len() / 4).next_power_of_two();
        let mut filter = Self { bits: vec![0; word_count], max_lengths: vec![0; 8 * word_count] };
        for key in keys.iter() {
            let (word, bit) = filter.locate_bit(key);
            filter.bits[word] |= bit;
            if let Some(index) = filter.locate_prefix(key) {
                let length = u8::try_from(key.len()).unwrap_or(u8::MAX);
                filter.max_lengths[index] = filter.max_lengths[index].max(length);
            }
        }
        filter
    }

    fn locate_bit(&self, key: &str) -> (usize, u64) {
        let hash = xxh3_64(key.as_bytes());
        ((hash / 64) as usize & (self.bits.len() - 1), 1 << (hash % 64))
    }

    fn locate_prefix(&self, key: &str) -> Option<usize> {
        let prefix = key.as_bytes().first_chunk::<PREFIX_BYTES>()?;
        Some(xxh3_64(prefix) as usize & (self.max_lengths.len() - 1))
    }

    fn may_contain(&self, key: &str) -> bool {
        let (word, bit) = self.locate_bit(key);
        self.bits[word] & bit != 0
    }

    /// False only if no key is longer than `prefix` and starts with it.
    fn may_extend(&self, prefix: &str) -> bool {
        let max_length =
            self.locate_prefix(prefix).map_or(u8::MAX, |index| self.max_lengths[index]);
        max_length == u8::MAX || usize::from(max_length) > prefix.len()
    }
}

/// Words that may name an entity.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mention {
    pub entity: EntityId,
    pub span: Range<usize>,
    pub letters: usize,
    /// The words are a part or the plural of the name.
    pub inexact: bool,
    /// A longer mention covers them.
    pub nested: bool,
    /// Quotation marks, or a capital where no sentence starts, mark them as a name.
    pub titled: bool,
    /// The number of entities that they may name.
    pub rivals: usize,
}

/// A run of words that equals a key. It expands to one [`Mention`] for each entry.
struct KeyMatch<'a> {
    key_id: u32,
    /// The entries to link, which are a prefix of the key's.
    entries: &'a [u32],
    span: Range<usize>,
    letter_count: usize,
    is_plural: bool,
    is_nested: bool,
    is_titled: bool,
}

fn is_partial_name(entry: u32) -> bool {
    entry % 2 == 1
}

/// Keeps the best matches that expand to at most [`MAX_MENTIONS`] mentions, in text order.
fn retain_best_matches(matches: &mut Vec<KeyMatch<'_>>) {
    matches.sort_unstable_by_key(|key_match| {
        let KeyMatch { entries, span, is_plural, is_nested, is_titled, .. } = key_match;
        let is_inexact = *is_plural || entries.iter().all(|&entry| is_partial_name(entry));
        (*is_nested, is_inexact, !is_titled, entries.len(), Reverse((span.start, span.end)))
    });
    // Repeats of a key come last, so that they displace no other name.
    let mut seen_keys = HashSet::new();
    let repeats: Vec<_> =
        matches.extract_if(.., |key_match| !seen_keys.insert(key_match.key_id)).collect();
    matches.extend(repeats);
    let mut remaining_count = MAX_MENTIONS;
    matches.retain_mut(|KeyMatch { entries, .. }| {
        *entries = &entries[..entries.len().min(remaining_count)];
        remaining_count -= entries.len();
        !entries.is_empty()
    });
    matches.sort_unstable_by_key(|key_match| (key_match.span.start, key_match.span.end));
}

impl Linker {
    pub fn new<'a>(names: impl Iterator<Item = (&'a str, EntityId)>) -> Self {
        let (mut keys, mut pairs) = (Names::new(), Vec::new());
        for (name, entity) in names {
            let mut seen = Vec::new();
            for (form, words) in forms(name).into_iter().enumerate() {
                let key = words.concat();
                if !key.is_empty() && !seen.contains(&key) {
                    pairs.push((keys.insert(&key), 2 * entity.0 + u32::from(form > 0)));
                    seen.push(key);
                }
            }
        }
        Self { entries: Lists::from_pairs(keys.len(), &pairs), keys, filter: OnceLock::new() }
    }

    /// Orders the entries of each key that has over [`MAX_ENTITIES_PER_KEY`]: whole names first, and
    /// then by descending priority.
    pub fn rank_ambiguous_keys<P: Ord>(&mut self, get_priority: impl Fn(EntityId) -> P) {
        for key_id in 0..self.entries.len() {
            let entries = self.entries.get_mut(key_id);
            if entries.len() > MAX_ENTITIES_PER_KEY {
                entries.sort_by_cached_key(|&entry| {
                    (is_partial_name(entry), Reverse(get_priority(EntityId(entry / 2))), entry)
                });
            }
        }
    }

    /// The mentions, in the order of their first words; of more than [`MAX_MENTIONS`], the best.
    /// Everyday words count only if they are titled.
    pub fn mentions(&self, tokens: &Tokens) -> Vec<Mention> {
        let mut matches = self.find_matches(tokens);
        let mut mention_count = 0;
        for KeyMatch { entries, is_nested, .. } in &mut matches {
            if entries.len() > MAX_ENTITIES_PER_KEY {
                *entries = &entries[..MAX_ENTITIES_PER_KEY];
                // Inside a longer name, such a common short form is no evidence for any other entity.
                if *is_nested {
                    *entries =
                        &entries[..entries.partition_point(|&entry| !is_partial_name(entry))];
                }
            }
            mention_count += entries.len();
        }
        if mention_count > MAX_MENTIONS {
            retain_best_matches(&mut matches);
        }
        let mut mentions = Vec::with_capacity(mention_count.min(MAX_MENTIONS));
        for key_match in &matches {
            let rivals = self.entries.get(key_match.key_id as usize).len();
            mentions.extend(key_match.entries.iter().map(|&entry| Mention {
                entity: EntityId(entry / 2),
                span: key_match.span.clone(),
                letters: key_match.letter_count,
                inexact: key_match.is_plural || is_partial_name(entry),
                nested: key_match.is_nested,
                titled: key_match.is_titled,
                rivals,
            }));
        }
        mentions
    }

    fn find_matches(&self, Tokens { text, tokens }: &Tokens) -> Vec<KeyMatch<'_>> {
        let mut matches: Vec<KeyMatch<'_>> = Vec::new();
        let mut covered = 0;
        for start in 0..tokens.len() {
            let first = matches.len();
            let (mut titled, mut everyday) = (tokens[start].quoted, true);
            for (end, token) in (start + 1..).zip(&tokens[start..]).take(MAX_NAME_WORDS) {
                let key = &text[tokens[start].span.start..token.span.end];
                let (prefix, word) = key.split_at(key.len() - token.span.len());
                if !self.get_filter().may_extend(prefix) {
                    break;
                }
                titled |= token.capitalised && !token.opens_sentence && word != "i";
                everyday = everyday && is_everyday_word(word);
                if everyday && !titled {
                    continue;
                }
                let exact = self.id(key).map(|id| (id, false));
                let Some((id, plural)) = exact.or_else(|| Some((self.singular(key, word)?, true)))
                else {
                    continue;
                };
                matches.push(KeyMatch {
                    key_id: id,
                    entries: self.entries.get(id as usize),
                    span: start..end,
                    letter_count: key.chars().count(),
                    is_plural: plural,
                    is_nested: end <= covered,
                    is_titled: titled,
                });
            }
            if let Some((longest, shorter)) = matches[first..].split_last_mut() {
                shorter.iter_mut().for_each(|key_match| key_match.is_nested = true);
                covered = covered.max(longest.span.end);
            }
        }
        matches
    }

    fn get_filter(&self) -> &KeyFilter {
        self.filter.get_or_init(|| KeyFilter::new(&self.keys))
    }

    fn id(&self, key: &str) -> Option<u32> {
        if self.get_filter().may_contain(key) { self.keys.id(key) } else { None }
    }

    fn singular(&self, key: &str, last_word: &str) -> Option<u32> {
        let stem = key.strip_suffix('s').filter(|_| last_word.len() > 3)?;
        self.id(stem).or_else(|| self.id(&format!("{}y", stem.strip_suffix("ie")?)))
    }

    pub fn store<'a>(&'a self, writer: &mut Writer<'a>) {
        self.keys.store(writer, "linker.keys");
        self.entries.store(writer, "linker.entries");
    }

    pub fn load(reader: &Reader, entities: usize) -> Result<Self> {
        let keys = Names::load(reader, "linker.keys")?;
        let entries = Lists::load(reader, "linker.entries", Some(keys.len()), 2 * entities)?;
        Ok(Self { keys, entries, filter: OnceLock::new() })
    }
}

/// A name's words, and then its shorter forms: without a closing remark in brackets, without a
/// subtitle, and without a leading article.
fn forms(name: &str) -> Vec<Vec<String>> {
    let remark = name.trim_end().strip_suffix([')', '）']).and_then(|it| it.rfind(['(', '（']));
    let plain = &name[..remark.unwrap_or(name.len())];
    let title = plain.split_once(": ").map_or(plain, |(title, _)| title);
    let mut spellings = vec![name, plain, title];
    spellings.dedup();
    let mut forms: Vec<Vec<String>> = spellings.into_iter().map(words).collect();
    let bare = forms.iter().filter(|form| form.len() > 1 && ARTICLES.contains(&&*form[0]));
    forms.extend(bare.map(|form| form[1..].to_vec()).collect::<Vec<_>>());
    forms
}
