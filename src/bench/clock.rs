//! Takes a job through its warm-up, its timed laps and its profile.

use std::time::Instant;

use serde::Serialize;

use crate::Result;
use crate::compute::{OpTime, Profiler, Traffic};

/// How long a job is timed.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// The timed laps take at least this long. The warm-up and the profile take a quarter of it each.
    pub seconds: f64,
}

/// What a job measured. A lap is one step, turn, batch or run.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// Its name, as [`Job`](super::Job) parses it.
    pub job: String,
    /// What `rate` counts.
    pub unit: &'static str,
    /// The timed laps.
    pub laps: usize,
    /// Units a second, over all the timed laps.
    pub rate: f64,
    /// The seconds of the median lap.
    pub p50: f64,
    /// The seconds that 99% of the laps stay within.
    pub p99: f64,
    /// The distance between the quartiles, as a share of the median.
    pub spread: f64,
    /// The arithmetic of the ops' products, a second of the whole job.
    pub flops: f64,
    /// The bytes that the ops read and write, a second of the whole job.
    pub bytes: f64,
    /// On a GPU backend, what one lap submitted.
    #[serde(flatten)]
    pub submitted: Option<SubmissionCounts>,
    /// Each op's time and work for one unit, from further laps.
    pub ops: Vec<OpTime>,
}

/// What a GPU is given in one lap: the median of each counter over the timed laps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct SubmissionCounts {
    /// Kernel launches and calls to cuBLAS.
    pub launches: u64,
    /// The launches on the longest chain of dependencies.
    pub critical_path: u64,
    /// Host-to-device copies.
    pub copies_to_device: u64,
    /// Their bytes.
    pub bytes_to_device: u64,
    /// The times that the host waited for the device.
    pub host_waits: u64,
}

impl SubmissionCounts {
    fn from_laps(laps: &[Traffic]) -> Self {
        let get_median = |counter: fn(&Traffic) -> u64| {
            let mut values: Vec<u64> = laps.iter().map(counter).collect();
            values.sort_unstable();
            values.get(values.len() / 2).copied().unwrap_or(0)
        };
        Self {
            launches: get_median(|lap| lap.kernels + lap.cublas_calls),
            critical_path: get_median(|lap| lap.critical_path),
            copies_to_device: get_median(|lap| lap.copies_to_device),
            bytes_to_device: get_median(|lap| lap.bytes_to_device),
            host_waits: get_median(|lap| lap.waits),
        }
    }
}

enum Phase {
    WarmUp,
    Timed,
    Profiled(Profiler),
    Over(Vec<OpTime>),
}

pub(super) struct Clock {
    pub timing: Timing,
    phase: Phase,
    phase_start: Option<Instant>,
    lap_start: Instant,
    laps: Vec<f64>,
    lap_start_traffic: Traffic,
    lap_traffic: Vec<Traffic>,
    timed_units: usize,
    profiled_units: usize,
}

impl Clock {
    pub fn new(timing: Timing) -> Self {
        Self {
            timing,
            phase: Phase::WarmUp,
            phase_start: None,
            lap_start: Instant::now(),
            laps: Vec::new(),
            lap_start_traffic: Traffic::of_this_thread(),
            lap_traffic: Vec::new(),
            timed_units: 0,
            profiled_units: 0,
        }
    }

    /// Ends a lap of so many units, and says whether another is wanted.
    pub fn lap(&mut self, units: usize) -> bool {
        let now = Instant::now();
        let elapsed = (now - *self.phase_start.get_or_insert(now)).as_secs_f64();
        let (seconds, phase) = (self.timing.seconds, &mut self.phase);
        match phase {
            Phase::Timed => {
                self.laps.push((now - self.lap_start).as_secs_f64());
                self.lap_traffic.push(Traffic::of_this_thread() - self.lap_start_traffic);
                self.timed_units += units;
            }
            Phase::Profiled(_) => self.profiled_units += units,
            Phase::WarmUp | Phase::Over(_) => {}
        }
        if elapsed >= if matches!(phase, Phase::Timed) { seconds } else { seconds / 4.0 } {
            self.phase_start = Some(now);
            *phase = match std::mem::replace(phase, Phase::WarmUp) {
                Phase::WarmUp => Phase::Timed,
                Phase::Timed => Phase::Profiled(Profiler::start()),
                Phase::Profiled(profiler) => Phase::Over(profiler.finish()),
                over @ Phase::Over(_) => over,
            };
        }
        self.restart();
        !self.is_over()
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over(_))
    }

    /// Leaves the time since the last lap out of the next.
    pub fn restart(&mut self) {
        self.lap_start_traffic = Traffic::of_this_thread();
        self.lap_start = Instant::now();
    }

    /// Runs `lap`, which returns its units, as often as is wanted.
    pub fn repeat(&mut self, mut lap: impl FnMut() -> Result<usize>) -> Result<()> {
        while self.lap(lap()?) {}
        Ok(())
    }

    pub fn report(mut self, job: String, unit: &'static str, is_gpu: bool) -> Report {
        self.laps.sort_by(f64::total_cmp);
        let quantile = |share: f64| {
            let place = (share * self.laps.len() as f64).ceil() as usize;
            self.laps.get(place.saturating_sub(1)).copied().unwrap_or(f64::NAN)
        };
        let rate = self.timed_units as f64 / self.laps.iter().sum::<f64>();
        let mut ops = if let Phase::Over(ops) = self.phase { ops } else { Vec::new() };
        for total in ops.iter_mut().flat_map(|op| [&mut op.seconds, &mut op.flops, &mut op.bytes]) {
            *total /= self.profiled_units as f64;
        }
        Report {
            job,
            unit,
            laps: self.laps.len(),
            rate,
            p50: quantile(0.5),
            p99: quantile(0.99),
            spread: (quantile(0.75) - quantile(0.25)) / quantile(0.5),
            flops: rate * ops.iter().fold(0.0, |sum, op| sum + op.flops),
            bytes: rate * ops.iter().fold(0.0, |sum, op| sum + op.bytes),
            submitted: is_gpu.then(|| SubmissionCounts::from_laps(&self.lap_traffic)),
            ops,
        }
    }
}
