// Takes the place of `kernels/intrinsics.cuh`.
#pragma once

#include "common.cuh"

// To nearest, with ties away from zero.
DEVICE u32 round_to_tf32(float x) { return isnan(x) ? 0x7fffe000 : (__float_as_uint(x) + 0x1000) & 0xffffe000; }

DEVICE u32 truncate_to_tf32(u32 bits) { return bits & 0xffffe000; }

// To nearest, with ties to even.
DEVICE u32 round_to_f16(float x) { return std::bit_cast<unsigned short>(static_cast<_Float16>(x)); }

DEVICE u32 round_to_bf16(float x) {
  const u32 bits = __float_as_uint(x);
  return isnan(x) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

DEVICE u32 round_to_f16_pair(float low, float high) { return round_to_f16(high) << 16 | round_to_f16(low); }
DEVICE u32 round_to_bf16_pair(float low, float high) { return round_to_bf16(high) << 16 | round_to_bf16(low); }

#define MMA(name)                                                                \
  DEVICE void name(float (&sums)[4], uint4 a, uint2 b) {                         \
    emulator::Fragments own{{a.x, a.y, a.z, a.w}, {b.x, b.y}, sums};              \
    emulator::with_whole_warp(emulator::name, &own);                               \
  }

MMA(mma_tf32)
MMA(mma_f16)
MMA(mma_bf16)

DEVICE uint4* dynamic_shared() { return static_cast<uint4*>(emulator::dynamic_shared); }
