//! The words of an utterance that point at a relation's name.
//!
//! Each stem in a name has a random direction. A name is the sum of its stems, and a cue the sum of
//! the stems that it can stand for, so their dot product measures the match. This needs no training,
//! and so serves relations that no dialog has used.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ndarray::{Array1, Array2};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rust_stemmers::{Algorithm, Stemmer};
use xxhash_rust::xxh3::xxh3_64;

use super::tokens::is_function_word;
use super::words;
use crate::compute::NONE;
use crate::graph::Names;

/// Unrelated stems match by chance with a spread of 1/16.
pub(crate) const CUE_WIDTH: usize = 256;
/// Cutting stems short joins `director` to `directed`, which the stemmer keeps apart.
const STEM_LETTERS: usize = 6;
const SYNONYM_WEIGHT: f32 = 0.7;
/// The weight of the words that only qualify a name: a remark in brackets, or a path before it.
const QUALIFIER_WEIGHT: f32 = 0.3;

pub(crate) fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).chars().take(STEM_LETTERS).collect()
}

/// Other words and phrases for a word in the name of a relation.
pub(crate) fn synonyms(word: &str) -> &'static [&'static str] {
    static THESAURUS: LazyLock<BTreeMap<String, Vec<&str>>> = LazyLock::new(|| {
        let mut thesaurus = BTreeMap::<String, Vec<&str>>::new();
        let lines = include_str!("english/thesaurus.txt").lines();
        for (heads, others) in lines.filter_map(|line| line.split_once(" | ")) {
            for head in heads.split(' ') {
                let synonyms = thesaurus.entry(stem(head)).or_default();
                synonyms.extend(heads.split(' ').chain(others.split(", ")));
                synonyms.sort_unstable();
                synonyms.dedup();
            }
        }
        thesaurus
    });
    THESAURUS.get(&stem(word)).map_or(&[], Vec::as_slice)
}

/// The words in the name of a relation, be it `Place of birth`, `birthPlace` or `/person/birth_place`.
pub(crate) struct RelationName {
    /// The words of the name proper.
    pub phrase: Vec<String>,
    qualifiers: Vec<String>,
}

impl RelationName {
    pub fn new(name: &str) -> Self {
        let name = name.trim_start_matches('~');
        let mut spaced = String::new();
        for (previous, c) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
            if previous.is_lowercase() && c.is_uppercase() {
                spaced.push(' ');
            }
            spaced.push(c);
        }
        let spaced = spaced.replace("__", "/");
        let is_path = spaced.starts_with('/') || spaced.contains("://");
        let (path, last) =
            spaced.rsplit_once(['/', '#']).filter(|_| is_path).unwrap_or(("", &spaced));
        let (phrase, remark) = last.split_once(" (").unwrap_or((last, ""));
        Self { phrase: words(phrase), qualifiers: [words(path), words(remark)].concat() }
    }

    /// The words of the phrase that carry its meaning.
    pub fn keywords(&self) -> impl Iterator<Item = &str> {
        self.phrase.iter().map(String::as_str).filter(|word| !is_function_word(word))
    }

    fn weighted(&self) -> impl Iterator<Item = (&str, f32)> {
        let qualifiers = self.qualifiers.iter().filter(|word| !is_function_word(word));
        let qualifiers = qualifiers.map(|word| (word.as_str(), QUALIFIER_WEIGHT));
        self.keywords().map(|word| (word, 1.0)).chain(qualifiers)
    }
}

/// The cues for a set of relations.
pub(crate) struct Cues {
    /// The stems that are cues.
    pub stems: Names,
    /// A row for each cue.
    pub vectors: Array2<f32>,
    /// A row of unit length for each relation, or of zeros if its name has no keyword.
    pub names: Array2<f32>,
}

impl Cues {
    /// The cue that a folded word is, or `NONE`.
    pub fn find_cue(&self, word: &str) -> u32 {
        self.stems.id(&stem(word)).unwrap_or(NONE)
    }

    /// The sum of the vectors of `cues`, or `None` if all are `NONE`.
    pub fn sum_vectors(&self, cues: impl IntoIterator<Item = u32>) -> Option<Array1<f32>> {
        let mut vectors =
            cues.into_iter().filter(|&cue| cue != NONE).map(|cue| self.vectors.row(cue as usize));
        let first = vectors.next()?.to_owned();
        Some(vectors.fold(first, |sum, vector| sum + vector))
    }

    pub fn new(relations: &Names) -> Self {
        let mut names = Array2::zeros((relations.len(), CUE_WIDTH));
        // For each cue, how well it stands for each stem in a name.
        let mut cues = BTreeMap::<String, BTreeMap<String, f32>>::new();
        for (name, mut row) in relations.iter().zip(names.rows_mut()) {
            for (word, weight) in RelationName::new(name).weighted() {
                let own = stem(word);
                row.scaled_add(weight, &direction(&own));
                for synonym in synonyms(word).iter().filter(|it| !it.contains(' ')) {
                    let meanings = cues.entry(stem(synonym)).or_default();
                    meanings.entry(own.clone()).or_insert(SYNONYM_WEIGHT);
                }
                cues.entry(own.clone()).or_default().insert(own, 1.0);
            }
            let length = row.dot(&row).sqrt().max(f32::MIN_POSITIVE);
            row /= length;
        }
        let mut vectors = Array2::zeros((cues.len(), CUE_WIDTH));
        for (meanings, mut row) in cues.values().zip(vectors.rows_mut()) {
            meanings.iter().for_each(|(stem, &weight)| row.scaled_add(weight, &direction(stem)));
        }
        Self { stems: cues.keys().collect(), vectors, names }
    }
}

fn direction(stem: &str) -> Array1<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(xxh3_64(stem.as_bytes()));
    let size = (CUE_WIDTH as f32).sqrt().recip();
    Array1::from_shape_fn(CUE_WIDTH, |_| if rng.random() { size } else { -size })
}
