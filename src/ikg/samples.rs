//! What benchmarks take from an IKG.

use super::batch::Batch;
use super::catalog::ValueId;
use super::{Catalog, Ikg, Slot, State};
use crate::compute::FieldGraph;

impl Catalog {
    /// Each entity's values, without its name.
    pub(crate) fn slots_by_entity(&self) -> Vec<Vec<Slot>> {
        let mut slots = vec![Vec::new(); self.entity_count()];
        for value in self.attribute_ids().skip(1).flat_map(|it| self.values(it)).map(ValueId) {
            for entity in self.holders(value) {
                slots[entity.0 as usize].push(self.slot(value));
            }
        }
        slots
    }
}

impl Ikg {
    /// The mean-field op's graph and couplings, and the places and strengths of these states' evidence.
    pub(crate) fn field_inputs(
        &self,
        states: &[State],
        lanes: usize,
    ) -> (&FieldGraph, Vec<f32>, Vec<u32>, Vec<f32>) {
        let mut batch = Batch::default();
        batch.fill(&self.catalog, &self.network, states, lanes);
        let couplings = self.network.couplings().map(|coupling| coupling as f32).collect();
        (&self.network.graph, couplings, batch.places, batch.strengths)
    }
}
