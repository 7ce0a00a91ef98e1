// The two ops of a search: merging the items that share a key, and keeping the best k.
//
//   scores, keys, owners, slots, out [rows]    offsets [segments + 1]
//
// Items are ordered by score and then by position. No two tie, so whichever order threads arrive
// in, the same item wins.

struct Parameters {
    rows: u32,
    segments: u32,
    key_count: u32,
    k: u32,
    chunk: u32,
}

@group(0) @binding(3) var<storage, read_write> scores: array<f32>;
@group(0) @binding(4) var<storage, read_write> keys: array<u32>;
@group(0) @binding(5) var<storage, read_write> owners: array<u32>;
@group(0) @binding(6) var<storage, read_write> winners: array<atomic<u32>>;
@group(0) @binding(7) var<storage, read_write> slots: array<u32>;
@group(0) @binding(8) var<storage, read_write> sums: array<atomic<u32>>;
@group(0) @binding(9) var<storage, read_write> finalists: array<u32>;
@group(0) @binding(10) var<storage, read_write> positions: array<u32>;
@group(0) @binding(11) var<storage, read_write> out: array<f32>;

struct Item {
    score: f32,
    position: u32,
}

fn beats(item: Item, other: Item) -> bool {
    return item.score > other.score || (item.score == other.score && item.position < other.position);
}

// NaN is told by its bits, because a compiler may assume that a comparison never meets one.
fn is_ranked(score: f32) -> bool {
    return (bitcast<u32>(score) & 0x7fffffffu) <= 0x7f800000u && score > EXCLUDED_BELOW;
}

// Merging takes a thread for each item in each of its dispatches, whatever the segments' sizes.
//
// `winners` is an open-addressed hash table, in which each segment has two slots for each of its
// items. A slot holds the best item so far of one key, so the key itself needs no room.
// `sums` holds, for a winner, Σ exp(score − best) over the others: a word of fraction and a word of
// units. Integer atomics give the same bits in any order. It is absent when only the best is wanted.

@compute @workgroup_size(THREADS)
fn merge_clear(grid: Flat) {
    let size = 2u * counts[p.rows];
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        atomicStore(&winners[i], NONE);
        if arrayLength(&sums) != ABSENT {
            atomicStore(&sums[i], 0u);
        }
    }
}

fn insert(item: Item, key: u32) -> u32 {
    let begin = 2u * offsets[owners[item.position]];
    let end = 2u * offsets[owners[item.position] + 1u];
    var slot = begin + murmur(key) % (end - begin);
    var expected = NONE;
    loop {
        let attempt = atomicCompareExchangeWeak(&winners[slot], expected, item.position);
        let holder = attempt.old_value;
        if attempt.exchanged {
            break;
        } else if holder == expected {
            // A weak exchange may fail for no reason.
            continue;
        } else if keys[holder] != key {
            slot = select(begin, slot + 1u, slot + 1u < end);
        } else if beats(item, Item(scores[holder], holder)) {
            expected = holder;
        } else {
            break;
        }
    }
    return slot;
}

@compute @workgroup_size(THREADS)
fn merge_insert(grid: Flat) {
    let rows = counts[p.rows];
    for (var item = grid.thread.x; item < rows; item += grid.groups.x * THREADS) {
        var slot = NONE;
        if is_ranked(scores[item]) && keys[item] < p.key_count {
            slot = insert(Item(scores[item], item), keys[item]);
        }
        slots[item] = slot;
    }
}

fn winner_over(item: u32) -> u32 {
    if slots[item] == NONE {
        return NONE;
    }
    return atomicLoad(&winners[slots[item]]);
}

@compute @workgroup_size(THREADS)
fn merge_sum(grid: Flat) {
    let rows = counts[p.rows];
    for (var item = grid.thread.x; item < rows; item += grid.groups.x * THREADS) {
        let winner = winner_over(item);
        if winner == NONE || winner == item {
            continue;
        }
        let share = min(exp(scores[item] - scores[winner]), 1.0);
        let fraction = u32(round(fract(share) * FIXED_ONE));
        let before = atomicAdd(&sums[2u * winner], fraction);
        let units = u32(share) + u32(before + fraction < before);
        if units > 0u {
            atomicAdd(&sums[2u * winner + 1u], units);
        }
    }
}

