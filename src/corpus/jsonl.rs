//! Our own corpus format, a dialog on each line, and the chat format of `messages` with `role` and `content`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Dialog, Turn, domain, tidy};
use crate::Result;
use crate::graph::ReadReport;
use crate::store::{Input, format_names};

const FORM: &str = r#"{"turns": [{"text": "...", "path": [["s", "r", "o"]]}], "domain": "..."}"#;
/// The roles of chat messages that are not utterances.
const SILENT_ROLES: [&str; 4] = ["system", "developer", "tool", "function"];

#[derive(Deserialize)]
#[serde(expecting = "a dialog")]
struct DialogLine {
    #[serde(alias = "Turns", alias = "TURNS")]
    turns: Option<Vec<TurnEntry>>,
    messages: Option<Vec<Message>>,
    #[serde(alias = "Domain", alias = "DOMAIN")]
    domain: Option<String>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(expecting = "a turn")]
struct TurnEntry {
    #[serde(alias = "Text", alias = "TEXT")]
    text: String,
    #[serde(flatten)]
    annotations: Annotations,
}

#[derive(Deserialize)]
#[serde(expecting = "a message")]
struct Message {
    role: String,
    content: Option<Content>,
    #[serde(flatten)]
    annotations: Annotations,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "content must be text or a list of parts")]
enum Content {
    Text(String),
    Parts(Vec<ContentPart>),
}

#[derive(Deserialize)]
struct ContentPart {
    text: Option<String>,
}

#[derive(Deserialize)]
struct Annotations {
    #[serde(alias = "Path", alias = "PATH")]
    path: Option<Vec<[String; 3]>>,
    #[serde(alias = "Paths", alias = "PATHS")]
    paths: Option<Vec<Vec<[String; 3]>>>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

/// A dialog with one of its two lists, which is checked while the parser still knows the line.
#[derive(Deserialize)]
#[serde(try_from = "DialogLine")]
struct CheckedLine(DialogLine);

impl TryFrom<DialogLine> for CheckedLine {
    type Error = &'static str;

    fn try_from(line: DialogLine) -> Result<Self, Self::Error> {
        if line.turns.is_none() && line.messages.is_none() {
            Err("missing field `turns`")
        } else {
            Ok(Self(line))
        }
    }
}

pub(super) fn parse(input: &Input) -> Result<(Vec<Dialog>, ReadReport)> {
    let mut dialogs = Vec::new();
    let mut unknown_keys: BTreeMap<String, usize> = BTreeMap::new();
    let mut count_keys = |keys: BTreeMap<String, IgnoredAny>| {
        keys.into_keys().for_each(|key| *unknown_keys.entry(key).or_default() += 1);
    };
    let mut silent_count = 0;
    input.for_each_json(FORM, |CheckedLine(line)| {
        count_keys(line.unknown);
        let entries = line.turns.unwrap_or_else(|| {
            let messages = line.messages.unwrap_or_default();
            let message_count = messages.len();
            let entries: Vec<TurnEntry> =
                messages.into_iter().filter_map(convert_message).collect();
            silent_count += message_count - entries.len();
            entries
        });
        let convert_entry = |TurnEntry { text, annotations }| {
            let Annotations { path, paths, unknown } = annotations;
            count_keys(unknown);
            Turn {
                text,
                paths: tidy(path.into_iter().chain(paths.into_iter().flatten()).collect()),
            }
        };
        let turns = entries.into_iter().map(convert_entry).collect();
        dialogs.push(Dialog { turns, domain: domain(line.domain.as_deref()) });
    })?;
    let mut report = ReadReport::new(format!("dialogs in {}", input.describe("JSON")));
    report.omit(
        unknown_keys.values().sum(),
        &format!("unknown keys ({})", format_names(unknown_keys.keys())),
    );
    report.omit(silent_count, "system and tool messages");
    Ok((dialogs, report))
}

fn convert_message(Message { role, content, annotations }: Message) -> Option<TurnEntry> {
    let text = match content.filter(|_| !SILENT_ROLES.contains(&role.as_str()))? {
        Content::Text(text) => text,
        Content::Parts(parts) => {
            parts.into_iter().filter_map(|part| part.text).collect::<Vec<_>>().join(" ")
        }
    };
    Some(TurnEntry { text, annotations })
}
