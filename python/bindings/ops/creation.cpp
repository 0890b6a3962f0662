#include "plait/ops/creation.h"

#include <string>
#include <utility>

#include "binder.h"
#include "core/layout.h"

namespace plait::python {
namespace {

/// Makes a tensor of a shape; the format is never Preserve.
using Sized = Tensor (*)(const Dims&, const TensorOptions&, MemoryFormat);
using Like = Tensor (*)(const Tensor&, const TensorOptions&, MemoryFormat);

#define PLAIT_FACTORY_PARAMETERS \
  OptionalDType dtype, const OptionalDevice &device, bool requires_grad
#define PLAIT_FORMAT_KEYWORD "memory_format"_a = nb::none()

/// What `new_zeros` and its kin leave open comes from `model`.
TensorOptions options_like(const Tensor& model, PLAIT_FACTORY_PARAMETERS) {
  return {.dtype = dtype.value_or(model.dtype()),
          .device = device ? device->get() : model.device(),
          .requires_grad = requires_grad};
}

/// Binds `name`, `name_like` and `Tensor.new_name`. Sizes come one by one or as `size=`.
void bind_filled(Binder& binder, const char* name, Sized sized, Like like, const char* doc) {
  const auto function = [=](const Dims& size, PLAIT_FACTORY_PARAMETERS, OptionalFormat format) {
    check_shape(name, size);
    return sized(size, make_options(dtype, device, requires_grad),
                 format.value_or(MemoryFormat::Contiguous));
  };
  binder.module.def(name, function, "size"_a, nb::kw_only(), PLAIT_FACTORY_KEYWORDS,
                    PLAIT_FORMAT_KEYWORD, doc);
  binder.module.def(
      name,
      [=](const nb::args& size, PLAIT_FACTORY_PARAMETERS, OptionalFormat format) {
        return function(variadic_dims(name, size), dtype, device, requires_grad, format);
      },
      "size"_a, PLAIT_FACTORY_KEYWORDS, PLAIT_FORMAT_KEYWORD);

  binder.module.def(
      fmt::format("{}_like", name).c_str(),
      [like](const Tensor& input, PLAIT_FACTORY_PARAMETERS, OptionalFormat format) {
        return like(input, make_like_options(dtype, device, requires_grad),
                    format.value_or(MemoryFormat::Preserve));
      },
      "input"_a, nb::kw_only(), PLAIT_FACTORY_KEYWORDS, PLAIT_FORMAT_KEYWORD,
      "A new tensor with the input's shape, and by default its dtype and device.");

  const std::string method_name = fmt::format("new_{}", name);
  const auto method = [sized](const Tensor& self, const Dims& size, PLAIT_FACTORY_PARAMETERS) {
    return sized(size, options_like(self, dtype, device, requires_grad), MemoryFormat::Contiguous);
  };
  binder.tensor.def(method_name.c_str(), method, "size"_a, nb::kw_only(), PLAIT_FACTORY_KEYWORDS,
                    "A new tensor, by default of this one's dtype and device.");
  binder.tensor.def(
      method_name.c_str(),
      [=](const Tensor& self, const nb::args& size, PLAIT_FACTORY_PARAMETERS) {
        return method(self, variadic_dims(method_name, size), dtype, device, requires_grad);
      },
      "size"_a, PLAIT_FACTORY_KEYWORDS);
}

template <int kValue>
Tensor filled(const Dims& size, const TensorOptions& options, MemoryFormat format) {
  const Tensor result = empty(size, {.dtype = options.dtype, .device = options.device}, format);
  return result.fill_(kValue).requires_grad_(options.requires_grad);
}

void bind_full(Binder& binder) {
  binder.module.def(
      "full",
      [](const Dims& size, Scalar value, PLAIT_FACTORY_PARAMETERS) {
        return full(size, value, make_options(dtype, device, requires_grad));
      },
      "size"_a, "fill_value"_a, nb::kw_only(), PLAIT_FACTORY_KEYWORDS,
      "One value everywhere. Without a dtype, the kind of the value decides.");
  binder.module.def(
      "full_like",
      [](const Tensor& input, Scalar value, PLAIT_FACTORY_PARAMETERS, OptionalFormat format) {
        return full_like(input, value, make_like_options(dtype, device, requires_grad),
                         format.value_or(MemoryFormat::Preserve));
      },
      "input"_a, "fill_value"_a, nb::kw_only(), PLAIT_FACTORY_KEYWORDS, PLAIT_FORMAT_KEYWORD,
      "`full` with the input's shape, and by default its dtype and device.");
  binder.tensor.def(
      "new_full",
      [](const Tensor& self, const Dims& size, Scalar value, PLAIT_FACTORY_PARAMETERS) {
        return full(size, value, options_like(self, dtype, device, requires_grad));
      },
      "size"_a, "fill_value"_a, nb::kw_only(), PLAIT_FACTORY_KEYWORDS,
      "A new tensor, by default of this one's dtype and device.");
}

void bind_new_tensor(Binder& binder) {
  binder.tensor.def(
      "new_tensor",
      [](const Tensor& self, nb::handle data, PLAIT_FACTORY_PARAMETERS) {
        const TensorOptions options = options_like(self, dtype, device, requires_grad);
        return nb::cast<Tensor>(nb::module_::import_("plait._C")
                                    .attr("tensor")(data, "dtype"_a = options.dtype,
                                                    "device"_a = options.device,
                                                    "requires_grad"_a = requires_grad));
      },
      "data"_a, nb::kw_only(), PLAIT_FACTORY_KEYWORDS,
      "A copy of the data, by default with this tensor's dtype and device.");
}

void bind_sequences(nb::module_& module) {
  module.def(
      "arange",
      [](Scalar start, Scalar end, Scalar step, PLAIT_FACTORY_PARAMETERS) {
        return arange(start, end, step, make_options(dtype, device, requires_grad));
      },
      "start"_a, "end"_a, "step"_a = 1, nb::kw_only(), PLAIT_FACTORY_KEYWORDS,
      "start, start + step, ... up to but not including end.");
  module.def(
      "arange",
      [](Scalar end, Scalar step, PLAIT_FACTORY_PARAMETERS) {
        return arange(0, end, step, make_options(dtype, device, requires_grad));
      },
      "end"_a, nb::kw_only(), "step"_a = 1, PLAIT_FACTORY_KEYWORDS);
  module.def(
      "linspace",
      [](Scalar start, Scalar end, int64_t steps, PLAIT_FACTORY_PARAMETERS) {
        return linspace(start.as<double>(), end.as<double>(), steps,
                        make_options(dtype, device, requires_grad));
      },
      "start"_a, "end"_a, "steps"_a, nb::kw_only(), PLAIT_FACTORY_KEYWORDS,
      "Evenly spaced values, with both ends.");
  module.def(
      "logspace",
      [](Scalar start, Scalar end, int64_t steps, double base, PLAIT_FACTORY_PARAMETERS) {
        return logspace(start.as<double>(), end.as<double>(), steps, base,
                        make_options(dtype, device, requires_grad));
      },
      "start"_a, "end"_a, "steps"_a, "base"_a = 10.0, nb::kw_only(), PLAIT_FACTORY_KEYWORDS,
      "base to the power of each value of linspace.");
  module.def(
      "eye",
      [](int64_t rows, std::optional<int64_t> columns, PLAIT_FACTORY_PARAMETERS) {
        return eye(rows, columns, make_options(dtype, device, requires_grad));
      },
      "n"_a, "m"_a = nb::none(), nb::kw_only(), PLAIT_FACTORY_KEYWORDS,
      "Ones on the diagonal of a matrix of zeros.");
}

}  // namespace

void bind_creation(Binder& binder) {
  bind_filled(binder, "empty", empty, empty_like, "A tensor whose values are not yet set.");
  bind_filled(binder, "zeros", filled<0>, zeros_like, "A tensor of zeros.");
  bind_filled(binder, "ones", filled<1>, ones_like, "A tensor of ones.");
  bind_full(binder);
  bind_new_tensor(binder);
  bind_sequences(binder.module);
}

}  // namespace plait::python
