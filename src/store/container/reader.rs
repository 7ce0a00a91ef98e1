//! Opening a model.
//!
//! The file is read once and never mapped: a mapped file can change after its checksum is verified,
//! and kills the process if another program cuts it short.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::MmapMut;
use ndarray::{Array2, ArrayView2};
use safetensors::tensor::{Metadata, TensorInfo};
use serde::de::DeserializeOwned;

use super::{
    CHECKSUM_KEY, Checksum, Element, KIND_KEY, MAX_HEADER_BYTES, VERSION_KEY, get_format_version,
    is_finite,
};
use crate::store::zeroed_pages;
use crate::{Error, Result};

const MAX_MODEL_BYTES: u64 = 64 << 30;
const LENGTH_BYTES: u64 = 8;
/// Suits every element type, wherever in the file a tensor starts.
const ALIGNMENT: usize = 8;
/// A tensor of this size gets memory of its own, which the CPU backend can take over.
const OWN_MEMORY_FROM: usize = 1 << 21;
/// Small enough to stay in cache from the read to the checks.
const CHUNK_BYTES: usize = 1 << 18;

/// The content of a file whose kind, version and checksum are right, and whose numbers are finite.
pub struct Reader {
    path: PathBuf,
    entries: BTreeMap<String, String>,
    tensors: BTreeMap<String, (TensorInfo, Place)>,
    memories: Vec<Arc<MmapMut>>,
}

/// One of a reader's memories, and a tensor's bytes in it.
type Place = (usize, Range<usize>);

/// A matrix on its way to a device. One from a file goes there without a copy in between.
pub(crate) enum Matrix {
    Owned(Array2<f32>),
    Stored { memory: Arc<MmapMut>, place: Range<usize>, shape: (usize, usize) },
}

impl Matrix {
    /// Its memory, if that holds nothing else and nothing else uses it.
    pub fn into_pages(self) -> Result<MmapMut, Self> {
        match self {
            Self::Stored { memory, place, shape } if place.len() == memory.len() => {
                Arc::try_unwrap(memory).map_err(|memory| Self::Stored { memory, place, shape })
            }
            other => Err(other),
        }
    }

    pub fn view(&self) -> ArrayView2<'_, f32> {
        match self {
            Self::Owned(matrix) => matrix.view(),
            Self::Stored { memory, place, shape } => {
                ArrayView2::from_shape(*shape, bytemuck::cast_slice(&memory[place.clone()]))
                    .expect("the reader checked the shape")
            }
        }
    }
}

impl From<Array2<f32>> for Matrix {
    fn from(matrix: Array2<f32>) -> Self {
        Self::Owned(matrix)
    }
}

impl Reader {
    /// Whether a file starts as a model does: with the length of its header, which no text resembles.
    pub(crate) fn recognises(path: &Path) -> bool {
        let mut start = [0; LENGTH_BYTES as usize + 1];
        // A pipe is left alone, since what is read from it is gone.
        path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start.ends_with(b"\0\0\0\0{")
    }

    /// Reads a file that must be of this `kind`.
    pub fn open(path: &Path, kind: &str) -> Result<Self> {
        let refuse = |message: &str| Error::format(path, None, message);
        let mut file = File::open(path).map_err(Error::io(path))?;
        let metadata = file.metadata().map_err(Error::io(path))?;
        let size = metadata.len();
        if !metadata.is_file() {
            return Err(refuse("a model is a file, and this is a folder, a pipe or a device"));
        }
        if size > MAX_MODEL_BYTES {
            return Err(refuse(&format!("is over the limit of {} GiB", MAX_MODEL_BYTES >> 30)));
        }
        let (data_start, layout) = read_header(&mut file, size)
            .map_err(Error::io(path))?
            .ok_or_else(|| refuse("not a kgdial model, or one whose start is damaged"))?;
        let mut entries = BTreeMap::from_iter(layout.metadata().clone().unwrap_or_default());
        let stated_checksum = entries.remove(CHECKSUM_KEY);
        check_identity(&entries, kind).map_err(|message| refuse(&message))?;
        // safetensors has checked that the tensors fit their shapes, with no gap or overlap.
        let expected = data_start.saturating_add(layout.data_len() as u64);
        if size != expected {
            let message = format!("it has {size} bytes where its header calls for {expected}");
            return Err(damaged(path, message));
        }

        let (tensors, lengths) = place(&layout);
        let memories: io::Result<Vec<_>> = lengths.into_iter().map(zeroed_pages).collect();
        let mut memories = memories.map_err(Error::io(path))?;
        let (mut checksum, mut not_finite) = (Checksum::of_entries(&entries), None);
        for (name, (info, (memory, place))) in &tensors {
            checksum.start_tensor(name, info);
            let start = SeekFrom::Start(data_start + info.data_offsets.0 as u64);
            file.seek(start).map_err(Error::io(path))?;
            for chunk in memories[*memory][place.clone()].chunks_mut(CHUNK_BYTES) {
                file.read_exact(chunk).map_err(Error::io(path))?;
                checksum.0.update(chunk);
                if !is_finite(info.dtype, chunk) {
                    not_finite = Some(name);
                }
            }
        }
        if stated_checksum != Some(checksum.text()) {
            return Err(damaged(path, "its checksum does not match"));
        }
        if let Some(name) = not_finite {
            return Err(damaged(path, format!("{name} holds NaN or infinity")));
        }
        Ok(Self {
            path: path.to_owned(),
            entries,
            tensors,
            memories: memories.into_iter().map(Arc::new).collect(),
        })
    }

