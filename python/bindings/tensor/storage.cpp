// A tensor's storage, whose class is in plait/storage.py, and what else tells of shared memory.

#include "binder.h"
#include "core/tensor_impl.h"
#include "io/raw_storage.h"

namespace plait::python {
namespace {

using Self = nb::pointer_and_handle<TensorObject>;

nb::object in_python(const char* name) { return nb::module_::import_("plait.storage").attr(name); }

nb::object set_memory(Self self, nb::handle source, nb::handle storage_offset, nb::handle size,
                      nb::handle stride) {
  in_python("_set")(self.h, source, storage_offset, size, stride);
  return nb::borrow(self.h);
}

bool is_set_to(const Tensor& self, const Tensor& other) {
  return self.impl().storage == other.impl().storage && self.impl().layout == other.impl().layout;
}

}  // namespace

void bind_storage(Binder& binder) {
  binder.method(
      "untyped_storage(self) -> plait.storage.UntypedStorage",
      [](const Tensor& self) { return in_python("_over")(io::storage_bytes(self)); },
      "The memory that this tensor and its views share, as bytes.");
  binder.method(
      "storage(self) -> plait.storage.TypedStorage",
      [](const Tensor& self) { return in_python("_typed")(io::storage_bytes(self), self.dtype()); },
      "The same memory, as elements of this tensor's dtype.");
  binder.method(
      "set_(self, source=None, storage_offset=None, size=None, stride=None) -> typing.Self",
      set_memory, "Makes this tensor a view of another tensor or of a storage, or else empty.");
  binder.method("is_set_to(self, tensor)", is_set_to,
                "Whether both are the same view of the same memory.");
  def(binder.module, "_storage_identity(tensor)", [](const Tensor& tensor) {
    return reinterpret_cast<uintptr_t>(tensor.impl().storage.get());
  });
}

}  // namespace plait::python
