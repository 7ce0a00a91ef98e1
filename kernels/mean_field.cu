// Mean field, its adjoint, and the ranking of nodes.
//
//   field, mean, adjoint [tiles, nodes, lanes]    lanes is 1 or 16
//   graph: the edge offsets, then `neighbours`, `labels` and `blocks` at the positions passed in
//   progress [tiles, max_sweeps, 2, lanes]: the bits of each sweep's largest change and signal
//
// There is no grid barrier, so a launch updates one colour, and a program holds every sweep that may
// be needed. A tile whose last sweep settled is skipped. That leaves its progress at zero, which
// reads as settled in turn.
//
// The host has cut each colour into blocks of about equal edges, sorted by degree. A thread block
// takes one of them for one tile, and divides its threads evenly among the nodes: a thread each for
// 256 leaves, or all of them for one hub. In a wide tile, four threads share a node's 64 bytes.
// Jobs go tile by tile, so the state that is gathered from stays in L2 at any batch size.
#include "common.cuh"

constexpr u32 WIDE = 16;

// Keeps the largest size that a lane has had.
DEVICE void keep_larger(float& size, float value) { size = fmaxf(size, fabsf(value)); }

__shared__ Vector<4> team_parts[THREADS];

// Adds up a team's shares of a node's edges, into its first `sharing` threads. Only a team of more
// than a warp needs barriers.
template <u32 N> DEVICE void add_up(Vector<N>& share, u32 sharing, u32 threads) {
  for (u32 gap = sharing; gap < min(threads, WARP); gap *= 2) {
    for (u32 i = 0; i < N; ++i) share.at[i] += __shfl_xor_sync(ALL_LANES, share.at[i], gap);
  }
  if (threads <= WARP) return;
  Vector<N>* parts = reinterpret_cast<Vector<N>*>(team_parts);
  parts[threadIdx.x] = share;
  __syncthreads();
  if (threadIdx.x % threads < sharing) {
    for (u32 gap = WARP; gap < threads; gap += WARP) share.add(parts[threadIdx.x + gap]);
  }
  __syncthreads();
}

DEVICE bool has_settled(const u32* progress, u32 lanes, u32 lane, float tolerance) {
  return __uint_as_float(progress[lane]) <= tolerance * __uint_as_float(progress[lanes + lane]);
}

// One colour of one sweep.
struct Phase {
  const u32* graph;
  const float* couplings;
  u32* progress;
  float* messages;
  u32 tiles, nodes, lanes, neighbours, labels, blocks, block_count;
  // Sweeps count from 0. Only the nodes below `known` have been written yet.
  u32 sweep, min_sweeps, max_sweeps, known, measured;
  float tolerance;

  DEVICE u32* progress_of(u32 tile, u32 which) const {
    return progress + (tile * max_sweeps + which) * 2 * lanes;
  }

  // It is a barrier, so the whole thread block agrees.
  DEVICE bool is_done(u32 tile) const {
    if (sweep < min_sweeps) return false;
    const u32* last = progress_of(tile, sweep - 1);
    return !__syncthreads_count(!has_settled(last, lanes, threadIdx.x % lanes, tolerance));
  }

  // The sum over every `step`th edge of a node. `from` points to this thread's lanes of node 0.
  template <u32 N> DEVICE Vector<N> gather(const float* from, u32 node, u32 first, u32 step) const {
    Vector<N> sum{};
    const u32 end = known == 0 ? 0 : graph[node + 1];
#pragma unroll 4
    for (u32 edge = graph[node] + first; edge < end; edge += step) {
      const u32 other = graph[neighbours + edge];
      const float coupling = couplings[labels == NONE ? 0 : graph[labels + edge]];
      if (other < known) sum.add(Vector<N>::load(from + other * lanes), coupling);
    }
    return sum;
  }

  // Sizes are never negative, so their bits order as they do, and the result is the same in any order.
  template <u32 N> DEVICE void report(u32* largest, Vector<N> sizes) const {
    const u32 sharing = lanes / N;
    for (u32 i = 0; i < N; ++i) {
      for (u32 gap = sharing; gap < WARP; gap *= 2) {
        keep_larger(sizes.at[i], __shfl_xor_sync(ALL_LANES, sizes.at[i], gap));
      }
      if (threadIdx.x % WARP < sharing && sizes.at[i] > 0.0f) {
        atomicMax(&largest[threadIdx.x % sharing * N + i], __float_as_uint(sizes.at[i]));
      }
    }
  }

