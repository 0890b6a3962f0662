// The views between a complex tensor and its parts.

#include "plait/ops/views.h"

#include "core/pairs.h"
#include "core/tensor_impl.h"
#include "ops/autocast.h"
#include "plait/ops/complex.h"

namespace plait {
namespace {

/// Each direction is the other's gradient.
class Reinterpret final : public Cloneable<Reinterpret> {
 public:
  explicit Reinterpret(bool as_real) : as_real_(as_real) {}

  std::string_view name() const override { return as_real_ ? "view_as_real" : "view_as_complex"; }
  bool is_view() const override { return true; }

  ResultSpecs infer(TensorSpan inputs) const override {
    const TensorImpl& input = inputs[0].impl();
    if (as_real_) return {{paired(input.layout), real_dtype(input.dtype)}};
    return {{unpaired(input.layout), complex_dtype(input.dtype)}};
  }

  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override {
    return {as_real_ ? reshape_as_complex(context.grad()) : view_as_real(context.grad())};
  }

 private:
  bool as_real_;
};

void check_has_parts(const Tensor& input) {
  PLAIT_CHECK(input.dtype() == DType::Float32 || input.dtype() == DType::Float64,
              "view_as_complex: expected float32 or float64, but got {}", input.dtype());
  PLAIT_CHECK(input.dim() > 0 && input.size(-1) == 2,
              "view_as_complex: expected a last dimension of size 2, but got shape {}",
              input.shape());
}

}  // namespace

Tensor view_as_real(const Tensor& input) {
  PLAIT_CHECK(input.is_complex(), "view_as_real: expected a complex tensor, but got {}",
              input.dtype());
  return apply_one(Reinterpret(true), {input});
}

Tensor view_as_complex_uncast(const Tensor& input) {
  check_has_parts(input);
  const Layout& layout = input.impl().layout;
  PLAIT_CHECK(is_paired(layout),
              "view_as_complex: expected a last stride of 1, and other strides and an offset that "
              "are even, but got strides {} and offset {}; clone() it first",
              layout.strides, layout.offset);
  return apply_one(Reinterpret(false), {input});
}

Tensor reshape_as_complex(const Tensor& input) {
  check_has_parts(input);
  return view_as_complex(is_paired(input.impl().layout) ? input
                                                        : input.clone(MemoryFormat::Contiguous));
}

Tensor real(const Tensor& input) {
  return input.is_complex() ? select(view_as_real(input), -1, 0) : input;
}

Tensor imag(const Tensor& input) {
  PLAIT_CHECK(input.is_complex(), "imag: expected a complex tensor, but got {}", input.dtype());
  return select(view_as_real(input), -1, 1);
}

}  // namespace plait
