//! The context features: what ties an entity to the turn at hand.
//!
//! The host only lists a start's *terms*. A term adds an amount to one feature of every entity that a
//! source list leads to, and the device does the sums. The context is the entities that the utterances name.

use super::EntityFeature;
use super::context_lists::{MAX_LISTED_DIALOGS, SourceList, list_neighbors};
use crate::Result;
use crate::compute::{Ids, NONE, Program, Recorder, Rows, Segments, Tensor};
use crate::graph::{EntityId, Lists};
use crate::text::tokens::Tokens;
use crate::walker::counts::{CountsView, log_count};
use crate::walker::knowledge::Knowledge;
use crate::walker::turn::Heard;

pub(in crate::walker) const CONTEXT_FEATURE_COUNT: usize = Feature::WordOfEarlier as usize + 1;
/// The initial weights of the context features.
pub(in crate::walker) const CONTEXT_WEIGHTS: [f32; CONTEXT_FEATURE_COUNT] = {
    let mut weights = [0.0; CONTEXT_FEATURE_COUNT];
    weights[Feature::IsStart as usize] = -2.0;
    weights[Feature::ReachedFromStart as usize] = 0.5;
    weights[Feature::MetStart as usize] = 0.3;
    weights
};

/// A term's amount is its factor divided by the sum of a count and this.
pub(super) const COUNT_PRIOR: f32 = 3.0;
/// The named entities that count as context, latest first.
const MAX_CONTEXT: usize = 12;
/// About how many entities a dialog has. It only serves to estimate capacities.
const TYPICAL_DIALOG_SIZE: usize = 16;

/// Each is `ln(1 + sum)`.
#[derive(Clone, Copy)]
enum Feature {
    IsStart,
    NamedLast,
    NamedBefore,
    NamedEarlier,
    /// Training paths from the start to it, and back.
    ReachedFromStart,
    ReachesStart,
    /// Training dialogs that have both it and the start.
    MetStart,
    /// The same two, summed over the context as fractions.
    ReachedFromContext,
    MetContext,
    /// Edges from the context.
    BesideContext,
    BesideLast,
    BesideStart,
    /// Training paths from it to the context.
    ReachesContext,
    /// Rare words that its name shares with the start's name, and with the utterances.
    WordOfStart,
    WordOfLast,
    WordOfEarlier,
}

/// The terms of some starts, as flat arrays.
#[derive(Default)]
pub(in crate::walker) struct ContextTerms {
    /// By start: the source list of each term.
    pub source_lists: Lists,
    /// By term: its feature, and an entity to skip or `NONE`.
    pub routes: Vec<[u32; 2]>,
    pub factors: Vec<f32>,
    /// By term: the entity counter that divides its factor.
    pub counters: Vec<u32>,
    /// By start: about how many sources and keys its terms lead to.
    pub sizes: Vec<TermSizes>,
}

#[derive(Clone, Copy, Default)]
pub(in crate::walker) struct TermSizes {
    pub source_count: usize,
    pub key_count: usize,
}

/// How much a term adds for each source.
#[derive(Clone, Copy)]
enum Amount {
    Constant(f32),
    /// This, divided by the list's length in the current fold plus [`COUNT_PRIOR`].
    Normalized(f32),
}

/// Collects the terms of one start.
struct TermWriter<'a> {
    knowledge: &'a Knowledge,
    counts: CountsView<'a>,
    terms: &'a mut ContextTerms,
    source_lists: Vec<u32>,
    sizes: TermSizes,
}

impl ContextTerms {
    pub fn clear(&mut self) {
        self.source_lists.clear();
        self.routes.clear();
        self.factors.clear();
        self.counters.clear();
        self.sizes.clear();
    }

    /// Adds a start that has no terms.
    pub fn push_empty(&mut self) {
        self.source_lists.push([]);
        self.sizes.push(TermSizes::default());
    }

    /// Adds the terms of a start.
    pub fn push(
        &mut self,
        knowledge: &Knowledge,
        counts: CountsView<'_>,
        utterances: Heard<'_>,
        start: EntityId,
    ) {
        let source_lists = Vec::with_capacity(64);
        let sizes = TermSizes::default();
        let mut writer = TermWriter { knowledge, counts, terms: self, source_lists, sizes };
        for (list, feature) in [
            (SourceList::Itself, Feature::IsStart),
            (SourceList::PathEnds, Feature::ReachedFromStart),
            (SourceList::PathStarts, Feature::ReachesStart),
            (SourceList::Neighbors, Feature::BesideStart),
            (SourceList::Dialogs, Feature::MetStart),
        ] {
            writer.add(list, start.0, feature, Amount::Constant(1.0));
        }
        writer.add_words(utterances, start);
        writer.add_mentions(utterances, start);
        let TermWriter { source_lists, sizes, .. } = writer;
        self.source_lists.push(source_lists);
        self.sizes.push(sizes);
    }
}

