//! What a kernel sees of a run: its tensors, and ways to share its work between threads.
//!
//! The planner keeps what an op writes apart from all else that it touches. So the views that a
//! frame lends are sound as long as a kernel asks once for each output, reads only its own operands,
//! and keeps no view past its end.

use std::ops::Range;

use bytemuck::Pod;
use pulp::Simd;

use super::Scratch;
use super::forms::{Form, Forms};
use super::matrix::{Output, Table};
use super::memory::Memory;
use super::product::{panel_cols, share_columns};
use super::simd::vectorized;
use crate::Result;
use crate::compute::backend::threads::Threads;
use crate::compute::plan::{ALIGNMENT, POISON, Place, Plan};
use crate::compute::{Rows, Tensor};

/// Work is counted in the multiply-adds that a matrix product would do in its time. This is the
/// work of reading, changing and writing one value.
pub(super) const TOUCH: usize = 4;
/// The work of one exponential or division.
pub(super) const EXP: usize = 16;

/// From this many rows on, a batch is divided among threads by rows in every op.
pub(super) const MANY_ROWS: usize = 192;

/// The memory of one program.
pub(super) struct Workspace {
    blocks: Vec<Memory>,
    pub forms: Forms,
    shared_scratch: Memory,
    task_scratch: Memory,
    scratch: Scratch,
}

impl Workspace {
    pub fn new(plan: &Plan, forms: Forms, threads: usize, mut scratch: Scratch) -> Result<Self> {
        scratch.task = scratch.task.next_multiple_of(ALIGNMENT);
        let mut workspace = Self {
            blocks: plan
                .blocks
                .iter()
                .map(|&words| Memory::zeroed(words))
                .collect::<Result<_>>()?,
            forms,
            shared_scratch: Memory::zeroed(scratch.shared)?,
            task_scratch: Memory::zeroed(scratch.task.saturating_mul(threads))?,
            scratch,
        };
        if plan.options.poison_memory {
            let scratch = [&mut workspace.shared_scratch, &mut workspace.task_scratch];
            for memory in workspace.blocks.iter_mut().chain(scratch) {
                memory.words_mut().fill(POISON);
            }
        }
        workspace.blocks[0].words_mut()[..plan.constants.len()].copy_from_slice(&plan.constants);
        Ok(workspace)
    }

    /// Block 0.
    pub fn exchange(&self) -> &[u32] {
        self.blocks[0].words()
    }

    /// Starts a run. Only the counts are copied from `upload`: inputs are read where they lie.
    pub fn frame<'a, S>(
        &'a mut self,
        simd: S,
        threads: &'a Threads,
        plan: &'a Plan,
        upload: &'a [u32],
    ) -> Frame<'a, S> {
        let (inputs, counts) = upload.split_at(plan.upload_counts_offset());
        self.blocks[0].words_mut()[plan.counts.start..][..counts.len()].copy_from_slice(counts);
        Frame { simd, threads, plan, workspace: self, inputs }
    }
}

pub(super) struct Frame<'a, S> {
    pub simd: S,
    threads: &'a Threads,
    plan: &'a Plan,
    workspace: &'a Workspace,
    inputs: &'a [u32],
}

