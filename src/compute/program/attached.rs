//! Running a program on a caller's own CUDA memory.

use super::Program;
use crate::compute::backend::cuda::Attachment;
use crate::compute::tape::Count;
use crate::compute::{Ids, Tensor, Weights};
use crate::{Error, Result};

/// Device memory of the caller's that stands for an input or an output: see [`Program::enqueue`].
#[derive(Clone, Copy, Debug)]
pub struct CudaBuffer {
    tensor: Tensor,
    address: u64,
    len: usize,
}

impl CudaBuffer {
    /// `len` row-major `f32` at a `CUdeviceptr`. For an input they are its live rows, and for an
    /// output the room that it may fill.
    pub fn new(tensor: Tensor, address: u64, len: usize) -> Self {
        Self { tensor, address, len }
    }

    /// The same, of `u32`.
    pub fn of_ids(ids: Ids, address: u64, len: usize) -> Self {
        Self::new(ids.0, address, len)
    }
}

impl Program {
    /// Queues a run on the device's stream, and returns without waiting for it. The tensors of
    /// `buffers` are copied from and to the caller's memory on the card, and never visit the host.
    ///
    /// With [`Device::on_cuda_stream`](crate::compute::Device::on_cuda_stream), the run follows the
    /// caller's earlier work, and later work sees its outputs. Other inputs, segments among them, are
    /// set as usual, and [`Self::wait`] gives the other outputs and any error of the run.
    ///
    /// While two of the program's runs are unfinished, it first waits for the older.
    ///
    /// An output whose rows are counted on the device needs room for its capacity. After a wait,
    /// [`Self::live_rows`] tells how many it has.
    ///
    /// # Errors
    /// If the device is not a CUDA card, if the program trains, or if a buffer holds the owners
    /// of input segments, which the host derives.
    ///
    /// # Safety
    /// Each buffer is memory that the card's primary context can reach, and until the run has finished
    /// nothing frees it, writes to an input's, or uses an output's.
    pub unsafe fn enqueue(&mut self, weights: &Weights, buffers: &[CudaBuffer]) -> Result<()> {
        // SAFETY: as the caller promises.
        let queued = unsafe { self.enqueue_attached(weights, buffers) };
        // The host has no values for these, so another run must set them again.
        for buffer in buffers.iter().filter(|it| it.tensor.rows.recording == self.identity) {
            self.inputs[buffer.tensor.id].iter_mut().for_each(|(_, given)| *given = 0);
        }
        self.failed = queued.is_err();
        self.finished = false;
        self.queued_count += usize::from(queued.is_ok());
        queued
    }

    /// # Safety
    /// As for [`Self::enqueue`].
    unsafe fn enqueue_attached(&mut self, weights: &Weights, buffers: &[CudaBuffer]) -> Result<()> {
        self.check_changes_no_weight()?;
        for &CudaBuffer { tensor, len, .. } in buffers {
            self.check_identity(tensor.rows)?;
            if self.plan.offset_in(tensor, &self.plan.download).is_none() {
                self.claim_for_device(tensor, len)?;
            }
        }
        let upload_len = self.prepare(weights)?;
        let attachments = buffers.iter().map(|it| self.attach(it)).collect::<Result<Vec<_>>>()?;
        // SAFETY: `attach` has kept each copy within its buffer.
        self.count_traffic(|program| unsafe {
            program.executable.launch_attached(&program.upload[..upload_len], &attachments)
        })
    }

    fn claim_for_device(&mut self, input: Tensor, len: usize) -> Result<()> {
        self.claim(input, input.whole_rows(len)?)?;
        if self.segments.iter().any(|(segments, _)| segments.owners.0.id == input.id) {
            return Err(Error::Invalid("segments must come from the host".into()));
        }
        Ok(())
    }

    fn attach(&mut self, &CudaBuffer { tensor, address, len }: &CudaBuffer) -> Result<Attachment> {
        let plan = &self.plan;
        let Some(offset) = plan.offset_in(tensor, &plan.download) else {
            let start = plan.upload.start + plan.upload_offset(tensor);
            return Ok(Attachment { words: start..start + len, address });
        };
        let words = match plan.count_sources[tensor.rows.slot] {
            Count::Device => tensor.words(),
            _ => self.upload[plan.upload_slot(tensor.rows)] as usize * tensor.cols,
        };
        if len < words {
            return Err(Error::Shape(format!("an output of {words} values has room for {len}")));
        }
        self.kept_on_device.push(offset);
        let start = plan.download.start + offset;
        Ok(Attachment { words: start..start + words, address })
    }
}
