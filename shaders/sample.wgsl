// Random ids. A thread for each element, whose draw is a hash of its position.
//
//   ranges [rows, range_cols]    range_indices [cols]    values [value_rows], optional
//   ids, replacements, out [rows, cols]

struct Parameters {
    rows: u32,
    value_rows: u32,
    cols: u32,
    range_cols: u32,
    stream: u32,
    threshold: u32,
}

@group(0) @binding(3) var<storage, read_write> ranges: array<u32>;
@group(0) @binding(4) var<storage, read_write> range_indices: array<u32>;
@group(0) @binding(5) var<storage, read_write> values: array<u32>;
@group(0) @binding(6) var<storage, read_write> ids: array<u32>;
@group(0) @binding(7) var<storage, read_write> replacements: array<u32>;
@group(0) @binding(8) var<storage, read_write> seed: array<u32>;
@group(0) @binding(9) var<storage, read_write> out: array<u32>;

@compute @workgroup_size(THREADS)
fn sample_ids(grid: Flat) {
    let key = murmur(seed[0] ^ murmur(p.stream));
    let size = counts[p.rows] * p.cols;
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        let range = i / p.cols * p.range_cols + 2u * range_indices[i % p.cols];
        let start = ranges[range];
        let end = ranges[range + 1u];
        var position = NONE;
        if start < end {
            position = start + murmur(key + i) % (end - start);
        }
        if arrayLength(&values) == ABSENT {
            out[i] = position;
        } else if position < counts[p.value_rows] {
            out[i] = values[position];
        } else {
            out[i] = NONE;
        }
    }
}

@compute @workgroup_size(THREADS)
fn replace_ids(grid: Flat) {
    let key = murmur(seed[0] ^ murmur(p.stream));
    let size = counts[p.rows] * p.cols;
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        out[i] = select(replacements[i], ids[i], murmur(key + i) >= p.threshold);
    }
}
