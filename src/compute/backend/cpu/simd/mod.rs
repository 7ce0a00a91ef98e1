//! Loops over slices in SIMD vectors, and the small ones that several kernels share.
//!
//! Everything here is inlined into its caller, to be compiled for that caller's instruction set.

mod vector;

use pulp::Simd;

use self::vector::Unaligned;
pub(super) use self::vector::Vector;

/// The lanes of the widest vector of any instruction set.
pub(super) const MAX_LANES: usize = 16;
/// The values in a cache line.
pub(super) const LINE: usize = 16;

/// Runs a closure, which must be `#[inline(always)]`, with the instructions of `simd` enabled.
///
/// The bound makes it a true `FnOnce`. Any other closure is called through a shim that may not be
/// inlined, and then every vector instruction in it becomes a call.
#[inline(always)]
pub(super) fn vectorized<S: Simd>(simd: S, body: impl FnOnce()) {
    simd.vectorize(body);
}

/// The registers of a wide span.
const WIDE: usize = 4;
/// Up to this many values go faster one by one than in a partial vector.
const SHORT: usize = 4;

/// One vector's worth of a slice. A span of one register may be the shorter piece at its end; a wider
/// one is always whole.
#[derive(Clone, Copy)]
pub(super) struct Span<S, const N: usize = 1> {
    simd: S,
    start: usize,
    end: usize,
}

/// The spans that cover `len` values.
#[inline(always)]
pub(super) fn spans<S: Simd>(simd: S, len: usize) -> Spans<S> {
    Spans(Span { simd, start: 0, end: len })
}

pub(super) struct Spans<S>(Span<S>);

impl<S: Simd> Iterator for Spans<S> {
    type Item = Span<S>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let Span { simd, start, end } = self.0;
        if start >= end {
            return None;
        }
        self.0.start += S::F32_LANES;
        Some(Span { simd, start, end: if self.0.start < end { self.0.start } else { end } })
    }
}

impl<S: Simd, const N: usize> Span<S, N> {
    #[inline(always)]
    fn is_whole(self) -> bool {
        N > 1 || self.end - self.start == S::F32_LANES
    }

    #[inline(always)]
    pub fn range(self) -> std::ops::Range<usize> {
        self.start..self.end
    }

    /// Spare lanes are zero.
    #[inline(always)]
    pub fn load(self, values: &[f32]) -> Vector<S, N> {
        let (simd, values) = (self.simd, &values[self.start..self.end]);
        if self.is_whole() {
            // SAFETY: the slice is one vector long, and any alignment will do.
            return Vector(simd, unsafe { (*values.as_ptr().cast::<Unaligned<[S::f32s; N]>>()).0 });
        }
        Vector(simd, [simd.partial_load_f32s(values); N])
    }

    #[inline(always)]
    pub fn store(self, values: &mut [f32], vector: Vector<S, N>) {
        let values = &mut values[self.start..self.end];
        if self.is_whole() {
            // SAFETY: the slice is one vector long, and any alignment will do.
            return unsafe {
                (*values.as_mut_ptr().cast::<Unaligned<[S::f32s; N]>>()).0 = vector.1
            };
        }
        self.simd.partial_store_f32s(values, vector.1[0]);
    }

    /// Sets the spare lanes to a value that leaves a reduction as it is.
    #[inline(always)]
    pub fn pad(self, vector: Vector<S, N>, neutral: f32) -> Vector<S, N> {
        if self.is_whole() {
            return vector;
        }
        let simd = self.simd;
        let used = simd.mask_between_m32s(0, (self.end - self.start) as u32).mask();
        Vector(simd, [simd.select_f32s(used, vector.1[0], simd.splat_f32s(neutral)); N])
    }
}

/// The spans of `len` values: wide while they are whole, then of one register.
#[inline(always)]
fn split_spans<S: Simd>(simd: S, len: usize) -> (WideSpans<S>, Spans<S>) {
    let whole = len - len % (WIDE * S::F32_LANES);
    (WideSpans(Span { simd, start: 0, end: whole }), Spans(Span { simd, start: whole, end: len }))
}

struct WideSpans<S>(Span<S, WIDE>);

impl<S: Simd> Iterator for WideSpans<S> {
    type Item = Span<S, WIDE>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let Span { simd, start, end } = self.0;
        self.0.start += WIDE * S::F32_LANES;
        if start < end { Some(Span { simd, start, end: self.0.start }) } else { None }
    }
}

