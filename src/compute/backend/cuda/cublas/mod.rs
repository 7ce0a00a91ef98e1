//! Large products by cuBLAS, where that library loads.

mod library;

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cudarc::driver::sys::{CUdeviceptr, CUresult};

use self::library::{Handle, Library, SUCCESS};
use super::driver::{Context, Current, Owned};
use super::memory::{Blocks, Memory};
use crate::compute::Precision;
use crate::compute::backend::Storage;
use crate::compute::backend::gpu::{Buffer, Destination, Product, WORD};
use crate::compute::ops::Form;
use crate::compute::plan::Plan;
use crate::compute::tape::Count;
use crate::{Error, Result};

/// Whether cuBLAS should take a product of so many rows. It must be told them by the host.
pub(super) fn is_large(plan: &Plan, product: &Product, rows: usize) -> bool {
    let per_row = product.groups * product.width * product.destination.out.cols;
    plan.count_sources[product.rows.slot] != Count::Device
        && rows.saturating_mul(per_row) >= plan.options.min_cublas_multiplications
}

/// A context's cuBLAS, or why it has none. It is slow to load, so it waits for a program that may use it.
#[derive(Default)]
pub(super) struct LazyCublas(OnceLock<Result<Arc<Cublas>, String>>);

impl LazyCublas {
    pub fn get(&self, context: &Arc<Context>, current: &Current) -> Option<Arc<Cublas>> {
        self.0.get_or_init(|| Cublas::find(context, current).map(Arc::new)).clone().ok()
    }

    /// `None` until it has been looked for.
    pub fn description(&self) -> Option<String> {
        Some(match self.0.get()? {
            Ok(cublas) => format!("cuBLAS {}", cublas.library.version),
            Err(absence) => absence.clone(),
        })
    }
}

/// A handle on the context's stream. Programs share it, because destroying one waits for the whole card.
pub(super) struct Cublas {
    library: Library,
    handle: Mutex<Owned<(Handle, Library)>>,
}

/// A row-major operand.
#[derive(Clone, Copy)]
struct Matrix {
    address: CUdeviceptr,
    /// The words from one row to the next.
    stride: usize,
    is_transposed: bool,
}

impl Cublas {
    /// The first build that suits the card and works on it.
    fn find(context: &Arc<Context>, current: &Current) -> Result<Self, String> {
        let mut rejected = None;
        for library in Library::all() {
            let fault = if library.version.suits(context.card.capability, context.card.driver) {
                let opened = Self::open(library, context, current);
                match opened.filter(|it| it.passes_a_trial(context, current).unwrap_or(false)) {
                    Some(cublas) => return Ok(cublas),
                    None => "fails a trial product",
                }
            } else {
                "does not suit the card or its driver"
            };
            rejected.get_or_insert(format!(": {} {fault}", library.version));
        }
        Err(format!("no cuBLAS{}", rejected.unwrap_or_default()))
    }

    fn open(library: Library, context: &Arc<Context>, _: &Current) -> Option<Self> {
        unsafe fn destroy((handle, library): (Handle, Library)) -> CUresult {
            // SAFETY: `Owned` passes the handle once.
            unsafe { (library.destroy)(handle) };
            CUresult::CUDA_SUCCESS
        }
        let mut raw = null_mut();
        // SAFETY: the handle is new, and `Owned` keeps the context, and so the stream, alive.
        unsafe {
            ((library.create)(&mut raw) == SUCCESS).then_some(())?;
            let handle = Mutex::new(Owned::new(context, (raw, library), destroy));
            ((library.set_stream)(raw, context.stream) == SUCCESS)
                .then_some(Self { library, handle })
        }
    }

    /// A build may start, and then have no kernel for the card.
    fn passes_a_trial(&self, context: &Arc<Context>, current: &Current) -> Result<bool> {
        let mut words = [1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 0, 0].map(|it: u8| f32::from(it).to_bits());
        let memory = Memory::new(context, words.len())?;
        memory.write(&words)?;
        let at = |word| Matrix { address: memory.address(word), stride: 2, is_transposed: false };
        let out = (memory.address(8), false);
        // SAFETY: the memory holds the three matrices, and `read` waits for the card.
        unsafe { self.gemm([at(0), at(4)], out, [2; 3], Precision::F32, current) }?;
        memory.read(&mut words)?;
        Ok(context.card.is_dry_run() || words[8..] == [19.0, 22.0, 43.0, 50.0].map(f32::to_bits))
    }

    /// Starts a product of `rows` live rows. With a bias, the result must hold that already.
    ///
    /// # Safety
    /// `rows` is within the capacity, and `blocks` live until the card has finished.
    pub unsafe fn multiply(
        &self,
        (product, precision): (&Product, Precision),
        rows: usize,
        blocks: &Blocks,
        current: &Current,
    ) -> Result<()> {
        let Product { a, width, b, form, groups, destination, .. } = *product;
        let Destination { out, bias, accumulate } = destination;
        let (transposes_a, n) = (form == Form::TransposeA, out.cols);
        let (m, k) = if transposes_a { (width, rows) } else { (rows, width) };
        let at = |buffer, word: usize| blocks.address(buffer) + (word * WORD) as u64;
        let [b_buffer, out_buffer] = [b, out].map(|tensor| Buffer::of(tensor, &blocks.plan));
        for group in 0..groups {
            let operands = [
                (at(a, group * width), groups * width, transposes_a),
                (at(b_buffer, group * n), b.cols, form == Form::TransposeB),
            ]
            .map(|(address, stride, is_transposed)| Matrix {
                address,
                stride,
                is_transposed,
            });
            let out = (at(out_buffer, group * m * n), accumulate || bias.is_some());
            // SAFETY: the recorder has checked the shapes, and the caller vouches for the rest.
            unsafe { self.gemm(operands, out, [m, n, k], precision, current) }?;
        }
        Ok(())
    }

    /// Starts `out[m, n] = a[m, k] · b[k, n]`, or adds that to `out`.
    ///
    /// # Safety
    /// The matrices have those shapes and fewer than 2³¹ words, and live until the card has finished.
    unsafe fn gemm(
        &self,
        [a, b]: [Matrix; 2],
        (out, adds): (CUdeviceptr, bool),
        [m, n, k]: [usize; 3],
        precision: Precision,
        _: &Current,
    ) -> Result<()> {
        const FLOAT: c_int = 0;
        const DEFAULT_ALGORITHM: c_int = -1;
        // `CUBLAS_COMPUTE_32F`, and its `FAST` forms.
        let compute = match precision {
            Precision::F32 => 68,
            Precision::F16 => 74,
            Precision::Bf16 => 75,
            Precision::Tf32 => 77,
        };
        let handle = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        // cuBLAS is column-major, so it sees each tensor transposed, and computes outᵀ = bᵀ · aᵀ.
        // SAFETY: as the caller promises. The factors are read during the call.
        let status = unsafe {
            (self.library.gemm)(
                handle.raw.0,
                b.is_transposed.into(),
                a.is_transposed.into(),
                n as c_int,
                m as c_int,
                k as c_int,
                &1.0,
                b.address,
                FLOAT,
                b.stride as c_int,
                a.address,
                FLOAT,
                a.stride as c_int,
                &f32::from(adds),
                out,
                FLOAT,
                n as c_int,
                compute,
                DEFAULT_ALGORITHM,
            )
        };
        match status {
            SUCCESS => Ok(()),
            _ => Err(Error::Device(format!("cuBLAS could not multiply: status {status}"))),
        }
    }
}
