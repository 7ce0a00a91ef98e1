//! Optimiser steps.

use super::{Argument, Family, Grid, Lowering, arguments, family};
use crate::compute::ops::{Update, UpdateRule};

static OPTIMIZER: Family = family!("optimizer");

impl Lowering<'_> {
    pub(super) fn update(&mut self, op: &Update) {
        let Update { weight, gradient, ids, squares, momentum, schedule, rule } = *op;
        let (beta1, beta2, epsilon) = match rule {
            UpdateRule::Adagrad { epsilon } => (0.0, 0.0, epsilon),
            UpdateRule::AdamW { beta1, beta2, epsilon } => (beta1, beta2, epsilon),
        };
        let overflow = Argument::Count(self.plan.overflow_slots()[0]);
        let (rows, cols) = (gradient.rows, gradient.cols);
        for window in self.windows(weight) {
            let [weight, squares] = [weight, squares].map(|it| self.through(window, it));
            let momentum = momentum.map(|it| self.through(window, it));
            let with = arguments![
                weight, gradient, ids, squares, momentum, schedule, overflow, rows, cols, beta1,
                beta2, epsilon
            ];
            self.launch(&OPTIMIZER, "update", Grid::threads(gradient.words()), &with);
            self.limit_to(window);
        }
    }
}
