//! Asking a Walker.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::attention::Attention;
use super::capacities::Capacities;
use super::search::{Found, Request};
use super::searcher::{SearchJob, SearchResult, Searcher, split_turns};
use super::sentences::{DEFAULT_CACHE_BYTES, SentenceCache};
use super::settings::within;
use super::starts::MAX_STARTS;
use super::turn::{Start, Turn};
use super::{MAX_TOP, Preset, Walker};
use crate::Result;
use crate::graph::EntityId;

/// The most bytes that one utterance may have.
pub const MAX_UTTERANCE_BYTES: usize = 100_000;
/// The most start entities that a query may name.
pub const MAX_ENTITIES: usize = 64;

/// A point in a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// The last utterance.
    pub text: String,
    /// The utterances before it, oldest first. Only the model's window of them is read.
    #[serde(default)]
    pub history: Vec<String>,
    /// The entities to walk from. With none, they are linked from the utterances.
    #[serde(default)]
    pub entities: Vec<String>,
}

impl Query {
    /// An utterance with no history.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// What to reply with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The most answers, up to [`MAX_TOP`].
    pub top: usize,
    /// Give each answer its [`Attention`].
    pub attention: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { top: 5, attention: false }
    }
}

/// The entities worth saying next.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reply {
    /// Where the walks began. It is empty, and so are the answers, if the text names no entity.
    pub starts: Vec<Linked>,
    /// Best first.
    pub answers: Vec<Answer>,
}

/// An entity that walks began at.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Linked {
    /// Its name in the graph.
    pub entity: String,
    /// How likely it is to be the one meant.
    pub probability: f32,
}

/// An entity and the way to it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Answer {
    /// Its name in the graph.
    pub entity: String,
    /// A probability; but for the presets with a hinge loss, the sum of Eq. 8 along the path.
    pub score: f32,
    /// Its best path, as subject, relation and object.
    pub path: Vec<[String; 3]>,
    /// What the model looked at on that path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attention: Option<Attention>,
}

/// One thread's handle on a shared [`Walker`], with its own scratch memory.
pub struct Session<'a> {
    walker: &'a Walker,
    cache_bytes: usize,
    /// One for each thread that has worked on a batch.
    lanes: Vec<Lane>,
}

#[derive(Default)]
struct Lane {
    searcher: Searcher,
    /// One for each thread that has prepared a part of a batch.
    preparers: Vec<Preparer>,
}

/// Tokenizes and links queries.
#[derive(Default)]
struct Preparer {
    sentences: Option<SentenceCache>,
    turns: Vec<Result<Turn>>,
}

/// Preparing this many turns takes long enough to be worth another thread.
const MIN_TURNS_PER_THREAD: usize = 16;

impl Walker {
    /// A handle for asking. Keep it: its first query compiles a program that later ones reuse.
    pub fn session(&self) -> Session<'_> {
        Session { walker: self, cache_bytes: DEFAULT_CACHE_BYTES, lanes: vec![Lane::default()] }
    }

    fn turn(&self, sentences: &mut SentenceCache, query: &Query) -> Result<Turn> {
        let knowledge = &self.knowledge;
        within("the number of start entities", query.entities.len(), 0, MAX_ENTITIES)?;
        let spoken = query.history.iter().filter(|text| !text.trim().is_empty());
        let said: Vec<&String> = spoken.chain([&query.text]).collect();
        let mut utterances = Vec::new();
        for text in knowledge.recent(&said) {
            within("an utterance's length in bytes", text.len(), 0, MAX_UTTERANCE_BYTES)?;
            utterances.push(sentences.utterance(knowledge, text));
        }
        let mut named: Vec<EntityId> = Vec::new();
        for name in &query.entities {
            let entity = knowledge.graph.entity(name)?;
            named.extend((!named.contains(&entity)).then_some(entity));
        }
        let prior = -(named.len() as f32).ln();
        let starts = match named.is_empty() {
            true => knowledge.link(self.counts.view_without(None), &utterances),
            false => named.into_iter().map(|entity| Start { entity, prior }).collect(),
        };
        Ok(Turn { utterances, starts })
    }
}

