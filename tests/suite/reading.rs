//! Files in the layouts and formats that users have.

use std::path::PathBuf;

use kgdial::corpus;
use kgdial::graph::{self, Graph, ReadReport};
use kgdial::ikg::{Catalog, ReadOptions};
use kgdial::store::Input;
use kgdial::walker::Alias;

use crate::support::{Scratch, assert_fails};

const PREFIXES: &str = "@prefix : <http://e.org/> . @prefix s: <http://schema.org/> .\n";

fn get_fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures/formats", name].iter().collect()
}

fn format_graph((graph, _): (Graph, ReadReport)) -> String {
    let (entities, relations) = (graph.entities(), graph.relations());
    let triples = graph.triples().map(|(subject, relation, object)| {
        [entities.name(subject.0), relations.name(relation.0), entities.name(object.0)].join(">")
    });
    triples.collect::<Vec<_>>().join(" ")
}

fn format_catalog((catalog, _): (Catalog, ReadReport)) -> String {
    catalog.list_facts().iter().map(|fact| fact.join(">")).collect::<Vec<_>>().join(" ")
}

fn read_graph(name: &str, text: &str) -> kgdial::Result<String> {
    Graph::from_input(&Input::from_text(name, text)).map(format_graph)
}

fn read_catalog(text: &str) -> kgdial::Result<(Catalog, ReadReport)> {
    Catalog::from_input(&Input::from_text("table", text), &ReadOptions::default())
}

#[test]
fn every_layout_and_syntax_gives_the_same_triple() {
    for text in [
        "id,node1,relation,node2,source\n1,Emma,by,Austen,survey",
        ":START_ID(Book),:END_ID,:TYPE\nEmma,Austen,by",
        "Source,Target,Type,Label,Weight\nEmma,Austen,Directed,by,1",
        "subject,relation,predicate,object\nEmma,RO:1,by,Austen",
        "node1\tlabel\tnode2\nq1\tlabel\t'Emma'@en\nq1\tby\t\"Austen\"",
        "# made today, by us, v1\nEmma,by,Austen",
        "<http://e.org/Emma> <http://e.org/by> <http://e.org/Austen> <http://e.org/g> .",
        "@prefix : <http://e.org/> . :g { :Emma :by :Austen {| :since 1815 |} }",
        #[cfg(feature = "rdf-formats")]
        r#"{"@context": {"@vocab": "http://e.org/"}, "@id": "Emma", "by": "Austen"}"#,
        #[cfg(feature = "rdf-formats")]
        r#"<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://e.org/"><rdf:Description rdf:about="Emma"><by>Austen</by></rdf:Description></rdf:RDF>"#,
    ] {
        assert_eq!(read_graph("graph", text).unwrap(), "Emma>by>Austen", "{text}");
    }
    assert_eq!(read_graph("graph", "sep=|\na,b|in|c,d").unwrap(), "a,b>in>c,d");
    assert_eq!(read_graph("graph", "\u{e9},r,a\ne\u{301},r,b").unwrap(), "é>r>a é>r>b");
}

#[test]
fn triple_columns_resolve_the_errors_that_suggest_them() {
    for (text, columns, expected) in [
        ("Source,Target,Weight\na,b,3", "source,=near,target", "a>near>b"),
        ("relation,kind,x_name,y_name\nr,near,a,b", "3,2,4", "a>near>b"),
        ("1\n5 6 0", "1,3,2", "5>0>6"),
        ("0\t1\t2\t0.5", "1,2,3", "0>1>2"),
        ("a,b,r\nb,c,r\nc,d,r", "1,3,2", "a>r>b b>r>c c>r>d"),
        ("area,kind,name\nb,near,a", "name,kind,area", "a>near>b"),
        ("name,kind,area\na,near,b", "name,kind,area", "a>near>b"),
    ] {
        assert_fails(read_graph("graph", text), "--triple-columns");
        let triple_columns = Some(columns.parse().unwrap());
        let options = graph::ReadOptions { triple_columns, ..Default::default() };
        let graph = Graph::from_input_with(&Input::from_text("graph", text), &options);
        assert_eq!(format_graph(graph.unwrap()), expected);
    }
    assert_fails("0,1,2".parse::<graph::TripleColumns>(), "positions start at 1");
}

