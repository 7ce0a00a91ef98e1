//! The Inference Knowledge Graph (Ma et al. 2015): tracks a user's goal as evidence in a Markov random
//! field over entities and their attribute values.
//!
//! ```
//! use kgdial::compute::Device;
//! use kgdial::ikg::{Catalog, Ikg, Settings, State, Transition, Turn};
//!
//! let catalog = Catalog::parse(
//!     "Name,Cuisine,Price
//!      Wild Ginger,Asian Fusion,Expensive
//!      John Howie Steak House,American,Expensive
//!      McDonald's,American,Cheap",
//! )?;
//! let ikg = Ikg::new(catalog, &Settings::default(), &Device::cpu(1)?)?;
//!
//! let mut state = State::default();
//! let turn = Turn::inform([("price", "expensive"), ("cuisine", "american")]);
//! let unknown = state.advance(ikg.catalog(), &turn, Transition::Replace)?;
//! assert!(unknown.is_empty());
//!
//! let ranking = ikg.ranker().rank(&state, 3)?;
//! assert_eq!(ranking.entities[0].name, "John Howie Steak House");
//! assert_eq!(ranking.entities[1].misses.len(), 1);
//! # Ok::<(), kgdial::Error>(())
//! ```

mod acts;
mod batch;
mod catalog;
mod coupling;
mod dialogs;
mod eval;
mod exact;
mod export;
mod heatmap;
mod marginals;
mod network;
pub(crate) mod operators;
mod ranker;
mod ranking;
mod run_size;
mod samples;
mod state;
mod train;

pub use acts::{Hypothesis, Slot, Turn};
pub use catalog::{Catalog, Format, GraphOrTable, ReadOptions, Synonyms};
pub use coupling::Coupling;
pub use dialogs::{LabelledDialog, LabelledTurn, Recognition, read_dialogs, read_turns};
pub use eval::{Coverage, Evaluation, Split, evaluate};
pub use marginals::{Belief, Marginals};
pub use network::{NetworkSummary, Settings, Strength};
pub use ranker::Ranker;
pub use ranking::{Ranked, Ranking};
pub use state::{Constraint, State, Transition};
pub use train::{TrainSettings, Trained, Validation, train, validate};

use ndarray::aview1;

use crate::Result;
use crate::compute::{Device, FieldTables, Weight, Weights};
use network::Network;

/// A catalog's random field, on a device. It never changes, so threads can share it, each with its own [`Ranker`].
pub struct Ikg {
    catalog: Catalog,
    network: Network,
    weights: Weights,
    tables: FieldTables,
    couplings: Weight,
}

impl Ikg {
    /// Builds the field, chooses its coupling and copies it to the device.
    pub fn new(catalog: Catalog, settings: &Settings, device: &Device) -> Result<Self> {
        let network = Network::new(&catalog, catalog.weights.as_deref(), settings)?;
        let mut weights = Weights::new(device);
        let tables = network.graph.store(&mut weights)?;
        let couplings: Vec<f32> = network.couplings().map(|coupling| coupling as f32).collect();
        let couplings = weights.add(aview1(&couplings).insert_axis(ndarray::Axis(1)))?;
        Ok(Self { catalog, network, weights, tables, couplings })
    }

    #[cfg(feature = "server")]
    pub(crate) fn device(&self) -> &Device {
        self.weights.device()
    }

    /// The entities and their values.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The size of the field, and the coupling that was chosen.
    pub fn summary(&self) -> NetworkSummary {
        self.network.summary()
    }

    /// A handle that runs mean field. Keep it between turns: it holds the compiled programs and their memory.
    pub fn ranker(&self) -> Ranker<'_> {
        Ranker::new(self)
    }

    /// The exact marginals, on the host. The field must be a forest or be small.
    pub fn exact(&self, state: &State) -> Result<Marginals<'_>> {
        let mut evidence = vec![0.0; self.network.graph.node_count()];
        for (node, strength) in self.network.evidence(&self.catalog, state) {
            evidence[node] += strength;
        }
        Ok(Marginals::new(self, state, exact::fields(&self.network, &evidence)?, Some(0)))
    }
}
