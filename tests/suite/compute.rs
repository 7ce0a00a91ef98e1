//! The compute API as a user meets it. The ops' arithmetic is tested in `check`.

use std::hint::black_box;

use kgdial::Error;
use kgdial::compute::{
    Device, Ids, MergeRule, NONE, Optimizer, Program, Recorder, Segments, Tensor, UpdateRule,
    Weight, Weights,
};
use ndarray::{Array2, array};

use crate::allocations;
use crate::support::assert_fails;

fn cpu() -> Device {
    Device::cpu(1).unwrap()
}

fn wave(rows: usize, cols: usize) -> Array2<f32> {
    Array2::from_shape_fn((rows, cols), |(row, col)| 0.2 * ((row * 37 + col * 11) as f32).sin())
}

#[test]
fn a_recording_that_does_not_fit_fails_to_compile() {
    let weights = Weights::new(&cpu());
    let fails = |cause: &str, record: &dyn Fn(&Recorder<'_>, Tensor) -> Tensor| {
        let r = Recorder::new(&weights);
        let _ = r.output(record(&r, r.input(r.rows(4), 3)));
        assert_fails(r.compile(), cause);
    };
    fails("(4, 3) times (2, 5)", &|r, x| r.matmul(x, r.input(r.fixed_rows(2), 5)));
    fails("one shape", &|r, x| r.add(x, r.input(r.rows(4), 3)));
    fails("widths (3, 2)", &|r, x| r.dots((x.into(), r.input(x.rows(), 2).into()), &[]));
    fails("keep the number of values", &|r, x| r.reshape(x, x.rows(), 2));
    fails("needs a column", &|r, x| r.input(x.rows(), 0));
    fails("at most 2147483647 values", &|r, _| r.input(r.rows(usize::MAX), 2));
    fails("not from 0 to below 1", &|r, x| r.dropout(x, f32::NAN));
    fails("D·4H columns", &|r, x| {
        let sequences = r.equal_segments(x.rows(), 1);
        r.lstm(x, sequences.owners(), sequences, r.input(r.fixed_rows(1), 4))
    });
    fails("from 1 to 1024, not 1025", &|r, x| {
        r.top_k(r.log_sum_exp(x), r.equal_segments(x.rows(), 1), 1025).scores
    });
    fails("no gradient", &|r, x| {
        let best = r.top_k(r.log_sum_exp(x), r.equal_segments(x.rows(), 1), 1).scores;
        r.gradients(best, best, &[x])[0]
    });
    fails("another recording", &|r, _| {
        let other = Recorder::new(&weights);
        r.tanh(other.input(other.rows(4), 3))
    });
    fails("another set of weights", &|r, _| {
        r.weight(Weights::new(&cpu()).add(wave(1, 1).view()).unwrap())
    });
}

#[test]
fn a_program_refuses_inputs_that_do_not_fit_and_then_still_runs() {
    let weights = Weights::new(&cpu());
    let r = Recorder::new(&weights);
    let segments = r.input_segments(r.rows(2), r.rows(3));
    let x = r.input(segments.items(), 2);
    let doubled = r.scale(x, 2.0);
    let sums = r.output(r.pool(doubled, None, segments));
    let mut program = r.compile().unwrap();

    assert_fails(program.get(sums), "only after a finished run");
    assert_fails(program.set(x, wave(1, 3).view()), "2 columns was given 3");
    assert_fails(program.set_slice(x, &[1.0; 3]), "do not fill rows of 2");
    assert_fails(program.set_slice(x, &[1.0; 8]), "needed 4 rows where its program has room for 3");
    assert_fails(program.set_slice(doubled, &[1.0; 2]), "only an input");
    assert_fails(program.set_segments(segments, &[0, 2, 1]), "never fall");
    assert_fails(program.set_segments(segments, &[0, 1, 2, 3]), "needed 3 rows");
    assert_fails(program.set_segments(segments, &[0, 4]), "needed 4 rows");
    program.set_segments(segments, &[0, 2, 3]).unwrap();
    assert_fails(program.run(&weights), "set every input");
    program.set(x, array![[1.0, 3.0, 5.0], [2.0, 4.0, 6.0]].t()).unwrap();
    assert_fails(program.run(&Weights::new(&cpu())), "another set of weights");

    program.run(&weights).unwrap();
    assert_eq!(program.get(sums).unwrap(), array![[8.0, 12.0], [10.0, 12.0]]);
    assert_fails(program.get(doubled), "not marked as an output");
}