  template <u32 N, class Rule> DEVICE void run(Rule rule) const {
    constexpr u32 SHARING = N == 1 ? 1 : WIDE / N, SLOTS = THREADS / SHARING;
    const u32 slot = threadIdx.x / SHARING, lane = threadIdx.x % SHARING * N;

    for (u32 job : block_jobs(tiles * block_count)) {
      const u32 tile = job / block_count, block = blocks + job % block_count;
      if (is_done(tile)) continue;
      const u32 first_node = graph[block], end_node = graph[block + 1], start = tile * nodes * lanes;
      u32 team = 1;
      while (2 * team * (end_node - first_node) <= SLOTS) team *= 2;
      rule.begin(start + first_node * lanes, start + end_node * lanes);

      Vector<N> change{}, signal{};
      for (u32 round = first_node; round < end_node; round += SLOTS / team) {
        const u32 node = round + slot / team, member = slot % team;
        Vector<N> input{};
        if (node < end_node) input = gather<N>(messages + start + lane, node, member, team);
        add_up(input, SHARING, team * SHARING);
        if (node < end_node && member == 0) {
          rule.update(*this, start + node * lanes + lane, input, change, signal);
        }
      }
      if (measured) {
        report(progress_of(tile, sweep), change);
        report(progress_of(tile, sweep) + lanes, signal);
      }
    }
  }

  template <class Rule> DEVICE void run(Rule rule) const {
    if (lanes == 1) run<1>(rule);
    else run<4>(rule);
  }
};

struct Forward {
  const u32* places;
  const float* strengths;
  float* field;
  // All the evidence, and that of the current block, which is most often none.
  u32 items, first_item, end_item;

  DEVICE void begin(u32 start, u32 end) {
    first_item = first_from(places, 0, items, start);
    const bool any = first_item < items && places[first_item] < end;
    end_item = any ? first_from(places, first_item, items, end) : first_item;
  }

  template <u32 N>
  DEVICE void update(const Phase& phase, u32 place, Vector<N> value, Vector<N>& change,
                     Vector<N>& signal) const {
    const Vector<N> before = phase.measured && phase.sweep > 0 ? Vector<N>::load(field + place) : Vector<N>{};
    Vector<N> mean;
    u32 item = first_from(places, first_item, end_item, place);
#pragma unroll
    for (u32 i = 0; i < N; ++i) {
      keep_larger(signal.at[i], value.at[i]);
      while (item < end_item && places[item] == place + i) value.at[i] += strengths[item++];
      keep_larger(change.at[i], value.at[i] - before.at[i]);
      mean.at[i] = tanhf(value.at[i]);
    }
    value.store(field + place);
    mean.store(phase.messages + place);
  }
};

struct Adjoint {
  const float *mean, *d_field;

  DEVICE void begin(u32, u32) {}

  template <u32 N>
  DEVICE void update(const Phase& phase, u32 place, Vector<N> input, Vector<N>& change,
                     Vector<N>& signal) const {
    const Vector<N> before = phase.sweep > 0 ? Vector<N>::load(phase.messages + place) : Vector<N>{};
    const Vector<N> m = Vector<N>::load(mean + place);
    Vector<N> value = Vector<N>::load(d_field + place);
    for (u32 i = 0; i < N; ++i) {
      value.at[i] += (1.0f - m.at[i] * m.at[i]) * input.at[i];
      keep_larger(signal.at[i], value.at[i]);
      keep_larger(change.at[i], value.at[i] - before.at[i]);
    }
    value.store(phase.messages + place);
  }
};

KERNEL(THREADS) clear_progress(Out<u32> progress, Count tiles, u32 lanes, u32 max_sweeps) {
  for (u32 word : thread_items(*tiles * max_sweeps * 2 * lanes)) progress[word] = 0;
}

KERNEL(THREADS) sweep_forward(In<u32> graph, In<float> couplings, Out<u32> progress,
                              Out<float> messages, Count tiles, u32 nodes, u32 lanes,
                              u32 neighbours, u32 labels, u32 blocks, u32 block_count, u32 sweep,
                              u32 min_sweeps, u32 max_sweeps, u32 known, u32 measured,
                              float tolerance, In<u32> places, In<float> strengths,
                              Out<float> field, Count items) {
  const Phase phase{graph, couplings, progress, messages, *tiles, nodes, lanes, neighbours, labels,
                    blocks, block_count, sweep, min_sweeps, max_sweeps, known, measured, tolerance};
  phase.run(Forward{places, strengths, field, *items, 0, 0});
}

KERNEL(THREADS) sweep_adjoint(In<u32> graph, In<float> couplings, Out<u32> progress,
                              Out<float> messages, Count tiles, u32 nodes, u32 lanes,
                              u32 neighbours, u32 labels, u32 blocks, u32 block_count, u32 sweep,
                              u32 min_sweeps, u32 max_sweeps, u32 known, u32 measured,
                              float tolerance, In<float> mean, In<float> d_field) {
  const Phase phase{graph, couplings, progress, messages, *tiles, nodes, lanes, neighbours, labels,
                    blocks, block_count, sweep, min_sweeps, max_sweeps, known, measured, tolerance};
  phase.run(Adjoint{mean, d_field});
}

