// The two ops of a search: merging the items that share a key, and keeping the best k.
//
//   scores, keys, owners, slots, out [rows]    offsets [segments + 1]
//
// Items are ordered by score and then by position. No two tie, so whichever order threads arrive
// in, the same item wins.
#include "common.cuh"

struct alignas(8) Item {
  float score;
  u32 position;

  DEVICE bool beats(const Item& other) const {
    return score > other.score || (score == other.score && position < other.position);
  }
};

// False for NaN too.
DEVICE bool is_ranked(float score) { return score > EXCLUDED_BELOW; }

// Merging takes a thread for each item in each of its launches, whatever the segments' sizes.
//
// `winners` is an open-addressed hash table, in which each segment has two slots for each of its
// items. A slot holds the best item so far of one key, so the key itself needs no room.
// `sums[winner]` is Σ exp(score − best) over the others, in 32.32 fixed point: integer atomics give
// the same bits in any order. It is null when the best score is all that is wanted.

KERNEL(THREADS) merge_clear(Out<u32> winners, Out<u64> sums, Count rows) {
  for (u32 item : thread_items(*rows)) {
    winners[2 * item] = winners[2 * item + 1] = NONE;
    if (sums) sums[item] = 0;
  }
}

KERNEL(THREADS) merge_insert(In<float> scores, In<u32> keys, In<u32> offsets, In<u32> owners,
                             u32* winners, Out<u32> slots, Count rows, u32 key_count) {
  for (u32 position : thread_items(*rows)) {
    const Item item{scores[position], position};
    const u32 key = keys[position];
    if (!is_ranked(item.score) || key >= key_count) {
      slots[position] = NONE;
      continue;
    }
    const u32 begin = 2 * offsets[owners[position]], end = 2 * offsets[owners[position] + 1];
    u32 slot = begin + mix(key) % (end - begin), expected = NONE;
    while (true) {
      const u32 holder = atomicCAS(&winners[slot], expected, position);
      if (holder == expected) break;
      if (keys[holder] != key) slot = slot + 1 < end ? slot + 1 : begin;
      else if (item.beats({scores[holder], holder})) expected = holder;
      else break;
    }
    slots[position] = slot;
  }
}

KERNEL(THREADS) merge_sum(In<float> scores, In<u32> winners, In<u32> slots, u64* sums, Count rows) {
  for (u32 item : thread_items(*rows)) {
    const u32 winner = slots[item] == NONE ? item : winners[slots[item]];
    if (winner == item) continue;
    const float share = fminf(expf(scores[item] - scores[winner]), 1.0f);
    atomicAdd(&sums[winner], static_cast<u64>(rintf(share * FIXED_ONE)));
  }
}

KERNEL(THREADS) merge_finish(In<float> scores, In<u32> winners, In<u32> slots, In<u64> sums,
                             Out<float> out, Count rows) {
  for (u32 item : thread_items(*rows)) {
    const bool won = slots[item] != NONE && winners[slots[item]] == item;
    const float others = won && sums ? static_cast<float>(sums[item]) / FIXED_ONE : 0.0f;
    out[item] = won ? scores[item] + log1pf(others) : EXCLUDED;
  }
}

// Top-k streams: a block keeps a sorted list in shared memory and reads 256 items at a time. Once
// the list is full few items beat its last, about k · ln(n / k) in all, and a round without one
// costs a single barrier. Those few are merged in by counting, for each item, the ones ahead of it.
constexpr u32 MAX_K = 1024;
constexpr u32 HELD_BY_THREAD = MAX_K / THREADS;

struct Leaders {
  Item best[MAX_K];
  Item fresh[THREADS];
  u32 fresh_count;

  DEVICE u32 fresh_ahead_of(const Item& item, u32 arrivals) const {
    u32 ahead = 0;
    for (u32 i = 0; i < arrivals; ++i) ahead += fresh[i].beats(item);
    return ahead;
  }

  DEVICE u32 best_ahead_of(const Item& item, u32 held) const {
    u32 low = 0, high = held;
    while (low < high) {
      const u32 middle = (low + high) / 2;
      if (best[middle].beats(item)) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  DEVICE void admit(u32 arrivals, u32 held, u32 k) {
    // What this thread moves: its share of the list, and then one of the arrivals.
    Item items[HELD_BY_THREAD + 1] = {};
    u32 ranks[HELD_BY_THREAD + 1];
#pragma unroll
    for (u32 i = 0; i <= HELD_BY_THREAD; ++i) {
      const bool arrived = i == HELD_BY_THREAD;
      const u32 at = arrived ? threadIdx.x : i * THREADS + threadIdx.x;
      ranks[i] = NONE;
      if (at >= (arrived ? arrivals : held)) continue;
      items[i] = arrived ? fresh[at] : best[at];
      ranks[i] = fresh_ahead_of(items[i], arrivals) + (arrived ? best_ahead_of(items[i], held) : at);
    }
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i <= HELD_BY_THREAD; ++i) {
      if (ranks[i] < k) best[ranks[i]] = items[i];
    }
    if (threadIdx.x == 0) fresh_count = 0;
    __syncthreads();
  }

  // Ranks a span's loose items and its chunks' finalists. Returns how many `best` then holds.
  DEVICE u32 rank(const Span& span, const float* scores, const u32* finalists, u32 k) {
    if (threadIdx.x == 0) fresh_count = 0;
    __syncthreads();
    const u32 loose = span.loose(), count = loose + span.chunks * k;
    u32 held = 0;
    for (u32 first = 0; first < count; first += THREADS) {
      const u32 i = first + threadIdx.x;
      const u32 position = i < loose   ? span.loose_item(i)
                           : i < count ? finalists[span.first_chunk * k + i - loose]
                                       : NONE;
      const Item item{position == NONE ? EXCLUDED : scores[position], position};
      const bool enters = is_ranked(item.score) && (held < k || item.beats(best[k - 1]));
      if (enters) fresh[atomicAdd(&fresh_count, 1u)] = item;
      const u32 arrivals = __syncthreads_count(enters);
      if (arrivals == 0) continue;
      admit(arrivals, held, k);
      held = min(k, held + arrivals);
    }
    return held;
  }
};

// finalists[chunks, k]. A block for each chunk that lies within one segment.
KERNEL(THREADS) top_k_chunks(In<float> scores, In<u32> offsets, Out<u32> finalists, Count segments,
                             u32 k, u32 chunk) {
  __shared__ Leaders leaders;
  for (u32 job : block_jobs(offsets[*segments] / chunk)) {
    if (!in_one_segment(offsets, *segments, job * chunk, chunk)) continue;
    const u32 held = leaders.rank(Span::all_loose(job * chunk, (job + 1) * chunk), scores, nullptr, k);
    for (u32 i : block_share(k)) finalists[job * k + i] = i < held ? leaders.best[i].position : NONE;
  }
}

// positions, out [segments, k]. A block for each segment.
KERNEL(THREADS) top_k(In<float> scores, In<u32> offsets, In<u32> finalists, Out<u32> positions,
                      Out<float> out, Count segments, u32 k, u32 chunk) {
  __shared__ Leaders leaders;
  for (u32 segment : block_jobs(*segments)) {
    const Span span(offsets[segment], offsets[segment + 1], chunk);
    const u32 held = leaders.rank(span, scores, finalists, k);
    for (u32 i : block_share(k)) {
      const Item item = i < held ? leaders.best[i] : Item{EXCLUDED, NONE};
      positions[segment * k + i] = item.position;
      out[segment * k + i] = item.score;
    }
  }
}
