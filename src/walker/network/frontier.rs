//! The choices that a batch of walks has at one hop.

use super::Scene;
use crate::compute::{Ids, Recorder, Segments, Tensor};

/// The relations that leave each walk's node, as groups of the walk graph.
#[derive(Clone, Copy)]
pub(in crate::walker) struct Groups {
    pub segments: Segments,
    pub relations: Ids,
}

/// The step that led each walk to its node.
#[derive(Clone, Copy)]
pub(in crate::walker) struct Arrival {
    /// Each walk's row at the hop before, unless rows stay as they are.
    pub parents: Option<Ids>,
    pub edges: Ids,
    pub relations: Ids,
}

/// A row for each walk, and an item for each edge that it can take.
pub(in crate::walker) struct Frontier {
    pub hop: usize,
    /// Each walk's start, unless the walks are the starts.
    pub starts: Option<Ids>,
    pub arrival: Option<Arrival>,
    pub groups: Groups,
    /// The edges of each group.
    members: Segments,
    /// The edges of each walk.
    pub edges: Segments,
    pub ids: Ids,
    pub targets: Ids,
}

/// The rows `ids` of `x`, or `x` as it is.
pub(super) fn carry(r: &Recorder<'_>, x: Tensor, ids: Option<Ids>) -> Tensor {
    ids.map_or(x, |ids| r.gather(x, ids))
}

impl Scene<'_> {
    /// Lists the groups and edges of walks that have arrived so, or of the starts.
    pub fn frontier(&self, hop: usize, starts: Option<Ids>, arrival: Option<Arrival>) -> Frontier {
        let Self { r, tables, capacities, .. } = self;
        let states = arrival.map_or(self.inputs.entities, |arrival| {
            r.gather_ids(r.id_table(tables.next), arrival.edges)
        });
        let (segments, group_ids) =
            r.expand(states, r.id_table(tables.group_starts), capacities.groups);
        let relations = r.gather_ids(r.id_table(tables.group_relations), group_ids);
        let groups = Groups { segments, relations };
        let (members, ids) = r.expand(group_ids, r.id_table(tables.edge_starts), capacities.edges);
        let (edges, targets) =
            (r.nest(groups.segments, members), r.gather_ids(r.id_table(tables.targets), ids));
        Frontier { hop, starts, arrival, groups, members, edges, ids, targets }
    }
}

impl Frontier {
    /// The start of each item of `walks`' segments.
    pub fn starts_of(&self, r: &Recorder<'_>, walks: Segments) -> Ids {
        self.starts.map_or(walks.owners(), |starts| r.gather_ids(starts, walks.owners()))
    }

    /// Adds each group's score to those of its edges. No walk stops before its first hop.
    pub fn scores(&self, scene: &Scene<'_>, of_groups: Option<Tensor>, of_edges: Tensor) -> Tensor {
        let r = scene.r;
        let barred = (self.hop == 0)
            .then(|| r.gather(r.weight(scene.tables.stop_barred), self.groups.relations));
        let of_groups = of_groups.into_iter().chain(barred).reduce(|a, b| r.add(a, b));
        of_groups
            .map_or(of_edges, |scores| r.add(of_edges, r.gather(scores, self.members.owners())))
    }
}
