// How a matrix product, out[M, N] = a · b + bias, is shared among blocks, with or without tensor cores.
//
// A block computes a 64 × 64 tile. A weight's gradient has few tiles and a long K, which would leave
// most of the card idle. So K is cut into up to `slices` slices. With more than one, `out` is a
// workspace [slices, M, N], and `sum_slices` adds the `used` ones in a fixed order, where atomics
// would add them in any.
#pragma once

#include "common.cuh"

constexpr u32 TILE = 64;
constexpr u32 MIN_SLICE = 256;
// Slices start at a multiple of this, which keeps their loads aligned.
constexpr u32 SLICE_UNIT = 16;

// How the live K is shared out. A short one uses fewer slices, and never none.
struct Slicing {
  u32 length, count;

  DEVICE Slicing(u32 k, u32 slices, u32* used)
      : length(max(MIN_SLICE, ceil_div(ceil_div(k, slices), SLICE_UNIT) * SLICE_UNIT)),
        count(max(1u, ceil_div(k, length))) {
    if (used && blockIdx.x == 0 && threadIdx.x == 0) *used = count;
  }
};

// Four values, `stride` apart, with zeros for all but the first `present`.
DEVICE float4 load_quad(const float* at, u32 stride, u32 present) {
  if (stride == 1 && present >= 4 && reinterpret_cast<u64>(at) % sizeof(float4) == 0) {
    return *reinterpret_cast<const float4*>(at);
  }
  return {at[0], present > 1 ? at[stride] : 0.0f, present > 2 ? at[2 * stride] : 0.0f,
          present > 3 ? at[3 * stride] : 0.0f};
}

// A tile's rows of `a`, or its columns of `b`.
struct Operand {
  const float* values;
  u32 stride;
  // The first of them, and how many the whole operand has.
  u32 first, extent;
};

// One slice of one tile.
struct Job {
  Operand a, b;
  u32 k_begin, k_end;
  // The row of `out` where this slice's result, or this group's, begins.
  u32 first_row;
};

// `a` is [rows, groups · width] as it lies in memory. Only aᵀ · b has several groups: each
// multiplies its own columns of `a` and of `b`, and their results are stacked.
template <bool TRANSPOSE_A, bool TRANSPOSE_B, class Compute>
DEVICE void for_each_job(const float* a, const float* b, u32* used, u32 rows, u32 width, u32 n,
                         u32 groups, u32 slices, Compute compute) {
  const u32 m = TRANSPOSE_A ? width : rows, k = TRANSPOSE_A ? rows : width;
  const Slicing slicing(k, slices, used);
  const u32 across = ceil_div(n, TILE), tiles = ceil_div(m, TILE) * across;
  for (u32 job : block_jobs(tiles * groups * slicing.count)) {
    const u32 tile = job % tiles, layer = job / tiles;
    const u32 group = layer % groups, k_begin = layer / groups * slicing.length;
    compute(Job{{a + group * width, groups * width, tile / across * TILE, m},
                {b + group * n, TRANSPOSE_B ? k : groups * n, tile % across * TILE, n},
                k_begin, min(k, k_begin + slicing.length), layer * m});
  }
}

// Writes a thread's sums from column `col` of a row of `n`, as one vector where that is aligned.
template <u32 N>
DEVICE void finish(Vector<N> sums, const float* bias, float* row, u32 col, u32 n, bool accumulate) {
  if (col >= n) return;
  if (n % N == 0) {
    if (bias) sums.add(Vector<N>::load(bias + col));
    return sums.store(row + col, accumulate);
  }
#pragma unroll
  for (u32 i = 0; i < N; ++i) {
    if (col + i < n) store(&row[col + i], bias ? sums.at[i] + bias[col + i] : sums.at[i], accumulate);
  }
}

// `Tiler` is a template over whether K is contiguous in `a` and in `b`. It holds a block's shared
// memory, and `compute` does one job.
#define PRODUCT(name, TRANSPOSE_A, TRANSPOSE_B, Tiler)                                           \
  KERNEL(THREADS) name(In<float> a, In<float> b, In<float> bias, Out<float> out, Out<u32> used,  \
                       Count rows, u32 width, u32 n, u32 groups, u32 slices, u32 accumulate) {   \
    __shared__ Tiler<!TRANSPOSE_A, TRANSPOSE_B> tiler;                                           \
    for_each_job<TRANSPOSE_A, TRANSPOSE_B>(                                                      \
        a, b, used, *rows, width, n, groups, slices,                                             \
        [&](const Job& job) { tiler.compute(job, bias, out, accumulate); });                     \
  }
