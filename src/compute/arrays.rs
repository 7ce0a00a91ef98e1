//! The four kernel families as plain functions of arrays, forward and backward.
//!
//! Each call records, compiles and runs a program, and copies its arrays to the device. For work
//! that repeats, record the same op once with a [`Recorder`].
//!
//! Given an `upstream` array of the output's shape, a call also gives the gradients of
//! `Σ output · upstream`.
//!
//! ```
//! use kgdial::compute::{Device, arrays};
//! use ndarray::array;
//!
//! let (query, table) = (array![[0.0, 1.0]], array![[1.0, 0.0], [0.0, 1.0]]);
//! let (gold, negatives, upstream) = ([0], array![[1]], array![[1.0]]);
//! let pass = arrays::hinge_rank(
//!     &Device::cpu(1)?,
//!     query.view(),
//!     table.view(),
//!     &gold,
//!     negatives.view(),
//!     Some(upstream.view()),
//! )?;
//! assert_eq!(pass.output, array![[1.0]]);
//! assert_eq!(pass.gradients, [array![[-1.0, 1.0]]]);
//! # Ok::<(), kgdial::Error>(())
//! ```

use ndarray::{Array2, ArrayView2, Axis, aview1};

use super::{
    Convergence, Device, Evidence, FieldGraph, Ids, NONE, Program, Recorder, Rows, Segments,
    Tensor, Weights,
};
use crate::{Error, Result};

/// What a kernel gave.
#[derive(Clone, Debug, PartialEq)]
pub struct Pass {
    /// The forward result.
    pub output: Array2<f32>,
    /// In the order that the function states, and none if there was no upstream gradient.
    pub gradients: Vec<Array2<f32>>,
}

/// [`Recorder::lstm`], where sequence `s` is the tokens `offsets[s]..offsets[s + 1]`.
/// The gradients are those of `inputs` and `recurrent`.
pub fn lstm(
    device: &Device,
    inputs: ArrayView2<'_, f32>,
    ids: &[u32],
    offsets: &[u32],
    recurrent: ArrayView2<'_, f32>,
    upstream: Option<ArrayView2<'_, f32>>,
) -> Result<Pass> {
    let weights = Weights::new(device);
    let mut call = Call::new(&weights);
    let sequences = call.segments(offsets, ids.len())?;
    let ids = call.ids("ids", column(ids), inputs.nrows())?;
    let (inputs, recurrent) = (call.matrix(inputs), call.matrix(recurrent));
    let out = call.r.lstm(inputs, ids, sequences, recurrent);
    call.run(out, upstream, &[inputs, recurrent]).map(|(pass, _)| pass)
}

/// One term of an edge's logit: its node's query times the row of `table` that the edge names.
#[derive(Clone, Copy, Debug)]
pub struct Term<'a> {
    /// A row for each node.
    pub queries: ArrayView2<'a, f32>,
    /// The vectors of entities, or those of relations.
    pub table: ArrayView2<'a, f32>,
    /// A row of `table` for each edge.
    pub ids: &'a [u32],
}

