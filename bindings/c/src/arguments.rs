//! Reads what C passes in. Each error names its argument.

use std::ffi::{CStr, c_char};

use kgdial::{Error, Result};

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::Invalid(format!("{name} is NULL")))
}

/// # Safety
/// `pointer` is null, or a C string that outlives `'a`.
pub unsafe fn optional_text<'a>(pointer: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: it is not null, so the caller vouches for it.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose().map_err(|error| Error::Invalid(format!("{name} is not UTF-8: {error}")))
}

/// # Safety
/// As for [`optional_text`].
pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller vouches for it.
    required(unsafe { optional_text(pointer, name) }?, name)
}

/// # Safety
/// `pointer` is null, or the first of `count` values that outlive `'a`.
pub unsafe fn list<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    required((!pointer.is_null()).then_some(()), name)?;
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(Error::Invalid(format!("{name} cannot have {count} items")));
    }
    // SAFETY: it is not null and its size fits, so the caller vouches for it.
    Ok(unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// # Safety
/// As for [`list`], and each item as for [`text`].
pub unsafe fn texts(
    pointer: *const *const c_char,
    count: usize,
    name: &str,
) -> Result<Vec<String>> {
    // SAFETY: the caller vouches for the list and its items.
    unsafe {
        list(pointer, count, name)?.iter().map(|&it| Ok(text(it, name)?.to_owned())).collect()
    }
}
