//! A plan as ready-made bind groups. Command buffers cannot be reused, so each run encodes one.

use std::any::Any;
use std::num::NonZeroU64;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use wgpu::BufferUsages as Usages;

use super::clock::Clock;
use super::context::{Context, failure};
use super::memory::{Memory, Pending, Readback, bytes};
use super::shader::{COUNTS_BINDING, Kernel, PARAMETERS_BINDING};
use crate::Result;
use crate::compute::backend::gpu::{Argument, Buffer, Family, Launch, Schedule, Target, Transfer};
use crate::compute::backend::{Executable, Storage};
use crate::compute::plan::{ALIGNMENT, POISON, Place, Plan};
use crate::compute::tape::{FINISHED_RUN_NUMBER, RUN_NUMBER};
use crate::compute::{Precision, Traffic};

/// The room for one dispatch's scalars: the alignment that any adapter accepts for a binding.
const PARAMETER_WORDS: usize = ALIGNMENT;
/// `ABSENT` in the shaders: less than any tensor, and not changed by a driver that rounds to 16 bytes.
const ABSENT_WORDS: usize = 4;
/// On Metal a pass takes two command buffers, and 4,096 that are not yet submitted lose the device.
const PASSES_PER_SUBMISSION: usize = 512;

static RUN_NUMBER_SHADER: Family = Family {
    name: "run_number",
    #[cfg(feature = "cuda")]
    ptx: "",
    wgsl: include_str!("../../../../shaders/run_number.wgsl"),
};

pub(super) struct Program {
    context: Arc<Context>,
    plan: Arc<Plan>,
    /// Block 0. The bind groups keep the others alive.
    exchange: wgpu::Buffer,
    /// The last one returns the run's number.
    dispatches: Vec<Dispatch>,
    op_ends: Vec<usize>,
    up: Transfer,
    /// A ring, so that runs can be queued while earlier ones are under way.
    stagings: Vec<Staging>,
    /// The staging of the last run.
    last_index: usize,
    /// The staging of the run that was last waited for.
    readable_index: usize,
}

/// Where one run's outputs arrive.
struct Staging {
    down: Transfer,
    readback: Readback,
    pending: Option<Pending>,
    /// A driver may drop work that it finds too slow and report nothing, and Metal would still do the
    /// copies around it. So this number goes through the last dispatch, to show that the run ended.
    run_number: u32,
    download: Vec<u32>,
}

struct Dispatch {
    kernel: Arc<Kernel>,
    bindings: wgpu::BindGroup,
    groups: u32,
}

/// What a program's dispatches can be bound to.
struct Resources<'a> {
    context: &'a Context,
    plan: &'a Plan,
    blocks: Vec<Memory>,
    parameters: wgpu::Buffer,
    /// Bound in place of an optional tensor that is left out.
    absent: wgpu::Buffer,
}

impl Program {
    pub fn new(context: &Arc<Context>, plan: &Arc<Plan>, target: Target) -> Result<Self> {
        let Schedule { mut launches, blocks, mut op_ends, .. } = Schedule::new(plan, target)?;
        launches.push(return_number());
        // In a timed run it shares the last op's pass, and so its fate.
        if let Some(end) = op_ends.last_mut() {
            *end = launches.len();
        }
        let mut parameters = vec![0; launches.len() * PARAMETER_WORDS];
        let resources = Resources {
            context,
            plan,
            blocks: blocks.iter().map(|&it| Memory::new(context, it)).collect::<Result<_>>()?,
            parameters: context.buffer(parameters.len(), Usages::UNIFORM | Usages::COPY_DST)?,
            absent: context.buffer(ABSENT_WORDS, Usages::STORAGE)?,
        };
        if plan.options.poison_memory {
            for (block, &words) in resources.blocks.iter().zip(&blocks) {
                block.write(&vec![POISON; words])?;
            }
        }
        resources.blocks[0].write(&plan.constants)?;
        let exchange = resources.blocks[0].buffer.clone();
        let dispatches = context.guarded("prepare a program", || {
            let dispatches =
                (launches.iter().zip(parameters.chunks_mut(PARAMETER_WORDS)).enumerate())
                    .map(|(index, (launch, scalars))| resources.bind(launch, index, scalars))
                    .collect();
            context.write_buffer(&resources.parameters, 0, &parameters);
            dispatches
        })?;
        let create_staging = |_| {
            Ok(Staging {
                down: Transfer::download(plan),
                readback: Readback::new(context, plan.download.len())?,
                pending: None,
                run_number: 0,
                download: vec![0; plan.download.len()],
            })
        };
        Ok(Self {
            context: Arc::clone(context),
            plan: Arc::clone(plan),
            exchange,
            dispatches,
            op_ends,
            up: Transfer::upload(plan),
            stagings: (0..plan.gpu_queue_depth()).map(create_staging).collect::<Result<_>>()?,
            last_index: 0,
            readable_index: 0,
        })
    }

