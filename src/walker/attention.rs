//! What a model looked at on the way to an answer.

use serde::Serialize;

use super::Walker;
use super::network::RelationAttention;
use super::search::Found;
use super::searcher::FinishedRun;
use crate::Result;
use crate::compute::NONE;
use crate::text::words;

/// The relations shown for each hop.
const SHOWN_RELATIONS: usize = 5;

/// Attention weights, by what they are on. A list is empty if the model has no such attention.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Attention {
    /// On `entities`, `sentence` and `dialog`.
    pub modalities: Vec<(&'static str, f32)>,
    /// On the words of the last utterance. The default model reads the start's name as one word.
    pub words: Vec<(String, f32)>,
    /// On the earlier utterances within the window, oldest first.
    pub history: Vec<f32>,
    /// For each hop, on its five most attended relations.
    pub relations: Vec<Vec<(String, f32)>>,
}

impl FinishedRun<'_> {
    /// The attention behind one of the turn's walks. `text` is its last utterance.
    pub fn attention(self, walker: &Walker, text: &str, found: &Found) -> Result<Attention> {
        let Self { recording, program, turn, .. } = self;
        let attention = &recording.attention;
        let mut shown = Attention::default();
        let span =
            |offsets: &[u32], list: usize| offsets[list] as usize..offsets[list + 1] as usize;
        let start = self.batch.starts.offsets()[turn] as usize + found.start;

        if let Some(modality) = attention.modality {
            let weights = program.get(modality)?.row(start).to_vec();
            shown.modalities =
                ["entities", "sentence", "dialog"].into_iter().zip(weights).collect();
        }
        if let Some(tokens) = attention.tokens.filter(|_| self.batch.last[start] != NONE) {
            let (words, span) = (
                words(text),
                span(self.batch.sentences.offsets(), self.batch.last[start] as usize),
            );
            let positions: Vec<usize> =
                self.batch.positions[span.clone()].iter().map(|&it| it as usize).collect();
            let ends = positions.iter().skip(1).copied().chain([words.len()]);
            let phrases =
                positions.iter().zip(ends).map(|(&start, end)| words[start..end].join(" "));
            shown.words = phrases.zip(program.get_slice(tokens)?[span].iter().copied()).collect();
        }
        if let Some(history) = attention.history {
            shown.history =
                program.get_slice(history)?[span(self.batch.history.offsets(), turn)].to_vec();
        }
        for (&(alpha, owners, relations), &row) in attention.relations.iter().zip(&found.rows) {
            let mut weights: Vec<(u32, f32)> = match alpha {
                RelationAttention::OfAll(alpha) => {
                    (0..).zip(program.get(alpha)?.row(start).to_vec()).collect()
                }
                RelationAttention::OfGroups(alpha) => {
                    let owners = program.get_ids(owners)?;
                    let (relations, alpha) =
                        (program.get_ids(relations)?, program.get_slice(alpha)?);
                    let groups = owners.partition_point(|&it| it < row)
                        ..owners.partition_point(|&it| it <= row);
                    groups.map(|group| (relations[group], alpha[group])).collect()
                }
            };
            weights.sort_by(|a, b| b.1.total_cmp(&a.1));
            let knowledge = &walker.knowledge;
            let name = |id| {
                if id == knowledge.walk.stop {
                    "STOP"
                } else {
                    knowledge.graph.relations().name(id)
                }
            };
            let strongest = weights.into_iter().take(SHOWN_RELATIONS);
            shown
                .relations
                .push(strongest.map(|(id, weight)| (name(id).to_owned(), weight)).collect());
        }
        Ok(shown)
    }
}
