//! The wgpu backend, for Vulkan, Metal and Direct3D 12. A run is one submission.

mod clock;
mod context;
mod memory;
mod program;
mod shader;
#[cfg(test)]
mod tests;

use std::any::TypeId;
use std::sync::{Arc, LazyLock};

use context::{Allowance, Context};
use memory::Memory;
use program::Program;
use wgpu::DeviceType;

use super::gpu::{Target, WORD};
use super::threads::{GRAIN, Threads};
use super::{Backend, Executable, Storage};
use crate::compute::plan::Plan;
use crate::compute::{DeviceChoice, GpuInfo, Precision, fork};
use crate::{Error, Result};

/// Older releases of lavapipe silently end a shader's loops after 65,535 iterations.
const OLDEST_LAVAPIPE: u32 = 25;

/// Set to 1, it keeps to WebGPU's default limits and uses no optional feature.
const PORTABLE: &str = "KGDIAL_WGPU_PORTABLE";

/// The adapters, fastest kind first. Drivers are slow to load, so this happens once.
fn adapters() -> Result<&'static [wgpu::Adapter]> {
    static ADAPTERS: LazyLock<Vec<wgpu::Adapter>> = LazyLock::new(|| {
        // wgpu panics if asked for an instance on a platform that it has no backend for.
        if wgpu::Instance::enabled_backend_features().is_empty() {
            return Vec::new();
        }
        let mut settings = wgpu::InstanceDescriptor::new_without_display_handle();
        settings.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(settings.with_env());
        let mut adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
        adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        });
        adapters
    });
    // A forked child can still list the adapters that its parent found.
    if LazyLock::get(&ADAPTERS).is_none() {
        fork::claim_drivers()?;
    }
    match ADAPTERS.as_slice() {
        [] => Err(Error::Device("wgpu found no Vulkan, Metal or Direct3D 12 adapter".into())),
        adapters => Ok(adapters),
    }
}

fn describe(index: usize, adapter: &wgpu::Adapter) -> GpuInfo {
    let info = adapter.get_info();
    GpuInfo {
        choice: DeviceChoice::Wgpu(index),
        description: format!("{} on {:?}", info.name, info.backend),
        software: info.device_type == DeviceType::Cpu,
    }
}

pub(crate) fn list() -> Result<Vec<GpuInfo>> {
    Ok(adapters()?.iter().enumerate().map(|(index, it)| describe(index, it)).collect())
}

pub(crate) fn open(index: usize, threads: usize) -> Result<Arc<dyn Backend>> {
    let is_portable = std::env::var_os(PORTABLE).is_some_and(|value| value == "1");
    let allowance = if is_portable { Allowance::PORTABLE } else { Allowance::ALL };
    Ok(Arc::new(Wgpu::open(index, threads, allowance)?))
}

fn cuts_loops_short(driver: &str, version: &str) -> bool {
    let major = version.strip_prefix("Mesa ").and_then(|it| it.split('.').next()?.parse().ok());
    driver == "llvmpipe" && major.is_some_and(|major: u32| major < OLDEST_LAVAPIPE)
}

fn words_in(bytes: u64) -> usize {
    usize::try_from(bytes).unwrap_or(usize::MAX) / WORD
}

#[derive(Clone)]
struct Wgpu {
    adapter: &'static wgpu::Adapter,
    allowance: Allowance,
    info: GpuInfo,
    precision: Precision,
    context: Arc<Context>,
    threads: Arc<Threads>,
}

impl Wgpu {
    fn open(index: usize, threads: usize, allowance: Allowance) -> Result<Self> {
        let Some(adapter) = adapters()?.get(index) else {
            return Err(Error::Device("wgpu has no such adapter; see `kgdial devices`".into()));
        };
        let wgpu::AdapterInfo { driver, driver_info, .. } = adapter.get_info();
        if cuts_loops_short(&driver, &driver_info) {
            return Err(Error::Device(format!(
                "{driver_info} cuts long loops short; use Mesa {OLDEST_LAVAPIPE} or later"
            )));
        }
        let info = describe(index, adapter);
        let context = Arc::new(Context::new(adapter, info.software, allowance)?);
        let threads = Arc::new(Threads::new(threads, GRAIN)?);
        Ok(Self { adapter, allowance, info, precision: Precision::F32, context, threads })
    }

    fn target(&self) -> Target {
        Target {
            max_groups: self.context.max_groups,
            precision: self.precision,
            tensor_cores: None,
            is_cuda: false,
            binding_words: words_in(self.context.limits.max_storage_buffer_binding_size),
        }
    }
}

impl Backend for Wgpu {
    fn description(&self) -> String {
        let subgroups = self.context.subgroup.map(|size| format!(", subgroups of {size}"));
        format!("{} ({}{})", self.info.choice, self.info.description, subgroups.unwrap_or_default())
    }

    fn threads(&self) -> &Threads {
        &self.threads
    }

    fn precision(&self) -> Precision {
        self.precision
    }

    fn in_precision(&self, precision: Precision) -> Option<Arc<dyn Backend>> {
        let has_it = match precision {
            Precision::F32 => true,
            Precision::F16 => self.context.features.contains(wgpu::Features::SHADER_F16),
            Precision::Tf32 | Precision::Bf16 => false,
        };
        has_it.then(|| Arc::new(Self { precision, ..self.clone() }) as _)
    }

    fn block_limit(&self) -> usize {
        words_in(self.context.limits.max_buffer_size)
    }

    fn get_fingerprint(&self) -> Option<String> {
        fork::check_process().ok()?;
        // A type's id changes with the version of its crate, and so with the shader compiler.
        let wgpu_version = TypeId::of::<wgpu::Device>();
        let Context { features, limits, .. } = &*self.context;
        Some(format!("{:?}", (self.adapter.get_info(), features, limits, wgpu_version)))
    }

    fn open_without_subgroups(&self) -> Option<Result<Arc<dyn Backend>>> {
        self.context.subgroup?;
        let features = self.allowance.features - wgpu::Features::SUBGROUP;
        let allowance = Allowance { features, ..self.allowance };
        let context = Context::new(self.adapter, self.info.software, allowance).map(Arc::new);
        Some(context.map(|context| Arc::new(Self { allowance, context, ..self.clone() }) as _))
    }

    fn store(&self, words: &[u32]) -> Result<Arc<dyn Storage>> {
        let memory = Memory::new(&self.context, words.len())?;
        memory.write(words)?;
        Ok(Arc::new(memory))
    }

    fn compile(&self, plan: &Arc<Plan>) -> Result<Box<dyn Executable>> {
        Ok(Box::new(Program::new(&self.context, plan, self.target())?))
    }

    fn is_lost(&self) -> bool {
        self.context.is_lost()
    }
}
