// What every kernel file shares. `src/compute/ops` says what each op computes, and
// `src/compute/backend/gpu` chooses the grids.
//
// A grid is fixed when its program is recorded, while the live rows are data of each run. So every
// kernel reads its counts from device memory and strides over the work. No result depends on the
// size of the grid or on the order in which threads run.
#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;

// Tensors start on 256-byte boundaries and hold fewer than 2^31 words. An optional one may be null.
// Memory through which threads talk to each other takes a plain pointer instead.
template <class T> using In = const T* __restrict__;
template <class T> using Out = T* __restrict__;
// A live row count.
using Count = In<u32>;

// Asking for two resident blocks stops the compiler from spilling registers to fit more.
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 2)
#define DEVICE __device__ __forceinline__

constexpr u32 THREADS = 256;
constexpr u32 WARP = 32;
constexpr u32 WARPS = THREADS / WARP;
constexpr u32 ALL_LANES = 0xffffffffu;

constexpr u32 NONE = 0xffffffffu;
constexpr float EXCLUDED = -1e30f;
constexpr float EXCLUDED_BELOW = -1e29f;
constexpr float LOWEST = -3.4e38f;
// One, in 32.32 fixed point.
constexpr float FIXED_ONE = 4294967296.0f;

DEVICE u32 ceil_div(u32 a, u32 b) { return (a + b - 1) / b; }

// Two hardware approximations, which are good to a few units in the last place of 1.
DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }

// Optional ids default to the item's own position.
DEVICE u32 id_at(const u32* ids, u32 item) { return ids ? ids[item] : item; }

DEVICE void store(float* out, float value, bool accumulate) {
  *out = accumulate ? *out + value : value;
}

// Sets a live row count to `needed`. Past its capacity it is 0, and the first such overflow is recorded.
DEVICE void set_row_count(u32 needed, u32 capacity, u32* rows, u32* overflow, u32* overflow_capacity) {
  *rows = needed <= capacity ? needed : 0;
  if (needed > capacity && *overflow == 0) {
    *overflow = needed;
    *overflow_capacity = capacity;
  }
}

// N neighbouring values that move as one aligned load or store.
template <u32 N> struct alignas(4 * N) Vector {
  static constexpr u32 SIZE = N;
  float at[N];

  DEVICE static Vector load(const float* from) { return *reinterpret_cast<const Vector*>(from); }

  DEVICE void store(float* to, bool accumulate = false) const {
    Vector sum = *this;
    if (accumulate) sum.add(load(to));
    *reinterpret_cast<Vector*>(to) = sum;
  }

  DEVICE void add(const Vector& other, float factor = 1.0f) {
    for (u32 i = 0; i < N; ++i) at[i] += factor * other.at[i];
  }
};

// Calls `work` with a zero of the widest vector that rows of `cols` values are aligned for.
template <class Work> DEVICE void by_vectors(u32 cols, Work work) {
  if (cols % 4 == 0) work(Vector<4>{});
  else work(Vector<1>{});
}

// MurmurHash3's 32-bit finaliser.
DEVICE u32 mix(u32 x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

// `at`, `at + step`, ... below `limit`, as a range for a loop.
struct Strided {
  u32 at, limit, step;

  DEVICE Strided begin() const { return *this; }
  DEVICE u32 end() const { return limit; }
  DEVICE u32 operator*() const { return at; }
  DEVICE bool operator!=(u32 end) const { return at < end; }
  DEVICE void operator++() { at += step; }
};

// This thread's share of the grid's `count` items.
DEVICE Strided thread_items(u32 count) {
  return {blockIdx.x * THREADS + threadIdx.x, count, gridDim.x * THREADS};
}

// This block's share of the grid's `count` jobs. The loop is uniform, so it may hold barriers.
DEVICE Strided block_jobs(u32 count) { return {blockIdx.x, count, gridDim.x}; }

// This thread's share of its block's `count` items.
DEVICE Strided block_share(u32 count) { return {threadIdx.x, count, THREADS}; }

// Neighbouring lanes of one warp that work on one job: a power of two, up to the whole warp.
// Narrow rows take small teams, which leaves fewer lanes idle and needs fewer shuffles.
struct Team {
  u32 lanes, lane, mask;

  DEVICE explicit Team(u32 lanes)
      : lanes(lanes),
        lane(threadIdx.x & (lanes - 1)),
        mask(ALL_LANES >> (WARP - lanes) << (threadIdx.x % WARP - lane)) {}

  // This team's share of the grid's `count` jobs.
  DEVICE Strided jobs(u32 count) const {
    return {(blockIdx.x * THREADS + threadIdx.x) / lanes, count, gridDim.x * THREADS / lanes};
  }

  // This lane's share of its team's `count` items.
  DEVICE Strided share(u32 count) const { return {lane, count, lanes}; }

  // Butterflies: every lane ends with the same bits.
  template <class T> DEVICE T sum(T x) const {
    for (u32 gap = lanes / 2; gap > 0; gap /= 2) x += __shfl_xor_sync(mask, x, gap);
    return x;
  }

  DEVICE float maximum(float x) const {
    for (u32 gap = lanes / 2; gap > 0; gap /= 2) x = fmaxf(x, __shfl_xor_sync(mask, x, gap));
    return x;
  }

  // The dot product of two rows of tensors that are `width` wide.
  DEVICE float dot(const float* a, const float* b, u32 width) const {
    float part = 0.0f;
    by_vectors(width, [&](auto zero) {
      for (u32 vector : share(width / zero.SIZE)) {
        const auto x = zero.load(a + vector * zero.SIZE), y = zero.load(b + vector * zero.SIZE);
        for (u32 i = 0; i < zero.SIZE; ++i) part += x.at[i] * y.at[i];
      }
    });
    return sum(part);
  }
};

// The first place of the ascending `values[low..high]` that holds at least `value`, or else `high`.
DEVICE u32 first_from(const u32* values, u32 low, u32 high, u32 value) {
  while (low < high) {
    const u32 middle = (low + high) / 2;
    if (values[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The segment that holds `item`, which must be below `offsets[segments]`.
DEVICE u32 segment_of(const u32* offsets, u32 segments, u32 item) {
  return first_from(offsets, 1, segments, item + 1) - 1;
}

// How ragged work is balanced. All the items are cut into equal chunks, with no regard to segments,
// and a first launch summarises the chunks in parallel. A segment is then the summaries of the
// whole chunks within it, and fewer than two chunks of loose items at its ends:
//
//   begin     head_end                          tail      end
//     | loose  | first_chunk |  ...  |  ...     | loose  |
struct Span {
  u32 begin, head_end, tail, end, first_chunk, chunks;

  DEVICE Span(u32 begin, u32 end, u32 chunk) : begin(begin), end(end) {
    first_chunk = ceil_div(begin, chunk);
    chunks = max(end / chunk, first_chunk) - first_chunk;
    head_end = chunks > 0 ? first_chunk * chunk : end;
    tail = head_end + chunks * chunk;
  }

  // The same items, all of them loose.
  DEVICE static Span all_loose(u32 begin, u32 end) { return Span(begin, end, 1u << 31); }

  DEVICE u32 loose() const { return head_end - begin + end - tail; }

  DEVICE u32 loose_item(u32 index) const {
    const u32 item = begin + index;
    return item < head_end ? item : item - head_end + tail;
  }
};

// Whether the items `first..first + count` lie in one segment, so that their summary will be used.
DEVICE bool in_one_segment(const u32* offsets, u32 segments, u32 first, u32 count) {
  return first + count <= offsets[segments] &&
         first + count <= offsets[segment_of(offsets, segments, first) + 1];
}
