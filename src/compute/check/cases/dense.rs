//! Products, row-wise and elementwise ops.

use super::TALL;
use crate::compute::Tensor;
use crate::compute::check::Case;
use crate::compute::check::sketch::Sketch;
use crate::compute::check::sketch::Subject::{Smooth, Values};

pub(super) fn cases() -> Vec<Case> {
    [products(), create_real_size_matmuls(), rows(), maps()].into_iter().flatten().collect()
}

/// With their gradients, these reach all three forms.
fn products() -> Vec<Case> {
    let mut cases = Vec::new();
    let edges = [(0, 5, 3), (1, 1, 1), (255, 3, 17), (256, 16, 16), (257, 17, 5), (TALL, 2, 3)];
    let skinny = [(1, 131, 70), (2, 40, 33), (4, 64, 64), (10, 67, 131), (37, 128, 1), (9, 1, 40)];
    let blocked = [(7, 19, 21), (67, 70, 129), (20, 401, 33), (20, 3, 1201), (401, 7, 150)];
    for (m, k, n) in [&edges[..], &skinny, &blocked].concat() {
        let case = Case::new(format!("matmul/{m}x{k}x{n}"), move |s| {
            let (x, w) = (s.variable(s.live(m), k), s.variable(s.fixed_rows(k), n));
            vec![Smooth(s.linear((x, w), &[], Some(s.variable(s.fixed_rows(1), n))))]
        });
        cases.push(case.quick_if(m == 7 || m == 67));
    }
    for (m, k, n) in [(0, 3, 5), (1, 130, 67), (5, 3, 1), (11, 67, 35), (65, 33, 70)] {
        cases.push(Case::new(format!("matmul/transposed-{m}x{k}x{n}"), move |s| {
            vec![Smooth(
                s.matmul_transposed(s.variable(s.live(m), k), s.variable(s.fixed_rows(n), k)),
            )]
        }));
    }
    // Every operand is used twice, so the output and all three gradients accumulate.
    for m in [0, 5, 53, 99] {
        cases.push(Case::new(format!("matmul/accumulate-{m}"), move |s| {
            let (rows, inner) = (s.live(m), s.fixed_rows(67));
            let [x, y] = [(); 2].map(|()| s.variable(rows, 67));
            let [v, w] = [(); 2].map(|()| s.variable(inner, 19));
            let bias = Some(s.variable(s.fixed_rows(1), 19));
            vec![Smooth(s.mul(s.linear((x, v), &[(y, w)], bias), s.linear((x, w), &[], bias)))]
        }));
    }
    // More terms than one thin launch takes, of widths that end within a quad.
    cases.push(Case::new("matmul/many-terms", |s| {
        let rows = s.live(11);
        let terms = [128, 3, 1, 70, 9, 132]
            .map(|width| (s.variable(rows, width), s.variable(s.fixed_rows(width), 36)));
        vec![Smooth(s.linear(terms[0], &terms[1..], Some(s.variable(s.fixed_rows(1), 36))))]
    }));
    // With the checking options, cuBLAS takes products of 2²⁰ multiplications. The second has only the room for that.
    for (name, m) in [("cublas", 131), ("cublas-too-few-rows", 5)] {
        let case = Case::new(format!("matmul/{name}"), move |s| {
            let (x, w) = (s.variable(s.live_of(m, 140), 83), s.variable(s.fixed_rows(83), 100));
            let bias = s.random(s.fixed_rows(1), 100, 1.0);
            vec![Smooth(s.linear((x, w), &[(x, w)], Some(bias)))]
        });
        cases.push(case.quick_if(name == "cublas"));
    }
    cases.push(Case::new("matmul/full", |s| {
        vec![Smooth(s.matmul(s.variable(s.live_of(64, 64), 32), s.variable(s.fixed_rows(32), 64)))]
    }));
    cases.push(Case::new("matmul/spare-capacity", |s| {
        vec![Smooth(s.matmul(s.variable(s.live_of(3, 2000), 9), s.variable(s.fixed_rows(9), 5)))]
    }));
    cases
}

fn create_real_size_matmuls() -> Vec<Case> {
    // The capacity selects the tile kernels over the skinny one, and splits K for the gradients of
    // the weight and the bias. The live rows end inside a split.
    let split_k = Case::new("matmul/split-k", |s| {
        let x = s.variable(s.live_of(600, 8192), 128);
        let weight = s.variable(s.fixed_rows(128), 128);
        vec![Smooth(s.linear((x, weight), &[], Some(s.variable(s.fixed_rows(1), 128))))]
    });
    // 2²⁹ multiplications. Finite differences would cost the reference four more such products, so
    // `matmul/cublas` checks the transposed forms.
    let cublas = Case::new("matmul/1024x512x1024", |s| {
        let x = s.random(s.live(1024), 512, 1.0);
        let weight = s.random(s.fixed_rows(512), 1024, 1.0);
        vec![Values(s.linear((x, weight), &[], Some(s.random(s.fixed_rows(1), 1024, 1.0))))]
    });
    [split_k, cublas].map(|case| case.real_size_if(true)).into()
}

