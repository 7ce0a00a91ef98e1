//! Times the ops of a run on the device, by a timestamp at both ends of a pass for each.

use std::sync::Arc;
use std::time::Duration;

use wgpu::BufferUsages as Usages;

use super::context::{Context, failure};
use super::memory::Memory;
use crate::Result;
use crate::compute::backend::Storage;

/// The ops that one set of queries serves. Their timestamps fill a multiple of 256 bytes.
const OPS_PER_SET: usize = wgpu::QUERY_SET_MAX_QUERIES as usize / 2;
/// Two timestamps of 64 bits.
const WORDS_PER_OP: usize = 4;

pub(super) struct Clock {
    context: Arc<Context>,
    sets: Vec<wgpu::QuerySet>,
    ops: usize,
}

impl Clock {
    pub fn new(context: &Arc<Context>, ops: usize) -> Result<Self> {
        const ACTION: &str = "time each op";
        if !context.features.contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Err(failure(ACTION, "the adapter has no timestamps"));
        }
        let set = |first: usize| {
            let (ty, count) =
                (wgpu::QueryType::Timestamp, 2 * (ops - first).min(OPS_PER_SET) as u32);
            context.device.create_query_set(&wgpu::QuerySetDescriptor { label: None, ty, count })
        };
        let sets =
            context.guarded(ACTION, || Ok((0..ops).step_by(OPS_PER_SET).map(set).collect()))?;
        Ok(Self { context: Arc::clone(context), sets, ops })
    }

    pub fn around(&self, op: usize) -> wgpu::ComputePassTimestampWrites<'_> {
        let first = 2 * (op % OPS_PER_SET) as u32;
        wgpu::ComputePassTimestampWrites {
            query_set: &self.sets[op / OPS_PER_SET],
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        }
    }

    /// The run has finished.
    pub fn read(&self) -> Result<Vec<Duration>> {
        let context = &self.context;
        let mut ticks = vec![[0u64; 2]; self.ops];
        for (set, ticks) in self.sets.iter().zip(ticks.chunks_mut(OPS_PER_SET)) {
            let resolved =
                Memory::for_use(context, ticks.len() * WORDS_PER_OP, Usages::QUERY_RESOLVE)?;
            context.guarded("read timestamps", || {
                let mut encoder = context.device.create_command_encoder(&Default::default());
                encoder.resolve_query_set(set, 0..2 * ticks.len() as u32, &resolved.buffer, 0);
                context.submit(Some(encoder.finish()))
            })?;
            resolved.read(bytemuck::cast_slice_mut(ticks))?;
        }
        let seconds_per_tick = f64::from(context.queue.get_timestamp_period()) / 1e9;
        // A timestamp may wrap around.
        let time = |[start, end]: [u64; 2]| end.saturating_sub(start) as f64 * seconds_per_tick;
        Ok(ticks.into_iter().map(time).map(Duration::from_secs_f64).collect())
    }
}
