//! The names that a user may have meant.

use super::Names;
use crate::text::fold;

const MAX_NEAREST: usize = 3;
/// Only this many characters count towards likeness, which bounds the cost of an edit distance.
const COMPARED_CHARS: usize = 64;
/// The names whose spelling is compared in full: those that share the most pairs of letters.
const SHORTLIST: usize = 1024;

fn clipped(name: &str) -> String {
    fold(name).chars().take(COMPARED_CHARS).collect()
}

/// A bit for each pair of adjacent bytes.
pub(super) fn signature(name: &str) -> u128 {
    let spaced = format!(" {} ", clipped(name));
    let bit = |pair: &[u8]| {
        (u32::from(pair[0]) << 8 | u32::from(pair[1])).wrapping_mul(0x9e37_79b1) >> 25
    };
    spaced.as_bytes().windows(2).fold(0, |bits, pair| bits | 1 << bit(pair))
}

pub(super) fn nearest(names: &Names, signatures: &[u128], name: &str) -> Vec<String> {
    let (wanted, own) = (clipped(name), signature(name));
    // Pairs that a name lacks weigh most, since a long name may hold the wanted one.
    let distance = |other: &u128| 4 * (own & !other).count_ones() + (other & !own).count_ones();
    let mut shortlist: Vec<(u32, u32)> = signatures.iter().map(distance).zip(0..).collect();
    if shortlist.len() > SHORTLIST {
        shortlist.select_nth_unstable(SHORTLIST);
        shortlist.truncate(SHORTLIST);
    }
    let scored = shortlist.iter().map(|&(_, id)| (likeness(&wanted, &clipped(names.name(id))), id));
    let mut near: Vec<_> = scored.filter(|&(likeness, _)| likeness >= 0.5).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    near.into_iter().take(MAX_NEAREST).map(|(_, id)| names.name(id).to_owned()).collect()
}

/// From 0 to 1. A name that holds the other as whole words, as `zodiac film` holds `zodiac`, counts as near.
fn likeness(wanted: &str, other: &str) -> f64 {
    let (short, long) = if wanted.len() <= other.len() { (wanted, other) } else { (other, wanted) };
    let share = short.len() as f64 / long.len().max(1) as f64;
    if !wanted.is_empty()
        && other.contains(wanted)
        && format!(" {other} ").contains(&format!(" {wanted} "))
    {
        0.7 + 0.3 * share
    } else if share >= 0.5 {
        strsim::normalized_levenshtein(short, long)
    } else {
        0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_or_partial_name_is_found_among_more_than_the_shortlist() {
        let others = (0..5 * SHORTLIST).map(|number| format!("The Story of Number {number}"));
        let names: Names =
            others.chain(["Zodiac (Crime Film)", "Jane Austen"].map(String::from)).collect();
        assert_eq!(names.nearest("jane austin"), ["Jane Austen"]);
        assert_eq!(names.nearest("Zodiac"), ["Zodiac (Crime Film)"]);
        assert_eq!(names.nearest("The Stroy of Number 4321")[0], "The Story of Number 4321");
    }
}
