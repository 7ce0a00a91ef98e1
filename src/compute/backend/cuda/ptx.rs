//! Checks a launch against its kernel's PTX, since the driver takes arguments on trust.

use crate::compute::backend::gpu::{Argument, Launch};
use crate::{Error, Result};

/// A kernel's parameter types and block size.
#[derive(Debug, PartialEq)]
pub(super) struct Signature {
    parameters: Vec<&'static str>,
    threads: u32,
}

impl Signature {
    /// What the PTX declares for a launch's kernel.
    pub fn of(launch: &Launch) -> Result<Self> {
        parse(launch.family.ptx, launch.kernel)
            .ok_or_else(|| Error::Device(format!("the PTX has no kernel {}", launch.kernel)))
    }

    pub fn check(&self, launch: &Launch) -> Result<()> {
        let given = launch.arguments.iter().map(|(_, argument)| match argument {
            Argument::Buffer(_) | Argument::Count(_) => ".u64",
            Argument::U32(_) => ".u32",
            Argument::F32(_) => ".f32",
        });
        let given = Self { parameters: given.collect(), threads: launch.threads };
        if given == *self {
            return Ok(());
        }
        Err(Error::Device(format!(
            "the kernel {} is launched as {given:?}, but its PTX has {self:?}",
            launch.kernel
        )))
    }
}

fn parse(ptx: &'static str, kernel: &str) -> Option<Signature> {
    let (_, entry) = ptx.split_once(&format!(".entry {kernel}("))?;
    let (parameters, directives) = entry.split_once('{')?.0.split_once(')')?;
    let parameters = parameters.split(',').map(|it| it.split_whitespace().nth(1));
    let threads = directives.split_once(".maxntid ")?.1.split(',').next()?.parse().ok()?;
    Some(Signature { parameters: parameters.collect::<Option<_>>()?, threads })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::backend::gpu::Family;

    static FAMILY: Family = Family {
        name: "example",
        ptx: ".visible .entry scale_rows(\n\t.param .u32 a\n)\n.maxntid 64, 1, 1\n{\n}\n\
              .visible .entry scale(\n\t.param .u64 a,\n\t.param .f32 b\n)\n.maxntid 256, 1, 1\n{\n}",
        #[cfg(feature = "wgpu")]
        wgsl: "",
    };

    #[test]
    fn only_a_launch_that_matches_its_ptx_passes() {
        let passes = |kernel, threads, arguments: &[Argument]| {
            let arguments = arguments.iter().map(|&it| ("", it)).collect();
            let (family, groups, shared_bytes, precision) = (&FAMILY, 1, 0, Default::default());
            let (writes, counted) = Default::default();
            let launch = Launch {
                family,
                kernel,
                groups,
                threads,
                shared_bytes,
                precision,
                arguments,
                writes,
                counted,
            };
            Signature::of(&launch).and_then(|it| it.check(&launch)).is_ok()
        };
        let (pointer, float) = (Argument::Buffer(None), Argument::F32(1.0));
        assert!(passes("scale", 256, &[pointer, float]));
        assert!(passes("scale_rows", 64, &[Argument::U32(1)]));
        assert!(!passes("scale", 128, &[pointer, float]));
        assert!(!passes("scale", 256, &[pointer]));
        assert!(!passes("scale", 256, &[pointer, Argument::U32(1)]));
        assert!(!passes("shift", 256, &[pointer, float]));
    }
}
