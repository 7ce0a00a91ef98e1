//! Search against brute force, and what a reply holds.

use std::collections::{BTreeMap, BTreeSet};

use kgdial::graph::{EntityId, Graph};
use kgdial::walker::{Answer, MAX_TOP, MAX_UTTERANCE_BYTES, Options, Preset, Query};
use proptest::prelude::*;

use super::{ask, dialog, fact, film_dialogs, film_graph, graph_of, small, train};
use crate::support::{assert_fails, seeded};

fn within_reach(graph: &Graph, start: &str, hops: usize) -> BTreeSet<String> {
    let mut reached = BTreeSet::from([graph.entity(start).unwrap()]);
    for _ in 0..hops {
        let edges: Vec<usize> = reached.iter().flat_map(|&entity| graph.edges(entity)).collect();
        reached.extend(edges.into_iter().map(|edge| EntityId(graph.edge_targets()[edge])));
    }
    reached.into_iter().map(|entity| graph.entities().name(entity.0).to_owned()).collect()
}

#[track_caller]
fn assert_real_path(graph: &Graph, start: &str, answer: &Answer, hops: usize) {
    let mut at = start;
    for [subject, relation, object] in &answer.path {
        let [from, to] = [subject, object].map(|name| graph.entity(name).unwrap());
        let edge = graph.find_edge(from, graph.find_relation(relation).unwrap(), to);
        assert!(subject == at && edge.is_some(), "{answer:?}");
        at = object;
    }
    assert!(at == answer.entity && answer.path.len() <= hops, "{answer:?}");
}

proptest! {
    #![proptest_config(seeded(48))]

    /// The graphs have loops, parallel edges and islands, and so few walks that the widest beam holds all.
    #[test]
    fn a_wide_search_finds_all_in_reach_and_a_narrow_one_nothing_better(
        edges in prop::collection::vec(("[a-g]", "~?[xy]", "[a-g]"), 0..9),
        preset in prop::sample::select(&[Preset::Default, Preset::Paper, Preset::Seq2seq, Preset::Counting]),
        hops in 1..=4usize,
        top in 1..4usize,
    ) {
        let mut triples = vec![["a", "x", "b"].map(str::to_owned)];
        triples.extend(edges.into_iter().map(<[String; 3]>::from));
        let (graph, dialogs) = (graph_of(&triples), [dialog(&["go"], vec![triples[0].clone()])]);
        let mut training = small(preset, &graph, &dialogs, 2);
        (training.settings.hops, training.recipe.embedding_epochs) = (Some(hops), Some(1));
        let mut walker = train(&training);
        let mut search = |beam, top| {
            walker.set_beam(beam).unwrap();
            let query = Query { entities: vec!["a".into()], ..Query::new("go") };
            let answers = walker.session().ask(&query, Options { top, attention: false }).unwrap().answers;
            answers.iter().for_each(|answer| assert_real_path(walker.graph(), "a", answer, hops));
            assert!(answers.is_sorted_by(|a, b| a.score >= b.score));
            answers
        };
        let (all, best, narrow) = (search(MAX_TOP, MAX_TOP), search(MAX_TOP, top), search(1, top));

        let scores: BTreeMap<_, _> = all.iter().map(|it| (it.entity.clone(), it.score)).collect();
        let mut expected = within_reach(walker.graph(), "a", hops);
        expected.remove("a");
        prop_assert!(all.len() == expected.len() && scores.keys().eq(&expected), "{all:?}");
        prop_assert_eq!(best.len(), top.min(all.len()));
        prop_assert!(best.iter().zip(&all).all(|(a, b)| (a.score - b.score).abs() < 1e-5), "{best:?}");
        prop_assert!(narrow.iter().all(|it| it.score <= scores[&it.entity] + 1e-5), "{narrow:?}");
    }
}

#[test]
fn where_walks_may_return_the_probabilities_of_all_answers_sum_to_one() {
    let (graph, mut dialogs) = (film_graph(), film_dialogs());
    let [film, _, director] = fact(0, "directed_by");
    dialogs.push(dialog(
        &["again"],
        vec![fact(0, "directed_by"), [director, "~directed_by".into(), film]],
    ));
    for preset in [Preset::Default, Preset::Counting, Preset::ExtEd] {
        let reply =
            ask(&train(&small(preset, &graph, &dialogs, 2)), &[], "Film 5 and Actor 3", 1000);
        assert_eq!(reply.starts.len(), 2);
        let total: f32 = reply.answers.iter().map(|answer| answer.score).sum();
        assert!((total - 1.0).abs() < 1e-4, "{preset:?}: {total}");
    }
}

