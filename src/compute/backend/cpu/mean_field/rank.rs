//! Each dialog's best nodes. One pass finds the peak of each group of nodes, for all lanes at once.
//! A pick then looks only at the peaks and at one group.

use pulp::Simd;

use crate::compute::backend::cpu::frame::{Frame, TOUCH};
use crate::compute::backend::cpu::simd::{Vector, max, spans};
use crate::compute::ops::{RANK_GROUP, RankNodes, WIDE_TILE};
use crate::compute::{EXCLUDED, NONE, TIE_TOLERANCE};

/// Every lane's peaks, and one lane's marks.
pub(in crate::compute::backend::cpu) fn rank_scratch(op: &RankNodes) -> usize {
    (op.lanes + 1) * op.groups()
}

pub(in crate::compute::backend::cpu) fn rank_nodes<S: Simd>(frame: &Frame<'_, S>, op: &RankNodes) {
    let (simd, field, lanes, k) = (frame.simd, frame.table::<f32>(op.field), op.lanes, op.k);
    let groups = op.groups();
    frame.split_rows(
        [op.nodes, op.scores].map(Some),
        lanes * (op.candidates.len() + k * groups) * TOUCH,
        #[inline(always)]
        |tiles, [nodes, scores], scratch| {
            let (peaks, taken) = scratch[..rank_scratch(op)].split_at_mut(lanes * groups);
            let [nodes, taken] = [nodes, taken].map(bytemuck::cast_slice_mut::<_, u32>);
            let mut picks = nodes.iter_mut().zip(scores);
            for tile in tiles {
                let candidates =
                    &field.row(tile)[op.candidates.start * lanes..op.candidates.end * lanes];
                find_peaks(simd, candidates, lanes, peaks);
                for (lane, peaks) in peaks.chunks_exact_mut(groups).enumerate() {
                    taken.fill(0);
                    for (node, score) in picks.by_ref().take(k) {
                        (*node, *score) = match pick(simd, &candidates[lane..], lanes, peaks, taken)
                        {
                            Some((at, score)) => ((op.candidates.start + at) as u32, score),
                            None => (NONE, EXCLUDED),
                        };
                    }
                }
            }
        },
    );
}

/// `peaks` is `[lanes, groups]`.
#[inline(always)]
fn find_peaks<S: Simd>(simd: S, candidates: &[f32], lanes: usize, peaks: &mut [f32]) {
    let groups = peaks.len() / lanes;
    for (group, scores) in candidates.chunks(RANK_GROUP * lanes).enumerate() {
        if lanes == 1 {
            peaks[group] = max(simd, scores);
            continue;
        }
        let mut by_lane = [0.0; WIDE_TILE];
        for at in spans(simd, WIDE_TILE) {
            let mut peak = Vector::splat(simd, f32::MIN);
            for node in scores.as_chunks::<WIDE_TILE>().0 {
                peak = peak.max(at.load(node));
            }
            at.store(&mut by_lane, peak);
        }
        for (lane, peak) in by_lane.into_iter().enumerate() {
            peaks[lane * groups + group] = peak;
        }
    }
}

/// Takes the next of one lane's candidates, whose scores are `stride` apart.
#[inline(always)]
fn pick<S: Simd>(
    simd: S,
    scores: &[f32],
    stride: usize,
    peaks: &mut [f32],
    taken: &mut [u32],
) -> Option<(usize, f32)> {
    let best = Some(max(simd, peaks)).filter(|&best| best > EXCLUDED)?;
    let floor = best - TIE_TOLERANCE * best.abs();
    // A whole chunk is tested without a branch, which the compiler turns into vectors.
    let reaches = |chunk: &[f32]| chunk.iter().fold(false, |any, &peak| any | (peak >= floor));
    let start = 32 * peaks.chunks(32).position(reaches)?;
    let group = start + peaks[start..].iter().position(|&peak| peak >= floor)?;
    let (mut picked, mut peak) = (None, f32::MIN);
    let members = scores[group * RANK_GROUP * stride..].iter().step_by(stride).take(RANK_GROUP);
    for (member, &score) in members.enumerate() {
        if taken[group] >> member & 1 == 1 {
            continue;
        }
        if picked.is_none() && score >= floor {
            picked = Some((group * RANK_GROUP + member, score));
            taken[group] |= 1 << member;
        } else if score > peak {
            peak = score;
        }
    }
    peaks[group] = peak;
    picked
}
