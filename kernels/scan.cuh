// Prefix sums over a block of THREADS threads, all of which must make these calls together.
#pragma once

#include "common.cuh"

DEVICE u32 saturating_add(u32 a, u32 b) { return a + b < a ? NONE : a + b; }

struct Scan {
  // The sum over the threads up to and including this one, and over the whole block.
  u32 inclusive, total;
};

DEVICE Scan block_scan(u32 value) {
  __shared__ u32 warp_totals[WARPS];
  const u32 warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
  for (u32 gap = 1; gap < WARP; gap *= 2) {
    const u32 earlier = __shfl_up_sync(ALL_LANES, value, gap);
    if (lane >= gap) value = saturating_add(value, earlier);
  }
  if (lane == WARP - 1) warp_totals[warp] = value;
  __syncthreads();
  Scan scan = {value, 0};
  for (u32 other = 0; other < WARPS; ++other) {
    if (other < warp) scan.inclusive = saturating_add(scan.inclusive, warp_totals[other]);
    scan.total = saturating_add(scan.total, warp_totals[other]);
  }
  __syncthreads();
  return scan;
}

DEVICE u32 block_total(const u32* values, u32 count) {
  u32 part = 0;
  for (u32 i : block_share(count)) part = saturating_add(part, values[i]);
  return block_scan(part).total;
}
