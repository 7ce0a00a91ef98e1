//! Every op on every device, and the command that checks them.

use kgdial::compute::Device;
use kgdial::compute::check::cases;

#[test(cpu, cuda, wgpu)]
fn every_case_passes_on_every_device(device: Device) {
    let (cases, mut failures) = (cases(), Vec::new());
    for case in &cases {
        let failure = case.run(&device).failure;
        failures.extend(failure.map(|why| format!("{} on {device}: {why}", case.name())));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test(cuda, wgpu)]
fn a_gpu_passes_the_check_before_first_use(device: Device) {
    kgdial::compute::check::quick(&device).unwrap();
}

#[cfg(feature = "cli")]
#[test]
fn the_command_runs_the_cases_that_it_is_asked_for() {
    let scratch = crate::support::Scratch::new();
    let check = |more: &[&str]| scratch.kgdial(&[&["check", "--device", "cpu"], more].concat());
    let report = check(&["--json", "LSTM/small", "find/edges"]).json();
    let cases = report["cases"].as_array().unwrap();
    let names: Vec<_> = cases.iter().map(|case| case["name"].as_str().unwrap()).collect();
    assert_eq!((names, report["failed"].as_u64()), (vec!["find/edges", "lstm/small"], Some(0)));
    assert!((1e-9..1e-4).contains(&cases[1]["error"].as_f64().unwrap()), "{report}");

    let table = check(&["--quick", "hinge"]).stdout;
    assert!(table.contains("hinge-rank/9x5x19") && table.contains("1 of 1 cases pass on cpu"));
    check(&["gru"]).assert_error("no case is named like \"gru\"; try one of concat, ");
}
