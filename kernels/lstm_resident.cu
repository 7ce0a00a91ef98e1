// The LSTM on tensor cores, with its recurrent weights resident from the first token to the last.
// It takes an even H of up to 128, padded with zeros. The shapes are in `lstm.cuh`.
//
// The weights are the product's left operand, zᵀ[4H, 8] = Wᵀ · hᵀ[H, 8], because that one lives in
// registers. A block of 256 threads holds 128 KiB there: all of one direction in 16 bits, on any
// card. In 32 bits the other half lies in shared memory, or on a card with too little, in L2.
//
// The product's 8 columns are tracks. A track is a stretch of consecutive tokens, cut between
// sequences so that all tracks are about as long, and its state starts again with each sequence.
// So no step is spent on padding, and blocks never wait for each other.
//
// A warp owns 16 units, and a thread 2 units × 2 tracks with all four gates. So the cell stays in
// registers, and a step costs one exchange through shared memory and one barrier. The next step's
// operands are on their way from global memory meanwhile.
#include "lstm.cuh"
#include "tensor_core.cuh"

constexpr u32 UNITS = WARPS * MMA_ROWS;
constexpr u32 TRACKS = MMA_COLS;
// A thread's units, and its tracks.
constexpr u32 OWN = 2;
// The fragments of weights, of four registers each, that a thread holds.
constexpr u32 HELD = 32;

using Pair = Vector<OWN>;

template <class Format> constexpr u32 WORDS = UNITS / Format::PACKED;
template <class Format> constexpr u32 FRAGMENTS = WORDS<Format> / MMA_WORDS * GATES;

// The rows g and g + 8 of a warp's product stand for neighbouring units, which then load as a pair.
DEVICE u32 first_unit() { return threadIdx.x / WARP * MMA_ROWS + OWN * lane_group(); }

// A token's place in its sequence. Direction d starts at a token with the mark 1 << d.
enum Mark : u32 { FIRST = 1, LAST = 2 };

// Lays out what the blocks will read, with a thread for each element:
//   fragments [D, FRAGMENTS, THREADS]: the weights, rounded, as each thread wants them
//   marks [N]     bounds [tracks + 1]: the first token of each track
template <class Format>
DEVICE void prepare(In<float> recurrent, In<u32> offsets, Out<uint4> fragments, Out<u32> marks,
                    Out<u32> bounds, u32 sequences, u32 tracks, u32 hidden, u32 directions,
                    bool backward) {
  for (u32 job : block_jobs(directions * FRAGMENTS<Format>)) {
    const u32 direction = job / FRAGMENTS<Format>, fragment = job % FRAGMENTS<Format>;
    const auto pack = [&](u32 own, u32 word) {
      const u32 other = word * Format::PACKED, gate = fragment % GATES;
      if (own >= hidden || other >= hidden) return 0u;
      const auto weight = [&](u32 to) {
        return weight_between(recurrent, hidden, direction, own, to, gate, backward);
      };
      return Format::pack(weight(other), weight(other + Format::PACKED - 1));
    };
    // The words t and t + 4 of a product are neighbours too.
    const u32 unit = first_unit(), word = fragment / GATES * MMA_WORDS + 2 * lane_in_group();
    fragments[job * THREADS + threadIdx.x] = {pack(unit, word), pack(unit + 1, word),
                                              pack(unit, word + 1), pack(unit + 1, word + 1)};
  }

  const u32 tokens = offsets[sequences];
  for (u32 token : thread_items(tokens)) {
    const u32* sequence = offsets + segment_of(offsets, sequences, token);
    marks[token] = (token == sequence[0] ? FIRST : 0u) | (token + 1 == sequence[1] ? LAST : 0u);
  }

  // While they suffice, each sequence has a track to itself, which gives the lowest latency.
  for (u32 track : thread_items(tracks + 1)) {
    const u32 even_share = static_cast<u64>(tokens) * track / tracks;
    bounds[track] = offsets[sequences <= tracks ? min(track, sequences)
                                                : first_from(offsets, 0, sequences, even_share)];
  }
}

// A thread's two tracks.
struct Tracks {
  u32 direction, directions, steps;
  u32 first[OWN], length[OWN], stride;

