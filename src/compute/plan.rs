//! The planner: drops the ops that nothing needs, and gives every tensor its memory.
//!
//! Block 0 is what the host and the device exchange, laid out so that a run takes one copy each way:
//!
//! ```text
//! | constants | inputs | counts | outputs |
//!             |----- upload ----|
//!                      |---- download ----|
//! ```
//!
//! The counts end with the overflow counts. A run that is queued behind another leaves those out of its
//! upload, so an overflow stays set and cancels the updates of the later runs too.
//!
//! The other blocks are scratch, where tensors whose lives do not overlap share memory.

use std::ops::Range;
use std::sync::Arc;

use super::backend::Storage;
use super::ops::Op;
use super::tape::{Count, Source, Tape};
use super::{CompileOptions, Rows, Tensor, Weights};
use crate::Result;

/// Every tensor starts at a multiple of this many words, which suits any device's loads and bindings.
pub(crate) const ALIGNMENT: usize = 64;

/// The scratch memory that a program may spend so that its ops can overlap: 64 MiB.
pub(crate) const UNSHARED_WORDS: usize = 16 << 20;

/// What the blocks of a poisoned plan hold at first: NaN, and `NONE`.
pub(crate) const POISON: u32 = u32::MAX;

const OVERFLOW_SLOT_COUNT: usize = 2;

/// Where a tensor's first word is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Block {
        block: usize,
        offset: usize,
    },
    /// At the start of `Plan::storages[index]`.
    Stored(usize),
}

/// A program as a backend sees it.
pub(crate) struct Plan {
    /// No `Op::View` is left among them.
    pub ops: Vec<Op>,
    /// The size of each block.
    pub blocks: Vec<usize>,
    pub storages: Vec<Arc<dyn Storage>>,
    /// The first words of block 0, written once.
    pub constants: Vec<u32>,
    /// The words of block 0 that are copied in before each run.
    pub upload: Range<usize>,
    /// The words of block 0 that are copied out after each run.
    pub download: Range<usize>,
    /// The words of block 0 that hold the live rows, by `Rows::slot`, and the overflow counts.
    pub counts: Range<usize>,
    /// Where each count comes from, by `Rows::slot`.
    pub count_sources: Vec<Count>,
    pub options: CompileOptions,
    /// Every gradient has at least this id.
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    pub first_gradient: usize,
    places: Vec<Option<Place>>,
}

impl Plan {
    pub fn new(tape: &Tape, weights: &Weights) -> Result<Self> {
        let ops = needed_ops(tape);
        let lives = lives(tape, &ops);
        let mut places = vec![None; tape.tensors.len()];
        let is_output = |id: usize| tape.outputs.iter().any(|output| tape.root(output.id) == id);

        let mut storages = Vec::new();
        let mut constants = Vec::new();
        for (tensor, source) in tape.tensors.iter().filter(|(tensor, _)| lives[tensor.id].is_some())
        {
            if let Source::Weight(weight) = source {
                places[tensor.id] = Some(Place::Stored(storages.len()));
                storages.push(Arc::clone(weights.storage(*weight)?));
            } else if let Source::Constant(pattern) = source {
                places[tensor.id] = Some(Place::Block { block: 0, offset: constants.len() });
                constants.extend((0..tensor.words()).map(|index| pattern.word(index)));
                constants.resize(padded(constants.len()), 0);
            }
        }

        let mut append = |mut end: usize, belongs: &dyn Fn(usize, &Source) -> bool| {
            for (tensor, _) in tape.tensors.iter().filter(|(it, source)| belongs(it.id, source)) {
                places[tensor.id] = Some(Place::Block { block: 0, offset: end });
                end += padded(tensor.words());
            }
            end
        };
        let inputs_end =
            append(constants.len(), &|_, source| matches!(source, Source::Input | Source::Derived));
        let counts = inputs_end..inputs_end + padded(tape.counts.len() + OVERFLOW_SLOT_COUNT);
        let end = append(counts.end, &|id, source| *source == Source::Computed && is_output(id));

        let mut scratch: Vec<Buffer> = (tape.tensors.iter())
            .filter(|(tensor, _)| places[tensor.id].is_none())
            .filter_map(|(tensor, _)| {
                let life = lives[tensor.id].clone()?;
                Some(Buffer { id: tensor.id, words: padded(tensor.words()), life })
            })
            .collect();
        if weights.device().0.overlaps_ops() {
            keep_small_ones_apart(&mut scratch, ops.len());
        }
        let mut blocks = vec![end];
        for (id, block, offset) in pack(scratch, weights.device().0.block_limit(), &mut blocks) {
            places[id] = Some(Place::Block { block, offset });
        }
        for id in 0..places.len() {
            places[id] = places[tape.root(id)];
        }

        Ok(Self {
            ops,
            blocks,
            storages,
            upload: constants.len()..counts.end,
            download: counts.start..end,
            constants,
            counts,
            count_sources: tape.counts.clone(),
            options: tape.options,
            #[cfg(any(feature = "cuda", feature = "wgpu"))]
            first_gradient: tape.first_gradient.unwrap_or(usize::MAX),
            places,
        })
    }

