// Matrix products, out[M, N] = a · b + bias, and sums of rows.
//
// A workgroup computes a 64 × 64 tile, and each of its 16 × 16 threads keeps 4 × 4 of that in
// registers. K goes by in panels of 16: two vector reads of workgroup memory feed 16 FMAs, and the
// next panel is on its way from its buffer meanwhile. In f16 the panels take half the traffic.
//
// A weight's gradient has few tiles and a long K, which would leave most of the card idle. So K is
// cut into up to `slices` slices. With more than one, `out` is a workspace [slices, M, N], and
// `sum_slices` adds the `used` ones in a fixed order.

struct Parameters {
    rows: u32,
    width: u32,
    n: u32,
    groups: u32,
    slices: u32,
    accumulate: u32,
}

@group(0) @binding(3) var<storage, read_write> a: array<f32>;
@group(0) @binding(4) var<storage, read_write> b: array<f32>;
@group(0) @binding(5) var<storage, read_write> bias: array<f32>;
@group(0) @binding(6) var<storage, read_write> out: array<f32>;
@group(0) @binding(7) var<storage, read_write> used: array<u32>;

const TILE = 64u;
const QUADS = TILE / 4u;
const DEPTH = 16u;
const MIN_SLICE = 256u;

// DEPTH steps of K, for a tile's 64 rows of `a` or columns of `b`. A thread writes whole vectors,
// since writing one component may rewrite the others. The spare one spreads a column over the banks.
var<workgroup> a_panel: array<array<vec4<Operand>, QUADS + 1u>, DEPTH>;
var<workgroup> b_panel: array<array<vec4<Operand>, QUADS + 1u>, DEPTH>;

fn bias_of(col: u32) -> f32 {
    if arrayLength(&bias) == ABSENT {
        return 0.0;
    }
    return bias[col];
}

// How the live K is shared out. A short one uses fewer slices, and never none.
struct Slicing {
    length: u32,
    count: u32,
}

fn slice_up(first_job: u32, thread: u32, k: u32) -> Slicing {
    let each = max(MIN_SLICE, ceil_div(ceil_div(k, p.slices), DEPTH) * DEPTH);
    let count = max(1u, ceil_div(k, each));
    if arrayLength(&used) != ABSENT && first_job == 0u && thread == 0u {
        used[0] = count;
    }
    return Slicing(each, count);
}

// A thread's quad of one operand's panel. Neighbouring threads go along whichever axis is
// contiguous in memory, so that loads coalesce in either layout.
struct Loader {
    depth: u32,
    quad: u32,
    // Where the four values are when k is 0. Past the operand's edge they repeat its last row or
    // column, which feeds only sums that are never stored.
    at: vec4u,
    k_stride: u32,
}

fn loader(thread: u32, k_contiguous: bool, start: u32, stride: u32, first: u32, extent: u32) -> Loader {
    let depth = select(thread / QUADS, thread % DEPTH, k_contiguous);
    let quad = select(thread % QUADS, thread / DEPTH, k_contiguous);
    let outer = min(first + 4u * quad + vec4u(0u, 1u, 2u, 3u), vec4u(extent - 1u));
    let at = start + outer * select(1u, stride, k_contiguous);
    return Loader(depth, quad, at, select(stride, 1u, k_contiguous));
}

fn fetch_a(source: Loader, k_panel: u32, k_end: u32) -> vec4f {
    if k_panel + source.depth >= k_end {
        return vec4f();
    }
    let at = source.at + (k_panel + source.depth) * source.k_stride;
    return vec4f(a[at.x], a[at.y], a[at.z], a[at.w]);
}

fn fetch_b(source: Loader, k_panel: u32, k_end: u32) -> vec4f {
    if k_panel + source.depth >= k_end {
        return vec4f();
    }
    let at = source.at + (k_panel + source.depth) * source.k_stride;
    return vec4f(b[at.x], b[at.y], b[at.z], b[at.w]);
}