#[test(cpu, cuda, wgpu)]
fn a_step_that_overflows_leaves_no_trace(device: Device) {
    let train = |batches: &[&[u32]]| {
        let mut weights = Weights::new(&device);
        let (w, graph) = (weights.add(wave(1, 1).view()).unwrap(), weights.add_ids(&[0, 2, 7]));
        let mut optimizer = Optimizer::new(&mut weights, &[w], UpdateRule::ADAMW, 0.1).unwrap();
        let r = Recorder::new(&weights);
        let nodes = r.input_ids(r.rows(4), 1);
        let (sets, _) = r.expand(nodes, r.id_table(graph.unwrap()), 8);
        let degrees = r.pool(r.fill(sets.items(), 1, 1.0), None, sets);
        let loss = r.output(r.matmul(degrees, r.weight(w)));
        let mut program = r.minimize(loss, &optimizer).unwrap();
        for &batch in batches {
            program.set_ids(nodes, batch).unwrap();
            let result = optimizer.step(&mut program, &mut weights).and_then(|()| program.wait());
            if batch == [1, 1] {
                assert!(matches!(result, Err(Error::Capacity { needed: 10, capacity: 8 })));
                assert_fails(program.get(loss), "only after a finished run");
                optimizer.steps -= 1;
            } else {
                result.unwrap();
            }
        }
        weights.read(w).unwrap()
    };
    assert_eq!(train(&[&[0, 1], &[1, 1], &[0]]), train(&[&[0, 1], &[0]]), "on {device}");
    assert_ne!(train(&[&[0, 1]]), train(&[&[0, 1], &[0]]), "on {device}");
}

#[test]
fn a_sparse_step_changes_the_rows_that_were_read_as_the_rule_says() {
    // The gradients are 1 for row 0 and 2 for row 2 in every step, so AdamW moves by the rate.
    let adagrad = 0.1 + 0.1 / 2f32.sqrt();
    for (rule, moved) in [(UpdateRule::ADAGRAD, adagrad), (UpdateRule::ADAMW, 0.2)] {
        let mut weights = Weights::new(&cpu());
        let w = weights.add(Array2::ones((3, 1)).view()).unwrap();
        let mut optimizer = Optimizer::new(&mut weights, &[w], rule, 0.1).unwrap();
        let r = Recorder::new(&weights);
        let ids = r.input_ids(r.rows(9), 1);
        let loss = r.gather(r.weight(w), ids);
        let mut program = r.minimize(loss, &optimizer).unwrap();
        program.set_ids(ids, &[2, NONE, 0, 2, 3]).unwrap();
        assert_fails(program.run(&weights), "its optimizer's step");
        for _ in 0..2 {
            optimizer.step(&mut program, &mut weights).unwrap();
            program.wait().unwrap();
        }
        let error = weights.read(w).unwrap() - array![[1.0 - moved], [1.0], [1.0 - moved]];
        assert!(error.iter().all(|error| error.abs() < 1e-5), "{rule:?} is off by {error}");
    }
}

/// A sentence encoder and a search, which between them use most ops.
struct Model {
    weights: Weights,
    trained: [Weight; 4],
    sentences: usize,
}

struct Inputs {
    sentences: Segments,
    words: Ids,
    nodes: Ids,
}

impl Model {
    const LENGTH: usize = 6;

    fn new(device: &Device, sentences: usize, units: usize) -> Self {
        let mut weights = Weights::new(device);
        let shapes = [(50, 20), (20, 8 * units), (2 * units, 4 * units), (2 * units, 1)];
        let trained = shapes.map(|(rows, cols)| weights.add(wave(rows, cols).view()).unwrap());
        Self { weights, trained, sentences }
    }

    /// The inputs, a loss, and the scores of the best edges.
    fn record(&self) -> (Recorder<'_>, Inputs, [Tensor; 2]) {
        let r = Recorder::new(&self.weights);
        let [vectors, projection, recurrent, attention] = self.trained.map(|it| r.weight(it));
        let sentences = r.input_segments(r.rows(64), r.rows(400));
        let (words, nodes) = (r.input_ids(sentences.items(), 1), r.input_ids(sentences.count(), 1));
        let states =
            r.lstm(r.matmul(r.dropout(vectors, 0.2), projection), words, sentences, recurrent);
        let pooled =
            r.pool(states, Some(r.softmax(r.matmul(states, attention), sentences)), sentences);

        let graph = r.equal_segments(r.fixed_rows(4), 10);
        let starts = r.gather_ids(r.equal_segments(r.fixed_rows(40), 1).owners(), graph.owners());
        let (sets, edges) = r.expand(nodes, starts, 1000);
        let table = r.constant(wave(40, pooled.cols()).view());
        let scores = r.dots((pooled.at(sets.owners()), table.at(edges)), &[]);
        let merged = r.merge(scores, edges, 40, sets, MergeRule::LogSumExp);
        let best = r.output(r.top_k(merged, sets, 2).scores);
        let gold = r.gather_ids(nodes, nodes);
        let hinge = r.hinge_rank(r.normalize(pooled), table, gold, nodes);
        let loss = r.output(r.add(hinge, r.pool(r.tanh(scores), None, sets)));
        (r, Inputs { sentences, words, nodes }, [loss, best])
    }

