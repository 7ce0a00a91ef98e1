//! `kgdial check`: every op of a device against the `f64` reference.

use clap::Args;
use kgdial::compute::check::cases;
use kgdial::compute::{Device, DeviceChoice};
use kgdial::{Error, Result};
use serde_json::json;

use super::{Common, output};

#[derive(Args)]
#[command(after_help = "\
Examples:
  kgdial check --device cuda
  kgdial check --device wgpu lstm matmul")]
pub struct Arguments {
    /// Run only the cases whose name holds one of these, such as lstm or matmul/7x
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Run only the few cases that a GPU passes before its first use
    #[arg(long)]
    quick: bool,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let mut cases = cases();
    cases.retain(|case| case.is_quick() || !arguments.quick);
    let matches = |name: &str, filter: &String| {
        name.contains(&filter.trim().to_lowercase().replace('_', "-"))
    };
    if let Some(filter) = (arguments.filters.iter())
        .find(|filter| !cases.iter().any(|case| matches(case.name(), filter)))
    {
        let mut ops: Vec<&str> =
            cases.iter().filter_map(|it| it.name().split('/').next()).collect();
        ops.sort_unstable();
        ops.dedup();
        let ops = ops.join(", ");
        return Err(Error::Invalid(format!("no case is named like {filter:?}; try one of {ops}")));
    }
    if !arguments.filters.is_empty() {
        cases.retain(|case| arguments.filters.iter().any(|filter| matches(case.name(), filter)));
    }

    let threads = common.threads.unwrap_or(0);
    let device = match common.device {
        DeviceChoice::Auto => Device::open_reporting(common.device, threads, output::note),
        named => Device::open_unchecked(named, threads),
    };
    let device = device?.with_precision_unchecked(common.precision)?;
    if !common.json {
        output::line(format_args!("{:<44}{:>9}{:>14}", "case", "error", "time"))?;
    }
    let (mut reports, mut failed) = (Vec::new(), 0);
    for case in &cases {
        let (name, outcome) = (case.name(), case.run(&device));
        let (error, time) = (outcome.error, outcome.time.as_secs_f64() * 1e6);
        failed += usize::from(outcome.failure.is_some());
        match outcome.failure {
            failure if common.json => reports
                .push(json!({"name": name, "error": error, "tolerance": outcome.tolerance,
                    "microseconds": time, "failure": failure})),
            Some(failure) => output::line(format_args!("{name:<44}FAILED: {failure}"))?,
            None => output::line(format_args!("{name:<44}{error:>9.1e}{time:>11.1} µs"))?,
        }
    }
    let count = cases.len();
    if common.json {
        let device = device.to_string();
        output::json(
            &json!({"device": device, "precision": common.precision.name(), "failed": failed, "cases": reports}),
        )?;
    } else if failed == 0 {
        output::line(format_args!("{count} of {count} cases pass on {device}"))?;
    }
    match failed {
        0 => Ok(()),
        _ => Err(Error::Device(format!("{failed} of {count} cases fail on {device}"))),
    }
}
