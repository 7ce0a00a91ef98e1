//! The hinge rank loss and its slopes, in one pass over the negatives.

use pulp::Simd;

use super::frame::{Frame, TOUCH};
use super::simd::{dot, prefetch, scale_into, spans};
use crate::compute::ops::HingeRank;

pub(super) fn hinge_rank<S: Simd>(frame: &Frame<'_, S>, op: &HingeRank) {
    let (simd, queries, table) = (frame.simd, frame.table(op.queries), frame.table(op.table));
    let (gold, negatives) = (frame.ids(op.gold), frame.table::<u32>(op.negatives));
    let width = queries.cols;
    frame.split_rows(
        [Some(op.loss), op.slopes],
        negatives.cols * width * 2 * TOUCH,
        #[inline(always)]
        |rows, [losses, slopes], scratch| {
            losses.fill(0.0);
            slopes.fill(0.0);
            let (mut slopes, probe) = (slopes.chunks_exact_mut(width), &mut scratch[..width]);
            for (row, loss) in rows.zip(losses) {
                let (query, mut slopes) = (queries.row(row), slopes.next());
                let Some(target) = table.get(gold[row] as usize) else { continue };
                let rivals = negatives.row(row).iter().filter(|&&id| id != gold[row]);
                let rivals = rivals.filter_map(|&id| table.get(id as usize));
                rivals.clone().for_each(prefetch);

                // n·y − q·(y − n) = n·(y + q) − q·y, which is one dot product for each negative.
                for at in spans(simd, width) {
                    at.store(probe, at.load(target) + at.load(query));
                }
                let (gold_score, mut violations) = (dot(simd, query, target), 0.0);
                for rival in rivals {
                    let term = dot(simd, rival, probe) - gold_score;
                    if term <= 0.0 {
                        continue;
                    }
                    *loss += term;
                    violations += 1.0;
                    if let Some(slopes) = &mut slopes {
                        scale_into(simd, slopes, 1.0, rival, true);
                    }
                }
                if let Some(slopes) = slopes {
                    scale_into(simd, slopes, -violations, target, true);
                }
            }
        },
    );
}
