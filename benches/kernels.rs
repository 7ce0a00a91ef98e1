//! Each kernel family, forward and backward, on every device that is present. A time is one run of
//! a program, with its copies to and from the device.

use criterion::Criterion;
use kgdial::Result;
use kgdial::bench::{Family, Kernel, Sources, Workload};
use kgdial::compute::Device;

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    let workload = Workload::new(Sources::default())?;
    let gpus = Device::gpus().flatten().flatten();
    let gpus = gpus.map(|gpu| (gpu.choice.to_string(), Device::open(gpu.choice, 0)));
    let cpus =
        [("cpu-1", 1), ("cpu", 0)].map(|(name, threads)| (name.to_owned(), Device::cpu(threads)));
    for (name, device) in cpus.into_iter().chain(gpus) {
        let device = device?;
        for family in Family::ALL {
            for batch in [1, family.batch()] {
                let mut kernel = None;
                criterion.bench_function(&format!("{name}/{}/{batch}", family.name()), |bencher| {
                    let kernel = kernel.get_or_insert_with(|| {
                        Kernel::new(family, batch, &workload, &device).expect("it can be recorded")
                    });
                    bencher.iter(|| kernel.run().expect("it runs"));
                });
            }
        }
    }
    criterion.final_summary();
    Ok(())
}
