//! Weights, and the other forms of them that kernels read faster.
//!
//! A program that only reads a weight may read such a form in its place. Each holds exactly the same
//! values, is made by the first run that wants it, is shared by all programs, and is made again after
//! the weight has changed.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use pulp::Simd;

use super::matrix::Matrix;
use super::memory::Memory;
use super::product::{Panels, packed_len};
use super::simd::MAX_LANES;
use crate::Result;
use crate::compute::Tensor;
use crate::compute::backend::Storage;
use crate::compute::ops::{Form as ProductForm, Op};
use crate::compute::plan::{Place, Plan};

/// A table of fewer values stays in the cache as it is.
const HALVES_FROM: usize = 64 * 1024;
/// A product with fewer columns is dot products, or too small to matter.
const PANELS_FROM: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// The right operand of a product, packed.
    Panels,
    /// A table whose values all fit `bf16`, at half the bytes a row. Word `j` of a row has value `j` in
    /// its low half, and value `j + cols / 2` in its high half.
    Halves,
}

/// A form of a weight as it was at one version; none if the weight has no such form.
#[derive(Clone)]
struct Made {
    form: Form,
    cols: usize,
    version: u64,
    memory: Option<Arc<Memory>>,
}

/// One weight.
pub(super) struct Stored {
    pub memory: Memory,
    /// It rises with each change. `Weights` orders those against all reads.
    version: AtomicU64,
    made: Mutex<Vec<Made>>,
}

impl Stored {
    pub fn new(memory: Memory) -> Self {
        Self { memory, version: 1.into(), made: Mutex::default() }
    }

    fn made<S: Simd>(&self, simd: S, form: Form, cols: usize) -> Result<Made> {
        let version = self.version.load(Relaxed);
        let mut made = self.made.lock().unwrap_or_else(PoisonError::into_inner);
        made.retain(|it| it.version == version);
        if let Some(known) = made.iter().find(|it| (it.form, it.cols) == (form, cols)) {
            return Ok(known.clone());
        }
        let memory = match form {
            Form::Panels => Some(panels(simd, self.memory.words(), cols)?),
            Form::Halves => halves(self.memory.words(), cols)?,
        };
        Ok(made.push_mut(Made { form, cols, version, memory: memory.map(Arc::new) }).clone())
    }
}

impl Storage for Stored {
    fn read(&self, words: &mut [u32]) -> Result<()> {
        words.copy_from_slice(self.memory.words());
        Ok(())
    }

    fn write_at(&self, offset: usize, words: &[u32]) -> Result<()> {
        self.version.fetch_add(1, Relaxed);
        let (start, len) = (self.memory.start(), self.memory.words().len());
        // SAFETY: `Weights` lets nothing else use a storage during a write.
        let stored = unsafe { std::slice::from_raw_parts_mut(start, len) };
        stored[offset..][..words.len()].copy_from_slice(words);
        Ok(())
    }
}

fn panels<S: Simd>(simd: S, words: &[u32], cols: usize) -> Result<Memory> {
    let rows = words.len() / cols;
    let mut memory = Memory::zeroed(packed_len(rows, cols))?;
    let matrix = Matrix::new(bytemuck::cast_slice(words), rows, cols);
    Panels::pack(simd, matrix, bytemuck::cast_slice_mut(memory.words_mut()));
    Ok(memory)
}

fn halves(words: &[u32], cols: usize) -> Result<Option<Memory>> {
    let mut memory = Memory::zeroed(words.len() / 2)?;
    for (row, packed) in words.chunks_exact(cols).zip(memory.words_mut().chunks_exact_mut(cols / 2))
    {
        if row.iter().fold(0, |bits, word| bits | word) & 0xffff != 0 {
            return Ok(None);
        }
        let (low, high) = row.split_at(cols / 2);
        for (packed, (low, high)) in packed.iter_mut().zip(low.iter().zip(high)) {
            *packed = low >> 16 | high;
        }
    }
    Ok(Some(memory))
}

/// A program's weights, and the forms of them that it reads.
pub(super) struct Forms {
    pub stored: Vec<Arc<Stored>>,
    /// The places among `stored` of the weights that a run changes.
    changed: Vec<usize>,
    /// Each with its weight's place.
    wanted: Vec<(usize, Made)>,
}

impl Forms {
    pub fn new(plan: &Plan, stored: Vec<Arc<Stored>>) -> Self {
        let place = |tensor: Tensor| match plan.place(tensor) {
            Place::Stored(index) => Some(index),
            Place::Block { .. } => None,
        };
        let changed: Vec<usize> =
            plan.ops.iter().flat_map(|op| op.operands().1).filter_map(place).collect();
        // Where gradients are taken, the weights are about to change.
        let infers = !plan.ops.iter().any(|op| match op {
            Op::MatMul(op) => op.form == ProductForm::TransposeA,
            op => matches!(op, Op::LstmGrad(_)),
        });
        let is_large = |table: Tensor| {
            table.words() >= HALVES_FROM && table.cols.is_multiple_of(2 * MAX_LANES)
        };
        let wanted = plan.ops.iter().filter_map(|op| match op {
            Op::MatMul(op)
                if infers && op.form == ProductForm::Plain && op.b.cols >= PANELS_FROM =>
            {
                Some((op.b, Form::Panels))
            }
            Op::Lstm(op) if infers => Some((op.recurrent, Form::Panels)),
            Op::Dots(op) if is_large(op.table) => Some((op.table, Form::Halves)),
            Op::Pool(op) if is_large(op.table) => Some((op.table, Form::Halves)),
            _ => None,
        });
        let wanted = wanted.filter_map(|(tensor, form)| {
            let index = place(tensor).filter(|index| !changed.contains(index))?;
            Some((index, Made { form, cols: tensor.cols, version: 0, memory: None }))
        });
        Self { wanted: wanted.collect(), changed, stored }
    }

    /// Readies the forms for a run. While the weights stay as they are, it takes no lock.
    pub fn refresh<S: Simd>(&mut self, simd: S) -> Result<()> {
        for (index, made) in &mut self.wanted {
            let stored = &self.stored[*index];
            if made.version != stored.version.load(Relaxed) {
                *made = stored.made(simd, made.form, made.cols)?;
            }
        }
        self.changed.iter().for_each(|&index| _ = self.stored[index].version.fetch_add(1, Relaxed));
        Ok(())
    }

    pub fn get(&self, index: usize, form: Form, cols: usize) -> Option<&[f32]> {
        let (_, made) =
            self.wanted.iter().find(|(at, it)| (*at, it.form, it.cols) == (index, form, cols))?;
        Some(bytemuck::cast_slice(made.memory.as_ref()?.words()))
    }
}
