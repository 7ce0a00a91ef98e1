// Mean field, its adjoint, and the ranking of nodes.
//
//   field, mean, adjoint [tiles, nodes, lanes]    lanes is 1 or 16
//   graph: the edge offsets, then `neighbours`, `labels` and `blocks` at the positions in `p`
//   progress [tiles, max_sweeps, 2, lanes]: the bits of each sweep's largest change and signal
//
// There is no barrier between workgroups, so a dispatch updates one colour, and a program holds every
// sweep that may be needed. A tile whose last sweep settled is skipped. That leaves its progress at
// zero, which reads as settled in turn.
//
// The host has cut each colour into blocks of about equal edges, sorted by degree. A workgroup takes
// one of them for one tile. Its threads form slots of one thread for each lane, and the slots are
// divided evenly among the nodes: one each for leaves, or all of them for a hub.

struct Parameters {
    tiles: u32,
    nodes: u32,
    lanes: u32,
    neighbours: u32,
    labels: u32,
    blocks: u32,
    block_count: u32,
    // Sweeps count from 0. Only the nodes below `known` have been written yet.
    sweep: u32,
    min_sweeps: u32,
    max_sweeps: u32,
    known: u32,
    measured: u32,
    tolerance: f32,
    items: u32,
    first: u32,
    candidates: u32,
    k: u32,
}

@group(0) @binding(3) var<storage, read_write> graph: array<u32>;
@group(0) @binding(4) var<storage, read_write> couplings: array<f32>;
@group(0) @binding(5) var<storage, read_write> progress: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read_write> messages: array<f32>;
@group(0) @binding(7) var<storage, read_write> places: array<u32>;
@group(0) @binding(8) var<storage, read_write> strengths: array<f32>;
@group(0) @binding(9) var<storage, read_write> field: array<f32>;
@group(0) @binding(10) var<storage, read_write> mean: array<f32>;
@group(0) @binding(11) var<storage, read_write> d_field: array<f32>;
@group(0) @binding(12) var<storage, read_write> settled: array<u32>;
@group(0) @binding(13) var<storage, read_write> adjoint: array<f32>;
@group(0) @binding(14) var<storage, read_write> d_edges: array<f32>;
@group(0) @binding(15) var<storage, read_write> peaks: array<f32>;
@group(0) @binding(16) var<storage, read_write> taken: array<u32>;
@group(0) @binding(17) var<storage, read_write> best_nodes: array<u32>;
@group(0) @binding(18) var<storage, read_write> best_scores: array<f32>;

const WIDE = 16u;

// One block of one tile. A tile that is done has no nodes.
struct Job {
    tile: u32,
    first_node: u32,
    end_node: u32,
    // The slots that share a node: a power of two.
    team: u32,
}

var<workgroup> next_job: Job;
// Each lane's largest change, and then its largest signal.
var<workgroup> largest: array<atomic<u32>, 2u * WIDE>;

fn progress_of(tile: u32, sweep: u32) -> u32 {
    return (tile * p.max_sweeps + sweep) * 2u * p.lanes;
}

fn has_settled(tile: u32, sweep: u32, lane: u32) -> bool {
    let at = progress_of(tile, sweep) + lane;
    let signal = bitcast<f32>(atomicLoad(&progress[at + p.lanes]));
    return bitcast<f32>(atomicLoad(&progress[at])) <= p.tolerance * signal;
}

fn begin_job(thread: u32, number: u32) -> Job {
    if thread < 2u * WIDE {
        atomicStore(&largest[thread], 0u);
    }
    if thread == 0u {
        let tile = number / p.block_count;
        let block = p.blocks + number % p.block_count;
        var is_done = p.sweep >= p.min_sweeps;
        for (var lane = 0u; is_done && lane < p.lanes; lane++) {
            is_done = has_settled(tile, p.sweep - 1u, lane);
        }
        let team = 1u << firstLeadingBit(max(THREADS / p.lanes / (graph[block + 1u] - graph[block]), 1u));
        next_job = Job(tile, graph[block], graph[block + u32(!is_done)], team);
    }
    return workgroupUniformLoad(&next_job);
}

