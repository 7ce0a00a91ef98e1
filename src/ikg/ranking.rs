//! The entities that fit a dialog best, and why.

use std::fmt;

use serde::Serialize;

use super::{Ikg, State};

/// The answer for one dialog.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ranking {
    /// Best first. It is empty if the dialog has no evidence that the catalog knows: there is nothing to rank by.
    pub entities: Vec<Ranked>,
    /// Whether mean field settled. It always does under the automatic coupling.
    pub converged: bool,
    /// The sweeps that it took to settle, which is 0 for exact inference.
    pub sweeps: Option<u32>,
}

/// One entity of a [`Ranking`]. It displays as one line.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ranked {
    /// Its name, which others may share.
    pub name: String,
    /// Its place among the catalog's entities, from 0 in the order of the file.
    pub index: usize,
    /// The log-odds of being the user's goal, which is what ranks it.
    pub log_odds: f64,
    /// The same as a probability. On a large graph it is close to 0.5.
    pub probability: f64,
    /// The constraints that it meets, as `attribute=value` or `attribute!=value`.
    pub matches: Vec<String>,
    /// The constraints that it does not meet.
    pub misses: Vec<String>,
}

impl Ranking {
    /// `best` lists entities' nodes and their fields.
    pub(super) fn new(
        ikg: &Ikg,
        state: &State,
        best: impl Iterator<Item = (usize, f64)>,
        sweeps: Option<u32>,
    ) -> Self {
        let Ikg { catalog, network, .. } = ikg;
        let constraints: Vec<_> = state
            .constraints()
            .iter()
            .map(|it| (catalog.find(&it.slot), it.weight > 0.0, it.to_string()))
            .collect();
        let explain = |(node, field)| {
            let entity = network.entity_at(node);
            let (mut matches, mut misses) = (Vec::new(), Vec::new());
            for (value, wanted, text) in &constraints {
                if catalog.has(entity, *value) == *wanted { &mut matches } else { &mut misses }
                    .push(text.clone());
            }
            let (log_odds, probability) = odds(field);
            let name = catalog.entity_name(entity).to_owned();
            Ranked { name, index: entity.0 as usize, log_odds, probability, matches, misses }
        };
        let has_evidence = constraints.iter().any(|(value, ..)| value.is_some());
        let best = best.filter(|(node, _)| has_evidence && network.candidates.contains(node));
        Self { entities: best.map(explain).collect(), converged: sweeps.is_some(), sweeps }
    }
}

/// The log-odds and the probability of being on, for a node with this field.
pub(super) fn odds(field: f64) -> (f64, f64) {
    (2.0 * field + 0.0, 1.0 / (1.0 + (-2.0 * field).exp()))
}

/// Log-odds to four significant digits, however small they are.
pub(super) fn figure(log_odds: f64) -> String {
    if log_odds == 0.0 || log_odds.abs() >= 0.1 {
        format!("{log_odds:+.4}")
    } else {
        format!("{log_odds:+.3e}")
    }
}

impl fmt::Display for Ranked {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:>10}  {}", figure(self.log_odds), self.name)?;
        for (verb, constraints) in [("meets", &self.matches), ("misses", &self.misses)] {
            if !constraints.is_empty() {
                write!(formatter, "  [{verb} {}]", constraints.join(", "))?;
            }
        }
        Ok(())
    }
}
