#pragma once

#include "casters.h"

namespace plait::python {

/// What plait's other extensions need to pass tensors. `_C._tensor_exchange()` is a capsule of it.
struct TensorExchange {
  const Tensor* (*as_tensor)(nb::handle object) noexcept;
  nb::handle (*wrap)(const Tensor& tensor) noexcept;
};

}  // namespace plait::python
