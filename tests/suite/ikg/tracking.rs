use kgdial::ikg::{Catalog, Slot, State, Transition, Turn};

use super::{TOWN, track};
use crate::support::assert_fails;

/// The constraints after these turns, as `Food=Thai 1.00`.
fn after(transition: Transition, turns: &[&str]) -> Vec<String> {
    let turns: Vec<Turn> = turns.iter().map(|turn| serde_json::from_str(turn).unwrap()).collect();
    let state = track(&Catalog::parse(TOWN).unwrap(), transition, &turns);
    state.constraints().iter().map(|it| format!("{it} {:.2}", it.weight.abs())).collect()
}

const THAI: &str = r#"{"inform": {"food": "THAI"}}"#;
const PIZZA: &str = r#"{"inform": {"food": "pizza"}}"#;

#[test]
fn each_transition_treats_earlier_evidence_its_own_way() {
    assert_eq!(after(Transition::Replace, &[THAI, PIZZA]), ["Food=Pizza 1.00"]);
    assert_eq!(
        after(Transition::Identity, &[THAI, PIZZA, THAI]),
        ["Food=Thai 2.00", "Food=Pizza 1.00"]
    );
    assert_eq!(
        after(Transition::Decay(0.5), &[THAI, PIZZA, "{}"]),
        ["Food=Thai 0.25", "Food=Pizza 0.50"]
    );
}