    /// The place of an input, an output or an operand of one of the ops.
    pub fn place(&self, tensor: Tensor) -> Place {
        self.places[tensor.id].expect("the planner places every tensor that a program uses")
    }

    /// The offset of a tensor within `range` of block 0, if it lies there.
    pub fn offset_in(&self, tensor: Tensor, range: &Range<usize>) -> Option<usize> {
        match self.places[tensor.id]? {
            Place::Block { block: 0, offset } if range.contains(&offset) => {
                Some(offset - range.start)
            }
            _ => None,
        }
    }

    pub fn upload_offset(&self, input: Tensor) -> usize {
        self.offset_in(input, &self.upload).expect("the planner places every input in the upload")
    }

    /// The offset of the counts within the upload.
    pub fn upload_counts_offset(&self) -> usize {
        self.counts.start - self.upload.start
    }

    /// The word of the upload that holds a live row count.
    pub fn upload_slot(&self, rows: Rows) -> usize {
        self.upload_counts_offset() + rows.slot
    }

    /// The slots of the counts that hold the rows that an overflowing op needed (or 0), and its capacity.
    pub fn overflow_slots(&self) -> [usize; OVERFLOW_SLOT_COUNT] {
        std::array::from_fn(|index| self.count_sources.len() + index)
    }

    /// How many runs a GPU may have queued.
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    pub fn gpu_queue_depth(&self) -> usize {
        use super::queue::{INFERENCE_QUEUE_DEPTH, TRAINING_QUEUE_DEPTH};
        let is_training = self.ops.iter().any(|op| matches!(op, Op::Update(_)));
        if is_training { TRAINING_QUEUE_DEPTH } else { INFERENCE_QUEUE_DEPTH }
    }
}

/// An empty tensor takes room too, so that no place is out of range.
pub(crate) fn padded(words: usize) -> usize {
    words.max(1).next_multiple_of(ALIGNMENT)
}

/// The ops that lead to an output or change a weight, in order.
fn needed_ops(tape: &Tape) -> Vec<Op> {
    let mut needed = vec![false; tape.tensors.len()];
    for output in &tape.outputs {
        needed[tape.root(output.id)] = true;
    }
    let mut ops = Vec::new();
    for op in tape.ops.iter().rev().filter(|op| !matches!(op, Op::View { .. })) {
        let (reads, writes) = op.operands();
        if writes.iter().any(|&out| tape.is_weight(out) || needed[tape.root(out.id)]) {
            for tensor in reads {
                needed[tape.root(tensor.id)] = true;
            }
            ops.push(op.clone());
        }
    }
    ops.reverse();
    ops
}

