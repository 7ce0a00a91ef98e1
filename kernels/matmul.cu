// Matrix products in f32, and sums of rows. `matmul.cuh` shares out the tiles.
//
// Each of a block's 16 × 16 threads keeps 4 × 4 sums in registers. K goes by in panels of 16: two
// 16-byte reads of shared memory feed 16 FMAs, and the next panel is on its way from global memory
// meanwhile.
#include "matmul.cuh"

constexpr u32 QUADS = TILE / 4;
constexpr u32 DEPTH = 16;
static_assert(QUADS * QUADS == THREADS && QUADS * DEPTH == THREADS, "a quad for each thread");

// DEPTH steps of K, for a tile's 64 rows of `a` or columns of `b`. Each thread brings a quad.
// Neighbouring threads go along whichever axis is contiguous in memory, so that loads coalesce in
// either layout. The spare quad spreads a column over all the banks.
template <bool K_CONTIGUOUS> struct Panel {
  float4 quads[DEPTH][QUADS + 1];

  DEVICE static u32 depth() { return K_CONTIGUOUS ? threadIdx.x % DEPTH : threadIdx.x / QUADS; }
  DEVICE static u32 quad() { return K_CONTIGUOUS ? threadIdx.x / DEPTH : threadIdx.x % QUADS; }

  DEVICE static float4 fetch(const Operand& from, u32 k_panel, u32 k_end) {
    const u32 k = k_panel + depth(), outer = from.first + 4 * quad(), left = from.extent - outer;
    if (k >= k_end || outer >= from.extent) return {0.0f, 0.0f, 0.0f, 0.0f};
    return K_CONTIGUOUS ? load_quad(from.values + (outer * from.stride + k), from.stride, left)
                        : load_quad(from.values + (k * from.stride + outer), 1, left);
  }

  DEVICE void put(float4 fetched) { quads[depth()][quad()] = fetched; }
};

template <bool A_K_CONTIGUOUS, bool B_K_CONTIGUOUS> struct Tiler {
  Panel<A_K_CONTIGUOUS> a;
  Panel<B_K_CONTIGUOUS> b;

  DEVICE void compute(const Job& job, const float* bias, float* out, bool accumulate) {
    const u32 m = job.a.extent, n = job.b.extent;
    const u32 row_quad = threadIdx.x / QUADS, col_quad = threadIdx.x % QUADS;
    const u32 row = job.a.first + 4 * row_quad, col = job.b.first + 4 * col_quad;

    Vector<4> sums[4] = {};
    float4 next_a = a.fetch(job.a, job.k_begin, job.k_end);
    float4 next_b = b.fetch(job.b, job.k_begin, job.k_end);
    for (u32 k_panel = job.k_begin; k_panel < job.k_end; k_panel += DEPTH) {
      a.put(next_a);
      b.put(next_b);
      __syncthreads();
      next_a = a.fetch(job.a, k_panel + DEPTH, job.k_end);
      next_b = b.fetch(job.b, k_panel + DEPTH, job.k_end);
      // A batch of 10 fills a sixth of a tile: whole warps skip the arithmetic.
      if (row < m && col < n) {
#pragma unroll
        for (u32 step = 0; step < DEPTH; ++step) {
          const float4 x = a.quads[step][row_quad], y = b.quads[step][col_quad];
          const float rows[4] = {x.x, x.y, x.z, x.w};
#pragma unroll
          for (u32 i = 0; i < 4; ++i) sums[i].add({{y.x, y.y, y.z, y.w}}, rows[i]);
        }
      }
      __syncthreads();
    }

#pragma unroll
    for (u32 i = 0; i < 4; ++i) {
      if (row + i < m) finish(sums[i], bias, out + (job.first_row + row + i) * n, col, n, accumulate);
    }
  }
};

PRODUCT(matmul, false, false, Tiler)
PRODUCT(matmul_transpose_a, true, false, Tiler)
PRODUCT(matmul_transpose_b, false, true, Tiler)

// out[rows, n] = bias, for cuBLAS to add a product to. A thread for each vector.
KERNEL(THREADS) spread_bias(In<float> bias, Out<float> out, Count rows, u32 n) {
  by_vectors(n, [&](auto zero) {
    for (u32 i : thread_items(*rows * n / zero.SIZE)) {
      zero.load(bias + i * zero.SIZE % n).store(out + i * zero.SIZE);
    }
  });
}

// out[1, n] = the sum of the rows of a[rows, n], sliced like a product.
//
// A block takes 32 columns of one slice. Each warp reads every eighth row, 128 bytes at a time.
KERNEL(THREADS) sum_rows(In<float> a, Out<float> out, Out<u32> used, Count rows, u32 n, u32 slices,
                         u32 accumulate) {
  __shared__ float parts[WARPS][WARP];
  const Slicing slicing(*rows, slices, used);
  const u32 across = ceil_div(n, WARP), warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
  for (u32 job : block_jobs(across * slicing.count)) {
    const u32 slice = job / across, col = job % across * WARP + lane;
    const u32 begin = slice * slicing.length, end = col < n ? min(*rows, begin + slicing.length) : 0;
    float sum = 0.0f;
#pragma unroll 4
    for (u32 row = begin + warp; row < end; row += WARPS) sum += a[row * n + col];
    parts[warp][lane] = sum;
    __syncthreads();
    if (warp == 0 && col < n) {
      for (u32 other = 1; other < WARPS; ++other) sum += parts[other][lane];
      store(&out[slice * n + col], sum, accumulate);
    }
    __syncthreads();
  }
}

// out[rows, n] = bias + the sum of a[used, rows, n]. A thread for each element of `out`.
KERNEL(THREADS) sum_slices(In<float> a, In<float> bias, Out<float> out, In<u32> used, Count rows,
                           u32 n, u32 accumulate) {
  const u32 size = *rows * n, slices = *used;
  for (u32 i : thread_items(size)) {
    float sum = bias ? bias[i % n] : 0.0f;
#pragma unroll 4
    for (u32 slice = 0; slice < slices; ++slice) sum += a[slice * size + i];
    store(&out[i], sum, accumulate);
  }
}
