//! Ranking entities and values for a dialog's state.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use kgdial::Result;
use kgdial::ikg::{Ikg, Ranker, Ranking, State};

use crate::arguments::{list, required, text};
use crate::ikg::kgdial_ikg;
use crate::results::{Arena, free, give};
use crate::status::{create, guard, kgdial_status, release};
use crate::tracking::kgdial_state;

/// A handle for ranking, with its own scratch memory. One thread at a time may use it.
pub struct kgdial_ranker(OwnedRanker);

self_cell::self_cell!(
    struct OwnedRanker {
        owner: Arc<Ikg>,
        #[not_covariant]
        dependent: Ranker,
    }
);

/// An entity that may be the user's goal.
#[repr(C)]
pub struct kgdial_entity {
    /// Its name, which others may share.
    pub name: *const c_char,
    /// Its place among the file's entities, from 0.
    pub index: usize,
    /// What ranks it.
    pub log_odds: f64,
    /// The same as a probability. On a large graph it is close to 0.5.
    pub probability: f64,
    /// The constraints that it meets, as "attribute=value" or "attribute!=value".
    pub matches: *const *const c_char,
    pub match_count: usize,
    /// Those that it does not meet.
    pub misses: *const *const c_char,
    pub miss_count: usize,
}

/// Entities, best first. There are none if the state has no evidence that the graph knows.
#[repr(C)]
pub struct kgdial_ranking {
    pub entities: *const kgdial_entity,
    pub entity_count: usize,
    /// Whether mean field settled.
    pub converged: bool,
}

/// A ranking for each state of a batch, in order.
#[repr(C)]
pub struct kgdial_rankings {
    pub rankings: *const kgdial_ranking,
    pub count: usize,
}

/// How strongly one value is believed to be part of the user's goal.
#[repr(C)]
pub struct kgdial_belief {
    pub value: *const c_char,
    pub log_odds: f64,
    pub probability: f64,
    /// Its part of the support for all the attribute's values.
    pub share: f64,
}

/// Values of an attribute, likeliest first.
#[repr(C)]
pub struct kgdial_beliefs {
    pub beliefs: *const kgdial_belief,
    pub count: usize,
}

/// Makes a ranker. Keep it between turns: it holds the compiled programs.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_ranker_new(
    ikg: Option<&kgdial_ikg>,
    ranker: Option<&mut MaybeUninit<Option<Box<kgdial_ranker>>>>,
) -> kgdial_status {
    create(ranker, || {
        let ikg = Arc::clone(&required(ikg, "ikg")?.0);
        Ok(kgdial_ranker(OwnedRanker::new(ikg, |ikg| ikg.ranker())))
    })
}

/// Frees a ranker.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_ranker_free(ranker: Option<Box<kgdial_ranker>>) {
    release(ranker);
}

/// Prepares a ranker for `top` entities, so that its first turn is as quick as the rest.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_ranker_warm_up(
    ranker: Option<&mut kgdial_ranker>,
    top: usize,
) -> kgdial_status {
    guard(|| using(ranker, |ranker| ranker.warm_up(top)))
}

/// Gives the `top` entities that fit a dialog best.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_ranker_rank(
    ranker: Option<&mut kgdial_ranker>,
    state: Option<&kgdial_state>,
    top: usize,
    ranking: Option<&mut MaybeUninit<*mut kgdial_ranking>>,
) -> kgdial_status {
    give(ranking, |arena| {
        let state = &required(state, "state")?.0;
        Ok(view(arena, &using(ranker, |ranker| ranker.rank(state, top))?))
    })
}

/// Frees a ranking from kgdial_ranker_rank, with all that it points to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_ranking_free(ranking: *mut kgdial_ranking) {
    // SAFETY: by the contract, it is null or a live result.
    unsafe { free(ranking) }
}

/// Ranks for many dialogs together, for throughput.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_ranker_rank_all(
    ranker: Option<&mut kgdial_ranker>,
    states: *const Option<&kgdial_state>,
    state_count: usize,
    top: usize,
    rankings: Option<&mut MaybeUninit<*mut kgdial_rankings>>,
) -> kgdial_status {
    give(rankings, |arena| {
        // SAFETY: by the contract, the list is sound and its items are null or live states.
        let states = unsafe { list(states, state_count, "states") }?.iter();
        let states: Vec<State> =
            states.map(|&it| Ok(required(it, "a state")?.0.clone())).collect::<Result<_>>()?;
        let ranked = using(ranker, |ranker| ranker.rank_batch(&states, top))?;
        let rankings = arena.list(&ranked, |ranking| view(arena, ranking));
        Ok(kgdial_rankings { rankings, count: ranked.len() })
    })
}

/// Frees the rankings of a batch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_rankings_free(rankings: *mut kgdial_rankings) {
    // SAFETY: by the contract, it is null or a live result.
    unsafe { free(rankings) }
}

/// Gives the `top` likeliest values of an attribute, which tells a dialog policy what is worth asking.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_ranker_beliefs(
    ranker: Option<&mut kgdial_ranker>,
    state: Option<&kgdial_state>,
    attribute: *const c_char,
    top: usize,
    beliefs: Option<&mut MaybeUninit<*mut kgdial_beliefs>>,
) -> kgdial_status {
    give(beliefs, |arena| {
        // SAFETY: by the contract, `attribute` is null or a C string.
        let attribute = unsafe { text(attribute, "attribute") }?;
        let state = &required(state, "state")?.0;
        let found = using(ranker, |ranker| ranker.marginals(state)?.beliefs(attribute, top))?;
        let beliefs = arena.list(&found, |belief| kgdial_belief {
            value: arena.text(&belief.value),
            log_odds: belief.log_odds,
            probability: belief.probability,
            share: belief.share,
        });
        Ok(kgdial_beliefs { beliefs, count: found.len() })
    })
}

/// Frees beliefs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kgdial_beliefs_free(beliefs: *mut kgdial_beliefs) {
    // SAFETY: by the contract, it is null or a live result.
    unsafe { free(beliefs) }
}

fn using<T>(
    ranker: Option<&mut kgdial_ranker>,
    call: impl FnOnce(&mut Ranker<'_>) -> Result<T>,
) -> Result<T> {
    required(ranker, "ranker")?.0.with_dependent_mut(|_, ranker| call(ranker))
}

fn view(arena: &Arena, ranking: &Ranking) -> kgdial_ranking {
    let texts = |texts: &[String]| arena.list(texts, |text| arena.text(text));
    kgdial_ranking {
        entities: arena.list(&ranking.entities, |entity| kgdial_entity {
            name: arena.text(&entity.name),
            index: entity.index,
            log_odds: entity.log_odds,
            probability: entity.probability,
            matches: texts(&entity.matches),
            match_count: entity.matches.len(),
            misses: texts(&entity.misses),
            miss_count: entity.misses.len(),
        }),
        entity_count: ranking.entities.len(),
        converged: ranking.converged,
    }
}
