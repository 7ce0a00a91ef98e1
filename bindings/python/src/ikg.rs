//! Tracking, measuring and training the Inference Knowledge Graph.

use std::path::PathBuf;

use kgdial::ikg::{
    self, Catalog, Coupling, Format, LabelledDialog, Marginals, Ranker, ReadOptions, Recognition,
    Settings, State, Strength, Synonyms, TrainSettings, Transition,
};
use kgdial::store::Input;
use kgdial::{Error, Result};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::Device;
use crate::caller::{detach, exception};
use crate::json::{self, Source};
use crate::pool::Pool;

type Rankers<'a> = Pool<Ranker<'a>>;

self_cell::self_cell!(
    struct Shared {
        owner: ikg::Ikg,
        #[not_covariant]
        dependent: Rankers,
    }
);

#[pyclass(frozen, module = "kgdial._native")]
pub struct Ikg {
    shared: Shared,
    settings: Settings,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Files {
    graph: Source,
    synonyms: Option<PathBuf>,
    weights: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Choices {
    format: Option<Format>,
    name_column: Option<String>,
    columns: Vec<String>,
    separator: Option<String>,
    triple_columns: Option<kgdial::graph::TripleColumns>,
    skip_bad_lines: bool,
    sheet: Option<String>,
    entity_type: Option<String>,
    potential: Option<f64>,
    rho: Option<f64>,
    strength: Strength,
}

#[derive(Deserialize)]
struct Scoring {
    input: Recognition,
    transition: Transition,
}

#[derive(Deserialize)]
struct Learning {
    epochs: Option<usize>,
    rate: Option<f32>,
    seed: u64,
}

#[pymethods]
impl Ikg {
    #[new]
    fn new(py: Python<'_>, files: Files, choices: &str, device: &Device) -> PyResult<Self> {
        detach(py, |caller| {
            let choices: Choices = json::parse("options", choices)?;
            let coupling = match (choices.potential, choices.rho) {
                (Some(_), Some(_)) => {
                    return Err(Error::Invalid("give potential or rho, not both".into()));
                }
                (potential, rho) => potential.map(Coupling::Potential).or(rho.map(Coupling::Rho)),
            };
            let options = ReadOptions {
                format: choices.format,
                name_column: choices.name_column,
                columns: choices.columns,
                separator: choices.separator,
                synonyms: files.synonyms.map(Synonyms::read).transpose()?.unwrap_or_default(),
                graph: kgdial::graph::ReadOptions {
                    triple_columns: choices.triple_columns,
                    skip_bad_lines: choices.skip_bad_lines,
                    sheet: choices.sheet,
                },
            };
            let (mut catalog, report) = match &files.graph {
                Source::Json((rows,)) => {
                    Catalog::from_input(&Input::from_text("rows.jsonl", rows), &options)
                }
                Source::File(path) => Catalog::read(path, &options),
            }?;
            caller.log_reading("graph", &report);
            if let Some(model) = files.weights {
                catalog.adopt_weights(&Catalog::read(model, &ReadOptions::default())?.0)?;
            }
            let settings = Settings {
                coupling: coupling.unwrap_or_default(),
                strength: choices.strength,
                entity_type: choices
                    .entity_type
                    .map(|text| catalog.parse_type(&text))
                    .transpose()?,
            };
            Self::assemble(catalog, settings, device)
        })
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        detach(py, |_| self.ikg().catalog().save(path))
    }

    fn describe(&self) -> PyResult<String> {
        let catalog = self.ikg().catalog();
        let description = json!({
            "entities": catalog.entity_count(),
            "attributes": catalog.attributes().collect::<Vec<_>>(),
            "weights": catalog.weights(),
            "summary": self.ikg().summary(),
        });
        json::write(&description).map_err(exception)
    }

    fn track(
        &self,
        py: Python<'_>,
        state: &str,
        turn: &str,
        transition: &str,
        allow_unknown: bool,
    ) -> PyResult<String> {
        detach(py, |_| {
            let (mut state, catalog): (State, _) =
                (json::parse("state", state)?, self.ikg().catalog());
            let (turn, transition) =
                (json::parse("turn", turn)?, json::parse("transition", transition)?);
            let unknown = state.advance(catalog, &turn, transition)?;
            if !allow_unknown {
                unknown.iter().try_for_each(|slot| catalog.check(slot))?;
            }
            json::write(&state)
        })
    }

    fn warm_up(&self, py: Python<'_>, top: usize) -> PyResult<()> {
        detach(py, |_| self.ranker(|ranker| ranker.warm_up(top)))
    }

    fn rank_all(&self, py: Python<'_>, states: &str, top: usize) -> PyResult<String> {
        detach(py, |_| {
            let states: Vec<State> = json::parse("states", states)?;
            json::write(&self.ranker(|ranker| ranker.rank_batch(&states, top))?)
        })
    }

    fn beliefs(
        &self,
        py: Python<'_>,
        state: &str,
        attribute: &str,
        top: usize,
    ) -> PyResult<String> {
        detach(py, |_| self.marginals(state, |it| json::write(&it.beliefs(attribute, top)?)))
    }

    fn heatmap(&self, py: Python<'_>, state: &str, top: usize) -> PyResult<String> {
        detach(py, |_| self.marginals(state, |it| Ok(it.heatmap(top))))
    }

    fn evaluate(&self, py: Python<'_>, dialogs: Source, scoring: &str) -> PyResult<String> {
        detach(py, |_| {
            let Scoring { input, transition } = json::parse("options", scoring)?;
            json::write(&ikg::evaluate(self.ikg(), &read_dialogs(&dialogs)?, input, transition)?)
        })
    }

    /// A graph with learned weights, and the report.
    fn train(
        &self,
        py: Python<'_>,
        dialogs: Source,
        valid: Option<Source>,
        options: &str,
        device: &Device,
    ) -> PyResult<(Self, String)> {
        detach(py, |_| {
            let Scoring { input, transition } = json::parse("options", options)?;
            let Learning { epochs, rate, seed } = json::parse("options", options)?;
            let usual = TrainSettings::default();
            let (epochs, rate) = (epochs.unwrap_or(usual.epochs), rate.unwrap_or(usual.rate));
            let training = TrainSettings { epochs, rate, input, transition, seed };
            let (dialogs, valid) = (read_dialogs(&dialogs)?, valid.as_ref().map(read_dialogs));
            let (valid, settings) = (valid.transpose()?, &self.settings);

            let mut catalog = self.ikg().catalog().clone();
            let mut report =
                json!(ikg::train(&mut catalog, &dialogs, settings, &training, &device.0)?);
            let validate =
                |it: Vec<_>| ikg::validate(&mut catalog, &it, settings, &training, &device.0);
            report["validation"] = json!(valid.map(validate).transpose()?);
            Ok((Self::assemble(catalog, settings.clone(), device)?, json::write(&report)?))
        })
    }
}

impl Ikg {
    fn assemble(catalog: Catalog, settings: Settings, device: &Device) -> Result<Self> {
        let ikg = ikg::Ikg::new(catalog, &settings, &device.0)?;
        Ok(Self { shared: Shared::new(ikg, |_| Pool::new()), settings })
    }

    fn ikg(&self) -> &ikg::Ikg {
        self.shared.borrow_owner()
    }

    fn ranker<T>(&self, work: impl FnOnce(&mut Ranker<'_>) -> Result<T>) -> Result<T> {
        self.shared.with_dependent(|ikg, rankers| rankers.lend(|| ikg.ranker(), work))
    }

    fn marginals<T>(
        &self,
        state: &str,
        read: impl FnOnce(Marginals<'_>) -> Result<T>,
    ) -> Result<T> {
        let state = json::parse("state", state)?;
        self.ranker(|ranker| read(ranker.marginals(&state)?))
    }
}

fn read_dialogs(source: &Source) -> Result<Vec<LabelledDialog>> {
    match source {
        Source::Json((json,)) => json::parse("dialogs", json),
        Source::File(path) => ikg::read_dialogs(path),
    }
}
