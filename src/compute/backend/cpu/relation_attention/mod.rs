//! Attention over ragged sets. Ops on items are shared out by items, and ops on segments by runs of
//! whole segments with about as many items.

mod neighbours;
mod rank;
mod softmax;

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

pub(super) use self::neighbours::{expand, find};
pub(super) use self::rank::{merge, merge_scratch, top_k, top_k_scratch};
pub(super) use self::softmax::{softmax, softmax_grad};
use super::forms::Form;
use super::frame::{Frame, TOUCH, items_of};
use super::matrix::Table;
use super::product::WIDE;
use super::simd::{add_halves, dot, dot_halves, prefetch, scale_into};
use crate::compute::ops::{Dots, Gather, Pool};
use crate::compute::{NONE, Tensor};

/// How many items ahead a lookup fetches.
const LOOK_AHEAD: usize = 12;
/// A table of fewer values is likely to be in the cache.
const PREFETCH_FROM: usize = 64 * 1024;
/// The work of finding an item's row.
const LOOKUP: usize = 64;

/// The row of a table for each item.
#[derive(Clone, Copy)]
struct Lookup<'a> {
    table: Table<'a>,
    ids: Option<&'a [u32]>,
}

impl<'a> Lookup<'a> {
    fn new<S: Simd>(frame: &'a Frame<'_, S>, table: Tensor, ids: Option<Tensor>) -> Self {
        Self { table: frame.table(table), ids: ids.map(|ids| frame.ids(ids)) }
    }

    /// The same at half the bytes, if the table has that form.
    fn halved<S: Simd>(self, frame: &'a Frame<'_, S>, table: Tensor) -> Option<Self> {
        let values = frame.form(table, Form::Halves)?;
        Some(Self { table: Table { values, cols: table.cols / 2, ..self.table }, ..self })
    }

    /// The same, for a compiler that knows `cols`.
    #[inline(always)]
    fn of_width(self, cols: usize) -> Self {
        Self { table: Table { cols, ..self.table }, ..self }
    }

    #[inline(always)]
    fn id(self, item: usize) -> usize {
        match self.ids {
            Some(ids) => ids[item] as usize,
            None => item,
        }
    }

    #[inline(always)]
    fn row(self, item: usize) -> Option<&'a [f32]> {
        self.table.get(self.id(item))
    }

    /// `item` may be past the last.
    #[inline(always)]
    fn prefetch(self, item: usize) {
        if self.table.values.len() >= PREFETCH_FROM
            && let Some(&id) = self.ids.unwrap_or_default().get(item)
            && let Some(row) = self.table.get(id as usize)
        {
            prefetch(row);
        }
    }

    fn work_per_item(self) -> usize {
        LOOKUP + self.table.cols * TOUCH
    }
}

pub(super) fn gather<S: Simd>(frame: &Frame<'_, S>, op: &Gather) {
    let (simd, lookup) = (frame.simd, Lookup::new(frame, op.table, op.ids));
    let scales = op.scales.map(|scales| frame.values(scales));
    if let (1, Some(ids), None, false) = (op.out.cols, lookup.ids, scales, op.accumulate) {
        let words: &[u32] = cast_slice(lookup.table.values);
        let missing = if op.of_ids { NONE } else { 0 };
        return frame.split_rows([Some(op.out)], 4 * TOUCH, move |items, [out], _| {
            for (out, &id) in cast_slice_mut(out).iter_mut().zip(&ids[items]) {
                *out = words.get(id as usize).copied().unwrap_or(missing);
            }
        });
    }
    frame.each_row(
        op.out,
        lookup.work_per_item(),
        #[inline(always)]
        |item, out| {
            lookup.prefetch(item + LOOK_AHEAD);
            match lookup.row(item) {
                Some(row) if op.of_ids => out.copy_from_slice(row),
                Some(row) => {
                    scale_into(simd, out, scales.map_or(1.0, |it| it[item]), row, op.accumulate);
                }
                None if op.of_ids => cast_slice_mut(out).fill(NONE),
                None if op.accumulate => {}
                None => out.fill(0.0),
            }
        },
    );
}

/// Evaluates `$body` with `$width` as a constant if it is a common one. Loops over a row of that width
/// are then unrolled, with no bounds to check and no remainder to handle.
macro_rules! with_width {
    ($cols:expr, |$width:ident| $body:block) => {
        with_width!($cols, |$width| $body, 1 4 8 16 128)
    };
    ($cols:expr, |$width:ident| $body:block, $($common:literal)*) => {
        match $cols {
            $($common => {
                let $width = $common;
                $body
            })*
            $width => $body,
        }
    };
}

