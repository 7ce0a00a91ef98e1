//! The ops once more, in `f64` and as plainly as they can be written. It has no backward ops: a
//! gradient is judged by finite differences.

mod dense;
mod families;
mod mean_field;
mod relation_attention;
mod sample;
mod sort;
mod sum_by_key;

use std::collections::HashMap;
use std::ops::Range;

use ndarray::Array2;

use crate::compute::ops::Op;
use crate::compute::plan::{Place, Plan};
use crate::compute::tape::Count;
use crate::compute::{Precision, Rows, Tensor};

/// What a run started from.
#[derive(Clone, Copy)]
pub(super) struct Sources<'a> {
    pub plan: &'a Plan,
    pub upload: &'a [u32],
    /// The words of each of the plan's storages.
    pub stored: &'a [Vec<u32>],
    /// What the operands of its products are rounded to.
    pub precision: Precision,
}

impl Sources<'_> {
    /// The live value of a count that is not made on the device.
    pub fn host_rows(plan: &Plan, upload: &[u32], rows: Rows) -> usize {
        match plan.count_sources[rows.slot] {
            Count::Fixed(rows) => rows,
            Count::Multiple { slot, factor } => {
                upload[plan.upload_slot(Rows { slot, ..rows })] as usize * factor
            }
            Count::Host | Count::Device => upload[plan.upload_slot(rows)] as usize,
        }
    }

    fn words(&self, tensor: Tensor) -> &[u32] {
        match self.plan.place(tensor) {
            Place::Stored(index) => &self.stored[index],
            Place::Block { offset, .. } => match offset.checked_sub(self.plan.upload.start) {
                Some(offset) => &self.upload[offset..],
                None => &self.plan.constants[offset..],
            },
        }
    }
}

pub(super) struct Reference<'a> {
    sources: Sources<'a>,
    /// The live rows of what has been computed, by tensor. Every `u32` is exact as an `f64`.
    computed: HashMap<usize, Array2<f64>>,
    /// The counts that ops have set, by slot.
    counts: HashMap<usize, usize>,
    /// The rows needed by the first op that overflowed, and its capacity.
    pub overflow: Option<(usize, usize)>,
}

impl<'a> Reference<'a> {
    pub fn new(sources: Sources<'a>) -> Self {
        Self { sources, computed: HashMap::new(), counts: HashMap::new(), overflow: None }
    }

    pub fn run(mut self, ops: &[Op]) -> Self {
        for op in ops {
            match op {
                Op::View { source, out } => self.fill(*out, self.values(*source)),
                Op::MatMul(op) => self.mat_mul(op),
                Op::SumRows(op) => self.sum_rows(op),
                Op::CopyColumns(op) => self.copy_columns(op),
                Op::Normalize(op) => self.normalize(op),
                Op::LogSumExp(op) => self.log_sum_exp(op),
                Op::Map(op) => self.map(op),
                Op::Dropout(op) => self.dropout(op),
                Op::Lstm(op) => self.lstm(op),
                Op::Expand(op) => self.expand(op),
                Op::Find(op) => self.find(op),
                Op::Gather(op) => self.gather(op),
                Op::Dots(op) => self.dots(op),
                Op::Pool(op) => self.pool(op),
                Op::Softmax(op) => self.softmax(op),
                Op::Merge(op) => self.merge(op),
                Op::TopK(op) => self.top_k(op),
                Op::Unique(op) => self.unique(op),
                Op::SortIds(op) => self.sort_ids(op),
                Op::SumByKey(op) => self.sum_by_key(op),
                Op::FindKey(op) => self.find_key(op),
                Op::Sample(op) => self.sample(op),
                Op::ReplaceIds(op) => self.replace_ids(op),
                Op::HingeRank(op) => self.hinge_rank(op),
                Op::MeanField(op) => self.mean_field(op),
                Op::RankNodes(op) => self.rank_nodes(op),
                Op::Update(op) => self.update(op),
                backward => unreachable!("a training case must do without {backward:?}"),
            }
        }
        self
    }

    fn live(&self, rows: Rows) -> usize {
        let Sources { plan, upload, .. } = self.sources;
        self.counts
            .get(&rows.slot)
            .copied()
            .unwrap_or_else(|| Sources::host_rows(plan, upload, rows))
    }

    fn shape(&self, tensor: Tensor) -> (usize, usize) {
        (self.live(tensor.rows), tensor.cols)
    }

    fn load<T>(&self, tensor: Tensor, computed: fn(f64) -> T, word: fn(u32) -> T) -> Array2<T> {
        if let Some(values) = self.computed.get(&tensor.id) {
            return values.mapv(computed);
        }
        let words = self.sources.words(tensor);
        Array2::from_shape_fn(self.shape(tensor), |(row, col)| word(words[row * tensor.cols + col]))
    }

    pub fn values(&self, tensor: Tensor) -> Array2<f64> {
        self.load(tensor, |value| value, |word| f32::from_bits(word).into())
    }

    pub fn ids(&self, tensor: Tensor) -> Array2<u32> {
        self.load(tensor, |value| value as u32, |word| word)
    }

    /// All of a tensor's values, in row-major order.
    fn column(&self, tensor: Tensor) -> Vec<f64> {
        self.values(tensor).into_iter().collect()
    }

    /// All of a tensor's ids, in row-major order.
    fn indices(&self, tensor: Tensor) -> Vec<usize> {
        self.ids(tensor).into_iter().map(|id| id as usize).collect()
    }

    /// The items of each live segment.
    fn segments(&self, offsets: Tensor, count: Rows) -> Vec<Range<usize>> {
        self.indices(offsets).windows(2).take(self.live(count)).map(|it| it[0]..it[1]).collect()
    }

    /// The rows `ids` of a table, with zeros for those that it lacks.
    fn look_up(&self, table: Tensor, ids: Option<Tensor>) -> Array2<f64> {
        let table = self.values(table);
        let Some(ids) = ids.map(|ids| self.indices(ids)) else { return table };
        let value =
            |(item, col): (usize, usize)| table.get((ids[item], col)).copied().unwrap_or(0.0);
        Array2::from_shape_fn((ids.len(), table.ncols()), value)
    }

    pub fn set_values(&mut self, tensor: Tensor, values: Array2<f64>) {
        assert_eq!(values.dim(), self.shape(tensor));
        self.computed.insert(tensor.id, values);
    }

    /// Sets a tensor from its first values in row-major order.
    fn fill<T: Into<f64>>(&mut self, out: Tensor, values: impl IntoIterator<Item = T>) {
        let mut values = values.into_iter();
        let next = || values.next().map_or(f64::NAN, Into::into);
        self.set_values(out, Array2::from_shape_simple_fn(self.shape(out), next));
    }

    /// Sets a tensor, or adds to it, from a formula for each row and column.
    fn write(&mut self, out: Tensor, accumulate: bool, value: impl Fn(usize, usize) -> f64) {
        let values = Array2::from_shape_fn(self.shape(out), |(row, col)| value(row, col));
        self.set_values(out, if accumulate { values + self.values(out) } else { values });
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn log_sum_exp(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let max = values.clone().fold(f64::NEG_INFINITY, f64::max);
    max + values.map(|value| (value - max).exp()).sum::<f64>().ln()
}
