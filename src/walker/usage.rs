//! What the training dialogs did with the graph.

use std::collections::HashMap;

use crate::Result;
use crate::graph::{Graph, Lists};
use crate::store::{Reader, Writer};

/// The paths and the named entities of each training dialog. It holds no text.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Usage {
    /// Each path's edges in the graph; never none.
    pub paths: Lists,
    /// Each dialog's paths.
    pub dialog_paths: Lists,
    /// Each dialog's named entities, ascending.
    pub mentions: Lists,
}

/// What one dialog used.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Used {
    paths: Vec<Vec<u32>>,
    mentions: Vec<u32>,
}

impl Used {
    pub fn new(paths: Vec<Vec<u32>>, mut mentions: Vec<u32>) -> Self {
        mentions.sort_unstable();
        mentions.dedup();
        Self { paths, mentions }
    }
}

impl Usage {
    /// Adds a dialog, and returns its number.
    pub fn push(&mut self, Used { paths, mentions }: Used) -> usize {
        self.dialog_paths.push(paths.into_iter().map(|path| self.paths.push(path)));
        self.mentions.push(mentions) as usize
    }

    pub fn dialogs(&self) -> usize {
        self.mentions.len()
    }

    pub fn paths_of(&self, dialog: usize) -> impl Iterator<Item = &[u32]> {
        self.dialog_paths.get(dialog).iter().map(|&path| self.paths.get(path as usize))
    }

    /// Its dialogs, by what they used.
    pub fn index(&self) -> HashMap<Used, Vec<usize>> {
        let mut index = HashMap::<Used, Vec<usize>>::new();
        for (dialog, mentions) in self.mentions.iter().enumerate() {
            let used =
                Used::new(self.paths_of(dialog).map(<[u32]>::to_vec).collect(), mentions.to_vec());
            index.entry(used).or_default().push(dialog);
        }
        index
    }

    pub fn store<'a>(&'a self, writer: &mut Writer<'a>) {
        self.paths.store(writer, "usage.paths");
        self.dialog_paths.store(writer, "usage.dialog_paths");
        self.mentions.store(writer, "usage.mentions");
    }

    pub fn load(reader: &Reader, graph: &Graph) -> Result<Self> {
        let paths = Lists::load(reader, "usage.paths", None, graph.edge_count())?;
        if paths.iter().any(<[u32]>::is_empty) {
            return Err(reader.damaged("a training path has no edges"));
        }
        let dialog_paths = Lists::load(reader, "usage.dialog_paths", None, paths.len())?;
        let dialogs = Some(dialog_paths.len());
        let mentions = Lists::load(reader, "usage.mentions", dialogs, graph.entities().len())?;
        Ok(Self { paths, dialog_paths, mentions })
    }
}
