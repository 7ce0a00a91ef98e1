//! Alters a model of any kind, makes its checksum right, opens it and uses it.

#![no_main]

#[path = "../../tests/suite/altered/models.rs"]
mod models;
#[path = "../../tests/suite/altered/parts.rs"]
mod parts;

use std::sync::LazyLock;

use models::Models;
use tempfile::TempDir;

static SCRATCH: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
static MODELS: LazyLock<Models> =
    LazyLock::new(|| Models::new(&SCRATCH.path().join("model")).unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let [model, edits @ ..] = data {
        _ = MODELS.try_edits(*model, edits.as_chunks().0);
    }
});
