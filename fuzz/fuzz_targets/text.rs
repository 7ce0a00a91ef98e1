//! Gives a file to one of the readers, chosen by its first byte, and uses what was read.

#![no_main]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kgdial::compute::Device;
use kgdial::graph::{self, Graph};
use kgdial::ikg::{
    self, Catalog, GraphOrTable, Ikg, ReadOptions, Recognition, State, Synonyms, Transition, Turn,
};
use kgdial::walker::{Alias, Options, Preset, Query, Training, Walker};
use kgdial::{Result, corpus};
use tempfile::TempDir;

const TABLE: &str = "name,food,area\nLotus,thai,north\nForno,pizza|pasta,south\nSiam,thai,south";

static SCRATCH: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
static CPU: LazyLock<Device> = LazyLock::new(|| Device::cpu(1).unwrap());
static TOWN: LazyLock<Ikg> =
    LazyLock::new(|| Ikg::new(Catalog::parse(TABLE).unwrap(), &Default::default(), &CPU).unwrap());
static WALKER: LazyLock<Walker> = LazyLock::new(|| {
    let fixture = "../tests/fixtures/walker-default-v1.safetensors";
    Walker::open(Path::new(env!("CARGO_MANIFEST_DIR")).join(fixture), &CPU).unwrap()
});

// The fuzzer's panic hook aborts even on a panic that the xlsx and Parquet readers catch and return
// as an error. Without it, a panic that leaves the library is still a crash.
libfuzzer_sys::fuzz_target!(init: drop(std::panic::take_hook()), |data: &[u8]| {
    if let [reader, content @ ..] = data {
        _ = read(*reader, content);
    }
});

/// The files in `seeds/` start with these letters.
fn read(reader: u8, content: &[u8]) -> Result<()> {
    let input = || file("input", content);
    match reader {
        b'g' => train(&Graph::read(input())?.0, None),
        b'n' => Graph::read(file("input.nt", content)).map(drop),
        b'r' => Graph::read(file("input.ttl", content)).map(drop),
        b'3' => Graph::read(file("input.n3", content)).map(drop),
        b'i' => GraphOrTable::read(input(), &ReadOptions::default()).map(drop),
        b'k' => {
            let options = graph::ReadOptions { skip_bad_lines: true, ..Default::default() };
            Graph::read_with(file("input.nq", content), &options).map(drop)
        }
        b'p' => {
            // The first line is the value of --triple-columns.
            let mut parts = content.splitn(2, |&byte| byte == b'\n');
            let columns = String::from_utf8_lossy(parts.next().unwrap_or_default()).parse()?;
            let options =
                graph::ReadOptions { triple_columns: Some(columns), ..Default::default() };
            Graph::read_with(file("input", parts.next().unwrap_or_default()), &options).map(drop)
        }
        b'R' => rank(&file("input.ttl", content), &ReadOptions::default()),
        b'c' => rank(&input(), &ReadOptions::default()),
        b'y' => {
            let options = ReadOptions { synonyms: Synonyms::read(input())?, ..Default::default() };
            rank(&file("town.csv", TABLE.as_bytes()), &options)
        }
        b'd' => WALKER.evaluate(&corpus::read(input())?).map(drop),
        b'a' => Alias::read_with_report(input(), WALKER.graph()).map(drop),
        b'v' => train(&Graph::from_triples([["a", "b", "c"]]), Some(&input())),
        b'q' => {
            let text = String::from_utf8_lossy(content);
            let query = serde_json::from_str(&text).unwrap_or_else(|_| Query::new(text));
            WALKER.session().ask(&query, Options { top: 3, attention: true }).map(drop)
        }
        b's' => TOWN.ranker().rank(&State::read(input())?, 3).map(drop),
        b't' => follow(&TOWN, &ikg::read_turns(input())?),
        b'l' => evaluate(&input()),
        b'2' => {
            // A form feed parts a call's two files.
            let mut parts = content.split(|&byte| byte == b'\x0c');
            for name in ["log.json", "label.json"] {
                file(name, parts.next().unwrap_or_default());
            }
            evaluate(SCRATCH.path())
        }
        _ => Ok(()),
    }
}

fn file(name: &str, content: &[u8]) -> PathBuf {
    let path = SCRATCH.path().join(name);
    std::fs::write(&path, content).unwrap();
    path
}

/// Builds every index of names, and fits no network.
fn train(graph: &Graph, word_vectors: Option<&Path>) -> Result<()> {
    let mut training = Training::of(Preset::Counting, graph);
    training.word_vectors = word_vectors;
    training.run(&CPU, &mut |_| {}).map(drop)
}

fn rank(path: &Path, options: &ReadOptions) -> Result<()> {
    let ikg = Ikg::new(Catalog::read(path, options)?.0, &Default::default(), &CPU)?;
    follow(&ikg, &[Turn::inform([("food", "thai"), ("name", "a")])])
}

fn follow(ikg: &Ikg, turns: &[Turn]) -> Result<()> {
    let mut state = State::default();
    for turn in turns {
        for unknown in state.advance(ikg.catalog(), turn, Transition::Replace)? {
            assert!(ikg.catalog().check(&unknown).is_err());
        }
    }
    assert!(!ikg.ranker().marginals(&state)?.heatmap(3).contains("<script"));
    Ok(())
}

fn evaluate(path: &Path) -> Result<()> {
    let dialogs = ikg::read_dialogs(path)?;
    ikg::evaluate(&TOWN, &dialogs, Recognition::NBest, Transition::Replace).map(drop)
}
