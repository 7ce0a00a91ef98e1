//! Proves a device: every op against a plain `f64` reference, and every gradient against that
//! reference's finite differences.
//!
//! ```
//! use kgdial::compute::{Device, check};
//!
//! let device = Device::cpu(1)?;
//! for case in check::cases().iter().filter(|case| case.name().starts_with("hinge")) {
//!     assert_eq!(case.run(&device).failure, None);
//! }
//! # Ok::<(), kgdial::Error>(())
//! ```

mod cache;
mod cases;
mod compare;
mod reference;
mod sketch;
#[cfg(test)]
mod tests;
mod tolerance;
mod trial;

use std::time::Duration;

pub(super) use self::cache::run_quick_unless_cached;
pub use self::cases::cases;
use self::sketch::{Sketch, Subject};
pub use self::tolerance::TOLERANCE;
use self::trial::Trial;
use super::{CompileOptions, Device, FieldGraph, UpdateRule};
use crate::{Error, Result};

/// One small program and its data.
pub struct Case {
    name: String,
    quick: bool,
    /// It reaches a path that only real sizes take with the production options.
    is_real_size: bool,
    /// The shapes of its weights, which are random.
    weights: Vec<(usize, usize)>,
    /// It is a training step, whose first result is the loss.
    training: Option<UpdateRule>,
    /// Makes its graph for mean field.
    graph: Option<Box<dyn Fn() -> Result<FieldGraph> + Send + Sync>>,
    record: Box<Record>,
}

type Record = dyn Fn(&Sketch<'_>) -> Vec<Subject> + Send + Sync;

/// How a case went.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// The largest relative error of an output, gradient or updated weight, up to any failure.
    pub error: f64,
    /// The largest that passes: [`TOLERANCE`], unless the device's precision rounds the case's values.
    pub tolerance: f64,
    /// One warm run, forward and backward, with its copies to and from the device. Unless the case
    /// failed earlier, it is a run with the production options.
    pub time: Duration,
    /// What was wrong, if anything.
    pub failure: Option<String>,
}

impl Case {
    fn new(
        name: impl Into<String>,
        record: impl Fn(&Sketch<'_>) -> Vec<Subject> + Send + Sync + 'static,
    ) -> Self {
        let (name, record) = (name.into(), Box::new(record));
        Self {
            name,
            quick: false,
            is_real_size: false,
            weights: Vec::new(),
            training: None,
            graph: None,
            record,
        }
    }

    fn on_graph(self, graph: impl Fn() -> Result<FieldGraph> + Send + Sync + 'static) -> Self {
        Self { graph: Some(Box::new(graph)), ..self }
    }

    fn quick_if(self, quick: bool) -> Self {
        Self { quick, ..self }
    }

    /// Marks it as a case of a real size, which [`quick`] runs with the production options only.
    fn real_size_if(self, is_real_size: bool) -> Self {
        Self { quick: self.quick || is_real_size, is_real_size, ..self }
    }

    /// The op, then a slash and what sets this case apart.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether [`quick`] runs it.
    pub fn is_quick(&self) -> bool {
        self.quick
    }

    /// Runs it with [`CompileOptions::CHECKED`] and then with [`CompileOptions::PRODUCTION`], whatever
    /// the device's own options are. Each program runs twice, on different random values.
    pub fn run(&self, device: &Device) -> Outcome {
        self.run_with(device, &BOTH_OPTIONS)
    }

    fn run_with(&self, device: &Device, all_options: &[CompileOptions]) -> Outcome {
        let mut outcome = Outcome::default();
        let failure = all_options.iter().find_map(|&options| {
            let result =
                Trial::new(self, &device.with_compile_options(options)).and_then(|mut trial| {
                    outcome.tolerance = trial.tolerance;
                    trial.run(&mut outcome)?;
                    trial.run(&mut outcome)
                });
            let is_production = options == CompileOptions::PRODUCTION;
            let suffix = if is_production { ", with the production options" } else { "" };
            result.err().map(|error| format!("{error}{suffix}"))
        });
        Outcome { failure, ..outcome }
    }
}

const BOTH_OPTIONS: [CompileOptions; 2] = [CompileOptions::CHECKED, CompileOptions::PRODUCTION];

/// The check that a GPU passes before its first use. It never uses the cache of passes.
///
/// A few small cases reach every op, with both sets of compile options. Others reach the paths of
/// real sizes on the production schedule: split-K, cuBLAS, an LSTM of 128 units, and hubs.
pub fn quick(device: &Device) -> Result<()> {
    if device.0.is_dry_run() {
        return Ok(());
    }
    for case in cases().iter().filter(|case| case.quick) {
        let options: &[_] =
            if case.is_real_size { &[CompileOptions::PRODUCTION] } else { &BOTH_OPTIONS };
        if let Some(failure) = case.run_with(device, options).failure {
            return Err(Error::Device(format!("it fails the check {}: {failure}", case.name)));
        }
    }
    Ok(())
}
