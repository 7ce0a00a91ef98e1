//! Buffers on the device, and reading them back.

use std::ops::Range;
use std::sync::{Arc, mpsc};

use wgpu::BufferUsages as Usages;

use super::context::{Context, failure};
use crate::Result;
use crate::compute::Traffic;
use crate::compute::backend::Storage;
use crate::compute::backend::gpu::WORD;
use crate::compute::fork::LeakOnFork;
use crate::compute::plan::padded;

/// The most that one copy stages, since running out of staging memory loses the device.
pub(super) const PIECE_WORDS: usize = (32 << 20) / WORD;

pub(super) fn bytes(words: usize) -> u64 {
    words as u64 * WORD as u64
}

impl Context {
    pub fn buffer(&self, words: usize, usage: Usages) -> Result<wgpu::Buffer> {
        let (size, limit) = (bytes(words), self.limits.max_buffer_size);
        let action = format!("allocate {size} bytes");
        if size > limit {
            return Err(failure(
                &action,
                format_args!("the adapter's buffers hold at most {limit}"),
            ));
        }
        let descriptor =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.guarded(&action, || Ok(self.device.create_buffer(&descriptor)))
    }

    /// Copies `words` to a buffer, from its word `offset` on, ahead of the next submission.
    pub fn write_buffer(&self, buffer: &wgpu::Buffer, offset: usize, words: &[u32]) {
        self.queue.write_buffer(buffer, bytes(offset), bytemuck::cast_slice(words));
        Traffic::record_copy_to_device(size_of_val(words));
    }
}

/// A weight, or a block of a program.
pub(super) struct Memory {
    context: Arc<Context>,
    pub buffer: LeakOnFork<wgpu::Buffer>,
}

impl Memory {
    pub fn new(context: &Arc<Context>, words: usize) -> Result<Self> {
        Self::for_use(context, words, Usages::STORAGE)
    }

    pub fn for_use(context: &Arc<Context>, words: usize, usage: Usages) -> Result<Self> {
        let usage = usage | Usages::COPY_SRC | Usages::COPY_DST;
        Ok(Self {
            context: Arc::clone(context),
            buffer: LeakOnFork::new(context.buffer(padded(words), usage)?),
        })
    }
}

impl Storage for Memory {
    fn read(&self, words: &mut [u32]) -> Result<()> {
        if words.is_empty() {
            return Ok(());
        }
        let context = &*self.context;
        let readback = Readback::new(context, words.len().min(PIECE_WORDS))?;
        words.chunks_mut(PIECE_WORDS).enumerate().try_for_each(|(index, piece)| {
            context.guarded("read a weight", || {
                let (from, size) = (bytes(index * PIECE_WORDS), bytes(piece.len()));
                let mut encoder = context.device.create_command_encoder(&Default::default());
                encoder.copy_buffer_to_buffer(&self.buffer, from, &readback.0, 0, size);
                let pending = readback.after(context, encoder)?;
                readback.receive(context, pending, std::iter::once(0..piece.len()), piece)
            })
        })
    }

    fn write_at(&self, offset: usize, words: &[u32]) -> Result<()> {
        let context = &*self.context;
        words.chunks(PIECE_WORDS).enumerate().try_for_each(|(index, piece)| {
            context.guarded("write a weight", || {
                context.write_buffer(&self.buffer, offset + index * PIECE_WORDS, piece);
                // Waiting frees the staging copy, which would otherwise pile up.
                context.wait_for(context.submit(None)?)
            })
        })
    }
}

/// A buffer that the host can read.
pub(super) struct Readback(pub wgpu::Buffer);

/// Submitted work that ends by filling a [`Readback`].
pub(super) struct Pending {
    submission: wgpu::SubmissionIndex,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Readback {
    pub fn new(context: &Context, words: usize) -> Result<Self> {
        context.buffer(words, Usages::MAP_READ | Usages::COPY_DST).map(Self)
    }

    /// Submits the commands that fill it.
    pub fn after(&self, context: &Context, commands: wgpu::CommandEncoder) -> Result<Pending> {
        let submission = context.submit(Some(commands.finish()))?;
        let (sender, mapped) = mpsc::sync_channel(1);
        self.0.map_async(wgpu::MapMode::Read, .., move |outcome| drop(sender.send(outcome)));
        Ok(Pending { submission, mapped })
    }

    /// Waits, and copies some spans to the same places of `words`.
    pub fn receive(
        &self,
        context: &Context,
        pending: Pending,
        spans: impl Iterator<Item = Range<usize>>,
        words: &mut [u32],
    ) -> Result<()> {
        const ACTION: &str = "read a result";
        context.wait_for(pending.submission)?;
        // Another thread's wait may be the one that runs the callback.
        let outcome = pending.mapped.recv().map_err(|error| failure(ACTION, error))?;
        outcome.map_err(|error| failure(ACTION, error))?;
        let view = self.0.get_mapped_range(..).map_err(|error| failure(ACTION, error))?;
        for span in spans {
            let received = &view[span.start * WORD..span.end * WORD];
            bytemuck::cast_slice_mut(&mut words[span]).copy_from_slice(received);
            Traffic::record(|totals| totals.bytes_to_host += received.len() as u64);
        }
        drop(view);
        self.0.unmap();
        Ok(())
    }
}
