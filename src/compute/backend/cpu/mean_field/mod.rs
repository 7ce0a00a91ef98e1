//! Mean field and its adjoint: the same sweeps with two rules for a node's new state.
//!
//! With enough tiles, each thread solves whole ones and never waits. With fewer, the threads share the
//! blocks of each colour. Either way a block's inputs are summed into a buffer that stays in L1, and the
//! rule then runs over whole vectors, however ragged the edges were.

mod inputs;
mod rank;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use pulp::Simd;

use self::inputs::Graph;
pub(super) use self::rank::{rank_nodes, rank_scratch};
use super::frame::{EXP, Frame, TOUCH, items_of, share};
use super::matrix::{Output, Table};
use super::simd::{dot, spans, vectorized};
use crate::compute::ops::{BLOCK_NODES, Colour, MeanField, MeanFieldGrad, Sweeps, WIDE_TILE};

/// The work of one edge, in one lane or in a vector of them.
const EDGE: usize = 4 * TOUCH;

/// With up to this much evidence in a lane, the first sweep visits only the edges that it reaches.
const FEW_SOURCES: usize = 8;

/// The largest changes and signals so far. Word `i` of a block counts towards entry `i % WIDE_TILE`.
#[derive(Default)]
struct Progress {
    change: [f32; WIDE_TILE],
    signal: [f32; WIDE_TILE],
}

/// One block of one tile, in one sweep.
struct Block<'a> {
    tile: usize,
    places: Range<usize>,
    /// The state so far is zero, and the memory for it holds anything.
    is_first_sweep: bool,
    inputs: &'a mut [f32],
    messages: &'a mut [f32],
    /// Absent in the first colour.
    progress: Option<&'a mut Progress>,
}

trait Rule: Sync {
    /// Turns the block's inputs into its messages.
    fn update<S: Simd>(&self, simd: S, block: Block<'_>);

    /// The only places in this range, ascending, whose first messages may not be zero; if that is known.
    fn sources(&self, _places: Range<usize>) -> Option<&[u32]> {
        None
    }
}

struct Forward<'a> {
    field: Output<'a>,
    places: &'a [u32],
    strengths: &'a [f32],
}

impl Rule for Forward<'_> {
    fn sources(&self, places: Range<usize>) -> Option<&[u32]> {
        let [start, end] = [places.start, places.end]
            .map(|it| self.places.partition_point(|&at| (at as usize) < it));
        self.places.get(start..end)
    }

    #[inline(always)]
    fn update<S: Simd>(&self, simd: S, mut block: Block<'_>) {
        let Block { tile, inputs, messages, .. } = block;
        if let Some(progress) = &mut block.progress {
            raise(simd, &mut progress.signal, inputs, None);
        }
        let start = tile * self.field.shape().1 + block.places.start;
        let first = self.places.partition_point(|&place| (place as usize) < start);
        for (&place, strength) in self.places[first..].iter().zip(&self.strengths[first..]) {
            let Some(input) = inputs.get_mut((place as usize).wrapping_sub(start)) else { break };
            *input += strength;
        }
        // SAFETY: one task has the block, and no other block reads its field.
        let field = unsafe { self.field.claim(tile..tile + 1, block.places) }.into_slice();
        if let Some(progress) = block.progress {
            raise(simd, &mut progress.change, inputs, (!block.is_first_sweep).then_some(field));
        }
        // Rows of a known length need no bounds checks.
        let (inputs, rest) = inputs.as_chunks::<WIDE_TILE>();
        let [(fields, rest_fields), (means, rest_means)] =
            [field, messages].map(<[f32]>::as_chunks_mut::<WIDE_TILE>);
        for ((input, field), mean) in inputs.iter().zip(fields).zip(means) {
            activate(simd, input, field, mean);
        }
        activate(simd, rest, rest_fields, rest_means);
    }
}

/// Copies the inputs to `field`, and their tanh to `mean`.
#[inline(always)]
fn activate<S: Simd>(simd: S, inputs: &[f32], field: &mut [f32], mean: &mut [f32]) {
    for at in spans(simd, inputs.len()) {
        let x = at.load(inputs);
        let square = x * x;
        at.store(field, x);
        // Away from the evidence, fields are so small that three terms of the series are exact in `f32`.
        let series = square.mul_add(x.all(2.0 / 15.0), x.all(-1.0 / 3.0));
        at.store(
            mean,
            if square.any_above(0.01) { x.tanh() } else { (x * square).mul_add(series, x) },
        );
    }
}

struct Adjoint<'a> {
    mean: Table<'a>,
    d_field: Table<'a>,
}

impl Rule for Adjoint<'_> {
    #[inline(always)]
    fn update<S: Simd>(&self, simd: S, block: Block<'_>) {
        let Block { tile, places, inputs, messages, .. } = block;
        let (mean, d_field) =
            (&self.mean.row(tile)[places.clone()], &self.d_field.row(tile)[places]);
        for at in spans(simd, inputs.len()) {
            let slope = 1.0 - at.load(mean) * at.load(mean);
            at.store(inputs, slope.mul_add(at.load(inputs), at.load(d_field)));
        }
        if let Some(progress) = block.progress {
            raise(simd, &mut progress.signal, inputs, None);
            raise(simd, &mut progress.change, inputs, (!block.is_first_sweep).then_some(messages));
        }
        messages.copy_from_slice(inputs);
    }
}

