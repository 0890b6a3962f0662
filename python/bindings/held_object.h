#pragma once

#include <cstdint>

#include "binder.h"

namespace plait::python {

/// A Python object that C++ code keeps, and may free on any thread or after the interpreter's end.
class HeldObject {
 public:
  explicit HeldObject(nb::handle object);
  HeldObject(const HeldObject& other);
  HeldObject(HeldObject&& other) noexcept;
  HeldObject& operator=(const HeldObject&) = delete;
  ~HeldObject();

  /// None once the cycle collector has taken the object.
  nb::handle get() const { return object_ != nullptr ? object_ : Py_None; }
  nb::object release();

  /// Whether any of these exist.
  static bool any();

 private:
  PyObject* object_;
};

/// Calls Python from beneath C++ frames. The caller holds the interpreter's lock.
nb::object call_back(nb::handle function, const nb::tuple& arguments);

}  // namespace plait::python