    fn start(&mut self, upload: &[u32], clock: Option<&Clock>) -> Result<()> {
        let index = (self.last_index + 1) % self.stagings.len();
        self.stagings[index].receive(&self.context)?;
        self.up.update(upload, |_| false);
        self.stagings[index].down.update(upload, |_| false);
        let submit = || self.submit(upload, &self.stagings[index], clock);
        self.stagings[index].pending = Some(self.context.guarded("start a run", submit)?);
        self.stagings[index].run_number = upload[self.plan.upload_counts_offset() + RUN_NUMBER];
        self.last_index = index;
        Ok(())
    }

    fn submit(&self, upload: &[u32], staging: &Staging, clock: Option<&Clock>) -> Result<Pending> {
        let Self { context, plan, exchange, .. } = self;
        for (offset, words) in self.up.slices(upload) {
            context.write_buffer(exchange, plan.upload.start + offset, words);
        }
        let new_encoder = || context.device.create_command_encoder(&Default::default());
        let mut encoder = new_encoder();
        if let Some(clock) = clock {
            let starts = [0].iter().chain(&self.op_ends);
            for (op, (&start, &end)) in starts.zip(&self.op_ends).enumerate() {
                if op > 0 && op.is_multiple_of(PASSES_PER_SUBMISSION) {
                    context
                        .submit(Some(std::mem::replace(&mut encoder, new_encoder()).finish()))?;
                }
                encode(&mut encoder, &self.dispatches[start..end], Some(clock.around(op)));
            }
        } else {
            encode(&mut encoder, &self.dispatches, None);
        }
        for span in staging.down.spans() {
            let (from, to) = (bytes(plan.download.start + span.start), bytes(span.start));
            encoder.copy_buffer_to_buffer(
                exchange,
                from,
                &staging.readback.0,
                to,
                bytes(span.len()),
            );
        }
        staging.readback.after(context, encoder)
    }
}

impl Staging {
    /// Waits for its run, if one is under way, and copies the outputs to `download`.
    fn receive(&mut self, context: &Context) -> Result<()> {
        const ACTION: &str = "finish a run";
        let Some(pending) = self.pending.take() else { return Ok(()) };
        let spans = self.down.spans().iter().cloned();
        let receive = || self.readback.receive(context, pending, spans, &mut self.download);
        context.guarded(ACTION, receive)?;
        if self.download[FINISHED_RUN_NUMBER] != self.run_number {
            return Err(failure(ACTION, "the driver dropped it; try a smaller batch"));
        }
        Ok(())
    }
}

fn return_number() -> Launch {
    Launch {
        family: &RUN_NUMBER_SHADER,
        kernel: "return_number",
        groups: 1,
        threads: 1,
        shared_bytes: 0,
        writes: Vec::new(),
        counted: Vec::new(),
        precision: Precision::F32,
        arguments: vec![
            ("run_number", Argument::Count(RUN_NUMBER)),
            ("finished_run_number", Argument::Count(FINISHED_RUN_NUMBER)),
        ],
    }
}

/// wgpu puts a barrier between dispatches that share a writable buffer, and all share the counts.
fn encode(
    encoder: &mut wgpu::CommandEncoder,
    dispatches: &[Dispatch],
    timestamp_writes: Option<wgpu::ComputePassTimestampWrites<'_>>,
) {
    let mut pass =
        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
    for Dispatch { kernel, bindings, groups } in dispatches {
        pass.set_pipeline(&kernel.pipeline);
        pass.set_bind_group(0, bindings, &[]);
        pass.dispatch_workgroups(*groups, 1, 1);
        Traffic::record(|totals| {
            totals.kernels += 1;
            totals.critical_path += 1;
        });
    }
}

