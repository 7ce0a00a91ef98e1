//! Finds the builds of cuBLAS on this machine, and tells which suit a card.

use std::ffi::{c_int, c_void};
use std::fmt;

use cudarc::driver::sys::{CUdeviceptr, CUstream};

/// Newest first. The name without a number comes with a toolkit, and may be any of them.
const NAMES: &[&str] = if cfg!(windows) {
    &["cublas64_13.dll", "cublas64_12.dll", "cublas64_11.dll"]
} else {
    &["libcublas.so.13", "libcublas.so.12", "libcublas.so.11", "libcublas.so"]
};

pub(super) type Handle = *mut c_void;
pub(super) type Status = c_int;
pub(super) const SUCCESS: Status = 0;

/// `cublasGemmEx`. Each matrix is its address, its type and its leading dimension.
type Gemm = unsafe extern "system" fn(
    handle: Handle,
    on_a: c_int,
    on_b: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: *const f32,
    a: CUdeviceptr,
    a_type: c_int,
    lda: c_int,
    b: CUdeviceptr,
    b_type: c_int,
    ldb: c_int,
    beta: *const f32,
    c: CUdeviceptr,
    c_type: c_int,
    ldc: c_int,
    compute: c_int,
    algorithm: c_int,
) -> Status;

/// The library's own number, which for 11 is not its toolkit's: CUDA 11.8 has cuBLAS 11.11.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Version(c_int, c_int);

impl Version {
    /// `driver` is the major version of CUDA that the driver is for.
    pub fn suits(self, capability: (i32, i32), driver: i32) -> bool {
        let oldest = match capability.0 {
            // Before this, `cublasGemmEx` gave its compute type another meaning.
            ..=8 => Self(11, 0),
            9 => Self(11, 11),
            10.. => Self(12, 8),
        };
        self >= oldest && self.0 <= driver && (self.0 < 13 || capability >= (7, 5))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// A build that stays loaded until the process ends.
#[derive(Clone, Copy)]
pub(super) struct Library {
    pub version: Version,
    pub create: unsafe extern "system" fn(*mut Handle) -> Status,
    pub destroy: unsafe extern "system" fn(Handle) -> Status,
    pub set_stream: unsafe extern "system" fn(Handle, CUstream) -> Status,
    pub gemm: Gemm,
}

impl Library {
    /// Each is loaded only when the iterator reaches it: they are hundreds of megabytes.
    pub fn all() -> impl Iterator<Item = Self> {
        NAMES.iter().filter_map(|name| Self::load(name))
    }

    fn load(name: &str) -> Option<Self> {
        type GetProperty = unsafe extern "system" fn(c_int, *mut c_int) -> Status;
        const MAJOR: c_int = 0;
        const MINOR: c_int = 1;
        // SAFETY: its initialisers ask nothing of the caller, and the types are those of `cublas_api.h`.
        // It is never unloaded, so the functions stay valid.
        unsafe {
            let library = std::mem::ManuallyDrop::new(libloading::Library::new(name).ok()?);
            let get_property = *library.get::<GetProperty>("cublasGetProperty").ok()?;
            let property = |which| {
                let mut value = 0;
                (get_property(which, &mut value) == SUCCESS).then_some(value)
            };
            Some(Self {
                version: Version(property(MAJOR)?, property(MINOR)?),
                create: *library.get("cublasCreate_v2").ok()?,
                destroy: *library.get("cublasDestroy_v2").ok()?,
                set_stream: *library.get("cublasSetStream_v2").ok()?,
                gemm: *library.get("cublasGemmEx").ok()?,
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn a_build_must_know_the_card_and_be_no_newer_than_the_driver() {
        let builds = [(10, 2), (11, 10), (11, 11), (12, 4), (12, 8), (13, 0)];
        let suited = |capability, driver| {
            builds.map(|(major, minor)| u8::from(Version(major, minor).suits(capability, driver)))
        };
        assert_eq!(suited((7, 0), 13), [0, 1, 1, 1, 1, 0]);
        assert_eq!(suited((7, 5), 13), [0, 1, 1, 1, 1, 1]);
        assert_eq!(suited((9, 0), 12), [0, 0, 1, 1, 1, 0]);
        assert_eq!(suited((12, 0), 13), [0, 0, 0, 0, 1, 1]);
    }
}
