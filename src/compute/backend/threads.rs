//! A pool for work that lasts microseconds: the CPU's ops, and the host's share of any step.
//!
//! The caller posts numbered tasks and then takes them itself, like any worker. It waits only for
//! tasks that have been started, so a worker that is asleep, or has lost its core, delays nothing.

use std::any::Any;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::{Error, Result};

const MAX_THREADS: usize = 1024;
/// The polls before a waiting thread starts to offer its core to others.
const SPINS: u32 = 512;
/// A worker stays awake this long after a task: enough to bridge the host's work between two steps.
const LINGER: Duration = Duration::from_micros(500);

/// The least work that is worth another thread: about 15 µs. Below that, moving the operands between
/// two cores' caches costs more than the second core gains.
pub(super) const GRAIN: usize = 768 * 1024;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

pub(crate) struct Threads {
    /// The least work of a task.
    pub grain: usize,
    board: Arc<Board>,
    /// Detached, because a forked child has no thread to join or detach.
    workers: Vec<Thread>,
    /// A caller is using the workers. Any other does its own work meanwhile.
    taken: AtomicBool,
}

/// What the threads poll, on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Board {
    /// Points to a `Job` on the caller's stack.
    job: AtomicPtr<()>,
    unclaimed: AtomicUsize,
    unfinished: AtomicUsize,
    sleepers: AtomicUsize,
    closed: AtomicBool,
    /// The caller is waiting on `tasks_finished`.
    is_caller_blocked: AtomicBool,
    caller_lock: Mutex<()>,
    tasks_finished: Condvar,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Threads {
    /// `count` includes the caller's thread. Zero means one for each core.
    pub fn new(count: usize, grain: usize) -> Result<Self> {
        let cores = || thread::available_parallelism().map_or(1, NonZero::get);
        let count = if count == 0 { cores() } else { count };
        if count > MAX_THREADS {
            return Err(Error::Invalid(format!("use at most {MAX_THREADS} threads, not {count}")));
        }
        let mut threads =
            Self { grain, board: Arc::default(), workers: Vec::new(), taken: false.into() };
        for index in 1..count {
            let board = Arc::clone(&threads.board);
            let worker = thread::Builder::new().name(format!("kgdial-{index}"));
            let worker = worker.spawn(move || board.serve()).map_err(|error| {
                Error::Device(format!("cannot start {count} CPU threads: {error}"))
            })?;
            threads.workers.push(worker.thread().clone());
        }
        Ok(threads)
    }

    pub fn count(&self) -> usize {
        self.workers.len() + 1
    }

    /// The threads that a job would have now.
    pub fn free(&self) -> usize {
        if self.taken.load(Relaxed) { 1 } else { self.count() }
    }

    /// Calls `job` once with each number below `tasks`, and returns when all calls have.
    pub fn run(&self, tasks: usize, job: Job<'_>) {
        if tasks < 2 || self.workers.is_empty() || self.taken.swap(true, Acquire) {
            return (0..tasks).for_each(job);
        }
        let board = &*self.board;
        board.job.store((&raw const job).cast_mut().cast(), Relaxed);
        board.unfinished.store(tasks, Relaxed);
        board.unclaimed.store(tasks, SeqCst);
        if board.sleepers.load(SeqCst) > 0 {
            self.workers.iter().take(tasks - 1).for_each(Thread::unpark);
        }
        while board.take_task() {}
        board.wait_for_tasks();
        let panic = board.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.taken.store(false, Release);
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.board.closed.store(true, SeqCst);
        self.workers.iter().for_each(Thread::unpark);
    }
}

