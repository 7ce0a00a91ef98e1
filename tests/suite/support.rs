//! What several test modules share.

use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};

/// A folder that is removed when the test ends.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Runs the command in this folder.
    #[cfg(feature = "cli")]
    pub fn kgdial(&self, arguments: &[&str]) -> Outcome {
        self.kgdial_with(&[], arguments)
    }

    /// Runs the command in this folder, with more environment variables.
    #[cfg(feature = "cli")]
    pub fn kgdial_with(&self, environment: &[(&str, &str)], arguments: &[&str]) -> Outcome {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_kgdial"));
        command.envs(environment.iter().copied());
        let output = command.args(arguments).current_dir(&self.0).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

/// What a run of the command left.
#[cfg(feature = "cli")]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

#[cfg(feature = "cli")]
impl Outcome {
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Asserts a failure with no result and a one-line error that holds `cause`, after any readers' reports.
    #[track_caller]
    pub fn assert_error(&self, cause: &str) {
        assert_eq!((self.code, self.stdout.as_str()), (Some(1), ""), "{}", self.stderr);
        let errors: Vec<&str> =
            self.stderr.lines().skip_while(|line| line.contains(": read as ")).collect();
        assert!(matches!(errors[..], [error] if error.contains(cause)), "{}", self.stderr);
    }
}

/// Asserts that a call failed with a message that holds `cause`.
#[track_caller]
pub fn assert_fails<T>(result: kgdial::Result<T>, cause: &str) {
    let message = result.err().expect("the call should fail").to_string();
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
}

/// Property tests draw the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
