//! The inner loop of a sweep: each node's sum over its edges.
//!
//! Nodes are sorted by degree, so they come in long runs of one degree. Most degrees are small, and a
//! run of those gets a loop with no branch and no offset to read. Indices are unchecked here: a
//! `FieldGraph` made them.

use std::ops::{Add, Mul, Range};

use pulp::Simd;

use crate::compute::backend::cpu::frame::Frame;
use crate::compute::backend::cpu::simd::{Vector, vectorized};
use crate::compute::ops::{Sweeps, WIDE_TILE};

/// A hub's edges are summed in parts of this many, which keeps the rounding error small.
const PART: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Graph<'a> {
    pub offsets: &'a [u32],
    pub neighbours: &'a [u32],
    labels: Option<&'a [u32]>,
    couplings: &'a [f32],
}

/// All the lanes of a node, in registers.
trait Lanes<S>: Copy + Add<Output = Self> + Mul<f32, Output = Self> {
    /// The words from one node to the next.
    const STRIDE: usize;

    /// # Safety
    /// The lanes must be readable at `source`.
    unsafe fn read(simd: S, source: *const f32) -> Self;

    /// # Safety
    /// The lanes must be writable at `target`.
    unsafe fn write(self, target: *mut f32);
}

impl<S> Lanes<S> for f32 {
    const STRIDE: usize = 1;

    #[inline(always)]
    unsafe fn read(_: S, source: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory.
        unsafe { *source }
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { *target = self }
    }
}

impl<S: Simd, const N: usize> Lanes<S> for Vector<S, N> {
    const STRIDE: usize = N * S::F32_LANES;

    #[inline(always)]
    unsafe fn read(simd: S, source: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory.
        unsafe { Self::read(simd, source) }
    }

    #[inline(always)]
    unsafe fn write(self, target: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { self.write(target) }
    }
}

impl<'a> Graph<'a> {
    pub fn new<S: Simd>(frame: &'a Frame<'_, S>, sweeps: &Sweeps) -> Self {
        let (table, layout) = (frame.ids(sweeps.graph), &sweeps.layout);
        Self {
            offsets: &table[..layout.neighbours.start],
            neighbours: &table[layout.neighbours.clone()],
            labels: layout.labels.clone().map(|labels| &table[labels]),
            couplings: frame.values(sweeps.couplings),
        }
    }

    /// # Safety
    /// `messages` must hold `lanes` words for every node, and nothing may be writing those of the neighbours.
    pub unsafe fn sum_inputs<S: Simd>(
        self,
        simd: S,
        lanes: usize,
        messages: *const f32,
        nodes: Range<usize>,
        inputs: &mut [f32],
    ) {
        let edges = Edges { simd, graph: self, messages };
        // Constant tests leave one width to be compiled for each instruction set.
        let sum_runs = if lanes == 1 {
            edges.summer::<f32>()
        } else if const { S::F32_LANES == WIDE_TILE } {
            edges.summer::<Vector<S, 1>>()
        } else if const { S::F32_LANES == WIDE_TILE / 2 } {
            edges.summer::<Vector<S, 2>>()
        } else if const { S::F32_LANES == WIDE_TILE / 4 } {
            edges.summer::<Vector<S, 4>>()
        } else {
            edges.summer::<Vector<S, WIDE_TILE>>()
        };
        // SAFETY: the caller's promises are passed on.
        unsafe { sum_runs(edges, nodes, inputs) }
    }

    /// Adds one node's message to the inputs, `stride` apart, of its neighbours among `nodes`.
    pub fn spread(
        self,
        (source, message): (usize, f32),
        nodes: Range<usize>,
        inputs: &mut [f32],
        stride: usize,
    ) {
        let (first, end) = (self.offsets[source] as usize, self.offsets[source + 1] as usize);
        let first =
            first + self.neighbours[first..end].partition_point(|&it| (it as usize) < nodes.start);
        for edge in (first..end).take_while(|&edge| (self.neighbours[edge] as usize) < nodes.end) {
            let coupling = self.couplings[self.labels.map_or(0, |labels| labels[edge] as usize)];
            inputs[(self.neighbours[edge] as usize - nodes.start) * stride] += coupling * message;
        }
    }

    /// The nodes from `start` on that have this degree. Degrees never rise, so their total tells.
    #[inline(always)]
    fn run_length(self, start: usize, end: usize, degree: u32) -> usize {
        let is_even = |count: usize| {
            (self.offsets[start + count] - self.offsets[start]) as usize == count * degree as usize
        };
        if is_even(end - start) {
            end - start
        } else {
            (2..).take_while(|&count| is_even(count)).count() + 1
        }
    }
}

