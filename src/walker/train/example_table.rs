//! The tokenized examples and their labels, resident on the device. A step gathers its batch from them.
//!
//! The corpus is uploaded once. Each epoch's synthetic questions replace the rows that follow it.

use hashbrown::HashMap;

use super::labels::{BatchHopLabels, BatchLabels, Labels, NEGATIVE_RANGE_COLS, get_domain_cols};
use super::resident_column::ResidentColumn;
use crate::Result;
use crate::compute::{Ids, NONE, Program, Recorder, Rows, Segments, Weights};
use crate::graph::Lists;
use crate::walker::MAX_HOPS;
use crate::walker::batch::{Batch, Inputs};
use crate::walker::capacities::Capacities;
use crate::walker::counts::Counts;
use crate::walker::examples::Example;
use crate::walker::features::{TermInputs, TermSizes};
use crate::walker::knowledge::Knowledge;

/// Some examples as flat arrays, which one thread builds. Its examples share their sentences.
pub(super) struct ExampleChunk {
    batch: Batch,
    labels: Labels,
}

impl ExampleChunk {
    /// Each example comes with the dialog to leave out of its counts, if any.
    pub fn new<'a>(
        knowledge: &Knowledge,
        counts: &Counts,
        examples: impl IntoIterator<Item = (&'a Example, Option<usize>)>,
    ) -> Self {
        let mut chunk = Self { batch: Batch::default(), labels: Labels::new(knowledge) };
        for (example, dialog) in examples {
            chunk.batch.push(knowledge, counts.view_without(dialog), &example.turn);
            chunk.labels.push(knowledge, example);
        }
        chunk
    }
}

/// What the host keeps of an example, to lay out a step.
struct ExampleIndex {
    last_sentence: u32,
    earlier_sentences: Box<[u32]>,
    term_sizes: TermSizes,
    group_counts: [u32; MAX_HOPS],
    edge_counts: [u32; MAX_HOPS],
}

/// See [`Batch`] and [`Labels`] for the columns.
pub(super) struct ExampleTable {
    examples: Vec<ExampleIndex>,
    corpus_example_count: usize,

    token_offsets: ResidentColumn,
    words: ResidentColumn,
    cues: ResidentColumn,
    term_offsets: ResidentColumn,
    source_lists: ResidentColumn,
    routes: ResidentColumn,
    factors: ResidentColumn,
    counters: ResidentColumn,
    starts: ResidentColumn,
    answers: ResidentColumn,
    domains: ResidentColumn,
    /// By hop: the gold edges, the logit biases and the ranges of negatives.
    hops: Vec<[ResidentColumn; 3]>,
}

/// What the host sends for one step.
#[derive(Default)]
pub(super) struct StepIndices {
    pub examples: Vec<u32>,
    /// The distinct sentences of the examples. `last` and `history` are positions in it.
    sentences: Vec<u32>,
    last: Vec<u32>,
    history: Lists,
    pub sizes: Capacities,
}

impl ExampleTable {
    pub fn new(knowledge: &Knowledge, corpus: &[ExampleChunk]) -> Self {
        let create_hop = |_| [1, 1, NEGATIVE_RANGE_COLS].map(ResidentColumn::new);
        let mut table = Self {
            examples: Vec::new(),
            corpus_example_count: 0,
            token_offsets: ResidentColumn::new_offsets(),
            words: ResidentColumn::new(1),
            cues: ResidentColumn::new(1),
            term_offsets: ResidentColumn::new_offsets(),
            source_lists: ResidentColumn::new(1),
            routes: ResidentColumn::new(2),
            factors: ResidentColumn::new(1),
            counters: ResidentColumn::new(1),
            starts: ResidentColumn::new(1),
            answers: ResidentColumn::new(1),
            domains: ResidentColumn::new(get_domain_cols(knowledge)),
            hops: (0..knowledge.settings.hops()).map(create_hop).collect(),
        };
        corpus.iter().for_each(|chunk| table.append(chunk));
        table.corpus_example_count = table.examples.len();
        table.columns_mut().for_each(ResidentColumn::make_permanent);
        table
    }

