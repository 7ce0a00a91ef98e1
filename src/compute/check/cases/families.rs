//! The LSTM and the hinge rank loss.

use super::{EDGES, TALL};
use crate::compute::check::Case;
use crate::compute::check::sketch::Sketch;
use crate::compute::check::sketch::Subject::{Smooth, Values};
use crate::compute::{Segments, Tensor};

pub(super) fn cases() -> Vec<Case> {
    [lstms(), hinges()].into_iter().flatten().collect()
}

/// The recurrent weights are small enough that errors do not grow along a sequence.
fn recurrent(s: &Sketch<'_>, directions: usize, units: usize) -> Tensor {
    s.random(s.fixed_rows(directions * units), 4 * units, 1.0 / (units as f32).sqrt())
}

fn lstm(s: &Sketch<'_>, inputs: Tensor, sequences: Segments, recurrent: Tensor) -> Tensor {
    s.lstm(inputs, s.ids(sequences.items(), 1, WORDS), sequences, recurrent)
}

/// The distinct inputs of an LSTM.
const WORDS: usize = 11;

fn lstms() -> Vec<Case> {
    let ragged = |count: usize, longest: usize| (0..count).map(|s| s * 7 % (longest + 1)).collect();
    let mut far_apart = vec![0; TALL];
    far_apart[TALL - 3..].fill(2);
    let table: [(&str, Vec<usize>, usize, usize); 14] = [
        ("small", vec![3, 0, 1, 5], 2, 5),
        ("no-sequences", vec![], 2, 3),
        ("no-tokens", vec![0, 0], 2, 3),
        ("one-unit", vec![1], 1, 1),
        ("one-way", vec![4, 2, 6], 1, 33),
        ("long", EDGES.to_vec(), 2, 2),
        ("many", ragged(257, 4), 2, 3),
        ("tall", far_apart, 1, 2),
        // From 34 to 128 units, a CUDA card with tensor cores keeps the weights resident.
        ("34-units", vec![2, 0, 3], 2, 34),
        ("34-units-no-tokens", vec![0, 0], 2, 34),
        ("40-units-one-way", [vec![0; 9], ragged(27, 3), vec![9, 0]].concat(), 1, 40),
        ("64-units", ragged(19, 3), 2, 64),
        ("128-units", vec![3, 1, 0, 4, 2], 2, 128),
        ("261-units", vec![3, 2], 1, 261),
    ];
    let mut cases = Vec::new();
    for (name, lengths, directions, units) in table {
        let case = Case::new(format!("lstm/{name}"), move |s| {
            let inputs = s.variable(s.live(WORDS), directions * 4 * units);
            let recurrent = s.vary(recurrent(s, directions, units));
            vec![Smooth(lstm(s, inputs, s.segments(&lengths), recurrent))]
        });
        cases.push(
            case.quick_if(matches!(name, "small" | "34-units")).real_size_if(name == "128-units"),
        );
    }
    for units in [7, 128] {
        cases.push(Case::new(format!("lstm/inference-{units}-units"), move |s| {
            let inputs = s.random(s.live(WORDS), 8 * units, 1.0);
            vec![Values(lstm(s, inputs, s.segments(&[5, 0, 2]), recurrent(s, 2, units)))]
        }));
    }
    for units in [3, 36] {
        cases.push(Case::new(format!("lstm/frozen-extremes-{units}-units"), move |s| {
            let inputs = s.given(s.live(WORDS), 8 * units, &[1e3, 0.3, -0.5, -1e3, 0.9, 1.2, -0.1]);
            vec![Smooth(lstm(s, s.vary(inputs), s.segments(&[6, 3]), recurrent(s, 2, units)))]
        }));
    }
    // Its weights' gradient is large enough for cuBLAS.
    cases.push(Case::new("lstm/cublas", |s| {
        let (inputs, recurrent) =
            (s.random(s.live(WORDS), 8 * 33, 1.0), s.vary(recurrent(s, 2, 33)));
        vec![Smooth(lstm(s, inputs, s.segments(&[2; 61]), recurrent))]
    }));
    cases
}

fn hinges() -> Vec<Case> {
    let hinge = |s: &Sketch<'_>, queries: Tensor, negatives: usize| {
        let (rows, table) = (queries.rows, s.random(s.live(23), queries.cols, 1.0));
        s.hinge_rank(queries, table, s.ids(rows, 1, 23), s.ids(rows, negatives, 23))
    };
    let mut cases = Vec::new();
    let shapes = [(9, 5, 19), (0, 3, 4), (1, 1, 1), (10, 20, 128), (4, 257, 3), (5, 2, 257)];
    for (queries, negatives, width) in shapes.into_iter().chain([(257, 2, 5), (TALL, 1, 2)]) {
        let case = Case::new(format!("hinge-rank/{queries}x{negatives}x{width}"), move |s| {
            vec![Smooth(hinge(s, s.variable(s.live(queries), width), negatives))]
        });
        cases.push(case.quick_if(queries == 9));
    }
    cases.push(Case::new("hinge-rank/inference", move |s| {
        vec![Values(hinge(s, s.random(s.live(9), 33, 1.0), 7))]
    }));
    cases
}
