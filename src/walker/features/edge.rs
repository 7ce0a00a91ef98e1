//! The features of the walk graph's edges, as counters over the training paths.
//!
//! Most edges are in no training path, and differ only in their fan-out. They share their rows, so the
//! table grows with the corpus and not with the graph.

use std::iter::Peekable;
use std::ops::Range;

use crate::compute::NONE;
use crate::graph::{EntityId, Graph, Lists, RelationId, is_reverse, reverse_name};
use crate::walker::counts::{Counts, EdgeUse};
use crate::walker::knowledge::Knowledge;

use super::EntityFeature;

/// The features of an edge. All but `FanOut` and `IsReverse` are `ln(1 + count)`.
#[derive(Clone, Copy)]
enum Feature {
    /// The logarithm of the number of edges that its node has with its relation.
    FanOut,
    TakenFirst,
    TakenLater,
    TakenBack,
    RelationTaken,
    IsReverse,
    /// For STOP: the paths that ended at its node, and those that went on.
    Stopped,
    Passed,
}

/// The initial weights of an edge's features, in the order of [`Feature`].
pub(in crate::walker) const EDGE_WEIGHTS: [f32; 8] = [-0.7, 0.7, 0.5, 0.2, 0.2, 0.0, 0.0, 0.0];

/// One row of features: each is its constant plus `ln(1 + count)` of its counter, if that is not `NONE`.
#[derive(Clone, Copy)]
struct Row {
    constants: [f32; EDGE_WEIGHTS.len()],
    counters: [u32; EDGE_WEIGHTS.len()],
}

impl Row {
    const ZEROS: Self = Self { constants: [0.0; _], counters: [NONE; _] };

    fn with_counter(mut self, feature: Feature, counter: u32) -> Self {
        self.counters[feature as usize] = counter;
        self
    }
}

#[derive(Default)]
pub(super) struct EdgeTable {
    /// Each edge's row.
    pub edge_rows: Vec<u32>,
    pub constants: Vec<[f32; EDGE_WEIGHTS.len()]>,
    pub counters: Vec<[u32; EDGE_WEIGHTS.len()]>,
}

/// An edge of the graph that needs a row of its own, and its reverse edge if a path took that.
type CountedEdge = (u32, Option<u32>);

struct Builder<'a> {
    counts: &'a Counts,
    counter_dialogs: &'a mut Lists,
    table: EdgeTable,
    /// Those that have no row yet, ascending.
    counted_edges: Peekable<std::vec::IntoIter<CountedEdge>>,
    /// By `2 · fan_out + is_reverse`: the row of the groups that no path touches.
    shared_rows: Vec<Option<u32>>,
}

impl EdgeTable {
    /// `counter_dialogs` lists the dialog of each event of each counter. It has the entities' counters,
    /// and this appends those of the edges.
    pub fn new(knowledge: &Knowledge, counts: &Counts, counter_dialogs: &mut Lists) -> Self {
        let Knowledge { graph, walk, .. } = knowledge;
        let reversed: Vec<bool> = graph.relations().iter().map(is_reverse).collect();
        let mut builder = Builder {
            counts,
            counter_dialogs,
            table: Self { edge_rows: Vec::with_capacity(walk.targets.len()), ..Self::default() },
            counted_edges: list_counted_edges(graph, counts).into_iter().peekable(),
            shared_rows: Vec::new(),
        };
        let zero_row = builder.add_row(Row::ZEROS);
        for (entity, entity_counts) in (0..).zip(&counts.entities) {
            let groups = walk.groups(entity);
            for group in groups.start..groups.end - 1 {
                let edges = walk.group_edges(group);
                let is_reverse = reversed[walk.group_relations[group as usize] as usize];
                // Each earlier entity has added one STOP to the walk graph.
                builder.add_group(edges.start - entity..edges.end - entity, is_reverse);
            }
            let stop = Row::ZEROS
                .with_counter(Feature::Stopped, EntityFeature::Ends.get_counter(entity))
                .with_counter(Feature::Passed, EntityFeature::Passed.get_counter(entity));
            let is_counted = entity_counts.ends + entity_counts.passed > 0;
            let stop_row = if is_counted { builder.add_row(stop) } else { zero_row };
            builder.table.edge_rows.push(stop_row);
        }
        builder.table.edge_rows.resize(walk.targets.len(), zero_row);
        builder.table
    }
}

