// What the loader and `plait.multiprocessing` call.

#include "data/workers.h"

#include "binder.h"
#include "core/tensor_impl.h"
#include "plait/data/idx.h"

namespace plait::python {
namespace {

int share(const Tensor& tensor) {
  // Kernels run without the interpreter's lock.
  return data::share(
      tensor,
      PyThreadState_Next(PyInterpreterState_ThreadHead(PyInterpreterState_Get())) != nullptr);
}

nb::object share_in_place(nb::pointer_and_handle<TensorObject> self) {
  // As in PyTorch. Other processes get a copy of such a tensor.
  if (self.p->tensor.device().is_accelerator()) return nb::borrow(self.h);
  share(self.p->tensor);
  // Otherwise the queues of Python's own module would send a copy.
  nb::module_::import_("plait.multiprocessing._reductions").attr("register")(self.h.type());
  return nb::borrow(self.h);
}

bool is_shared(const Tensor& self) { return self.impl().storage->shared_memory() != nullptr; }

using Buffer = data::SharedBuffer;

Buffer create(size_t bytes) { return {std::make_shared<SharedMemory>(bytes)}; }
Buffer open(int file) { return {std::make_shared<SharedMemory>(SharedMemory::Descriptor{file})}; }
uintptr_t address(const Buffer& self) { return reinterpret_cast<uintptr_t>(self.at(0, 0)); }
int64_t load(const Buffer& self, size_t index) { return self.word(index).load(); }
void store(const Buffer& self, size_t index, int64_t value) { self.word(index).store(value); }

}  // namespace

void bind_workers(Binder& binder) {
  binder.method("share_memory_(self) -> typing.Self", share_in_place,
                "Moves the memory, with all of its views, to where other processes can use it.");
  binder.method("is_shared(self)", is_shared,
                "Whether the memory has been moved to where other processes can use it.");
  nb::module_& module = binder.module;
  def(module, "_share(tensor)", share);
  def(module, "_open_shared(descriptor)", data::open_shared);
  def(module, "_view_shared(whole, dtype, shape, strides, offset)", data::view_shared);
  def(module, "_exit_with_parent(descriptor)", data::exit_with_parent);
  def(module, "_read_idx(path)", data::read_idx);
  nb::class_<Buffer>(module, "_SharedBuffer")
      .def(Method("create(size)", create))
      .def(Method("open(descriptor)", open))
      .def(Method("mappings()", &SharedMemory::count))
      .def(Property("size", [](const Buffer& self) { return self.memory->bytes(); }))
      .def(Property("address", address))
      .def(Property("descriptor", [](const Buffer& self) { return self.memory->descriptor(); }))
      .def(Property("in_use", [](const Buffer& self) { return self.memory.use_count() > 1; }))
      .def(Method("close_descriptor(self)", [](Buffer& self) { self.memory->close_descriptor(); }))
      .def(Method("tensor(self, start, dtype, shape, strides)", &Buffer::tensor))
      .def(Method("load(self, index)", load))
      .def(Method("store(self, index, value)", store));
}

}  // namespace plait::python
