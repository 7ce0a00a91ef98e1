//! A model of each kind and format version. The files are never rewritten: every later release must
//! open them, and answer as they did.

use std::path::{Path, PathBuf};

use kgdial::compute::Device;
use kgdial::graph::Graph;
use kgdial::ikg::{Catalog, Ikg, ReadOptions, Settings, State, Transition, Turn};
use kgdial::walker::{Options, Progress, Query, Training, Walker};
use kgdial::{corpus, embed};

use crate::support::Scratch;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}.safetensors"))
}

fn cpu() -> Device {
    Device::cpu(1).unwrap()
}

#[test]
fn walkers_of_format_1_still_answer() {
    let query = Query { history: vec!["Hello".into()], ..Query::new("Who wrote Emma?") };
    for (name, entity, score) in
        [("walker-default-v1", "Jane Austen", 0.96354), ("walker-paper-v1", "England", 1.97183)]
    {
        let walker = Walker::open(fixture(name), &cpu()).unwrap();
        let reply = walker.session().ask(&query, Options { top: 1, attention: false }).unwrap();
        let best = &reply.answers[0];
        assert!(best.entity == entity && (best.score - score).abs() < 1e-4, "{best:?}");
    }
}

/// These turns reach every context feature. The scores are those of the release that wrote the model.
#[test]
fn default_walker_of_format_1_keeps_its_scores_in_context() {
    let walker = Walker::open(fixture("walker-default-v1"), &cpu()).unwrap();
    let cases: [(&[&str], &str, &[&str], _); 3] = [
        (
            &["I liked Frankenstein.", "Mary Shelley wrote it.", "And I loved The Time Machine"],
            "Is there more by the same author?",
            &[],
            [
                ("The War of the Worlds", 0.82795),
                ("The Last Man", 0.06577),
                ("The Invisible Man", 0.03263),
            ],
        ),
        (
            &["I like Romance set in England"],
            "Something like Emma or Jane Eyre, by Austen",
            &[],
            [("Gothic", 0.23978), ("England", 0.23527), ("Romance", 0.20784)],
        ),
        (
            &["Who wrote Dracula?", "Bram Stoker"],
            "What else?",
            &["Gothic", "London"],
            [("Mary Shelley", 0.32897), ("Jane Eyre", 0.22192), ("Frankenstein", 0.17260)],
        ),
    ];
    let to_strings = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
    for (history, text, entities, expected) in cases {
        let query = Query {
            history: to_strings(history),
            entities: to_strings(entities),
            ..Query::new(text)
        };
        let reply = walker.session().ask(&query, Options { top: 3, attention: false }).unwrap();
        assert_eq!(reply.answers.len(), expected.len());
        for (answer, (entity, score)) in reply.answers.iter().zip(expected) {
            assert!(answer.entity == entity && (answer.score - score).abs() < 1e-4, "{answer:?}");
        }
    }
}

/// It was trained on the files in `checkpoint-v1`.
#[test]
fn a_walker_of_format_2_still_answers_and_knows_its_dialogs() {
    let walker = Walker::open(fixture("walker-default-v2"), &cpu()).unwrap();
    let reply =
        walker.session().ask(&Query::new("Who directed Jaws?"), Options::default()).unwrap();
    let best = &reply.answers[0];
    assert!(best.entity == "Steven Spielberg" && (best.score - 0.97472).abs() < 1e-4, "{best:?}");
    let dialogs = corpus::read(fixture("").with_file_name("checkpoint-v1/dialogs.jsonl")).unwrap();
    assert!(walker.evaluate(&dialogs).unwrap().exclusion.is_training_set);
}

/// The checkpoint was written after epoch 2 of 3, from the files beside it and with these settings.
#[test]
fn checkpoint_of_format_1_resumes() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-v1");
    let (graph, _) = Graph::read(directory.join("films.tsv")).unwrap();
    let dialogs = corpus::read(directory.join("dialogs.jsonl")).unwrap();
    let scratch = Scratch::new();
    let checkpoint = scratch.path("walker.checkpoint");
    std::fs::copy(directory.join("walker.checkpoint"), &checkpoint).unwrap();

    let mut training = Training::new(&graph);
    training.dialogs = &dialogs;
    training.validation = &dialogs;
    training.settings.entity_size = 8;
    training.settings.word_size = Some(4);
    training.settings.hidden_size = 4;
    training.recipe.epochs = Some(3);
    training.recipe.questions = Some(3000);
    training.recipe.rate = 0.02;
    training.checkpoint = Some(&checkpoint);
    let mut resumed_after = None;
    let mut losses = Vec::new();
    let mut record_progress = |progress: Progress<'_>| match progress {
        Progress::Resumed(epoch) => resumed_after = Some(epoch),
        Progress::Epoch { loss, .. } => losses.push(loss),
        _ => {}
    };
    let walker = training.run(&cpu(), &mut record_progress).unwrap();

    assert_eq!(resumed_after, Some(2));
    // The loss was 0.795 in epoch 1 and 0.325 in epoch 2.
    assert!(matches!(losses[..], [loss] if loss < 0.325), "{losses:?}");
    let reply = walker.session().ask(&Query::new("Who directed Jaws?"), Options::default());
    assert_eq!(reply.unwrap().answers[0].entity, "Steven Spielberg");
}

#[test]
fn vectors_of_format_1_still_predict_their_graph() {
    let model = embed::Model::load(&fixture("embed-v1")).unwrap();
    let emma = model.graph().entity("Emma").unwrap();
    assert_eq!(model.embeddings().entities[[emma.0 as usize, 0]], -0.492_159_55);
    let metrics = model.evaluate(model.graph(), &[], &cpu()).unwrap();
    assert_eq!((metrics.triples, metrics.mrr), (14, 1.0));
}

#[test]
fn a_catalog_of_format_1_keeps_its_weights_links_and_synonyms() {
    let (catalog, _) = Catalog::read(fixture("ikg-v1"), &ReadOptions::default()).unwrap();
    let ikg = Ikg::new(catalog, &Settings::default(), &cpu()).unwrap();
    let (mut state, turn) =
        (State::default(), Turn::inform([("genre", "scary"), ("by", "jane austen")]));
    state.advance(ikg.catalog(), &turn, Transition::Replace).unwrap();
    let ranking = ikg.ranker().rank(&state, 5).unwrap();
    let expected = [
        ("Dracula", 0.511_573),
        ("Emma", 0.243_924),
        ("Persuasion", 0.243_924),
        ("Jane Austen", 0.012_201),
    ];
    assert_eq!(ranking.entities.len(), expected.len());
    for (entity, (name, log_odds)) in ranking.entities.iter().zip(expected) {
        assert!(entity.name == name && (entity.log_odds / log_odds - 1.0).abs() < 1e-3, "{entity}");
    }
}
