//! The graph as a walk sees it: edges grouped by relation, and stopping as one more edge.
//!
//! A *state* is an entity `v`, or `V + v` once the walk has stopped there. An entity's last edge is
//! STOP, which leads to its stopped state; that has STOP as its only edge. So all walks take the same
//! number of hops, and no kernel needs a case for those that end early.

use std::ops::Range;

use crate::graph::{EntityId, Graph, RelationId};

pub(super) struct WalkGraph {
    /// The relation STOP, one past the graph's own.
    pub stop: u32,
    /// Where each state's groups start. A group is the edges with one relation.
    pub group_starts: Vec<u32>,
    pub group_relations: Vec<u32>,
    /// Where each group's edges start.
    pub edge_starts: Vec<u32>,
    /// Each edge's relation. Each relation follows once more after the last edge, for uniform sampling.
    pub relations: Vec<u32>,
    /// The entity that each edge reaches.
    pub targets: Vec<u32>,
    /// The state that each edge reaches.
    pub next: Vec<u32>,
}

impl WalkGraph {
    pub fn new(graph: &Graph) -> Self {
        let entities = graph.entities().len() as u32;
        let edges = graph.edge_count() + 2 * entities as usize;
        let mut walk = Self {
            stop: graph.relations().len() as u32,
            group_starts: Vec::with_capacity(2 * entities as usize + 1),
            group_relations: Vec::with_capacity(edges),
            edge_starts: Vec::with_capacity(edges + 1),
            relations: Vec::with_capacity(edges + graph.relations().len() + 1),
            targets: Vec::with_capacity(edges),
            next: Vec::with_capacity(edges),
        };
        for state in 0..2 * entities {
            let entity = state % entities;
            walk.group_starts.push(walk.group_relations.len() as u32);
            let real = if state == entity { graph.edges(EntityId(entity)) } else { 0..0 };
            let real = real.map(|edge| (graph.edge_relations()[edge], graph.edge_targets()[edge]));
            let mut last = None;
            for (relation, target) in real.chain([(walk.stop, entity)]) {
                if last.replace(relation) != Some(relation) {
                    walk.group_relations.push(relation);
                    walk.edge_starts.push(walk.targets.len() as u32);
                }
                walk.relations.push(relation);
                walk.targets.push(target);
                walk.next.push(if relation == walk.stop { entities + target } else { target });
            }
        }
        walk.group_starts.push(walk.group_relations.len() as u32);
        walk.edge_starts.push(walk.targets.len() as u32);
        walk.relations.extend(0..=walk.stop);
        walk
    }

    /// A range of `targets` that holds each entity once: the edges of the stopped states.
    pub fn get_all_entities_range(&self) -> Range<u32> {
        let entity_count = self.group_starts.len() as u32 / 2;
        self.targets.len() as u32 - entity_count..self.targets.len() as u32
    }

    /// A range of `relations` that holds each relation once, and STOP last.
    pub fn get_all_relations_range(&self) -> Range<u32> {
        self.targets.len() as u32..self.relations.len() as u32
    }

    pub fn groups(&self, state: u32) -> Range<u32> {
        self.group_starts[state as usize]..self.group_starts[state as usize + 1]
    }

    pub fn group_edges(&self, group: u32) -> Range<u32> {
        self.edge_starts[group as usize]..self.edge_starts[group as usize + 1]
    }

    /// The last of them is STOP.
    pub fn edges(&self, state: u32) -> Range<u32> {
        let groups = self.groups(state);
        self.edge_starts[groups.start as usize]..self.edge_starts[groups.end as usize]
    }

    /// The edge that a walk in `state` takes: the graph's edge, or else STOP.
    pub fn edge(&self, state: u32, graph_edge: Option<u32>) -> u32 {
        // Each earlier entity has added one STOP.
        graph_edge.map_or_else(|| self.edges(state).end - 1, |edge| edge + state)
    }

    /// What an edge is in the graph, unless it is STOP.
    pub fn step(&self, edge: u32) -> Option<(RelationId, EntityId)> {
        let (relation, target) = (self.relations[edge as usize], self.targets[edge as usize]);
        (relation != self.stop).then_some((RelationId(relation), EntityId(target)))
    }
}