impl Session<'_> {
    /// The number of utterances of a query's history that the model reads.
    pub fn get_window(&self) -> usize {
        self.walker.settings().window
    }

    /// Answers one query.
    pub fn ask(&mut self, query: &Query, options: Options) -> Result<Reply> {
        self.ask_all(std::slice::from_ref(query), options)?.swap_remove(0)
    }

    /// Answers many queries in batches, on all the device's threads. A bad query has its own error, and
    /// spoils no other.
    pub fn ask_all(&mut self, queries: &[Query], options: Options) -> Result<Vec<Result<Reply>>> {
        let (walker, request, cache_bytes) = (self.walker, options.request()?, self.cache_bytes);
        let parts = split_turns(walker, queries.len(), request);
        let lanes = (&mut self.lanes, Lane::default);
        let replies = walker.device.side_by_side(lanes, &parts, |lane, indices| {
            let Lane { searcher, preparers } = lane;
            let replies = Vec::with_capacity(indices.len());
            let mut job = ReplyJob { walker, queries, request, preparers, cache_bytes, replies };
            searcher.search(walker, &mut job, indices.clone(), request, Capacities::default())?;
            Ok(job.replies)
        })?;
        Ok(replies.into_iter().flatten().collect())
    }

    /// Records the programs for a lone query and for a batch, with room for the graph's hubs, and runs
    /// them. Queries with these options are then as quick from the first as they will be later.
    /// Other threads that share a large [`Self::ask_all`] still record theirs in its first call.
    pub fn warm_up(&mut self, options: Options) -> Result<()> {
        let (walker, request) = (self.walker, options.request()?);
        let (knowledge, graph) = (&walker.knowledge, walker.graph());
        // A misspelt entity needs two indexes of the names.
        _ = graph.entity("\0");
        let mut hubs: Vec<EntityId> = (0..graph.entities().len() as u32).map(EntityId).collect();
        hubs.sort_unstable_by_key(|&hub| std::cmp::Reverse(graph.edges(hub).len()));
        hubs.truncate(request.beam(knowledge).max(MAX_STARTS));
        let edges: usize = hubs.iter().map(|&hub| graph.edges(hub).len() + 1).sum();
        hubs.truncate(MAX_STARTS);

        let said =
            hubs.iter().map(|hub| graph.entities().name(hub.0)).collect::<Vec<_>>().join(" and ");
        let utterances =
            (0..=knowledge.settings.window).map(|_| Arc::new(knowledge.utterance(&said)));
        let starts = hubs.into_iter().map(Start::certain).collect();
        let turn = Turn { utterances: utterances.collect(), starts };
        for turns in [request.batch_size(knowledge, &walker.device), 1] {
            let sentences = turns * (knowledge.settings.window + MAX_STARTS);
            // The larger a batch is, the fewer of its turns are at their worst.
            let worst_case_turns = turns.isqrt();
            let reserved = Capacities {
                turns,
                starts: turns * MAX_STARTS,
                sentences,
                tokens: 32 * sentences,
                terms: 64 * MAX_STARTS * turns,
                groups: 2048 * turns,
                edges: edges * worst_case_turns,
                sources: 4096 * MAX_STARTS * worst_case_turns,
                keys: 16_384 * MAX_STARTS * worst_case_turns,
                distinct_keys: 4096 * MAX_STARTS * worst_case_turns,
            };
            let job = &mut WarmUpJob(&turn);
            self.lanes[0].searcher.search(walker, job, 0..turns.min(2), request, reserved)?;
        }
        Ok(())
    }

    /// Empties the cache of utterances, and bounds its memory on each thread. Zero turns it off, and
    /// the session then keeps no text. It starts at [`DEFAULT_CACHE_BYTES`].
    pub fn set_cache_bytes(&mut self, bytes: usize) {
        self.cache_bytes = bytes;
        self.lanes.iter_mut().for_each(|lane| lane.preparers.clear());
    }
}

impl Options {
    fn request(self) -> Result<Request> {
        within("the number of answers", self.top, 1, MAX_TOP)?;
        Ok(Request { top: self.top, paths: false, attention: self.attention })
    }
}

/// Searches from one turn, and drops the results.
struct WarmUpJob<'a>(&'a Turn);

impl SearchJob for WarmUpJob<'_> {
    fn prepare(&mut self, indices: Range<usize>) -> Vec<Result<Turn>> {
        indices.map(|_| Ok(self.0.clone())).collect()
    }

    fn finish(&mut self, _: usize, _: Result<SearchResult<'_>>) {}
}

struct ReplyJob<'a> {
    walker: &'a Walker,
    queries: &'a [Query],
    request: Request,
    preparers: &'a mut Vec<Preparer>,
    cache_bytes: usize,
    replies: Vec<Result<Reply>>,
}

impl SearchJob for ReplyJob<'_> {
    fn prepare(&mut self, indices: Range<usize>) -> Vec<Result<Turn>> {
        let Self { walker, cache_bytes, .. } = *self;
        let queries = &self.queries[indices];
        let prepare_part = |Preparer { sentences, turns }: &mut Preparer, part: Range<usize>| {
            let sentences = sentences.get_or_insert_with(|| SentenceCache::new(cache_bytes));
            turns.extend(queries[part].iter().map(|query| walker.turn(sentences, query)));
        };
        let sizes = (queries.len(), MIN_TURNS_PER_THREAD);
        let parts = walker.device.in_parts(self.preparers, sizes, prepare_part);
        parts.iter_mut().flat_map(|part| part.turns.drain(..)).collect()
    }

    fn finish(&mut self, index: usize, result: Result<SearchResult<'_>>) {
        let text = &self.queries[index].text;
        self.replies.push(result.and_then(|result| self.walker.reply(text, &result, self.request)));
    }
}

impl Walker {
    fn reply(&self, text: &str, result: &SearchResult<'_>, request: Request) -> Result<Reply> {
        let SearchResult { turn, ranking, run } = result;
        let answer = |found: &Found| {
            let read_attention =
                || run.map_or(Ok(Attention::default()), |run| run.attention(self, text, found));
            Ok(self.answer(turn, found, request.attention.then(read_attention).transpose()?))
        };
        let linked = |start: &Start| Linked {
            entity: self.name(start.entity),
            probability: start.prior.exp(),
        };
        Ok(Reply {
            starts: turn.starts.iter().map(linked).collect(),
            answers: ranking.entities.iter().map(answer).collect::<Result<_>>()?,
        })
    }

    fn answer(&self, turn: &Turn, found: &Found, attention: Option<Attention>) -> Answer {
        let knowledge = &self.knowledge;
        let mut at = turn.starts[found.start].entity;
        let path = found.get_steps(&knowledge.walk).map(|(relation, target)| {
            let relation = knowledge.graph.relations().name(relation.0).to_owned();
            [self.name(std::mem::replace(&mut at, target)), relation, self.name(target)]
        });
        let score = match knowledge.settings.preset {
            Preset::Paper | Preset::Seq2seq | Preset::TriLstm => found.score,
            Preset::Default | Preset::ExtEd | Preset::Counting => found.score.exp(),
        };
        Answer { entity: self.name(found.entity), score, path: path.collect(), attention }
    }

    fn name(&self, entity: EntityId) -> String {
        self.knowledge.graph.entities().name(entity.0).to_owned()
    }
}
