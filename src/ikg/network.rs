//! The random field of a catalog: a node for each entity and each value, and an edge where one has the other.

use std::ops::Range;

use serde::Serialize;

use super::catalog::{AttributeId, ValueId};
use super::coupling::{LINKED_SHARE, WeightedGraph};
use super::{Catalog, Coupling, Slot, State};
use crate::Result;
use crate::compute::{Convergence, FieldGraph, MAX_SWEEPS};
use crate::graph::EntityId;

/// Keeps the field of sure evidence finite.
const SUREST: f64 = 0.999;
const TOLERANCE: f32 = 1e-5;
/// The sweeps that carry evidence to an entity through three others.
const LINKED_SWEEPS: usize = 4;

/// The field that evidence puts on its node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Strength {
    /// atanh(0.999 × confidence), whatever the coupling
    #[default]
    Confidence,
    /// J × confidence: a clamped node on an ordinary edge
    Paper,
}

/// How a catalog becomes a random field.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// How strongly an edge ties its ends.
    pub coupling: Coupling,
    /// How strongly evidence pulls on its node.
    pub strength: Strength,
    /// Rank only the entities with this value, such as `type=Restaurant`. The others still carry evidence.
    pub entity_type: Option<Slot>,
}

/// The size and coupling of a random field.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct NetworkSummary {
    /// Entities and values.
    pub nodes: usize,
    /// Undirected edges.
    pub edges: usize,
    /// λ, the largest eigenvalue of the adjacency matrix.
    pub eigenvalue: f64,
    /// The paper's P, which is exp(2·J).
    pub potential: f64,
    /// J·λ. Below 1 there is one fixed point.
    pub rho: f64,
}

pub(super) struct Network {
    /// Its original numbers are the entities, then the values that are not names.
    pub graph: FieldGraph,
    /// The values come first among the nodes.
    pub value_count: usize,
    /// The nodes of the entities to rank.
    pub candidates: Range<usize>,
    /// For each label, its share of the coupling. With several, the label is the attribute, and 0 is for links.
    pub shares: Vec<f64>,
    pub coupling: f64,
    pub convergence: Convergence,
    eigenvalue: f64,
    entity_count: usize,
    name_count: usize,
    strength: Strength,
}

impl Network {
    /// `weights` has a share of the coupling for each attribute.
    pub fn new(catalog: &Catalog, weights: Option<&[f32]>, settings: &Settings) -> Result<Self> {
        let (entity_count, name_count) =
            (catalog.entity_count(), catalog.values(AttributeId::NAME).len());
        let value_count = catalog.value_count() - name_count;
        let original = |value: ValueId| (entity_count + value.0 as usize - name_count) as u32;
        let links = catalog.links.iter().filter(|&&(value, entity)| !catalog.has(entity, value));
        let mut edges: Vec<_> =
            links.map(|&(value, entity)| [entity.0, original(value), 0]).collect();
        let is_linked = !edges.is_empty();

        let least_weight = weights
            .map_or(1.0, |weights| f64::from(weights[1..].iter().copied().fold(1.0, f32::min)));
        let link_share = match settings.coupling {
            Coupling::Potential(_) => 1.0,
            _ => LINKED_SHARE * least_weight / most_links(&edges, entity_count),
        };
        let shares = match weights {
            Some(weights) => [link_share]
                .into_iter()
                .chain(weights[1..].iter().map(|&it| f64::from(it)))
                .collect(),
            None if is_linked => vec![link_share, 1.0],
            None => vec![1.0],
        };
        for attribute in catalog.attribute_ids().skip(1) {
            let label = attribute.0.min(shares.len() as u32 - 1);
            for value in catalog.values(attribute).map(ValueId) {
                edges.extend(
                    catalog.holders(value).iter().map(|entity| [entity.0, original(value), label]),
                );
            }
        }

        let mut colours = [vec![1; entity_count], vec![0; value_count]].concat();
        if let Some(slot) = &settings.entity_type {
            catalog
                .holders(catalog.require(slot)?)
                .iter()
                .for_each(|entity| colours[entity.0 as usize] = 2);
        }
        let graph = FieldGraph::new(&colours, &edges, shares.len())?;
        let weighted = WeightedGraph { graph: &graph, value_count, shares: &shares };
        let (coupling, eigenvalue) = weighted.choose(settings.coupling, least_weight)?;
        let min_sweeps =
            if is_linked && settings.entity_type.is_some() { LINKED_SWEEPS } else { 1 };
        let max_sweeps = sweeps_for(coupling * eigenvalue).max(min_sweeps);
        let candidates = graph.colours().next_back().unwrap_or_default();
        Ok(Self {
            candidates,
            graph,
            value_count,
            shares,
            coupling,
            convergence: Convergence { tolerance: TOLERANCE, min_sweeps, max_sweeps },
            eigenvalue,
            entity_count,
            name_count,
            strength: settings.strength,
        })
    }

