// The part of CUDA C++ that the kernels use, so that g++ compiles them unchanged.
#pragma once

#include <math.h>

#include <bit>
#include <utility>

#include "grid.h"

#define __global__
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
// One block runs at a time, so one copy serves all. The section lets a launch poison it first.
#define __shared__ static __attribute__((section("shared_memory")))

using emulator::blockIdx;
using emulator::gridDim;
using emulator::threadIdx;

struct alignas(16) float4 {
  float x, y, z, w;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct alignas(8) uint2 {
  unsigned x, y;
};

inline unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
inline unsigned max(unsigned a, unsigned b) { return a > b ? a : b; }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline unsigned __popc(unsigned x) { return std::popcount(x); }
inline unsigned __ffs(unsigned x) { return __builtin_ffs(x); }
#define __expf expf
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1.0f / sqrtf(x); }

// The line tells barriers apart, so that threads that wait at different ones are caught.
inline void __syncthreads(int line = __builtin_LINE()) { emulator::barrier(line, false); }

inline unsigned __syncthreads_count(bool vote, int line = __builtin_LINE()) {
  return emulator::barrier(line, vote);
}

template <class T> T __shfl_sync(unsigned mask, T value, unsigned lane) {
  return std::bit_cast<T>(emulator::shuffle(mask, std::bit_cast<unsigned>(value), lane));
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned flip) {
  return __shfl_sync(mask, value, (threadIdx.x % 32) ^ flip);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned gap) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane >= gap ? lane - gap : lane);
}

// Threads take turns only at barriers and shuffles, so these need no lock. There is none for floats:
// their sums would depend on the order of arrival.
template <std::integral T> T atomicAdd(T* word, T value) { return std::exchange(*word, *word + value); }

template <std::integral T> T atomicOr(T* word, T value) { return std::exchange(*word, *word | value); }

template <std::integral T> T atomicMax(T* word, T value) {
  return std::exchange(*word, *word > value ? *word : value);
}

template <std::integral T> T atomicCAS(T* word, T expected, T value) {
  return std::exchange(*word, *word == expected ? value : *word);
}

namespace emulator {

template <class... Parameters, size_t... Index>
void call(void (*kernel)(Parameters...), const Word* arguments, std::index_sequence<Index...>) {
  kernel(*reinterpret_cast<const Parameters*>(&arguments[Index])...);
}

template <auto kernel, class... Parameters> bool add_kernel(const char* name, void (*)(Parameters...)) {
  static_assert(((sizeof(Parameters) <= sizeof(Word)) && ...));
  const auto body = [](const Word* arguments) {
    call(kernel, arguments, std::index_sequence_for<Parameters...>{});
  };
  return kernels().emplace(name, Kernel{name, body, {sizeof(Parameters)...}}).second;
}

}  // namespace emulator

#define ADD_KERNEL(name) const bool added_##name = emulator::add_kernel<name>(#name, name);
