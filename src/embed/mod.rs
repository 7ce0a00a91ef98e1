//! TransE (Bordes et al. 2013): vectors for a graph's entities and relations, such that a triple's
//! subject plus its relation lies near its object.
//!
//! ```
//! use kgdial::compute::Device;
//! use kgdial::embed::{self, Settings};
//! use kgdial::graph::Graph;
//!
//! let graph = Graph::from_triples([["Emma", "written_by", "Jane Austen"]]).with_reverses();
//! let embeddings = embed::train(&graph, &Settings::default(), &Device::cpu(1)?, &mut |_, _| {})?;
//! assert_eq!(embeddings.entities.dim(), (2, 128));
//! # Ok::<(), kgdial::Error>(())
//! ```

mod evaluate;
mod export;
mod model;
mod negatives;
mod train;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

pub use self::evaluate::{HITS_AT, Metrics};
pub use self::model::Model;
pub use self::train::train;
use crate::compute::{Ids, Recorder, Tensor};
use crate::{Error, Result};

/// How vectors are trained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The length of every vector.
    pub dimensions: usize,
    /// The passes over the graph's edges.
    pub epochs: usize,
    /// The edges in a step.
    pub batch_size: usize,
    /// The random entities that all the edges of a step are set against.
    pub negatives: usize,
    /// Adagrad's learning rate.
    pub rate: f32,
    /// The factor between a score and its logit.
    pub sharpness: f32,
    /// Whether the rate falls to zero, in a straight line, by the end of training.
    pub decay: bool,
    /// The share of the negatives that are drawn by how often an entity is an object, not uniformly.
    pub popular: f32,
    /// The seed of the first vectors, the order of the edges and the negatives.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            dimensions: 128,
            epochs: 12,
            batch_size: 1024,
            negatives: 256,
            rate: 0.1,
            sharpness: 8.0,
            decay: false,
            popular: 0.0,
            seed: 0,
        }
    }
}

impl Settings {
    /// Refuses settings that cannot train.
    pub fn validate(&self) -> Result<()> {
        let refuse = |message: String| Err(Error::Invalid(message));
        let counts = [
            ("dimensions", self.dimensions, 4096),
            ("epochs", self.epochs, 1_000_000),
            ("batch size", self.batch_size, 16_384),
            ("negatives", self.negatives, 16_384),
        ];
        for (name, count, most) in counts {
            if !(1..=most).contains(&count) {
                return refuse(format!("the {name} must be from 1 to {most}, not {count}"));
            }
        }
        for (name, value) in [("rate", self.rate), ("sharpness", self.sharpness)] {
            if !(value.is_finite() && value > 0.0) {
                return refuse(format!("the {name} must be a number above 0, not {value}"));
            }
        }
        if !(0.0..1.0).contains(&self.popular) {
            return refuse(format!(
                "the popular share must be from 0 to below 1, not {}",
                self.popular
            ));
        }
        Ok(())
    }
}

/// A triple's score is `(subject + relation) · object`. As entities have unit length, that orders
/// objects by their distance from `subject + relation`.
#[derive(Clone, Debug, PartialEq)]
pub struct Embeddings {
    /// A row of unit length for each entity of the graph.
    pub entities: Array2<f32>,
    /// A row for each relation of the graph.
    pub relations: Array2<f32>,
}

/// Where the objects of these subjects and relations should lie.
fn translate(r: &Recorder<'_>, subjects: Tensor, relations: Tensor, ids: Ids) -> Tensor {
    r.add(subjects, r.gather(relations, ids))
}