// Sizes are never negative, so their bits order as they do, and the result is the same in any order.
fn end_job(thread: u32, job: Job, change: f32, signal: f32) {
    if p.measured == 0u || job.first_node == job.end_node {
        return;
    }
    atomicMax(&largest[thread % p.lanes], bitcast<u32>(change));
    atomicMax(&largest[p.lanes + thread % p.lanes], bitcast<u32>(signal));
    workgroupBarrier();
    if thread < 2u * p.lanes {
        atomicMax(&progress[progress_of(job.tile, p.sweep) + thread], atomicLoad(&largest[thread]));
    }
}

// A node's input in one lane, and its place. The place is NONE in all but the first slot of a team.
struct Input {
    place: u32,
    sum: f32,
}

// The inputs of the nodes from `round` on, as many as there are teams.
fn gather(thread: u32, job: Job, round: u32) -> Input {
    let node = round + thread / p.lanes / job.team;
    let member = thread / p.lanes % job.team;
    let start = job.tile * p.nodes * p.lanes + thread % p.lanes;
    var sum = 0.0;
    if node < job.end_node && p.known > 0u {
        let end = graph[node + 1u];
        for (var edge = graph[node] + member; edge < end; edge += job.team) {
            let other = graph[p.neighbours + edge];
            var label = 0u;
            if p.labels != NONE {
                label = graph[p.labels + edge];
            }
            if other < p.known {
                sum += couplings[label] * messages[start + other * p.lanes];
            }
        }
    }
    for (var gap = job.team / 2u; gap > 0u; gap /= 2u) {
        if member >= gap && member < 2u * gap {
            team_parts[thread] = sum;
        }
        workgroupBarrier();
        if member < gap {
            sum += team_parts[thread + gap * p.lanes];
        }
    }
    return Input(select(NONE, start + node * p.lanes, node < job.end_node && member == 0u), sum);
}

