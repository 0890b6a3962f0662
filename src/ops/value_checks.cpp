#include "ops/value_checks.h"

#include <utility>

#include "core/op.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"
#include "plait/grad_mode.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

class Require final : public StructuredOp<Require, RequireAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan /*inputs*/) const override {
    return {ResultSpec::contiguous({}, DType::Bool)};
  }
  bool has_effects() const override { return true; }

  /// Checks the first sample that fails, if any does.
  TensorList vmap(const Batch& batch) const override {
    const Tensor first = argmin(batch.expanded(0).to(DType::UInt8), 0, true);
    TensorList operands;
    for (size_t i = 0; i < batch.inputs.size(); ++i) {
      operands.push_back(index_select(batch.expanded(i), 0, first).view({}));
    }
    return {plait::apply(*this, operands)[0].expand(batch.size)};
  }
};

const KernelRule kRule(+[](const RequireAttributes& failure, const Operands& given) {
  given.shaped(0, {}, DType::Bool);
  size_t place = 0;
  for (size_t i = 1; i < given.inputs().size(); ++i, place += 2) {
    place = failure.message.find("{}", place);
    given.expect(given.any(i).numel() == 1 && place != std::string::npos,
                 "single numbers that the message has places for");
  }
  return Require(failure);
});

}  // namespace

void require(const Tensor& condition, RequireAttributes failure,
             std::initializer_list<Tensor> shown) {
  TensorList inputs = {condition.dim() == 0 ? condition : all(condition)};
  inputs.append(shown.begin(), shown.end());
  plait::apply(Require(std::move(failure)), inputs);
}

void require_within(const Tensor& values, std::string message, double low, double high) {
  if (values.numel() == 0) return;
  const NoGrad no_grad;
  const Tensor least = values.amin().to(DType::Float64);
  const Tensor stray = where(least >= low, values.amax().to(DType::Float64), least);
  require((stray >= low) & (stray <= high), {std::move(message)}, {stray});
}

}  // namespace plait
