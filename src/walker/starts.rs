//! Chooses where to start among the entities that a dialog names.

use hashbrown::HashMap;
use ndarray::Array1;

use super::counts::{CountsView, log_count};
use super::knowledge::Knowledge;
use super::turn::{Heard, Start};
use crate::compute::NONE;
use crate::graph::EntityId;
use crate::text::linker::Mention;

pub(super) const START_FEATURES: usize = 20;
/// The weights that training starts from, in the order of [`Knowledge::candidates`].
pub(super) const START_WEIGHTS: [f32; START_FEATURES] = [
    2.0, 0.5, 0.2, 0.2, -0.5, 1.0, 0.5, 1.0, -0.5, -3.0, -0.5, 0.0, 0.0, -1.0, 0.5, 0.3, 0.0, 0.0,
    1.0, 0.0,
];

/// Walks begin at no more entities than this, and at none that is this much less likely than the best.
pub(super) const MAX_STARTS: usize = 6;
const MIN_START_RATIO: f32 = 0.02;
/// Of more candidates, those with the highest logits are kept. It bounds the start scorer's batches.
const MAX_CANDIDATES: usize = 256;

pub(super) struct Candidate {
    pub entity: EntityId,
    pub features: [f32; START_FEATURES],
}

impl Knowledge {
    /// The entities that `utterances` may name, each with the features of its latest, longest mention.
    pub fn candidates(&self, counts: CountsView<'_>, utterances: Heard<'_>) -> Vec<Candidate> {
        let mut latest: Vec<(usize, &Mention, [bool; 4])> = Vec::new();
        for (age, utterance) in utterances.iter().rev().enumerate() {
            for mention in utterance.mentions.iter().rev().filter(|it| counts.is_plausible(it)) {
                let known = latest.iter().position(|(_, known, _)| known.entity == mention.entity);
                let place = known.unwrap_or_else(|| {
                    latest.push((age, mention, [false; 4]));
                    latest.len() - 1
                });
                let (best_age, best, ages) = &mut latest[place];
                ages[age.min(3)] |= !mention.nested;
                let quality = |age, it: &Mention| (!it.nested, std::cmp::Reverse(age), it.letters);
                if quality(age, mention) > quality(*best_age, best) {
                    (*best_age, *best) = (age, mention);
                }
            }
        }

        let asked = self.asked_for(utterances);
        let mut match_by_relation = HashMap::new();
        let describe = |&(age, mention, ages): &(usize, &Mention, [bool; 4])| {
            let utterance = &utterances[utterances.len() - 1 - age];
            let entity = mention.entity.0;
            let others =
                || utterance.mentions.iter().filter(|it| !it.nested && counts.is_plausible(it));
            let is_cue = utterance.cues[mention.span.clone()].iter().all(|&cue| cue != NONE);
            let relations =
                self.walk.groups(entity).map(|group| self.walk.group_relations[group as usize]);
            let relations = relations.filter(|&relation| relation != self.walk.stop);
            let answers_the_question = asked.as_ref().map_or(0.0, |asked| {
                let get_match = |relation: u32| {
                    let compute_match = || self.cues.names.row(relation as usize).dot(asked);
                    *match_by_relation.entry(relation).or_insert_with(compute_match)
                };
                relations.map(get_match).fold(0.0, f32::max).min(1.5)
            });
            let entity_counts = counts.get(entity);
            let features = [
                f32::from(ages[0]),
                f32::from(ages[1]),
                f32::from(ages[2]),
                f32::from(ages[3]),
                age as f32,
                (mention.letters as f32).ln(),
                f32::from(mention.span.len() > 1),
                f32::from(mention.titled),
                f32::from(mention.inexact),
                f32::from(mention.nested),
                (mention.rivals as f32).ln(),
                f32::from(others().all(|other| other.span.start <= mention.span.start)),
                f32::from(others().all(|other| other.span.start >= mention.span.start)),
                f32::from(is_cue),
                entity_counts.get_link_rate().ln(),
                log_count(entity_counts.starts),
                log_count(entity_counts.ends),
                log_count(entity_counts.named),
                answers_the_question,
                f32::from(mention.titled && age == 0 && !mention.nested),
            ];
            Candidate { entity: mention.entity, features }
        };
        let mut candidates: Vec<Candidate> = latest.iter().map(describe).collect();
        if candidates.len() > MAX_CANDIDATES {
            candidates.sort_by(|a, b| self.compute_logit(b).total_cmp(&self.compute_logit(a)));
            candidates.truncate(MAX_CANDIDATES);
        }
        candidates
    }

    fn compute_logit(&self, candidate: &Candidate) -> f32 {
        candidate.features.iter().zip(self.findings.start_weights).map(|(x, w)| x * w).sum()
    }

    /// The sum of the cues in the last utterance, outside of titles, if there is one.
    fn asked_for(&self, utterances: Heard<'_>) -> Option<Array1<f32>> {
        let last = utterances.last()?;
        let mut cues = last.cues.clone();
        for mention in last.mentions.iter().filter(|mention| mention.titled) {
            cues[mention.span.clone()].fill(NONE);
        }
        self.cues.sum_vectors(cues)
    }

    /// The likeliest starts, best first; none if nothing is named.
    pub fn link(&self, counts: CountsView<'_>, utterances: Heard<'_>) -> Vec<Start> {
        let weigh =
            |candidate| Start { prior: self.compute_logit(&candidate), entity: candidate.entity };
        let mut starts: Vec<Start> =
            self.candidates(counts, utterances).into_iter().map(weigh).collect();
        starts.sort_by(|a, b| b.prior.total_cmp(&a.prior));
        starts.truncate(MAX_STARTS);
        let best = starts.first().map_or(0.0, |start| start.prior);
        starts.retain(|start| start.prior >= best + MIN_START_RATIO.ln());
        let total = best + starts.iter().map(|start| (start.prior - best).exp()).sum::<f32>().ln();
        starts.iter_mut().for_each(|start| start.prior -= total);
        starts
    }
}
