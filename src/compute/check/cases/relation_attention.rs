//! Attention over ragged sets.

use rand::RngExt;

use super::{EDGES, TALL};
use crate::compute::check::Case;
use crate::compute::check::sketch::Subject::{self, Smooth, Values};
use crate::compute::check::sketch::{Sketch, offsets};
use crate::compute::{EXCLUDED, Ids, MergeRule, NONE, Rows, Segments, Tensor};

pub(super) fn cases() -> Vec<Case> {
    [lookups(), segment_sums(), expansions(), rankings()].into_iter().flatten().collect()
}

/// The lengths of segments that every op on segments must cope with.
fn layouts() -> [(&'static str, Vec<usize>); 7] {
    [
        ("small", vec![3, 0, 1, 20]),
        ("no-segments", vec![]),
        ("no-items", vec![0, 0]),
        ("edges", EDGES.to_vec()),
        ("hub", vec![2, TALL, 0, 5]),
        // A GPU cuts items into chunks. These start and end on their bounds, beside them and between.
        ("long", vec![2048, 1, 4094, 700, 0, 5445, 513]),
        // Most are empty, which keeps the case cheap.
        ("tall", (0..TALL).map(|s| if s % 100 == 0 { 3 } else { 0 }).collect()),
    ]
}

fn lookups() -> Vec<Case> {
    let mut cases = Vec::new();
    let shapes =
        [(9, 7, 19), (0, 4, 3), (3, 0, 2), (1, 1, 1), (255, 40, 1), (256, 9, 4), (257, 300, 6)];
    let large = [(40, 600, 128), (5, 3, 301), (TALL, 500, 2), (50, TALL, 1)];
    for (items, rows, width) in [&shapes[..], &large].concat() {
        let gather = Case::new(format!("gather/{items}-of-{rows}x{width}"), move |s| {
            let (ids, table_rows) = (s.ids(s.live(items), 1, rows), s.live(rows));
            let words = s.gather_ids(s.ids(table_rows, width, 1 << 31), ids);
            vec![Smooth(s.gather(s.variable(table_rows, width), ids)), Subject::Ids(words)]
        });
        let dots = Case::new(format!("dots/{items}-of-{rows}x{width}"), move |s| {
            let (items, table) = (s.live(items), s.variable(s.live(rows), width));
            let queries = s.variable(s.live(50), width).at(s.ids(items, 1, 50));
            vec![Smooth(s.dots((queries, table.at(s.ids(items, 1, rows))), &[]))]
        });
        cases.extend([gather, dots].map(|case| case.quick_if(items == 9)));
    }
    // Each operand is used twice, with ids and without, so the scores and the gradients accumulate.
    for width in [1, 35] {
        cases.push(Case::new(format!("dots/accumulate-{width}"), move |s| {
            let segments = s.segments(&[4, 0, 30, 1]);
            let (items, table) = (segments.items(), s.variable(s.live(6), width));
            let queries = s.variable(segments.count(), width).at(segments.owners());
            let [keys, others] = [(); 2].map(|()| table.at(s.ids(items, 1, 6)));
            let own = s.variable(items, width).into();
            vec![Smooth(s.dots((queries, keys), &[(own, others), (queries, own), (own, own)]))]
        }));
    }
    let find = Case::new("find/edges", |s| {
        let (lists, keys) = (s.segments(EDGES), s.live(300));
        let values: Vec<u32> =
            EDGES.iter().flat_map(|&len| (0..len as u32).map(|at| at * 2)).collect();
        let values = s.given_ids(lists.items(), 1, &values);
        let near_ends = s.given_ids(keys, 1, &[0, 1, 2, 4, 6, 508, 510, 512, 514, NONE, 77]);
        let found = [near_ends, s.ids(keys, 1, 520)]
            .map(|ids| s.find(ids, s.ids(keys, 1, EDGES.len()), lists, values));
        found.map(Subject::Ids).to_vec()
    });
    cases.push(find.quick_if(true));
    for (keys, lengths) in [(0, &[2][..]), (3, &[]), (TALL, &[0, 3])] {
        cases.push(Case::new(format!("find/{keys}-in-{}", lengths.len()), move |s| {
            let (lists, keys) = (s.segments(lengths), s.live(keys));
            let values = s.given_ids(lists.items(), 1, &[1, 2, 4]);
            vec![Subject::Ids(s.find(s.ids(keys, 1, 5), s.ids(keys, 1, 2), lists, values))]
        }));
    }
    cases
}

fn segment_sums() -> Vec<Case> {
    let mut cases = Vec::new();
    for (name, lengths) in layouts() {
        let mut add = |op: &str, record: fn(&Sketch<'_>, Segments) -> Tensor| {
            let lengths = lengths.clone();
            let record = move |s: &Sketch<'_>| vec![Smooth(record(s, s.segments(&lengths)))];
            cases.push(Case::new(format!("{op}/{name}"), record).quick_if(name == "small"));
        };
        add("pool", |s, it| s.pool(s.variable(it.items(), 3), Some(s.variable(it.items(), 1)), it));
        add("softmax", |s, it| s.softmax(s.vary(s.random(it.items(), 1, 3.0)), it));
        add("log-softmax", |s, it| s.log_softmax(s.vary(s.random(it.items(), 1, 3.0)), it));
    }
    for (width, weighted) in [(1, false), (1, true), (37, false), (128, true), (257, true)] {
        let name = format!("pool/lookup-{width}{}", if weighted { "-weighted" } else { "" });
        cases.push(Case::new(name, move |s| {
            let segments = s.segments(&[5, 0, 1, 70]);
            let vectors = s.variable(s.live(9), width).at(s.ids(segments.items(), 1, 9));
            let weights = weighted.then(|| s.variable(segments.items(), 1));
            vec![Smooth(s.pool(vectors, weights, segments))]
        }));
    }
    cases.push(Case::new("pool/long-and-wide", |s| {
        let segments = s.segments(&[3, 900, 600]);
        vec![Smooth(s.pool(
            s.variable(s.live(2), 70).at(s.ids(segments.items(), 1, 2)),
            None,
            segments,
        ))]
    }));
    cases.push(Case::new("pool/equal-segments", |s| {
        let segments = s.equal_segments(s.live(6), 4);
        vec![Smooth(s.pool(s.variable(segments.items(), 5), None, segments))]
    }));
    cases.push(Case::new("softmax/extremes", |s| {
        let segments = s.segments(&[3, 2, 4, 1, 5]);
        let x = [1e3, 999.0, -1e3, -1e3, -1000.5, 0.1, EXCLUDED, 0.7, -0.2, EXCLUDED, 0.3];
        let x = s.vary(s.given(segments.items(), 1, &x));
        vec![Smooth(s.softmax(x, segments)), Values(s.log_softmax(x, segments))]
    }));
    cases
}

/// The offsets of a graph whose nodes have these degrees.
fn graph(s: &Sketch<'_>, degrees: &[usize]) -> Ids {
    s.given_ids(s.live(degrees.len() + 1), 1, &offsets(degrees))
}

/// The edges and their owners, and the degrees by way of the offsets.
fn neighbour_sets(s: &Sketch<'_>, nodes: Ids, graph: Ids, capacity: usize) -> Vec<Subject> {
    let (sets, edges) = s.expand(nodes, graph, capacity);
    let degrees = s.pool(s.fill(sets.items(), 1, 1.0), None, sets);
    vec![Subject::Ids(edges), Subject::Ids(sets.owners()), Values(degrees)]
}

fn expansions() -> Vec<Case> {
    let mut cases = Vec::new();
    let table: [(&str, usize, &[usize], usize); 7] = [
        ("no-nodes", 0, &[2, 1], 4),
        ("no-edges", 3, &[0, 0], 4),
        ("edges", 12, EDGES, 3000),
        ("255", 255, &[1, 0, 2, 5], 1500),
        ("256", 256, &[1, 0, 2, 5], 1500),
        ("257", 257, &[1, 0, 2, 5], 1500),
        ("tall", TALL, &[0, 1, 0, 0, 0], TALL),
    ];
    for (name, nodes, degrees, capacity) in table {
        cases.push(Case::new(format!("expand/{name}"), move |s| {
            neighbour_sets(s, s.ids(s.live(nodes), 1, degrees.len()), graph(s, degrees), capacity)
        }));
    }
    let table: [(&str, &[u32], &[u32], usize); 5] = [
        ("hub", &[0, 1, 2], &[0, 2, 2 + TALL as u32, 5 + TALL as u32], TALL + 9),
        ("backwards", &[0, 1, 2], &[0, 7, 3, 5], 12),
        ("full", &[1, 0, 1], &[0, 2, 5], 8),
        ("overflow-by-one", &[1, 0, 1], &[0, 2, 5], 7),
        ("overflow-past-32-bits", &[0, 0, 1], &[0, 1 << 31, (1 << 31) + 2], 7),
    ];
    for (name, nodes, starts, capacity) in table {
        cases.push(Case::new(format!("expand/{name}"), move |s| {
            let [nodes, starts] = [nodes, starts].map(|it| s.given_ids(s.live(it.len()), 1, it));
            neighbour_sets(s, nodes, starts, capacity)
        }));
    }
    for (name, capacities) in
        [("two-hops", [40, 400]), ("first-overflows", [3, 2]), ("second-overflows", [40, 9])]
    {
        let case = Case::new(format!("search/{name}"), move |s| search(s, capacities));
        cases.push(case.quick_if(name == "two-hops"));
    }
    cases.push(Case::new("search/gradient", |s| attend(s, s.ids(s.live(9), 1, 4), 40, 400)));
    let hub = Case::new("search/hub-gradient", |s| {
        attend(s, s.given_ids(s.live(4), 1, &[0, 2, 1, 3]), 6000, 6100)
    });
    cases.push(hub.real_size_if(true));
    cases
}

/// Attention over the edges of `nodes`, in a graph of four nodes whose node 2 has `max_degree` edges.
fn attend(s: &Sketch<'_>, nodes: Ids, max_degree: usize, capacity: usize) -> Vec<Subject> {
    let (sets, edges) = s.expand(nodes, graph(s, &[3, 0, max_degree, 1]), capacity);
    let queries = s.variable(nodes.rows(), 6);
    let keys = s.random(s.live(max_degree + 4), 6, 1.0).at(edges);
    let attention = s.softmax(s.dots((queries.at(sets.owners()), keys), &[]), sets);
    vec![Smooth(s.pool(keys, Some(attention), sets))]
}

/// The best ends of two hops, with every count made on the device.
fn search(s: &Sketch<'_>, capacities: [usize; 2]) -> Vec<Subject> {
    let (graph, edges) = (graph(s, &[3, 0, 6, 1, 4]), s.live(14));
    let (targets, worth) = (s.ids(edges, 1, 5), s.random(edges, 1, 2.0));
    let (first, near) = s.expand(s.given_ids(s.live(4), 1, &[2, 1, 0, 4]), graph, capacities[0]);
    let (second, far) = s.expand(s.gather_ids(targets, near), graph, capacities[1]);
    let so_far = s.gather(s.log_softmax(s.gather(worth, near), first), second.owners());
    let (scores, paths) = (s.add(so_far, s.gather(worth, far)), s.nest(first, second));
    let merged = s.merge(scores, s.gather_ids(targets, far), 5, paths, MergeRule::LogSumExp);
    let best = s.top_k(merged, paths, 3);
    vec![Values(best.scores), Subject::Ids(best.items), Subject::Ids(paths.owners())]
}

/// Scores of which many are equal, and some excluded.
fn tied_scores(s: &Sketch<'_>, items: Rows, odd_one: f32) -> Tensor {
    let scores = s.draw(items.capacity(), |rng| match rng.random_range(0..16) {
        0 => EXCLUDED,
        1 => odd_one,
        2..6 => [-0.0, 0.0, 2.5, -1.0][rng.random_range(0..4)],
        _ => rng.random_range(-3.0..2.501),
    });
    s.given(items, 1, &scores)
}

fn rankings() -> Vec<Case> {
    let mut cases = Vec::new();
    for (name, lengths) in layouts() {
        let (keys, k) = match name {
            "hub" => (3000, 1024),
            "tall" => (2, 1),
            "edges" => (100, 256),
            _ => (5, 4),
        };
        let copy = lengths.clone();
        cases.push(Case::new(format!("merge/{name}"), move |s| {
            let segments = s.segments(&copy);
            let items = segments.items();
            let (tied, ids) = (tied_scores(s, items, 2.0 * EXCLUDED), s.ids(items, 1, keys));
            let rules = [
                (tied, MergeRule::Max),
                (tied, MergeRule::LogSumExp),
                (s.random(items, 1, 1e3), MergeRule::LogSumExp),
            ];
            rules.map(|(scores, rule)| Values(s.merge(scores, ids, keys, segments, rule))).to_vec()
        }));
        cases.push(Case::new(format!("top-k/{name}"), move |s| {
            let segments = s.segments(&lengths);
            let best = s.top_k(tied_scores(s, segments.items(), f32::NAN), segments, k);
            vec![Subject::Ids(best.items), Values(best.scores)]
        }));
    }
    for (name, rule, spread) in [
        ("max", MergeRule::Max, 3.0),
        ("sum", MergeRule::LogSumExp, 3.0),
        ("steep-sum", MergeRule::LogSumExp, 200.0),
    ] {
        let case = Case::new(format!("merge/best-by-{name}"), move |s| {
            let segments = s.segments(&[3000, 0, 50, 700]);
            let (scores, keys) =
                (s.random(segments.items(), 1, spread), s.ids(segments.items(), 1, 900));
            let best = s.top_keys(scores, (keys, 900), segments, rule, 5);
            vec![Subject::Ids(best.items), Values(best.scores)]
        });
        cases.push(case.real_size_if(name == "sum"));
    }
    // Rising scores all pass the bar of a streaming top-k, and equal ones test its order.
    for (name, slope, k) in
        [("rising", 1.0, 25), ("falling", -1.0, 25), ("equal", 0.0, 257), ("best", 1.0, 1)]
    {
        cases.push(Case::new(format!("top-k/{name}"), move |s| {
            let segments = s.segments(&[2500, 30]);
            let scores: Vec<f32> = (0..2530).map(|at| slope * at as f32 - 700.0).collect();
            let best = s.top_k(s.given(segments.items(), 1, &scores), segments, k);
            vec![Subject::Ids(best.items), Values(best.scores)]
        }));
    }
    cases
}