  DEVICE Tracks(const u32* bounds, u32 directions, bool backward)
      : direction(blockIdx.x % directions), directions(directions) {
    const bool rising = (direction == 0) != backward;
    const u32* own = bounds + blockIdx.x / directions * TRACKS + OWN * lane_in_group();
    stride = rising ? 1u : -1u;
#pragma unroll
    for (u32 s = 0; s < OWN; ++s) {
      first[s] = rising ? own[s] : own[s + 1] - 1;
      length[s] = own[s + 1] - own[s];
    }
    // Any four neighbouring lanes have all eight tracks, so the whole block agrees on this.
    steps = max(length[0], length[1]);
    for (u32 gap = 1; gap < 4; gap *= 2) steps = max(steps, __shfl_xor_sync(ALL_LANES, steps, gap));
  }

  DEVICE u32 token(u32 s, u32 step) const { return first[s] + step * stride; }

  // The index over the axes [N, D].
  DEVICE u32 row(u32 s, u32 step) const { return token(s, step) * directions + direction; }

  DEVICE bool starts_sequence(u32 mark) const { return mark >> direction & 1; }
  DEVICE bool ends_sequence(u32 mark) const { return mark >> (1 - direction) & 1; }
};

// The right operand: for each track, `VECTORS` vectors of all the units. The spare words put the
// tracks that half a warp reads on different banks.
template <class Format, u32 VECTORS> struct alignas(8) Exchange {
  u32 words[TRACKS][VECTORS * WORDS<Format> + MMA_WORDS];

  DEVICE void put(u32 s, u32 vector, Pair values) {
    u32* at = &words[OWN * lane_in_group() + s][vector * WORDS<Format> + first_unit() / Format::PACKED];
    at[0] = Format::pack(values.at[0], values.at[1]);
    if (Format::PACKED == 1) at[1] = Format::pack(values.at[1], 0.0f);
  }

  DEVICE uint2 fragment(u32 gate, u32 depth) const {
    const u32 word = gate % VECTORS * WORDS<Format> + depth * MMA_WORDS + 2 * lane_in_group();
    return *reinterpret_cast<const uint2*>(&words[lane_group()][word]);
  }
};

// A thread's sums: by gate, and then by unit and track.
struct Sums {
  float at[GATES][OWN * OWN];

  DEVICE float of(u32 gate, u32 unit, u32 s) const { return at[gate][OWN * unit + s]; }
};

// A thread's share of the weights. No other thread reads it, so it needs no barrier.
template <class Format> struct Weights {
  uint4 held[HELD];
  const uint4* rest;

  DEVICE Weights(const uint4* fragments, u32 direction, bool rest_in_shared) {
    fragments += direction * FRAGMENTS<Format> * THREADS + threadIdx.x;
#pragma unroll
    for (u32 i = 0; i < HELD; ++i) held[i] = fragments[i * THREADS];
    rest = fragments + HELD * THREADS;
    if constexpr (FRAGMENTS<Format> > HELD) {
      if (!rest_in_shared) return;
      uint4* copy = dynamic_shared() + threadIdx.x;
#pragma unroll 8
      for (u32 i = 0; i < FRAGMENTS<Format> - HELD; ++i) copy[i * THREADS] = rest[i * THREADS];
      rest = copy;
    }
  }

  // The gates are four independent chains of products, which hides the latency of each.
  template <class Operand> DEVICE void multiply(const Operand& operand, Sums& sums) const {
#pragma unroll
    for (u32 i = 0; i < HELD; ++i) {
      Format::multiply_add(sums.at[i % GATES], held[i], operand.fragment(i % GATES, i / GATES));
    }
#pragma unroll 2
    for (u32 depth = HELD / GATES; depth < FRAGMENTS<Format> / GATES; ++depth) {
#pragma unroll
      for (u32 gate = 0; gate < GATES; ++gate) {
        const uint4 weights = rest[(depth * GATES + gate - HELD) * THREADS];
        Format::multiply_add(sums.at[gate], weights, operand.fragment(gate, depth));
      }
    }
  }
};

