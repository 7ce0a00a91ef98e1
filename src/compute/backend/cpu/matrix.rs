//! Views of matrices that cost a few instructions to make and to cut.

use std::marker::PhantomData;
use std::ops::Range;

/// The rows of a tensor.
#[derive(Clone, Copy)]
pub(super) struct Table<'a, T = f32> {
    pub values: &'a [T],
    pub rows: usize,
    pub cols: usize,
}

impl<'a, T> Table<'a, T> {
    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [T] {
        &self.values[row * self.cols..][..self.cols]
    }

    #[inline(always)]
    pub fn slice(self, rows: &Range<usize>) -> &'a [T] {
        &self.values[rows.start * self.cols..rows.end * self.cols]
    }

    /// The row that an unchecked id names.
    #[inline(always)]
    pub fn get(self, id: usize) -> Option<&'a [T]> {
        if id < self.rows { Some(self.row(id)) } else { None }
    }
}

/// An operand of a product, with any strides. All of its elements lie in a slice that it borrows.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
    start: *const f32,
    shape: (usize, usize),
    strides: (usize, usize),
    borrow: PhantomData<&'a [f32]>,
}

// SAFETY: it only reads, as the slice that it borrows would.
unsafe impl Sync for Matrix<'_> {}

impl<'a> Matrix<'a> {
    /// The first `rows` rows of `cols` values.
    pub fn new(values: &'a [f32], rows: usize, cols: usize) -> Self {
        let start = values[..rows * cols].as_ptr();
        Self { start, shape: (rows, cols), strides: (cols, 1), borrow: PhantomData }
    }

    #[inline(always)]
    pub fn rows(self) -> usize {
        self.shape.0
    }

    #[inline(always)]
    pub fn cols(self) -> usize {
        self.shape.1
    }

    #[inline(always)]
    pub fn strides(self) -> (usize, usize) {
        self.strides
    }

    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> *const f32 {
        self.start.wrapping_add(row * self.strides.0 + col * self.strides.1)
    }

    /// Whether the values of a row are next to each other.
    #[inline(always)]
    pub fn has_whole_rows(self) -> bool {
        self.strides.1 == 1 || self.cols() == 1
    }

    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [f32] {
        assert!(row < self.rows() && self.has_whole_rows());
        // SAFETY: the row is within the matrix, and contiguous.
        unsafe { std::slice::from_raw_parts(self.at(row, 0), self.cols()) }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        let (shape, strides) = ((self.shape.1, self.shape.0), (self.strides.1, self.strides.0));
        Self { shape, strides, ..self }
    }

    #[inline(always)]
    pub fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.end <= self.rows() && cols.end <= self.cols());
        Self { start: self.at(rows.start, cols.start), shape: (rows.len(), cols.len()), ..self }
    }
}

impl<'a> From<Table<'a>> for Matrix<'a> {
    fn from(table: Table<'a>) -> Self {
        Self::new(table.values, table.rows, table.cols)
    }
}

/// A matrix that an op writes. Its tasks share it, and each takes its own part.
pub(super) struct Output<'a> {
    start: *mut f32,
    shape: (usize, usize),
    stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: through a shared reference, only the unsafe methods reach the values.
unsafe impl Sync for Output<'_> {}

impl<'a> Output<'a> {
    /// The first `rows` rows of `cols` values.
    pub fn new(values: &'a mut [f32], rows: usize, cols: usize) -> Self {
        let start = values[..rows * cols].as_mut_ptr();
        Self { start, shape: (rows, cols), stride: cols, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.stride
    }

    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> *mut f32 {
        self.start.wrapping_add(row * self.stride + col)
    }

    /// # Safety
    /// Nothing else may use this part while the result lives.
    #[inline(always)]
    pub unsafe fn claim(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.end <= self.shape.0 && cols.end <= self.shape.1);
        Output { start: self.at(rows.start, cols.start), shape: (rows.len(), cols.len()), ..*self }
    }

    /// # Safety
    /// Nothing else may use these rows while the result lives.
    #[inline(always)]
    pub unsafe fn claim_rows(&self, rows: Range<usize>) -> &'a mut [f32] {
        // SAFETY: the caller has the rows to itself.
        unsafe { self.claim(rows, 0..self.shape.1) }.into_slice()
    }

    #[inline(always)]
    pub fn part(&mut self, rows: Range<usize>, cols: Range<usize>) -> Output<'_> {
        // SAFETY: the result borrows the whole exclusively.
        unsafe { self.claim(rows, cols) }
    }

    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        self.part(row..row + 1, 0..self.shape.1).into_slice()
    }

    #[inline(always)]
    pub fn into_slice(self) -> &'a mut [f32] {
        let (rows, cols) = self.shape;
        assert!(cols == self.stride || rows <= 1);
        // SAFETY: the rows are contiguous, and this view of them is used up.
        unsafe { std::slice::from_raw_parts_mut(self.start, rows * cols) }
    }

    /// The finished values, to be read.
    pub fn into_matrix(self) -> Matrix<'a> {
        Matrix {
            start: self.start,
            shape: self.shape,
            strides: (self.stride, 1),
            borrow: PhantomData,
        }
    }
}
