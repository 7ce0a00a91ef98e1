//! A run on CUDA: the live inputs go up, one graph runs every kernel, and the outputs come down.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys;

use super::cublas::{Cublas, LazyCublas};
use super::driver::{Context, check};
use super::event::Event;
use super::memory::{Blocks, Pinned};
use super::route::{Builder, Route};
use crate::Result;
use crate::compute::Traffic;
use crate::compute::backend::Executable;
use crate::compute::backend::gpu::{Schedule, Target, Transfer, WORD};
use crate::compute::plan::Plan;

/// A caller's device memory, which a run copies an input from or an output to.
pub(crate) struct Attachment {
    /// Of block 0.
    pub words: Range<usize>,
    pub address: u64,
}

pub(super) struct Program {
    context: Arc<Context>,
    schedule: Schedule,
    whole: Route,
    /// Only if some product may be large.
    with_cublas: Option<(Route, Arc<Cublas>)>,
    blocks: Blocks,
    /// A ring, so that runs can be staged and queued while earlier ones are under way.
    stagings: Vec<Staging>,
    /// The staging of the last run.
    last_index: usize,
    /// The staging of the run that was last waited for.
    readable_index: usize,
    up: Transfer,
    down: Transfer,
}

struct Staging {
    upload: Pinned,
    download: Pinned,
    /// Marks the end of its run, so that a wait is not for other programs launched since.
    finished: Event,
    running: bool,
}

impl Program {
    pub fn new(
        context: &Arc<Context>,
        cublas: &LazyCublas,
        plan: &Arc<Plan>,
        target: Target,
    ) -> Result<Self> {
        let current = &context.enter()?;
        let schedule = Schedule::new(plan, target)?;
        let blocks = Blocks::new(context, plan, &schedule.blocks)?;
        let builder = Builder { context, schedule: &schedule, blocks: &blocks, current };
        let candidates = builder.candidates();
        let cublas = if candidates.is_empty() { None } else { cublas.get(context, current) };
        let cut = cublas.is_some().then(|| builder.route(&candidates, &[])).transpose()?;
        let staging = |_| -> Result<Staging> {
            let upload = Pinned::new(context, plan.upload.len(), current)?;
            let download = Pinned::new(context, plan.download.len(), current)?;
            let finished = Event::new(context, false, current)?;
            Ok(Staging { upload, download, finished, running: false })
        };
        Ok(Self {
            context: Arc::clone(context),
            whole: builder.route(&[], &[])?,
            with_cublas: cut.zip(cublas),
            schedule,
            blocks,
            stagings: (0..plan.gpu_queue_depth()).map(staging).collect::<Result<_>>()?,
            last_index: 0,
            readable_index: 0,
            up: Transfer::upload(plan),
            down: Transfer::download(plan),
        })
    }

    /// The route through cuBLAS, if these rows call for it.
    fn cut_route(&self, upload: &[u32]) -> Option<&Route> {
        let (route, _) = self.with_cublas.as_ref()?;
        route.has_large_product(&self.blocks.plan, upload).then_some(route)
    }

    /// Queues a run, by `route` if there is one.
    ///
    /// # Safety
    /// That route and the attachments' memory live until the run has finished.
    unsafe fn start(
        &mut self,
        upload: &[u32],
        attachments: &[Attachment],
        route: Option<&Route>,
    ) -> Result<()> {
        let staging_index = (self.last_index + 1) % self.stagings.len();
        self.wait_for(staging_index)?;
        let current = &self.context.watch(self.context.enter())?;

        let (plan, staging) = (&self.blocks.plan, &mut self.stagings[staging_index]);
        for (transfer, within) in [(&mut self.up, &plan.upload), (&mut self.down, &plan.download)] {
            let starts = || attachments.iter().map(|it| it.words.start);
            transfer.update(upload, |start| starts().any(|it| it == within.start + start));
        }
        // SAFETY: the last run that used it has finished.
        let staged = unsafe { staging.upload.words_mut() };
        for (offset, words) in self.up.slices(upload) {
            staged[offset..][..words.len()].copy_from_slice(words);
        }

        if self.context.card.is_dry_run() {
            // No copy will bring the live row counts back, and outputs are read by them.
            let counts = &upload[plan.upload_counts_offset()..];
            // SAFETY: as above.
            unsafe { staging.download.words_mut()[..counts.len()].copy_from_slice(counts) };
        }

        // SAFETY: `drop` waits before it frees our own memory, and the caller vouches for the rest.
        let queued = unsafe {
            let route = route.or_else(|| self.cut_route(upload)).unwrap_or(&self.whole);
            let cublas = self.with_cublas.as_ref().map(|(_, cublas)| &**cublas);
            (self.copy_in(upload, &self.stagings[staging_index].upload, attachments))
                .and_then(|()| route.start((cublas, &self.blocks), upload, current))
                .and_then(|()| self.copy_out(&self.stagings[staging_index].download, attachments))
                .and_then(|()| self.stagings[staging_index].finished.record(current))
        };
        // Without its event, nothing else would wait for what was queued.
        self.context.watch(queued.inspect_err(|_| drop(self.context.synchronize(current))))?;
        self.last_index = staging_index;
        self.stagings[staging_index].running = true;
        Ok(())
    }

