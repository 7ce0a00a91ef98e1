//! The command under a full disk, a kill, a diverging loss, and outputs that are inputs.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use kgdial::store::Reader;

use crate::support::{Outcome, Scratch};

const GRAPH: &str = "Emma\tby\tAusten\nDracula\tby\tStoker\nEmma\tgenre\tRomance\n";
const DIALOG: &str = r#"{"turns": [{"text": "Who wrote Emma?"}, {"text": "Austen", "path": [["Emma", "by", "Austen"]]}]}"#;
const LABELLED: &str = r#"{"turns": [{"inform": {"by": "Austen"}}], "goal": {"name": "Emma"}}"#;
const WALKER: &str = "walker train --graph graph --train dialogs --preset paper --entity-size 4 \
    --hidden-size 4 --embedding-epochs 1";
const EMBED: &str = "embed train --graph graph --epochs 1 --negatives 2";
const IKG: &str = "ikg train --graph graph --dialogs labelled --epochs 1";

fn run(scratch: &Scratch, line: &str) -> Outcome {
    let line = format!("{line} --device cpu --threads 1");
    scratch.kgdial(&line.split_whitespace().collect::<Vec<_>>())
}

/// The inputs, and a model of each kind.
fn with_models() -> Scratch {
    let scratch = Scratch::new();
    let others =
        [("aliases", "Em\tEmma"), ("synonyms", "JA,Austen"), ("turns", "{}"), ("words", "who 1 2")];
    for (name, text) in
        [("graph", GRAPH), ("dialogs", DIALOG), ("labelled", LABELLED)].into_iter().chain(others)
    {
        scratch.file(name, text);
    }
    run(&scratch, &format!("{WALKER} --epochs 1 --out walker --json")).json();
    run(&scratch, &format!("{EMBED} --out embed --json")).json();
    run(&scratch, &format!("{IKG} --out ikg --json")).json();
    scratch
}

fn contents(scratch: &Scratch) -> BTreeMap<String, Vec<u8>> {
    let entries = scratch.path("").read_dir().unwrap().map(Result::unwrap);
    let read = |it: std::fs::DirEntry| {
        (it.file_name().into_string().unwrap(), std::fs::read(it.path()).unwrap())
    };
    entries.map(read).collect()
}

#[track_caller]
fn assert_untouched(scratch: &Scratch, before: &BTreeMap<String, Vec<u8>>) {
    let after = contents(scratch);
    before.iter().for_each(|(name, bytes)| assert!(after[name] == *bytes, "{name} changed"));
}

/// Runs the command where no file can pass one block. A write past that kills it, or after `trap` fails.
fn run_cramped(scratch: &Scratch, trap: &str, line: &str) -> std::process::Output {
    let script =
        format!("{trap} ulimit -c 0; ulimit -f 1; exec \"$0\" {line} --device cpu --threads 1");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_kgdial")]).current_dir(scratch.path(""));
    shell.output().unwrap()
}

#[test]
fn a_full_disk_or_a_kill_in_mid_write_harms_no_earlier_model_or_checkpoint() {
    let scratch = with_models();
    leave_checkpoint(&scratch);
    // The killed run left its lock files, which the next run would remove.
    for name in ["walker.kgdial-lock", "walker.checkpoint.kgdial-lock"] {
        std::fs::remove_file(scratch.path(name)).unwrap();
    }
    std::fs::copy(scratch.path("walker"), scratch.path("copy")).unwrap();
    let before = contents(&scratch);
    let writers = [
        format!("{WALKER} --epochs 100000 --out walker"),
        format!("{WALKER} --epochs 1 --out copy"),
        format!("{EMBED} --out embed"),
        format!("{IKG} --out ikg"),
        "embed export embed --out words".to_owned(),
        "ikg query --graph ikg --want Austen --heatmap turns".to_owned(),
    ];
    for line in &writers {
        let output = run_cramped(&scratch, "trap '' XFSZ;", line);
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && said.contains("too large"), "{line}: {said}");
        assert!(contents(&scratch) == before, "{line}");
    }
    for line in &writers {
        assert_eq!(run_cramped(&scratch, "", line).status.code(), None, "{line}");
        assert_untouched(&scratch, &before);
    }
}

/// Kills a long training once it has reported an epoch, and so has a checkpoint.
fn leave_checkpoint(scratch: &Scratch) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kgdial"));
    command.args(
        format!("{WALKER} --epochs 100000 --out walker --device cpu --threads 1")
            .split_whitespace(),
    );
    let mut child = command.current_dir(scratch.path("")).stderr(Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(notes.any(|note| note.unwrap().contains("epoch 2/")));
    child.kill().unwrap();
    child.wait().unwrap();
    Reader::open(&scratch.path("walker.checkpoint"), "walker-checkpoint").unwrap();
}

#[test]
fn a_loss_that_is_not_finite_stops_the_run_and_saves_nothing_bad() {
    let scratch = with_models();
    let before = contents(&scratch);
    for line in [
        format!("{WALKER} --rate 100 --weight-decay 10 --epochs 99 --out walker"),
        format!("{EMBED} --rate 1e38 --batch-size 1 --out embed"),
    ] {
        let Outcome { code, stderr, .. } = run(&scratch, &line);
        assert!(code == Some(1) && stderr.contains("diverged in epoch"), "{line}: {stderr}");
        assert_untouched(&scratch, &before);
    }
    // That of the last good epoch, since no file with NaN opens.
    Reader::open(&scratch.path("walker.checkpoint"), "walker-checkpoint").unwrap();
}

#[test]
fn no_command_writes_over_any_of_its_inputs() {
    let scratch = with_models();
    let before = contents(&scratch);
    for line in [
        "walker train --graph graph --train dialogs --valid labelled --embeddings embed --word-vectors words --aliases aliases --out",
        "walker train --from walker --out",
        "walker update walker --graph graph --aliases aliases --out",
        "embed train --graph graph --valid words --out",
        "embed export embed --out",
        "ikg train --graph graph --dialogs labelled --valid dialogs --synonyms synonyms --weights ikg --out",
        "ikg query --graph graph --turns turns --synonyms synonyms --weights ikg --state",
        "ikg query --graph graph --turns turns --state words --heatmap",
    ] {
        for input in line.split(' ').skip(2).filter(|word| before.contains_key(*word)) {
            symlink(input, scratch.path("link")).unwrap();
            run(&scratch, &format!("{line} link")).assert_error("is also an input");
            std::fs::remove_file(scratch.path("link")).unwrap();
        }
    }
    symlink("walker", scratch.path("walker.safetensors")).unwrap();
    let export = run(&scratch, "bench export --model walker --dialogs dialogs --out .");
    export.assert_error("is also an input");
    // A hard link is replaced, which leaves the file that it shared.
    std::fs::hard_link(scratch.path("graph"), scratch.path("link")).unwrap();
    run(&scratch, &format!("{EMBED} --out link --json")).json();
    assert_untouched(&scratch, &before);
}
