#pragma once

#include <optional>
#include <string>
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

  /// Binds a method that takes its sizes as one argument or one by one.
  void variadic_method(const char* name, Tensor (*op)(const Tensor&, const Dims&),
                       const char* argument, const char* doc);

  /// Makes `alias` a further name of whatever function and methods `name` has.
  void alias(const char* alias, const char* name);
};

using OptionalDType = std::optional<DType>;
using OptionalDevice = std::optional<DeviceArgument>;
using OptionalFormat = std::optional<MemoryFormat>;

#define PLAIT_OUT_KEYWORD "out"_a.none() = nb::none()

/// `result`, or `out` once that holds the result, if it was given.
Tensor deliver(std::string_view op, const Tensor& out, Tensor result,
               const std::vector<Tensor>& inputs);

/// The keywords that every factory takes, in the order of `make_options`.
#define PLAIT_FACTORY_KEYWORDS \
  "dtype"_a = nb::none(), "device"_a = nb::none(), "requires_grad"_a = false

/// Without a device, it names this thread's default one.
TensorOptions make_options(OptionalDType dtype, const OptionalDevice& device, bool requires_grad);
/// For factories that take what is left open from another tensor.
TensorOptions make_like_options(OptionalDType dtype, const OptionalDevice& device,
                                bool requires_grad);

/// What `set_default_device` or `with device` has chosen on this thread.
std::optional<Device> default_device();

/// Reads sizes given as `f(2, 3)` or as `f((2, 3))`. Throws TypeError for anything else.
Dims variadic_dims(std::string_view op, const nb::args& arguments);

nb::typed<nb::tuple, Tensor, nb::ellipsis> to_tuple(const std::vector<Tensor>& tensors);

inline std::string in_place_doc(std::string_view op) { return fmt::format("`{}` in place.", op); }

/// The name of the object's type, for messages.
inline std::string_view type_of(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

}  // namespace plait::python
