#include "plait/ops/rejection_samplers.h"

#include <limits>

#include "ops/attributes/rejection_sampler.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/pointwise/special_function.h"
#include "ops/random/sampler.h"
#include "ops/value_checks.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/random.h"
#include "plait/ops/softmax.h"

namespace plait {
namespace {

class RejectionSampler final : public StructuredOp<RejectionSampler, RejectionSamplerAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), inputs[0].dtype())};
  }

  // The implicit reparameterization of Figurnov, Mohamed and Mnih (2018): a gamma sample moves
  // with its shape so that its quantile stays the same.
  Gradient gradient() const override { return is_gamma() ? Gradient::Defined : Gradient::None; }
  void save(SaveRequest& request) const override {
    request.save_input(0);
    request.save_output(0);
  }
  TensorList backward(const BackwardContext& context) const override {
    return {context.grad() * slope(context.input(0), context.output())};
  }
  TensorList jvp(const Tangents& tangents) const override {
    return {is_gamma() ? tangents.of(0) * slope(tangents.input(0), tangents.output()) : Tensor()};
  }

  /// Samples that share their random numbers are drawn one by one.
  TensorList vmap(const Batch& batch) const override {
    return batch.draws_differently ? batch.through(*this) : TensorList();
  }

 private:
  bool is_gamma() const { return attributes.law == RejectionLaw::Gamma; }
  static Tensor slope(const Tensor& shape, const Tensor& sample) {
    return special_function(SpecialFunction::GammaQuantileSlope, shape, sample);
  }
};

const KernelRule kRule(+[](const RejectionSamplerAttributes& sampler, const Operands& given) {
  given.expect(sampler.law <= RejectionLaw::Binomial, "a known law");
  const bool takes_two = sampler.law == RejectionLaw::Binomial;
  given.expect(given.inputs().size() == (takes_two ? 2 : 1), "an input for each parameter");
  const Tensor& first = given.floats(0);
  if (takes_two) given.shaped(1, first.shape(), first.dtype());
  return RejectionSampler(sampler);
});

Tensor draw(RejectionLaw law, std::initializer_list<Tensor> parameters,
            const Generator& generator) {
  return apply_one(RejectionSampler({stream_for(*parameters.begin(), generator), law}), parameters);
}

/// The smallest normal value of a dtype, and its largest value below 1.
std::pair<double, double> open_unit_interval(DType dtype) {
  if (dtype == DType::Float64) return {0x1p-1022, 1 - 0x1p-53};
  if (dtype == DType::Float16) return {0x1p-14, 1 - 0x1p-11};
  return {0x1p-126, dtype == DType::Float32 ? 1 - 0x1p-24 : 1 - 0x1p-8};
}

}  // namespace

Tensor standard_gamma(const Tensor& concentration, const Generator& generator) {
  check_floating("standard_gamma", concentration.dtype());
  return draw(RejectionLaw::Gamma, {concentration}, generator);
}

Tensor sample_dirichlet(const Tensor& concentration, const Generator& generator) {
  check_floating("sample_dirichlet", concentration.dtype());
  PLAIT_CHECK(concentration.dim() > 0,
              "sample_dirichlet: expected at least one dimension, but got none");
  // Gamma samples of a small shape underflow, so they are made as logarithms: Gamma(a) is
  // Gamma(a + 1) * U^(1 / a).
  const Tensor shape = widened(concentration);
  const Tensor is_small = shape < 1;
  const Tensor log_uniform = log1p(-rand(shape.shape(), shape.options(), generator));
  const Tensor log_gamma =
      log(standard_gamma(shape + is_small, generator)) + where(is_small, log_uniform, 0) / shape;
  const auto [lowest, highest] = open_unit_interval(concentration.dtype());
  return clamp(softmax(log_gamma, -1), lowest, highest).to(concentration.dtype());
}

Tensor standard_von_mises(const Tensor& concentration, const Generator& generator) {
  check_floating("standard_von_mises", concentration.dtype());
  return draw(RejectionLaw::VonMises, {concentration}, generator);
}

Tensor binomial(const Tensor& count, const Tensor& prob, const Generator& generator) {
  PLAIT_CHECK_AS(ValueError, count.is_floating_point() && prob.is_floating_point(),
                 "binomial: expected floating-point tensors, but got {} and {}", count.dtype(),
                 prob.dtype());
  check_same_dtype("binomial", count, prob);
  const Dims shape = broadcast_shapes("binomial", count.shape(), prob.shape());
  require_within(count.detach(), "binomial: expected finite counts of at least 0, but got {}", 0,
                 std::numeric_limits<double>::max());
  require_within(prob.detach(), "binomial: expected probabilities from 0 to 1, but got {}", 0, 1);
  return draw(RejectionLaw::Binomial, {count.expand(shape), prob.expand(shape)}, generator);
}

}  // namespace plait
