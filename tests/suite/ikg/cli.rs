use serde_json::json;

use super::TOWN;
use crate::support::{Outcome, Scratch};

fn run(scratch: &Scratch, line: &str) -> Outcome {
    scratch.kgdial(&format!("ikg {line} --device cpu").split(' ').collect::<Vec<_>>())
}

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.file("town.csv", TOWN);
    scratch
}

#[test]
fn a_state_file_carries_a_dialog_from_one_query_to_the_next() {
    let scratch = scratch();
    let query = |flags: &str| {
        run(&scratch, &format!("query --graph town.csv --state dialog.json --json {flags}"))
    };
    query("--want food=thai --not area=north").json();
    query("--want food=piza").assert_error(r#"the nearest are ["Pizza"]"#);
    let answer = query("--want pizza --belief mood").json();
    assert_eq!(answer["entities"][0]["name"], "Forno");
    assert_eq!(answer["entities"][0]["matches"], json!(["Area!=North", "Food=Pizza"]));
    assert_eq!(answer["beliefs"]["mood"].as_array().unwrap().len(), 4);
    assert!(
        query("--dontcare food --dontcare area").json()["note"]
            .as_str()
            .unwrap()
            .contains("nothing to rank by")
    );
}

#[test]
fn unknown_values_in_recognised_turns_are_noted() {
    let scratch = scratch();
    scratch.file("turns.jsonl", r#"{"inform": {"food": "tai", "area": "south"}}"#);
    let outcome = run(&scratch, "query --graph town.csv --turns turns.jsonl --json");
    assert!(outcome.stderr.contains(r#"unknown Food "tai"; the nearest are ["Thai"]"#));
    assert_eq!(outcome.json()["entities"][0]["misses"], json!(["Food=tai"]));
}

#[test]
fn the_heat_map_spans_its_colours_and_keeps_names_as_text() {
    let scratch = scratch();
    scratch.file("town.csv", TOWN.replace("Forno", "<script>&\x07"));
    let query = |out: &str| {
        run(
            &scratch,
            &format!("query --graph town.csv --want food=pizza --rho 1e-4 --json --heatmap {out}"),
        )
    };
    query("town.csv").assert_error("also an input");
    query("map.svg").json();
    let svg = std::fs::read_to_string(scratch.path("map.svg")).unwrap();
    assert!(svg.contains("&lt;script&gt;&amp; <") && !svg.contains("<script"));
    assert_eq!(
        svg.matches(r##"rx="6" fill="#b22218""##).count(),
        1 + 1 + 3,
        "pizza, its one place, and that one's other values"
    );
}

#[test]
fn a_trained_model_stands_in_for_its_table() {
    let scratch = scratch();
    let dialog =
        r#"{"turns": [{"inform": {"food": "pizza", "area": "north"}}], "goal": {"area": "north"}}"#;
    scratch.file("dialogs.jsonl", dialog);
    let trained =
        run(&scratch, "train --graph town.csv --dialogs dialogs.jsonl --out model --json").json();
    assert!(
        trained["weights"]["Food"].as_f64().unwrap() < 0.5 && trained["weights"]["Area"] == 1.0
    );
    for graph in ["model", "town.csv --weights model"] {
        let report =
            run(&scratch, &format!("eval --graph {graph} --dialogs dialogs.jsonl --json")).json();
        assert_eq!(
            [&report["dialogs"], &report["coverage"]["3"], &report["lookup_coverage"]["3"]],
            [&json!(1), &json!(1.0), &json!(0.0)]
        );
        let answer =
            run(&scratch, &format!("query --graph {graph} --want pizza --want north --json"))
                .json();
        assert_eq!(answer["entities"][3]["name"], "Forno");
    }
}
