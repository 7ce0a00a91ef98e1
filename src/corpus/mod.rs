//! Dialogs whose turns are annotated with paths in a knowledge graph.

mod domains;
mod jsonl;
mod opendialkg;
mod split;

use std::path::Path;

pub use domains::infer_domains;
pub use split::Split;

use crate::Result;
use crate::graph::ReadReport;
use crate::store::Input;

/// One conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dialog {
    /// The turns, in order.
    pub turns: Vec<Turn>,
    /// The user's label for its subject, such as `movies`.
    pub domain: Option<String>,
}

/// One utterance.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Turn {
    /// What was said. It is empty where a dialog ends on a path.
    pub text: String,
    /// The paths that lead to this text, each a non-empty list of subject, relation and object.
    pub paths: Vec<Vec<[String; 3]>>,
}

/// Reads the OpenDialKG CSV or JSON Lines, compressed or not. `docs/formats.md` has the details.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<Dialog>> {
    Ok(read_with_report(path)?.0)
}

/// As [`read`], with a report of the format and of the keys and messages that were skipped.
pub fn read_with_report(path: impl AsRef<Path>) -> Result<(Vec<Dialog>, ReadReport)> {
    let input = Input::read(path.as_ref())?;
    let (dialogs, mut report) =
        if input.is_json() { jsonl::parse(&input) } else { opendialkg::parse(&input) }?;
    if dialogs.is_empty() {
        return Err(input.error(None, "holds no dialogs"));
    }
    let path_count: usize =
        dialogs.iter().flat_map(|dialog| &dialog.turns).map(|turn| turn.paths.len()).sum();
    report.details.push(format!("{} dialogs with {path_count} paths", dialogs.len()));
    Ok((dialogs, report))
}

/// Reads JSON Lines from memory.
pub fn parse_jsonl(text: &str) -> Result<Vec<Dialog>> {
    Ok(parse_jsonl_with_report(text)?.0)
}

/// As [`parse_jsonl`], with a report of the keys and messages that were skipped.
pub fn parse_jsonl_with_report(text: &str) -> Result<(Vec<Dialog>, ReadReport)> {
    jsonl::parse(&Input::from_text("dialogs.jsonl", text))
}

/// Drops empty paths, and the stray spaces around names that the graph's reader drops too.
fn tidy(mut paths: Vec<Vec<[String; 3]>>) -> Vec<Vec<[String; 3]>> {
    paths.retain(|path| !path.is_empty());
    for name in paths.iter_mut().flatten().flatten().filter(|name| name.trim().len() < name.len()) {
        *name = name.trim().to_owned();
    }
    paths
}

fn domain(label: Option<&str>) -> Option<String> {
    label.map(str::trim).filter(|label| !label.is_empty()).map(str::to_owned)
}
