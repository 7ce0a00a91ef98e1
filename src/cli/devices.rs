//! `kgdial devices`: what `--device` can name on this machine.

use kgdial::Result;
use kgdial::compute::Device;
use serde_json::json;

use super::{Common, output};

pub fn run(common: &Common) -> Result<()> {
    let cpu = Device::cpu(common.threads.unwrap_or(0))?;
    let mut devices = vec![("cpu".to_owned(), cpu.to_string(), false)];
    let mut absent = Vec::new();
    for gpus in Device::gpus() {
        match gpus {
            Ok(gpus) => devices.extend(
                gpus.into_iter().map(|gpu| (gpu.choice.to_string(), gpu.description, gpu.software)),
            ),
            Err(why) => absent.push(why.to_string()),
        }
    }
    let chosen = common.open_device()?.to_string();
    if common.json {
        let devices: Vec<_> = (devices.iter())
            .map(|(name, description, software)| {
                json!({"name": name, "description": description, "software": software})
            })
            .collect();
        return output::json(&json!({"devices": devices, "absent": absent, "chosen": chosen}));
    }
    for (name, description, software) in devices {
        let caveat = if software { " [software: auto never takes it]" } else { "" };
        output::line(format_args!("{name:<8}{description}{caveat}"))?;
    }
    absent.iter().try_for_each(|why| output::line(format_args!("absent  {why}")))?;
    output::line(format_args!("--device {} takes {chosen}", common.device))
}
