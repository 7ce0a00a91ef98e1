//! Recall on annotated dialogs.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

use super::capacities::Capacities;
use super::examples::{Example, Skipped};
use super::knowledge::Knowledge;
use super::search::{Found, Ranking, Request};
use super::searcher::{SearchJob, SearchResult, Searcher, split_turns};
use super::turn::Turn;
use super::{Exclusion, Preset, Walker};
use crate::compute::Device;
use crate::corpus::Dialog;
use crate::{Error, Result};

const CUTOFFS: [usize; 5] = [1, 3, 5, 10, 25];
/// What evaluation asks of a search. One result more than the last cutoff shows a tie across it.
pub(super) const REQUEST: Request =
    Request { top: CUTOFFS[CUTOFFS.len() - 1] + 1, paths: true, attention: false };

/// Shares of the turns. A gold item that ties with others counts as the last of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Recall {
    /// By k: the gold end entity is among the k best.
    pub target_recall: BTreeMap<usize, f64>,
    /// By k: the whole gold path is among the k best.
    pub path_recall: BTreeMap<usize, f64>,
    /// The best path has the gold relations.
    pub relation_accuracy: f64,
    /// The gold path's first entity is among the starts.
    pub start_recall: f64,
}

impl Recall {
    /// What training picks its best epoch by: the mean target recall. The default model must also
    /// listen, which recall hardly shows, so its relation accuracy counts as much.
    pub(super) fn merit(&self, preset: Preset) -> f64 {
        let recall = self.target_recall.values().sum::<f64>() / CUTOFFS.len() as f64;
        if preset == Preset::Default { recall + self.relation_accuracy } else { recall }
    }
}

/// How a Walker does on a corpus.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    /// The turns that were scored.
    pub turns: usize,
    /// Walking from the gold path's first entity, as published work does.
    #[serde(flatten)]
    pub given_start: Recall,
    /// Walking from the entities that the linker finds.
    pub linked: Recall,
    /// The paths that could not be scored.
    pub skipped: Skipped,
    /// The dialogs that were left out because training used them.
    #[serde(flatten)]
    pub exclusion: Exclusion,
}

impl Walker {
    /// As [`Self::evaluate_all`], on the dialogs that [`Self::select_held_out`] keeps.
    ///
    /// A model without a split that is given only its training dialogs scores them, and sets
    /// [`Exclusion::is_training_set`].
    pub fn evaluate(&self, dialogs: &[Dialog]) -> Result<Evaluation> {
        if self.is_training_set(dialogs) {
            let exclusion = Exclusion { is_training_set: true, ..Exclusion::default() };
            return Ok(Evaluation { exclusion, ..self.evaluate_all(dialogs)? });
        }
        let (held_out, exclusion) = self.select_held_out(dialogs.to_vec())?;
        Ok(Evaluation { exclusion, ..self.evaluate_all(&held_out)? })
    }

    /// Scores every turn that has a gold path in the graph and an earlier utterance, even in dialogs
    /// that the model was trained on.
    pub fn evaluate_all(&self, dialogs: &[Dialog]) -> Result<Evaluation> {
        let mut skipped = Skipped::default();
        let examples = self.knowledge.scorable(dialogs, &mut skipped, &self.device)?;
        let linked_turns = self.device.par_map(&examples, 64, |example| self.relink(&example.turn));
        let mut scorer = RecallScorer::new(Searcher::default);
        Ok(Evaluation {
            turns: examples.len(),
            given_start: scorer.score(self, &examples, None)?,
            linked: scorer.score(self, &examples, Some(&linked_turns))?,
            skipped,
            exclusion: Exclusion::default(),
        })
    }

    /// The turns and the `given_start` figures of [`Self::evaluate_all`], in less than half its time.
    pub fn evaluate_from_given_starts(&self, dialogs: &[Dialog]) -> Result<(usize, Recall)> {
        let examples = self.knowledge.scorable(dialogs, &mut Skipped::default(), &self.device)?;
        let recall = RecallScorer::new(Searcher::default).score(self, &examples, None)?;
        Ok((examples.len(), recall))
    }

    /// The same turn, from the starts that the linker finds.
    pub(super) fn relink(&self, Turn { utterances, .. }: &Turn) -> Turn {
        let starts = self.knowledge.link(self.counts.view_without(None), utterances);
        Turn { starts, utterances: utterances.clone() }
    }
}

/// Measures recall. It keeps each thread's programs from call to call, so it serves one Walker.
pub(super) struct RecallScorer {
    searchers: Vec<Searcher>,
    create_searcher: fn() -> Searcher,
}

impl RecallScorer {
    pub fn new(create_searcher: fn() -> Searcher) -> Self {
        Self { searchers: Vec::new(), create_searcher }
    }