    /// Leaves the tensors' memory to the matrices that share it.
    pub(crate) fn forget_tensors(&mut self) {
        self.tensors.clear();
        self.memories.clear();
    }

    /// The format version that the file was written in.
    pub(crate) fn get_version(&self) -> u32 {
        parse_version(&self.entries).expect("`open` checked the version")
    }

    /// Whether the file holds a tensor or a JSON value of this name.
    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name) || self.entries.contains_key(name)
    }

    /// A tensor's shape and values.
    pub fn tensor<T: Element>(&self, name: &str) -> Result<(Vec<usize>, Vec<T>)> {
        let (shape, (memory, place)) = self.find::<T>(name)?;
        Ok((shape.to_vec(), bytemuck::cast_slice(&self.memories[memory][place]).to_vec()))
    }

    /// A tensor of two dimensions.
    pub fn matrix(&self, name: &str) -> Result<Array2<f32>> {
        Ok(self.shared_matrix(name)?.view().to_owned())
    }

    /// As [`Self::matrix`], without the copy. It keeps its memory, and any other tensor there, while it lives.
    pub(crate) fn shared_matrix(&self, name: &str) -> Result<Matrix> {
        match self.find::<f32>(name)? {
            // An empty tensor may claim any other length.
            (&[rows, cols], (memory, place)) if u32::try_from(rows.max(cols)).is_ok() => {
                Ok(Matrix::Stored {
                    memory: Arc::clone(&self.memories[memory]),
                    place,
                    shape: (rows, cols),
                })
            }
            _ => Err(self.damaged(format!("{name} is not a matrix"))),
        }
    }

    /// A value that was stored with [`Writer::json`](super::Writer::json).
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let text = self.entries.get(name).ok_or_else(|| self.missing(name))?;
        serde_json::from_str(text).map_err(|error| self.damaged(format!("{name}: {error}")))
    }

    /// The error for content that fails a check.
    pub fn damaged(&self, message: impl Display) -> Error {
        damaged(&self.path, message)
    }

    fn missing(&self, name: &str) -> Error {
        self.damaged(format!("{name} is missing"))
    }

    fn find<T: Element>(&self, name: &str) -> Result<(&[usize], Place)> {
        let (TensorInfo { dtype, shape, .. }, place) =
            self.tensors.get(name).ok_or_else(|| self.missing(name))?;
        if *dtype != T::DTYPE {
            return Err(self.damaged(format!("{name} is {dtype} where {} is needed", T::DTYPE)));
        }
        Ok((shape, place.clone()))
    }
}

fn damaged(path: &Path, message: impl Display) -> Error {
    let message =
        format!("the model is damaged: {message}; restore it, or delete it and train again");
    Error::format(path, None, message)
}

/// Where the data starts and how it is laid out, if this is a safetensors file.
fn read_header(file: &mut File, size: u64) -> io::Result<Option<(u64, Metadata)>> {
    let Some(room) = size.checked_sub(LENGTH_BYTES) else { return Ok(None) };
    let mut length = [0; LENGTH_BYTES as usize];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > room.min(MAX_HEADER_BYTES) {
        return Ok(None);
    }
    let mut header = vec![0; length as usize];
    file.read_exact(&mut header)?;
    Ok(serde_json::from_slice(&header).ok().map(|layout| (LENGTH_BYTES + length, layout)))
}

fn parse_version(entries: &BTreeMap<String, String>) -> Option<u32> {
    entries.get(VERSION_KEY)?.parse().ok()
}

fn check_identity(entries: &BTreeMap<String, String>, kind: &str) -> Result<(), String> {
    let max_version = get_format_version(kind);
    match entries.get(KIND_KEY).zip(parse_version(entries)) {
        None => Err("a safetensors file, but not a kgdial model".to_owned()),
        Some((found, _)) if found != kind => {
            Err(format!("holds a model of kind {found:?}, where {kind:?} is needed"))
        }
        Some((_, version)) if version > max_version => Err(format!(
            "has format version {version}, and this build reads up to {max_version}; upgrade kgdial"
        )),
        Some(_) => Ok(()),
    }
}

/// An aligned place for each tensor, and the bytes of each memory. Small tensors share the first.
fn place(layout: &Metadata) -> (BTreeMap<String, (TensorInfo, Place)>, Vec<usize>) {
    let mut lengths = vec![0usize];
    let tensors = BTreeMap::from_iter(layout.tensors()).into_iter().map(|(name, info)| {
        let bytes = info.data_offsets.1 - info.data_offsets.0;
        let memory = if bytes < OWN_MEMORY_FROM { 0 } else { lengths.len() };
        lengths.resize(lengths.len().max(memory + 1), 0);
        let start = lengths[memory].next_multiple_of(ALIGNMENT);
        lengths[memory] = start + bytes;
        (name, (info.clone(), (memory, start..start + bytes)))
    });
    (tensors.collect(), lengths)
}
