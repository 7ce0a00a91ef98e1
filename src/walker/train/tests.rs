//! Tests that need a training run's internals: its capacities, and the features of a fold.

use rand::{RngExt, SeedableRng};

use super::trainer::Trainer;
use super::{Prepared, Progress, Rng, Stream, Training};
use crate::compute::{Device, Recorder};
use crate::corpus::{Dialog, Turn};
use crate::graph::Graph;
use crate::harness::{Fixture, SkipReason, skip_unless_required};
use crate::walker::batch::Batch;
use crate::walker::capacities::Capacities;
use crate::walker::examples::Example;
use crate::walker::features::TermInputs;
use crate::walker::network::{Network, Values};
use crate::walker::{Preset, Scorer, Walker};

impl Fixture for Device {
    fn open(backend: &str) -> Result<Self, SkipReason> {
        let opened = Self::open_unchecked(backend.parse().unwrap(), 2);
        opened.map_err(|error| skip_unless_required(backend, error))
    }
}

const FILM_COUNT: usize = 1500;

/// Nearly all films have one genre, which makes it a hub.
fn list_facts(film: usize) -> [[String; 3]; 2] {
    let genre = if film.is_multiple_of(50) { "Western" } else { "Drama" };
    [("directed_by", format!("Director {}", film % 9)), ("genre", genre.to_owned())]
        .map(|(relation, object)| [format!("Film {film}"), relation.to_owned(), object])
}

fn create_graph() -> Graph {
    let triples: Vec<_> = (0..FILM_COUNT).flat_map(list_facts).collect();
    Graph::from_triples(triples.iter().map(|triple| triple.each_ref().map(String::as_str)))
}

/// Dialogs about the first few films. One in four goes through a genre to another film.
fn create_dialogs(count: usize) -> Vec<Dialog> {
    let mut rng = Rng::seed_from_u64(1);
    let create_dialog = |index: usize| {
        let [film, other] = [(); 2].map(|()| rng.random_range(1..12));
        let [director, genre] = list_facts(film);
        let back = [genre[2].clone(), "~genre".to_owned(), format!("Film {}", other + 12)];
        let path = if index % 4 == 3 { vec![genre, back] } else { vec![director] };
        let texts = [format!("I saw Film {other}."), format!("What about Film {film}?")];
        let mut turns = texts.map(|text| Turn { text, paths: Vec::new() }).to_vec();
        turns.push(Turn { text: path[path.len() - 1][2].clone(), paths: vec![path] });
        Dialog { turns, domain: None }
    };
    (0..count).map(create_dialog).collect()
}

fn create_training<'a>(preset: Preset, graph: &'a Graph, dialogs: &'a [Dialog]) -> Training<'a> {
    let mut training = Training::of(preset, graph);
    training.dialogs = dialogs;
    training.settings.entity_size = 8;
    training.settings.hidden_size = 4;
    training.settings.word_size = Some(4);
    training.settings.hops = Some(2);
    training.recipe.epochs = Some(1);
    training.recipe.embedding_epochs = Some(1);
    training.recipe.questions = Some(0);
    training.recipe.batch_size = 2;
    training
}

/// Prepares on the CPU, so that no emulator has to train TransE.
fn prepare_on(training: &Training<'_>, device: &Device) -> Prepared {
    let mut prepared = training.prepare(&Device::cpu(1).unwrap(), &mut |_| {}).unwrap();
    let values = prepared.walker.values().unwrap();
    prepared.walker = Walker::assemble(prepared.walker.knowledge, values, None, device).unwrap();
    prepared
}

fn get_network(walker: &Walker) -> &Network {
    let Scorer::Network(network) = &walker.scorer else { panic!("expected a network") };
    network
}

