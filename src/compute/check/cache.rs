//! Records which devices have passed the check before first use, in an empty file for each.

use std::fs;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use xxhash_rust::xxh3::xxh3_128;

use crate::Result;
use crate::compute::Device;

/// Replaces the directory `kgdial` in the user's cache directory. An empty value disables the cache.
const DIRECTORY_VARIABLE: &str = "KGDIAL_CACHE_DIR";

fn find_directory() -> Option<PathBuf> {
    match std::env::var_os(DIRECTORY_VARIABLE) {
        Some(directory) => (!directory.is_empty()).then(|| directory.into()),
        None => Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("kgdial")),
    }
}

/// The file that marks a pass by this device, driver, precision and build.
fn find_marker(device: &Device) -> Option<PathBuf> {
    let key = format!(
        "{}\n{}\n{}",
        device.0.get_fingerprint()?,
        device.precision(),
        env!("KGDIAL_BUILD_HASH")
    );
    Some(find_directory()?.join("passed-checks").join(format!("{:032x}", xxh3_128(key.as_bytes()))))
}

/// Runs [`quick`](super::quick), unless the cache records a pass. A failure is never cached.
pub(crate) fn run_quick_unless_cached(device: &Device) -> Result<()> {
    let Some(marker) = find_marker(device) else { return super::quick(device) };
    if !marker.is_file() {
        super::quick(device)?;
        // If the cache is not writable, the next process checks again.
        let _ = marker.parent().map(fs::create_dir_all);
        let _ = fs::write(marker, []);
    }
    Ok(())
}
