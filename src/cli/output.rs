//! Results go to stdout and notes to stderr. Unlike `println!`, these calls survive a closed pipe.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kgdial::store::OutputLock;
use kgdial::{Error, Result};
use serde::Serialize;

/// The path in an error from printing a result.
pub const STDOUT_NAME: &str = "standard output";
static IS_STDOUT_CLAIMED: AtomicBool = AtomicBool::new(false);

/// Locks an output file against other runs. If the file is stdout, results go to stderr from now on.
pub fn claim_file(path: &Path) -> Result<Option<OutputLock>> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let get_id = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        if get_id(path).is_some_and(|id| Some(id) == get_id(Path::new("/dev/stdout"))) {
            IS_STDOUT_CLAIMED.store(true, Relaxed);
        }
    }
    OutputLock::acquire(path)
}

/// Prints one line of the result. Users' names may be part of it: it goes through [`safe`].
pub fn line(text: impl Display) -> Result<()> {
    verbatim(&safe(&text.to_string()))
}

/// Prints a result as one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string(value).map_err(|error| Error::Invalid(error.to_string()))?;
    verbatim(&escape(&text, |c| format!("\\u{:04x}", u32::from(c))))
}

/// Prints one line to stderr, through [`safe`].
pub fn note(text: impl Display) {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "{}", safe(&text.to_string()));
}

/// Spells out the characters that would move a terminal's cursor, restyle it or reorder its text.
pub fn safe(text: &str) -> String {
    escape(text, |c| c.escape_default().to_string())
}

fn escape(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.push_str(&spell(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Prints text that holds nothing of a user's.
pub fn verbatim(text: &str) -> Result<()> {
    let stream: &mut dyn Write = if IS_STDOUT_CLAIMED.load(Relaxed) {
        &mut std::io::stderr()
    } else {
        &mut std::io::stdout()
    };
    writeln!(stream, "{text}").map_err(|source| Error::Io { path: STDOUT_NAME.into(), source })
}
