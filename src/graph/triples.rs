//! Delimited triples, with or without a header.

use serde::de::IgnoredAny;

use super::labels::Labels;
use super::layout::{COLUMNS_OPTION, Layout};
use super::{Collector, GraphBuilder, ReadOptions, ReadReport, Statements, kgtk};
use crate::Result;
use crate::store::{Input, Rows, without_margin};

pub(super) fn read(
    input: &Input,
    options: &ReadOptions,
    report: &mut ReadReport,
) -> Result<Statements> {
    if is_json(input) {
        let mend = "put a subject, a relation and an object on each line, with tabs between";
        return Err(input.error(None, format!("triples are not read from JSON; {mend}")));
    }
    let (rows, layout) = match &options.triple_columns {
        Some(columns) => {
            let rows = Rows::new(input).or_space_separated();
            (rows, Layout::select(&rows.sample(), columns))
        }
        None => {
            let rows = Rows::new(input);
            (rows, Layout::detect(&rows.sample()))
        }
    };
    let layout = layout.map_err(|message| input.error(None, message))?;
    report.details.extend([format!("triples in {}", rows.describe()), layout.describe()]);
    let Layout { columns, constant_relation, width, header, mut title_count, is_kgtk } = layout;
    let last_column = columns.into_iter().fold(0, usize::max);

    let mut graph = Collector::default();
    let mut labels = Labels::default();
    rows.for_each_with_comments(|line, fields, is_comment| {
        let filled = without_margin(fields).len();
        if title_count > 0 {
            title_count -= 1;
            report.skip("a title", line);
        } else if header.as_ref().is_some_and(|header| header == fields) {
            // Files that were joined repeat it.
            report.skip("the header", line);
        } else if is_comment || (filled == 1 && fields.len() < 3 && fields[0].starts_with('#')) {
            report.skip("a comment", line);
        } else if filled > width || last_column >= fields.len() {
            if !options.skip_bad_lines {
                return Err(input.error(line, wrong_width(fields, width)));
            }
            report.skip("a wrong number of fields", line);
        } else {
            let mut triple = columns.map(|column| fields[column]);
            if let Some(relation) = &constant_relation {
                triple[1] = relation;
            }
            if triple.contains(&"") {
                report.skip("an empty field", line)
            } else if is_kgtk {
                kgtk::add_edge(triple, &mut graph, &mut labels)
            } else {
                graph.add(triple)
            }
        }
        Ok(())
    })?;
    let graph = graph.finish();
    if is_kgtk {
        return Ok(kgtk::apply_labels(graph, &labels, report));
    }
    if header.is_none()
        && options.triple_columns.is_none()
        && let Some((order, positions)) = detect_other_order(&graph)
    {
        return Err(input.error(None, format!(
            "the second column looks like entities, not relations; give --triple-columns {positions} if the order is {order}, or 1,2,3 if it is head, relation, tail, or add a header, such as {order}"
        )));
    }
    Ok(Statements::from_graph(graph.normalize_names()))
}

/// JSON has commas and quotes enough to pass for CSV.
fn is_json(input: &Input) -> bool {
    let first_line = input.text().trim_start().lines().next().unwrap_or_default();
    let list = serde_json::from_str::<Vec<IgnoredAny>>(first_line);
    input.is_json() || list.is_ok_and(|list| list.len() > 1)
}

/// The probable column order and its positions, if the second column does not contain the relations.
/// Many benchmarks are published as head, tail and relation, with no header.
fn detect_other_order(graph: &GraphBuilder) -> Option<(&'static str, &'static str)> {
    let GraphBuilder { entities, relations, triples } = graph;
    let count_distinct = |column: usize| {
        let mut is_used = vec![false; entities.len()];
        triples.iter().for_each(|triple| is_used[triple[column] as usize] = true);
        is_used.into_iter().filter(|&is_used| is_used).count()
    };
    let relation_count = relations.len();
    let entity_count = relations.iter().filter(|name| entities.id(name).is_some()).count();
    let are_entities = relation_count >= 3 && entity_count * 2 > relation_count;
    let seldom_repeat = relation_count >= 8 && relation_count * 2 > triples.len();
    let max_object_count = match relation_count {
        _ if are_entities => relation_count,
        _ if seldom_repeat && count_distinct(0) >= 3 => relation_count / 3,
        101.. => relation_count.div_ceil(5),
        _ => return None,
    };
    if count_distinct(2) < max_object_count {
        Some(("head, tail, relation", "1,3,2"))
    } else {
        (are_entities && count_distinct(0) * 2 < relation_count)
            .then_some(("relation, head, tail", "2,1,3"))
    }
}

fn wrong_width(fields: &[&str], width: usize) -> String {
    let hint = if fields[0].starts_with(['<', '@']) && fields[fields.len() - 1].ends_with('.') {
        "RDF is read from a file whose name ends in .nt or .ttl".to_owned()
    } else if fields.len() == width + 1
        && (fields[0].is_empty() || fields[0].parse::<u64>().is_ok())
    {
        format!(
            "if the first is a data frame's index column, give --triple-columns 2,3,4, and otherwise {COLUMNS_OPTION}"
        )
    } else if fields.len() > width {
        format!(
            "quote a name that contains the delimiter, or select the columns with {COLUMNS_OPTION}"
        )
    } else {
        format!(
            "put a tab between the subject, the relation and the object, or give {COLUMNS_OPTION}, which also splits at spaces"
        )
    };
    format!("expected {width} fields and found {}; {hint}", fields.len())
}
