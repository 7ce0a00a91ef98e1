//! The tile kernel, and the layout of the right operand that it reads.

use std::marker::PhantomData;
use std::ops::Range;

use pulp::Simd;

use super::{Onto, PACKED_DEPTH, Prefetch};
use crate::compute::backend::cpu::frame::share;
use crate::compute::backend::cpu::matrix::{Matrix, Output};
use crate::compute::backend::cpu::simd::{LINE, MAX_LANES, Vector, prefetch_line, vectorized};

const TILE_ROWS: usize = 6;
/// The columns of the widest panel of any instruction set.
const MAX_PANEL: usize = 4 * MAX_LANES;

/// AVX2 has 16 registers, room for tiles two vectors wide. AVX-512 and NEON have 32.
pub const fn panel_cols<S: Simd>() -> usize {
    S::F32_LANES * if S::F32_LANES == 8 { 2 } else { 4 }
}

/// A right operand of which every panel can be read at its full width.
#[derive(Clone, Copy)]
pub struct Panels<'a> {
    start: *const f32,
    shape: (usize, usize),
    row_stride: usize,
    panel_stride: usize,
    borrow: PhantomData<&'a [f32]>,
}

// SAFETY: it only reads, as the slice that it borrows would.
unsafe impl Sync for Panels<'_> {}

type Strip<'a, S> = fn(Panels<'a>, S, Matrix<'_>, Output<'_>, Onto<'_>, &mut Prefetch<'_>);

/// The room that [`Panels::pack`] needs.
pub fn packed_len(rows: usize, cols: usize) -> usize {
    rows * cols.next_multiple_of(MAX_PANEL)
}

impl<'a> Panels<'a> {
    pub(super) fn direct<S: Simd>(b: Matrix<'a>) -> Self {
        let (shape, panel) = ((b.rows(), b.cols()), panel_cols::<S>());
        assert!(b.has_whole_rows() && b.cols().is_multiple_of(panel));
        let (start, row_stride) = (b.at(0, 0), b.strides().0);
        Self { start, shape, row_stride, panel_stride: panel, borrow: PhantomData }
    }

    pub fn pack<S: Simd>(simd: S, b: Matrix<'_>, room: &'a mut [f32]) -> Self {
        let (shape, panel) = ((b.rows(), b.cols()), panel_cols::<S>());
        let panel_stride = b.rows() * panel;
        let room = &mut room[..b.cols().div_ceil(panel) * panel_stride];
        room[b.cols() / panel * panel_stride..].fill(0.0);
        vectorized(
            simd,
            #[inline(always)]
            || {
                if b.has_whole_rows() {
                    pack_rows::<S>(b, room)
                } else {
                    pack_columns::<S>(b, room)
                }
            },
        );
        Self::packed::<S>(room, shape)
    }

    /// What [`Self::pack`] has left in `room`.
    pub fn packed<S: Simd>(room: &'a [f32], shape: (usize, usize)) -> Self {
        let (row_stride, panel_stride) = (panel_cols::<S>(), shape.0 * panel_cols::<S>());
        let start = room[..shape.1.div_ceil(row_stride) * panel_stride].as_ptr();
        Self { start, shape, row_stride, panel_stride, borrow: PhantomData }
    }

    /// The columns must start at a panel.
    pub fn part<S: Simd>(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let panel = panel_cols::<S>();
        assert!(
            rows.end <= self.shape.0
                && cols.end <= self.shape.1
                && cols.start.is_multiple_of(panel)
        );
        let offset = rows.start * self.row_stride + cols.start / panel * self.panel_stride;
        Self { start: self.start.wrapping_add(offset), shape: (rows.len(), cols.len()), ..self }
    }

