// A libcuda.so for tests: the calls of the CUDA driver API that the backend makes.
//
// It is strict where a real driver might forgive. Work waits in its stream until the host asks for
// it, so a missing wait reads stale data. Calls need a current context, and abort in a forked child.
//
// KGDIAL_EMULATOR_DEVICE plays a card with lower limits than an H100's: `sm75` or `sm86`.
// KGDIAL_EMULATOR_FAULT plays a broken installation, whose card claims to be real:
//   old, stub                 a driver for CUDA 11.8, and the toolkit's stub of one
//   lost, wrong, jit          kernels fault, do nothing, or do not compile
//   first-card                there are two cards, and the first does not answer
//   none                      nothing is broken
//   old-cublas, wrong-cublas  cuBLAS is too old for the card, or does nothing
// KGDIAL_EMULATOR_DRY_RUN=1 skips every launch and copy, so that the host's share of a job can be timed.
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <optional>
#include <string_view>

#include "state.h"

using namespace emulator;

struct Function {
  const Kernel* kernel;
  // What it declares, and the most that a launch may add.
  unsigned own_shared, dynamic_shared;
};

struct Module {
  std::string ptx;
  std::map<std::string, Function> functions;

  explicit Module(const char* ptx) : ptx(ptx) {}
};

// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
  Function* function;
  unsigned grid[3], block[3], shared_bytes;
  void** parameters;
  void** extra;
};

struct Event {
  bool is_timed, is_blocking;
  Stream* stream = nullptr;
  Word position = 0;
  // It has been queried since it was last recorded.
  bool is_polled = false;
  std::optional<std::chrono::steady_clock::time_point> passed = {};
};

struct Node {
  Work work;
  std::vector<size_t> after;
  // The kernels on the longest chain of edges that ends at this node.
  Word depth;
};

struct Graph {
  std::vector<Node> nodes;
  Word kernels = 0, critical_path = 0;
};

