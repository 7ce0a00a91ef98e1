use std::process::{Command, Stdio};

use crate::support::Scratch;

#[test]
fn errors_are_one_line_that_names_the_cause() {
    let scratch = Scratch::new();
    scratch.file("bad.tsv", "a\tlikes\tb\nc\tlikes\n");
    scratch.kgdial(&["graph", "absent.tsv"]).assert_error("absent.tsv");
    scratch.kgdial(&["graph", "bad.tsv"]).assert_error("bad.tsv:2: expected 3 fields and found 2");
    scratch.kgdial(&["graph", "two\nlines\x1b[2J"]).assert_error("two\\nlines\\u{1b}[2J");
}

#[test]
fn json_spells_out_control_characters_and_keeps_their_value() {
    let scratch = Scratch::new();
    scratch.file("graph.tsv", "a\u{9b}2J\tlikes\tb\u{202e}c\n");
    let outcome = scratch.kgdial(&["graph", "graph.tsv", "--list"]);
    assert!(outcome.stdout.is_ascii());
    assert_eq!(outcome.json(), serde_json::json!(["a\u{9b}2J", "likes", "b\u{202e}c"]));
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let triples: String = (0..20_000).map(|index| format!("a\tlikes\t{index}\n")).collect();
    let scratch = Scratch::new();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kgdial"));
    command.args(["graph", "--list"]).arg(scratch.file("graph.tsv", triples));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), stderr.lines().count()), (Some(0), 1));
    assert!(stderr.contains("read as triples"), "{stderr}");
}

#[test]
fn completions_know_the_flags_of_nested_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let outcome = Scratch::new().kgdial(&["completions", shell]);
        assert!(outcome.code == Some(0) && outcome.stdout.contains("word-vectors"), "{shell}");
    }
}
