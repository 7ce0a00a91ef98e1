//! Model files, checkpoints, word vectors and splits.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use kgdial::corpus::{Split, infer_domains};
use kgdial::graph::Names;
use kgdial::store::Reader;
use kgdial::walker::{Preset, Progress, Training, Walker};

use super::{
    FILMS, ask, cpu, dialog, fact, film, film_dialogs, film_graph, film_triples, graph_of, small,
    train,
};
use crate::support::{Scratch, assert_fails};

fn bytes(walker: &Walker) -> Vec<u8> {
    let scratch = Scratch::new();
    walker.save(scratch.path("model")).unwrap();
    std::fs::read(scratch.path("model")).unwrap()
}

#[test]
fn a_saved_model_of_any_preset_answers_the_same() {
    let (graph, dialogs, scratch) = (film_graph(), film_dialogs(), Scratch::new());
    for preset in [
        Preset::Default,
        Preset::Paper,
        Preset::Seq2seq,
        Preset::TriLstm,
        Preset::ExtEd,
        Preset::Counting,
    ] {
        let walker = train(&small(preset, &graph, &dialogs, 1));
        let opened = Walker::open(scratch.file("model", bytes(&walker)), &cpu()).unwrap();
        let [before, after] =
            [&walker, &opened].map(|it| ask(it, &["Actor 1"], "Who made Film 2?", 3));
        assert!(before == after && before.answers.len() == 3, "{preset:?}");
        assert!(bytes(&opened) == bytes(&walker), "{preset:?}");
    }
}

#[test]
fn an_interrupted_run_resumes_to_the_same_bytes() {
    let (graph, dialogs, scratch) = (film_graph(), film_dialogs(), Scratch::new());
    let checkpoint = scratch.path("checkpoint");
    let resumed_after = |training: &Training<'_>| {
        let mut resumed = None;
        let mut record = |progress: Progress<'_>| {
            if let Progress::Resumed(epochs) = progress {
                resumed = Some(epochs);
            }
        };
        let walker = training.run(&cpu(), &mut record).unwrap();
        (resumed, bytes(&walker))
    };
    for preset in [Preset::Default, Preset::Paper] {
        let mut training = small(preset, &graph, &dialogs[..60], 4);
        (training.validation, training.recipe.questions) = (&dialogs[60..], Some(40));
        let whole = bytes(&train(&training));

        training.checkpoint = Some(&checkpoint);
        let mut interrupt = |progress: Progress<'_>| {
            if let Progress::Step { epoch: 3, .. } = progress {
                resume_unwind(Box::new(()));
            }
        };
        assert!(catch_unwind(AssertUnwindSafe(|| training.run(&cpu(), &mut interrupt))).is_err());
        assert!(resumed_after(&training) == (Some(2), whole.clone()), "{preset:?}");

        training.recipe.seed += 1;
        let checkpoint_bytes = std::fs::read(&checkpoint).unwrap();
        assert_fails(training.run(&cpu(), &mut |_| {}), "differs in seed (was 0, is 1)");
        assert!(std::fs::read(&checkpoint).unwrap() == checkpoint_bytes);
        std::fs::remove_file(&checkpoint).unwrap();
    }
}

#[test]
fn word_vectors_are_read_with_or_without_a_header() {
    let (graph, dialogs, scratch) = (film_graph(), film_dialogs(), Scratch::new());
    let run = |text: &str, width| {
        let path = scratch.file("vectors.txt", text);
        let mut training = small(Preset::Paper, &graph, &dialogs, 1);
        (training.word_vectors, training.settings.word_size) = (Some(path.as_path()), width);
        training.run(&cpu(), &mut |_| {})
    };
    let plain = "Zebra 0.25 -1 3e-1\nwho 1 2 3\nzebra 9 9 9\n. . . 1 1 1\n";
    let walker = run(plain, None).unwrap();
    assert_eq!(walker.settings().word_size, Some(3));
    assert!(
        bytes(&walker)
            == bytes(
                &run(&format!("\u{feff}4 3\n{plain}\n").replace('\n', " \r\n"), Some(3)).unwrap()
            )
    );
    let reader = Reader::open(&scratch.file("model", bytes(&walker)), "walker").unwrap();
    let row = Names::load(&reader, "vocabulary").unwrap().id("zebra").unwrap() as usize;
    assert_eq!(
        reader.matrix("weights.encoder.words").unwrap().row(row).to_vec(),
        [0.25, -1.0, 0.3]
    );

    assert_fails(
        run(plain, Some(2)),
        "vectors.txt:1: a vector of 3 numbers, where the word size is 2",
    );
    assert_fails(
        run("a 1 2 3\nb 1 2\n", None),
        "vectors.txt:2: a vector of 2 numbers, where the word size is 3",
    );
    assert_fails(run("a 1 nan 3\n", None), "\"nan\" is not a number");
    assert_fails(run(&format!("a{}", " 1".repeat(4097)), None), "where the limit is 4096");
    assert_fails(run("", None), "holds no word vectors");
}

