//! What a device can do at best.

use std::time::Instant;

use serde::Serialize;

use crate::Result;
use crate::compute::{Device, Recorder, Tensor, Weights};

/// A device's measured limits.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Ceilings {
    /// Floating-point operations a second: on a CPU of multiply-adds in registers, and on a GPU of a
    /// large matrix product.
    pub flops: f64,
    /// Bytes a second of an elementwise op on arrays that are larger than any cache.
    pub bytes: f64,
}

impl Ceilings {
    /// Takes about a second. A `scale` below 1 shrinks the arrays, for emulated devices.
    pub fn measure(device: &Device, scale: f64) -> Result<Self> {
        let scale = scale.min(1.0);
        let side = ((4096.0 * scale.sqrt()) as usize).max(64);
        let flops = match device.0.arithmetic_peak() {
            Some(flops) => flops,
            None => {
                let seconds = best_time(device, (side, side), |r, x| r.matmul(x, x))?;
                2.0 * (side as f64).powi(3) / seconds
            }
        };
        let seconds = best_time(device, (side, 2 * side), |r, x| r.scale(x, 2.0))?;
        Ok(Self { flops, bytes: (16 * side * side) as f64 / seconds })
    }
}

fn best_time(
    device: &Device,
    shape: (usize, usize),
    op: impl Fn(&Recorder<'_>, Tensor) -> Tensor,
) -> Result<f64> {
    let mut weights = Weights::new(device);
    let x = weights.add(ndarray::Array2::from_elem(shape, 0.5).view())?;
    let r = Recorder::new(&weights);
    super::kernels::keep(&r, op(&r, r.weight(x)));
    let (mut program, mut best) = (r.compile()?, f64::INFINITY);
    for _ in 0..5 {
        let start = Instant::now();
        program.run(&weights)?;
        best = best.min(start.elapsed().as_secs_f64());
    }
    Ok(best)
}
