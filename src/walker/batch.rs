//! Lays turns out as the flat arrays that a program reads.

use std::sync::Arc;

use hashbrown::HashMap;

use super::Preset;
use super::capacities::Capacities;
use super::counts::CountsView;
use super::features::{ContextTerms, TermInputs};
use super::knowledge::{Knowledge, START_WORD};
use super::turn::{MAX_ENCODED_WORDS, Turn, Utterance};
use crate::Result;
use crate::compute::{Ids, NONE, Program, Recorder, Segments};
use crate::graph::{EntityId, Lists};

/// The host's side of [`Inputs`]. It keeps its memory from batch to batch.
#[derive(Default)]
pub(super) struct Batch {
    /// Each turn's start entities.
    pub starts: Lists,
    pub priors: Vec<f32>,
    /// Each sentence's tokens, as words of the vocabulary.
    pub sentences: Lists,
    /// Each token's position in its utterance.
    pub positions: Vec<u32>,
    pub cues: Vec<u32>,
    /// Each start's last sentence.
    pub last: Vec<u32>,
    /// Each turn's earlier sentences.
    pub history: Lists,
    pub terms: ContextTerms,
    /// Each sentence's vector if that was cached, and else zeros. It may end early.
    pub known: Vec<f32>,
    /// The sentences whose vectors a cache is waiting for.
    pub awaited: Vec<(u32, Arc<Utterance>)>,

    /// By an utterance's address and its hidden entity. The turns of a dialog share most sentences.
    sentence_indices: HashMap<(usize, Option<EntityId>), u32>,
}

impl Batch {
    pub fn clear(&mut self) {
        self.sentence_indices.clear();
        [&mut self.starts, &mut self.sentences, &mut self.history]
            .into_iter()
            .for_each(Lists::clear);
        [&mut self.positions, &mut self.cues, &mut self.last].into_iter().for_each(Vec::clear);
        [&mut self.priors, &mut self.known].into_iter().for_each(Vec::clear);
        self.terms.clear();
        self.awaited.clear();
    }

    /// Adds a turn, whose utterances must live until the batch's last turn has been added.
    pub fn push(&mut self, knowledge: &Knowledge, counts: CountsView<'_>, turn: &Turn) {
        let is_default = knowledge.settings.preset == Preset::Default;
        let utterances = knowledge.heard(turn);
        self.starts.push(turn.starts.iter().map(|start| start.entity.0));
        for start in &turn.starts {
            self.priors.push(start.prior);
            let hidden = is_default.then_some(start.entity);
            let last = utterances.last().map_or(NONE, |last| self.sentence(last, hidden));
            self.last.push(last);
            match is_default {
                true => self.terms.push(knowledge, counts, utterances, start.entity),
                false => self.terms.push_empty(),
            }
        }
        let earlier: Vec<u32> = (utterances[..utterances.len().saturating_sub(1)].iter())
            .map(|utterance| {
                self.cached(utterance).unwrap_or_else(|| self.sentence(utterance, None))
            })
            .collect();
        self.history.push(earlier);
    }

    /// Adds an utterance as a vector with no tokens, if it has one.
    fn cached(&mut self, utterance: &Utterance) -> Option<u32> {
        let vector = utterance.vector.as_ref()?.get()?;
        self.known.resize(self.sentences.len() * vector.len(), 0.0);
        self.known.extend(vector);
        Some(self.sentences.push([]))
    }

    /// Adds an utterance unless it is there already, with one word in place of each name of `hidden`.
    fn sentence(&mut self, utterance: &Arc<Utterance>, hidden: Option<EntityId>) -> u32 {
        let names = utterance.mentions.iter().filter(|mention| Some(mention.entity) == hidden);
        let names: Vec<_> = names.map(|mention| &mention.span).collect();
        let key = (Arc::as_ptr(utterance) as usize, hidden.filter(|_| !names.is_empty()));
        *self.sentence_indices.entry(key).or_insert_with(|| {
            if key.1.is_none() && utterance.vector.is_some() {
                self.awaited.push((self.sentences.len() as u32, Arc::clone(utterance)));
            }
            let length = utterance.words.len();
            let mut in_name = false;
            let tokens =
                (length.saturating_sub(MAX_ENCODED_WORDS)..length).filter_map(|position| {
                    let was_in_name = in_name;
                    in_name = names.iter().any(|span| span.contains(&position));
                    let (word, cue) = match (was_in_name, in_name) {
                        (true, true) => return None,
                        (false, true) => (START_WORD, NONE),
                        _ => (utterance.words[position], utterance.cues[position]),
                    };
                    self.cues.push(cue);
                    self.positions.push(position as u32);
                    Some(word)
                });
            self.sentences.push(tokens)
        })
    }

    /// The rows that it needs, except for the groups and edges of the walks.
    pub fn get_sizes(&self) -> Capacities {
        let mut sizes = Capacities {
            turns: self.starts.len(),
            starts: self.priors.len(),
            sentences: self.sentences.len().max(self.history.values().len()),
            tokens: self.cues.len(),
            terms: self.terms.factors.len(),
            ..Capacities::default()
        };
        self.terms.sizes.iter().for_each(|&term_sizes| sizes.add_context(term_sizes));
        sizes
    }
}

/// A batch in a recording. A search gets it from the host, and a training step from resident tables.
#[derive(Clone, Copy)]
pub(super) struct Inputs {
    /// The starts of each turn.
    pub starts: Segments,
    pub entities: Ids,
    /// The tokens of each sentence.
    pub sentences: Segments,
    pub words: Ids,
    pub cues: Ids,
    pub last: Ids,
    /// The earlier sentences of each turn.
    pub history: Segments,
    pub earlier: Ids,
    pub terms: TermInputs,
}

impl Inputs {
    /// Inputs that [`Self::feed`] sets.
    pub fn new(r: &Recorder<'_>, capacities: &Capacities) -> Self {
        let turns = r.rows(capacities.turns);
        let starts = r.rows(capacities.starts);
        let tokens = r.rows(capacities.tokens);
        let earlier = r.rows(capacities.sentences);
        Self {
            starts: r.input_segments(turns, starts),
            entities: r.input_ids(starts, 1),
            sentences: r.input_segments(r.rows(capacities.sentences), tokens),
            words: r.input_ids(tokens, 1),
            cues: r.input_ids(tokens, 1),
            last: r.input_ids(starts, 1),
            history: r.input_segments(turns, earlier),
            earlier: r.input_ids(earlier, 1),
            terms: TermInputs::new(r, starts, capacities.terms),
        }
    }

    pub fn feed(&self, program: &mut Program, batch: &Batch) -> Result<()> {
        for (segments, ids, lists) in [
            (self.starts, self.entities, &batch.starts),
            (self.sentences, self.words, &batch.sentences),
            (self.history, self.earlier, &batch.history),
        ] {
            program.set_segments(segments, lists.offsets())?;
            program.set_ids(ids, lists.values())?;
        }
        program.set_ids(self.cues, &batch.cues)?;
        program.set_ids(self.last, &batch.last)?;
        self.terms.feed(program, &batch.terms)
    }
}
