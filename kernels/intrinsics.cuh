// All the inline PTX, for compute capability 8.0 and later. `tests/cuda_emulator/intrinsics.cuh`
// has each of these for the host, lane for lane.
#pragma once

#include "common.cuh"

DEVICE u32 round_to_tf32(float x) {
  u32 word;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(x));
  return word;
}

// The bits of a float that tf32 keeps. Volatile, or the compiler would hoist it out of the LSTM's
// loop and hold every weight twice.
DEVICE u32 truncate_to_tf32(u32 bits) {
  u32 word;
  asm volatile("and.b32 %0, %1, 0xffffe000;" : "=r"(word) : "r"(bits));
  return word;
}

// The instruction takes the upper half first.
DEVICE u32 round_to_f16_pair(float low, float high) {
  u32 word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

DEVICE u32 round_to_bf16_pair(float low, float high) {
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

// sums += a · b, by a whole warp at once. `tensor_core.cuh` says which lane holds what.
#define MMA(name, shape, type)                                                          \
  DEVICE void name(float (&sums)[4], uint4 a, uint2 b) {                                \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "        \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"      \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));         \
  }

MMA(mma_tf32, "m16n8k8", "tf32")
MMA(mma_f16, "m16n8k16", "f16")
MMA(mma_bf16, "m16n8k16", "bf16")

// The shared memory that the launch asked for.
DEVICE uint4* dynamic_shared() {
  extern __shared__ uint4 requested[];
  return requested;
}
