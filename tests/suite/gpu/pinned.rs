//! What the systems ask of CUDA for a step or a turn, as the emulator counts it.
//!
//! The figures are in `tests/fixtures/cuda-traffic.txt`. After a change that is meant to move them,
//! run this with `KGDIAL_UPDATE=1`, and review that file's diff.

use kgdial::compute::{Device, Traffic};
use kgdial::ikg::{Catalog, Ikg, Settings, State, Transition, Turn};
use kgdial::walker::{Options, Preset, Progress, Query, Walker};

use super::emulator::{Counters, seen_during};
use crate::walker::{film_dialogs, film_graph, small};

const PINNED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/cuda-traffic.txt");

/// A small model, and its lightest step of two examples. Others also record the program anew, or
/// begin a fold.
fn walker_step(device: &Device, preset: Preset) -> (Walker, Traffic) {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    let mut training = small(preset, &graph, &dialogs, 1);
    (training.recipe.batch_size, training.recipe.embedding_epochs) = (2, Some(1));
    let mut marks = Vec::new();
    let mut mark = |progress: Progress<'_>| {
        marks.extend(matches!(progress, Progress::Step { .. }).then(Counters::now));
    };
    let walker = training.run(device, &mut mark).unwrap();
    let mut steps: Vec<Traffic> = marks.windows(2).map(|pair| pair[1].since(pair[0])).collect();
    steps.retain(|step| step.submissions > 0);
    (walker, *steps.iter().min_by_key(|step| (step.waits, step.bytes_to_device)).unwrap())
}

/// A warm session's answer to a sentence that it has not seen.
fn walker_turn(walker: &Walker) -> Traffic {
    let mut session = walker.session();
    let mut ask = |text| {
        let query = Query { history: vec!["I liked Actor 2".into()], ..Query::new(text) };
        let reply = session.ask(&query, Options { top: 5, attention: false }).unwrap();
        assert!(!reply.answers.is_empty());
    };
    ask("Who made Film 3?");
    seen_during(|| ask("Who made Film 4?"))
}

fn ikg_turn(device: &Device) -> Traffic {
    let table = "Name,Food,Area\nLotus,Thai,North\nForno,Pizza,South\nSiam,Thai,South\n";
    let ikg = Ikg::new(Catalog::parse(table).unwrap(), &Settings::default(), device).unwrap();
    let (mut ranker, mut state) = (ikg.ranker(), State::default());
    let mut tell = |slot| {
        state.advance(ikg.catalog(), &Turn::inform([slot]), Transition::Replace).unwrap();
        assert_eq!(ranker.rank(&state, 2).unwrap().entities.len(), 2);
    };
    tell(("food", "thai"));
    seen_during(|| tell(("area", "south")))
}

#[test(emulator)]
fn a_step_or_a_turn_is_one_graph_launch_one_wait_and_the_pinned_traffic(device: Device) {
    let mut jobs = Vec::new();
    for preset in [Preset::Default, Preset::Paper] {
        let (walker, step) = walker_step(&device, preset);
        jobs.push((format!("Walker step, {preset:?}"), step));
        jobs.push((format!("Walker turn, {preset:?}"), walker_turn(&walker)));
    }
    jobs.push(("IKG turn".into(), ikg_turn(&device)));

    let mut table =
        format!("{:<24}{:>8}{:>10}{:>12}\n", "job", "kernels", "bytes up", "bytes down");
    for (
        job,
        Traffic { submissions, kernels, waits, bytes_to_device: up, bytes_to_host: down, .. },
    ) in jobs
    {
        assert_eq!((submissions, waits), (1, 1), "{job}");
        table += &format!("{job:<24}{kernels:>8}{up:>10}{down:>12}\n");
    }
    if std::env::var_os("KGDIAL_UPDATE").is_some() {
        std::fs::write(PINNED, &table).unwrap();
    }
    let pinned = std::fs::read_to_string(PINNED).unwrap();
    assert!(
        table == pinned,
        "got\n{table}not\n{pinned}if that is meant, rerun with KGDIAL_UPDATE=1"
    );
}
