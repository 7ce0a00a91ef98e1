//! A process that is forked after its parent opened a GPU.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kgdial::compute::{Device, DeviceChoice};

use super::Fit;
use crate::support::assert_fails;

const CAUSE: &str = "this process was forked";
const CHILD_TIMEOUT_SECONDS: u32 = 120;

/// Forks, calls `child` with the child's copy of `state`, and asserts that it returned.
fn run_in_child<T>(state: T, child: impl FnOnce(T)) -> T {
    // SAFETY: the test is isolated, so no other thread holds a lock that the child takes. The child
    // exits without returning.
    unsafe {
        let child_id = libc::fork();
        if child_id == 0 {
            libc::alarm(CHILD_TIMEOUT_SECONDS);
            libc::_exit(catch_unwind(AssertUnwindSafe(|| child(state))).is_err().into());
        }
        let mut status = -1;
        assert_eq!(libc::waitpid(child_id, &mut status, 0), child_id);
        assert_eq!(status, 0, "the child's wait status");
    }
    state
}

/// The emulator aborts if a child calls it.
#[test(isolated: cuda, wgpu)]
fn a_child_gets_an_error_or_the_cpu_and_the_parent_continues(shared_device: Device) {
    let choice = shared_device.to_string().split(' ').next().unwrap().parse().unwrap();
    // Only `gpu_fit` refers to this device, so the child drops its context too.
    let mut gpu_fit = Fit::new(&Device::open_unchecked(choice, 2).unwrap()).unwrap();
    let cpu_fit = Fit::new(&Device::cpu(2).unwrap()).unwrap();
    gpu_fit.five_steps();

    let (mut gpu_fit, _) = run_in_child((gpu_fit, cpu_fit), |(mut gpu_fit, mut cpu_fit)| {
        assert!(gpu_fit.weights.device().is_lost());
        assert_fails(gpu_fit.program.get_slice(gpu_fit.loss), CAUSE);
        assert_fails(gpu_fit.program.wait(), CAUSE);
        assert_fails(gpu_fit.start_step(3), CAUSE);
        assert_fails(gpu_fit.weights.read(gpu_fit.w), CAUSE);
        assert_fails(gpu_fit.weights.add_ids(&[1]), CAUSE);
        drop(gpu_fit);

        assert_fails(Device::open(choice, 1), CAUSE);
        let automatic = Device::open(DeviceChoice::Auto, 2).unwrap();
        assert!(!automatic.is_gpu() && !automatic.is_lost(), "{automatic}");
        Fit::new(&automatic).unwrap().five_steps();
        cpu_fit.five_steps();
    });
    gpu_fit.five_steps();
}
