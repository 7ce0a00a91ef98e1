//! `kgdial ikg eval`.

use std::path::PathBuf;

use clap::ValueEnum;
use kgdial::Result;
use kgdial::ikg::{Catalog, Coverage, Evaluation, Recognition, Split, Transition, evaluate};
use serde::Serialize;

use super::{GraphOptions, TransitionOptions, read_dialogs};
use crate::cli::{Common, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kgdial ikg eval --graph restaurants.json --dialogs dstc2/test")]
pub struct Arguments {
    /// A DSTC2 folder, or labelled dialogs as JSON Lines
    #[arg(long, value_name = "PATH", required = true)]
    dialogs: Vec<PathBuf>,
    /// The version of each turn that the headline figures are for
    #[arg(long, default_value = "n-best")]
    input: Recognition,
    #[command(flatten)]
    transition: TransitionOptions,
    #[command(flatten)]
    graph: GraphOptions,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    headline: Evaluation,
    /// Every input, under the paper's transition and the chosen one.
    table: Vec<Evaluation>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let transition = arguments.transition.get()?;
    let ikg = arguments.graph.open(&common.open_device()?)?;
    let dialogs = read_dialogs(&arguments.dialogs)?;
    let mut transitions = vec![Transition::Identity, transition];
    transitions.dedup();
    let mut table = Vec::new();
    for transition in transitions {
        for &input in Recognition::value_variants() {
            table.push(evaluate(&ikg, &dialogs, input, transition)?);
        }
    }
    let headline = table
        .iter()
        .rfind(|row| row.input == arguments.input)
        .expect("every input has a row")
        .clone();
    warn(&headline, ikg.catalog());
    let report = Report { headline, table };
    if common.json { output::json(&report) } else { print(&report) }
}

fn warn(evaluation: &Evaluation, catalog: &Catalog) {
    const SHOWN: usize = 3;
    for error in evaluation.unknown.iter().take(SHOWN).filter_map(|slot| catalog.check(slot).err())
    {
        output::note(format_args!("note: {error}"));
    }
    if let more @ 1.. = evaluation.unknown.len().saturating_sub(SHOWN) {
        output::note(format_args!(
            "note: the graph lacks {more} more values that users asked for; --synonyms can map them"
        ));
    }
    if evaluation.not_converged > 0 {
        output::note(format_args!(
            "warning: mean field did not converge in {} dialogs",
            evaluation.not_converged
        ));
    }
}

fn print(Report { headline, table }: &Report) -> Result<()> {
    let Evaluation { all, without_goal, .. } = headline;
    output::line(format_args!(
        "Coverage of the goal in {} dialogs ({without_goal} more have none)",
        all.dialogs
    ))?;
    let tops: String = all.coverage.keys().map(|k| format!("{:>6}", format!("K={k}"))).collect();
    output::line(format_args!("{:26}{:<32}IKG", "", " Lookup"))?;
    output::line(format_args!("{:26}{tops} {tops}  p at K=1", ""))?;
    for row in table {
        output::line(format_args!("{}  {:.1e}", figures(&label(row), &row.all), row.p_value[&1]))?;
    }
    output::line("")?;
    output::line(label(headline))?;
    let count = |name: &str, split: &Split| format!("  {name} ({})", split.dialogs);
    output::line(figures(&count("lookup empty", &headline.lookup_empty), &headline.lookup_empty))?;
    output::line(figures(
        &count("lookup not empty", &headline.lookup_not_empty),
        &headline.lookup_not_empty,
    ))?;
    output::line(figures("  values of all turns", &headline.all_turns))
}

fn label(row: &Evaluation) -> String {
    let input = row.input.to_possible_value().expect("no input is hidden");
    format!("{}, {:?}", input.get_name(), row.transition).to_lowercase()
}

fn figures(label: &str, split: &Split) -> String {
    let row = |coverage: &Coverage| -> String {
        coverage
            .values()
            .map(|it| if split.dialogs == 0 { "     -".into() } else { format!("{it:6.3}") })
            .collect()
    };
    format!("{label:26}{} {}", row(&split.lookup_coverage), row(&split.coverage))
}