    /// The product, on this thread. Meanwhile `upcoming` is brought into the cache.
    pub fn multiply<S: Simd>(
        self,
        simd: S,
        a: Matrix<'_>,
        mut out: Output<'_>,
        onto: Onto<'_>,
        upcoming: Option<Matrix<'_>>,
    ) {
        let (rows, (depth, cols)) = (a.rows(), self.shape);
        // Ten rows run faster as five and five than as six and four.
        let strips = rows.div_ceil(TILE_ROWS);
        let mut prefetch = Prefetch::new(upcoming, strips * cols.div_ceil(panel_cols::<S>()));
        let mut done = 0;
        // With panels of two vectors, so few rows have too few sums to hide a multiply-add's latency.
        if const { S::F32_LANES == 8 } && (1..=3).contains(&rows) {
            let (kernel, panels): (Strip<'a, S>, _) = match rows {
                1 => (Self::strip::<S, 1, 8>, 4),
                2 => (Self::strip::<S, 2, 4>, 2),
                _ => (Self::strip::<S, 3, 4>, 2),
            };
            done = cols - cols % (panels * panel_cols::<S>());
            let whole = self.part::<S>(0..depth, 0..done);
            kernel(whole, simd, a, out.part(0..rows, 0..done), onto, &mut prefetch);
        }
        let (rest, onto) = (self.part::<S>(0..depth, done..cols), onto.part(done..cols));
        // A strip of a transposed operand has a cache line for each step, and those crowd into a few sets.
        let is_gathered = !a.has_whole_rows()
            && (32..=PACKED_DEPTH).contains(&depth)
            && cols - done >= 4 * panel_cols::<S>();
        let mut gathered = if is_gathered { Some([[0.0; TILE_ROWS]; PACKED_DEPTH]) } else { None };
        for strip in 0..strips {
            let rows = share(rows, strip, strips);
            let kernel = if const { S::F32_LANES == 8 } {
                Self::strip_of::<S, 2>(rows.len())
            } else {
                Self::strip_of::<S, 4>(rows.len())
            };
            let (a, out) = (a.part(rows.clone(), 0..depth), out.part(rows, done..cols));
            let a = gathered.as_mut().map_or(a, |room| gather_strip(a, room));
            kernel(rest, simd, a, out, onto, &mut prefetch);
        }
    }

    fn strip_of<S: Simd, const V: usize>(rows: usize) -> Strip<'a, S> {
        match rows {
            1 => Self::strip::<S, 1, V>,
            2 => Self::strip::<S, 2, V>,
            3 => Self::strip::<S, 3, V>,
            4 => Self::strip::<S, 4, V>,
            5 => Self::strip::<S, 5, V>,
            _ => Self::strip::<S, 6, V>,
        }
    }

    /// `R` rows of the output, in tiles of `V` vectors. Tiles that span several panels must be whole.
    fn strip<S: Simd, const R: usize, const V: usize>(
        self,
        simd: S,
        a: Matrix<'_>,
        mut out: Output<'_>,
        onto: Onto<'_>,
        prefetch: &mut Prefetch<'_>,
    ) {
        let (depth, cols) = self.shape;
        let panel = V * S::F32_LANES;
        assert!((a.rows(), a.cols()) == (R, depth) && out.shape() == (R, cols));
        let (prior, prior_stride) = match onto {
            Onto::Zero => (std::ptr::null(), 0),
            Onto::Bias(bias) => (bias[..cols].as_ptr(), 0),
            Onto::Output => (out.at(0, 0).cast_const(), out.stride()),
        };
        vectorized(
            simd,
            #[inline(always)]
            move || {
                for index in 0..cols.div_ceil(panel) {
                    let col = index * panel;
                    prefetch.step();
                    let sums = self.tile::<S, R, V>(simd, a, col / panel_cols::<S>());
                    if col + panel > cols {
                        store_partial(sums, out.part(0..R, col..cols), onto.part(col..cols));
                        break;
                    }
                    for (row, sums) in sums.into_iter().enumerate() {
                        for (vector, mut sum) in sums.into_iter().enumerate() {
                            let col = col + vector * S::F32_LANES;
                            // SAFETY: the tile lies within the output, and within the bias.
                            unsafe {
                                if !prior.is_null() {
                                    let prior = prior.wrapping_add(row * prior_stride + col);
                                    sum = sum + Vector::read(simd, prior);
                                }
                                sum.write(out.at(row, col));
                            }
                        }
                    }
                }
            },
        );
    }

    /// `a` must have `R` rows, as long as a panel, and the tile must lie in panels from `panel` on.
    #[inline(always)]
    fn tile<S: Simd, const R: usize, const V: usize>(
        self,
        simd: S,
        a: Matrix<'_>,
        panel: usize,
    ) -> [[Vector<S>; V]; R] {
        let zero = Vector::splat(simd, 0.0);
        let mut sums = [[zero; V]; R];
        let (mut left, (row_stride, step)) = (a.at(0, 0), a.strides());
        let mut right = self.start.wrapping_add(panel * self.panel_stride);
        for _ in 0..self.shape.0 {
            let mut vectors = [zero; V];
            for (index, vector) in vectors.iter_mut().enumerate() {
                let (col, width) = (index * S::F32_LANES, panel_cols::<S>());
                let at = right.wrapping_add(col / width * self.panel_stride + col % width);
                // SAFETY: every row of a panel can be read at its full width.
                *vector = unsafe { Vector::read(simd, at) };
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: `strip` has checked the shape of `a`.
                let factor = zero.all(unsafe { *left.wrapping_add(row.wrapping_mul(row_stride)) });
                for index in 0..V {
                    sums[index] = factor.mul_add(vectors[index], sums[index]);
                }
            }
            (left, right) = (left.wrapping_add(step), right.wrapping_add(self.row_stride));
        }
        sums
    }
}

