//! All that a Walker holds on the host.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::counts::Counts;
use super::held_out::TrainedDialogs;
use super::starts::{START_FEATURES, START_WEIGHTS};
use super::turn::WordEntry;
use super::usage::Usage;
use super::walk_graph::WalkGraph;
use super::{Alias, Settings};
use crate::Result;
use crate::compute::Device;
use crate::corpus::Split;
use crate::graph::{EntityId, Graph, Names};
use crate::text::cues::Cues;
use crate::text::linker::Linker;
use crate::text::name_words::NameWords;

/// The word that stands for all those outside the vocabulary.
pub(super) const UNKNOWN_WORD: u32 = 0;
/// The word that stands for the start entity's name, so that what is learnt holds for any entity.
pub(super) const START_WORD: u32 = 1;
/// The spellings of those two, which begin every vocabulary.
pub(super) const SPECIAL_WORDS: [&str; 2] = ["<unknown>", "<start>"];

/// The small things that training settles, beside the weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Findings {
    /// Whether a walk may end where it started.
    pub round_trips: bool,
    /// The weights that choose among linked starts.
    pub start_weights: [f32; START_FEATURES],
    /// The classes of the adversarial domain classifier.
    pub domains: Vec<String>,
    /// The entities that Ext-ED can answer with.
    pub answers: Vec<u32>,
    pub aliases: Vec<Alias>,
    pub split: Option<Split>,
}

impl Default for Findings {
    fn default() -> Self {
        Self {
            round_trips: false,
            start_weights: START_WEIGHTS,
            domains: Vec::new(),
            answers: Vec::new(),
            aliases: Vec::new(),
            split: None,
        }
    }
}

pub(super) struct Knowledge {
    pub settings: Settings,
    pub findings: Findings,
    /// It has the reverse of every edge.
    pub graph: Graph,
    pub walk: WalkGraph,
    pub vocabulary: Names,
    /// A cache, by word of the vocabulary.
    pub word_entries: OnceLock<Vec<OnceLock<WordEntry>>>,
    pub linker: Linker,
    pub name_words: NameWords,
    pub cues: Cues,
    pub usage: Usage,
    pub trained_dialogs: TrainedDialogs,
}

impl Knowledge {
    /// What a graph gives before any dialog is read.
    pub fn new(
        settings: Settings,
        findings: Findings,
        graph: &Graph,
        device: &Device,
    ) -> Result<Self> {
        let build_rest = || {
            let graph = graph.with_reverses();
            let walk = WalkGraph::new(&graph);
            (NameWords::new(graph.entities()), Cues::new(graph.relations()), walk, graph)
        };
        let (linker, (name_words, cues, walk, graph)) =
            device.both(|| linker(graph, &findings.aliases), build_rest);
        let mut knowledge = Self {
            walk,
            vocabulary: SPECIAL_WORDS.into_iter().collect(),
            word_entries: OnceLock::new(),
            linker: linker?,
            name_words,
            cues,
            usage: Usage::default(),
            trained_dialogs: TrainedDialogs::default(),
            settings,
            findings,
            graph,
        };
        knowledge.rank_ambiguous_names(None);
        Ok(knowledge)
    }

    /// Decides which entities a very ambiguous name links: those on the most training paths, if
    /// there are `counts`, and then those of the highest degree.
    pub fn rank_ambiguous_names(&mut self, counts: Option<&Counts>) {
        self.linker.rank_ambiguous_keys(|entity| {
            let entity_counts = counts.map(|counts| counts.entities[entity.0 as usize]);
            let path_counts = entity_counts.map(|counts| (counts.starts, counts.ends));
            (path_counts, self.graph.edges(entity).len())
        });
    }
}

pub(super) fn linker(graph: &Graph, aliases: &[Alias]) -> Result<Linker> {
    let aliases = aliases.iter().map(|it| Ok((it.alias.as_str(), graph.entity(&it.entity)?)));
    let aliases: Vec<(&str, EntityId)> = aliases.collect::<Result<_>>()?;
    Ok(Linker::new(graph.entities().iter().zip((0..).map(EntityId)).chain(aliases)))
}
