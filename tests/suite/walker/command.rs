//! `kgdial walker` and `kgdial demo`.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{film_dialogs, film_triples};
use crate::support::{Outcome, Scratch};

const TRAIN: &str = "walker train --graph graph.tsv --train dialogs.jsonl --entity-size 16 --hidden-size 8 \
    --word-size 8 --epochs 2 --embedding-epochs 2 --questions 50 --out";

fn with_files() -> Scratch {
    let scratch = Scratch::new();
    scratch.file(
        "graph.tsv",
        film_triples().iter().map(|triple| triple.join("\t") + "\n").collect::<String>(),
    );
    let lines =
        film_dialogs().into_iter().zip(["even", "odd"].iter().cycle()).map(|(dialog, domain)| {
            let turns: Vec<Value> =
                dialog.turns.iter().map(|it| json!({"text": it.text, "paths": it.paths})).collect();
            format!("{}\n", json!({"turns": turns, "domain": domain}))
        });
    scratch.file("dialogs.jsonl", lines.collect::<String>());
    scratch
}

fn run(scratch: &Scratch, line: &str) -> Outcome {
    scratch.kgdial(
        &line
            .split_whitespace()
            .chain(["--device", "cpu", "--threads", "1", "--json"])
            .collect::<Vec<_>>(),
    )
}

#[test]
fn train_then_eval_ask_chat_and_update() {
    let scratch = with_files();
    let summary = run(&scratch, &format!("{TRAIN} model --split")).json();
    assert_eq!(
        (&summary["training"]["turns"], &summary["validation"]["turns"]),
        (&json!(51), &json!(11))
    );
    assert!(!scratch.path("model.checkpoint").exists());
    let evaluation = run(&scratch, "walker eval model --test dialogs.jsonl").json();
    assert_eq!(evaluation["turns"], 10);
    assert!(
        evaluation["target_recall"]["25"] == 1.0
            && evaluation["linked"]["path_recall"]["1"].is_f64()
    );
    let domain = |name| {
        run(&scratch, &format!("walker eval model --test dialogs.jsonl --domain {name}")).json()["turns"].as_u64()
    };
    assert_eq!(domain("even").zip(domain("ODD")).map(|(even, odd)| even + odd), Some(10));
    let tuned = run(
        &scratch,
        "walker train --from model --train dialogs.jsonl --epochs 1 --questions 0 --out tuned",
    )
    .json();
    assert_eq!(tuned["training"]["turns"], 51);

    let reply = run(&scratch, "walker ask model who? --entity film_3 --top 2").json();
    assert_eq!(
        (reply["answers"].as_array().unwrap().len(), &reply["answers"][0]["path"][0][0]),
        (2, &json!("Film 3"))
    );
    let unlinked = run(&scratch, "walker ask model hello");
    assert!(
        unlinked.json()["answers"] == json!([])
            && unlinked.stderr.contains("no entity of the graph")
    );

    scratch.file("queries.jsonl", "{\"text\": \"who?\", \"entities\": [\"Film 3\"]}\r\n\n{\"txt\": 1}\n{\"text\": \"Actor 2\"}");
    let bulk = run(&scratch, "walker ask model --input queries.jsonl --top 2");
    let lines: Vec<Value> =
        bulk.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (bulk.code, &lines[0]["answers"][0]["path"], &lines[1]["line"]),
        (Some(1), &reply["answers"][0]["path"], &json!(3))
    );
    assert!(
        lines[2]["starts"][0]["entity"] == "Actor 2"
            && bulk.stderr.contains("queries.jsonl:3: unknown field")
    );
    scratch.file("queries.jsonl", b"{\"text\": \"Actor 2\"}\n{\"text\": \"\xff\"}\n");
    let cut = run(&scratch, "walker ask model --input queries.jsonl");
    assert_eq!((cut.code, cut.stdout.lines().count()), (Some(1), 2), "{}", cut.stderr);

    scratch.file("aliases.tsv", "the third\tFilm 3\nTrois\tFilm 3\n");
    assert_eq!(
        run(&scratch, "walker update model --aliases aliases.tsv --out updated").code,
        Some(0)
    );
    let mut chat = Command::new(env!("CARGO_BIN_EXE_kgdial"));
    chat.args(["walker", "chat", "--device", "cpu", "--top", "1"]).arg(scratch.path("updated"));
    let chat = chat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    chat.stdin
        .as_ref()
        .unwrap()
        .write_all(b"Who made trois?\nand then?\n/reset\nand then?\n/quit\nFilm 1\n")
        .unwrap();
    let said = String::from_utf8(chat.wait_with_output().unwrap().stdout).unwrap();
    let said: Vec<&str> = said.lines().collect();
    assert!(
        said.len() == 3
            && said[0].contains("Film 3 -")
            && said[1].contains("->")
            && said[2].contains("no entity"),
        "{said:?}"
    );
}

