//! Products of few rows with a transposed matrix, which is read where it lies.

use pulp::Simd;

use super::Onto;
use crate::compute::backend::cpu::frame::share;
use crate::compute::backend::cpu::matrix::{Matrix, Output};
use crate::compute::backend::cpu::simd::{Vector, spans, vectorized};

/// `out[m, n]` is the dot product of row `m` of `a` and row `n` of `columns`.
pub(super) fn by_dots<S: Simd>(
    simd: S,
    a: Matrix<'_>,
    columns: Matrix<'_>,
    mut out: Output<'_>,
    onto: Onto<'_>,
) {
    let ((rows, cols), depth) = (out.shape(), a.cols());
    // The columns of a block stay in the first-level cache while all the rows pass.
    let block = (4096 / depth).max(1).next_multiple_of(4);
    for start in (0..cols).step_by(block) {
        let cols = start..cols.min(start + block);
        let (columns, onto) = (columns.part(cols.clone(), 0..depth), onto.part(cols.clone()));
        let tiles = rows.div_ceil(3);
        for tile in 0..tiles {
            let rows = share(rows, tile, tiles);
            let strip = match (rows.len(), cols.len()) {
                (1, 1) => dot_strip::<S, 1, 1>,
                (2, 1) => dot_strip::<S, 2, 1>,
                (_, 1) => dot_strip::<S, 3, 1>,
                (1, _) => dot_strip::<S, 1, 4>,
                (2, _) => dot_strip::<S, 2, 4>,
                _ => dot_strip::<S, 3, 4>,
            };
            strip(
                simd,
                a.part(rows.clone(), 0..depth),
                columns,
                out.part(rows, cols.clone()),
                onto,
            );
        }
    }
}

/// `R` rows of the output, `C` columns at a time.
fn dot_strip<S: Simd, const R: usize, const C: usize>(
    simd: S,
    a: Matrix<'_>,
    columns: Matrix<'_>,
    mut out: Output<'_>,
    onto: Onto<'_>,
) {
    let (depth, cols) = (a.cols(), columns.rows());
    assert_eq!(columns.cols(), depth);
    let left: [&[f32]; R] = std::array::from_fn(|row| a.row(row));
    let whole = depth - depth % S::F32_LANES;
    vectorized(
        simd,
        #[inline(always)]
        move || {
            let zero = Vector::splat(simd, 0.0);
            for start in (0..cols).step_by(C) {
                // Past the end, the last column is repeated and its results are dropped.
                let mut right: [&[f32]; C] = [&[]; C];
                for (col, right) in right.iter_mut().enumerate() {
                    *right = columns.row((start + col).min(cols - 1));
                }
                let mut sums = [[zero; C]; R];
                let (mut at, mut lefts) = (0, [zero; R]);
                while at < whole {
                    for row in 0..R {
                        // SAFETY: every row is `depth` long, and `whole` is no more.
                        lefts[row] =
                            unsafe { Vector::read(simd, left[row].as_ptr().wrapping_add(at)) };
                    }
                    for col in 0..C {
                        // SAFETY: as above.
                        let right =
                            unsafe { Vector::read(simd, right[col].as_ptr().wrapping_add(at)) };
                        for row in 0..R {
                            sums[row][col] = lefts[row].mul_add(right, sums[row][col]);
                        }
                    }
                    at += S::F32_LANES;
                }
                if let Some(at) = spans(simd, depth - whole).next() {
                    for row in 0..R {
                        lefts[row] = at.load(&left[row][whole..]);
                    }
                    for col in 0..C {
                        let right = at.load(&right[col][whole..]);
                        for row in 0..R {
                            sums[row][col] = lefts[row].mul_add(right, sums[row][col]);
                        }
                    }
                }
                let mut products = [[0.0; C]; R];
                for row in 0..R {
                    for col in 0..C {
                        products[row][col] = sums[row][col].sum();
                    }
                }
                for (row, products) in products.iter().enumerate() {
                    let outs = out.row(row)[start..].iter_mut();
                    for (col, (out, &product)) in outs.zip(products).enumerate() {
                        onto.add(out, start + col, product);
                    }
                }
            }
        },
    );
}
