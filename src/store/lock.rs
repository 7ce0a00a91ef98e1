//! Keeps two processes from working toward the same output file.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use super::output::{is_special, resolved};
use crate::{Error, Result};

/// An advisory lock on `OUTPUT.kgdial-lock`. The operating system releases it if the process dies.
pub struct OutputLock {
    path: PathBuf,
    _file: File,
}

impl OutputLock {
    /// Fails at once if another run holds the lock. A device or pipe needs none, and gives `None`.
    pub fn acquire(output: &Path) -> Result<Option<Self>> {
        if is_special(output) {
            return Ok(None);
        }
        let path = resolved(output).with_added_extension("kgdial-lock");
        loop {
            let file =
                File::options().append(true).create(true).open(&path).map_err(Error::io(output))?;
            // Any other error means that the file system has no locks.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                return Err(Error::Invalid(format!(
                    "{}: another run is writing this file; wait for it, or choose another output",
                    output.display()
                )));
            }
            // The previous holder may have removed the file between the open and the lock.
            if is_linked(&file) {
                return Ok(Some(Self { path, _file: file }));
            }
        }
    }
}

impl Drop for OutputLock {
    fn drop(&mut self) {
        // A lock file that stays behind blocks no later run.
        _ = std::fs::remove_file(&self.path);
    }
}

#[cfg(unix)]
fn is_linked(file: &File) -> bool {
    !file.metadata().is_ok_and(|metadata| std::os::unix::fs::MetadataExt::nlink(&metadata) == 0)
}

#[cfg(not(unix))]
fn is_linked(_: &File) -> bool {
    true
}