/// Each edge's log-probability among the edges of its node, as a column. Node `n` has the edges
/// `offsets[n]..offsets[n + 1]`, and an edge's logit is the sum of its terms.
/// The gradients are those of each term's queries and table.
pub fn relation_attention(
    device: &Device,
    offsets: &[u32],
    terms: &[Term<'_>],
    upstream: Option<ArrayView2<'_, f32>>,
) -> Result<Pass> {
    let Some(first) = terms.first() else {
        return Err(Error::Invalid("relation attention needs one term or more".into()));
    };
    let weights = Weights::new(device);
    let mut call = Call::new(&weights);
    let nodes = call.segments(offsets, first.ids.len())?;
    let (mut pairs, mut wanted) = (Vec::new(), Vec::new());
    for term in terms {
        let (given, needed) = (term.queries.nrows(), nodes.count().capacity());
        if given != needed {
            return Err(Error::Shape(format!("there are {given} queries for {needed} nodes")));
        }
        let ids = call.ids("ids", column(term.ids), term.table.nrows())?;
        let (queries, table) = (call.matrix(term.queries), call.matrix(term.table));
        pairs.push((queries.at(nodes.owners()), table.at(ids)));
        wanted.extend([queries, table]);
    }
    let out = call.r.log_softmax(call.r.dots(pairs[0], &pairs[1..]), nodes);
    call.run(out, upstream, &wanted).map(|(pass, _)| pass)
}

/// [`Recorder::hinge_rank`]: each query's loss, as a column. The one gradient is that of `queries`.
pub fn hinge_rank(
    device: &Device,
    queries: ArrayView2<'_, f32>,
    table: ArrayView2<'_, f32>,
    gold: &[u32],
    negatives: ArrayView2<'_, u32>,
    upstream: Option<ArrayView2<'_, f32>>,
) -> Result<Pass> {
    let weights = Weights::new(device);
    let mut call = Call::new(&weights);
    let gold = call.ids("gold", column(gold), table.nrows())?;
    let negatives = call.ids("negatives", negatives, table.nrows())?;
    let (queries, table) = (call.matrix(queries), call.matrix(table));
    let out = call.r.hinge_rank(queries, table, gold, negatives);
    call.run(out, upstream, &[queries]).map(|(pass, _)| pass)
}

/// [`Recorder::mean_field`] for each row of `evidence`, which has a column for each node, as the
/// output has. An edge is two nodes and the label that picks its coupling.
/// The gradients are those of `evidence` and, as a column, `couplings`.
///
/// # Errors
/// Also if a row has not settled after the most sweeps that `convergence` allows.
pub fn mean_field(
    device: &Device,
    evidence: ArrayView2<'_, f32>,
    edges: &[[u32; 3]],
    couplings: &[f32],
    convergence: Convergence,
    upstream: Option<ArrayView2<'_, f32>>,
) -> Result<Pass> {
    let (dialogs, nodes) = evidence.dim();
    let fits = |&[a, b, label]: &[u32; 3]| {
        a != b && (a.max(b) as usize) < nodes && (label as usize) < couplings.len()
    };
    if let Some(edge) = edges.iter().find(|edge| !fits(edge)) {
        return Err(Error::Invalid(format!(
            "the edge {edge:?} must join two different nodes below {nodes}, with a label below {}",
            couplings.len()
        )));
    }
    upstream.map_or(Ok(()), |upstream| check_upstream(upstream, evidence.dim()))?;
    let graph = FieldGraph::new(&FieldGraph::greedy_colours(nodes, edges), edges, couplings.len())?;
    let originals: Vec<usize> = (0..nodes).map(|node| graph.original(node)).collect();
    let renumbered: Vec<usize> = (0..nodes).map(|original| graph.node(original)).collect();
    let strengths: Vec<f32> = evidence.select(Axis(1), &originals).iter().copied().collect();
    let upstream = upstream.map(|upstream| upstream.select(Axis(1), &originals));
    let places: Vec<u32> = (0..).take(strengths.len()).collect();

    let mut weights = Weights::new(device);
    let tables = graph.store(&mut weights)?;
    let mut call = Call::new(&weights);
    let places = call.ids("places", column(&places), places.len())?;
    let (strengths, couplings) = (call.matrix(column(&strengths)), call.matrix(column(couplings)));
    let evidence = Evidence { lanes: 1, tiles: call.r.fixed_rows(dialogs), places, strengths };
    let solved = call.r.mean_field(&tables, couplings, evidence, convergence);
    let settled = call.r.output_ids(solved.settled);
    let upstream = upstream.as_ref().map(|upstream| upstream.view());
    let (mut pass, program) = call.run(solved.field, upstream, &[strengths, couplings])?;

    if let Some(row) = program.get_ids(settled)?.iter().position(|&sweep| sweep == 0) {
        return Err(Error::Invalid(format!(
            "row {row} has not settled after {} sweeps; weaken the couplings or allow more sweeps",
            convergence.max_sweeps
        )));
    }
    pass.output = pass.output.select(Axis(1), &renumbered);
    if let Some(gradient) = pass.gradients.first_mut() {
        let at = |(dialog, node): (usize, usize)| gradient[[dialog * nodes + renumbered[node], 0]];
        *gradient = Array2::from_shape_fn((dialogs, nodes), at);
    }
    Ok(pass)
}

fn column<T>(values: &[T]) -> ArrayView2<'_, T> {
    aview1(values).insert_axis(Axis(1))
}

