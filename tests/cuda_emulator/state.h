// What the emulators of the driver and for cuBLAS share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <mutex>
#include <string_view>
#include <utility>

#include "grid.h"
#include "memory.h"

namespace emulator {

enum Status {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NOT_INITIALIZED = 3,
  STUB_LIBRARY = 34,
  INVALID_DEVICE = 101,
  INVALID_CONTEXT = 201,
  INVALID_PTX = 218,
  INVALID_HANDLE = 400,
  NOT_FOUND = 500,
  NOT_READY = 600,
  ILLEGAL_ADDRESS = 700,
  CAPTURE_UNSUPPORTED = 900,
  CAPTURE_INVALIDATED = 901,
};

enum CaptureMode { CAPTURE_GLOBAL = 0, CAPTURE_THREAD_LOCAL = 1, CAPTURE_RELAXED = 2 };

// What the calling thread has asked for. `tests/suite/gpu/emulator.rs` reads it.
struct Counters {
  Word submissions, kernels, critical_path, waits, copies_to_device, bytes_to_device, bytes_to_host;
  Word cublas_products;
  // Made and not yet freed: allocations, graphs, events and the like.
  Word objects;
  // The waits for unfinished work during which a real driver would spin.
  Word spinning_waits;
};

// A fault that awaits the calling thread.
struct Sabotage {
  // The call that fails, counted from now. It is 0 once that has happened.
  Word countdown;
  // The card is lost, and every later call fails too. Otherwise that call alone runs out of memory.
  bool is_fatal;
};

using Work = std::function<void()>;

struct Stream {
  std::deque<Work> waiting;
  Word finished = 0;

  Word end() const { return finished + waiting.size(); }
};

inline std::mutex driver_lock;
inline Allocations device_memory;
inline thread_local Counters counters;
inline thread_local Sabotage sabotage;
inline thread_local unsigned contexts_pushed;
inline thread_local bool is_lost;
inline thread_local CaptureMode capture_mode = CAPTURE_GLOBAL;
// The stream that some thread is capturing in global mode, if any.
inline Stream* capturing_stream;
inline bool is_capture_invalidated;
// This process was forked after `cuInit`.
inline bool is_forked_child;

// A real driver may hang or crash instead.
inline void abort_if_forked() {
  if (!is_forked_child) return;
  fputs("CUDA emulator: a forked child used its parent's context\n", stderr);
  abort();
}

inline bool is_set_to(const char* variable, std::string_view value) {
  const char* set = getenv(variable);
  return set && value == set;
}

inline bool plays(std::string_view fault) { return is_set_to("KGDIAL_EMULATOR_FAULT", fault); }

inline const bool is_dry_run = is_set_to("KGDIAL_EMULATOR_DRY_RUN", "1");

// Freeing and waiting take no memory.
enum Needs { NO_MEMORY, MEMORY };

// Runs a call that needs a context.
template <class Call> Status in_context(Call call, Needs needs = MEMORY) {
  abort_if_forked();
  const std::lock_guard lock(driver_lock);
  if (contexts_pushed == 0) return INVALID_CONTEXT;
  if (sabotage.countdown > 0 && (sabotage.is_fatal || needs == MEMORY) && --sabotage.countdown == 0) {
    if (!sabotage.is_fatal) return OUT_OF_MEMORY;
    is_lost = true;
  }
  return is_lost ? ILLEGAL_ADDRESS : call();
}

// Like `in_context`, for an allocation, a query or a wait. While a capture in global mode is under way,
// such a call fails and invalidates the capture, unless the calling thread has left global mode.
template <class Call> Status outside_capture(Call call, Needs needs = MEMORY) {
  return in_context([&] {
    if (!capturing_stream || capture_mode != CAPTURE_GLOBAL) return call();
    is_capture_invalidated = true;
    return CAPTURE_UNSUPPORTED;
  }, needs);
}

template <class T> Status give(T* place, T value) {
  *place = value;
  return SUCCESS;
}

template <class T, class... Arguments> Status create(T** place, Arguments... arguments) {
  return in_context([&] { return ++counters.objects, give(place, new T(arguments...)); });
}

template <class T> Status destroy(T* object) {
  return in_context([&] { return --counters.objects, delete object, SUCCESS; }, NO_MEMORY);
}

inline Status enqueue(Stream* stream, Work work) {
  if (!is_dry_run) stream->waiting.push_back(std::move(work));
  return SUCCESS;
}

}  // namespace emulator
