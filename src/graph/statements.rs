//! The triples of a file, whatever its format.

use super::rdf::{self, Syntax};
use super::{GraphBuilder, Names, ReadOptions, ReadReport, triples};
use crate::Result;
use crate::store::Input;

/// Triples whose nodes may share a name, as two RDF resources may share a label.
pub(crate) struct Statements {
    /// Its entities are the nodes' identifiers.
    pub graph: GraphBuilder,
    /// Each node's name, where that is not its identifier.
    pub(super) labels: Option<Vec<String>>,
    /// Each alias, with its node.
    pub aliases: Vec<(String, u32)>,
}

impl Statements {
    pub fn read(input: &Input, options: &ReadOptions, report: &mut ReadReport) -> Result<Self> {
        let statements = match Syntax::detect(input).or_else(|| Syntax::detect_json_ld(input)) {
            Some(syntax) => rdf::read(input, syntax, options, report)?,
            None => triples::read(input, options, report)?,
        };
        if statements.graph.triples.is_empty() {
            let skipped = if report.is_empty() { String::new() } else { format!("; {report}") };
            let message = format!(
                "holds no triples; each needs a subject, a relation and an object{skipped}"
            );
            return Err(input.error(None, message));
        }
        Ok(statements)
    }

    /// Statements whose nodes are named by their identifiers.
    pub(super) fn from_graph(graph: GraphBuilder) -> Self {
        Self { graph, labels: None, aliases: Vec::new() }
    }

    pub fn is_rdf(input: &Input) -> bool {
        Syntax::detect(input).is_some()
    }

    pub fn name(&self, node: u32) -> &str {
        self.labels
            .as_ref()
            .map_or_else(|| self.graph.entities.name(node), |labels| &labels[node as usize])
    }

    /// Names the nodes by their labels. The second `Paris` becomes `Paris (2)`.
    pub(super) fn with_distinct_names(self) -> GraphBuilder {
        let Some(labels) = self.labels else { return self.graph };
        let (mut entities, mut uses) = (Names::new(), std::collections::HashMap::new());
        for (node, label) in (0..).zip(&labels) {
            let mut id = entities.insert(label);
            while id != node {
                let number = uses.entry(label).and_modify(|uses| *uses += 1).or_insert(2);
                id = entities.insert(&format!("{label} ({number})"));
            }
        }
        GraphBuilder { entities, ..self.graph }
    }
}
