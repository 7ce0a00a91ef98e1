//! Sums by key. A thread takes whole segments, so each hash table and its sums stay in one cache.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use super::frame::{Frame, items_of};
use crate::compute::NONE;
use crate::compute::ops::{FindKey, SumByKey};

/// The work of one probe of a hash table.
const PROBE_COST: usize = 96;

/// A key and its row of the sums. An empty slot has `NONE` for both.
type Slot = [u32; 2];

/// The slot that holds `key`, or else the empty one where it belongs. At most half the slots are in use.
#[inline(always)]
fn find_slot(slots: &[Slot], key: u32) -> usize {
    // Fibonacci hashing, scaled to the table by a multiplication.
    let mut index =
        ((u64::from(key.wrapping_mul(0x9e37_79b9)) * slots.len() as u64) >> 32) as usize;
    // One branch tests for both, since it then nearly always goes the same way.
    while (slots[index][0] ^ key).min(!slots[index][0]) != 0 {
        index = if index + 1 == slots.len() { 0 } else { index + 1 };
    }
    index
}

pub(super) fn sum_by_key<S: Simd>(frame: &Frame<'_, S>, op: &SumByKey) {
    let [keys, lists] = [op.keys, op.lists].map(|tensor| frame.ids(tensor));
    let weights = frame.values(op.weights);
    let routes: &[[u32; 2]] = cast_slice(frame.ids(op.routes));
    let (capacity, cols) = (op.sums.rows.capacity, op.sums.cols);
    // The rows are not yet counted, and any of them may be written.
    frame.set_count(op.sums.rows.slot, capacity as u32);
    let (table, sums) = (frame.output(op.table), frame.output(op.sums));
    let all_local_rows = frame.shared_scratch(keys.len(), 1);
    let row_count = AtomicUsize::new(0);
    frame.each_segment(
        frame.offsets(op.offsets, op.count),
        2 * PROBE_COST,
        #[inline(always)]
        |_, items, _| {
            // SAFETY: each segment is visited once, and has its own items.
            let (slots, local_rows) = unsafe {
                (table.claim_rows(items.clone()), all_local_rows.claim_rows(items.clone()))
            };
            let slots: &mut [Slot] = cast_slice_mut(slots);
            let local_rows: &mut [u32] = cast_slice_mut(local_rows);
            let keys = &keys[items.clone()];
            let key_count = insert_keys(slots, keys, local_rows);

            let first_row = row_count.fetch_add(key_count, Relaxed);
            if first_row + key_count > capacity {
                return;
            }
            // An empty slot's row saturates, and so stays `NONE`.
            slots.iter_mut().for_each(|[_, row]| *row = row.saturating_add(first_row as u32));
            // SAFETY: the counter gives each segment its own rows.
            let sums = unsafe { sums.claim_rows(first_row..first_row + key_count) };
            sums.fill(0.0);
            for ((&key, &row), &list) in keys.iter().zip(&*local_rows).zip(&lists[items]) {
                let [column, skipped_key] = routes.get(list as usize).copied().unwrap_or([NONE; 2]);
                if key != NONE && key != skipped_key && (column as usize) < cols {
                    sums[row as usize * cols + column as usize] += weights[list as usize];
                }
            }
        },
    );
    let row_count = row_count.into_inner();
    if row_count > capacity {
        frame.report_overflow(row_count as u64, op.sums.rows);
    }
    frame.set_count(op.sums.rows.slot, if row_count > capacity { 0 } else { row_count as u32 });
}

/// Fills a hash table, numbering the distinct keys from 0. Writes each key's number, and returns their count.
#[inline(always)]
fn insert_keys(slots: &mut [Slot], keys: &[u32], rows: &mut [u32]) -> usize {
    slots.fill([NONE; 2]);
    let mut key_count = 0;
    for (&key, row) in keys.iter().zip(rows).filter(|&(&key, _)| key != NONE) {
        let slot = &mut slots[find_slot(slots, key)];
        // A new key finds the row `NONE`, which is above any count.
        *row = slot[1].min(key_count);
        key_count += u32::from(slot[1] == NONE);
        *slot = [key, *row];
    }
    key_count as usize
}

pub(super) fn find_key<S: Simd>(frame: &Frame<'_, S>, op: &FindKey) {
    let [keys, segments] = [op.keys, op.segments].map(|tensor| frame.ids(tensor));
    let offsets = frame.offsets(op.offsets, op.count);
    let table = frame.table::<u32>(op.table);
    frame.split_rows(
        [Some(op.out)],
        PROBE_COST,
        #[inline(always)]
        |items, [out], _| {
            let mut out: &mut [u32] = cast_slice_mut(out);
            let mut keys = &keys[items.clone()];
            for run in segments[items].chunk_by(u32::eq) {
                let rows = out.split_off_mut(..run.len()).unwrap_or_default();
                let keys = keys.split_off(..run.len()).unwrap_or_default();
                let segment = run[0] as usize;
                let items =
                    if segment < offsets.len() - 1 { items_of(offsets, segment) } else { 0..0 };
                let slots: &[Slot] = cast_slice(table.slice(&items));
                if slots.is_empty() {
                    rows.fill(NONE);
                    continue;
                }
                for (row, &key) in rows.iter_mut().zip(keys) {
                    *row = slots[find_slot(slots, key)][1];
                }
            }
        },
    );
}
