#pragma once

#include "parser/define.h"

namespace plait::python {

/// What plait's other extensions need to pass tensors and to use the parser.
/// `_C._tensor_exchange()` is a capsule of it.
struct TensorExchange {
  decltype(&python::as_tensor) as_tensor;
  nb::handle (*wrap)(const Tensor& tensor) noexcept;
  decltype(&python::define) define;
  decltype(&python::define_property) define_property;
  decltype(&python::unconstructed) unconstructed;
};

}  // namespace plait::python
