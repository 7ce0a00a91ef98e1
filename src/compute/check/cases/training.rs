//! Whole training steps. The reference interprets their backward ops too, so the losses are made of
//! ops whose gradients are forward ops.

use super::TALL;
use crate::compute::check::Case;
use crate::compute::check::sketch::Sketch;
use crate::compute::check::sketch::Subject::Values;
use crate::compute::{Tensor, UpdateRule};

/// A large epsilon shows whether it is used, and keeps a gradient near zero from deciding a sign.
const RULES: [(&str, UpdateRule); 2] = [
    ("adagrad", UpdateRule::Adagrad { epsilon: 0.1 }),
    ("adamw", UpdateRule::AdamW { beta1: 0.8, beta2: 0.9, epsilon: 0.1 }),
];

/// A loss that is linear in `x`, with random slopes.
fn linear_loss(s: &Sketch<'_>, x: Tensor) -> Tensor {
    s.dots((x.into(), s.random(x.rows, x.cols, 1.0).into()), &[])
}

/// Two lookups into weight 0.
fn look_up_twice(s: &Sketch<'_>, items: usize) -> Tensor {
    let (table, items) = (s.nth_weight(0), s.live(items));
    let [a, b] = [(); 2].map(|()| s.gather(table, s.ids(items, 1, table.rows.capacity)));
    s.add(a, s.scale(b, 0.5))
}

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (rule_name, rule) in RULES {
        let mut add = |name: String, weights: &[(usize, usize)], loss: Box<Loss>| {
            let case =
                Case::new(format!("update/{rule_name}-{name}"), move |s| vec![Values(loss(s))]);
            let quick = name == "layer-5x9x19";
            cases.push(Case { weights: weights.to_vec(), training: Some(rule), quick, ..case });
        };
        for (rows, cols) in [(1, 1), (255, 1), (1, 257), (TALL, 1)] {
            let loss = |s: &Sketch<'_>| linear_loss(s, s.nth_weight(0));
            add(format!("dense-{rows}x{cols}"), &[(rows, cols)], Box::new(loss));
        }
        for (items, rows, cols) in
            [(0, 5, 3), (257, 300, 1), (40, 50, 131), (300, TALL, 2), (TALL, TALL, 1)]
        {
            let loss = move |s: &Sketch<'_>| linear_loss(s, look_up_twice(s, items));
            add(format!("sparse-{items}-of-{rows}x{cols}"), &[(rows, cols)], Box::new(loss));
        }
        // A sparse table under a dense layer.
        for (m, k, n) in [(5, 9, 19), (0, 3, 2), (30, 70, 150)] {
            let loss = move |s: &Sketch<'_>| {
                let layer = (look_up_twice(s, m), s.nth_weight(1));
                linear_loss(s, s.linear(layer, &[], Some(s.nth_weight(2))))
            };
            add(format!("layer-{m}x{k}x{n}"), &[(20, k), (k, n), (1, n)], Box::new(loss));
        }
        let shared = |s: &Sketch<'_>| {
            let w = s.nth_weight(0);
            linear_loss(s, s.matmul(s.matmul(s.random(s.live(6), 21, 0.3), w), w))
        };
        add("shared-layer".into(), &[(21, 21)], Box::new(shared));
        for (name, capacity) in [("within-capacity", 30), ("overflow", 29)] {
            let loss = move |s: &Sketch<'_>| {
                let x = s.matmul(look_up_twice(s, 3), s.nth_weight(1));
                let (nodes, graph) =
                    (s.given_ids(x.rows, 1, &[0]), s.given_ids(s.live(2), 1, &[0, 10]));
                let (sets, edges) = s.expand(nodes, graph, capacity);
                s.dots((x.at(sets.owners()), s.random(s.live(10), 3, 1.0).at(edges)), &[])
            };
            add(name.into(), &[(4, 5), (5, 3)], Box::new(loss));
        }
    }
    cases
}

type Loss = dyn Fn(&Sketch<'_>) -> Tensor + Send + Sync;
