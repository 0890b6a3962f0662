// What processes need to work together: shared tensors, the loader's buffers, and a watch on the
// parent.

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <memory>
#include <system_error>
#include <thread>
#include <unordered_map>
#include <utility>

#include "binder.h"
#include "core/shared_memory.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"

namespace plait::python {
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

/// Returns the descriptor, which stays the storage's.
int share(const Tensor& tensor) {
  PLAIT_CHECK(tensor.device().is_cpu(),
              "share_memory_: expected a tensor on the CPU, but got one on {}", tensor.device());
  const std::shared_ptr<Storage>& storage = tensor.impl().storage;
  // Another thread may be inside a kernel, which runs without the interpreter's lock.
  const bool has_threads =
      PyThreadState_Next(PyInterpreterState_ThreadHead(PyInterpreterState_Get())) != nullptr;
  storage->share(has_threads);
  return canonical(storage)->shared_memory()->descriptor();
}

nb::object share_in_place(nb::pointer_and_handle<TensorObject> self) {
  // As in PyTorch. Other processes get a copy of such a tensor.
  if (self.p->tensor.device().is_accelerator()) return nb::borrow(self.h);
  share(self.p->tensor);
  // Otherwise the queues of Python's own module would send a copy.
  nb::module_::import_("plait.multiprocessing._reductions").attr("register")(self.h.type());
  return nb::borrow(self.h);
}

Tensor open_shared(int descriptor) {
  const auto memory = std::make_shared<SharedMemory>(SharedMemory::Descriptor{descriptor});
  return tensor_over(canonical(std::make_shared<Storage>(Memory::shared(memory))),
                     Layout::contiguous(static_cast<int64_t>(memory->bytes())), DType::UInt8);
}

/// Shared memory that is used over and over, and knows whether a tensor still lies in it.
struct SharedBuffer {
  /// Each tensor has a storage of its own, so that a write to one is no write to its neighbours.
  Tensor tensor(size_t start, DType dtype, const Dims& shape, const Dims& strides) const {
    const Layout layout{shape, strides};
    const size_t bytes = layout.extent() * itemsize(dtype);
    return tensor_over(
        std::make_shared<Storage>(Memory::borrowed(at(start, bytes), bytes, [held = memory] {})),
        layout, dtype);
  }

  std::atomic_ref<int64_t> word(size_t index) const {
    return std::atomic_ref(*static_cast<int64_t*>(at(index * sizeof(int64_t), sizeof(int64_t))));
  }

  void* at(size_t start, size_t bytes) const {
    PLAIT_CHECK_AS(ValueError, start <= memory->bytes() && bytes <= memory->bytes() - start,
                   "shared memory: {} bytes from {} on do not fit into {}", bytes, start,
                   memory->bytes());
    return static_cast<std::byte*>(memory->data()) + start;
  }

  std::shared_ptr<SharedMemory> memory;
};

void bind_buffer(nb::module_& module) {
  using Buffer = SharedBuffer;
  nb::class_<Buffer>(module, "_SharedBuffer")
      .def_static(
          "create", [](size_t bytes) { return Buffer{std::make_shared<SharedMemory>(bytes)}; },
          "size"_a)
      .def_static(
          "open",
          [](int descriptor) {
            return Buffer{std::make_shared<SharedMemory>(SharedMemory::Descriptor{descriptor})};
          },
          "descriptor"_a)
      .def_static("mappings", &SharedMemory::count)
      .def_prop_ro("size", [](const Buffer& self) { return self.memory->bytes(); })
      .def_prop_ro("address",
                   [](const Buffer& self) { return reinterpret_cast<uintptr_t>(self.at(0, 0)); })
      .def_prop_ro("descriptor", [](const Buffer& self) { return self.memory->descriptor(); })
      .def_prop_ro("in_use", [](const Buffer& self) { return self.memory.use_count() > 1; })
      .def("close_descriptor", [](const Buffer& self) { self.memory->close_descriptor(); })
      .def("tensor", &Buffer::tensor, "start"_a, "dtype"_a, "shape"_a, "strides"_a)
      .def(
          "load", [](const Buffer& self, size_t index) { return self.word(index).load(); },
          "index"_a)
      .def(
          "store",
          [](const Buffer& self, size_t index, int64_t value) { self.word(index).store(value); },
          "index"_a, "value"_a);
}

/// Ends this process once the other end of a pipe or socket is closed, or the parent is gone. The
/// thread needs nothing of the interpreter, so it works however the process is stuck.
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

}  // namespace

void bind_workers(Binder& binder) {
  binder.tensor
      .def("share_memory_", share_in_place, nb::sig("def share_memory_(self) -> typing.Self"),
           "Moves the memory, with all of its views, to where other processes can use it.")
      .def(
          "is_shared",
          [](const Tensor& self) { return self.impl().storage->shared_memory() != nullptr; },
          "Whether the memory has been moved to where other processes can use it.");
  nb::module_& module = binder.module;
  module.def("_share", share, "tensor"_a);
  module.def("_open_shared", open_shared, "descriptor"_a);
  module.def(
      "_view_shared",
      [](const Tensor& whole, DType dtype, const Dims& shape, const Dims& strides, int64_t offset) {
        return tensor_over(whole.impl().storage, {shape, strides, offset}, dtype);
      },
      "whole"_a, "dtype"_a, "shape"_a, "strides"_a, "offset"_a);
  module.def("_exit_with_parent", exit_with_parent, "descriptor"_a);
  bind_buffer(module);
}

}  // namespace plait::python
