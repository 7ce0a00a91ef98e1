//! What a session does for speed changes no answer.

use super::*;

#[track_caller]
fn assert_same(got: &Reply, expected: &Reply) {
    assert_eq!((&got.starts, got.answers.len()), (&expected.starts, expected.answers.len()));
    for (got, expected) in got.answers.iter().zip(&expected.answers) {
        assert_eq!(got.path, expected.path);
        assert!((got.score - expected.score).abs() < 1e-5, "{got:?} for {expected:?}");
    }
}

#[test]
fn caches_warm_ups_batches_threads_and_shared_programs_change_no_answer() {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    let said: Vec<String> = (0..40)
        .map(|turn| match turn % 3 {
            0 => format!("Who made {}?", film(turn % FILMS)),
            1 => "More like that please".to_owned(),
            _ => format!("How old is {}?", film(turn % 5)),
        })
        .collect();
    let query = |turn: usize| Query { history: said[..turn].to_vec(), ..Query::new(&said[turn]) };
    let queries: Vec<Query> = (0..said.len()).map(query).collect();
    for preset in [Preset::Default, Preset::Paper] {
        let training = small(preset, &graph, &dialogs, 2);
        let walker = training.run(&Device::cpu(2).unwrap(), &mut |_| {}).unwrap();
        let (mut plain, mut warm) = (walker.session(), walker.session());
        plain.set_cache_bytes(0);
        let [few, many] = [3, 20].map(|top| Options { top, ..Options::default() });
        warm.warm_up(few).unwrap();
        let mut expected = Vec::new();
        for query in &queries {
            let mut reply = plain.ask(query, many).unwrap();
            assert!(reply.answers.len() > 3);
            reply.answers.truncate(3);
            assert_same(&warm.ask(query, few).unwrap(), &reply);
            expected.push(reply);
        }
        let batched = warm.ask_all(&queries, few).unwrap();
        assert_eq!(batched.len(), expected.len());
        batched
            .iter()
            .zip(&expected)
            .for_each(|(got, expected)| assert_same(got.as_ref().unwrap(), expected));
    }
}

#[test]
fn validation_sees_each_epochs_weights() {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    let mut training = small(Preset::Default, &graph, &dialogs, 3);
    training.validation = &dialogs;
    let mut kept = None;
    let walker = training.run(&cpu(), &mut |progress| {
        if let kgdial::walker::Progress::Epoch { recall, best: true, epoch, .. } = progress {
            kept = Some((epoch, recall.cloned().unwrap()));
        }
    });
    let (epoch, recall) = kept.unwrap();
    assert!(epoch > 1);
    let scratch = crate::support::Scratch::new();
    walker.unwrap().save(scratch.path("model")).unwrap();
    let reopened = Walker::open(scratch.path("model"), &cpu()).unwrap();
    assert_eq!(reopened.evaluate_from_given_starts(&dialogs).unwrap().1, recall);
}

#[test]
fn no_preset_answers_with_the_start() {
    let (graph, dialogs) = (film_graph(), film_dialogs());
    for preset in [Preset::Default, Preset::Paper, Preset::Seq2seq, Preset::ExtEd, Preset::Counting]
    {
        let reply = ask(&train(&small(preset, &graph, &dialogs, 0)), &[], "I liked Film 3.", 100);
        assert!(reply.answers.len() > 4, "{preset:?}");
        assert!(reply.answers.iter().all(|answer| answer.entity != "Film 3"), "{preset:?}");
    }
}
