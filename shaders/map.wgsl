// Elementwise ops. Every tensor is [rows, cols].
//
// A thread for each element, so that neighbours read neighbouring words. These shaders are bound by
// memory or by their dispatch, so one serves all functions: the switch is uniform and free.

struct Parameters {
    rows: u32,
    cols: u32,
    function: u32,
    factor: f32,
    stream: u32,
    threshold: u32,
}

@group(0) @binding(3) var<storage, read_write> a: array<f32>;
@group(0) @binding(4) var<storage, read_write> b: array<f32>;
@group(0) @binding(5) var<storage, read_write> c: array<f32>;
@group(0) @binding(6) var<storage, read_write> out: array<f32>;
@group(0) @binding(7) var<storage, read_write> d_out: array<f32>;
@group(0) @binding(8) var<storage, read_write> d_a: array<f32>;
@group(0) @binding(9) var<storage, read_write> d_b: array<f32>;
@group(0) @binding(10) var<storage, read_write> d_c: array<f32>;
@group(0) @binding(11) var<storage, read_write> seed: array<u32>;

// As numbered by `function_code` on the host.
const ADD = 0u;
const MUL = 1u;
const SCALE = 2u;
const TANH = 3u;
const SIGMOID = 4u;
const RELU = 5u;
const CELL_STATE = 6u;
const LOG1P = 8u;
const RECIPROCAL = 9u;

// The built-in logarithm promises no relative accuracy near 1. There this takes 2·atanh(x / (2 + x)).
fn log1p(x: f32) -> f32 {
    if abs(x) < 0.25 {
        let s = x / (2.0 + x);
        let square = s * s;
        return s * (2.0 + square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * 2.0 / 7.0)));
    }
    return log(1.0 + x);
}

fn operands(i: u32) -> vec3f {
    var x = vec3f(a[i], 0.0, 0.0);
    if arrayLength(&b) != ABSENT {
        x.y = b[i];
    }
    if arrayLength(&c) != ABSENT {
        x.z = c[i];
    }
    return x;
}

fn apply(v: vec3f) -> f32 {
    switch p.function {
        case ADD: { return v.x + v.y; }
        case MUL: { return v.x * v.y; }
        case SCALE: { return p.factor * v.x; }
        case TANH: { return safe_tanh(v.x); }
        case SIGMOID: { return sigmoid(v.x); }
        case RELU: { return select(v.x, 0.0, v.x < 0.0); }
        case CELL_STATE: { return (1.0 - sigmoid(v.x)) * v.z + sigmoid(v.x) * safe_tanh(v.y); }
        case LOG1P: { return log1p(v.x); }
        case RECIPROCAL: { return 1.0 / v.x; }
        default: { return sigmoid(v.x) * safe_tanh(v.y); }
    }
}

fn slopes(v: vec3f) -> vec3f {
    let gate = sigmoid(v.x);
    let d_gate = gate * (1.0 - gate);
    let t = safe_tanh(select(v.y, v.x, p.function == TANH));
    switch p.function {
        case ADD: { return vec3f(1.0, 1.0, 0.0); }
        case MUL: { return vec3f(v.y, v.x, 0.0); }
        case SCALE: { return vec3f(p.factor, 0.0, 0.0); }
        case TANH: { return vec3f(1.0 - t * t, 0.0, 0.0); }
        case SIGMOID: { return vec3f(d_gate, 0.0, 0.0); }
        case RELU: { return vec3f(f32(v.x > 0.0), 0.0, 0.0); }
        case CELL_STATE: { return vec3f(d_gate * (t - v.z), gate * (1.0 - t * t), 1.0 - gate); }
        case LOG1P: { return vec3f(1.0 / (1.0 + v.x), 0.0, 0.0); }
        case RECIPROCAL: { return vec3f(-1.0 / (v.x * v.x), 0.0, 0.0); }
        default: { return vec3f(d_gate * t, gate * (1.0 - t * t), 0.0); }
    }
}

@compute @workgroup_size(THREADS)
fn map(grid: Flat) {
    let size = counts[p.rows] * p.cols;
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        out[i] = apply(operands(i));
    }
}

@compute @workgroup_size(THREADS)
fn map_grad(grid: Flat) {
    let size = counts[p.rows] * p.cols;
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        let d = d_out[i] * slopes(operands(i));
        if arrayLength(&d_a) != ABSENT {
            d_a[i] = d.x;
        }
        if arrayLength(&d_b) != ABSENT {
            d_b[i] = d.y;
        }
        if arrayLength(&d_c) != ABSENT {
            d_c[i] = d.z;
        }
    }
}

// The mask is a hash of the element's position, so the backward pass recomputes it.
@compute @workgroup_size(THREADS)
fn dropout(grid: Flat) {
    let key = murmur(seed[0] ^ murmur(p.stream));
    let size = counts[p.rows] * p.cols;
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        out[i] = select(0.0, a[i] * p.factor, murmur(key + i) >= p.threshold);
    }
}
