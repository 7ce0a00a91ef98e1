//! Vectors of `f32` with ordinary operators.

use std::ops::{Add, Div, Mul, Neg, Sub};

use pulp::Simd;

/// `N` registers that go through each instruction together. A sum needs several, or each addition
/// would wait for the one before.
#[derive(Clone, Copy)]
pub struct Vector<S: Simd, const N: usize = 1>(pub(super) S, pub(super) [S::f32s; N]);

/// A vector like `$like`, whose register `$index` is `$value`. A closure might not be inlined.
macro_rules! registers {
    ($like:expr, |$index:ident| $value:expr) => {{
        let mut result = $like;
        for ($index, register) in result.1.iter_mut().enumerate() {
            *register = $value;
        }
        result
    }};
}

macro_rules! operator {
    ($operator:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd, const N: usize> $operator for Vector<S, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                registers!(self, |i| self.0.$instruction(self.1[i], other.1[i]))
            }
        }

        impl<S: Simd, const N: usize> $operator<f32> for Vector<S, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.all(other))
            }
        }

        impl<S: Simd, const N: usize> $operator<Vector<S, N>> for f32 {
            type Output = Vector<S, N>;
            #[inline(always)]
            fn $method(self, other: Vector<S, N>) -> Vector<S, N> {
                other.all(self).$method(other)
            }
        }
    };
}
operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);

impl<S: Simd, const N: usize> Neg for Vector<S, N> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        registers!(self, |i| self.0.neg_f32s(self.1[i]))
    }
}

/// Unlike `read_unaligned`, going through this has no checks in a debug build.
#[repr(C, packed)]
pub(super) struct Unaligned<T>(pub T);

impl<S: Simd> Vector<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self::filled(simd, value)
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1[0])
    }

    #[inline(always)]
    pub fn largest(self) -> f32 {
        self.0.reduce_max_f32s(self.1[0])
    }

    #[inline(always)]
    pub fn any_above(self, bound: f32) -> bool {
        let above = self.0.greater_than_f32s(self.1[0], self.0.splat_f32s(bound));
        self.0.first_true_m32s(above) < S::F32_LANES
    }
}

impl<S: Simd, const N: usize> Vector<S, N> {
    #[inline(always)]
    pub fn filled(simd: S, value: f32) -> Self {
        Self(simd, [simd.splat_f32s(value); N])
    }

    /// # Safety
    /// A whole vector must be readable at `source`.
    #[inline(always)]
    pub unsafe fn read(simd: S, source: *const f32) -> Self {
        // SAFETY: the caller vouches for the memory, and any alignment will do.
        Self(simd, unsafe { (*source.cast::<Unaligned<[S::f32s; N]>>()).0 })
    }

    /// # Safety
    /// A whole vector must be writable at `target`.
    #[inline(always)]
    pub unsafe fn write(self, target: *mut f32) {
        // SAFETY: the caller vouches for the memory, and any alignment will do.
        unsafe { (*target.cast::<Unaligned<[S::f32s; N]>>()).0 = self.1 }
    }

    #[inline(always)]
    pub fn all(self, value: f32) -> Self {
        Self::filled(self.0, value)
    }

