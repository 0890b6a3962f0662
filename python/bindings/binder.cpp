#include "binder.h"

#include <string>
#include <utility>

#include "ops/results.h"

namespace plait::python {

void Binder::variadic_method(const char* name, Tensor (*op)(const Tensor&, const Dims&),
                             const char* argument, const char* doc) {
  tensor.def(name, op, nb::arg(argument), doc);
  tensor.def(
      name,
      [=](const Tensor& self, const nb::args& dims) { return op(self, variadic_dims(name, dims)); },
      nb::arg(argument));
}

void Binder::alias(const char* alias, const char* name) {
  for (const nb::handle scope : {nb::handle(module), nb::handle(tensor)}) {
    for (const char* suffix : {"", "_"}) {
      const std::string original = name + std::string(suffix);
      if (!nb::hasattr(scope, original.c_str())) continue;
      scope.attr((alias + std::string(suffix)).c_str()) = scope.attr(original.c_str());
    }
  }
}

Tensor deliver(std::string_view op, const Tensor& out, Tensor result,
               const std::vector<Tensor>& inputs) {
  return out.defined() ? assign_out(op, out, result, inputs) : std::move(result);
}

TensorOptions make_options(OptionalDType dtype, const OptionalDevice& device, bool requires_grad) {
  return {dtype, device ? device->get() : default_device(), requires_grad};
}

TensorOptions make_like_options(OptionalDType dtype, const OptionalDevice& device,
                                bool requires_grad) {
  return {dtype, device ? std::optional(device->get()) : std::nullopt, requires_grad};
}

Dims variadic_dims(std::string_view op, const nb::args& arguments) {
  Dims dims;
  const nb::object given = arguments.size() == 1 ? nb::borrow(arguments[0]) : nb::object(arguments);
  PLAIT_CHECK_AS(TypeError, arguments.size() > 0 && load_dims(given, dims),
                 "{}: expected integers or one tuple of them, but got {:.200}", op,
                 nb::repr(given).c_str());
  return dims;
}

nb::typed<nb::tuple, Tensor, nb::ellipsis> to_tuple(const std::vector<Tensor>& tensors) {
  return nb::tuple(nb::cast(tensors));
}

}  // namespace plait::python
