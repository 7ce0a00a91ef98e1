//! From a list of triples to compressed rows.

use std::borrow::Cow;

use super::{Graph, Names};
use crate::text::normalize_name;

/// Triples in any order, duplicates included.
#[derive(Default)]
pub(crate) struct GraphBuilder {
    pub(crate) entities: Names,
    pub(crate) relations: Names,
    pub(crate) triples: Vec<[u32; 3]>,
}

impl GraphBuilder {
    /// Gives relation `i` the name `names[i]`. Relations with one name are merged.
    pub(super) fn rename_relations(mut self, names: &[impl AsRef<str>]) -> Self {
        self.relations = Names::new();
        let ids: Vec<u32> = names.iter().map(|name| self.relations.insert(name.as_ref())).collect();
        self.triples.iter_mut().for_each(|triple| triple[1] = ids[triple[1] as usize]);
        self
    }

    /// Applies [`normalize_name`] once to each distinct name, and merges the names that become equal.
    pub(super) fn normalize_names(mut self) -> Self {
        for (names, columns) in [(&mut self.entities, &[0, 2][..]), (&mut self.relations, &[1])] {
            if names.iter().all(|name| matches!(normalize_name(name), Cow::Borrowed(_))) {
                continue;
            }
            let originals = std::mem::take(names);
            let ids: Vec<u32> =
                originals.iter().map(|name| names.insert(&normalize_name(name))).collect();
            for triple in &mut self.triples {
                columns.iter().for_each(|&column| triple[column] = ids[triple[column] as usize]);
            }
        }
        self
    }

    /// A counting sort by subject, then a small sort within each subject.
    pub(crate) fn build(self) -> Graph {
        let Self { entities, relations, triples } = self;
        let mut cursors = vec![0; entities.len() + 1];
        for &[subject, ..] in &triples {
            cursors[subject as usize + 1] += 1;
        }
        for entity in 1..cursors.len() {
            cursors[entity] += cursors[entity - 1];
        }
        let mut keys = vec![0u64; triples.len()];
        for [subject, relation, object] in triples {
            keys[cursors[subject as usize]] = u64::from(relation) << 32 | u64::from(object);
            cursors[subject as usize] += 1;
        }

        let mut offsets = Vec::with_capacity(cursors.len());
        let (mut edge_relations, mut edge_targets) =
            (Vec::with_capacity(keys.len()), Vec::with_capacity(keys.len()));
        let mut start = 0;
        offsets.push(0);
        for &end in &cursors[..entities.len()] {
            keys[start..end].sort_unstable();
            for copies in keys[start..end].chunk_by(u64::eq) {
                edge_relations.push((copies[0] >> 32) as u32);
                edge_targets.push(copies[0] as u32);
            }
            offsets.push(u32::try_from(edge_targets.len()).expect("fewer than 2^32 edges"));
            start = end;
        }
        Graph { entities, relations, offsets, edge_relations, edge_targets }
    }
}
