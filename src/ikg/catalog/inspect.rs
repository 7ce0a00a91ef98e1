//! Reads a file whose use is not known, to show its content.

use std::path::Path;

use super::{Catalog, Format, ReadOptions};
use crate::Result;
use crate::graph::{Graph, ReadReport, Shape};
use crate::store::Input;

/// The content of a file of triples or of a table.
#[derive(Debug)]
pub enum GraphOrTable {
    /// Triples or RDF, as [`Graph::read`] reads them.
    Graph(Box<Graph>),
    /// A table, as [`Catalog::read`] reads it.
    Table(Box<Catalog>),
}

impl GraphOrTable {
    /// Reads a file as a table if `options` say so or it cannot be triples, and otherwise as a graph.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<(Self, ReadReport)> {
        let input = Input::read_sheet(path.as_ref(), options.graph.sheet.as_deref())?;
        let read_table = || {
            Catalog::from_input(&input, options)
                .map(|(catalog, report)| (Self::Table(catalog.into()), report))
        };
        let format = options.get_explicit_format()?;
        if format == Some(Format::Table) {
            return read_table();
        }
        let detect_shape = || if format.is_some() { Shape::Triples } else { Shape::detect(&input) };
        let graph = match format {
            Some(_) => Graph::from_triples_input(&input, &options.graph),
            None => Graph::from_input_with(&input, &options.graph),
        };
        match (graph, detect_shape()) {
            (Ok((graph, mut report)), shape) => {
                if matches!(shape, Shape::ProbableTable | Shape::Ambiguous) {
                    report.details.push("it may be a table, which --format table shows".to_owned());
                }
                Ok((Self::Graph(graph.into()), report))
            }
            (Err(_), Shape::NamedTable) => read_table(),
            (Err(error), Shape::Table) => read_table().map_err(|table_error| {
                if input.is_json() {
                    table_error
                } else {
                    input.error(
                        None,
                        format!("neither triples ({error}) nor a table ({table_error})"),
                    )
                }
            }),
            (Err(error), _) => Err(error),
        }
    }
}
