#pragma once

// `__torch_function__`. This side only tells quickly whether a call may be overridden;
// plait/overrides/_dispatch.py does the rest.

#include "casters.h"

namespace plait::python {

/// Until a mode has been entered on some thread, only arguments can override a call.
inline bool modes_were_used = false;
inline PyTypeObject* plain_tensor_type = nullptr;

/// What `may_override` asks where it cannot tell at a glance.
bool has_override(PyObject* const* values, size_t count) noexcept;

/// Whether a mode or an argument must see this vectorcall first.
inline bool may_override(PyObject* const* args, size_t nargs, PyObject* kwnames) noexcept {
  const size_t count = nargs + (kwnames != nullptr ? PyTuple_GET_SIZE(kwnames) : 0);
  bool is_plain = !modes_were_used;
  for (size_t i = 0; is_plain && i < count; ++i) {
    const PyTypeObject* type = Py_TYPE(args[i]);
    is_plain = type == plain_tensor_type || type == &PyLong_Type || type == &PyFloat_Type;
  }
  return !is_plain && has_override(args, count);
}

/// Gives the call to them. Returns a new reference, or null with Python's error set.
PyObject* call_override(PyObject* function, PyObject* const* args, size_t nargs,
                        PyObject* kwnames) noexcept;

/// A view of all of `tensor` that has this class. No constructor is run.
nb::object as_subclass(const Tensor& tensor, nb::handle type);
/// The same for a leaf over the values of `data`.
nb::object make_subclass(nb::handle type, const Tensor& data, bool requires_grad);

}  // namespace plait::python
