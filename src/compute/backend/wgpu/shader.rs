//! Compiles shaders on first use, and finds where a launch's named arguments go.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use wgpu::naga;

use super::context::{Context, failure};
use crate::Result;
use crate::compute::Precision;
use crate::compute::backend::gpu::{Argument, Family, Launch, WORD};

/// The bindings that `shaders/common.wgsl` gives every shader.
pub(super) const COUNTS_BINDING: u32 = 0;
pub(super) const PARAMETERS_BINDING: u32 = 1;

#[derive(Default)]
pub(super) struct Shaders {
    modules: HashMap<(&'static str, Precision), Module>,
}

struct Module {
    compiled: wgpu::ShaderModule,
    parsed: naga::Module,
    kernels: HashMap<&'static str, Arc<Kernel>>,
}

pub(super) struct Kernel {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

impl Shaders {
    /// Also gives, for each argument, a buffer's binding or a scalar's word of the parameters.
    pub fn kernel(
        &mut self,
        context: &Context,
        launch: &Launch,
    ) -> Result<(Arc<Kernel>, Vec<u32>)> {
        let module = match self.modules.entry((launch.family.name, launch.precision)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                place.insert(Module::new(context, launch.family, launch.precision)?)
            }
        };
        let place = |&(name, argument): &(&str, Argument)| {
            module.place_of(name, argument).ok_or_else(|| {
                failure(&format!("bind {}", launch.kernel), format_args!("it has no such `{name}`"))
            })
        };
        let places = launch.arguments.iter().map(place).collect::<Result<Vec<u32>>>()?;
        if !module.kernels.contains_key(launch.kernel) {
            let action = format!("compile the shader {}", launch.kernel);
            let kernel =
                context.guarded(&action, || Ok(module.kernel(context, launch, &places)))?;
            module.kernels.insert(launch.kernel, Arc::new(kernel));
        }
        Ok((Arc::clone(&module.kernels[launch.kernel]), places))
    }
}

macro_rules! shader {
    ($name:literal) => {
        include_str!(concat!("../../../../shaders/", $name, ".wgsl"))
    };
}

/// A family's shader, with all that it relies on.
fn assemble(wgsl: &str, precision: Precision, subgroups: bool) -> String {
    [
        if precision == Precision::F16 { shader!("options/f16") } else { shader!("options/f32") },
        if subgroups { shader!("options/subgroups") } else { shader!("options/no_subgroups") },
        if wgsl.contains(" store(") { shader!("options/store") } else { "" },
        shader!("common"),
        wgsl,
    ]
    .concat()
}

impl Module {
    fn new(context: &Context, family: &Family, precision: Precision) -> Result<Self> {
        let source = assemble(family.wgsl, precision, context.subgroup.is_some());
        let action = format!("compile {}.wgsl", family.name);
        let parsed = naga::front::wgsl::parse_str(&source)
            .map_err(|error| failure(&action, error.emit_to_string(&source)))?;
        let source = wgpu::ShaderSource::Wgsl(source.into());
        let descriptor = wgpu::ShaderModuleDescriptor { label: Some(family.name), source };
        // Bounding would put a 64-bit counter in every loop.
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..Default::default() };
        // SAFETY: every loop of these shaders ends. Each counts up to a bound, halves a range, or
        // probes a table that is at most half full.
        let compile = || unsafe { context.device.create_shader_module_trusted(descriptor, checks) };
        let compiled = context.guarded(&action, || Ok(compile()))?;
        Ok(Self { compiled, parsed, kernels: HashMap::new() })
    }

    fn global(&self, name: &str) -> Option<&naga::GlobalVariable> {
        let mut globals = self.parsed.global_variables.iter().map(|(_, global)| global);
        globals.find(|global| global.name.as_deref() == Some(name))
    }

    /// `None` if the shader has nothing of this name and type.
    fn place_of(&self, name: &str, argument: Argument) -> Option<u32> {
        let scalar = match argument {
            Argument::Buffer(_) => return Some(self.global(name)?.binding.as_ref()?.binding),
            Argument::Count(_) | Argument::U32(_) => naga::Scalar::U32,
            Argument::F32(_) => naga::Scalar::F32,
        };
        let types = &self.parsed.types;
        let naga::TypeInner::Struct { members, .. } = &types[self.global("p")?.ty].inner else {
            return None;
        };
        let member = members.iter().find(|member| member.name.as_deref() == Some(name))?;
        (types[member.ty].inner == naga::TypeInner::Scalar(scalar))
            .then_some(member.offset / WORD as u32)
    }

    fn kernel(&self, context: &Context, launch: &Launch, places: &[u32]) -> Kernel {
        let device = &context.device;
        let entry = |binding, ty| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let storage = wgpu::BufferBindingType::Storage { read_only: false };
        let mut entries = vec![
            entry(COUNTS_BINDING, storage),
            entry(PARAMETERS_BINDING, wgpu::BufferBindingType::Uniform),
        ];
        for (&(_, argument), &place) in launch.arguments.iter().zip(places) {
            entries.extend(matches!(argument, Argument::Buffer(_)).then(|| entry(place, storage)));
        }

        let label = Some(launch.kernel);
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &entries,
        });
        let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: 0,
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&pipeline_layout),
            module: &self.compiled,
            entry_point: label,
            // No shader uses workgroup memory that it has not written.
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: context.subgroup.map(|size| ("SUBGROUP", f64::from(size))).as_slice(),
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        Kernel { pipeline, layout }
    }
}
