//! `kgdial walker ask` and `kgdial walker chat`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use kgdial::store::{Lines, json_fault};
use kgdial::walker::{Answer, Attention, MAX_UTTERANCE_BYTES, Options, Query, Reply, Session};
use kgdial::{Error, Result};
use serde_json::json;

use super::Model;
use crate::cli::{Common, JobLength, output};

const NOTHING_LINKED: &str = "no entity of the graph is named in the text";
/// The most lines of a bulk file that are answered together.
const BULK_LINES: usize = 1024;
/// The largest `--input` file that is a short job: a few thousand queries.
const MAX_SHORT_INPUT_BYTES: u64 = 256 << 10;
/// A longer name is printed whole, and does not widen the column.
const MAX_COLUMN_WIDTH: usize = 80;
const QUERY_FORM: &str = r#"{"text": "...", "history": ["..."], "entities": ["..."]} on each line"#;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    model: Model,
    /// The last utterance
    #[arg(required_unless_present = "input")]
    text: Option<String>,
    /// An earlier utterance; repeat it, oldest first
    #[arg(long, value_name = "TEXT")]
    history: Vec<String>,
    /// Walk from this entity, in place of those that the text names; may be repeated
    #[arg(long = "entity", value_name = "NAME")]
    entities: Vec<String>,
    /// Answer JSON Lines of {"text", "history", "entities"} with a line each; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["text", "history", "entities"])]
    input: Option<PathBuf>,
    #[command(flatten)]
    shown: Shown,
}

#[derive(Args)]
pub struct Chat {
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    shown: Shown,
}

#[derive(Args)]
struct Shown {
    /// How many answers
    #[arg(long, value_name = "K", default_value_t = Options::default().top)]
    top: usize,
    /// Show each answer's modality, sentence and relation attention
    #[arg(long)]
    attention: bool,
}

impl Shown {
    fn options(&self) -> Options {
        Options { top: self.top, attention: self.attention }
    }
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    let Arguments { model, text, history, entities, input, shown } = arguments;
    let walker =
        model.open(common, input.as_deref().map_or(JobLength::Short, estimate_job_length))?;
    let mut session = walker.session();
    if let Some(path) = input {
        return answer_file(&mut session, &path, shown.options());
    }
    let reply = session
        .ask(&Query { text: text.unwrap_or_default(), history, entities }, shown.options())?;
    if reply.starts.is_empty() {
        output::note(format_args!("{NOTHING_LINKED}; give one with --entity"));
    }
    if common.json { output::json(&reply) } else { print(&reply) }
}

/// Standard input and pipes have no known length, so they are long.
fn estimate_job_length(input: &Path) -> JobLength {
    let is_small = |file: std::fs::Metadata| file.is_file() && file.len() <= MAX_SHORT_INPUT_BYTES;
    if input != Path::new("-") && input.metadata().is_ok_and(is_small) {
        JobLength::Short
    } else {
        JobLength::Long
    }
}

/// Writes a line for each query: its reply, or its error. Any error fails the command at the end.
fn answer_file(session: &mut Session<'_>, path: &Path, options: Options) -> Result<()> {
    let mut lines = if path == Path::new("-") { standard_input() } else { Lines::open(path)? };
    let (mut first_error, mut unreadable, mut more) = (None, None, true);
    while more {
        // A program that waits for each reply before it asks again must not be left waiting.
        let mut parsed: Vec<(u64, Result<Query, String>)> = Vec::new();
        while more && parsed.len() < BULK_LINES && (parsed.is_empty() || lines.has_more_at_hand()) {
            match lines.read().map(|line| line.map(serde_json::from_str)) {
                Ok(Some(query)) => {
                    parsed.push((lines.number(), query.map_err(|it| json_fault(&it, QUERY_FORM))));
                }
                Err(Error::Format { message, .. }) if lines.has_invalid_utf8() => {
                    parsed.push((lines.number(), Err(message)));
                }
                // The lines before one that cannot be read are still answered.
                end => (unreadable, more) = (end.err(), false),
            }
        }
        let queries: Vec<Query> =
            parsed.iter().filter_map(|(_, query)| query.clone().ok()).collect();
        let mut replies = session.ask_all(&queries, options)?.into_iter();
        for (line, query) in parsed {
            match query.and_then(|_| {
                replies.next().expect("a reply for each query").map_err(|it| it.to_string())
            }) {
                Ok(reply) => output::json(&reply)?,
                Err(message) => {
                    output::json(&json!({"error": message, "line": line}))?;
                    first_error.get_or_insert(Error::Format {
                        path: path.to_owned(),
                        line: Some(line),
                        message,
                    });
                }
            }
        }
    }
    unreadable.or(first_error).map_or(Ok(()), Err)
}

