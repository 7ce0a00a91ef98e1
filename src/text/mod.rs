//! Text as the models see it.

pub(crate) mod cues;
mod fold;
pub(crate) mod linker;
pub(crate) mod name_words;
pub(crate) mod tokens;
pub(crate) mod vectors;

pub use fold::fold;
pub(crate) use fold::{fold_letters, normalize_name};
pub use tokens::words;
