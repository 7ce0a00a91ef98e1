//! Every backend trains and answers alike.

use kgdial::compute::Device;
use kgdial::walker::{Options, Preset, Progress, Query, Walker};

use super::{cpu, film_dialogs, film_graph, small};
use crate::support::Scratch;

/// Trains on the CPU and on `tested_device`, and asks each model on both.
fn agree(preset: Preset, tested_device: Device) {
    let (graph, dialogs, scratch) = (film_graph(), film_dialogs(), Scratch::new());
    let mut training = small(preset, &graph, &dialogs[..60], 1);
    (training.recipe.batch_size, training.recipe.embedding_epochs) = (3, Some(2));
    let mut queries = ["Who made Film 3?", "Film 20 or Film 1, how old?", "Hello"].map(Query::new);
    queries[1].history = vec!["I liked Actor 2".into()];

    let mut on_cpu = None;
    for device in [cpu(), tested_device.clone()] {
        let mut losses = Vec::new();
        let mut record = |progress: Progress<'_>| {
            if let Progress::Step { loss, .. } = progress {
                losses.push(loss);
            }
        };
        training.run(&device, &mut record).unwrap().save(scratch.path("model")).unwrap();
        assert!(losses.len() >= 20);
        let expected = on_cpu.get_or_insert_with(|| losses.clone());
        assert_eq!(losses.len(), expected.len());
        for (step, (loss, expected)) in losses.iter().zip(expected).enumerate() {
            assert!(
                (loss - *expected).abs() <= 1e-3 * *expected,
                "{device}, step {step}: {loss}, not {expected}"
            );
        }

        let replies = |device| {
            let walker = Walker::open(scratch.path("model"), &device).unwrap();
            let replies =
                walker.session().ask_all(&queries, Options { top: 4, attention: true }).unwrap();
            replies.into_iter().flat_map(|reply| reply.unwrap().answers).collect::<Vec<_>>()
        };
        let expected = replies(cpu());
        assert_eq!(expected.len(), 8);
        let answers = replies(tested_device.clone());
        assert_eq!(answers.len(), expected.len());
        for (answer, expected) in answers.iter().zip(&expected) {
            assert_eq!(answer.path, expected.path, "trained on {device}, asked on {tested_device}");
            assert!((answer.score - expected.score).abs() <= 1e-4 * expected.score.abs().max(1.0));
        }
    }
}

#[test(cpu, cuda, wgpu)]
fn the_papers_model_has_the_same_losses_and_answers_on_every_backend(device: Device) {
    agree(Preset::Paper, device);
}

#[test(cpu, cuda, wgpu)]
fn the_default_model_has_the_same_losses_and_answers_on_every_backend(device: Device) {
    agree(Preset::Default, device);
}
