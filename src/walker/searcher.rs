//! One thread's search programs, and the pipeline that runs batches of turns through them.

use std::ops::Range;

use super::batch::Batch;
use super::capacities::Capacities;
use super::network::Network;
use super::search::{Ranking, Recording, Request};
use super::turn::Turn;
use super::{Scorer, Walker};
use crate::compute::queue::{Batches, INFERENCE_QUEUE_DEPTH, run_queued};
use crate::compute::{Program, Weights};
use crate::{Error, Result};

/// The programs that a searcher keeps. The one that was used longest ago makes way.
const MAX_PROGRAMS: usize = 6;
/// Requests for up to this many answers share a program.
const FEW_ANSWERS: usize = 10;
/// First estimates of the groups and edges of one walk. A run that needs more grows its program.
const GROUPS_PER_WALK: usize = 16;
const EDGES_PER_WALK: usize = 256;

/// Numbered turns to search from, and what becomes of their results.
pub(super) trait SearchJob {
    /// The turns with these indices. The same range may be asked for again.
    fn prepare(&mut self, indices: Range<usize>) -> Vec<Result<Turn>>;

    /// Takes the result of one turn, or the error of its preparation. Turns finish once, in order.
    fn finish(&mut self, index: usize, result: Result<SearchResult<'_>>);
}

pub(super) struct SearchResult<'a> {
    pub turn: &'a Turn,
    pub ranking: Ranking,
    /// The counting baseline has none.
    pub run: Option<FinishedRun<'a>>,
}

/// The run that searched from a turn.
#[derive(Clone, Copy)]
pub(super) struct FinishedRun<'a> {
    pub recording: &'a Recording,
    pub program: &'a Program,
    pub batch: &'a Batch,
    /// The turn's index in the batch.
    pub turn: usize,
}

/// A lone turn has its own program, since a GPU copies a larger one's inputs more slowly.
#[derive(Clone, Copy, PartialEq)]
struct Bucket {
    request: Request,
    lone: bool,
}

struct CachedProgram {
    bucket: Bucket,
    capacities: Capacities,
    recording: Recording,
    program: Program,
}

/// A batch between its preparation and its results.
#[derive(Default)]
struct Slot {
    indices: Range<usize>,
    turns: Vec<Result<Turn>>,
    batch: Batch,
}

/// It belongs to the Walker that it is first used with.
#[derive(Default)]
pub(super) struct Searcher {
    /// Whether the weights change between searches, so that nothing may be precomputed from them.
    is_training: bool,
    /// A ring, with one slot for each run that a search program can have queued.
    slots: [Slot; INFERENCE_QUEUE_DEPTH],
    /// The last one is the last used.
    programs: Vec<CachedProgram>,
}

impl Searcher {
    pub fn for_training() -> Self {
        Self { is_training: true, ..Self::default() }
    }

    /// Searches from the turns `indices` of a job. A GPU works on one batch while the next is prepared.
    /// Its programs have at least the capacities `reserved`.
    pub fn search(
        &mut self,
        walker: &Walker,
        job: &mut impl SearchJob,
        indices: Range<usize>,
        request: Request,
        reserved: Capacities,
    ) -> Result<()> {
        let Walker { knowledge, counts, .. } = walker;
        match &walker.scorer {
            Scorer::Network(network) => {
                let result = self.run_batches(walker, network, job, indices, request, reserved);
                // Another job's turns may have the same indices, and a session may keep no text.
                for slot in &mut self.slots {
                    slot.indices = 0..0;
                    slot.turns.clear();
                }
                result
            }
            Scorer::Counting(counting) => {
                for index in indices {
                    match job.prepare(index..index + 1).swap_remove(0) {
                        Ok(turn) => {
                            let ranking = counting.search(knowledge, counts, &turn, request);
                            job.finish(index, Ok(SearchResult { turn: &turn, ranking, run: None }));
                        }
                        Err(error) => job.finish(index, Err(error)),
                    }
                }
                Ok(())
            }
        }
    }

