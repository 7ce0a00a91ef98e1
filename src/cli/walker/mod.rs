//! `kgdial walker`: one file for each subcommand.

pub mod ask;
mod dialogs;
mod eval;
pub mod progress;
mod train;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use kgdial::graph::ReadOptions;
use kgdial::walker::{Alias, Walker};
use kgdial::{Result, store};

use super::{Common, JobLength, graph};

#[derive(Subcommand)]
pub enum Command {
    /// Train a model on a graph and dialogs, or on a graph alone
    #[command(after_help = "\
Examples:
  kgdial walker train --graph triples.tsv --out model.safetensors
  kgdial walker train --graph triples.tsv --train dialogs.jsonl --split --out model.safetensors
  kgdial walker train --from model.safetensors --train more.jsonl --out tuned.safetensors")]
    Train(Box<train::Arguments>),
    /// Measure recall on annotated dialogs
    #[command(after_help = "Example:\n  kgdial walker eval model.safetensors --test dialogs.jsonl")]
    Eval(eval::Arguments),
    /// Rank the entities worth saying next, with their paths
    #[command(
        after_help = "Examples:\n  kgdial walker ask model.safetensors \"Who wrote Emma?\"\n  kgdial walker ask model.safetensors --input queries.jsonl"
    )]
    Ask(ask::Arguments),
    /// Hold a conversation in the terminal
    #[command(after_help = "\
Example:
  kgdial walker chat model.safetensors --top 3")]
    Chat(ask::Chat),
    /// Write a model with an updated graph or more aliases, without training
    #[command(
        after_help = "Example:\n  kgdial walker update model.safetensors --graph new.tsv --out updated.safetensors"
    )]
    Update {
        #[command(flatten)]
        model: Model,
        /// The model file to write
        #[arg(long, value_name = "MODEL")]
        out: PathBuf,
    },
}

/// A trained model, and changes to it for this run.
#[derive(Args)]
pub struct Model {
    /// A model from `walker train`
    model: PathBuf,
    /// Walk this graph in place of the model's own
    #[arg(long, value_name = "FILE")]
    graph: Option<PathBuf>,
    /// More names to link: an alias and its entity on each line
    #[arg(long, value_name = "FILE")]
    aliases: Option<PathBuf>,
    /// How many prefixes a search extends at each hop [default: the model's own]
    #[arg(long, value_name = "N")]
    beam: Option<usize>,
    #[command(flatten)]
    reading: ReadOptions,
}

impl Model {
    fn open(&self, common: &Common, job_length: JobLength) -> Result<Walker> {
        let mut walker = Walker::open(&self.model, &common.open_device_for(job_length)?)?;
        if let Some(path) = &self.graph {
            let (graph, aliases) = graph::read_with_aliases(path, &self.reading)?;
            walker = walker.with_graph(&graph)?;
            if !aliases.is_empty() {
                walker.add_aliases(&aliases)?;
            }
        }
        if let Some(path) = &self.aliases {
            walker.add_aliases(&graph::report_reading(
                path,
                Alias::read_with_report(path, walker.graph())?,
            ))?;
        }
        self.beam.map_or(Ok(()), |beam| walker.set_beam(beam))?;
        Ok(walker)
    }
}

pub fn run(command: Command, common: &Common) -> Result<()> {
    match command {
        Command::Train(arguments) => train::run(&arguments, common),
        Command::Eval(arguments) => eval::run(&arguments, common),
        Command::Ask(arguments) => ask::run(arguments, common),
        Command::Chat(arguments) => ask::chat(&arguments, common),
        Command::Update { model, out } => {
            store::check_output(
                &out,
                model.graph.iter().chain(&model.aliases).chain([&model.model]),
            )?;
            let _lock = super::output::claim_file(&out)?;
            model.open(common, JobLength::Short)?.save(out)
        }
    }
}
