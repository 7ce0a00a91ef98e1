//! A session's memory of the utterances that it has read.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::knowledge::Knowledge;
use super::turn::Utterance;

/// What a session keeps of its utterances by default.
pub const DEFAULT_CACHE_BYTES: usize = 8 << 20;

/// Two generations, each of half the limit. When the newer is full the older is dropped, so what is
/// still in use stays.
pub(super) struct SentenceCache {
    limit: usize,
    newer: HashMap<String, Arc<Utterance>>,
    older: HashMap<String, Arc<Utterance>>,
    newer_bytes: usize,
}

impl SentenceCache {
    pub fn new(limit: usize) -> Self {
        Self { limit, newer: HashMap::new(), older: HashMap::new(), newer_bytes: 0 }
    }

    pub fn utterance(&mut self, knowledge: &Knowledge, text: &str) -> Arc<Utterance> {
        if self.limit == 0 {
            return Arc::new(knowledge.utterance(text));
        }
        if let Some(known) = self.newer.get(text) {
            return Arc::clone(known);
        }
        let utterance = self.older.remove(text).unwrap_or_else(|| {
            Arc::new(Utterance { vector: Some(OnceLock::new()), ..knowledge.utterance(text) })
        });
        let bytes =
            text.len() + utterance.bytes() + 2 * knowledge.settings.hidden_size * size_of::<f32>();
        if bytes <= self.limit / 2 {
            if self.newer_bytes + bytes > self.limit / 2 {
                (self.older, self.newer_bytes) = (std::mem::take(&mut self.newer), 0);
            }
            self.newer_bytes += bytes;
            self.newer.insert(text.to_owned(), Arc::clone(&utterance));
        }
        utterance
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Graph;

    #[test]
    fn it_keeps_what_is_in_use_and_stays_within_its_limit() {
        let graph = Graph::from_triples([["Emma", "by", "Jane Austen"]]);
        let device = crate::compute::Device::cpu(1).unwrap();
        let knowledge =
            Knowledge::new(Default::default(), Default::default(), &graph, &device).unwrap();
        let mut cache = SentenceCache::new(20_000);
        let [used, forgotten] = ["Emma", "Austen"].map(|text| cache.utterance(&knowledge, text));
        for number in 0..500 {
            cache.utterance(&knowledge, &format!("number {number}"));
            assert!(Arc::ptr_eq(&used, &cache.utterance(&knowledge, "Emma")));
            assert!((cache.newer.len() + cache.older.len()) * 512 <= 20_000);
        }
        assert!(!Arc::ptr_eq(&forgotten, &cache.utterance(&knowledge, "Austen")));
    }
}
