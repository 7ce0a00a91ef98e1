//! The command line: this frame, and one file for each command.

mod bench;
mod check;
mod completions;
mod demo;
mod devices;
mod embed;
mod graph;
mod ikg;
mod output;
#[cfg(feature = "server")]
mod serve;
mod walker;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use kgdial::compute::{Device, DeviceChoice, Precision};
use kgdial::{Error, Result};

/// Knowledge-graph reasoning for dialog
#[derive(Parser)]
#[command(version)]
#[command(after_help = "\
Examples:
  kgdial demo
  kgdial walker train --graph triples.tsv --out model.safetensors
  kgdial walker ask model.safetensors \"Who wrote Emma?\"
  kgdial ikg query --graph restaurants.csv --want cuisine=thai")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Time each kernel family and each whole job
    #[command(after_help = bench::EXAMPLES)]
    Bench(Box<bench::Arguments>),
    /// Check every op of a device against an f64 reference, and time it
    Check(check::Arguments),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Arguments),
    /// Train and query both systems on small embedded samples
    #[command(after_help = "\
Examples:
  kgdial demo
  kgdial demo --device cpu --json")]
    Demo,
    /// List the devices that --device can name, and the one that auto takes
    #[command(after_help = "\
Example:
  kgdial devices")]
    Devices,
    /// Train, measure and export TransE vectors for a graph
    #[command(subcommand)]
    #[command(after_help = "\
Examples:
  kgdial embed train --graph train.tsv --out vectors.safetensors
  kgdial embed eval vectors.safetensors --test test.tsv")]
    Embed(embed::Command),
    /// Read a graph or a table and say what it holds
    Graph(graph::Arguments),
    /// Track a user's goal over a table or graph with the Inference Knowledge Graph
    #[command(subcommand)]
    #[command(after_help = "\
Examples:
  kgdial ikg query --graph restaurants.csv --want cuisine=thai --not area=east
  kgdial ikg eval --graph restaurants.csv --dialogs labelled.jsonl")]
    Ikg(Box<ikg::Command>),
    /// Serve a Walker, an IKG or both over HTTP, with a page to try them on
    #[cfg(feature = "server")]
    Serve(Box<serve::Arguments>),
    /// Train, measure and ask the DialKG Walker
    #[command(subcommand)]
    #[command(after_help = "\
Examples:
  kgdial walker train --graph triples.tsv --train dialogs.jsonl --out model.safetensors
  kgdial walker ask model.safetensors \"Who wrote Emma?\"")]
    Walker(walker::Command),
}

impl Command {
    fn run(self, common: &Common) -> Result<()> {
        match self {
            Self::Bench(arguments) => bench::run(*arguments, common),
            Self::Check(arguments) => check::run(&arguments, common),
            Self::Completions(arguments) => completions::run(&arguments),
            Self::Demo => demo::run(common),
            Self::Devices => devices::run(common),
            Self::Embed(command) => embed::run(command, common),
            Self::Graph(arguments) => graph::run(&arguments, common),
            Self::Ikg(command) => ikg::run(&command, common),
            #[cfg(feature = "server")]
            Self::Serve(arguments) => serve::run(*arguments, common),
            Self::Walker(command) => walker::run(command, common),
        }
    }
}

/// The flags that every command takes.
#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Where to compute: auto, cpu, cuda, cuda:N, wgpu or wgpu:N. For a short job, auto takes the CPU
    #[arg(long, global = true, default_value = "auto")]
    pub device: DeviceChoice,
    /// What a GPU multiplies in: f32, tf32, f16 or bf16. Sums and weights stay f32
    #[arg(long, global = true, default_value = "f32")]
    pub precision: Precision,
    /// CPU threads to compute on, or to build a GPU's batches [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub threads: Option<usize>,
    /// The seed of every random choice
    #[arg(long, global = true, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// Whether a job can make up for the time that a GPU takes to start.
#[derive(Clone, Copy)]
pub enum JobLength {
    /// The CPU finishes before a GPU could start.
    Short,
    /// Long, or of unknown length.
    Long,
}

impl Common {
    /// Opens the device that the flags name, and notes each GPU that `auto` could not use.
    pub fn open_device(&self) -> Result<Device> {
        Device::open_reporting(self.device, self.threads.unwrap_or(0), output::note)?
            .with_precision(self.precision)
    }

    /// Like [`Self::open_device`], but `auto` takes the CPU for a short job, unless `--precision`
    /// needs a GPU.
    pub fn open_device_for(&self, job_length: JobLength) -> Result<Device> {
        match (job_length, self.device, self.precision) {
            (JobLength::Short, DeviceChoice::Auto, Precision::F32) => {
                Device::cpu(self.threads.unwrap_or(0))
            }
            _ => self.open_device(),
        }
    }
}

pub fn main() -> ExitCode {
    let Cli { command, common } = Cli::parse();
    match command.run(&common) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(Error::Io { path, source })
            if source.kind() == ErrorKind::BrokenPipe
                && path.as_os_str() == output::STDOUT_NAME =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::note(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::Cli;

    #[test]
    fn every_command_has_examples_that_parse() {
        let mut pending = vec![("kgdial".to_owned(), Cli::command())];
        while let Some((name, command)) = pending.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains(&format!("  {name}")), "{name} has no example");
            for example in help.lines().filter(|line| line.starts_with("  kgdial ")) {
                let is_own = |word: &String| !["|", ">", "<", "&"].contains(&word.as_str());
                let words = shlex::split(example).unwrap().into_iter().take_while(is_own);
                if let Err(error) = Cli::try_parse_from(words) {
                    panic!("{example}: {error}");
                }
            }
            let named = |it: &clap::Command| (format!("{name} {}", it.get_name()), it.clone());
            pending.extend(command.get_subcommands().map(named));
        }
    }
}