namespace {

Allocations pinned_memory;

struct Card {
  int capability, minor, multiprocessors;
  unsigned shared_bytes;
};

// CUDA marks an emulated device by the capability 9999. Few blocks keep a launch cheap, and make
// every kernel's striding loop go round.
const Card card = is_set_to("KGDIAL_EMULATOR_DEVICE", "sm75")   ? Card{7, 5, 1, 64 << 10}
                  : is_set_to("KGDIAL_EMULATOR_DEVICE", "sm86") ? Card{8, 6, 6, 99 << 10}
                  : getenv("KGDIAL_EMULATOR_FAULT")           ? Card{9, 0, 1, 227 << 10}
                                                             : Card{9999, 9999, 1, 227 << 10};

const int usable_card = plays("first-card") ? 1 : 0;

Status run_until(Stream* stream, Word position, bool is_blocking = false) {
  ++counters.waits;
  counters.spinning_waits += !is_blocking && stream->finished < position;
  for (; stream->finished < position; ++stream->finished) {
    stream->waiting.front()();
    stream->waiting.pop_front();
  }
  return is_lost ? ILLEGAL_ADDRESS : SUCCESS;
}

Status allocate(Allocations& memory, char** address, size_t bytes) {
  return outside_capture([&] {
    if (bytes == 0) return INVALID_VALUE;
    return (*address = memory.allocate(bytes, !is_dry_run)) ? (++counters.objects, SUCCESS) : OUT_OF_MEMORY;
  });
}

Status release(Allocations& memory, void* address) {
  return outside_capture([&] { return memory.release(address) ? (--counters.objects, SUCCESS) : INVALID_VALUE; },
                         NO_MEMORY);
}

enum Side { HOST, DEVICE };

Status copy(void* to, Side to_side, const void* from, Side from_side, size_t bytes, Stream* stream) {
  return in_context([&] {
    if (to_side == DEVICE && !device_memory.holds(to, bytes)) return INVALID_VALUE;
    if (from_side == DEVICE && !device_memory.holds(from, bytes)) return INVALID_VALUE;
    if (from_side == HOST) counters.bytes_to_device += bytes, ++counters.copies_to_device;
    if (to_side == HOST) counters.bytes_to_host += bytes;
    return enqueue(stream, [=] { memcpy(to, from, bytes); });
  });
}

// A node is known by its number, counted from 1.
Status add_node(size_t* node, Graph* graph, const size_t* after, size_t count, bool is_kernel, Work work) {
  if (std::any_of(after, after + count, [&](size_t it) { return it - 1 >= graph->nodes.size(); })) {
    return INVALID_VALUE;
  }
  Word depth = 0;
  for (size_t i = 0; i < count; ++i) depth = std::max(depth, graph->nodes[after[i] - 1].depth);
  depth += is_kernel;
  graph->kernels += is_kernel;
  graph->critical_path = std::max(graph->critical_path, depth);
  graph->nodes.push_back({work, {after, after + count}, depth});
  return give(node, graph->nodes.size());
}

// Later nodes run as early as their edges allow, so a missing edge gives a wrong result.
void enqueue_after_its_own(const Graph& graph, size_t node, std::vector<bool>& queued, Stream* stream) {
  if (queued[node]) return;
  queued[node] = true;
  std::vector<size_t> after = graph.nodes[node - 1].after;
  std::sort(after.rbegin(), after.rend());
  for (size_t earlier : after) enqueue_after_its_own(graph, earlier, queued, stream);
  enqueue(stream, graph.nodes[node - 1].work);
}

// The bytes of the shared arrays that the kernel at `entry` declares.
unsigned declared_shared(std::string_view ptx, size_t entry) {
  const std::string_view body = ptx.substr(entry, ptx.find(".entry ", entry + 1) - entry);
  unsigned bytes = 0;
  for (size_t at = 0; (at = body.find("\n.shared ", at + 1)) != body.npos;) {
    bytes += atoi(&body[body.find('[', at) + 1]);
  }
  return bytes;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Counters emulator_counters() { return counters; }

// Mends the card, lays the next fault, and returns the countdown that was left of the last.
Word emulator_inject_fault(Word countdown, bool is_fatal) {
  is_lost = false;
  return std::exchange(sabotage, {countdown, is_fatal}).countdown;
}

Status cuGetErrorString(Status status, const char** text) {
  switch (status) {
    case OUT_OF_MEMORY: return give(text, "out of memory");
    case ILLEGAL_ADDRESS: return give(text, "an illegal memory access was encountered");
    default: return INVALID_VALUE;
  }
}

// The device.

Status cuDriverGetVersion(int* version) {
  return plays("stub") ? STUB_LIBRARY : give(version, plays("old") ? 11080 : 12000);
}

Status cuInit(unsigned flags) {
  static const int registration = pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  if (is_forked_child || registration != 0) return NOT_INITIALIZED;
  return flags == 0 ? SUCCESS : INVALID_VALUE;
}

Status cuDeviceGetCount(int* count) { return give(count, usable_card + 1); }
Status cuDeviceGet(int* device, int ordinal) { return ordinal == usable_card ? give(device, 0) : INVALID_DEVICE; }
Status cuDeviceTotalMem_v2(size_t* bytes, int) { return give(bytes, Allocations::LIMIT); }

Status cuDeviceGetName(char* name, int room, int) {
  // The backend looks for "dry run", and then skips its check of the device.
  snprintf(name, room, is_dry_run ? "CUDA emulator, dry run: results are invalid" : "CUDA emulator on the CPU");
  return SUCCESS;
}

// Each fault is a different device, so a cached check result for one does not apply to another.
Status cuDeviceGetUuid_v2(char* uuid, int) {
  const char* fault = getenv("KGDIAL_EMULATOR_FAULT");
  memset(uuid, 0, 16);
  snprintf(uuid, 16, "%s", fault ? fault : "");
  return SUCCESS;
}

Status cuDeviceGetAttribute(int* value, int attribute, int) {
  constexpr int MULTIPROCESSORS = 16, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, SHARED_BYTES_ON_REQUEST = 97;
  switch (attribute) {
    case MULTIPROCESSORS: return give(value, card.multiprocessors);
    case CAPABILITY_MAJOR: return give(value, card.capability);
    case CAPABILITY_MINOR: return give(value, card.minor);
    case SHARED_BYTES_ON_REQUEST: return give<int>(value, card.shared_bytes);
    default: return INVALID_VALUE;
  }
}

// Contexts and modules.

Status cuDevicePrimaryCtxRetain(void** context, int) { return give<void*>(context, &driver_lock); }
Status cuDevicePrimaryCtxRelease_v2(int) { return abort_if_forked(), SUCCESS; }

Status cuCtxPushCurrent_v2(void* context) {
  abort_if_forked();
  return context == &driver_lock ? give(&contexts_pushed, contexts_pushed + 1) : INVALID_CONTEXT;
}

Status cuCtxPopCurrent_v2(void**) {
  return contexts_pushed > 0 ? give(&contexts_pushed, contexts_pushed - 1) : INVALID_CONTEXT;
}

Status cuModuleLoadDataEx(Module** module, const char* ptx, unsigned count, const int* options, void** values) {
  constexpr int ERROR_LOG = 5, ERROR_LOG_BYTES = 6;
  if (count != 2 || options[0] != ERROR_LOG || options[1] != ERROR_LOG_BYTES) return INVALID_VALUE;
  const bool is_too_new = card.capability < 8 && strstr(ptx, ".target sm_80");
  if (!is_too_new && !plays("jit")) return create(module, ptx);
  snprintf(static_cast<char*>(values[0]), reinterpret_cast<size_t>(values[1]), "line 1: unsupported\nfatal: aborted");
  return INVALID_PTX;
}

Status cuModuleUnload(Module* module) { return destroy(module); }

Status cuModuleGetFunction(Function** function, Module* module, const char* name) {
  return in_context([&] {
    if (!module->functions.contains(name)) {
      const size_t entry = module->ptx.find(".entry " + std::string(name) + "(");
      if (entry == std::string::npos || !kernels().contains(name)) return NOT_FOUND;
      const unsigned own = declared_shared(module->ptx, entry);
      module->functions[name] = {&kernels().at(name), own, (48 << 10) - own};
    }
    return give(function, &module->functions[name]);
  });
}

Status cuFuncSetAttribute(Function* function, int attribute, unsigned value) {
  constexpr int MAX_DYNAMIC_SHARED = 8;
  return in_context([&] {
    if (attribute != MAX_DYNAMIC_SHARED || function->own_shared + value > card.shared_bytes) return INVALID_VALUE;
    return give(&function->dynamic_shared, value);
  });
}

// Memory.

Status cuMemAlloc_v2(char** address, size_t bytes) { return allocate(device_memory, address, bytes); }
Status cuMemFree_v2(void* address) { return release(device_memory, address); }

Status cuMemHostAlloc(char** address, size_t bytes, unsigned) {
  return allocate(pinned_memory, address, bytes);
}

Status cuMemFreeHost(void* address) { return release(pinned_memory, address); }

Status cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
  return copy(to, DEVICE, from, HOST, bytes, stream);
}

Status cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
  return copy(to, HOST, from, DEVICE, bytes, stream);
}

