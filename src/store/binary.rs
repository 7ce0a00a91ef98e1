//! Names the binary formats that are not read.

#[cfg(any(feature = "compression", feature = "xlsx"))]
pub(super) const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
pub(super) const PARQUET_MAGIC: &[u8] = b"PAR1\x15";

/// Data formats that `infer` does not detect, or that need not contain a zero byte.
const SIGNATURES: [(&[u8], &str); 13] = [
    (PARQUET_MAGIC, "Parquet"),
    (b"ARROW1\0", "Arrow (Feather)"),
    (b"\xff\xff\xff\xff", "Arrow stream"),
    (b"\x89HDF", "HDF5"),
    (b"\x93NUMPY", "NumPy"),
    (b"\x80\x02", "pickle"),
    (b"\x80\x03", "pickle"),
    (b"\x80\x04", "pickle"),
    (b"\x80\x05", "pickle"),
    (b"$HDT\x01", "HDT"),
    (b"Obj\x01", "Avro"),
    (b"\xba\x16\x4f\x2f", "binary fastText"),
    (b"%PDF-", "PDF"),
];

/// The error message for `bytes`, if they start a file of a known binary format.
pub(super) fn describe_unsupported(bytes: &[u8]) -> Option<String> {
    let signature = SIGNATURES.iter().find(|(magic, _)| bytes.starts_with(magic));
    let format = match signature {
        Some((_, format)) => format,
        // Text can start with a short magic number, as `BMW` starts with that of a bitmap.
        None if !bytes.contains(&0) => return None,
        None if bytes.get(4..9) == Some(b"\0\0\0\0{") => "safetensors (model)",
        None => infer::get(bytes)?.extension(),
    };
    let feature = match format {
        "Parquet" if !cfg!(feature = "parquet") => Some("parquet"),
        "xlsx" if !cfg!(feature = "xlsx") => Some("xlsx"),
        "bz2" | "xz" | "zst" | "zip" if !cfg!(feature = "compression") => Some("compression"),
        _ => None,
    };
    Some(match feature {
        Some(feature) => format!("reading the {format} format needs the Cargo feature {feature}"),
        None => format!("the {format} format is not read here; extract or export its data as text"),
    })
}
