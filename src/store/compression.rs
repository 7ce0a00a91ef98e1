//! Opens a file or standard input as a stream of decompressed bytes.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use infer::archive;

use super::input::BUFFER_BYTES;
use crate::{Error, Result};

/// The path that stands for standard input.
pub(super) const STANDARD_INPUT: &str = "-";

/// A file's content, after decompression.
pub(super) struct Decompressed {
    pub reader: Box<dyn Read>,
    /// The compression format, if there is one.
    pub compression: Option<&'static str>,
    /// The name of the file in a zip archive.
    pub member_name: Option<String>,
}

impl Decompressed {
    /// Detects the compression format by its magic number.
    pub fn open(path: &Path) -> Result<Self> {
        let source: Box<dyn Read> = match path == Path::new(STANDARD_INPUT) {
            true => Box::new(std::io::stdin()),
            false => Box::new(File::open(path).map_err(Error::io(path))?),
        };
        let mut source = BufReader::with_capacity(BUFFER_BYTES, source);
        let (reader, compression): (Box<dyn Read>, _) = match source
            .fill_buf()
            .map_err(Error::io(path))?
        {
            start if archive::is_gz(start) => (Box::new(MultiGzDecoder::new(source)), Some("gzip")),
            #[cfg(feature = "compression")]
            start if archive::is_bz2(start) => {
                (Box::new(bzip2::bufread::MultiBzDecoder::new(source)), Some("bzip2"))
            }
            #[cfg(feature = "compression")]
            start if archive::is_xz(start) => {
                let limit_kib = (super::MAX_TEXT_BYTES >> 10) as u32;
                let decoder = lzma_rust2::XzReader::new_mem_limit(source, true, limit_kib);
                (Box::new(decoder), Some("xz"))
            }
            #[cfg(feature = "compression")]
            start if archive::is_zst(start) => {
                let decoder = zstd::Decoder::with_buffer(source).map_err(Error::io(path))?;
                (Box::new(decoder), Some("zstd"))
            }
            #[cfg(feature = "compression")]
            start if start.starts_with(super::binary::ZIP_MAGIC) => {
                return Self::open_zip(path, source);
            }
            _ => (Box::new(source), None),
        };
        Ok(Self { reader, compression, member_name: None })
    }

    /// Extracts the only file of a zip archive. An office document is returned as it is.
    #[cfg(feature = "compression")]
    fn open_zip(path: &Path, source: impl Read) -> Result<Self> {
        use std::io::Cursor;

        use super::input::{read_limited, too_large};

        let zip_error = |error| Error::format(path, None, format!("unreadable zip file: {error}"));
        let bytes = read_limited(path, source, 0)?;
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(zip_error)?;
        let mut members = Vec::new();
        for (index, name) in archive.file_names().enumerate() {
            let name = name.map_err(zip_error)?;
            let is_metadata = name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
            if !is_metadata && !name.ends_with(['/', '\\']) {
                members.push((index, name.into_owned()));
            }
        }
        if members.iter().any(|(_, name)| matches!(&**name, "[Content_Types].xml" | "mimetype")) {
            let reader = Box::new(Cursor::new(archive.into_inner().into_inner()));
            return Ok(Self { reader, compression: None, member_name: None });
        }
        let [(index, name)] = &members[..] else {
            let names = super::format_names(members.iter().map(|(_, name)| name));
            let message = format!(
                "a zip file must contain one file, and this has {} ({names}); extract the one to read",
                members.len()
            );
            return Err(Error::format(path, None, message));
        };
        let member = archive.by_index(*index).map_err(zip_error)?;
        if member.size() > super::MAX_TEXT_BYTES {
            return Err(too_large(path));
        }
        let reader = Box::new(Cursor::new(read_limited(path, member, 0)?));
        Ok(Self { reader, compression: Some("zip"), member_name: Some(name.clone()) })
    }
}
