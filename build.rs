//! Sets `KGDIAL_BUILD_HASH`, which identifies this build in the cache of device checks.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

/// All the code that decides what a device computes.
const SOURCE_DIRECTORIES: [&str; 3] = ["src/compute", "kernels/ptx", "shaders"];

fn hash_files(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        // An editor's lock file may be a dangling link.
        fs::read(path).ok().hash(hasher);
        return Ok(());
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| hash_files(path, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for directory in SOURCE_DIRECTORIES {
        println!("cargo::rerun-if-changed={directory}");
        hash_files(Path::new(directory), &mut hasher)?;
    }
    for variable in ["CARGO_PKG_VERSION", "TARGET", "OPT_LEVEL"] {
        env::var_os(variable).hash(&mut hasher);
    }
    println!("cargo::rustc-env=KGDIAL_BUILD_HASH={:016x}", hasher.finish());
    Ok(())
}
