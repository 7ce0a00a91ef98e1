//! What only the CUDA emulator can show: the calls that the driver gets, and its faults.

use kgdial::compute::{Device, DeviceChoice, Recorder, Traffic, Weights};
use kgdial::{Error, Result};
use ndarray::Array2;

use super::{FIVE_STEPS, Fit};

/// What this thread has asked of the emulator: see `tests/cuda_emulator/state.h`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Counters {
    traffic: [u64; 7],
    cublas_products: u64,
    objects: u64,
    spinning_waits: u64,
}

impl Counters {
    pub fn now() -> Self {
        // SAFETY: `tests/cuda_emulator/driver.cpp` defines the function so.
        let read = unsafe {
            cudarc::driver::sys::culib().get::<extern "C" fn() -> Self>(b"emulator_counters")
        };
        read.unwrap()()
    }

    pub fn since(self, earlier: Self) -> Traffic {
        let difference = |index: usize| self.traffic[index] - earlier.traffic[index];
        Traffic {
            submissions: difference(0),
            kernels: difference(1),
            cublas_calls: self.cublas_products - earlier.cublas_products,
            critical_path: difference(2),
            waits: difference(3),
            copies_to_device: difference(4),
            bytes_to_device: difference(5),
            bytes_to_host: difference(6),
        }
    }
}

pub(super) fn seen_during(work: impl FnOnce()) -> Traffic {
    let before = Counters::now();
    work();
    Counters::now().since(before)
}

/// Has this thread's `call`th call from now fail, or none for 0. Tells whether the last one did.
pub(super) fn sabotage(call: u64, loses_the_card: bool) -> bool {
    // SAFETY: `tests/cuda_emulator/driver.cpp` defines the function so.
    let lay = unsafe {
        cudarc::driver::sys::culib()
            .get::<extern "C" fn(u64, bool) -> u64>(b"emulator_inject_fault")
    };
    lay.unwrap()(call, loses_the_card) == 0
}

#[test(emulator)]
fn the_driver_sees_no_more_than_the_program_counts(device: Device) {
    let mut fit = Fit::new(&device).unwrap();
    assert_eq!(seen_during(|| fit.five_steps()), FIVE_STEPS);
}

#[test(emulator)]
fn four_steps_are_queued_without_a_wait(device: Device) {
    let mut fit = Fit::new(&device).unwrap();
    let waits =
        [9, 20, 5, 70, 1, 8].map(|rows| seen_during(|| fit.start_step(rows).unwrap()).waits);
    assert_eq!(waits, [0, 0, 0, 0, 1, 1]);
    assert_eq!(seen_during(|| fit.program.wait().unwrap()).waits, 1);
}

#[test(emulator)]
fn a_long_wait_for_a_run_blocks(device: Device) {
    let mut fit = Fit::new(&device).unwrap();
    let before = Counters::now();
    fit.five_steps();
    assert_eq!(Counters::now().since(before).waits, 5);
    assert_eq!(Counters::now().spinning_waits, before.spinning_waits);
}

#[test(emulator)]
fn only_a_run_with_a_large_product_calls_cublas(device: Device) {
    let mut weights = Weights::new(&device);
    let w = weights.add(Array2::eye(512).view()).unwrap();
    let r = Recorder::new(&weights);
    let x = r.input(r.rows(3000), 512);
    let out = r.output(r.matmul(x, r.weight(w)));
    let mut program = r.compile().unwrap();
    for (rows, products) in [(2048, 1), (3, 0)] {
        let values = Array2::from_shape_fn((rows, 512), |(row, col)| (row * 3 + col) as f32);
        program.set(x, values.view()).unwrap();
        let before = Counters::now();
        program.run(&weights).unwrap();
        assert_eq!(Counters::now().cublas_products - before.cublas_products, products);
        assert_eq!(Counters::now().since(before).submissions, 1);
        assert!(program.get(out).unwrap() == values);
    }
}

fn open_another() -> Result<Device> {
    Device::open_unchecked(DeviceChoice::Cuda(0), 1)
}

