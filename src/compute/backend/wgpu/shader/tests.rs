//! The shaders as Direct3D 12 and Metal get them. Neither's compiler is run.

use naga::back::pipeline_constants::process_overrides;
use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Binding, BuiltIn, Module, TypeInner};
use wgpu::{Backend, Features};

use super::super::context::Allowance;
use super::assemble;
use crate::compute::Precision;

/// Visits a module for each entry point, with each of the options that the backend may use.
fn each_kernel(backend: Backend, visit: impl Fn(&str, Precision, &Module, &ModuleInfo)) {
    let subgroups = Allowance::ALL.features_on(backend).contains(Features::SUBGROUP);
    let constants = [("SUBGROUP".to_owned(), 4.0)].into_iter().filter(|_| subgroups).collect();
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders")).unwrap();
    let files = folder.map(|it| it.unwrap().path()).filter(|it| it.is_file());
    let shaders = files.map(|it| std::fs::read_to_string(it).unwrap());
    let mut visited = 0;
    for wgsl in shaders.filter(|it| it.contains("@compute")) {
        for precision in [Precision::F32, Precision::F16] {
            if precision == Precision::F16 && !wgsl.contains("Operand") {
                continue;
            }
            let module = naga::front::wgsl::parse_str(&assemble(&wgsl, precision, subgroups));
            let module = module.unwrap();
            let mut validator = Validator::new(ValidationFlags::all(), Capabilities::all());
            let info = validator.validate(&module).unwrap();
            for entry in &module.entry_points {
                let only = Some((entry.stage, entry.name.as_str()));
                let (module, info) = process_overrides(&module, &info, only, &constants).unwrap();
                visit(&entry.name, precision, &module, &info);
                visited += 1;
            }
        }
    }
    assert!(visited > 40, "{visited}");
}

fn holds_any(built_ins: &[BuiltIn], module: &Module, argument: &naga::FunctionArgument) -> bool {
    let TypeInner::Struct { members, .. } = &module.types[argument.ty].inner else { return false };
    let mut bindings = members.iter().map(|member| &member.binding);
    bindings.any(|it| matches!(it, Some(Binding::BuiltIn(it)) if built_ins.contains(it)))
}

#[test]
fn every_kernel_translates_to_hlsl_with_its_built_ins() {
    each_kernel(Backend::Dx12, |name, precision, module, info| {
        // naga translates these two mistakes without complaint.
        let mut of_helpers = module.functions.iter().flat_map(|(_, it)| &it.arguments);
        assert!(
            !of_helpers.any(|it| holds_any(&[BuiltIn::NumWorkGroups], module, it)),
            "a helper of {name} takes num_workgroups in a struct"
        );
        let emulated = [BuiltIn::SubgroupId, BuiltIn::SubgroupSize, BuiltIn::SubgroupInvocationId];
        let mut of_entries = module.entry_points.iter().flat_map(|it| &it.function.arguments);
        assert!(
            !of_entries.any(|it| holds_any(&emulated, module, it)),
            "{name} takes a subgroup built-in in a struct"
        );

        // FXC has only the first, and f16 needs the second.
        let models = [hlsl::ShaderModel::V5_1, hlsl::ShaderModel::V6_2];
        for &shader_model in &models[usize::from(precision == Precision::F16)..] {
            let options = hlsl::Options {
                shader_model,
                special_constants_binding: Some(Default::default()),
                zero_initialize_workgroup_memory: false,
                force_loop_bounding: false,
                ..Default::default()
            };
            let (mut text, pipeline) = (String::new(), Default::default());
            let written =
                hlsl::Writer::new(&mut text, &options, &pipeline).write(module, info, None);
            let names = written.unwrap_or_else(|it| panic!("{name}: {it}")).entry_point_names;
            assert!(matches!(names[..], [Ok(_)]), "{name}: {names:?}");
        }
    });
}

#[test]
fn every_kernel_translates_to_msl() {
    let restrict = naga::proc::BoundsCheckPolicy::Restrict;
    let options = msl::Options {
        lang_version: (2, 4),
        bounds_check_policies: naga::proc::BoundsCheckPolicies {
            index: restrict,
            buffer: restrict,
            ..Default::default()
        },
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: false,
        ..Default::default()
    };
    each_kernel(Backend::Metal, |name, _, module, info| {
        let written = msl::write_string(module, info, &options, &Default::default());
        let names = written.unwrap_or_else(|it| panic!("{name}: {it}")).1.entry_point_names;
        assert!(matches!(names[..], [Ok(_)]), "{name}: {names:?}");
    });
}