#[test]
fn a_fault_gives_one_line_and_leaves_the_output_alone() {
    let scratch = with_files();
    scratch.file("short.tsv", "a\tb\tc\nd\te\tf\ng\th\n");
    scratch.file("broken.jsonl", "{\"turns\": []}\n{\"turns\": [\n");
    scratch.file("kept", "an earlier model");
    run(&scratch, &format!("{TRAIN} model")).json();
    let model = std::fs::read(scratch.path("model")).unwrap();
    scratch.file("cut", &model[..model.len() - 9]);
    for (line, cause) in [
        ("walker train --graph absent.tsv --out kept", "absent.tsv: No such file"),
        ("walker train --graph short.tsv --out kept", "short.tsv:3"),
        ("walker train --graph graph.tsv --train broken.jsonl --out kept", "broken.jsonl:"),
        ("walker train --graph graph.tsv --out graph.tsv", "is also an input"),
        ("walker train --graph graph.tsv --out absent/model", "absent/model"),
        ("walker train --graph graph.tsv --out kept --hops 5", "the hops must be from 1 to 4"),
        ("walker train --graph graph.tsv --out kept --preset paper", "with no dialogs"),
        (
            "walker eval model --test dialogs.jsonl --include-trained --domain sports",
            "no dialog has the domain \"sports\"",
        ),
        ("walker ask model hi --entity Flim_3", "unknown entity \"Flim_3\""),
        ("walker ask model hi --top 0", "from 1 to 1000"),
        ("walker ask cut hi", "the model is damaged"),
        ("walker ask kept hi", "not a kgdial model"),
    ] {
        run(&scratch, line).assert_error(cause);
    }
    scratch
        .kgdial(&[
            "walker",
            "train",
            "--graph",
            "graph.tsv",
            "--out",
            "kept",
            "--device",
            "cuda:99",
        ])
        .assert_error("cuda:99");
    assert_eq!(std::fs::read(scratch.path("kept")).unwrap(), b"an earlier model");
}

#[test]
fn the_demo_answers_with_both_systems() {
    let demo = run(&Scratch::new(), "demo").json();
    let best = |turn: usize| &demo["walker"][turn]["answers"][0];
    assert_eq!([0, 1, 2].map(|turn| &best(turn)["entity"]), ["Mary Shelley", "London", "1886"]);
    assert_eq!([3, 4].map(|turn| &best(turn)["path"][1][1]), ["~written by", "~genre"]);
    assert_eq!(demo["ikg"]["entities"][0]["name"], "John Howie Steak House");
}

#[test]
fn ask_survives_a_very_long_name_and_an_invalid_byte() {
    let scratch = Scratch::new();
    scratch.file("long.tsv", format!("Emma\tby\t{}\n", "x".repeat(70_000)));
    scratch.file("queries.jsonl", b"{\"text\":\"\xe9\"}\n{\"text\":\"Emma\"}\n");
    run(&scratch, "walker train --graph long.tsv --epochs 0 --embedding-epochs 1 --out model")
        .json();
    assert!(scratch.kgdial(&["walker", "ask", "model", "Emma"]).stdout.len() > 70_000);
    let stdout = run(&scratch, "walker ask model --input queries.jsonl").stdout;
    let lines: Vec<&str> = stdout.lines().collect();
    assert!(lines.len() == 2 && lines[0].contains("\"line\":1") && lines[1].contains("answers"));
}

#[cfg(unix)]
#[test]
fn a_model_on_stdout_has_no_status_line_and_a_broken_pipe_fails() {
    use std::process::{Command, Stdio};

    let scratch = Scratch::new();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kgdial"));
    command.args("walker train --device cpu --epochs 0 --out /dev/stdout --graph".split(' '));
    command.arg(scratch.file("graph.tsv", "Emma\tby\tJane Austen\n"));
    let model_path = scratch.file("model", command.output().unwrap().stdout);
    kgdial::walker::Walker::open(model_path, &super::cpu()).unwrap();

    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(!child.wait().unwrap().success());
}
