// The scheduler. It is as unfair as CUDA allows: a thread runs until it must wait, and a warp until
// it reaches a barrier of its block. So a missing barrier gives a wrong result in one of the two
// thread orders, where a lockstep schedule would hide it.
//
// This file is built without sanitizers, which do not expect stacks to be switched.
#include "grid.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>

extern "C" unsigned __start_shared_memory[], __stop_shared_memory[];

namespace emulator {

Index threadIdx, blockIdx, gridDim;
void* dynamic_shared;

std::map<std::string, Kernel>& kernels() {
  static std::map<std::string, Kernel> all;
  return all;
}

namespace {

constexpr unsigned WARP = 32;
constexpr size_t STACK = 256 << 10;
constexpr size_t GUARD = 64 << 10;

const bool reversed = getenv("KGDIAL_EMULATOR_REVERSE") != nullptr;

unsigned in_turn(unsigned index, unsigned count) { return reversed ? count - 1 - index : index; }

// Where `__builtin_setjmp` left off. Unlike `swapcontext`, it makes no system call.
using Resumption = void* [5];

// GCC wants the jump in a function of its own, and callers must assume nothing about registers.
__attribute__((noipa)) void jump(Resumption to) { __builtin_longjmp(to, 1); }

__attribute__((noipa)) void switch_to(Resumption to, Resumption from) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

enum class State { RUNNABLE, AT_SHUFFLE, AT_BARRIER, FINISHED };

struct Thread {
  Resumption resumption;
  State state;
  int line;
  unsigned mask, source, given, received;
  // Set if the shuffle is in truth an instruction of the whole warp.
  WarpInstruction* instruction;
  Fragments* fragments;
};

Thread block[MAX_THREADS];
Resumption scheduler;
const Kernel* running;
const Word* running_arguments;

[[noreturn]] void fail(const char* fault) {
  fprintf(stderr, "CUDA emulator: in block %u of %s, %s\n", blockIdx.x, running->name.c_str(), fault);
  abort();
}

unsigned suspend(State state) {
  Thread& thread = block[threadIdx.x];
  thread.state = state;
  switch_to(scheduler, thread.resumption);
  return thread.received;
}

// A fiber serves the thread of its number in every block of every launch.
void serve() {
  while (true) {
    suspend(State::FINISHED);
    running->body(running_arguments);
  }
}

__attribute__((noipa)) void start_fiber(unsigned index) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  char* memory = static_cast<char*>(mmap(nullptr, GUARD + STACK, PROT_NONE, flags, -1, 0));
  if (memory == MAP_FAILED) fail("there is no memory for a stack");
  mprotect(memory + GUARD, STACK, PROT_READ | PROT_WRITE);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = memory + GUARD;
  // Stacks that all end on a page boundary would compete for the same few cache sets.
  context.uc_stack.ss_size = STACK - index % 64 * 320;
  makecontext(&context, serve, 0);
  threadIdx.x = index;
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

// Completes the shuffle that `lane` waits at, if all the lanes that it names are there.
bool complete_shuffle(Thread* warp, unsigned lane) {
  const unsigned mask = warp[lane].mask;
  for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
    const Thread& other = warp[std::countr_zero(rest)];
    if (other.state != State::AT_SHUFFLE || other.mask != mask) return false;
    if (other.instruction != warp[lane].instruction) return false;
  }
  if (warp[lane].instruction) {
    Fragments* lanes[WARP];
    for (unsigned i = 0; i < WARP; ++i) lanes[i] = warp[i].fragments;
    warp[lane].instruction(lanes);
  }
  for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
    Thread& other = warp[std::countr_zero(rest)];
    other.received = warp[other.source].given;
    other.state = State::RUNNABLE;
  }
  return true;
}

void run_warp(unsigned first) {
  Thread* warp = &block[first];
  while (true) {
    for (unsigned turn = 0; turn < WARP; ++turn) {
      threadIdx.x = first + in_turn(turn, WARP);
      Thread& thread = block[threadIdx.x];
      if (thread.state == State::RUNNABLE) switch_to(thread.resumption, scheduler);
    }
    bool waiting = false, completed = false;
    for (unsigned lane = 0; lane < WARP; ++lane) {
      if (warp[lane].state != State::AT_SHUFFLE) continue;
      waiting = true;
      completed |= complete_shuffle(warp, lane);
    }
    if (!waiting) return;
    if (!completed) fail("a shuffle or an mma needs a lane that never joins it");
  }
}

void run_block(unsigned threads) {
  for (unsigned votes = 0;;) {
    for (unsigned i = 0; i < threads; ++i) block[i].state = State::RUNNABLE, block[i].received = votes;
    const unsigned warps = threads / WARP;
    for (unsigned turn = 0; turn < warps; ++turn) run_warp(in_turn(turn, warps) * WARP);

    votes = 0;
    const bool finished = block[0].state == State::FINISHED;
    for (unsigned i = 0; i < threads; ++i) {
      if (block[i].state != block[0].state) fail("some threads left while others wait at a barrier");
      if (!finished && block[i].line != block[0].line) fail("threads wait at different barriers");
      votes += block[i].given;
    }
    if (finished) return;
  }
}

}  // namespace

unsigned barrier(int line, bool vote) {
  block[threadIdx.x].line = line;
  block[threadIdx.x].given = vote;
  return suspend(State::AT_BARRIER);
}

unsigned shuffle(unsigned mask, unsigned value, unsigned source) {
  const bool named = (mask >> threadIdx.x % WARP & 1) && source < WARP && (mask >> source & 1);
  if (!named) fail("a shuffle's mask leaves out its caller or its source");
  Thread& thread = block[threadIdx.x];
  thread.mask = mask;
  thread.source = source;
  thread.given = value;
  return suspend(State::AT_SHUFFLE);
}

void with_whole_warp(WarpInstruction* instruction, Fragments* own) {
  Thread& thread = block[threadIdx.x];
  thread.instruction = instruction;
  thread.fragments = own;
  shuffle(~0u, 0, 0);
  thread.instruction = nullptr;
}

void run_grid(const Kernel& kernel, Shape shape, const Word* arguments) {
  const auto [blocks, threads, shared_bytes] = shape;
  std::vector<unsigned> requested(shared_bytes / sizeof(unsigned), ~0u);
  dynamic_shared = requested.data();
  running = &kernel;
  running_arguments = arguments;
  static unsigned fibers = 0;
  while (fibers < threads) start_fiber(fibers++);

  // NaN, and an id past every table. Volatile, because `memset` would trip over ASan's red zones.
  for (volatile unsigned* word = __start_shared_memory; word < __stop_shared_memory; ++word) *word = ~0u;
  gridDim.x = blocks;
  for (unsigned turn = 0; turn < blocks; ++turn) {
    blockIdx.x = in_turn(turn, blocks);
    run_block(threads);
  }
}

}  // namespace emulator
