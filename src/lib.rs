//! Knowledge-graph reasoning for dialog, on hand-written CUDA, WGSL and SIMD kernels.
//!
//! - [`walker`] walks a graph to the entity worth saying next.
//! - [`ikg`] tracks a user's goal by mean-field inference.
//! - [`embed`] trains TransE vectors.
//! - [`compute`] is the layer under them all, and takes models of your own.

#[cfg(test)]
#[macro_use]
extern crate kgdial_test_attribute;

pub mod bench;
pub mod compute;
pub mod corpus;
pub mod embed;
mod error;
pub mod graph;
#[cfg(test)]
#[path = "../tests/harness/mod.rs"]
mod harness;
pub mod ikg;
#[cfg(feature = "server")]
pub mod server;
pub mod store;
pub mod text;
pub mod walker;

pub use error::{Error, Result};

#[cfg(test)]
fn main() -> std::process::ExitCode {
    harness::run_tests()
}
