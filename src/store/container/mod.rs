//! A model as one safetensors file, with a kind, a format version and a checksum.

mod reader;
mod writer;

use std::collections::BTreeMap;

use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use xxhash_rust::xxh3::Xxh3;

pub(crate) use reader::Matrix;
pub use reader::Reader;
pub use writer::Writer;

/// The version of the files of `kind` that this build writes, and the newest that it reads.
fn get_format_version(kind: &str) -> u32 {
    match kind {
        "walker" | "walker-checkpoint" => 2,
        _ => 1,
    }
}

const KIND_KEY: &str = "kgdial.kind";
const VERSION_KEY: &str = "kgdial.version";
const CHECKSUM_KEY: &str = "kgdial.checksum";
/// The limit of the safetensors format.
const MAX_HEADER_BYTES: u64 = 100_000_000;

const _: () = assert!(cfg!(target_endian = "little"), "tensors are stored as they lie in memory");

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for u32 {}
    impl Sealed for u8 {}
}

/// A type that tensors are stored in.
pub trait Element: bytemuck::Pod + sealed::Sealed {
    /// Its name in the file.
    const DTYPE: Dtype;
}

impl Element for f32 {
    const DTYPE: Dtype = Dtype::F32;
}

impl Element for u32 {
    const DTYPE: Dtype = Dtype::U32;
}

impl Element for u8 {
    const DTYPE: Dtype = Dtype::U8;
}

/// Whether a tensor's aligned bytes are free of NaN and infinity, which safetensors itself allows.
fn is_finite(dtype: Dtype, bytes: &[u8]) -> bool {
    // With no early exit, the loop is vectorised.
    let check = |all: bool, value: &f32| all & value.is_finite();
    dtype != Dtype::F32 || bytemuck::cast_slice(bytes).iter().fold(true, check)
}

/// A hash of the content rather than the layout, so that any safetensors writer can produce a valid file.
struct Checksum(Xxh3);

impl Checksum {
    fn of_entries(entries: &BTreeMap<String, String>) -> Self {
        let mut checksum = Self(Xxh3::new());
        entries
            .iter()
            .flat_map(|(key, value)| [key, value])
            .for_each(|text| checksum.add_text(text));
        checksum
    }

    fn start_tensor(&mut self, name: &str, info: &TensorInfo) {
        self.add_text(name);
        self.add_text(&format!("{}{:?}", info.dtype, info.shape));
    }

    fn add_text(&mut self, text: &str) {
        self.0.update(text.as_bytes());
        self.0.update(&[0]);
    }

    fn text(&self) -> String {
        format!("{:016x}", self.0.digest())
    }
}
