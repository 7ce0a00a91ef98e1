//! Output files that are either whole or untouched.

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, PersistError};

use super::Reader;
use crate::{Error, Result};

/// Linux follows no more symbolic links in one path.
const MAX_LINK_DEPTH: usize = 40;

/// Writes a file beside `path` and renames it into place, so a crash or a full disk leaves the earlier file intact.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    write_with_access_of(path, None, write)
}

/// As [`write_atomically`], with the mode and owner of `template` if that is an existing file.
pub(super) fn write_with_access_of(
    path: &Path,
    template: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let fill = |file: &File| {
        let mut buffer = BufWriter::new(file);
        write(&mut buffer)?;
        buffer.flush()
    };
    let replace = || {
        if is_special(path) {
            return fill(&File::options().append(true).open(path)?);
        }
        let target = resolved(path);
        let draft = draft_beside(&target)?;
        if let Some(earlier) =
            template.into_iter().chain([&*target]).find_map(|path| path.metadata().ok())
        {
            copy_access(&earlier, draft.as_file())?;
        }
        fill(draft.as_file())?;
        draft.as_file().sync_all()?;
        let Err(PersistError { error, file }) = draft.persist(&target) else { return Ok(()) };
        let (_, draft_path) = file.keep()?;
        let message = format!(
            "cannot be replaced: {error}; the complete output is in {}",
            draft_path.display()
        );
        Err(io::Error::new(error.kind(), message))
    };
    replace().map_err(Error::io(path))
}

fn copy_access(source: &Metadata, file: &File) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may change the owner, and other users only to a group that they are in.
        _ = fchown(file, Some(source.uid()), Some(source.gid()))
            .or_else(|_| fchown(file, None, Some(source.gid())));
    }
    file.set_permissions(source.permissions())
}

/// Refuses an output path that is one of the `inputs`, under any name, or cannot be written. Call it before long work.
pub fn check_output<P: AsRef<Path>>(
    output: &Path,
    inputs: impl IntoIterator<Item = P>,
) -> Result<()> {
    let target = resolved(output);
    let refuse = |cause: &str| Err(Error::Invalid(format!("{}: {cause}", output.display())));
    if target.is_dir() || output.to_string_lossy().ends_with(std::path::is_separator) {
        return refuse("is a folder; name a file for the output");
    }
    // An input folder may hold an earlier model, and anything else in it may be read.
    let is_read = |input: PathBuf| {
        input == target
            || (target.starts_with(input) && target.is_file() && !Reader::recognises(&target))
    };
    if inputs.into_iter().map(|input| resolved(input.as_ref())).any(is_read) {
        return refuse("is also an input; choose another path for the output");
    }
    // A rename would replace it all the same.
    if target.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
        return refuse("is read-only; choose another path for the output");
    }
    if is_special(output) {
        Ok(())
    } else {
        draft_beside(&target).map(drop).map_err(Error::io(output))
    }
}

/// A device, a pipe, or a file that the shell opened. It must be written to and never replaced.
pub(super) fn is_special(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|stream| path.starts_with(stream))
        || path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

/// The path without links, whether or not the file is there yet.
pub(super) fn resolved(path: &Path) -> PathBuf {
    // `canonicalize` fails on a dangling link.
    let follow_link = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    let target =
        std::iter::successors(Some(path.to_owned()), follow_link).take(MAX_LINK_DEPTH).last();
    let path = target.as_deref().unwrap_or(path);
    let to_be = || Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(to_be).unwrap_or_else(|| path.to_owned())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn draft_beside(target: &Path) -> io::Result<NamedTempFile> {
    // Opened as any new file is, so that it gets the user's usual permissions.
    tempfile::Builder::new()
        .prefix(".kgdial-")
        .suffix(".part")
        .make_in(folder_of(target), |path| File::create_new(path))
}
