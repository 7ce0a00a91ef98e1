use kgdial::graph::Graph;
use kgdial::ikg::{Catalog, ReadOptions, Settings, Slot, State, Synonyms};
use kgdial::store::{Input, Writer};
use proptest::prelude::*;
use serde_json::json;

use super::{TOWN, indices, on_cpu, wanting};
use crate::support::{Scratch, assert_fails, seeded};

const TURTLE: &str = r#"
@prefix : <http://example.org/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:r1 rdfs:label "Lotos"@de, "Lotus"@en ; :Food :c1 ; :Area :North ; :p9 "Quiet", "Romantic" .
:r2 rdfs:label "Lotus" ; :Food :c1 ; :Area :South ; :p9 "Lively" .
:%C3%89toile :Food "Crêpes" ; :Area :North ; :p9 "Romantic", "Terrace" .
:Forno :Food :Pizza ; :Area :South ; :p9 "Lively", "Terrace" .
[ rdfs:label "Siam" ; :Food :c1 ; :Area :North ; :p9 "Quiet" ] .
:c1 rdfs:label "Thai" . :p9 rdfs:label "Mood" .
"#;

fn read(name: &str, text: &str, options: &ReadOptions) -> kgdial::Result<Catalog> {
    Ok(Catalog::from_input(&Input::from_text(name, text), options)?.0)
}

/// A ranking that depends on every cell of the town.
fn fingerprint(catalog: Catalog) -> Vec<String> {
    let ikg = on_cpu(catalog, &Settings::default());
    let state = wanting(ikg.catalog(), &[("food", "thai"), ("mood", "terrace"), ("area", "north")]);
    ikg.ranker()
        .rank(&state, 9)
        .unwrap()
        .entities
        .iter()
        .map(|it| format!("{:.4} {} {:?}", it.log_odds, it.name, it.matches))
        .collect()
}

