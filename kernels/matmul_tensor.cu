// Matrix products on tensor cores. `matmul.cuh` shares out the tiles.
//
// Tensors are f32 in global memory, and are rounded once, on their way to shared memory. K goes by
// in panels of 32 words, and the next is in flight while one is multiplied. Each of the 2 × 4 warps
// keeps 32 × 16 sums in registers.
//
// A panel keeps its operand's layout, so loads coalesce and nothing is transposed. For the same
// reason a word of two values pairs k with k + 32, not with its neighbour.
#include "matmul.cuh"
#include "tensor_core.cuh"

constexpr u32 PANEL_WORDS = 32;
// The quads of a panel that each thread brings.
constexpr u32 PASSES = TILE * PANEL_WORDS / 4 / THREADS;
// A warp's products, down and across.
constexpr u32 BLOCKS = 2;
constexpr u32 WARPS_ACROSS = TILE / (BLOCKS * MMA_COLS);
static_assert(WARPS / WARPS_ACROSS * BLOCKS * MMA_ROWS == TILE, "the warps cover a tile");

template <class Format, bool K_CONTIGUOUS> struct alignas(16) Panel {
  static constexpr u32 LINES = K_CONTIGUOUS ? TILE : PANEL_WORDS;
  static constexpr u32 LENGTH = K_CONTIGUOUS ? PANEL_WORDS : TILE;
  // The spare words give each lane of a fragment its own bank: 4g + t, or 8t + g.
  u32 words[LINES][LENGTH + (K_CONTIGUOUS ? 4 : 8)];

  struct Fetched {
    float4 quads[PASSES][Format::PACKED];
  };

  DEVICE static u32 line(u32 pass) { return (pass * THREADS + threadIdx.x) / (LENGTH / 4); }
  DEVICE static u32 along() { return threadIdx.x % (LENGTH / 4) * 4; }

  // Zeros past the operand's edges.
  DEVICE static Fetched fetch(const Operand& from, u32 k_panel, u32 k_end) {
    Fetched fetched{};
#pragma unroll
    for (u32 i = 0; i < PASSES * Format::PACKED; ++i) {
      const u32 pass = i / Format::PACKED, half = i % Format::PACKED;
      const u32 k = k_panel + half * PANEL_WORDS + (K_CONTIGUOUS ? along() : line(pass));
      const u32 outer = from.first + (K_CONTIGUOUS ? line(pass) : along());
      if (k >= k_end || outer >= from.extent) continue;
      fetched.quads[pass][half] =
          K_CONTIGUOUS ? load_quad(from.values + (outer * from.stride + k), 1, k_end - k)
                       : load_quad(from.values + (k * from.stride + outer), 1, from.extent - outer);
    }
    return fetched;
  }

  DEVICE void put(const Fetched& fetched) {
#pragma unroll
    for (u32 pass = 0; pass < PASSES; ++pass) {
      const float4 low = fetched.quads[pass][0], high = fetched.quads[pass][Format::PACKED - 1];
      *reinterpret_cast<uint4*>(&words[line(pass)][along()]) = {
          Format::pack(low.x, high.x), Format::pack(low.y, high.y), Format::pack(low.z, high.z),
          Format::pack(low.w, high.w)};
    }
  }

  DEVICE u32 at(u32 outer, u32 word) const { return K_CONTIGUOUS ? words[outer][word] : words[word][outer]; }
};

template <class Format, bool A_K_CONTIGUOUS, bool B_K_CONTIGUOUS> struct TensorTiler {
  Panel<Format, A_K_CONTIGUOUS> a;
  Panel<Format, B_K_CONTIGUOUS> b;

  using Sums = float[BLOCKS][BLOCKS][4];

  // The first of this warp's rows and columns in the tile.
  DEVICE static u32 top() { return threadIdx.x / WARP / WARPS_ACROSS * BLOCKS * MMA_ROWS; }
  DEVICE static u32 left() { return threadIdx.x / WARP % WARPS_ACROSS * BLOCKS * MMA_COLS; }

  DEVICE void multiply(Sums& sums) const {
#pragma unroll
    for (u32 depth = 0; depth < PANEL_WORDS; depth += MMA_WORDS) {
      const u32 near = depth + lane_in_group(), far = near + 4;
#pragma unroll
      for (u32 i = 0; i < BLOCKS; ++i) {
        const u32 row = top() + i * MMA_ROWS + lane_group();
        const uint4 rows{a.at(row, near), a.at(row + 8, near), a.at(row, far), a.at(row + 8, far)};
#pragma unroll
        for (u32 j = 0; j < BLOCKS; ++j) {
          const u32 col = left() + j * MMA_COLS + lane_group();
          Format::multiply_add(sums[i][j], rows, {b.at(col, near), b.at(col, far)});
        }
      }
    }
  }

  DEVICE void compute(const Job& job, const float* bias, float* out, bool accumulate) {
    const u32 m = job.a.extent, n = job.b.extent;
    // A batch of 10 fills a sixth of a tile: whole warps skip the arithmetic.
    const bool is_needed = job.a.first + top() < m && job.b.first + left() < n;
    Sums sums = {};
    for (u32 k_panel = job.k_begin;; k_panel += PANEL_WORDS * Format::PACKED) {
      const auto next_a = a.fetch(job.a, k_panel, job.k_end);
      const auto next_b = b.fetch(job.b, k_panel, job.k_end);
      if (k_panel > job.k_begin && is_needed) multiply(sums);
      __syncthreads();
      if (k_panel >= job.k_end) break;
      a.put(next_a);
      b.put(next_b);
      __syncthreads();
    }

#pragma unroll
    for (u32 pair = 0; pair < 2 * BLOCKS * BLOCKS; ++pair) {
      const u32 i = pair / (2 * BLOCKS), j = pair % BLOCKS, lower = pair / BLOCKS % 2;
      const u32 row = job.a.first + top() + i * MMA_ROWS + 8 * lower + lane_group();
      const u32 col = job.b.first + left() + j * MMA_COLS + 2 * lane_in_group();
      const Vector<2> values{{sums[i][j][2 * lower], sums[i][j][2 * lower + 1]}};
      if (row < m) finish(values, bias, out + (job.first_row + row) * n, col, n, accumulate);
    }
  }
};

template <bool A, bool B> using Tf32Tiler = TensorTiler<Tf32, A, B>;
template <bool A, bool B> using F16Tiler = TensorTiler<F16, A, B>;
template <bool A, bool B> using Bf16Tiler = TensorTiler<Bf16, A, B>;

PRODUCT(matmul_tf32, false, false, Tf32Tiler)
PRODUCT(matmul_transpose_a_tf32, true, false, Tf32Tiler)
PRODUCT(matmul_transpose_b_tf32, false, true, Tf32Tiler)
PRODUCT(matmul_bf16, false, false, Bf16Tiler)
PRODUCT(matmul_transpose_a_bf16, true, false, Bf16Tiler)
PRODUCT(matmul_transpose_b_bf16, false, true, Bf16Tiler)
// aᵀ · b is always a gradient, and so never in f16.
PRODUCT(matmul_f16, false, false, F16Tiler)
PRODUCT(matmul_transpose_b_f16, false, true, F16Tiler)
