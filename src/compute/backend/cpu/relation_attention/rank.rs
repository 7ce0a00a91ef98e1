//! Merging items by key, and choosing the best.

use bytemuck::cast_slice_mut;
use pulp::Simd;

use super::LOOKUP;
use crate::compute::backend::cpu::frame::{EXP, Frame};
use crate::compute::backend::cpu::simd::{MAX_LANES, spans};
use crate::compute::ops::{Merge, TopK};
use crate::compute::tensor::EXCLUDED_BELOW;
use crate::compute::{EXCLUDED, MergeRule, NONE};

/// The buckets in which pruning sums the keys' scores.
const BUCKETS: usize = 4096;
/// The most keys for which pruning pays.
const MOST_KEPT: usize = 64;

pub fn merge_scratch(op: &Merge) -> usize {
    op.key_count + BUCKETS
}

/// A score that the best items of `keep` different keys reach.
#[inline(always)]
fn kept_score<S: Simd>(simd: S, op: &Merge, keep: usize, scores: &[f32], keys: &[u32]) -> f32 {
    let (mut kept_keys, mut kept) = ([NONE; MOST_KEPT], [EXCLUDED_BELOW; MOST_KEPT]);
    let (kept_keys, kept) = (&mut kept_keys[..keep], &mut kept[..keep]);
    let mut bar = EXCLUDED_BELOW;
    for at in spans(simd, scores.len()) {
        if !at.load(scores).any_above(bar) {
            continue;
        }
        for (&score, &key) in scores[at.range()].iter().zip(&keys[at.range()]) {
            if score > bar && (key as usize) < op.key_count {
                let known = kept_keys.iter().position(|&it| it == key);
                let place = known.or_else(|| kept.iter().position(|&it| it == bar)).unwrap_or(0);
                (kept_keys[place], kept[place]) = (key, kept[place].max(score));
                bar = kept.iter().fold(f32::INFINITY, |low, &it| if it < low { it } else { low });
            }
        }
    }
    bar
}

/// Sets `out` to one for each item that can matter to the best keys, and else to `EXCLUDED`.
#[inline(always)]
fn prune<S: Simd>(
    simd: S,
    op: &Merge,
    scores: &[f32],
    keys: &[u32],
    sums: &mut [f32],
    out: &mut [f32],
) {
    let keep = op.keep.filter(|&keep| keep <= MOST_KEPT && scores.len() >= 16 * keep);
    let bar = keep.map_or(EXCLUDED_BELOW, |keep| kept_score(simd, op, keep, scores, keys));
    let mark = |matters: bool| if matters { 1.0 } else { EXCLUDED };
    if op.rule == MergeRule::Max || bar == EXCLUDED_BELOW {
        return out.iter_mut().zip(scores).for_each(|(out, &score)| *out = mark(score >= bar));
    }
    // A key's sum is at most its bucket's. The margin covers their rounding.
    let sums = &mut sums[..BUCKETS];
    sums.fill(0.0);
    for at in spans(simd, scores.len()) {
        at.store(out, (at.load(scores) - bar).exp());
    }
    keys.iter().zip(&*out).for_each(|(&key, share)| sums[key as usize % BUCKETS] += share);
    for (out, &key) in out.iter_mut().zip(keys) {
        let sum = sums[key as usize % BUCKETS];
        *out = mark(sum >= 0.9 || sum.is_nan());
    }
}

