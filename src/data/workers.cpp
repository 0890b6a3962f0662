#include "data/workers.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <thread>
#include <unordered_map>
#include <utility>

#include "core/check.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"

namespace plait::data {
namespace {

Tensor tensor_over(std::shared_ptr<Storage> storage, Layout layout, DType dtype) {
  interrupt_trace("gets a tensor from another process");
  const auto elements = static_cast<int64_t>(storage->bytes()) / itemsize(dtype);
  PLAIT_CHECK_AS(ValueError, layout.offset + layout.extent() <= elements,
                 "shared memory: the shape {} with strides {} does not fit into {} elements",
                 layout.shape, layout.strides, elements);
  return Tensor(std::make_shared<TensorImpl>(std::move(storage), std::move(layout), dtype));
}

/// The storage that this process already has for the same memory, or else `storage`. So a tensor
/// that arrives many times takes one descriptor, and ops see that its copies overlap.
std::shared_ptr<Storage> canonical(std::shared_ptr<Storage> storage) {
  static std::unordered_map<uint64_t, std::weak_ptr<Storage>> known;
  if (known.size() > 2 * static_cast<size_t>(SharedMemory::count())) {
    std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  }
  std::weak_ptr<Storage>& entry = known[storage->shared_memory()->identity()];
  if (std::shared_ptr<Storage> earlier = entry.lock()) return earlier;
  entry = storage;
  return storage;
}

}  // namespace

int share(const Tensor& tensor, bool has_threads) {
  PLAIT_CHECK(tensor.device().is_cpu(),
              "share_memory_: expected a tensor on the CPU, but got one on {}", tensor.device());
  const std::shared_ptr<Storage>& storage = tensor.impl().storage;
  storage->share(has_threads);
  return canonical(storage)->shared_memory()->descriptor();
}

Tensor open_shared(int descriptor) {
  const auto memory = std::make_shared<SharedMemory>(SharedMemory::Descriptor{descriptor});
  return tensor_over(canonical(std::make_shared<Storage>(Memory::shared(memory))),
                     Layout::contiguous(static_cast<int64_t>(memory->bytes())), DType::UInt8);
}

Tensor view_shared(const Tensor& whole, DType dtype, const Dims& shape, const Dims& strides,
                   int64_t offset) {
  return tensor_over(whole.impl().storage, {shape, strides, offset}, dtype);
}

Tensor SharedBuffer::tensor(size_t start, DType dtype, const Dims& shape,
                            const Dims& strides) const {
  const Layout layout{shape, strides};
  const size_t bytes = layout.extent() * itemsize(dtype);
  return tensor_over(
      std::make_shared<Storage>(Memory::borrowed(at(start, bytes), bytes, [held = memory] {})),
      layout, dtype);
}

std::atomic_ref<int64_t> SharedBuffer::word(size_t index) const {
  return std::atomic_ref(*static_cast<int64_t*>(at(index * sizeof(int64_t), sizeof(int64_t))));
}

void* SharedBuffer::at(size_t start, size_t bytes) const {
  PLAIT_CHECK_AS(ValueError, start <= memory->bytes() && bytes <= memory->bytes() - start,
                 "shared memory: {} bytes from {} on do not fit into {}", bytes, start,
                 memory->bytes());
  return static_cast<std::byte*>(memory->data()) + start;
}

void exit_with_parent(int descriptor) {
  const int watched = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (watched < 0) throw FileError({errno, std::generic_category()}, "connection to the parent");
  std::thread([watched, parent = getppid()] {
    // Another child of the parent may have inherited the other end, and keep it open.
    constexpr int kParentCheckMilliseconds = 250;
    pollfd hangup{.fd = watched, .events = 0, .revents = 0};
    while (poll(&hangup, 1, kParentCheckMilliseconds) <= 0 && getppid() == parent) {
    }
    _exit(1);
  }).detach();
}

}  // namespace plait::data
