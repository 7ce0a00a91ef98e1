//! A kernel launch as data, and the means to write one down.

use super::{Schedule, Target};
use crate::compute::ops::Op;
use crate::compute::plan::{Place, Plan, UNSHARED_WORDS, padded};
use crate::compute::{Precision, Rows, Tensor};

/// The threads of a block, unless its grid says otherwise.
pub(super) const THREADS: usize = 256;

/// One file of kernels, in each language.
pub(crate) struct Family {
    pub name: &'static str,
    #[cfg(feature = "cuda")]
    pub ptx: &'static str,
    #[cfg(feature = "wgpu")]
    pub wgsl: &'static str,
}

macro_rules! family {
    ($name:literal) => {
        family!($name, include_str!(concat!("../../../../shaders/", $name, ".wgsl")))
    };
    (cuda $name:literal) => {
        family!($name, "")
    };
    ($name:literal, $wgsl:expr) => {
        super::Family {
            name: $name,
            // The driver takes a C string.
            #[cfg(feature = "cuda")]
            ptx: concat!(include_str!(concat!("../../../../kernels/ptx/", $name, ".ptx")), "\0"),
            #[cfg(feature = "wgpu")]
            wgsl: $wgsl,
        }
    };
}
pub(super) use family;

/// One kernel on a grid of one dimension.
pub(crate) struct Launch {
    pub family: &'static Family,
    pub kernel: &'static str,
    /// From 1 to the schedule's `max_groups`.
    pub groups: u32,
    #[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "a shader states its own"))]
    pub threads: u32,
    /// Beyond what the kernel declares.
    pub shared_bytes: u32,
    #[cfg_attr(not(feature = "wgpu"), expect(dead_code, reason = "a kernel's name says it"))]
    pub precision: Precision,
    /// In the order of the CUDA kernel's parameters, by the names of the shader's.
    pub arguments: Vec<(&'static str, Argument)>,
    /// What it may write, of the buffers among its arguments.
    pub writes: Vec<Buffer>,
    /// The counts that it sets.
    pub counted: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Argument {
    /// `None` is a null pointer in CUDA, and a buffer of length `ABSENT` in WGSL.
    Buffer(Option<Buffer>),
    /// A word of the counts: a pointer to it in CUDA, and its index in WGSL.
    Count(usize),
    U32(u32),
    F32(f32),
}

/// The memory of a tensor or a workspace. Blocks are those of the [`Schedule`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Buffer {
    pub place: Place,
    /// The words from `place` to its first.
    pub start: usize,
    /// With its padding.
    pub words: usize,
}

impl Buffer {
    pub fn of(tensor: Tensor, plan: &Plan) -> Self {
        Self { place: plan.place(tensor), start: 0, words: padded(tensor.words()) }
    }
}

/// What can be passed to a kernel.
pub(super) trait Operand {
    fn lower(&self, plan: &Plan) -> Argument;
}

impl Operand for Tensor {
    fn lower(&self, plan: &Plan) -> Argument {
        Argument::Buffer(Some(Buffer::of(*self, plan)))
    }
}

impl Operand for Buffer {
    fn lower(&self, _: &Plan) -> Argument {
        Argument::Buffer(Some(*self))
    }
}

impl<T: Operand> Operand for Option<T> {
    fn lower(&self, plan: &Plan) -> Argument {
        self.as_ref().map_or(Argument::Buffer(None), |buffer| buffer.lower(plan))
    }
}

impl Operand for Argument {
    fn lower(&self, _: &Plan) -> Argument {
        *self
    }
}

impl Operand for Rows {
    fn lower(&self, _: &Plan) -> Argument {
        Argument::Count(self.slot)
    }
}

impl Operand for usize {
    fn lower(&self, _: &Plan) -> Argument {
        Argument::U32(u32::try_from(*self).unwrap_or(u32::MAX))
    }
}

impl Operand for bool {
    fn lower(&self, _: &Plan) -> Argument {
        Argument::U32((*self).into())
    }
}

impl Operand for f32 {
    fn lower(&self, _: &Plan) -> Argument {
        Argument::F32(*self)
    }
}

/// Names a kernel's arguments: `arguments![x = op.x, cols]`, where `cols` is `cols = cols`.
macro_rules! arguments {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($($name:ident $(= $value:expr)?),* $(,)?) => {
        [$((stringify!($name), &arguments!(@value $name $($value)?) as &dyn super::Operand)),*]
    };
}
pub(super) use arguments;

/// The blocks that a kernel could use if its rows were full.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub groups: usize,
    pub threads: usize,
}

