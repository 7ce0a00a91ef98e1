//! Reading dialogs, and the flags that pick them by domain.

use std::collections::BTreeSet;
use std::path::Path;

use clap::Args;
use kgdial::corpus::{self, Dialog};
use kgdial::{Error, Result};

use crate::cli::{graph, output};

/// Reads dialogs, and prints how they were read.
pub fn read_dialogs(path: &Path) -> Result<Vec<Dialog>> {
    Ok(graph::report_reading(path, corpus::read_with_report(path)?))
}

#[derive(Args)]
#[command(next_help_heading = "Domains")]
pub struct Domains {
    /// Use only the dialogs with this label, or with `NAME=0.1` the first tenth of them; may be repeated
    #[arg(long = "domain", value_name = "NAME[=SHARE]", value_parser = parse)]
    wanted: Vec<(String, f64)>,
    /// Guess movies, books, sports or music for dialogs with no label, by keywords that suit OpenDialKG
    #[arg(long)]
    pub infer_domains: bool,
}

fn parse(text: &str) -> Result<(String, f64), String> {
    let (name, share) = text.rsplit_once('=').unwrap_or((text, "1"));
    let share = share.parse().ok().filter(|share| *share > 0.0 && *share <= 1.0);
    Ok((name.to_owned(), share.ok_or("the share must be above 0 and at most 1")?))
}

impl Domains {
    pub fn select(&self, mut dialogs: Vec<Dialog>) -> Result<Vec<Dialog>> {
        if self.infer_domains && !dialogs.is_empty() {
            let (labelled, all) = (corpus::infer_domains(&mut dialogs), dialogs.len());
            output::note(format_args!(
                "inferred the domain of {labelled} of {all} dialogs from keywords"
            ));
        }
        if self.wanted.is_empty() || dialogs.is_empty() {
            return Ok(dialogs);
        }
        let mut selected = Vec::new();
        for (name, share) in &self.wanted {
            let has_it = |dialog: &&Dialog| {
                dialog.domain.as_ref().is_some_and(|it| it.to_lowercase() == name.to_lowercase())
            };
            let count = dialogs.iter().filter(has_it).count();
            if count == 0 {
                let known: BTreeSet<_> =
                    dialogs.iter().filter_map(|dialog| dialog.domain.as_ref()).collect();
                return Err(Error::Invalid(match known.is_empty() {
                    true => "no dialog has a domain; label them, or add --infer-domains".to_owned(),
                    false => format!("no dialog has the domain {name:?}; they have {known:?}"),
                }));
            }
            selected.extend(
                dialogs.iter().filter(has_it).take((count as f64 * share).ceil() as usize).cloned(),
            );
        }
        Ok(selected)
    }
}
