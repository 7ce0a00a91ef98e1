use std::io::{Cursor, Read};
use std::path::Path;

use kgdial::graph::Graph;
use kgdial::store::{Lines, MAX_LINE_BYTES, Reader, Writer, check_output, write_atomically};
use proptest::prelude::*;

use crate::altered::parts::Parts;
use crate::support::{Scratch, assert_fails, seeded};

fn graph() -> Graph {
    Graph::from_triples([["é", "likes", "b"], ["é", "likes", "c"], ["b", "knows", "c"]])
}

fn save(path: &Path) -> Vec<u8> {
    let (graph, mut writer) = (graph(), Writer::new("test"));
    graph.store(&mut writer, "graph");
    writer.tensor("weights", &[2, 1], &[0.5f32, -1.0]).json("hops", &2).save(path).unwrap();
    std::fs::read(path).unwrap()
}

#[test]
fn a_model_is_a_deterministic_safetensors_file() {
    let scratch = Scratch::new();
    let bytes = save(&scratch.path("one"));
    assert_eq!(bytes, save(&scratch.path("two")));
    assert_eq!(
        safetensors::SafeTensors::deserialize(&bytes).unwrap().tensor("weights").unwrap().shape(),
        [2, 1]
    );

    let reader = Reader::open(&scratch.path("one"), "test").unwrap();
    assert_eq!(reader.tensor::<f32>("weights").unwrap(), (vec![2, 1], vec![0.5, -1.0]));
    assert_eq!(reader.json::<u32>("hops").unwrap(), 2);
    let loaded = Graph::load(&reader, "graph").unwrap();
    assert_eq!((loaded.entities().id("c"), loaded), (Some(2), graph()));
    assert_fails(reader.tensor::<u32>("weights"), "F32");
    assert_fails(Reader::open(&scratch.path("one"), "walker"), "kind \"test\"");
}

#[test]
fn every_cut_and_every_altered_byte_is_refused() {
    let scratch = Scratch::new();
    let bytes = save(&scratch.path("model"));
    for at in 0..bytes.len() {
        let mut altered = bytes.clone();
        altered[at] ^= 1;
        assert_fails(Reader::open(&scratch.file("altered", altered), "test"), "altered");
        assert_fails(Reader::open(&scratch.file("cut", &bytes[..at]), "test"), "damaged");
    }
}

#[test]
fn bad_indices_are_refused_even_under_a_right_checksum() {
    let scratch = Scratch::new();
    let faults: [(&str, &[u32]); 8] = [
        ("offsets", &[0, 3, 2, 3]),
        ("offsets", &[]),
        ("edge_targets", &[1, 2, 3]),
        ("edge_targets", &[2, 1, 2]),
        ("edge_relations", &[0, 0, 2]),
        ("entities.offsets", &[0, 1, 3, 4]),
        ("entities.slots", &[0; 8]),
        ("entities.slots", &[0, 1, 3, !0, !0, !0, !0, !0]),
    ];
    for (name, values) in faults {
        let mut parts = Parts::of(&save(&scratch.path("model")));
        let tensor = parts.tensors.get_mut(&format!("graph.{name}")).unwrap();
        tensor.shape = vec![values.len()];
        tensor.bytes = values.iter().flat_map(|it| it.to_le_bytes()).collect();
        scratch.file("model", parts.file());
        assert_fails(
            Graph::load(&Reader::open(&scratch.path("model"), "test").unwrap(), "graph"),
            "damaged",
        );
    }
}

#[test]
fn a_failed_write_leaves_only_the_earlier_file() {
    let scratch = Scratch::new();
    let path = scratch.file("out", "earlier");
    let fill_disk = |file: &mut dyn std::io::Write| {
        file.write_all(&[0; 20_000]).and(Err(std::io::Error::other("full")))
    };
    assert_fails(write_atomically(&path, fill_disk), "full");
    assert_eq!(std::fs::read(&path).unwrap(), b"earlier");
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 1);
}

