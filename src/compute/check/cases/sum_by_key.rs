//! Sums by key. The order of their rows is unspecified, so a case reads them through their keys.

use rand::RngExt;

use super::TALL;
use crate::compute::check::Case;
use crate::compute::check::sketch::Subject::Values;
use crate::compute::check::sketch::{Feed, offsets};
use crate::compute::{NONE, Summands};

#[derive(Clone, Copy)]
struct Shape {
    /// The lists in each segment.
    list_counts: &'static [usize],
    max_list_length: usize,
    key_count: usize,
    cols: usize,
    capacity: usize,
}

pub(super) fn cases() -> Vec<Case> {
    let small = Shape {
        list_counts: &[5, 0, 1, 30],
        max_list_length: 9,
        key_count: 20,
        cols: 4,
        capacity: 90,
    };
    let shapes = [
        ("small", small),
        ("no-segments", Shape { list_counts: &[], ..small }),
        ("no-items", Shape { max_list_length: 0, ..small }),
        ("one-key", Shape { list_counts: &[900, 2], key_count: 1, cols: 1, ..small }),
        ("distinct-keys", Shape { key_count: 1 << 30, cols: 16, capacity: 400, ..small }),
        (
            "hub",
            Shape { max_list_length: TALL / 9, key_count: 3000, cols: 3, capacity: TALL, ..small },
        ),
        ("overflow", Shape { capacity: 21, ..small }),
    ];
    shapes
        .into_iter()
        .map(|(name, shape)| create_case(name, shape).quick_if(name == "small"))
        .collect()
}

fn create_case(name: &str, shape: Shape) -> Case {
    let Shape { list_counts, max_list_length, key_count, cols, capacity } = shape;
    Case::new(format!("sum-by-key/{name}"), move |s| {
        let segments = s.segments(list_counts);
        let list_count = list_counts.iter().sum();
        let lengths = s.draw(list_count, |rng| rng.random_range(0..=max_list_length));
        let item_count: usize = lengths.iter().sum();
        let lists = s.input_segments(segments.items(), s.live(item_count));
        s.feed(Feed::Segments(lists, offsets(&lengths)));
        let keys = s.ids(lists.items(), 1, key_count);
        // Whole numbers, and fractions that carry into them.
        let weights = s.draw(list_count, |rng| [0.0, 3.0, rng.random()][rng.random_range(0..3)]);
        let routes = s.draw(list_count, |rng| {
            let skipped_key = if rng.random() { NONE } else { key_count as u32 / 2 };
            [rng.random_range(0..=cols as u32), skipped_key]
        });
        let weights = s.given(lists.count(), 1, &weights);
        let routes = s.given_ids(lists.count(), 2, routes.as_flattened());
        let sums =
            s.sum_by_key(Summands { segments, lists, keys, weights, routes }, cols, capacity);

        let own_segments = s.gather_ids(segments.owners(), lists.owners());
        let query_rows = s.live(300);
        let random_queries =
            (s.ids(query_rows, 1, key_count), s.ids(query_rows, 1, list_counts.len()));
        [random_queries, (keys, own_segments)]
            .map(|(keys, segments)| Values(s.gather(sums.sums, s.find_key(sums, keys, segments))))
            .to_vec()
    })
}
