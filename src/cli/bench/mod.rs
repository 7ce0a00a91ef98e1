//! `kgdial bench`: times kernel families and whole jobs.

mod export;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use kgdial::Result;
use kgdial::bench::{Ceilings, Job, Report, Sources, Timing, Workload};
use kgdial::compute::CompileOptions;
use serde_json::json;

use super::{Common, output};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: Run,
}

#[derive(Subcommand)]
enum Command {
    /// Time jobs; this is what `bench` does with no subcommand
    #[command(after_help = EXAMPLES)]
    Run(Run),
    /// Write generated data, untrained models and the kernel jobs' tensors to a folder
    #[command(after_help = "Examples:\n  kgdial bench data --out bench-data --scale 10")]
    Data {
        /// The folder, which must be new or empty
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        sizes: Sizes,
    },
    /// Write batches, rankings and gradients for the twins in benches/frameworks
    Export(export::Arguments),
}

pub const EXAMPLES: &str = "Examples:
  kgdial bench
  kgdial bench run lstm train-paper-1024 --device cuda --ops
  kgdial bench turn-default --model model.safetensors --dialogs test.csv";

#[derive(Args)]
struct Sizes {
    /// The size of generated data, as a multiple of the papers'
    #[arg(long, value_name = "F", default_value_t = 1.0)]
    scale: f64,
    /// The LSTM's units [default: each preset's own]
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=1024))]
    hidden_size: Option<usize>,
}

#[derive(Args)]
struct Run {
    /// lstm, relation-attention, hinge-rank, mean-field (each with an optional batch size, as in
    /// lstm-256), train-PRESET-BATCH, turn-PRESET, eval-PRESET, ikg-BATCH, transe, open or load.
    /// A preset is paper or default [default: all]
    #[arg(value_name = "JOB")]
    jobs: Vec<Job>,
    /// A folder from `bench data`
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Your own graph, for the Walker and TransE
    #[arg(long, value_name = "FILE")]
    graph: Option<PathBuf>,
    /// Your own dialogs
    #[arg(long, value_name = "FILE")]
    dialogs: Option<PathBuf>,
    /// Your own table or graph, for the IKG
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// Your own Walker, for turn, eval and open
    #[arg(long, value_name = "FILE", requires = "dialogs")]
    model: Option<PathBuf>,
    #[command(flatten)]
    sizes: Sizes,
    /// How long to time each job
    #[arg(long, value_name = "S", default_value_t = 2.0)]
    seconds: f64,
    /// List the time of each op
    #[arg(long)]
    ops: bool,
    /// Skip measuring the device's ceilings, which takes a second and 400 MB
    #[arg(long)]
    no_ceilings: bool,
    /// How to compile programs: production, checked, or a JSON object that changes some of the
    /// production options, such as '{"min_cublas_multiplications": 0}'
    #[arg(long, value_name = "OPTIONS", default_value = "production", value_parser = parse_compile_options)]
    compile_options: CompileOptions,
}

fn parse_compile_options(text: &str) -> serde_json::Result<CompileOptions> {
    match text {
        "production" => Ok(CompileOptions::PRODUCTION),
        "checked" => Ok(CompileOptions::CHECKED),
        json => serde_json::from_str(json),
    }
}

impl Sizes {
    fn sources(&self, common: &Common) -> Sources {
        let Self { scale, hidden_size } = *self;
        Sources { scale, hidden_size, seed: common.seed, ..Sources::default() }
    }
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    match arguments.command.unwrap_or(Command::Run(arguments.run)) {
        Command::Run(run) => time(run, common),
        Command::Export(arguments) => export::run(arguments, common),
        Command::Data { out, sizes } => {
            Workload::new(sizes.sources(common))?.write(&out, &common.open_device()?)
        }
    }
}

fn time(run: Run, common: &Common) -> Result<()> {
    let Run { data: folder, graph, dialogs, catalog, model, .. } = run;
    let sources = Sources { folder, graph, dialogs, catalog, model, ..run.sizes.sources(common) };
    let workload = Workload::new(sources)?;
    let device = common.open_device()?.with_compile_options(run.compile_options);
    let ceilings =
        (!run.no_ceilings).then(|| Ceilings::measure(&device, run.sizes.scale)).transpose()?;
    if !common.json {
        let limits = ceilings.map_or_else(String::new, |Ceilings { flops, bytes }| {
            format!(": at most {:.0} GFLOP/s, and {:.0} GB/s from memory", flops / 1e9, bytes / 1e9)
        });
        output::line(format_args!("{device}{limits}"))?;
        output::line(format_args!(
            "{:<20}{:>11}{:>11}{:>8}{:>24}{:>12}{:>11}",
            "job", "p50", "p99", "spread", "rate", "arithmetic", "bandwidth"
        ))?;
    }
    let mut reports = Vec::new();
    for job in if run.jobs.is_empty() { workload.jobs()? } else { run.jobs } {
        let mut report = job.run(&workload, &device, Timing { seconds: run.seconds })?;
        report.ops.retain(|_| run.ops);
        if !common.json {
            print(&report, ceilings)?;
        }
        reports.push(report);
    }
    if !common.json {
        return Ok(());
    }
    output::json(&json!({
        "device": device.to_string(),
        "compile_options": run.compile_options,
        "ceilings": ceilings,
        "jobs": reports,
    }))
}

fn duration(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.1} µs", seconds * 1e6),
        ..1.0 => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

fn print(report: &Report, ceilings: Option<Ceilings>) -> Result<()> {
    let shares = |flops: f64, bytes: f64| {
        let percent =
            |share: f64| if share > 0.0 { format!("{:.0}%", 100.0 * share) } else { String::new() };
        ceilings.map_or_else(String::new, |most| {
            format!("{:>12}{:>11}", percent(flops / most.flops), percent(bytes / most.bytes))
        })
    };
    let Report { job, unit, rate, p50, p99, spread, .. } = report;
    output::line(format_args!(
        "{job:<20}{:>11}{:>11}{:>7.0}%{:>24}{}",
        duration(*p50),
        duration(*p99),
        100.0 * spread,
        format!("{rate:.0} {unit}/s"),
        shares(report.flops, report.bytes)
    ))?;
    for op in &report.ops {
        output::line(format_args!(
            "  {:<29}{:>11}{:>7.1}%{:>24}{}",
            op.name,
            format!("{:.2} µs", op.seconds * 1e6),
            100.0 * op.seconds * rate,
            "",
            shares(op.flops / op.seconds, op.bytes / op.seconds)
        ))?;
    }
    Ok(())
}
