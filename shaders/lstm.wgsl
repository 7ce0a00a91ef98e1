// The LSTM over whole sequences: one dispatch for every step of both directions.
//
//   N tokens, S sequences, H hidden units, D directions; gates in the order i, f, g, o
//   inputs [any, D, 4, H]     recurrent [D, H, 4, H]
//   packed [D, H, H, 4]: the four weights between another unit and a thread's own
//   out, d_out, previous [N, D, H]     saved [N, D, 5, H]     d_gates [N, D, 4, H]
//   cells [S, D, H]: the cell, or its gradient, on its way from one step to the next
//
// Sequences do not depend on each other, so a workgroup takes four of them in one direction through
// all their steps. A thread owns one hidden unit (and every 128th after it) and keeps its 4 gates
// × 4 sequences in registers. So the cell update needs no exchange, and each vector of weights
// feeds 16 FMAs. Weights stream from the cache, at half the cost in f16.
//
// Threads exchange state through workgroup memory, 128 units at a time, which works for any H. From
// a buffer a thread reads back only what it wrote itself, so no storage barrier is needed.

struct Parameters {
    sequences: u32,
    input_rows: u32,
    hidden: u32,
    directions: u32,
    backward: u32,
}

@group(0) @binding(3) var<storage, read_write> inputs: array<f32>;
@group(0) @binding(4) var<storage, read_write> ids: array<u32>;
@group(0) @binding(5) var<storage, read_write> recurrent: array<f32>;
@group(0) @binding(6) var<storage, read_write> packed: array<vec4<Operand>>;
@group(0) @binding(7) var<storage, read_write> out: array<f32>;
@group(0) @binding(8) var<storage, read_write> saved: array<f32>;
@group(0) @binding(9) var<storage, read_write> cells: array<f32>;
@group(0) @binding(10) var<storage, read_write> d_out: array<f32>;
@group(0) @binding(11) var<storage, read_write> d_gates: array<f32>;
@group(0) @binding(12) var<storage, read_write> previous: array<f32>;

const UNITS = 128u;
const SEQUENCES = 4u;
const GATES = 4u;
// The rows of `saved` for one step: the gates, and then the cell.
const OUTPUT = 3u;
const CELL = 4u;
const SAVED = 5u;

// By unit: the state of each sequence, or the gradient of each sequence's gates.
var<workgroup> staged_states: array<vec4f, UNITS>;
var<workgroup> staged_gates: array<mat4x4f, UNITS>;

// A workgroup's sequences. Those past the last have no steps.
struct Tile {
    first: u32,
    direction: u32,
    begin: vec4u,
    length: vec4u,
}

fn tile_of(job: u32, sequences: u32) -> Tile {
    let first = job / p.directions * SEQUENCES;
    let at = min(first + vec4u(0u, 1u, 2u, 3u), vec4u(sequences));
    let begin = vec4u(offsets[at.x], offsets[at.y], offsets[at.z], offsets[at.w]);
    let end = vec4u(begin.yzw, offsets[min(first + SEQUENCES, sequences)]);
    return Tile(first, job % p.directions, begin, end - begin);
}

fn longest(tile: Tile) -> u32 {
    return max(max(tile.length.x, tile.length.y), max(tile.length.z, tile.length.w));
}

fn token(tile: Tile, s: u32, time: u32) -> u32 {
    return tile.begin[s] + select(tile.length[s] - 1u - time, time, tile.direction == 0u);
}

// The index over the axes [N, D] of a step.
fn row_of(tile: Tile, s: u32, time: u32) -> u32 {
    return token(tile, s, time) * p.directions + tile.direction;
}

fn cell_index(tile: Tile, s: u32, unit: u32) -> u32 {
    return ((tile.first + s) * p.directions + tile.direction) * p.hidden + unit;
}

// One unit's four gates, in a tensor with `per_row` vectors of H in each row.
fn gate_indices(row: u32, per_row: u32, unit: u32) -> vec4u {
    return (row * per_row + vec4u(0u, 1u, 2u, 3u)) * p.hidden + unit;
}