// Steps take turns with the two exchanges, so a warp may write one while another reads the other.
template <class Format>
DEVICE void forward(Exchange<Format, 1> (&states)[2], In<float> inputs, In<u32> ids,
                    In<uint4> fragments, In<u32> marks, In<u32> bounds, Out<float> out,
                    Out<float> saved, u32 input_rows, u32 hidden, u32 directions,
                    bool rest_in_shared) {
  const Tracks tracks(bounds, directions, false);
  if (tracks.steps == 0) return;
  const u32 unit = first_unit();
  const auto is_live = [&](u32 s, u32 step) { return unit < hidden && step < tracks.length[s]; };

  // Inputs are fetched one step ahead, and their ids two. What is not live computes zeros.
  Pair x[OWN][GATES];
  const auto id_at = [&](u32 s, u32 step) { return is_live(s, step) ? ids[tracks.token(s, step)] : NONE; };
  u32 mark[OWN], next_id[OWN] = {id_at(0, 0), id_at(1, 0)};
  const auto fetch = [&](u32 s, u32 step) {
    const u32 id = next_id[s], at = (id * directions + tracks.direction) * GATES * hidden + unit;
#pragma unroll
    for (u32 gate = 0; gate < GATES; ++gate) {
      x[s][gate] = id < input_rows ? Pair::load(inputs + (at + gate * hidden)) : Pair{};
    }
    mark[s] = is_live(s, step) ? marks[tracks.token(s, step)] : FIRST | LAST;
    next_id[s] = id_at(s, step + 1);
  };
  const Weights<Format> weights(fragments, tracks.direction, rest_in_shared);
#pragma unroll
  for (u32 s = 0; s < OWN; ++s) fetch(s, 0);

  Pair c[OWN] = {};
  for (u32 step = 0; step < tracks.steps; ++step) {
    Sums sums = {};
    if (step > 0) weights.multiply(states[step % 2], sums);
#pragma unroll
    for (u32 s = 0; s < OWN; ++s) {
      const bool is_fresh = tracks.starts_sequence(mark[s]);
      float z[OWN][GATES];
#pragma unroll
      for (u32 i = 0; i < OWN * GATES; ++i) {
        const u32 u = i % OWN, gate = i / OWN;
        z[u][gate] = x[s][gate].at[u] + (is_fresh ? 0.0f : sums.of(gate, u, s));
      }
      fetch(s, step + 1);

      if (is_fresh) c[s] = {};
      const Cell cells[OWN] = {Cell::after(z[0], c[s].at[0]), Cell::after(z[1], c[s].at[1])};
      const Pair h{{cells[0].state(), cells[1].state()}};
      c[s] = {{cells[0].at[CELL], cells[1].at[CELL]}};
      states[(step + 1) % 2].put(s, 0, h);

      if (!is_live(s, step)) continue;
      const u32 row = tracks.row(s, step);
      h.store(out + (row * hidden + unit));
      if (!saved) continue;
#pragma unroll
      for (u32 part = 0; part < SAVED; ++part) {
        Pair{{cells[0].at[part], cells[1].at[part]}}.store(saved + ((row * SAVED + part) * hidden + unit));
      }
    }
    __syncthreads();
  }
}

// What a step backwards reads, for one track.
struct Recalled {
  Pair saved[SAVED], d_out, c_before, h_before;
  u32 mark = FIRST | LAST;

  DEVICE Cell cell(u32 u) const {
    return {{saved[INPUT].at[u], saved[FORGET].at[u], saved[CANDIDATE].at[u], saved[OUTPUT].at[u],
             saved[CELL].at[u]}};
  }
};

