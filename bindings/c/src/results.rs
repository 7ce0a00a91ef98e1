//! Results as plain C structs, whose strings and arrays lie in an arena that is freed with them.

use std::borrow::Cow;
use std::ffi::c_char;
use std::mem::MaybeUninit;

use bumpalo::Bump;
use kgdial::Result;

use crate::arguments::required;
use crate::status::{guard, kgdial_status, release};

pub struct Arena(Bump);

/// C sees only the `view`, which comes first so that the two share an address.
#[repr(C)]
struct Owned<T> {
    view: T,
    arena: Arena,
}

impl Arena {
    pub fn text(&self, text: &str) -> *const c_char {
        let text = without_nul(text);
        let bytes = self.0.alloc_slice_fill_copy(text.len() + 1, 0);
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        bytes.as_ptr().cast()
    }

    pub fn list<T, U>(&self, items: &[T], view: impl FnMut(&T) -> U) -> *const U {
        self.0.alloc_slice_fill_iter(items.iter().map(view)).as_ptr()
    }
}

/// A NUL would cut a C string short, and so turn one name into another.
pub fn without_nul(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

/// Hands the caller a new result, or null if it cannot be made.
pub fn give<T>(
    out: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce(&Arena) -> Result<T>,
) -> kgdial_status {
    guard(|| {
        let out = required(out, "the place for the result")?.write(std::ptr::null_mut());
        let arena = Arena(Bump::new());
        *out = Box::into_raw(Box::new(Owned { view: make(&arena)?, arena })).cast();
        Ok(())
    })
}

/// # Safety
/// `view` is null, or came from [`give`] and has not been freed.
pub unsafe fn free<T>(view: *mut T) {
    // SAFETY: `give` made this pointer from a box of this type.
    release((!view.is_null()).then(|| unsafe { Box::from_raw(view.cast::<Owned<T>>()) }));
}
