//! The paper's measure: how much of a user's goal the top entities cover, beside a database lookup.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::catalog::ValueId;
use super::{Catalog, Ikg, LabelledDialog, Recognition, Slot, State, Transition};
use crate::graph::EntityId;
use crate::{Error, Result};

/// The paper's values of K.
const TOPS: [usize; 5] = [1, 2, 3, 5, 7];
const MOST: usize = TOPS[TOPS.len() - 1];

/// A figure for each K.
pub type Coverage = BTreeMap<usize, f64>;

/// The mean coverage of some dialogs.
#[derive(Clone, Debug, Serialize)]
pub struct Split {
    /// How many dialogs.
    pub dialogs: usize,
    /// The share of the goal's values that the top K entities have between them.
    pub coverage: Coverage,
    /// The same for the first K rows that match all evidence above 0.5.
    pub lookup_coverage: Coverage,
}

/// The result of [`evaluate`].
#[derive(Clone, Debug, Serialize)]
pub struct Evaluation {
    /// What was tracked.
    pub input: Recognition,
    /// How it was tracked.
    pub transition: Transition,
    /// Over all dialogs with a goal.
    #[serde(flatten)]
    pub all: Split,
    /// The two-sided sign test of the IKG against lookup, paired by dialog.
    pub p_value: Coverage,
    /// Over the dialogs where lookup returns nothing.
    pub lookup_empty: Split,
    /// Over the other dialogs.
    pub lookup_not_empty: Split,
    /// Scored as in the paper, against the values of all turns, even those that the user gave up.
    pub all_turns: Split,
    /// Dialogs that were left out for having no goal.
    pub without_goal: usize,
    /// Dialogs in which mean field did not settle.
    pub not_converged: usize,
    /// The slots that were said but that the catalog lacks.
    #[serde(skip)]
    pub unknown: BTreeSet<Slot>,
}

/// One dialog's coverage at each K.
struct Scores {
    ikg: [f64; TOPS.len()],
    lookup: [f64; TOPS.len()],
    lookup_is_empty: bool,
}

/// Tracks each dialog to its end, and scores the entities that come out on top.
pub fn evaluate(
    ikg: &Ikg,
    dialogs: &[LabelledDialog],
    input: Recognition,
    transition: Transition,
) -> Result<Evaluation> {
    let scored: Vec<_> = dialogs.iter().filter(|dialog| dialog.wanted().next().is_some()).collect();
    if scored.is_empty() {
        return Err(Error::Invalid("no dialog has a goal to score against".into()));
    }
    let (catalog, mut unknown) = (&ikg.catalog, BTreeSet::new());
    let states = scored.iter().map(|it| it.track(catalog, input, transition, &mut unknown));
    let states = states.collect::<Result<Vec<_>>>()?;
    let rankings = ikg.ranker().rank_batch(&states, MOST)?;

    let (mut last_turn, mut all_turns) = (Vec::new(), Vec::new());
    for ((dialog, state), ranking) in scored.iter().zip(&states).zip(&rankings) {
        let ranked: Vec<_> = ranking.entities.iter().map(|it| EntityId(it.index as u32)).collect();
        let found = lookup(ikg, state);
        let score = |goal: Vec<Option<ValueId>>| Scores {
            ikg: coverage(catalog, &goal, &ranked),
            lookup: coverage(catalog, &goal, &found),
            lookup_is_empty: found.is_empty(),
        };
        last_turn.push(score(distinct_values(catalog, dialog.wanted())));
        all_turns.push(score(distinct_values(catalog, dialog.mentioned().iter())));
    }
    Ok(Evaluation {
        input,
        transition,
        all: mean(last_turn.iter()),
        p_value: by_top(|at| sign_test(last_turn.iter().map(|it| it.ikg[at] - it.lookup[at]))),
        lookup_empty: mean(last_turn.iter().filter(|it| it.lookup_is_empty)),
        lookup_not_empty: mean(last_turn.iter().filter(|it| !it.lookup_is_empty)),
        all_turns: mean(all_turns.iter()),
        without_goal: dialogs.len() - scored.len(),
        not_converged: rankings.iter().filter(|ranking| !ranking.converged).count(),
        unknown,
    })
}

/// Each slot once. One that the catalog lacks is `None`, which no entity covers.
fn distinct_values<'a>(
    catalog: &Catalog,
    slots: impl Iterator<Item = &'a Slot>,
) -> Vec<Option<ValueId>> {
    let distinct: BTreeSet<_> = slots.map(|slot| catalog.find(slot).ok_or(slot)).collect();
    distinct.into_iter().map(Result::ok).collect()
}

/// The first rows that a database query for the evidence above 0.5 returns.
fn lookup(ikg: &Ikg, state: &State) -> Vec<EntityId> {
    let Ikg { catalog, network, .. } = ikg;
    let firm = state.constraints().iter().filter(|it| it.weight.abs() > 0.5);
    let terms: Vec<_> = firm.map(|it| (catalog.find(&it.slot), it.weight > 0.0)).collect();
    let matches = |&entity: &EntityId| {
        network.is_candidate(entity)
            && terms.iter().all(|&(value, wanted)| catalog.has(entity, value) == wanted)
    };
    let wanted =
        terms.iter().filter(|(_, wanted)| *wanted).map(|&(value, _)| catalog.holders(value));
    match wanted.min_by_key(|holders| holders.len()) {
        Some(holders) => holders.iter().copied().filter(matches).take(MOST).collect(),
        None if terms.is_empty() => Vec::new(),
        None => {
            (0..catalog.entity_count() as u32).map(EntityId).filter(matches).take(MOST).collect()
        }
    }
}

fn coverage(
    catalog: &Catalog,
    goal: &[Option<ValueId>],
    entities: &[EntityId],
) -> [f64; TOPS.len()] {
    TOPS.map(|k| {
        let is_covered = |value: &&Option<ValueId>| {
            entities.iter().take(k).any(|&entity| catalog.has(entity, **value))
        };
        goal.iter().filter(is_covered).count() as f64 / goal.len() as f64
    })
}

fn by_top(figure: impl Fn(usize) -> f64) -> Coverage {
    TOPS.into_iter().enumerate().map(|(at, k)| (k, figure(at))).collect()
}

fn mean<'a>(scores: impl Iterator<Item = &'a Scores> + Clone) -> Split {
    let dialogs = scores.clone().count();
    let mean = |of: fn(&Scores) -> &[f64]| {
        by_top(|at| scores.clone().fold(0.0, |sum, it| sum + of(it)[at]) / dialogs.max(1) as f64)
    };
    Split { dialogs, coverage: mean(|it| &it.ikg), lookup_coverage: mean(|it| &it.lookup) }
}

/// The chance of wins and losses at least this uneven, if each were a toss of a coin.
fn sign_test(differences: impl Iterator<Item = f64> + Clone) -> f64 {
    let wins = differences.clone().filter(|&difference| difference > 0.0).count();
    let tosses = differences.filter(|&difference| difference != 0.0).count();
    let (mut log_chance, mut tail) = (-(tosses as f64) * std::f64::consts::LN_2, 0.0);
    for heads in 0..=wins.min(tosses - wins) {
        tail += log_chance.exp();
        log_chance += ((tosses - heads) as f64 / (heads + 1) as f64).ln();
    }
    f64::min(2.0 * tail, 1.0)
}
