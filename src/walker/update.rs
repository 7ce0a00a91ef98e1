//! Changes a trained Walker. It moves to another graph by the names that the two share.

use ndarray::{Array2, ArrayViewMut1, Axis};

use super::knowledge::{Knowledge, linker};
use super::network::{ENTITIES, RELATIONS, TRAINED_RELATIONS, Values};
use super::settings::within;
use super::usage::{Usage, Used};
use super::{Alias, MAX_TOP, Walker};
use crate::compute::NONE;
use crate::graph::{EntityId, Graph, RelationId};
use crate::{Error, Result};

impl Walker {
    /// The same model on an updated graph, with no training.
    ///
    /// A new entity gets the vector that its neighbours imply, and a new relation the one that its
    /// edges imply. Counts and aliases carry over wherever their edges and entities still exist.
    pub fn with_graph(&self, graph: &Graph) -> Result<Self> {
        let (knowledge, values) = self.moved_to(graph)?;
        Self::assemble(knowledge, values, None, &self.device)
    }

    /// Sets how many prefixes a search extends at each hop. A narrower beam is faster.
    pub fn set_beam(&mut self, beam: usize) -> Result<()> {
        within("the beam", beam, 1, MAX_TOP)?;
        self.knowledge.settings.beam = beam;
        Ok(())
    }

    /// Teaches the linker more names.
    pub fn add_aliases(&mut self, aliases: &[Alias]) -> Result<()> {
        let knowledge = &mut self.knowledge;
        let all = with_aliases(knowledge.findings.aliases.clone(), aliases);
        knowledge.linker = linker(&knowledge.graph, &all)?;
        knowledge.findings.aliases = all;
        knowledge.rank_ambiguous_names(Some(&self.counts));
        Ok(())
    }

    pub(super) fn moved_to(&self, graph: &Graph) -> Result<(Knowledge, Values)> {
        let old = &self.knowledge;
        let mut findings = old.findings.clone();
        findings.aliases.retain(|alias| graph.find_entity(&alias.entity).is_some());
        let mut new = Knowledge::new(old.settings.clone(), findings, graph, &self.device)?;
        let entities: Vec<Option<u32>> =
            old.graph.entities().iter().map(|it| new.graph.entities().id(it)).collect();
        let relations: Vec<Option<u32>> =
            old.graph.relations().iter().map(|it| new.graph.relations().id(it)).collect();
        if entities.iter().all(Option::is_none) {
            return Err(Error::Invalid(
                "the graph shares no entity with the model's; train a new model".into(),
            ));
        }

        new.vocabulary = old.vocabulary.clone();
        new.trained_dialogs = old.trained_dialogs.clone();
        new.usage = moved_usage(old, &new.graph, &entities, &relations);
        for answer in &mut new.findings.answers {
            *answer = entities.get(*answer as usize).copied().flatten().unwrap_or(NONE);
        }
        let mut values = self.values()?;
        move_vectors(&mut values, &new.graph, &entities, &relations);
        Ok((new, values))
    }
}

pub(super) fn with_aliases(mut known: Vec<Alias>, more: &[Alias]) -> Vec<Alias> {
    known.extend_from_slice(more);
    known.sort_by(|a, b| (&a.alias, &a.entity).cmp(&(&b.alias, &b.entity)));
    known.dedup();
    known
}

fn moved_usage(
    old: &Knowledge,
    graph: &Graph,
    entities: &[Option<u32>],
    relations: &[Option<u32>],
) -> Usage {
    let entity = |id: u32| entities[id as usize].map(EntityId);
    let edge = |&edge: &u32| {
        let (source, edge) = (old.graph.edge_source(edge as usize), edge as usize);
        let relation = relations[old.graph.edge_relations()[edge] as usize].map(RelationId)?;
        graph
            .find_edge(entity(source.0)?, relation, entity(old.graph.edge_targets()[edge])?)
            .map(|it| it as u32)
    };
    let mut usage = Usage::default();
    for (dialog, mentions) in old.usage.mentions.iter().enumerate() {
        let paths = old
            .usage
            .paths_of(dialog)
            .filter_map(|path| path.iter().map(edge).collect::<Option<Vec<u32>>>());
        let mentions = mentions.iter().filter_map(|&id| entities[id as usize]);
        usage.push(Used::new(paths.collect(), mentions.collect()));
    }
    usage
}