// Backpropagation through time: d_hᵀ[H, 8] = W · d_zᵀ[4H, 8], along each track the other way.
template <class Format>
DEVICE void backward(Exchange<Format, GATES> (&d_zs)[2], In<uint4> fragments, In<u32> marks,
                     In<u32> bounds, In<float> out, In<float> saved, In<float> d_out,
                     Out<float> d_gates, Out<float> previous, u32 hidden, u32 directions,
                     bool rest_in_shared) {
  const Tracks tracks(bounds, directions, true);
  if (tracks.steps == 0) return;
  const u32 unit = first_unit();
  const auto is_live = [&](u32 s, u32 step) { return unit < hidden && step < tracks.length[s]; };

  // The token before may be of another sequence. Waiting for the mark to say so would cost a round trip.
  const auto recall = [&](u32 s, u32 step) {
    Recalled it{};
    if (is_live(s, step)) {
      const u32 row = tracks.row(s, step);
#pragma unroll
      for (u32 part = 0; part < SAVED; ++part) {
        it.saved[part] = Pair::load(saved + ((row * SAVED + part) * hidden + unit));
      }
      it.d_out = Pair::load(d_out + (row * hidden + unit));
      it.mark = marks[tracks.token(s, step)];
    }
    if (is_live(s, step + 1)) {
      const u32 before = tracks.row(s, step + 1);
      it.c_before = Pair::load(saved + ((before * SAVED + CELL) * hidden + unit));
      it.h_before = Pair::load(out + (before * hidden + unit));
    }
    return it;
  };
  Recalled recalled[OWN] = {recall(0, 0), recall(1, 0)};
  const Weights<Format> weights(fragments, tracks.direction, rest_in_shared);

  float d_c[OWN][OWN] = {};
  for (u32 step = 0; step < tracks.steps; ++step) {
    Sums sums = {};
    if (step > 0) weights.multiply(d_zs[step % 2], sums);
#pragma unroll
    for (u32 s = 0; s < OWN; ++s) {
      Recalled& now = recalled[s];
      if (tracks.starts_sequence(now.mark)) now.c_before = now.h_before = {};
      float d_z[OWN][GATES];
#pragma unroll
      for (u32 u = 0; u < OWN; ++u) {
        float d_h = (sums.of(0, u, s) + sums.of(1, u, s)) + (sums.of(2, u, s) + sums.of(3, u, s));
        if (tracks.ends_sequence(now.mark)) d_h = d_c[s][u] = 0.0f;
        now.cell(u).differentiate(now.c_before.at[u], d_h + now.d_out.at[u], d_c[s][u], d_z[u]);
      }
      const u32 row = tracks.row(s, step);
      if (previous && is_live(s, step)) now.h_before.store(previous + (row * hidden + unit));
      now = recall(s, step + 1);
#pragma unroll
      for (u32 gate = 0; gate < GATES; ++gate) {
        const Pair d{{d_z[0][gate], d_z[1][gate]}};
        d_zs[(step + 1) % 2].put(s, gate, d);
        if (is_live(s, step)) d.store(d_gates + ((row * GATES + gate) * hidden + unit));
      }
    }
    __syncthreads();
  }
}

// A block takes all of a multiprocessor's registers. The grid is D blocks for every 8 tracks.
#define RESIDENT_KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 1)

#define FORWARD(suffix, Format)                                                                    \
  KERNEL(THREADS) lstm_prepare_##suffix(In<float> recurrent, In<u32> offsets,                      \
                                        Out<uint4> fragments, Out<u32> marks, Out<u32> bounds,     \
                                        Count sequences, u32 tracks, u32 hidden, u32 directions,   \
                                        u32 backward) {                                            \
    prepare<Format>(recurrent, offsets, fragments, marks, bounds, *sequences, tracks, hidden,      \
                    directions, backward);                                                         \
  }                                                                                                \
  RESIDENT_KERNEL lstm_##suffix(In<float> inputs, In<u32> ids, In<uint4> fragments, In<u32> marks, \
                                In<u32> bounds, Out<float> out, Out<float> saved,                  \
                                Count input_rows, u32 hidden, u32 directions,                      \
                                u32 rest_in_shared) {                                              \
    __shared__ Exchange<Format, 1> states[2];                                                      \
    forward(states, inputs, ids, fragments, marks, bounds, out, saved, *input_rows, hidden,        \
            directions, rest_in_shared);                                                           \
  }

#define BACKWARD(suffix, Format)                                                                   \
  RESIDENT_KERNEL lstm_grad_##suffix(In<uint4> fragments, In<u32> marks, In<u32> bounds,           \
                                     In<float> out, In<float> saved, In<float> d_out,              \
                                     Out<float> d_gates, Out<float> previous, u32 hidden,          \
                                     u32 directions, u32 rest_in_shared) {                         \
    __shared__ Exchange<Format, GATES> d_zs[2];                                                    \
    backward(d_zs, fragments, marks, bounds, out, saved, d_out, d_gates, previous, hidden,         \
             directions, rest_in_shared);                                                          \
  }

FORWARD(f32, F32)
FORWARD(tf32, Tf32)
FORWARD(f16, F16)
FORWARD(bf16, Bf16)
// A gradient is never rounded to f16, which lacks the range.
BACKWARD(f32, F32)
BACKWARD(tf32, Tf32)
BACKWARD(bf16, Bf16)
