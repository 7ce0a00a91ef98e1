//! The CPU reads weights in packed and 16-bit forms. None may change a result, or outlive its weight.

use kgdial::compute::{Device, Optimizer, Recorder, UpdateRule, Weights};
use ndarray::{Array2, ArrayView2, Axis};

use crate::allocations;

/// Multiples of `1 / steps`. Up to 128 steps, they all fit `bf16`.
fn values(rows: usize, cols: usize, steps: f32, phase: usize) -> Array2<f32> {
    let wave = |(row, col)| ((row * 37 + col * 11 + phase) as f32).sin();
    Array2::from_shape_fn((rows, cols), |place| (wave(place) * steps).round() / steps)
}

#[track_caller]
fn assert_close(got: ArrayView2<'_, f32>, expected: &Array2<f32>) {
    assert_eq!(got.dim(), expected.dim());
    for (got, expected) in got.iter().zip(expected) {
        assert!((got - expected).abs() < 2e-4, "{got} for {expected}");
    }
}

#[test]
fn a_program_sees_each_change_to_a_table_whether_or_not_it_fits_16_bits() {
    for (threads, width) in [(1, 128), (2, 96)] {
        let mut weights = Weights::new(&Device::cpu(threads).unwrap());
        let table = weights.add(values(700, width, 64.0, 0).view()).unwrap();
        let (queries, ids) = (values(3, width, 1e6, 1), [699, 0, 5, 5, 350, 17]);
        let left = values(3, 700, 1e6, 2);

        let r = Recorder::new(&weights);
        let sets = r.equal_segments(r.fixed_rows(3), 2);
        let looked_up = r.input_ids(sets.items(), 1);
        let rows = r.weight(table).at(looked_up);
        let scores = r.dots((r.constant(queries.view()).at(sets.owners()), rows), &[]);
        let (pooled, product) =
            (r.pool(rows, None, sets), r.matmul(r.constant(left.view()), r.weight(table)));
        let [scores, pooled, product] = [scores, pooled, product].map(|it| r.output(it));
        let mut program = r.compile().unwrap();
        program.set_ids(looked_up, &ids).unwrap();

        let mut check = |weights: &Weights| {
            program.run(weights).unwrap();
            assert_eq!(allocations::count(|| program.run(weights).unwrap()), 0);
            let table = weights.read(table).unwrap();
            let rows = table.select(Axis(0), &ids.map(|id| id as usize));
            let score = |(item, _)| rows.row(item).dot(&queries.row(item / 2));
            let sum = |(set, col): (usize, usize)| rows[[2 * set, col]] + rows[[2 * set + 1, col]];
            assert_close(program.get(scores).unwrap(), &Array2::from_shape_fn((6, 1), score));
            assert_close(program.get(pooled).unwrap(), &Array2::from_shape_fn((3, width), sum));
            assert_close(program.get(product).unwrap(), &left.dot(&table));
        };
        check(&weights);
        for steps in [1e6, 128.0] {
            weights.write(table, values(700, width, steps, 3).view()).unwrap();
            check(&weights);
        }
        let mut optimizer =
            Optimizer::new(&mut weights, &[table], UpdateRule::ADAGRAD, 0.1).unwrap();
        let r = Recorder::new(&weights);
        let loss = r.mul(r.weight(table), r.weight(table));
        let mut step = r.minimize(loss, &optimizer).unwrap();
        optimizer.step(&mut step, &mut weights).unwrap();
        step.wait().unwrap();
        check(&weights);
    }
}
