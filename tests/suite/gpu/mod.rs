//! What can be counted about the GPU backends, and how they fail.

#[cfg(feature = "cuda")]
mod capture;
#[cfg(feature = "cuda")]
mod emulator;
#[cfg(unix)]
mod fork;
mod ikg;
#[cfg(feature = "cuda")]
mod own_stream;
#[cfg(feature = "cuda")]
mod pinned;
mod precision;
mod walker;

use kgdial::compute::{
    Device, Ids, Optimizer, Profiler, Program, Recorder, Segments, Tensor, Traffic, UpdateRule,
    Weight, Weights,
};
use kgdial::{Error, Result};
use ndarray::{Array2, array};

/// A step of `Σ (x · w)²`, with room for 100 rows of `x` and the losses as its output.
struct Fit {
    weights: Weights,
    w: Weight,
    optimizer: Optimizer,
    program: Program,
    x: Tensor,
    loss: Tensor,
}

impl Fit {
    fn new(device: &Device) -> Result<Self> {
        let mut weights = Weights::new(device);
        let w = weights.add(array![[1.0], [-2.0], [0.5]].view())?;
        let optimizer = Optimizer::new(&mut weights, &[w], UpdateRule::ADAGRAD, 0.1)?;
        let r = Recorder::new(&weights);
        let x = r.input(r.rows(100), 3);
        let y = r.matmul(x, r.weight(w));
        let loss = r.output(r.mul(y, y));
        let program = r.minimize(loss, &optimizer)?;
        Ok(Self { weights, w, optimizer, program, x, loss })
    }

    fn start_step(&mut self, rows: usize) -> Result<()> {
        let x = Array2::from_shape_fn((rows, 3), |(row, col)| ((row + col * rows) as f32).sin());
        self.program.set(self.x, x.view())?;
        self.optimizer.step(&mut self.program, &mut self.weights)
    }

    fn five_steps(&mut self) {
        for rows in [100, 1, 0, 37, 100] {
            self.start_step(rows).unwrap();
            self.program.wait().unwrap();
            assert_eq!(self.program.get_slice(self.loss).unwrap().len(), rows);
        }
    }
}

/// Records the edges of some nodes, with room for 8. Node 0 has 2 of them, and node 1 has 5.
fn expand(r: &Recorder<'_>, offsets: Ids) -> (Ids, Segments, Ids) {
    let nodes = r.input_ids(r.rows(4), 1);
    let (sets, edges) = r.expand(nodes, offsets, 8);
    (nodes, sets, r.output_ids(edges))
}

const OFFSETS: [u32; 3] = [0, 2, 7];

/// Each step runs the product, the square, its gradient, their sum, the weight's gradient and the
/// update. No kernel waits for the square. So small a program bridges its gaps: `x` and the schedule go up padded to 64 words, and then
/// 7 counts. The counts come down padded, and then the 238 live losses. One step has none of those.
const FIVE_STEPS: Traffic = Traffic {
    submissions: 5,
    kernels: 5 * 6,
    cublas_calls: 0,
    critical_path: 5 * 5,
    waits: 5,
    copies_to_device: 5,
    bytes_to_device: (4 * 320 + 5 * (64 + 7)) * 4,
    bytes_to_host: (4 * 64 + 7 + 238) * 4,
};

#[test(cuda, wgpu)]
fn a_step_is_one_submission_and_one_wait(device: Device) {
    let mut fit = Fit::new(&device).unwrap();
    fit.five_steps();
    // wgpu runs its dispatches in order, and ends each run with one that returns the run's number.
    let on_wgpu = Traffic { kernels: 5 * 7, critical_path: 5 * 7, ..FIVE_STEPS };
    let expected = if device.to_string().starts_with("wgpu") { on_wgpu } else { FIVE_STEPS };
    assert_eq!(fit.program.traffic(), expected);
}

#[test(cuda, wgpu)]
fn steps_reads_and_writes_keep_their_order_without_a_wait(device: Device) {
    let train = |device: &Device| {
        let mut fit = Fit::new(device).unwrap();
        fit.start_step(9).unwrap();
        fit.weights.write(fit.w, array![[3.0], [1.0], [-1.0]].view()).unwrap();
        [20, 5, 70].into_iter().for_each(|rows| fit.start_step(rows).unwrap());
        let trained = fit.weights.read(fit.w).unwrap();
        // Dropping a program in mid-run must not free what the device is using.
        fit.start_step(100).unwrap();
        drop(fit.program);
        [trained, fit.weights.read(fit.w).unwrap()]
    };
    let expected = train(&Device::cpu(1).unwrap());
    for (got, expected) in train(&device).iter().zip(&expected) {
        assert!((got - expected).iter().all(|it| it.abs() < 1e-5), "{device}: {got} {expected}");
    }
}

