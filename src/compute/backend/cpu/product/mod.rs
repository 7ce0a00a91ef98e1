//! The matrix product `out[M, N] = a[M, K] · b[K, N]`, shaped for few rows as much as for many.
//!
//! A tile of up to six rows and one *panel* of columns stays in registers while it runs through K.
//! A block of `b` is first packed, panel by panel, if enough rows will read it to repay the copy.
//! For few rows it is read where it lies: by rows, or if it is stored transposed, as dot products.

mod dots;
mod panels;

use std::ops::Range;

use pulp::Simd;

use self::dots::by_dots;
pub(super) use self::panels::{Panels, packed_len, panel_cols};
use super::frame::{Frame, MANY_ROWS, share};
use super::matrix::{Matrix, Output};
use super::simd::{LINE, prefetch_line};

/// The values in a packed block of `b`, which should stay in the second-level cache.
pub(super) const SCRATCH: usize = 48 * 1024;
/// The most rows in a packed block.
const PACKED_DEPTH: usize = 384;
/// The most rows in a block that is read where it lies.
const DIRECT_DEPTH: usize = 24;
/// The most rows of `a` for which `b` is read by rows where it lies.
const DIRECT_ROWS: usize = 24;
/// Summing the lanes of a dot product costs about as much as transposing this many values.
const LANE_SUM_COST: usize = 16;

/// From this many columns on, a weight is divided among threads by columns in every op, so that its
/// parts, their gradients and their optimiser state each stay in one core's cache.
pub(super) const WIDE: usize = 512;

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Onto<'a> {
    Zero,
    /// The same row for every row of the output.
    Bias(&'a [f32]),
    Output,
}

impl Onto<'_> {
    #[inline(always)]
    fn part(self, cols: Range<usize>) -> Self {
        if let Self::Bias(bias) = self { Self::Bias(&bias[cols]) } else { self }
    }

    #[inline(always)]
    fn add(self, out: &mut f32, col: usize, product: f32) {
        *out = match self {
            Self::Zero => product,
            Self::Bias(bias) => product + bias[col],
            Self::Output => product + *out,
        };
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Packed,
    Direct,
    Dots,
}

impl Method {
    /// It is chosen for the whole product, so that the order of a sum never depends on the threads.
    fn choose<S: Simd>(a: Matrix<'_>, b: Matrix<'_>) -> Self {
        let along_k = a.has_whole_rows() && b.transposed().has_whole_rows();
        let narrow = b.cols() <= panel_cols::<S>() / 2;
        let few_rows = a.rows() * LANE_SUM_COST <= a.cols();
        if along_k && (few_rows || narrow && a.cols() >= 4 * S::F32_LANES) {
            Self::Dots
        } else if b.has_whole_rows() && a.rows() <= DIRECT_ROWS {
            Self::Direct
        } else {
            Self::Packed
        }
    }
}

/// One product. If `b` is a weight that was packed ahead, `packed` is that.
pub(super) struct Product<'a> {
    pub a: Matrix<'a>,
    pub b: Matrix<'a>,
    pub packed: Option<Panels<'a>>,
    pub out: Output<'a>,
    pub onto: Onto<'a>,
}

impl<'a> Product<'a> {
    pub fn new(a: Matrix<'a>, b: Matrix<'a>, out: Output<'a>, onto: Onto<'a>) -> Self {
        Self { a, b, packed: None, out, onto }
    }

    /// Fetching `b` costs about as much as a few more rows would.
    fn work<S: Simd>(&self) -> usize {
        (self.a.rows() + 4) * self.a.cols() * self.b.cols().max(S::F32_LANES)
    }

    /// Computes one of `parts` shares, of columns or of rows. No other task may have this share.
    fn compute<S: Simd>(&self, simd: S, part: usize, parts: usize, scratch: &mut [f32]) {
        let ((rows, cols), depth) = (self.out.shape(), self.a.cols());
        let is_batch = rows >= MANY_ROWS && cols < WIDE;
        let by_columns = cols.div_ceil(panel_cols::<S>()) >= parts && 2 * cols >= rows && !is_batch
            || cols >= WIDE && parts <= 2;
        let (rows, cols) = match by_columns {
            true => (0..rows, share_columns::<S>(cols, part, parts)),
            false => (share(rows, part, parts), 0..cols),
        };
        if rows.is_empty() {
            return;
        }
        let (a, b) = (self.a.part(rows.clone(), 0..depth), self.b.part(0..depth, cols.clone()));
        // SAFETY: the shares do not overlap.
        let mut out = unsafe { self.out.claim(rows.clone(), cols.clone()) };
        let onto = self.onto.part(cols.clone());
        match (self.packed, Method::choose::<S>(self.a, self.b)) {
            (Some(packed), _) => {
                let block = (SCRATCH / depth.max(1)).max(1).next_multiple_of(4 * panel_cols::<S>());
                for start in (0..cols.len()).step_by(block) {
                    let own = start..cols.len().min(start + block);
                    let panels =
                        packed.part::<S>(0..depth, cols.start + own.start..cols.start + own.end);
                    panels.multiply(
                        simd,
                        a,
                        out.part(0..rows.len(), own.clone()),
                        onto.part(own),
                        None,
                    );
                }
            }
            (None, Method::Dots) => by_dots(simd, a, b.transposed(), out, onto),
            (None, method) => by_blocks(simd, method, a, b, out, onto, scratch),
        }
    }
}

