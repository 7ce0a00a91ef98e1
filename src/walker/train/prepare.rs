//! What comes before the first step: vocabulary, examples, the length of walks, and vectors.

use std::collections::BTreeSet;

use ndarray::{Array2, Axis};
use rand::RngExt;

use super::{Progress, Stream, Training};
use crate::compute::Device;
use crate::graph::{Graph, Names};
use crate::walker::evaluation::no_examples;
use crate::walker::examples::{Example, Skipped};
use crate::walker::knowledge::{Findings, Knowledge, linker};
use crate::walker::network::{ENTITIES, RELATIONS, Values};
use crate::walker::update::{normalize, with_aliases};
use crate::walker::usage::Used;
use crate::walker::{MAX_HOPS, Preset};
use crate::{Error, Result, embed};

/// The examples of the training dialogs.
pub(super) struct Corpus {
    pub examples: Vec<Example>,
    /// For each dialog with examples: its number in the usage, and their places.
    pub dialogs: Vec<(usize, std::ops::Range<usize>)>,
}

impl Training<'_> {
    /// The knowledge and the weights that training starts from.
    pub(super) fn foundation(&self, device: &Device) -> Result<(Knowledge, Values)> {
        let (mut knowledge, values) = match self.base {
            Some(base) => base.moved_to(self.graph)?,
            None => {
                let findings = Findings { domains: self.domains()?, ..Findings::default() };
                (
                    Knowledge::new(self.settings.clone(), findings, self.graph, device)?,
                    Values::new(),
                )
            }
        };
        let findings = &mut knowledge.findings;
        findings.split = self.split.or(findings.split);
        if !self.aliases.is_empty() {
            findings.aliases = with_aliases(std::mem::take(&mut findings.aliases), self.aliases);
            knowledge.linker = linker(&knowledge.graph, &findings.aliases)?;
            knowledge.rank_ambiguous_names(None);
        }
        Ok((knowledge, values))
    }

    fn domains(&self) -> Result<Vec<String>> {
        let labels = self.dialogs.iter().filter_map(|dialog| dialog.domain.clone());
        let domains: BTreeSet<String> = labels.filter(|_| self.settings.adversarial).collect();
        if self.settings.adversarial && domains.len() < 2 {
            return Err(Error::Invalid(
                "adversarial training needs dialogs labelled with two or more domains".into(),
            ));
        }
        Ok(domains.into_iter().collect())
    }

    /// Reads the examples, and settles what the model takes from their paths.
    pub(super) fn read_dialogs(
        &self,
        knowledge: &mut Knowledge,
        skipped: &mut Skipped,
        device: &Device,
    ) -> Result<Corpus> {
        let read = knowledge.read_dialogs(self.dialogs, skipped, device);
        let all = || read.iter().flat_map(|(examples, _)| examples);
        let (Knowledge { settings, findings, graph, usage, .. }, total) =
            (knowledge, all().count());
        if total > 0 {
            let covers =
                |hops: &usize| all().filter(|it| it.path.len() > *hops).count() * 100 <= total;
            settings.hops.get_or_insert_with(|| (1..MAX_HOPS).find(covers).unwrap_or(MAX_HOPS));
            findings.round_trips |=
                all().filter(|it| it.end(graph) == it.start()).count() * 100 >= total;
        }
        let hops = *settings.hops.insert(settings.hops());
        if settings.preset == Preset::ExtEd && findings.answers.is_empty() {
            findings.answers =
                all().map(|it| it.end(graph).0).collect::<BTreeSet<u32>>().into_iter().collect();
        }

        let mut corpus = Corpus { examples: Vec::new(), dialogs: Vec::new() };
        // A dialog that the base model has counted keeps its place. A second copy would stay in the
        // counts while the first is held out.
        let mut counted = usage.index();
        for (examples, mentions) in read {
            let (kept, too_long): (Vec<_>, Vec<_>) =
                examples.into_iter().partition(|it| it.path.len() <= hops);
            too_long.iter().for_each(|_| skipped.add("longer than the model's hops"));
            let used = Used::new(kept.iter().map(|it| it.path.clone()).collect(), mentions);
            let dialog =
                counted.get_mut(&used).and_then(Vec::pop).unwrap_or_else(|| usage.push(used));
            if !kept.is_empty() {
                corpus
                    .dialogs
                    .push((dialog, corpus.examples.len()..corpus.examples.len() + kept.len()));
            }
            corpus.examples.extend(kept);
        }
        if corpus.examples.is_empty() && !self.dialogs.is_empty() {
            return Err(no_examples("learn from", skipped));
        }
        Ok(corpus)
    }

    /// The frozen vectors: TransE's, at unit length, and a random one for STOP.
    pub(super) fn embed(
        &self,
        knowledge: &Knowledge,
        device: &Device,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Values> {
        let (graph, size) = (&knowledge.graph, knowledge.settings.entity_size);
        let embed::Embeddings { mut entities, mut relations, .. } = match self.embeddings {
            Some(given) => matched(given, graph, size)?,
            None => {
                let epochs = self
                    .recipe
                    .embedding_epochs
                    .unwrap_or((300_000 / graph.edge_count()).clamp(12, 200));
                let settings = embed::Settings {
                    dimensions: size,
                    epochs,
                    seed: self.recipe.seed,
                    ..Default::default()
                };
                embed::train(graph, &settings, device, &mut |epoch, _| {
                    progress(Progress::Embedding { epoch, epochs })
                })?
            }
        };
        let mut rng = self.rng(Stream::Stop);
        let stop = Array2::from_shape_fn((1, size), |_| rng.random_range(-1.0..1.0));
        relations.append(Axis(0), stop.view()).map_err(|error| Error::Shape(error.to_string()))?;
        entities.rows_mut().into_iter().chain(relations.rows_mut()).for_each(normalize);
        Ok([(ENTITIES.to_owned(), entities), (RELATIONS.to_owned(), relations)].into())
    }
}

/// The vectors that `given` has for the names of `graph`.
fn matched(given: &embed::Model, graph: &Graph, size: usize) -> Result<embed::Embeddings> {
    let (known, vectors) = (given.graph(), given.embeddings());
    if vectors.entities.ncols() != size {
        let width = vectors.entities.ncols();
        return Err(Error::Invalid(format!(
            "the embeddings are {width} wide, and the entity size is {size}"
        )));
    }
    let rows = |wanted: &Names, known: &Names, table: &Array2<f32>| {
        let lacking = |name| {
            Error::Invalid(format!("the embeddings lack {name:?}; train them on this graph"))
        };
        let row = |name| known.id(name).map(|id| id as usize).ok_or_else(|| lacking(name));
        wanted
            .iter()
            .map(row)
            .collect::<Result<Vec<usize>>>()
            .map(|rows| table.select(Axis(0), &rows))
    };
    Ok(embed::Embeddings {
        entities: rows(graph.entities(), known.entities(), &vectors.entities)?,
        relations: rows(graph.relations(), known.relations(), &vectors.relations)?,
    })
}
