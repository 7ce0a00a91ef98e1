//! Deduplicating ids by a bitmap, and sorting them by counting.

use bytemuck::cast_slice_mut;
use pulp::Simd;

use super::frame::Frame;
use crate::compute::ops::{SortIds, Unique};

pub(super) fn unique<S: Simd>(frame: &Frame<'_, S>, op: &Unique) {
    let bitmap = frame.shared_scratch(op.bound.div_ceil(32), 1).into_slice();
    let bitmap: &mut [u32] = cast_slice_mut(bitmap);
    bitmap.fill(0);
    let mut distinct_count = 0;
    for &input in &op.inputs {
        for &id in frame.ids(input).iter().filter(|&&id| (id as usize) < op.bound) {
            let word = &mut bitmap[id as usize / 32];
            distinct_count += (!*word >> (id % 32)) & 1;
            *word |= 1 << (id % 32);
        }
    }
    frame.set_count(op.out.rows.slot, distinct_count);
    let out: &mut [u32] = cast_slice_mut(frame.output(op.out).into_slice());
    let mut next_row = 0;
    for (word_index, &word) in (0..).zip(&*bitmap) {
        let mut bits = word;
        while bits != 0 {
            out[next_row] = 32 * word_index + bits.trailing_zeros();
            next_row += 1;
            bits &= bits - 1;
        }
    }
}

pub(super) fn sort_ids<S: Simd>(frame: &Frame<'_, S>, op: &SortIds) {
    let ids = frame.ids(op.ids);
    let bound = frame.live(op.bound);
    // Only the entries of the distinct ids are written, and only those are read.
    let groups_by_id = op.distinct.map(|distinct| {
        let groups: &mut [u32] = cast_slice_mut(frame.shared_scratch(bound, 1).into_slice());
        for (group, &id) in (0..).zip(frame.ids(distinct)) {
            groups[id as usize] = group;
        }
        &*groups
    });
    let get_group = |id: u32| match groups_by_id {
        Some(groups) => groups.get(id as usize).map(|&group| group as usize),
        None => Some(id as usize).filter(|&id| id < bound),
    };

    let group_count = frame.live(op.group_count());
    let offsets: &mut [u32] = cast_slice_mut(frame.output(op.offsets).into_slice());
    let order: &mut [u32] = cast_slice_mut(frame.output(op.order).into_slice());
    // Each group's end is counted first, and then moved back to its start.
    offsets[..=group_count].fill(0);
    ids.iter().filter_map(|&id| get_group(id)).for_each(|group| offsets[group] += 1);
    (0..group_count).for_each(|group| offsets[group + 1] += offsets[group]);
    for (position, &id) in ids.iter().enumerate().rev() {
        if let Some(group) = get_group(id) {
            offsets[group] -= 1;
            order[offsets[group] as usize] = position as u32;
        }
    }
}
