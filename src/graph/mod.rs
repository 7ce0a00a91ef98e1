//! A knowledge graph in compressed sparse rows, and its readers.

mod builder;
mod collector;
pub(crate) mod header;
mod kgtk;
mod labels;
mod layout;
mod lists;
mod names;
mod nearest;
mod options;
mod rdf;
mod report;
mod shape;
mod statements;
mod triples;

use std::ops::Range;
use std::path::Path;

pub(crate) use builder::GraphBuilder;
use collector::Collector;
pub(crate) use lists::Lists;
pub use names::Names;
pub use options::{ReadOptions, TripleColumns};
pub use report::{ReadReport, Skipped};
pub(crate) use shape::{Shape, find_header, is_name_heading};
pub(crate) use statements::Statements;

use crate::Result;
use crate::store::{Input, Reader, Writer};

/// An entity's place in [`Graph::entities`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntityId(pub u32);

/// A relation's place in [`Graph::relations`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelationId(pub u32);

/// Directed, labelled edges. Each entity's edges are distinct and sorted by relation, then target.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    entities: Names,
    relations: Names,
    offsets: Vec<u32>,
    edge_relations: Vec<u32>,
    edge_targets: Vec<u32>,
}

impl Graph {
    /// Builds a graph from subjects, relations and objects. Ids follow the order of first appearance.
    pub fn from_triples<'a>(triples: impl IntoIterator<Item = [&'a str; 3]>) -> Self {
        let mut collector = Collector::default();
        triples.into_iter().for_each(|triple| collector.add(triple));
        collector.finish().build()
    }

    /// Reads triples or RDF from a file, or from standard input for `-`. `docs/formats.md` has the details.
    pub fn read(path: impl AsRef<Path>) -> Result<(Self, ReadReport)> {
        Self::read_with(path, &ReadOptions::default())
    }

    /// As [`read`](Self::read), with `options`.
    pub fn read_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<(Self, ReadReport)> {
        Self::from_input_with(&Input::read_sheet(path.as_ref(), options.sheet.as_deref())?, options)
    }

    /// Reads delimited triples from memory.
    pub fn parse(text: &str) -> Result<(Self, ReadReport)> {
        Self::from_input(&Input::from_text("triples.tsv", text))
    }

    /// Reads text in the format that its name's extension tells.
    pub fn from_input(input: &Input) -> Result<(Self, ReadReport)> {
        Self::from_input_with(input, &ReadOptions::default())
    }

    /// As [`from_input`](Self::from_input), with `options`.
    pub fn from_input_with(input: &Input, options: &ReadOptions) -> Result<(Self, ReadReport)> {
        if options.triple_columns.is_none() && Shape::detect(input) == Shape::NamedTable {
            let message = "the first row may be a table's header or a triple; to read it as a triple, give --triple-columns 1,2,3, and to skip it, give its headings there";
            return Err(input.error(None, message));
        }
        Self::from_triples_input(input, options)
    }

    /// Reads an input that is known to contain triples.
    pub(crate) fn from_triples_input(
        input: &Input,
        options: &ReadOptions,
    ) -> Result<(Self, ReadReport)> {
        let mut report = ReadReport::default();
        let mut statements = Statements::read(input, options, &mut report)?;
        let aliases = std::mem::take(&mut statements.aliases);
        let builder = statements.with_distinct_names();
        let name_entity = |(alias, node)| (alias, builder.entities.name(node).to_owned());
        report.aliases = aliases.into_iter().map(name_entity).collect();
        let listed = builder.triples.len();
        let graph = builder.build();
        report.duplicates = listed - graph.edge_count();
        Ok((graph, report))
    }

    /// The entities' names.
    pub fn entities(&self) -> &Names {
        &self.entities
    }

    /// The relations' names.
    pub fn relations(&self) -> &Names {
        &self.relations
    }

    /// The number of edges.
    pub fn edge_count(&self) -> usize {
        self.edge_targets.len()
    }

    /// Where each entity's edges start, and then where the last one's end.
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    /// Each edge's relation.
    pub fn edge_relations(&self) -> &[u32] {
        &self.edge_relations
    }

    /// Each edge's target.
    pub fn edge_targets(&self) -> &[u32] {
        &self.edge_targets
    }

    /// The edges that leave an entity.
    pub fn edges(&self, source: EntityId) -> Range<usize> {
        self.offsets[source.0 as usize] as usize..self.offsets[source.0 as usize + 1] as usize
    }

    /// The entity that an edge leaves.
    pub fn edge_source(&self, edge: usize) -> EntityId {
        EntityId(self.offsets.partition_point(|&start| start as usize <= edge) as u32 - 1)
    }

    /// Every edge, in order.
    pub fn triples(&self) -> impl Iterator<Item = (EntityId, RelationId, EntityId)> {
        (0..self.entities.len() as u32).map(EntityId).flat_map(move |source| {
            let triple = move |edge| {
                (source, RelationId(self.edge_relations[edge]), EntityId(self.edge_targets[edge]))
            };
            self.edges(source).map(triple)
        })
    }

    /// The index of an edge, if the graph has it.
    pub fn find_edge(
        &self,
        source: EntityId,
        relation: RelationId,
        target: EntityId,
    ) -> Option<usize> {
        let edges = self.edges(source);
        let relations = &self.edge_relations[edges.clone()];
        let start = edges.start + relations.partition_point(|&other| other < relation.0);
        let end = edges.start + relations.partition_point(|&other| other <= relation.0);
        self.edge_targets[start..end].binary_search(&target.0).ok().map(|index| start + index)
    }

    /// The entity that a user means by `name`, as [`Names::find`] matches it, or an error with the nearest names.
    pub fn entity(&self, name: &str) -> Result<EntityId> {
        self.entities.require("entity", name).map(EntityId)
    }

    /// As [`entity`](Self::entity), without the search for near names.
    pub fn find_entity(&self, name: &str) -> Option<EntityId> {
        self.entities.find(name).map(EntityId)
    }

    /// The relation that a user means by `name`, as [`Names::find`] matches it.
    pub fn find_relation(&self, name: &str) -> Option<RelationId> {
        self.relations.find(name).map(RelationId)
    }

    /// The graph in which every edge `r` has its reverse `~r`, and the other way round. Existing ids are kept.
    pub fn with_reverses(&self) -> Self {
        let mut relations = self.relations.clone();
        let twins: Vec<u32> =
            self.relations.iter().map(|name| relations.insert(&reverse_name(name))).collect();
        let mut triples = Vec::with_capacity(2 * self.edge_count());
        for (EntityId(source), RelationId(relation), EntityId(target)) in self.triples() {
            triples
                .extend([[source, relation, target], [target, twins[relation as usize], source]]);
        }
        GraphBuilder { entities: self.entities.clone(), relations, triples }.build()
    }

    /// Adds the graph to a model file, as tensors whose names start with `prefix`.
    pub fn store<'a>(&'a self, writer: &mut Writer<'a>, prefix: &str) {
        self.entities.store(writer, &format!("{prefix}.entities"));
        self.relations.store(writer, &format!("{prefix}.relations"));
        writer
            .tensor(&format!("{prefix}.offsets"), &[self.offsets.len()], &self.offsets)
            .tensor(&format!("{prefix}.edge_relations"), &[self.edge_count()], &self.edge_relations)
            .tensor(&format!("{prefix}.edge_targets"), &[self.edge_count()], &self.edge_targets);
    }

    /// Reads what [`store`](Self::store) wrote, and checks every index in it.
    pub fn load(reader: &Reader, prefix: &str) -> Result<Self> {
        let indices =
            |name| reader.tensor::<u32>(&format!("{prefix}.{name}")).map(|(_, values)| values);
        let graph = Self {
            entities: Names::load(reader, &format!("{prefix}.entities"))?,
            relations: Names::load(reader, &format!("{prefix}.relations"))?,
            offsets: indices("offsets")?,
            edge_relations: indices("edge_relations")?,
            edge_targets: indices("edge_targets")?,
        };
        if graph.is_consistent() {
            Ok(graph)
        } else {
            Err(reader.damaged(format!("the edges of {prefix} do not fit")))
        }
    }

    fn is_consistent(&self) -> bool {
        let key = |edge: usize| (self.edge_relations[edge], self.edge_targets[edge]);
        let is_sorted = |source| self.edges(EntityId(source)).map(key).is_sorted_by(|a, b| a < b);
        self.offsets.len() == self.entities.len() + 1
            && self.edge_relations.len() == self.edge_count()
            && is_ascending_to(&self.offsets, self.edge_count())
            && self
                .edge_relations
                .iter()
                .all(|&relation| (relation as usize) < self.relations.len())
            && self.edge_targets.iter().all(|&target| (target as usize) < self.entities.len())
            && (0..self.entities.len() as u32).all(is_sorted)
    }
}

/// The name of the relation that runs the other way: `~r` for `r`, and `r` for `~r`.
pub fn reverse_name(relation: &str) -> String {
    if is_reverse(relation) { relation[1..].to_owned() } else { format!("~{relation}") }
}

/// Whether a relation is the reverse of another, as `~r` is of `r`.
pub fn is_reverse(relation: &str) -> bool {
    relation.bytes().take_while(|&byte| byte == b'~').count() % 2 == 1
}

/// Whether `offsets` run from 0 to `end` without going back.
pub(crate) fn is_ascending_to(offsets: &[u32], end: usize) -> bool {
    offsets.first() == Some(&0)
        && offsets.last().is_some_and(|&last| last as usize == end)
        && offsets.is_sorted()
}