impl Grid {
    /// A block for each job.
    pub fn blocks(jobs: usize) -> Self {
        Self { groups: jobs, threads: THREADS }
    }

    /// A team of `lanes` threads for each job.
    pub fn teams(jobs: usize, lanes: usize) -> Self {
        Self::threads(jobs * lanes)
    }

    /// A thread for each item.
    pub fn threads(items: usize) -> Self {
        Self::blocks(items.div_ceil(THREADS))
    }
}

/// A schedule in the making.
pub(super) struct Lowering<'a> {
    pub plan: &'a Plan,
    pub schedule: Schedule,
    pub target: Target,
    /// That of the launches to come, until the op ends.
    pub precision: Precision,
    /// The results and workspaces of the current op.
    pub writes: Vec<Buffer>,
    /// The blocks that ops take in turns, and how many of them the current op has.
    shared_workspaces: Vec<usize>,
    shared_in_use: usize,
    /// The block of the workspaces that nothing else uses.
    own_workspaces: Option<usize>,
}

impl<'a> Lowering<'a> {
    pub fn new(plan: &'a Plan, target: Target) -> Self {
        let schedule = Schedule { blocks: plan.blocks.clone(), ..Schedule::default() };
        Self {
            plan,
            schedule,
            target,
            precision: Precision::F32,
            writes: Vec::new(),
            shared_workspaces: Vec::new(),
            shared_in_use: 0,
            own_workspaces: None,
        }
    }

    pub fn launch(
        &mut self,
        family: &'static Family,
        kernel: &'static str,
        grid: Grid,
        arguments: &[(&'static str, &dyn Operand)],
    ) {
        let launch = self.describe(family, kernel, grid, arguments);
        self.schedule.launches.push(launch);
    }

    /// A launch, without scheduling it.
    pub fn describe(
        &self,
        family: &'static Family,
        kernel: &'static str,
        grid: Grid,
        arguments: &[(&'static str, &dyn Operand)],
    ) -> Launch {
        Launch {
            family,
            kernel,
            groups: grid.groups.clamp(1, self.target.max_groups) as u32,
            threads: grid.threads as u32,
            shared_bytes: 0,
            precision: self.precision,
            arguments: arguments.iter().map(|(name, it)| (*name, it.lower(self.plan))).collect(),
            writes: self.writes.clone(),
            counted: Vec::new(),
        }
    }

    pub fn last_launch(&mut self) -> &mut Launch {
        self.schedule.launches.last_mut().expect("a launch is amended just after it is made")
    }

    /// Memory for the launches of the current op, which holds anything at first.
    pub fn workspace(&mut self, words: usize) -> Buffer {
        let words = padded(words);
        let (block, offset) = self.own_workspace(words).unwrap_or_else(|| self.shared_workspace());
        let size = &mut self.schedule.blocks[block];
        *size = (*size).max(offset + words);
        *self.writes.push_mut(Buffer { place: Place::Block { block, offset }, start: 0, words })
    }

    /// Ops that share a workspace cannot overlap.
    fn own_workspace(&mut self, words: usize) -> Option<(usize, usize)> {
        if !self.target.is_cuda || self.plan.options.share_workspaces || words > UNSHARED_WORDS / 8
        {
            return None;
        }
        let blocks = &mut self.schedule.blocks;
        let block = *self.own_workspaces.get_or_insert_with(|| new_block(blocks));
        (blocks[block] + words <= UNSHARED_WORDS).then_some((block, blocks[block]))
    }

    fn shared_workspace(&mut self) -> (usize, usize) {
        if self.shared_in_use == self.shared_workspaces.len() {
            self.shared_workspaces.push(new_block(&mut self.schedule.blocks));
        }
        self.shared_in_use += 1;
        (self.shared_workspaces[self.shared_in_use - 1], 0)
    }

    pub fn begin_op(&mut self, op: &Op) {
        self.writes = op.operands().1.into_iter().map(|it| Buffer::of(it, self.plan)).collect();
        (self.shared_in_use, self.precision) = (0, Precision::F32);
    }

    pub fn end_op(&mut self) {
        self.schedule.op_ends.push(self.schedule.launches.len());
    }
}

fn new_block(blocks: &mut Vec<usize>) -> usize {
    blocks.push(0);
    blocks.len() - 1
}