/// Consecutive nodes of one degree, which is not zero.
#[derive(Clone, Copy)]
struct Run {
    first_edge: usize,
    degree: usize,
    count: usize,
}

/// Its methods are unsafe as [`Graph::sum_inputs`] is, and take only edges of the graph.
#[derive(Clone, Copy)]
struct Edges<'a, S> {
    simd: S,
    graph: Graph<'a>,
    messages: *const f32,
}

impl<S: Simd> Edges<'_, S> {
    fn summer<L: Lanes<S>>(self) -> unsafe fn(Self, Range<usize>, &mut [f32]) {
        if self.graph.labels.is_some() {
            Self::sum_runs::<L, true>
        } else {
            Self::sum_runs::<L, false>
        }
    }

    unsafe fn sum_runs<L: Lanes<S>, const LABELLED: bool>(
        self,
        nodes: Range<usize>,
        inputs: &mut [f32],
    ) {
        assert_eq!(inputs.len(), nodes.len() * L::STRIDE);
        vectorized(
            self.simd,
            #[inline(always)]
            || {
                let (mut start, offsets) = (nodes.start, self.graph.offsets);
                while start < nodes.end {
                    let (first_edge, degree) =
                        (offsets[start], offsets[start + 1] - offsets[start]);
                    let count = self.graph.run_length(start, nodes.end, degree);
                    let inputs =
                        &mut inputs[(start - nodes.start) * L::STRIDE..][..count * L::STRIDE];
                    let run =
                        Run { first_edge: first_edge as usize, degree: degree as usize, count };
                    macro_rules! by_degree {
                        ($($degree:literal)*) => {
                            // SAFETY: `inputs` has room for each node of the run.
                            unsafe {
                                match degree {
                                    0 => inputs.fill(0.0),
                                    $($degree => self.sum_nodes::<L, LABELLED>(Run { degree: $degree, ..run }, inputs.as_mut_ptr()),)*
                                    _ => self.sum_nodes::<L, LABELLED>(run, inputs.as_mut_ptr()),
                                }
                            }
                        };
                    }
                    by_degree!(1 2 3 4 5 6 7 8);
                    start += count;
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn sum_nodes<L: Lanes<S>, const LABELLED: bool>(self, run: Run, inputs: *mut f32) {
        let coupling = self.graph.couplings[0];
        for node in 0..run.count {
            let first = run.first_edge + node * run.degree;
            // SAFETY: these are the node's edges, and the caller has room for its lanes.
            unsafe {
                let mut sum: L = self.sum_part::<L, LABELLED>(first, run.degree.min(PART));
                let mut done = PART;
                while done < run.degree {
                    sum = sum
                        + self.sum_part::<L, LABELLED>(first + done, (run.degree - done).min(PART));
                    done += PART;
                }
                (if LABELLED { sum } else { sum * coupling }).write(inputs.add(node * L::STRIDE));
            }
        }
    }

    /// Sums one edge or more. Four sums hide the latency of each addition.
    #[inline(always)]
    unsafe fn sum_part<L: Lanes<S>, const LABELLED: bool>(self, first: usize, count: usize) -> L {
        macro_rules! term {
            ($index:expr) => {
                // SAFETY: the index is below `count`.
                unsafe { self.term::<L, LABELLED>(first + $index) }
            };
        }
        let (mut sum, mut done) = (term!(0), 1);
        if count >= 4 {
            let mut others = [term!(1), term!(2), term!(3)];
            done = 4;
            while done + 4 <= count {
                sum = sum + term!(done);
                others = [
                    others[0] + term!(done + 1),
                    others[1] + term!(done + 2),
                    others[2] + term!(done + 3),
                ];
                done += 4;
            }
            sum = (sum + others[0]) + (others[1] + others[2]);
        }
        while done < count {
            sum = sum + term!(done);
            done += 1;
        }
        sum
    }

    #[inline(always)]
    unsafe fn term<L: Lanes<S>, const LABELLED: bool>(self, edge: usize) -> L {
        let Graph { neighbours, labels, couplings, .. } = self.graph;
        // SAFETY: a `FieldGraph` has a neighbour and a label for each edge, and each is in range.
        unsafe {
            let message = L::read(
                self.simd,
                self.messages.add(*neighbours.as_ptr().add(edge) as usize * L::STRIDE),
            );
            match labels {
                Some(labels) if LABELLED => {
                    message * *couplings.as_ptr().add(*labels.as_ptr().add(edge) as usize)
                }
                _ => message,
            }
        }
    }
}