    /// # Safety
    /// As for [`Self::start`].
    unsafe fn copy_in(
        &self,
        upload_words: &[u32],
        staged: &Pinned,
        attachments: &[Attachment],
    ) -> Result<()> {
        let (upload, stream) = (&self.blocks.plan.upload, self.context.stream);
        for (offset, words) in self.up.slices(upload_words) {
            let to = self.blocks.exchange(upload.start + offset);
            let bytes = size_of_val(words);
            // SAFETY: a span lies within the upload.
            let status =
                unsafe { sys::cuMemcpyHtoDAsync_v2(to, staged.pointer(offset), bytes, stream) };
            check(status, "copy the inputs")?;
            Traffic::record_copy_to_device(bytes);
        }
        // These come last, since a span may have bridged them.
        for Attachment { words, address } in attached_within(attachments, upload) {
            let (to, bytes) = (self.blocks.exchange(words.start), words.len() * WORD);
            // SAFETY: the words lie within an input.
            let status = unsafe { sys::cuMemcpyDtoDAsync_v2(to, *address, bytes, stream) };
            check(status, "copy an input")?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::start`].
    unsafe fn copy_out(&self, staged: &Pinned, attachments: &[Attachment]) -> Result<()> {
        let (download, stream) = (&self.blocks.plan.download, self.context.stream);
        for Attachment { words, address } in attached_within(attachments, download) {
            let (from, bytes) = (self.blocks.exchange(words.start), words.len() * WORD);
            // SAFETY: the words lie within an output.
            let status = unsafe { sys::cuMemcpyDtoDAsync_v2(*address, from, bytes, stream) };
            check(status, "copy an output")?;
        }
        for span in self.down.spans() {
            let from = self.blocks.exchange(download.start + span.start);
            let to = staged.pointer(span.start);
            // SAFETY: a span lies within the download, which the host reads only after a wait.
            let status = unsafe { sys::cuMemcpyDtoHAsync_v2(to, from, span.len() * WORD, stream) };
            check(status, "copy the outputs")?;
            Traffic::record(|totals| totals.bytes_to_host += (span.len() * WORD) as u64);
        }
        Ok(())
    }

    fn wait_for(&mut self, staging_index: usize) -> Result<()> {
        let (context, staging) = (&self.context, &mut self.stagings[staging_index]);
        if staging.running {
            context.watch(context.enter().and_then(|current| staging.finished.wait(&current)))?;
            staging.running = false;
            Traffic::record(|totals| totals.waits += 1);
        }
        Ok(())
    }
}

fn attached_within<'a>(
    attachments: &'a [Attachment],
    within: &'a Range<usize>,
) -> impl Iterator<Item = &'a Attachment> {
    attachments.iter().filter(|it| within.contains(&it.words.start) && !it.words.is_empty())
}

impl Executable for Program {
    fn launch(&mut self, upload: &[u32]) -> Result<()> {
        // SAFETY: nothing is borrowed.
        unsafe { self.start(upload, &[], None) }
    }

    unsafe fn launch_attached(&mut self, upload: &[u32], attachments: &[Attachment]) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.start(upload, attachments, None) }
    }

    fn wait(&mut self) -> Result<()> {
        self.wait_for_earlier(0)?;
        // The stream keeps runs in order.
        self.stagings.iter_mut().for_each(|staging| staging.running = false);
        Ok(())
    }

    fn queue_depth(&self) -> usize {
        self.stagings.len()
    }

    fn wait_for_earlier(&mut self, later_count: usize) -> Result<()> {
        let depth = self.stagings.len();
        self.readable_index = (self.last_index + depth - later_count) % depth;
        self.wait_for(self.readable_index)
    }

    /// The clocks are nodes of the graph, so the times hold no wait for the host, except around cuBLAS.
    fn time_ops(&mut self, upload: &[u32]) -> Result<Vec<Duration>> {
        let Self { context, schedule, blocks, .. } = &*self;
        let current = &context.enter()?;
        let clocks = (0..=schedule.op_ends.len()).map(|_| Event::new(context, true, current));
        let clocks = clocks.collect::<Result<Vec<_>>>()?;
        let builder = Builder { context, schedule, blocks, current };
        let products = self.cut_route(upload).map(|_| builder.candidates()).unwrap_or_default();
        let route = builder.route(&products, &clocks)?;
        // SAFETY: this waits for the run, and a wait fails only if the card has stopped.
        unsafe { self.start(upload, &[], Some(&route)) }?;
        self.wait()?;
        clocks.windows(2).map(|pair| pair[1].since(&pair[0], current)).collect()
    }

    fn download(&self) -> &[u32] {
        let staging = &self.stagings[self.readable_index];
        assert!(!staging.running, "outputs are read only after a wait");
        // SAFETY: its run is over, and starting one needs `&mut self`.
        unsafe { staging.download.words() }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // A failure means that the card has stopped, and no longer uses the memory either.
        let _ = self.wait();
    }
}
