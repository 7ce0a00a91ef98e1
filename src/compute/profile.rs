//! The time and the work of each op.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;

use super::ops::{Form, Op, Sweeps};
use super::{Rows, Tensor};

thread_local! {
    static TOTALS: RefCell<Option<BTreeMap<String, OpTime>>> = const { RefCell::new(None) };
}

/// All the runs of one kind and width of op.
#[derive(Clone, Debug, Default, Serialize)]
pub struct OpTime {
    /// The op, with the sizes that do not change from run to run.
    pub name: String,
    /// How often it ran.
    pub calls: u64,
    /// Their time in all.
    pub seconds: f64,
    /// The multiplications and additions of its products.
    pub flops: f64,
    /// What it read and wrote, whether in a cache or in memory.
    pub bytes: f64,
}

/// While it lives, every program that this thread runs is timed op by op. That slows a GPU.
pub struct Profiler(PhantomData<*const ()>);

impl Profiler {
    /// Starts from no runs.
    pub fn start() -> Self {
        TOTALS.set(Some(BTreeMap::new()));
        Self(PhantomData)
    }

    /// The ops, slowest first.
    pub fn finish(self) -> Vec<OpTime> {
        let mut ops: Vec<OpTime> = TOTALS.take().unwrap_or_default().into_values().collect();
        ops.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        ops
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        TOTALS.take();
    }
}

pub(super) fn is_on() -> bool {
    TOTALS.with_borrow(Option::is_some)
}

/// Adds one run, which ended with these live row counts.
pub(super) fn add(ops: &[Op], times: &[Duration], counts: &[u32]) {
    TOTALS.with_borrow_mut(|totals| {
        let Some(totals) = totals else { return };
        for (op, time) in ops.iter().zip(times) {
            let (name, (products, words)) = (name(op), work(op, counts));
            let total = totals.entry(name.clone()).or_insert(OpTime { name, ..OpTime::default() });
            total.calls += 1;
            total.seconds += time.as_secs_f64();
            total.flops += 2.0 * products;
            total.bytes += 4.0 * words;
        }
    });
}

fn name(op: &Op) -> String {
    let variant = format!("{op:?}");
    let kind = variant.split(['(', ' ']).next().unwrap_or_default();
    match op {
        Op::MatMul(op) => match op.form {
            Form::Plain => format!("{kind} x·W {}×{}", op.a.cols, op.out.cols),
            Form::TransposeA => format!("{kind} xᵀ·y {}×{}", op.a.cols, op.out.cols),
            Form::TransposeB => format!("{kind} x·Wᵀ {}×{}", op.out.cols, op.a.cols),
        },
        Op::Dots(op) => format!("{kind} {}", op.table.cols),
        Op::Update(op) if op.ids.is_some() => format!("{kind} rows"),
        Op::Gather(_) | Op::Pool(_) | Op::Map(_) | Op::MapGrad(_) => {
            format!("{kind} {}", op.operands().1[0].cols)
        }
        _ => kind.to_owned(),
    }
}

/// An op's multiply-adds, and the words that it moves. Mean field counts only its least sweeps.
fn work(op: &Op, counts: &[u32]) -> (f64, f64) {
    let rows = |rows: Rows| f64::from(counts[rows.slot]);
    let words = |tensor: Tensor| rows(tensor.rows) * tensor.cols as f64;
    let (reads, writes) = op.operands();
    let written: f64 = writes.iter().copied().map(words).sum();
    let all = written + reads.iter().copied().map(words).sum::<f64>();
    let looked_up = |items: Tensor, table: Tensor| {
        let read = words(items) * table.cols as f64;
        (read, read + written)
    };
    let swept = |sweeps: &Sweeps, state: Tensor| {
        let edges = sweeps.layout.neighbours.len() as f64 * rows(state.rows);
        let (times, lanes) = (sweeps.min_sweeps as f64, sweeps.lanes as f64);
        (times * edges * lanes / 2.0, times * (edges * (lanes + 1.0) + written))
    };
    match op {
        Op::MatMul(op) => (words(op.a) * op.out.cols as f64, all),
        Op::Lstm(op) => (words(op.out) * (4 * op.hidden) as f64, 4.0 * words(op.out) + written),
        Op::LstmGrad(op) => (words(op.out) * (8 * op.hidden) as f64, all),
        Op::Dots(op) => looked_up(op.out, op.table),
        Op::Pool(op) => match op.order.or(op.ids).or(op.weights) {
            Some(items) => looked_up(items, op.table),
            None => (words(op.table), all),
        },
        Op::HingeRank(op) => looked_up(op.negatives, op.table),
        Op::Expand(op) => (0.0, 2.0 * words(op.items)),
        Op::Gather(_) | Op::Find(_) | Op::FindKey(_) | Op::Sample(_) => (0.0, 2.0 * written),
        Op::Update(op) => (0.0, words(op.gradient) * (1 + 2 * writes.len()) as f64),
        Op::MeanField(op) => swept(&op.sweeps, op.mean),
        Op::MeanFieldGrad(op) => swept(&op.sweeps, op.mean),
        _ => (0.0, all),
    }
}
