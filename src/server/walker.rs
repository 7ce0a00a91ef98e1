//! `POST /v1/walker/ask`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::body::{Json, at_most, check_top};
use super::pool::{Model, Outcome};
use super::problem::Problem;
use crate::walker::{MAX_ENTITIES, MAX_UTTERANCE_BYTES, Options, Query, Session, Walker};
use crate::{Error, Result};

const MAX_HISTORY: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Ask {
    text: Option<String>,
    history: Option<Vec<String>>,
    entities: Option<Vec<String>>,
    top: Option<usize>,
    attention: Option<bool>,
}

impl Ask {
    pub fn check(self) -> Result<(Query, Options), Problem> {
        let text = self.text.ok_or_else(|| Problem::field("text", "is required"))?;
        let [history, entities] = [self.history, self.entities].map(Option::unwrap_or_default);
        let top = self.top.unwrap_or(Options::default().top);
        check_top(top)?;
        at_most("text", text.len(), MAX_UTTERANCE_BYTES, "bytes")?;
        at_most("entities", entities.len(), MAX_ENTITIES, "names")?;
        at_most("history", history.len(), MAX_HISTORY, "utterances")?;
        for (at, text) in history.iter().enumerate() {
            at_most(format_args!("history[{at}]"), text.len(), MAX_UTTERANCE_BYTES, "bytes")?;
        }
        let options = Options { top, attention: self.attention.unwrap_or_default() };
        Ok((Query { text, history, entities }, options))
    }
}

impl Model for Walker {
    const NAME: &'static str = "walker";
    type Request = (Query, Options);
    type Handle<'a> = Session<'a>;

    fn handle(&self) -> Session<'_> {
        self.session()
    }

    fn warm_up(session: &mut Session<'_>) -> Result<()> {
        session.warm_up(Options::default())
    }

    fn can_batch(first: &Self::Request, other: &Self::Request) -> bool {
        first.1 == other.1
    }

    fn answer(&self, session: &mut Session<'_>, batch: &[&Self::Request]) -> Result<Vec<Outcome>> {
        let queries: Vec<Query> = batch.iter().map(|(query, _)| query.clone()).collect();
        let outcome = |reply| match reply {
            Ok(reply) => Ok(Ok(Json::of(&reply))),
            Err(unknown @ Error::Unknown { .. }) => Ok(Err(Problem::field("entities", unknown))),
            Err(fault) => Err(fault),
        };
        session.ask_all(&queries, batch[0].1)?.into_iter().map(outcome).collect()
    }
}

/// With no `examples`, they are made from the graph's first names.
pub(super) fn describe(walker: &Walker, mut examples: Vec<String>) -> Value {
    let (graph, settings) = (walker.graph(), walker.settings());
    if examples.is_empty() {
        let names = graph.entities().iter().take(3);
        examples.extend(names.map(|name| format!("Tell me about \"{name}\".")));
    }
    json!({
        "entities": graph.entities().len(),
        "edges": graph.edge_count(),
        "window": settings.window,
        "examples": examples,
    })
}
