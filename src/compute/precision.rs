//! The number formats that a device multiplies in.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// What the operands of matrix products, the LSTM's among them, may be rounded to.
///
/// Sums, weights, optimiser state and every other op stay `f32`, so a model trained in one precision
/// runs in any other. See [`Device::with_precision`](super::Device::with_precision).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// No rounding. Every device has it.
    #[default]
    F32,
    /// 11 significant bits, with the range of `f32`.
    Tf32,
    /// 11 significant bits, up to 65,504. Gradients keep the range of `f32`, so a loss needs no scaling.
    F16,
    /// 8 significant bits, with the range of `f32`.
    Bf16,
}

impl Precision {
    /// Every precision.
    pub const ALL: [Self; 4] = [Self::F32, Self::Tf32, Self::F16, Self::Bf16];

    /// As `--precision` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Tf32 => "tf32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
        }
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = |precision: &Self| precision.name().eq_ignore_ascii_case(text.trim());
        Self::ALL.into_iter().find(named).ok_or_else(|| {
            Error::Invalid(format!("unknown precision {text:?}; use f32, tf32, f16 or bf16"))
        })
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
