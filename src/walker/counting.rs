//! The counting baseline: it takes an edge as often as the training paths did, and reads no text.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::Range;

use super::MAX_HOPS;
use super::counts::Counts;
use super::knowledge::Knowledge;
use super::search::{Found, Ranking, Request};
use super::turn::{Start, Turn};
use crate::compute::NONE;
use crate::graph::EntityId;

/// How many training paths the prior is worth.
const PRIOR_STRENGTH: f32 = 3.0;

pub(super) struct Counting {
    /// How often a relation followed another, or came first. STOP follows a path's last.
    follows: HashMap<(Option<u32>, u32), f32>,
    uses: Vec<f32>,
}

#[derive(Clone, Copy)]
struct Walk {
    start: usize,
    entity: EntityId,
    /// The walk that it extends, and by which edge of the walk graph.
    arrival: Option<(usize, u32)>,
    probability: f32,
}

impl Walk {
    fn better_first(&self, other: &Self) -> Ordering {
        other.probability.total_cmp(&self.probability)
    }
}

impl Counting {
    pub fn new(Knowledge { graph, walk, usage, settings, .. }: &Knowledge) -> Self {
        let mut counting = Self { follows: HashMap::new(), uses: vec![0.0; walk.stop as usize] };
        for path in usage.paths.iter() {
            let relations = path.iter().map(|&edge| graph.edge_relations()[edge as usize]);
            let mut last = None;
            // A path of full length had no choice but to stop, so that is not counted.
            for relation in relations.chain([walk.stop]).take(settings.hops()) {
                *counting.follows.entry((last, relation)).or_default() += 1.0;
                if let Some(last) = last.replace(relation) {
                    counting.uses[last as usize] += 1.0;
                }
            }
        }
        counting
    }

    pub fn search(
        &self,
        knowledge: &Knowledge,
        counts: &Counts,
        turn: &Turn,
        request: Request,
    ) -> Ranking {
        let (extended, mut paths) = self.walk(knowledge, counts, turn, request.beam(knowledge));
        paths.retain(|path| {
            knowledge.findings.round_trips || path.entity != turn.starts[path.start].entity
        });
        paths.sort_by(Walk::better_first);

        let (mut entities, mut places) = (Vec::<Walk>::new(), HashMap::new());
        for path in &paths {
            let place = *places.entry(path.entity).or_insert_with(|| {
                entities.push(Walk { probability: 0.0, ..*path });
                entities.len() - 1
            });
            entities[place].probability += path.probability;
        }
        entities.sort_by(Walk::better_first);

        let found = |walk: &Walk| {
            let trail =
                std::iter::successors(Some(walk), |it| it.arrival.map(|(from, _)| &extended[from]));
            let mut path: Vec<u32> = trail.filter_map(|walk| Some(walk.arrival?.1)).collect();
            path.reverse();
            let edges = std::array::from_fn(|hop| path.get(hop).copied().unwrap_or(NONE));
            let Walk { start, entity, probability, .. } = *walk;
            Found { start, edges, entity, score: probability.ln(), rows: [NONE; MAX_HOPS] }
        };
        let best = |walks: &[Walk]| walks.iter().take(request.top).map(found).collect();
        Ranking { entities: best(&entities), paths: best(&paths) }
    }

    /// The walks that were extended, and all those that ended.
    fn walk(
        &self,
        knowledge: &Knowledge,
        counts: &Counts,
        turn: &Turn,
        beam: usize,
    ) -> (Vec<Walk>, Vec<Walk>) {
        let begin = |(start, it): (usize, &Start)| Walk {
            start,
            entity: it.entity,
            arrival: None,
            probability: it.prior.exp(),
        };
        let mut walks: Vec<Walk> = turn.starts.iter().enumerate().map(begin).collect();
        let (mut extended, mut ended) = (Vec::new(), Vec::new());
        for _ in 0..knowledge.settings.hops() {
            walks.sort_by(Walk::better_first);
            for (place, walk) in std::mem::take(&mut walks).into_iter().enumerate() {
                let last = walk.arrival.map(|(_, edge)| knowledge.walk.relations[edge as usize]);
                let mut going_on = walk.probability;
                if let Some(last) = last {
                    let stops = (self.count(Some(last), knowledge.walk.stop) + 1.0)
                        / (self.uses[last as usize] + 1.5);
                    ended.push(Walk { probability: walk.probability * stops, ..walk });
                    going_on *= 1.0 - stops;
                }
                if last.is_none() || place < beam {
                    for (edge, share) in self.choices(knowledge, counts, walk.entity, last) {
                        let arrival = Some((extended.len(), edge));
                        let entity = EntityId(knowledge.walk.targets[edge as usize]);
                        walks.push(Walk { entity, arrival, probability: going_on * share, ..walk });
                    }
                    extended.push(walk);
                }
            }
        }
        ended.append(&mut walks);
        (extended, ended)
    }

    fn count(&self, last: Option<u32>, relation: u32) -> f32 {
        self.follows.get(&(last, relation)).copied().unwrap_or(0.0)
    }

    /// Each edge that leaves `entity`, with its probability. The prior picks a relation, then a target.
    fn choices(
        &self,
        knowledge: &Knowledge,
        counts: &Counts,
        entity: EntityId,
        last: Option<u32>,
    ) -> Vec<(u32, f32)> {
        let walk = &knowledge.walk;
        let groups = walk.groups(entity.0).start..walk.groups(entity.0).end - 1;
        let relation_weight =
            |group: u32| self.count(last, walk.group_relations[group as usize]) + 0.1;
        let target_weight = |edge: u32| {
            let target = counts.entities[walk.targets[edge as usize] as usize];
            (target.ends as f32 + target.passed as f32 + 0.5).sqrt()
        };
        let all_relations: f32 = groups.clone().map(relation_weight).sum();
        let mut choices = Vec::new();
        for group in groups {
            let share = relation_weight(group)
                / all_relations
                / walk.group_edges(group).map(target_weight).sum::<f32>();
            let uses = |edges: Range<u32>| {
                let [first, later] =
                    counts.get_edge_uses(edges.start - entity.0..edges.end - entity.0);
                first.len() + later.len()
            };
            let is_used = uses(walk.group_edges(group)) > 0;
            for edge in walk.group_edges(group) {
                let taken = if is_used { uses(edge..edge + 1) as f32 } else { 0.0 };
                choices.push((edge, taken + PRIOR_STRENGTH * share * target_weight(edge)));
            }
        }
        let total: f32 = choices.iter().map(|(_, weight)| weight).sum();
        choices.iter_mut().for_each(|(_, weight)| *weight /= total);
        choices
    }
}
