//! What a case is written with: a recorder whose inputs come with their data.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Deref;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::compute::{FieldTables, Ids, NONE, Recorder, Rows, Segments, Tensor, Weight, Weights};

/// The rows that a case leaves unused, for the sentinels.
const SPARE_ROWS: usize = 3;

/// A result of a case.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    /// Compared, and differentiated with respect to every [`Sketch::variable`].
    Smooth(Tensor),
    /// Only compared.
    Values(Tensor),
    Ids(Ids),
}

/// How an input is set.
pub(super) enum Feed {
    Rows(Rows, usize),
    Words(Tensor, Vec<u32>),
    Segments(Segments, Vec<u32>),
    /// Drawn anew for each run, between −`scale` and `scale`.
    Random {
        input: Tensor,
        scale: f32,
    },
}

/// What a sketch has gathered.
pub(super) struct Data {
    pub feeds: Vec<Feed>,
    pub variables: Vec<Tensor>,
    pub rng: Xoshiro256PlusPlus,
    /// By `Rows::slot`.
    live: HashMap<usize, usize>,
}

pub(super) struct Sketch<'w> {
    pub recorder: Recorder<'w>,
    pub data: RefCell<Data>,
    weights: Vec<Weight>,
    graph: Option<FieldTables>,
}

impl<'w> Deref for Sketch<'w> {
    type Target = Recorder<'w>;

    fn deref(&self) -> &Self::Target {
        &self.recorder
    }
}

impl<'w> Sketch<'w> {
    pub fn new(set: &'w Weights, weights: Vec<Weight>, graph: Option<FieldTables>) -> Self {
        let rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let data = Data { feeds: Vec::new(), variables: Vec::new(), rng, live: HashMap::new() };
        Self { recorder: Recorder::new(set), data: data.into(), weights, graph }
    }

    pub fn feed(&self, feed: Feed) {
        self.data.borrow_mut().feeds.push(feed);
    }

    /// A row count whose capacity is a little more than this.
    pub fn live(&self, live: usize) -> Rows {
        self.live_of(live, live + SPARE_ROWS)
    }

    pub fn live_of(&self, live: usize, capacity: usize) -> Rows {
        let rows = self.rows(capacity);
        self.data.borrow_mut().live.insert(rows.slot, live);
        self.feed(Feed::Rows(rows, live));
        rows
    }

    /// The live rows of a count that is fixed or from [`Self::live`].
    fn len(&self, rows: Rows) -> usize {
        self.data.borrow().live.get(&rows.slot).copied().unwrap_or(rows.capacity)
    }

    /// One of the case's weights.
    pub fn nth_weight(&self, index: usize) -> Tensor {
        self.weight(self.weights[index])
    }

    /// The case's graph for mean field.
    pub fn field_graph(&self) -> &FieldTables {
        self.graph.as_ref().expect("the case has a graph")
    }

    /// Random values between −`scale` and `scale`.
    pub fn random(&self, rows: Rows, cols: usize, scale: f32) -> Tensor {
        let input = self.input(rows, cols);
        self.feed(Feed::Random { input, scale });
        input
    }

    /// Random values between −1 and 1, whose gradient is checked.
    pub fn variable(&self, rows: Rows, cols: usize) -> Tensor {
        self.vary(self.random(rows, cols, 1.0))
    }

    /// Has the gradient of an input checked.
    pub fn vary(&self, input: Tensor) -> Tensor {
        self.data.borrow_mut().variables.push(input);
        input
    }

    /// These values, repeated to fill the rows.
    pub fn given(&self, rows: Rows, cols: usize, values: &[f32]) -> Tensor {
        self.given_ids(rows, cols, bytemuck::cast_slice(values)).0
    }

    /// These ids, repeated to fill the rows.
    pub fn given_ids(&self, rows: Rows, cols: usize, ids: &[u32]) -> Ids {
        let input = self.input(rows, cols);
        let words = ids.iter().copied().cycle().take(self.len(rows) * cols).collect();
        self.feed(Feed::Words(input, words));
        Ids(input)
    }

    /// Random ids into a table of `bound` rows. About one in eight is `NONE` or just past the table,
    /// and as many are the same id, a hub.
    pub fn ids(&self, rows: Rows, cols: usize, bound: usize) -> Ids {
        let (count, bound) = (self.len(rows) * cols, bound as u32);
        let ids = self.draw(count, |rng| match rng.random_range(0..16) {
            0 => NONE,
            1 => bound,
            2 | 3 => bound / 2,
            _ => rng.random_range(0..bound.max(1)),
        });
        self.given_ids(rows, cols, &ids)
    }

    pub fn draw<T>(&self, count: usize, one: impl Fn(&mut Xoshiro256PlusPlus) -> T) -> Vec<T> {
        let rng = &mut self.data.borrow_mut().rng;
        (0..count).map(|_| one(rng)).collect()
    }

    /// Segments of these lengths.
    pub fn segments(&self, lengths: &[usize]) -> Segments {
        let (count, items) = (self.live(lengths.len()), self.live(lengths.iter().sum()));
        let segments = self.input_segments(count, items);
        self.feed(Feed::Segments(segments, offsets(lengths)));
        segments
    }
}

/// The offsets of segments of these lengths.
pub(super) fn offsets(lengths: &[usize]) -> Vec<u32> {
    let mut offsets = vec![0];
    for (index, &length) in lengths.iter().enumerate() {
        offsets.push(offsets[index] + length as u32);
    }
    offsets
}
