//! Removes blank nodes that have no label, and gives their values to the nodes that refer to them.

use std::collections::{BTreeSet, HashMap};

use super::BLANK;
use crate::Result;
use crate::graph::labels::Labels;
use crate::graph::{GraphBuilder, Names, ReadReport};
use crate::store::{Input, MAX_TEXT_BYTES};

const RDF: &str = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
/// A blank node is copied for each reference, so the work is limited to this multiple of the triples.
const MAX_EXPANSION: usize = 16;
const MIN_STEP_LIMIT: usize = 1 << 20;

/// The predicate from a named node, and the last one below a blank node, if that is not structural.
type PredicatePath = (u32, Option<u32>);

/// Returns the graph without those blank nodes, and the name of each of its relations.
///
/// A list's items are values of the predicate that leads to it. A nested predicate keeps its name
/// if it occurs in one position only, and is otherwise `outer.inner`.
pub(super) fn flatten(
    input: &Input,
    graph: GraphBuilder,
    predicate_names: &[String],
    labels: &Labels,
    report: &mut ReadReport,
) -> Result<(GraphBuilder, Vec<String>)> {
    let GraphBuilder { entities, relations: predicates, triples } = graph;
    let is_blank: Vec<bool> = (entities.iter().zip(labels.find_best(&entities)))
        .map(|(identifier, label)| identifier.starts_with(BLANK) && label.is_none())
        .collect();
    let is_structural: Vec<bool> = (predicates.iter().map(|iri| iri.strip_prefix(RDF)))
        .map(|name| {
            name.is_some_and(|name| {
                matches!(name, "first" | "rest" | "value") || name.starts_with('_')
            })
        })
        .collect();
    let nil = entities.id(&format!("{RDF}nil"));
    let mut children: HashMap<u32, Vec<[u32; 2]>> = HashMap::new();
    for &[subject, predicate, object] in
        triples.iter().filter(|triple| is_blank[triple[0] as usize])
    {
        children.entry(subject).or_default().push([predicate, object]);
    }

    let step_limit = MIN_STEP_LIMIT.max(triples.len() * MAX_EXPANSION);
    let mut step_count = 0;
    // For each blank node, the index of the last triple that led to it, which stops cycles.
    let mut visited_from = vec![usize::MAX; entities.len()];
    let mut edges: Vec<(u32, PredicatePath, u32)> = Vec::new();
    let mut pending = Vec::new();
    for (index, &[subject, outer, object]) in triples.iter().enumerate() {
        if !is_blank[subject as usize] {
            pending.push((None, object));
        }
        while let Some((inner, node)) = pending.pop() {
            step_count += 1;
            if step_count > step_limit {
                let message =
                    format!("its shared blank nodes expand past the limit of {step_limit} triples");
                return Err(input.error(None, message));
            }
            if !is_blank[node as usize] {
                edges.extend((Some(node) != nil).then_some((subject, (outer, inner), node)));
            } else if std::mem::replace(&mut visited_from[node as usize], index) != index {
                pending.extend(children.get(&node).into_iter().flatten().rev().map(
                    |&[predicate, child]| {
                        (
                            if is_structural[predicate as usize] { inner } else { Some(predicate) },
                            child,
                        )
                    },
                ));
            }
        }
    }
    let unreached = children.iter().filter(|(node, _)| visited_from[**node as usize] == usize::MAX);
    report.omit(
        unreached.map(|(_, edges)| edges.len()).sum(),
        "triples of blank nodes that have no label and no referrer",
    );
    let merged_count = visited_from.iter().filter(|&&index| index != usize::MAX).count();
    if merged_count > 0 {
        report.details.push(format!("{merged_count} blank nodes merged into their referrers"));
    }

    let paths: BTreeSet<PredicatePath> = edges.iter().map(|&(_, path, _)| path).collect();
    let get_name = |predicate: u32| &*predicate_names[predicate as usize];
    let path_bytes = |&(outer, inner): &PredicatePath| {
        (get_name(outer).len() + inner.map_or(0, |inner| get_name(inner).len())) as u64
    };
    if paths.iter().map(path_bytes).sum::<u64>() > MAX_TEXT_BYTES {
        return Err(input.too_large());
    }
    let mut position_counts = vec![0; predicates.len()];
    paths.iter().for_each(|&(outer, inner)| position_counts[inner.unwrap_or(outer) as usize] += 1);
    let rdf_type = predicates.id(&format!("{RDF}type"));

    let mut flattened = GraphBuilder::default();
    let mut relation_ids = HashMap::new();
    let mut relations = Names::new();
    for (subject, path, object) in edges {
        let relation = *relation_ids.entry(path).or_insert_with(|| match path {
            (outer, None) => relations.insert(get_name(outer)),
            (_, Some(inner)) if position_counts[inner as usize] == 1 && Some(inner) != rdf_type => {
                relations.insert(get_name(inner))
            }
            (outer, Some(inner)) => {
                relations.insert(&format!("{}.{}", get_name(outer), get_name(inner)))
            }
        });
        let [subject, object] =
            [subject, object].map(|node| flattened.entities.insert(entities.name(node)));
        flattened.triples.push([subject, relation, object]);
    }
    Ok((flattened, relations.iter().map(str::to_owned).collect()))
}
