// The formats that tensor cores multiply in. Sums are always f32.
//
// A 32-bit word holds `PACKED` values along K. Counted in words, every format multiplies the same
// shapes, sums[16, 8] += a[16, 8] · b[8, 8], and with g = lane / 4 and t = lane % 4 a lane holds
//
//   a     (g, t)   (g + 8, t)   (g, t + 4)   (g + 8, t + 4)
//   b     (t, g)   (t + 4, g)
//   sums  (g, 2t)  (g, 2t + 1)  (g + 8, 2t)  (g + 8, 2t + 1)
//
// A sum does not care about the order of K, so a kernel may deal K out to the words in whichever
// way loads best, if it does the same for `a` and `b`.
#pragma once

#include <intrinsics.cuh>

constexpr u32 MMA_ROWS = 16;
constexpr u32 MMA_COLS = 8;
constexpr u32 MMA_WORDS = 8;

// g and t.
DEVICE u32 lane_group() { return threadIdx.x % WARP / 4; }
DEVICE u32 lane_in_group() { return threadIdx.x % 4; }

struct Tf32 {
  static constexpr u32 PACKED = 1;
  DEVICE static u32 pack(float value, float) { return round_to_tf32(value); }
  DEVICE static void multiply_add(float (&sums)[4], uint4 a, uint2 b) { mma_tf32(sums, a, b); }
};

struct F16 {
  static constexpr u32 PACKED = 2;
  DEVICE static u32 pack(float low, float high) { return round_to_f16_pair(low, high); }
  DEVICE static void multiply_add(float (&sums)[4], uint4 a, uint2 b) { mma_f16(sums, a, b); }
};

struct Bf16 {
  static constexpr u32 PACKED = 2;
  DEVICE static u32 pack(float low, float high) { return round_to_bf16_pair(low, high); }
  DEVICE static void multiply_add(float (&sums)[4], uint4 a, uint2 b) { mma_bf16(sums, a, b); }
};

// Unrounded operands, each split into a tf32 head and the tail that is left. Three products keep
// all but tail × tail, so a term is good to about 20 bits.
struct F32 {
  static constexpr u32 PACKED = 1;
  DEVICE static u32 pack(float value, float) { return __float_as_uint(value); }

  DEVICE static void multiply_add(float (&sums)[4], uint4 a, uint2 b) {
    const uint4 a_head{head(a.x), head(a.y), head(a.z), head(a.w)};
    const uint2 b_head{head(b.x), head(b.y)};
    const uint4 a_tail{tail(a.x, a_head.x), tail(a.y, a_head.y), tail(a.z, a_head.z), tail(a.w, a_head.w)};
    mma_tf32(sums, a_tail, b_head);
    mma_tf32(sums, a_head, {tail(b.x, b_head.x), tail(b.y, b_head.y)});
    mma_tf32(sums, a_head, b_head);
  }

 private:
  DEVICE static u32 head(u32 whole) { return truncate_to_tf32(whole); }

  DEVICE static u32 tail(u32 whole, u32 head) {
    return __float_as_uint(__uint_as_float(whole) - __uint_as_float(head));
  }
};
