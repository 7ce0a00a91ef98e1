//! Programs on a caller's own CUDA stream and memory.

use std::ptr::null_mut;

use cudarc::driver::{result, sys};
use kgdial::Error;
use kgdial::compute::{CudaBuffer, Device, Ids, Program, Recorder, Segments, Tensor, Weights};

use super::{OFFSETS, expand};
use crate::support::assert_fails;

const UNITS: usize = 5;
static TOKENS: [u32; 7] = [0, 5, 2, 2, 1, 4, 3];

/// An LSTM over six words, and its gradient.
struct Model {
    weights: Weights,
    program: Program,
    words: Tensor,
    tokens: Ids,
    sentences: Segments,
    states: Tensor,
    gradient: Tensor,
}

impl Model {
    fn new(device: &Device) -> Self {
        let weights = Weights::new(device);
        let r = Recorder::new(&weights);
        let words = r.input(r.rows(10), 4 * UNITS);
        let sentences = r.input_segments(r.rows(4), r.rows(20));
        let tokens = r.input_ids(sentences.items(), 1);
        let states = r.lstm(words, tokens, sentences, r.fill(r.fixed_rows(UNITS), 4 * UNITS, 0.2));
        let gradient = r.output(r.gradients(states, states, &[words])[0]);
        let states = r.output(states);
        let mut program = r.compile().unwrap();
        program.set_segments(sentences, &[0, 3, 7]).unwrap();
        program.set_ids(tokens, &TOKENS).unwrap();
        Self { weights, program, words, tokens, sentences, states, gradient }
    }
}

/// Does `work` with the card's context current.
pub(super) fn on_own_stream(work: impl FnOnce(&Device, sys::CUstream)) {
    // SAFETY: the stream is of the primary context, and outlives the device.
    unsafe {
        sys::cuCtxPushCurrent_v2(result::primary_ctx::retain(0).unwrap()).result().unwrap();
        let stream = result::stream::create(result::stream::StreamKind::NonBlocking).unwrap();
        work(&Device::on_cuda_stream(0, stream.cast()).unwrap(), stream);
        result::stream::destroy(stream).unwrap();
        sys::cuCtxPopCurrent_v2(&mut null_mut()).result().unwrap();
        result::primary_ctx::release(0).unwrap();
    }
}

#[test(cuda)]
fn a_run_follows_the_callers_work_and_leaves_its_outputs_on_the_card(_: Device) {
    let values: Vec<f32> = (0..6 * 4 * UNITS).map(|it| (it as f32).sin()).collect();
    let mut expected = Model::new(&Device::cpu(1).unwrap());
    // SAFETY: with no buffers there is nothing to promise.
    assert_fails(unsafe { expected.program.enqueue(&expected.weights, &[]) }, "only a CUDA device");
    expected.program.set_slice(expected.words, &values).unwrap();
    expected.program.run(&expected.weights).unwrap();

    // SAFETY: each allocation is as large as it is said to be, and all outlive the stream's work.
    on_own_stream(|device, stream| unsafe {
        let Model { weights, mut program, words, tokens, sentences, states, gradient } =
            Model::new(device);
        let mut got = vec![0f32; 7 * UNITS];
        let [input, token_ids, output] = [values.len(), TOKENS.len(), got.len()]
            .map(|len| result::malloc_sync(4 * len).unwrap());
        let (fed, room) = (CudaBuffer::new(words, input, values.len()), |len| {
            CudaBuffer::new(states, output, len)
        });

        result::memcpy_htod_async(input, &values, stream).unwrap();
        // The gradient's lookup takes its ids from the device too.
        program.set_ids(tokens, &[0; TOKENS.len()]).unwrap();
        result::memcpy_htod_async(token_ids, &TOKENS, stream).unwrap();
        let fed_tokens = CudaBuffer::of_ids(tokens, token_ids, TOKENS.len());
        program.enqueue(&weights, &[fed, fed_tokens, room(got.len())]).unwrap();
        result::memcpy_dtoh_async(&mut got, output, stream).unwrap();
        assert_eq!(program.traffic().waits, 0);
        result::stream::synchronize(stream).unwrap();

        let agrees = |got: &[f32], output| {
            let expected = expected.program.get_slice(output).unwrap();
            got.len() == expected.len()
                && got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5)
        };
        assert!(agrees(&got, expected.states), "{got:?}");
        program.wait().unwrap();
        assert!(agrees(program.get_slice(gradient).unwrap(), expected.gradient));
        assert_fails(program.get_slice(states), "went to a buffer on the device");
        assert_fails(program.run(&weights), "set every input");

        assert_fails(
            program.enqueue(&weights, &[fed, fed_tokens, room(34)]),
            "35 values has room for 34",
        );
        assert_fails(
            program.enqueue(&weights, &[CudaBuffer::new(words, input, 7)]),
            "do not fill rows",
        );
        assert_fails(
            program.enqueue(&weights, &[CudaBuffer::of_ids(sentences.owners(), input, 7)]),
            "must come from the host",
        );

        drop((program, weights));
        [input, token_ids, output].into_iter().for_each(|it| result::free_sync(it).unwrap());
    });
}

#[test(cuda)]
fn queued_runs_give_their_overflow_and_their_live_rows(_: Device) {
    // SAFETY: the allocation holds 8 ids, and outlives the stream's work.
    on_own_stream(|device, stream| unsafe {
        let mut weights = Weights::new(device);
        let offsets = weights.add_ids(&OFFSETS).unwrap();
        let r = Recorder::new(&weights);
        let (nodes, _, edges) = expand(&r, r.id_table(offsets));
        let mut program = r.compile().unwrap();
        let output = result::malloc_sync(4 * 8).unwrap();
        let enqueue = |program: &mut Program, ids: &[u32]| {
            program.set_ids(nodes, ids).unwrap();
            program.enqueue(&weights, &[CudaBuffer::of_ids(edges, output, 8)]).unwrap();
        };

        enqueue(&mut program, &[1, 1]);
        enqueue(&mut program, &[0]);
        assert!(matches!(program.wait(), Err(Error::Capacity { needed: 10, capacity: 8 })));

        enqueue(&mut program, &[1]);
        assert_fails(program.live_rows(edges.rows()), "only after a finished run");
        program.wait().unwrap();
        let mut got = vec![0u32; program.live_rows(edges.rows()).unwrap()];
        result::memcpy_dtoh_async(&mut got, output, stream).unwrap();
        result::stream::synchronize(stream).unwrap();
        assert_eq!(got, [2, 3, 4, 5, 6]);
        result::free_sync(output).unwrap();
    });
}

#[test]
fn the_per_thread_stream_is_refused() {
    // SAFETY: it is refused before it is used.
    let device = unsafe { Device::on_cuda_stream(0, std::ptr::without_provenance_mut(2)) };
    assert_fails(device, "cudaStreamPerThread is another stream on each thread");
}