pub(super) fn dots<S: Simd>(frame: &Frame<'_, S>, op: &Dots) {
    let (simd, accumulate) = (frame.simd, op.accumulate);
    let queries = Lookup::new(frame, op.queries, op.query_ids);
    let keys = Lookup::new(frame, op.table, op.ids);
    let halved = keys.halved(frame, op.table);
    frame.split_rows(
        [Some(op.out)],
        keys.work_per_item(),
        #[inline(always)]
        move |items, [out], _| {
            macro_rules! score {
                ($queries:expr, $keys:expr, $dot:ident) => {{
                    let (queries, keys) = ($queries, $keys);
                    for (item, out) in items.zip(out) {
                        keys.prefetch(item + LOOK_AHEAD);
                        let score = match (queries.row(item), keys.row(item)) {
                            (Some(query), Some(key)) => $dot(simd, query, key),
                            _ => 0.0,
                        };
                        *out = if accumulate { *out + score } else { score };
                    }
                }};
            }
            match halved {
                Some(keys) => with_width!(
                    queries.table.cols,
                    |width| {
                        score!(queries.of_width(width), keys.of_width(width / 2), dot_halves)
                    },
                    128
                ),
                None => with_width!(keys.table.cols, |width| {
                    score!(queries.of_width(width), keys.of_width(width), dot)
                }),
            }
        },
    );
}

pub(super) fn pool<S: Simd>(frame: &Frame<'_, S>, op: &Pool) {
    let (simd, lookup) = (frame.simd, Lookup::new(frame, op.table, op.ids));
    let (weights, order) =
        (op.weights.map(|it| frame.values(it)), op.order.map(|it| frame.ids(it)));
    let (out, accumulate) = (frame.output(op.out), op.accumulate);
    let (offsets, halved) =
        (frame.offsets(op.offsets, op.out.rows), lookup.halved(frame, op.table));
    // Evaluates `$add` for each item that has a row.
    macro_rules! each_row {
        ($lookup:expr, $range:expr, |$weight:ident, $row:ident| $add:expr) => {{
            let lookup = $lookup;
            for at in $range {
                let (item, ahead) = match order {
                    Some(order) => (order[at], order.get(at + LOOK_AHEAD).copied().unwrap_or(NONE)),
                    None => (at as u32, (at + LOOK_AHEAD) as u32),
                };
                lookup.prefetch(ahead as usize);
                if let Some($row) = lookup.row(item as usize) {
                    let $weight = weights.map_or(1.0, |weights| weights[item as usize]);
                    $add;
                }
            }
        }};
    }
    if op.out.cols >= WIDE {
        let work = offsets[offsets.len() - 1] as usize * 4 * lookup.work_per_item();
        return frame.split_columns(
            op.out.cols,
            work,
            #[inline(always)]
            |cols| {
                for segment in 0..offsets.len() - 1 {
                    // SAFETY: the shares of columns do not overlap.
                    let out = unsafe { out.claim(segment..segment + 1, cols.clone()) }.into_slice();
                    if !accumulate {
                        out.fill(0.0);
                    }
                    each_row!(lookup, items_of(offsets, segment), |weight, row| {
                        scale_into(simd, out, weight, &row[cols.clone()], true)
                    });
                }
            },
        );
    }
    frame.each_segment(
        offsets,
        lookup.work_per_item(),
        #[inline(always)]
        move |segment, range, _| {
            // SAFETY: each segment is visited once.
            let out = unsafe { out.claim_rows(segment..segment + 1) };
            // At a known width, the sum stays in registers.
            macro_rules! sum {
                ($width:expr, $lookup:expr, |$sum:ident, $weight:ident, $row:ident| $add:expr) => {{
                    let mut room = [0.0; WIDE];
                    let $sum = &mut room[..$width];
                    if accumulate {
                        $sum.copy_from_slice(out);
                    }
                    each_row!($lookup, range, |$weight, $row| $add);
                    out.copy_from_slice($sum);
                }};
            }
            match halved {
                Some(lookup) => with_width!(
                    out.len(),
                    |width| {
                        sum!(width, lookup.of_width(width / 2), |sum, weight, row| add_halves(
                            simd, sum, weight, row
                        ))
                    },
                    128
                ),
                None => with_width!(out.len(), |width| {
                    sum!(width, lookup.of_width(width), |sum, weight, row| scale_into(
                        simd, sum, weight, row, true
                    ))
                }),
            }
        },
    );
}