    fn feed(&self, program: &mut Program, inputs: &Inputs) {
        let offsets: Vec<u32> = (0..=self.sentences).map(|it| (it * Self::LENGTH) as u32).collect();
        let words: Vec<u32> = (0..offsets[self.sentences]).map(|it| it * it % 47).collect();
        let nodes: Vec<u32> = (0..self.sentences as u32).map(|it| it % 3 * 10 + 9).collect();
        program.set_segments(inputs.sentences, &offsets).unwrap();
        program.set_ids(inputs.words, &words).unwrap();
        program.set_ids(inputs.nodes, &nodes).unwrap();
    }

    /// The weights after three steps, and the allocations of the last two.
    fn train(mut self) -> ([Array2<f32>; 4], usize) {
        let optimizer = Optimizer::new(&mut self.weights, &self.trained, UpdateRule::ADAMW, 0.01);
        let mut optimizer = optimizer.unwrap();
        let (r, inputs, [loss, _]) = self.record();
        let mut program = r.minimize(loss, &optimizer).unwrap();
        self.feed(&mut program, &inputs);
        let mut step = |seed| {
            program.set_seed(seed);
            optimizer.step(&mut program, &mut self.weights).unwrap();
            program.wait().unwrap();
            assert!(program.get(loss).unwrap().iter().all(|loss| loss.is_finite()));
        };
        step(0);
        let allocations = allocations::count(|| (1..3).for_each(step));
        (self.trained.map(|weight| self.weights.read(weight).unwrap()), allocations)
    }
}

#[test(cpu, cuda, wgpu)]
fn training_twice_gives_the_same_bytes(device: Device) {
    let [first, second] = [(); 2].map(|()| Model::new(&device, 5, 8).train().0);
    assert_eq!(first, second, "on {device}");
    assert!(first.iter().all(|weight| *weight != wave(weight.nrows(), weight.ncols())));
}

#[test]
fn cpu_threads_change_no_bit_and_a_warm_step_allocates_nothing() {
    let train = |threads| Model::new(&Device::cpu(threads).unwrap(), 60, 48).train();
    let (alone, allocations) = train(1);
    assert_eq!(allocations, 0);
    for threads in [2, 5] {
        assert!(train(threads) == (alone.clone(), 0), "with {threads} threads");
    }
}

#[test(cpu, cuda, wgpu)]
fn programs_on_one_device_run_from_several_threads_at_once(device: Device) {
    let on_cpu = device.to_string().starts_with("cpu");
    let (model, runs) =
        if on_cpu { (Model::new(&device, 40, 32), 20) } else { (Model::new(&device, 3, 4), 3) };
    let answers = |runs: usize| {
        let (r, inputs, [_, best]) = model.record();
        let mut program = r.compile().unwrap();
        model.feed(&mut program, &inputs);
        let answer = |_| {
            program.run(&model.weights).unwrap();
            program.get(best).unwrap().to_owned()
        };
        (0..runs).map(answer).collect::<Vec<_>>()
    };
    let expected = vec![answers(1).remove(0); runs];
    assert!(expected[0].column(0).iter().any(|score| score.abs() < 100.0));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(answers(runs), expected, "on {device}"));
        }
    });
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn denormals_are_flushed_during_a_run_and_only_then() {
    let weights = Weights::new(&cpu());
    let r = Recorder::new(&weights);
    let half = r.output(r.scale(r.fill(r.fixed_rows(1), 1, f32::MIN_POSITIVE), 0.5));
    let mut program = r.compile().unwrap();
    program.run(&weights).unwrap();
    assert_eq!(program.get_slice(half).unwrap()[0].to_bits(), 0);
    assert_eq!((black_box(f32::MIN_POSITIVE) * 0.5).to_bits(), 1 << 22);
}

#[test]
fn an_interrupted_run_leaves_no_outputs_of_the_run_before() {
    let weights = Weights::new(&cpu());
    let r = Recorder::new(&weights);
    let out = r.output(r.tanh(r.fill(r.fixed_rows(1), 1, 1.0)));
    let mut program = r.compile().unwrap();
    program.run(&weights).unwrap();
    assert_fails(kgdial::compute::interruptible(|| true, || program.run(&weights)), "interrupted");
    assert!(program.wait().is_err() && program.get(out).is_err());
}
