//! Checks of the check: that it reaches every op, and that it can fail.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::trial::Trial;
use super::{Case, cases, quick};
use crate::Result;
use crate::compute::backend::threads::Threads;
use crate::compute::backend::{Backend, Executable, Storage, cpu};
use crate::compute::ops::{Form, Op};
use crate::compute::plan::{POISON, Place, Plan};
use crate::compute::{CompileOptions, Device, Precision};

/// The variants of an enum, from its source, so that a new one cannot be forgotten here.
fn variants<'a>(source: &'a str, name: &str) -> Vec<&'a str> {
    let body =
        source.split_once(&format!("enum {name} {{")).unwrap().1.split_once("\n}").unwrap().0;
    let names = body.lines().filter_map(|line| line.strip_prefix("    "));
    let names = names.filter(|line| line.starts_with(char::is_uppercase));
    names.filter_map(|line| line.split(['(', ' ', ',']).next()).collect()
}

fn ops_of(cases: impl Iterator<Item = Case>) -> Vec<String> {
    let device = Device::cpu(1).unwrap();
    let plans = cases.map(|case| Trial::new(&case, &device).unwrap().program.plan);
    plans.flat_map(|plan| plan.ops.clone()).map(|op| format!("{op:?}")).collect()
}

#[test]
fn the_quick_cases_reach_every_op() {
    let ops = ops_of(cases().into_iter().filter(Case::is_quick));
    let reached: BTreeSet<&str> = ops.iter().filter_map(|op| op.split('(').next()).collect();
    let mut all: BTreeSet<&str> =
        variants(include_str!("../ops/mod.rs"), "Op").into_iter().collect();
    assert!(all.remove("View"), "the planner removes views");
    assert_eq!(reached, all);
}

#[test]
fn the_cases_reach_every_function_form_and_accumulation() {
    let ops = ops_of(cases().into_iter());
    let reached = |parts: &[&str]| ops.iter().any(|op| parts.iter().all(|part| op.contains(part)));
    for function in variants(include_str!("../ops/map.rs"), "Function") {
        assert!(reached(&["Map(", &format!("function: {function}")]), "{function}");
    }
    let forms = variants(include_str!("../ops/dense.rs"), "Form");
    for op in forms.into_iter().chain(["SumRows(", "Gather(", "Dots(", "Pool("]) {
        assert!(reached(&[op, "accumulate: true"]) && reached(&[op, "accumulate: false"]), "{op}");
    }
    let all = cases();
    assert_eq!(all.iter().map(Case::name).collect::<BTreeSet<_>>().len(), all.len());
}

/// The tiles of a product depend on the lanes of a vector, and no one machine has every width.
#[test]
fn the_cpu_kernels_pass_at_other_vector_widths() {
    let backends = [
        cpu::with(pulp::Scalar, 1, 1),
        cpu::with(pulp::Scalar128b, 2, 64),
        cpu::with(pulp::Scalar512b, 3, 64),
    ];
    for device in backends.map(|backend| Device::new(backend.unwrap())) {
        let is_small =
            |case: &&Case| !["66001", "tall", "hub"].iter().any(|it| case.name().contains(it));
        for case in cases().iter().filter(is_small) {
            assert_eq!(case.run(&device).failure, None, "{} on {device}", case.name());
        }
    }
}

/// Spoils the words of a tensor, which go on past its `live` ones.
type Fault = fn(words: &mut [u32], live: usize);

/// The CPU, with a fault in what its last op writes last. It is judged as if it had a precision.
struct Faulty(Arc<dyn Backend>, Fault, Precision);

struct FaultyRun {
    inner: Box<dyn Executable>,
    plan: Arc<Plan>,
    fault: Fault,
    download: Vec<u32>,
}

impl Backend for Faulty {
    fn threads(&self) -> &Threads {
        self.0.threads()
    }

    fn description(&self) -> String {
        self.0.description()
    }

    fn precision(&self) -> Precision {
        self.2
    }

    fn store(&self, words: &[u32]) -> Result<Arc<dyn Storage>> {
        self.0.store(words)
    }

    fn compile(&self, plan: &Arc<Plan>) -> Result<Box<dyn Executable>> {
        let (inner, plan) = (self.0.compile(plan)?, Arc::clone(plan));
        Ok(Box::new(FaultyRun { inner, plan, fault: self.1, download: Vec::new() }))
    }
}