    /// Searches from `linked_turns`, which has one for each example, or else from the examples' own.
    pub fn score(
        &mut self,
        walker: &Walker,
        examples: &[Example],
        linked_turns: Option<&[Turn]>,
    ) -> Result<Recall> {
        let score_part = |searcher: &mut Searcher, indices: &Range<usize>| {
            let knowledge = &walker.knowledge;
            let mut job = OutcomeJob { knowledge, examples, linked_turns, outcomes: Vec::new() };
            searcher.search(walker, &mut job, indices.clone(), REQUEST, Capacities::default())?;
            Ok(job.outcomes)
        };
        let parts = split_turns(walker, examples.len(), REQUEST);
        let searchers = (&mut self.searchers, self.create_searcher);
        let outcomes = walker.device.side_by_side(searchers, &parts, score_part)?;
        let outcomes: Vec<Outcome> = outcomes.into_iter().flatten().collect();
        let share = |holds: &dyn Fn(&Outcome) -> bool| {
            outcomes.iter().filter(|it| holds(it)).count() as f64 / outcomes.len() as f64
        };
        let by_cutoff = |rank: fn(&Outcome) -> Option<usize>| {
            CUTOFFS.map(|k| (k, share(&|it| rank(it).is_some_and(|rank| rank <= k)))).into()
        };
        Ok(Recall {
            target_recall: by_cutoff(|outcome| outcome.target_rank),
            path_recall: by_cutoff(|outcome| outcome.path_rank),
            relation_accuracy: share(&|outcome| outcome.right_relations),
            start_recall: share(&|outcome| outcome.has_start),
        })
    }
}

struct OutcomeJob<'a> {
    knowledge: &'a Knowledge,
    examples: &'a [Example],
    linked_turns: Option<&'a [Turn]>,
    outcomes: Vec<Outcome>,
}

impl SearchJob for OutcomeJob<'_> {
    fn prepare(&mut self, indices: Range<usize>) -> Vec<Result<Turn>> {
        let get_turn = |index: usize| {
            self.linked_turns.map_or(&self.examples[index].turn, |turns| &turns[index])
        };
        indices.map(|index| Ok(get_turn(index).clone())).collect()
    }

    fn finish(&mut self, index: usize, result: Result<SearchResult<'_>>) {
        let example = &self.examples[index];
        let outcome = result
            .map(|result| Outcome::new(self.knowledge, example, result.turn, &result.ranking));
        self.outcomes.extend(outcome);
    }
}

impl Knowledge {
    /// The examples of dialogs that must have some.
    pub fn scorable(
        &self,
        dialogs: &[Dialog],
        skipped: &mut Skipped,
        device: &Device,
    ) -> Result<Vec<Example>> {
        let dialogs = self.read_dialogs(dialogs, skipped, device);
        let examples: Vec<Example> =
            dialogs.into_iter().flat_map(|(examples, _)| examples).collect();
        if examples.is_empty() { Err(no_examples("score", skipped)) } else { Ok(examples) }
    }
}

pub(super) fn no_examples(purpose: &str, skipped: &Skipped) -> Error {
    let cause = if skipped.0.is_empty() {
        "none has a path".to_owned()
    } else {
        format!("skipped paths: {skipped}")
    };
    Error::Invalid(format!("the dialogs have no turn to {purpose} ({cause})"))
}

struct Outcome {
    target_rank: Option<usize>,
    path_rank: Option<usize>,
    right_relations: bool,
    has_start: bool,
}

impl Outcome {
    fn new(knowledge: &Knowledge, example: &Example, turn: &Turn, ranking: &Ranking) -> Self {
        let Knowledge { graph, walk, .. } = knowledge;
        let gold = |column: &[u32]| {
            example.path.iter().map(|&edge| column[edge as usize]).collect::<Vec<u32>>()
        };
        let (relations, targets) = (gold(graph.edge_relations()), gold(graph.edge_targets()));
        let has_relations = |found: &Found| {
            found.get_steps(walk).map(|(relation, _)| relation.0).eq(relations.iter().copied())
        };
        let end = example.end(graph);
        let is_gold = |found: &Found| {
            found.entity == end
                && turn.starts[found.start].entity == example.start()
                && has_relations(found)
                && found.get_steps(walk).map(|(_, target)| target.0).eq(targets.iter().copied())
        };
        let mut best = ranking.paths.iter().take_while(|path| path.score == ranking.paths[0].score);
        Self {
            target_rank: rank(&ranking.entities, |found| found.entity == end),
            path_rank: rank(&ranking.paths, is_gold),
            right_relations: !ranking.paths.is_empty() && best.all(has_relations),
            has_start: turn.starts.iter().any(|start| start.entity == example.start()),
        }
    }
}

/// Counted from 1, and behind all that tie with it.
fn rank(ranked: &[Found], is_gold: impl Fn(&Found) -> bool) -> Option<usize> {
    let gold = ranked.iter().find(|found| is_gold(found))?;
    Some(ranked.iter().filter(|found| found.score >= gold.score).count())
}
