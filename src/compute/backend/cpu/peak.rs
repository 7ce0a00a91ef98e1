//! The processor's arithmetic ceiling.

use std::hint::black_box;
use std::time::Instant;

use pulp::Simd;

use super::simd::{Vector, vectorized};
use crate::compute::backend::threads::Threads;

/// Enough independent sums to hide the latency of a multiply-add.
const SUMS: usize = 12;
const ROUNDS: usize = 1 << 21;

/// The operations a second of all threads on values in registers: the best of a few tries.
pub(super) fn flops<S: Simd>(simd: S, threads: &Threads) -> f64 {
    let spin = |_| {
        vectorized(
            simd,
            #[inline(always)]
            || {
                let factor = Vector::splat(simd, black_box(0.5));
                let mut sums = black_box([factor; SUMS]);
                for _ in 0..ROUNDS {
                    for sum in &mut sums {
                        *sum = sum.mul_add(factor, factor);
                    }
                }
                black_box(sums);
            },
        );
    };
    let try_once = |_| {
        let start = Instant::now();
        threads.run(threads.count(), &spin);
        (threads.count() * ROUNDS * SUMS * 2 * S::F32_LANES) as f64 / start.elapsed().as_secs_f64()
    };
    (0..10).map(try_once).fold(0.0, f64::max)
}
