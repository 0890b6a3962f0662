#include "held_object.h"

#include <unistd.h>

#include <atomic>
#include <utility>

namespace plait::python {
namespace {

std::atomic<int64_t> alive = 0;

}  // namespace

HeldObject::HeldObject(nb::handle object) : object_(object.inc_ref().ptr()) { ++alive; }

HeldObject::HeldObject(const HeldObject& other) : object_(other.object_) {
  const nb::gil_scoped_acquire locked;
  Py_XINCREF(object_);
  ++alive;
}

HeldObject::HeldObject(HeldObject&& other) noexcept
    : object_(std::exchange(other.object_, nullptr)) {
  ++alive;
}

HeldObject::~HeldObject() {
  --alive;
  if (object_ == nullptr || !nb::is_alive()) return;
  if (const nb::gil_scoped_acquire locked; locked) Py_DECREF(object_);
}

nb::object HeldObject::release() { return nb::steal(std::exchange(object_, nullptr)); }

bool HeldObject::any() { return alive > 0; }

nb::object call_back(nb::handle function, const nb::tuple& arguments) {
  // The callee could drop the last other reference to itself.
  const nb::object callee = nb::borrow(function);
  PyObject* result = nullptr;
  try {
    result = PyObject_Call(callee.ptr(), arguments.ptr(), nullptr);
  } catch (...) {
    // An exiting interpreter is unwinding this daemon thread; see `Unlocked` in host.cpp.
    while (true) pause();
  }
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace plait::python