// A thread for each vector: the copy is made once, and read at every step by every workgroup.
// Forwards the other unit feeds the gates of a thread's own, and backwards the reverse.
@compute @workgroup_size(THREADS)
fn lstm_pack(grid: Flat) {
    for (var i = grid.thread.x; i < p.directions * p.hidden * p.hidden; i += grid.groups.x * THREADS) {
        let pair = vec2u(i / p.hidden % p.hidden, i % p.hidden);
        let ends = select(pair, pair.yx, p.backward != 0u);
        let at = gate_indices(i / p.hidden / p.hidden * p.hidden + ends.x, GATES, ends.y);
        packed[i] = vec4<Operand>(vec4f(recurrent[at.x], recurrent[at.y], recurrent[at.z], recurrent[at.w]));
    }
}

fn weights_between(tile: Tile, own: u32, other: u32) -> vec4f {
    return vec4f(packed[(tile.direction * p.hidden + other) * p.hidden + own]);
}

fn state_before(tile: Tile, s: u32, time: u32, unit: u32) -> f32 {
    if unit >= p.hidden || time >= tile.length[s] {
        return 0.0;
    }
    return out[row_of(tile, s, time - 1u) * p.hidden + unit];
}

// h · recurrent for one unit, a column of gates for each sequence. `time` is not the first step.
fn recur(tile: Tile, time: u32, thread: u32, unit: u32) -> mat4x4f {
    var gates = mat4x4f();
    for (var slab = 0u; slab < p.hidden; slab += UNITS) {
        let mine = slab + thread;
        staged_states[thread] = vec4f(
            state_before(tile, 0u, time, mine),
            state_before(tile, 1u, time, mine),
            state_before(tile, 2u, time, mine),
            state_before(tile, 3u, time, mine),
        );
        workgroupBarrier();
        let depth = select(0u, min(UNITS, p.hidden - slab), unit < p.hidden);
        for (var k = 0u; k < depth; k++) {
            let w = weights_between(tile, unit, slab + k);
            let h = staged_states[k];
            gates += mat4x4f(h.x * w, h.y * w, h.z * w, h.w * w);
        }
        workgroupBarrier();
    }
    return gates;
}

fn advance(tile: Tile, s: u32, time: u32, unit: u32, recurred: vec4f) {
    var z = recurred;
    let id = ids[token(tile, s, time)];
    if id < counts[p.input_rows] {
        let at = gate_indices(id * p.directions + tile.direction, GATES, unit);
        z += vec4f(inputs[at.x], inputs[at.y], inputs[at.z], inputs[at.w]);
    }
    let i = sigmoid(z.x);
    let f = sigmoid(z.y);
    let g = safe_tanh(z.z);
    let o = sigmoid(z.w);
    let carried = cell_index(tile, s, unit);
    let c = f * select(0.0, cells[carried], time > 0u) + i * g;
    cells[carried] = c;
    let row = row_of(tile, s, time);
    out[row * p.hidden + unit] = o * safe_tanh(c);
    if arrayLength(&saved) != ABSENT {
        let at = gate_indices(row, SAVED, unit);
        saved[at.x] = i;
        saved[at.y] = f;
        saved[at.z] = g;
        saved[at.w] = o;
        saved[(row * SAVED + CELL) * p.hidden + unit] = c;
    }
}

@compute @workgroup_size(UNITS)
fn lstm(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let sequences = agreed(thread, counts[p.sequences]);
    let jobs = ceil_div(sequences, SEQUENCES) * p.directions;
    for (var job = grid.group.x; job < jobs; job += grid.groups.x) {
        let tile = tile_of(job, sequences);
        let steps = agreed(thread, longest(tile));
        for (var time = 0u; time < steps; time++) {
            for (var units = 0u; units < p.hidden; units += UNITS) {
                let unit = units + thread;
                var gates = mat4x4f();
                if time > 0u {
                    gates = recur(tile, time, thread, unit);
                }
                for (var s = 0u; s < SEQUENCES; s++) {
                    if unit < p.hidden && time < tile.length[s] {
                        advance(tile, s, time, unit, gates[s]);
                    }
                }
            }
        }
    }
}

