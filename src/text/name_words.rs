//! The entities whose names have a given rare word: a surname alone, or the rest of a series.

use super::tokens::{Tokens, is_everyday_word};
use crate::Result;
use crate::graph::{Lists, Names};
use crate::store::{Reader, Writer};

/// A word in more names than this tells too little.
const MAX_NAMES: usize = 100;

pub(crate) struct NameWords {
    words: Names,
    entities: Lists,
}

impl NameWords {
    pub fn new(names: &Names) -> Self {
        let (mut known, mut pairs) = (Names::new(), Vec::new());
        for (entity, name) in (0..).zip(names.iter()) {
            let tokens = Tokens::new(name);
            let telling = tokens.words().filter(|word| !is_everyday_word(word));
            pairs.extend(telling.map(|word| (known.insert(word), entity)));
        }
        pairs.sort_unstable();
        pairs.dedup();
        Self { entities: Lists::from_pairs(known.len(), &pairs), words: known }
    }

    /// The number of a folded word, if it is in few names.
    pub fn id(&self, word: &str) -> Option<u32> {
        self.words.id(word).filter(|&id| self.entities(id).len() <= MAX_NAMES)
    }

    /// The words are numbered below this.
    pub fn word_count(&self) -> usize {
        self.words.len()
    }

    pub fn entities(&self, word: u32) -> &[u32] {
        self.entities.get(word as usize)
    }

    pub fn store<'a>(&'a self, writer: &mut Writer<'a>) {
        self.words.store(writer, "name_words.words");
        self.entities.store(writer, "name_words.entities");
    }

    pub fn load(reader: &Reader, entities: usize) -> Result<Self> {
        let words = Names::load(reader, "name_words.words")?;
        let entities = Lists::load(reader, "name_words.entities", Some(words.len()), entities)?;
        Ok(Self { words, entities })
    }
}
