// The hinge rank loss and its slope, in one pass over the gathered rows.
//
//   queries, slopes [rows, cols]    table [table_rows, cols]
//   gold, loss [rows]               negatives [rows, per_query]
//
// A workgroup for each query. The rows are scattered, so latency is the cost: 32 teams of 8 threads
// fetch and score 32 negatives at once. Then a thread for each column adds up the rows that broke
// their margin, which are still in cache.

struct Parameters {
    rows: u32,
    table_rows: u32,
    cols: u32,
    per_query: u32,
    window_start: u32,
    window_rows: u32,
    is_fetched: u32,
}

@group(0) @binding(3) var<storage, read_write> queries: array<f32>;
@group(0) @binding(4) var<storage, read_write> table: array<f32>;
@group(0) @binding(5) var<storage, read_write> gold: array<u32>;
@group(0) @binding(6) var<storage, read_write> negatives: array<u32>;
@group(0) @binding(7) var<storage, read_write> loss: array<f32>;
@group(0) @binding(8) var<storage, read_write> slopes: array<f32>;
@group(0) @binding(9) var<storage, read_write> fetched: array<f32>;

const LANES = 8u;
const TEAMS = THREADS / LANES;

var<workgroup> terms: array<f32, TEAMS>;
// The rows of the negatives whose terms count, or NONE.
var<workgroup> violators: array<u32, TEAMS>;

// For a table larger than a binding: copies each query's gold row and then its negatives, those that
// are in the window, to `fetched`. That then takes the table's place. A thread for each element.
@compute @workgroup_size(THREADS)
fn hinge_fetch(grid: Flat) {
    let size = counts[p.rows] * (1u + p.per_query) * p.cols;
    for (var i = grid.thread.x; i < size; i += grid.groups.x * THREADS) {
        let row = i / p.cols / (1u + p.per_query);
        let place = i / p.cols % (1u + p.per_query);
        var id = gold[row];
        if place > 0u {
            id = negatives[row * p.per_query + place - 1u];
        }
        if id < counts[p.table_rows] && in_window(id, p.window_start, p.window_rows) {
            fetched[i] = table[(id - p.window_start) * p.cols + i % p.cols];
        }
    }
}

// The row of `table` that holds an id, which is a query's gold at place 0 and else a negative.
fn row_of(id: u32, query: u32, place: u32) -> u32 {
    return select(id, query * (1u + p.per_query) + place, p.is_fetched != 0u);
}

@compute @workgroup_size(THREADS)
fn hinge_rank(grid: Grid, seat: Seat) {
    let thread = thread_at(seat);
    let rows = agreed(thread, counts[p.rows]);
    let known = counts[p.table_rows];
    let slot = thread / LANES;
    let slope_cols = select(p.cols, 0u, arrayLength(&slopes) == ABSENT);

    for (var row = grid.group.x; row < rows; row += grid.groups.x) {
        let gold_id = gold[row];
        let gold_row = row_of(gold_id, row, 0u);
        var total = 0.0;

        for (var first = 0u; first < p.per_query; first += TEAMS) {
            var id = NONE;
            if first + slot < p.per_query {
                id = negatives[row * p.per_query + first + slot];
            }
            let cols = select(0u, p.cols, gold_id < known && id < known && id != gold_id);
            let negative_row = row_of(id, row, 1u + first + slot);
            var term = 0.0;
            for (var col = thread % LANES; col < cols; col += LANES) {
                let y = table[gold_row * p.cols + col];
                let n = table[negative_row * p.cols + col];
                term += n * y - queries[row * p.cols + col] * (y - n);
            }
            term = team_sum(thread, LANES, term);
            // The last round may still be reading.
            workgroupBarrier();
            if thread % LANES == 0u {
                terms[slot] = select(term, 0.0, term < 0.0);
                violators[slot] = select(NONE, negative_row, term > 0.0);
            }
            workgroupBarrier();

            let scored = min(TEAMS, p.per_query - first);
            for (var i = 0u; thread == 0u && i < scored; i++) {
                total += terms[i];
            }
            for (var col = thread; col < slope_cols; col += THREADS) {
                var slope = select(0.0, slopes[row * p.cols + col], first > 0u);
                for (var i = 0u; i < scored; i++) {
                    if violators[i] != NONE {
                        slope += table[violators[i] * p.cols + col] - table[gold_row * p.cols + col];
                    }
                }
                slopes[row * p.cols + col] = slope;
            }
        }
        if thread == 0u {
            loss[row] = total;
        }
    }
}