// The first of `places[begin..end]` that is at least `place`.
fn first_from(begin: u32, end: u32, place: u32) -> u32 {
    var low = begin;
    var high = end;
    while low < high {
        let middle = (low + high) / 2u;
        if places[middle] < place {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

@compute @workgroup_size(THREADS)
fn clear_progress(flat: Flat) {
    for (var word = flat.thread.x; word < progress_of(counts[p.tiles], 0u); word += flat.groups.x * THREADS) {
        atomicStore(&progress[word], 0u);
    }
}

@compute @workgroup_size(THREADS)
fn sweep_forward(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let jobs = agreed(thread, counts[p.tiles]) * p.block_count;
    for (var number = grid.group.x; number < jobs; number += grid.groups.x) {
        let job = begin_job(thread, number);
        // The evidence in this block, which is most often none.
        let items = select(0u, counts[p.items], job.first_node < job.end_node);
        let first_item = first_from(0u, items, (job.tile * p.nodes + job.first_node) * p.lanes);
        let end_item = first_from(first_item, items, (job.tile * p.nodes + job.end_node) * p.lanes);
        var change = 0.0;
        var signal = 0.0;
        for (var round = job.first_node; round < job.end_node; round += THREADS / p.lanes / job.team) {
            let input = gather(thread, job, round);
            if input.place != NONE {
                var value = input.sum;
                var item = first_from(first_item, end_item, input.place);
                for (; item < end_item && places[item] == input.place; item++) {
                    value += strengths[item];
                }
                signal = max(signal, abs(input.sum));
                if p.measured != 0u {
                    change = max(change, abs(value - select(0.0, field[input.place], p.sweep > 0u)));
                }
                field[input.place] = value;
                messages[input.place] = safe_tanh(value);
            }
        }
        end_job(thread, job, change, signal);
    }
}

@compute @workgroup_size(THREADS)
fn sweep_adjoint(grid: Grid, @builtin(local_invocation_index) thread: u32) {
    let jobs = agreed(thread, counts[p.tiles]) * p.block_count;
    for (var number = grid.group.x; number < jobs; number += grid.groups.x) {
        let job = begin_job(thread, number);
        var change = 0.0;
        var signal = 0.0;
        for (var round = job.first_node; round < job.end_node; round += THREADS / p.lanes / job.team) {
            let input = gather(thread, job, round);
            if input.place != NONE {
                let m = mean[input.place];
                let value = d_field[input.place] + (1.0 - m * m) * input.sum;
                signal = max(signal, abs(value));
                change = max(change, abs(value - select(0.0, messages[input.place], p.sweep > 0u)));
                messages[input.place] = value;
            }
        }
        end_job(thread, job, change, signal);
    }
}

// A thread for each dialog.
@compute @workgroup_size(THREADS)
fn find_settled(flat: Flat) {
    for (var dialog = flat.thread.x; dialog < counts[p.tiles] * p.lanes; dialog += flat.groups.x * THREADS) {
        var first = 0u;
        for (var sweep = p.max_sweeps; sweep >= p.min_sweeps; sweep--) {
            first = select(first, sweep, has_settled(dialog / p.lanes, sweep - 1u, dialog % p.lanes));
        }
        settled[dialog] = first;
    }
}

// A thread for each edge, which sums over the dialogs in order.
@compute @workgroup_size(THREADS)
fn edge_gradients(flat: Flat) {
    let tiles = counts[p.tiles];
    for (var edge = flat.thread.x; edge < graph[p.nodes]; edge += flat.groups.x * THREADS) {
        var own = 0u;
        for (var step = 1u << firstLeadingBit(p.nodes); step > 0u; step /= 2u) {
            own += select(0u, step, graph[min(own + step, p.nodes)] <= edge);
        }
        let other = graph[p.neighbours + edge];
        var sum = 0.0;
        for (var dialog = 0u; dialog < tiles * p.lanes; dialog++) {
            let start = dialog / p.lanes * p.nodes * p.lanes + dialog % p.lanes;
            sum += adjoint[start + own * p.lanes] * mean[start + other * p.lanes];
        }
        d_edges[edge] = sum;
    }
}

// Ranking. Candidates come in groups, each with the peak of its scores that are left and a word that
// marks those taken: peaks, taken [tiles, lanes, groups].
const GROUP = 32u;

fn score_of(dialog: u32, candidate: u32) -> f32 {
    return field[(dialog / p.lanes * p.nodes + p.first + candidate) * p.lanes + dialog % p.lanes];
}

// A thread for each group of each dialog, lane innermost, so that a wide tile is read in whole lines.
@compute @workgroup_size(THREADS)
fn rank_peaks(flat: Flat) {
    let groups = ceil_div(p.candidates, GROUP);
    for (var job = flat.thread.x; job < counts[p.tiles] * groups * p.lanes; job += flat.groups.x * THREADS) {
        let group = job / p.lanes % groups;
        let dialog = job / p.lanes / groups * p.lanes + job % p.lanes;
        var peak = LOWEST;
        for (var at = group * GROUP; at < min(p.candidates, (group + 1u) * GROUP); at++) {
            peak = max(peak, score_of(dialog, at));
        }
        peaks[dialog * groups + group] = peak;
        taken[dialog * groups + group] = 0u;
    }
}

// The least of the threads' numbers, which are exact as floats.
fn earliest(thread: u32, number: u32) -> u32 {
    return u32(-team_max(thread, GROUP, -f32(number)));
}

// A workgroup for each dialog. A pick reads the peaks, and then one group with a thread for each member.
@compute @workgroup_size(GROUP)
fn rank_picks(grid: Grid, seat: Seat) {
    let thread = thread_at(seat);
    let dialogs = agreed(thread, counts[p.tiles]) * p.lanes;
    let groups = ceil_div(p.candidates, GROUP);
    for (var dialog = grid.group.x; dialog < dialogs; dialog += grid.groups.x) {
        let own = dialog * groups;
        for (var place = dialog * p.k; place < (dialog + 1u) * p.k; place++) {
            var best = LOWEST;
            for (var group = thread; group < groups; group += GROUP) {
                best = max(best, peaks[own + group]);
            }
            best = max(team_max(thread, GROUP, best), EXCLUDED);
            let least = best - p.tolerance * abs(best);

            var group = thread;
            while group < groups && peaks[own + group] < least {
                group += GROUP;
            }
            group = earliest(thread, group);
            let at = group * GROUP + thread;
            var score = LOWEST;
            if at < p.candidates && ((taken[own + group] >> thread) & 1u) == 0u {
                score = score_of(dialog, at);
            }
            let picked = earliest(thread, select(GROUP, thread, score >= least));
            let peak = team_max(thread, GROUP, select(score, LOWEST, thread == picked));
            storageBarrier();
            if thread == picked {
                peaks[own + group] = peak;
                taken[own + group] |= 1u << thread;
                best_nodes[place] = p.first + at;
                best_scores[place] = score;
            } else if picked == GROUP && thread == 0u {
                best_nodes[place] = NONE;
                best_scores[place] = EXCLUDED;
            }
            storageBarrier();
        }
    }
}