#[test(cpu, cuda, wgpu)]
fn run_epoch_gives_the_same_model_after_overflows(device: Device) {
    let (graph, dialogs) = (create_graph(), create_dialogs(12));
    let training = create_training(Preset::Default, &graph, &dialogs);
    let train = |has_tiny_capacities: bool| -> (Values, Vec<(usize, f64)>, usize) {
        let Prepared { walker, sampler, .. } = prepare_on(&training, &device);
        let mut trainer =
            Trainer::new(&walker, get_network(&walker), &training.recipe, &sampler).unwrap();
        let mut plan = trainer.plan_epoch(&mut training.rng(Stream::Epoch(1))).unwrap();
        // The first step to overflow has steps queued before it and after it.
        let is_small = |sizes: &Capacities| sizes.edges < 1000;
        let first_large =
            plan.steps.iter().position(|step| !is_small(&step.indices.sizes)).unwrap();
        plan.steps.swap(first_large, 5);
        plan.steps[..5].sort_by_key(|step| !is_small(&step.indices.sizes));
        assert!(is_small(&plan.steps[0].indices.sizes));
        for step in plan.steps.iter_mut().filter(|_| has_tiny_capacities) {
            let sizes = &mut step.indices.sizes;
            *sizes =
                Capacities { groups: 0, edges: 0, sources: 0, keys: 0, distinct_keys: 0, ..*sizes };
        }
        let mut losses = Vec::new();
        let mut record_loss = |progress: Progress<'_>| {
            if let Progress::Step { done, loss, .. } = progress {
                losses.push((done, loss));
            }
        };
        trainer.run_epoch(&plan, 1, &mut record_loss).unwrap();
        assert_eq!(trainer.optimizer.steps, plan.steps.len() as u64);
        (walker.values().unwrap(), losses, trainer.get_capacities().edges)
    };
    let (expected_values, expected_losses, planned_edges) = train(false);
    let (values, losses, grown_edges) = train(true);
    assert_eq!(losses, expected_losses);
    assert!(values == expected_values);
    // Only an overflow can have made it this large.
    assert!(planned_edges >= FILM_COUNT - 30 && grown_edges >= FILM_COUNT - 30);
}

/// The features of every entity and edge, and each entity's context features for the first start.
fn compute_features(walker: &Walker, held_out: &[usize], batch: &Batch) -> [Vec<f32>; 3] {
    let network = get_network(walker);
    let statistics = network.statistics.as_ref().unwrap();
    let mut weights = network.parameters.weights.extended();
    let mut capacities = Capacities::default();
    capacities.grow(Capacities { keys: 9000, distinct_keys: 9000, ..batch.get_sizes() });

    let r = Recorder::new(&weights);
    let fold = statistics.record_fold(&r);
    let terms = TermInputs::new(&r, r.rows(1), capacities.terms);
    let context = statistics.record_context(&r, terms, &capacities);
    let entities: Vec<u32> = (0..walker.graph().entities().len() as u32).collect();
    let starts = r.constant_ids(&vec![0; entities.len()], 1);
    let outputs = [
        r.weight(statistics.tables.entities),
        r.gather(r.weight(statistics.tables.edges), r.id_table(statistics.tables.edge_rows)),
        r.gather(context.values, context.find_rows(&r, r.constant_ids(&entities, 1), starts)),
    ]
    .map(|features| r.output(features));
    let mut program = r.compile().unwrap();
    fold.feed(&mut program, Some(held_out)).unwrap();
    terms.feed(&mut program, &batch.terms).unwrap();
    program.run_assignments(&mut weights).unwrap();
    outputs.map(|output| program.get_slice(output).unwrap().to_vec())
}

#[test(cpu, cuda, wgpu)]
fn record_fold_gives_the_features_of_a_corpus_without_the_fold(device: Device) {
    let (graph, dialogs) = (create_graph(), create_dialogs(40));
    let full = prepare_on(&create_training(Preset::Default, &graph, &dialogs), &device);
    let reduced = prepare_on(&create_training(Preset::Default, &graph, &dialogs[..30]), &device);
    let held_out: Vec<usize> = (30..40).collect();
    let Example { turn, .. } = &full.sampler.corpus.examples[35];
    let mut batch = Batch::default();
    batch.push(&full.walker.knowledge, full.walker.counts.view_without(Some(35)), turn);

    let expected = compute_features(&reduced.walker, &[], &batch);
    let without_fold = compute_features(&full.walker, &held_out, &batch);
    let with_fold = compute_features(&full.walker, &[], &batch);
    let get_distance =
        |a: &[f32], b: &[f32]| a.iter().zip(b).fold(0.0, |max, (a, b)| (a - b).abs().max(max));
    for ((expected, without_fold), with_fold) in expected.iter().zip(&without_fold).zip(&with_fold)
    {
        assert_eq!(without_fold.len(), expected.len());
        assert!(get_distance(without_fold, expected) < 1e-5);
        assert!(get_distance(with_fold, expected) > 0.1);
    }
}
