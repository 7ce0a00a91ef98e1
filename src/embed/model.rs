//! Trained vectors with their graph, as one file.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::{Embeddings, Settings, train};
use crate::compute::Device;
use crate::graph::Graph;
use crate::store::{Reader, Writer};
use crate::{Error, Result};

const KIND: &str = "embed";

/// Vectors for a graph in which every edge has its reverse, so that they predict both ends of a triple.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    graph: Graph,
    embeddings: Embeddings,
    settings: Settings,
}

impl Model {
    /// Adds the reverse edges that the graph lacks, and trains as [`train`] does.
    pub fn train(
        graph: &Graph,
        settings: &Settings,
        device: &Device,
        progress: &mut dyn FnMut(usize, f32),
    ) -> Result<Self> {
        let graph = graph.with_reverses();
        let embeddings = train(&graph, settings, device, progress)?;
        Self::new(graph, embeddings, settings.clone())
    }

    /// A model from vectors that were trained elsewhere: a finite row for each entity and relation.
    pub fn new(graph: Graph, embeddings: Embeddings, settings: Settings) -> Result<Self> {
        settings.validate()?;
        let Embeddings { entities, relations } = &embeddings;
        for (table, names) in [(entities, graph.entities()), (relations, graph.relations())] {
            let (given, needed) = (table.dim(), (names.len(), settings.dimensions));
            if given != needed || !table.iter().all(|value| value.is_finite()) {
                let message =
                    format!("the graph needs {needed:?} finite values, not these {given:?}");
                return Err(Error::Shape(message));
            }
        }
        Ok(Self { graph, embeddings, settings })
    }

    /// The graph that it was trained on.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Its vectors, by the graph's ids.
    pub fn embeddings(&self) -> &Embeddings {
        &self.embeddings
    }

    /// How it was trained.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Writes a safetensors file, atomically.
    pub fn save(&self, path: &Path) -> Result<()> {
        let Embeddings { entities, relations } = &self.embeddings;
        let tables = [("entities", entities), ("relations", relations)];
        let tables = tables.map(|(name, table)| (name, table.as_standard_layout()));
        let mut writer = Writer::new(KIND);
        self.graph.store(&mut writer, "graph");
        for (name, table) in &tables {
            writer.matrix(name, table);
        }
        writer.json("settings", &self.settings).save(path)
    }

    /// Reads what [`Self::save`] wrote.
    pub fn load(path: &Path) -> Result<Self> {
        let reader = Reader::open(path, KIND)?;
        let embeddings = Embeddings {
            entities: reader.matrix("entities")?,
            relations: reader.matrix("relations")?,
        };
        Self::new(Graph::load(&reader, "graph")?, embeddings, reader.json("settings")?)
            .map_err(|error| reader.damaged(error))
    }

    /// Writes JSON Lines: `{"kind": "entity", "name": "...", "vector": [...]}`, and the same for relations.
    pub fn export(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            kind: &'a str,
            name: &'a str,
            vector: Vec<f32>,
        }
        let tables = [
            ("entity", self.graph.entities(), &self.embeddings.entities),
            ("relation", self.graph.relations(), &self.embeddings.relations),
        ];
        for (kind, names, table) in tables {
            for (name, vector) in names.iter().zip(table.rows()) {
                serde_json::to_writer(&mut *out, &Line { kind, name, vector: vector.to_vec() })?;
                out.write_all(b"\n")?;
            }
        }
        Ok(())
    }
}
