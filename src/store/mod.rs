//! Files: reading users' input, writing output safely, and the one-file model container.

mod binary;
mod compression;
mod container;
#[cfg(any(feature = "parquet", feature = "xlsx"))]
mod grid;
mod input;
mod lines;
mod lock;
mod output;
mod pages;
#[cfg(feature = "parquet")]
mod parquet;
mod rows;
#[cfg(feature = "xlsx")]
mod xlsx;

pub(crate) use container::Matrix;
pub use container::{Element, Reader, Writer};
pub(crate) use input::format_names;
pub use input::{Input, MAX_TEXT_BYTES, json_fault};
pub use lines::{Lines, MAX_LINE_BYTES};
pub use lock::OutputLock;
pub use output::{check_output, write_atomically};
pub(crate) use pages::zeroed_pages;
pub(crate) use rows::{Rows, is_comment, without_margin};
