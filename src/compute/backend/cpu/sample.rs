//! Random ids.

use bytemuck::cast_slice_mut;
use pulp::Simd;

use super::frame::Frame;
use crate::compute::NONE;
use crate::compute::ops::{ReplaceIds, Sample, mix};

pub(super) fn sample<S: Simd>(frame: &Frame<'_, S>, op: &Sample) {
    let key = mix(frame.ids(op.seed)[0] ^ mix(op.stream));
    let ranges = frame.table::<u32>(op.ranges);
    let range_indices = frame.ids(op.range_indices);
    let values = op.values.map(|values| frame.ids(values));
    let out: &mut [u32] = cast_slice_mut(frame.output(op.out).into_slice());
    for (index, out) in out.iter_mut().enumerate() {
        let pair = 2 * range_indices[index % op.out.cols] as usize;
        let range = &ranges.row(index / op.out.cols)[pair..];
        let draw = mix(key.wrapping_add(index as u32));
        let position =
            draw.checked_rem(range[1].saturating_sub(range[0])).map(|step| range[0] + step);
        let id = position.and_then(|position| match values {
            Some(values) => values.get(position as usize).copied(),
            None => Some(position),
        });
        *out = id.unwrap_or(NONE);
    }
}

pub(super) fn replace_ids<S: Simd>(frame: &Frame<'_, S>, op: &ReplaceIds) {
    let key = mix(frame.ids(op.seed)[0] ^ mix(op.stream));
    let pairs = frame.ids(op.ids).iter().zip(frame.ids(op.replacements));
    let out: &mut [u32] = cast_slice_mut(frame.output(op.out).into_slice());
    for (index, (out, (&id, &replacement))) in out.iter_mut().zip(pairs).enumerate() {
        *out = if mix(key.wrapping_add(index as u32)) >= op.threshold { id } else { replacement };
    }
}
