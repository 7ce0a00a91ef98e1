//! The data that jobs run on: a user's files, or generated data in their place.

use std::cell::OnceCell;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ndarray::Array2;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::{Job, Rng, generate, kernels};
use crate::compute::Device;
use crate::corpus::{self, Dialog};
use crate::graph::Graph;
use crate::ikg::{Catalog, ReadOptions, State, Transition, Turn};
use crate::store::{Input, write_atomically};
use crate::walker::{Preset, Query, Settings, Training, Walker};
use crate::{Error, Result, embed};

/// The IKG states that jobs go through.
const STATES: usize = 1024;

/// Where a workload comes from. What is not given is generated.
#[derive(Clone, Debug)]
pub struct Sources {
    /// A folder from [`Workload::write`]. It gives whatever the other fields do not.
    pub folder: Option<PathBuf>,
    /// The Walker's graph.
    pub graph: Option<PathBuf>,
    /// Dialogs on that graph.
    pub dialogs: Option<PathBuf>,
    /// The IKG's table or graph.
    pub catalog: Option<PathBuf>,
    /// A trained Walker, for the jobs of its preset that ask it.
    pub model: Option<PathBuf>,
    /// The size of generated data, as a multiple of the papers'.
    pub scale: f64,
    /// The LSTM's units, if not each preset's own.
    pub hidden_size: Option<usize>,
    /// The seed of generated data.
    pub seed: u64,
}

impl Default for Sources {
    fn default() -> Self {
        let (folder, graph, dialogs, catalog, model, hidden_size) = Default::default();
        Self { folder, graph, dialogs, catalog, model, scale: 1.0, hidden_size, seed: 0 }
    }
}

/// Data for every job. Each part is read or made when a job first needs it.
pub struct Workload {
    pub(super) sources: Sources,
    graph: OnceCell<Graph>,
    dialogs: OnceCell<Vec<Dialog>>,
}

fn cached<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

fn model_name(preset: Preset) -> &'static str {
    if preset == Preset::Paper { "paper.safetensors" } else { "default.safetensors" }
}

impl Workload {
    /// Refuses a scale that is not from 0.0001 to 30.
    pub fn new(sources: Sources) -> Result<Self> {
        if !(1e-4..=30.0).contains(&sources.scale) {
            let scale = sources.scale;
            return Err(Error::Invalid(format!(
                "the scale must be from 0.0001 to 30, not {scale}"
            )));
        }
        Ok(Self { sources, graph: OnceCell::new(), dialogs: OnceCell::new() })
    }

    /// The user's file, or else the folder's, unless it would not go with the user's graph.
    fn file(&self, given: &Option<PathBuf>, name: &str) -> Option<PathBuf> {
        let Sources { folder, graph, .. } = &self.sources;
        let fits = graph.is_none() || name == "catalog.tsv";
        given.clone().or_else(|| Some(folder.as_ref().filter(|_| fits)?.join(name)))
    }

    pub(super) fn graph_file(&self) -> Option<PathBuf> {
        self.file(&self.sources.graph, "graph.tsv")
    }

    /// The Walker's graph, with the reverse of every edge.
    pub fn graph(&self) -> Result<&Graph> {
        cached(&self.graph, || match self.graph_file() {
            Some(path) => Ok(Graph::read(path)?.0.with_reverses()),
            None => Ok(generate::graph(self.sources.scale, self.sources.seed)),
        })
    }

    /// Dialogs on that graph.
    pub fn dialogs(&self) -> Result<&[Dialog]> {
        let dialogs =
            cached(&self.dialogs, || match self.file(&self.sources.dialogs, "dialogs.jsonl") {
                Some(path) => corpus::read(path),
                None => Ok(generate::dialogs(self.graph()?, self.sources.scale, self.sources.seed)),
            });
        dialogs.map(Vec::as_slice)
    }

    /// Each turn that a path follows, with all that was said before it and no entity given.
    pub fn queries(&self) -> Result<Vec<Query>> {
        let mut queries = Vec::new();
        for Dialog { turns, .. } in self.dialogs()? {
            for next in (1..turns.len()).filter(|&next| !turns[next].paths.is_empty()) {
                let history = turns[..next - 1].iter().map(|turn| turn.text.clone()).collect();
                queries.push(Query { history, ..Query::new(&turns[next - 1].text) });
            }
        }
        if queries.is_empty() {
            return Err(Error::Invalid(
                "the dialogs have no path that follows an utterance".into(),
            ));
        }
        Ok(queries)
    }

    /// The IKG's catalog.
    pub fn catalog(&self) -> Result<Catalog> {
        let options = ReadOptions::default();
        let (catalog, _) = match self.file(&self.sources.catalog, "catalog.tsv") {
            Some(path) => Catalog::read(path, &options),
            None => {
                let triples = generate::catalog(self.sources.scale, self.sources.seed);
                Catalog::from_input(&Input::from_text("catalog.tsv", &triples), &options)
            }
        }?;
        Ok(catalog)
    }