pub fn merge<S: Simd>(frame: &Frame<'_, S>, op: &Merge) {
    let (simd, scores, keys) = (frame.simd, frame.values(op.scores), frame.ids(op.keys));
    let out = frame.output(op.out);
    frame.each_segment(
        frame.offsets(op.offsets, op.count),
        LOOKUP,
        #[inline(always)]
        |_, items, scratch| {
            let (scores, keys) = (&scores[items.clone()], &keys[items.clone()]);
            // SAFETY: each segment is visited once, and has its own items.
            let out = unsafe { out.claim_rows(items) };
            let (sums, best) = scratch.split_at_mut(BUCKETS);
            prune(simd, op, scores, keys, sums, out);
            let best: &mut [u32] = cast_slice_mut(&mut best[..op.key_count]);
            let counts = |key: usize, score: f32| key < op.key_count && score > EXCLUDED_BELOW;
            let summed = op.rule == MergeRule::LogSumExp;

            for at in spans(simd, scores.len()) {
                if !at.load(out).any_above(0.0) {
                    continue;
                }
                for item in at.range() {
                    let (key, score) = (keys[item], scores[item]);
                    if std::mem::replace(&mut out[item], EXCLUDED) < 0.0
                        || !counts(key as usize, score)
                    {
                        continue;
                    }
                    // The table is never cleared. An entry that names an earlier item with this key and
                    // a share in the result was set for that item, and any other is left over.
                    let best = &mut best[key as usize];
                    let leader = *best as usize;
                    let known = leader < item && keys[leader] == key && out[leader] != EXCLUDED;
                    // For a sum, a leader holds the total of its group's exponentials over its own.
                    let own = if summed { 1.0 } else { score };
                    if !known {
                        (*best, out[item]) = (item as u32, own);
                    } else if score > scores[leader] {
                        let total = std::mem::replace(&mut out[leader], EXCLUDED);
                        *best = item as u32;
                        out[item] =
                            if summed { 1.0 + total * (scores[leader] - score).exp() } else { own };
                    } else if summed {
                        out[leader] += (score - scores[leader]).exp();
                    }
                }
            }
            for at in spans(simd, if summed { scores.len() } else { 0 }) {
                if at.load(out).any_above(0.0) {
                    let totals = out[at.range()].iter_mut().zip(&scores[at.range()]);
                    totals
                        .filter(|(total, _)| **total > 0.0)
                        .for_each(|(it, score)| *it = score + it.ln());
                }
            }
        },
    );
}

/// Room for twice `k` candidates and one vector more, of two words each.
pub fn top_k_scratch(k: usize) -> usize {
    2 * (2 * k + MAX_LANES)
}

/// A number that is lower for a better item, and ends in its position.
#[inline(always)]
fn rank_key(score: f32, position: usize) -> u64 {
    // Adding zero makes the two zeros equal.
    let bits = (score + 0.0).to_bits();
    let descending = if bits >> 31 == 1 { bits } else { !bits ^ 1 << 31 };
    u64::from(descending) << 32 | position as u64
}

pub fn top_k<S: Simd>(frame: &Frame<'_, S>, op: &TopK) {
    let (simd, all_scores, k) = (frame.simd, frame.values(op.scores), op.k);
    let (positions, values) = (frame.output(op.positions), frame.output(op.values));
    frame.each_segment(
        frame.offsets(op.offsets, op.count),
        EXP,
        #[inline(always)]
        |segment, items, scratch| {
            let scores = &all_scores[items.clone()];
            let candidates: &mut [u64] = cast_slice_mut(&mut scratch[..top_k_scratch(k)]);
            // An item is a candidate only if it beats the k-th best that is known.
            let (mut bar, mut count) = (EXCLUDED_BELOW, 0);
            for at in spans(simd, scores.len()) {
                if !at.load(scores).any_above(bar) {
                    continue;
                }
                for (item, &score) in (items.start + at.range().start..).zip(&scores[at.range()]) {
                    candidates[count] = rank_key(score, item);
                    count += usize::from(score > bar);
                }
                if count >= 2 * k {
                    let (_, &mut last, _) = candidates[..count].select_nth_unstable(k - 1);
                    (bar, count) = (all_scores[last as u32 as usize], k);
                }
            }
            candidates[..count].sort_unstable();

            let places = segment * k..(segment + 1) * k;
            // SAFETY: each segment is visited once, and has its own places.
            let (positions, values) =
                unsafe { (positions.claim_rows(places.clone()), values.claim_rows(places)) };
            let mut best = candidates[..count].iter().map(|&key| key as u32);
            for (position, value) in cast_slice_mut(positions).iter_mut().zip(values) {
                (*position, *value) =
                    best.next().map_or((NONE, EXCLUDED), |item| (item, all_scores[item as usize]));
            }
        },
    );
}