#[test(emulator)]
fn cublas_is_opened_once_by_the_first_program_that_may_need_it(_: Device) {
    let device = open_another().unwrap();
    let weights = Weights::new(&device);
    // The products that compiling takes, and the objects that outlive the program.
    let cost = |rows| {
        let (r, before) = (Recorder::new(&weights), Counters::now());
        let _ = r.output(r.matmul(r.input(r.rows(rows), 512), r.input(r.fixed_rows(512), 512)));
        drop(r.compile().unwrap());
        let after = Counters::now();
        (after.cublas_products - before.cublas_products, after.objects - before.objects)
    };
    cost(2047);
    assert!(!device.to_string().contains("cuBLAS"), "{device}");
    assert_eq!([cost(2048), cost(2048)], [(1, 1), (0, 0)]);
    assert!(device.to_string().ends_with(", cuBLAS 12.8)"), "{device}");
}

#[test(emulator)]
fn a_device_is_lost_only_after_a_fault_that_stays(_: Device) {
    for loses_the_card in [false, true] {
        for call in 1.. {
            let device = open_another().unwrap();
            sabotage(call, loses_the_card);
            let outcome = Fit::new(&device).and_then(|mut fit| {
                fit.start_step(9).and_then(|()| fit.program.wait())?;
                fit.weights.read(fit.w)
            });
            let struck = sabotage(0, false);
            assert_eq!(device.is_lost(), loses_the_card && outcome.is_err(), "call {call}");
            if !struck {
                break;
            }
        }
    }
}

#[cfg(feature = "server")]
#[test(emulator)]
fn a_server_that_has_lost_its_device_fails_both_probes(_: Device) {
    use std::io::{BufRead, BufReader, Write};

    use kgdial::ikg::{Catalog, Ikg, Settings};
    use kgdial::server::{Config, Models, Server};

    let device = open_another().unwrap();
    let mut weights = Weights::new(&device);
    let load = move || {
        let catalog = Catalog::parse("Name,Food\nLotus,Thai\nForno,Pizza\n")?;
        let ikg = Some(Ikg::new(catalog, &Settings::default(), &device)?);
        Ok(Models { ikg, ..Models::default() })
    };
    let config = Config { listen: ([127, 0, 0, 1], 0).into(), workers: 1, ..Config::default() };
    let server = Server::start(config, load).unwrap();
    let probes = || {
        ["/healthz", "/readyz"].map(|path| {
            let mut stream = std::net::TcpStream::connect(server.address()).unwrap();
            write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
            BufReader::new(stream).lines().next().unwrap().unwrap()
        })
    };
    assert_eq!(probes(), ["HTTP/1.1 200 OK"; 2]);
    sabotage(1, true);
    assert!(weights.add_ids(&[1]).is_err() && sabotage(0, false));
    assert_eq!(probes(), ["HTTP/1.1 503 Service Unavailable"; 2]);
    server.stop();
}

/// Opens the card, trains for three steps, and gives the last losses and the weight.
fn train() -> Result<Vec<f32>> {
    let mut fit = Fit::new(&open_another()?)?;
    for rows in [9, 20, 5] {
        let outcome = fit.start_step(rows).and_then(|()| fit.program.wait());
        if outcome.is_err() {
            // Asking again must not give the step before's results as this one's.
            assert!(fit.program.wait().is_err() && fit.program.get_slice(fit.loss).is_err());
        }
        outcome?;
    }
    let losses = fit.program.get_slice(fit.loss)?.to_vec();
    Ok(losses.into_iter().chain(fit.weights.read(fit.w)?).collect())
}

#[test(emulator)]
fn a_fault_in_any_call_is_an_error_and_never_a_wrong_answer(_: Device) {
    let expected = train().unwrap();
    for (loses_the_card, cause) in [(false, "out of memory"), (true, "illegal memory access")] {
        let mut errors = 0;
        for call in 1.. {
            let objects = Counters::now().objects;
            sabotage(call, loses_the_card);
            let outcome = train();
            let struck = sabotage(0, false);
            match outcome {
                // The card was lost while it was being closed, or not at all.
                Ok(results) => {
                    assert!(results == expected && (loses_the_card || !struck), "call {call}")
                }
                Err(Error::Device(message)) if message.contains(cause) => errors += 1,
                Err(other) => panic!("call {call}: {other}"),
            }
            assert!(loses_the_card || Counters::now().objects == objects, "call {call} leaks");
            if !struck {
                break;
            }
        }
        assert!(errors > 40, "{errors}");
    }
}

