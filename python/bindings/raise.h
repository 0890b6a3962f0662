#pragma once

#include <nanobind/nanobind.h>

#include <cstring>
#include <exception>

namespace plait::python {

/// Sets Python's error. Messages can hold file names, which need not be UTF-8.
inline void raise(PyObject* type, const std::exception& error) {
  const nanobind::object message = nanobind::steal(PyUnicode_DecodeUTF8(
      error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "backslashreplace"));
  if (message.is_valid()) PyErr_SetObject(type, message.ptr());
}

}  // namespace plait::python
