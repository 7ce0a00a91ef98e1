//! The CSV of the OpenDialKG release: a dialog a row, as a JSON list of messages and actions.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Dialog, Turn, domain, tidy};
use crate::Result;
use crate::graph::ReadReport;
use crate::store::{Input, Rows};

/// A chat message, a chosen path, or another action, which has neither field.
#[derive(Deserialize)]
#[serde(expecting = "a message")]
struct Event {
    message: Option<String>,
    metadata: Option<Action>,
}

#[derive(Deserialize)]
struct Action {
    /// A score, the triples, and a rendering of them.
    path: Option<(IgnoredAny, Vec<[String; 3]>, IgnoredAny)>,
}

pub(super) fn parse(input: &Input) -> Result<(Vec<Dialog>, ReadReport)> {
    let (rows, header) = Rows::new(input).below(|fields| {
        let column = |name| fields.iter().position(|field| field.eq_ignore_ascii_case(name));
        Some((column("messages")?, column("domain")))
    });
    let Some((messages, label)) = header else {
        return Err(input.error(None, "neither JSON Lines nor a CSV file with a Messages column"));
    };
    let mut dialogs = Vec::new();
    rows.for_each(|line, fields| {
        let events =
            serde_json::from_str(fields.get(messages).unwrap_or(&"")).map_err(|error| {
                input.error(
                    line,
                    format!("the Messages cell is not a JSON list of messages: {error}"),
                )
            })?;
        let label = label.and_then(|column| fields.get(column).copied());
        dialogs.push(Dialog { turns: turns(events), domain: domain(label) });
        Ok(())
    })?;
    Ok((dialogs, ReadReport::new(format!("OpenDialKG dialogs in {}", rows.describe()))))
}

fn turns(events: Vec<Event>) -> Vec<Turn> {
    let (mut turns, mut pending) = (Vec::new(), Vec::new());
    for Event { message, metadata } in events {
        pending.extend(metadata.and_then(|action| action.path).map(|(_, triples, _)| triples));
        if let Some(text) = message {
            turns.push(Turn { text, paths: tidy(std::mem::take(&mut pending)) });
        }
    }
    let paths = tidy(pending);
    if !paths.is_empty() {
        turns.push(Turn { text: String::new(), paths });
    }
    turns
}