    /// Dialog states that each want up to three values of one entity.
    pub fn states(&self, catalog: &Catalog) -> Result<Vec<State>> {
        let (mut rng, values) = (Rng::seed_from_u64(self.sources.seed), catalog.slots_by_entity());
        let state = |_| {
            let wanted = values.choose(&mut rng).map_or(&[][..], Vec::as_slice).sample(&mut rng, 3);
            let turn = Turn::inform(wanted.map(|it| (&*it.attribute, &*it.value)));
            let mut state = State::default();
            state.advance(catalog, &turn, Transition::Replace).map(|_| state)
        };
        (0..STATES).map(state).collect()
    }

    /// Runs `train` on this data, with random vectors in place of TransE's.
    pub(super) fn with_training<T>(
        &self,
        preset: Preset,
        train: impl FnOnce(Training<'_>) -> Result<T>,
    ) -> Result<T> {
        let (graph, mut rng) = (self.graph()?, Rng::seed_from_u64(self.sources.seed));
        let mut settings = Settings::new(preset);
        settings.hidden_size = self.sources.hidden_size.unwrap_or(settings.hidden_size);
        let dimensions = settings.entity_size;
        let [entities, relations] = [graph.entities(), graph.relations()].map(|names| {
            Array2::from_shape_simple_fn((names.len(), dimensions), || rng.random_range(-1.0..1.0))
        });
        let embeddings = embed::Model::new(
            graph.clone(),
            embed::Embeddings { entities, relations },
            embed::Settings { dimensions, ..Default::default() },
        )?;
        let mut training = Training::of(preset, graph);
        (training.dialogs, training.embeddings) = (self.dialogs()?, Some(&embeddings));
        (training.settings, training.recipe.seed) = (settings, self.sources.seed);
        train(training)
    }

    /// Every job that it can serve: a given model serves only those of its own preset.
    pub fn jobs(&self) -> Result<Vec<Job>> {
        let mut jobs = Job::all();
        if let Some(path) = &self.sources.model {
            let own = Walker::open(path, &Device::cpu(1)?)?.settings().preset;
            jobs.retain(
                |job| !matches!(job, Job::Turn(preset) | Job::Evaluate(preset) if *preset != own),
            );
        }
        Ok(jobs)
    }

    pub(super) fn model_file(&self, preset: Preset) -> Option<PathBuf> {
        self.file(&self.sources.model, model_name(preset))
    }

    /// The given model, or else a complete one with the weights that training would start from.
    pub fn walker(&self, preset: Preset, device: &Device) -> Result<Walker> {
        let Some(path) = self.model_file(preset) else {
            return self.with_training(preset, |mut training| {
                training.recipe.epochs = Some(0);
                training.run(device, &mut |_| {})
            });
        };
        let walker = Walker::open(&path, device)?;
        match walker.settings().preset {
            found if found == preset => Ok(walker),
            found => {
                Err(Error::format(&path, None, format!("its preset is {found:?}, not {preset:?}")))
            }
        }
    }

    pub(super) fn write_graph(&self, path: &Path) -> Result<()> {
        let graph = self.graph()?;
        let (entities, relations) = (graph.entities(), graph.relations());
        write_atomically(path, |out| {
            graph.triples().try_for_each(|(s, r, o)| {
                let (s, r, o) = (entities.name(s.0), relations.name(r.0), entities.name(o.0));
                writeln!(out, "{s}\t{r}\t{o}")
            })
        })
    }

    /// Writes generated data, a model of each preset, and the kernel jobs' inputs and results.
    pub fn write(&self, folder: &Path, device: &Device) -> Result<()> {
        if self.file(&self.sources.catalog, "catalog.tsv").is_some() {
            return Err(Error::Invalid("only a generated catalog can be written".into()));
        }
        std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
        if folder.read_dir().map_err(Error::io(folder))?.next().is_some() {
            return Err(Error::format(folder, None, "is not empty; name a new folder"));
        }
        self.write_graph(&folder.join("graph.tsv"))?;
        let dialogs = self.dialogs()?.iter().map(|dialog| {
            let turns = dialog.turns.iter().map(|it| json!({"text": it.text, "paths": it.paths}));
            json!({"turns": turns.collect::<Vec<_>>()})
        });
        write_atomically(&folder.join("dialogs.jsonl"), |out| json_lines(out, dialogs))?;
        let triples = generate::catalog(self.sources.scale, self.sources.seed);
        write_atomically(&folder.join("catalog.tsv"), |out| out.write_all(triples.as_bytes()))?;
        let states = self.states(&self.catalog()?)?;
        write_atomically(&folder.join("states.jsonl"), |out| json_lines(out, states))?;
        for preset in [Preset::Paper, Preset::Default] {
            self.walker(preset, device)?.save(folder.join(model_name(preset)))?;
        }
        kernels::export(self, device, &folder.join("kernels.safetensors"))
    }
}

fn json_lines(
    out: &mut dyn Write,
    values: impl IntoIterator<Item = impl serde::Serialize>,
) -> io::Result<()> {
    values.into_iter().try_for_each(|value| {
        serde_json::to_writer(&mut *out, &value)?;
        out.write_all(b"\n")
    })
}
