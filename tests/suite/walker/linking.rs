//! Finding the entities that a text names.

use kgdial::graph::Graph;
use kgdial::walker::{Alias, Preset, Walker};

use super::{ask, dialog, small, train};
use crate::support::{Scratch, assert_fails};

const TITLES: [&str; 14] = [
    "It",
    "Up",
    "You",
    "Her",
    "Yes",
    "Amélie",
    "Spider-Man",
    "Zodiac (Crime Fiction Film)",
    "The Book Thief",
    "Thief",
    "千と千尋の神隠し",
    "霸王别姬",
    "\"M\" is for Malice",
    "Comedy",
];

fn walker() -> Walker {
    let graph = Graph::from_triples(TITLES.map(|title| [title, "kind", "Artwork"]));
    let dialogs = [dialog(&["hi"], vec![["Up", "kind", "Artwork"].map(str::to_owned)])];
    train(&small(Preset::Counting, &graph, &dialogs, 1))
}

fn starts(walker: &Walker, history: &[&str], text: &str) -> Vec<String> {
    ask(walker, history, text, 1).starts.into_iter().map(|start| start.entity).collect()
}

#[test]
fn names_match_whatever_their_case_accents_and_punctuation() {
    let walker = walker();
    for (text, entity) in [
        ("have you seen AMELIE?", "Amélie"),
        ("Ame\u{301}lie's director", "Amélie"),
        ("who is in spiderman", "Spider-Man"),
        ("I loved Spider Man!", "Spider-Man"),
        ("what about zodiac", "Zodiac (Crime Fiction Film)"),
        ("Who wrote The Book Thief?", "The Book Thief"),
        ("who wrote book thief", "The Book Thief"),
        ("m is for malice, any good?", "\"M\" is for Malice"),
        ("我喜欢霸王别姬的导演", "霸王别姬"),
        ("千と千尋の神隠しの監督は?", "千と千尋の神隠し"),
        ("any good comedies?", "Comedy"),
        ("Who directed It?", "It"),
        ("did you see \"up\"", "Up"),
    ] {
        assert_eq!(starts(&walker, &[], text), [entity], "{text}");
    }
}

#[test]
fn everyday_words_are_not_titles() {
    let walker = walker();
    for text in
        ["Yes, it is up to you.", "You told her. It was fine.", "IS IT UP TO YOU?", "", "🎬"]
    {
        let reply = ask(&walker, &[], text, 1);
        assert!(reply.starts.is_empty() && reply.answers.is_empty(), "{text}: {reply:?}");
    }
}

#[test]
fn earlier_turns_serve_within_the_window_and_later_ones_come_first() {
    let walker = walker();
    assert_eq!(
        starts(&walker, &["I saw Amélie", "and?", "", "well"], "Who directed it?"),
        ["Amélie"]
    );
    assert_eq!(
        starts(&walker, &["I saw Amélie"], "And then Zodiac")[0],
        "Zodiac (Crime Fiction Film)"
    );
    assert!(
        starts(&walker, &["I saw Amélie", "and?", "well", "so"], "Who directed it?").is_empty()
    );
}

#[test]
fn aliases_link_and_are_saved() {
    let (mut walker, scratch) = (walker(), Scratch::new());
    let read = |text| Alias::read(scratch.file("aliases.csv", text), walker.graph());
    let aliases = read("Spidey\tspider-man\n").unwrap();
    assert_eq!(
        read("\u{feff}My names\r\n\r\nEntity;Alias\r\nSpider-Man; Spidey\r\n").unwrap(),
        aliases
    );
    assert_fails(
        read("Spidey,Spider-Man\nBats,Batman\n"),
        "aliases.csv:2: unknown entity \"Batman\"",
    );
    assert_fails(read("Spidey,Spider-Man\nBats\n"), "aliases.csv:2: each line needs two fields");

    walker.add_aliases(&aliases).unwrap();
    walker.save(scratch.path("model")).unwrap();
    let opened = Walker::open(scratch.path("model"), &super::cpu()).unwrap();
    assert_eq!(
        starts(&opened.with_graph(walker.graph()).unwrap(), &[], "is spidey any good"),
        ["Spider-Man"]
    );
}

/// `Recipe` is the short form of 300 names, and the whole name of the last entity.
fn train_with_shared_short_form() -> Walker {
    let mut names: Vec<String> = (0..300).map(|index| format!("Recipe: dish{index}")).collect();
    names.extend((0..600).map(|index| format!("item{index}")));
    names.extend(["Glass Harbor", "Recipe"].map(str::to_owned));
    let graph = Graph::from_triples(names.iter().map(|name| [name.as_str(), "kind", "Artwork"]));
    let dialogs =
        [dialog(&["hi"], vec![["Recipe: dish299", "kind", "Artwork"].map(str::to_owned)])];
    train(&small(Preset::Counting, &graph, &dialogs, 1))
}

#[test]
fn a_shared_short_form_does_not_displace_exact_names() {
    let walker = train_with_shared_short_form();
    assert_eq!(starts(&walker, &[], "Who made Glass Harbor? It is a recipe.")[0], "Glass Harbor");
    assert_eq!(starts(&walker, &[], "recipe dish250")[0], "Recipe: dish250");
    // The whole name is first, and then the entity that training walked from.
    assert_eq!(starts(&walker, &[], "a recipe")[..2], ["Recipe", "Recipe: dish299"]);
}

#[test]
fn the_best_mentions_of_a_long_utterance_are_kept() {
    let walker = train_with_shared_short_form();
    let distinct_names: String = (0..600).map(|index| format!("item{index} ")).collect();
    for filler in ["recipe ".repeat(14_000), "item1 ".repeat(14_000), distinct_names] {
        let text = format!("Who made Glass Harbor? {filler}");
        assert_eq!(starts(&walker, &[], &text)[0], "Glass Harbor");
    }
}
