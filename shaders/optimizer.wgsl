// One Adagrad or AdamW step, in place.
//
//   gradient [rows, cols]    ids [rows], optional    weight, squares, momentum [any, cols]
//
// A thread for each element of the gradient. The ids are distinct, so no two threads meet.
// `momentum` is absent for Adagrad.

struct Parameters {
    overflow: u32,
    rows: u32,
    cols: u32,
    beta1: f32,
    beta2: f32,
    epsilon: f32,
    window_start: u32,
    window_rows: u32,
}

@group(0) @binding(3) var<storage, read_write> weight: array<f32>;
@group(0) @binding(4) var<storage, read_write> gradient: array<f32>;
@group(0) @binding(5) var<storage, read_write> ids: array<u32>;
@group(0) @binding(6) var<storage, read_write> squares: array<f32>;
@group(0) @binding(7) var<storage, read_write> momentum: array<f32>;
@group(0) @binding(8) var<storage, read_write> schedule: array<f32>;

@compute @workgroup_size(THREADS)
fn update(grid: Flat) {
    let rate = schedule[0];
    let shrink = schedule[1];
    let unbias_momentum = schedule[2];
    let unbias_squares = schedule[3];
    let size = select(0u, counts[p.rows] * p.cols, counts[p.overflow] == 0u);
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        var at = i;
        if arrayLength(&ids) != ABSENT {
            let id = ids[i / p.cols];
            if !in_window(id, p.window_start, p.window_rows) {
                continue;
            }
            at = (id - p.window_start) * p.cols + i % p.cols;
        }
        let g = gradient[i];
        var s = squares[at];
        var m = g;
        if arrayLength(&momentum) != ABSENT {
            s = p.beta2 * s + (1.0 - p.beta2) * g * g;
            m = p.beta1 * momentum[at] + (1.0 - p.beta1) * g;
            momentum[at] = m;
        } else {
            s += g * g;
        }
        squares[at] = s;
        let change = m * unbias_momentum / (sqrt(s * unbias_squares) + p.epsilon);
        weight[at] = weight[at] * shrink - rate * change;
    }
}
