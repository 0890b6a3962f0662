#include "ops/fourier/transform.h"

#include <algorithm>
#include <utility>

#include "core/op.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"

namespace plait {
namespace {

class Fourier final : public StructuredOp<Fourier, FourierAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    Dims shape = inputs[0].shape();
    if (!attributes.gives_pairs()) shape.pop_back();
    if (!attributes.takes_pairs()) shape.push_back(2);
    for (size_t i = 0; i < attributes.dims.size(); ++i) {
      shape[attributes.dims[i]] = attributes.sizes[i];
    }
    check_shape(name(), shape);
    return {ResultSpec::contiguous(shape, inputs[0].dtype())};
  }

  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override {
    FourierAttributes adjoint = attributes;
    adjoint.inverse = !attributes.inverse;
    if (attributes.kind != FourierKind::Complex) {
      adjoint.kind = attributes.takes_pairs() ? FourierKind::FromReal : FourierKind::ToReal;
      adjoint.is_adjoint = !attributes.is_adjoint;
    }
    for (size_t i = 0; i < adjoint.dims.size(); ++i) {
      adjoint.sizes[i] = context.input_shape(0)[adjoint.dims[i]];
    }
    return {apply_fourier(std::move(adjoint), context.grad())};
  }

  TensorList jvp(const Tangents& tangents) const override { return tangents.linear(*this); }
  TensorList vmap(const Batch& batch) const override {
    FourierAttributes batched = attributes;
    for (int64_t& dim : batched.dims) ++dim;
    return batch.through(Fourier(std::move(batched)));
  }
};

const KernelRule kRule(+[](const FourierAttributes& fourier, const Operands& given) {
  given.expect(fourier.kind <= FourierKind::ToReal && fourier.divisor <= FourierDivisor::Length,
               "a known kind and divisor");
  const Tensor& input = given.floats(0, /*least_rank=*/1);
  given.expect(input.dtype() == DType::Float32 || input.dtype() == DType::Float64,
               "float32 or float64");
  given.expect(!fourier.takes_pairs() || input.shape().back() == 2, "pairs in the last dimension");
  const size_t count = fourier.dims.size();
  given.expect(count > 0 && fourier.lengths.size() == count && fourier.sizes.size() == count,
               "dimensions, with a length and a size for each");
  check_shape("fourier", fourier.lengths);
  DimSet seen;
  for (size_t i = 0; i < count; ++i) {
    const int64_t dim = fourier.dims[i];
    const int64_t length = fourier.lengths[i];
    given.expect(
        dim >= 0 && dim < input.dim() - (fourier.takes_pairs() ? 1 : 0) && !seen.contains(dim),
        "distinct dimensions of the input");
    seen.insert(dim);
    const int64_t size = fourier.sizes[i];
    given.expect(size >= 0 && size <= length && input.shape()[dim] <= length,
                 "sizes within the lengths");
    // So a file cannot ask for work out of all proportion to its tensors.
    given.expect(length > 0 && length / 2 <= std::max(size, input.shape()[dim]),
                 "a length that the input or the output nearly has");
  }
  return Fourier(fourier);
});

}  // namespace

Tensor apply_fourier(FourierAttributes attributes, const Tensor& input) {
  return apply_one(Fourier(std::move(attributes)), {input});
}

}  // namespace plait