/// One of `parts` runs of whole panels.
#[inline(always)]
pub(super) fn share_columns<S: Simd>(cols: usize, part: usize, parts: usize) -> Range<usize> {
    let panels = share(cols.div_ceil(panel_cols::<S>()), part, parts);
    panels.start * panel_cols::<S>()..cols.min(panels.end * panel_cols::<S>())
}

/// Computes products that are apart from each other. Threads take whole ones before they share one.
pub(super) fn multiply<S: Simd>(frame: &Frame<'_, S>, products: &[Product<'_>]) {
    let tasks = frame.tasks_for(products.iter().map(Product::work::<S>).sum());
    let parts = (tasks / products.len()).max(1);
    let (simd, shares) = (frame.simd, parts * products.len());
    let tasks = tasks.min(shares);
    frame.run(tasks, |task, scratch| {
        for share in (task..shares).step_by(tasks) {
            products[share / parts].compute(simd, share % parts, parts, scratch);
        }
    });
}

fn by_blocks<S: Simd>(
    simd: S,
    method: Method,
    a: Matrix<'_>,
    b: Matrix<'_>,
    mut out: Output<'_>,
    onto: Onto<'_>,
    scratch: &mut [f32],
) {
    let ((rows, cols), depth, panel) = (out.shape(), a.cols(), panel_cols::<S>());
    let most_depth = if method == Method::Direct { DIRECT_DEPTH } else { PACKED_DEPTH };
    let layers = depth.div_ceil(most_depth).max(1);
    for layer in 0..layers {
        let depths = share(depth, layer, layers);
        let block_cols = SCRATCH / depths.len().max(1) / panel * panel;
        let mut start = 0;
        while start < cols {
            // A last, partial panel is always packed, which pads it.
            let direct = method == Method::Direct && cols - start >= panel;
            let end = if direct { cols / panel * panel } else { cols.min(start + block_cols) };
            let block = b.part(depths.clone(), start..end);
            let panels = if direct {
                Panels::direct::<S>(block)
            } else {
                Panels::pack(simd, block, scratch)
            };
            let next_depths = depths.end..depth.min(depths.end + depths.len());
            let upcoming = match direct {
                true => b.part(next_depths, 0..cols),
                false if end < cols => b.part(depths.clone(), end..cols.min(end + block_cols)),
                false => b.part(next_depths, 0..cols.min(block_cols)),
            };
            let upcoming = if b.has_whole_rows() { upcoming } else { upcoming.transposed() };
            // One or two rows leave no arithmetic to hide a fetch behind.
            let upcoming = (rows > 2).then_some(upcoming);
            let onto = if layer == 0 { onto.part(start..end) } else { Onto::Output };
            let (a, out) = (a.part(0..rows, depths.clone()), out.part(0..rows, start..end));
            panels.multiply(simd, a, out, onto, upcoming);
            start = end;
        }
    }
}

/// Fetches the next block of `b` a little at a time while this one is multiplied. With few rows,
/// waiting for memory would otherwise take as long as the arithmetic.
struct Prefetch<'a> {
    /// Its rows are contiguous.
    block: Matrix<'a>,
    row: usize,
    col: usize,
    lines_per_step: usize,
}

impl<'a> Prefetch<'a> {
    fn new(block: Option<Matrix<'a>>, steps: usize) -> Self {
        let block = block.unwrap_or(Matrix::new(&[], 0, 0));
        let lines_per_step = (block.rows() * block.cols().div_ceil(LINE)).div_ceil(steps.max(1));
        Self { block, row: 0, col: 0, lines_per_step }
    }

    #[inline(always)]
    fn step(&mut self) {
        let mut lines = self.lines_per_step;
        while lines > 0 && self.row < self.block.rows() {
            let start = self.block.at(self.row, self.col);
            let run = lines.min((self.block.cols() - self.col).div_ceil(LINE));
            for line in 0..run {
                prefetch_line(start.wrapping_add(line * LINE));
            }
            lines -= run;
            self.col += run * LINE;
            if self.col >= self.block.cols() {
                (self.row, self.col) = (self.row + 1, 0);
            }
        }
    }
}
