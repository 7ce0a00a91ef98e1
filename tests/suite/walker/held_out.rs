//! Evaluation leaves out the dialogs that training used.

use kgdial::corpus::Split;
use kgdial::walker::{Preset, Walker};

use super::{cpu, film_dialogs, film_graph, small, train};
use crate::support::{Scratch, assert_fails};

#[test]
fn an_edited_split_corpus_is_scored_on_its_test_part_only() {
    let (graph, dialogs, scratch) = (film_graph(), film_dialogs(), Scratch::new());
    let split = Split::new(&dialogs, 0);
    let [training_part, validation_part, test_part] = split.parts(dialogs.clone());
    let mut training = small(Preset::Counting, &graph, &training_part, 1);
    (training.validation, training.split) = (&validation_part, Some(split));
    train(&training).save(scratch.path("model")).unwrap();
    let walker = Walker::open(scratch.path("model"), &cpu()).unwrap().with_graph(&graph).unwrap();
    let expected = walker.evaluate_all(&test_part).unwrap();

    let mut shortened = dialogs.clone();
    shortened.retain(|dialog| *dialog != training_part[0]);
    let mut respelled = dialogs.clone();
    for turn in respelled.iter_mut().flat_map(|dialog| &mut dialog.turns) {
        turn.text = turn.text.to_lowercase().replace('?', " ?");
    }
    for corpus in [dialogs, shortened, respelled] {
        let actual = walker.evaluate(&corpus).unwrap();
        assert_eq!((actual.turns, &actual.given_start), (expected.turns, &expected.given_start));
        assert_eq!(actual.exclusion.excluded_dialogs, corpus.len() - test_part.len());
        assert!(!actual.exclusion.may_include_trained);
    }
    assert_fails(walker.evaluate(&training_part), "dialogs were used for training or validation");
}

#[test]
fn fine_tuning_adds_to_the_trained_dialogs_and_a_separate_validation_set_is_scored() {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    let base = train(&small(Preset::Counting, &graph, &dialogs[..20], 1));
    let mut training = small(Preset::Counting, &graph, &dialogs[20..50], 1);
    (training.base, training.validation) = (Some(&base), &dialogs[50..]);
    let evaluation = train(&training).evaluate(&dialogs).unwrap();
    assert_eq!((evaluation.turns, evaluation.exclusion.excluded_dialogs), (22, 50));
}