/// Gives every table with a row or column for each entity or relation those of the new graph.
fn move_vectors(
    values: &mut Values,
    graph: &Graph,
    entities: &[Option<u32>],
    relations: &[Option<u32>],
) {
    let Some(old) = values.get_mut(ENTITIES) else { return };
    let mut vectors = Array2::zeros((graph.entities().len(), old.ncols()));
    copy_rows(old, &mut vectors, entities);
    let mut known = vec![false; vectors.nrows()];
    entities.iter().flatten().for_each(|&entity| known[entity as usize] = true);
    place_new_entities(graph, &mut vectors, &mut known);
    let mut implied = translations(graph, &vectors, &known);
    implied.rows_mut().into_iter().for_each(normalize);
    *old = vectors;

    let relations = [relations, &[Some(graph.relations().len() as u32)]].concat();
    for (name, old) in values {
        if [RELATIONS, TRAINED_RELATIONS].contains(&name.as_str()) {
            let mut moved = implied.clone();
            copy_rows(old, &mut moved, &relations);
            *old = moved;
        } else if name.starts_with(super::network::RELATION_ATTENTION) {
            // A new relation is attended like the average one.
            let by_relation = old.t().to_owned();
            let mean = by_relation.sum_axis(Axis(0)) / by_relation.nrows() as f32;
            let mut moved =
                Array2::from_shape_fn((implied.nrows(), mean.len()), |(_, col)| mean[col]);
            copy_rows(&by_relation, &mut moved, &relations);
            *old = moved.t().to_owned();
        }
    }
}

fn copy_rows(from: &Array2<f32>, to: &mut Array2<f32>, places: &[Option<u32>]) {
    for (row, place) in from.rows().into_iter().zip(places) {
        if let Some(place) = place {
            to.row_mut(*place as usize).assign(&row);
        }
    }
}

/// For each relation and STOP, the mean step from subject to object among the known entities.
fn translations(graph: &Graph, vectors: &Array2<f32>, known: &[bool]) -> Array2<f32> {
    let mut sums = Array2::zeros((graph.relations().len() + 1, vectors.ncols()));
    let mut edges = vec![0.0_f32; sums.nrows()];
    for (subject, relation, object) in graph.triples() {
        let (subject, relation, object) =
            (subject.0 as usize, relation.0 as usize, object.0 as usize);
        if known[subject] && known[object] {
            sums.row_mut(relation).scaled_add(1.0, &vectors.row(object));
            sums.row_mut(relation).scaled_add(-1.0, &vectors.row(subject));
            edges[relation] += 1.0;
        }
    }
    sums.rows_mut().into_iter().zip(edges).for_each(|(mut sum, edges)| sum /= edges.max(1.0));
    sums
}

/// Works outwards from the known entities. One that no path joins to them keeps a vector of zeros.
fn place_new_entities(graph: &Graph, vectors: &mut Array2<f32>, known: &mut [bool]) {
    let steps = translations(graph, vectors, known);
    let neighbours = |entity: usize| {
        graph.edges(EntityId(entity as u32)).map(|edge| (edge, graph.edge_targets()[edge] as usize))
    };
    let mut ring: Vec<usize> = (0..known.len()).filter(|&entity| known[entity]).collect();
    while !ring.is_empty() {
        ring = ring
            .into_iter()
            .flat_map(neighbours)
            .map(|(_, it)| it)
            .filter(|&it| !known[it])
            .collect();
        ring.sort_unstable();
        ring.dedup();
        for &entity in &ring {
            let mut sum = vectors.row(entity).to_owned();
            for (edge, neighbour) in neighbours(entity).filter(|&(_, it)| known[it]) {
                sum += &vectors.row(neighbour);
                sum -= &steps.row(graph.edge_relations()[edge] as usize);
            }
            normalize(sum.view_mut());
            vectors.row_mut(entity).assign(&sum);
        }
        ring.iter().for_each(|&entity| known[entity] = true);
    }
}

/// Scales to unit length, and rounds to `bf16`. Recall is the same with so few bits, and a search over
/// such vectors reads half the bytes.
pub(super) fn normalize(mut vector: ArrayViewMut1<'_, f32>) {
    let length = vector.dot(&vector).sqrt().max(f32::MIN_POSITIVE);
    vector.mapv_inplace(|value| half::bf16::from_f32(value / length).to_f32());
}
