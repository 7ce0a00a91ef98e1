//! One case on one device: feeding it, running it and judging what comes back.

use std::time::Instant;

use ndarray::Array2;
use rand::RngExt;

use super::compare::{self, mismatch};
use super::reference::{Reference, Sources};
use super::sketch::{Data, Feed, Sketch, Subject};
use super::{Case, Outcome, tolerance};
use crate::compute::ops::{Op, mix};
use crate::compute::plan::{ALIGNMENT, POISON, Place};
use crate::compute::{Device, Ids, Optimizer, Precision, Program, Tensor, Weights};
use crate::{Error, Result};

/// The step of a finite difference: small enough seldom to straddle the kink of a ReLU or hinge.
const STEP: f64 = 1e-7;

pub(super) struct Trial {
    weights: Weights,
    optimizer: Option<Optimizer>,
    pub program: Program,
    pub tolerance: f64,
    data: Data,
    /// What the reference interprets: the forward ops, or all of a training step.
    ops: Vec<Op>,
    outputs: Vec<Subject>,
    derivatives: Vec<Derivative>,
}

/// The gradient of `Σ out · upstream` with respect to `variable`.
struct Derivative {
    out: Tensor,
    upstream: Tensor,
    variable: Tensor,
    gradient: Tensor,
}

impl Trial {
    pub fn new(case: &Case, device: &Device) -> Result<Self> {
        let mut weights = Weights::new(device);
        let hashed = |(row, col)| mix((row * 8191 + col) as u32) as i32 as f32 / i32::MAX as f32;
        let handles = (case.weights.iter())
            .map(|&shape| weights.add(Array2::from_shape_fn(shape, hashed).view()))
            .collect::<Result<Vec<_>>>()?;
        let optimizer = case.training.map(|rule| Optimizer::new(&mut weights, &handles, rule, 0.3));
        let mut optimizer = optimizer.transpose()?;

        let graph = case.graph.as_ref().map(|graph| graph()?.store(&mut weights)).transpose()?;

        let sketch = Sketch::new(&weights, handles, graph);
        let outputs: Vec<Subject> = ((case.record)(&sketch).into_iter())
            .map(|subject| match subject {
                Subject::Smooth(tensor) => Subject::Smooth(sketch.output(tensor)),
                Subject::Values(tensor) => Subject::Values(sketch.output(tensor)),
                Subject::Ids(ids) => Subject::Ids(sketch.output_ids(ids)),
            })
            .collect();
        let mut ops = sketch.tape.borrow().ops.clone();
        let derivatives = record_derivatives(&sketch, &outputs);

        let Sketch { recorder, data, .. } = sketch;
        let mut program = if let Some(optimizer) = &mut optimizer {
            optimizer.weight_decay = 0.1;
            let program = recorder.minimize(outputs[0].tensor(), optimizer)?;
            ops.clone_from(&program.plan.ops);
            program
        } else {
            recorder.compile()?
        };
        let inputs = program.plan.counts.start - program.plan.upload.start;
        program.upload[..inputs].fill(POISON);
        let (tolerance, data) =
            (tolerance::of(&program.plan, device.precision()), data.into_inner());
        Ok(Self { weights, optimizer, program, tolerance, data, ops, outputs, derivatives })
    }

    pub fn run(&mut self, outcome: &mut Outcome) -> Result<()> {
        self.feed()?;
        let stored = self.read_weights()?;
        let start = Instant::now();
        let result = match &mut self.optimizer {
            Some(optimizer) => (optimizer.step(&mut self.program, &mut self.weights))
                .and_then(|()| self.program.wait()),
            None => self.program.run(&self.weights),
        };
        outcome.time = start.elapsed();
        let overflow = match result {
            Ok(()) => None,
            Err(Error::Capacity { needed, capacity }) => Some((needed, capacity)),
            Err(error) => return Err(error),
        };

        let Program { plan, upload, .. } = &self.program;
        // An update magnifies the error of a small gradient, so for a training step the reference
        // rounds too. Elsewhere that would spoil its finite differences.
        let trains = self.optimizer.is_some();
        let precision = if trains { self.weights.device().precision() } else { Precision::F32 };
        let sources = Sources { plan, upload, stored: &stored, precision };
        let reference = Reference::new(sources).run(&self.ops);
        if overflow != reference.overflow {
            let expected = reference.overflow;
            return Err(mismatch(format!("the overflow is {overflow:?}, not {expected:?}")));
        }
        let mut note = |error: f64| outcome.error = outcome.error.max(error);
        note(self.judge_weights(&reference)?);
        if overflow.is_some() {
            return Ok(());
        }
        for (index, &output) in self.outputs.iter().enumerate() {
            note(self.judge_output(&format!("output {index}"), output, &reference)?);
        }
        for (index, derivative) in self.derivatives.iter().enumerate() {
            let rng = &mut self.data.rng;
            let direction = reference
                .values(derivative.variable)
                .map(|_| rng.random_range(0.5..1.0) * if rng.random() { 1.0 } else { -1.0 });
            let what = format!("gradient {index}");
            note(self.judge_gradient(&what, derivative, &direction, sources)?);
        }
        Ok(())
    }