Status cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes, Stream* stream) {
  return copy(to, DEVICE, from, DEVICE, bytes, stream);
}

Status cuMemsetD32Async(unsigned* to, unsigned word, size_t count, Stream* stream) {
  return in_context([&] {
    if (!device_memory.holds(to, count * sizeof word)) return INVALID_VALUE;
    return enqueue(stream, [=] { std::fill_n(to, count, word); });
  });
}

// Streams and events.

Status cuStreamCreate(Stream** stream, unsigned) { return create(stream); }
Status cuStreamDestroy_v2(Stream* stream) { return destroy(stream); }

Status cuStreamSynchronize(Stream* stream) {
  return outside_capture([&] { return run_until(stream, stream->end()); }, NO_MEMORY);
}

Status cuStreamQuery(Stream* stream) {
  return outside_capture([&] { return stream->waiting.empty() ? SUCCESS : NOT_READY; }, NO_MEMORY);
}

Status cuThreadExchangeStreamCaptureMode(CaptureMode* mode) { return std::swap(*mode, capture_mode), SUCCESS; }

// Only one capture at a time, in global mode. It records no work.
Status cuStreamBeginCapture_v2(Stream* stream, CaptureMode mode) {
  return in_context([&] {
    if (mode != CAPTURE_GLOBAL || capturing_stream) return INVALID_VALUE;
    is_capture_invalidated = false;
    return give(&capturing_stream, stream);
  });
}

Status cuStreamEndCapture(Stream* stream, Graph** graph) {
  const Status status = in_context([&] {
    if (stream != capturing_stream) return INVALID_VALUE;
    capturing_stream = nullptr;
    return is_capture_invalidated ? CAPTURE_INVALIDATED : SUCCESS;
  });
  return status == SUCCESS ? create(graph) : status;
}