#[test(emulator, lavapipe)]
fn a_program_that_does_not_fit_is_an_error_and_the_device_works_on(device: Device) {
    // A real card may have room for these 8 GiB.
    let weights = Weights::new(&device);
    let r = Recorder::new(&weights);
    let rows = r.gather(r.input(r.rows(1), 32_767), r.input_ids(r.rows(65_536), 1));
    let _ = r.output(r.log_sum_exp(rows));
    let Err(Error::Device(message)) = r.compile() else { panic!("{device} took it") };
    assert!(message.contains("8589672448 bytes") && !message.contains('\n'), "{message}");
    Fit::new(&device).unwrap().five_steps();
}

#[test(cuda, wgpu)]
fn only_the_live_rows_of_a_roomy_program_are_copied(device: Device) {
    let weights = Weights::new(&device);
    let r = Recorder::new(&weights);
    let rows = r.rows(5000);
    let [a, b] = [(); 2].map(|()| r.input(rows, 8));
    let outputs = [r.add(a, b), r.mul(a, b)].map(|it| r.output(it));
    let mut program = r.compile().unwrap();
    program.set_slice(a, &[2.0; 80]).unwrap();
    program.set_slice(b, &[3.0; 80]).unwrap();
    program.run(&weights).unwrap();
    assert_eq!(outputs.map(|it| program.get_slice(it).unwrap()), [[5.0; 80], [6.0; 80]]);
    // Five counts go up. They come down padded to 64 words, since an output follows at once.
    let Traffic { bytes_to_device, bytes_to_host, .. } = program.traffic();
    assert_eq!((bytes_to_device, bytes_to_host), ((160 + 5) * 4, (64 + 160) * 4), "{device}");
}

#[test(cuda, wgpu)]
fn a_profiled_step_gives_the_same_weights_and_a_time_for_each_op(device: Device) {
    let [mut plain, mut profiled] = [(); 2].map(|()| Fit::new(&device).unwrap());
    plain.five_steps();
    let profiler = Profiler::start();
    profiled.five_steps();
    let ops = profiler.finish();
    assert_eq!(ops.iter().map(|op| op.calls).sum::<u64>(), FIVE_STEPS.kernels, "{device}");
    assert!(ops.iter().all(|op| op.seconds > 0.0), "{device}: {ops:?}");
    assert_eq!(profiled.weights.read(profiled.w).unwrap(), plain.weights.read(plain.w).unwrap());
}

#[test(wgpu)]
fn a_profiled_run_of_many_ops_is_submitted_in_parts_on_wgpu(device: Device) {
    let weights = Weights::new(&device);
    let r = Recorder::new(&weights);
    let one = r.fill(r.fixed_rows(1), 1, 1.0);
    let sum = r.output((0..1025).fold(one, |sum, _| r.add(sum, one)));
    let mut program = r.compile().unwrap();
    let profiler = Profiler::start();
    program.run(&weights).unwrap();
    assert_eq!(profiler.finish().iter().map(|op| op.calls).sum::<u64>(), 1025);
    assert_eq!(program.get_slice(sum).unwrap(), [1026.0]);
    // Three parts of 512 ops, and two submissions that resolve and read the timestamps.
    assert_eq!(program.traffic().submissions, 5);
}

#[test(cpu, cuda, wgpu)]
fn a_wait_gives_the_first_overflow_of_the_steps_before_it(device: Device) {
    let mut weights = Weights::new(&device);
    let (w, offsets) = (weights.add(array![[1.0]].view()).unwrap(), weights.add_ids(&OFFSETS));
    let mut optimizer = Optimizer::new(&mut weights, &[w], UpdateRule::ADAGRAD, 0.1).unwrap();
    let r = Recorder::new(&weights);
    let (nodes, sets, _) = expand(&r, r.id_table(offsets.unwrap()));
    let degrees = r.pool(r.fill(sets.items(), 1, 1.0), None, sets);
    let loss = r.matmul(degrees, r.weight(w));
    let mut program = r.minimize(loss, &optimizer).unwrap();
    // A step takes node 1 so many times, and only once fits.
    let runs: [(&[usize], _); 7] = [
        (&[2, 1], Some(10)),
        (&[1], None),
        (&[3, 2], Some(15)),
        (&[1, 2, 3, 1, 1], Some(10)),
        (&[1, 1, 1], None),
        (&[1, 1, 4], Some(20)),
        (&[1, 1], None),
    ];
    for (steps, expected) in runs {
        let weight_before = weights.read(w).unwrap();
        for &times in steps {
            program.set_ids(nodes, &vec![1; times]).unwrap();
            optimizer.step(&mut program, &mut weights).unwrap();
        }
        for _ in 0..2 {
            let needed = program.wait().err().map(|error| match error {
                Error::Capacity { needed, capacity: 8 } => needed,
                other => panic!("{other}"),
            });
            assert_eq!(needed, expected, "{steps:?} on {device}");
        }
        assert_eq!(program.live_rows(sets.items()).ok(), expected.is_none().then_some(5));
        // An overflow cancels the steps that are queued behind it.
        assert_eq!(weights.read(w).unwrap() == weight_before, steps[0] > 1, "{steps:?}");
    }
}
