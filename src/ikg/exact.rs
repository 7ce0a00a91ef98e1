//! Exact marginals, as fields: half the log-odds.

use std::ops::Range;

use super::network::Network;
use crate::compute::FieldGraph;
use crate::{Error, Result};

/// The most states times edges that enumeration takes on: a few seconds.
const MAX_WORK: f64 = 1e8;

pub(super) fn fields(network: &Network, evidence: &[f64]) -> Result<Vec<f64>> {
    let (graph, couplings) = (&network.graph, network.couplings().collect::<Vec<_>>());
    if let Some(order) = forest_order(graph) {
        return Ok(pass_messages(&order, &couplings, evidence));
    }
    let (values, entities) = (0..network.value_count, network.value_count..graph.node_count());
    let (few, many) =
        if values.len() <= entities.len() { (values, entities) } else { (entities, values) };
    if (few.len() as f64).exp2() * (graph.edge_count() + graph.node_count()) as f64 > MAX_WORK {
        return Err(Error::Invalid(format!(
            "exact inference needs a graph without cycles, or one with about 18 entities or 18 values at most; \
             this one has cycles, {} entities and {} values",
            graph.node_count() - network.value_count,
            network.value_count
        )));
    }
    Ok(enumerate(graph, &couplings, evidence, few, many))
}

/// A node, and the parent and label of the edge that reached it.
type Visit = (usize, Option<(usize, usize)>);

/// The nodes, parents before children, unless there is a cycle.
fn forest_order(graph: &FieldGraph) -> Option<Vec<Visit>> {
    let (mut seen, mut order) = (vec![false; graph.node_count()], Vec::<Visit>::new());
    for root in 0..graph.node_count() {
        let mut next = order.len();
        if !std::mem::replace(&mut seen[root], true) {
            order.push((root, None));
        }
        while let Some(&(node, reached_by)) = order.get(next) {
            for (child, label) in graph.neighbours(node).filter(|&edge| Some(edge) != reached_by) {
                if std::mem::replace(&mut seen[child], true) {
                    return None;
                }
                order.push((child, Some((node, label))));
            }
            next += 1;
        }
    }
    Some(order)
}

/// Belief propagation, up from the leaves and back down.
fn pass_messages(order: &[Visit], couplings: &[f64], evidence: &[f64]) -> Vec<f64> {
    let message = |label: usize, field: f64| (couplings[label].tanh() * field.tanh()).atanh();
    let edges = || order.iter().filter_map(|&(node, reached_by)| Some((node, reached_by?)));
    let mut fields = evidence.to_vec();
    for (node, (parent, label)) in edges().rev() {
        fields[parent] += message(label, fields[node]);
    }
    for (node, (parent, label)) in edges() {
        fields[node] += message(label, fields[parent] - message(label, fields[node]));
    }
    fields
}

/// Tries every state of the `few` nodes. Given those, each of the `many` is independent and is summed out.
fn enumerate(
    graph: &FieldGraph,
    couplings: &[f64],
    evidence: &[f64],
    few: Range<usize>,
    many: Range<usize>,
) -> Vec<f64> {
    let (mut on_off, mut local) = (vec![[0.0; 2]; evidence.len()], vec![0.0; evidence.len()]);
    // The sums are kept relative to the heaviest state so far, so nothing overflows.
    let mut heaviest = f64::NEG_INFINITY;
    for state in 0..1u64 << few.len() {
        let spin = |node: usize| if state >> (node - few.start) & 1 == 0 { 1.0 } else { -1.0 };
        let mut log_weight: f64 = few.clone().map(|node| evidence[node] * spin(node)).sum();
        for node in many.clone() {
            let inputs =
                graph.neighbours(node).map(|(other, label)| couplings[label] * spin(other));
            local[node] = evidence[node] + inputs.sum::<f64>();
            log_weight += local[node].abs() + (-2.0 * local[node].abs()).exp().ln_1p();
        }
        if log_weight > heaviest {
            let scale = (heaviest - log_weight).exp();
            on_off.as_flattened_mut().iter_mut().for_each(|sum| *sum *= scale);
            heaviest = log_weight;
        }
        let weight = (log_weight - heaviest).exp();
        few.clone().for_each(|node| on_off[node][usize::from(spin(node) < 0.0)] += weight);
        for node in many.clone() {
            let odds = (2.0 * local[node]).exp();
            on_off[node][0] += weight / (1.0 + odds.recip());
            on_off[node][1] += weight / (1.0 + odds);
        }
    }
    let field = |[on, off]: [f64; 2]| {
        (on.max(f64::MIN_POSITIVE).ln() - off.max(f64::MIN_POSITIVE).ln()) / 2.0
    };
    // Rounding leaves a trace on nodes that no evidence reaches, which would decide their order.
    on_off
        .into_iter()
        .map(field)
        .map(|field| if field.abs() < 1e-12 { 0.0 } else { field })
        .collect()
}
