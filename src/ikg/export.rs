//! What the twins in `benches/frameworks` read: the field as a sparse matrix, evidence, and our rankings.

use std::path::Path;

use serde_json::json;

use super::{Ikg, State};
use crate::Result;
use crate::graph::{EntityId, Lists};
use crate::store::Writer;

impl Ikg {
    /// Writes a safetensors file with the couplings, and each state's evidence and `top` best nodes.
    pub fn export(&self, states: &[State], top: usize, path: &Path) -> Result<()> {
        let Self { network, catalog, .. } = self;
        let by_label: Vec<f64> = network.couplings().collect();
        let (mut neighbours, mut couplings) = (Lists::default(), Vec::new());
        for node in 0..network.graph.node_count() {
            neighbours.push(network.graph.neighbours(node).map(|(neighbour, label)| {
                couplings.push(by_label[label] as f32);
                neighbour as u32
            }));
        }
        let (mut evidence, mut strengths) = (Lists::default(), Vec::new());
        let (mut best, mut fields) = (Lists::default(), Vec::new());
        for (state, ranking) in states.iter().zip(self.ranker().rank_batch(states, top)?) {
            evidence.push(network.evidence(catalog, state).map(|(node, strength)| {
                strengths.push(strength as f32);
                node as u32
            }));
            best.push(ranking.entities.iter().map(|ranked| {
                fields.push((ranked.log_odds / 2.0) as f32);
                network.entity_node(EntityId(ranked.index as u32)) as u32
            }));
        }

        let mut writer = Writer::new("ikg-export");
        for (name, lists, values) in [
            ("couplings", &neighbours, &couplings),
            ("evidence", &evidence, &strengths),
            ("best", &best, &fields),
        ] {
            lists.store(&mut writer, name);
            writer.tensor(&format!("{name}.weights"), &[values.len()], values);
        }
        let settings = json!({
            "colours": network.graph.colours().map(|it| [it.start, it.end]).collect::<Vec<_>>(),
            "top": top,
            "tolerance": network.convergence.tolerance,
            "min_sweeps": network.convergence.min_sweeps,
            "max_sweeps": network.convergence.max_sweeps,
        });
        writer.json("settings", &settings).save(path)
    }
}
