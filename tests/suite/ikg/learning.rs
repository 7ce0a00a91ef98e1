use kgdial::compute::Device;
use kgdial::ikg::{
    Catalog, Coupling, LabelledDialog, LabelledTurn, Recognition, Settings, Slot, TrainSettings,
    Transition, Turn, evaluate, read_dialogs, train, validate,
};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;

use super::{TOWN, town};
use crate::support::{Scratch, assert_fails};

const ATTRIBUTES: [&str; 3] = ["a", "b", "c"];
const PLANTED: [f64; 3] = [1.0, 0.6, 0.3];

/// Users who ask for three values, which few entities have together, and choose by the planted weights.
fn planted(dialogs: usize) -> (Catalog, Vec<LabelledDialog>) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let draw =
        |random: &mut Xoshiro256PlusPlus| [(); 3].map(|()| random.random_range(0..6).to_string());
    let rows: Vec<_> = (0..30).map(|_| draw(&mut random)).collect();
    let table: String = rows
        .iter()
        .enumerate()
        .map(|(row, values)| format!("e{row},{}\n", values.join(",")))
        .collect();
    let dialog = |_| {
        let wish = draw(&mut random);
        // The best of the utilities plus Gumbel noise is a draw from their softmax.
        let mut utility = |row: &[String; 3]| {
            let met: f64 = (0..3).filter(|&at| row[at] == wish[at]).map(|at| PLANTED[at]).sum();
            5.0 * met - (-random.random::<f64>().ln()).ln()
        };
        let chosen =
            rows.iter().map(&mut utility).enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0;
        let recognised = Turn::inform(ATTRIBUTES.into_iter().zip(wish.iter().map(String::as_str)));
        LabelledDialog {
            turns: vec![LabelledTurn { recognised, transcript: None }],
            goal: vec![Slot::new("name", &format!("e{chosen}"))],
        }
    };
    (Catalog::parse(&format!("name,a,b,c\n{table}")).unwrap(), (0..dialogs).map(dialog).collect())
}

#[test]
fn training_recovers_planted_weights() {
    let (mut catalog, dialogs) = planted(2000);
    let training = TrainSettings { epochs: 5, ..TrainSettings::default() };
    train(&mut catalog, &dialogs, &Settings::default(), &training, &Device::cpu(1).unwrap())
        .unwrap();
    let weights = catalog.weights().unwrap();
    println!("planted {PLANTED:?}, learned {weights:?}");
    for (attribute, planted) in ATTRIBUTES.into_iter().zip(PLANTED) {
        assert!((f64::from(weights[attribute]) - planted).abs() < 0.05, "{weights:?}");
    }
}

#[test]
fn validation_keeps_only_weights_that_help() {
    let (device, settings, training) =
        (Device::cpu(1).unwrap(), Settings::default(), TrainSettings::default());
    let torn = |goal: Slot| {
        let recognised = Turn::inform([("food", "pizza"), ("area", "north")]);
        LabelledDialog {
            turns: vec![LabelledTurn { recognised, transcript: None }],
            goal: vec![goal],
        }
    };
    let goals = [Slot::new("food", "pizza"), Slot::new("area", "north")];
    let mut catalog = Catalog::parse(TOWN).unwrap();
    // Under uniform weights the northern places win, since they support each other.
    train(&mut catalog, &[torn(goals[0].clone())], &settings, &training, &device).unwrap();
    for (goal, kept) in goals.into_iter().zip([true, false]) {
        assert_eq!(
            validate(&mut catalog, &[torn(goal)], &settings, &training, &device).unwrap().kept,
            kept
        );
        assert_eq!(catalog.weights().unwrap()["Area"] < 1.0, kept);
    }
}

#[test(cpu, cuda, wgpu)]
fn every_device_learns_the_same_weights(device: Device) {
    let (catalog, dialogs) = planted(8);
    let learn = |device: &Device| {
        let (mut catalog, training) =
            (catalog.clone(), TrainSettings { epochs: 3, ..TrainSettings::default() });
        let losses =
            train(&mut catalog, &dialogs, &Settings::default(), &training, device).unwrap().losses;
        assert!(losses[2] < losses[0]);
        [losses, catalog.weights().unwrap().into_values().collect()].concat()
    };
    let expected = learn(&Device::cpu(1).unwrap());
    let actual = learn(&device);
    assert!(
        actual.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-3 * b),
        "expected {expected:?}, got {actual:?}"
    );
}

