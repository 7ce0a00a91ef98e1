//! A compiled recording: feed it, run it, read it.

#[cfg(feature = "cuda")]
mod attached;

use std::sync::Arc;

use ndarray::ArrayView2;

#[cfg(feature = "cuda")]
pub use self::attached::CudaBuffer;
use super::backend::Executable;
use super::fork::LeakOnFork;
use super::ops::SCHEDULE_COLS;
use super::plan::Plan;
use super::tape::{Count, RUN_NUMBER, Source, Tape};
use super::weights::with_words;
use super::{Ids, Rows, Segments, Tensor, Traffic, Weights, profile};
use crate::{Error, Result};

/// A recording, compiled for one device. It owns its scratch memory, and replays without allocating.
///
/// Inputs keep their values from run to run. Setting one also sets its live rows.
pub struct Program {
    pub(crate) plan: Arc<Plan>,
    pub(crate) executable: LeakOnFork<Box<dyn Executable>>,
    /// The host's copy of `Plan::upload`.
    pub(crate) upload: Vec<u32>,
    identity: u32,
    weights: u32,
    /// By tensor: an input, and the rows that it was last given.
    inputs: Vec<Option<(Tensor, usize)>>,
    /// The segments that the caller sets, and how many they were last given.
    segments: Vec<(Segments, usize)>,
    seed: Option<Tensor>,
    schedule: Option<Tensor>,
    /// Whether the outputs are those of a finished run.
    finished: bool,
    /// The last run did not start or did not end, so the outputs are an earlier one's.
    failed: bool,
    /// Where in the download those outputs would be that the last run left on the device.
    kept_on_device: Vec<usize>,
    /// The runs that have been started and not yet waited for.
    queued_count: usize,
    traffic: Traffic,
}

impl Program {
    pub(super) fn new(mut tape: Tape, weights: &Weights) -> Result<Self> {
        if let Some(error) = tape.error.take() {
            return Err(error);
        }
        let plan = Arc::new(Plan::new(&tape, weights)?);
        let set_by_caller = |it: &&Segments| tape.tensors[it.offsets.id].1 == Source::Derived;
        Ok(Self {
            executable: LeakOnFork::new_if(
                weights.device().is_gpu(),
                weights.device().0.compile(&plan)?,
            ),
            upload: vec![0; plan.upload.len()],
            plan,
            identity: tape.identity,
            weights: weights.identity,
            inputs: (tape.tensors.iter())
                .map(|(tensor, source)| (*source == Source::Input).then_some((*tensor, 0)))
                .collect(),
            segments: tape.segments.iter().filter(set_by_caller).map(|&it| (it, 0)).collect(),
            seed: tape.seed,
            schedule: tape.schedule,
            finished: false,
            failed: false,
            kept_on_device: Vec::new(),
            queued_count: 0,
            traffic: Traffic::default(),
        })
    }

    /// Sets an input.
    pub fn set(&mut self, input: Tensor, values: ArrayView2<'_, f32>) -> Result<()> {
        if values.ncols() != input.cols {
            let (given, cols) = (values.ncols(), input.cols);
            return Err(Error::Shape(format!("an input of {cols} columns was given {given}")));
        }
        with_words(values, |words| self.set_words(input, words))
    }

    /// Sets an input from its values in row-major order.
    pub fn set_slice(&mut self, input: Tensor, values: &[f32]) -> Result<()> {
        self.set_words(input, bytemuck::cast_slice(values))
    }

    /// Sets an input of ids, in row-major order.
    pub fn set_ids(&mut self, input: Ids, ids: &[u32]) -> Result<()> {
        self.set_words(input.0, ids)
    }

    /// Sets segments from their offsets, which start at 0 and end at the number of items.
    pub fn set_segments(&mut self, segments: Segments, offsets: &[u32]) -> Result<()> {
        let Some(index) = self.segments.iter().position(|(known, _)| *known == segments) else {
            return Err(Error::Invalid("these segments are not an input of this program".into()));
        };
        if offsets.first() != Some(&0) || !offsets.is_sorted() {
            return Err(Error::Shape("segment offsets must start at 0 and never fall".into()));
        }
        let count = offsets.len() - 1;
        self.set_rows(segments.count, count)?;
        let owners = self.claim(segments.owners.0, offsets[count] as usize)?;
        for (segment, bounds) in (0..).zip(offsets.windows(2)) {
            owners[bounds[0] as usize..bounds[1] as usize].fill(segment);
        }
        let start = self.plan.upload_offset(segments.offsets);
        self.upload[start..start + offsets.len()].copy_from_slice(offsets);
        self.segments[index].1 = count;
        Ok(())
    }

