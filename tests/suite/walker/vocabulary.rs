//! Which words of the training dialogs a model file stores.

use kgdial::graph::Names;
use kgdial::store::Reader;
use kgdial::walker::{Preset, Walker};

use super::{dialog, fact, film_dialogs, film_graph, small, train};
use crate::support::Scratch;

fn read_stored_words(walker: &Walker) -> Vec<String> {
    let scratch = Scratch::new();
    walker.save(scratch.path("model")).unwrap();
    let reader = Reader::open(&scratch.path("model"), "walker").unwrap();
    let words: Vec<String> =
        Names::load(&reader, "vocabulary").unwrap().iter().map(str::to_owned).collect();
    assert!(words[2..].is_sorted(), "{words:?}");
    words
}

#[test]
fn only_words_of_three_distinct_dialogs_are_stored_and_they_are_sorted() {
    let (graph, mut dialogs, scratch) = (film_graph(), film_dialogs(), Scratch::new());
    let create_dialog = |texts: &[&str]| dialog(texts, vec![fact(0, "starring")]);
    dialogs.extend([
        create_dialog(&["echoed echoed", "echoed"]),
        create_dialog(&["copied"]),
        create_dialog(&["copied"]),
        create_dialog(&["Copied!"]),
        create_dialog(&["zither paired 5500000000000004"]),
        create_dialog(&["paired zither 5500000000000004"]),
        create_dialog(&["zither 5500000000000004"]),
    ]);
    // Past the words that are always taken from a file, only those of the vocabulary are.
    let mut vectors: String = (0..50_000).map(|index| format!("w{index} 1\n")).collect();
    vectors.push_str("echoed 1\nzither 1\n");
    let vectors = scratch.file("vectors.txt", vectors);
    for word_vectors in [None, Some(vectors.as_path())] {
        let mut training = small(Preset::Default, &graph, &dialogs, 0);
        (training.word_vectors, training.settings.word_size) = (word_vectors, Some(1));
        let words = read_stored_words(&train(&training));
        let is_stored = ["zither", "echoed", "copied", "paired", "5500000000000004"]
            .map(|word| words.iter().any(|stored_word| stored_word == word));
        assert_eq!(is_stored, [true, false, false, false, false]);
    }
}

#[test]
fn sorting_a_fine_tuned_vocabulary_keeps_each_word_with_its_vector() {
    let (graph, dialogs, scratch) = (film_graph(), film_dialogs(), Scratch::new());
    let base = train(&small(Preset::Default, &graph, &dialogs, 1));
    let new_dialogs: Vec<_> = (0..3)
        .map(|index| dialog(&[&format!("aardvark Film {index}")], vec![fact(index, "starring")]))
        .collect();
    let mut training = small(Preset::Default, &graph, &new_dialogs, 1);
    training.base = Some(&base);
    let walker = train(&training);
    assert!(read_stored_words(&walker).contains(&"aardvark".to_owned()));
    walker.save(scratch.path("model")).unwrap();
    let reopened = Walker::open(scratch.path("model"), &super::cpu()).unwrap();
    let ask = |walker| super::ask(walker, &[], "Who made aardvark Film 2?", 3);
    assert_eq!(ask(&walker), ask(&reopened));
}