/// A contiguous copy of a strip of a transposed matrix.
fn gather_strip<'a>(a: Matrix<'_>, room: &'a mut [[f32; TILE_ROWS]]) -> Matrix<'a> {
    let (steps, room) = (a.transposed(), &mut room[..a.cols()]);
    for (step, copy) in room.iter_mut().enumerate() {
        // The next strips lie in this line and the one after it.
        prefetch_line(steps.at(step, LINE));
        match steps.row(step).try_into() {
            Ok(whole) => *copy = whole,
            Err(_) => copy.iter_mut().zip(steps.row(step)).for_each(|(copy, value)| *copy = *value),
        }
    }
    Matrix::new(room.as_flattened(), a.cols(), TILE_ROWS)
        .part(0..a.cols(), 0..a.rows())
        .transposed()
}

#[inline(always)]
fn store_partial<S: Simd, const R: usize, const V: usize>(
    sums: [[Vector<S>; V]; R],
    mut out: Output<'_>,
    onto: Onto<'_>,
) {
    let mut spilled = [[0.0; MAX_PANEL]; R];
    for (spilled, sums) in spilled.iter_mut().zip(sums) {
        for (index, sum) in sums.into_iter().enumerate() {
            // SAFETY: a panel is at most `MAX_PANEL` wide.
            unsafe { sum.write(spilled.as_mut_ptr().wrapping_add(index * S::F32_LANES)) };
        }
    }
    add_rows(&spilled, &mut out, onto);
}

#[inline(never)]
fn add_rows(products: &[[f32; MAX_PANEL]], out: &mut Output<'_>, onto: Onto<'_>) {
    for (row, products) in products.iter().enumerate() {
        for (col, (out, &product)) in out.row(row).iter_mut().zip(products).enumerate() {
            onto.add(out, col, product);
        }
    }
}

#[inline(always)]
fn pack_rows<S: Simd>(b: Matrix<'_>, room: &mut [f32]) {
    let panel = panel_cols::<S>();
    for row in 0..b.rows() {
        let (mut pieces, mut at) = (b.row(row).chunks_exact(panel), row * panel);
        for piece in &mut pieces {
            room[at..at + panel].copy_from_slice(piece);
            at += b.rows() * panel;
        }
        for (index, &value) in pieces.remainder().iter().enumerate() {
            room[at + index] = value;
        }
    }
}

/// Transposes in squares of four by four, and what is left over one value at a time.
#[inline(always)]
fn pack_columns<S: Simd>(b: Matrix<'_>, room: &mut [f32]) {
    let (panel, columns, depth) = (panel_cols::<S>(), b.transposed(), b.rows());
    for first in (0..b.cols()).step_by(4) {
        let (room, place) = (&mut room[first / panel * panel * depth..], first % panel);
        let mut done = 0;
        if first + 4 <= b.cols() {
            let [w, x, y, z] = [0, 1, 2, 3].map(|col| columns.row(first + col).as_chunks::<4>().0);
            let squares = w.iter().zip(x).zip(y.iter().zip(z));
            for (rows, ((w, x), (y, z))) in room.chunks_exact_mut(4 * panel).zip(squares) {
                for (row, values) in transpose([*w, *x, *y, *z]).iter().enumerate() {
                    rows[row * panel + place..][..4].copy_from_slice(values);
                }
            }
            done = w.len() * 4;
        }
        for col in first..b.cols().min(first + 4) {
            for (row, &value) in columns.row(col).iter().enumerate().skip(done) {
                room[row * panel + col % panel] = value;
            }
        }
    }
}

#[inline(always)]
fn transpose(square: [[f32; 4]; 4]) -> [[f32; 4]; 4] {
    cfg_select! {
        target_arch = "x86_64" => {
            let [mut w, mut x, mut y, mut z] = bytemuck::cast(square);
            // SAFETY: every x86-64 has SSE.
            unsafe { std::arch::x86_64::_MM_TRANSPOSE4_PS(&mut w, &mut x, &mut y, &mut z) };
            bytemuck::cast([w, x, y, z])
        }
        _ => { std::array::from_fn(|row| square.map(|column| column[row])) }
    }
}
