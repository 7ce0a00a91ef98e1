//! Every node's marginal for one dialog.

use serde::Serialize;

use super::catalog::{AttributeId, ValueId};
use super::ranking::{figure, odds};
use super::{Ikg, Ranking, State};
use crate::compute::rank_with_ties;
use crate::{Error, Result};

/// The marginals of one dialog, from [`Ranker::marginals`](super::Ranker::marginals) or [`Ikg::exact`].
pub struct Marginals<'a> {
    pub(super) ikg: &'a Ikg,
    pub(super) state: State,
    pub(super) fields: Vec<f64>,
    sweeps: Option<u32>,
}

/// How strongly one value is believed to be part of the user's goal. It displays as one line.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Belief {
    /// The value.
    pub value: String,
    /// The log-odds of its node being on.
    pub log_odds: f64,
    /// The same as a probability.
    pub probability: f64,
    /// Its part of the support for all the attribute's values, which sums to 1 if any has support.
    /// A value's support is how far its probability is above 0.5.
    pub share: f64,
}

impl std::fmt::Display for Belief {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:.3} {:>10}  {}", self.share, figure(self.log_odds), self.value)
    }
}

impl<'a> Marginals<'a> {
    pub(super) fn new(ikg: &'a Ikg, state: &State, fields: Vec<f64>, sweeps: Option<u32>) -> Self {
        Self { ikg, state: state.clone(), fields, sweeps }
    }

    /// The `k` best entities.
    pub fn ranking(&self, k: usize) -> Ranking {
        let best = self.best_nodes(k).map(|node| (node, self.fields[node]));
        Ranking::new(self.ikg, &self.state, best, self.sweeps)
    }

    pub(super) fn best_nodes(&self, k: usize) -> impl Iterator<Item = usize> {
        let candidates = self.ikg.network.candidates.clone();
        rank_with_ties(&self.fields[candidates.clone()], k)
            .into_iter()
            .map(move |at| candidates.start + at)
    }

    /// The `k` likeliest values of an attribute. For one that the user has not spoken of, they are the
    /// values that the best entities have, which tells a dialog policy what is worth asking.
    pub fn beliefs(&self, attribute: &str, k: usize) -> Result<Vec<Belief>> {
        let Ikg { catalog, network, .. } = self.ikg;
        let attribute = catalog.require_attribute(attribute)?;
        if attribute == AttributeId::NAME {
            return Err(Error::Invalid(
                "the belief over names is the ranking itself; name another attribute".into(),
            ));
        }
        let values = catalog.values(attribute);
        let nodes = values.clone().filter_map(|value| network.value_node(ValueId(value)));
        let fields: Vec<f64> = nodes.map(|node| self.fields[node]).collect();
        let support = |field: f64| field.tanh().max(0.0);
        let total = fields.iter().copied().map(support).sum::<f64>().max(f64::MIN_POSITIVE);
        let belief = |at: usize| {
            let (log_odds, probability) = odds(fields[at]);
            let value = catalog.spelling(ValueId(values.start + at as u32)).to_owned();
            Belief { value, log_odds, probability, share: support(fields[at]) / total }
        };
        Ok(rank_with_ties(&fields, k).into_iter().map(belief).collect())
    }
}