    pub fn summary(&self) -> NetworkSummary {
        NetworkSummary {
            nodes: self.graph.node_count(),
            edges: self.graph.edge_count(),
            eigenvalue: self.eigenvalue,
            potential: (2.0 * self.coupling).exp(),
            rho: self.coupling * self.eigenvalue,
        }
    }

    /// Each label's coupling.
    pub fn couplings(&self) -> impl Iterator<Item = f64> {
        self.shares.iter().map(|share| share * self.coupling)
    }

    pub fn entity_node(&self, entity: EntityId) -> usize {
        self.graph.node(entity.0 as usize)
    }

    /// A name has no node of its own.
    pub fn value_node(&self, value: ValueId) -> Option<usize> {
        Some(self.graph.node(self.entity_count + (value.0 as usize).checked_sub(self.name_count)?))
    }

    pub fn entity_at(&self, node: usize) -> EntityId {
        EntityId(self.graph.original(node) as u32)
    }

    pub fn value_at(&self, node: usize) -> ValueId {
        ValueId((self.graph.original(node) - self.entity_count + self.name_count) as u32)
    }

    pub fn is_candidate(&self, entity: EntityId) -> bool {
        self.candidates.contains(&self.entity_node(entity))
    }

    /// The nodes that a state speaks of, and the field that it puts on each.
    pub fn evidence(&self, catalog: &Catalog, state: &State) -> impl Iterator<Item = (usize, f64)> {
        let known =
            state.constraints().iter().filter_map(|it| Some((catalog.find(&it.slot)?, it.weight)));
        known.flat_map(move |(value, weight)| {
            let node = self.value_node(value);
            let named = catalog.holders(node.is_none().then_some(value));
            let strength = self.strength(f64::from(weight), node.is_none());
            node.into_iter()
                .chain(named.iter().map(|&it| self.entity_node(it)))
                .map(move |node| (node, strength))
        })
    }

    fn strength(&self, weight: f64, is_name: bool) -> f64 {
        let confidence = weight.abs().min(1.0);
        let strength = match self.strength {
            Strength::Paper => self.coupling * weight.abs().min(1e3),
            // A name acts on the entity directly, with 1/J times the force of a value. So that a stray
            // hypothesis cannot take the top place, a name below even odds counts as a value would.
            Strength::Confidence if is_name => {
                (SUREST * (2.0 * confidence - 1.0)).atanh().max(self.coupling * confidence)
            }
            Strength::Confidence => (SUREST * confidence).atanh(),
        };
        strength.copysign(weight)
    }
}

fn most_links(links: &[[u32; 3]], entity_count: usize) -> f64 {
    let mut counts = vec![0; entity_count];
    links.iter().for_each(|&[entity, ..]| counts[entity as usize] += 1);
    f64::from(counts.into_iter().fold(1, u32::max))
}

/// A sweep of both colours shrinks the error by ρ². The first few may do less, while evidence spreads.
fn sweeps_for(rho: f64) -> usize {
    let needed =
        if rho < 1.0 { f64::from(TOLERANCE).ln() / (2.0 * rho.ln()) } else { f64::INFINITY };
    (needed + 5.0).min((MAX_SWEEPS / 4) as f64) as usize
}
