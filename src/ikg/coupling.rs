//! Chooses the coupling J = ln(P) / 2 from the graph.

use crate::compute::FieldGraph;
use crate::{Error, Result};

/// The least weight that training may give an attribute.
pub(super) const MIN_WEIGHT: f32 = 0.05;

/// The automatic coupling keeps ρ = J·λ at or below this.
const MAX_RHO: f64 = 0.3;

/// Shares of the worth of one met constraint that may reach an entity in other ways: along walks of three
/// edges, and from the values that stand for it. Two entities can be moved in opposite directions, and
/// 2·(0.3 / (1 − 0.3) + 0.05) is still below the worth itself.
const INDIRECT_SHARE: f64 = 0.3;
pub(super) const LINKED_SHARE: f64 = 0.05;

/// How strongly an edge ties its two ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Coupling {
    /// The strongest at which an entity that meets every constraint is sure to rank above one that does not.
    #[default]
    Automatic,
    /// ρ = J·λ, where λ is the graph's largest eigenvalue. Below 1 there is one fixed point.
    Rho(f64),
    /// The paper's P, above 1.
    Potential(f64),
}

/// A graph whose values, the first `value_count` nodes, are joined only to entities.
pub(super) struct WeightedGraph<'a> {
    pub graph: &'a FieldGraph,
    pub value_count: usize,
    /// For each label, its share of the coupling.
    pub shares: &'a [f64],
}

impl WeightedGraph<'_> {
    /// The coupling J and the largest eigenvalue λ. `least_weight` is that of the weakest attribute.
    pub fn choose(&self, coupling: Coupling, least_weight: f64) -> Result<(f64, f64)> {
        let eigenvalue = self.largest_eigenvalue();
        let coupling = match coupling {
            Coupling::Automatic => {
                (INDIRECT_SHARE * least_weight / self.most_walks()).sqrt().min(MAX_RHO / eigenvalue)
            }
            Coupling::Rho(rho) if (1e-6..=1e3).contains(&rho) => rho / eigenvalue,
            Coupling::Potential(potential) if potential > 1.0 && potential <= 1e9 => {
                potential.ln() / 2.0
            }
            Coupling::Rho(rho) => {
                return Err(Error::Invalid(format!("rho must be from 1e-6 to 1000, not {rho}")));
            }
            Coupling::Potential(p) => {
                return Err(Error::Invalid(format!(
                    "the potential must be above 1 and at most 1e9, not {p}"
                )));
            }
        };
        Ok((coupling, eigenvalue))
    }

    /// The most walks of three edges that leave any entity. Whatever the evidence on values, what they
    /// bring to its field is at most J³ times this.
    fn most_walks(&self) -> f64 {
        let mut walks = vec![1.0; self.graph.node_count()];
        self.spread(&mut walks, false);
        self.spread(&mut walks, true);
        self.spread(&mut walks, false);
        walks[self.value_count..].iter().copied().fold(0.0, f64::max)
    }

    /// Power iteration on A², since the spectrum of a bipartite graph is symmetric.
    fn largest_eigenvalue(&self) -> f64 {
        let length = |part: &[f64]| part.iter().map(|x| x * x).sum::<f64>().sqrt();
        let (mut vector, mut estimate) = (vec![1.0; self.graph.node_count()], 0.0);
        for _ in 0..100 {
            self.spread(&mut vector, true);
            let scale = length(&vector[..self.value_count]).recip();
            vector[..self.value_count].iter_mut().for_each(|x| *x *= scale);
            self.spread(&mut vector, false);
            let earlier = std::mem::replace(&mut estimate, length(&vector[self.value_count..]));
            if estimate - earlier <= 1e-4 * estimate {
                break;
            }
        }
        estimate
    }

    /// Sets each value, or each entity, to the weighted sum of its neighbours.
    fn spread(&self, vector: &mut [f64], to_values: bool) {
        for node in if to_values { 0..self.value_count } else { self.value_count..vector.len() } {
            vector[node] = self
                .graph
                .neighbours(node)
                .map(|(other, label)| self.shares[label] * vector[other])
                .sum();
        }
    }
}
