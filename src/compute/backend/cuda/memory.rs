//! Device memory, and the page-locked host memory that a run copies from and to.

use std::any::Any;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::{result, sys};

use super::driver::{Context, Current, Owned, check, failed};
use crate::Result;
use crate::compute::Traffic;
use crate::compute::backend::Storage;
use crate::compute::backend::gpu::{Argument, Buffer, WORD};
use crate::compute::plan::{POISON, Place, Plan};

/// The driver refuses to allocate nothing.
fn bytes_for(words: usize) -> usize {
    words.max(1) * WORD
}

pub(super) struct Memory {
    allocation: Owned<sys::CUdeviceptr>,
    words: usize,
}

impl Memory {
    pub fn new(context: &Arc<Context>, words: usize) -> Result<Self> {
        let _current = context.enter()?;
        let bytes = bytes_for(words);
        // SAFETY: the memory starts out undefined, and only ever holds plain words.
        let address = unsafe { result::malloc_sync(bytes) };
        let address = address.map_err(failed(&format!("allocate {bytes} bytes")))?;
        // SAFETY: the allocation is new.
        Ok(Self { allocation: unsafe { Owned::new(context, address, sys::cuMemFree_v2) }, words })
    }

    pub fn address(&self, word: usize) -> sys::CUdeviceptr {
        self.allocation.raw + (word * WORD) as u64
    }

    fn fill(&self, word: u32) -> Result<()> {
        // SAFETY: it covers exactly the allocation.
        self.in_order(0..self.words, |stream| unsafe {
            sys::cuMemsetD32Async(self.address(0), word, self.words, stream)
        })
    }

    /// Touches the words of `range` after all earlier work, and waits until that is done.
    fn in_order(
        &self,
        range: Range<usize>,
        enqueue: impl FnOnce(sys::CUstream) -> sys::CUresult,
    ) -> Result<()> {
        assert!(range.end <= self.words, "a copy stays within its allocation");
        if range.is_empty() {
            return Ok(());
        }
        let context = &self.allocation.context;
        context.watch(context.enter().and_then(|current| {
            check(enqueue(context.stream), "copy")?;
            Traffic::record(|totals| totals.waits += 1);
            context.synchronize(&current)
        }))
    }
}

impl Storage for Memory {
    fn read(&self, words: &mut [u32]) -> Result<()> {
        let (host, bytes) = (words.as_mut_ptr().cast(), size_of_val(words));
        // SAFETY: `in_order` checks the size, and the copy ends before `words` is given back.
        self.in_order(0..words.len(), |stream| unsafe {
            Traffic::record(|totals| totals.bytes_to_host += bytes as u64);
            sys::cuMemcpyDtoHAsync_v2(host, self.address(0), bytes, stream)
        })
    }

    fn write_at(&self, offset: usize, words: &[u32]) -> Result<()> {
        let bytes = size_of_val(words);
        // SAFETY: as for `read`.
        self.in_order(offset..offset + words.len(), |stream| unsafe {
            Traffic::record_copy_to_device(bytes);
            sys::cuMemcpyHtoDAsync_v2(self.address(offset), words.as_ptr().cast(), bytes, stream)
        })
    }
}

/// All the device memory that a program's kernels point to.
pub(super) struct Blocks {
    /// It keeps the weights alive.
    pub plan: Arc<Plan>,
    blocks: Vec<Memory>,
}

impl Blocks {
    pub fn new(context: &Arc<Context>, plan: &Arc<Plan>, sizes: &[usize]) -> Result<Self> {
        let blocks =
            sizes.iter().map(|&it| Memory::new(context, it)).collect::<Result<Vec<_>>>()?;
        if plan.options.poison_memory {
            blocks.iter().try_for_each(|block| block.fill(POISON))?;
        }
        blocks[0].write(&plan.constants)?;
        Ok(Self { plan: Arc::clone(plan), blocks })
    }

    /// The address of a word of block 0.
    pub fn exchange(&self, word: usize) -> sys::CUdeviceptr {
        self.blocks[0].address(word)
    }

    pub fn address(&self, Buffer { place, start, .. }: Buffer) -> sys::CUdeviceptr {
        match place {
            Place::Block { block, offset } => self.blocks[block].address(offset + start),
            Place::Stored(index) => (&*self.plan.storages[index] as &dyn Any)
                .downcast_ref::<Memory>()
                .expect("a program's weights are on its device")
                .address(start),
        }
    }

    pub fn encode(&self, argument: Argument) -> u64 {
        match argument {
            Argument::Buffer(buffer) => buffer.map_or(0, |buffer| self.address(buffer)),
            Argument::Count(slot) => self.exchange(self.plan.counts.start + slot),
            Argument::U32(value) => value.into(),
            Argument::F32(value) => value.to_bits().into(),
        }
    }
}

/// Page-locked words, zero at first. The card reaches them without the host's help.
pub(super) struct Pinned {
    allocation: Owned<*mut c_void>,
    words: usize,
}

impl Pinned {
    pub fn new(context: &Arc<Context>, words: usize, _: &Current) -> Result<Self> {
        let bytes = bytes_for(words);
        // SAFETY: the allocation is new and page-aligned, and is zeroed before anything reads it.
        unsafe {
            let raw = result::malloc_host(bytes, 0);
            let raw = raw.map_err(failed(&format!("lock {bytes} bytes of host memory")))?;
            raw.write_bytes(0, bytes);
            Ok(Self { allocation: Owned::new(context, raw, sys::cuMemFreeHost), words })
        }
    }

    pub fn pointer(&self, word: usize) -> *mut c_void {
        self.allocation.raw.wrapping_byte_add(word * WORD)
    }

    /// # Safety
    /// No copy may write to it while the slice lives.
    pub unsafe fn words(&self) -> &[u32] {
        // SAFETY: the allocation holds this many initialised words.
        unsafe { std::slice::from_raw_parts(self.pointer(0).cast(), self.words) }
    }

    /// # Safety
    /// No copy may use it while the slice lives.
    pub unsafe fn words_mut(&mut self) -> &mut [u32] {
        // SAFETY: the allocation holds this many initialised words.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(0).cast(), self.words) }
    }
}