/// For each tensor with memory of its own, the ops from the first that touches it to the last.
fn lives(tape: &Tape, ops: &[Op]) -> Vec<Option<Range<usize>>> {
    let mut lives = vec![None; tape.tensors.len()];
    for (step, op) in ops.iter().enumerate() {
        let (reads, writes) = op.operands();
        for tensor in reads.into_iter().chain(writes) {
            lives[tape.root(tensor.id)].get_or_insert(step..step).end = step + 1;
        }
    }
    lives
}

#[derive(Clone, Debug)]
struct Buffer {
    id: usize,
    words: usize,
    life: Range<usize>,
}

/// An op that reuses memory must wait for the last to use it, and small ops gain most from not waiting.
fn keep_small_ones_apart(buffers: &mut [Buffer], steps: usize) {
    buffers.sort_by_key(|buffer| buffer.words);
    let mut total = 0;
    for buffer in buffers {
        total += buffer.words;
        if total <= UNSHARED_WORDS {
            buffer.life = 0..steps;
        }
    }
}

/// Puts each buffer, largest first, in the lowest gap that is free for all its life.
/// Appends blocks, and returns each buffer's id, block and offset.
fn pack(
    mut buffers: Vec<Buffer>,
    limit: usize,
    blocks: &mut Vec<usize>,
) -> Vec<(usize, usize, usize)> {
    buffers.sort_by_key(|buffer| std::cmp::Reverse(buffer.words));
    let first_block = blocks.len();
    // Sorted by block, then offset.
    let mut placed: Vec<(usize, usize, Buffer)> = Vec::new();
    for buffer in buffers {
        let gap_in = |block: usize| {
            let mut offset = 0;
            for (_, start, other) in placed.iter().filter(|(within, _, other)| {
                *within == block
                    && other.life.start < buffer.life.end
                    && buffer.life.start < other.life.end
            }) {
                if offset + buffer.words <= *start {
                    break;
                }
                offset = offset.max(start + other.words);
            }
            (offset + buffer.words <= limit).then_some((block, offset))
        };
        let (block, offset) = (first_block..blocks.len()).find_map(gap_in).unwrap_or_else(|| {
            blocks.push(0);
            (blocks.len() - 1, 0)
        });
        blocks[block] = blocks[block].max(offset + buffer.words);
        let at = placed.partition_point(|&(within, start, _)| (within, start) < (block, offset));
        placed.insert(at, (block, offset, buffer));
    }
    placed.into_iter().map(|(block, offset, buffer)| (buffer.id, block, offset)).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn buffers_that_live_together_never_overlap() {
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        for limit in [300, 1000, usize::MAX].into_iter().cycle().take(200) {
            let buffers: Vec<Buffer> = (0..40)
                .map(|id| {
                    let start = rng.random_range(0..30);
                    let life = start..start + rng.random_range(1..12);
                    Buffer { id, words: rng.random_range(1..400), life }
                })
                .collect();
            let mut blocks = vec![7];
            let places = pack(buffers.clone(), limit, &mut blocks);
            assert_eq!((places.len(), blocks[0]), (buffers.len(), 7));
            for &(a, block, offset) in &places {
                let a = &buffers[a];
                assert!(block > 0 && offset + a.words <= blocks[block]);
                assert!(offset == 0 || offset + a.words <= limit);
                for &(b, _, other) in places.iter().filter(|it| it.0 != a.id && it.1 == block) {
                    let b = &buffers[b];
                    let apart_in_time = a.life.end <= b.life.start || b.life.end <= a.life.start;
                    let apart_in_memory = offset + a.words <= other || other + b.words <= offset;
                    assert!(apart_in_time || apart_in_memory, "{a:?} overlaps {b:?}");
                }
            }
        }
    }

    #[test]
    fn a_chain_of_ops_needs_two_buffers() {
        let chain = (0..10).map(|id| Buffer { id, words: 64, life: id..id + 2 }).collect();
        let mut blocks = Vec::new();
        pack(chain, usize::MAX, &mut blocks);
        assert_eq!(blocks, [128]);
    }
}
