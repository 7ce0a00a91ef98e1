//! Multiplying in less than `f32`.

use kgdial::compute::check::cases;
use kgdial::compute::{Device, Precision, Recorder, Weights};

use crate::support::assert_fails;

#[test]
fn a_precision_that_a_device_lacks_is_an_error() {
    let cpu = Device::cpu(1).unwrap();
    assert_eq!(cpu.with_precision(Precision::F32).unwrap().precision(), Precision::F32);
    assert_fails(cpu.with_precision(Precision::Bf16), "cannot compute in bf16; it has f32");
    assert_fails("f8".parse::<Precision>(), "use f32, tf32, f16 or bf16");
}

#[test(emulator)]
fn tensor_cores_give_every_precision(gpu: Device) {
    assert!(gpu.precisions().eq(Precision::ALL));
    let half = gpu.with_precision(" F16".parse().unwrap()).unwrap();
    assert!(half.to_string().ends_with(") in f16"), "{half}");
}

#[test(cuda_tf32, cuda_f16, cuda_bf16, wgpu_f16)]
fn every_case_that_multiplies_passes_in_every_precision(device: Device) {
    let named = |name: &str, parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let mut cases = cases();
    cases.retain(|it| {
        named(it.name(), &["matmul/", "lstm/", "layer"]) && !named(it.name(), &["66001", "tall"])
    });
    for case in &cases {
        assert_eq!(case.run(&device).failure, None, "{} on {device}", case.name());
    }
}

/// `x · w`, and its gradient for `x` and for `w`.
fn product_and_gradients(device: &Device, x: f32, w: f32, upstream: f32) -> [f32; 3] {
    let weights = Weights::new(device);
    let r = Recorder::new(&weights);
    let inputs = [(); 3].map(|()| r.input(r.fixed_rows(1), 1));
    let out = r.matmul(inputs[0], inputs[1]);
    let gradients = r.gradients(out, inputs[2], &inputs[..2]);
    let outputs = [out, gradients[0], gradients[1]].map(|it| r.output(it));
    let mut program = r.compile().unwrap();
    for (input, value) in inputs.into_iter().zip([x, w, upstream]) {
        program.set_slice(input, &[value]).unwrap();
    }
    program.run(&weights).unwrap();
    outputs.map(|it| program.get_slice(it).unwrap()[0])
}

#[test(cuda_tf32, cuda_f16, cuda_bf16, wgpu_f16)]
fn operands_are_rounded_to_the_precision(device: Device) {
    let step = 0.5f32.powi(if device.precision() == Precision::Bf16 { 7 } else { 10 });
    let [rounded, ..] = product_and_gradients(&device, 1.0 + 1.75 * step, 1.0, 1.0);
    // WGSL may round either way.
    let may_truncate = device.to_string().starts_with("wgpu");
    assert!(rounded == 1.0 + 2.0 * step || (may_truncate && rounded == 1.0 + step), "{device}");
}

#[test(cuda_tf32, cuda_f16, cuda_bf16, wgpu_f16)]
fn gradients_keep_the_range_of_f32(device: Device) {
    for upstream in [0.5f32.powi(40), 2f32.powi(40)] {
        let expected = [6.0, 3.0 * upstream, 2.0 * upstream];
        assert_eq!(product_and_gradients(&device, 2.0, 3.0, upstream), expected, "{device}");
    }
}
