//! Listing neighbour sets, and finding keys in lists.

use bytemuck::cast_slice_mut;
use pulp::Simd;

use super::LOOKUP;
use crate::compute::NONE;
use crate::compute::backend::cpu::frame::{Frame, TOUCH};
use crate::compute::ops::{Expand, Find};

pub fn expand<S: Simd>(frame: &Frame<'_, S>, op: &Expand) {
    let (ids, starts) = (frame.ids(op.ids), frame.ids(op.starts));
    let members = |id: u32| match starts.get(id as usize..) {
        Some(&[start, end, ..]) => start..end,
        _ => 0..0,
    };
    let offsets: &mut [u32] = cast_slice_mut(frame.output(op.offsets).into_slice());
    let offsets = &mut offsets[..=ids.len()];
    let mut total = 0;
    offsets[0] = 0;
    for (offset, &id) in offsets[1..].iter_mut().zip(ids) {
        total += members(id).len() as u64;
        *offset = total as u32;
    }
    if total > op.items.rows.capacity as u64 {
        frame.report_overflow(total, op.items.rows);
        offsets.fill(0);
        total = 0;
    }
    frame.set_count(op.items.rows.slot, total as u32);

    let (owners, items) = (frame.output(op.owners), frame.output(op.items));
    frame.each_segment(
        offsets,
        TOUCH,
        #[inline(always)]
        |segment, range, _| {
            // SAFETY: each segment is visited once, and has its own items.
            let (owners, items) =
                unsafe { (owners.claim_rows(range.clone()), items.claim_rows(range)) };
            cast_slice_mut(owners).fill(segment as u32);
            for (item, member) in cast_slice_mut(items).iter_mut().zip(members(ids[segment])) {
                *item = member;
            }
        },
    );
}

pub fn find<S: Simd>(frame: &Frame<'_, S>, op: &Find) {
    let [keys, values] = [op.keys, op.values].map(|tensor| frame.ids(tensor));
    let lists =
        op.lists.map(|lists| (frame.ids(lists.ids), frame.offsets(lists.offsets, lists.count)));
    frame.split_rows(
        [Some(op.out)],
        LOOKUP,
        #[inline(always)]
        |items, [out], _| {
            let Some((lists, offsets)) = lists else {
                return find_in(values, 0, &keys[items], cast_slice_mut(out));
            };
            let (mut out, mut start) = (cast_slice_mut(out), items.start);
            while start < items.end {
                let (list, run) = (lists[start], equal_run(&lists[start..items.end]));
                let (first, end) = match offsets.get(list as usize..) {
                    Some(&[first, end, ..]) => (first, end),
                    _ => (0, 0),
                };
                let found = out.split_off_mut(..run).unwrap_or_default();
                find_in(&values[first as usize..end as usize], first, &keys[start..][..run], found);
                start += run;
            }
        },
    );
}

/// How many ids equal the first. Whole chunks are tested without a branch, and so in vectors.
#[inline(always)]
fn equal_run(ids: &[u32]) -> usize {
    let is_equal = |chunk: &&[u32; 16]| chunk.iter().fold(0, |any, id| any | id ^ ids[0]) == 0;
    let whole = 16 * ids.as_chunks().0.iter().take_while(is_equal).count();
    whole + ids[whole..].iter().take_while(|&&id| id == ids[0]).count()
}

/// Finds keys among ascending values, of which the first has the position `first`.
#[inline(always)]
fn find_in(values: &[u32], first: u32, keys: &[u32], found: &mut [u32]) {
    const FILTER_WORDS: usize = 512;
    let search = |key: u32| values.binary_search(&key).map_or(NONE, |at| first + at as u32);
    let pairs = found.iter_mut().zip(keys);
    if let &[value] = values {
        return pairs.for_each(|(found, &key)| *found = if key == value { first } else { NONE });
    }
    if keys.len() < 32 + values.len() / 8 {
        return pairs.for_each(|(found, &key)| *found = search(key));
    }
    // Most keys are absent, and one bit tells that of nearly all of those.
    let mut filter = [0_u64; FILTER_WORDS];
    let word = |key: u32| key as usize / 64 % FILTER_WORDS;
    values.iter().for_each(|&value| filter[word(value)] |= 1 << (value % 64));
    for (found, &key) in pairs {
        *found = if filter[word(key)] >> (key % 64) & 1 == 0 { NONE } else { search(key) };
    }
}
