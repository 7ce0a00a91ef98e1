//! The lists that the context features are summed over, in two CSR levels.
//!
//! A *source list* holds the sources of one fact about an entity, such as the training paths that start
//! at it. A *source* has a dialog, a multiplier and a *key list*: the entities that it counts for. So the
//! members of a dialog are stored once, however many entities it is a source of.

use crate::graph::{EntityId, Graph, Lists};
use crate::walker::counts::Counts;
use crate::walker::knowledge::Knowledge;

/// An entity with more edges than this says too little about its neighbors to list them.
const MAX_LISTED_DEGREE: usize = 400;
/// The dialogs that are read for an entity. It bounds the cost of a turn, whatever the size of the corpus.
pub(super) const MAX_LISTED_DIALOGS: u32 = 200;

/// The source lists that each entity has, and then those of the rare words in names.
#[derive(Clone, Copy)]
pub(super) enum SourceList {
    /// One source, whose key is the entity.
    Itself,
    /// One source, whose keys are the targets of its edges.
    Neighbors,
    /// The paths that start at it. The key of each is its end.
    PathEnds,
    /// The paths that end at it. The key of each is its start.
    PathStarts,
    /// The dialogs that have it, or an even sample of them. The keys of each are its entities.
    Dialogs,
    /// One source, whose keys are the entities with the word in their names.
    NamesWithWord,
}

impl SourceList {
    /// The number of this list of an entity, or of a word.
    pub fn get_id(self, entity_count: usize, entity_or_word: u32) -> u32 {
        self as u32 * entity_count as u32 + entity_or_word
    }
}

pub(super) fn list_neighbors(graph: &Graph, entity: u32) -> &[u32] {
    let edges = graph.edges(EntityId(entity));
    if edges.len() > MAX_LISTED_DEGREE { &[] } else { &graph.edge_targets()[edges] }
}

#[derive(Default)]
pub(super) struct ContextLists {
    /// Each source list's sources, as their key lists.
    pub sources: Lists,
    /// Each source's dialog. One that no dialog gave has the number after the last dialog's.
    pub source_dialogs: Vec<u32>,
    /// How many sources each stands for.
    pub source_multipliers: Vec<f32>,
    pub keys: Lists,
}

impl ContextLists {
    pub fn new(knowledge: &Knowledge, counts: &Counts) -> Self {
        let Knowledge { graph, usage, name_words, .. } = knowledge;
        let entity_count = graph.entities().len() as u32;
        let no_dialog = usage.dialogs() as u32;
        let mut lists = Self::default();

        // The key list with an entity's number holds just that entity.
        for entity in 0..entity_count {
            lists.add_constant_list(&[entity], no_dialog);
        }
        for entity in 0..entity_count {
            lists.add_constant_list(list_neighbors(graph, entity), no_dialog);
        }

        let mut paths = Vec::new();
        for dialog in 0..usage.dialogs() {
            for path in usage.paths_of(dialog) {
                let start = graph.edge_source(path[0] as usize).0;
                let end = graph.edge_targets()[path[path.len() - 1] as usize];
                paths.push(([start, end], dialog as u32));
            }
        }
        for (own_side, other_side) in [(0, 1), (1, 0)] {
            let pairs = (0..).zip(&paths).map(|(index, (ends, _))| (ends[own_side], index));
            for indices in Lists::from_pairs(entity_count as usize, &Vec::from_iter(pairs)).iter() {
                let paths = indices.iter().map(|&index| paths[index as usize]);
                lists.add_list(paths.map(|(ends, dialog)| (ends[other_side], dialog)), 1);
            }
        }

        let first_member_list = lists.keys.len() as u32;
        let mut memberships = Vec::with_capacity(counts.members.values().len());
        for (dialog, members) in (0..).zip(counts.members.iter()) {
            lists.keys.push(members.iter().copied());
            memberships.extend(members.iter().map(|&entity| (entity, dialog)));
        }
        for dialogs in Lists::from_pairs(entity_count as usize, &memberships).iter() {
            let stride = dialogs.len().div_ceil(MAX_LISTED_DIALOGS as usize).max(1);
            let sample = dialogs.iter().step_by(stride);
            lists.add_list(sample.map(|&dialog| (first_member_list + dialog, dialog)), stride);
        }

        for word in 0..name_words.word_count() as u32 {
            lists.add_constant_list(name_words.entities(word), no_dialog);
        }
        lists
    }

    /// Adds a source list with one source, which counts in every fold.
    fn add_constant_list(&mut self, keys: &[u32], no_dialog: u32) {
        let key_list = self.keys.push(keys.iter().copied());
        self.add_list([(key_list, no_dialog)], 1);
    }

    /// Adds a source list, from the key list and the dialog of each source.
    fn add_list(&mut self, sources: impl IntoIterator<Item = (u32, u32)>, multiplier: usize) {
        self.sources.push(sources.into_iter().map(|(key_list, dialog)| {
            self.source_dialogs.push(dialog);
            self.source_multipliers.push(multiplier as f32);
            key_list
        }));
    }
}
