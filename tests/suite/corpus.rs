use kgdial::corpus::{self, Dialog, Turn};
use proptest::prelude::*;
use serde_json::json;

use crate::support::{Scratch, assert_fails, seeded};

fn turn(text: &str, objects: &[&str]) -> Turn {
    let path = |object: &&str| vec![["Emma", "by", object].map(str::to_owned)];
    Turn { text: text.to_owned(), paths: objects.iter().map(path).collect() }
}

#[test]
fn release_paths_lead_to_the_next_message() {
    let walk = |object| {
        format!(
            r#"{{"type": "action", "metadata": {{"path": [-1, [["Emma", "by", "{object}"]], ""]}}}}"#
        )
    };
    let aside = r#"{"type": "action", "metadata": {"text": "still there?"}}"#;
    let events = format!(
        r#"[{{"message": "Hi"}}, {}, {aside}, {}, {{"message": "Yes"}}, {}]"#,
        walk("a"),
        walk("b "),
        walk("c")
    );
    let cell = format!("\"{}\"", events.replace('"', "\"\""));
    let turns = vec![turn("Hi", &[]), turn("Yes", &["a", "b"]), turn("", &["c"])];
    let scratch = Scratch::new();
    for text in [
        format!("Messages,User Rating\n{cell},{{}}\n"),
        format!("\u{feff}Export;;\r\n\r\n; MESSAGES ;Rating\r\n0;{cell};{{}}\r\n;;\r\n"),
        format!("Messages\tUser Rating\n{cell}\t{{}}\n"),
        format!("Messages\n{cell}\n"),
    ] {
        let dialogs = corpus::read(scratch.file("dialogs.csv", &text)).unwrap();
        assert_eq!(dialogs, [Dialog { turns: turns.clone(), domain: None }], "{text}");
    }
    assert_fails(
        corpus::read(scratch.file("cut.csv", format!("Messages\n{cell}\n{}", &cell[..30]))),
        "cut.csv:3:",
    );
    assert_fails(corpus::read(scratch.file("other.csv", "a,b\n1,2\n")), "Messages column");
}

#[test]
fn json_lines_hold_a_dialog_each() {
    let line = r#"{"turns": [{"text": "Hi", "path": []}, {"text": "Yes", "path": [["Emma", "by", "a"]]}], "domain": "books"}"#;
    let dialog = Dialog {
        turns: vec![turn("Hi", &[]), turn("Yes", &["a"])],
        domain: Some("books".to_owned()),
    };
    assert_eq!(
        corpus::parse_jsonl(&format!("{line}\r\n\r\n{line}")).unwrap(),
        [dialog.clone(), dialog]
    );
    assert_fails(
        corpus::parse_jsonl(&format!("{line}\n{{\"turns\": [{{}}]}}\n")),
        ":2: missing field `text`",
    );
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn both_formats_keep_any_text(said in prop::collection::vec(("(?s).{0,12}", "[a\",;\\\\]{1,4}"), 1..5)) {
        let turns: Vec<Turn> = said.iter().map(|(text, object)| turn(text, &[object])).collect();
        let entries: Vec<_> = turns.iter().map(|it| json!({"text": it.text, "paths": it.paths})).collect();
        let events = |it: &Turn| [json!({"metadata": {"path": [0, it.paths[0], ""]}}), json!({"message": it.text})];
        let cell = json!(turns.iter().flat_map(events).collect::<Vec<_>>()).to_string().replace('"', "\"\"");
        let (scratch, expected) = (Scratch::new(), [Dialog { turns, domain: None }]);
        for text in [json!({"turns": entries}).to_string(), format!("Messages,Rating\n\"{cell}\",5")] {
            prop_assert_eq!(&corpus::read(scratch.file("dialogs", text)).unwrap(), &expected);
        }
    }
}
