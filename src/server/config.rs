//! What an operator can set.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::Access;
use crate::compute::Device;
use crate::{Error, Result};

const MAX_COUNT: usize = 1 << 20;
const MAX_DURATION: Duration = Duration::from_secs(86_400);
/// On a GPU, one worker builds its batch while the other's batch runs.
const GPU_WORKER_COUNT: usize = 2;
const GPU_BATCH_SIZE: usize = 1024;
/// One I/O thread reads and writes for this many workers, or for this many requests in their batches.
const WORKERS_PER_IO_THREAD: usize = 4;
const REQUESTS_PER_IO_THREAD: usize = 512;

/// Where a [`Server`](super::Server) listens, for whom, and within what limits.
#[derive(Clone, Debug)]
pub struct Config {
    /// The address and port. Port 0 takes a free one.
    pub listen: SocketAddr,
    /// Who is served.
    pub access: Access,
    /// The threads that run each model.
    pub workers: usize,
    /// The most requests that a worker answers together.
    pub batch: usize,
    /// The most requests that wait for each model. One more gets a 503.
    pub queue: usize,
    /// The most open connections. On a further one, health probes are answered and all else gets a 503.
    pub connections: usize,
    /// A request that is not answered this long after it arrived gets a 503.
    pub timeout: Duration,
    /// How long a client may be idle, take over a request's head or its body, or leave a reply unread.
    pub client_timeout: Duration,
    /// How long a lone request's answer is polled for, on a spare core, before the thread sleeps.
    pub poll: Duration,
    /// How long a stopping server goes on accepting, so that a load balancer can see that it is unready.
    pub drain_delay: Duration,
}

fn count_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            access: Access::Local,
            workers: count_cores(),
            batch: 16,
            queue: 256,
            // Within the usual limit of 1,024 open files.
            connections: 960,
            timeout: Duration::from_secs(5),
            client_timeout: Duration::from_secs(20),
            poll: Duration::from_millis(5),
            drain_delay: Duration::ZERO,
        }
    }
}

impl Config {
    /// The defaults for models on `device`. [`Config::default`] gives those for the CPU.
    ///
    /// A GPU gets two workers, or one on a single core, with batches of 1,024 and a queue of 4,096.
    /// A connection has one request in flight, so raise `connections` too, as far as the process's
    /// limit on open files allows.
    pub fn for_device(device: &Device) -> Self {
        if !device.is_gpu() {
            return Self::default();
        }
        Self {
            workers: GPU_WORKER_COUNT.min(count_cores()),
            batch: GPU_BATCH_SIZE,
            queue: 2 * GPU_WORKER_COUNT * GPU_BATCH_SIZE,
            ..Self::default()
        }
    }

    pub(super) fn count_io_threads(&self) -> usize {
        let for_batches = self.workers.saturating_mul(self.batch) / REQUESTS_PER_IO_THREAD;
        self.workers.div_ceil(WORKERS_PER_IO_THREAD).max(for_batches.min(count_cores() / 2))
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { listen, workers, batch, queue, connections, .. } = *self;
        let refuse = |message| Err(Error::Invalid(message));
        if matches!(self.access, Access::Local) && !listen.ip().to_canonical().is_loopback() {
            return refuse(format!(
                "{listen} is not a loopback address, so it needs a token: set KGDIAL_TOKEN or --token-file, or give --no-auth to serve anyone"
            ));
        }
        let counts = [
            ("workers", workers),
            ("batch", batch),
            ("queue", queue),
            ("connections", connections),
        ];
        for (name, count) in counts {
            if !(1..=MAX_COUNT).contains(&count) {
                return refuse(format!("{name} must be from 1 to {MAX_COUNT}, not {count}"));
            }
        }
        let shortest = Duration::from_millis(1);
        for (name, time, least) in [
            ("timeout", self.timeout, shortest),
            ("client timeout", self.client_timeout, shortest),
            ("drain delay", self.drain_delay, Duration::ZERO),
        ] {
            if !(least..=MAX_DURATION).contains(&time) {
                return refuse(format!("the {name} must be from {least:?} to a day, not {time:?}"));
            }
        }
        Ok(())
    }
}
