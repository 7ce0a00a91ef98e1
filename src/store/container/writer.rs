//! Saving a model.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use ndarray::ArrayRef2;
use safetensors::tensor::TensorInfo;
use serde::Serialize;

use super::{
    CHECKSUM_KEY, Checksum, Element, KIND_KEY, MAX_HEADER_BYTES, VERSION_KEY, get_format_version,
    is_finite,
};
use crate::store::output::write_with_access_of;
use crate::{Error, Result};

/// The entry of a safetensors header that is not a tensor.
const METADATA_KEY: &str = "__metadata__";

/// Collects borrowed tensors and settings, then saves them. The same content gives the same bytes.
/// A name may be used once, and those that start with `kgdial.` are reserved.
pub struct Writer<'a> {
    entries: BTreeMap<String, String>,
    tensors: BTreeMap<String, (TensorInfo, &'a [u8])>,
    /// The first mistake, kept for `save` so that calls can be chained.
    fault: Option<String>,
}

impl<'a> Writer<'a> {
    /// Starts a file of a kind, such as `walker`.
    pub fn new(kind: &str) -> Self {
        let entries = [
            (KIND_KEY.to_owned(), kind.to_owned()),
            (VERSION_KEY.to_owned(), get_format_version(kind).to_string()),
        ];
        Self { entries: entries.into(), tensors: BTreeMap::new(), fault: None }
    }

    /// Adds a tensor, whose values must be finite.
    pub fn tensor<T: Element>(
        &mut self,
        name: &str,
        shape: &[usize],
        values: &'a [T],
    ) -> &mut Self {
        if shape.iter().product::<usize>() != values.len() {
            self.fault.get_or_insert(format!(
                "{name} has {} values for the shape {shape:?}",
                values.len()
            ));
        }
        if !is_finite(T::DTYPE, bytemuck::cast_slice(values)) {
            self.fault.get_or_insert(format!("{name} holds NaN or infinity, and is not saved"));
        }
        let info = TensorInfo { dtype: T::DTYPE, shape: shape.to_vec(), data_offsets: (0, 0) };
        let earlier = self.tensors.insert(name.to_owned(), (info, bytemuck::cast_slice(values)));
        self.check_name(name, earlier.is_some());
        self
    }

    fn check_name(&mut self, name: &str, is_repeated: bool) {
        if is_repeated || name == METADATA_KEY || name.starts_with("kgdial.") {
            self.fault.get_or_insert(format!("the name {name} is taken"));
        }
    }

    /// Adds a matrix, which must lie in row-major order.
    pub fn matrix(&mut self, name: &str, matrix: &'a ArrayRef2<f32>) -> &mut Self {
        self.tensor(name, matrix.shape(), matrix.as_slice().unwrap_or_default())
    }

    /// Adds a value to the file's metadata, as JSON.
    pub fn json(&mut self, name: &str, value: &impl Serialize) -> &mut Self {
        match serde_json::to_string(value) {
            Ok(text) => {
                let earlier = self.entries.insert(name.to_owned(), text);
                self.check_name(name, earlier.is_some());
            }
            Err(error) => {
                self.fault.get_or_insert(format!("{name} cannot be stored: {error}"));
            }
        }
        self
    }

    /// Writes the file atomically.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.save_with_access_of(path, None)
    }

    /// As [`Self::save`], with the mode and owner of `template` if that is an existing file.
    pub(crate) fn save_with_access_of(&self, path: &Path, template: Option<&Path>) -> Result<()> {
        if let Some(fault) = &self.fault {
            return Err(Error::Shape(fault.clone()));
        }
        let mut checksum = Checksum::of_entries(&self.entries);
        for (name, (info, bytes)) in &self.tensors {
            checksum.start_tensor(name, info);
            checksum.0.update(bytes);
        }
        let mut entries = self.entries.clone();
        entries.insert(CHECKSUM_KEY.to_owned(), checksum.text());

        // Wide types come first, so that every tensor is aligned for a reader that maps the file.
        let mut tensors: Vec<_> = self.tensors.iter().collect();
        tensors.sort_by_key(|(_, (info, _))| std::cmp::Reverse(info.dtype.bitsize()));
        // The library's own writer orders metadata at random.
        let mut header = BTreeMap::from([(METADATA_KEY, serde_json::json!(entries))]);
        let mut end = 0;
        for (name, (info, bytes)) in &tensors {
            header.insert(
                name,
                serde_json::json!(TensorInfo {
                    data_offsets: (end, end + bytes.len()),
                    ..info.clone()
                }),
            );
            end += bytes.len();
        }
        write_with_access_of(path, template, |file| {
            let mut header = serde_json::to_vec(&header)?;
            header.resize(header.len().next_multiple_of(8), b' ');
            if header.len() as u64 > MAX_HEADER_BYTES {
                return Err(io::Error::other(
                    "the settings exceed the 100 MB that a safetensors header can hold",
                ));
            }
            file.write_all(&(header.len() as u64).to_le_bytes())?;
            file.write_all(&header)?;
            tensors.iter().try_for_each(|(_, (_, bytes))| file.write_all(bytes))
        })
    }
}
