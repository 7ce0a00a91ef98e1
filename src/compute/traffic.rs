//! Launch, transfer and synchronization counters, which the GPU backends add to as they submit work.

use std::cell::Cell;
use std::ops::{Add, Sub};

thread_local! {
    static THREAD_TOTALS: Cell<Traffic> = Cell::default();
}

/// What was submitted to a GPU. All counters are zero on the CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// CUDA graph launches and calls to cuBLAS, or wgpu submissions.
    pub submissions: u64,
    /// Our kernels within them.
    pub kernels: u64,
    /// The calls to cuBLAS among the submissions.
    pub cublas_calls: u64,
    /// The launches on the longest chain of dependencies, a call to cuBLAS counting as one.
    pub critical_path: u64,
    /// The times that the host waited for the device.
    pub waits: u64,
    /// The host-to-device copies.
    pub copies_to_device: u64,
    /// The live rows of the inputs, and the row counts. Short gaps between them are copied too.
    pub bytes_to_device: u64,
    /// The same of the outputs. Those whose rows are counted on the device come back whole.
    pub bytes_to_host: u64,
}

impl Traffic {
    /// The totals of the calling thread: its programs' runs, and its reads and writes of weights.
    /// Subtract an earlier value to count one piece of work.
    pub fn of_this_thread() -> Self {
        THREAD_TOTALS.get()
    }

    /// Adds to the totals of the calling thread.
    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    pub(crate) fn record(update: impl FnOnce(&mut Self)) {
        let mut totals = THREAD_TOTALS.get();
        update(&mut totals);
        THREAD_TOTALS.set(totals);
    }

    #[cfg(any(feature = "cuda", feature = "wgpu"))]
    pub(crate) fn record_copy_to_device(byte_count: usize) {
        Self::record(|totals| {
            totals.copies_to_device += 1;
            totals.bytes_to_device += byte_count as u64;
        });
    }

    fn zip_with(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            submissions: combine(self.submissions, other.submissions),
            kernels: combine(self.kernels, other.kernels),
            cublas_calls: combine(self.cublas_calls, other.cublas_calls),
            critical_path: combine(self.critical_path, other.critical_path),
            waits: combine(self.waits, other.waits),
            copies_to_device: combine(self.copies_to_device, other.copies_to_device),
            bytes_to_device: combine(self.bytes_to_device, other.bytes_to_device),
            bytes_to_host: combine(self.bytes_to_host, other.bytes_to_host),
        }
    }
}

impl Add for Traffic {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip_with(other, u64::add)
    }
}

impl Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        self.zip_with(earlier, u64::sub)
    }
}
