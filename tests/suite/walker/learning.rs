//! What the models can learn.

use kgdial::corpus::Dialog;
use kgdial::walker::{Modalities, Preset, Progress};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{
    FILMS, ask, cpu, dialog, fact, film, film_dialogs, film_graph, film_triples, graph_of, small,
    train,
};
use crate::support::assert_fails;

/// The relation accuracy on films that training never saw, where each film is asked about both ways.
fn accuracy(
    preset: Preset,
    modalities: Modalities,
    for_director: &[&str],
    for_year: &[&str],
) -> f64 {
    let both = |number| {
        [
            dialog(for_director, vec![fact(number, "directed_by")]),
            dialog(for_year, vec![fact(number, "release_year")]),
        ]
    };
    let (graph, dialogs) = (film_graph(), (0..FILMS).flat_map(both).collect::<Vec<Dialog>>());
    // Drawn at random, or else the counts alone would tell which question a film has left.
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let drawn: Vec<Dialog> = (0..180).map(|_| dialogs[rng.random_range(0..36)].clone()).collect();
    let mut training = small(preset, &graph, &drawn, 8);
    training.settings.modalities = modalities;
    train(&training).evaluate_all(&dialogs[36..]).unwrap().given_start.relation_accuracy
}

#[test]
fn word_order_alone_decides_the_relation() {
    let said = [["red before blue please"], ["blue before red please"]];
    for preset in [Preset::Paper, Preset::Default] {
        assert_eq!(accuracy(preset, Modalities::Sentence, &said[0], &said[1]), 1.0, "{preset:?}");
        assert!(accuracy(preset, Modalities::Entities, &said[0], &said[1]) <= 0.5, "{preset:?}");
    }
}

#[test]
fn an_earlier_utterance_alone_decides_the_relation() {
    let said = [["people matter", "I see", "go on"], ["dates matter", "I see", "go on"]];
    for preset in [Preset::Paper, Preset::Default] {
        assert_eq!(accuracy(preset, Modalities::Dialog, &said[0], &said[1]), 1.0, "{preset:?}");
        assert!(accuracy(preset, Modalities::Sentence, &said[0], &said[1]) <= 0.5, "{preset:?}");
    }
}

#[test]
fn every_preset_learns_its_corpus() {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    // A third of the paths have two hops, which Tri-LSTM cannot take.
    let floors = [
        (Preset::Default, 0.95),
        (Preset::Paper, 0.7),
        (Preset::Seq2seq, 0.7),
        (Preset::TriLstm, 0.6),
        (Preset::ExtEd, 0.7),
        (Preset::Counting, 0.9),
    ];
    for (preset, floor) in floors {
        let walker = train(&small(preset, &graph, &dialogs, 25));
        let evaluation = walker.evaluate_all(&dialogs).unwrap();
        assert_eq!((evaluation.turns, evaluation.linked.start_recall), (dialogs.len(), 1.0));
        assert!(evaluation.given_start.target_recall[&3] >= floor, "{preset:?}: {evaluation:?}");
    }
}

#[test]
fn a_graph_alone_gives_a_model_that_answers_questions_and_takes_new_facts() {
    let graph = film_graph();
    let walker = train(&small(Preset::Default, &graph, &[], 6));
    for (question, answer) in [
        ("Who is the director of Film 9?", "Director 2"),
        ("When did film 13 come out?", "1993"),
        ("Which film was directed by Director 6?", "Film "),
        ("What is the cast of Film 2?", "Actor "),
    ] {
        let best = &ask(&walker, &[], question, 1).answers[0];
        assert!(best.entity.starts_with(answer) && best.path.len() == 1, "{question} {best:?}");
    }

    let mut triples = film_triples().split_off(4);
    triples.extend(
        [
            ["Nightfall", "directed_by", "Newcomer"],
            ["Nightfall", "release_year", "1991"],
            ["Nightfall", "composer", "Director 1"],
        ]
        .map(|triple| triple.map(str::to_owned)),
    );
    let updated = walker.with_graph(&graph_of(&triples)).unwrap();
    assert_eq!(ask(&updated, &[], "Who directed Nightfall?", 1).answers[0].entity, "Newcomer");
    assert_eq!(
        ask(&updated, &[], "Who is the composer of Nightfall?", 1).answers[0].entity,
        "Director 1"
    );
    assert!(ask(&updated, &[], "Who directed Film 0?", 1).starts.is_empty());
}

#[test]
fn the_same_facts_in_another_order_change_no_answer() {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    let reordered = graph_of(&film_triples().into_iter().rev().collect::<Vec<_>>());
    for preset in [Preset::Default, Preset::Paper, Preset::ExtEd] {
        let walker = train(&small(preset, &graph, &dialogs, 2));
        let [before, after] = [&walker, &walker.with_graph(&reordered).unwrap()]
            .map(|it| ask(it, &[], "Who made Film 8?", 3));
        assert_eq!(before.answers.len(), 3);
        for (before, after) in before.answers.iter().zip(&after.answers) {
            assert!(
                before.path == after.path && (before.score - after.score).abs() < 1e-4,
                "{preset:?}"
            );
        }
    }
}

