//! Values on their way from and to Python.

use std::path::PathBuf;

use kgdial::{Error, Result};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Data that is in a file, or that Python has encoded.
#[derive(FromPyObject)]
pub enum Source {
    Json((String,)),
    File(PathBuf),
}

/// An error names the argument, and the place within it.
pub fn parse<T: DeserializeOwned>(argument: &str, json: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(
        |error| {
            let (place, cause) = (error.path().to_string(), error.inner().to_string());
            let dot = if place.starts_with(['[', '.']) { "" } else { "." };
            // The position is within JSON that the user never saw.
            let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
            Error::Invalid(format!("{argument}{dot}{}: {cause}", place.trim_start_matches('.')))
        },
    )
}

pub fn write(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::Invalid(error.to_string()))
}