#[test]
fn replace_keeps_values_that_go_together() {
    let mood = |mood: &str| format!(r#"{{"inform": {{"mood": "{mood}"}}}}"#);
    assert_eq!(
        after(Transition::Replace, &[&mood("quiet"), &mood("romantic")]),
        ["Mood=Quiet 1.00", "Mood=Romantic 1.00"]
    );
    assert_eq!(
        after(Transition::Replace, &[&mood("quiet"), &mood("lively")]),
        ["Mood=Lively 1.00"]
    );
    let both = r#"{"inform": {"mood": ["quiet", "lively"]}}"#;
    assert_eq!(after(Transition::Replace, &[both]), ["Mood=Quiet 1.00", "Mood=Lively 1.00"]);
}

#[test]
fn a_denial_overturns_a_wish_and_outlasts_other_values() {
    let not_thai = r#"{"deny": {"food": "thai"}}"#;
    assert_eq!(
        after(Transition::Replace, &[THAI, not_thai, PIZZA]),
        ["Food!=Thai 1.00", "Food=Pizza 1.00"]
    );
    assert_eq!(after(Transition::Replace, &[not_thai, THAI]), ["Food=Thai 1.00"]);
}

#[test]
fn dontcare_clears_its_attribute_under_every_transition() {
    let wish = r#"{"inform": {"food": "thai"}, "deny": {"area": "north"}}"#;
    for transition in [Transition::Identity, Transition::Replace, Transition::Decay(1.0)] {
        assert_eq!(after(transition, &[wish, r#"{"dontcare": ["AREA"]}"#]), ["Food=Thai 1.00"]);
        assert_eq!(
            after(transition, &[wish, r#"{"inform": {"food": "dontcare"}}"#]),
            ["Area!=North 1.00"]
        );
    }
}

#[test]
fn hypotheses_count_by_their_confidence() {
    let unsure = r#"{"hypotheses": [{"inform": {"food": "pizza"}, "confidence": 0.5},
        {"inform": {"food": "pizza", "area": "south"}, "confidence": 0.2}, {"confidence": 0.3}]}"#;
    assert_eq!(
        after(Transition::Replace, &[THAI, unsure]),
        ["Food=Thai 0.30", "Food=Pizza 0.70", "Area=South 0.20"]
    );
}

#[test]
fn an_unknown_value_is_reported_and_still_replaces() {
    let (catalog, mut state) = (Catalog::parse(TOWN).unwrap(), State::default());
    assert_eq!(
        state.advance(&catalog, &Turn::inform([("food", "thai")]), Transition::Replace).unwrap(),
        []
    );
    let unknown =
        state.advance(&catalog, &Turn::inform([("food", "Piza")]), Transition::Replace).unwrap();
    assert_eq!(unknown, [Slot::new("food", "Piza")]);
    assert_fails(catalog.check(&unknown[0]), r#"unknown Food "Piza"; the nearest are ["Pizza"]"#);
    assert_fails(
        catalog.check(&Slot::new("fod", "thai")),
        r#"unknown attribute "fod"; the nearest are ["Food""#,
    );
    let json = r#"{"constraints":[{"attribute":"Food","value":"piza","weight":1.0}]}"#;
    assert_eq!(serde_json::to_string(&state).unwrap(), json);
    assert_eq!(serde_json::from_str::<State>(json).unwrap(), state);
}

#[test]
fn bad_turns_are_refused_and_change_nothing() {
    for (turn, cause) in
        [(r#"{"infrom": {}}"#, "unknown field"), (r#"{"confidence": 80}"#, "from 0 to 1")]
    {
        assert!(serde_json::from_str::<Turn>(turn).unwrap_err().to_string().contains(cause));
    }
    let (catalog, mut state) = (Catalog::parse(TOWN).unwrap(), State::default());
    assert_fails(
        state.advance(&catalog, &Turn::inform(vec![("food", "thai"); 1001]), Transition::Replace),
        "at most 1000",
    );
    assert_fails(
        state.advance(&catalog, &Turn::inform([("food", "thai")]), Transition::Decay(2.0)),
        "decay",
    );
    assert_eq!(state, State::default());
}

#[test]
fn a_state_that_a_client_wrote_is_taken_as_the_catalog_spells_it() {
    let constraint = |attribute, value| serde_json::json!({"attribute": attribute, "value": value, "weight": 0.5});
    let given = [("food", "thai"), ("food", "thai"), ("FOOD", "THAI"), ("area", "north")];
    let given = serde_json::json!({"constraints": given.map(|(a, v)| constraint(a, v))});
    let mut state: State = serde_json::from_value(given).unwrap();
    let weights = |state: &State| -> Vec<String> {
        state.constraints().iter().map(|it| format!("{it} {}", it.weight)).collect()
    };
    assert_eq!(weights(&state), ["food=thai 1", "FOOD=THAI 0.5", "area=north 0.5"]);
    let (catalog, turn) = (Catalog::parse(TOWN).unwrap(), Turn::inform([("area", "south")]));
    state.advance(&catalog, &turn, Transition::Replace).unwrap();
    assert_eq!(weights(&state), ["Food=Thai 1.5", "Area=South 1"]);
}

#[test]
fn no_operator_is_dropped() {
    for turn in [r#"{"inform": {"food": "!=thai"}}"#, r#"{"inform": {"food!": "thai"}}"#] {
        assert_eq!(after(Transition::Replace, &[turn]), ["Food!=Thai 1.00"]);
    }
    let catalog = Catalog::parse("name,stars,age,city\nA,3,<5,X\nB,4,5,Y").unwrap();
    let advance = |text: &str| {
        let slot = catalog.parse_slot(text)?;
        let (mut state, turn) =
            (State::default(), Turn::inform([(&*slot.attribute, &*slot.value)]));
        state.advance(&catalog, &turn, Transition::Replace)?;
        Ok(state.constraints()[0].to_string())
    };
    for text in ["stars>=4", "stars<=4", "stars=>3", "stars=≥3", "stars~=3", "age=>5"] {
        assert_fails(advance(text), "only = and != are supported");
    }
    assert_fails(advance(">3"), "unknown");
    for (text, expected) in
        [("stars!=4", "stars!=4"), ("stars==4", "stars=4"), ("age=<5", "age=<5")]
    {
        assert_eq!(advance(text).unwrap(), expected);
    }
}

#[test]
fn placeholders_and_requests_have_no_effect() {
    let turn = r#"{"inform": {"food": "not mentioned"}, "request": ["phone"]}"#;
    assert_eq!(after(Transition::Replace, &[THAI, turn]), ["Food=Thai 1.00"]);
}

#[test]
fn an_invalid_confidence_names_its_line() {
    let scratch = crate::support::Scratch::new();
    let path = scratch.file("turns.jsonl", "{}\n{\"confidence\": 70}\n");
    assert_fails(kgdial::ikg::read_turns(path), "turns.jsonl:2: a confidence");
}
