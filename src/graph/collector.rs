//! From triples of names to triples of ids.

use super::GraphBuilder;
use super::names::BATCH_NAMES;

/// Numbers entities a batch at a time, which is quicker than one by one.
#[derive(Default)]
pub(super) struct Collector {
    graph: GraphBuilder,
    /// The subjects and objects of the last few triples, end to end.
    text: String,
    ends: Vec<usize>,
}

impl Collector {
    pub fn add(&mut self, [subject, relation, object]: [&str; 3]) {
        self.graph.triples.push([0, self.graph.relations.insert(relation), 0]);
        for name in [subject, object] {
            self.text.push_str(name);
            self.ends.push(self.text.len());
        }
        if self.ends.len() == BATCH_NAMES {
            self.flush();
        }
    }

    /// The length of all the names that it holds.
    pub fn bytes(&self) -> usize {
        self.graph.entities.bytes() + self.graph.relations.bytes() + self.text.len()
    }

    pub fn finish(mut self) -> GraphBuilder {
        self.flush();
        self.graph
    }

    fn flush(&mut self) {
        let mut start = 0;
        let name = |&end: &usize| &self.text[std::mem::replace(&mut start, end)..end];
        let ids = self.graph.entities.insert_all(&self.ends.iter().map(name).collect::<Vec<_>>());
        let first = self.graph.triples.len() - ids.len() / 2;
        for (triple, ends) in self.graph.triples[first..].iter_mut().zip(ids.chunks(2)) {
            (triple[0], triple[2]) = (ends[0], ends[1]);
        }
        self.text.clear();
        self.ends.clear();
    }
}
