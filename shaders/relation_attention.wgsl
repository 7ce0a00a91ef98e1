// Attention over ragged sets: score the items, normalise within each segment, and pool.
//
//   table [table_rows, cols]    ids, weights, order, scores [items]    offsets [segments + 1]
//
// A segment may be empty or hold 200,000 items, so work is split by items: see `Span`. Vectors are
// read where they lie in their table, and nothing is padded to the longest segment.

struct Parameters {
    rows: u32,
    segments: u32,
    table_rows: u32,
    query_rows: u32,
    cols: u32,
    lanes: u32,
    chunk_row: u32,
    accumulate: u32,
    logarithm: u32,
    window_start: u32,
    window_rows: u32,
}

@group(0) @binding(3) var<storage, read_write> table: array<f32>;
@group(0) @binding(4) var<storage, read_write> ids: array<u32>;
@group(0) @binding(5) var<storage, read_write> weights: array<f32>;
@group(0) @binding(6) var<storage, read_write> order: array<u32>;
@group(0) @binding(7) var<storage, read_write> queries: array<f32>;
@group(0) @binding(8) var<storage, read_write> query_ids: array<u32>;
@group(0) @binding(9) var<storage, read_write> scores: array<f32>;
@group(0) @binding(10) var<storage, read_write> d_out: array<f32>;
@group(0) @binding(11) var<storage, read_write> partials: array<f32>;
@group(0) @binding(12) var<storage, read_write> out: array<f32>;

// Optional ids default to the item's own position.
fn id_of(item: u32) -> u32 {
    if arrayLength(&ids) == ABSENT {
        return item;
    }
    return ids[item];
}

fn is_bound(id: u32, table_rows: u32) -> bool {
    return id < table_rows && in_window(id, p.window_start, p.window_rows);
}

fn weighted(item: u32, col: u32, table_rows: u32) -> f32 {
    let id = id_of(item);
    if !is_bound(id, table_rows) {
        return 0.0;
    }
    let value = table[(id - p.window_start) * p.cols + col];
    if arrayLength(&weights) == ABSENT {
        return value;
    }
    return weights[item] * value;
}

// out[rows, cols] = weights · table[ids]. A thread for each element, so rows move coalesced.
@compute @workgroup_size(THREADS)
fn gather(grid: Flat) {
    let size = counts[p.rows] * p.cols;
    let table_rows = counts[p.table_rows];
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        store(i, weighted(i / p.cols, i % p.cols, table_rows));
    }
}

// out[rows] = queries[query_ids] · table[ids]. A team for each item; the query that neighbouring
// items share stays in cache.
@compute @workgroup_size(THREADS)
fn dots(grid: Grid, seat: Seat) {
    let thread = thread_at(seat);
    let rows = agreed(thread, counts[p.rows]);
    let teams = THREADS / p.lanes;
    let lane = thread % p.lanes;
    for (var first = grid.group.x * teams; first < rows; first += grid.groups.x * teams) {
        let item = first + thread / p.lanes;
        var sum = 0.0;
        if item < rows {
            var query = item;
            if arrayLength(&query_ids) != ABSENT {
                query = query_ids[item];
            }
            let id = id_of(item);
            let cols = select(0u, p.cols, query < counts[p.query_rows] && is_bound(id, counts[p.table_rows]));
            for (var col = lane; col < cols; col += p.lanes) {
                sum += queries[query * p.cols + col] * table[(id - p.window_start) * p.cols + col];
            }
        }
        sum = team_sum(thread, p.lanes, sum);
        if item < rows && lane == 0u {
            store(item, sum);
        }
    }
}

// Pooling sums runs of 32 items, and chunks of 8 runs, ahead of the segments. `partials` has a row
// for each run, and from row `chunk_row` on, one for each chunk.
const RUN = 32u;
const POOL_CHUNK = RUN * ROWS;

fn sum_items(begin: u32, end: u32, col: u32) -> f32 {
    let table_rows = counts[p.table_rows];
    var sum = 0.0;
    for (var at = begin; at < end; at++) {
        var item = at;
        if arrayLength(&order) != ABSENT {
            item = order[at];
        }
        sum += weighted(item, col, table_rows);
    }
    return sum;
}