fn check_upstream(upstream: ArrayView2<'_, f32>, output: (usize, usize)) -> Result<()> {
    match upstream.dim() {
        given if given == output => Ok(()),
        given => Err(Error::Shape(format!(
            "the upstream gradient is {given:?} where the output is {output:?}"
        ))),
    }
}

type Feed<'a> = Box<dyn FnOnce(&mut Program) -> Result<()> + 'a>;

/// A recording whose inputs come with their values.
struct Call<'a> {
    r: Recorder<'a>,
    weights: &'a Weights,
    feeds: Vec<Feed<'a>>,
}

impl<'a> Call<'a> {
    fn new(weights: &'a Weights) -> Self {
        Self { r: Recorder::new(weights), weights, feeds: Vec::new() }
    }

    fn rows(&self, count: usize) -> Rows {
        self.r.fixed_rows(count)
    }

    fn matrix<'b: 'a>(&mut self, values: ArrayView2<'b, f32>) -> Tensor {
        let input = self.r.input(self.rows(values.nrows()), values.ncols());
        self.feeds.push(Box::new(move |program| program.set(input, values)));
        input
    }

    /// The kernels would read an id past a table's end as zeros, which here is more likely a mistake.
    fn ids(&mut self, name: &str, ids: ArrayView2<'_, u32>, table_rows: usize) -> Result<Ids> {
        if let Some(id) = ids.iter().find(|&&id| id != NONE && id as usize >= table_rows) {
            return Err(Error::Invalid(format!(
                "{name} holds {id}, and its table has {table_rows} rows"
            )));
        }
        let input = self.r.input_ids(self.rows(ids.nrows()), ids.ncols());
        let ids: Vec<u32> = ids.iter().copied().collect();
        self.feeds.push(Box::new(move |program| program.set_ids(input, &ids)));
        Ok(input)
    }

    fn segments(&mut self, offsets: &'a [u32], items: usize) -> Result<Segments> {
        if offsets.last().is_none_or(|&end| end as usize != items) {
            return Err(Error::Shape(format!(
                "the offsets must end at {items}, the number of ids"
            )));
        }
        let segments = self.r.input_segments(self.rows(offsets.len() - 1), self.rows(items));
        self.feeds.push(Box::new(move |program| program.set_segments(segments, offsets)));
        Ok(segments)
    }

    fn run(
        self,
        out: Tensor,
        upstream: Option<ArrayView2<'_, f32>>,
        wanted: &[Tensor],
    ) -> Result<(Pass, Program)> {
        let Self { r, weights, feeds } = self;
        let seed = upstream.map(|values| (r.input(out.rows(), out.cols()), values));
        let gradients = seed.map(|(seed, _)| r.gradients(out, seed, wanted)).unwrap_or_default();
        let gradients: Vec<Tensor> = gradients.into_iter().map(|it| r.output(it)).collect();
        let out = r.output(out);
        let mut program = r.compile()?;
        feeds.into_iter().try_for_each(|feed| feed(&mut program))?;
        if let Some((seed, values)) = seed {
            check_upstream(values, (out.rows().capacity(), out.cols()))?;
            program.set(seed, values)?;
        }
        program.run(weights)?;
        let read = |tensor| program.get(tensor).map(|values| values.to_owned());
        let gradients = gradients.into_iter().map(read).collect::<Result<_>>()?;
        Ok((Pass { output: read(out)?, gradients }, program))
    }
}