#[test]
fn a_hub_outgrows_the_first_recording_and_loses_no_edge() {
    let triples: Vec<_> =
        (0..9000).map(|it| [format!("Town {it}"), "in".into(), "Hubland".into()]).collect();
    let (graph, dialogs) = (graph_of(&triples), [dialog(&["where"], vec![triples[0].clone()])]);
    let mut training = small(Preset::Default, &graph, &dialogs, 1);
    (training.settings.hops, training.recipe.embedding_epochs) = (Some(2), Some(1));
    assert_eq!(ask(&train(&training), &[], "Town 7", 1000).answers.len(), 1000);
}

#[test]
fn a_batch_answers_as_single_queries_do_and_keeps_errors_apart() {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    let walker = train(&small(Preset::Default, &graph, &dialogs, 3));
    let mut queries: Vec<Query> =
        (0..40).map(|it| Query::new(format!("Who made Film {}?", it % 30))).collect();
    queries[3].entities = vec!["Flim 3".into()];
    queries[4].text = "x".repeat(MAX_UTTERANCE_BYTES + 1);
    for (query, text) in queries[5..].iter_mut().zip([
        String::new(),
        "🎬🍿".into(),
        "谁导演了".into(),
        "so ".repeat(10_000),
    ]) {
        *query = Query { entities: vec!["Film 1".into()], ..Query::new(text) };
    }
    let options = Options::default();
    let mut replies =
        walker.session().ask_all(&queries, options).unwrap().into_iter().zip(&queries).enumerate();
    for (place, (reply, query)) in &mut replies {
        match place {
            3 => assert_fails(reply, "the nearest are [\"Film 3\""),
            4 => assert_fails(reply, "length in bytes must be from 0 to 100000"),
            _ => {
                let (reply, single) =
                    (reply.unwrap(), walker.session().ask(query, options).unwrap());
                assert_eq!(reply.answers.len(), if (24..30).contains(&place) { 0 } else { 5 });
                for (batched, single) in reply.answers.iter().zip(&single.answers) {
                    assert!(
                        batched.path == single.path && (batched.score - single.score).abs() < 1e-5
                    );
                }
            }
        }
    }
}

#[test]
fn attention_is_a_distribution_over_what_was_read() {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    let walker = train(&small(Preset::Default, &graph, &dialogs, 3));
    let queries = [
        Query::new("Actor 1"),
        Query { history: vec!["Hi".into(), "Yes?".into()], ..Query::new("Who made Film 3?") },
    ];
    let replies = walker.session().ask_all(&queries, Options { top: 1, attention: true }).unwrap();
    let attention = replies[1].as_ref().unwrap().answers[0].attention.clone().unwrap();
    let (words, on_words): (Vec<String>, Vec<f32>) = attention.words.into_iter().unzip();
    let (relations, on_relations): (BTreeSet<String>, Vec<f32>) =
        attention.relations[0].iter().cloned().unzip();
    assert_eq!(words, ["who", "made", "film 3"]);
    assert_eq!(
        relations,
        ["STOP", "directed_by", "release_year", "starring"].map(str::to_owned).into()
    );
    assert_eq!(
        (attention.modalities.len(), attention.history.len(), attention.relations.len()),
        (3, 2, 2)
    );
    let on_modalities = attention.modalities.iter().map(|(_, weight)| *weight).collect();
    for weights in [on_words, on_relations, on_modalities, attention.history] {
        assert!((weights.iter().sum::<f32>() - 1.0).abs() < 1e-5);
    }
}

#[test]
fn ties_count_against_the_model() {
    let graph = film_graph();
    let seen = [dialog(&["hi"], vec![fact(0, "directed_by")])];
    let walker = train(&small(Preset::Counting, &graph, &seen, 1));
    // The director comes first, then the year, and the two actors tie.
    let recall =
        walker.evaluate_all(&[dialog(&["hi"], vec![fact(0, "starring")])]).unwrap().given_start;
    assert_eq!((recall.target_recall[&3], recall.target_recall[&5]), (0.0, 1.0));
}