fn sum_partials(begin: u32, end: u32, col: u32) -> f32 {
    var sum = 0.0;
    for (var row = begin; row < end; row++) {
        sum += partials[row * p.cols + col];
    }
    return sum;
}

// A workgroup for 32 columns of a chunk, with a row of threads for each run. A run that straddles
// segments is skipped, so short segments are not read twice.
@compute @workgroup_size(THREADS)
fn pool_chunks(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let segments = counts[p.segments];
    let across = ceil_div(p.cols, COLUMNS);
    let jobs = ceil_div(agreed(thread, offsets[segments]), POOL_CHUNK) * across;
    for (var job = grid.group.x; job < jobs; job += grid.groups.x) {
        let chunk = job / across;
        let run = chunk * ROWS + thread / COLUMNS;
        let col = job % across * COLUMNS + thread % COLUMNS;
        var sum = 0.0;
        if col < p.cols && in_one_segment(segments, run * RUN, RUN) {
            sum = sum_items(run * RUN, (run + 1u) * RUN, col);
            partials[run * p.cols + col] = sum;
        }
        sum = column_sum(thread, sum);
        if thread < COLUMNS && col < p.cols {
            partials[(p.chunk_row + chunk) * p.cols + col] = sum;
        }
    }
}

// out[segments, cols]. A thread for each element, which suits the usual handful of items. A hub of
// 10,000 costs it at most 62 items, 14 runs and 39 chunks.
@compute @workgroup_size(THREADS)
fn pool(grid: Flat) {
    let size = counts[p.segments] * p.cols;
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        let col = i % p.cols;
        let items = chunked(offsets[i / p.cols], offsets[i / p.cols + 1u], RUN);
        var sum = sum_items(items.begin, items.head_end, col);
        if items.chunks > 0u {
            let runs = chunked(items.first_chunk, items.first_chunk + items.chunks, ROWS);
            let first = p.chunk_row + runs.first_chunk;
            sum += sum_partials(runs.begin, runs.head_end, col);
            sum += sum_partials(first, first + runs.chunks, col);
            sum += sum_partials(runs.tail, runs.end, col);
            sum += sum_items(items.tail, items.end, col);
        }
        store(i, sum);
    }
}

// The softmax and its gradient each take two dispatches, with a team of 32 for each job. The first
// summarises the chunks. In the second, the loose items of each segment are a job, and so is each
// whole chunk. Every job of a segment reduces it afresh, to the same bits, and writes its own
// items: that costs less than a third dispatch.
const SOFTMAX_CHUNK = 512u;
const LANES = 32u;
const TEAMS = THREADS / LANES;

struct SoftmaxJob {
    segment: Span,
    own: Span,
}

fn softmax_chunk_count() -> u32 {
    return offsets[counts[p.segments]] / SOFTMAX_CHUNK;
}

// Empty past the last chunk.
fn chunk_span(chunk: u32) -> Span {
    let size = select(0u, SOFTMAX_CHUNK, chunk < softmax_chunk_count());
    return all_loose(chunk * size, (chunk + 1u) * size);
}

fn softmax_job(job: u32) -> SoftmaxJob {
    let segments = counts[p.segments];
    if job < segments {
        let segment = chunked(offsets[job], offsets[job + 1u], SOFTMAX_CHUNK);
        return SoftmaxJob(segment, segment);
    }
    let own = chunk_span(job - segments);
    let owner = segment_of(segments, own.begin);
    if own.end == 0u || own.end > offsets[owner + 1u] {
        return SoftmaxJob();
    }
    return SoftmaxJob(chunked(offsets[owner], offsets[owner + 1u], SOFTMAX_CHUNK), own);
}

// Σ exp(x) = sum · exp(peak). `partials` holds such a pair for each chunk.
struct Mass {
    peak: f32,
    sum: f32,
}

