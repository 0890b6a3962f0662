#pragma once

// The settings of optimizers and schedulers, between Python objects and plain values.

#include <optional>

#include "binder.h"
#include "plait/serialize.h"

namespace plait::python {

/// What is no number, tensor or container becomes its text, which the reader of the setting then
/// refuses by name.
Checkpoint from_setting(nb::handle object, int depth = 0);
/// Unlike `to_python`, this needs nothing of the package, which may still be importing.
nb::object to_setting(const Checkpoint& value);

/// An `optim::Lookup` over a dict.
inline auto items_of(nb::handle dict) {
  PLAIT_CHECK_AS(TypeError, PyDict_Check(dict.ptr()),
                 "optimizer: expected a dict of options or state, but got {}", type_of(dict));
  return [dict](const char* key) {
    const nb::object value = nb::borrow(PyDict_GetItemString(dict.ptr(), key));
    return value.is_valid() ? std::optional(from_setting(value)) : std::nullopt;
  };
}

}  // namespace plait::python
