//! KGTK's edge files, in which labels and aliases are edges to quoted strings.

use std::borrow::Cow;

use super::labels::{LITERAL, Labels};
use super::{Collector, GraphBuilder, ReadReport, Statements};
use crate::text::normalize_name;

pub(super) fn add_edge(triple: [&str; 3], graph: &mut Collector, labels: &mut Labels) {
    let [subject, relation, object] = triple;
    match (relation, parse_string(object)) {
        (_, None) => graph.add(triple),
        ("label", Some((text, language))) => {
            labels.add_label(subject.to_owned(), &text, language, 0)
        }
        ("alias", Some((text, language))) => labels.add_alias(subject.to_owned(), &text, language),
        (_, Some((text, _))) => {
            graph.add([subject, relation, &[LITERAL, &normalize_name(&text)].concat()])
        }
    }
}

pub(super) fn apply_labels(
    graph: GraphBuilder,
    labels: &Labels,
    report: &mut ReadReport,
) -> Statements {
    let get_name = |identifier: &str| normalize_name(identifier).into_owned();
    let relation_names = labels.get_names(&graph.relations, get_name);
    labels.apply(graph.rename_relations(&relation_names), get_name, report)
}

/// The text and the language of `'text'@en` or `"text"`.
fn parse_string(field: &str) -> Option<(Cow<'_, str>, Option<&str>)> {
    let (text, language) = match field.strip_prefix('\'') {
        Some(rest) => rest.rsplit_once("'@").map(|(text, language)| (text, Some(language)))?,
        None => (field.strip_prefix('"')?.strip_suffix('"')?, None),
    };
    let text: Cow<str> = match text.contains('\\') {
        true => text.replace("\\'", "'").replace("\\\"", "\"").replace("\\|", "|").into(),
        false => text.into(),
    };
    (!text.trim().is_empty()).then_some((text, language))
}
