//! Keeps a device busy: the host prepares later batches while earlier ones run.

use std::ops::Range;

use super::Program;
use crate::{Error, Result};

/// The training steps that a GPU may have queued. They are short, and follow each other closely.
pub(crate) const TRAINING_QUEUE_DEPTH: usize = 4;
/// The same for the runs of any other program: one under way, and the next.
pub(crate) const INFERENCE_QUEUE_DEPTH: usize = 2;

/// A sequence of numbered batches that all run on one program.
pub(crate) trait Batches {
    /// Sets the inputs of batch `index`, and starts its run with [`Program::start`] or
    /// [`Optimizer::step`](super::Optimizer::step).
    fn start(&mut self, program: &mut Program, index: usize) -> Result<()>;

    /// Reads the outputs of batch `index`. Batches finish in order, and each finishes once.
    fn finish(&mut self, program: &Program, index: usize) -> Result<()>;
}

/// Runs the batches `remaining`, with up to [`Program::queue_depth`] of them unfinished at a time.
///
/// # Errors
/// After any error no run is under way, and `remaining` starts at the first unfinished batch. After
/// [`Error::Capacity`] that is the batch that did not fit, and neither it nor a later one has updated
/// a weight: call this again with a larger program.
pub(crate) fn run_queued(
    program: &mut Program,
    remaining: &mut Range<usize>,
    batches: &mut impl Batches,
) -> Result<()> {
    // The first error is the one to report. This wait only empties the queue.
    run_until_error(program, remaining, batches).inspect_err(|_| drop(program.wait()))
}

fn run_until_error(
    program: &mut Program,
    remaining: &mut Range<usize>,
    batches: &mut impl Batches,
) -> Result<()> {
    let mut next_index = remaining.start;
    // Inputs that exceed a capacity. The batches before them still finish.
    let mut input_overflow = None;
    loop {
        let queued_count = next_index - remaining.start;
        let can_start = next_index < remaining.end && input_overflow.is_none();
        if can_start && queued_count < program.queue_depth() {
            match batches.start(program, next_index) {
                Ok(()) => next_index += 1,
                Err(error @ Error::Capacity { .. }) => input_overflow = Some(error),
                Err(error) => return Err(error),
            }
        } else if queued_count > 0 {
            program.wait_for_oldest()?;
            batches.finish(program, remaining.start)?;
            remaining.start += 1;
        } else {
            return input_overflow.map_or(Ok(()), Err);
        }
    }
}
