//! RDF, with labels as names.

mod blank_nodes;
mod naming;
mod parser;
mod syntax;

use std::collections::HashMap;

use oxrdf::{NamedOrBlankNode, Term, Triple};
pub(super) use syntax::Syntax;

use super::labels::{LITERAL, Labels};
use super::{Collector, ReadOptions, ReadReport, Statements};
use crate::Result;
use crate::store::{Input, MAX_TEXT_BYTES};
use crate::text::normalize_name;

/// The predicates that name their subject, the most preferred first.
const LABELS: [&str; 5] = [
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://www.w3.org/2004/02/skos/core#prefLabel",
    "http://schema.org/name",
    "https://schema.org/name",
    "http://xmlns.com/foaf/0.1/name",
];
const ALIAS: &str = "http://www.w3.org/2004/02/skos/core#altLabel";
/// The namespace of the metadata in Wikidata's dumps.
const WIKIBASE: &str = "http://wikiba.se/ontology#";

/// Starts the identifier of a blank node, as it can start no IRI.
const BLANK: &str = "_:";
/// A prefix or a subject is written once and used many times, so a small file could stand for any amount of text.
const MAX_IRI_BYTES: usize = 64 << 10;

pub(super) fn read(
    input: &Input,
    syntax: Syntax,
    options: &ReadOptions,
    report: &mut ReadReport,
) -> Result<Statements> {
    if options.triple_columns.is_some() {
        return Err(input.error(None, format!("--triple-columns does not apply to {syntax}")));
    }
    report.details.push(input.describe(syntax));
    let mut content = Content::default();
    parser::parse(input, syntax, options.skip_bad_lines, report, &mut |triple| {
        content.add(input, triple)
    })?;
    let Content {
        graph,
        labels,
        properties,
        has_blank_nodes,
        triple_term_count,
        metadata_count,
        ..
    } = content;
    report.omit(triple_term_count, "triples whose object is a triple term");
    report.omit(metadata_count, "triples of Wikibase metadata");

    let mut graph = graph.finish();
    let mut relation_names = naming::name_predicates(&graph.relations, &labels, &properties);
    if has_blank_nodes {
        (graph, relation_names) =
            blank_nodes::flatten(input, graph, &relation_names, &labels, report)?;
    }
    let graph = graph.rename_relations(&relation_names);
    let long_names = naming::find_names_with_slashes(&graph.entities);
    let get_name = |iri: &str| {
        naming::decode(
            long_names.get(iri).map_or_else(|| naming::get_local_name(iri), |&start| &iri[start..]),
        )
    };
    Ok(labels.apply(graph, get_name, report))
}

/// The parsed triples, sorted into edges, labels and metadata.
#[derive(Default)]
struct Content {
    graph: Collector,
    labels: Labels,
    /// For each Wikidata predicate, the property entity that has its label.
    properties: HashMap<String, String>,
    property_byte_count: usize,
    has_blank_nodes: bool,
    triple_term_count: usize,
    metadata_count: usize,
    /// A buffer for the identifier of a literal.
    literal: String,
}

impl Content {
    fn add(&mut self, input: &Input, Triple { subject, predicate, object }: Triple) -> Result<()> {
        self.has_blank_nodes |= subject.is_blank_node() || object.is_blank_node();
        let (subject, predicate) = (identifier(subject), predicate.as_str());
        let object_iri = if let Term::NamedNode(iri) = &object { iri.as_str() } else { "" };
        if [&subject, predicate, object_iri].iter().any(|iri| iri.len() > MAX_IRI_BYTES) {
            let limit = MAX_IRI_BYTES >> 10;
            return Err(input.error(None, format!("an IRI is over the limit of {limit} KiB")));
        }
        if (self.graph.bytes() + self.labels.byte_count() + self.property_byte_count) as u64
            > MAX_TEXT_BYTES
        {
            return Err(input.too_large());
        }
        if let Some(local_name) = predicate.strip_prefix(WIKIBASE) {
            if local_name == "directClaim" {
                self.property_byte_count += object_iri.len() + subject.len();
                self.properties.insert(object_iri.to_owned(), subject);
            } else {
                self.metadata_count += 1;
            }
            return Ok(());
        }
        match object {
            Term::Literal(text) if text.value().trim().is_empty() => {}
            Term::Literal(text) => match LABELS.iter().position(|&label| label == predicate) {
                Some(rank) => self.labels.add_label(subject, text.value(), text.language(), rank),
                None if predicate == ALIAS => {
                    self.labels.add_alias(subject, text.value(), text.language())
                }
                None => {
                    self.literal.clear();
                    self.literal.extend([LITERAL, &normalize_name(text.value().trim())]);
                    self.graph.add([&subject, predicate, &self.literal]);
                }
            },
            Term::NamedNode(iri) => self.graph.add([&subject, predicate, iri.as_str()]),
            Term::BlankNode(node) => {
                self.graph.add([&subject, predicate, &identifier(node.into())])
            }
            Term::Triple(_) => self.triple_term_count += 1,
        }
        Ok(())
    }
}

fn identifier(resource: NamedOrBlankNode) -> String {
    match resource {
        NamedOrBlankNode::NamedNode(iri) => iri.into_string(),
        NamedOrBlankNode::BlankNode(node) => [BLANK, node.as_str()].concat(),
    }
}
