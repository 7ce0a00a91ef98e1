// Sums by key within segments. A thread for each item, whatever the segments' sizes.
//
//   keys, owners, lists, slots [rows]    offsets [segments + 1]    table [2 · rows] slots
//   weights [list_rows]    routes [list_rows, 2]    totals, sums [capacity, cols]
//
// Each segment has an open-addressed hash table with two slots for each of its items. The thread that
// inserts a key takes the next row from `counter`, so the order of the rows varies, but no sum does:
// `totals` is in 32.32 fixed point, and integer atomics give the same bits in any order.
// A slot is a key and its row, both NONE if it is empty. A total is a word of fraction and one of units.

struct Parameters {
    rows: u32,
    segments: u32,
    list_rows: u32,
    capacity: u32,
    cols: u32,
    overflow: u32,
    overflow_capacity: u32,
}

@group(0) @binding(3) var<storage, read_write> keys: array<u32>;
@group(0) @binding(4) var<storage, read_write> owners: array<u32>;
@group(0) @binding(5) var<storage, read_write> lists: array<u32>;
@group(0) @binding(6) var<storage, read_write> weights: array<f32>;
@group(0) @binding(7) var<storage, read_write> routes: array<u32>;
@group(0) @binding(8) var<storage, read_write> table: array<atomic<u32>>;
@group(0) @binding(9) var<storage, read_write> slots: array<u32>;
@group(0) @binding(10) var<storage, read_write> totals: array<atomic<u32>>;
@group(0) @binding(11) var<storage, read_write> counter: array<atomic<u32>>;
@group(0) @binding(12) var<storage, read_write> sums: array<f32>;
@group(0) @binding(13) var<storage, read_write> out: array<u32>;

// The slots of one segment.
struct SlotRange {
    begin: u32,
    end: u32,
}

fn get_slot_range(segment: u32) -> SlotRange {
    return SlotRange(2u * offsets[segment], 2u * offsets[segment + 1u]);
}

fn get_first_probe(range: SlotRange, key: u32) -> u32 {
    return range.begin + murmur(key) % (range.end - range.begin);
}

fn get_next_probe(range: SlotRange, slot: u32) -> u32 {
    return select(range.begin, slot + 1u, slot + 1u < range.end);
}

@compute @workgroup_size(THREADS)
fn clear_slots(grid: Flat) {
    if grid.thread.x == 0u {
        atomicStore(&counter[0], 0u);
    }
    let size = 4u * counts[p.rows];
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        atomicStore(&table[i], NONE);
    }
}

fn add_row(slot: u32) {
    let row = atomicAdd(&counter[0], 1u);
    if row < p.capacity {
        atomicStore(&table[2u * slot + 1u], row);
        for (var word = 0u; word < 2u * p.cols; word++) {
            atomicStore(&totals[2u * row * p.cols + word], 0u);
        }
    }
}

// Writes the slot of each item's key, and zeroes the totals of each new row.
@compute @workgroup_size(THREADS)
fn insert_keys(grid: Flat) {
    let rows = counts[p.rows];
    for (var item = grid.thread.x; item < rows; item += grid.groups.x * THREADS) {
        let key = keys[item];
        slots[item] = NONE;
        if key == NONE {
            continue;
        }
        let range = get_slot_range(owners[item]);
        var slot = get_first_probe(range, key);
        var is_new = false;
        loop {
            let attempt = atomicCompareExchangeWeak(&table[2u * slot], NONE, key);
            is_new = attempt.exchanged;
            if is_new || attempt.old_value == key {
                break;
            }
            // A weak exchange may fail on an empty slot, which is then tried again.
            if attempt.old_value != NONE {
                slot = get_next_probe(range, slot);
            }
        }
        slots[item] = slot;
        if is_new {
            add_row(slot);
        }
    }
}

@compute @workgroup_size(THREADS)
fn add_weights(grid: Flat) {
    let rows = counts[p.rows];
    for (var item = grid.thread.x; item < rows; item += grid.groups.x * THREADS) {
        let list = lists[item];
        let slot = slots[item];
        if slot == NONE || list >= counts[p.list_rows] {
            continue;
        }
        let row = atomicLoad(&table[2u * slot + 1u]);
        let column = routes[2u * list];
        if row == NONE || atomicLoad(&table[2u * slot]) == routes[2u * list + 1u] || column >= p.cols {
            continue;
        }
        let total = 2u * (row * p.cols + column);
        let fraction = u32(fract(weights[list]) * FIXED_ONE);
        let carry = u32(atomicAdd(&totals[total], fraction) > NONE - fraction);
        atomicAdd(&totals[total + 1u], u32(weights[list]) + carry);
    }
}

// A thread for each sum.
@compute @workgroup_size(THREADS)
fn finish_sums(grid: Flat) {
    let needed = atomicLoad(&counter[0]);
    if grid.thread.x == 0u {
        set_row_count(needed, p.capacity, p.rows, p.overflow, p.overflow_capacity);
    }
    let size = select(0u, needed * p.cols, needed <= p.capacity);
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        sums[i] = f32(atomicLoad(&totals[2u * i + 1u])) + f32(atomicLoad(&totals[2u * i])) / FIXED_ONE;
    }
}

// keys, owners, out [rows]. A thread for each key probes the table of the segment `owners` names.
@compute @workgroup_size(THREADS)
fn find_key(grid: Flat) {
    let rows = counts[p.rows];
    for (var item = grid.thread.x; item < rows; item += grid.groups.x * THREADS) {
        let key = keys[item];
        let segment = owners[item];
        out[item] = NONE;
        if segment >= counts[p.segments] || offsets[segment] == offsets[segment + 1u] {
            continue;
        }
        let range = get_slot_range(segment);
        var slot = get_first_probe(range, key);
        while atomicLoad(&table[2u * slot]) != key && atomicLoad(&table[2u * slot]) != NONE {
            slot = get_next_probe(range, slot);
        }
        out[item] = atomicLoad(&table[2u * slot + 1u]);
    }
}
