//! What the Walker and TransE submit to a GPU: wide batches, and steps that send little and wait late.

use kgdial::compute::{Device, Traffic};
use kgdial::embed;
use kgdial::walker::{Options, Preset, Progress, Query, Walker};

use crate::support::Scratch;
use crate::walker::{film_dialogs, film_graph, small};

fn count_traffic<T>(work: impl FnOnce() -> T) -> (T, Traffic) {
    let before = Traffic::of_this_thread();
    let result = work();
    (result, Traffic::of_this_thread() - before)
}

#[test(cuda, wgpu)]
fn training_step_sends_indices_in_one_copy_and_runs_ahead(device: Device) {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    let mut training = small(Preset::Default, &graph, &dialogs, 1);
    training.recipe.questions = Some(48);
    training.recipe.batch_size = 10;
    training.recipe.embedding_epochs = Some(1);
    let mut totals = Vec::new();
    let mut record_totals = |progress: Progress<'_>| {
        totals.extend(matches!(progress, Progress::Step { .. }).then(Traffic::of_this_thread));
    };
    training.run(&device, &mut record_totals).unwrap();

    // Each of the 12 steps has a new fold. Four are queued by the time that the first is read.
    let steps: Vec<Traffic> = totals.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let submissions: Vec<u64> = steps.iter().map(|step| step.submissions).collect();
    assert_eq!(submissions, [1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0]);
    for step in &steps[..8] {
        assert_eq!((step.copies_to_device, step.waits), (1, 1));
        assert!(step.bytes_to_device < 4096, "{step:?}");
    }
}

#[test(cuda, wgpu)]
fn transe_runs_ahead_across_epochs(device: Device) {
    let settings = embed::Settings { dimensions: 8, negatives: 8, epochs: 6, ..Default::default() };
    let mut submissions = Vec::new();
    let mut record_submissions = |_, _| submissions.push(Traffic::of_this_thread().submissions);
    // An epoch is one step. The fourth has been submitted when the first reports its loss.
    embed::train(&film_graph(), &settings, &device, &mut record_submissions).unwrap();
    let later_submissions = submissions.iter().map(|total| total - submissions[0]);
    assert_eq!(Vec::from_iter(later_submissions), [0, 1, 2, 2, 2, 2]);
}

#[test(cuda, wgpu)]
fn ask_all_takes_256_turns_in_a_run_and_answers_like_the_cpu(device: Device) {
    let (graph, dialogs, scratch) = (film_graph(), film_dialogs(), Scratch::new());
    let mut training = small(Preset::Default, &graph, &dialogs, 1);
    training.settings.entity_size = 8;
    training.settings.hidden_size = 4;
    training.settings.beam = 2;
    let on_cpu = training.run(&Device::cpu(1).unwrap(), &mut |_| {}).unwrap();
    on_cpu.save(scratch.path("model")).unwrap();
    let on_gpu = Walker::open(scratch.path("model"), &device).unwrap();

    // The second batch has more tokens than the program of the first can hold.
    let create_query = |index: usize| match index {
        0..256 if !index.is_multiple_of(16) => Query::new("Hello"),
        300 => Query { entities: vec!["Nobody".into()], ..Query::new("Who?") },
        _ => Query::new(format!("Who made Film {} and when?", index % 24)),
    };
    let queries: Vec<Query> = (0..520).map(create_query).collect();
    let options = Options { top: 1, attention: false };
    let expected = on_cpu.session().ask_all(&queries, options).unwrap();
    let mut session = on_gpu.session();
    let replies = session.ask_all(&queries, options).unwrap();
    assert_eq!(replies.len(), expected.len());
    for (index, (reply, expected)) in replies.iter().zip(&expected).enumerate() {
        assert_eq!((reply.is_err(), expected.is_err()), (index == 300, index == 300));
        let (Ok(reply), Ok(expected)) = (reply, expected) else { continue };
        assert_eq!(reply.answers.len(), expected.answers.len(), "query {index}");
        for (answer, expected) in reply.answers.iter().zip(&expected.answers) {
            assert_eq!(answer.path, expected.path, "query {index}");
            assert!((answer.score - expected.score).abs() < 1e-4, "query {index}");
        }
    }

    let greetings = vec![Query::new("Hello"); 520];
    let (_, traffic) = count_traffic(|| session.ask_all(&greetings, options).unwrap());
    assert_eq!((traffic.submissions, traffic.waits), (3, 3));
}

#[cfg(feature = "cli")]
#[test(emulator)]
fn dry_run_times_the_host_and_bench_counts_what_was_submitted(_: Device) {
    let scratch = Scratch::new();
    let command = "bench train-default-1024 turn-default eval-paper transe ikg-1024 --scale 0.002 \
                   --seconds 0 --no-ceilings --json --device cuda";
    let run = |extra: &[&str]| {
        let arguments = [&Vec::from_iter(command.split(' '))[..], extra].concat();
        scratch.kgdial_with(&[("KGDIAL_EMULATOR_DRY_RUN", "1")], &arguments).json()
    };
    let report = run(&[]);
    assert!(report["device"].as_str().unwrap().contains("dry run: results are invalid"));
    let get_count = |report: &serde_json::Value, job: usize, name: &str| {
        report["jobs"][job][name]
            .as_u64()
            .unwrap_or_else(|| panic!("{name} of job {job}: {report}"))
    };
    for job in 0..5 {
        let critical_path = get_count(&report, job, "critical_path");
        assert!((1..=get_count(&report, job, "launches")).contains(&critical_path), "{report}");
        assert!(get_count(&report, job, "bytes_to_device") > 0, "{report}");
    }
    for job in [0, 3] {
        let counts = ["copies_to_device", "host_waits"].map(|name| get_count(&report, job, name));
        assert_eq!(counts, [1, 1], "{report}");
    }
    let unbridged = run(&["--compile-options", r#"{"max_upload_gap": 0}"#]);
    assert!(get_count(&unbridged, 0, "copies_to_device") > 1, "{unbridged}");
}
