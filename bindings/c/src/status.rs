//! Turns errors and panics into a status and a message.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use kgdial::{Error, Result};

use crate::arguments::required;
use crate::results::without_nul;

/// How a call ended.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum kgdial_status {
    /// It did its work.
    KGDIAL_OK = 0,
    /// An argument is NULL, is not UTF-8, or is out of range.
    KGDIAL_INVALID = 1,
    /// A file cannot be read.
    KGDIAL_IO = 2,
    /// A file's content is wrong or damaged.
    KGDIAL_FORMAT = 3,
    /// The graph lacks an entity, attribute or value. The message has the nearest names.
    KGDIAL_UNKNOWN_NAME = 4,
    /// A device is absent, has failed or is out of memory.
    KGDIAL_DEVICE = 5,
    /// A bug in the library. Free the session, ranker or state that the call was changing.
    KGDIAL_INTERNAL = 6,
}

use kgdial_status::*;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The message of this thread's last failed call, or "". It lasts until the thread's next failure.
/// Do not free it.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_last_error() -> *const c_char {
    // C may call from a destructor that runs after the thread's own storage has gone.
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Runs the body of a call, which nothing unwinds out of.
pub fn guard(body: impl FnOnce() -> Result<()>) -> kgdial_status {
    let (status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return KGDIAL_OK,
        Ok(Err(error)) => (kgdial_status::from(&error), error.to_string()),
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let cause = formatted.or(panic.downcast_ref::<&str>().copied());
            (KGDIAL_INTERNAL, format!("a bug in kgdial: {}", cause.unwrap_or("a panic")))
        }
    };
    let message = CString::new(without_nul(&message).as_bytes()).unwrap_or_default();
    _ = LAST_ERROR.try_with(|last| last.replace(message));
    status
}

/// Hands the caller a new value, or null if it cannot be made.
pub fn create<T>(
    out: Option<&mut MaybeUninit<Option<Box<T>>>>,
    make: impl FnOnce() -> Result<T>,
) -> kgdial_status {
    guard(|| {
        let out = required(out, "the place for the result")?.write(None);
        *out = Some(Box::new(make()?));
        Ok(())
    })
}

pub fn release<T>(value: T) {
    guard(|| {
        drop(value);
        Ok(())
    });
}

impl From<&Error> for kgdial_status {
    fn from(error: &Error) -> Self {
        match error {
            Error::Invalid(_) | Error::Shape(_) | Error::Capacity { .. } => KGDIAL_INVALID,
            Error::Io { .. } => KGDIAL_IO,
            Error::Format { .. } => KGDIAL_FORMAT,
            Error::Unknown { .. } => KGDIAL_UNKNOWN_NAME,
            Error::Device(_) => KGDIAL_DEVICE,
            _ => KGDIAL_INTERNAL,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_error() -> String {
        LAST_ERROR.with_borrow(|message| message.to_string_lossy().into_owned())
    }

    #[test]
    fn a_panic_becomes_a_status() {
        let mut out = MaybeUninit::new(None);
        let status = create::<u8>(Some(&mut out), || panic!("row {}\0", 7));
        assert_eq!(status, KGDIAL_INTERNAL);
        assert_eq!(last_error(), "a bug in kgdial: row 7\u{fffd}");
    }

    #[test]
    fn a_panic_while_freeing_stays_inside() {
        struct Faulty;
        impl Drop for Faulty {
            fn drop(&mut self) {
                panic!("in drop");
            }
        }
        release(Faulty);
        assert_eq!(last_error(), "a bug in kgdial: in drop");
    }
}