#[test]
fn training_needs_one_fixed_point_and_usable_dialogs() {
    let (device, training, (mut catalog, dialogs)) =
        (Device::cpu(1).unwrap(), TrainSettings::default(), planted(4));
    let strong = Settings { coupling: Coupling::Potential(2.0), ..Settings::default() };
    assert_fails(train(&mut catalog, &dialogs, &strong, &training, &device), "one fixed point");
    let mut town = Catalog::parse(TOWN).unwrap();
    assert_fails(
        train(&mut town, &dialogs, &Settings::default(), &training, &device),
        "no dialog has",
    );
}

#[test]
fn coverage_is_scored_beside_lookup() {
    let met = r#"{"turns": [{"inform": {"food": "pizza"}}, {"inform": {"food": "thai"}}], "goal": {"food": "thai", "area": "dontcare"}}"#;
    let torn = r#"{"turns": [{"inform": {"food": "pizza", "area": "north"}}], "goal": {"food": "pizza", "area": "north"}}"#;
    let lines =
        [vec![met; 2], vec![torn; 6], vec![r#"{"turns": [], "goal": {}}"#]].concat().join("\n");
    let dialogs = read_dialogs(Scratch::new().file("dialogs.jsonl", lines)).unwrap();
    let result = evaluate(&town(), &dialogs, Recognition::NBest, Transition::Replace).unwrap();
    assert_eq!((result.all.dialogs, result.without_goal, result.lookup_empty.dialogs), (8, 1, 6));
    assert_eq!(
        [result.all.coverage[&1], result.all.coverage[&7], result.all.lookup_coverage[&7]],
        [0.625, 1.0, 0.25]
    );
    assert_eq!([result.lookup_not_empty.coverage[&1], result.all_turns.coverage[&1]], [1.0, 0.5]);
    assert!((result.p_value[&1] - 2.0 / 64.0).abs() < 1e-12, "six wins and no loss");
}

#[test]
fn dstc2_answers_take_their_meaning_from_the_prompt() {
    let act = |act: &str, slots: &[[&str; 2]]| json!([{"act": act, "slots": slots}]);
    let exchanges = [
        (act("expl-conf", &[["food", "thai"]]), act("affirm", &[])),
        (act("expl-conf", &[["area", "north"]]), act("negate", &[])),
        (act("request", &[["slot", "mood"]]), act("inform", &[["this", "dontcare"]])),
        (act("offer", &[["name", "Lotus"]]), act("affirm", &[])),
    ];
    let log = exchanges.each_ref().map(|(prompt, reply)| {
        let hypotheses = json!([{"slu-hyp": [], "score": 0.6}, {"slu-hyp": reply, "score": 0.4}]);
        json!({"output": {"dialog-acts": prompt}, "input": {"live": {"slu-hyps": hypotheses}}})
    });
    let labels = exchanges
        .map(|(_, reply)| json!({"goal-labels": {"food": "thai"}, "semantics": {"json": reply}}));
    let scratch = Scratch::new();
    std::fs::create_dir_all(scratch.path("day/call")).unwrap();
    assert_fails(read_dialogs(scratch.path("")), "no DSTC2 calls");
    scratch.file("day/call/log.json", json!({"turns": log}).to_string());
    scratch.file("day/call/label.json", json!({"turns": labels}).to_string());

    let dialogs = read_dialogs(scratch.path("")).unwrap();
    let meant: Vec<_> =
        dialogs[0].turns.iter().map(|turn| turn.transcript.clone().unwrap()).collect();
    let expected = [
        Turn::inform([("food", "thai")]),
        Turn::deny([("area", "north")]),
        Turn::inform([("mood", "dontcare")]),
        Turn::inform([]),
    ];
    assert_eq!(meant, expected);
    let coverage = |input| evaluate(&town(), &dialogs, input, Transition::Replace).unwrap().all;
    let (one_best, n_best) = (coverage(Recognition::OneBest), coverage(Recognition::NBest));
    assert_eq!(
        [one_best.coverage[&1], n_best.coverage[&1], n_best.lookup_coverage[&1]],
        [0.0, 1.0, 0.0]
    );
}
