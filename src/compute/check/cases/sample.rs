//! Random ids.

use super::TALL;
use crate::compute::NONE;
use crate::compute::check::Case;
use crate::compute::check::sketch::Subject::Ids;

/// Pairs of start and end: ordinary, of one id, empty, backwards, partly past the values, and the widest.
const RANGES: [u32; 14] = [0, 50, 7, 8, 3, 3, 9, 2, 45, 60, 0, NONE, 10, 20];

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for row_count in [0, 9, 257, TALL] {
        let sample = Case::new(format!("sample/{row_count}-rows"), move |s| {
            let ranges = s.given_ids(s.live(row_count), 4, &RANGES);
            let values = s.ids(s.live(50), 1, 1 << 31);
            [None, Some(values)].map(|values| Ids(s.sample(ranges, &[1, 0, 0], values))).to_vec()
        });
        let replace = Case::new(format!("replace-ids/{row_count}-rows"), move |s| {
            let rows = s.live(row_count);
            vec![Ids(s.replace_ids(s.ids(rows, 3, 1 << 31), s.ids(rows, 3, 9), 0.3))]
        });
        cases.extend([sample, replace].map(|case| case.quick_if(row_count == 9)));
    }
    cases
}