    /// `self · factor + term`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, term: Self) -> Self {
        registers!(self, |i| self.0.mul_add_e_f32s(self.1[i], factor.1[i], term.1[i]))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        registers!(self, |i| self.0.max_f32s(self.1[i], other.1[i]))
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        registers!(self, |i| self.0.min_f32s(self.1[i], other.1[i]))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        registers!(self, |i| self.0.sqrt_f32s(self.1[i]))
    }

    /// The sum of the registers.
    #[inline(always)]
    pub(super) fn added(self) -> Vector<S> {
        let mut sum = self.1[0];
        for &register in &self.1[1..] {
            sum = self.0.add_f32s(sum, register);
        }
        Vector(self.0, [sum])
    }

    /// The maximum of the registers.
    #[inline(always)]
    pub(super) fn maxed(self) -> Vector<S> {
        let mut max = self.1[0];
        for &register in &self.1[1..] {
            max = self.0.max_f32s(max, register);
        }
        Vector(self.0, [max])
    }

    /// `self` in the lanes where `test` is above zero, and zero in the others.
    #[inline(always)]
    pub fn where_positive(self, test: Self) -> Self {
        let (simd, zero) = (self.0, self.0.splat_f32s(0.0));
        registers!(self, |i| simd.select_f32s(
            simd.greater_than_f32s(test.1[i], zero),
            self.1[i],
            zero
        ))
    }

    /// The two `bf16` in each lane: the low one, and the high one.
    #[inline(always)]
    pub fn halves(self) -> (Self, Self) {
        let simd = self.0;
        let low = registers!(self, |i| simd.transmute_f32s_u32s(
            simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(self.1[i]), simd.splat_u32s(16))
        ));
        let mask = simd.splat_f32s(f32::from_bits(0xffff_0000));
        (low, registers!(self, |i| simd.and_f32s(self.1[i], mask)))
    }

    /// `(2ⁿ, eʳ − 1)`, where `self = n·ln 2 + r` and `|r| ≤ ln 2 / 2`.
    #[inline(always)]
    fn exp_parts(self) -> (Self, Self) {
        // Adding this rounds to an integer, and leaves the exponent field of 2ⁿ in the low bits.
        const ROUND: f32 = (3 << 22) as f32 + 127.0;
        // ln 2 in two parts, of which the first times n is exact.
        const LN_2_HIGH: f32 = 355.0 / 512.0;
        const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
        let simd = self.0;
        // At the lower bound the exponent field is zero, and so is the result. x86 passes on a NaN
        // only as the second operand.
        let x = self.all(88.0).min(self.all(-88.0).max(self));
        let rounded = x.mul_add(x.all(std::f32::consts::LOG2_E), x.all(ROUND));
        let n = rounded - ROUND;
        let r = n.mul_add(x.all(-LN_2_LOW), n.mul_add(x.all(-LN_2_HIGH), x));
        let square = r * r;
        let low = r.mul_add(x.all(1.0 / 6.0), x.all(0.5));
        let high = r.mul_add(x.all(1.0 / 120.0), x.all(1.0 / 24.0));
        let series = square.mul_add(square.mul_add(x.all(1.0 / 720.0), high), low);
        let power = registers!(x, |i| {
            let bits = simd.transmute_u32s_f32s(rounded.1[i]);
            simd.transmute_f32s_u32s(simd.wrapping_dyn_shl_u32s(bits, simd.splat_u32s(23)))
        });
        (power, series.mul_add(square, r))
    }

    /// `eˣ`: zero below −87.7, and e⁸⁸ above 88.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let (power, rest) = self.exp_parts();
        power.mul_add(rest, power)
    }

    #[inline(always)]
    pub fn sigmoid(self) -> Self {
        1.0 / (1.0 + (-self).exp())
    }

    /// `ln(1 + x)`, for a finite `x` above −1.
    #[inline(always)]
    pub fn log1p(self) -> Self {
        // An integer below 2²³ in the low bits of this float is added to its value.
        const INTEGER_BASE: f32 = (1 << 23) as f32;
        let simd = self.0;
        let sum = self + 1.0;
        // 1 + x = 2ⁿ·m, with m from √½ to √2. Adding this carries into the exponent field at √2.
        let carry = simd.splat_u32s(1f32.to_bits() - std::f32::consts::FRAC_1_SQRT_2.to_bits());
        let exponent_field = registers!(self, |i| {
            let bits = simd.add_u32s(simd.transmute_u32s_f32s(sum.1[i]), carry);
            simd.transmute_f32s_u32s(simd.and_u32s(bits, simd.splat_u32s(0x7f80_0000)))
        });
        let n = registers!(self, |i| {
            let bits = simd.transmute_u32s_f32s(exponent_field.1[i]);
            let biased = simd.wrapping_dyn_shr_u32s(bits, simd.splat_u32s(23));
            simd.transmute_f32s_u32s(simd.or_u32s(biased, simd.splat_u32s(INTEGER_BASE.to_bits())))
        }) - (INTEGER_BASE + 127.0);
        // ln m = 2·atanh(s) for s = (m − 1) / (m + 1). Taken from x, s keeps its precision near zero.
        let power = exponent_field;
        let s = (self + (1.0 - power)) / (sum + power);
        let square = s * s;
        let high = square.mul_add(s.all(2.0 / 7.0), s.all(2.0 / 5.0));
        let series = square.mul_add(square.mul_add(high, s.all(2.0 / 3.0)), s.all(2.0));
        n.mul_add(s.all(std::f32::consts::LN_2), s * series)
    }

    /// By way of `e²ˣ − 1`, which keeps its precision near zero.
    #[inline(always)]
    pub fn tanh(self) -> Self {
        let (power, rest) = (self + self).exp_parts();
        let grown = power.mul_add(rest, power - 1.0);
        grown / (grown + 2.0)
    }
}

#[cfg(test)]
mod tests {
    use pulp::{Arch, WithSimd};

    use super::*;

    struct Accuracy;

    impl WithSimd for Accuracy {
        type Output = ();

        fn with_simd<S: Simd>(self, simd: S) {
            let results = |x: f32| {
                let x = Vector::splat(simd, x);
                [x.exp(), x.tanh(), x.sigmoid()].map(|y| f64::from(y.largest()))
            };
            let tiny = (1..30).map(|power| 0.1f32.powi(power));
            for x in (-8000..8000).map(|step| step as f32 * 0.01003).chain(tiny) {
                let wide = f64::from(x);
                let exact = [wide.exp(), wide.tanh(), 1.0 / (1.0 + (-wide).exp())];
                for (got, exact) in results(x).into_iter().zip(exact) {
                    assert!((got - exact).abs() <= 1e-6 * exact.abs(), "{x}: {got} for {exact}");
                }
            }
            let powers = (-300..300).map(|step| 1.3f32.powi(step));
            for x in powers.chain([0.0, -1e-9, -0.3, -0.999]) {
                let actual = f64::from(Vector::splat(simd, x).log1p().largest());
                let exact = f64::from(x).ln_1p();
                assert!((actual - exact).abs() <= 1e-6 * exact.abs(), "{x}: {actual} for {exact}");
            }
            assert_eq!(results(-1e30)[..2], [0.0, -1.0]);
            assert_eq!(results(1e30)[1..], [1.0, 1.0]);
            assert!(Vector::splat(simd, f32::NAN).tanh().sum().is_nan());
        }
    }

    #[test]
    fn exp_tanh_sigmoid_and_log1p_are_right_to_a_millionth() {
        Arch::new().dispatch(Accuracy);
    }
}
