//! Negative sampling on the device: the entities that an edge's object is set against.

use ndarray::Array2;

use super::Settings;
use crate::Result;
use crate::compute::{IdTable, Ids, Recorder, Tensor, Weight, Weights};
use crate::graph::Graph;

/// A mixture of the uniform distribution and that of the edges' objects, which are harder negatives.
pub(super) struct NegativeSampler {
    sample_count: usize,
    entity_count: u32,
    by_frequency: Option<FrequencySampling>,
}

struct FrequencySampling {
    fraction: f32,
    objects: IdTable,
    /// By entity: what to add to its logit, so that on average it weighs as in a uniform draw.
    corrections: Weight,
}

impl NegativeSampler {
    pub fn new(graph: &Graph, settings: &Settings, weights: &mut Weights) -> Result<Self> {
        let entity_count = graph.entities().len();
        let fraction = settings.popular;
        let mut upload_frequencies = || -> Result<_> {
            let objects = graph.edge_targets();
            let mut counts = Array2::<u32>::zeros((entity_count, 1));
            objects.iter().for_each(|&object| counts[[object as usize, 0]] += 1);
            let mean_count = objects.len() as f32 / entity_count as f32;
            let corrections =
                counts.mapv(|count| -(1.0 - fraction + fraction * count as f32 / mean_count).ln());
            let corrections = weights.add(corrections.view())?;
            Ok(FrequencySampling { fraction, objects: weights.add_ids(objects)?, corrections })
        };
        Ok(Self {
            sample_count: settings.negatives,
            entity_count: entity_count as u32,
            by_frequency: (fraction > 0.0).then(&mut upload_frequencies).transpose()?,
        })
    }

    /// Records a column of negatives, and their logit corrections unless those are all zero.
    pub fn record(&self, r: &Recorder<'_>) -> (Ids, Option<Tensor>) {
        let sample_below = |end: u32, values| {
            r.sample(r.constant_ids(&[0, end].repeat(self.sample_count), 2), &[0], values)
        };
        let uniform = sample_below(self.entity_count, None);
        let Some(sampling) = &self.by_frequency else { return (uniform, None) };
        let objects = r.id_table(sampling.objects);
        let frequent = sample_below(objects.rows().capacity() as u32, Some(objects));
        let negatives = r.replace_ids(uniform, frequent, sampling.fraction);
        (negatives, Some(r.gather(r.weight(sampling.corrections), negatives)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::Device;

    #[test]
    fn corrections_undo_the_bias_of_a_draw() {
        let graph = Graph::from_triples([["a", "r", "b"], ["c", "r", "b"], ["d", "r", "b"]]);
        let settings = Settings { popular: 0.6, negatives: 40_000, ..Settings::default() };
        let mut tables = Weights::new(&Device::cpu(1).unwrap());
        let sampler = NegativeSampler::new(&graph, &settings, &mut tables).unwrap();
        let r = Recorder::new(&tables);
        let (entities, corrections) = sampler.record(&r);
        let (entities, corrections) = (r.output_ids(entities), r.output(corrections.unwrap()));
        let mut program = r.compile().unwrap();
        program.set_seed(1);
        program.run(&tables).unwrap();

        let (mut draws, mut weights) = ([0; 4], [0.0; 4]);
        let entities = program.get_ids(entities).unwrap();
        for (&entity, correction) in entities.iter().zip(program.get_slice(corrections).unwrap()) {
            draws[entity as usize] += 1;
            weights[entity as usize] += correction.exp();
        }
        assert!((27_500..28_500).contains(&draws[1]), "{draws:?}");
        assert!(weights.iter().all(|weight| (9_500.0..10_500.0).contains(weight)), "{weights:?}");
    }
}
