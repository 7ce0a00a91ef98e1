// Runs a kernel's grid on the CPU, one block at a time, with a fiber for each thread.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace emulator {

// Room for one argument of a kernel.
using Word = unsigned long long;

constexpr unsigned MAX_THREADS = 1024;

struct Kernel {
  std::string name;
  void (*body)(const Word* arguments);
  std::vector<size_t> parameter_sizes;
};

std::map<std::string, Kernel>& kernels();

// Grids and blocks have one dimension.
struct Index {
  unsigned x;
};
extern Index threadIdx, blockIdx, gridDim;

// Waits for the whole block, and returns how many of its threads voted.
unsigned barrier(int line, bool vote);

// Waits for the lanes in `mask`, and returns the value that lane `source` gave.
unsigned shuffle(unsigned mask, unsigned value, unsigned source);

// One lane's registers for a matrix product.
struct Fragments {
  unsigned a[4], b[2];
  float* sums;
};

using WarpInstruction = void(Fragments* const* lanes);
WarpInstruction mma_tf32, mma_f16, mma_bf16;

// Waits until all 32 lanes are at the same instruction, which is then run once for them.
void with_whole_warp(WarpInstruction* instruction, Fragments* own);

struct Shape {
  unsigned blocks, threads, shared_bytes;
};

// Exactly `Shape::shared_bytes`.
extern void* dynamic_shared;

// Not reentrant. It aborts with a message if threads disagree at a barrier or a shuffle.
void run_grid(const Kernel& kernel, Shape shape, const Word* arguments);

}  // namespace emulator