/// Folds the spans of `len` values into a vector that starts as `neutral`, and that into a number.
macro_rules! reduce {
    ($simd:expr, $len:expr, $neutral:expr, |$so_far:ident, $at:ident| $next:expr, $finish:ident) => {{
        let (wide, narrow) = split_spans($simd, $len);
        let mut $so_far = Vector::splat($simd, $neutral);
        if wide.0.end > 0 {
            let mut folded = Vector::filled($simd, $neutral);
            for $at in wide {
                let $so_far = folded;
                folded = $next;
            }
            $so_far = folded.$finish();
        }
        for $at in narrow {
            $so_far = $next;
        }
        $so_far
    }};
}

#[inline(always)]
pub(super) fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let b = &b[..a.len()];
    if a.len() <= SHORT {
        return a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b);
    }
    reduce!(simd, a.len(), 0.0, |sum, at| at.load(a).mul_add(at.load(b), sum), added).sum()
}

/// [`dot`] with a row of whole vectors in `Form::Halves`.
#[inline(always)]
pub(super) fn dot_halves<S: Simd>(simd: S, a: &[f32], halves: &[f32]) -> f32 {
    let (first, second) = a[..2 * halves.len()].split_at(halves.len());
    reduce!(
        simd,
        halves.len(),
        0.0,
        |sum, at| {
            let (low, high) = at.load(halves).halves();
            high.mul_add(at.load(second), low.mul_add(at.load(first), sum))
        },
        added
    )
    .sum()
}

/// `out += factor · x`, for such a row.
#[inline(always)]
pub(super) fn add_halves<S: Simd>(simd: S, out: &mut [f32], factor: f32, halves: &[f32]) {
    let (first, second) = out[..2 * halves.len()].split_at_mut(halves.len());
    for at in spans(simd, halves.len()) {
        let (low, high) = at.load(halves).halves();
        at.store(first, low.mul_add(low.all(factor), at.load(first)));
        at.store(second, high.mul_add(low.all(factor), at.load(second)));
    }
}

#[inline(always)]
pub(super) fn sum<S: Simd>(simd: S, x: &[f32]) -> f32 {
    reduce!(simd, x.len(), 0.0, |sum, at| sum + at.load(x), added).sum()
}

#[inline(always)]
pub(super) fn max<S: Simd>(simd: S, x: &[f32]) -> f32 {
    reduce!(simd, x.len(), f32::MIN, |max, at| max.max(at.pad(at.load(x), f32::MIN)), maxed)
        .largest()
}

/// `Σ exp(x − shift)`.
#[inline(always)]
pub(super) fn sum_exp<S: Simd>(simd: S, x: &[f32], shift: f32) -> f32 {
    reduce!(simd, x.len(), 0.0, |sum, at| sum + at.pad((at.load(x) - shift).exp(), 0.0), added)
        .sum()
}

/// `out = factor · x`, or `out += factor · x`.
#[inline(always)]
pub(super) fn scale_into<S: Simd>(simd: S, out: &mut [f32], factor: f32, x: &[f32], add: bool) {
    let x = &x[..out.len()];
    if x.len() <= SHORT {
        for (out, x) in out.iter_mut().zip(x) {
            *out = factor * x + if add { *out } else { 0.0 };
        }
        return;
    }
    let (wide, narrow) = split_spans(simd, out.len());
    for at in wide {
        scale_span(at, out, factor, x, add);
    }
    for at in narrow {
        scale_span(at, out, factor, x, add);
    }
}

#[inline(always)]
fn scale_span<S: Simd, const N: usize>(
    at: Span<S, N>,
    out: &mut [f32],
    factor: f32,
    x: &[f32],
    add: bool,
) {
    let term = at.load(x);
    at.store(out, if add { term.mul_add(term.all(factor), at.load(out)) } else { term * factor });
}

/// Starts to fetch a row that is about to be read, from a place that the processor cannot foresee.
#[inline(always)]
pub(super) fn prefetch(row: &[f32]) {
    /// The lines after which the processor's own prefetcher has caught on.
    const MOST_LINES: usize = 8;
    for line in row.chunks(LINE).take(MOST_LINES) {
        prefetch_line(line.as_ptr());
    }
}

#[inline(always)]
pub(super) fn prefetch_line(line: *const f32) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: every x86-64 has the instruction, and it faults on no address.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast()) }
        }
        target_arch = "aarch64" => {
            // SAFETY: every AArch64 has the instruction, and it faults on no address.
            unsafe {
                std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
            }
        }
        _ => { let _ = line; }
    }
}
