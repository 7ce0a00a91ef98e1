//! Makes questions from the names of relations, so that a model learns to listen on any graph.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Rng;
use crate::graph::{EntityId, Lists, is_reverse};
use crate::text::cues::{RelationName, synonyms};
use crate::text::tokens::{EVERYDAY_WORDS, FUNCTION_WORDS};
use crate::text::words;
use crate::walker::counts::Counts;
use crate::walker::examples::Example;
use crate::walker::knowledge::Knowledge;
use crate::walker::turn::{Start, Turn, Utterance};

/// `W` is a question word, `E` the entity and `P` the relation's words, or `A` and `B` their halves.
const FRAMES: &[&str] = &[
    "W is the P of E",
    "W was the P of E",
    "W are the P of E",
    "W is E 's P",
    "W was E 's P",
    "W P E",
    "W P in E",
    "W P is E",
    "W P does E have",
    "W is E P",
    "W was E P",
    "W was E P by",
    "W did E P",
    "W does E P",
    "W A is E B",
    "W A was E B",
    "W A does E B",
    "W A did E B",
    "W A has E B",
    "W A of B is E",
    "in W A was E B",
    "W A is E B to",
    "W A is E in B",
    "W did the P for E",
    "W E P",
    "W P E has",
    "W the P of E is",
    "W E was P by",
    "W A E B",
    "E P",
    "E 's P",
    "P of E",
    "the P for E",
    "E was P by W",
    "E has W P",
    "does E have a P",
    "did E A any B",
    "is there a P for E",
    "I like E . W P it",
    "about E , W is the P",
    "give me a P of E",
    "name the P of E",
];
/// For a relation that runs backwards, where the entity is the value that is asked about.
const REVERSE_FRAMES: &[&str] = &[
    "W was P by E",
    "W else is P E",
    "W did E P",
    "W has E P",
    "W else did E P in",
    "W has E as P",
    "W is E the P of",
    "W others have the P E",
    "something P by E",
    "anything with the P E",
];
/// `Q` is the second hop's words.
const TWO_HOP_FRAMES: &[&str] = &[
    "W is the Q of the P of E",
    "W is the Q of E 's P",
    "W is E 's P 's Q",
    "W Q does the P of E have",
    "W else did the P of E Q",
    "W was the P of E Q",
];
const QUESTION_WORDS: [&str; 7] = ["what", "which", "who", "where", "when", "why", "how"];
const OPENERS: &[&str] = &[
    "do you know",
    "can you tell me",
    "could you tell me",
    "tell me",
    "please tell me",
    "I wonder",
    "I would like to know",
    "I want to know",
    "any idea",
    "do you happen to know",
    "do you remember",
    "remind me",
    "I forgot",
    "I am curious",
    "hi ,",
    "thanks .",
    "ok , and",
    "quick question :",
    "so",
];
const CLOSERS: &[&str] = &["please", "again", "exactly", "by the way", "if you know", "thanks"];
const PRONOUNS: &[&str] = &["it", "it", "he", "she", "they", "that", "that one", "this"];
const INTRODUCTIONS: &[&str] =
    &["E", "I like E", "tell me about E", "have you heard of E ?", "it is E ."];

/// Tries at a question that only its own relation answers, before going without.
const ATTEMPTS: usize = 8;

pub(super) struct Questions {
    names: Vec<RelationName>,
    /// By relation: the words of its name that carry its meaning.
    keywords: Vec<Vec<Keyword>>,
    /// By relation.
    is_reverse: Vec<bool>,
    /// By relation: the groups of the walk graph that have it.
    groups: Lists,
    /// The entity of each value of `groups`.
    group_entities: Vec<u32>,
    /// Running totals of the relations' chances, which follow the root of their frequency.
    chances: Vec<f32>,
    fillers: Vec<&'static str>,
}

struct Keyword {
    word: String,
    synonyms: &'static [&'static str],
}

impl Questions {
    pub fn new(Knowledge { graph, walk, .. }: &Knowledge) -> Self {
        // A group is listed the more often the larger it is. Large ones are few, and the hardest to put first.
        let real = walk.group_relations.iter().copied().zip(0..).filter(|&(it, _)| it != walk.stop);
        let listed =
            real.flat_map(|it| std::iter::repeat_n(it, walk.group_edges(it.1).len().isqrt()));
        let groups = Lists::from_pairs(walk.stop as usize, &listed.collect::<Vec<_>>());
        let mut entities_by_group = Vec::with_capacity(walk.group_relations.len());
        for entity in 0..graph.entities().len() as u32 {
            entities_by_group.resize(walk.groups(entity).end as usize, entity);
        }
        let group_entities =
            groups.values().iter().map(|&group| entities_by_group[group as usize]).collect();
        let mut total = 0.0;
        let chances = groups.iter().zip(graph.relations().iter()).map(|(groups, name)| {
            total += (groups.len() as f32).sqrt() * if is_reverse(name) { 0.4 } else { 1.0 };
            total
        });
        let fillers = FUNCTION_WORDS.split_whitespace().chain(EVERYDAY_WORDS.split_whitespace());
        let names: Vec<_> = graph.relations().iter().map(RelationName::new).collect();
        let create_keyword =
            |word: &str| Keyword { word: word.to_owned(), synonyms: synonyms(word) };
        Self {
            keywords: names
                .iter()
                .map(|name| name.keywords().map(create_keyword).collect())
                .collect(),
            is_reverse: graph.relations().iter().map(is_reverse).collect(),
            names,
            chances: chances.collect(),
            groups,
            group_entities,
            fillers: fillers.filter(|word| !QUESTION_WORDS.contains(word)).collect(),
        }
    }