impl Executable for FaultyRun {
    fn launch(&mut self, upload: &[u32]) -> Result<()> {
        self.inner.launch(upload)
    }

    fn wait(&mut self) -> Result<()> {
        self.download = self.inner.download().to_vec();
        let (plan, download) = (&self.plan, &mut self.download);
        let mut written = plan.ops.iter().rev().flat_map(|op: &Op| op.operands().1);
        let visible = |&tensor: &_| {
            matches!(plan.place(tensor), Place::Stored(_))
                || plan.offset_in(tensor, &plan.download).is_some()
        };
        let tensor = written.find(visible).unwrap();
        let live = download[tensor.rows.slot] as usize * tensor.cols;
        if let Place::Stored(index) = plan.place(tensor) {
            let mut words = vec![POISON; live + 1];
            plan.storages[index].read(&mut words[..live])?;
            (self.fault)(&mut words, live);
            return plan.storages[index].write(&words[..live]);
        }
        (self.fault)(&mut download[plan.offset_in(tensor, &plan.download).unwrap()..], live);
        Ok(())
    }

    fn download(&self) -> &[u32] {
        &self.download
    }
}

fn faulty_in(precision: Precision, fault: Fault) -> Device {
    Device::new(Arc::new(Faulty(cpu::open(1).unwrap(), fault, precision)))
}

fn faulty(fault: Fault) -> Device {
    faulty_in(Precision::F32, fault)
}

/// Scales every value by 1 + `PER_MILLE` / 1000.
fn inflate<const PER_MILLE: u8>(words: &mut [u32], live: usize) {
    for value in bytemuck::cast_slice_mut::<u32, f32>(&mut words[..live]) {
        *value *= 1.0 + f32::from(PER_MILLE) / 1000.0;
    }
}

#[test]
fn a_reduced_precision_excuses_only_what_it_rounds() {
    let passes = |name: &str, precision, fault: Fault| {
        let case = cases().into_iter().find(|case| case.name() == name).unwrap();
        case.run(&faulty_in(precision, fault)).failure.is_none()
    };
    let (product, lstm) = ("matmul/7x19x21", "lstm/inference-7-units");
    assert!(!passes(product, Precision::Bf16, inflate::<1>));
    assert!(!passes(lstm, Precision::F32, inflate::<1>));
    assert!(
        passes(lstm, Precision::F16, inflate::<1>) && !passes(lstm, Precision::F16, inflate::<3>)
    );
    assert!(
        passes(lstm, Precision::Bf16, inflate::<10>)
            && !passes(lstm, Precision::Bf16, inflate::<20>)
    );
}

#[test]
fn only_a_case_that_multiplies_has_its_inputs_rounded() {
    for (name, is_rounded) in [("merge/best-by-steep-sum", false), ("matmul/7x19x21", true)] {
        let case = cases().into_iter().find(|case| case.name() == name).unwrap();
        let [full, reduced] = [Precision::F32, Precision::Bf16].map(|precision| {
            let mut trial = Trial::new(&case, &faulty_in(precision, |_, _| {})).unwrap();
            trial.run(&mut Default::default()).unwrap();
            trial.program.upload
        });
        assert_eq!(full != reduced, is_rounded, "{name}");
    }
}

#[test]
fn one_wrong_or_unwritten_value_fails_each_quick_case() {
    let one_percent_off = faulty(|words, live| {
        let size = |word: &&mut u32| Some(**word & !(1 << 31)).filter(|&it| it < 1e20f32.to_bits());
        let word = words[..live].iter_mut().max_by_key(size).unwrap();
        *word += 1 << 17;
    });
    let unwritten = faulty(|words, live| {
        *words[..live].iter_mut().rfind(|word| **word != POISON).unwrap() = POISON;
    });
    for device in [one_percent_off, unwritten] {
        for case in cases().iter().filter(|case| case.is_quick()) {
            assert!(case.run(&device).failure.is_some(), "{} passed", case.name());
        }
        assert!(quick(&device).unwrap_err().to_string().contains("fails the check matmul/"));
    }
    quick(&faulty(|_, _| {})).unwrap();
}

/// The CPU, with wrong results in the plans that `is_affected` selects.
struct PartlyFaulty {
    cpu: Arc<dyn Backend>,
    is_affected: fn(&Plan) -> bool,
    without_subgroups: Option<Arc<dyn Backend>>,
}

