//! The jobs, each through the calls that a user would make.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::str::FromStr;

use super::clock::{Clock, Report, Timing};
use super::{Family, Kernel, Workload};
use crate::compute::queue::TRAINING_QUEUE_DEPTH;
use crate::compute::{Device, interruptible};
use crate::corpus::Dialog;
use crate::graph::Graph;
use crate::ikg::{self, Ikg};
use crate::walker::{Options, Preset, Progress, Walker};
use crate::{Error, Result, embed};

/// The answers of a turn or a ranking.
const TOP: usize = 10;
/// The dialogs in a lap of evaluation.
const EVALUATED_DIALOGS: usize = 200;

/// Something to time. A number is a batch size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    /// `lstm`, `relation-attention`, `hinge-rank` or `mean-field`, each with an optional `-N`:
    /// one kernel family, forward and backward.
    Kernel(Family, usize),
    /// `train-paper-N` or `train-default-N`: epochs of training, with all their work on the host.
    Train(Preset, usize),
    /// `turn-paper` or `turn-default`: from text to ten ranked paths, with no sentence cached.
    Turn(Preset),
    /// `eval-paper` or `eval-default`: recall from the given starts.
    Evaluate(Preset),
    /// `ikg-N`: from dialog states to their ten best entities.
    Ikg(usize),
    /// `transe`: TransE training.
    TransE,
    /// `open`: opening the default model.
    Open,
    /// `load`: reading the graph's triples.
    Load,
}

impl Job {
    /// The jobs that run when none is named.
    pub fn all() -> Vec<Self> {
        let mut jobs = Family::ALL.map(|family| Self::Kernel(family, family.batch())).to_vec();
        for preset in [Preset::Paper, Preset::Default] {
            let [small, large] = [10, 256].map(|batch| Self::Train(preset, batch));
            jobs.extend([small, large, Self::Turn(preset), Self::Evaluate(preset)]);
        }
        jobs.extend([Self::Ikg(1), Self::Ikg(64), Self::TransE, Self::Open, Self::Load]);
        jobs
    }

    /// Prepares the job, which is not timed, and then times it.
    pub fn run(self, workload: &Workload, device: &Device, timing: Timing) -> Result<Report> {
        if !(0.0..=3600.0).contains(&timing.seconds) {
            return Err(Error::Invalid("a job is timed for 0 to 3,600 seconds".into()));
        }
        let mut clock = Clock::new(timing);
        let (unit, outcome) = match self {
            Self::Kernel(family, batch) => {
                let mut kernel = Kernel::new(family, batch, workload, device)?;
                (family.unit(), clock.repeat(|| kernel.run().map(|()| batch)))
            }
            Self::Train(preset, batch) => {
                ("turns", train(preset, batch, workload, device, &mut clock))
            }
            Self::Turn(preset) => {
                ("turns", turn(&workload.walker(preset, device)?, workload, &mut clock))
            }
            Self::Evaluate(preset) => {
                let walker = workload.walker(preset, device)?;
                let has_path =
                    |dialog: &Dialog| dialog.turns.iter().any(|turn| !turn.paths.is_empty());
                let parts = workload.dialogs()?.chunks(EVALUATED_DIALOGS);
                let mut parts = parts.filter(|part| part.iter().any(has_path)).cycle();
                let lap =
                    || Ok(walker.evaluate_from_given_starts(parts.next().unwrap_or_default())?.0);
                ("turns", clock.repeat(lap))
            }
            Self::Ikg(batch) => ("dialogs", rank(batch, workload, device, &mut clock)),
            Self::TransE => ("triples", transe(workload.graph()?, device, &mut clock)),
            Self::Open => ("models", open(workload, device, &mut clock)),
            Self::Load => ("triples", load(workload, &mut clock)),
        };
        // The clock ends a training run by interrupting it.
        match outcome {
            Err(error) if !clock.is_over() => Err(error),
            _ => Ok(clock.report(self.to_string(), unit, device.is_gpu())),
        }
    }
}

fn train(
    preset: Preset,
    batch: usize,
    workload: &Workload,
    device: &Device,
    clock: &mut Clock,
) -> Result<()> {
    let (stop, mut before) = (Rc::new(Cell::new(false)), (0, 0));
    workload.with_training(preset, |mut training| {
        (training.recipe.batch_size, training.recipe.epochs) = (batch, Some(100_000));
        // Made-up questions are short, and would flatter the rate.
        training.recipe.questions = Some(0);
        let stopped = Rc::clone(&stop);
        let mut progress = |progress: Progress<'_>| {
            if let Progress::Step { epoch, done, .. } = progress {
                let turns = if epoch == before.0 { done - before.1 } else { done };
                before = (epoch, done);
                stop.set(!clock.lap(turns));
            }
        };
        interruptible(move || stopped.get(), || training.run(device, &mut progress).map(drop))
    })
}