    fn columns_mut(&mut self) -> impl Iterator<Item = &mut ResidentColumn> {
        let sentences = [&mut self.token_offsets, &mut self.words, &mut self.cues];
        let terms =
            [&mut self.source_lists, &mut self.routes, &mut self.factors, &mut self.counters];
        let examples =
            [&mut self.term_offsets, &mut self.starts, &mut self.answers, &mut self.domains];
        sentences.into_iter().chain(terms).chain(examples).chain(self.hops.iter_mut().flatten())
    }

    fn append(&mut self, ExampleChunk { batch, labels }: &ExampleChunk) {
        let first_sentence = self.token_offsets.get_elements().len() as u32 - 1;
        for (example, history) in batch.history.iter().enumerate() {
            let get_hop = |hop: usize| labels.hops.get(hop);
            self.examples.push(ExampleIndex {
                // `NONE`, for a model that reads no text, stays so.
                last_sentence: batch.last[example].saturating_add(first_sentence),
                earlier_sentences: history
                    .iter()
                    .map(|sentence| first_sentence + sentence)
                    .collect(),
                term_sizes: batch.terms.sizes[example],
                group_counts: std::array::from_fn(|hop| {
                    get_hop(hop).map_or(0, |hop| hop.group_counts[example])
                }),
                edge_counts: std::array::from_fn(|hop| {
                    get_hop(hop).map_or(0, |hop| hop.edge_counts[example])
                }),
            });
        }
        self.token_offsets.extend_offsets(batch.sentences.offsets());
        self.words.extend(batch.sentences.values());
        self.cues.extend(&batch.cues);
        self.term_offsets.extend_offsets(batch.terms.source_lists.offsets());
        self.source_lists.extend(batch.terms.source_lists.values());
        self.routes.extend(&batch.terms.routes);
        self.factors.extend(&batch.terms.factors);
        self.counters.extend(&batch.terms.counters);
        self.starts.extend(batch.starts.values());
        self.answers.extend(&labels.answers);
        self.domains.extend(&labels.domains);
        for ([edges, logit_biases, negative_ranges], hop) in self.hops.iter_mut().zip(&labels.hops)
        {
            edges.extend(&hop.edges);
            logit_biases.extend(&hop.logit_biases);
            negative_ranges.extend(&hop.negative_ranges);
        }
    }

    /// Replaces the questions, and copies to the device what it does not have yet. Returns whether a
    /// table had to grow, after which the step must be recorded again.
    pub fn upload(&mut self, weights: &mut Weights, questions: &[ExampleChunk]) -> Result<bool> {
        self.examples.truncate(self.corpus_example_count);
        self.columns_mut().for_each(ResidentColumn::truncate);
        questions.iter().for_each(|chunk| self.append(chunk));
        self.columns_mut()
            .try_fold(false, |has_grown, column| Ok(column.upload(weights)? | has_grown))
    }

    /// The indices of the questions, which follow those of the corpus.
    pub fn get_question_indices(&self) -> std::ops::Range<u32> {
        self.corpus_example_count as u32..self.examples.len() as u32
    }