impl TermWriter<'_> {
    /// Each rare word counts once: in the start's name, or else in the latest utterance that has it.
    fn add_words(&mut self, utterances: Heard<'_>, start: EntityId) {
        let Knowledge { graph, name_words, .. } = self.knowledge;
        let name = Tokens::new(graph.entities().name(start.0));
        let name_ids = name.words().filter_map(|word| name_words.id(word));
        let spoken = utterances.iter().rev().enumerate().flat_map(|(age, utterance)| {
            let feature = if age == 0 { Feature::WordOfLast } else { Feature::WordOfEarlier };
            utterance.name_words.iter().map(move |&word| (word, feature))
        });
        let mut seen_words = Vec::with_capacity(32);
        for (word, feature) in name_ids.map(|word| (word, Feature::WordOfStart)).chain(spoken) {
            if !seen_words.contains(&word) {
                seen_words.push(word);
                let amount = 2.0 / (1.0 + log_count(name_words.entities(word).len() as u32));
                self.add(SourceList::NamesWithWord, word, feature, Amount::Constant(amount));
            }
        }
    }

    fn add_mentions(&mut self, utterances: Heard<'_>, start: EntityId) {
        let mut context = Vec::with_capacity(MAX_CONTEXT + 1);
        context.push(start);
        for (age, utterance) in utterances.iter().rev().enumerate() {
            let named =
                [Feature::NamedLast, Feature::NamedBefore, Feature::NamedEarlier][age.min(2)];
            let beside = if age == 0 { Feature::BesideLast } else { Feature::BesideContext };
            for mention in &utterance.mentions {
                if mention.nested || !self.counts.is_plausible(mention) {
                    continue;
                }
                let entity = mention.entity.0;
                self.add(SourceList::Itself, entity, named, Amount::Constant(1.0));
                if context.len() > MAX_CONTEXT || context.contains(&mention.entity) {
                    continue;
                }
                context.push(mention.entity);
                let fraction = 1.0 / mention.rivals as f32;
                let normalized = Amount::Normalized(10.0 * fraction);
                self.add(SourceList::PathEnds, entity, Feature::ReachedFromContext, normalized);
                self.add(SourceList::PathStarts, entity, Feature::ReachesContext, normalized);
                self.add(SourceList::Dialogs, entity, Feature::MetContext, normalized);
                self.add(SourceList::Neighbors, entity, beside, Amount::Constant(fraction));
            }
        }
    }

    /// Adds a term for one list of an entity or a word, unless that list leads to no key.
    fn add(&mut self, list: SourceList, id: u32, feature: Feature, amount: Amount) {
        let Knowledge { graph, name_words, .. } = self.knowledge;
        let length_feature = match list {
            SourceList::PathEnds => Some(EntityFeature::Starts),
            SourceList::PathStarts => Some(EntityFeature::Ends),
            SourceList::Dialogs => Some(EntityFeature::Dialogs),
            SourceList::Itself | SourceList::Neighbors | SourceList::NamesWithWord => None,
        };
        let length = length_feature.map_or(1, |feature| feature.get_count(self.counts.get(id)));
        let (source_count, keys_per_source) = match list {
            SourceList::Neighbors => (length, list_neighbors(graph, id).len()),
            SourceList::NamesWithWord => (length, name_words.entities(id).len()),
            SourceList::Dialogs => (length.min(MAX_LISTED_DIALOGS), TYPICAL_DIALOG_SIZE),
            SourceList::Itself | SourceList::PathEnds | SourceList::PathStarts => (length, 1),
        };
        if source_count == 0 || keys_per_source == 0 {
            return;
        }
        self.sizes.source_count += source_count as usize;
        self.sizes.key_count += source_count as usize * keys_per_source;

        let entity_count = graph.entities().len();
        // The counters past the last entity's are always zero.
        let zero_counter = EntityFeature::Ends.get_counter(entity_count as u32);
        let (factor, counter) = match amount {
            Amount::Constant(amount) => (amount * COUNT_PRIOR, None),
            Amount::Normalized(factor) => (factor, length_feature),
        };
        // An entity has not met itself.
        let skipped_entity = if matches!(list, SourceList::Dialogs) { id } else { NONE };
        self.source_lists.push(list.get_id(entity_count, id));
        self.terms.routes.push([feature as u32, skipped_entity]);
        self.terms.factors.push(factor);
        self.terms.counters.push(counter.map_or(zero_counter, |feature| feature.get_counter(id)));
    }
}

/// [`ContextTerms`] in a recording.
#[derive(Clone, Copy)]
pub(in crate::walker) struct TermInputs {
    /// The terms of each start.
    pub segments: Segments,
    pub source_lists: Ids,
    pub routes: Ids,
    pub factors: Tensor,
    pub counters: Ids,
}

impl TermInputs {
    /// Inputs that the host sets.
    pub fn new(r: &Recorder<'_>, starts: Rows, term_capacity: usize) -> Self {
        let terms = r.rows(term_capacity);
        Self {
            segments: r.input_segments(starts, terms),
            source_lists: r.input_ids(terms, 1),
            routes: r.input_ids(terms, 2),
            factors: r.input(terms, 1),
            counters: r.input_ids(terms, 1),
        }
    }

    pub fn feed(&self, program: &mut Program, terms: &ContextTerms) -> Result<()> {
        program.set_segments(self.segments, terms.source_lists.offsets())?;
        program.set_ids(self.source_lists, terms.source_lists.values())?;
        program.set_ids(self.routes, terms.routes.as_flattened())?;
        program.set_slice(self.factors, &terms.factors)?;
        program.set_ids(self.counters, &terms.counters)
    }
}
