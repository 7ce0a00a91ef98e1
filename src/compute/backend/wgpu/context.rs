//! An open wgpu device, whose faults come back as errors.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

use wgpu::{ErrorFilter, Features};

use super::shader::Shaders;
use crate::compute::Traffic;
use crate::compute::fork::{self, LeakOnFork};
use crate::{Error, Result};

/// wgpu does not tell a card's size. This fills the largest, and is far below the limit of 65,535.
const HARDWARE_GROUPS: usize = 1024;
/// On a CPU even an idle workgroup takes time.
const SOFTWARE_GROUPS: usize = 8;

/// The most that is asked of an adapter.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub features: Features,
    pub buffer_bytes: u64,
    pub binding_bytes: u64,
}

impl Allowance {
    pub const ALL: Self = Self {
        features: Features::SUBGROUP.union(Features::SHADER_F16).union(Features::TIMESTAMP_QUERY),
        buffer_bytes: u64::MAX,
        binding_bytes: u64::MAX,
    };

    /// What every implementation of WebGPU has.
    pub const PORTABLE: Self = Self {
        features: Features::empty(),
        buffer_bytes: wgpu::Limits::defaults().max_buffer_size,
        binding_bytes: wgpu::Limits::defaults().max_storage_buffer_binding_size,
    };

    /// Those of its features that the shaders can use on a backend.
    pub fn features_on(self, backend: wgpu::Backend) -> Features {
        match backend {
            // In HLSL, naga leaves out subgroup built-ins that are members of a struct, as in `Seat`.
            wgpu::Backend::Dx12 => self.features - Features::SUBGROUP,
            _ => self.features,
        }
    }
}

pub(super) struct Context {
    pub device: LeakOnFork<wgpu::Device>,
    pub queue: LeakOnFork<wgpu::Queue>,
    pub limits: wgpu::Limits,
    pub features: Features,
    /// The smallest size of a subgroup, if shaders may use them.
    pub subgroup: Option<u32>,
    pub max_groups: usize,
    pub shaders: LeakOnFork<Mutex<Shaders>>,
    /// Why the device can no longer be used.
    fault: Arc<OnceLock<String>>,
}

/// wgpu's own messages run over several lines.
pub(super) fn failure(action: &str, cause: impl Display) -> Error {
    let cause = cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    Error::Device(format!("wgpu could not {action}: {cause}"))
}

impl Context {
    pub fn new(adapter: &wgpu::Adapter, software: bool, allowance: Allowance) -> Result<Self> {
        fork::check_process()?;
        // Only buffers may outgrow WebGPU's defaults, so a shader that runs here runs anywhere.
        let offered = adapter.limits();
        let limits = wgpu::Limits {
            max_buffer_size: offered.max_buffer_size.min(allowance.buffer_bytes),
            max_storage_buffer_binding_size: offered
                .max_storage_buffer_binding_size
                .min(allowance.binding_bytes),
            ..wgpu::Limits::defaults().or_worse_values_from(&offered)
        };
        let features = adapter.features() & allowance.features_on(adapter.get_info().backend);
        let request = wgpu::DeviceDescriptor {
            required_features: features,
            required_limits: limits.clone(),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.request_device(&request))
            .map_err(|error| failure("open the adapter", error))?;

        let fault = Arc::new(OnceLock::new());
        let (lost, uncaptured) = (Arc::clone(&fault), Arc::clone(&fault));
        device.set_device_lost_callback(move |_, why| drop(lost.set(format!("it was lost {why}"))));
        // The default handler panics.
        device.on_uncaptured_error(Arc::new(move |error| drop(uncaptured.set(error.to_string()))));
        let max_groups = if software { SOFTWARE_GROUPS } else { HARDWARE_GROUPS };
        let subgroup =
            features.contains(Features::SUBGROUP).then(|| adapter.get_info().subgroup_min_size);
        Ok(Self {
            device: LeakOnFork::new(device),
            queue: LeakOnFork::new(queue),
            limits,
            features,
            subgroup,
            max_groups,
            shaders: LeakOnFork::new(Mutex::default()),
            fault,
        })
    }

    /// Runs wgpu calls, which report their errors out of band, and returns the first.
    pub fn guarded<T>(&self, action: &str, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        fork::check_process()?;
        let [invalid, internal, memory] =
            [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
                .map(|filter| self.device.push_error_scope(filter));
        let value = calls();
        // Running out of memory makes later calls invalid, so it is the cause to name.
        let errors = [memory, internal, invalid].map(|scope| pollster::block_on(scope.pop()));
        match (self.fault.get(), errors.into_iter().flatten().next()) {
            (Some(fault), _) => Err(failure("use the device", fault)),
            (None, Some(error)) => Err(failure(action, error)),
            (None, None) => value,
        }
    }

    pub fn submit(&self, commands: Option<wgpu::CommandBuffer>) -> Result<wgpu::SubmissionIndex> {
        Traffic::record(|totals| totals.submissions += 1);
        self.queue.submit(commands).ok_or_else(|| failure("use the device", "it took no work"))
    }

    pub fn wait_for(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        Traffic::record(|totals| totals.waits += 1);
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: None };
        // wgpu panics if the device is lost during the wait, after it has released its locks.
        match catch_unwind(AssertUnwindSafe(|| self.device.poll(wait))) {
            Ok(status) => status.map(drop).map_err(|error| failure("finish its work", error)),
            Err(_) => {
                Err(failure("use the device", self.fault.get_or_init(|| "it was lost".into())))
            }
        }
    }

    pub fn is_lost(&self) -> bool {
        self.fault.get().is_some()
    }
}
