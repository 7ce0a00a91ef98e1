//! The choices that a backend makes when it compiles a program.

use serde::{Deserialize, Serialize};

/// How programs are compiled: see [`Device::with_compile_options`](super::Device::with_compile_options).
///
/// No option changes what a program computes, though another matmul kernel may round differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CompileOptions {
    /// Fill a program's memory with NaN first, so that a value that no op wrote is visible.
    pub poison_memory: bool,
    /// Copy whole outputs from a GPU, so that a write past their live rows is visible.
    pub download_padding: bool,
    /// Let all ops use the same workspaces. They then can't overlap on CUDA, and each workspace ends
    /// with its allocation, where a sanitizer detects an overrun.
    pub share_workspaces: bool,
    /// Two host-to-device copies become one if at most this many 4-byte elements lie between them.
    pub max_upload_gap: usize,
    /// The multiplications from which cuBLAS takes a matmul.
    pub min_cublas_multiplications: usize,
    /// The multiplications up to which CUDA's skinny kernel takes a matmul.
    pub max_skinny_multiplications: usize,
}

impl CompileOptions {
    /// The default: the fastest schedule.
    pub const PRODUCTION: Self = Self {
        poison_memory: false,
        download_padding: false,
        share_workspaces: false,
        max_upload_gap: 8192,
        min_cublas_multiplications: 1 << 29,
        max_skinny_multiplications: 1 << 26,
    };

    /// Exposes memory errors, and reaches every matmul kernel at sizes that an `f64` reference can
    /// compute quickly.
    pub const CHECKED: Self = Self {
        poison_memory: true,
        download_padding: true,
        share_workspaces: true,
        max_upload_gap: 0,
        min_cublas_multiplications: 1 << 20,
        max_skinny_multiplications: 100_000,
    };
}

impl Default for CompileOptions {
    fn default() -> Self {
        Self::PRODUCTION
    }
}
