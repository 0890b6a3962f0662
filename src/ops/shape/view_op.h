#pragma once

#include "core/op.h"
#include "core/tensor_impl.h"

namespace plait {

/// A view is a layout function and its inverse. `Derived` has a `kName` and gives both:
///
///     Layout layout(const Layout& input) const;
///     Tensor inverse(const Tensor& grad, const Dims& input_shape) const;
///
/// The inverse may take the whole BackwardContext instead.
template <typename Derived>
class ViewOp : public Cloneable<Derived> {
 public:
  std::string_view name() const override { return Derived::kName; }
  bool is_view() const final { return true; }
  Gradient gradient() const final { return Gradient::Defined; }

  ResultSpecs infer(TensorSpan inputs) const final {
    ResultSpecs specs;
    specs.push_back({self().layout(inputs[0].impl().layout), inputs[0].dtype()});
    return specs;
  }
  TensorList backward(const BackwardContext& context) const final {
    if constexpr (requires { self().inverse(context); }) {
      return {self().inverse(context)};
    } else {
      return {self().inverse(context.grad(), context.input_shape(0))};
    }
  }

  Tensor of(const Tensor& input) const { return std::move(plait::apply(*this, {&input, 1})[0]); }

 private:
  const Derived& self() const { return static_cast<const Derived&>(*this); }
};

/// A view of an op's own intermediate result, which nobody else can see. Autograd treats it as a
/// tensor in its own right, so that writing to it is as cheap as writing to any result.
Tensor unlinked_view(const Tensor& temporary, const Dims& shape);

/// How many elements of its dtype the whole storage of `tensor` holds.
inline int64_t storage_elements(const Tensor& tensor) {
  return static_cast<int64_t>(tensor.impl().storage->bytes()) / itemsize(tensor.dtype());
}

}  // namespace plait
