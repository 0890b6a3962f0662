#include <algorithm>

#include "ops/creation/copy.h"
#include "ops/pointwise/pointwise.h"
#include "ops/random/sampler.h"
#include "plait/ops/derived_samplers.h"
#include "plait/ops/random.h"

namespace plait {
namespace {

enum class Dropped : uint8_t { Elements, Channels, Rows, All };

/// Of the input, the mask and the scale. The gradient reads only the last two.
const Pointwise& masked_scale() {
  static const Pointwise& function =
      *new Pointwise("dropout", Rule::First, 3, [](const Variables& v) {
        const Expr factor = v.in[1] * v.in[2];
        return Formula{v.in[0] * factor, {v.g * factor}};
      });
  return function;
}

ResultSpec mask_spec(std::string_view op, const Tensor& input, Dropped dropped) {
  if (dropped == Dropped::Elements) {
    // In the input's physical order, so that both passes over it read straight through memory.
    return {layout_like(op, input, MemoryFormat::Preserve), DType::Bool, Packing::LikeInputs};
  }
  if (dropped == Dropped::All) return ResultSpec::contiguous({}, DType::Bool);
  const int64_t apart = dropped == Dropped::Rows ? 1 : 2;
  PLAIT_CHECK(input.dim() >= apart, "{}: expected an {} input, but got shape {}", op,
              apart == 1 ? "(N, ...)" : "(N, C, ...)", input.shape());
  Dims shape = input.shape();
  std::fill(shape.begin() + apart, shape.end(), 1);
  return ResultSpec::contiguous(shape, DType::Bool);
}

/// Which values stay; undefined if all do.
Tensor sample_mask(std::string_view op, const Tensor& input, Dropped dropped, double p,
                   bool training, const Generator& generator) {
  check_probability(op, p);
  if (!training || p == 0 || input.numel() == 0) return {};
  PLAIT_CHECK(input.is_floating_point(), "{}: expected a floating-point input, but got {}", op,
              input.dtype());
  const ResultSpec spec = mask_spec(op, input, dropped);
  const BernoulliAttributes keep{stream_for(input, generator), bernoulli_threshold(1 - p)};
  return apply_one(Sampler(keep, spec), {input.detach()});
}

double scale_for(double p) { return p == 1 ? 0 : 1 / (1 - p); }

}  // namespace

Tensor dropout(const Tensor& input, double p, bool training, const Generator& generator) {
  const Tensor mask = sample_mask("dropout", input, Dropped::Elements, p, training, generator);
  return mask.defined() ? masked_scale()({input, mask, scale_for(p)}) : input;
}

const Tensor& dropout_(const Tensor& input, double p, bool training, const Generator& generator) {
  const Tensor mask = sample_mask("dropout_", input, Dropped::Elements, p, training, generator);
  if (mask.defined()) masked_scale().in_place({input, mask, scale_for(p)});
  return input;
}

Tensor feature_dropout(const Tensor& input, double p, bool training, const Generator& generator) {
  const Tensor mask =
      sample_mask("feature_dropout", input, Dropped::Channels, p, training, generator);
  return mask.defined() ? masked_scale()({input, mask, scale_for(p)}) : input;
}

const Tensor& feature_dropout_(const Tensor& input, double p, bool training,
                               const Generator& generator) {
  const Tensor mask =
      sample_mask("feature_dropout_", input, Dropped::Channels, p, training, generator);
  if (mask.defined()) masked_scale().in_place({input, mask, scale_for(p)});
  return input;
}

Tensor stochastic_depth(const Tensor& input, double p, DepthMode mode, bool training,
                        const Generator& generator) {
  PLAIT_CHECK_AS(ValueError, p >= 0 && p <= 1,
                 "stochastic_depth: expected p from 0 to 1, but got {}", p);
  const Dropped dropped = mode == DepthMode::Row ? Dropped::Rows : Dropped::All;
  const Tensor mask = sample_mask("stochastic_depth", input, dropped, p, training, generator);
  return mask.defined() ? masked_scale()({input, mask, scale_for(p)}) : input;
}

}  // namespace plait
