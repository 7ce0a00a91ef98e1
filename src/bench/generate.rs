//! Made-up data of the papers' sizes, with hubs and word frequencies like those of real data.

use std::collections::HashSet;
use std::fmt::Write;

use rand::{RngExt, SeedableRng};

use super::Rng;
use crate::corpus::{Dialog, Turn};
use crate::graph::{EntityId, Graph};

/// OpenDialKG's graph. Half of its relations and triples are the reverses of the others.
const ENTITIES: usize = 100_813;
const RELATIONS: usize = 1358;
const TRIPLES: usize = 1_190_658;
const DIALOGS: usize = 9000;
const WORDS: usize = 12_000;
/// The IKG paper's graph, of 43,208 nodes.
const CATALOG_ENTITIES: usize = 18_142;
const CATALOG_VALUES: usize = 25_066;
const CATALOG_EDGES: usize = 108_288;
const ATTRIBUTES: usize = 8;

fn scaled(size: usize, scale: f64, least: usize) -> usize {
    ((size as f64 * scale).round() as usize).max(least)
}

/// A number below `count`, drawn by Zipf's law.
fn zipf(count: usize, rng: &mut Rng) -> usize {
    (((count + 1) as f64).powf(rng.random()) as usize - 1).min(count - 1)
}

/// A word that can be pronounced, and is another for each number.
fn word(number: usize) -> String {
    let (mut word, mut rest) = (String::new(), number + 75);
    while rest > 0 {
        word.push(char::from(b"bdfgklmnprstvzh"[rest % 15]));
        word.push(char::from(b"aeiou"[rest / 15 % 5]));
        rest /= 75;
    }
    word
}

fn title(number: usize) -> String {
    let mut word = word(number);
    word[..1].make_ascii_uppercase();
    word
}

/// A graph in which a typical start has about 20 edges and 18,000 paths of two hops.
pub fn graph(scale: f64, seed: u64) -> Graph {
    let mut rng = Rng::seed_from_u64(seed);
    let (entities, relations) =
        (scaled(ENTITIES, scale, 40), scaled(RELATIONS / 2, scale.min(1.0), 6));
    let edges = scaled(TRIPLES / 2, scale, 200);
    // Hubs lie anywhere among the ids, as in a real graph, since ids follow the order of the triples.
    let (mut seen, mut triples) = (HashSet::with_capacity(edges), Vec::with_capacity(edges));
    while triples.len() < edges {
        let subject = match triples.len() {
            first if first < entities => entities - 1 - first,
            _ => (rng.random::<f64>().powi(2) * entities as f64) as usize,
        };
        let popular = rng.random_bool(0.65);
        let object = if popular { zipf(entities, &mut rng) } else { rng.random_range(0..entities) };
        // An object's kind mostly decides the relation that leads to it.
        let relation = match triples.len() {
            first if first < relations => first,
            _ if rng.random_bool(0.8) => zipf(relations, &mut Rng::seed_from_u64(object as u64)),
            _ => zipf(relations, &mut rng),
        };
        let object = object * 7919 % entities;
        if subject != object && seen.insert([subject, relation, object]) {
            triples.push([subject, relation, object]);
        }
    }
    let name = |entity: usize| {
        let words = 2 * WORDS;
        format!("{} {}", title(WORDS + zipf(words, &mut rng)), title(WORDS + words + entity))
    };
    let names: Vec<String> = (0..entities).map(name).collect();
    let relation_names: Vec<String> =
        (0..relations).map(|it| format!("{}_{}", word(200 + it), word(it % 20))).collect();
    let named = |&[s, r, o]: &[usize; 3]| [&*names[s], &*relation_names[r], &*names[o]];
    Graph::from_triples(triples.iter().map(named)).with_reverses()
}

/// Dialogs of six utterances of about 15 words, with two or three paths each.
pub fn dialogs(graph: &Graph, scale: f64, seed: u64) -> Vec<Dialog> {
    let mut rng = Rng::seed_from_u64(seed ^ 1);
    let mut dialog = || {
        let mut at = graph.edge_source(rng.random_range(0..graph.edge_count()));
        // People talk of well-known things, but seldom start from a genre or a year.
        while graph.edges(at).len() > 300 && !rng.random_bool(0.05) {
            at = graph.edge_source(rng.random_range(0..graph.edge_count()));
        }
        let (mut turns, mut paths) = (Vec::new(), Vec::new());
        for _ in 0..6 {
            let length = 3 + rng.random_range(0..12) + rng.random_range(0..11);
            let mut words: Vec<String> = (0..length).map(|_| word(zipf(WORDS, &mut rng))).collect();
            if turns.is_empty() || rng.random_bool(0.7) {
                let name = graph.entities().name(at.0).to_owned();
                words.insert(rng.random_range(0..=length), name);
            }
            turns.push(Turn { text: words.join(" ") + ".", paths: std::mem::take(&mut paths) });
            if rng.random_bool(0.45) {
                let hops = if rng.random_bool(0.2) { 2 } else { 1 };
                let (path, end) = walk(graph, at, hops, &mut rng);
                paths.extend((end != at).then_some(path));
                if graph.edges(end).len() <= 300 {
                    at = end;
                }
            }
        }
        Dialog { turns, domain: None }
    };
    (0..scaled(DIALOGS, scale, 60)).map(|_| dialog()).collect()
}

fn walk(
    graph: &Graph,
    mut at: EntityId,
    hops: usize,
    rng: &mut Rng,
) -> (Vec<[String; 3]>, EntityId) {
    let mut path = Vec::new();
    while path.len() < hops && !graph.edges(at).is_empty() {
        let edge = rng.random_range(graph.edges(at));
        let (relation, target) = (graph.edge_relations()[edge], graph.edge_targets()[edge]);
        let (entities, relations) = (graph.entities(), graph.relations());
        let step = [entities.name(at.0), relations.name(relation), entities.name(target)];
        path.push(step.map(str::to_owned));
        at = EntityId(target);
    }
    (path, at)
}

/// Triples of an entity, an attribute and a value. Every value has an entity, and the other edges
/// follow Zipf's law.
pub fn catalog(scale: f64, seed: u64) -> String {
    let mut rng = Rng::seed_from_u64(seed ^ 2);
    let (entities, values) =
        (scaled(CATALOG_ENTITIES, scale, 30), scaled(CATALOG_VALUES, scale, 40));
    let (mut seen, mut triples) = (HashSet::new(), String::new());
    while seen.len() < scaled(CATALOG_EDGES, scale, 170) {
        let (entity, value) = match seen.len() {
            first if first < values => (first % entities, first),
            _ => (rng.random_range(0..entities), zipf(values, &mut rng)),
        };
        if seen.insert((entity, value)) {
            let (name, attribute) = (title(values + entity), word(value % ATTRIBUTES));
            _ = writeln!(triples, "{name}\t{attribute}\t{}", word(value));
        }
    }
    triples
}
