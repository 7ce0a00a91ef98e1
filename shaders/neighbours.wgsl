// Integer work on a CSR graph: listing the neighbour sets of a batch of nodes, and searching them.
//
//   ids [segments]    starts [start_rows]    offsets [segments + 1]    owners, items [rows]
//
// Expanding is a prefix sum of degrees, a thread for each node, and then a thread for each edge, so
// a hub costs no more than as many edges of small nodes.

struct Parameters {
    segments: u32,
    start_rows: u32,
    rows: u32,
    overflow: u32,
    overflow_capacity: u32,
    capacity: u32,
    table_rows: u32,
    cols: u32,
}

@group(0) @binding(3) var<storage, read_write> ids: array<u32>;
@group(0) @binding(4) var<storage, read_write> starts: array<u32>;
@group(0) @binding(5) var<storage, read_write> tile_totals: array<u32>;
@group(0) @binding(6) var<storage, read_write> owners: array<u32>;
@group(0) @binding(7) var<storage, read_write> items: array<u32>;
@group(0) @binding(8) var<storage, read_write> keys: array<u32>;
@group(0) @binding(9) var<storage, read_write> table: array<u32>;
@group(0) @binding(10) var<storage, read_write> out: array<u32>;

fn degree(segment: u32) -> u32 {
    if segment >= counts[p.segments] {
        return 0u;
    }
    let id = ids[segment];
    if id >= counts[p.start_rows] || id + 1u == counts[p.start_rows] {
        return 0u;
    }
    return max(starts[id + 1u], starts[id]) - starts[id];
}

fn total_of_tiles(thread: u32, count: u32) -> u32 {
    var part = 0u;
    for (var tile = thread; tile < count; tile += THREADS) {
        part = saturating_add(part, tile_totals[tile]);
    }
    return group_scan(thread, part).total;
}

// The edges of each tile of 256 nodes. A workgroup for each tile.
@compute @workgroup_size(THREADS)
fn expand_tiles(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let tiles = ceil_div(agreed(thread, counts[p.segments]), THREADS);
    for (var tile = grid.group.x; tile < tiles; tile += grid.groups.x) {
        let total = group_scan(thread, degree(tile * THREADS + thread)).total;
        if thread == 0u {
            tile_totals[tile] = total;
        }
    }
}

// A workgroup for each tile. Each adds up the tiles' totals for itself, so all agree on an overflow
// without waiting for one another. `tile_totals` is absent if there is room for only one tile.
@compute @workgroup_size(THREADS)
fn expand_offsets(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let segments = agreed(thread, counts[p.segments]);
    let tiles = ceil_div(segments, THREADS);
    for (var tile = grid.group.x; tile < max(tiles, 1u); tile += grid.groups.x) {
        let segment = tile * THREADS + thread;
        let scan = group_scan(thread, degree(segment));
        var before = 0u;
        var total = scan.total;
        if tiles > 1u {
            before = total_of_tiles(thread, tile);
            total = total_of_tiles(thread, tiles);
        }
        let fits = total <= p.capacity;
        if segment < segments {
            offsets[segment + 1u] = select(0u, before + scan.inclusive, fits);
        }
        if segment == 0u {
            offsets[0] = 0u;
            set_row_count(total, p.capacity, p.rows, p.overflow, p.overflow_capacity);
        }
    }
}

// A thread for each edge. Neighbours' searches mostly take one path, so their loads are broadcasts.
@compute @workgroup_size(THREADS)
fn expand_items(grid: Flat) {
    let rows = counts[p.rows];
    for (var item = grid.thread.x; item < rows; item += grid.groups.x * THREADS) {
        let segment = segment_of(counts[p.segments], item);
        owners[item] = segment;
        items[item] = starts[ids[segment]] + (item - offsets[segment]);
    }
}

// keys, ids, out [rows]. A thread for each key bisects the list of `table` that its id names.
// Without `ids` and `offsets` there is one list, whose length is `segments`.
@compute @workgroup_size(THREADS)
fn find(grid: Flat) {
    let rows = counts[p.rows];
    for (var item = grid.thread.x; item < rows; item += grid.groups.x * THREADS) {
        let key = keys[item];
        var low = 0u;
        var high = 0u;
        var found = NONE;
        if arrayLength(&ids) == ABSENT {
            high = counts[p.segments];
        } else if ids[item] < counts[p.segments] {
            low = offsets[ids[item]];
            high = offsets[ids[item] + 1u];
        }
        while low < high {
            let middle = (low + high) / 2u;
            let value = table[middle];
            found = select(found, middle, value == key);
            if value < key {
                low = middle + 1u;
            } else {
                high = middle;
            }
        }
        out[item] = found;
    }
}

// out[rows, cols] = table[ids]. A thread for each word.
@compute @workgroup_size(THREADS)
fn gather_ids(grid: Flat) {
    let size = counts[p.rows] * p.cols;
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        var id = i / p.cols;
        if arrayLength(&ids) != ABSENT {
            id = ids[id];
        }
        var word = NONE;
        if id < counts[p.table_rows] {
            word = table[id * p.cols + i % p.cols];
        }
        out[i] = word;
    }
}
