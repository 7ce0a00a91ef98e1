//! Adagrad and AdamW.

use super::autodiff::{Backward, Want};
use super::ops::{Op, SCHEDULE_COLS, Update};
use super::{Program, Recorder, Tensor, UpdateRule, Weight, Weights};
use crate::{Error, Result};

/// An update rule, with its state on the device for each weight that it trains.
///
/// A weight that a model only looks rows up in gets sparse updates: a step changes, and decays, just
/// the rows that it read.
pub struct Optimizer {
    /// The learning rate of the next step.
    pub rate: f32,
    /// Each step first shrinks a weight by `rate · weight_decay`.
    pub weight_decay: f32,
    /// The steps started so far. Restore it, with [`Self::state`], to resume training, and take off
    /// the steps that an [`Error::Capacity`] cancelled before repeating them.
    pub steps: u64,
    rule: UpdateRule,
    trained: Vec<Trained>,
}

struct Trained {
    weight: Weight,
    squares: Weight,
    momentum: Option<Weight>,
}

impl UpdateRule {
    /// Adagrad with ε = 1e-8.
    pub const ADAGRAD: Self = Self::Adagrad { epsilon: 1e-8 };
    /// AdamW with β₁ = 0.9, β₂ = 0.999 and ε = 1e-8.
    pub const ADAMW: Self = Self::AdamW { beta1: 0.9, beta2: 0.999, epsilon: 1e-8 };
}

impl Optimizer {
    /// Prepares to train the weights in `trained`, and adds its state to `weights`.
    pub fn new(
        weights: &mut Weights,
        trained: &[Weight],
        rule: UpdateRule,
        rate: f32,
    ) -> Result<Self> {
        let mut optimizer = Self { rate, weight_decay: 0.0, steps: 0, rule, trained: Vec::new() };
        for (index, &weight) in trained.iter().enumerate() {
            if trained[..index].contains(&weight) {
                return Err(Error::Invalid("a weight is listed twice for training".into()));
            }
            let squares = weights.add_zeros(weight.shape())?;
            let has_momentum = matches!(rule, UpdateRule::AdamW { .. });
            let momentum = has_momentum.then(|| weights.add_zeros(weight.shape())).transpose()?;
            optimizer.trained.push(Trained { weight, squares, momentum });
        }
        Ok(optimizer)
    }

    /// The weights that hold its state, in a stable order.
    pub fn state(&self) -> impl Iterator<Item = Weight> {
        self.trained.iter().flat_map(|it| [Some(it.squares), it.momentum]).flatten()
    }

    /// Starts one step of a program from [`Recorder::minimize`]. A GPU works on while the caller
    /// prepares the next batch; [`Program::wait`] finishes the step.
    pub fn step(&mut self, program: &mut Program, weights: &mut Weights) -> Result<()> {
        let unbias =
            |beta: f32| (1.0 / (1.0 - f64::from(beta).powf(self.steps as f64 + 1.0))) as f32;
        let (first, second) = match self.rule {
            UpdateRule::Adagrad { .. } => (1.0, 1.0),
            UpdateRule::AdamW { beta1, beta2, .. } => (unbias(beta1), unbias(beta2)),
        };
        program.launch_step(
            weights,
            [self.rate, 1.0 - self.rate * self.weight_decay, first, second],
        )?;
        self.steps += 1;
        Ok(())
    }
}

impl Recorder<'_> {
    /// Compiles a training step that lowers the sum of all the elements of `loss`.
    pub fn minimize(self, loss: Tensor, optimizer: &Optimizer) -> Result<Program> {
        let ones = self.fill(loss.rows, loss.cols, 1.0);
        let wanted: Vec<Tensor> =
            optimizer.trained.iter().map(|it| self.weight(it.weight)).collect();
        let gradients = Backward::run(
            &mut self.tape.borrow_mut(),
            loss,
            ones,
            &wanted,
            Want::SparseWherePossible,
        );
        let schedule = self.tape.borrow_mut().derived_row(SCHEDULE_COLS);
        for ((trained, weight), gradient) in optimizer.trained.iter().zip(wanted).zip(gradients) {
            let Some(gradient) = gradient else { continue };
            let update = Update {
                weight,
                gradient: gradient.values,
                ids: gradient.ids,
                squares: self.weight(trained.squares),
                momentum: trained.momentum.map(|momentum| self.weight(momentum)),
                schedule,
                rule: optimizer.rule,
            };
            // Straight after the last use of the weight and its gradient, while both are in cache.
            let mut tape = self.tape.borrow_mut();
            let last_use = tape.ops.iter().rposition(|op| {
                let (reads, writes) = op.operands();
                let used = [weight.id, tape.root(gradient.values.id)];
                // An op that overflows must do so before the update, which it cancels.
                op.can_overflow()
                    || reads.iter().chain(&writes).any(|it| used.contains(&tape.root(it.id)))
            });
            tape.ops.insert(last_use.map_or(0, |step| step + 1), Op::Update(update));
        }
        self.tape.borrow_mut().schedule = Some(schedule);
        self.compile()
    }
}
