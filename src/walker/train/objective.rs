//! The training step: each preset's loss along the gold path.

use super::example_table::{ExampleTable, StepInputs};
use super::labels::{BatchHopLabels, BatchLabels, HopNegatives};
use crate::compute::{Ids, Recorder, Tensor};
use crate::walker::capacities::Capacities;
use crate::walker::features::FoldInput;
use crate::walker::knowledge::{Knowledge, START_WORD, UNKNOWN_WORD};
use crate::walker::network::{Arrival, Frontier, Network, Purpose, Scene, Step};
use crate::walker::{Preset, Recipe};

/// The default model reads a word as unknown with this fraction of its dropout probability.
const WORD_DROPOUT_FRACTION: f32 = 0.25;

/// The forward pass of a training step.
pub(super) struct Objective {
    /// Only the default model has counts to leave a fold out of.
    pub fold: Option<FoldInput>,
    pub inputs: StepInputs,
    /// An output, with a row for each example.
    pub loss: Tensor,
}

impl Objective {
    pub fn record(
        r: &Recorder<'_>,
        knowledge: &Knowledge,
        network: &Network,
        examples: &ExampleTable,
        capacities: Capacities,
        recipe: &Recipe,
    ) -> Self {
        // Its input comes first, so that a step that leaves it empty has no gap in its upload.
        let fold = network.statistics.as_ref().map(|statistics| statistics.record_fold(r));
        let (step_inputs, mut inputs) = examples.record_batch(r, &capacities);
        let labels = examples.record_labels(r, step_inputs.examples);
        let negatives: Vec<HopNegatives> = (labels.hops.iter())
            .map(|hop| hop.sample_negatives(r, &network.tables, recipe.negatives))
            .collect();
        if knowledge.settings.preset == Preset::Default {
            let probability = WORD_DROPOUT_FRACTION * recipe.dropout;
            inputs.words = drop_words(r, inputs.words, knowledge.vocabulary.len(), probability);
        }

        let scene =
            network.encode(r, inputs, capacities, Purpose::Training { dropout: recipe.dropout });
        let mut loss = record_walk_loss(network, &scene, &labels, &negatives);
        if let Some(logits) = scene.encoded.domain_logits {
            let domains = labels.domains;
            let labelled = r.dots((domains.into(), domains.into()), &[]);
            let gold = r.dots((logits.into(), domains.into()), &[]);
            loss = r.add(loss, r.add(r.mul(labelled, r.log_sum_exp(logits)), r.scale(gold, -1.0)));
        }
        Self { fold, inputs: step_inputs, loss: r.output(loss) }
    }
}

/// Replaces words by the unknown word, except the one that stands for the start's name.
fn drop_words(r: &Recorder<'_>, words: Ids, vocabulary_size: usize, probability: f32) -> Ids {
    let mut replacements = vec![UNKNOWN_WORD; vocabulary_size];
    replacements[START_WORD as usize] = START_WORD;
    r.replace_ids(words, r.gather_ids(r.constant_ids(&replacements, 1), words), probability)
}

fn record_walk_loss(
    network: &Network,
    scene: &Scene<'_>,
    labels: &BatchLabels,
    negatives: &[HopNegatives],
) -> Tensor {
    let Scene { r, tables, .. } = scene;
    let (entities, relations) = (r.weight(tables.entities), r.weight(tables.relations));
    let (mut terms, mut arrival, mut state) = (Vec::new(), None, None);
    for (hop, (gold, negatives)) in labels.hops.iter().zip(negatives).enumerate() {
        let gold_relations = r.gather_ids(r.id_table(tables.edge_relations), gold.edges);
        let frontier = scene.frontier(hop, None, arrival);
        match network.decoder.step(scene, &frontier, &mut state) {
            Step::Softmax { scores, .. } => {
                terms.push(record_cross_entropy(scene, &frontier, scores, gold, gold_relations));
            }
            Step::Ranked { queries, .. } => {
                let targets = r.gather_ids(r.id_table(tables.targets), gold.edges);
                terms.push(r.hinge_rank(queries.entity, entities, targets, negatives.entities));
                if let Some(query) = queries.relation {
                    terms.push(r.hinge_rank(query, relations, gold_relations, negatives.relations));
                }
                if hop + 1 == labels.hops.len() {
                    terms.push(r.hinge_rank(queries.entity, entities, targets, negatives.ends));
                }
            }
            Step::Named { query, outputs } => {
                let gold = r.dots((query.into(), outputs.at(labels.answers)), &[]);
                let known = r.gather(r.fill(outputs.rows(), 1, 1.0), labels.answers);
                return r.add(
                    r.mul(known, r.log_sum_exp(r.matmul_transposed(query, outputs))),
                    r.scale(gold, -1.0),
                );
            }
        }
        arrival = Some(Arrival { parents: None, edges: gold.edges, relations: gold_relations });
    }
    terms[1..].iter().fold(terms[0], |sum, &term| r.add(sum, term))
}

/// The negative log-probability of each example's gold edge, with the gold relation's bias added.
fn record_cross_entropy(
    scene: &Scene<'_>,
    frontier: &Frontier,
    scores: Tensor,
    gold: &BatchHopLabels,
    gold_relations: Ids,
) -> Tensor {
    let r = scene.r;
    let examples = r.equal_segments(gold.edges.rows(), 1);
    let groups = frontier.groups;
    let gold_groups = r.find(groups.relations, groups.segments.owners(), examples, gold_relations);
    let biases = r.gather(gold.logit_biases, gold_groups);
    let scores = r.log_softmax(frontier.scores(scene, Some(biases), scores), frontier.edges);
    let gold_items = r.find(frontier.ids, frontier.edges.owners(), examples, gold.edges);
    let weights = r.gather(r.fill(examples.count(), 1, -1.0), gold_items);
    r.pool(scores, Some(weights), frontier.edges)
}
