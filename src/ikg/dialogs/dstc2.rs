//! The calls of the second Dialog State Tracking Challenge: a `log.json` and a `label.json` in each folder.

use std::collections::{BTreeSet, HashSet};
use std::fs::ReadDir;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{LabelledDialog, LabelledTurn};
use crate::ikg::acts::slots;
use crate::ikg::{Hypothesis, Slot, Turn};
use crate::store::Input;
use crate::{Error, Result};

/// How deep calls are looked for.
const MAX_DEPTH: usize = 6;

#[derive(Deserialize)]
struct Call<T> {
    turns: Vec<T>,
}

#[derive(Deserialize)]
struct LogTurn {
    output: Prompt,
    input: Heard,
}

#[derive(Deserialize)]
struct Prompt {
    #[serde(rename = "dialog-acts", default)]
    acts: Vec<Act>,
}

#[derive(Deserialize)]
struct Heard {
    live: Understood,
}

#[derive(Deserialize)]
struct Understood {
    #[serde(rename = "slu-hyps")]
    hypotheses: Vec<Scored>,
}

#[derive(Deserialize)]
struct Scored {
    #[serde(rename = "slu-hyp")]
    acts: Vec<Act>,
    score: f32,
}

#[derive(Deserialize)]
struct LabelTurn {
    #[serde(rename = "goal-labels", deserialize_with = "slots")]
    goal: Vec<Slot>,
    semantics: Semantics,
}

#[derive(Deserialize)]
struct Semantics {
    json: Vec<Act>,
}

#[derive(Deserialize)]
struct Act {
    act: String,
    slots: Vec<(String, Value)>,
}

impl Act {
    fn slots(&self) -> impl Iterator<Item = Slot> {
        self.slots
            .iter()
            .filter_map(|(attribute, value)| Some(Slot::new(attribute, value.as_str()?)))
    }
}

pub(super) fn read(folder: &Path) -> Result<Vec<LabelledDialog>> {
    let mut calls = Vec::new();
    find_calls(folder, MAX_DEPTH, &mut HashSet::new(), &mut calls)?;
    if calls.is_empty() {
        return Err(Error::format(
            folder,
            None,
            "holds no DSTC2 calls: no folder in it has a log.json",
        ));
    }
    calls.iter().map(|call| read_call(call)).collect()
}

/// In the order of their paths, and each once, however many links lead to it.
fn find_calls(
    folder: &Path,
    depth: usize,
    seen: &mut HashSet<PathBuf>,
    calls: &mut Vec<PathBuf>,
) -> Result<()> {
    if !folder.is_dir() || !seen.insert(folder.canonicalize().map_err(Error::io(folder))?) {
        return Ok(());
    }
    if folder.join("log.json").is_file() {
        calls.push(folder.to_owned());
    } else if depth > 0 {
        let paths = |entries: ReadDir| entries.map(|entry| Ok(entry?.path())).collect();
        let paths: BTreeSet<_> = folder.read_dir().and_then(paths).map_err(Error::io(folder))?;
        paths.iter().try_for_each(|path| find_calls(path, depth - 1, seen, calls))?;
    }
    Ok(())
}

fn read_call(folder: &Path) -> Result<LabelledDialog> {
    let log: Call<LogTurn> = Input::read(&folder.join("log.json"))?.json("that of a DSTC2 log")?;
    let labels: Call<LabelTurn> =
        Input::read(&folder.join("label.json"))?.json("that of DSTC2 labels")?;
    if log.turns.len() != labels.turns.len() {
        return Err(Error::format(
            folder,
            None,
            "log.json and label.json have different numbers of turns",
        ));
    }
    let turn = |(LogTurn { output, input }, label): (&LogTurn, &LabelTurn)| {
        let hypotheses =
            input.live.hypotheses.iter().map(|it| hypothesis(&output.acts, &it.acts, it.score));
        let transcript = Some(hypothesis(&output.acts, &label.semantics.json, 1.0).into());
        LabelledTurn { recognised: Turn { hypotheses: hypotheses.collect() }, transcript }
    };
    let goal = labels.turns.last().map(|last| last.goal.clone()).unwrap_or_default();
    Ok(LabelledDialog { turns: log.turns.iter().zip(&labels.turns).map(turn).collect(), goal })
}

/// The evidence in the user's acts. "Yes", "no" and "anything" take their meaning from the system's prompt.
fn hypothesis(prompt: &[Act], acts: &[Act], confidence: f32) -> Hypothesis {
    let confirmed = || prompt.iter().filter(|it| it.act == "expl-conf").flat_map(Act::slots);
    let topic = prompt.iter().find_map(|it| match it.act.as_str() {
        "request" => it.slots().next().map(|slot| slot.value),
        "expl-conf" | "select" => it.slots().next().map(|slot| slot.attribute),
        _ => None,
    });
    let in_context = |slot: Slot| match slot.attribute.as_str() {
        "this" => topic.clone().map(|attribute| Slot { attribute, ..slot }),
        _ => Some(slot),
    };
    let mut hypothesis = Hypothesis { confidence, ..Hypothesis::default() };
    for act in acts {
        match act.act.as_str() {
            "inform" => hypothesis.inform.extend(act.slots().filter_map(in_context)),
            "deny" => hypothesis.deny.extend(act.slots()),
            "affirm" => hypothesis.inform.extend(confirmed()),
            "negate" => hypothesis.deny.extend(confirmed()),
            _ => {}
        }
    }
    hypothesis
}
