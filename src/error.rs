//! The one error type of the library.

use std::path::{Path, PathBuf};

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Each message is one line that names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        source: std::io::Error,
    },
    /// A file's content is not what its format calls for.
    #[error("{}{}: {message}", path.display(), line.map_or_else(String::new, |line| format!(":{line}")))]
    Format {
        /// The file.
        path: PathBuf,
        /// The line, counted from 1, where the format has lines.
        line: Option<u64>,
        /// The fault and its mend.
        message: String,
    },
    /// A name that the graph does not hold.
    #[error("unknown {kind} {name:?}{}", if nearest.is_empty() { String::new() } else { format!("; the nearest are {nearest:?}") })]
    Unknown {
        /// What the name should have named, such as `entity`.
        kind: String,
        /// The name as given.
        name: String,
        /// The known names that are most like it.
        nearest: Vec<String>,
    },
    /// An argument or setting that cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// An op was recorded or fed with shapes that do not fit.
    #[error("{0}")]
    Shape(String),
    /// Ragged work outgrew the capacity that its program was recorded with.
    #[error("a run needed {needed} rows where its program has room for {capacity}")]
    Capacity {
        /// The rows that the run asked for.
        needed: usize,
        /// The rows that the program has.
        capacity: usize,
    },
    /// A device is absent, failed or ran out of memory.
    #[error("{0}")]
    Device(String),
    /// Training gave a loss that is not a number.
    #[error("training diverged in epoch {epoch}: the loss is not finite; lower the learning rate")]
    Diverged {
        /// The epoch, counted from 1.
        epoch: usize,
    },
    /// The caller asked, through [`interruptible`](crate::compute::interruptible), for the work to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// An adapter for `map_err` that names the file.
    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    pub(crate) fn format(path: &Path, line: Option<u64>, message: impl Into<String>) -> Self {
        Self::Format { path: path.to_owned(), line, message: message.into() }
    }
}
