//! Training, measuring and asking the Walker.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kgdial::corpus::{self, Dialog};
use kgdial::graph::Graph;
use kgdial::walker::{
    self, Alias, Learning, Options, Parts, Progress, Query, Session, Shape, Training,
};
use kgdial::{Error, Result, embed, store};
use pyo3::prelude::*;

use crate::Device;
use crate::caller::{Caller, detach, exception};
use crate::json::{self, Source};
use crate::pool::Pool;

type Sessions<'a> = Pool<Session<'a>>;

self_cell::self_cell!(
    struct Shared {
        owner: walker::Walker,
        #[not_covariant]
        dependent: Sessions,
    }
);

#[pyclass(frozen, module = "kgdial._native")]
pub struct Walker(Shared);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Job {
    graph: Option<Source>,
    reading: String,
    dialogs: Option<Source>,
    valid: Option<Source>,
    aliases: Option<Source>,
    base: Option<Py<Walker>>,
    embeddings: Option<PathBuf>,
    word_vectors: Option<PathBuf>,
    checkpoint: Option<PathBuf>,
    shape: String,
    learning: String,
    split: bool,
    seed: u64,
    on_epoch: Py<PyAny>,
}

#[pymethods]
impl Walker {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        device: &Device,
        graph: Option<Source>,
        aliases: Option<Source>,
        beam: Option<usize>,
        reading: &str,
    ) -> PyResult<Self> {
        detach(py, |caller| {
            let mut walker = walker::Walker::open(path, &device.0)?;
            if let Some(graph) = &graph {
                let (graph, aliases) = read_graph(graph, reading, caller)?;
                walker = walker.with_graph(&graph)?;
                if !aliases.is_empty() {
                    walker.add_aliases(&aliases)?;
                }
            }
            if let Some(aliases) = &aliases {
                walker.add_aliases(&read_aliases(aliases, walker.graph(), caller)?)?;
            }
            beam.map_or(Ok(()), |beam| walker.set_beam(beam))?;
            Ok(walker.into())
        })
    }

    #[staticmethod]
    fn train(py: Python<'_>, job: Job, device: &Device) -> PyResult<Self> {
        detach(py, |caller| job.run(device, caller).map(Self::from))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        detach(py, |_| self.walker().save(path))
    }

    fn settings(&self) -> PyResult<String> {
        json::write(self.walker().settings()).map_err(exception)
    }

    fn warm_up(&self, py: Python<'_>, top: usize, attention: bool) -> PyResult<()> {
        detach(py, |_| self.session(|session| session.warm_up(Options { top, attention })))
    }

    fn ask(&self, py: Python<'_>, query: &str, top: usize, attention: bool) -> PyResult<String> {
        detach(py, |_| {
            let query: Query = json::parse("query", query)?;
            json::write(&self.session(|session| session.ask(&query, Options { top, attention }))?)
        })
    }

    /// Each query's reply, or its exception.
    fn ask_all<'py>(
        &self,
        py: Python<'py>,
        queries: Vec<String>,
        top: usize,
        attention: bool,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let replies: Vec<Result<String>> = detach(py, |_| {
            let parsed: Vec<Result<Query>> =
                queries.iter().map(|query| json::parse("query", query)).collect();
            let valid: Vec<Query> = parsed.iter().flatten().cloned().collect();
            let replies = self.session(|it| it.ask_all(&valid, Options { top, attention }))?;
            let mut replies = replies.into_iter();
            let mut reply = || json::write(&replies.next().expect("a reply for each query")?);
            Ok(parsed.into_iter().map(|query| query.and_then(|_| reply())).collect())
        })?;
        let object = |reply: Result<String>| match reply {
            Ok(reply) => Ok(reply.into_pyobject(py)?.into_any()),
            Err(error) => Ok(exception(error).into_pyobject(py)?.into_any()),
        };
        replies.into_iter().map(object).collect()
    }

    fn evaluate(&self, py: Python<'_>, dialogs: Source, include_trained: bool) -> PyResult<String> {
        detach(py, |caller| {
            let dialogs = read_dialogs(&dialogs, caller)?;
            let evaluation = match include_trained {
                true => self.walker().evaluate_all(&dialogs)?,
                false => self.walker().evaluate(&dialogs)?,
            };
            if evaluation.exclusion.may_include_trained || evaluation.exclusion.is_training_set {
                caller.warn(format_args!("{}", evaluation.exclusion));
            } else if evaluation.exclusion.excluded_dialogs > 0 {
                caller.log("info", format_args!("{}", evaluation.exclusion));
            }
            json::write(&evaluation)
        })
    }
}

impl Walker {
    fn walker(&self) -> &walker::Walker {
        self.0.borrow_owner()
    }