fn d_gates_after(tile: Tile, s: u32, time: u32, unit: u32) -> vec4f {
    if unit >= p.hidden || time + 1u >= tile.length[s] {
        return vec4f();
    }
    let at = gate_indices(row_of(tile, s, time + 1u), GATES, unit);
    return vec4f(d_gates[at.x], d_gates[at.y], d_gates[at.z], d_gates[at.w]);
}

// The next step's d_gates · recurrentᵀ for one unit, by sequence.
fn recur_back(tile: Tile, time: u32, thread: u32, unit: u32) -> vec4f {
    var d_h = vec4f();
    for (var slab = 0u; slab < p.hidden; slab += UNITS) {
        let mine = slab + thread;
        staged_gates[thread] = mat4x4f(
            d_gates_after(tile, 0u, time, mine),
            d_gates_after(tile, 1u, time, mine),
            d_gates_after(tile, 2u, time, mine),
            d_gates_after(tile, 3u, time, mine),
        );
        workgroupBarrier();
        let depth = select(0u, min(UNITS, p.hidden - slab), unit < p.hidden);
        for (var k = 0u; k < depth; k++) {
            d_h += weights_between(tile, unit, slab + k) * staged_gates[k];
        }
        workgroupBarrier();
    }
    return d_h;
}

fn retreat(tile: Tile, s: u32, time: u32, unit: u32, d_h: f32) {
    let row = row_of(tile, s, time);
    let now = gate_indices(row, SAVED, unit);
    let i = saved[now.x];
    let f = saved[now.y];
    let g = saved[now.z];
    let o = saved[now.w];
    let t = safe_tanh(saved[(row * SAVED + CELL) * p.hidden + unit]);
    var c_before = 0.0;
    var o_before = 0.0;
    if time > 0u {
        let before = row_of(tile, s, time - 1u) * SAVED;
        c_before = saved[(before + CELL) * p.hidden + unit];
        o_before = saved[(before + OUTPUT) * p.hidden + unit];
    }
    if arrayLength(&previous) != ABSENT {
        previous[row * p.hidden + unit] = o_before * safe_tanh(c_before);
    }

    let carried = cell_index(tile, s, unit);
    let d_state = d_h + d_out[row * p.hidden + unit];
    let d_c = select(0.0, cells[carried], time + 1u < tile.length[s]) + d_state * o * (1.0 - t * t);
    cells[carried] = d_c * f;
    let at = gate_indices(row, GATES, unit);
    d_gates[at.x] = d_c * g * i * (1.0 - i);
    d_gates[at.y] = d_c * c_before * f * (1.0 - f);
    d_gates[at.z] = d_c * i * (1.0 - g * g);
    d_gates[at.w] = d_state * t * o * (1.0 - o);
}

// Backpropagation through time, mapped like `lstm`. It also writes the state that each step started
// from, so that the weights' gradient is one product, previousᵀ · d_gates, over all the tokens.
@compute @workgroup_size(UNITS)
fn lstm_grad(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let sequences = agreed(thread, counts[p.sequences]);
    let jobs = ceil_div(sequences, SEQUENCES) * p.directions;
    for (var job = grid.group.x; job < jobs; job += grid.groups.x) {
        let tile = tile_of(job, sequences);
        let steps = agreed(thread, longest(tile));
        for (var done = 0u; done < steps; done++) {
            let time = steps - 1u - done;
            for (var units = 0u; units < p.hidden; units += UNITS) {
                let unit = units + thread;
                var d_h = vec4f();
                if done > 0u {
                    d_h = recur_back(tile, time, thread, unit);
                }
                for (var s = 0u; s < SEQUENCES; s++) {
                    if unit < p.hidden && time < tile.length[s] {
                        retreat(tile, s, time, unit, d_h[s]);
                    }
                }
            }
        }
    }
}
