#pragma once

#include <cmath>
#include <string_view>
#include <type_traits>
#include <utility>

#include "core/op.h"
#include "ops/attributes/random.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"
#include "plait/generator.h"
#include "plait/ops/creation.h"
#include "plait/ops/sort.h"

namespace plait {

/// Fills `result` with random numbers. Its one input is the tensor that it overwrites, or whose
/// device and packing it follows.
template <typename Attributes>
class Sampler final : public StructuredOp<Sampler<Attributes>, Attributes> {
 public:
  Sampler(const Attributes& values, ResultSpec result)
      : StructuredOp<Sampler, Attributes>(values), result_(std::move(result)) {}

  ResultSpecs infer(TensorSpan /*inputs*/) const override { return {result_}; }
  bool can_overwrite(size_t /*input*/) const override { return true; }

  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override {
    return {zeros_like(context.grad())};
  }

  TensorList jvp(const Tangents& /*tangents*/) const override { return {Tensor()}; }
  TensorList vmap(const Batch& batch) const override {
    const Attributes& draws = this->attributes;
    const Tensor input = batch.expanded(0).detach();
    const ResultSpec all = batch.result();
    if (!batch.draws_differently) {
      // Only a sampler that reads its input needs to run for each sample.
      if (!requires { draws.part; }) return {};
      return {apply_one(*this, {input[0]}).expand(all.layout.shape)};
    }
    if constexpr (std::is_same_v<Attributes, PermutationAttributes>) {
      const Sampler<UniformAttributes> keys(
          {draws.stream}, ResultSpec::contiguous(all.layout.shape, DType::Float64));
      return {argsort(apply_one(keys, {input}), -1)};
    } else {
      return plait::apply(Sampler(draws, all), {input});
    }
  }

 private:
  ResultSpec result_;
};

/// Meta tensors use up no numbers, so that a dry run changes no later sample.
inline RandomStream stream_for(const Tensor& tensor, const Generator& generator) {
  return tensor.device().is_meta() ? RandomStream{} : generator.next_stream();
}

/// The `threshold` of BernoulliAttributes for a probability in [0, 1].
inline uint64_t bernoulli_threshold(double p) {
  return static_cast<uint64_t>(std::llround(p * 0x1p32));
}

/// For a KernelRule: checks a sampler's attributes against the `shape` that it fills.
template <typename Attributes>
void check_draws(const Attributes& draws, const Dims& shape, const Operands& given) {
  if constexpr (requires { draws.threshold; }) {
    given.expect(draws.threshold <= uint64_t{1} << 32, "a threshold of at most 2^32");
  }
  const auto& [whole, origin] = draws.part;
  if (draws.part.is_whole()) return;
  check_shape(Attributes::kName, whole);
  given.expect(whole.size() == shape.size() && origin.size() == shape.size(),
               "a part of the output's rank");
  for (size_t d = 0; d < shape.size(); ++d) {
    given.expect(origin[d] >= 0 && origin[d] <= whole[d] - shape[d], "a part within the whole");
  }
}

inline void check_probability(std::string_view op, double p) {
  PLAIT_CHECK(p >= 0 && p <= 1, "{}: expected a probability between 0 and 1, but got {}", op, p);
}

}  // namespace plait
