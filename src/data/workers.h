#pragma once

// What processes need to work together: shared tensors, the loader's buffers, and a watch on the
// parent.

#include <atomic>
#include <cstddef>
#include <memory>

#include "core/shared_memory.h"
#include "plait/tensor.h"

namespace plait::data {

/// Moves a CPU tensor's storage to shared memory. Returns the descriptor, which stays the
/// storage's. With `has_threads`, another thread may be inside a kernel that uses the old memory.
int share(const Tensor& tensor, bool has_threads);
/// All bytes of the memory that another process has shared.
Tensor open_shared(int descriptor);
/// Any layout that fits into the storage of `whole`.
Tensor view_shared(const Tensor& whole, DType dtype, const Dims& shape, const Dims& strides,
                   int64_t offset);

/// Shared memory that is used over and over, and knows whether a tensor still lies in it.
struct SharedBuffer {
  /// Each tensor has a storage of its own, so that a write to one is no write to its neighbours.
  Tensor tensor(size_t start, DType dtype, const Dims& shape, const Dims& strides) const;
  std::atomic_ref<int64_t> word(size_t index) const;
  void* at(size_t start, size_t bytes) const;

  std::shared_ptr<SharedMemory> memory;
};

/// Ends this process once the other end of a pipe or socket is closed, or the parent is gone. The
/// thread needs nothing of the interpreter, so it works however the process is stuck.
void exit_with_parent(int descriptor);

}  // namespace plait::data