pub fn chat(arguments: &Chat, common: &Common) -> Result<()> {
    // A person types far more slowly than the CPU answers.
    let walker = arguments.model.open(common, JobLength::Short)?;
    let mut conversation = Conversation::new(walker.session(), arguments.shown.options());
    let prompting = std::io::stdin().is_terminal();
    if prompting {
        output::note(
            "Name something that the graph knows. /reset forgets the conversation; /quit or Ctrl-D ends it.",
        );
    }
    let mut lines = standard_input();
    loop {
        if prompting {
            // With stderr closed there is nobody to prompt.
            let _ = write!(std::io::stderr(), "> ");
        }
        let line = match lines.read().map(|line| line.map(str::to_owned)) {
            Err(error @ Error::Format { .. }) if lines.has_invalid_utf8() => {
                output::note(error);
                continue;
            }
            line => line?,
        };
        match line.as_deref() {
            None | Some("/quit") => return Ok(()),
            Some("/reset") => conversation.history.clear(),
            Some(text) if text.len() > MAX_UTTERANCE_BYTES => {
                output::note(format_args!("that is over the limit of {MAX_UTTERANCE_BYTES} bytes"));
            }
            Some(text) => match conversation.say(text)? {
                reply if common.json => output::json(&reply)?,
                reply if reply.starts.is_empty() => output::line(NOTHING_LINKED)?,
                reply => print(&reply)?,
            },
        }
    }
}

/// A dialog in which the model says its best answer each time.
pub struct Conversation<'a> {
    session: Session<'a>,
    options: Options,
    history: Vec<String>,
}

impl<'a> Conversation<'a> {
    pub fn new(session: Session<'a>, options: Options) -> Self {
        Self { session, options, history: Vec::new() }
    }

    pub fn say(&mut self, text: &str) -> Result<Reply> {
        let query = Query { history: self.history.clone(), ..Query::new(text) };
        let reply = self.session.ask(&query, self.options)?;
        self.history.push(query.text);
        // In quotes, so that a title such as Up is linked later.
        let answer = reply.answers.first().map(|answer| format!("\"{}\"", answer.entity));
        self.history.extend(answer.filter(|text| text.len() <= MAX_UTTERANCE_BYTES));
        self.history.drain(..self.history.len().saturating_sub(self.session.get_window()));
        Ok(reply)
    }
}

fn standard_input() -> Lines {
    Lines::new("standard input", Box::new(std::io::stdin()))
}

fn print(reply: &Reply) -> Result<()> {
    let width = reply
        .answers
        .iter()
        .map(|answer| answer.entity.chars().count())
        .max()
        .unwrap_or(0)
        .min(MAX_COLUMN_WIDTH);
    for answer in &reply.answers {
        let line = format!("{:6.3}  {:<width$}  {}", answer.score, answer.entity, path(answer));
        output::line(line.trim_end())?;
        answer.attention.iter().try_for_each(print_attention)?;
    }
    Ok(())
}

/// `Emma -written_by-> Jane Austen`.
pub fn path(answer: &Answer) -> String {
    let steps = answer.path.iter().map(|[_, relation, object]| format!(" -{relation}-> {object}"));
    answer.path.first().map(|[start, _, _]| start.clone()).into_iter().chain(steps).collect()
}

fn print_attention(Attention { modalities, words, history, relations }: &Attention) -> Result<()> {
    fn row(label: &str, weights: &[(impl std::fmt::Display, f32)]) -> Result<()> {
        let weights: Vec<String> =
            weights.iter().map(|(name, weight)| format!("{name} {weight:.2}")).collect();
        if weights.is_empty() {
            Ok(())
        } else {
            output::line(format_args!("        {label:<10} {}", weights.join(", ")))
        }
    }
    row("modality", modalities)?;
    row("sentence", words)?;
    row(
        "history",
        &(1..).map(|turn| format!("#{turn}")).zip(history.iter().copied()).collect::<Vec<_>>(),
    )?;
    (1..).zip(relations).try_for_each(|(hop, weights)| row(&format!("hop {hop}"), weights))
}
