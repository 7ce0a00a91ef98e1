// What every shader shares; the host puts it ahead of each. A shader mirrors the CUDA file of the
// same name, and needs no more than WebGPU's default limits. Optional features stay in `options/`.
//
// The host binds buffers by their names, and fills in the members of `p` by theirs. Every buffer is
// `read_write`, because tensors share an arena and one dispatch may use a buffer in only one way.

// The live rows. A row count in `p` is an index into these.
@group(0) @binding(0) var<storage, read_write> counts: array<u32>;
@group(0) @binding(1) var<uniform> p: Parameters;
// Segment `s` is the items `offsets[s]..offsets[s + 1]`.
@group(0) @binding(2) var<storage, read_write> offsets: array<u32>;

const THREADS = 256u;
// The length of an optional tensor that is left out. Real ones are padded to more.
const ABSENT = 4u;

const NONE = 0xffffffffu;
const EXCLUDED = -1e30f;
const EXCLUDED_BELOW = -1e29f;
const LOWEST = -3.4e38f;
// One, in 32.32 fixed point.
const FIXED_ONE = 4294967296.0f;

// Only an entry point may take a `Flat` or a `Grid`, and it passes on their members. In HLSL a helper
// would find the workgroup's id in `groups`.
//
// For shaders with a thread for each item, which stride by `groups.x * THREADS`.
struct Flat {
    @builtin(global_invocation_id) thread: vec3u,
    @builtin(num_workgroups) groups: vec3u,
}

// For shaders with barriers. Both members are uniform, so they may steer a loop that holds one.
struct Grid {
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
}

fn ceil_div(a: u32, b: u32) -> u32 {
    return (a + b - 1u) / b;
}

// Sets a live row count to `needed`. Past its capacity it is 0, and the first such overflow is recorded.
// The last three are indices into `counts`.
fn set_row_count(needed: u32, capacity: u32, rows: u32, overflow: u32, overflow_capacity: u32) {
    counts[rows] = select(0u, needed, needed <= capacity);
    if needed > capacity && counts[overflow] == 0u {
        counts[overflow] = needed;
        counts[overflow_capacity] = capacity;
    }
}

// Neither of these two ever forms an infinity, which WGSL may assume away.
fn sigmoid(x: f32) -> f32 {
    let e = exp(-abs(x));
    return select(e, 1.0, x >= 0.0) / (1.0 + e);
}

// The built-in gives NaN above 44 on Metal, and promises no relative accuracy near zero.
fn safe_tanh(x: f32) -> f32 {
    if abs(x) < 0.25 {
        let s = x * x;
        return x + x * s * (-1.0 / 3.0 + s * (2.0 / 15.0 + s * (-17.0 / 315.0 + s * 62.0 / 2835.0)));
    }
    let e = exp(-2.0 * abs(x));
    return sign(x) * (1.0 - e) / (1.0 + e);
}

// MurmurHash3's 32-bit finaliser.
fn murmur(seed: u32) -> u32 {
    var x = (seed ^ (seed >> 16u)) * 0x85ebca6bu;
    x = (x ^ (x >> 13u)) * 0xc2b2ae35u;
    return x ^ (x >> 16u);
}

var<workgroup> announcement: u32;

// Thread 0's value. WGSL takes whatever is read from a buffer to vary between threads, so a count
// must pass through here before it steers a loop that holds a barrier.
fn agreed(thread: u32, value: u32) -> u32 {
    if thread == 0u {
        announcement = value;
    }
    return workgroupUniformLoad(&announcement);
}

// Whether an id is in the window of a table that is bound. No rows stand for all of them.
fn in_window(id: u32, start: u32, rows: u32) -> bool {
    return id - start <= rows - 1u;
}

// A team is `lanes` neighbouring threads, a power of two, numbered by `thread_at`, that work on one
// job. They meet by shuffles as far as a subgroup reaches, and beyond that in workgroup memory. Every
// thread of the workgroup must make these calls together: a team without a job has nothing to add.
var<workgroup> team_parts: array<f32, THREADS>;

// The sum of every `stride`th part of this thread's team.
fn sum_of_parts(thread: u32, lanes: u32, stride: u32, part: f32) -> f32 {
    team_parts[thread] = part;
    workgroupBarrier();
    var sum = 0.0;
    for (var lane = 0u; lane < lanes; lane += stride) {
        sum += team_parts[(thread & ~(lanes - 1u)) + lane];
    }
    workgroupBarrier();
    return sum;
}

