//! The DialKG Walker (Moon et al. 2019): walks a graph to the entity worth saying next.
//!
//! ```
//! use kgdial::compute::Device;
//! use kgdial::graph::Graph;
//! use kgdial::walker::{Options, Query, Training};
//!
//! let graph = Graph::from_triples([
//!     ["Emma", "written by", "Jane Austen"],
//!     ["Emma", "release year", "1815"],
//!     ["Dracula", "written by", "Bram Stoker"],
//!     ["Dracula", "release year", "1897"],
//! ]);
//! let mut training = Training::new(&graph);
//! training.settings.entity_size = 16;
//! training.settings.hidden_size = 16;
//! training.recipe.epochs = Some(4);
//! let walker = training.run(&Device::cpu(1)?, &mut |_| {})?;
//!
//! let reply = walker.session().ask(&Query::new("Who wrote Dracula?"), Options::default())?;
//! assert_eq!(reply.answers[0].entity, "Bram Stoker");
//! # Ok::<(), kgdial::Error>(())
//! ```

mod aliases;
mod attention;
mod batch;
mod capacities;
mod choices;
mod counting;
mod counts;
mod evaluation;
mod examples;
mod features;
mod file;
mod held_out;
mod knowledge;
mod network;
mod search;
mod searcher;
mod sentences;
mod session;
mod settings;
mod starts;
mod train;
mod turn;
mod update;
mod usage;
mod walk_graph;

pub use aliases::Alias;
pub use attention::Attention;
pub use choices::{Learning, Parts, Shape};
pub use evaluation::{Evaluation, Recall};
pub use examples::Skipped;
pub use held_out::Exclusion;
pub use sentences::DEFAULT_CACHE_BYTES;
pub use session::{
    Answer, Linked, MAX_ENTITIES, MAX_UTTERANCE_BYTES, Options, Query, Reply, Session,
};
pub use settings::{MAX_HOPS, MAX_TOP, Modalities, Negatives, Preset, Recipe, Settings};
pub use train::{Progress, Training};

use std::collections::BTreeMap;

use crate::Result;
use crate::compute::Device;
use crate::corpus::Split;
use crate::graph::Graph;
use crate::store::Matrix;
use counting::Counting;
use counts::Counts;
use knowledge::Knowledge;
use network::{Network, Parameters, Values};

/// A trained model with its graph, on a device. Threads share it, each through its own [`Session`].
pub struct Walker {
    knowledge: Knowledge,
    counts: Counts,
    scorer: Scorer,
    device: Device,
}

enum Scorer {
    Network(Box<Network>),
    Counting(Counting),
}

impl Walker {
    /// Weights that `values` lacks are drawn from `seed`, or without one are an error.
    fn assemble(
        mut knowledge: Knowledge,
        values: BTreeMap<String, impl Into<Matrix>>,
        seed: Option<u64>,
        device: &Device,
    ) -> Result<Self> {
        let counts = Counts::new(&knowledge.graph, &knowledge.usage);
        knowledge.rank_ambiguous_names(Some(&counts));
        let scorer = match knowledge.settings.preset {
            Preset::Counting => Scorer::Counting(Counting::new(&knowledge)),
            _ => Scorer::Network(Box::new(Network::new(
                Parameters::new(device, values, seed),
                &knowledge,
                &counts,
            )?)),
        };
        Ok(Self { knowledge, counts, scorer, device: device.clone() })
    }

    fn values(&self) -> Result<Values> {
        match &self.scorer {
            Scorer::Network(network) => network.parameters.values(),
            Scorer::Counting(_) => Ok(Values::new()),
        }
    }

    #[cfg(feature = "server")]
    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    /// Its settings, with the hops and the word size filled in.
    pub fn settings(&self) -> &Settings {
        &self.knowledge.settings
    }

    /// The graph that it walks, which has the reverse of every edge.
    pub fn graph(&self) -> &Graph {
        &self.knowledge.graph
    }

    /// How its corpus was split, if training was told.
    pub fn split(&self) -> Option<Split> {
        self.knowledge.findings.split
    }
}
