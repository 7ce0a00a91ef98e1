//! The features that the default model weighs for an edge and for the entity that it leads to.
//!
//! All are computed on the device, as sums over CSR lists that are uploaded once. Each entry of a list
//! names the dialog that it came from, so that training can leave a fold of dialogs out.
//!
//! An entity's degree is not among them: in a graph that was cut down around a corpus, it gives away
//! which entities the corpus uses.

mod context;
mod context_lists;
mod edge;
mod statistics;

pub(super) use context::{
    CONTEXT_FEATURE_COUNT, CONTEXT_WEIGHTS, ContextTerms, TermInputs, TermSizes,
};
pub(super) use edge::EDGE_WEIGHTS;
pub(super) use statistics::{ContextFeatures, FeatureTables, FoldInput, Statistics};

use super::counts::EntityCounts;

/// The initial weights of an entity's features, in the order of [`EntityFeature`].
pub(super) const ENTITY_WEIGHTS: [f32; 4] = [0.3, 0.0, 0.0, 0.0];

/// The features of an entity. Each is `ln(1 + count)`.
#[derive(Clone, Copy)]
enum EntityFeature {
    Ends,
    Passed,
    Starts,
    Dialogs,
}

impl EntityFeature {
    const ALL: [Self; ENTITY_WEIGHTS.len()] =
        [Self::Ends, Self::Passed, Self::Starts, Self::Dialogs];

    fn get_count(self, counts: EntityCounts) -> u32 {
        match self {
            Self::Ends => counts.ends,
            Self::Passed => counts.passed,
            Self::Starts => counts.starts,
            Self::Dialogs => counts.dialogs,
        }
    }

    /// The index of an entity's count, among those of all entities in row-major order.
    fn get_counter(self, entity: u32) -> u32 {
        entity * Self::ALL.len() as u32 + self as u32
    }
}
