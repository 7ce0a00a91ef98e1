//! The labels and aliases that a file gives its nodes.

use super::names::BATCH_NAMES;
use super::{GraphBuilder, Names, ReadReport, Statements};
use crate::text::normalize_name;

/// Starts the identifier of a literal, as it can start no IRI.
pub(super) const LITERAL: &str = "\"";
const FOREIGN_RANK: u8 = 3;

struct Label {
    resource: String,
    text: String,
    /// The rank of its language, then of its predicate. The lowest is the best.
    rank: (u8, usize),
}

#[derive(Default)]
pub(super) struct Labels {
    labels: Vec<Label>,
    aliases: Vec<Label>,
    byte_count: usize,
}

impl Labels {
    pub fn add_label(
        &mut self,
        resource: String,
        text: &str,
        language: Option<&str>,
        predicate_rank: usize,
    ) {
        let label = self.create_label(resource, text, (rank_language(language), predicate_rank));
        self.labels.push(label);
    }

    /// Adds an alias, unless its language is other than English.
    pub fn add_alias(&mut self, resource: String, text: &str, language: Option<&str>) {
        if rank_language(language) < FOREIGN_RANK {
            let alias = self.create_label(resource, text, (0, 0));
            self.aliases.push(alias);
        }
    }

    fn create_label(&mut self, resource: String, text: &str, rank: (u8, usize)) -> Label {
        self.byte_count += resource.len() + text.len();
        Label { resource, text: normalize_name(text.trim()).into_owned(), rank }
    }

    pub fn byte_count(&self) -> usize {
        self.byte_count
    }

    /// The best label of each of `identifiers`.
    pub fn find_best(&self, identifiers: &Names) -> Vec<Option<&str>> {
        let mut best: Vec<Option<&Label>> = vec![None; identifiers.len()];
        for labels in self.labels.chunks(BATCH_NAMES) {
            let resources: Vec<&str> = labels.iter().map(|label| &*label.resource).collect();
            for (label, id) in labels.iter().zip(identifiers.ids(&resources)) {
                if let Some(best) = id.map(|id| &mut best[id as usize])
                    && best.is_none_or(|best| label.rank < best.rank)
                {
                    *best = Some(label);
                }
            }
        }
        best.into_iter().map(|label| label.map(|label| &*label.text)).collect()
    }

    /// For each of `identifiers`, a literal's text, or its best label, or else `default_name` of it.
    pub fn get_names(
        &self,
        identifiers: &Names,
        default_name: impl Fn(&str) -> String,
    ) -> Vec<String> {
        let get_name = |(identifier, label): (&str, Option<&str>)| {
            identifier
                .strip_prefix(LITERAL)
                .or(label)
                .map_or_else(|| default_name(identifier), str::to_owned)
        };
        identifiers.iter().zip(self.find_best(identifiers)).map(get_name).collect()
    }

    /// Names the nodes of `graph`, and attaches their aliases.
    pub fn apply(
        &self,
        graph: GraphBuilder,
        default_name: impl Fn(&str) -> String,
        report: &mut ReadReport,
    ) -> Statements {
        let aliases: Vec<(String, u32)> = (self.aliases.iter())
            .filter_map(|alias| Some((alias.text.clone(), graph.entities.id(&alias.resource)?)))
            .collect();
        if !self.labels.is_empty() || !aliases.is_empty() {
            report.details.push(format!(
                "{} labels and {} aliases",
                self.labels.len(),
                aliases.len()
            ));
        }
        Statements { labels: Some(self.get_names(&graph.entities, default_name)), graph, aliases }
    }
}

/// `mul` is Wikidata's tag for the label of every language that has none of its own.
fn rank_language(language: Option<&str>) -> u8 {
    match language
        .map(|tag| tag.split_once('-').map_or((tag, false), |(primary, _)| (primary, true)))
    {
        None => 0,
        Some((primary, has_region)) if primary.eq_ignore_ascii_case("en") => u8::from(has_region),
        Some((primary, _)) if primary.eq_ignore_ascii_case("mul") => 2,
        Some(_) => FOREIGN_RANK,
    }
}
