#pragma once

#include <cmath>
#include <string_view>
#include <utility>

#include "core/op.h"
#include "ops/attributes/random.h"
#include "ops/kernel_rule.h"
#include "plait/generator.h"
#include "plait/ops/creation.h"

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