fn rows() -> Vec<Case> {
    let mut cases = Vec::new();
    for (rows, cols) in [(0, 3), (1, 1), (5, 19), (3, 255), (3, 256), (3, 257), (257, 5), (TALL, 2)]
    {
        let mut add = |op: &str, record: fn(&Sketch<'_>, Tensor) -> Tensor| {
            let record =
                move |s: &Sketch<'_>| vec![Smooth(record(s, s.variable(s.live(rows), cols)))];
            cases.push(Case::new(format!("{op}/{rows}x{cols}"), record).quick_if(rows == 5));
        };
        add("concat", |s, x| s.concat(x, &[s.variable(x.rows, 3), x]));
        // The constant keeps short rows away from zero, where the gradient has no bound.
        add("normalize", |s, x| s.normalize(s.concat(x, &[s.fill(x.rows, 1, 0.5)])));
        add("log-sum-exp", |s, x| s.log_sum_exp(x));
        add("dropout", |s, x| s.add(s.dropout(x, 0.3), s.dropout(x, 0.6)));
    }
    cases.push(Case::new("normalize/zeros", |s| {
        let x = s.given(s.live(4), 2, &[0.0, 0.0, 3e3, -4e3, 1e-3, 0.0]);
        vec![Smooth(s.normalize(x))]
    }));
    cases.push(Case::new("log-sum-exp/extremes", |s| {
        let x = s.given(s.live(4), 3, &[100.0, 99.0, -1000.0, -120.0, -121.0, -119.5, 0.5]);
        vec![Smooth(s.log_sum_exp(s.vary(x)))]
    }));
    cases.push(Case::new("reshape/and-back", |s| {
        let rows = s.live(5);
        let tall = s.reshape(s.variable(rows, 12), s.rows_times(rows, 3), 4);
        vec![Smooth(s.reshape(s.log_sum_exp(tall), rows, 3))]
    }));
    cases
}

type Function = fn(&Sketch<'_>, [Tensor; 3]) -> Tensor;

const FUNCTIONS: [(&str, Function); 8] = [
    ("add", |s, [a, b, _]| s.add(a, b)),
    ("mul", |s, [a, b, _]| s.mul(a, b)),
    ("scale", |s, [a, ..]| s.scale(a, -1.5)),
    ("tanh", |s, [a, ..]| s.tanh(a)),
    ("sigmoid", |s, [a, ..]| s.sigmoid(a)),
    ("relu", |s, [a, ..]| s.relu(a)),
    ("cell-state", |s, [a, b, c]| s.cell_state(a, b, c)),
    ("cell-output", |s, [a, b, _]| s.cell_output(a, b)),
];

fn maps() -> Vec<Case> {
    let mut cases = Vec::new();
    for (name, function) in FUNCTIONS {
        cases.push(Case::new(format!("map/{name}"), move |s| {
            let rows = s.live(7);
            vec![Smooth(function(s, [(); 3].map(|()| s.vary(s.random(rows, 37, 3.0)))))]
        }));
    }
    // The lists differ in length, so that each extreme meets the others.
    let extremes = Case::new("map/extremes", |s| {
        let (rows, values) =
            (s.live(10), [1e3, 0.3, -1e3, 0.7, 89.0, -0.4, -89.0, 1.1, 45.0, 1e-4, 0.9]);
        let inputs = [11, 10, 7].map(|count| s.vary(s.given(rows, 11, &values[..count])));
        let [a, b, _] = inputs;
        let inputs = [a, b, s.tanh(inputs[2])];
        let [tanh, sigmoid, state, output] =
            [3, 4, 6, 7].map(|index| FUNCTIONS[index].1(s, inputs));
        vec![Smooth(s.concat(tanh, &[sigmoid, state, output]))]
    });
    cases.push(extremes.quick_if(true));
    let counts = Case::new("map/log1p-and-reciprocal", |s| {
        let x = s.vary(s.given(s.live(4), 5, &[0.3, 1.0, -0.6, 0.41, 0.42, 7.0, 3e4, -0.2, 0.24]));
        let near_zero = s.given(x.rows, 1, &[0.0, 1e-9, -2e-5, 1e-3]);
        vec![Values(s.log1p(near_zero)), Smooth(s.log1p(x)), Smooth(s.reciprocal(x))]
    });
    cases.push(counts.quick_if(true));
    // Only the middle input wants a gradient.
    for (rows, cols) in [(0, 3), (1, 1), (255, 1), (64, 4), (1, 257), (TALL, 1)] {
        cases.push(Case::new(format!("map/{rows}x{cols}"), move |s| {
            let rows = s.live(rows);
            let [gate, previous] = [(); 2].map(|()| s.random(rows, cols, 2.0));
            vec![Smooth(s.cell_state(gate, s.variable(rows, cols), previous))]
        }));
    }
    cases.push(Case::new("map/one-input-twice", |s| {
        let x = s.variable(s.live(9), 5);
        vec![Smooth(s.add(s.add(x, x), s.mul(x, x)))]
    }));
    cases
}
