//! The one table of cases, in a file for each group of ops.
//!
//! Rows are live below their capacity unless a name says `full`, and [`Sketch::ids`] mixes `NONE`,
//! ids past the table and a hub into every lookup. Most sizes are small, so that an emulated GPU can
//! run them all.
//!
//! [`Sketch::ids`]: super::sketch::Sketch::ids

mod dense;
mod families;
mod mean_field;
mod relation_attention;
mod sample;
mod sort;
mod sum_by_key;
mod training;

use super::Case;

/// More rows than a GPU's grid has places in one dimension.
const TALL: usize = 66_001;

/// Lengths of segments: none, one, and either side of a workgroup's size.
const EDGES: &[usize] = &[0, 1, 255, 256, 257, 0, 3];

/// Every case of the check.
pub fn cases() -> Vec<Case> {
    let groups = [
        dense::cases,
        relation_attention::cases,
        sort::cases,
        sum_by_key::cases,
        sample::cases,
        families::cases,
        mean_field::cases,
        training::cases,
    ];
    groups.into_iter().flat_map(|group| group()).collect()
}