    /// Sets a live row count that no input sets.
    pub fn set_rows(&mut self, rows: Rows, live: usize) -> Result<()> {
        self.check_identity(rows)?;
        if live > rows.capacity {
            return Err(Error::Capacity { needed: live, capacity: rows.capacity });
        }
        self.upload[self.plan.upload_slot(rows)] = live as u32;
        Ok(())
    }

    /// Sets the seed of dropout masks and samples. The same seed gives the same ones on every device.
    pub fn set_seed(&mut self, seed: u32) {
        if let Some(tensor) = self.seed {
            self.upload[self.plan.upload_offset(tensor)] = seed;
        }
    }

    fn set_words(&mut self, input: Tensor, words: &[u32]) -> Result<()> {
        self.claim(input, input.whole_rows(words.len())?)?.copy_from_slice(words);
        Ok(())
    }

    /// Sets an input's live rows, and lends their words.
    fn claim(&mut self, input: Tensor, rows: usize) -> Result<&mut [u32]> {
        self.set_rows(input.rows, rows)?;
        let Some((_, given)) = &mut self.inputs[input.id] else {
            return Err(Error::Invalid("only an input can be set".into()));
        };
        *given = rows;
        let start = self.plan.upload_offset(input);
        Ok(&mut self.upload[start..start + rows * input.cols])
    }

    /// Runs a program that changes no weight, and waits for its outputs.
    pub fn run(&mut self, weights: &Weights) -> Result<()> {
        self.start(weights)?;
        self.wait()
    }

    /// Like [`Self::run`], without the wait.
    pub(crate) fn start(&mut self, weights: &Weights) -> Result<()> {
        self.check_changes_no_weight()?;
        self.launch(weights)
    }

    /// Like [`Self::run`], for a program that assigns to weights.
    pub(crate) fn run_assignments(&mut self, weights: &mut Weights) -> Result<()> {
        self.run(weights)
    }

    fn check_changes_no_weight(&self) -> Result<()> {
        if self.schedule.is_some() {
            return Err(Error::Invalid("a training program is run by its optimizer's step".into()));
        }
        Ok(())
    }

    pub(super) fn launch_step(
        &mut self,
        weights: &mut Weights,
        schedule: [f32; SCHEDULE_COLS],
    ) -> Result<()> {
        let Some(tensor) = self.schedule else {
            return Err(Error::Invalid("this program has no loss to minimise".into()));
        };
        let start = self.plan.upload_offset(tensor);
        self.upload[start..start + SCHEDULE_COLS].copy_from_slice(&schedule.map(f32::to_bits));
        self.launch(weights)
    }

    fn launch(&mut self, weights: &Weights) -> Result<()> {
        let upload_len = self.prepare(weights)?;
        self.count_traffic(|program| -> Result<()> {
            let upload = &program.upload[..upload_len];
            if !profile::is_on() {
                return program.executable.launch(upload);
            }
            let times = program.executable.time_ops(upload)?;
            profile::add(&program.plan.ops, &times, program.executable.download());
            Ok(())
        })?;
        self.failed = false;
        self.queued_count += 1;
        Ok(())
    }

    /// Completes the upload, and returns the length to copy. The run counts as failed until it has started.
    fn prepare(&mut self, weights: &Weights) -> Result<usize> {
        (self.finished, self.failed) = (false, true);
        weights.check_identity(self.weights)?;
        self.executable.check_process()?;
        super::interrupt::check()?;
        self.kept_on_device.clear();
        self.settle_counts()?;
        let counts_offset = self.plan.upload_counts_offset();
        let run_number = &mut self.upload[counts_offset + RUN_NUMBER];
        *run_number = run_number.checked_add(1).unwrap_or(1);
        let overflow_offset = counts_offset + self.plan.overflow_slots()[0];
        Ok(if self.queued_count == 0 { self.upload.len() } else { overflow_offset })
    }