    fn run_batches(
        &mut self,
        walker: &Walker,
        network: &Network,
        job: &mut impl SearchJob,
        mut remaining: Range<usize>,
        request: Request,
        reserved: Capacities,
    ) -> Result<()> {
        let knowledge = &walker.knowledge;
        let (weights, projected_words) = match self.is_training {
            true => (&network.parameters.weights, None),
            false => {
                network.serving().map(|serving| (&serving.weights, serving.projected_words))?
            }
        };
        // More answers than the beam would widen it, and so change the first ones.
        let beam = request.beam(knowledge);
        let top = if request.top <= FEW_ANSWERS { FEW_ANSWERS.min(beam) } else { beam };
        let bucket = Bucket { request: Request { top, ..request }, lone: remaining.len() <= 1 };
        let cached_index = self.programs.iter().position(|cached| cached.bucket == bucket);
        let mut cached = cached_index.map(|index| self.programs.remove(index));
        let mut capacities = cached.as_ref().map(|cached| cached.capacities).unwrap_or_default();
        capacities.grow(reserved);

        let mut batch_size = request.batch_size(knowledge, &walker.device);
        let mut result = Ok(());
        while !remaining.is_empty() && result.is_ok() {
            let first_batch = remaining.start..remaining.end.min(remaining.start + batch_size);
            let mut grown = capacities;
            grown.grow(self.slots[0].fill(walker, job, first_batch.clone(), beam));
            if grown.is_oversized() && first_batch.len() > 1 {
                batch_size = first_batch.len() / 2;
                capacities = Capacities::default();
                continue;
            }
            capacities = grown;
            let CachedProgram { recording, program, .. } =
                match cached.take().filter(|cached| cached.capacities == capacities) {
                    Some(reused) => cached.insert(reused),
                    None => {
                        let (recording, program) = Recording::compile(
                            knowledge,
                            network,
                            weights,
                            projected_words,
                            capacities,
                            bucket.request,
                        )?;
                        cached.insert(CachedProgram { bucket, capacities, recording, program })
                    }
                };
            let mut pipeline = Pipeline {
                walker,
                weights,
                recording,
                job,
                slots: &mut self.slots,
                turns: remaining.clone(),
                batch_size,
                request,
                oversized_batch: None,
            };
            let mut batches = 0..remaining.len().div_ceil(batch_size);
            result = run_queued(program, &mut batches, &mut pipeline);
            remaining.start = pipeline.get_indices(batches.start).start;
            if let Err(Error::Capacity { needed, capacity }) = result {
                // A batch whose inputs don't fit is the next first batch, and grows the capacities then.
                if pipeline.oversized_batch != Some(batches.start) {
                    capacities.grow_after_overflow(needed, capacity);
                }
                result = Ok(());
            }
        }
        self.programs.drain(..self.programs.len().saturating_sub(MAX_PROGRAMS - 1));
        self.programs.extend(cached);
        result
    }
}

impl Slot {
    /// Prepares the turns `indices` unless it has them already, and returns the rows that they need.
    fn fill(
        &mut self,
        walker: &Walker,
        job: &mut impl SearchJob,
        indices: Range<usize>,
        beam: usize,
    ) -> Capacities {
        if self.indices != indices {
            self.turns = job.prepare(indices.clone());
            self.indices = indices;
            self.batch.clear();
            for turn in self.turns.iter().flatten() {
                self.batch.push(&walker.knowledge, walker.counts.view_without(None), turn);
            }
        }
        let sizes = self.batch.get_sizes();
        let walk_count = sizes.turns * beam;
        Capacities {
            groups: walk_count * GROUPS_PER_WALK,
            edges: walk_count * EDGES_PER_WALK,
            ..sizes
        }
    }
}

/// The batches of a job that go through one program.
struct Pipeline<'a, J> {
    walker: &'a Walker,
    weights: &'a Weights,
    recording: &'a Recording,
    job: &'a mut J,
    slots: &'a mut [Slot; INFERENCE_QUEUE_DEPTH],
    turns: Range<usize>,
    batch_size: usize,
    request: Request,
    /// The batch whose inputs exceeded the capacities.
    oversized_batch: Option<usize>,
}

impl<J> Pipeline<'_, J> {
    fn get_indices(&self, batch: usize) -> Range<usize> {
        let get_start = |batch| self.turns.end.min(self.turns.start + batch * self.batch_size);
        get_start(batch)..get_start(batch + 1)
    }
}

impl<J: SearchJob> Batches for Pipeline<'_, J> {
    fn start(&mut self, program: &mut Program, index: usize) -> Result<()> {
        let indices = self.get_indices(index);
        let slot = &mut self.slots[index % INFERENCE_QUEUE_DEPTH];
        slot.fill(self.walker, self.job, indices, self.request.beam(&self.walker.knowledge));
        let fed = self.recording.feed(program, &mut slot.batch);
        fed.inspect_err(|_| self.oversized_batch = Some(index))?;
        program.start(self.weights)
    }

    fn finish(&mut self, program: &Program, index: usize) -> Result<()> {
        let Slot { indices, turns, batch } = &mut self.slots[index % INFERENCE_QUEUE_DEPTH];
        self.recording.cache_sentences(program, batch)?;
        let mut run = FinishedRun { recording: self.recording, program, batch, turn: 0 };
        for (turn_index, turn) in std::mem::take(indices).zip(turns.drain(..)) {
            match turn {
                Ok(turn) => {
                    let ranking =
                        self.recording.ranking(program, batch, run.turn, self.request.top)?;
                    self.job.finish(
                        turn_index,
                        Ok(SearchResult { turn: &turn, ranking, run: Some(run) }),
                    );
                    run.turn += 1;
                }
                Err(error) => self.job.finish(turn_index, Err(error)),
            }
        }
        Ok(())
    }
}

/// Cuts `0..turn_count` into the ranges that threads search side by side. A GPU takes all as one.
pub(super) fn split_turns(
    walker: &Walker,
    turn_count: usize,
    request: Request,
) -> Vec<Range<usize>> {
    let batch_size = request.batch_size(&walker.knowledge, &walker.device);
    let part_len = if walker.device.is_gpu() { turn_count.max(1) } else { batch_size };
    (0..turn_count).step_by(part_len).map(|start| start..turn_count.min(start + part_len)).collect()
}
