//! A point in a dialog, in the numbers that the models read.

use std::sync::{Arc, OnceLock};

use super::Modalities;
use super::knowledge::{Knowledge, UNKNOWN_WORD};
use crate::graph::EntityId;
use crate::text::linker::Mention;
use crate::text::tokens::Tokens;

/// Of a longer utterance, the encoder reads this many words from the end. Linking reads them all.
pub(super) const MAX_ENCODED_WORDS: usize = 256;

pub(super) struct Utterance {
    pub words: Vec<u32>,
    /// For each word, its cue or `NONE`.
    pub cues: Vec<u32>,
    pub mentions: Vec<Mention>,
    /// Its words that few entities have in their names.
    pub name_words: Vec<u32>,
    /// In a session's cache, room for its vector once a search has encoded it.
    pub vector: Option<OnceLock<Box<[f32]>>>,
}

impl Utterance {
    /// Its memory, without its vector.
    pub fn bytes(&self) -> usize {
        let ids = self.words.capacity() + self.cues.capacity() + self.name_words.capacity();
        size_of::<Self>() + ids * size_of::<u32>() + self.mentions.capacity() * size_of::<Mention>()
    }
}

/// What a word is looked up as, besides its row of the word vectors.
#[derive(Clone, Copy)]
pub(super) struct WordEntry {
    cue: u32,
    name_word: Option<u32>,
}

/// Consecutive utterances, oldest first.
pub(super) type Heard<'a> = &'a [Arc<Utterance>];

#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    pub entity: EntityId,
    /// The log-probability that the walk begins here.
    pub prior: f32,
}

#[derive(Clone)]
pub(super) struct Turn {
    /// The last utterance and the window before it, oldest first; never none.
    pub utterances: Vec<Arc<Utterance>>,
    pub starts: Vec<Start>,
}

impl Start {
    pub fn certain(entity: EntityId) -> Self {
        Self { entity, prior: 0.0 }
    }
}

impl Knowledge {
    pub fn utterance(&self, text: &str) -> Utterance {
        let tokens = Tokens::new(text);
        let word_count = tokens.tokens.len();
        let mut utterance = Utterance {
            words: Vec::with_capacity(word_count),
            cues: Vec::with_capacity(word_count),
            name_words: Vec::new(),
            mentions: self.linker.mentions(&tokens),
            vector: None,
        };
        for (position, word) in tokens.words().enumerate() {
            let (id, entry) = self.look_up_word(word);
            utterance.words.push(id);
            utterance.cues.push(entry.cue);
            let is_encoded = position + MAX_ENCODED_WORDS >= word_count;
            utterance.name_words.extend(entry.name_word.filter(|_| is_encoded));
        }
        utterance
    }

    /// The cue that a folded word is, or `NONE`.
    pub fn find_cue(&self, word: &str) -> u32 {
        self.look_up_word(word).1.cue
    }

    /// Stemming is most of the cost of a word, so it is done once for each word of the vocabulary.
    fn look_up_word(&self, word: &str) -> (u32, WordEntry) {
        let create_entry =
            || WordEntry { cue: self.cues.find_cue(word), name_word: self.name_words.id(word) };
        let entries =
            self.word_entries.get_or_init(|| vec![OnceLock::new(); self.vocabulary.len()]);
        let id = self.vocabulary.id(word);
        let cached = id.and_then(|id| entries.get(id as usize));
        let entry = cached.map_or_else(create_entry, |cached| *cached.get_or_init(create_entry));
        (id.unwrap_or(UNKNOWN_WORD), entry)
    }

    /// The last of `said` and the window before it.
    pub fn recent<'a, T>(&self, said: &'a [T]) -> &'a [T] {
        &said[said.len().saturating_sub(self.settings.window + 1)..]
    }

    /// The utterances that the model's modalities let it read.
    pub fn heard<'a>(&self, turn: &'a Turn) -> Heard<'a> {
        match self.settings.modalities {
            Modalities::Entities => &[],
            Modalities::Sentence => &turn.utterances[turn.utterances.len() - 1..],
            Modalities::Dialog => &turn.utterances,
        }
    }
}
