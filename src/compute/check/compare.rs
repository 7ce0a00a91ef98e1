//! When a device's values count as the reference's.

use ndarray::Array2;

use crate::compute::tensor::EXCLUDED_BELOW;
use crate::{Error, Result};

pub(super) fn mismatch(message: String) -> Error {
    Error::Device(message)
}

/// False for NaN.
fn passes(error: f64, tolerance: f64) -> bool {
    error <= tolerance
}

/// The largest error, each relative to its expected value or, for a smaller value, which may be what
/// is left of a sum that cancels, to the median size.
pub(super) fn values(
    what: &str,
    got: &[f32],
    expected: &Array2<f64>,
    tolerance: f64,
) -> Result<f64> {
    same_length(what, got.len(), expected.len())?;
    let ordinary = |size: &f64| *size > 1e-20 && *size < -f64::from(EXCLUDED_BELOW);
    let mut sizes: Vec<f64> = expected.iter().map(|value| value.abs()).filter(ordinary).collect();
    let typical = match sizes.len() {
        0 => 1e-20,
        count => *sizes.select_nth_unstable_by(count / 2, f64::total_cmp).1,
    };
    let mut largest: f64 = 0.0;
    for (&got, (place, &expected)) in got.iter().zip(expected.indexed_iter()) {
        let error = (f64::from(got) - expected).abs() / expected.abs().max(typical);
        if !passes(error, tolerance) {
            let expected = expected as f32;
            return Err(mismatch(format!("{what} has {got:?} at {place:?}, not {expected:?}")));
        }
        largest = largest.max(error);
    }
    Ok(largest)
}

pub(super) fn ids(what: &str, got: &[u32], expected: &Array2<u32>) -> Result<()> {
    same_length(what, got.len(), expected.len())?;
    match got.iter().zip(expected.indexed_iter()).find(|(got, (_, expected))| got != expected) {
        None => Ok(()),
        Some((got, (place, expected))) => {
            Err(mismatch(format!("{what} has the id {got} at {place:?}, not {expected}")))
        }
    }
}

pub(super) fn same_length(what: &str, got: usize, expected: usize) -> Result<()> {
    if got == expected {
        return Ok(());
    }
    Err(mismatch(format!("{what} has {got} live values, not {expected}")))
}

/// Compares a gradient with `slope`, which gives the true derivative along a direction.
///
/// A random direction weighs every element, so one wrong element shows at the cost of one slope.
/// Only then is that element looked for, by halves.
pub(super) fn gradient(
    what: &str,
    got: &[f32],
    direction: &[f64],
    tolerance: f64,
    slope: impl Fn(&[f64]) -> f64,
) -> Result<f64> {
    same_length(what, got.len(), direction.len())?;
    if let Some(at) = got.iter().position(|value| !value.is_finite()) {
        return Err(mismatch(format!("{what} has {} as element {at}", got[at])));
    }
    let gap = |part: &std::ops::Range<usize>| {
        let mut along = vec![0.0; got.len()];
        along[part.clone()].copy_from_slice(&direction[part.clone()]);
        got.iter().zip(&along).map(|(&got, along)| f64::from(got) * along).sum::<f64>()
            - slope(&along)
    };
    let length = got.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    let mut suspects = 0..got.len();
    // The floor is for a gradient that is truly zero, of which rounding leaves a trace.
    let error = gap(&suspects).abs() / length.max(1e-2);
    if passes(error, tolerance) {
        return Ok(error);
    }
    while suspects.len() > 1 {
        let middle = suspects.start.midpoint(suspects.end);
        let (low, high) = (suspects.start..middle, middle..suspects.end);
        suspects = if gap(&low).abs() >= gap(&high).abs() { low } else { high };
    }
    let at = suspects.start;
    let expected = (f64::from(got[at]) - gap(&suspects) / direction[at]) as f32;
    Err(mismatch(format!("{what} has {:?} as element {at}, not {expected:?}", got[at])))
}
