//! `kgdial ikg`: its commands, and the options that they share.

mod eval;
mod query;
mod train;

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};
use kgdial::Result;
use kgdial::compute::Device;
use kgdial::graph::{self, ReadReport, TripleColumns};
use kgdial::ikg::{
    Catalog, Coupling, Format, Ikg, ReadOptions, Settings, Strength, Synonyms, Transition,
};

use super::Common;
use super::graph::print_report;

#[derive(Subcommand)]
pub enum Command {
    /// Rank entities by what a user wants
    Query(query::Arguments),
    /// Score goal tracking on labelled dialogs, beside a database lookup
    Eval(eval::Arguments),
    /// Learn a potential for each attribute from labelled dialogs
    Train(train::Arguments),
}

pub fn run(command: &Command, common: &Common) -> Result<()> {
    match command {
        Command::Query(arguments) => query::run(arguments, common),
        Command::Eval(arguments) => eval::run(arguments, common),
        Command::Train(arguments) => train::run(arguments, common),
    }
}

#[derive(Args)]
#[command(next_help_heading = "Graph options")]
pub struct GraphOptions {
    /// A table (CSV, TSV, JSON, xlsx or Parquet), triples, RDF, or a model from `ikg train`
    #[arg(long, value_name = "FILE")]
    graph: PathBuf,
    /// What a delimited file holds [default: told from its content]
    #[arg(long)]
    format: Option<Format>,
    /// The table's column of names [default: the one headed "name", or the first with distinct words]
    #[arg(long, value_name = "COLUMN")]
    name_column: Option<String>,
    /// The columns or relations to use [default: all]
    #[arg(long, value_delimiter = ',', value_name = "A,B,...")]
    columns: Vec<String>,
    /// What separates values in a cell, or "" for nothing [default: | or ; or a comma between list items]
    #[arg(long, value_name = "TEXT")]
    separator: Option<String>,
    // Not flattened from graph::ReadOptions, since clap would then leave this struct's group empty.
    /// The columns of the triples, as headings or positions from 1; `=NAME` is a constant relation
    #[arg(long, value_name = "SUBJECT,RELATION,OBJECT")]
    triple_columns: Option<TripleColumns>,
    /// Skip and count the invalid lines of N-Triples, N-Quads or delimited triples
    #[arg(long)]
    skip_bad_lines: bool,
    /// The sheet of an xlsx workbook, if not the first with data
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Rows of `synonym,value` or `attribute,synonym,value`
    #[arg(long, value_name = "FILE")]
    synonyms: Option<PathBuf>,
    /// Rank only the entities with this value, such as Restaurant or type=Restaurant
    #[arg(long = "type", value_name = "[TYPE=]VALUE")]
    entity_type: Option<String>,
    /// Take the attributes' weights from a model that `ikg train` wrote
    #[arg(long, value_name = "MODEL")]
    weights: Option<PathBuf>,
    /// The paper's edge potential [default: chosen from the graph]
    #[arg(long, value_name = "P", conflicts_with = "rho")]
    potential: Option<f64>,
    /// The coupling times the graph's largest eigenvalue; below 1 there is one fixed point
    #[arg(long)]
    rho: Option<f64>,
    /// The field that evidence puts on its node
    #[arg(long, default_value = "confidence")]
    strength: Strength,
}

impl GraphOptions {
    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.graph].into_iter().chain(&self.synonyms).chain(&self.weights)
    }

    /// Calls `log_report` for each file that is read.
    fn read(&self, log_report: fn(&Path, &ReadReport)) -> Result<(Catalog, Settings)> {
        let options = ReadOptions {
            format: self.format,
            name_column: self.name_column.clone(),
            columns: self.columns.clone(),
            separator: self.separator.clone(),
            synonyms: match &self.synonyms {
                Some(path) => {
                    let (synonyms, report) = Synonyms::read_with_report(path)?;
                    log_report(path, &report);
                    synonyms
                }
                None => Synonyms::default(),
            },
            graph: graph::ReadOptions {
                triple_columns: self.triple_columns.clone(),
                skip_bad_lines: self.skip_bad_lines,
                sheet: self.sheet.clone(),
            },
        };
        let (mut catalog, report) = Catalog::read(&self.graph, &options)?;
        log_report(&self.graph, &report);
        if let Some(model) = &self.weights {
            catalog.adopt_weights(&Catalog::read(model, &ReadOptions::default())?.0)?;
        }
        let coupling = self
            .potential
            .map(Coupling::Potential)
            .or(self.rho.map(Coupling::Rho))
            .unwrap_or_default();
        let entity_type =
            self.entity_type.as_ref().map(|text| catalog.parse_type(text)).transpose()?;
        Ok((catalog, Settings { coupling, strength: self.strength, entity_type }))
    }

    pub fn open(&self, device: &Device) -> Result<Ikg> {
        self.open_with_log(device, print_report)
    }

    /// As [`Self::open`], with the readers' reports sent to `log_report`.
    pub fn open_with_log(
        &self,
        device: &Device,
        log_report: fn(&Path, &ReadReport),
    ) -> Result<Ikg> {
        let (catalog, settings) = self.read(log_report)?;
        Ikg::new(catalog, &settings, device)
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum TransitionKind {
    /// A new value displaces those of its attribute that no entity has together with it
    Replace,
    /// Evidence accumulates, as in the paper
    Identity,
    /// Evidence fades with each turn
    Decay,
}

#[derive(Args)]
struct TransitionOptions {
    /// What a turn does to earlier evidence [default: replace]
    #[arg(long)]
    transition: Option<TransitionKind>,
    /// What is left of earlier evidence after a turn, under the decay transition [default: 0.8]
    #[arg(long, value_name = "FACTOR")]
    decay: Option<f32>,
}

impl TransitionOptions {
    fn get(&self) -> Result<Transition> {
        match (self.transition, self.decay) {
            (None | Some(TransitionKind::Replace), None) => Ok(Transition::Replace),
            (Some(TransitionKind::Identity), None) => Ok(Transition::Identity),
            (None | Some(TransitionKind::Decay), factor) => {
                Ok(Transition::Decay(factor.unwrap_or(0.8)))
            }
            _ => Err(kgdial::Error::Invalid("--decay goes only with --transition decay".into())),
        }
    }
}

fn read_dialogs(paths: &[impl AsRef<Path>]) -> Result<Vec<kgdial::ikg::LabelledDialog>> {
    let mut all_dialogs = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let dialogs = kgdial::ikg::read_dialogs(path)?;
        let format = if path.is_dir() { "DSTC2 calls" } else { "labelled dialogs in JSON" };
        super::output::note(format_args!(
            "{}: read as {format}; {} dialogs",
            path.display(),
            dialogs.len()
        ));
        all_dialogs.extend(dialogs);
    }
    Ok(all_dialogs)
}
