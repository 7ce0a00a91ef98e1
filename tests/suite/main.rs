//! Every integration test, in one binary so that it is linked once.

#[macro_use]
extern crate kgdial_test_attribute;

mod allocations;
mod altered;
#[cfg(feature = "cli")]
mod bench;
mod check;
#[cfg(feature = "cli")]
mod cli;
mod compute;
mod corpus;
mod devices;
mod embed;
#[cfg(all(feature = "cli", unix))]
mod faults;
mod fixtures;
mod forms;
mod gpu;
mod graph;
#[path = "../harness/mod.rs"]
mod harness;
mod ikg;
mod planner;
mod reading;
#[cfg(feature = "server")]
mod server;
mod store;
mod support;
mod walker;

fn main() -> std::process::ExitCode {
    harness::run_tests()
}
