//! The LSTM: in either pass, one launch lays out the weights and one runs all the steps.

use super::matmul::{Destination, Product};
use super::{Buffer, Family, Grid, Lowering, THREADS, TensorCores, arguments, family};
use crate::compute::ops::{Form, Lstm, LstmGrad};
use crate::compute::{Precision, Rows, Tensor};

static GENERAL: Family = family!("lstm");
static RESIDENT: Family = family!(cuda "lstm_resident");

/// The hidden units that a block works on at once.
const UNITS: usize = 128;
/// The sequences of a general block.
const SEQUENCES: usize = 4;
/// The tracks of a resident block.
const TRACKS: usize = 8;
/// Up to here the general kernels' weights fit L1, and a resident block would multiply mostly zeros.
const FEW_UNITS: usize = 32;
/// The weights of one direction that a resident block holds in registers. In 32 bits there are twice as many.
const HELD_BYTES: usize = 128 << 10;
/// The shared memory that the backward kernel takes for its own exchanges.
const EXCHANGE_BYTES: usize = 33_280;

/// What both passes are told of the layer.
#[derive(Clone, Copy)]
struct Layer {
    recurrent: Tensor,
    sequences: Rows,
    offsets: Tensor,
    tokens: usize,
    hidden: usize,
    directions: usize,
    backward: bool,
}

/// What a resident kernel is launched with.
struct Resident {
    kernel: &'static str,
    grid: Grid,
    fragments: Buffer,
    marks: Buffer,
    bounds: Buffer,
    /// Zero if the weights need none, or if the card has too little.
    shared_bytes: usize,
}

impl Lowering<'_> {
    pub(super) fn lstm(&mut self, op: &Lstm) {
        let Lstm { inputs, ids, sequences, offsets, recurrent, out, saved, hidden, directions } =
            *op;
        let (tokens, input_rows) = (out.rows.capacity, inputs.rows);
        let layer =
            Layer { recurrent, sequences, offsets, tokens, hidden, directions, backward: false };
        self.precision = self.target.precision_of(false);

        if let Some(cores) = self.tensor_cores_for(layer) {
            let Resident { kernel, grid, fragments, marks, bounds, shared_bytes } =
                self.prepare_resident(layer, cores);
            let rest_in_shared = shared_bytes > 0;
            let with = arguments![
                inputs,
                ids,
                fragments,
                marks,
                bounds,
                out,
                saved,
                input_rows,
                hidden,
                directions,
                rest_in_shared
            ];
            self.launch(&RESIDENT, kernel, grid, &with);
            self.last_launch().shared_bytes = shared_bytes as u32;
        } else {
            let (grid, packed, cells) = self.prepare_general(layer);
            let with = arguments![
                inputs, ids, offsets, packed, out, saved, cells, sequences, input_rows, hidden,
                directions
            ];
            self.launch(&GENERAL, "lstm", grid, &with);
        }
    }

    pub(super) fn lstm_grad(&mut self, op: &LstmGrad) {
        let LstmGrad { sequences, offsets, recurrent, out, saved, d_out, d_gates, .. } = *op;
        let (tokens, hidden, directions) = (out.rows.capacity, op.hidden, op.directions);
        let layer =
            Layer { recurrent, sequences, offsets, tokens, hidden, directions, backward: true };
        self.precision = self.target.precision_of(true);
        let previous = op.d_recurrent.map(|_| self.workspace(d_out.words()));

        if let Some(cores) = self.tensor_cores_for(layer) {
            let Resident { kernel, grid, fragments, marks, bounds, shared_bytes } =
                self.prepare_resident(layer, cores);
            let rest_in_shared = shared_bytes > 0;
            let with = arguments![
                fragments,
                marks,
                bounds,
                out,
                saved,
                d_out,
                d_gates,
                previous,
                hidden,
                directions,
                rest_in_shared
            ];
            self.launch(&RESIDENT, kernel, grid, &with);
            self.last_launch().shared_bytes = shared_bytes as u32;
        } else {
            let (grid, packed, cells) = self.prepare_general(layer);
            let with = arguments![
                offsets, packed, saved, d_out, d_gates, previous, cells, sequences, hidden,
                directions
            ];
            self.launch(&GENERAL, "lstm_grad", grid, &with);
        }

        if let Some((out, a)) = op.d_recurrent.zip(previous) {
            // What else reads `d_gates` need not wait for this.
            self.writes = vec![Buffer::of(out, self.plan)];
            self.product(Product {
                a,
                rows: d_gates.rows,
                width: hidden,
                b: d_gates,
                form: Form::TransposeA,
                groups: directions,
                destination: Destination { out, bias: None, accumulate: false },
            });
        }
    }

    /// Gives the grid, the packed weights and the cells.
    fn prepare_general(&mut self, layer: Layer) -> (Grid, Buffer, Buffer) {
        let Layer { recurrent, sequences, hidden, directions, backward, .. } = layer;
        let packed = self.workspace(recurrent.words());
        let with = arguments![recurrent, packed, hidden, directions, backward];
        self.launch(&GENERAL, "lstm_pack", Grid::threads(recurrent.words() / 4), &with);
        let groups = sequences.capacity.div_ceil(SEQUENCES) * directions;
        let cells = self.workspace(sequences.capacity * directions * hidden);
        (Grid { groups, threads: UNITS }, packed, cells)
    }

    fn tensor_cores_for(&self, Layer { hidden, .. }: Layer) -> Option<TensorCores> {
        let fits = hidden > FEW_UNITS && hidden <= UNITS && hidden.is_multiple_of(2);
        self.target.tensor_cores.filter(|_| fits)
    }

    fn prepare_resident(&mut self, layer: Layer, cores: TensorCores) -> Resident {
        let Layer { recurrent, sequences, offsets, tokens, hidden, directions, backward } = layer;
        let (prepare, kernels, bytes) = match self.precision {
            Precision::F32 => ("lstm_prepare_f32", ["lstm_f32", "lstm_grad_f32"], 2 * HELD_BYTES),
            Precision::Tf32 => {
                ("lstm_prepare_tf32", ["lstm_tf32", "lstm_grad_tf32"], 2 * HELD_BYTES)
            }
            Precision::F16 => ("lstm_prepare_f16", ["lstm_f16"; 2], HELD_BYTES),
            Precision::Bf16 => ("lstm_prepare_bf16", ["lstm_bf16", "lstm_grad_bf16"], HELD_BYTES),
        };
        // A block fills its multiprocessor, so more would only wait, and then load the weights again.
        let blocks = sequences.capacity.div_ceil(TRACKS).min(cores.multiprocessors / directions);
        let (blocks, words) = (blocks.max(1), directions * bytes / super::WORD);
        let tracks = blocks * TRACKS;
        let [fragments, marks, bounds] = [words, tokens, tracks + 1].map(|it| self.workspace(it));
        let with = arguments![
            recurrent, offsets, fragments, marks, bounds, sequences, tracks, hidden, directions,
            backward
        ];
        self.launch(&RESIDENT, prepare, Grid::threads(tokens.max(words / 4)), &with);

        let rest = bytes - HELD_BYTES;
        Resident {
            kernel: kernels[usize::from(backward)],
            grid: Grid { groups: blocks * directions, threads: THREADS },
            fragments,
            marks,
            bounds,
            shared_bytes: if rest + EXCHANGE_BYTES <= cores.shared_bytes { rest } else { 0 },
        }
    }
}
