//! Random programs against plain arrays: sharing memory and dropping ops must change no output.

use kgdial::compute::{Device, Recorder, Tensor, Weights};
use ndarray::{Array2, Axis, concatenate};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::support::seeded;

const CAPACITY: usize = 9;

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_planned_program_computes_what_was_recorded(
        steps in prop::collection::vec((0..5, any::<[Index; 2]>(), prop::bool::weighted(0.2)), 1..30),
        rows in 0..=CAPACITY,
    ) {
        let weights = Weights::new(&Device::cpu(1).unwrap());
        let r = Recorder::new(&weights);
        let input = r.input(r.rows(CAPACITY), 7);
        let given = Array2::from_shape_fn((rows, 7), |(row, col)| ((7 * row + col) as f32).sin());
        let mut known: Vec<(Tensor, Array2<f32>)> = vec![(input, given.clone())];
        let mut outputs = Vec::new();
        let last = steps.len() - 1;
        for (step, (op, [first, second], is_output)) in steps.into_iter().enumerate() {
            let (x, a) = first.get(&known).clone();
            let alike: Vec<_> = known.iter().filter(|(_, it)| it.dim() == a.dim()).collect();
            let (y, b) = (*second.get(&alike)).clone();
            let made = match op {
                0 => (r.scale(r.add(x, y), 0.5), (a + b) * 0.5),
                1 => (r.mul(x, y), a * b),
                2 => (r.reshape(x, x.rows(), a.ncols()), a),
                3 if a.ncols() < 100 => (r.concat(x, &[y]), concatenate![Axis(1), a, b]),
                _ => (r.tanh(x), a.mapv(f32::tanh)),
            };
            if is_output || step == last {
                outputs.push((r.output(made.0), made.1.clone()));
            }
            known.push(made);
        }
        let mut program = r.compile().unwrap();
        program.set(input, given.view()).unwrap();
        // The second run finds what the first left in the shared blocks.
        for _ in 0..2 {
            program.run(&weights).unwrap();
            for (output, expected) in &outputs {
                let found = program.get(*output).unwrap();
                prop_assert_eq!(found.dim(), expected.dim());
                prop_assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4));
            }
        }
    }
}