@compute @workgroup_size(THREADS)
fn merge_finish(grid: Flat) {
    let rows = counts[p.rows];
    for (var item = grid.thread.x; item < rows; item += grid.groups.x * THREADS) {
        var score = select(EXCLUDED, scores[item], winner_over(item) == item);
        if arrayLength(&sums) != ABSENT {
            let fraction = f32(atomicLoad(&sums[2u * item])) / FIXED_ONE;
            let others = f32(atomicLoad(&sums[2u * item + 1u])) + fraction;
            score += select(0.0, log(1.0 + others), others > 0.0);
        }
        out[item] = score;
    }
}

// Top-k streams: a workgroup keeps a sorted list and reads 256 items at a time. Once the list is
// full few items beat its last, about k · ln(n / k) in all. Those few are merged in by counting,
// for each item, the ones ahead of it.
const MAX_K = 1024u;

var<workgroup> best: array<Item, MAX_K>;
var<workgroup> fresh: array<Item, THREADS>;
var<workgroup> fresh_count: atomic<u32>;

fn fresh_ahead_of(item: Item, arrivals: u32) -> u32 {
    var ahead = 0u;
    for (var i = 0u; i < arrivals; i++) {
        ahead += u32(beats(fresh[i], item));
    }
    return ahead;
}

fn best_ahead_of(item: Item, held: u32) -> u32 {
    var low = 0u;
    var high = held;
    while low < high {
        let middle = (low + high) / 2u;
        if beats(best[middle], item) {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

fn admit(thread: u32, arrivals: u32, held: u32) {
    let arrival = fresh[thread];
    var arrival_rank = NONE;
    if thread < arrivals {
        arrival_rank = fresh_ahead_of(arrival, arrivals) + best_ahead_of(arrival, held);
    }
    // Held items only move back, so going from the end overwrites none that has yet to move.
    for (var part = ceil_div(held, THREADS); part > 0u; part--) {
        let at = (part - 1u) * THREADS + thread;
        let item = best[at];
        var rank = NONE;
        if at < held {
            rank = at + fresh_ahead_of(item, arrivals);
        }
        workgroupBarrier();
        if rank < p.k {
            best[rank] = item;
        }
    }
    if arrival_rank < p.k {
        best[arrival_rank] = arrival;
    }
    if thread == 0u {
        atomicStore(&fresh_count, 0u);
    }
    workgroupBarrier();
}

// Ranks a span's loose items and its chunks' finalists. Returns how many `best` then holds.
fn rank_span(thread: u32, span: Span) -> u32 {
    if thread == 0u {
        atomicStore(&fresh_count, 0u);
    }
    let count = agreed(thread, loose(span) + span.chunks * p.k);
    var held = 0u;
    for (var first = 0u; first < count; first += THREADS) {
        let i = first + thread;
        var position = NONE;
        if i < loose(span) {
            position = loose_item(span, i);
        } else if i < count {
            position = finalists[span.first_chunk * p.k + i - loose(span)];
        }
        if position != NONE {
            let item = Item(scores[position], position);
            if is_ranked(item.score) && (held < p.k || beats(item, best[p.k - 1u])) {
                fresh[atomicAdd(&fresh_count, 1u)] = item;
            }
        }
        let arrivals = workgroupUniformLoad(&fresh_count);
        if arrivals > 0u {
            admit(thread, arrivals, held);
            held = min(p.k, held + arrivals);
        }
    }
    return held;
}

// finalists[chunks, k]. A workgroup for each chunk; one that straddles segments has nothing to do.
@compute @workgroup_size(THREADS)
fn top_k_chunks(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let segments = counts[p.segments];
    let chunks = agreed(thread, offsets[segments] / p.chunk);
    for (var job = grid.group.x; job < chunks; job += grid.groups.x) {
        let begin = job * p.chunk;
        let size = select(0u, p.chunk, in_one_segment(segments, begin, p.chunk));
        let held = rank_span(thread, all_loose(begin, begin + size));
        for (var i = thread; i < p.k; i += THREADS) {
            finalists[job * p.k + i] = select(NONE, best[i].position, i < held);
        }
    }
}

// positions, out [segments, k]. A workgroup for each segment.
@compute @workgroup_size(THREADS)
fn top_k(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let segments = agreed(thread, counts[p.segments]);
    for (var segment = grid.group.x; segment < segments; segment += grid.groups.x) {
        let held = rank_span(thread, chunked(offsets[segment], offsets[segment + 1u], p.chunk));
        for (var i = thread; i < p.k; i += THREADS) {
            positions[segment * p.k + i] = select(NONE, best[i].position, i < held);
            out[segment * p.k + i] = select(EXCLUDED, best[i].score, i < held);
        }
    }
}
