//! Sharing the host's work among a device's threads.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::{Device, profile};
use crate::Result;

impl Device {
    /// Does two pieces of the host's work, at once if the device has the threads.
    pub(crate) fn both<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        fn run<T>(task: &Mutex<(Option<impl FnOnce() -> T>, Option<T>)>) {
            let (work, result) = &mut *task.lock().unwrap_or_else(PoisonError::into_inner);
            *result = work.take().map(|work| work());
        }
        fn result<F, T>(task: Mutex<(F, Option<T>)>) -> T {
            task.into_inner().unwrap_or_else(PoisonError::into_inner).1.expect("each task has run")
        }
        let (first, second) = (Mutex::new((Some(first), None)), Mutex::new((Some(second), None)));
        self.0.threads().run(2, &|task| if task == 0 { run(&first) } else { run(&second) });
        (result(first), result(second))
    }

    /// Whether it is a CUDA or wgpu device.
    pub fn is_gpu(&self) -> bool {
        self.0.is_gpu()
    }

    /// The threads that work would be shared among now.
    pub(crate) fn free_threads(&self) -> usize {
        self.0.threads().free()
    }

    /// Cuts `0..count` into a part for each thread, or fewer to keep them to `least` items, and has
    /// `work` fill a lane from each. Returns those lanes, in order.
    pub(crate) fn in_parts<'a, L: Default + Send>(
        &self,
        lanes: &'a mut Vec<L>,
        (count, least): (usize, usize),
        work: impl Fn(&mut L, Range<usize>) + Sync,
    ) -> &'a mut [L] {
        let parts = self.free_threads().min(count / least).max(1);
        lanes.resize_with(lanes.len().max(parts), L::default);
        let shares: Vec<_> = lanes[..parts].iter_mut().map(Mutex::new).collect();
        self.0.threads().run(parts, &|part| {
            let mut lane = shares[part].lock().unwrap_or_else(PoisonError::into_inner);
            work(&mut lane, part * count / parts..(part + 1) * count / parts);
        });
        &mut lanes[..parts]
    }

    /// The results of `work` on each item, in order. Threads take at least `min_part_len` items each.
    pub(crate) fn par_map<I: Sync, T: Send>(
        &self,
        items: &[I],
        min_part_len: usize,
        work: impl Fn(&I) -> T + Sync,
    ) -> Vec<T> {
        let map_part = |results: &mut Vec<T>, part: Range<usize>| {
            results.extend(items[part].iter().map(&work));
        };
        let mut parts = Vec::new();
        self.in_parts(&mut parts, (items.len(), min_part_len), map_part);
        parts.into_iter().flatten().collect()
    }

    /// The results of `work` on each item, in order. Whole programs side by side scale better than ops
    /// that threads share. Each thread has its own lane, which is made if `lanes` lacks it. An error
    /// ends the work.
    pub(crate) fn side_by_side<L: Send, I: Sync, T: Send>(
        &self,
        (lanes, new_lane): (&mut Vec<L>, impl FnMut() -> L),
        items: &[I],
        work: impl Fn(&mut L, &I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        // A profile sees only its own thread, and a GPU runs one program at a time.
        let is_alone = profile::is_on() || self.is_gpu();
        let count = if is_alone { 1 } else { self.free_threads().min(items.len()).max(1) };
        lanes.resize_with(lanes.len().max(count), new_lane);
        if count == 1 {
            return items.iter().map(|item| work(&mut lanes[0], item)).collect();
        }
        let shares: Vec<_> =
            lanes[..count].iter_mut().map(|lane| Mutex::new((lane, Vec::new()))).collect();
        let failed = AtomicBool::new(false);
        self.0.threads().run(count, &|share| {
            let (lane, results) =
                &mut *shares[share].lock().unwrap_or_else(PoisonError::into_inner);
            let own = items.iter().enumerate().skip(share).step_by(count);
            for (place, item) in own.take_while(|_| !failed.load(Ordering::Relaxed)) {
                let result = work(lane, item);
                failed.fetch_or(result.is_err(), Ordering::Relaxed);
                results.push((place, result));
            }
        });
        let results = shares
            .into_iter()
            .flat_map(|it| it.into_inner().unwrap_or_else(PoisonError::into_inner).1);
        let mut results: Vec<_> = results.collect();
        results.sort_unstable_by_key(|&(place, _)| place);
        results.into_iter().map(|(_, result)| result).collect()
    }
}