// `a` is [rows, groups · width] as it lies in memory. Only aᵀ · b has several groups: each
// multiplies its own columns of `a` and of `b`, and their results are stacked.
fn product(first_job: u32, stride: u32, thread: u32, transpose_a: bool, transpose_b: bool) {
    let rows = agreed(thread, counts[p.rows]);
    let m = select(rows, p.width, transpose_a);
    let k = select(p.width, rows, transpose_a);
    let slicing = slice_up(first_job, thread, k);
    let across = ceil_div(p.n, TILE);
    let tiles = ceil_div(m, TILE) * across;
    let row_quad = thread / QUADS;
    let col_quad = thread % QUADS;

    for (var job = first_job; job < tiles * p.groups * slicing.count; job += stride) {
        let layer = job / tiles;
        let group = layer % p.groups;
        let k_begin = layer / p.groups * slicing.length;
        let k_end = min(k, k_begin + slicing.length);
        let top = job % tiles / across * TILE;
        let left = job % across * TILE;
        let row = top + 4u * row_quad;
        let col = left + 4u * col_quad;
        let b_stride = select(p.groups * p.n, k, transpose_b);
        let a_loader = loader(thread, !transpose_a, group * p.width, p.groups * p.width, top, m);
        let b_loader = loader(thread, transpose_b, group * p.n, b_stride, left, p.n);

        var sums = mat4x4f();
        var next_a = fetch_a(a_loader, k_begin, k_end);
        var next_b = fetch_b(b_loader, k_begin, k_end);
        for (var k_panel = k_begin; k_panel < k_end; k_panel += DEPTH) {
            a_panel[a_loader.depth][a_loader.quad] = vec4<Operand>(next_a);
            b_panel[b_loader.depth][b_loader.quad] = vec4<Operand>(next_b);
            workgroupBarrier();
            next_a = fetch_a(a_loader, k_panel + DEPTH, k_end);
            next_b = fetch_b(b_loader, k_panel + DEPTH, k_end);
            // A batch of 10 fills a sixth of a tile: whole subgroups skip the arithmetic.
            for (var depth = select(DEPTH, 0u, row < m && col < p.n); depth < DEPTH; depth++) {
                let x = vec4f(a_panel[depth][row_quad]);
                let y = vec4f(b_panel[depth][col_quad]);
                sums += mat4x4f(x.x * y, x.y * y, x.z * y, x.w * y);
            }
            workgroupBarrier();
        }

        // Constant indices keep the sums in registers.
        let at = (layer * m + row) * p.n;
        store_quad(row < m, at, col, sums[0]);
        store_quad(row + 1u < m, at + p.n, col, sums[1]);
        store_quad(row + 2u < m, at + 2u * p.n, col, sums[2]);
        store_quad(row + 3u < m, at + 3u * p.n, col, sums[3]);
    }
}

fn store_quad(live: bool, row_start: u32, col: u32, sums: vec4f) {
    for (var j = 0u; live && j < 4u && col + j < p.n; j++) {
        store(row_start + col + j, sums[j] + bias_of(col + j));
    }
}

@compute @workgroup_size(THREADS)
fn matmul(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    product(grid.group.x, grid.groups.x, thread, false, false);
}

@compute @workgroup_size(THREADS)
fn matmul_transpose_a(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    product(grid.group.x, grid.groups.x, thread, true, false);
}

@compute @workgroup_size(THREADS)
fn matmul_transpose_b(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    product(grid.group.x, grid.groups.x, thread, false, true);
}

// out[1, n] = the sum of the rows of a[rows, n], sliced like a product.
//
// A workgroup takes 32 columns of one slice, eight rows at a time.
@compute @workgroup_size(THREADS)
fn sum_rows(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let rows = agreed(thread, counts[p.rows]);
    let slicing = slice_up(grid.group.x, thread, rows);
    let across = ceil_div(p.n, COLUMNS);
    for (var job = grid.group.x; job < across * slicing.count; job += grid.groups.x) {
        let slice = job / across;
        let col = job % across * COLUMNS + thread % COLUMNS;
        let end = select(0u, min(rows, (slice + 1u) * slicing.length), col < p.n);
        var sum = 0.0;
        for (var row = slice * slicing.length + thread / COLUMNS; row < end; row += ROWS) {
            sum += a[row * p.n + col];
        }
        sum = column_sum(thread, sum);
        if thread < COLUMNS && col < p.n {
            store(slice * p.n + col, sum);
        }
    }
}

// out[rows, n] = bias + the sum of a[used, rows, n]. A thread for each element of `out`.
@compute @workgroup_size(THREADS)
fn sum_slices(grid: Flat) {
    let size = counts[p.rows] * p.n;
    let slices = used[0];
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        var sum = bias_of(i % p.n);
        for (var slice = 0u; slice < slices; slice++) {
            sum += a[slice * size + i];
        }
        store(i, sum);
    }
}