#[cfg(feature = "cli")]
mod command {
    use kgdial::compute::Device;

    use crate::support::{Outcome, Scratch};

    /// Runs the command with the emulator playing a fault or a card.
    fn playing(variable: &str, part: &str, arguments: &[&str]) -> Outcome {
        Scratch::new().kgdial_with(&[(variable, part)], arguments)
    }

    fn with_fault(fault: &str, arguments: &[&str]) -> Outcome {
        playing("KGDIAL_EMULATOR_FAULT", fault, arguments)
    }

    fn check_on(card: &str, arguments: &[&str]) -> Outcome {
        playing(
            "KGDIAL_EMULATOR_DEVICE",
            card,
            &[&["check", "--json", "--device", "cuda"], arguments].concat(),
        )
    }

    #[test(emulator)]
    fn a_card_without_tensor_cores_works_in_f32_alone(_: Device) {
        let outcome = check_on("sm75", &["lstm/128", "lstm/34", "matmul/7x"]);
        assert_eq!(outcome.json()["failed"], 0);
        check_on("sm75", &["--precision", "f16"]).assert_error("cannot compute in f16; it has f32");
    }

    /// It also has several multiprocessors, so the tracks are shared among blocks.
    #[test(emulator)]
    fn a_card_with_little_shared_memory_keeps_half_the_weights_resident(_: Device) {
        for precision in ["f32", "tf32"] {
            let arguments = ["--precision", precision, "lstm/128", "lstm/64", "lstm/40"];
            let outcome = check_on("sm86", &arguments);
            assert_eq!(outcome.json()["failed"], 0);
        }
    }

    #[cfg(unix)]
    #[test(emulator)]
    fn the_driver_is_enough_without_cublas(_: Device) {
        let folders = std::env::var_os("LD_LIBRARY_PATH").unwrap();
        let driver =
            std::env::split_paths(&folders).map(|it| it.join("libcuda.so")).find(|it| it.exists());
        let scratch = Scratch::new();
        std::os::unix::fs::symlink(driver.unwrap(), scratch.path("libcuda.so")).unwrap();
        let arguments = ["check", "--json", "--device", "cuda", "cublas"];
        let outcome = scratch
            .kgdial_with(&[("LD_LIBRARY_PATH", scratch.path("").to_str().unwrap())], &arguments);
        assert_eq!(outcome.json()["failed"], 0);
        assert!(outcome.json()["device"].as_str().unwrap().contains(", no cuBLAS"));
    }

    #[test(emulator)]
    fn our_kernels_replace_an_unusable_cublas(_: Device) {
        for (fault, why) in [
            ("old-cublas", "no cuBLAS: 11.8 does not suit the card"),
            ("wrong-cublas", "no cuBLAS: 12.8 fails a trial product"),
        ] {
            let arguments = ["check", "--device", "cuda", "matmul/cublas"];
            let outcome = with_fault(fault, &arguments);
            assert!(outcome.code == Some(0) && outcome.stdout.contains(why), "{}", outcome.stdout);
        }
    }

    #[test(emulator)]
    fn a_card_that_does_not_answer_hides_no_other(_: Device) {
        let outcome = with_fault("first-card", &["devices", "--json"]);
        let report = outcome.json();
        let first = report["devices"][1]["description"].as_str().unwrap();
        assert!(first.starts_with("unusable: CUDA could not describe the card"), "{report}");
        assert!(report["chosen"].as_str().unwrap().starts_with("cuda:1"), "{report}");
    }

    const FAULTS: [(&str, &str); 5] = [
        ("stub", "take `stubs` off the library path"),
        ("jit", "line 1: unsupported; fatal: aborted"),
        ("lost", "illegal memory access"),
        ("wrong", "fails the check"),
        ("old", "the driver is for CUDA 11.8"),
    ];