fn team_sum(thread: u32, lanes: u32, part: f32) -> f32 {
    var sum = part;
    for (var gap = 1u; gap < min(lanes, SUBGROUP); gap *= 2u) {
        sum += from_across(sum, gap);
    }
    if lanes <= SUBGROUP {
        return sum;
    }
    return sum_of_parts(thread, lanes, SUBGROUP, sum);
}

fn team_max(thread: u32, lanes: u32, part: f32) -> f32 {
    var peak = part;
    for (var gap = 1u; gap < min(lanes, SUBGROUP); gap *= 2u) {
        peak = max(peak, from_across(peak, gap));
    }
    if lanes <= SUBGROUP {
        return peak;
    }
    team_parts[thread] = peak;
    workgroupBarrier();
    for (var lane = 0u; lane < lanes; lane += SUBGROUP) {
        peak = max(peak, team_parts[(thread & ~(lanes - 1u)) + lane]);
    }
    workgroupBarrier();
    return peak;
}

// For a workgroup laid out as 8 rows of 32 columns: the sum down this thread's column.
const COLUMNS = 32u;
const ROWS = THREADS / COLUMNS;

fn column_sum(thread: u32, part: f32) -> f32 {
    return sum_of_parts(thread % COLUMNS * ROWS + thread / COLUMNS, ROWS, 1u, part);
}

// The segment that holds `item`, which must be below `offsets[segments]`.
fn segment_of(segments: u32, item: u32) -> u32 {
    var low = 0u;
    var high = segments;
    while high - low > 1u {
        let middle = (low + high) / 2u;
        if offsets[middle] <= item {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

// Whether the items `first..first + count` lie in one segment, so that their summary will be used.
fn in_one_segment(segments: u32, first: u32, count: u32) -> bool {
    if first + count > offsets[segments] {
        return false;
    }
    return first + count <= offsets[segment_of(segments, first) + 1u];
}

// A segment as the whole chunks within it, which a first dispatch has summarised, and the loose
// items `begin..head_end` and `tail..end`. Chunks are cut with no regard to segments.
struct Span {
    begin: u32,
    head_end: u32,
    tail: u32,
    end: u32,
    first_chunk: u32,
    chunks: u32,
}

fn chunked(begin: u32, end: u32, chunk: u32) -> Span {
    let first_chunk = ceil_div(begin, chunk);
    let chunks = max(end / chunk, first_chunk) - first_chunk;
    let head_end = select(end, first_chunk * chunk, chunks > 0u);
    return Span(begin, head_end, head_end + chunks * chunk, end, first_chunk, chunks);
}

fn all_loose(begin: u32, end: u32) -> Span {
    return Span(begin, end, end, end, 0u, 0u);
}

fn loose(span: Span) -> u32 {
    return span.head_end - span.begin + span.end - span.tail;
}

fn loose_item(span: Span, index: u32) -> u32 {
    let item = span.begin + index;
    return select(item - span.head_end + span.tail, item, item < span.head_end);
}

// A workgroup scans as 16 runs of 16, which takes three barriers where doubling takes sixteen.
const SCAN_RUN = 16u;

var<workgroup> scanned: array<u32, THREADS>;
var<workgroup> run_totals: array<u32, THREADS / SCAN_RUN>;

fn saturating_add(a: u32, b: u32) -> u32 {
    return select(a + b, NONE, a + b < a);
}

struct Scan {
    // The sum over the threads up to and including this one, and over the whole workgroup.
    inclusive: u32,
    total: u32,
}

fn group_scan(thread: u32, value: u32) -> Scan {
    scanned[thread] = value;
    workgroupBarrier();
    var scan = Scan(0u, 0u);
    for (var other = thread - thread % SCAN_RUN; other <= thread; other++) {
        scan.inclusive = saturating_add(scan.inclusive, scanned[other]);
    }
    if thread % SCAN_RUN == SCAN_RUN - 1u {
        run_totals[thread / SCAN_RUN] = scan.inclusive;
    }
    workgroupBarrier();
    for (var run = 0u; run < THREADS / SCAN_RUN; run++) {
        if run < thread / SCAN_RUN {
            scan.inclusive = saturating_add(scan.inclusive, run_totals[run]);
        }
        scan.total = saturating_add(scan.total, run_totals[run]);
    }
    workgroupBarrier();
    return scan;
}
