// Allocations that make an overrun crash.
#pragma once

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cstring>
#include <map>

namespace emulator {

// Each allocation lies between guard pages, as near the upper one as its alignment allows. ASan
// watches the gaps that remain. It starts out as NaN.
class Allocations {
 public:
  // Null if it would pass the limit. Without `is_poisoned` no page is touched.
  char* allocate(size_t bytes, bool is_poisoned) {
    if (bytes > LIMIT - in_use) return nullptr;
    const size_t body = round_up(bytes, GUARD), total = body + 2 * GUARD;
    void* mapped = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    char* end = static_cast<char*>(mapped) + GUARD + body;
    char* start = end - round_up(bytes, ALIGNMENT);
    mprotect(end - body, body, PROT_READ | PROT_WRITE);
    if (is_poisoned) memset(start, 0xff, end - start);
    ASAN_POISON_MEMORY_REGION(end - body, body);
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
    live[start] = {bytes, mapped, total};
    in_use += bytes;
    return start;
  }

  bool release(const void* start) {
    const auto found = live.find(static_cast<const char*>(start));
    if (found == live.end()) return false;
    const auto [bytes, mapped, total] = found->second;
    ASAN_UNPOISON_MEMORY_REGION(mapped, total);
    munmap(mapped, total);
    in_use -= bytes;
    live.erase(found);
    return true;
  }

  // Whether one allocation holds the whole range.
  bool holds(const void* at, size_t bytes) const {
    const char* first = static_cast<const char*>(at);
    auto found = live.upper_bound(first);
    if (found == live.begin()) return false;
    --found;
    return first + bytes <= found->first + found->second.bytes;
  }

  static constexpr size_t LIMIT = size_t{4} << 30;

 private:
  static constexpr size_t ALIGNMENT = 256;
  // A whole number of pages on any system.
  static constexpr size_t GUARD = 64 << 10;

  static size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

  struct Allocation {
    size_t bytes;
    void* mapped;
    size_t mapped_bytes;
  };
  std::map<const char*, Allocation> live;
  size_t in_use = 0;
};

}  // namespace emulator