Status cuEventCreate(Event** event, unsigned flags) {
  constexpr unsigned BLOCKING_SYNC = 1, DISABLE_TIMING = 2;
  return create(event, !(flags & DISABLE_TIMING), (flags & BLOCKING_SYNC) != 0);
}

Status cuEventDestroy_v2(Event* event) { return destroy(event); }

Status cuEventRecord(Event* event, Stream* stream) {
  return in_context([&] { return give(event, {event->is_timed, event->is_blocking, stream, stream->end()}); });
}

Status cuEventSynchronize(Event* event) {
  return outside_capture(
      [&] { return event->stream ? run_until(event->stream, event->position, event->is_blocking) : SUCCESS; },
      NO_MEMORY);
}

// It runs no work, so a host that only polls never finishes. A query that succeeds counts as a wait.
Status cuEventQuery(Event* event) {
  // The number of polls depends on timing, so only the first counts toward an injected fault.
  const Word countdown = event->is_polled ? std::exchange(sabotage.countdown, 0) : 0;
  const Status status = outside_capture([&] {
    event->is_polled = true;
    if (!event->stream) return SUCCESS;
    return event->stream->finished < event->position ? NOT_READY : run_until(event->stream, event->position);
  }, NO_MEMORY);
  sabotage.countdown += countdown;
  return status;
}

// Only an event in a graph notes its time.
Status cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return in_context([&] {
    if (!start->is_timed || !end->is_timed) return INVALID_HANDLE;
    if (is_dry_run) return give(milliseconds, 0.0f);
    if (!start->passed || !end->passed) return NOT_READY;
    return give(milliseconds, std::chrono::duration<float, std::milli>(*end->passed - *start->passed).count());
  });
}

// Kernels and graphs.

Status cuGraphCreate(Graph** graph, unsigned flags) { return flags == 0 ? create(graph) : INVALID_VALUE; }

Status cuGraphAddKernelNode_v2(size_t* node, Graph* graph, const size_t* after, size_t count,
                               const KernelNode* launch) {
  return in_context([&] {
    const auto [function, grid, block, shared_bytes, parameters, extra] = *launch;
    const Kernel* kernel = function->kernel;
    const Shape shape{grid[0], block[0], shared_bytes};
    const bool flat = grid[1] == 1 && grid[2] == 1 && block[1] == 1 && block[2] == 1;
    const bool whole_warps = shape.threads > 0 && shape.threads <= MAX_THREADS && shape.threads % 32 == 0;
    if (shape.blocks == 0 || !flat || !whole_warps || extra) return INVALID_VALUE;
    if (shared_bytes > function->dynamic_shared) return INVALID_VALUE;
    std::vector<Word> arguments(kernel->parameter_sizes.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      memcpy(&arguments[i], parameters[i], kernel->parameter_sizes[i]);
    }
    return add_node(node, graph, after, count, true, [=] {
      if (plays("lost")) is_lost = true;
      else if (!plays("wrong")) run_grid(*kernel, shape, arguments.data());
    });
  });
}

Status cuGraphAddEventRecordNode(size_t* node, Graph* graph, const size_t* after, size_t count, Event* event) {
  return in_context([&] {
    return add_node(node, graph, after, count, false, [=] { event->passed = std::chrono::steady_clock::now(); });
  });
}

Status cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, Word flags) {
  return flags == 0 ? create(executable, *graph) : INVALID_VALUE;
}

Status cuGraphLaunch(Graph* executable, Stream* stream) {
  return in_context([&] {
    ++counters.submissions;
    counters.kernels += executable->kernels;
    counters.critical_path += executable->critical_path;
    if (is_dry_run) return SUCCESS;
    std::vector<bool> queued(executable->nodes.size() + 1);
    for (size_t node = executable->nodes.size(); node > 0; --node) {
      enqueue_after_its_own(*executable, node, queued, stream);
    }
    return SUCCESS;
  });
}

Status cuGraphDestroy(Graph* graph) { return destroy(graph); }
Status cuGraphExecDestroy(Graph* executable) { return destroy(executable); }

}  // extern "C"
#pragma GCC visibility pop
