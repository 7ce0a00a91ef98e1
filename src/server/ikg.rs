//! `POST /v1/ikg/track`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::body::{Json, at_most, check_top};
use super::pool::{Model, Outcome};
use super::problem::Problem;
use crate::ikg::{Belief, Ikg, NetworkSummary, Ranker, Ranking, Slot, State, Transition, Turn};
use crate::{Error, Result};

const DEFAULT_TOP: usize = 10;
const MAX_TURN_SLOTS: usize = 200;
/// Each ranked entity lists the constraints, so their text is repeated `top` times in a reply.
const MAX_CONSTRAINT_TEXT_BYTES: usize = 32 << 10;
const MAX_BELIEFS: usize = 16;
/// Finding the nearest matches reads every value of an attribute, so only this many slots get them.
const MAX_SUGGESTED: usize = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Track {
    state: Option<State>,
    turn: Option<Turn>,
    transition: Option<Transition>,
    top: Option<usize>,
    beliefs: Option<Vec<String>>,
    heatmap: Option<bool>,
}

#[derive(Serialize)]
struct Tracked<'a> {
    state: &'a State,
    #[serde(flatten)]
    ranking: Ranking,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    beliefs: BTreeMap<&'a str, Vec<Belief>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    heatmap: Option<String>,
    unknown: Vec<String>,
    graph: NetworkSummary,
}

fn count_bytes(slot: &Slot) -> usize {
    slot.attribute.len() + slot.value.len()
}

impl Track {
    pub fn check(self) -> Result<Self, Problem> {
        check_top(self.top())?;
        at_most("beliefs", self.beliefs().len(), MAX_BELIEFS, "attributes")?;
        at_most("turn", self.turn.as_ref().map_or(0, Turn::slot_count), MAX_TURN_SLOTS, "slots")?;
        let constraints = self.state.iter().flat_map(State::constraints);
        let state_bytes: usize = constraints.map(|constraint| count_bytes(&constraint.slot)).sum();
        at_most("state", state_bytes, MAX_CONSTRAINT_TEXT_BYTES, "bytes of attributes and values")?;
        let hypotheses = self.turn.iter().flat_map(|turn| &turn.hypotheses);
        let slots =
            hypotheses.flat_map(|hypothesis| hypothesis.inform.iter().chain(&hypothesis.deny));
        at_most(
            "turn",
            slots.map(count_bytes).sum(),
            MAX_CONSTRAINT_TEXT_BYTES,
            "bytes of attributes and values",
        )?;
        let transition = self.transition.unwrap_or_default();
        transition.check().map_err(|fault| Problem::field("transition.decay", fault))?;
        Ok(self)
    }

    fn top(&self) -> usize {
        self.top.unwrap_or(DEFAULT_TOP)
    }

    fn beliefs(&self) -> &[String] {
        self.beliefs.as_deref().unwrap_or_default()
    }

    fn needs_marginals(&self) -> bool {
        self.heatmap == Some(true) || !self.beliefs().is_empty()
    }

    /// The state after the turn, and a note for each of the turn's slots that the catalog lacks.
    fn advance(&self, ikg: &Ikg) -> Result<(State, Vec<String>), Problem> {
        let mut state = self.state.clone().unwrap_or_default();
        state.check_operators(ikg.catalog()).map_err(|error| Problem::field("state", error))?;
        let Some(turn) = &self.turn else { return Ok((state, Vec::new())) };
        let unknown = state
            .advance(ikg.catalog(), turn, self.transition.unwrap_or_default())
            .map_err(|error| Problem::field("turn", error))?;
        let note = |(at, slot): (usize, Slot)| {
            let error = (at < MAX_SUGGESTED).then(|| ikg.catalog().check(&slot).err()).flatten();
            let (kind, name) = (slot.attribute, slot.value);
            error.unwrap_or(Error::Unknown { kind, name, nearest: Vec::new() }).to_string()
        };
        Ok((state, unknown.into_iter().enumerate().map(note).collect()))
    }

    fn answer_from_marginals(&self, ikg: &Ikg, ranker: &mut Ranker<'_>) -> Result<Outcome> {
        let (state, unknown) = match self.advance(ikg) {
            Ok(advanced) => advanced,
            Err(problem) => return Ok(Err(problem)),
        };
        let (marginals, top) = (ranker.marginals(&state)?, self.top());
        let mut tracked = Tracked::new(ikg, &state, marginals.ranking(top), unknown);
        for (at, attribute) in self.beliefs().iter().enumerate() {
            match marginals.beliefs(attribute, top) {
                Ok(beliefs) => _ = tracked.beliefs.insert(attribute, beliefs),
                Err(error) => return Ok(Err(Problem::field(format_args!("beliefs[{at}]"), error))),
            }
        }
        tracked.heatmap = (self.heatmap == Some(true)).then(|| marginals.heatmap(top));
        Ok(Ok(Json::of(&tracked)))
    }
}

impl<'a> Tracked<'a> {
    fn new(ikg: &Ikg, state: &'a State, ranking: Ranking, unknown: Vec<String>) -> Self {
        let graph = ikg.summary();
        Self { state, ranking, beliefs: BTreeMap::new(), heatmap: None, unknown, graph }
    }
}

impl Model for Ikg {
    const NAME: &'static str = "ikg";
    type Request = Track;
    type Handle<'a> = Ranker<'a>;

    fn handle(&self) -> Ranker<'_> {
        self.ranker()
    }

    fn warm_up(ranker: &mut Ranker<'_>) -> Result<()> {
        ranker.warm_up(DEFAULT_TOP)
    }

    fn can_batch(first: &Track, other: &Track) -> bool {
        first.top() == other.top() && !first.needs_marginals() && !other.needs_marginals()
    }

    fn answer(&self, ranker: &mut Ranker<'_>, batch: &[&Track]) -> Result<Vec<Outcome>> {
        if batch[0].needs_marginals() {
            return Ok(vec![batch[0].answer_from_marginals(self, ranker)?]);
        }
        let mut states = Vec::with_capacity(batch.len());
        let mut push_state = |(state, unknown)| {
            states.push(state);
            unknown
        };
        let results: Vec<_> =
            batch.iter().map(|track| track.advance(self).map(&mut push_state)).collect();
        let rankings = if states.is_empty() {
            Vec::new()
        } else {
            ranker.rank_batch(&states, batch[0].top())?
        };
        let mut ranked_states = states.iter().zip(rankings);
        let mut create_reply = |unknown| {
            let (state, ranking) = ranked_states.next().expect("a ranking for each valid request");
            Json::of(&Tracked::new(self, state, ranking, unknown))
        };
        Ok(results.into_iter().map(|result| result.map(&mut create_reply)).collect())
    }
}

pub(super) fn describe(ikg: &Ikg) -> Value {
    let attributes: Vec<&str> = ikg.catalog().attributes().collect();
    json!({"entities": ikg.catalog().entity_count(), "attributes": attributes})
}
