#include "ops/attributes/batch_norm.h"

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

}  // namespace plait
