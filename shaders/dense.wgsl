// Ops on the rows of a matrix x[rows, cols].
//
// Those that reduce a row give it a team of `lanes` threads. The second pass over a row finds it
// in cache. The others take a thread for each element.

struct Parameters {
    rows: u32,
    cols: u32,
    lanes: u32,
    epsilon: f32,
    width: u32,
    start: u32,
    out_cols: u32,
    out_start: u32,
}

@group(0) @binding(3) var<storage, read_write> x: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;
@group(0) @binding(5) var<storage, read_write> d_out: array<f32>;
@group(0) @binding(6) var<storage, read_write> d_x: array<f32>;

// The elements `begin`, `begin + lanes`, ... below `end`: none if the team's row is not live.
struct Share {
    row: u32,
    begin: u32,
    end: u32,
}

fn share_of(first_row: u32, rows: u32, thread: u32) -> Share {
    let row = first_row + thread / p.lanes;
    return Share(row, row * p.cols + thread % p.lanes, select(0u, (row + 1u) * p.cols, row < rows));
}

fn unit_scale(thread: u32, share: Share) -> f32 {
    var part = 0.0;
    for (var i = share.begin; i < share.end; i += p.lanes) {
        part += x[i] * x[i];
    }
    return inverseSqrt(team_sum(thread, p.lanes, part) + p.epsilon);
}

@compute @workgroup_size(THREADS)
fn copy_columns(grid: Flat) {
    let size = counts[p.rows] * p.width;
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        let row = i / p.width;
        let col = i % p.width;
        out[row * p.out_cols + p.out_start + col] = x[row * p.cols + p.start + col];
    }
}

@compute @workgroup_size(THREADS)
fn unit_rows(grid: Grid, seat: Seat) {
    let thread = thread_at(seat);
    let rows = agreed(thread, counts[p.rows]);
    let teams = THREADS / p.lanes;
    for (var first = grid.group.x * teams; first < rows; first += grid.groups.x * teams) {
        let share = share_of(first, rows, thread);
        let scale = unit_scale(thread, share);
        for (var i = share.begin; i < share.end; i += p.lanes) {
            out[i] = scale * x[i];
        }
    }
}

@compute @workgroup_size(THREADS)
fn unit_rows_grad(grid: Grid, seat: Seat) {
    let thread = thread_at(seat);
    let rows = agreed(thread, counts[p.rows]);
    let teams = THREADS / p.lanes;
    for (var first = grid.group.x * teams; first < rows; first += grid.groups.x * teams) {
        let share = share_of(first, rows, thread);
        let scale = unit_scale(thread, share);
        var part = 0.0;
        for (var i = share.begin; i < share.end; i += p.lanes) {
            part += x[i] * d_out[i];
        }
        let along = scale * scale * team_sum(thread, p.lanes, part);
        for (var i = share.begin; i < share.end; i += p.lanes) {
            d_x[i] = scale * (d_out[i] - along * x[i]);
        }
    }
}

@compute @workgroup_size(THREADS)
fn log_sum_exp(grid: Grid, seat: Seat) {
    let thread = thread_at(seat);
    let rows = agreed(thread, counts[p.rows]);
    let teams = THREADS / p.lanes;
    for (var first = grid.group.x * teams; first < rows; first += grid.groups.x * teams) {
        let share = share_of(first, rows, thread);
        var peak = LOWEST;
        for (var i = share.begin; i < share.end; i += p.lanes) {
            peak = max(peak, x[i]);
        }
        peak = team_max(thread, p.lanes, peak);
        var sum = 0.0;
        for (var i = share.begin; i < share.end; i += p.lanes) {
            sum += exp(x[i] - peak);
        }
        sum = team_sum(thread, p.lanes, sum);
        if share.row < rows && thread % p.lanes == 0u {
            out[share.row] = peak + log(sum);
        }
    }
}

@compute @workgroup_size(THREADS)
fn log_sum_exp_grad(grid: Flat) {
    let size = counts[p.rows] * p.cols;
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        d_x[i] = d_out[i / p.cols] * exp(x[i] - out[i / p.cols]);
    }
}
