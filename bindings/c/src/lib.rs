//! The C interface of kgdial. `include/kgdial.h` is generated from this crate, comments and all.
//!
//! "The contract" in safety comments is the one at the top of that header: a pointer is null, or
//! points to a live value of its type.

#![allow(non_camel_case_types, reason = "these are the names in C")]

mod arguments;
mod device;
mod ikg;
mod ranker;
mod results;
mod status;
mod tracking;
mod walker;

use std::ffi::c_char;

/// The library's version, such as "0.1.0". Do not free it.
#[unsafe(no_mangle)]
pub extern "C" fn kgdial_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