    /// Every word that a question can have, apart from the names of entities.
    pub fn words(&self) -> Vec<String> {
        let fixed: [&[&str]; 8] = [
            FRAMES,
            REVERSE_FRAMES,
            TWO_HOP_FRAMES,
            OPENERS,
            CLOSERS,
            INTRODUCTIONS,
            &self.fillers,
            &QUESTION_WORDS,
        ];
        let named = self.names.iter().flat_map(|name| &name.phrase).map(String::as_str);
        let related = named.clone().flat_map(|word| -> &[&str] { synonyms(word) }).copied();
        fixed.into_iter().flatten().copied().chain(named).chain(related).flat_map(words).collect()
    }

    /// One question. Half are about entities of the `real` examples, where counts would drown the text.
    pub fn make(
        &self,
        knowledge: &Knowledge,
        counts: &Counts,
        real: &[Example],
        rng: &mut Rng,
    ) -> Option<Example> {
        let (graph, walk) = (&knowledge.graph, &knowledge.walk);
        let (mut at, mut path, mut phrases) = (None, Vec::new(), Vec::new());
        if let Some(example) = real.choose(rng).filter(|_| rng.random_bool(0.5)) {
            at = Some(if rng.random_bool(0.7) { example.start() } else { example.end(graph) }.0);
        }
        let hops = if knowledge.settings.hops() > 1 && rng.random_bool(0.12) { 2 } else { 1 };
        let mut start = None;
        for _ in 0..hops {
            let (entity, group) = match at {
                Some(entity) => (entity, self.group_of(knowledge, entity, rng)?),
                None => self.any_group(rng)?,
            };
            let relation = walk.group_relations[group as usize];
            start.get_or_insert((EntityId(entity), relation));
            let mut attempts = std::iter::repeat_with(|| self.phrase(relation, rng)).take(ATTEMPTS);
            phrases.push(attempts.find(|phrase| singles_out(knowledge, entity, relation, phrase))?);
            let edges = walk.group_edges(group);
            let edge = sample_edge(counts, edges.start - entity..edges.end - entity, rng);
            at = Some(graph.edge_targets()[edge as usize]);
            path.push(edge);
        }
        let (start, first_relation) = start?;
        if at == Some(start.0) && !knowledge.findings.round_trips {
            return None;
        }

        let frames = match self.is_reverse[first_relation as usize] {
            _ if hops == 2 => TWO_HOP_FRAMES,
            true if rng.random_bool(0.8) => REVERSE_FRAMES,
            _ => FRAMES,
        };
        let (mut utterances, subject) = self.lead_in(knowledge, start, real, rng);
        utterances.push(
            knowledge.utterance(&self.sentence(frames.choose(rng)?, &subject, phrases, rng)).into(),
        );
        utterances.drain(..utterances.len() - knowledge.recent(&utterances).len());
        let turn = Turn { utterances, starts: vec![Start::certain(start)] };
        Some(Example { turn, path, domain: None, made_up: true })
    }

    /// A random group, and its entity.
    fn any_group(&self, rng: &mut Rng) -> Option<(u32, u32)> {
        let drawn = rng.random::<f32>() * self.chances.last()?;
        let relation = self.chances.partition_point(|&total| total < drawn);
        let indices = self.groups.offsets()[relation]..self.groups.offsets()[relation + 1];
        let index = (!indices.is_empty()).then(|| rng.random_range(indices))? as usize;
        Some((self.group_entities[index], self.groups.values()[index]))
    }

    fn group_of(
        &self,
        Knowledge { walk, .. }: &Knowledge,
        entity: u32,
        rng: &mut Rng,
    ) -> Option<u32> {
        let groups: Vec<u32> = (walk.groups(entity).start..walk.groups(entity).end - 1).collect();
        let reverse = |group: u32| self.is_reverse[walk.group_relations[group as usize] as usize];
        let size = |group: u32| (walk.group_edges(group).len() as f32).sqrt();
        let chance = |&group: &u32| if reverse(group) { 0.3 } else { size(group) };
        groups.choose_weighted(rng, chance).ok().copied()
    }

