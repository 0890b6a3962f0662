#pragma once

#include <cstdint>
#include <string_view>

#include "plait/device.h"

namespace plait {

/// The release, such as "0.1.0".
std::string_view version();

/// The threads that one CPU op may use. The default is OMP_NUM_THREADS if that is set, and
/// otherwise the cores that the affinity mask and the container's quota leave to this process.
int get_num_threads();
void set_num_threads(int64_t count);

/// The vector instructions that plait's own CPU loops use, such as "AVX2".
std::string_view cpu_capability();

struct MemoryStats {
  int64_t allocated_bytes = 0;       ///< in use by tensors and kernels
  int64_t peak_allocated_bytes = 0;  ///< the most that `allocated_bytes` has been
  int64_t reserved_bytes = 0;        ///< taken from the system, in use or kept for reuse
  int64_t cache_limit_bytes = 0;     ///< see `set_cache_limit`
  int64_t system_allocations = 0;    ///< how often the cache had to ask the system for memory
  int64_t peak_reserved_bytes = 0;   ///< counted only on accelerators
};

MemoryStats memory_stats(Device device = {});
void reset_peak_memory_stats(Device device = {});

/// Returns the memory that is kept for reuse to the system.
void empty_cache(Device device = {});

/// Bounds the idle memory that is kept for reuse. On the CPU the default is a quarter of the
/// machine's or container's memory.
void set_cache_limit(int64_t bytes, Device device = {});

}  // namespace plait