#[test]
fn a_split_follows_the_seed_and_not_the_order() {
    let dialogs: Vec<_> =
        (0..200).map(|it| dialog(&[&format!("number {it}")], vec![fact(0, "starring")])).collect();
    let reversed: Vec<_> = dialogs.iter().rev().cloned().collect();
    let split = Split::new(&dialogs, 5);
    assert!(split.is_of(&reversed) && !split.is_of(&dialogs[1..]));
    let parts = split.parts(dialogs.clone());
    assert_eq!(parts.each_ref().map(Vec::len), [140, 30, 30]);
    assert!(split.parts(reversed)[2].iter().rev().eq(&parts[2]));
    assert_ne!(Split::new(&dialogs, 6).parts(dialogs)[2], parts[2]);
}

#[test]
fn domains_are_inferred_only_where_there_is_no_label_and_no_tie() {
    let said =
        ["A good novel to read, or a film?", "Which TEAM is he on?", "a book or a movie", "a song"];
    let mut dialogs = said.map(|text| dialog(&[text], vec![fact(0, "release_year")]));
    dialogs[3].domain = Some("mine".into());
    assert_eq!(infer_domains(&mut dialogs), 2);
    assert_eq!(
        dialogs.each_ref().map(|it| it.domain.as_deref()),
        [Some("books"), Some("sports"), None, Some("mine")]
    );
}

#[test]
fn a_gold_path_in_another_case_is_matched_where_one_name_fits() {
    let triples = [["Up", "by", "Docter"], ["UP", "in", "India"], ["Emma", "by", "Austen"]];
    let graph = kgdial::graph::Graph::from_triples(triples);
    let said = |triple: [&str; 3]| dialog(&["hi"], vec![triple.map(str::to_owned)]);
    let walker = train(&small(Preset::Counting, &graph, &[said(triples[0])], 1));
    let paths = [["EMMA", "By", "austen"], ["UP", "in", "india"], ["up", "by", "Docter"]];
    let evaluation = walker.evaluate_all(&paths.map(said)).unwrap();
    assert_eq!(evaluation.turns, 2);
    assert_eq!(evaluation.skipped.to_string(), "1 with an entity that the graph lacks");
}

#[test]
fn a_table_large_enough_to_be_read_into_its_own_pages_answers_the_same() {
    let mut triples = film_triples();
    triples
        .extend((0..1100).map(|it| [format!("Extra {it}"), "starring".into(), film(it % FILMS)]));
    let (graph, dialogs) = (graph_of(&triples), film_dialogs());
    let mut training = small(Preset::Paper, &graph, &dialogs, 0);
    (training.settings.entity_size, training.recipe.embedding_epochs) = (512, Some(1));
    let (walker, scratch) = (train(&training), crate::support::Scratch::new());
    walker.save(scratch.path("model")).unwrap();
    let opened = Walker::open(scratch.path("model"), &cpu()).unwrap();
    let [before, after] = [&walker, &opened].map(|it| ask(it, &[], "Who made Film 3?", 10));
    assert_eq!((before.answers.len(), &before), (10, &after));
}

#[cfg(unix)]
#[test]
fn a_checkpoint_has_the_mode_of_its_model_and_a_damaged_one_gets_a_hint() {
    use std::os::unix::fs::PermissionsExt;

    let (graph, dialogs, scratch) = (film_graph(), film_dialogs(), Scratch::new());
    let (model_path, checkpoint) = (scratch.file("model", ""), scratch.path("checkpoint"));
    std::fs::set_permissions(&model_path, PermissionsExt::from_mode(0o600)).unwrap();
    let mut training = small(Preset::Default, &graph, &dialogs[..6], 2);
    training.checkpoint = Some(&checkpoint);
    training.model_path = Some(&model_path);
    train(&training);
    assert_eq!(checkpoint.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    scratch.file("checkpoint", "truncated");
    assert_fails(training.run(&cpu(), &mut |_| {}), "or delete it to start again");
}