fn list_counted_edges(graph: &Graph, counts: &Counts) -> Vec<CountedEdge> {
    let names = graph.relations();
    let reverses: Vec<_> = names.iter().map(|name| names.id(&reverse_name(name))).collect();
    let find_reverse_edge = |edge: usize| {
        let relation = RelationId(reverses[graph.edge_relations()[edge] as usize]?);
        graph.find_edge(EntityId(graph.edge_targets()[edge]), relation, graph.edge_source(edge))
    };
    let mut counted_edges = Vec::new();
    for uses in counts.get_edge_uses(0..NONE) {
        for edge in uses.chunk_by(|a, b| a.edge == b.edge).map(|uses| uses[0].edge) {
            counted_edges.push((edge, None));
            let reverse_edge = find_reverse_edge(edge as usize);
            counted_edges
                .extend(reverse_edge.map(|reverse_edge| (reverse_edge as u32, Some(edge))));
        }
    }
    // Of an edge's entries, the first has its reverse edge if any has.
    counted_edges
        .sort_unstable_by_key(|&(edge, reverse_edge)| (edge, reverse_edge.unwrap_or(NONE)));
    counted_edges.dedup_by_key(|(edge, _)| *edge);
    counted_edges
}

impl Builder<'_> {
    fn add_row(&mut self, row: Row) -> u32 {
        self.table.constants.push(row.constants);
        self.table.counters.push(row.counters);
        self.table.counters.len() as u32 - 1
    }

    /// A counter of these hops, or `NONE` if there is none.
    fn add_counter(&mut self, uses: &[&[EdgeUse]]) -> u32 {
        let mut dialogs = uses.iter().copied().flatten().map(|hop| hop.dialog).peekable();
        if dialogs.peek().is_none() { NONE } else { self.counter_dialogs.push(dialogs) }
    }

    /// Adds the rows of the graph's `edges`, which are those of one node with one relation.
    fn add_group(&mut self, edges: Range<u32>, is_reverse: bool) {
        let kind = 2 * edges.len() + usize::from(is_reverse);
        let first_index = self.table.edge_rows.len();
        let is_counted = self.counted_edges.peek().is_some_and(|(edge, _)| edges.contains(edge));
        if !is_counted && let Some(&Some(row)) = self.shared_rows.get(kind) {
            return self.table.edge_rows.resize(first_index + edges.len(), row);
        }

        let mut row = Row::ZEROS;
        row.constants[Feature::FanOut as usize] = (edges.len() as f32).ln();
        row.constants[Feature::IsReverse as usize] = f32::from(is_reverse);
        let counts = self.counts;
        row = row.with_counter(
            Feature::RelationTaken,
            self.add_counter(&counts.get_edge_uses(edges.clone())),
        );
        let group_row = self.add_row(row);
        self.table.edge_rows.resize(first_index + edges.len(), group_row);
        if !is_counted {
            self.shared_rows.resize(self.shared_rows.len().max(kind + 1), None);
            self.shared_rows[kind] = Some(group_row);
        }
        while let Some((edge, reverse_edge)) =
            self.counted_edges.next_if(|(edge, _)| edges.contains(edge))
        {
            let [first, later] = counts.get_edge_uses(edge..edge + 1);
            let back =
                reverse_edge.map_or([&[][..]; 2], |edge| counts.get_edge_uses(edge..edge + 1));
            let row = row
                .with_counter(Feature::TakenFirst, self.add_counter(&[first]))
                .with_counter(Feature::TakenLater, self.add_counter(&[later]))
                .with_counter(Feature::TakenBack, self.add_counter(&back));
            self.table.edge_rows[first_index + (edge - edges.start) as usize] = self.add_row(row);
        }
    }
}
