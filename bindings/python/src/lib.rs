//! The native module of the Python package, typed by `kgdial/_native.pyi`.
//!
//! Structured values cross as the JSON that the command and the server use, so the three agree to
//! the digit. The package's own Python gives them their types.

mod caller;
mod ikg;
mod json;
mod kernels;
mod pool;
mod walker;

use kgdial::compute;
use pyo3::prelude::*;

#[pyclass(frozen, module = "kgdial._native")]
struct Device(compute::Device);

#[pymethods]
impl Device {
    #[new]
    fn new(py: Python<'_>, name: &str, threads: usize) -> PyResult<Self> {
        caller::detach(py, |caller| {
            compute::Device::open_reporting(name.parse()?, threads, |it| caller.warn(it)).map(Self)
        })
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        Device,
        ikg::Ikg,
        kernels::{hinge_rank, lstm, mean_field, relation_attention},
        walker::Walker,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