/// Raises `largest` to the sizes of `values`, or of their differences from `earlier`.
#[inline(always)]
fn raise<S: Simd>(
    simd: S,
    largest: &mut [f32; WIDE_TILE],
    values: &[f32],
    earlier: Option<&[f32]>,
) {
    let (rows, rest) = values.as_chunks::<WIDE_TILE>();
    for at in spans(simd, WIDE_TILE) {
        let mut most = at.load(largest);
        if let Some(earlier) = earlier {
            for (row, before) in rows.iter().zip(earlier.as_chunks::<WIDE_TILE>().0) {
                let difference = at.load(row) - at.load(before);
                most = most.max(difference.max(-difference));
            }
        } else {
            for row in rows {
                most = most.max(at.load(row).max(-at.load(row)));
            }
        }
        at.store(largest, most);
    }
    for (index, value) in rest.iter().enumerate() {
        let before = earlier.map_or(0.0, |earlier| earlier[rows.len() * WIDE_TILE + index]);
        largest[index] = largest[index].max((value - before).abs());
    }
}

pub(super) fn mean_field<S: Simd>(frame: &Frame<'_, S>, op: &MeanField) {
    let rule = Forward {
        field: frame.output(op.field),
        places: frame.ids(op.places),
        strengths: frame.values(op.strengths),
    };
    Solver::new(frame, &op.sweeps, frame.output(op.mean), rule)
        .solve(Some(frame.output(op.settled)));
}

pub(super) fn mean_field_grad<S: Simd>(frame: &Frame<'_, S>, op: &MeanFieldGrad) {
    let (mean, lanes) = (frame.table(op.mean), op.sweeps.lanes);
    let rule = Adjoint { mean, d_field: frame.table(op.d_field) };
    Solver::new(frame, &op.sweeps, frame.output(op.adjoint), rule).solve(None);
    let adjoint = frame.table::<f32>(op.adjoint);

    let (simd, Graph { offsets, neighbours, .. }) = (frame.simd, Graph::new(frame, &op.sweeps));
    frame.split_rows(
        [op.d_edges],
        adjoint.rows * EDGE,
        #[inline(always)]
        |edges, [d_edges], _| {
            d_edges.fill(0.0);
            let first_node = offsets.partition_point(|&offset| offset as usize <= edges.start) - 1;
            for tile in 0..adjoint.rows {
                let (adjoint, mean, mut node) = (adjoint.row(tile), mean.row(tile), first_node);
                for (edge, sum) in edges.clone().zip(d_edges.iter_mut()) {
                    while offsets[node + 1] as usize <= edge {
                        node += 1;
                    }
                    let (own, other) =
                        (&adjoint[node * lanes..], &mean[neighbours[edge] as usize * lanes..]);
                    *sum += if lanes == 1 {
                        own[0] * other[0]
                    } else {
                        dot(simd, &own[..WIDE_TILE], other)
                    };
                }
            }
        },
    );
}

struct Solver<'a, S, R> {
    frame: &'a Frame<'a, S>,
    sweeps: &'a Sweeps,
    graph: Graph<'a>,
    blocks: &'a [u32],
    messages: Output<'a>,
    rule: R,
}

impl<'a, S: Simd, R: Rule> Solver<'a, S, R> {
    fn new(frame: &'a Frame<'a, S>, sweeps: &'a Sweeps, messages: Output<'a>, rule: R) -> Self {
        Self {
            frame,
            sweeps,
            graph: Graph::new(frame, sweeps),
            blocks: &frame.ids(sweeps.graph)[sweeps.layout.blocks.clone()],
            messages,
            rule,
        }
    }

    /// The work of a sweep over the first `nodes` nodes.
    fn work(&self, nodes: usize) -> usize {
        self.graph.offsets[nodes] as usize * EDGE + nodes * (self.sweeps.lanes * EXP).max(2 * EDGE)
    }

    fn solve(&self, settled: Option<Output<'_>>) {
        let (tiles, places) = self.messages.shape();
        let tasks = self.frame.tasks_for(tiles * self.work(places / self.sweeps.lanes));
        let solve_tile = |tile: usize, is_shared: bool| {
            let sweeps = self.solve_tile(tile, is_shared).map(f32::from_bits);
            if let Some(settled) = &settled {
                // SAFETY: one task has the tile.
                unsafe { settled.claim_rows(tile..tile + 1) }
                    .copy_from_slice(&sweeps[..self.sweeps.lanes]);
            }
        };
        let (whole, next) = (tiles - tiles % tasks, AtomicUsize::new(0));
        self.frame.run(tasks.min(whole), |_, _| {
            let claim = || Some(next.fetch_add(1, Relaxed)).filter(|&tile| tile < whole);
            std::iter::from_fn(claim).for_each(|tile| solve_tile(tile, false));
        });
        (whole..tiles).for_each(|tile| solve_tile(tile, true));
    }