    fn session<T>(&self, work: impl FnOnce(&mut Session<'_>) -> Result<T>) -> Result<T> {
        self.0.with_dependent(|walker, sessions| sessions.lend(|| walker.session(), work))
    }
}

impl From<walker::Walker> for Walker {
    fn from(walker: walker::Walker) -> Self {
        Self(Shared::new(walker, |_| Pool::new()))
    }
}

impl Job {
    fn run(&self, device: &Device, caller: &Caller) -> Result<walker::Walker> {
        let shape: Shape = json::parse("options", &self.shape)?;
        let learning: Learning = json::parse("options", &self.learning)?;
        self.checkpoint
            .iter()
            .try_for_each(|path| store::check_output(path, &self.word_vectors))?;
        let base = self.base.as_ref().map(|base| base.get().walker());
        let (given, graph_aliases) = self
            .graph
            .as_ref()
            .map(|graph| read_graph(graph, &self.reading, caller))
            .transpose()?
            .unzip();
        let Some(graph) = given.as_ref().or(base.map(walker::Walker::graph)) else {
            return Err(Error::Invalid("give a graph, or a base model to fine-tune".into()));
        };
        let read = |source: &Option<Source>| {
            source.as_ref().map(|source| read_dialogs(source, caller)).transpose()
        };
        let (dialogs, split_seed) = (read(&self.dialogs)?, self.split.then_some(self.seed));
        let parts = Parts::new(dialogs.unwrap_or_default(), read(&self.valid)?, split_seed, base);
        let embeddings = self.embeddings.as_deref().map(embed::Model::load).transpose()?;
        let mut aliases = self
            .aliases
            .as_ref()
            .map_or(Ok(Vec::new()), |source| read_aliases(source, graph, caller))?;
        aliases.extend(graph_aliases.into_iter().flatten());

        let mut training = Training::new(graph);
        training.settings =
            base.map_or_else(|| shape.settings(embeddings.as_ref()), |it| it.settings().clone());
        training.recipe = learning.recipe(training.settings.preset, self.seed);
        (training.dialogs, training.validation) = (&parts.dialogs, &parts.validation);
        (training.split, training.base) = (parts.split, base);
        (training.embeddings, training.aliases) = (embeddings.as_ref(), &aliases);
        training.word_vectors = self.word_vectors.as_deref();
        training.checkpoint = self.checkpoint.as_deref();
        training.run(&device.0, &mut |progress| self.report(progress, caller))
    }

    fn report(&self, progress: Progress<'_>, caller: &Caller) {
        match progress {
            Progress::Read { part, examples, skipped } if !skipped.0.is_empty() => {
                caller.warn(format_args!("{part}: {examples} turns; skipped paths: {skipped}"));
            }
            Progress::WordVectors { path, report } => caller.log_reading(path.display(), report),
            Progress::Resumed(epochs) => {
                caller.log("info", format_args!("resuming after epoch {epochs}"));
            }
            Progress::Epoch { epoch, epochs, loss, recall, best } => caller.call(|py| {
                let recall = recall.map(|it| it.target_recall.clone());
                self.on_epoch.call1(py, (epoch, epochs, loss, recall, best)).map(drop)
            }),
            _ => {}
        }
    }
}

/// Returns the graph and the aliases that its file defines. `options` is JSON.
fn read_graph(source: &Source, options: &str, caller: &Caller) -> Result<(Graph, Vec<Alias>)> {
    match source {
        Source::Json((json,)) => {
            let triples: Vec<[String; 3]> = json::parse("graph", json)?;
            let triples = triples.iter().map(|triple| triple.each_ref().map(|name| name.trim()));
            Ok((Graph::from_triples(triples), Vec::new()))
        }
        Source::File(path) => {
            let (graph, report) = Graph::read_with(path, &json::parse("options", options)?)?;
            caller.log_reading(path.display(), &report);
            Ok((graph, report.aliases.into_iter().map(Alias::from).collect()))
        }
    }
}

fn read_dialogs(source: &Source, caller: &Caller) -> Result<Vec<Dialog>> {
    let (dialogs, report) = match source {
        Source::Json((json,)) => corpus::parse_jsonl_with_report(json),
        Source::File(path) => corpus::read_with_report(path),
    }?;
    caller.log_reading("dialogs", &report);
    Ok(dialogs)
}

fn read_aliases(source: &Source, graph: &Graph, caller: &Caller) -> Result<Vec<Alias>> {
    match source {
        Source::Json((json,)) => {
            let aliases: BTreeMap<String, String> = json::parse("aliases", json)?;
            Ok(aliases.into_iter().map(|(alias, entity)| Alias { alias, entity }).collect())
        }
        Source::File(path) => {
            let (aliases, report) = Alias::read_with_report(path, graph)?;
            caller.log_reading(path.display(), &report);
            Ok(aliases)
        }
    }
}
