//! Keeps a forked child process away from the GPU drivers that its parent initialized.
//!
//! A child inherits a driver's handles, but not its threads or its page-locked memory. Any call
//! on such a handle, a destructor included, can hang or crash.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use crate::{Error, Result};

/// Set by the first process to initialize a driver. CUDA and wgpu share it, because one vendor's
/// CUDA and Vulkan drivers share state.
static DRIVER_OWNER: OnceLock<forkguard::Guard> = OnceLock::new();

/// Whether this process was forked after an ancestor initialized a GPU driver.
pub(super) fn is_driver_inherited() -> bool {
    DRIVER_OWNER.get().is_some_and(|guard| guard.clone().detected_fork())
}

/// Fails if [`is_driver_inherited`].
pub(super) fn check_process() -> Result<()> {
    if is_driver_inherited() {
        return Err(Error::Device(
            "this process was forked after its parent initialized a GPU driver, so it cannot use a \
             GPU; fork before opening a device, or spawn a new process"
                .into(),
        ));
    }
    Ok(())
}

/// Records that this process is about to initialize a driver. Fails if [`is_driver_inherited`].
#[cfg(any(feature = "cuda", feature = "wgpu"))]
pub(super) fn claim_drivers() -> Result<()> {
    DRIVER_OWNER.get_or_init(forkguard::new);
    check_process()
}

/// A value that may own driver handles. If it does, a forked child leaks it instead of dropping it.
pub(crate) struct LeakOnFork<T> {
    value: ManuallyDrop<T>,
    uses_driver: bool,
}

impl<T> LeakOnFork<T> {
    #[cfg(feature = "wgpu")]
    pub fn new(value: T) -> Self {
        Self::new_if(true, value)
    }

    pub fn new_if(uses_driver: bool, value: T) -> Self {
        Self { value: ManuallyDrop::new(value), uses_driver }
    }

    /// Fails if the value's driver handles are inherited.
    pub fn check_process(&self) -> Result<()> {
        if self.uses_driver { check_process() } else { Ok(()) }
    }
}

impl<T> Deref for LeakOnFork<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for LeakOnFork<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> Drop for LeakOnFork<T> {
    fn drop(&mut self) {
        if !(self.uses_driver && is_driver_inherited()) {
            // SAFETY: nothing uses `value` after this destructor.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}