    /// Returns the sweep in which each lane settled.
    fn solve_tile(&self, tile: usize, is_shared: bool) -> [u32; WIDE_TILE] {
        let colours = &self.sweeps.layout.colours;
        let Sweeps { lanes, min_sweeps, max_sweeps, tolerance, .. } = *self.sweeps;
        // The second colour reads the later ones before their first update.
        for Colour { nodes, .. } in colours.iter().skip(2) {
            // SAFETY: the caller has the tile to itself.
            unsafe { self.messages.claim(tile..tile + 1, nodes.start * lanes..nodes.end * lanes) }
                .into_slice()
                .fill(0.0);
        }
        let mut settled = [0; WIDE_TILE];
        for sweep in 1..=max_sweeps {
            // Sizes are never negative, so their bits order as they do.
            let largest: [[AtomicU32; 2]; WIDE_TILE] = Default::default();
            for (index, colour) in colours.iter().enumerate() {
                let work = self.work(colour.nodes.start)..self.work(colour.nodes.end);
                let tasks = if is_shared { self.frame.tasks_for(work.len()) } else { 1 };
                let task = |task: usize| {
                    let part = share(work.len(), task, tasks);
                    let starts = &self.blocks[colour.blocks.clone()];
                    let [first, end] = [part.start, part.end].map(|done| {
                        colour.blocks.start
                            + starts.partition_point(|&node| {
                                self.work(node as usize) - work.start < done
                            })
                    });
                    let Progress { change, signal } =
                        self.update_blocks(tile, first..end, sweep == 1, index);
                    for entry in 0..if index == 0 { 0 } else { WIDE_TILE } {
                        largest[entry % lanes][0].fetch_max(change[entry].abs().to_bits(), Relaxed);
                        largest[entry % lanes][1].fetch_max(signal[entry].abs().to_bits(), Relaxed);
                    }
                };
                if tasks == 1 { task(0) } else { self.frame.run(tasks, |index, _| task(index)) }
            }
            let mut is_done = sweep >= min_sweeps;
            for (settled, largest) in settled.iter_mut().zip(largest).take(lanes) {
                let [change, signal] = largest.map(|bits| f32::from_bits(bits.into_inner()));
                let is_settled = sweep >= min_sweeps && change <= tolerance * signal;
                if is_settled && *settled == 0 {
                    *settled = sweep as u32;
                }
                is_done &= is_settled;
            }
            if is_done {
                break;
            }
        }
        settled
    }

    fn update_blocks(
        &self,
        tile: usize,
        blocks: Range<usize>,
        is_first_sweep: bool,
        colour: usize,
    ) -> Progress {
        #[repr(align(64))]
        struct Buffer([f32; BLOCK_NODES * WIDE_TILE]);
        let (simd, lanes) = (self.frame.simd, self.sweeps.lanes);
        let (mut progress, is_first_colour) = (Progress::default(), colour == 0);
        let tile_start = tile * self.messages.shape().1;
        let first_colour = tile_start..tile_start + self.sweeps.layout.colours[0].nodes.end * lanes;
        let sources = self
            .rule
            .sources(first_colour)
            .filter(|it| is_first_sweep && colour == 1 && it.len() <= FEW_SOURCES * lanes);
        vectorized(
            simd,
            #[inline(always)]
            || {
                let mut buffer = Buffer([0.0; _]);
                for block in blocks {
                    let nodes = items_of(self.blocks, block);
                    let places = nodes.start * lanes..nodes.end * lanes;
                    let inputs = &mut buffer.0[..places.len()];
                    if is_first_sweep && is_first_colour {
                        inputs.fill(0.0);
                    } else if let Some(sources) = sources {
                        inputs.fill(0.0);
                        for same in sources.chunk_by(|a, b| a == b) {
                            let place = (same[0] as usize).wrapping_sub(tile_start);
                            // Places that do not ascend, as they should, may lie anywhere.
                            if place < self.sweeps.layout.colours[0].nodes.end * lanes {
                                // SAFETY: the place is of the first colour, which no task is writing.
                                let message = unsafe { *self.messages.at(tile, place) };
                                self.graph.spread(
                                    (place / lanes, message),
                                    nodes.clone(),
                                    &mut inputs[place % lanes..],
                                    lanes,
                                );
                            }
                        }
                    } else {
                        // SAFETY: the tile has a message for each node, and those of a node's
                        // neighbours are of other colours, which no task is writing.
                        unsafe {
                            self.graph.sum_inputs(
                                simd,
                                lanes,
                                self.messages.at(tile, 0),
                                nodes,
                                inputs,
                            )
                        };
                    }
                    // SAFETY: one task has the block, and no node of this colour reads its messages.
                    let messages =
                        unsafe { self.messages.claim(tile..tile + 1, places.clone()) }.into_slice();
                    let progress = (!is_first_colour).then_some(&mut progress);
                    self.rule.update(
                        simd,
                        Block { tile, places, is_first_sweep, inputs, messages, progress },
                    );
                }
            },
        );
        progress
    }
}
