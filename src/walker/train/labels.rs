//! What a loss needs to know of an example's gold path, and the sampling of its negatives.

use std::ops::Range;

use crate::compute::{Ids, NONE, Recorder, Tensor};
use crate::walker::Negatives;
use crate::walker::examples::Example;
use crate::walker::knowledge::Knowledge;
use crate::walker::network::Tables;

/// Negatives for each hinge term.
const NEGATIVE_COUNT: usize = 20;

/// The ranges of the walk graph's edges that a hop's negatives are drawn from.
#[derive(Clone, Copy)]
enum NegativeRange {
    /// The edges of the node being left.
    Neighbors,
    AllEntities,
    AllRelations,
    Stop,
}

/// A start and an end for each [`NegativeRange`].
pub(super) const NEGATIVE_RANGE_COLS: usize = 8;

/// The labels of some examples, with a row for each.
pub(super) struct Labels {
    pub hops: Vec<HopLabels>,
    /// The end's index among Ext-ED's answers.
    pub answers: Vec<u32>,
    /// One at the example's domain, if it has one.
    pub domains: Vec<f32>,
}

#[derive(Clone, Default)]
pub(super) struct HopLabels {
    /// The gold edge, in the walk graph.
    pub edges: Vec<u32>,
    /// What the loss adds to the logits of the edges that have the gold relation.
    pub logit_biases: Vec<f32>,
    pub negative_ranges: Vec<[u32; NEGATIVE_RANGE_COLS]>,
    /// The groups and the edges that the walk chooses among.
    pub group_counts: Vec<u32>,
    pub edge_counts: Vec<u32>,
}

pub(super) fn get_domain_cols(knowledge: &Knowledge) -> usize {
    knowledge.findings.domains.len().max(1)
}

impl Labels {
    pub fn new(knowledge: &Knowledge) -> Self {
        let hops = vec![HopLabels::default(); knowledge.settings.hops()];
        Self { hops, answers: Vec::new(), domains: Vec::new() }
    }

    pub fn push(&mut self, knowledge: &Knowledge, example: &Example) {
        let Knowledge { graph, walk, findings, .. } = knowledge;
        let all_entities = walk.get_all_entities_range();
        let all_relations = walk.get_all_relations_range();
        let stop = all_relations.end - 1..all_relations.end;
        let mut state = example.start().0;
        for (hop, labels) in self.hops.iter_mut().enumerate() {
            let edge = walk.edge(state, example.path.get(hop).copied());
            labels.edges.push(edge);
            labels.group_counts.push(walk.groups(state).len() as u32);
            labels.edge_counts.push(walk.edges(state).len() as u32);

            // A relation that is asked for shares its probability among its targets, and each of
            // them should still beat every other edge. So a question counts it as one target.
            let mut groups = walk.groups(state).map(|group| walk.group_edges(group));
            let gold_group = example.made_up.then(|| groups.find(|edges| edges.contains(&edge)));
            labels
                .logit_biases
                .push(gold_group.flatten().map_or(0.0, |edges| -(edges.len() as f32).ln()));

            let neighbors = walk.edges(state % graph.entities().len() as u32);
            let ranges = [&neighbors, &all_entities, &all_relations, &stop];
            labels
                .negative_ranges
                .push(bytemuck::cast(ranges.map(|&Range { start, end }| [start, end])));
            state = walk.next[edge as usize];
        }
        let answer = findings.answers.iter().position(|&answer| answer == example.end(graph).0);
        self.answers.push(answer.map_or(NONE, |index| index as u32));
        let domains = 0..get_domain_cols(knowledge);
        self.domains.extend(domains.map(|domain| f32::from(example.domain == Some(domain))));
    }
}

/// A batch's labels in a recording.
pub(super) struct BatchLabels {
    pub hops: Vec<BatchHopLabels>,
    pub answers: Ids,
    pub domains: Tensor,
}

#[derive(Clone, Copy)]
pub(super) struct BatchHopLabels {
    pub edges: Ids,
    pub logit_biases: Tensor,
    pub negative_ranges: Ids,
}

/// The negatives of one hop's hinge terms.
#[derive(Clone, Copy)]
pub(super) struct HopNegatives {
    pub entities: Ids,
    pub relations: Ids,
    /// Those of Eq. 5, which only the last hop uses.
    pub ends: Ids,
}

impl BatchHopLabels {
    pub fn sample_negatives(
        &self,
        r: &Recorder<'_>,
        tables: &Tables,
        strategy: Negatives,
    ) -> HopNegatives {
        let list_ranges = |uniform_range: NegativeRange| -> [u32; NEGATIVE_COUNT] {
            std::array::from_fn(|index| match strategy {
                Negatives::Neighbours if index < NEGATIVE_COUNT / 2 => {
                    NegativeRange::Neighbors as u32
                }
                _ => uniform_range as u32,
            })
        };
        let entity_ranges = list_ranges(NegativeRange::AllEntities);
        let mut relation_ranges = list_ranges(NegativeRange::AllRelations);
        if strategy == Negatives::Neighbours {
            relation_ranges[0] = NegativeRange::Stop as u32;
        }
        let sample =
            |ranges, values| r.sample(self.negative_ranges, ranges, Some(r.id_table(values)));
        HopNegatives {
            entities: sample(&entity_ranges, tables.targets),
            relations: sample(&relation_ranges, tables.edge_relations),
            ends: sample(&entity_ranges, tables.targets),
        }
    }
}