#[test]
fn fine_tuning_learns_new_words_and_keeps_the_old() {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    let base = train(&small(Preset::Paper, &graph, &dialogs, 15));
    let cast =
        |number| dialog(&[&format!("faces in {}", film(number))], vec![fact(number, "starring")]);
    let new: Vec<Dialog> = (0..FILMS).map(cast).collect();
    let mixed = [&new[..], &dialogs[..12]].concat();
    let mut training = small(Preset::Paper, &graph, &mixed, 15);
    training.base = Some(&base);
    let tuned = train(&training);
    let accuracy = |walker: &kgdial::walker::Walker, dialogs| {
        walker.evaluate_all(dialogs).unwrap().given_start.relation_accuracy
    };
    assert!(
        accuracy(&base, &new) < 0.2
            && accuracy(&tuned, &new) > 0.8
            && accuracy(&tuned, &dialogs) > 0.6
    );
}

#[test]
fn adversarial_training_needs_domains_and_still_learns() {
    let (graph, mut dialogs) = (film_graph(), film_dialogs());
    let mut training = small(Preset::Paper, &graph, &dialogs, 25);
    training.settings.adversarial = true;
    assert_fails(training.run(&cpu(), &mut |_| {}), "two or more domains");
    let settings = training.settings;

    for (dialog, domain) in
        dialogs.iter_mut().zip([Some("old"), Some("new"), None, Some("new")].iter().cycle())
    {
        dialog.domain = domain.map(str::to_owned);
    }
    let mut training = small(Preset::Paper, &graph, &dialogs, 25);
    training.settings = settings;
    assert!(train(&training).evaluate_all(&dialogs).unwrap().given_start.relation_accuracy > 0.8);
}

#[test]
fn the_best_epoch_by_validation_is_kept() {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    // The more that training learns, the worse it does on these.
    let contrary =
        |number| dialog(&[&format!("Who made {}?", film(number))], vec![fact(number, "starring")]);
    let contrary: Vec<Dialog> = (0..FILMS).map(contrary).collect();
    let mut training = small(Preset::Paper, &graph, &dialogs, 10);
    training.validation = &contrary;
    let mut kept = None;
    let mut record = |progress: Progress<'_>| {
        if let Progress::Epoch { epoch, recall, best: true, .. } = progress {
            kept = Some((epoch, recall.unwrap().clone()));
        }
    };
    let walker = training.run(&cpu(), &mut record).unwrap();
    let (epoch, recall) = kept.unwrap();
    assert!(epoch < 10);
    assert_eq!(walker.evaluate_all(&contrary).unwrap().given_start, recall);
}

#[test]
fn unusable_paths_are_counted_by_cause() {
    let (graph, mut dialogs) = (film_graph(), film_dialogs());
    let walker = train(&small(Preset::Counting, &graph, &dialogs, 1));
    let step = |triple: [&str; 3]| triple.map(str::to_owned);
    dialogs.extend([
        dialog(&["hi"], vec![step(["film 0", "Directed By", "DIRECTOR 0"])]),
        dialog(&[], vec![fact(0, "directed_by")]),
        dialog(&["hi"], vec![step(["Film 99", "directed_by", "Director 0"])]),
        dialog(&["hi"], vec![step(["Film 0", "eaten_by", "Director 0"])]),
        dialog(&["hi"], vec![step(["Film 0", "directed_by", "Director 1"])]),
        dialog(&["hi"], vec![fact(0, "directed_by"), fact(1, "directed_by")]),
    ]);
    let evaluation = walker.evaluate_all(&dialogs).unwrap();
    assert_eq!(evaluation.turns, 3 * FILMS + 1);
    assert_eq!(evaluation.skipped.0.values().collect::<Vec<_>>(), [&1; 5]);
    assert_fails(walker.evaluate_all(&dialogs[3 * FILMS + 1..]), "1 with no earlier utterance");
}

#[test]
fn fine_tuning_counts_no_dialog_twice() {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    let mut training = small(Preset::Counting, &graph, &dialogs, 1);
    let (whole, part) =
        (train(&training), train(&small(Preset::Counting, &graph, &dialogs[..30], 1)));
    training.base = Some(&part);
    assert_eq!(ask(&train(&training), &[], "Film 3", 5), ask(&whole, &[], "Film 3", 5));
}

#[test]
fn a_relation_that_is_asked_for_comes_first_however_many_targets_share_it() {
    let mut triples = film_triples();
    for number in 0..4 {
        triples
            .extend((0..300).map(|it| [film(number), "extras".to_owned(), format!("Person {it}")]));
    }
    let graph = graph_of(&triples);
    let mut training = small(Preset::Default, &graph, &[], 6);
    training.settings.hops = Some(1);
    let answers = ask(&train(&training), &[], "Who are the extras of Film 2?", 300).answers;
    assert!(answers.len() == 300 && answers.iter().all(|answer| answer.path[0][1] == "extras"));
}
