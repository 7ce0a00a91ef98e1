//! Turns annotated dialogs into examples.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::knowledge::Knowledge;
use super::turn::{Start, Turn};
use crate::compute::Device;
use crate::corpus::Dialog;
use crate::graph::{EntityId, Graph};

/// A turn with its gold start, and the path that followed.
#[derive(Clone)]
pub(super) struct Example {
    pub turn: Turn,
    /// Edges of the graph.
    pub path: Vec<u32>,
    /// Its place among the model's domains.
    pub domain: Option<usize>,
    /// It is a question that was made from the names of its relations.
    pub made_up: bool,
}

impl Example {
    pub fn start(&self) -> EntityId {
        self.turn.starts[0].entity
    }

    pub fn end(&self, graph: &Graph) -> EntityId {
        EntityId(graph.edge_targets()[self.path[self.path.len() - 1] as usize])
    }
}

/// The annotated paths that gave no example, counted by cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Skipped(pub BTreeMap<&'static str, usize>);

impl Skipped {
    pub(super) fn add(&mut self, cause: &'static str) {
        *self.0.entry(cause).or_default() += 1;
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let causes: Vec<String> =
            self.0.iter().map(|(cause, count)| format!("{count} {cause}")).collect();
        f.write_str(&causes.join(", "))
    }
}

impl Knowledge {
    /// Each dialog's examples, and the entities that it names.
    pub fn read_dialogs(
        &self,
        dialogs: &[Dialog],
        skipped: &mut Skipped,
        device: &Device,
    ) -> Vec<(Vec<Example>, Vec<u32>)> {
        let results = device.par_map(dialogs, 16, |dialog| {
            let mut skipped = Skipped::default();
            (self.examples(dialog, &mut skipped), skipped)
        });
        for (cause, count) in results.iter().flat_map(|(_, skipped)| &skipped.0) {
            *skipped.0.entry(cause).or_default() += count;
        }
        results.into_iter().map(|(result, _)| result).collect()
    }

    /// A turn's own text is never its input.
    fn examples(&self, dialog: &Dialog, skipped: &mut Skipped) -> (Vec<Example>, Vec<u32>) {
        let (mut examples, mut said) = (Vec::new(), Vec::new());
        let domain = self.findings.domains.iter().position(|it| Some(it) == dialog.domain.as_ref());
        for turn in &dialog.turns {
            for path in &turn.paths {
                match resolve(&self.graph, path) {
                    Err(cause) => skipped.add(cause),
                    Ok(_) if said.is_empty() => skipped.add("with no earlier utterance"),
                    Ok(path) => {
                        let starts = vec![Start::certain(self.graph.edge_source(path[0] as usize))];
                        let turn = Turn { utterances: self.recent(&said).to_vec(), starts };
                        examples.push(Example { turn, path, domain, made_up: false });
                    }
                }
            }
            if !turn.text.trim().is_empty() {
                said.push(Arc::new(self.utterance(&turn.text)));
            }
        }
        let mentions = said.iter().flat_map(|utterance| &utterance.mentions);
        (examples, mentions.filter(|it| !it.nested).map(|it| it.entity.0).collect())
    }
}

fn resolve(graph: &Graph, path: &[[String; 3]]) -> Result<Vec<u32>, &'static str> {
    let entity = |name| graph.find_entity(name).ok_or("with an entity that the graph lacks");
    let (mut edges, mut at) = (Vec::new(), None);
    for [subject, relation, object] in path {
        let (subject, object) = (entity(subject)?, entity(object)?);
        let relation =
            graph.find_relation(relation).ok_or("with a relation that the graph lacks")?;
        if at.replace(object).is_some_and(|at| at != subject) {
            return Err("whose steps do not connect");
        }
        let edge = graph.find_edge(subject, relation, object);
        edges.push(edge.ok_or("with a triple that the graph lacks")? as u32);
    }
    if edges.is_empty() { Err("with no steps") } else { Ok(edges) }
}
