#include "ops/attributes/batch_norm.h"

#include <array>

#include "core/dispatch.h"
#include "core/expression.h"

namespace plait {

std::vector<KernelLoop> BatchNormAttributes::as_loops(ViewSpan inputs) const {
  enum Operand : uint8_t { kInput, kMean, kVariance, kWeight, kBias };
  if (is_half(inputs[kVariance].dtype)) return {};
  constexpr int64_t kChannels = 1;
  const size_t scale_operand = inputs.size();
  const Expr scale = (inputs[kWeight].defined ? Expr::input(1) : 1) / sqrt(Expr::input(0) + eps);
  const Expr centered = Expr::input(0) - Expr::input(1);
  const Expr result = inputs[kBias].defined ? fma(centered, Expr::input(2), Expr::input(3))
                                            : centered * Expr::input(2);
  return {{to_program({&scale, 1}), {{kVariance}, {kWeight}}, kVariance},
          {to_program({&result, 1}),
           {{kInput}, {kMean, kChannels}, {scale_operand, kChannels}, {kBias, kChannels}}}};
}

// A device's thread keeps to a few channels, so it works out their factors once.

KernelLoop BatchNormAttributes::as_device_loop(ViewSpan inputs) const {
  enum Operand : uint8_t { kInput, kMean, kVariance, kWeight, kBias };
  const auto in = Expr::input;
  const Expr scale = (inputs[kWeight].defined ? in(kWeight) : 1) / sqrt(in(kVariance) + eps);
  const Expr centered = in(kInput)-in(kMean);
  const Expr result = inputs[kBias].defined ? fma(centered, scale, in(kBias)) : centered * scale;
  return {to_program({&result, 1}),
          {{kInput}, {kMean, 1}, {kVariance, 1}, {kWeight, 1}, {kBias, 1}}};
}

KernelLoop BatchNormGradientSumsAttributes::as_device_loop(ViewSpan /*inputs*/) const {
  enum Operand : uint8_t { kGrad, kInput, kMean, kVariance };
  const auto in = Expr::input;
  const Expr unit = (in(kInput)-in(kMean)) * (1 / sqrt(in(kVariance) + eps));
  const std::array sums = {in(kGrad)*unit, in(kGrad)};
  return {to_program(sums), {{kGrad}, {kInput}, {kMean, 1}, {kVariance, 1}}, kInput, 1};
}

KernelLoop BatchNormInputGradientAttributes::as_device_loop(ViewSpan inputs) const {
  enum Operand : uint8_t { kGrad, kInput, kMean, kVariance, kWeight, kWeightGrad, kBiasGrad };
  const auto in = Expr::input;
  const double share = 1 / static_cast<double>(count);
  const Expr deviation = sqrt(in(kVariance) + eps);
  const Expr through_statistics =
      fma(in(kInput)-in(kMean), in(kWeightGrad)*share / deviation, in(kBiasGrad)*share);
  const Expr result =
      (in(kGrad)-through_statistics) * ((inputs[kWeight].defined ? in(kWeight) : 1) / deviation);
  return {to_program({&result, 1}),
          {{kGrad},
           {kInput},
           {kMean, 1},
           {kVariance, 1},
           {kWeight, 1},
           {kWeightGrad, 1},
           {kBiasGrad, 1}},
          kInput};
}

}  // namespace plait
