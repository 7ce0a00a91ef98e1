//! The kernel families on NumPy arrays. Each gives its output, and then its gradients.

use kgdial::compute::Convergence;
use kgdial::compute::arrays::{self, Pass, Term};
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::Device;
use crate::caller::detach;

type Matrix<'py> = PyReadonlyArray2<'py, f32>;
type Ids<'py> = PyReadonlyArray1<'py, u32>;
type Arrays<'py> = PyResult<Vec<Bound<'py, PyArray2<f32>>>>;

fn run<'py>(py: Python<'py>, kernel: impl FnOnce() -> kgdial::Result<Pass> + Send) -> Arrays<'py> {
    let Pass { output, gradients } = detach(py, |_| kernel())?;
    Ok([output].into_iter().chain(gradients).map(|array| array.into_pyarray(py)).collect())
}

#[pyfunction]
pub fn lstm<'py>(
    py: Python<'py>,
    device: &Device,
    inputs: Matrix<'py>,
    ids: Ids<'py>,
    offsets: Ids<'py>,
    recurrent: Matrix<'py>,
    upstream: Option<Matrix<'py>>,
) -> Arrays<'py> {
    let (inputs, recurrent) = (inputs.as_array(), recurrent.as_array());
    let (ids, offsets) = (ids.as_slice()?, offsets.as_slice()?);
    let upstream = upstream.as_ref().map(|it| it.as_array());
    run(py, || arrays::lstm(&device.0, inputs, ids, offsets, recurrent, upstream))
}

#[pyfunction]
pub fn relation_attention<'py>(
    py: Python<'py>,
    device: &Device,
    offsets: Ids<'py>,
    terms: Vec<(Matrix<'py>, Matrix<'py>, Ids<'py>)>,
    upstream: Option<Matrix<'py>>,
) -> Arrays<'py> {
    let terms = terms.iter().map(|(queries, table, ids)| {
        Ok(Term { queries: queries.as_array(), table: table.as_array(), ids: ids.as_slice()? })
    });
    let (terms, offsets) = (terms.collect::<PyResult<Vec<_>>>()?, offsets.as_slice()?);
    let upstream = upstream.as_ref().map(|it| it.as_array());
    run(py, || arrays::relation_attention(&device.0, offsets, &terms, upstream))
}

#[pyfunction]
pub fn hinge_rank<'py>(
    py: Python<'py>,
    device: &Device,
    queries: Matrix<'py>,
    table: Matrix<'py>,
    gold: Ids<'py>,
    negatives: PyReadonlyArray2<'py, u32>,
    upstream: Option<Matrix<'py>>,
) -> Arrays<'py> {
    let (queries, table) = (queries.as_array(), table.as_array());
    let (gold, negatives) = (gold.as_slice()?, negatives.as_array());
    let upstream = upstream.as_ref().map(|it| it.as_array());
    run(py, || arrays::hinge_rank(&device.0, queries, table, gold, negatives, upstream))
}

/// `edges` has three numbers for each, end to end.
#[pyfunction]
pub fn mean_field<'py>(
    py: Python<'py>,
    device: &Device,
    evidence: Matrix<'py>,
    edges: Ids<'py>,
    couplings: PyReadonlyArray1<'py, f32>,
    convergence: (f32, usize),
    upstream: Option<Matrix<'py>>,
) -> Arrays<'py> {
    let (evidence, couplings) = (evidence.as_array(), couplings.as_slice()?);
    let (edges, _) = edges.as_slice()?.as_chunks();
    let (tolerance, max_sweeps) = convergence;
    let convergence = Convergence { tolerance, min_sweeps: 1, max_sweeps };
    let upstream = upstream.as_ref().map(|it| it.as_array());
    run(py, || arrays::mean_field(&device.0, evidence, edges, couplings, convergence, upstream))
}
