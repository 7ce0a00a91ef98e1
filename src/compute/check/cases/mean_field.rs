//! Mean field, its gradient and the ranking of its nodes.

use rand::RngExt;

use super::TALL;
use crate::Result;
use crate::compute::check::Case;
use crate::compute::check::sketch::Sketch;
use crate::compute::check::sketch::Subject::{Ids, Smooth, Values};
use crate::compute::ops::mix;
use crate::compute::{Convergence, Evidence, FieldGraph, Fields, NONE, Tensor, WIDE_TILE};

/// Tight enough that the gradient of the sweeps is that of the fixed point.
const CLOSE: Convergence = Convergence { tolerance: 1e-6, min_sweeps: 1, max_sweeps: 8 };

/// A graph of entities, each with up to `degree` values. With `hub`, all have the first.
#[derive(Clone, Copy)]
struct Shape {
    entities: u32,
    values: u32,
    degree: u32,
    hub: bool,
    labels: u32,
    /// Joins each entity to the next, which calls for more colours.
    chained: bool,
}

const SMALL: Shape =
    Shape { entities: 23, values: 9, degree: 4, hub: false, labels: 3, chained: false };

impl Shape {
    fn graph(self) -> Result<FieldGraph> {
        let Self { entities, values, degree, hub, labels, chained } = self;
        let mut edges = Vec::new();
        for entity in values..values + entities {
            let drawn = (0..entity % (degree + 1)).map(|index| mix(entity * 16 + index) % values);
            let others = drawn
                .chain(hub.then_some(0))
                .chain((chained && entity > values).then(|| entity - 1));
            edges.extend(others.map(|other| [entity, other, mix(entity + other) % labels]));
        }
        let nodes = (values + entities) as usize;
        let sides = || (0..nodes).map(|node| u32::from(node >= values as usize)).collect();
        let colours = if chained { FieldGraph::greedy_colours(nodes, &edges) } else { sides() };
        FieldGraph::new(&colours, &edges, labels as usize)
    }

    /// Couplings that keep ρ near 0.25.
    fn couplings(self, s: &Sketch<'_>) -> Tensor {
        let share =
            if self.hub { 1.0 } else { self.degree.pow(2) as f32 / 4.0 / self.values as f32 };
        let coupling = 0.25 / (self.entities as f32 * share + self.degree as f32).sqrt();
        s.given(s.fixed_rows(self.labels as usize), 1, &[coupling, 0.4 * coupling, 0.8 * coupling])
    }

    /// Tiles with these numbers of places. One place repeats, and two more are past the last tile.
    fn evidence(self, s: &Sketch<'_>, lanes: usize, counts: &[usize]) -> Evidence {
        let cols = (self.entities + self.values) * lanes as u32;
        let tile = |(tile, &count): (u32, &usize)| {
            // Half are among the first nodes, which are the hubs.
            let bounds = [cols, 3 * lanes as u32];
            s.draw(count, |rng| {
                tile * cols + rng.random_range(0..cols) % bounds[rng.random_range(0..2)]
            })
        };
        let mut places: Vec<u32> = (0..).zip(counts).flat_map(tile).collect();
        places.extend([places.first().copied().unwrap_or(0), counts.len() as u32 * cols, NONE]);
        places.sort_unstable();
        let (tiles, items) = (s.live(counts.len()), s.live(places.len()));
        let strengths = s.given(items, 1, &[0.9, 0.3, -0.6, 1.4, 0.7, 0.2, 1.1]);
        Evidence { lanes, tiles, places: s.given_ids(items, 1, &places), strengths }
    }
}

pub(super) fn cases() -> Vec<Case> {
    [gradients(), stops(), rankings()].into_iter().flatten().collect()
}

