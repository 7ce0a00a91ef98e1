//! The counts that follow from the training paths and mentions, on the host.

use std::ops::Range;

use super::usage::Usage;
use crate::graph::{Graph, Lists};
use crate::text::linker::Mention;

/// How often dialogs used one entity.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EntityCounts {
    /// Paths that end at it.
    pub ends: u32,
    /// Paths that pass through it.
    pub passed: u32,
    /// Paths that start at it.
    pub starts: u32,
    /// Dialogs that name it or have it on a path.
    pub dialogs: u32,
    /// Dialogs that name it.
    pub named: u32,
    /// Dialogs that name it and have it on a path.
    pub named_and_walked: u32,
}

impl EntityCounts {
    fn zip_with(self, other: Self, combine: fn(u32, u32) -> u32) -> Self {
        Self {
            ends: combine(self.ends, other.ends),
            passed: combine(self.passed, other.passed),
            starts: combine(self.starts, other.starts),
            dialogs: combine(self.dialogs, other.dialogs),
            named: combine(self.named, other.named),
            named_and_walked: combine(self.named_and_walked, other.named_and_walked),
        }
    }

    /// The fraction of the dialogs that name it which go on to walk over it, smoothed.
    pub fn get_link_rate(self) -> f32 {
        (self.named_and_walked as f32 + 0.3) / (self.named as f32 + 1.0)
    }
}

/// One hop of a training path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EdgeUse {
    pub edge: u32,
    pub dialog: u32,
}

/// Counts over all the training dialogs.
pub(super) struct Counts {
    pub entities: Vec<EntityCounts>,
    /// The first hops, and the later ones, by ascending edge.
    edge_uses: [Vec<EdgeUse>; 2],
    /// By dialog: the entities that it names or has on a path, ascending.
    pub members: Lists,
    /// For each value of `members`: that dialog's own counts of that entity.
    pub member_counts: Vec<EntityCounts>,
}

impl Counts {
    pub fn new(graph: &Graph, usage: &Usage) -> Self {
        let mut counts = Self {
            entities: vec![EntityCounts::default(); graph.entities().len()],
            edge_uses: Default::default(),
            members: Lists::default(),
            member_counts: Vec::new(),
        };
        let zero = EntityCounts::default();
        let mut events = Vec::new();
        for dialog in 0..usage.dialogs() {
            events.clear();
            for path in usage.paths_of(dialog) {
                let start = graph.edge_source(path[0] as usize).0;
                events.push((start, EntityCounts { starts: 1, ..zero }));
                for (hop, &edge) in path.iter().enumerate() {
                    counts.edge_uses[hop.min(1)].push(EdgeUse { edge, dialog: dialog as u32 });
                    let ends = u32::from(hop + 1 == path.len());
                    let event = EntityCounts { ends, passed: 1 - ends, ..zero };
                    events.push((graph.edge_targets()[edge as usize], event));
                }
            }
            let mentions = usage.mentions.get(dialog).iter();
            events.extend(mentions.map(|&entity| (entity, EntityCounts { named: 1, ..zero })));
            counts.add_dialog(&mut events);
        }
        counts.edge_uses.iter_mut().for_each(|uses| uses.sort_unstable());
        counts
    }

    /// Adds the next dialog, from what each of its hops and mentions counts for an entity.
    fn add_dialog(&mut self, events: &mut [(u32, EntityCounts)]) {
        events.sort_unstable_by_key(|&(entity, _)| entity);
        let members = events.chunk_by(|a, b| a.0 == b.0).map(|events| {
            let entity = events[0].0;
            let mut sum = EntityCounts { dialogs: 1, ..EntityCounts::default() };
            events.iter().for_each(|&(_, event)| sum = sum.zip_with(event, u32::saturating_add));
            sum.named_and_walked = sum.named * u32::from(sum.starts + sum.passed + sum.ends > 0);
            self.member_counts.push(sum);
            let total = &mut self.entities[entity as usize];
            *total = total.zip_with(sum, u32::saturating_add);
            entity
        });
        self.members.push(members);
    }

    /// The first hops, and the later ones, that take one of these edges of the graph.
    pub fn get_edge_uses(&self, edges: Range<u32>) -> [&[EdgeUse]; 2] {
        self.edge_uses.each_ref().map(|uses| {
            let uses = &uses[uses.partition_point(|hop| hop.edge < edges.start)..];
            &uses[..uses.partition_point(|hop| hop.edge < edges.end)]
        })
    }

    /// The entities' counts, without those of `dialog` if there is one. A training example leaves its
    /// own dialog out, since a model in use has not counted the dialog at hand either.
    pub fn view_without(&self, dialog: Option<usize>) -> CountsView<'_> {
        let offsets = self.members.offsets();
        let held_out =
            dialog.map_or(0..0, |dialog| offsets[dialog] as usize..offsets[dialog + 1] as usize);
        CountsView {
            totals: &self.entities,
            held_out_entities: &self.members.values()[held_out.clone()],
            held_out_counts: &self.member_counts[held_out],
        }
    }
}

/// See [`Counts::view_without`].
#[derive(Clone, Copy)]
pub(super) struct CountsView<'a> {
    totals: &'a [EntityCounts],
    held_out_entities: &'a [u32],
    held_out_counts: &'a [EntityCounts],
}

impl CountsView<'_> {
    pub fn get(self, entity: u32) -> EntityCounts {
        let total = self.totals[entity as usize];
        let index = self.held_out_entities.binary_search(&entity);
        index
            .map_or(total, |index| total.zip_with(self.held_out_counts[index], u32::saturating_sub))
    }

    /// Words that the dialogs often use, and hardly ever as this entity, need quotes or a capital.
    pub fn is_plausible(self, mention: &Mention) -> bool {
        mention.titled || self.get(mention.entity.0).get_link_rate() > 0.03
    }
}

pub(super) fn log_count(count: u32) -> f32 {
    if count == 0 { 0.0 } else { (count as f32).ln_1p() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::walker::usage::Used;

    #[test]
    fn view_without_a_dialog_equals_the_counts_of_the_others() {
        let graph = Graph::from_triples([["a", "r", "b"], ["b", "r", "c"], ["c", "r", "a"]]);
        let dialogs = [
            (vec![vec![0, 1], vec![0]], vec![0, 2]),
            (vec![vec![1, 2]], vec![1]),
            (vec![], vec![0]),
        ];
        let count_all_but = |skipped: usize| {
            let mut usage = Usage::default();
            for (_, (paths, mentions)) in
                dialogs.iter().enumerate().filter(|(index, _)| *index != skipped)
            {
                usage.push(Used::new(paths.clone(), mentions.clone()));
            }
            Counts::new(&graph, &usage)
        };
        let to_array = |counts: EntityCounts| {
            let EntityCounts { ends, passed, starts, dialogs, named, named_and_walked } = counts;
            [ends, passed, starts, dialogs, named, named_and_walked]
        };
        let all = count_all_but(usize::MAX);
        assert_eq!(to_array(all.entities[0]), [1, 0, 2, 3, 2, 1]);
        assert_eq!(to_array(all.entities[1]), [1, 1, 1, 2, 1, 1]);
        for dialog in 0..dialogs.len() {
            for (entity, expected) in (0..).zip(count_all_but(dialog).entities) {
                assert_eq!(
                    to_array(all.view_without(Some(dialog)).get(entity)),
                    to_array(expected)
                );
            }
        }
    }
}
