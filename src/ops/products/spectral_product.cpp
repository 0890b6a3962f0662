#include "ops/products/spectral_product.h"

#include "core/op.h"
#include "ops/attributes/spectral_product.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"
#include "plait/ops/complex.h"
#include "plait/ops/matmul.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

class SpectralProduct final : public StructuredOp<SpectralProduct, SpectralProductAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    Dims shape = inputs[0].shape();
    shape[1] = inputs[1].size(1);
    check_shape(name(), shape);
    return {ResultSpec::contiguous(shape, inputs[0].dtype())};
  }

  TensorList decompose(TensorSpan inputs) const override {
    const auto matrices = [](const Tensor& pairs, bool conjugates) {
      const Tensor batch = permute(reshape_as_complex(pairs), {2, 0, 1});
      return conjugates ? conj(batch) : batch;
    };
    const Tensor a = matrices(inputs[0], attributes.conjugate_a);
    const Tensor b = matrices(inputs[1], attributes.conjugate_b);
    return {view_as_real(permute(matmul(a, b), {1, 2, 0})).contiguous()};
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    if (request.needs(0)) request.save_input(1);
    if (request.needs(1)) request.save_input(0);
  }
  /// A factor's gradient has the other's adjoint, and is conjugated if the factor was.
  TensorList backward(const BackwardContext& context) const override {
    const auto [conjugate_a, conjugate_b] = attributes;
    const bool are_alike = conjugate_a == conjugate_b;
    TensorList grads(2, Tensor());
    if (context.needs(0)) {
      grads[0] = apply_one(SpectralProduct({conjugate_a, are_alike}),
                           {context.grad(), transpose(context.input(1), 0, 1)});
    }
    if (context.needs(1)) {
      grads[1] = apply_one(SpectralProduct({are_alike, conjugate_b}),
                           {transpose(context.input(0), 0, 1), context.grad()});
    }
    return grads;
  }

  TensorList jvp(const Tangents& tangents) const override { return tangents.bilinear(*this); }
};

const KernelRule kRule(+[](const SpectralProductAttributes& product, const Operands& given) {
  const Tensor& a = given.floats(0, 4, 4);
  given.expect(!is_half(a.dtype()) && a.size(3) == 2, "pairs of float32 or float64");
  given.shaped(1, {a.size(1), given.length(1, 1), a.size(2), 2}, a.dtype());
  return SpectralProduct(product);
});

}  // namespace

Tensor spectral_product(const Tensor& a, const Tensor& b) {
  return view_as_complex(apply_one(SpectralProduct(), {view_as_real(a), view_as_real(b)}));
}

}  // namespace plait
