//! Tensors that stay on the device between runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use memmap2::MmapMut;
use ndarray::{Array2, ArrayView2};

use super::Device;
use super::backend::Storage;
use crate::{Error, Result};

/// A number that no other set of weights or recording has, so that a stray handle is an error.
pub(super) fn fresh_identity() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A matrix of `f32` in a set of [`Weights`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weight {
    pub(super) set: u32,
    pub(super) index: usize,
    pub(super) shape: (usize, usize),
}

impl Weight {
    /// Its rows and columns.
    pub fn shape(self) -> (usize, usize) {
        self.shape
    }
}

/// A column of `u32` in a set of [`Weights`], such as a graph's offsets or targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdTable(pub(super) Weight);

/// The parameters and tables of a model, resident on one device and shared by its programs.
///
/// A program that only reads them borrows them shared, so many threads can run at once. A training
/// step borrows them exclusively.
pub struct Weights {
    pub(super) identity: u32,
    device: Device,
    storages: Vec<Arc<dyn Storage>>,
}

impl Weights {
    /// An empty set.
    pub fn new(device: &Device) -> Self {
        Self { identity: fresh_identity(), device: device.clone(), storages: Vec::new() }
    }

    /// A set with these same weights, not copies, to which more can be added. While either set
    /// changes one of them, the caller must keep the other from being used.
    pub(crate) fn extended(&self) -> Self {
        Self {
            identity: self.identity,
            device: self.device.clone(),
            storages: self.storages.clone(),
        }
    }

    /// The device that holds them.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Copies a matrix to the device.
    pub fn add(&mut self, values: ArrayView2<'_, f32>) -> Result<Weight> {
        with_words(values, |words| self.add_words(words, values.dim()))
    }

    /// Adds a matrix of zeros. On the CPU it takes no memory until it is used.
    pub(crate) fn add_zeros(&mut self, shape: (usize, usize)) -> Result<Weight> {
        Ok(self.push(self.device.0.store_zeros(shape.0 * shape.1)?, shape))
    }

    /// Copies a column of ids to the device.
    pub fn add_ids(&mut self, ids: &[u32]) -> Result<IdTable> {
        self.add_words(ids, (ids.len(), 1)).map(IdTable)
    }

    /// Copies ids to the device, as rows of `cols`.
    pub(crate) fn add_id_rows(&mut self, ids: &[u32], cols: usize) -> Result<IdTable> {
        self.add_words(ids, (ids.len() / cols, cols)).map(IdTable)
    }

    fn add_words(&mut self, words: &[u32], shape: (usize, usize)) -> Result<Weight> {
        Ok(self.push(self.device.0.store(words)?, shape))
    }

    /// Like [`Self::add`], for pages that hold just such a matrix. The CPU uses them where they are.
    pub(crate) fn adopt(&mut self, pages: MmapMut, shape: (usize, usize)) -> Result<Weight> {
        assert_eq!(pages.len(), shape.0 * shape.1 * size_of::<f32>());
        Ok(self.push(self.device.0.adopt(pages)?, shape))
    }

    fn push(&mut self, storage: Arc<dyn Storage>, shape: (usize, usize)) -> Weight {
        self.storages.push(storage);
        Weight { set: self.identity, index: self.storages.len() - 1, shape }
    }

    /// Copies a weight back from the device.
    pub fn read(&self, weight: Weight) -> Result<Array2<f32>> {
        let mut values = vec![0.0; weight.shape.0 * weight.shape.1];
        self.storage(weight)?.read(bytemuck::cast_slice_mut(&mut values))?;
        Array2::from_shape_vec(weight.shape, values)
            .map_err(|error| Error::Shape(error.to_string()))
    }

    /// Copies a table of ids back from the device.
    pub(crate) fn read_ids(&self, IdTable(table): IdTable) -> Result<Vec<u32>> {
        let mut ids = vec![0; table.shape.0 * table.shape.1];
        self.storage(table)?.read(&mut ids).map(|()| ids)
    }

    /// Replaces a weight's values. Programs that use it see them from their next run.
    pub fn write(&mut self, weight: Weight, values: ArrayView2<'_, f32>) -> Result<()> {
        if values.dim() != weight.shape {
            let (given, held) = (values.dim(), weight.shape);
            return Err(Error::Shape(format!("{given:?} values do not fit a {held:?} weight")));
        }
        with_words(values, |words| self.storage(weight)?.write(words))
    }

    /// Replaces the ids of a table from its word `offset` on.
    ///
    /// # Panics
    /// If they run past the end of the table.
    pub(crate) fn write_ids(&mut self, table: IdTable, offset: usize, ids: &[u32]) -> Result<()> {
        self.storage(table.0)?.write_at(offset, ids)
    }

    pub(super) fn storage(&self, weight: Weight) -> Result<&Arc<dyn Storage>> {
        self.check_identity(weight.set)?;
        Ok(&self.storages[weight.index])
    }

    pub(super) fn check_identity(&self, identity: u32) -> Result<()> {
        if identity == self.identity {
            return Ok(());
        }
        Err(Error::Invalid("this weight or program belongs to another set of weights".into()))
    }
}

/// Lends the values in row-major order, copying only if they are laid out otherwise.
pub(super) fn with_words<T>(values: ArrayView2<'_, f32>, visit: impl FnOnce(&[u32]) -> T) -> T {
    match values.as_slice() {
        Some(values) => visit(bytemuck::cast_slice(values)),
        None => visit(&values.iter().map(|value| value.to_bits()).collect::<Vec<u32>>()),
    }
}
