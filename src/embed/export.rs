//! What the twin in `benches/frameworks` checks itself against: one step, with its loss and gradients.

use std::path::Path;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Model;
use super::negatives::NegativeSampler;
use super::train::Step;
use crate::Result;
use crate::compute::{Device, Optimizer, Recorder, UpdateRule, Weights};
use crate::store::Writer;

impl Model {
    /// Writes a safetensors file with a random batch, and its loss and gradients at these vectors.
    pub fn export_step(&self, device: &Device, path: &Path) -> Result<()> {
        let (graph, vectors, settings) = (self.graph(), self.embeddings(), self.settings());
        let mut weights = Weights::new(device);
        let tables =
            [weights.add(vectors.entities.view())?, weights.add(vectors.relations.view())?];
        // With β₁ = 0 the momentum is the gradient.
        let rule = UpdateRule::AdamW { beta1: 0.0, beta2: 0.0, epsilon: 1.0 };
        let mut optimizer = Optimizer::new(&mut weights, &tables, rule, 0.0)?;
        let sampler = NegativeSampler::new(graph, settings, &mut weights)?;
        let r = Recorder::new(&weights);
        let step = Step::record(&r, tables, &sampler, settings);
        let negatives = r.output_ids(step.negatives);
        let mut program = r.minimize(step.loss, &optimizer)?;

        let mut rng = Xoshiro256PlusPlus::seed_from_u64(settings.seed);
        let edges: Vec<[u32; 3]> = graph.triples().map(|(s, r, o)| [s.0, r.0, o.0]).collect();
        let batch: Vec<[u32; 3]> =
            (0..settings.batch_size).filter_map(|_| edges.choose(&mut rng).copied()).collect();
        step.set_edges(&mut program, &batch)?;
        program.set_seed(rng.random());
        optimizer.step(&mut program, &mut weights)?;
        program.wait()?;

        let momenta = optimizer.state().skip(1).step_by(2);
        let gradients = momenta.map(|it| weights.read(it)).collect::<Result<Vec<_>>>()?;
        Writer::new("embed-export")
            .tensor("triples", &[batch.len(), 3], batch.as_flattened())
            .tensor("negatives", &[settings.negatives], program.get_ids(negatives)?)
            .tensor("loss", &[batch.len()], program.get_slice(step.loss)?)
            .matrix("gradients.entities", &gradients[0])
            .matrix("gradients.relations", &gradients[1])
            .save(path)
    }
}