fn mass_of(thread: u32, span: Span) -> Mass {
    let lane = thread % LANES;
    let chunks_end = span.first_chunk + span.chunks;
    var peak = LOWEST;
    for (var i = lane; i < loose(span); i += LANES) {
        peak = max(peak, scores[loose_item(span, i)]);
    }
    for (var chunk = span.first_chunk + lane; chunk < chunks_end; chunk += LANES) {
        peak = max(peak, partials[2u * chunk]);
    }
    peak = team_max(thread, LANES, peak);
    var sum = 0.0;
    for (var i = lane; i < loose(span); i += LANES) {
        sum += exp(scores[loose_item(span, i)] - peak);
    }
    for (var chunk = span.first_chunk + lane; chunk < chunks_end; chunk += LANES) {
        sum += partials[2u * chunk + 1u] * exp(partials[2u * chunk] - peak);
    }
    return Mass(peak, team_sum(thread, LANES, sum));
}

@compute @workgroup_size(THREADS)
fn softmax_chunks(grid: Grid, seat: Seat) {
    let thread = thread_at(seat);
    let chunks = agreed(thread, softmax_chunk_count());
    for (var first = grid.group.x * TEAMS; first < chunks; first += grid.groups.x * TEAMS) {
        let chunk = first + thread / LANES;
        let mass = mass_of(thread, chunk_span(chunk));
        if chunk < chunks && thread % LANES == 0u {
            partials[2u * chunk] = mass.peak;
            partials[2u * chunk + 1u] = mass.sum;
        }
    }
}

@compute @workgroup_size(THREADS)
fn softmax(grid: Grid, seat: Seat) {
    let thread = thread_at(seat);
    let jobs = agreed(thread, counts[p.segments] + softmax_chunk_count());
    for (var first = grid.group.x * TEAMS; first < jobs; first += grid.groups.x * TEAMS) {
        let job = softmax_job(first + thread / LANES);
        let mass = mass_of(thread, job.segment);
        for (var i = thread % LANES; i < loose(job.own); i += LANES) {
            let item = loose_item(job.own, i);
            let x = scores[item] - mass.peak;
            out[item] = select(exp(x) / mass.sum, x - log(mass.sum), p.logarithm != 0u);
        }
    }
}

// Σ d_out, weighted by the probabilities unless `scores` holds their logarithms.
fn pull_of(thread: u32, span: Span) -> f32 {
    var sum = 0.0;
    for (var i = thread % LANES; i < loose(span); i += LANES) {
        let item = loose_item(span, i);
        sum += d_out[item] * select(scores[item], 1.0, p.logarithm != 0u);
    }
    for (var i = thread % LANES; i < span.chunks; i += LANES) {
        sum += partials[span.first_chunk + i];
    }
    return team_sum(thread, LANES, sum);
}

// From here on `scores` is what the softmax gave, and `out` is the gradient of what it was given.
@compute @workgroup_size(THREADS)
fn softmax_grad_chunks(grid: Grid, seat: Seat) {
    let thread = thread_at(seat);
    let chunks = agreed(thread, softmax_chunk_count());
    for (var first = grid.group.x * TEAMS; first < chunks; first += grid.groups.x * TEAMS) {
        let chunk = first + thread / LANES;
        let pull = pull_of(thread, chunk_span(chunk));
        if chunk < chunks && thread % LANES == 0u {
            partials[chunk] = pull;
        }
    }
}

@compute @workgroup_size(THREADS)
fn softmax_grad(grid: Grid, seat: Seat) {
    let thread = thread_at(seat);
    let jobs = agreed(thread, counts[p.segments] + softmax_chunk_count());
    for (var first = grid.group.x * TEAMS; first < jobs; first += grid.groups.x * TEAMS) {
        let job = softmax_job(first + thread / LANES);
        let pull = pull_of(thread, job.segment);
        for (var i = thread % LANES; i < loose(job.own); i += LANES) {
            let item = loose_item(job.own, i);
            let y = scores[item];
            let d = d_out[item];
            out[item] = select(y * (d - pull), d - exp(y) * pull, p.logarithm != 0u);
        }
    }
}
