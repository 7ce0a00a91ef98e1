//! The state of a recording: its row counts, tensors and ops.

use super::ops::Op;
use super::weights::fresh_identity;
use super::{CompileOptions, Ids, Rows, Segments, Tensor, Weight};
use crate::Error;

/// The slot of the counts in which the host numbers each run.
pub(crate) const RUN_NUMBER: usize = 0;
/// The slot to which wgpu's last dispatch copies that number, to show that the run reached its end.
#[cfg(feature = "wgpu")]
pub(crate) const FINISHED_RUN_NUMBER: usize = 1;

/// Kernels index a tensor with 32 bits.
const MAX_TENSOR_WORDS: usize = i32::MAX as usize;

/// Where a live row count comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Count {
    Fixed(usize),
    /// The host sets it with its inputs.
    Host,
    /// A multiple of a count that the host sets.
    Multiple {
        slot: usize,
        factor: usize,
    },
    /// An op sets it.
    Device,
}

/// Where a tensor's values come from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    Computed,
    /// Set by the caller before each run.
    Input,
    /// Set by the program itself before each run.
    Derived,
    Constant(Pattern),
    Weight(Weight),
    View(usize),
}

/// The contents of a constant, spelt out only if an op uses it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Pattern {
    Fill(f32),
    /// Word `i` is `i · factor / divisor`.
    Ramp {
        factor: usize,
        divisor: usize,
    },
    Words(Vec<u32>),
}

impl Pattern {
    pub fn word(&self, index: usize) -> u32 {
        match self {
            Self::Fill(value) => value.to_bits(),
            Self::Ramp { factor, divisor } => (index * factor / divisor) as u32,
            Self::Words(words) => words[index],
        }
    }
}

pub(crate) struct Tape {
    pub identity: u32,
    pub counts: Vec<Count>,
    pub tensors: Vec<(Tensor, Source)>,
    pub ops: Vec<Op>,
    pub outputs: Vec<Tensor>,
    pub segments: Vec<Segments>,
    /// For each labelled graph: its table, and the offsets and order that list its edges by label.
    pub edges_by_label: Vec<[Tensor; 3]>,
    random_op_count: u32,
    pub seed: Option<Tensor>,
    pub schedule: Option<Tensor>,
    /// The id of the first tensor that autodiff made.
    pub first_gradient: Option<usize>,
    pub options: CompileOptions,
    /// The first mistake. Recording goes on, so that a model reads as plain expressions.
    pub error: Option<Error>,
}

impl Tape {
    pub fn new(options: CompileOptions) -> Self {
        Self {
            identity: fresh_identity(),
            counts: vec![Count::Host, Count::Device],
            tensors: Vec::new(),
            ops: Vec::new(),
            outputs: Vec::new(),
            segments: Vec::new(),
            edges_by_label: Vec::new(),
            random_op_count: 0,
            seed: None,
            schedule: None,
            first_gradient: None,
            options,
            error: None,
        }
    }

    pub fn fail(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    pub fn require(&mut self, holds: bool, message: impl FnOnce() -> String) {
        if !holds {
            self.fail(Error::Shape(message()));
        }
    }

    pub fn owns(&mut self, rows: Rows) -> bool {
        let owned = rows.recording == self.identity;
        self.require(owned, || "a tensor or row count belongs to another recording".into());
        owned
    }

    /// Equal fixed counts, and equal multiples, are one count, so that their tensors fit together.
    pub fn rows(&mut self, count: Count, capacity: usize) -> Rows {
        let shared = matches!(count, Count::Fixed(_) | Count::Multiple { .. });
        let known = self.counts.iter().position(|&known| shared && known == count);
        let slot = known.unwrap_or_else(|| {
            self.counts.push(count);
            self.counts.len() - 1
        });
        Rows { recording: self.identity, slot, capacity }
    }

    pub fn fixed(&mut self, rows: usize) -> Rows {
        self.rows(Count::Fixed(rows), rows)
    }

    pub fn count(&mut self, rows: Rows) -> Count {
        if self.owns(rows) { self.counts[rows.slot] } else { Count::Host }
    }

    pub fn times(&mut self, rows: Rows, factor: usize) -> Rows {
        let capacity = rows.capacity.saturating_mul(factor);
        let count = match self.count(rows) {
            _ if factor == 1 => return rows,
            Count::Fixed(_) => Count::Fixed(capacity),
            Count::Host => Count::Multiple { slot: rows.slot, factor },
            Count::Multiple { slot, factor: inner } => {
                Count::Multiple { slot, factor: factor.saturating_mul(inner) }
            }
            Count::Device => {
                self.fail(Error::Shape("rows counted on the device cannot be multiplied".into()));
                Count::Device
            }
        };
        self.rows(count, capacity)
    }

    pub fn tensor(&mut self, rows: Rows, cols: usize, source: Source) -> Tensor {
        self.owns(rows);
        let fits = cols > 0 && rows.capacity.saturating_mul(cols) <= MAX_TENSOR_WORDS;
        self.require(fits, || {
            let rows = rows.capacity;
            format!("a {rows} × {cols} tensor needs a column and at most {MAX_TENSOR_WORDS} values")
        });
        let tensor = Tensor { id: self.tensors.len(), rows, cols };
        self.tensors.push((tensor, source));
        tensor
    }

    pub fn computed(&mut self, rows: Rows, cols: usize) -> Tensor {
        self.tensor(rows, cols, Source::Computed)
    }

    pub fn like(&mut self, tensor: Tensor) -> Tensor {
        self.computed(tensor.rows, tensor.cols)
    }

    /// Room for the offsets of `count` segments.
    pub fn offsets(&mut self, count: Rows, source: Source) -> Tensor {
        let rows = self.fixed(count.capacity.saturating_add(1));
        self.tensor(rows, 1, source)
    }

    pub fn add_segments(&mut self, count: Rows, offsets: Tensor, owners: Tensor) -> Segments {
        let segments = Segments { count, offsets, owners: Ids(owners) };
        self.segments.push(segments);
        segments
    }

    /// One row that the program fills in before each run.
    pub fn derived_row(&mut self, cols: usize) -> Tensor {
        let rows = self.fixed(1);
        self.tensor(rows, cols, Source::Derived)
    }

    /// The program's seed, and a stream number that no other random op has.
    pub fn add_random_stream(&mut self) -> (Tensor, u32) {
        let seed = self.seed.unwrap_or_else(|| self.derived_row(1));
        self.seed = Some(seed);
        self.random_op_count += 1;
        (seed, self.random_op_count - 1)
    }

    pub fn view(&mut self, source: Tensor, rows: Rows, cols: usize) -> Tensor {
        let out = self.tensor(rows, cols, Source::View(source.id));
        self.push(Op::View { source, out });
        out
    }

    pub fn push(&mut self, op: Op) {
        let (reads, writes) = op.operands();
        if reads.iter().chain(&writes).all(|tensor| self.owns(tensor.rows)) {
            self.ops.push(op);
        }
    }

    /// Whether a tensor is a weight, or a view of one.
    pub fn is_weight(&self, tensor: Tensor) -> bool {
        matches!(self.tensors[self.root(tensor.id)].1, Source::Weight(_))
    }

    /// The tensor whose memory `tensor` uses.
    pub fn root(&self, mut id: usize) -> usize {
        while let Source::View(source) = self.tensors[id].1 {
            id = source;
        }
        id
    }
}