    fn count_traffic<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = Traffic::of_this_thread();
        let result = work(self);
        self.traffic = self.traffic + (Traffic::of_this_thread() - before);
        result
    }

    /// Works out the counts that follow from others, and checks that the inputs agree on them.
    fn settle_counts(&mut self) -> Result<()> {
        let counts = &mut self.upload[self.plan.upload_counts_offset()..];
        for (slot, source) in self.plan.count_sources.iter().enumerate() {
            counts[slot] = match *source {
                Count::Fixed(rows) => rows as u32,
                Count::Host => counts[slot],
                Count::Multiple { slot, factor } => counts[slot] * factor as u32,
                Count::Device => 0,
            };
        }
        let inputs = self.inputs.iter().flatten().map(|(input, given)| (input.rows, *given));
        let segments = self.segments.iter().map(|(segments, given)| (segments.count, *given));
        match inputs.chain(segments).find(|(rows, given)| counts[rows.slot] as usize != *given) {
            None => Ok(()),
            Some((rows, given)) => Err(Error::Shape(format!(
                "an input has {given} rows where the run has {}; set every input",
                counts[rows.slot]
            ))),
        }
    }

    /// Waits for the steps that an optimizer started, or the runs that were queued.
    ///
    /// # Errors
    /// [`Error::Capacity`] if ragged work outgrew its rows, in the first run since the last wait that
    /// did. Neither that run nor a later one changed a weight. Record the program again with a larger
    /// capacity, and repeat them.
    pub fn wait(&mut self) -> Result<()> {
        self.executable.check_process()?;
        self.queued_count = 0;
        self.count_traffic(|program| program.executable.wait())
            .inspect_err(|_| self.failed = true)?;
        if self.failed {
            return Err(Error::Invalid("the last run failed, so there is none to wait for".into()));
        }
        self.check_overflow()
    }

    /// The runs that can be queued while the outputs of the oldest can still be read.
    pub(crate) fn queue_depth(&self) -> usize {
        self.executable.queue_depth()
    }

    /// Waits for the oldest of 1 to [`Self::queue_depth`] queued runs, whose outputs can then be read
    /// until the next run starts. After an error, call [`Self::wait`].
    pub(crate) fn wait_for_oldest(&mut self) -> Result<()> {
        self.finished = false;
        self.queued_count -= 1;
        self.count_traffic(|program| program.executable.wait_for_earlier(program.queued_count))?;
        self.check_overflow()
    }

    /// Makes the download readable, unless its run or one queued before it overflowed.
    fn check_overflow(&mut self) -> Result<()> {
        let counts = self.executable.download();
        let [needed, capacity] = self.plan.overflow_slots().map(|slot| counts[slot] as usize);
        self.finished = needed == 0;
        if self.finished { Ok(()) } else { Err(Error::Capacity { needed, capacity }) }
    }

    /// How many of these rows were live in the last run. For an output that is counted on the device
    /// and stays there, nothing else tells.
    pub fn live_rows(&self, rows: Rows) -> Result<usize> {
        self.executable.check_process()?;
        self.check_identity(rows)?;
        if !self.finished {
            return Err(Error::Invalid("outputs can be read only after a finished run".into()));
        }
        Ok(self.executable.download()[rows.slot] as usize)
    }

    /// The live rows of an output.
    pub fn get(&self, output: Tensor) -> Result<ArrayView2<'_, f32>> {
        let values = self.get_slice(output)?;
        ArrayView2::from_shape((values.len() / output.cols, output.cols), values)
            .map_err(|error| Error::Shape(error.to_string()))
    }

    /// The live rows of an output, in row-major order.
    pub fn get_slice(&self, output: Tensor) -> Result<&[f32]> {
        self.get_ids(Ids(output)).map(bytemuck::cast_slice)
    }

    /// The live rows of an output of ids, in row-major order.
    pub fn get_ids(&self, Ids(output): Ids) -> Result<&[u32]> {
        let rows = self.live_rows(output.rows)?;
        let Some(start) = self.plan.offset_in(output, &self.plan.download) else {
            return Err(Error::Invalid("this tensor was not marked as an output".into()));
        };
        if self.kept_on_device.contains(&start) {
            return Err(Error::Invalid("this output went to a buffer on the device".into()));
        }
        Ok(&self.executable.download()[start..start + rows * output.cols])
    }

    /// What its runs so far have exchanged with a GPU.
    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    fn check_identity(&self, rows: Rows) -> Result<()> {
        if rows.recording == self.identity {
            return Ok(());
        }
        Err(Error::Invalid("this tensor or row count belongs to another program".into()))
    }
}