// A thread for each dialog.
KERNEL(THREADS) find_settled(In<u32> progress, Out<u32> settled, Count tiles, u32 lanes,
                             u32 min_sweeps, u32 max_sweeps, float tolerance) {
  for (u32 dialog : thread_items(*tiles * lanes)) {
    const u32* own = progress + dialog / lanes * max_sweeps * 2 * lanes;
    u32 first = 0;
    for (u32 sweep = max_sweeps; sweep >= min_sweeps; --sweep) {
      if (has_settled(own + (sweep - 1) * 2 * lanes, lanes, dialog % lanes, tolerance)) first = sweep;
    }
    settled[dialog] = first;
  }
}

// A team of `lanes` threads for each edge, which sums over the tiles in order.
KERNEL(THREADS) edge_gradients(In<u32> graph, In<float> adjoint, In<float> mean, Out<float> d_edges,
                               Count tiles, u32 nodes, u32 lanes, u32 neighbours) {
  const Team team(lanes);
  for (u32 edge : team.jobs(graph[nodes])) {
    const u32 own = segment_of(graph, nodes, edge), other = graph[neighbours + edge];
    float sum = 0.0f;
    for (u32 tile = 0; tile < *tiles; ++tile) {
      const u32 start = tile * nodes * lanes + team.lane;
      sum += adjoint[start + own * lanes] * mean[start + other * lanes];
    }
    sum = team.sum(sum);
    if (team.lane == 0) d_edges[edge] = sum;
  }
}

// Ranking. Candidates come in groups of 32, each with the peak of its scores that are left and a
// word that marks those taken: peaks, taken [tiles, lanes, groups].

// A thread for each group of each dialog, lane innermost, so that a wide tile is read in whole lines.
KERNEL(THREADS) rank_peaks(In<float> field, Out<float> peaks, Out<u32> taken, Count tiles, u32 nodes,
                           u32 lanes, u32 first, u32 candidates) {
  const u32 groups = ceil_div(candidates, WARP);
  for (u32 job : thread_items(*tiles * groups * lanes)) {
    const u32 lane = job % lanes, group = job / lanes % groups, tile = job / lanes / groups;
    const float* scores = field + (tile * nodes + first) * lanes + lane;
    float peak = LOWEST;
    for (u32 at = group * WARP; at < min(candidates, (group + 1) * WARP); ++at) {
      peak = fmaxf(peak, scores[at * lanes]);
    }
    peaks[(tile * lanes + lane) * groups + group] = peak;
    taken[(tile * lanes + lane) * groups + group] = 0;
  }
}

// The least of the lanes' numbers, which are exact as floats.
DEVICE u32 earliest(const Team& warp, u32 number) {
  return static_cast<u32>(-warp.maximum(-static_cast<float>(number)));
}

// A warp for each dialog. A pick reads the peaks, and then one group with a thread for each member.
// Lanes pass `peaks` and `taken` to one another, so these are not `__restrict__`.
KERNEL(WARP) rank_picks(In<float> field, float* peaks, u32* taken, Out<u32> best_nodes,
                        Out<float> best_scores, Count tiles, u32 nodes, u32 lanes, u32 first,
                        u32 candidates, u32 k, float tolerance) {
  const Team warp(WARP);
  const u32 groups = ceil_div(candidates, WARP);
  for (u32 dialog : block_jobs(*tiles * lanes)) {
    const float* scores = field + (dialog / lanes * nodes + first) * lanes + dialog % lanes;
    float* own_peaks = peaks + dialog * groups;
    for (u32 place = dialog * k; place < (dialog + 1) * k; ++place) {
      float best = LOWEST;
      for (u32 group : warp.share(groups)) best = fmaxf(best, own_peaks[group]);
      best = warp.maximum(best);
      const float least = fmaxf(best - tolerance * fabsf(best), EXCLUDED);

      u32 group = warp.lane;
      while (group < groups && own_peaks[group] < least) group += WARP;
      group = earliest(warp, group);
      const u32 at = group * WARP + warp.lane;
      const bool is_left = at < candidates && !(taken[dialog * groups + group] >> warp.lane & 1);
      const float score = is_left ? scores[at * lanes] : LOWEST;
      const u32 picked = earliest(warp, score >= least ? warp.lane : WARP);
      const bool is_picked = picked == warp.lane;
      const float peak = warp.maximum(is_picked ? LOWEST : score);
      if (is_picked) {
        own_peaks[group] = peak;
        taken[dialog * groups + group] |= 1u << warp.lane;
      }
      if (is_picked || (picked == WARP && warp.lane == 0)) {
        best_nodes[place] = is_picked ? first + at : NONE;
        best_scores[place] = is_picked ? score : EXCLUDED;
      }
      __syncthreads();
    }
  }
}
