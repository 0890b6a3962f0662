#include "core/op.h"
#include "ops/attributes/indexing.h"
#include "ops/kernel_rule.h"
#include "ops/value_checks.h"
#include "plait/ops/indexing.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// The count is an attribute, since a shape rule cannot read values.
class Nonzero final : public StructuredOp<Nonzero, NonzeroAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    // Column by column, as in PyTorch, so that each is a contiguous index tensor.
    const Dims columns{inputs[0].dim(), attributes.count};
    check_shape(name(), columns);
    return {{Layout::contiguous(columns).permuted({1, 0}), DType::Int64}};
  }
};

const KernelRule kRule(+[](const NonzeroAttributes& nonzero, const Operands& given) {
  given.shaped(0, given.any(0).shape(), DType::Bool);
  return Nonzero(nonzero);
});

}  // namespace

Tensor nonzero(const Tensor& input) {
  check_has_values("nonzero", input);
  const Tensor mask = input.detach().to(DType::Bool);
  return apply_one(Nonzero({.count = mask.sum().item<int64_t>()}), {mask});
}

std::vector<Tensor> where(const Tensor& condition) {
  return unbind(nonzero(condition.dim() == 0 ? unsqueeze(condition, 0) : condition), 1);
}

}  // namespace plait
