//! Works without the GIL, and takes it back only to check for signals and to call Python.

use std::cell::OnceCell;
use std::fmt::Display;
use std::rc::Rc;
use std::time::{Duration, Instant};

use kgdial::compute::interruptible;
use kgdial::{Error, Result};
use pyo3::exceptions::PyOSError;
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(kgdial.errors, DeviceError);
import_exception!(kgdial.errors, FormatError);
import_exception!(kgdial.errors, InvalidError);
import_exception!(kgdial.errors, UnknownNameError);

/// Taking the GIL can mean waiting for another thread, so a call that is shorter never does.
const SIGNAL_CHECKS: Duration = Duration::from_millis(100);

/// The way back to Python. The first exception that it meets stops the work, and is raised.
#[derive(Clone, Default)]
pub struct Caller(Rc<OnceCell<PyErr>>);

impl Caller {
    pub fn call(&self, callback: impl FnOnce(Python<'_>) -> PyResult<()>) {
        if self.0.get().is_none()
            && let Some(Err(error)) = Python::try_attach(callback)
        {
            _ = self.0.set(error);
        }
    }

    pub fn warn(&self, message: impl Display) {
        self.log("warning", message);
    }

    /// Logs how `source` was read, as a warning if anything was skipped.
    pub fn log_reading(&self, source: impl Display, report: &kgdial::graph::ReadReport) {
        let level = if report.is_empty() { "debug" } else { "warning" };
        self.log(level, format_args!("{source}: {}", report.summarize()));
    }

    pub fn log(&self, level: &str, message: impl Display) {
        self.call(|py| {
            let logger = py.import("logging")?.call_method1("getLogger", ("kgdial",))?;
            logger.call_method1(level, (message.to_string(),)).map(drop)
        });
    }
}

/// Does `work` while other Python threads run, until it ends or a signal's handler raises.
pub fn detach<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Caller) -> Result<T> + Send,
) -> PyResult<T> {
    let (result, raised) = py.detach(|| {
        let caller = Caller::default();
        let (watcher, mut checked) = (caller.clone(), Instant::now());
        let should_stop = move || {
            if checked.elapsed() > SIGNAL_CHECKS {
                watcher.call(|py| py.check_signals());
                checked = Instant::now();
            }
            watcher.0.get().is_some()
        };
        let result = interruptible(should_stop, || work(&caller));
        (result, Rc::into_inner(caller.0).and_then(OnceCell::into_inner))
    });
    raised.map_or_else(|| result.map_err(exception), Err)
}

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Io { path, source } => match source.raw_os_error() {
            // From its number, Python picks the subclass, such as FileNotFoundError.
            Some(code) if cfg!(unix) => {
                PyOSError::new_err((code, source.to_string(), path.into_os_string()))
            }
            _ => std::io::Error::new(source.kind(), message).into(),
        },
        Error::Format { .. } => FormatError::new_err(message),
        Error::Unknown { nearest, .. } => UnknownNameError::new_err((message, nearest)),
        Error::Device(_) => DeviceError::new_err(message),
        _ => InvalidError::new_err(message),
    }
}
