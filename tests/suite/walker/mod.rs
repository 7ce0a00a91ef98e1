//! The Walker, on small generated corpora.

mod backends;
#[cfg(feature = "cli")]
mod command;
mod export;
mod files;
mod held_out;
mod learning;
mod linking;
mod search;
mod sessions;
mod vocabulary;

use kgdial::compute::Device;
use kgdial::corpus::{Dialog, Turn};
use kgdial::graph::Graph;
use kgdial::walker::{Options, Preset, Query, Reply, Training, Walker};

const FILMS: usize = 24;

fn cpu() -> Device {
    Device::cpu(1).unwrap()
}

fn film(number: usize) -> String {
    format!("Film {number}")
}

/// Each film has a director, a year and two actors, all shared with other films.
fn film_triples() -> Vec<[String; 3]> {
    let facts = |number: usize| {
        [
            ("directed_by", format!("Director {}", number % 7)),
            ("release_year", format!("{}", 1990 + number % 5)),
            ("starring", format!("Actor {}", number % 9)),
            ("starring", format!("Actor {}", 9 + number % 4)),
        ]
        .map(|(relation, object)| [film(number), relation.to_owned(), object])
    };
    (0..FILMS).flat_map(facts).collect()
}

fn graph_of(triples: &[[String; 3]]) -> Graph {
    Graph::from_triples(triples.iter().map(|triple| triple.each_ref().map(String::as_str)))
}

pub fn film_graph() -> Graph {
    graph_of(&film_triples())
}

/// The first fact of a film with this relation.
fn fact(number: usize, relation: &str) -> [String; 3] {
    let mut triples = film_triples().into_iter();
    triples.find(|[subject, its, _]| *subject == film(number) && its == relation).unwrap()
}

fn dialog(said: &[&str], path: Vec<[String; 3]>) -> Dialog {
    let mut turns: Vec<Turn> =
        said.iter().map(|&text| Turn { text: text.into(), paths: Vec::new() }).collect();
    turns.push(Turn { text: path[path.len() - 1][2].clone(), paths: vec![path] });
    Dialog { turns, domain: None }
}

/// For each film: its director, its year, and another film by its director.
pub fn film_dialogs() -> Vec<Dialog> {
    let about = |number: usize| {
        let (name, directed) = (film(number), fact(number, "directed_by"));
        let other = film(if number < 7 { number + 7 } else { number - 7 });
        let back = [directed[2].clone(), "~directed_by".to_owned(), other];
        [
            dialog(&["Hello there.", &format!("Who made {name}?")], vec![directed.clone()]),
            dialog(&[&format!("How old is {name}?")], vec![fact(number, "release_year")]),
            dialog(&[&format!("I liked {name}."), "More like that please"], vec![directed, back]),
        ]
    };
    (0..FILMS).flat_map(about).collect()
}

/// A small, quick model.
pub fn small<'a>(
    preset: Preset,
    graph: &'a Graph,
    dialogs: &'a [Dialog],
    epochs: usize,
) -> Training<'a> {
    let mut training = Training::of(preset, graph);
    training.dialogs = dialogs;
    (training.settings.entity_size, training.settings.hidden_size) = (24, 12);
    training.settings.word_size = Some(12);
    (training.recipe.epochs, training.recipe.embedding_epochs) = (Some(epochs), Some(10));
    training.recipe.rate = if preset == Preset::Paper { 0.05 } else { 0.01 };
    training.recipe.dropout = training.recipe.dropout.min(0.1);
    training.recipe.questions =
        training.recipe.questions.or(Some(if dialogs.is_empty() { 300 } else { 0 }));
    training.recipe.batch_size = 12;
    training
}

fn train(training: &Training<'_>) -> Walker {
    training.run(&cpu(), &mut |_| {}).unwrap()
}

fn ask(walker: &Walker, history: &[&str], text: &str, top: usize) -> Reply {
    let query =
        Query { history: history.iter().map(|&it| it.into()).collect(), ..Query::new(text) };
    walker.session().ask(&query, Options { top, attention: false }).unwrap()
}
