//! The devices that tests run on, and choosing one.

use std::sync::OnceLock;

use kgdial::compute::{Device, DeviceChoice};

use crate::harness::{Fixture, SkipReason, skip_unless_required};
use crate::support::assert_fails;

const BACKENDS: [&str; 3] = ["cpu", "cuda", "wgpu"];

/// A test names a backend, a backend and a precision such as `cuda_bf16`, `emulator` or `lavapipe`.
impl Fixture for Device {
    fn open(device_name: &str) -> Result<Self, SkipReason> {
        let open_software = |backend, model| match open_backend(backend)? {
            device if device.to_string().contains(model) => Ok(device),
            device => Err(format!("expected {device_name}, found {device}")),
        };
        match (device_name, device_name.split_once('_')) {
            ("emulator", _) => open_software("cuda", "emulator"),
            ("lavapipe", _) => open_software("wgpu", "llvmpipe"),
            (_, Some((backend, precision))) => open_backend(backend)?
                .with_precision_unchecked(precision.parse().unwrap())
                .map_err(|error| error.to_string()),
            (backend, None) => open_backend(backend),
        }
    }
}

/// Opens a backend's first device once. It is unchecked, so that a wrong result fails a test.
fn open_backend(backend: &str) -> Result<Device, SkipReason> {
    static DEVICES: [OnceLock<kgdial::Result<Device>>; 3] = [const { OnceLock::new() }; 3];
    let index = BACKENDS.iter().position(|&name| name == backend).expect("a known backend");
    let opened = DEVICES[index].get_or_init(|| Device::open_unchecked(backend.parse()?, 2));
    opened.as_ref().cloned().map_err(|error| skip_unless_required(backend, error))
}

#[test(cpu, cuda, wgpu)]
fn each_device_is_described_by_the_name_that_opens_it(device: Device) {
    assert!(BACKENDS.iter().any(|name| device.to_string().starts_with(name)), "{device}");
}

#[test]
fn device_names_parse() {
    use DeviceChoice::{Auto, Cpu, Cuda, Wgpu};
    let names = ["auto", "cpu", "cuda", " CUDA:1", "wgpu", "wgpu:12"];
    let choices = names.map(|name| name.parse::<DeviceChoice>().unwrap());
    assert_eq!(choices, [Auto, Cpu, Cuda(0), Cuda(1), Wgpu(0), Wgpu(12)]);
    for name in ["", "gpu", "cpu:0", "cuda:", "cuda:-1", "wgpu:x"] {
        assert_fails(name.parse::<DeviceChoice>(), "use auto, cpu, cuda");
    }
}

#[test]
fn an_absent_device_is_an_error_that_names_it() {
    assert_fails(Device::open(DeviceChoice::Cuda(99), 1), "cannot use cuda:99");
    assert_fails(Device::open(DeviceChoice::Wgpu(99), 1), "cannot use wgpu:99");
}

#[cfg(feature = "cli")]
#[test(cpu, cuda, wgpu)]
fn the_devices_command_lists_each_backend_and_auto_takes_no_emulator(device: Device) {
    let report = crate::support::Scratch::new().kgdial(&["devices", "--json"]).json();
    let listed = report["devices"].as_array().unwrap();
    let name = |device: &serde_json::Value| device["name"].as_str().unwrap().to_owned();
    assert!(listed.iter().any(|it| device.to_string().starts_with(&name(it))), "{report}");
    let chosen = listed.iter().find(|it| report["chosen"].as_str().unwrap().starts_with(&name(it)));
    assert_eq!(chosen.unwrap()["software"], false, "{report}");
}
