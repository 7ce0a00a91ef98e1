//! `kgdial walker eval`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use kgdial::Result;
use kgdial::walker::{Evaluation, Exclusion};
use serde_json::json;

use super::Model;
use super::dialogs::Domains;
use crate::cli::{Common, JobLength, output};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    model: Model,
    /// Annotated dialogs. Those that training used are left out
    #[arg(long, value_name = "FILE")]
    test: PathBuf,
    /// Score the dialogs that training used too
    #[arg(long)]
    include_trained: bool,
    #[command(flatten)]
    domains: Domains,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let dialogs = super::dialogs::read_dialogs(&arguments.test)?;
    let walker = arguments.model.open(common, JobLength::Long)?;
    let (dialogs, exclusion) = match arguments.include_trained {
        true => (dialogs, Exclusion::default()),
        false => walker.select_held_out(dialogs)?,
    };
    let dialogs = arguments.domains.select(dialogs)?;
    if exclusion != Exclusion::default() {
        output::note(format_args!("scoring {} dialogs; {exclusion}", dialogs.len()));
    }
    let evaluation = Evaluation { exclusion, ..walker.evaluate_all(&dialogs)? };
    if !evaluation.skipped.0.is_empty() {
        output::note(format_args!("skipped paths: {}", evaluation.skipped));
    }
    if common.json {
        let mut report = json!(evaluation);
        if arguments.domains.infer_domains {
            report["domains"] = json!("inferred");
        }
        return output::json(&report);
    }

    let cutoffs: String = evaluation
        .given_start
        .target_recall
        .keys()
        .map(|k| format!("{:>7}", format!("@{k}")))
        .collect();
    output::line(format_args!("{:<22}{cutoffs}", format!("{} turns", evaluation.turns)))?;
    for (setting, recall) in
        [("given start", &evaluation.given_start), ("linked", &evaluation.linked)]
    {
        let row = |shares: &BTreeMap<usize, f64>| {
            shares.values().map(|it| format!("{it:7.3}")).collect::<String>()
        };
        output::line(setting)?;
        output::line(format_args!("  {:<20}{}", "target recall", row(&recall.target_recall)))?;
        output::line(format_args!("  {:<20}{}", "path recall", row(&recall.path_recall)))?;
        output::line(format_args!(
            "  {:<20}{:7.3}",
            "relation accuracy", recall.relation_accuracy
        ))?;
    }
    output::line(format_args!("  {:<20}{:7.3}", "gold start found", evaluation.linked.start_recall))
}
