//! Builds a CUDA graph node by node.
//!
//! Capturing a stream would be shorter, but a capture fails if any thread of the process
//! synchronises the card meanwhile, and other libraries share our context.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys;

use super::driver::{Context, Current, Owned, check};
use super::event::Event;
use super::memory::Blocks;
use crate::Result;
use crate::compute::Traffic;
use crate::compute::backend::gpu::Launch;

/// A graph in the making. Nodes are known by the order in which they were added.
pub(super) struct Draft<'a> {
    graph: Owned<sys::CUgraph>,
    nodes: Vec<sys::CUgraphNode>,
    kernels: u64,
    /// By node: the kernels on the longest chain of dependencies that ends with it.
    depths: Vec<u64>,
    current: &'a Current,
}

/// A graph that is ready to launch.
pub(super) struct Graph {
    executable: Owned<sys::CUgraphExec>,
    kernels: u64,
    critical_path: u64,
}

impl<'a> Draft<'a> {
    pub fn new(context: &Arc<Context>, current: &'a Current) -> Result<Self> {
        let mut graph = null_mut();
        // SAFETY: the graph is new.
        let graph = unsafe {
            check(sys::cuGraphCreate(&mut graph, 0), "start a graph")?;
            Owned::new(context, graph, sys::cuGraphDestroy)
        };
        Ok(Self { graph, nodes: Vec::new(), kernels: 0, depths: Vec::new(), current })
    }

    /// The node that was added last, if any.
    pub fn last(&self) -> Option<usize> {
        self.nodes.len().checked_sub(1)
    }

    pub fn kernel(&mut self, launch: &Launch, blocks: &Blocks, after: &[usize]) -> Result<()> {
        // CUDA's hosts are little-endian, so an argument of 4 bytes is the first of these 8.
        let mut values: Vec<u64> =
            launch.arguments.iter().map(|&(_, it)| blocks.encode(it)).collect();
        let mut pointers: Vec<*mut c_void> =
            values.iter_mut().map(|value| std::ptr::from_mut(value).cast()).collect();
        let kernel = sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.graph.context.function(launch, self.current)?,
            gridDimX: launch.groups,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: launch.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: launch.shared_bytes,
            kernelParams: pointers.as_mut_ptr(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        };
        self.kernels += 1;
        self.depths.push(self.max_depth(after) + 1);
        // SAFETY: during the call the driver copies as many arguments as the PTX declares, and
        // `Context::function` has shown that these are they.
        self.append(
            &format!("record {}", launch.kernel),
            after,
            |node, graph, after, count| unsafe {
                sys::cuGraphAddKernelNode_v2(node, graph, after, count, &kernel)
            },
        )
    }

    pub fn event(&mut self, event: &Event, after: &[usize]) -> Result<()> {
        self.depths.push(self.max_depth(after));
        // SAFETY: the driver only notes the event, which `Graph::launch` requires to be alive.
        self.append("record an event", after, |node, graph, after, count| unsafe {
            sys::cuGraphAddEventRecordNode(node, graph, after, count, event.raw())
        })
    }

    fn max_depth(&self, nodes: &[usize]) -> u64 {
        nodes.iter().map(|&node| self.depths[node]).max().unwrap_or(0)
    }

    fn append(
        &mut self,
        action: &str,
        after: &[usize],
        add: impl FnOnce(
            *mut sys::CUgraphNode,
            sys::CUgraph,
            *const sys::CUgraphNode,
            usize,
        ) -> sys::CUresult,
    ) -> Result<()> {
        let after: Vec<_> = after.iter().map(|&it| self.nodes[it]).collect();
        let list = if after.is_empty() { std::ptr::null() } else { after.as_ptr() };
        let mut node = null_mut();
        check(add(&mut node, self.graph.raw, list, after.len()), action)?;
        self.nodes.push(node);
        Ok(())
    }

    /// `None` if it has no node.
    pub fn finish(self) -> Result<Option<Graph>> {
        if self.nodes.is_empty() {
            return Ok(None);
        }
        let mut raw = null_mut();
        // SAFETY: the executable is new, and does not need the graph that it was made from.
        let executable = unsafe {
            check(sys::cuGraphInstantiateWithFlags(&mut raw, self.graph.raw, 0), "build a graph")?;
            Owned::new(&self.graph.context, raw, sys::cuGraphExecDestroy)
        };
        let critical_path = self.depths.iter().copied().max().unwrap_or(0);
        Ok(Some(Graph { executable, kernels: self.kernels, critical_path }))
    }
}

impl Graph {
    /// # Safety
    /// The blocks and events that it was made from live until the card has finished it.
    pub unsafe fn launch(&self, _: &Current) -> Result<()> {
        let Owned { raw, context, .. } = &self.executable;
        // SAFETY: the handles are live, and the caller vouches for what the nodes point to.
        check(unsafe { sys::cuGraphLaunch(*raw, context.stream) }, "start a run")?;
        Traffic::record(|totals| {
            totals.submissions += 1;
            totals.kernels += self.kernels;
            totals.critical_path += self.critical_path;
        });
        Ok(())
    }
}
