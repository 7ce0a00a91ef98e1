use std::collections::BTreeSet;
use std::io::Write;

use kgdial::graph::{EntityId, Graph, RelationId};
use kgdial::text::fold;
use proptest::prelude::*;

use crate::support::{Scratch, assert_fails, seeded};

const TRIPLES: [[&str; 3]; 4] = [
    ["\"M\" is for Malice", "written_by", "Sue Grafton"],
    ["#Horror", "year", "007"],
    ["\"4\"", "same as", "nan"],
    ["None", "same as", "None"],
];

fn named(graph: &Graph) -> BTreeSet<[&str; 3]> {
    let (entities, relations) = (graph.entities(), graph.relations());
    graph
        .triples()
        .map(|(s, r, o)| [entities.name(s.0), relations.name(r.0), entities.name(o.0)])
        .collect()
}

fn lines(row: impl Fn(usize, [&str; 3]) -> String) -> String {
    TRIPLES.into_iter().enumerate().map(|(index, triple)| row(index, triple)).collect()
}

#[test]
fn files_as_people_save_them_give_the_same_graph() {
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let escaped = |name: &str| if name.contains('"') { quoted(name) } else { name.to_owned() };
    let clean = lines(|_, triple| triple.join("\t") + "\n");
    let indexed = lines(|index, triple| format!("{index}\t{}\n", triple.join("\t")));
    for text in [
        clean.clone(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")),
        clean.replace('\n', "\r"),
        clean.replace('\t', " \t ").replace('\n', "\t\n\t\t\n"),
        format!("# exported today\n{clean}"),
        format!("My graph\t\t\n\nSubject\tPREDICATE\tObject\n{clean}"),
        format!("\thead\trelation\ttail\n{indexed}"),
        format!("\t0\t1\t2\n{indexed}"),
        format!("head\ttail\trelation\n{}", lines(|_, [s, r, o]| format!("{s}\t{o}\t{r}\n"))),
        lines(|_, triple| triple.map(escaped).join(";") + "\n"),
        lines(|_, triple| triple.map(escaped).join("\t") + "\n"),
        lines(|_, triple| triple.map(quoted).join("\t") + "\n"),
        lines(|_, triple| triple.map(quoted).join(" , ") + " \r"),
        format!("sep=;\n{}", lines(|_, triple| triple.map(escaped).join(";") + "\n")),
        format!("head\ttail\tkind\n{}", lines(|_, [s, r, o]| format!("{s}\t{o}\t{r}\n"))),
        format!("e1\te2\trel\n{}", lines(|_, [s, r, o]| format!("{s}\t{o}\t{r}\n"))),
        format!("Unnamed: 0\tbook\trelation\tperson\n{indexed}"),
        format!("\u{feff}s\tp\to\n{clean}").repeat(2),
    ] {
        assert_eq!(named(&Graph::parse(&text).unwrap().0), TRIPLES.into(), "{text}");
    }
    assert_fails(Graph::parse(&indexed), "index column");
}

#[test]
fn what_would_be_misread_is_refused_by_name() {
    for (text, cause) in [
        (",book,author\n0,Emma,Austen\n1,Dracula,Stoker", "a data frame's index"),
        ("book,author,relation\nEmma,Austen,by", "columns in another order"),
        (r#"["subject", "predicate", "object"]"#, "not read from JSON"),
        (r#"{"head": "Emma", "relation": "by", "tail": "Austen"}"#, "not read from JSON"),
        ("<urn:a> <urn:b> <urn:c> .", "ends in .nt or .ttl"),
        ("a,b,c\ra,b,\"Weird Al\ra,b,c\rd,e,\"f\"\r", ":2: a quote is never closed"),
    ] {
        assert_fails(Graph::parse(text), cause);
    }
    let relations_last: String = (0..200).map(|it| format!("{it}\t{}\tbefore\n", it + 1)).collect();
    assert_fails(Graph::parse(&relations_last), "such as head, tail, relation");
    let (graph, _) = Graph::parse(&format!("head\ttail\trelation\n{relations_last}")).unwrap();
    assert_eq!((graph.entities().len(), graph.relations().len()), (201, 1));
}

#[test]
fn quotes_that_wrap_no_csv_field_are_part_of_the_name() {
    let (graph, _) = Graph::parse("\"M\" is for Malice,by,Sue \"K\" Grafton").unwrap();
    assert_eq!(named(&graph), [["\"M\" is for Malice", "by", "Sue \"K\" Grafton"]].into());
}

#[test]
fn utf16_is_read_if_it_is_marked_and_else_refused() {
    let scratch = Scratch::new();
    let read = |text: &str| {
        let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        Graph::read(scratch.file("unicode.txt", bytes))
    };
    assert_eq!(named(&read("\u{feff}é\tis\t好\r\n").unwrap().0), [["é", "is", "好"]].into());
    assert_fails(read("a\tis\tb"), ":1: holds a zero byte, so it is not UTF-8");
}

#[test]
fn skipped_lines_are_counted_by_cause() {
    let (graph, report) =
        Graph::parse("a\tlikes\tb\r\n\tlikes\tb\r\na\tlikes\t\r\na\tlikes\tb\r\n").unwrap();
    assert_eq!(graph.edge_count(), 1);
    assert_eq!(
        report.to_string(),
        "skipped 2 lines (an empty field; the first is line 2), duplicate triples merged: 1"
    );
}

#[test]
fn faults_name_their_line() {
    let scratch = Scratch::new();
    assert_fails(
        Graph::parse("a,likes,b\r\n\r\nc,likes,d\r\ne,likes\r\n"),
        ":4: expected 3 fields",
    );
    assert_fails(Graph::parse("\n\n"), "no triples");
    assert_fails(
        Graph::read(scratch.file("latin.tsv", b"a\tlikes\tb\ncaf\xe9\tis\topen\n")),
        ":2: not UTF-8",
    );
    let huge = scratch.path("huge.tsv");
    std::fs::File::create(&huge).unwrap().set_len(kgdial::store::MAX_TEXT_BYTES + 1).unwrap();
    assert_fails(Graph::read(huge), "limit");
}

#[test]
fn gzip_is_read_whole_or_refused() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all("\u{feff}a\tlikes\tb\n".as_bytes()).unwrap();
    let (bytes, scratch) = (encoder.finish().unwrap(), Scratch::new());
    assert_eq!(
        named(&Graph::read(scratch.file("whole.gz", &bytes)).unwrap().0),
        [["a", "likes", "b"]].into()
    );
    assert_fails(Graph::read(scratch.file("cut.gz", &bytes[..bytes.len() - 6])), "cut.gz");
}

#[test]
fn names_match_loosely_only_where_that_is_unambiguous() {
    let graph = Graph::from_triples([
        ["Amélie", "has_genre", "C++"],
        ["C#", "~has_genre", "Zodiac (Film)"],
    ]);
    assert_eq!(graph.find_entity("AMELIE"), Some(EntityId(0)));
    assert_eq!(graph.find_entity("c++"), Some(EntityId(1)));
    assert_eq!(graph.find_entity("c"), None);
    assert_eq!(graph.find_relation("Has Genre"), Some(RelationId(0)));
    assert_eq!(graph.find_relation("~Has Genre"), Some(RelationId(1)));
    let grades = Graph::from_triples([["A+", "above", "1"]]);
    assert_eq!(
        ["a +", "A-", "A", "-1"].map(|it| grades.find_entity(it).is_some()),
        [true, false, false, false]
    );
    assert_fails(graph.entity("Amelia"), "the nearest are [\"Amélie\"]");
    assert_fails(graph.entity("zodiac"), "Zodiac (Film)");
}

#[test]
fn folding_keeps_what_tells_words_apart() {
    for (text, folded) in [
        ("STRAßE—Łódź!", "strasse lodz"),
        ("ｶﾞｽ", "ガス"),
        ("한국", "한국"),
        ("हिन्दी", "हिन्दी"),
        ("❤️ _", ""),
    ] {
        assert_eq!(fold(text), folded);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn reverses_are_added_once(triples in prop::collection::vec(("[a-e]", "~?[xy]", "[a-e]"), 0..40)) {
        let graph = Graph::from_triples(triples.iter().map(|(s, r, o)| [s, r, o].map(String::as_str))).with_reverses();
        let twin = |relation| match relation { "x" => "~x", "y" => "~y", reverse => &reverse[1..] };
        let expected: BTreeSet<_> = triples.iter().flat_map(|(s, r, o)| [[s.as_str(), r, o], [o, twin(r), s]]).collect();
        prop_assert_eq!(graph.edge_count(), expected.len());
        prop_assert_eq!(named(&graph), expected);
        prop_assert_eq!(&graph.with_reverses(), &graph);
        for (edge, (s, r, o)) in graph.triples().enumerate() {
            prop_assert_eq!(graph.find_edge(s, r, o), Some(edge));
        }
    }

    #[test]
    fn any_names_survive_any_dialect(
        triples in prop::collection::vec(prop::array::uniform3("[é0#\"~,;|][x\"' ,;|\t\n]{0,4}[z\"]"), 1..8),
        delimiter in "( ?[,;|] ?|\t)",
        line_end in "(\n|\r\n|\r| \n\n)",
        preamble in "\u{feff}?(A title\n)?",
    ) {
        let row = |row: [&str; 3]| {
            row.map(|name| format!("\"{}\"", name.replace('"', "\"\""))).join(&delimiter) + &line_end
        };
        let triples = triples.iter().map(|triple| triple.each_ref().map(String::as_str));
        let rows: String = [["Subject", "relation", "OBJECT"]].into_iter().chain(triples.clone()).map(row).collect();
        let (graph, _) = Graph::parse(&(preamble + &rows)).unwrap();
        prop_assert_eq!(graph, Graph::from_triples(triples));
    }

    #[test]
    fn any_text_gives_a_graph_or_a_one_line_error(text in "[a0é\"#~ ,;\t\r\n]{0,60}") {
        match Graph::parse(&text) {
            Ok((graph, _)) => prop_assert!(named(&graph).iter().flatten().all(|name| !name.is_empty())),
            Err(error) => prop_assert_eq!(error.to_string().lines().count(), 1),
        }
    }
}
