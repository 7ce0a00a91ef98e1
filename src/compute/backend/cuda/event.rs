//! Marks in a stream, to wait for or to time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::result;
use cudarc::driver::sys::{self, CUevent_flags as Flags, CUresult};

use super::driver::{Context, Current, Owned, check, failed};
use crate::Result;

/// A wait polls for this long before it blocks. One turn ends sooner, so it pays for no wake-up.
const POLL_DURATION: Duration = Duration::from_millis(1);

pub(super) struct Event(Owned<sys::CUevent>);

impl Event {
    /// Without a clock, it is cheaper to record and to wait for.
    pub fn new(context: &Arc<Context>, timed: bool, _: &Current) -> Result<Self> {
        let flags = if timed { Flags::CU_EVENT_DEFAULT } else { Flags::CU_EVENT_DISABLE_TIMING };
        // Without this flag, `cuEventSynchronize` spins.
        let flags = flags as u32 | Flags::CU_EVENT_BLOCKING_SYNC as u32;
        let mut raw = std::ptr::null_mut();
        // SAFETY: the call writes only `raw`.
        check(unsafe { sys::cuEventCreate(&mut raw, flags) }, "make an event")?;
        // SAFETY: the event is new.
        Ok(Self(unsafe { Owned::new(context, raw, sys::cuEventDestroy_v2) }))
    }

    pub fn raw(&self) -> sys::CUevent {
        self.0.raw
    }

    pub fn record(&self, _: &Current) -> Result<()> {
        // SAFETY: the event keeps its context, and so the stream, alive.
        check(unsafe { sys::cuEventRecord(self.raw(), self.0.context.stream) }, "mark a run")
    }

    /// Polls for up to [`POLL_DURATION`], and then blocks.
    pub fn wait(&self, _: &Current) -> Result<()> {
        let start = Instant::now();
        let status = loop {
            // SAFETY: the event is live.
            match unsafe { sys::cuEventQuery(self.raw()) } {
                CUresult::CUDA_ERROR_NOT_READY if start.elapsed() < POLL_DURATION => {
                    // Each query takes the driver's lock, which other threads need to launch work.
                    std::thread::yield_now();
                }
                CUresult::CUDA_ERROR_NOT_READY => {
                    // SAFETY: the event is live.
                    break unsafe { sys::cuEventSynchronize(self.raw()) };
                }
                status => break status,
            }
        };
        check(status, "finish a run")
    }

    /// The card has passed both.
    pub fn since(&self, earlier: &Self, _: &Current) -> Result<Duration> {
        // SAFETY: the events are live.
        let milliseconds = unsafe { result::event::elapsed(earlier.raw(), self.raw()) };
        let milliseconds = milliseconds.map_err(failed("time a run"))?;
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }
}