    fn feed(&mut self) -> Result<()> {
        let (Data { feeds, rng, .. }, program) = (&mut self.data, &mut self.program);
        let precision =
            tolerance::input_precision(&program.plan, self.weights.device().precision());
        program.set_seed(rng.random());
        for feed in feeds {
            match feed {
                Feed::Rows(rows, live) => program.set_rows(*rows, *live)?,
                Feed::Words(input, words) => program.set_ids(Ids(*input), words)?,
                Feed::Segments(segments, offsets) => program.set_segments(*segments, offsets)?,
                Feed::Random { input, scale } => {
                    let count = Sources::host_rows(&program.plan, &program.upload, input.rows);
                    let values = (0..count * input.cols).map(|_| rng.random_range(-*scale..*scale));
                    let values = values.map(|value| tolerance::exact_in(precision, value));
                    program.set_slice(*input, &values.collect::<Vec<f32>>())?;
                }
            }
        }
        Ok(())
    }

    /// The words of each of the plan's storages.
    fn read_weights(&self) -> Result<Vec<Vec<u32>>> {
        let plan = &self.program.plan;
        let mut stored = vec![Vec::new(); plan.storages.len()];
        for tensor in plan.ops.iter().flat_map(|op| <[_; 2]>::from(op.operands()).concat()) {
            if let Place::Stored(index) = plan.place(tensor) {
                stored[index].resize(tensor.words(), 0);
            }
        }
        plan.storages
            .iter()
            .zip(&mut stored)
            .try_for_each(|(storage, words)| storage.read(words))?;
        Ok(stored)
    }

    fn judge_weights(&self, reference: &Reference<'_>) -> Result<f64> {
        let (stored, mut largest) = (self.read_weights()?, 0.0);
        for op in self.ops.iter().filter(|op| matches!(op, Op::Update(_))) {
            for (what, tensor) in
                ["a weight", "`squares`", "`momentum`"].iter().zip(op.operands().1)
            {
                if let Place::Stored(index) = self.program.plan.place(tensor) {
                    let got = bytemuck::cast_slice(&stored[index]);
                    largest =
                        compare::values(what, got, &reference.values(tensor), self.tolerance)?
                            .max(largest);
                }
            }
        }
        Ok(largest)
    }

    fn judge_output(&self, what: &str, output: Subject, reference: &Reference<'_>) -> Result<f64> {
        let words = self.live_words(what, output.tensor())?;
        match output {
            Subject::Ids(Ids(ids)) => compare::ids(what, words, &reference.ids(ids)).map(|()| 0.0),
            _ => compare::values(
                what,
                bytemuck::cast_slice(words),
                &reference.values(output.tensor()),
                self.tolerance,
            ),
        }
    }

    fn judge_gradient(
        &self,
        what: &str,
        &Derivative { out, upstream, variable, gradient }: &Derivative,
        direction: &Array2<f64>,
        sources: Sources<'_>,
    ) -> Result<f64> {
        let moved = |along: &[f64], step: f64| {
            let mut reference = Reference::new(sources);
            let mut values = reference.values(variable);
            values.iter_mut().zip(along).for_each(|(value, along)| *value += step * along);
            reference.set_values(variable, values);
            reference.run(&self.ops).values(out)
        };
        let upstream = Reference::new(sources).values(upstream);
        let slope = |along: &[f64]| {
            ((moved(along, STEP) - moved(along, -STEP)) * &upstream).sum() / (2.0 * STEP)
        };
        let got = bytemuck::cast_slice(self.live_words(what, gradient)?);
        compare::gradient(
            what,
            got,
            &direction.iter().copied().collect::<Vec<f64>>(),
            self.tolerance,
            slope,
        )
    }

    /// The live words of an output, once any poisoned words after them are seen to be untouched.
    fn live_words(&self, what: &str, output: Tensor) -> Result<&[u32]> {
        let (plan, download) = (&self.program.plan, self.program.executable.download());
        let live = download[output.rows.slot] as usize;
        let start = plan.offset_in(output, &plan.download).filter(|_| live <= output.rows.capacity);
        let start = start.ok_or_else(|| mismatch(format!("{what} has {live} live rows")))?;
        if !plan.options.poison_memory {
            return Ok(&download[start..start + live * output.cols]);
        }
        let room = &download[start..start + output.words().next_multiple_of(ALIGNMENT)];
        let (words, sentinels) = room.split_at(live * output.cols);
        match sentinels.iter().position(|&word| word != POISON) {
            None => Ok(words),
            Some(at) => Err(mismatch(format!("{what} was written {at} words past its live rows"))),
        }
    }
}

impl Subject {
    pub fn tensor(self) -> Tensor {
        let (Self::Smooth(tensor) | Self::Values(tensor) | Self::Ids(Ids(tensor))) = self;
        tensor
    }
}

fn record_derivatives(sketch: &Sketch<'_>, outputs: &[Subject]) -> Vec<Derivative> {
    let variables = sketch.data.borrow().variables.clone();
    let mut derivatives = Vec::new();
    for &output in outputs {
        let Subject::Smooth(out) = output else { continue };
        let upstream = sketch.random(out.rows, out.cols, 1.0);
        for (&variable, gradient) in
            variables.iter().zip(sketch.gradients(out, upstream, &variables))
        {
            let gradient = sketch.output(gradient);
            derivatives.push(Derivative { out, upstream, variable, gradient });
        }
    }
    derivatives
}