    pub fn index_step(&self, examples: &[u32]) -> StepIndices {
        let get_length = |offsets: &ResidentColumn, list: u32| {
            let offsets = &offsets.get_elements()[list as usize..];
            (offsets[1] - offsets[0]) as usize
        };
        let mut step = StepIndices { examples: examples.to_vec(), ..StepIndices::default() };
        let mut positions = HashMap::with_capacity(4 * examples.len());
        let mut find_or_add = |sentence: u32| match sentence {
            NONE => NONE,
            _ => *positions.entry(sentence).or_insert_with(|| {
                step.sentences.push(sentence);
                step.sentences.len() as u32 - 1
            }),
        };
        let mut group_counts = [0; MAX_HOPS];
        let mut edge_counts = [0; MAX_HOPS];
        for &index in examples {
            let example = &self.examples[index as usize];
            step.last.push(find_or_add(example.last_sentence));
            step.history
                .push(example.earlier_sentences.iter().map(|&sentence| find_or_add(sentence)));
            step.sizes.terms += get_length(&self.term_offsets, index);
            step.sizes.add_context(example.term_sizes);
            for hop in 0..MAX_HOPS {
                group_counts[hop] += example.group_counts[hop] as usize;
                edge_counts[hop] += example.edge_counts[hop] as usize;
            }
        }
        step.sizes = Capacities {
            turns: examples.len(),
            starts: examples.len(),
            sentences: step.sentences.len().max(step.history.values().len()),
            tokens: step
                .sentences
                .iter()
                .map(|&sentence| get_length(&self.token_offsets, sentence))
                .sum(),
            groups: group_counts.into_iter().fold(0, usize::max),
            edges: edge_counts.into_iter().fold(0, usize::max),
            ..step.sizes
        };
        step
    }

    /// Records the gathering of a batch.
    pub fn record_batch(&self, r: &Recorder<'_>, capacities: &Capacities) -> (StepInputs, Inputs) {
        let example_rows = r.rows(capacities.starts);
        let earlier_rows = r.rows(capacities.sentences);
        let step = StepInputs {
            examples: r.input_ids(example_rows, 1),
            sentences: r.input_ids(r.rows(capacities.sentences), 1),
            last: r.input_ids(example_rows, 1),
            history: r.input_segments(example_rows, earlier_rows),
            earlier: r.input_ids(earlier_rows, 1),
            token_rows: r.rows(capacities.tokens),
            term_rows: r.rows(capacities.terms),
        };
        let (sentences, tokens) =
            r.expand_into(step.sentences, self.token_offsets.get_table(r), step.token_rows);
        let (term_segments, terms) =
            r.expand_into(step.examples, self.term_offsets.get_table(r), step.term_rows);
        let inputs = Inputs {
            starts: r.equal_segments(example_rows, 1),
            entities: self.starts.gather_ids(r, step.examples),
            sentences,
            words: self.words.gather_ids(r, tokens),
            cues: self.cues.gather_ids(r, tokens),
            last: step.last,
            history: step.history,
            earlier: step.earlier,
            terms: TermInputs {
                segments: term_segments,
                source_lists: self.source_lists.gather_ids(r, terms),
                routes: self.routes.gather_ids(r, terms),
                factors: self.factors.gather_values(r, terms),
                counters: self.counters.gather_ids(r, terms),
            },
        };
        (step, inputs)
    }

    pub fn record_labels(&self, r: &Recorder<'_>, examples: Ids) -> BatchLabels {
        let gather_hop =
            |[edges, logit_biases, negative_ranges]: &[ResidentColumn; 3]| BatchHopLabels {
                edges: edges.gather_ids(r, examples),
                logit_biases: logit_biases.gather_values(r, examples),
                negative_ranges: negative_ranges.gather_ids(r, examples),
            };
        BatchLabels {
            hops: self.hops.iter().map(gather_hop).collect(),
            answers: self.answers.gather_ids(r, examples),
            domains: self.domains.gather_values(r, examples),
        }
    }
}

/// [`StepIndices`] in a recording.
#[derive(Clone, Copy)]
pub(super) struct StepInputs {
    pub examples: Ids,
    sentences: Ids,
    last: Ids,
    history: Segments,
    earlier: Ids,
    token_rows: Rows,
    term_rows: Rows,
}

impl StepInputs {
    pub fn feed(&self, program: &mut Program, step: &StepIndices) -> Result<()> {
        program.set_ids(self.examples, &step.examples)?;
        program.set_ids(self.sentences, &step.sentences)?;
        program.set_ids(self.last, &step.last)?;
        program.set_segments(self.history, step.history.offsets())?;
        program.set_ids(self.earlier, step.history.values())?;
        program.set_rows(self.token_rows, step.sizes.tokens)?;
        program.set_rows(self.term_rows, step.sizes.terms)
    }
}