#[test]
fn every_format_gives_the_same_town() {
    let record = |line: &str| {
        let cells: Vec<_> = line.split(',').collect();
        let moods: Vec<_> = cells[3].split('|').collect();
        json!({"Name": cells[0], "Food": cells[1], "Area": cells[2], "Mood": moods, "Stars": null})
            .to_string()
    };
    let records: Vec<String> = TOWN.lines().skip(1).map(record).collect();
    let indexed: String = TOWN
        .lines()
        .zip(["", "0", "1", "2", "3", "4"])
        .map(|(line, index)| format!("{index},{line},\n"))
        .collect();
    let expected = fingerprint(Catalog::parse(TOWN).unwrap());
    for (name, text) in [
        ("town.csv", format!("\u{feff}Our town,,,\r\n,,,\r\n{}", TOWN.replace('\n', "\r\n\r\n"))),
        ("town.csv", format!("Exported,today,by us\n{TOWN}")),
        ("town.csv", TOWN.replace(',', " ; ")),
        ("town.csv", TOWN.replace('|', ";")),
        ("town.csv", TOWN.replace("Name", "Place")),
        ("town.csv", TOWN.replace("thai", "THAI.")),
        ("town.csv", indexed),
        ("town.tsv", TOWN.replace(',', "\t").replace('|', ", ")),
        ("town.json", format!("[{}]", records.join(",\n"))),
        ("town.json", format!(r#"{{"places": [{}]}}"#, records.join(","))),
        ("town.json", format!(r#"{{"count": 5, "places": [{}]}}"#, records.join(","))),
        ("town.csv", TOWN.replace("Forno", "\u{feff}Name,Food,Area,Mood\nForno")),
        ("town.jsonl", records.join("\n")),
        ("town.ttl", TURTLE.to_owned()),
    ] {
        assert_eq!(
            fingerprint(read(name, &text, &ReadOptions::default()).unwrap()),
            expected,
            "{text}"
        );
    }
}

#[test]
fn three_columns_are_told_apart() {
    let attributes = |name, text| {
        read(name, text, &ReadOptions::default())
            .unwrap()
            .attributes()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        attributes("a.tsv", "Place\tFood\tArea\nLotus\tThai\tNorth\nSiam\tThai\tNorth"),
        "Food Area"
    );
    assert_eq!(attributes("a.csv", "Lotus,food,Thai\nSiam,food,Thai\nForno,food,Pizza"), "food");
    assert_eq!(
        attributes("a.tsv", "Lotus\tfood\tThai\nLotus\tarea\tNorth\nSiam\tarea\tNorth"),
        "food area"
    );
    assert_eq!(
        attributes("a.csv", "head,relation,tail\nLotus,food,Thai\nSiam,area,North"),
        "food area"
    );
}

#[test]
fn values_are_per_attribute_and_keep_their_symbols() {
    let table =
        "name,lunch,dinner,address\nNA,$,$$,\"1 Elm St, Troy\"\n007,$$,$,\"2 Oak St, Troy\"";
    let ikg = on_cpu(Catalog::parse(table).unwrap(), &Settings::default());
    for (slot, expected) in
        [(("lunch", "$$"), "007"), (("dinner", "$$"), "NA"), (("address", "2 oak st troy"), "007")]
    {
        let ranking = ikg.ranker().rank(&wanting(ikg.catalog(), &[slot]), 2).unwrap();
        assert_eq!(
            (ranking.entities[0].name.as_str(), ranking.entities[1].matches.len()),
            (expected, 0)
        );
    }
    assert_fails(ikg.catalog().parse_slot("$$"), "a value of 2 attributes");
}

#[test]
fn a_request_finds_a_number_that_a_data_frame_respelt_and_no_other_grade() {
    let catalog = Catalog::parse("name,stars,grade\nLotus,4.0,A+\nSiam,,B").unwrap();
    assert_eq!(catalog.parse_slot("4").unwrap(), Slot::new("stars", "4.0"));
    assert_fails(catalog.check(&Slot::new("grade", "A-")), "unknown grade");
}

#[test]
fn a_state_file_may_be_empty_but_not_unbounded() {
    let scratch = Scratch::new();
    assert_eq!(State::read(scratch.file("state", "\n")).unwrap(), State::default());
    let constraint = |weight| json!({"attribute": "a", "value": "b", "weight": weight});
    for constraints in [vec![constraint(1e39)], vec![constraint(1.0); 1001]] {
        let path = scratch.file("state", json!({"constraints": constraints}).to_string());
        assert_fails(State::read(path), "at most 1000 constraints, of finite weight");
    }
}

#[cfg(unix)]
#[test]
fn a_dstc2_call_counts_once_however_many_links_lead_to_it() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("call")).unwrap();
    for name in ["call/log.json", "call/label.json"] {
        scratch.file(name, r#"{"turns": []}"#);
    }
    std::os::unix::fs::symlink(".", scratch.path("loop")).unwrap();
    assert_eq!(kgdial::ikg::read_dialogs(scratch.path("")).unwrap().len(), 1);
}

#[test]
fn options_choose_names_columns_and_separator() {
    let options = ReadOptions {
        name_column: Some("CODE".into()),
        columns: vec!["food".into()],
        separator: Some("/".into()),
        ..ReadOptions::default()
    };
    let catalog = read("a.csv", "name,code,food,area\nLotus,L1,Thai/Lao,North", &options).unwrap();
    assert_eq!(catalog.attributes().collect::<Vec<_>>(), ["food"]);
    assert_eq!(catalog.parse_slot("lao").unwrap(), Slot::new("food", "Lao"));
    assert_eq!(catalog.parse_slot("l1").unwrap(), Slot::new("code", "L1"));
    assert_fails(read("a.csv", TOWN, &options), r#"unknown column "CODE""#);
}

#[test]
fn synonyms_apply_to_requests_and_to_cells() {
    let scratch = Scratch::new();
    for text in [
        "Siamese,Thai\nfood,crêpes,Thai\n",
        "Words\nValue;Attribute;Synonym\nThai;;siamese\nThai;FOOD;crepes\n",
    ] {
        let options = ReadOptions {
            synonyms: Synonyms::read(scratch.file("words.csv", text)).unwrap(),
            ..ReadOptions::default()
        };
        let ikg = on_cpu(read("town.csv", TOWN, &options).unwrap(), &Settings::default());
        let ranking =
            ikg.ranker().rank(&wanting(ikg.catalog(), &[("food", "SIAMESE")]), 5).unwrap();
        assert_eq!(
            (indices(&ranking)[4], ranking.entities[3].matches.as_slice()),
            (3, &["Food=Thai".to_owned()][..])
        );
    }
    assert_fails(
        Synonyms::read(scratch.file("twice.csv", "a,b\nA,c\n")),
        r#":2: "A" already stands for "b""#,
    );
}

#[test]
fn faults_name_their_line() {
    for (name, text, cause) in [
        (
            "a.csv",
            format!("{TOWN}Bar, Grill,Thai,North,Quiet\n"),
            ":7: the header has 4 fields and this row 5",
        ),
        ("a.csv", format!("{TOWN}Bar,North\n"), ":7: the header has 4 fields and this row 2"),
        ("a.csv", TOWN.replace("Lively\n", "\"Lively\n"), ":3: a quote is never closed"),
        ("a.csv", "Name,Food\n".to_owned(), "no entities"),
        ("a.csv", "Name\nLotus\n".to_owned(), "no entity has a value"),
        ("a.json", "[{\"name\": \"a\"},\n 3]".to_owned(), ":2: invalid type"),
        ("a.ttl", format!("{TURTLE}:a :b ."), ":10: not valid Turtle"),
        ("a.json", r#"{"name": {"0": "a"}, "food": {"0": "b"}}"#.to_owned(), "orient=\"records\""),
        (
            "a.json",
            r#"[{"subject": "a", "predicate": "b", "object": "c"}]"#.to_owned(),
            "not read from JSON",
        ),
        ("a.json", format!("[{}", r#"{"a":"#.repeat(200)), "recursion limit"),
        ("a.json", format!(r#"[{{"{}": {{"a": 1}}}}]"#, "k".repeat(1001)), "limit of 1000 bytes"),
        ("a.csv", (0..50_001).map(|it| format!("c{it},")).collect(), "at most 50000 columns"),
        ("a.ttl", format!("@prefix : <{}> . :a :b :c .", "x".repeat(70_000)), "limit of 64 KiB"),
    ] {
        assert_fails(read(name, &text, &ReadOptions::default()), cause);
    }
    let nameless = format!("{TOWN},Thai,North,\n");
    let (_, report) =
        Catalog::from_input(&Input::from_text("a.csv", &nameless), &ReadOptions::default())
            .unwrap();
    assert_eq!(report.to_string(), "skipped line 7 (no name)");
}

#[test]
fn a_graph_tells_apart_resources_that_share_a_label() {
    let (graph, _) = Graph::from_input(&Input::from_text("town.ttl", TURTLE)).unwrap();
    assert!(
        ["Lotus", "Lotus (2)", "Étoile", "Siam"]
            .iter()
            .all(|name| graph.entities().id(name).is_some())
    );
    let line = "<http://example.org/a> <http://example.org/age> \"007\" .\n";
    let (graph, _) = Graph::from_input(&Input::from_text("a.NT.gz", line)).unwrap();
    assert_eq!(graph, Graph::from_triples([["a", "age", "007"]]));
}

#[test]
fn a_model_file_holds_the_whole_catalog() {
    let (scratch, options) = (Scratch::new(), ReadOptions::default());
    let (path, catalog) = (
        scratch.path("model"),
        read("a.ttl", &format!("{TURTLE}:r1 :near :Forno ."), &options).unwrap(),
    );
    catalog.save(&path).unwrap();
    assert_eq!(fingerprint(Catalog::read(&path, &options).unwrap().0), fingerprint(catalog));

    let (names, mut writer) =
        (kgdial::graph::Names::from_iter(["name", "food"]), Writer::new("ikg"));
    names.store(&mut writer, "attributes");
    names.store(&mut writer, "texts");
    writer.tensor("names", &[1], &[0u32]).tensor("facts", &[1, 3], &[1u32, 1, 1]).tensor::<u32>(
        "links",
        &[0, 3],
        &[],
    );
    writer.save(&path).unwrap();
    assert_fails(Catalog::read(&path, &options), "do not fit together");
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_text_gives_a_usable_catalog_or_an_error(text in "(name|a|b|0|é|\"|,|,|;|\\||\t|\n|\n| ){0,40}") {
        match read("a.csv", &text, &ReadOptions::default()) {
            Ok(catalog) => prop_assert!(on_cpu(catalog, &Settings::default()).summary().rho <= 0.300_001),
            Err(error) => prop_assert!(error.to_string().starts_with("a.csv")),
        }
    }
}