impl Board {
    fn take_task(&self) -> bool {
        let Ok(left) = self.unclaimed.try_update(Acquire, Relaxed, |left| left.checked_sub(1))
        else {
            return false;
        };
        // SAFETY: the job was posted before its tasks, and its caller keeps it alive until
        // `unfinished` is zero, which it cannot be before the subtraction below.
        let job = unsafe { *self.job.load(Relaxed).cast::<Job<'_>>() };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(left - 1))) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
        if self.unfinished.fetch_sub(1, SeqCst) == 1 && self.is_caller_blocked.load(SeqCst) {
            let _guard = self.caller_lock.lock();
            self.tasks_finished.notify_one();
        }
        true
    }

    /// Polls for up to [`LINGER`], and then blocks: a task may itself be waiting for a GPU.
    fn wait_for_tasks(&self) {
        let is_running = || self.unfinished.load(SeqCst) > 0;
        let mut polls = 0;
        let start = Instant::now();
        while is_running() {
            if polls < SPINS || start.elapsed() < LINGER {
                pause(&mut polls);
            } else {
                let guard = self.caller_lock.lock().unwrap_or_else(PoisonError::into_inner);
                self.is_caller_blocked.store(true, SeqCst);
                drop(self.tasks_finished.wait_while(guard, |()| is_running()));
                self.is_caller_blocked.store(false, SeqCst);
            }
        }
    }

    fn serve(&self) {
        let _flush = FlushDenormals::new();
        let (mut polls, mut idle_since) = (0, Instant::now());
        while !self.closed.load(Relaxed) {
            if self.take_task() {
                (polls, idle_since) = (0, Instant::now());
            } else if polls < SPINS || idle_since.elapsed() < LINGER {
                pause(&mut polls);
            } else {
                self.sleepers.fetch_add(1, SeqCst);
                if self.unclaimed.load(SeqCst) == 0 {
                    thread::park();
                }
                self.sleepers.fetch_sub(1, SeqCst);
                (polls, idle_since) = (0, Instant::now());
            }
        }
    }
}

fn pause(polls: &mut u32) {
    if *polls < SPINS {
        *polls += 1;
        std::hint::spin_loop();
    } else {
        thread::yield_now();
    }
}

/// While it lives, this thread takes denormal numbers for zero. Fading gradients and optimiser
/// state are full of them, and on many processors each costs over a hundred cycles.
pub(super) struct FlushDenormals(control::Word);

impl FlushDenormals {
    pub fn new() -> Self {
        let before = control::read();
        control::write(before | control::FLUSH);
        Self(before)
    }
}

impl Drop for FlushDenormals {
    fn drop(&mut self) {
        control::write(self.0);
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    pub type Word = u32;
    /// MXCSR's flush-to-zero and denormals-are-zero bits.
    pub const FLUSH: Word = 1 << 15 | 1 << 6;

    pub fn read() -> Word {
        let mut word = 0;
        // SAFETY: it stores the register in a local of its size.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: only the handling of denormals changes, on which no kernel's indexing depends.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    pub type Word = u64;
    /// FPCR's flush-to-zero bit.
    pub const FLUSH: Word = 1 << 24;

    pub fn read() -> Word {
        let word;
        // SAFETY: it reads a register that user code may read.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) word, options(nostack)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: only the handling of denormals changes, on which no kernel's indexing depends.
        unsafe { std::arch::asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Word = u32;
    pub const FLUSH: Word = 0;

    pub fn read() -> Word {
        0
    }

    pub fn write(_: Word) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_when_callers_compete() {
        let threads = Threads::new(3, 1).unwrap();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for tasks in (0..6).cycle().take(3000) {
                        let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
                        threads.run(tasks, &|task| _ = runs[task].fetch_add(1, Relaxed));
                        assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
                    }
                });
            }
        });
    }

    #[test]
    fn a_caller_blocks_until_a_long_task_finishes() {
        let threads = Threads::new(2, 1).unwrap();
        let caller = thread::current().id();
        let both_started = std::sync::Barrier::new(2);
        let deadline = Instant::now() + Duration::from_secs(60);
        threads.run(2, &|_| {
            both_started.wait();
            while thread::current().id() != caller && !threads.board.is_caller_blocked.load(SeqCst)
            {
                assert!(Instant::now() < deadline, "the caller is still polling");
                thread::yield_now();
            }
        });
        assert!(!threads.board.is_caller_blocked.load(SeqCst));
    }

    #[test]
    fn a_panic_reaches_the_caller_and_a_sleeping_worker_wakes() {
        let threads = Threads::new(2, 1).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| threads.run(2, &|_| panic!("a fault")))).is_err());
        while threads.board.sleepers.load(SeqCst) == 0 {
            thread::yield_now();
        }
        let both = std::sync::Barrier::new(2);
        threads.run(2, &|_| _ = both.wait());
    }
}