fn gradients() -> Vec<Case> {
    let plain = Shape { labels: 1, ..SMALL };
    let many_tiles = (0..70).map(|tile| usize::from(tile % 23 == 0)).collect();
    let table = [
        ("small", SMALL, 1, vec![3, 0, 6]),
        ("wide", SMALL, WIDE_TILE, vec![40, 1]),
        ("no-dialogs", SMALL, 1, vec![]),
        ("no-edges", Shape { degree: 0, ..SMALL }, 1, vec![4]),
        ("one-coupling", Shape { degree: 13, ..plain }, 1, vec![5, 2]),
        ("one-coupling-wide", Shape { degree: 13, ..plain }, WIDE_TILE, vec![60]),
        ("many-colours", Shape { chained: true, ..SMALL }, 1, vec![7]),
        ("many-colours-wide", Shape { chained: true, ..plain }, WIDE_TILE, vec![50, 9, 0]),
        (
            "257-values",
            Shape { entities: 255, values: 257, degree: 10, ..SMALL },
            WIDE_TILE,
            vec![257],
        ),
        (
            "large-degrees",
            Shape { entities: 700, values: 5, hub: true, ..SMALL },
            WIDE_TILE,
            vec![70],
        ),
        (
            "hub",
            Shape { entities: TALL as u32, values: 999, degree: 2, hub: true, ..plain },
            1,
            vec![9],
        ),
        (
            "many-tiles",
            Shape { entities: 2, values: 1, hub: true, degree: 0, ..plain },
            1,
            many_tiles,
        ),
    ];
    let case = |(name, shape, lanes, counts): (&str, Shape, usize, Vec<usize>)| {
        let case = Case::new(format!("mean-field/{name}"), move |s| {
            let evidence = shape.evidence(s, lanes, &counts);
            s.vary(evidence.strengths);
            vec![Smooth(
                s.mean_field(s.field_graph(), s.vary(shape.couplings(s)), evidence, CLOSE).field,
            )]
        });
        case.on_graph(move || shape.graph())
            .quick_if(matches!(name, "small" | "wide"))
            .real_size_if(name == "large-degrees")
    };
    table.into_iter().map(case).collect()
}

/// Stopping early or late leaves fields that differ by far more than rounding.
fn stops() -> Vec<Case> {
    let table = [
        ("loose", Convergence { tolerance: 0.2, min_sweeps: 1, max_sweeps: 9 }, None),
        ("at-least", Convergence { tolerance: 1e3, min_sweeps: 2, max_sweeps: 9 }, None),
        ("gives-up", Convergence { tolerance: 1e-6, min_sweeps: 1, max_sweeps: 2 }, None),
        (
            "extremes",
            Convergence { tolerance: 0.01, min_sweeps: 1, max_sweeps: 3 },
            Some([1e3, -3.3e3, 1e-9]),
        ),
    ];
    let mut cases = Vec::new();
    for (name, convergence, strengths) in table {
        for (lanes, counts) in [(1, [5, 0, 2]), (WIDE_TILE, [30, 0, 4])] {
            let case = Case::new(format!("mean-field/{name}-{lanes}-lanes"), move |s| {
                let mut evidence = SMALL.evidence(s, lanes, &counts);
                if let Some(strengths) = strengths {
                    evidence.strengths = s.given(evidence.places.rows(), 1, &strengths);
                }
                let solved =
                    s.mean_field(s.field_graph(), SMALL.couplings(s), evidence, convergence);
                vec![Values(solved.field), Ids(solved.settled)]
            });
            cases.push(case.on_graph(|| SMALL.graph()));
        }
    }
    cases
}

fn rankings() -> Vec<Case> {
    // Scores a rounding error apart are tied, and those a little further are not.
    let near_ties =
        [0.0, 1.0, -2.0, 1.000_001, 0.5, 0.999_999_5, 1.000_02, 0.0, -2.000_001, 1e-20, -1e3];
    let table = [
        ("small", 3, 1, 2..45, 7, None),
        ("wide", 2, WIDE_TILE, 5..70, 4, None),
        ("no-dialogs", 0, 1, 0..3, 2, None),
        ("one-candidate", 2, WIDE_TILE, 3..4, 3, None),
        ("all", 1, 1, 0..257, 260, None),
        ("ties", 2, 1, 1..100, 99, Some(near_ties)),
        ("ties-wide", 1, WIDE_TILE, 0..33, 33, Some(near_ties)),
        ("hub", 1, 1, 7..TALL, 10, None),
        ("many-tiles", 300, 1, 0..2, 1, None),
    ];
    let case = |(name, tiles, lanes, candidates, k, scores): (
        &str,
        _,
        usize,
        std::ops::Range<usize>,
        _,
        Option<[f32; 11]>,
    )| {
        let case = Case::new(format!("rank-nodes/{name}"), move |s| {
            let (rows, cols) = (s.live(tiles), (candidates.end + 2) * lanes);
            let field = scores
                .map_or_else(|| s.random(rows, cols, 1.0), |scores| s.given(rows, cols, &scores));
            let best = s.rank_nodes(
                Fields { field, settled: crate::compute::Ids(field), lanes },
                candidates.clone(),
                k,
            );
            vec![Ids(best.items), Values(best.scores)]
        });
        case.quick_if(matches!(name, "small" | "wide"))
    };
    table.into_iter().map(case).collect()
}
