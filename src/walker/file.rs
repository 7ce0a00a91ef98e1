//! A Walker as one file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ndarray::Axis;

use super::held_out::TrainedDialogs;
use super::knowledge::{Findings, Knowledge, SPECIAL_WORDS, START_WORD};
use super::network::{Values, WORDS};
use super::usage::Usage;
use super::walk_graph::WalkGraph;
use super::{Settings, Walker};
use crate::compute::{Device, NONE};
use crate::graph::{Graph, Names};
use crate::store::{Reader, Writer};
use crate::text::cues::{CUE_WIDTH, Cues};
use crate::text::linker::Linker;
use crate::text::name_words::NameWords;
use crate::{Error, Result};

const KIND: &str = "walker";

impl Walker {
    /// Writes all that is needed to answer. An earlier file at `path` stays whole until the new one is.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let Knowledge { settings, findings, graph, vocabulary, linker, cues, usage, .. } =
            &self.knowledge;
        let mut values = self.values()?;
        let vocabulary = sort_vocabulary(vocabulary, &mut values);
        let mut writer = Writer::new(KIND);
        writer.json("settings", settings).json("findings", findings);
        graph.store(&mut writer, "graph");
        vocabulary.store(&mut writer, "vocabulary");
        linker.store(&mut writer);
        self.knowledge.name_words.store(&mut writer);
        cues.stems.store(&mut writer, "cues.stems");
        writer.matrix("cues.vectors", &cues.vectors);
        writer.matrix("cues.names", &cues.names);
        usage.store(&mut writer);
        self.knowledge.trained_dialogs.store(&mut writer);
        store_values(&mut writer, "weights", &values);
        writer.save(path.as_ref())
    }

    /// Reads a model, whichever device trained it, and puts it on this one.
    pub fn open(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        let mut reader = Reader::open(path.as_ref(), KIND)?;
        let (settings, findings): (Settings, Findings) =
            (reader.json("settings")?, reader.json("findings")?);
        settings.validate().map_err(|error| reader.damaged(error))?;
        let graph = Graph::load(&reader, "graph")?;
        let entities = graph.entities().len();
        let read_rest = || -> Result<_> {
            let cues = Cues {
                stems: Names::load(&reader, "cues.stems")?,
                vectors: reader.matrix("cues.vectors")?,
                names: reader.matrix("cues.names")?,
            };
            let (linker, name_words) =
                (Linker::load(&reader, entities)?, NameWords::load(&reader, entities)?);
            Ok((
                Names::load(&reader, "vocabulary")?,
                linker,
                name_words,
                cues,
                Usage::load(&reader, &graph)?,
            ))
        };
        let (rest, walk) = device.both(read_rest, || WalkGraph::new(&graph));
        let (vocabulary, linker, name_words, cues, usage) = rest?;
        let knowledge = Knowledge {
            trained_dialogs: TrainedDialogs::load(&reader, &usage)?,
            settings,
            findings,
            graph,
            walk,
            vocabulary,
            word_entries: Default::default(),
            linker,
            name_words,
            cues,
            usage,
        };
        let Knowledge { cues, graph, vocabulary, findings, .. } = &knowledge;
        let fits = cues.vectors.dim() == (cues.stems.len(), CUE_WIDTH)
            && cues.names.dim() == (graph.relations().len(), CUE_WIDTH)
            && vocabulary.len() > START_WORD as usize
            && findings.start_weights.iter().all(|weight| weight.is_finite())
            && findings
                .answers
                .iter()
                .all(|&answer| answer == NONE || (answer as usize) < entities);
        if !fits {
            return Err(reader.damaged("its tables do not fit together"));
        }
        let values = load_group(&reader, "weights", Reader::shared_matrix)?;
        reader.forget_tensors();
        Self::assemble(knowledge, values, None, device).map_err(|error| match error {
            Error::Shape(message) => reader.damaged(message),
            other => other,
        })
    }
}

/// Sorts the words, and the rows of the word vectors with them, so that their order reveals no sentence.
fn sort_vocabulary(vocabulary: &Names, values: &mut Values) -> Names {
    let mut ids: Vec<usize> = (0..vocabulary.len()).collect();
    ids[SPECIAL_WORDS.len()..].sort_unstable_by_key(|&id| vocabulary.name(id as u32));
    if let Some(vectors) = values.get_mut(WORDS) {
        *vectors = vectors.select(Axis(0), &ids);
    }
    ids.into_iter().map(|id| vocabulary.name(id as u32)).collect()
}

/// Stores each matrix as `group.name`, and their names as `group`.
pub(super) fn store_values<'a>(writer: &mut Writer<'a>, group: &str, values: &'a Values) {
    writer.json(group, &values.keys().collect::<Vec<_>>());
    values.iter().for_each(|(name, matrix)| _ = writer.matrix(&format!("{group}.{name}"), matrix));
}

pub(super) fn load_values(reader: &Reader, group: &str) -> Result<Values> {
    load_group(reader, group, Reader::matrix)
}

fn load_group<M>(
    reader: &Reader,
    group: &str,
    read: impl Fn(&Reader, &str) -> Result<M>,
) -> Result<BTreeMap<String, M>> {
    let load = |name: String| read(reader, &format!("{group}.{name}")).map(|it| (name, it));
    reader.json::<BTreeSet<String>>(group)?.into_iter().map(load).collect()
}
