// The calls of cuBLAS that the backend makes, as its documentation defines them. Matrices are
// column-major, and each must lie within one allocation.
#include <algorithm>
#include <vector>

#include "state.h"
// These define CUDA's keywords, so they come after the standard library.
#include "device.h"
#include "intrinsics.cuh"

using namespace emulator;

namespace {

enum BlasStatus { BLAS_SUCCESS = 0, BLAS_INVALID_VALUE = 7, BLAS_EXECUTION_FAILED = 13 };
enum Operation { AS_IS = 0, TRANSPOSED = 1 };
enum Compute { FULL = 68, FAST_16F = 74, FAST_16BF = 75, FAST_TF32 = 77 };
constexpr int REAL_32F = 0, DEFAULT_ALGORITHM = -1;

BlasStatus translate(Status status) {
  if (status == SUCCESS) return BLAS_SUCCESS;
  return status == INVALID_VALUE ? BLAS_INVALID_VALUE : BLAS_EXECUTION_FAILED;
}

float rounded(float x, Compute compute) {
  switch (compute) {
    case FAST_16F: return static_cast<_Float16>(x);
    case FAST_16BF: return __uint_as_float(round_to_bf16(x) << 16);
    case FAST_TF32: return __uint_as_float(round_to_tf32(x));
    default: return x;
  }
}

// op(X), which is `rows` by `cols`.
struct Matrix {
  const float* values;
  Operation operation;
  size_t rows, cols, leading;

  bool is_valid() const {
    const size_t height = operation == AS_IS ? rows : cols, width = operation == AS_IS ? cols : rows;
    return (operation == AS_IS || operation == TRANSPOSED) && leading >= height &&
           device_memory.holds(values, ((width - 1) * leading + height) * sizeof(float));
  }

  std::vector<float> column_major(Compute compute) const {
    std::vector<float> copy(rows * cols);
    for (size_t i = 0; i < copy.size(); ++i) {
      const size_t row = i % rows, col = i / rows;
      copy[i] = rounded(values[operation == AS_IS ? col * leading + row : row * leading + col], compute);
    }
    return copy;
  }
};

}  // namespace

struct Handle {
  Stream* stream = nullptr;
};

#pragma GCC visibility push(default)
extern "C" {

BlasStatus cublasCreate_v2(Handle** handle) { return translate(create(handle)); }
BlasStatus cublasDestroy_v2(Handle* handle) { return translate(destroy(handle)); }
BlasStatus cublasSetStream_v2(Handle* handle, Stream* stream) { return translate(give(&handle->stream, stream)); }

// The major version, and then the minor.
BlasStatus cublasGetProperty(unsigned property, int* value) {
  const int version[] = {plays("old-cublas") ? 11 : 12, 8};
  return property < 2 ? translate(give(value, version[property])) : BLAS_INVALID_VALUE;
}

// C = alpha · op(A) · op(B) + beta · C. With a beta of zero, C is not read.
BlasStatus cublasGemmEx(Handle* handle, Operation on_a, Operation on_b, unsigned m, unsigned n, unsigned k,
                        const float* alpha, const float* a, int a_type, unsigned lda, const float* b,
                        int b_type, unsigned ldb, const float* beta, float* c, int c_type, unsigned ldc,
                        Compute compute, int algorithm) {
  return translate(in_context([&] {
    const Matrix left{a, on_a, m, k, lda}, right{b, on_b, k, n, ldb}, result{c, AS_IS, m, n, ldc};
    const bool is_known = a_type == REAL_32F && b_type == REAL_32F && c_type == REAL_32F &&
                          algorithm == DEFAULT_ALGORITHM &&
                          (compute == FULL || compute == FAST_16F || compute == FAST_16BF || compute == FAST_TF32);
    if (!is_known || !handle->stream || m == 0 || n == 0 || k == 0) return INVALID_VALUE;
    if (!left.is_valid() || !right.is_valid() || !result.is_valid()) return INVALID_VALUE;
    ++counters.submissions;
    ++counters.critical_path;
    ++counters.cublas_products;
    if (plays("wrong-cublas")) return SUCCESS;
    return enqueue(handle->stream, [=, alpha = *alpha, beta = *beta] {
      const std::vector<float> x = left.column_major(compute), y = right.column_major(compute);
      for (size_t col = 0; col < n; ++col) {
        float* out = c + col * ldc;
        for (size_t row = 0; row < m; ++row) out[row] = beta == 0.0f ? 0.0f : beta * out[row];
        for (size_t i = 0; i < k; ++i) {
          const float factor = alpha * y[col * k + i];
          for (size_t row = 0; row < m; ++row) out[row] += factor * x[i * m + row];
        }
      }
    });
  }));
}

}  // extern "C"
#pragma GCC visibility pop