fn transe(graph: &Graph, device: &Device, clock: &mut Clock) -> Result<()> {
    let settings = embed::Settings { epochs: 1_000_000, ..Default::default() };
    let steps = graph.edge_count().div_ceil(settings.batch_size).max(1);
    let triples = graph.edge_count() / steps;
    // Each step asks whether to stop, and that ends the lap of the step before.
    let shared = Rc::new(RefCell::new(std::mem::replace(clock, Clock::new(clock.timing))));
    let asked = Rc::clone(&shared);
    let mut started_steps = 0;
    let should_stop = move || {
        started_steps += 1;
        // Until a GPU's queue is full, a step waits for no earlier one.
        started_steps > TRAINING_QUEUE_DEPTH && !asked.borrow_mut().lap(triples)
    };
    let run = interruptible(should_stop, || embed::train(graph, &settings, device, &mut |_, _| {}));
    std::mem::swap(clock, &mut shared.borrow_mut());
    run.map(drop)
}

fn turn(walker: &Walker, workload: &Workload, clock: &mut Clock) -> Result<()> {
    let (queries, mut session) = (workload.queries()?, walker.session());
    session.set_cache_bytes(0);
    let (mut queries, options) =
        (queries.iter().cycle(), Options { top: TOP, ..Options::default() });
    session.warm_up(options)?;
    clock.repeat(|| queries.next().map_or(Ok(0), |query| session.ask(query, options).map(|_| 1)))
}

fn rank(batch: usize, workload: &Workload, device: &Device, clock: &mut Clock) -> Result<()> {
    let ikg = Ikg::new(workload.catalog()?, &ikg::Settings::default(), device)?;
    let states = workload.states(ikg.catalog())?;
    let count = states.len().next_multiple_of(batch);
    let states: Vec<_> = states.into_iter().cycle().take(count).collect();
    let (mut batches, mut ranker) = (states.chunks(batch).cycle(), ikg.ranker());
    clock.repeat(|| Ok(ranker.rank_batch(batches.next().unwrap_or_default(), TOP)?.len()))
}

fn scratch_folder() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(Error::io(&std::env::temp_dir()))
}

fn open(workload: &Workload, device: &Device, clock: &mut Clock) -> Result<()> {
    let (folder, given) = (scratch_folder()?, workload.model_file(Preset::Default));
    let path = given.clone().unwrap_or_else(|| folder.path().join("model.safetensors"));
    if given.is_none() {
        workload.walker(Preset::Default, device)?.save(&path)?;
    }
    loop {
        let walker = Walker::open(&path, device)?;
        if !clock.lap(1) {
            return Ok(());
        }
        drop(walker);
        clock.restart();
    }
}

fn load(workload: &Workload, clock: &mut Clock) -> Result<()> {
    let (folder, given) = (scratch_folder()?, workload.graph_file());
    let path = given.clone().unwrap_or_else(|| folder.path().join("graph.tsv"));
    if given.is_none() {
        workload.write_graph(&path)?;
    }
    clock.repeat(|| Ok(Graph::read(&path)?.0.edge_count()))
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |preset: Preset| format!("{preset:?}").to_lowercase();
        match *self {
            Self::Kernel(family, batch) if batch == family.batch() => f.write_str(family.name()),
            Self::Kernel(family, batch) => write!(f, "{}-{batch}", family.name()),
            Self::Train(preset, batch) => write!(f, "train-{}-{batch}", name(preset)),
            Self::Turn(preset) => write!(f, "turn-{}", name(preset)),
            Self::Evaluate(preset) => write!(f, "eval-{}", name(preset)),
            Self::Ikg(batch) => write!(f, "ikg-{batch}"),
            Self::TransE => f.write_str("transe"),
            Self::Open => f.write_str("open"),
            Self::Load => f.write_str("load"),
        }
    }
}

impl FromStr for Job {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let batch = text.rsplit_once('-').and_then(|(_, batch)| batch.parse().ok());
        let batch = batch.filter(|batch| (1..=16_384).contains(batch));
        let resized = |job| match (job, batch) {
            (Self::Kernel(family, _), Some(batch)) => Self::Kernel(family, batch),
            (Self::Train(preset, _), Some(batch)) => Self::Train(preset, batch),
            (Self::Ikg(_), Some(batch)) => Self::Ikg(batch),
            _ => job,
        };
        let named = |job: &Self| {
            let full = if let Self::Kernel(family, batch) = job {
                format!("{}-{batch}", family.name())
            } else {
                String::new()
            };
            job.to_string() == text || full == text && !text.is_empty()
        };
        Self::all().into_iter().map(resized).find(named).ok_or_else(|| {
            let names: Vec<String> = Self::all().iter().map(Self::to_string).collect();
            let names = names.join(", ");
            Error::Invalid(format!(
                "unknown job {text:?}; try {names}, with any batch size up to 16384"
            ))
        })
    }
}