    #[test(emulator)]
    fn a_broken_card_is_an_error_when_it_is_asked_for_by_name(_: Device) {
        for (fault, cause) in FAULTS {
            let outcome = with_fault(fault, &["devices", "--json", "--device", "cuda"]);
            outcome.assert_error(cause);
        }
    }

    #[test(emulator)]
    fn a_broken_card_is_passed_over_by_auto_with_the_reason(_: Device) {
        for (fault, cause) in FAULTS {
            let outcome = with_fault(fault, &["devices", "--json"]);
            assert!(!outcome.json()["chosen"].as_str().unwrap().starts_with("cuda"));
            assert!(
                outcome.stderr.starts_with("cannot use cuda:0") && outcome.stderr.contains(cause)
            );
        }
    }

    #[test(emulator)]
    fn a_broken_card_can_still_be_examined_case_by_case(_: Device) {
        let outcome = with_fault("wrong", &["check", "--device", "cuda", "--quick"]);
        assert_eq!(outcome.code, Some(1));
        assert!(outcome.stdout.matches("FAILED").count() > 10, "{}", outcome.stdout);
    }

    #[test(emulator)]
    fn auto_tries_no_gpu_for_a_short_job(_: Device) {
        let scratch = Scratch::new();
        let model =
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/walker-default-v1.safetensors");
        std::fs::copy(model, scratch.path("model")).unwrap();
        scratch.file("town.csv", "Name,Food\nLotus,Thai\nForno,Pizza\n");
        let query = "{\"text\": \"Who wrote Emma?\"}\n";
        scratch.file("short.jsonl", query);
        scratch.file("long.jsonl", " ".repeat(256 << 10) + query);
        for (command, expected) in [
            ("demo", false),
            ("ikg query --graph town.csv --want thai", false),
            ("walker ask model Emma", false),
            ("walker ask model --input short.jsonl", false),
            ("walker chat model", false),
            ("walker update model --out updated", false),
            ("walker ask model --input long.jsonl", true),
            ("walker ask model --input -", true),
            ("walker ask model Emma --device cuda", true),
            ("ikg query --graph town.csv --want thai --precision tf32", true),
        ] {
            let arguments: Vec<&str> = command.split(' ').collect();
            let outcome = scratch.kgdial_with(&[("KGDIAL_EMULATOR_FAULT", "jit")], &arguments);
            let tried_gpu = outcome.stderr.contains("cannot use cuda:0");
            assert_eq!(tried_gpu, expected, "{command}: {}", outcome.stderr);
            assert!(tried_gpu || outcome.code == Some(0), "{command}: {}", outcome.stderr);
        }
    }

    #[test(emulator)]
    fn only_a_pass_is_cached_and_only_for_its_device_and_precision(_: Device) {
        let scratch = Scratch::new();
        let run_with_cache = |directory: &str, fault: &str, command: &str| {
            let environment = [("KGDIAL_CACHE_DIR", directory), ("KGDIAL_EMULATOR_FAULT", fault)];
            let arguments = format!("{command} --device cuda --json");
            scratch.kgdial_with(&environment, &Vec::from_iter(arguments.split(' ')))
        };
        // Of all that `devices` does, only the check loads cuBLAS.
        let runs_check = |directory, command| {
            run_with_cache(directory, "none", command).json()["chosen"]
                .as_str()
                .unwrap()
                .contains("cuBLAS")
        };
        let count_passes =
            || scratch.path("cache/passed-checks").read_dir().map_or(0, Iterator::count);

        run_with_cache("cache", "none", "check --quick hinge").json();
        assert_eq!(count_passes(), 0);
        assert!(runs_check("cache", "devices"));
        assert!(!runs_check("cache", "devices"));
        run_with_cache("cache", "wrong", "devices").assert_error("fails the check");
        assert_eq!(count_passes(), 1);
        assert!(runs_check("cache", "devices --precision bf16"));
        assert_eq!(count_passes(), 2);

        scratch.file("not-a-directory", "");
        assert!(runs_check("not-a-directory", "devices"));
    }
}
