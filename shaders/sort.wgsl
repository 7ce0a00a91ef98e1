// Deduplicating and sorting ids.
//
//   ids, keys, order [rows]    distinct [groups]    offsets [groups + 1]
//
// Deduplication sets a bit for each id in `bitmap[..word_count]`. After those words comes one for each
// tile of 256 words, which counts the tile's bits, so that the tiles are listed in parallel.
//
// The sort is a stable merge sort. Tiles of 256 ids are sorted by counting, and each later launch merges
// 16 runs: an id's new position is the sum of its ranks in all 16. No block waits for another.

struct Parameters {
    rows: u32,
    groups: u32,
    bound: u32,
    length: u32,
    id_limit: u32,
    word_count: u32,
    run_length: u32,
}

@group(0) @binding(3) var<storage, read_write> ids: array<u32>;
@group(0) @binding(4) var<storage, read_write> bitmap: array<atomic<u32>>;
@group(0) @binding(5) var<storage, read_write> distinct: array<u32>;
@group(0) @binding(6) var<storage, read_write> keys: array<u32>;
@group(0) @binding(7) var<storage, read_write> order: array<u32>;
@group(0) @binding(8) var<storage, read_write> out_keys: array<u32>;
@group(0) @binding(9) var<storage, read_write> out_order: array<u32>;

const MERGE_WAYS = 16u;

var<workgroup> tile_keys: array<u32, THREADS>;

@compute @workgroup_size(THREADS)
fn clear_bitmap(grid: Flat) {
    for (var i = grid.thread.x; i < p.length; i += grid.groups.x * THREADS) {
        atomicStore(&bitmap[i], 0u);
    }
}

@compute @workgroup_size(THREADS)
fn mark_ids(grid: Flat) {
    let rows = counts[p.rows];
    for (var item = grid.thread.x; item < rows; item += grid.groups.x * THREADS) {
        let id = ids[item];
        if id >= p.id_limit {
            continue;
        }
        let word = id / 32u;
        let bit = 1u << (id % 32u);
        if (atomicOr(&bitmap[word], bit) & bit) == 0u {
            atomicAdd(&bitmap[p.word_count + word / THREADS], 1u);
        }
    }
}

// A workgroup for each tile, and a thread for each word.
@compute @workgroup_size(THREADS)
fn list_marked_ids(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let tile_count = max(ceil_div(p.word_count, THREADS), 1u);
    for (var tile = grid.group.x; tile < tile_count; tile += grid.groups.x) {
        let word = tile * THREADS + thread;
        var bits = 0u;
        if word < p.word_count {
            bits = atomicLoad(&bitmap[word]);
        }
        var earlier_count = 0u;
        for (var earlier = thread; earlier < tile; earlier += THREADS) {
            earlier_count += atomicLoad(&bitmap[p.word_count + earlier]);
        }
        let tile_offset = group_scan(thread, earlier_count).total;
        let end = tile_offset + group_scan(thread, countOneBits(bits)).inclusive;
        for (; bits != 0u; bits &= bits - 1u) {
            distinct[end - countOneBits(bits)] = 32u * word + firstTrailingBit(bits);
        }
        if word + 1u == tile_count * THREADS {
            counts[p.rows] = end;
        }
    }
}

// A workgroup for each tile. Ids from `bound` on all get the key `bound`.
@compute @workgroup_size(THREADS)
fn sort_tiles(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let rows = agreed(thread, counts[p.rows]);
    for (var first = grid.group.x * THREADS; first < rows; first += grid.groups.x * THREADS) {
        var key = NONE;
        if first + thread < rows {
            key = min(ids[first + thread], counts[p.bound]);
        }
        tile_keys[thread] = key;
        workgroupBarrier();
        if key != NONE {
            var rank = 0u;
            for (var other = 0u; other < THREADS; other++) {
                rank += u32(tile_keys[other] < key + u32(other < thread));
            }
            out_keys[first + rank] = key;
            out_order[first + rank] = first + thread;
        }
        workgroupBarrier();
    }
}

// The first position of the ascending `keys[begin..end]` that holds at least `key`, or else `end`.
fn lower_bound(begin: u32, end: u32, key: u32) -> u32 {
    var low = begin;
    var high = end;
    while low < high {
        let middle = (low + high) / 2u;
        if keys[middle] < key {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

// A thread for each id. The last dispatch has `offsets` in place of `out_keys`, and also takes a thread
// for each offset, which counts the ids below its group's.
@compute @workgroup_size(THREADS)
fn merge_runs(grid: Flat) {
    let id_count = counts[p.rows];
    let is_last = arrayLength(&offsets) != ABSENT;
    let item_count = select(id_count, id_count + counts[p.groups] + 1u, is_last);
    for (var item = grid.thread.x; item < item_count; item += grid.groups.x * THREADS) {
        let is_id = item < id_count;
        let group = item - id_count;
        var key = counts[p.bound];
        var first = 0u;
        if is_id {
            key = keys[item];
            first = item / p.run_length / MERGE_WAYS * MERGE_WAYS * p.run_length;
        } else if group < counts[p.groups] {
            key = group;
            if arrayLength(&distinct) != ABSENT {
                key = distinct[group];
            }
        }
        var position = first;
        for (var run = 0u; run < MERGE_WAYS; run++) {
            let begin = min(first + run * p.run_length, id_count);
            let end = min(begin + p.run_length, id_count);
            if begin <= item && item < end {
                position += item - begin;
            } else {
                // Equal keys of earlier runs come first.
                position += lower_bound(begin, end, key + u32(is_id && end <= item)) - begin;
            }
        }
        if is_id {
            out_order[position] = order[item];
        } else {
            offsets[group] = position;
        }
        if !is_last {
            out_keys[position] = key;
        }
    }
}
