//! The harness of the library's unit tests and of `tests/suite`. Unlike libtest, it can decide at
//! run time that a test is ignored.
//!
//! `#[test] fn name()` is an ordinary test. `#[test(cuda, wgpu)] fn name(device: Device)` is the two
//! tests `name::cuda` and `name::wgpu`, each of which is ignored if its device is missing.

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Completion, Trial};

const BACKENDS: [&str; 3] = ["cpu", "cuda", "wgpu"];
/// Set in the process that runs one isolated test.
const ISOLATED_VARIABLE: &str = "KGDIAL_TEST_IS_ISOLATED";

/// Why a test is ignored.
pub type SkipReason = String;

/// The parameter of a test that runs once for each device.
pub trait Fixture: Sized {
    fn open(device_name: &str) -> Result<Self, SkipReason>;
}

pub struct Test {
    /// Its module path, starting with the crate.
    pub path: &'static str,
    /// It runs in a process of its own, because it changes process-wide state.
    pub is_isolated: bool,
    pub check_device: fn() -> Result<(), SkipReason>,
    pub run: fn() -> Result<(), SkipReason>,
}

inventory::collect!(Test);

macro_rules! register_test {
    ([] $(#[$attribute:meta])* fn $name:ident() $body:block) => {
        $(#[$attribute])* fn $name() $body
        inventory::submit!($crate::harness::Test {
            path: concat!(module_path!(), "::", stringify!($name)),
            is_isolated: false,
            check_device: || Ok(()),
            run: || {
                $name();
                Ok(())
            },
        });
    };
    ([isolated: $($device:ident),+] $($function:tt)+) => {
        $crate::harness::register_test!(@devices true [$($device),+] $($function)+);
    };
    ([$($device:ident),+] $($function:tt)+) => {
        $crate::harness::register_test!(@devices false [$($device),+] $($function)+);
    };
    (
        @devices $is_isolated:literal [$($device:ident),+]
        $(#[$attribute:meta])* fn $name:ident($parameter:tt: $fixture:ty) $body:block
    ) => {
        $(#[$attribute])* fn $name($parameter: $fixture) $body
        $(inventory::submit!($crate::harness::Test {
            path: concat!(module_path!(), "::", stringify!($name), "::", stringify!($device)),
            is_isolated: $is_isolated,
            check_device: || <$fixture as $crate::harness::Fixture>::open(stringify!($device)).map(drop),
            run: || $crate::harness::Fixture::open(stringify!($device)).map($name),
        });)+
    };
}
pub(crate) use register_test;

/// Turns the error of a backend that did not open into a reason to skip.
///
/// # Panics
/// If the backend is the CPU, or is in `KGDIAL_REQUIRE`, a list such as `cpu,cuda,wgpu`.
pub fn skip_unless_required(backend: &str, error: impl std::fmt::Display) -> SkipReason {
    let variable = std::env::var("KGDIAL_REQUIRE").unwrap_or_default();
    let required: Vec<&str> = variable.split_terminator(',').map(str::trim).collect();
    assert!(
        required.iter().all(|name| BACKENDS.contains(name)),
        "KGDIAL_REQUIRE takes {BACKENDS:?}"
    );
    assert!(backend != "cpu" && !required.contains(&backend), "{backend} is required: {error}");
    error.to_string()
}

impl Test {
    fn get_name(&self) -> &'static str {
        self.path.split_once("::").map_or(self.path, |(_crate_name, name)| name)
    }

    fn run_or_isolate(&self) -> Result<(), SkipReason> {
        if !self.is_isolated || std::env::var_os(ISOLATED_VARIABLE).is_some() {
            return (self.run)();
        }
        (self.check_device)()?;
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", self.get_name()]).env(ISOLATED_VARIABLE, "1");
        let output = command.output().unwrap();
        let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
        Ok(())
    }
}

pub fn run_tests() -> ExitCode {
    // No test may depend on the user's cache of device checks, or add to it.
    // SAFETY: the process has one thread.
    unsafe { std::env::set_var("KGDIAL_CACHE_DIR", "") };
    let create_trial = |test: &'static Test| {
        Trial::ignorable_test(test.get_name(), || {
            Ok(test
                .run_or_isolate()
                .map_or_else(Completion::ignored_with, |()| Completion::Completed))
        })
    };
    let mut trials: Vec<Trial> = inventory::iter::<Test>().map(create_trial).collect();
    trials.sort_by(|first, second| first.name().cmp(second.name()));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
