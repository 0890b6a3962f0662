// What the parser does around an op: `out=`, the in-place form, and the keywords of factories.

#include <algorithm>

#include "binder.h"
#include "ops/results.h"
#include "ops/transform_rules.h"
#include "parser/arguments.h"
#include "plait/accelerator.h"

namespace plait::python {
namespace {

/// The tensors among the arguments and in their lists, but for `out`.
std::vector<Tensor> inputs_of(const Overload& overload, const Arguments& arguments) {
  std::vector<Tensor> inputs;
  const auto note = [&](nb::handle object) {
    if (const Tensor* tensor = as_tensor(object)) inputs.push_back(*tensor);
  };
  for (size_t i = 0; i < overload.parameters.size(); ++i) {
    const nb::handle object = arguments.objects()[i];
    if (i == overload.out) continue;
    note(object);
    if (is_list(object)) std::for_each(object.begin(), object.end(), note);
  }
  return inputs;
}

void decide_from(const Tensor& destination, const Overload& overload, Arguments& arguments) {
  const auto fill = [&](std::string_view name, const auto& value) {
    const std::optional<size_t> index = overload.find(name);
    if (index && arguments.objects()[*index] == Py_None) arguments.replace(*index, nb::cast(value));
  };
  fill("dtype", destination.dtype());
  fill("device", destination.device());
}

nb::object run_factory(const Overload& overload, Arguments& arguments) {
  const size_t first = overload.first_option;
  const OptionalDevice& device = arguments.loaded<OptionalDevice>(first + 1);
  make_caster<TensorOptions> options;
  options.value = {.dtype = arguments.loaded<OptionalDType>(first),
                   .requires_grad = arguments.loaded<bool>(first + 2)};
  if (device) {
    options.value.device = device->get();
  } else if (overload.parameters[0].type != &kArgumentType<Tensor>) {
    options.value.device = default_device();  // `ones_like` and its kin follow their tensor
  }
  arguments.point(*overload.options_slot, &options);
  nb::object result = arguments.run();
  // Without an accelerator, `pin_memory` is a hint that has nothing to act on.
  if (arguments.objects()[first + 4] != Py_True || !current_accelerator()) return result;
  const Tensor& values = *as_tensor(result);
  return nb::cast(pin_memory(values.detach()).requires_grad_(values.requires_grad()));
}

void check_exact(std::string_view op, const char* name, const Tensor& destination,
                 const Tensor& result) {
  PLAIT_CHECK(destination.dtype() == result.dtype(), "{}: expected {} to have dtype {}, but got {}",
              op, name, result.dtype(), destination.dtype());
}

void deliver(std::string_view op, const Overload& overload, const Tensor& out, const Tensor& result,
             const std::vector<Tensor>& inputs) {
  if (overload.has(kExactOut)) check_exact(op, "`out`", out, result);
  if (!overload.options_slot) {
    assign_out(op, out, result, inputs);
    return;
  }
  PLAIT_CHECK(out.device() == result.device(), "{}: expected `out` on {}, but got {}", op,
              result.device(), out.device());
  assign_out(op, out, result.detach(), {});
  if (result.requires_grad()) out.requires_grad_();
}

/// No result is written unless all can be.
nb::object deliver_all(std::string_view op, const Tensors& out, const nb::object& returned,
                       const std::vector<Tensor>& inputs) {
  const auto results = nb::cast<Tensors>(returned);
  PLAIT_CHECK_AS(TypeError, out.size() == results.size(),
                 "{}: expected `out` to hold {} tensors, but got {}", op, results.size(),
                 out.size());
  for (size_t i = 0; i < out.size(); ++i) {
    PLAIT_CHECK(out[i].dtype() == results[i].dtype(),
                "{}: expected `out` to have the results' dtypes, but got {} for a result of {}", op,
                out[i].dtype(), results[i].dtype());
  }
  for (size_t i = 0; i < out.size(); ++i) {
    prepare_out(op, out[i], results[i].shape(), results[i].dtype(), inputs);
  }
  for (size_t i = 0; i < out.size(); ++i) out[i].copy_(results[i]);
  const nb::tuple written = to_tuple(out);
  return PyTuple_CheckExact(returned.ptr()) ? nb::object(written) : returned.type()(*written);
}

nb::object run_in_place(std::string_view op, const Overload& overload, Arguments& arguments) {
  const nb::handle object = arguments.objects()[0];
  const Tensor* self = as_tensor(object);
  if (self == nullptr) return {};
  if (overload.has(kDecidingOut)) decide_from(*self, overload, arguments);
  // A gradient may read the old values.
  if (std::ranges::any_of(inputs_of(overload, arguments), may_be_differentiated)) {
    arguments.replace(0, nb::cast(self->clone()));
  }
  if (!arguments.load()) return {};
  const auto result = nb::cast<Tensor>(arguments.run());
  if (overload.has(kExactOut)) check_exact(op, "the tensor", *self, result);
  assign_in_place(op, *self, result);
  return nb::borrow(object);
}

}  // namespace

nb::object run_with_forms(const Function& function, const Overload& overload,
                          Arguments& arguments) {
  const std::string_view op = function.shown_name;
  if (overload.is_in_place()) return run_in_place(op, overload, arguments);
  const nb::handle out = overload.out ? arguments.objects()[*overload.out] : Py_None;
  const Tensor* destination = out.is_none() ? nullptr : as_tensor(out);
  if (destination && overload.has(kDecidingOut)) decide_from(*destination, overload, arguments);
  if (!arguments.load()) return {};
  nb::object result = overload.options_slot ? run_factory(overload, arguments) : arguments.run();
  if (out.is_none()) return result;

  const std::vector<Tensor> inputs = inputs_of(overload, arguments);
  if (!overload.callable.returns_tensor) {
    return deliver_all(op, *arguments.loaded<OutList>(*overload.out), result, inputs);
  }
  deliver(op, overload, *destination, nb::cast<Tensor>(result), inputs);
  return nb::borrow(out);
}

}  // namespace plait::python
