//! Lends each calling thread its own session or ranker, so that Python's users share one object.

use std::sync::{Mutex, PoisonError};

use kgdial::{Error, Result};

pub struct Pool<T>(Mutex<Vec<T>>);

impl<T> Pool<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn lend<R>(
        &self,
        make: impl FnOnce() -> T,
        work: impl FnOnce(&mut T) -> Result<R>,
    ) -> Result<R> {
        let idle = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop();
        let mut handle = spare.unwrap_or_else(make);
        let result = work(&mut handle);
        // One that was stopped midway is not trusted again.
        if !matches!(result, Err(Error::Interrupted | Error::Device(_))) {
            idle().push(handle);
        }
        result
    }
}
