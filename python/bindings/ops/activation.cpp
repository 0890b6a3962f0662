// The functions that PyTorch keeps in nn.functional alone are private here.

#include "plait/ops/activation.h"

#include "binder.h"

namespace plait::python {
namespace {

/// Binds `name` and its in-place form as functions.
template <typename Function, typename InPlace, typename... Settings>
void bind_both(nb::module_& module, const char* name, Function function, InPlace in_place,
               const Settings&... settings) {
  const char* bare = name + (*name == '_' ? 1 : 0);
  module.def(name, function, "input"_a, settings...,
             fmt::format("See `nn.functional.{}`.", bare).c_str());
  module.def(fmt::format("{}_", name).c_str(), in_place, "input"_a, settings...,
             in_place_doc(bare).c_str());
}

template <auto kFunction>
Tensor with_generator(const Tensor& input, double lower, double upper, bool training,
                      const Generator* generator) {
  return kFunction(input, lower, upper, training, generator ? *generator : default_generator());
}

}  // namespace

void bind_activation(Binder& binder) {
  nb::module_& module = binder.module;
  bind_both(module, "_hardtanh", hardtanh, hardtanh_, "min_val"_a = -1.0, "max_val"_a = 1.0);
  bind_both(module, "_relu6", relu6, relu6_);
  bind_both(module, "_elu", elu, elu_, "alpha"_a = 1.0);
  bind_both(module, "_mish", mish, mish_);
  bind_both(module, "_hardsigmoid", hardsigmoid, hardsigmoid_);
  bind_both(module, "_hardswish", hardswish, hardswish_);
  bind_both(module, "threshold", threshold, threshold_, "threshold"_a, "value"_a);
  bind_both(module, "celu", celu, celu_, "alpha"_a = 1.0);
  bind_both(module, "selu", selu, selu_);
  bind_both(module, "rrelu", with_generator<rrelu>, with_generator<rrelu_>, "lower"_a = 1.0 / 8,
            "upper"_a = 1.0 / 3, "training"_a = false, "generator"_a = nb::none());
  module.def("_softplus", softplus, "input"_a, "beta"_a, "threshold"_a);
  module.def("_softsign", softsign, "input"_a);
  module.def("_logsigmoid", logsigmoid, "input"_a);
  module.def("_softshrink", softshrink, "input"_a, "lambd"_a);
  module.def("_tanhshrink", tanhshrink, "input"_a);
  module.def("_glu", glu, "input"_a, "dim"_a);
  module.def("_gumbel_softmax", [](const Tensor& logits, double tau, bool hard, int64_t dim) {
    return gumbel_softmax(logits, tau, hard, dim);
  });
  module.def(
      "hardshrink",
      [](const Tensor& input, double lambd, const Tensor& out) {
        return deliver("hardshrink", out, hardshrink(input, lambd), {input});
      },
      "input"_a, "lambd"_a = 0.5, nb::kw_only(), PLAIT_OUT_KEYWORD,
      "0 where |input| is at most lambd, otherwise input.");
  binder.tensor.def("hardshrink", hardshrink, "lambd"_a = 0.5, "See `plait.hardshrink`.");
  binder.function_and_method("prelu", prelu, "weight"_a,
                             "leaky_relu with one slope, or with one for each channel.");
}

}  // namespace plait::python
