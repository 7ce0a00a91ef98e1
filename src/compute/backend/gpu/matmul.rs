//! Matrix products and sums of rows, with a long K cut into slices.

use super::{Argument, Buffer, Family, Grid, Lowering, Operand, arguments, family};
use crate::compute::ops::{Form, MatMul, SumRows};
use crate::compute::{Precision, Rows, Tensor};

static MATMUL: Family = family!("matmul");
static TENSOR: Family = family!(cuda "matmul_tensor");

const TILE: usize = 64;
const MIN_SLICE: usize = 256;
/// The columns that a block of `sum_rows` takes.
const SUMMED_COLUMNS: usize = 32;
/// Slicing aims at this many blocks. It ignores the device, so that all add in the same order.
const WANTED_BLOCKS: usize = 256;

/// A product whose left operand may be a workspace.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub a: Buffer,
    /// The rows of `a` as it lies in memory, and the columns of each of its groups.
    pub rows: Rows,
    pub width: usize,
    pub b: Tensor,
    pub form: Form,
    /// For [`Form::TransposeA`]: this many products, side by side in `a` and `b` and stacked in `out`.
    pub groups: usize,
    pub destination: Destination,
}

#[derive(Clone, Copy)]
pub(crate) struct Destination {
    pub out: Tensor,
    pub bias: Option<Tensor>,
    pub accumulate: bool,
}

/// A product that a library could compute in place of its launches.
#[cfg(feature = "cuda")]
pub(crate) struct Replaceable {
    pub product: Product,
    pub precision: Precision,
    pub launches: std::ops::Range<usize>,
    /// Fills the result with the bias, for the library to add to.
    pub spread_bias: Option<super::Launch>,
}

/// Where a kernel that slices its work writes.
struct Slices {
    grid: Grid,
    slices: usize,
    out: Argument,
    bias: Option<Tensor>,
    used: Option<Buffer>,
    accumulate: bool,
}

impl Lowering<'_> {
    pub(super) fn matmul(&mut self, op: &MatMul) {
        let MatMul { a, b, bias, out, form, accumulate } = *op;
        let (rows, width, destination) = (a.rows, a.cols, Destination { out, bias, accumulate });
        let is_gradient = out.id >= self.plan.first_gradient;
        self.precision = self.target.precision_of(is_gradient);
        self.product(Product {
            a: Buffer::of(a, self.plan),
            rows,
            width,
            b,
            form,
            groups: 1,
            destination,
        });
    }

    pub(super) fn product(&mut self, product: Product) {
        let Product { a, rows, width, b, form, groups, destination } = product;
        let (m, k) = match form {
            Form::TransposeA => (width, rows.capacity),
            Form::Plain | Form::TransposeB => (rows.capacity, width),
        };
        let (family, kernel) = self.product_kernel(form);
        #[cfg(feature = "cuda")]
        let first_launch = self.schedule.launches.len();
        let n = destination.out.cols;
        let tiles = m.div_ceil(TILE) * n.div_ceil(TILE) * groups;
        self.sliced(destination, tiles, k, |gpu, to| {
            let Slices { grid, slices, out, bias, used, accumulate } = to;
            let with =
                arguments![a, b, bias, out, used, rows, width, n, groups, slices, accumulate];
            gpu.launch(family, kernel, grid, &with);
        });
        #[cfg(feature = "cuda")]
        self.note_replaceable(product, first_launch);
    }

    fn product_kernel(&self, form: Form) -> (&'static Family, &'static str) {
        let [plain, tf32, f16, bf16] = match form {
            Form::Plain => ["matmul", "matmul_tf32", "matmul_f16", "matmul_bf16"],
            Form::TransposeA => [
                "matmul_transpose_a",
                "matmul_transpose_a_tf32",
                "matmul_transpose_a_tf32",
                "matmul_transpose_a_bf16",
            ],
            Form::TransposeB => [
                "matmul_transpose_b",
                "matmul_transpose_b_tf32",
                "matmul_transpose_b_f16",
                "matmul_transpose_b_bf16",
            ],
        };
        match self.target.tensor_cores.map(|_| self.precision) {
            None | Some(Precision::F32) => (&MATMUL, plain),
            Some(Precision::Tf32) => (&TENSOR, tf32),
            Some(Precision::F16) => (&TENSOR, f16),
            Some(Precision::Bf16) => (&TENSOR, bf16),
        }
    }

    #[cfg(feature = "cuda")]
    fn note_replaceable(&mut self, product: Product, first_launch: usize) {
        let Destination { out, bias, .. } = product.destination;
        let spread_bias = bias.map(|bias| {
            let grid = Grid::threads(out.rows.capacity * self.target.vectors(out.cols));
            let with = arguments![bias, out, rows = out.rows, n = out.cols];
            self.describe(&MATMUL, "spread_bias", grid, &with)
        });
        let (precision, launches) = (self.precision, first_launch..self.schedule.launches.len());
        self.schedule.products.push(Replaceable { product, precision, launches, spread_bias });
    }

    pub(super) fn sum_rows(&mut self, &SumRows { x: a, out, accumulate }: &SumRows) {
        let destination = Destination { out, bias: None, accumulate };
        self.sliced(destination, a.cols.div_ceil(SUMMED_COLUMNS), a.rows.capacity, |gpu, to| {
            let Slices { grid, slices, out, used, accumulate, .. } = to;
            let with = arguments![a, out, used, rows = a.rows, n = a.cols, slices, accumulate];
            gpu.launch(&MATMUL, "sum_rows", grid, &with);
        });
    }

    /// Has `launch` reduce over `k` straight into the destination, or else into slices to be added.
    fn sliced(
        &mut self,
        Destination { out, bias, accumulate }: Destination,
        tiles: usize,
        k: usize,
        launch: impl FnOnce(&mut Self, Slices),
    ) {
        let slices = k.div_ceil(MIN_SLICE).min(WANTED_BLOCKS / tiles.max(1)).max(1);
        let grid = Grid::blocks(tiles * slices);
        if slices == 1 {
            let out = out.lower(self.plan);
            return launch(self, Slices { grid, slices, out, bias, used: None, accumulate });
        }
        let (a, used) = (self.workspace(slices * out.words()), Some(self.workspace(1)));
        let partial = a.lower(self.plan);
        launch(self, Slices { grid, slices, out: partial, bias: None, used, accumulate: false });
        let with = arguments![a, bias, out, used, rows = out.rows, n = out.cols, accumulate];
        self.launch(&MATMUL, "sum_slices", Grid::threads(out.words()), &with);
    }
}
