// What `plait.nn.init` and `plait.nn.utils` call.

#include "plait/nn/init.h"

#include "binder.h"
#include "plait/nn/clip_grad.h"

namespace plait::python {
namespace {

namespace init = nn::init;

template <auto kFill>
Tensor kaiming(const Tensor& tensor, double a, bool fan_out, init::Nonlinearity nonlinearity,
               const Generator& generator) {
  const auto mode = fan_out ? init::FanMode::FanOut : init::FanMode::FanIn;
  return kFill(tensor, {a, mode, nonlinearity}, generator);
}

std::pair<int64_t, int64_t> fans(const Tensor& weight) {
  const auto [in, out] = init::fans(weight);
  return {in, out};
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
  def(module, "_calculate_gain(nonlinearity, param)", init::calculate_gain);
  def(module, "_fans(tensor)", fans);
  def(module, "_eye_(tensor)", init::eye_);
  def(module, "_trunc_normal_(tensor, mean, std, a, b, generator?)", init::trunc_normal_);
  def(module, "_xavier_uniform_(tensor, gain, generator?)", init::xavier_uniform_);
  def(module, "_xavier_normal_(tensor, gain, generator?)", init::xavier_normal_);
  const std::string rest = "(tensor, a, fan_out, nonlinearity, generator?)";
  def(module, "_kaiming_uniform_" + rest, kaiming<init::kaiming_uniform_>);
  def(module, "_kaiming_normal_" + rest, kaiming<init::kaiming_normal_>);
  def(module, "_orthogonal_(tensor, gain, generator?)", init::orthogonal_);
  def(module, "_dirac_(tensor, groups)", init::dirac_);
  def(module, "_sparse_(tensor, sparsity, std, generator?)", init::sparse_);
  def(module, "_get_total_norm(tensors, norm_type, error_if_nonfinite)", nn::get_total_norm);
  def(module, "_clip_grads_with_norm_(parameters, max_norm, total_norm)",
      nn::clip_grads_with_norm_);
  def(module, "_clip_grad_norm_(parameters, max_norm, norm_type, error_if_nonfinite)",
      nn::clip_grad_norm_);
  def(module, "_clip_grad_value_(parameters, clip_value)", nn::clip_grad_value_);
}

}  // namespace plait::python
