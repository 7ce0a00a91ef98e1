//! Deduplicating ids, and sorting them for the gradient of a lookup.

use super::TALL;
use crate::compute::UpdateRule;
use crate::compute::check::Case;
use crate::compute::check::sketch::Sketch;
use crate::compute::check::sketch::Subject::{Ids, Smooth, Values};

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    // A block lists 8,192 ids of the bitmap.
    for (count, bound) in
        [(0, 5), (3, 0), (9, 7), (300, 33), (500, 8192), (900, 8193), (TALL, TALL)]
    {
        let case = Case::new(format!("unique/{count}-below-{bound}"), move |s| {
            let (distinct, positions) = s.unique(s.ids(s.live(count), 1, bound), bound);
            vec![Ids(distinct), Ids(positions)]
        });
        cases.push(case.quick_if(count == 900));
    }
    // One merge sorts up to 4,096 ids, and two sort 65,536.
    for (count, capacity) in [(4096, 4096), (4097, 4100), (300, 70_000)] {
        cases.push(Case::new(format!("sort-ids/{count}-of-{capacity}"), move |s| {
            let ids = s.ids(s.live_of(count, capacity), 1, 700);
            vec![Smooth(s.gather(s.variable(s.live(700), 1), ids))]
        }));
    }
    cases.push(Case::new("sort-ids/computed-ids-and-rows", |s| {
        let (distinct, positions) = s.unique(s.ids(s.live(60), 1, 40), 40);
        let rows = s.tanh(s.gather(s.variable(s.live(40), 3), distinct));
        vec![Smooth(s.gather(rows, positions))]
    }));
    for (name, has_second_lookup) in [("distinct-ids", false), ("computed-ids", true)] {
        let case = Case::new(format!("update/sparse-{name}"), move |s: &Sketch<'_>| {
            let table = s.nth_weight(0);
            let ids = s.gather_ids(s.ids(s.live(25), 1, 50), s.ids(s.live(30), 1, 25));
            let (distinct, positions) = s.unique(ids, 50);
            let mut rows = s.gather(s.gather(table, distinct), positions);
            if has_second_lookup {
                rows = s.add(rows, s.gather(table, ids));
            }
            vec![Values(s.dots((rows.into(), s.random(ids.rows(), 3, 1.0).into()), &[]))]
        });
        let training = Some(UpdateRule::Adagrad { epsilon: 0.1 });
        cases.push(Case { weights: vec![(50, 3)], training, ..case });
    }
    cases
}
