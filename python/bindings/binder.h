#pragma once

#include <optional>
#include <string_view>

#include "casters.h"
#include "core/check.h"
#include "plait/tensor.h"

namespace plait::python {

using namespace nb::literals;

/// What each family's `bind_*` function adds to. Names in the module that do not start with an
/// underscore become names of the `plait` package.
struct Binder {
  nb::module_ module;
  nb::class_<TensorObject> tensor;

  /// Binds `plait.name(input, ...)` and `Tensor.name(...)`. `extra` describes the arguments after
  /// the first.
  template <typename Function, typename... Extra>
  void function_and_method(const char* name, Function function, const Extra&... extra) {
    module.def(name, function, "input"_a, extra...);
    tensor.def(name, function, extra...);
  }
};

using OptionalDType = std::optional<DType>;
using OptionalDevice = std::optional<DeviceArgument>;

/// The keywords that every factory takes, in the order of `make_options`.
#define PLAIT_FACTORY_KEYWORDS \
  "dtype"_a = nb::none(), "device"_a = nb::none(), "requires_grad"_a = false

TensorOptions make_options(OptionalDType dtype, const OptionalDevice& device, bool requires_grad);

/// Reads sizes given as `f(2, 3)` or as `f((2, 3))`. Throws TypeError for anything else.
Dims variadic_dims(std::string_view op, const nb::args& arguments);

}  // namespace plait::python
