//! Benchmarks of each kernel family and each whole job, on any device. `kgdial bench` is this module.
//!
//! ```
//! use kgdial::bench::{Job, Sources, Timing, Workload};
//! use kgdial::compute::Device;
//!
//! let workload = Workload::new(Sources { scale: 0.002, ..Sources::default() })?;
//! let job: Job = "hinge-rank-8".parse()?;
//! let report = job.run(&workload, &Device::cpu(1)?, Timing { seconds: 0.01 })?;
//! assert_eq!(report.unit, "queries");
//! # Ok::<(), kgdial::Error>(())
//! ```

mod ceilings;
mod clock;
mod generate;
mod jobs;
mod kernels;
mod workload;

pub use ceilings::Ceilings;
pub use clock::{Report, SubmissionCounts, Timing};
pub use jobs::Job;
pub use kernels::{Family, Kernel};
pub use workload::{Sources, Workload};

type Rng = rand_xoshiro::Xoshiro256PlusPlus;