impl PartlyFaulty {
    fn open(is_affected: fn(&Plan) -> bool, without_subgroups: Option<Device>) -> Device {
        let without_subgroups = without_subgroups.map(|device| device.0);
        Device::new(Arc::new(Self { cpu: cpu::open(1).unwrap(), is_affected, without_subgroups }))
    }
}

impl Backend for PartlyFaulty {
    fn threads(&self) -> &Threads {
        self.cpu.threads()
    }

    fn description(&self) -> String {
        "partly faulty".into()
    }

    fn open_without_subgroups(&self) -> Option<Result<Arc<dyn Backend>>> {
        self.without_subgroups.clone().map(Ok)
    }

    fn store(&self, words: &[u32]) -> Result<Arc<dyn Storage>> {
        self.cpu.store(words)
    }

    fn compile(&self, plan: &Arc<Plan>) -> Result<Box<dyn Executable>> {
        if !(self.is_affected)(plan) {
            return self.cpu.compile(plan);
        }
        Faulty(Arc::clone(&self.cpu), inflate::<10>, Precision::F32).compile(plan)
    }
}

#[test]
fn a_case_runs_with_both_sets_of_options() {
    let case = cases().into_iter().find(|case| case.name() == "lstm/inference-7-units").unwrap();
    let get_failure =
        |is_affected| case.run(&PartlyFaulty::open(is_affected, None)).failure.unwrap();
    let suffix = ", with the production options";
    assert!(get_failure(|plan| plan.options == CompileOptions::PRODUCTION).ends_with(suffix));
    assert!(!get_failure(|plan| plan.options == CompileOptions::CHECKED).ends_with(suffix));
}

#[test]
fn the_check_before_first_use_reaches_real_sizes_on_the_production_schedule() {
    fn has_production_op(plan: &Plan, is_match: fn(&Op) -> bool) -> bool {
        plan.options == CompileOptions::PRODUCTION && plan.ops.iter().any(is_match)
    }
    let get_error =
        |is_affected| quick(&PartlyFaulty::open(is_affected, None)).unwrap_err().to_string();
    let split_k = get_error(|plan| {
        has_production_op(
            plan,
            |op| matches!(op, Op::MatMul(op) if op.form == Form::TransposeA && op.a.rows.capacity > 4096),
        )
    });
    assert!(split_k.contains("matmul/split-k"), "{split_k}");
    let cublas = get_error(|plan| {
        const THRESHOLD: usize = CompileOptions::PRODUCTION.min_cublas_multiplications;
        has_production_op(
            plan,
            |op| matches!(op, Op::MatMul(op) if op.a.cols * op.out.words() >= THRESHOLD),
        )
    });
    assert!(cublas.contains("matmul/1024x512x1024"), "{cublas}");
    let hub = get_error(|plan| {
        has_production_op(plan, |op| matches!(op, Op::Softmax(op) if op.x.rows.capacity > 4096))
    });
    assert!(hub.contains("search/hub-gradient"), "{hub}");
    let lstm = get_error(|plan| {
        has_production_op(plan, |op| matches!(op, Op::Lstm(op) if op.hidden == 128))
    });
    assert!(lstm.contains("lstm/128-units"), "{lstm}");
}

#[test]
fn a_device_that_fails_with_subgroups_is_tried_without() {
    let open_faulty = |without_subgroups| PartlyFaulty::open(|_| true, without_subgroups);
    let verified = open_faulty(Some(Device::cpu(1).unwrap())).verify().unwrap();
    assert!(verified.to_string().starts_with("cpu"), "{verified}");
    let error = open_faulty(Some(open_faulty(None))).verify().unwrap_err().to_string();
    assert!(error.contains("; without subgroups, it fails the check"), "{error}");
}

#[test]
fn a_failure_names_its_place() {
    let failure = |name: &str, fault: Fault| {
        let case = cases().into_iter().find(|case| case.name() == name).unwrap();
        case.run(&faulty(fault)).failure.unwrap()
    };
    let overrun = failure("find/edges", |words, live| words[live + 2] = 0);
    assert_eq!(overrun, "output 1 was written 2 words past its live rows");
    let gradient = failure("log-sum-exp/3x257", |words, _| words[400] = 0.5f32.to_bits());
    assert!(gradient.starts_with("gradient 0 has 0.5 as element 400, not "), "{gradient}");
    let changed = failure("update/adagrad-overflow", |words, _| words[0] = 0.5f32.to_bits());
    assert_eq!(changed, "a weight has 0.5 at (0, 0), not 0.0");
}