impl Resources<'_> {
    /// Binds the launch numbered `index`, and fills in its `scalars`.
    fn bind(&self, launch: &Launch, index: usize, scalars: &mut [u32]) -> Result<Dispatch> {
        let shaders = &self.context.shaders;
        let (kernel, places) =
            shaders.lock().unwrap_or_else(PoisonError::into_inner).kernel(self.context, launch)?;
        let counts = &self.plan.counts;
        let mut entries = vec![
            entry(COUNTS_BINDING, &self.blocks[0].buffer, counts.start, counts.len()),
            entry(PARAMETERS_BINDING, &self.parameters, index * PARAMETER_WORDS, PARAMETER_WORDS),
        ];
        for (&(_, argument), &place) in launch.arguments.iter().zip(&places) {
            match argument {
                Argument::Buffer(None) => entries.push(entry(place, &self.absent, 0, ABSENT_WORDS)),
                Argument::Buffer(Some(buffer)) => entries.push(self.tensor(place, buffer)?),
                Argument::Count(slot) => scalars[place as usize] = slot as u32,
                Argument::U32(value) => scalars[place as usize] = value,
                Argument::F32(value) => scalars[place as usize] = value.to_bits(),
            }
        }
        let bindings = self.context.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some(launch.kernel),
            layout: &kernel.layout,
            entries: &entries,
        });
        Ok(Dispatch { kernel, bindings, groups: launch.groups })
    }

    fn tensor(
        &self,
        binding: u32,
        Buffer { place, start, words }: Buffer,
    ) -> Result<wgpu::BindGroupEntry<'_>> {
        let limit = self.context.limits.max_storage_buffer_binding_size;
        if bytes(words) > limit {
            let action = format!("use a tensor of {} bytes", bytes(words));
            return Err(failure(&action, format_args!("the adapter binds at most {limit}")));
        }
        let (memory, offset) = match place {
            Place::Block { block, offset } => (&self.blocks[block], offset),
            Place::Stored(index) => {
                let memory = (&*self.plan.storages[index] as &dyn Any).downcast_ref::<Memory>();
                (memory.expect("a program's weights are on its device"), 0)
            }
        };
        Ok(entry(binding, &memory.buffer, offset + start, words))
    }
}

fn entry(
    binding: u32,
    buffer: &wgpu::Buffer,
    start: usize,
    words: usize,
) -> wgpu::BindGroupEntry<'_> {
    let range =
        wgpu::BufferBinding { buffer, offset: bytes(start), size: NonZeroU64::new(bytes(words)) };
    wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(range) }
}

impl Executable for Program {
    fn launch(&mut self, upload: &[u32]) -> Result<()> {
        self.start(upload, None)
    }

    fn time_ops(&mut self, upload: &[u32]) -> Result<Vec<Duration>> {
        let clock = Clock::new(&self.context, self.op_ends.len())?;
        // With no op there would be no pass to return the run's number.
        self.start(upload, (!self.op_ends.is_empty()).then_some(&clock))?;
        self.wait()?;
        clock.read()
    }

    fn wait(&mut self) -> Result<()> {
        (0..self.stagings.len())
            .rev()
            .try_for_each(|later_count| self.wait_for_earlier(later_count))
    }

    fn queue_depth(&self) -> usize {
        self.stagings.len()
    }

    fn wait_for_earlier(&mut self, later_count: usize) -> Result<()> {
        let depth = self.stagings.len();
        self.readable_index = (self.last_index + depth - later_count) % depth;
        self.stagings[self.readable_index].receive(&self.context)
    }

    fn download(&self) -> &[u32] {
        &self.stagings[self.readable_index].download
    }
}

#[cfg(test)]
mod tests {
    use super::super::Wgpu;
    use super::*;
    use crate::compute::{Device, Recorder, Weights};

    #[test(wgpu)]
    fn a_run_whose_copies_outlive_its_dispatches_is_an_error(backend: Wgpu) {
        let weights = Weights::new(&Device::new(Arc::new(backend.clone())));
        let r = Recorder::new(&weights);
        let _ = r.output(r.tanh(r.fill(r.fixed_rows(1), 1, 1.0)));
        let mut compiled = r.compile().unwrap();
        compiled.run(&weights).unwrap();

        let mut program = Program::new(&backend.context, &compiled.plan, backend.target()).unwrap();
        let mut outcomes = |groups| {
            program.dispatches.iter_mut().for_each(|it| it.groups = groups);
            let plain = program.launch(&compiled.upload).and_then(|()| program.wait());
            [plain, program.time_ops(&compiled.upload).map(drop)]
        };
        assert!(outcomes(1).iter().all(Result::is_ok));
        for outcome in outcomes(0) {
            assert!(outcome.unwrap_err().to_string().contains("the driver dropped it"));
        }
    }
}