#[test]
fn rdf_nodes_get_usable_names() {
    for (text, expected) in [
        (r#":a s:name "Б"@ru, "B"@mul ; :p :c ."#, "B>p>c"),
        (
            r#":P1 s:name "by" ; <http://wikiba.se/ontology#directClaim> :d1 . :a :d1 :b ."#,
            "a>by>b",
        ),
        ("<http://e.org/resource/AC/DC> :p <http://e.org/people/Ann> .", "AC/DC>p>Ann"),
        (":a :title 1 ; s:title 2 .", "a>title (e.org)>1 a>title (schema.org)>2"),
        (":a :address [ :town :b ] .", "a>town>b"),
        (":a :p ( :b :c ) .", "a>p>b a>p>c"),
        (":a :home _:x ; :work _:x . _:x :town :b .", "a>home.town>b a>work.town>b"),
    ] {
        assert_eq!(read_graph("a.ttl", &format!("{PREFIXES}{text}")).unwrap(), expected);
    }
    let text =
        format!("{PREFIXES}:a :p :b ; <http://www.w3.org/2004/02/skos/core#altLabel> \"c\" .");
    let (graph, report) = Graph::from_input(&Input::from_text("a.ttl", &text)).unwrap();
    assert_eq!((graph.edge_count(), report.aliases), (1, vec![("c".into(), "a".into())]));
    assert_eq!(read_catalog(&text).unwrap().0.parse_slot("c").unwrap().value, "a");
}

#[test]
fn invalid_rdf_is_named_or_skipped() {
    let unclosed = format!("{PREFIXES}:a :p <http://e.org/b .\n:c :p <http://e.org/d> .");
    assert_fails(read_graph("a.ttl", &unclosed), ":2: not valid Turtle: an IRI has no closing >");
    let text = "<a:s> <a:p> <a:o .\n<a:t> <a:p> <a:o> .";
    assert_fails(read_graph("a.nt", text), "--skip-bad-lines");
    let options = graph::ReadOptions { skip_bad_lines: true, ..Default::default() };
    let (graph, report) =
        Graph::from_input_with(&Input::from_text("a.nt", text), &options).unwrap();
    assert_eq!((graph.edge_count(), &*report.to_string()), (1, "skipped line 1 (invalid RDF)"));
}

#[test]
fn tables_give_the_expected_facts() {
    for (text, expected) in [
        ("Dish,Food,Price\nPho,Viet,Low", "Pho>Food>Viet Pho>Price>Low"),
        ("Good,Source,Type,Value\nTea,Goa,Leaf,3", "Tea>Source>Goa Tea>Type>Leaf Tea>Value>3"),
        ("Info,,More\nName,x,y\na,p,q", "a>x>p a>y>q"),
        ("Book,Author Name\nEmma,Austen", "Emma>Author Name>Austen"),
        ("Link,Cafe\nhttp://e.org/1,Kiln", "Kiln>Link>http://e.org/1"),
        ("name,x\na,\"['p', 'q']\"\nb,[]", "a>x>p a>x>q"),
        ("name,x\na,\"p, q\"\nb,\"q, p\"\nc,p; r", "a>x>p a>x>q b>x>p b>x>q c>x>p c>x>r"),
        ("name,x\na,\"p, q\"\nb,p", "a>x>p a>x>q b>x>p"),
        ("name,x,y\na,p,1\nb,N/A,-\nTotal,,1", "a>x>p a>y>1"),
        ("name,x\nTotal,oil\nb,NA\nc,US", "Total>x>oil b>x>NA c>x>US"),
        ("i,iLabel,x\nurn:1,a,p\nurn:1,a,q", "a>i>urn:1 a>x>p a>x>q"),
        (r#"{"inn": [{"name": "a"}], "pub": [{"name": "b"}]}"#, "a>type>inn b>type>pub"),
    ] {
        assert_eq!(format_catalog(read_catalog(text).unwrap()), expected, "{text}");
    }
    assert_fails(read_catalog("a,p,q,r\nb,p,s,r"), "may be data or a header");
    assert_fails(read_catalog("a,p,x\nb,q,y\nb,r,z"), "--format table or --format triples");
    assert_eq!(
        read_catalog("name;x\na;p|q\nb;N/A").unwrap().1.summarize(),
        r#"read as a table in text separated by ';'; names in "name", attributes "x"; "x" split at "|"; skipped missing values ("N/A"): 1"#
    );
}

#[test]
fn requests_match_other_spellings_of_a_value() {
    let catalog = Catalog::parse("name;kind;price\nAnn's Bar;winebar;1,500\nb;pub;4.5").unwrap();
    for (request, expected) in
        [("anns bar", "Ann's Bar"), ("wine bar", "winebar"), ("1500", "1,500")]
    {
        assert_eq!(catalog.parse_slot(request).unwrap().value, expected);
    }
    assert_fails(catalog.parse_slot("45"), "unknown value");
}

#[test]
fn stored_catalog_keeps_numbers_with_different_separators_distinct() {
    let scratch = Scratch::new();
    let model = scratch.file("model", "");
    Catalog::parse("name;price\na;1,500\nb;1500\nc;4,5\nd;4.5").unwrap().save(&model).unwrap();
    let (catalog, _) = Catalog::read(&model, &ReadOptions::default()).unwrap();
    let values: Vec<_> = catalog.list_facts().iter().map(|fact| fact[2]).collect();
    assert_eq!(values, ["1,500", "1500", "4,5", "4.5"]);
}

#[cfg(feature = "compression")]
#[test]
fn compressed_files_are_read_whole_or_rejected() {
    for name in ["book.nt.bz2", "book.nt.xz", "book.nt.zst", "book.zip"] {
        assert_eq!(format_graph(Graph::read(get_fixture(name)).unwrap()), "Emma>by>Austen");
        let bytes = std::fs::read(get_fixture(name)).unwrap();
        assert_fails(Graph::read(Scratch::new().file(name, &bytes[..bytes.len() - 9])), name);
    }
    assert_fails(Graph::read(get_fixture("two-files.zip")), r#"has 2 ("a.nt", "b.nt")"#);
}

#[cfg(all(feature = "parquet", feature = "xlsx"))]
#[test]
fn binary_tables_are_read() {
    let read =
        |name| format_catalog(Catalog::read(get_fixture(name), &Default::default()).unwrap());
    let tags = "Emma>tags>novel Emma>tags>comedy";
    assert_eq!(read("books.xlsx"), format!("{tags} Emma>added>2020-03-01 Emma>pages>474"));
    assert_eq!(read("books.parquet"), format!("{tags} Emma>print.pages>474"));
    let options = graph::ReadOptions { sheet: Some("edges".into()), ..Default::default() };
    let graph = Graph::read_with(get_fixture("books.xlsx"), &options).unwrap();
    assert_eq!(format_graph(graph), "Emma>by>Austen");
}

#[test]
fn an_unsupported_binary_format_is_named() {
    let scratch = Scratch::new();
    assert_fails(Graph::read(scratch.file("a", b"SQLite format 3\0\x10")), "the sqlite format");
    assert_fails(Graph::read(scratch.file("b", b"\x80\x04\x95")), "the pickle format");
}

#[test]
fn chat_messages_are_read_and_unknown_keys_are_named() {
    let line = r#"{"messages": [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi", "route": []}]}"#;
    let (dialogs, report) = corpus::parse_jsonl_with_report(line).unwrap();
    assert_eq!(dialogs, corpus::parse_jsonl(r#"{"turns": [{"text": "Hi"}]}"#).unwrap());
    assert_eq!(
        report.to_string(),
        r#"skipped unknown keys ("route"): 1, skipped system and tool messages: 1"#
    );
}

#[test]
fn aliases_may_follow_their_entity_and_name_absent_ones() {
    let scratch = Scratch::new();
    let path = scratch.file("aliases", "q1\ta, b\tc\nq9\td, e\n");
    let (aliases, report) =
        Alias::read_with_report(path, &Graph::from_triples([["q1", "p", "q2"]])).unwrap();
    assert_eq!(
        aliases,
        ["a, b", "c"].map(|alias| Alias::from((alias.to_owned(), "q1".to_owned())))
    );
    assert_eq!(report.to_string(), "skipped line 2 (an entity that is not in the graph)");
}

#[cfg(feature = "cli")]
#[test]
fn commands_report_how_they_read_tables_and_word_vectors() {
    let scratch = Scratch::new();
    scratch.file("table.csv", "name,x,y\na,p,q");
    let outcome = scratch.kgdial(&["graph", "table.csv", "--json"]);
    assert_eq!(outcome.json(), serde_json::json!({"entities": 1, "attributes": 2, "values": 2}));
    assert!(outcome.stderr.contains(r#"names in "name""#), "{}", outcome.stderr);

    scratch.file("graph.tsv", "a\tp\tb");
    let train = |vectors: &[u8]| {
        scratch.file("vectors", vectors);
        let command = "walker train --device cpu --preset counting --graph graph.tsv --word-vectors vectors --out model";
        scratch.kgdial(&command.split(' ').collect::<Vec<_>>()).stderr
    };
    let report = train(b"4 2\n</s> 1 2\n  1 2\nx\xe4 1 2\nthe 1 2\n");
    for expected in
        ["kept 1 words", "line 2 (not a single word)", "line 3 (no word)", "line 4 (a word that"]
    {
        assert!(report.contains(expected), "{report}");
    }
    assert!(train(b"1 2\nthe \0\0\x80?\0\0\x80?\n").contains("binary word2vec"));
}
