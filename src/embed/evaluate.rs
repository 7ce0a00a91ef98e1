//! Link prediction: where a held-out triple's object, and its subject, rank among all entities.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use serde::Serialize;

use super::{Model, translate};
use crate::compute::{Device, Recorder, Weights};
use crate::graph::{EntityId, Graph, reverse_name};
use crate::{Error, Result};

/// The ranks that [`Metrics::hits`] is given for.
pub const HITS_AT: [usize; 3] = [1, 3, 10];

/// The most scores that one run brings back from the device.
const SCORES_AT_ONCE: usize = 1 << 22;

/// Filtered ranks, over both directions of each triple.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Metrics {
    /// The distinct triples of the test set.
    pub triples: usize,
    /// Those with a name that the model lacks. They count as misses.
    pub unknown: usize,
    /// The mean reciprocal rank.
    pub mrr: f64,
    /// For each k of [`HITS_AT`], the share of ranks that are at most k.
    pub hits: BTreeMap<usize, f64>,
}

/// A subject, a relation and the object that is looked for.
type Question = [u32; 3];

impl Model {
    /// Ranks each end of each triple of `test`. An entity is left out of a ranking if it is another
    /// true answer in the model's graph, `test` or `also_true`. Ties count against the model.
    pub fn evaluate(&self, test: &Graph, also_true: &[Graph], device: &Device) -> Result<Metrics> {
        let (triples, questions) = (test.edge_count(), self.questions(test));
        if questions.is_empty() {
            let message = "no test triple is made of the model's entities and relations";
            return Err(Error::Invalid(message.into()));
        }
        let mut answers = HashMap::<[u32; 2], Vec<u32>>::new();
        let others = also_true.iter().flat_map(|graph| self.questions(graph));
        for [subject, relation, object] in questions.iter().copied().chain(others) {
            answers.entry([subject, relation]).or_default().push(object);
        }
        let graph = self.graph();
        for (&[subject, relation], objects) in &mut answers {
            let edges = graph.edges(EntityId(subject));
            let edges = edges.filter(|&edge| graph.edge_relations()[edge] == relation);
            objects.extend(edges.map(|edge| graph.edge_targets()[edge]));
            objects.sort_unstable();
            objects.dedup();
        }

        let mut ranks = Vec::with_capacity(questions.len());
        self.score(&questions, device, |[subject, relation, object], scores| {
            let gold = scores[object as usize];
            let true_answers = answers[&[subject, relation]].iter().map(|&it| scores[it as usize]);
            let beaten = scores.iter().filter(|&&score| score < gold).count();
            let true_and_unbeaten = true_answers.filter(|&score| score >= gold).count();
            ranks.push(scores.len() - beaten - true_and_unbeaten + 1);
        })?;

        let asked = 2.0 * triples as f64;
        let hits = |k: usize| (k, ranks.iter().filter(|&&rank| rank <= k).count() as f64 / asked);
        Ok(Metrics {
            triples,
            unknown: triples - questions.len() / 2,
            mrr: ranks.iter().map(|&rank| 1.0 / rank as f64).sum::<f64>() / asked,
            hits: HITS_AT.map(hits).into(),
        })
    }

    /// Both directions of each triple whose names the model has, by the model's ids.
    fn questions(&self, triples: &Graph) -> Vec<Question> {
        let (entities, relations) = (self.graph().entities(), self.graph().relations());
        let entities: Vec<_> = triples.entities().iter().map(|name| entities.id(name)).collect();
        let both_ways = |name| relations.id(name).zip(relations.id(&reverse_name(name)));
        let relations: Vec<_> = triples.relations().iter().map(both_ways).collect();
        let known = triples.triples().filter_map(|(subject, relation, object)| {
            let (subject, object) =
                entities[subject.0 as usize].zip(entities[object.0 as usize])?;
            let (forward, reverse) = relations[relation.0 as usize]?;
            Some([[subject, forward, object], [object, reverse, subject]])
        });
        known.flatten().collect()
    }

    /// Gives `visit` each question with the score of every entity.
    fn score(
        &self,
        questions: &[Question],
        device: &Device,
        mut visit: impl FnMut(Question, &[f32]),
    ) -> Result<()> {
        let mut weights = Weights::new(device);
        let entities = weights.add(self.embeddings().entities.view())?;
        let relations = weights.add(self.embeddings().relations.view())?;
        let entity_count = entities.shape().0;
        let batch_size = (SCORES_AT_ONCE / entity_count).clamp(1, questions.len());

        let r = Recorder::new(&weights);
        let (batch, entities) = (r.rows(batch_size), r.weight(entities));
        let inputs @ [subjects, relation_ids] = [(); 2].map(|()| r.input_ids(batch, 1));
        let targets =
            translate(&r, r.gather(entities, subjects), r.weight(relations), relation_ids);
        let scores = r.output(r.matmul_transposed(targets, entities));
        let mut program = r.compile()?;

        for batch in questions.chunks(batch_size) {
            for (part, input) in inputs.into_iter().enumerate() {
                let ids: Vec<u32> = batch.iter().map(|question| question[part]).collect();
                program.set_ids(input, &ids)?;
            }
            program.run(&weights)?;
            for (&question, scores) in
                batch.iter().zip(program.get_slice(scores)?.chunks(entity_count))
            {
                visit(question, scores);
            }
        }
        Ok(())
    }
}
