// What `plait.nn.init` calls.

#include "plait/nn/init.h"

#include <nanobind/stl/pair.h>

#include <utility>

#include "binder.h"

namespace plait::python {
namespace {

namespace init = nn::init;
using OptionalGenerator = std::optional<Generator>;

template <auto kFill>
void bind_with_gain(Binder& binder, const char* name) {
  binder.module.def(
      name,
      [](const Tensor& tensor, double gain, const OptionalGenerator& generator) {
        return kFill(tensor, gain, generator.value_or(default_generator()));
      },
      "tensor"_a, "gain"_a, "generator"_a.none());
}

template <auto kFill>
void bind_kaiming(Binder& binder, const char* name) {
  binder.module.def(
      name,
      [](const Tensor& tensor, double a, bool fan_out, init::Nonlinearity nonlinearity,
         const OptionalGenerator& generator) {
        const auto mode = fan_out ? init::FanMode::FanOut : init::FanMode::FanIn;
        return kFill(tensor, {a, mode, nonlinearity}, generator.value_or(default_generator()));
      },
      "tensor"_a, "a"_a, "fan_out"_a, "nonlinearity"_a, "generator"_a.none());
}

}  // namespace

void bind_init(Binder& binder) {
  nb::module_& module = binder.module;
  nb::enum_<init::Nonlinearity>(module, "_Nonlinearity")
      .value("Linear", init::Nonlinearity::Linear)
      .value("Sigmoid", init::Nonlinearity::Sigmoid)
      .value("Tanh", init::Nonlinearity::Tanh)
      .value("ReLU", init::Nonlinearity::ReLU)
      .value("LeakyReLU", init::Nonlinearity::LeakyReLU)
      .value("SELU", init::Nonlinearity::SELU);
  module.def("_calculate_gain", init::calculate_gain, "nonlinearity"_a, "negative_slope"_a);
  module.def("_fans", [](const Tensor& weight) {
    const init::Fans fans = init::fans(weight);
    return std::pair(fans.in, fans.out);
  });
  module.def("_eye_", init::eye_, "tensor"_a);
  module.def(
      "_trunc_normal_",
      [](const Tensor& tensor, double mean, double std, double a, double b,
         const OptionalGenerator& generator) {
        return init::trunc_normal_(tensor, mean, std, a, b,
                                   generator.value_or(default_generator()));
      },
      "tensor"_a, "mean"_a, "std"_a, "a"_a, "b"_a, "generator"_a.none());
  bind_with_gain<init::xavier_uniform_>(binder, "_xavier_uniform_");
  bind_with_gain<init::xavier_normal_>(binder, "_xavier_normal_");
  bind_kaiming<init::kaiming_uniform_>(binder, "_kaiming_uniform_");
  bind_kaiming<init::kaiming_normal_>(binder, "_kaiming_normal_");
  bind_with_gain<init::orthogonal_>(binder, "_orthogonal_");
  module.def("_dirac_", init::dirac_, "tensor"_a, "groups"_a);
  module.def(
      "_sparse_",
      [](const Tensor& tensor, double sparsity, double std, const OptionalGenerator& generator) {
        return init::sparse_(tensor, sparsity, std, generator.value_or(default_generator()));
      },
      "tensor"_a, "sparsity"_a, "std"_a, "generator"_a.none());
  module.def("_reset_weight_and_bias", init::reset_weight_and_bias, "weight"_a, "bias"_a.none());
}

}  // namespace plait::python
