//! `kgdial graph`: shows how a file is read, before any time is spent on training.

use std::path::{Path, PathBuf};

use kgdial::Result;
use kgdial::graph::{Graph, ReadOptions, ReadReport};
use kgdial::ikg::{self, Catalog, Format, GraphOrTable};
use serde_json::json;

use super::{Common, output};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kgdial graph triples.tsv.gz
  kgdial graph films.ttl --list | head
  kgdial graph edges.csv --triple-columns from,kind,to
  kgdial graph restaurants.xlsx")]
pub struct Arguments {
    /// Triples, RDF or a table, compressed or not; - is standard input
    file: PathBuf,
    /// List the triples as they were read; for a table, each entity, attribute and value
    #[arg(long)]
    list: bool,
    /// What a delimited file contains [default: detected from its content]
    #[arg(long)]
    format: Option<Format>,
    /// The table's column of names
    #[arg(long, value_name = "COLUMN")]
    name_column: Option<String>,
    /// What separates values in a table's cell, or "" for nothing
    #[arg(long, value_name = "TEXT")]
    separator: Option<String>,
    #[command(flatten)]
    reading: ReadOptions,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let options = ikg::ReadOptions {
        format: arguments.format,
        name_column: arguments.name_column.clone(),
        separator: arguments.separator.clone(),
        graph: arguments.reading.clone(),
        ..Default::default()
    };
    let (content, report) = GraphOrTable::read(&arguments.file, &options)?;
    print_report(&arguments.file, &report);
    match content {
        GraphOrTable::Graph(graph) => print_graph(&graph, arguments.list, common),
        GraphOrTable::Table(catalog) => print_table(&catalog, arguments.list, common),
    }
}

fn print_graph(graph: &Graph, list: bool, common: &Common) -> Result<()> {
    let (entities, relations) = (graph.entities(), graph.relations());
    if list {
        return graph.triples().try_for_each(|(subject, relation, object)| {
            output::json(&[
                entities.name(subject.0),
                relations.name(relation.0),
                entities.name(object.0),
            ])
        });
    }
    let (entities, relations, triples) = (entities.len(), relations.len(), graph.edge_count());
    if common.json {
        output::json(&json!({"entities": entities, "relations": relations, "triples": triples}))
    } else {
        output::line(format_args!("{entities} entities, {relations} relations, {triples} triples"))
    }
}

fn print_table(catalog: &Catalog, list: bool, common: &Common) -> Result<()> {
    let facts = catalog.list_facts();
    if list {
        return facts.iter().try_for_each(output::json);
    }
    let (entities, attributes, values) =
        (catalog.entity_count(), catalog.attributes().count(), facts.len());
    if common.json {
        output::json(&json!({"entities": entities, "attributes": attributes, "values": values}))
    } else {
        output::line(format_args!("{entities} entities, {attributes} attributes, {values} values"))
    }
}

/// Reads a graph, and prints how it was read.
pub fn read(path: &Path, options: &ReadOptions) -> Result<Graph> {
    Ok(read_with_aliases(path, options)?.0)
}

/// As [`read`], with the aliases that the file defines.
pub fn read_with_aliases(
    path: &Path,
    options: &ReadOptions,
) -> Result<(Graph, Vec<kgdial::walker::Alias>)> {
    let (graph, report) = Graph::read_with(path, options)?;
    print_report(path, &report);
    Ok((graph, report.aliases.into_iter().map(Into::into).collect()))
}

/// Prints a reader's report, and returns its content.
pub fn report_reading<T>(path: &Path, (content, report): (T, ReadReport)) -> T {
    print_report(path, &report);
    content
}

pub fn print_report(path: &Path, report: &ReadReport) {
    output::note(format_args!("{}: {}", path.display(), report.summarize()));
}
