#include "core/op.h"
#include "ops/attributes/indexing.h"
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

}  // namespace

Tensor nonzero(const Tensor& input) {
  PLAIT_CHECK_AS(NotImplementedError, !input.device().is_meta(),
                 "nonzero: expected a tensor with values, which decide the result's shape, but got "
                 "one on the meta device");
  const Tensor mask = input.detach().to(DType::Bool);
  return apply_one(Nonzero({.count = mask.sum().item<int64_t>()}), {mask});
}

std::vector<Tensor> where(const Tensor& condition) {
  return unbind(nonzero(condition.dim() == 0 ? unsqueeze(condition, 0) : condition), 1);
}

}  // namespace plait
