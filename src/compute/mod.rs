//! Tensors, ops, autodiff and optimisers, on the CPU, CUDA and wgpu. It knows nothing of dialogs.
//!
//! Put a model's [`Weights`] on a [`Device`], record its ops once with a [`Recorder`], and replay the
//! [`Program`] as often as you like. A recording fixes capacities; the live rows are data of each run.
//!
//! ```
//! use kgdial::compute::{Device, Optimizer, Recorder, UpdateRule, Weights};
//! use ndarray::{Array2, array};
//!
//! let mut weights = Weights::new(&Device::cpu(1)?);
//! let w = weights.add(Array2::zeros((2, 1)).view())?;
//! let mut optimizer = Optimizer::new(&mut weights, &[w], UpdateRule::ADAGRAD, 0.5)?;
//!
//! let r = Recorder::new(&weights);
//! let batch = r.rows(64);
//! let (x, y) = (r.input(batch, 2), r.input(batch, 1));
//! let error = r.add(r.matmul(x, r.weight(w)), r.scale(y, -1.0));
//! let loss = r.mul(error, error);
//! let mut program = r.minimize(loss, &optimizer)?;
//!
//! program.set(x, array![[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]].view())?;
//! program.set(y, array![[2.0], [-1.0], [1.0]].view())?;
//! for _ in 0..200 {
//!     optimizer.step(&mut program, &mut weights)?;
//!     program.wait()?;
//! }
//! assert!((weights.read(w)?[[0, 0]] - 2.0).abs() < 1e-3);
//! # Ok::<(), kgdial::Error>(())
//! ```

pub mod arrays;
mod autodiff;
mod backend;
pub mod check;
mod device;
mod field_graph;
mod fork;
mod interrupt;
mod lanes;
mod ops;
mod optimizer;
mod options;
mod plan;
mod precision;
mod profile;
mod program;
pub(crate) mod queue;
mod record;
mod rules;
mod tape;
mod tensor;
mod traffic;
mod weights;

pub use device::{Device, DeviceChoice, GpuInfo};
pub use field_graph::{FieldGraph, FieldTables};
pub use interrupt::interruptible;
pub(crate) use ops::rank_with_ties;
pub use ops::{MergeRule, TIE_TOLERANCE, UpdateRule, WIDE_TILE};
pub use optimizer::Optimizer;
pub use options::CompileOptions;
pub use precision::Precision;
pub use profile::{OpTime, Profiler};
#[cfg(feature = "cuda")]
pub use program::CudaBuffer;
pub use program::Program;
pub use record::{Best, Convergence, Evidence, Fields, Lookup, MAX_SWEEPS, Recorder};
pub(crate) use record::{KeySums, Summands};
pub use tensor::{EXCLUDED, Ids, NONE, Rows, Segments, Tensor};
pub use traffic::Traffic;
pub use weights::{IdTable, Weight, Weights};
