//! How near a device must come, in each precision.
//!
//! A case that multiplies draws its inputs from the values that the precision holds exactly. A product
//! of two inputs then loses nothing to rounding, and must pass at the tolerance of `f32`. Only a case
//! that multiplies what it has computed gets more room.

use half::{bf16, f16};

use crate::compute::Precision;
use crate::compute::ops::Op;
use crate::compute::plan::Plan;

/// The largest relative error that passes in `f32`.
pub const TOLERANCE: f64 = 1e-4;

/// What a case that rounds may lose, in steps of the precision's last bit.
const STEPS: f64 = 2.0;
/// In f16 a training step may differ from its reference in how it rounds gradients, and squares them.
const TRAINING_STEPS: f64 = 8.0;

pub(super) fn of(plan: &Plan, precision: Precision) -> f64 {
    let rounds = |op: &Op| match op {
        Op::MatMul(op) => [op.a, op.b].iter().any(|&it| plan.offset_in(it, &plan.upload).is_none()),
        Op::Lstm(_) => true,
        _ => false,
    };
    let trains = plan.ops.iter().any(|op| matches!(op, Op::Update(_)));
    let steps = if trains { TRAINING_STEPS } else { STEPS };
    match precision {
        _ if !plan.ops.iter().any(rounds) => TOLERANCE,
        Precision::F32 => TOLERANCE,
        Precision::Tf32 | Precision::F16 => steps * f16::EPSILON.to_f64(),
        Precision::Bf16 => STEPS * bf16::EPSILON.to_f64(),
    }
}

/// What a plan's random inputs are rounded to. Needless rounding makes ties, which have no right answer.
pub(super) fn input_precision(plan: &Plan, precision: Precision) -> Precision {
    let multiplies = plan.ops.iter().any(|op| matches!(op, Op::MatMul(_) | Op::Lstm(_)));
    if multiplies { precision } else { Precision::F32 }
}

/// A value near this one that the precision holds.
pub(super) fn exact_in(precision: Precision, value: f32) -> f32 {
    match precision {
        Precision::F32 => value,
        Precision::Tf32 | Precision::F16 => f16::from_f32(value).to_f32(),
        Precision::Bf16 => bf16::from_f32(value).to_f32(),
    }
}
