//! The threads that run one model, behind a bounded queue.
//!
//! There is no batching timer. A worker takes whatever is waiting when it comes free, so a lone
//! request starts at once and batches grow with the load.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Config;
use super::body::Json;
use super::metrics::{Metrics, PoolMetrics};
use super::problem::Problem;
use crate::{Error, Result};

pub(super) type Outcome = Result<Json, Problem>;

/// What a pool can run.
pub(super) trait Model: Send + Sync + 'static {
    const NAME: &'static str;
    type Request: Send;
    /// One thread's scratch memory.
    type Handle<'a>;

    fn handle(&self) -> Self::Handle<'_>;
    fn warm_up(handle: &mut Self::Handle<'_>) -> Result<()>;
    fn can_batch(first: &Self::Request, other: &Self::Request) -> bool;
    /// An outcome for each request. The outer error is the model's fault, and not a client's.
    fn answer(
        &self,
        handle: &mut Self::Handle<'_>,
        batch: &[&Self::Request],
    ) -> Result<Vec<Outcome>>;
}

/// Once it is dropped, its workers answer what is queued and then free the model.
pub(super) struct Pool<M: Model> {
    queue: Arc<Queue<M>>,
    timeout: Duration,
    poll: Duration,
    /// Each request under way holds a clone.
    callers: Arc<()>,
}

struct Job<M: Model> {
    request: M::Request,
    reply: oneshot::Sender<Outcome>,
}

struct Queue<M: Model> {
    waiting: Mutex<Waiting<M>>,
    capacity: usize,
    batch: usize,
    metrics: PoolMetrics,
}

struct Waiting<M: Model> {
    jobs: VecDeque<Job<M>>,
    /// The last to fall idle is the first to wake, since its caches are the warmest.
    idle: Vec<Thread>,
    closed: bool,
}

impl<M: Model> Pool<M> {
    /// Returns once every worker is warm.
    pub fn start(model: M, config: &Config, metrics: &Metrics) -> Result<Self> {
        let queue = Arc::new(Queue {
            waiting: Mutex::new(Waiting { jobs: VecDeque::new(), idle: Vec::new(), closed: false }),
            capacity: config.queue,
            batch: config.batch,
            metrics: metrics.of_pool(M::NAME),
        });
        let poll = if config.workers > 1 { config.poll } else { Duration::ZERO };
        let pool = Self { queue, timeout: config.timeout, poll, callers: Arc::default() };
        let model = Arc::new(model);
        let unstarted = |cause: &dyn std::fmt::Display| {
            Error::Device(format!("cannot start a worker: {cause}"))
        };
        let (report, reports) = mpsc::channel();
        for _ in 0..config.workers {
            let (model, queue, report) = (model.clone(), pool.queue.clone(), report.clone());
            let work = move || {
                let mut handle = model.handle();
                // Nobody listens once another worker has failed.
                let _ = report.send(M::warm_up(&mut handle));
                drop(report);
                while let Some(jobs) = queue.take() {
                    if !queue.answer(&model, &mut handle, jobs) {
                        // If this fails, so will the next request, which reports it.
                        let _ = M::warm_up(&mut handle);
                    }
                }
                drop(handle);
                drop(model);
                super::memory::release_free_memory();
            };
            let worker = thread::Builder::new().name(format!("kgdial-{}", M::NAME));
            worker.spawn(work).map_err(|error| unstarted(&error))?;
        }
        drop(report);
        for _ in 0..config.workers {
            reports.recv().map_err(|_| unstarted(&"it panicked"))??;
        }
        Ok(pool)
    }

    pub async fn run(&self, request: M::Request) -> Outcome {
        let answered = tokio::time::timeout(self.timeout, self.submit(request)?);
        let outcome = tokio::select! {
            biased;
            outcome = answered => outcome,
            never = self.stay_awake() => match never {},
        };
        match outcome {
            Ok(outcome) => outcome.unwrap_or_else(|_| Err(Problem::internal())),
            Err(_) => Err(Problem::busy(format_args!("no answer within {:?}", self.timeout))),
        }
    }

    /// Keeps this thread polling while a request is alone and a core is spare. Waking a core
    /// that has gone to sleep costs more than all the rest of the HTTP work.
    async fn stay_awake(&self) -> Infallible {
        let (caller, start) = (self.callers.clone(), Instant::now());
        while Arc::strong_count(&caller) == 2 && start.elapsed() < self.poll {
            thread::yield_now();
            tokio::task::yield_now().await;
        }
        std::future::pending().await
    }

    fn submit(&self, request: M::Request) -> Result<oneshot::Receiver<Outcome>, Problem> {
        let (reply, outcome) = oneshot::channel();
        let mut waiting = self.queue.lock();
        if waiting.jobs.len() >= self.queue.capacity {
            return Err(Problem::busy("the queue is full; try again shortly"));
        }
        waiting.jobs.push_back(Job { request, reply });
        self.queue.metrics.queued.inc();
        let worker = waiting.idle.pop();
        drop(waiting);
        worker.iter().for_each(Thread::unpark);
        Ok(outcome)
    }
}

impl<M: Model> Drop for Pool<M> {
    fn drop(&mut self) {
        let mut waiting = self.queue.lock();
        waiting.closed = true;
        waiting.idle.iter().for_each(Thread::unpark);
    }
}

impl<M: Model> Queue<M> {
    fn lock(&self) -> MutexGuard<'_, Waiting<M>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the oldest job, and adds those that can run with it.
    fn take(&self) -> Option<Vec<Job<M>>> {
        let (me, mut batch) = (thread::current(), Vec::<Job<M>>::new());
        loop {
            let mut waiting = self.lock();
            // A thread can wake with nobody having called it.
            waiting.idle.retain(|other| other.id() != me.id());
            let mut at = 0;
            while let Some(job) = waiting.jobs.get(at).filter(|_| batch.len() < self.batch) {
                if batch.first().is_some_and(|first| !M::can_batch(&first.request, &job.request)) {
                    at += 1;
                    continue;
                }
                self.metrics.queued.dec();
                // A client that has hung up or timed out needs no answer.
                batch.extend(waiting.jobs.remove(at).filter(|job| !job.reply.is_closed()));
            }
            if !batch.is_empty() {
                return Some(batch);
            }
            if waiting.closed {
                return None;
            }
            waiting.idle.push(me.clone());
            drop(waiting);
            thread::park();
        }
    }

    /// If a batch fails, its jobs run again one by one, so that only the one at fault gets an error.
    /// Says whether `handle` is still the same.
    fn answer<'a>(&self, model: &'a M, handle: &mut M::Handle<'a>, jobs: Vec<Job<M>>) -> bool {
        self.metrics.batches.observe(jobs.len() as f64);
        let requests: Vec<_> = jobs.iter().map(|job| &job.request).collect();
        let cause = match catch_unwind(AssertUnwindSafe(|| model.answer(handle, &requests))) {
            Ok(Ok(outcomes)) => {
                let replies = jobs.into_iter().zip(outcomes);
                replies.for_each(|(job, outcome)| _ = job.reply.send(outcome));
                return true;
            }
            Ok(Err(error)) => error.to_string(),
            // A panic's message can quote a user's text.
            Err(_) => "a panic".to_owned(),
        };
        *handle = model.handle();
        if jobs.len() > 1 {
            jobs.into_iter().for_each(|job| _ = self.answer(model, handle, vec![job]));
        } else {
            self.metrics.failures.inc();
            tracing::error!(model = M::NAME, cause, "a request failed");
        }
        false
    }
}