    /// Some of a relation's keywords, as they are or in other words.
    fn phrase(&self, relation: u32, rng: &mut Rng) -> Vec<&str> {
        let name = &self.names[relation as usize];
        let mut keywords: Vec<&Keyword> = self.keywords[relation as usize].iter().collect();
        if keywords.is_empty() || rng.random_bool(0.15) {
            return name.phrase.iter().map(String::as_str).collect();
        }
        while keywords.len() > 1 && rng.random_bool(0.4) {
            keywords.remove(rng.random_range(0..keywords.len()));
        }
        if rng.random_bool(0.3) {
            keywords.reverse();
        }
        let reworded = keywords.into_iter().map(|keyword| match keyword.synonyms.choose(rng) {
            Some(&synonym) if rng.random_bool(0.6) => synonym,
            _ => &keyword.word,
        });
        reworded.collect()
    }

    /// The utterances before a question, and what the question then calls its entity.
    fn lead_in(
        &self,
        knowledge: &Knowledge,
        start: EntityId,
        real: &[Example],
        rng: &mut Rng,
    ) -> (Vec<Arc<Utterance>>, String) {
        let entities = knowledge.graph.entities();
        let neighbour = |rng: &mut Rng| {
            knowledge.graph.edge_targets()[rng.random_range(knowledge.graph.edges(start))]
        };
        let introduce = |entity: u32, rng: &mut Rng| {
            Arc::new(
                knowledge.utterance(&pick(INTRODUCTIONS, rng).replace('E', entities.name(entity))),
            )
        };
        let mut before = match real.choose(rng) {
            _ if rng.random_bool(0.6) => Vec::new(),
            Some(example) => example.turn.utterances.clone(),
            None => vec![introduce(rng.random_range(0..entities.len() as u32), rng)],
        };
        if knowledge.settings.window > 1 && rng.random_bool(0.2) {
            before.push(introduce(start.0, rng));
            if rng.random_bool(0.4) {
                before.push(introduce(neighbour(rng), rng));
            }
            return (before, pick(PRONOUNS, rng).to_owned());
        }
        let name = entities.name(start.0);
        (before, if rng.random_bool(0.2) { name.to_lowercase() } else { name.to_owned() })
    }

    fn sentence(
        &self,
        frame: &str,
        subject: &str,
        mut phrases: Vec<Vec<&str>>,
        rng: &mut Rng,
    ) -> String {
        // A synonym such as `when` takes the place of the question word.
        let asks = |word: &&str| QUESTION_WORDS.iter().any(|it| word.split(' ').next() == Some(it));
        let last = phrases.len() - 1;
        let own = phrases[last].iter().position(asks).filter(|_| frame.contains('W'));
        let question_word =
            own.map_or_else(|| pick(&QUESTION_WORDS[..3], rng), |at| phrases[last].remove(at));
        let (first, half) =
            (&phrases[0], rng.random_range(0..=phrases[0].len().min(1)).max(phrases[0].len() / 2));

        let mut parts: Vec<&str> = Vec::with_capacity(16);
        parts.extend(rng.random_bool(0.3).then(|| pick(OPENERS, rng)));
        for slot in frame.split(' ') {
            parts.extend(rng.random_bool(0.06).then(|| pick(&self.fillers, rng)));
            match slot {
                "W" => parts.push(question_word),
                "E" => parts.push(subject),
                "P" => parts.extend(first),
                "A" => parts.extend(&first[..half]),
                "B" => parts.extend(&first[half..]),
                "Q" => parts.extend(&phrases[last]),
                word => parts.push(word),
            }
        }
        parts.extend(rng.random_bool(0.1).then(|| pick(CLOSERS, rng)));
        parts.join(" ").replace(" 's", "'s")
    }
}

fn pick<'a>(choices: &[&'a str], rng: &mut Rng) -> &'a str {
    choices[rng.random_range(0..choices.len())]
}

/// Draws one of the graph's `edges`. People mean the better known of a relation's targets, so an edge's
/// weight is 0.3 plus the training paths that begin with it.
fn sample_edge(counts: &Counts, edges: Range<u32>, rng: &mut Rng) -> u32 {
    if edges.len() == 1 {
        return edges.start;
    }
    let [first_hops, _] = counts.get_edge_uses(edges.clone());
    let total_weight = first_hops.len() as f64 + 0.3 * edges.len() as f64;
    let draw = (rng.random::<f64>() * total_weight) as usize;
    first_hops.get(draw).map_or_else(|| rng.random_range(edges), |hop| hop.edge)
}

/// Whether no other relation of the entity has a name that clearly fits the phrase better.
fn singles_out(knowledge: &Knowledge, entity: u32, relation: u32, phrase: &[&str]) -> bool {
    let Knowledge { cues, walk, .. } = knowledge;
    let words = phrase.iter().flat_map(|words| words.split(' '));
    let Some(asked) = cues.sum_vectors(words.map(|word| knowledge.find_cue(word))) else {
        return true;
    };
    let get_match = |relation: u32| cues.names.row(relation as usize).dot(&asked);
    let max_match = get_match(relation) + 0.25;
    let others = walk.groups(entity).map(|group| walk.group_relations[group as usize]);
    others.filter(|&other| other != walk.stop).all(|other| get_match(other) <= max_match)
}
