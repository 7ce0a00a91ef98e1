// Products with few rows, where latency is the whole cost: out = Σ a · b + bias, over up to four terms.
//
// A tile kernel would walk along K alone, one round trip to L2 for each panel. Here a block takes
// only 8 × 32 results, and 32 groups of its threads take 4 steps of K each, so 128 steps cost one
// round trip. The terms of a layer are joined along K, and so share one launch. It is always f32.
#include "matmul.cuh"

constexpr u32 ROWS = 8;
constexpr u32 COLS = 32;
constexpr u32 QUADS = COLS / 4;
constexpr u32 GROUPS = THREADS / QUADS;
static_assert(ROWS * COLS == THREADS, "a thread for each result");

// A term that is left out has a width of zero.
struct Term {
  const float *a, *b;
  u32 width;

  DEVICE u32 quads() const { return ceil_div(width, 4); }
};

DEVICE Vector<4> quad_or_zeros(const float* values, u32 at, u32 present) {
  if (present == 0) return {};
  const float4 quad = load_quad(values + at, 1, present);
  return {{quad.x, quad.y, quad.z, quad.w}};
}

// Adds the steps `k..k + 4` of a term to the sums from `row` and `col` on.
template <bool TRANSPOSE_B>
DEVICE void add_steps(Vector<4> (&sums)[ROWS], Term term, u32 k, u32 row, u32 rows, u32 col, u32 n) {
  const u32 steps = term.width - k, cols = n - col;
  Vector<4> a[ROWS], b[4];
#pragma unroll
  for (u32 i = 0; i < 4; ++i) {
    b[i] = TRANSPOSE_B ? quad_or_zeros(term.b, (col + i) * term.width + k, i < cols ? steps : 0)
                       : quad_or_zeros(term.b, (k + i) * n + col, i < steps ? cols : 0);
  }
#pragma unroll
  for (u32 i = 0; i < ROWS; ++i) {
    a[i] = quad_or_zeros(term.a, (row + i) * term.width + k, row + i < rows ? steps : 0);
  }
#pragma unroll
  for (u32 i = 0; i < ROWS * 4 * 4; ++i) {
    const u32 r = i % ROWS, c = i / ROWS % 4, step = i / ROWS / 4;
    sums[r].at[c] += a[r].at[step] * (TRANSPOSE_B ? b[c].at[step] : b[step].at[c]);
  }
}

template <bool TRANSPOSE_B>
DEVICE void multiply(Vector<4> (&parts)[GROUPS][THREADS / 4 + 1], const Term (&terms)[4], In<float> bias,
                     Out<float> out, u32 rows, u32 n, bool accumulate) {
  // Neighbouring threads go along whichever axis of `b` is contiguous.
  const u32 group = TRANSPOSE_B ? threadIdx.x % GROUPS : threadIdx.x / QUADS;
  const u32 quad = TRANSPOSE_B ? threadIdx.x / GROUPS : threadIdx.x % QUADS;
  const u32 across = ceil_div(n, COLS);
  const u32 quads = terms[0].quads() + terms[1].quads() + terms[2].quads() + terms[3].quads();
  for (u32 job : block_jobs(ceil_div(rows, ROWS) * across)) {
    const u32 top = job / across * ROWS, left = job % across * COLS;
    const u32 row = top + threadIdx.x / COLS, col = left + threadIdx.x % COLS;
    const bool is_live = row < rows && col < n;
    const float offset = is_live && bias ? bias[col] : 0.0f;
    const float earlier = is_live && accumulate ? out[row * n + col] : 0.0f;

    Vector<4> sums[ROWS] = {};
    for (u32 joined = group; joined < quads && left + 4 * quad < n; joined += GROUPS) {
      Term term = terms[0];
      u32 within = joined;
#pragma unroll
      for (u32 next = 1; next < 4; ++next) {
        if (within >= term.quads()) within -= term.quads(), term = terms[next];
      }
      add_steps<TRANSPOSE_B>(sums, term, 4 * within, top, rows, left + 4 * quad, n);
    }
#pragma unroll
    for (u32 i = 0; i < ROWS; ++i) parts[group][i * QUADS + quad] = sums[i];
    __syncthreads();
    float sum = 0.0f;
#pragma unroll
    for (u32 other = 0; other < GROUPS; ++other) sum += parts[other][threadIdx.x / 4].at[threadIdx.x % 4];
    if (is_live) out[row * n + col] = sum + offset + earlier;
    __syncthreads();
  }
}

// The spare vector puts neighbouring groups on different banks.
#define THIN_PRODUCT(name, TRANSPOSE_B)                                                             \
  KERNEL(THREADS) name(In<float> bias, Out<float> out, Count rows, u32 n, u32 accumulate,           \
                       In<float> a0, In<float> b0, u32 k0, In<float> a1, In<float> b1, u32 k1,      \
                       In<float> a2, In<float> b2, u32 k2, In<float> a3, In<float> b3, u32 k3) {    \
    __shared__ Vector<4> parts[GROUPS][THREADS / 4 + 1];                                            \
    multiply<TRANSPOSE_B>(parts, {{a0, b0, k0}, {a1, b1, k1}, {a2, b2, k2}, {a3, b3, k3}}, bias,    \
                          out, *rows, n, accumulate);                                               \
  }

THIN_PRODUCT(matmul_thin, false)
THIN_PRODUCT(matmul_thin_transpose_b, true)