#[test]
fn unusable_output_paths_are_refused_early() {
    let scratch = Scratch::new();
    let inputs = [scratch.file("graph.tsv", "")];
    check_output(&scratch.path("model"), &inputs).unwrap();
    assert_fails(check_output(&scratch.path("./graph.tsv"), &inputs), "also an input");
    assert_fails(check_output(&scratch.path(""), &inputs), "folder");
    assert_fails(check_output(&scratch.path("absent/model"), &inputs), "absent/model");
}

#[test]
fn an_output_is_known_for_an_input_by_any_path() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("calls")).unwrap();
    let (folder, log) = (scratch.path("calls"), scratch.file("calls/log.json", "{}"));
    assert_fails(check_output(&log, [&folder]), "also an input");
    save(&folder.join("earlier"));
    check_output(&folder.join("earlier"), [&folder]).unwrap();
    assert_fails(check_output(&folder.join("../new"), [scratch.path("new")]), "also an input");

    let mut permissions = log.metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(&log, permissions).unwrap();
    assert_fails(check_output(&log, ["other"]), "read-only");
}

#[test]
fn an_endless_line_is_refused() {
    let mut lines = Lines::new("endless", Box::new(b"first\n".chain(std::io::repeat(b'x'))));
    assert_eq!(lines.read().unwrap(), Some("first"));
    let limit = MAX_LINE_BYTES >> 20;
    assert_fails(lines.read(), &format!("endless:2: the line is over the limit of {limit} MiB"));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn lines_keep_their_numbers_however_they_arrive(text in "[aé \r\n]{0,20}", cut in 0..40usize) {
        let (first, second) = text.as_bytes().split_at(cut.min(text.len()));
        let source = Cursor::new(first.to_vec()).chain(Cursor::new(second.to_vec()));
        let mut lines = Lines::new("pipe", Box::new(source));
        let plain = text.replace("\r\n", "\n");
        let expected = (1..).zip(plain.split(['\r', '\n']).map(str::trim));
        for (number, line) in expected.filter(|(_, line)| !line.is_empty()) {
            prop_assert_eq!(lines.read().unwrap(), Some(line));
            prop_assert_eq!(lines.number(), number);
        }
        prop_assert_eq!(lines.read().unwrap(), None);
    }
}

#[test]
fn a_name_that_is_taken_is_refused() {
    let path = Scratch::new().path("model");
    let save = |writer: &mut Writer| assert_fails(writer.save(&path), "is taken");
    save(Writer::new("test").tensor("__metadata__", &[1], &[1u8]));
    save(Writer::new("test").tensor("w", &[1], &[1u8]).tensor("w", &[1], &[2u8]));
    save(Writer::new("test").json("kgdial.checksum", &0));
    save(Writer::new("test").json("hops", &1).json("hops", &2));
}

#[cfg(unix)]
#[test]
fn an_output_follows_a_dangling_link_and_survives_a_failed_rename() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink("target", scratch.path("link")).unwrap();
    kgdial::store::write_atomically(&scratch.path("link"), |file| file.write_all(b"a")).unwrap();
    assert_eq!(std::fs::read(scratch.path("target")).unwrap(), b"a");

    let result = kgdial::store::write_atomically(&scratch.path("model"), |file| {
        std::fs::create_dir(scratch.path("model"))?;
        file.write_all(b"b")
    });
    let message = result.unwrap_err().to_string();
    let (_, draft_path) = message.split_once("the complete output is in ").unwrap();
    assert_eq!(std::fs::read(draft_path).unwrap(), b"b");
}

#[test]
fn two_runs_cannot_lock_one_output() {
    let scratch = Scratch::new();
    let acquire = || kgdial::store::OutputLock::acquire(&scratch.path("model"));
    let lock = acquire().unwrap();
    assert_fails(acquire(), "another run is writing this file");
    drop(lock);
    assert!(acquire().unwrap().is_some());
}
