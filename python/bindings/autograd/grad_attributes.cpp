#include "autograd/grad_attributes.h"

#include <memory>
#include <utility>

#include "core/tensor_impl.h"
#include "held_object.h"

namespace plait::python {

void keep_attributes_of_gradients(nb::handle tensor_type) {
  auto* type = reinterpret_cast<PyTypeObject*>(tensor_type.ptr());
  static const destructor free_object = type->tp_dealloc;
  static const Py_ssize_t dict_offset = type->tp_dictoffset;
  type->tp_dealloc = [](PyObject* self) {
    PyObject* dict = *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(self) + dict_offset);
    const Tensor* tensor = dict != nullptr && PyDict_Size(dict) > 0 ? as_tensor(self) : nullptr;
    if (tensor != nullptr && tensor->impl().keeps_host_attributes &&
        !tensor->impl().host_attributes) {
      tensor->impl().host_attributes = std::make_shared<HeldObject>(dict);
    }
    free_object(self);
  };
}

nb::object gradient_object(const Tensor& grad) {
  nb::object object = nb::cast(grad);
  if (!grad.defined()) return object;
  grad.impl().keeps_host_attributes = true;
  if (const std::shared_ptr<void> kept = std::exchange(grad.impl().host_attributes, nullptr)) {
    const nb::handle dict = static_cast<HeldObject*>(kept.get())->get();
    if (!dict.is_none()) object.attr("__dict__") = dict;
  }
  return object;
}

}  // namespace plait::python