impl<S: Simd> Frame<'_, S> {
    fn count(&self, slot: usize) -> *mut u32 {
        assert!(slot < self.plan.counts.len());
        self.workspace.blocks[0].start().wrapping_add(self.plan.counts.start + slot)
    }

    pub fn live(&self, rows: Rows) -> usize {
        // SAFETY: the count is in block 0, and changes only while no task runs.
        (unsafe { *self.count(rows.slot) } as usize).min(rows.capacity)
    }

    /// Sets a count that is made on the device. Not for use within a task.
    pub fn set_count(&self, slot: usize, value: u32) {
        // SAFETY: the count is in block 0, and no other thread is at work.
        unsafe { *self.count(slot) = value }
    }

    pub fn has_overflowed(&self) -> bool {
        // SAFETY: as in `live`.
        unsafe { *self.count(self.plan.overflow_slots()[0]) != 0 }
    }

    pub fn report_overflow(&self, needed: u64, rows: Rows) {
        if !self.has_overflowed() {
            let [needed_slot, capacity_slot] = self.plan.overflow_slots();
            self.set_count(needed_slot, needed.try_into().unwrap_or(u32::MAX));
            self.set_count(capacity_slot, rows.capacity as u32);
        }
    }

    fn start(&self, tensor: Tensor) -> *mut u32 {
        match self.plan.place(tensor) {
            Place::Stored(index) => self.workspace.forms.stored[index].memory.start(),
            Place::Block { block: 0, offset } if self.plan.upload.contains(&offset) => {
                self.inputs[offset - self.plan.upload.start..].as_ptr().cast_mut()
            }
            Place::Block { block, offset } => {
                self.workspace.blocks[block].start().wrapping_add(offset)
            }
        }
    }

    /// The live rows of an operand, as `f32` or `u32`.
    pub fn table<T: Pod>(&self, tensor: Tensor) -> Table<'_, T> {
        let (rows, cols) = (self.live(tensor.rows), tensor.cols);
        // SAFETY: the place has room for the capacity, and the op writes nothing that overlaps it.
        let words = unsafe { std::slice::from_raw_parts(self.start(tensor), rows * cols) };
        Table { values: bytemuck::cast_slice(words), rows, cols }
    }

    /// Another form of an operand, if it is a weight that has one.
    pub fn form(&self, tensor: Tensor, form: Form) -> Option<&[f32]> {
        let Place::Stored(index) = self.plan.place(tensor) else { return None };
        self.workspace.forms.get(index, form, tensor.cols)
    }

    pub fn values(&self, tensor: Tensor) -> &[f32] {
        self.table(tensor).values
    }

    pub fn ids(&self, tensor: Tensor) -> &[u32] {
        self.table(tensor).values
    }

    /// The offsets of the live segments.
    pub fn offsets(&self, offsets: Tensor, count: Rows) -> &[u32] {
        &self.ids(offsets)[..=self.live(count)]
    }

    /// The live rows of a tensor that the op writes.
    pub fn output(&self, tensor: Tensor) -> Output<'_> {
        let (rows, cols) = (self.live(tensor.rows), tensor.cols);
        // SAFETY: the place has room for the capacity, and is apart from the op's other operands.
        // It is no input, and a weight is written only by a step, which has the weights to itself.
        let values =
            unsafe { std::slice::from_raw_parts_mut(self.start(tensor).cast(), rows * cols) };
        Output::new(values, rows, cols)
    }

    /// Room for a matrix that lasts until the end of the op. See [`Scratch::shared`].
    pub fn shared_scratch(&self, rows: usize, cols: usize) -> Output<'_> {
        let Workspace { shared_scratch, scratch, .. } = self.workspace;
        // SAFETY: the memory has this size, and ops run one at a time.
        let values = unsafe {
            std::slice::from_raw_parts_mut(shared_scratch.start().cast(), scratch.shared)
        };
        Output::new(values, rows, cols)
    }

    /// The number of tasks that this much work deserves.
    pub fn tasks_for(&self, work: usize) -> usize {
        (work / self.threads.grain).clamp(1, self.threads.free())
    }

    /// Runs tasks, at most one for each thread, each with its number and its scratch memory.
    ///
    /// Here and below, mark the closure `#[inline(always)]`, or it is compiled without SIMD.
    pub fn run(&self, tasks: usize, task: impl Fn(usize, &mut [f32]) + Sync) {
        assert!(tasks <= self.threads.count());
        let Workspace { task_scratch, scratch: Scratch { task: words, .. }, .. } = self.workspace;
        self.threads.run(tasks, &|index| {
            let start = task_scratch.start().wrapping_add(index * words);
            // SAFETY: each task has its own stretch of the memory.
            let scratch = unsafe { std::slice::from_raw_parts_mut(start.cast(), *words) };
            vectorized(
                self.simd,
                #[inline(always)]
                || task(index, scratch),
            );
        });
    }

    /// Shares out the rows of `outs`, which all have as many. A task gets a range of rows, the
    /// outputs' values in that range (none for an absent output), and its scratch memory.
    pub fn split_rows<const N: usize>(
        &self,
        outs: [Option<Tensor>; N],
        work_per_row: usize,
        task: impl Fn(Range<usize>, [&mut [f32]; N], &mut [f32]) + Sync,
    ) {
        let rows = outs.iter().flatten().next().map_or(0, |out| self.live(out.rows));
        // The products on either side share so many wide rows out, and those should stay where they are.
        let is_shared = rows >= MANY_ROWS && outs.iter().flatten().any(|out| out.cols >= 32);
        let tasks = self.tasks_for(rows * work_per_row * if is_shared { 16 } else { 1 }).min(rows);
        let outs = outs.map(|out| out.map(|out| self.output(out)));
        self.run(
            tasks,
            #[inline(always)]
            |index, scratch| {
                let rows = share(rows, index, tasks);
                let parts = outs.each_ref().map(|out| match out {
                    // SAFETY: the tasks' shares do not overlap.
                    Some(out) => unsafe { out.claim_rows(rows.clone()) },
                    None => &mut [],
                });
                task(rows, parts, scratch);
            },
        );
    }

    /// Shares out the columns of a wide matrix as a product does, so that each thread meets the values
    /// that it wrote or will read.
    pub fn split_columns(&self, cols: usize, work: usize, task: impl Fn(Range<usize>) + Sync) {
        let tasks = self.tasks_for(work).min(cols.div_ceil(panel_cols::<S>()));
        self.run(
            tasks,
            #[inline(always)]
            |index, _| task(share_columns::<S>(cols, index, tasks)),
        );
    }

    /// Calls `write` with the number and the values of each row of `out`.
    pub fn each_row(
        &self,
        out: Tensor,
        work_per_row: usize,
        write: impl Fn(usize, &mut [f32]) + Sync,
    ) {
        self.split_rows(
            [Some(out)],
            work_per_row,
            #[inline(always)]
            |rows, [values], _| {
                for (row, values) in rows.zip(values.chunks_exact_mut(out.cols)) {
                    write(row, values);
                }
            },
        );
    }

    /// Calls `visit` once for each segment, with its number, its items and scratch memory.
    pub fn each_segment(
        &self,
        offsets: &[u32],
        work_per_item: usize,
        visit: impl Fn(usize, Range<usize>, &mut [f32]) + Sync,
    ) {
        let count = offsets.len() - 1;
        let tasks = self.tasks_for((offsets[count] as usize + count) * work_per_item).min(count);
        self.run(
            tasks,
            #[inline(always)]
            |index, scratch| {
                for segment in share_segments(offsets, index, tasks) {
                    visit(segment, items_of(offsets, segment), scratch);
                }
            },
        );
    }
}

/// One of `parts` nearly equal parts of `0..len`.
#[inline(always)]
pub(super) fn share(len: usize, part: usize, parts: usize) -> Range<usize> {
    len * part / parts..len * (part + 1) / parts
}

/// One of `parts` runs of segments that have nearly equal numbers of items.
pub(super) fn share_segments(offsets: &[u32], part: usize, parts: usize) -> Range<usize> {
    let count = offsets.len() - 1;
    let items = share(offsets[count] as usize, part, parts);
    let first_from = |item: usize| offsets[..count].partition_point(|&at| (at as usize) < item);
    first_from(items.start)..if part + 1 == parts { count } else { first_from(items.end) }
}

#[inline(always)]
pub(super) fn items_of(offsets: &[u32], segment: usize) -> Range<usize> {
    offsets[segment] as usize..offsets[segment + 1] as usize
}
