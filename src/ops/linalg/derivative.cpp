#include "ops/linalg/derivative.h"

#include <algorithm>
#include <utility>

#include "core/autocast_state.h"
#include "plait/ops/complex.h"

namespace plait::linalg {
namespace {

Tensor as_pairs(const Tensor& tensor) {
  return tensor.defined() && tensor.is_complex() ? view_as_real(tensor) : tensor;
}

/// Its operands are the values and then the inputs, and it gives copies of the values. It has no
/// kernel, so graphs and devices see only those copies.
class Attach final : public Cloneable<Attach> {
 public:
  Attach(Derivative derivative, size_t value_count, TensorSpan operands)
      : derivative_(std::move(derivative)), value_count_(value_count) {
    for (const Tensor& operand : operands) is_complex_.push_back(operand.is_complex());
  }

  std::string_view name() const override { return derivative_.name; }
  ResultSpecs infer(TensorSpan operands) const override {
    ResultSpecs specs;
    for (const Tensor& value : operands.first(value_count_)) {
      const Layout own{value.shape(), value.strides()};
      specs.push_back({own.is_dense() ? own : Layout::contiguous(own.shape), value.dtype()});
    }
    return specs;
  }
  bool runs_on(const Backend& /*backend*/, TensorSpan /*inputs*/,
               const ResultSpecs& /*results*/) const override {
    return false;
  }
  TensorList decompose(TensorSpan operands) const override {
    // The copies have no derivative, so they stand in only once autograd has seen this op.
    const auto wants_gradient = [](const Tensor& operand) { return operand.requires_grad(); };
    if (is_grad_enabled() && std::ranges::any_of(operands, wants_gradient)) return {};
    return {operands.begin(), operands.begin() + static_cast<ptrdiff_t>(value_count_)};
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    for (const size_t input : derivative_.saved_inputs) request.save_input(value_count_ + input);
    for (size_t i = 0; i < value_count_ && derivative_.saves_outputs; ++i) request.save_output(i);
  }

  TensorList backward(const BackwardContext& context) const override {
    Point point;
    for (size_t i = 0; i < value_count_; ++i) {
      point.outputs.push_back(derivative_.saves_outputs ? unpaired(i, context.output(i))
                                                        : Tensor());
      point.seeds.push_back(context.has_grad(i) ? unpaired(i, context.grad(i)) : Tensor());
    }
    for (size_t i = value_count_; i < is_complex_.size(); ++i) {
      const bool is_saved = std::ranges::count(derivative_.saved_inputs, i - value_count_) > 0;
      point.inputs.push_back(is_saved ? unpaired(i, context.input(i)) : Tensor());
      point.needs.push_back(context.needs(i));
    }
    TensorList gradients(value_count_, Tensor());
    if (std::ranges::none_of(point.seeds, &Tensor::defined)) return gradients;
    const AutocastPause dtypes_are_settled;
    for (const Tensor& found : derivative_.pull_back(point)) gradients.push_back(as_pairs(found));
    return gradients;
  }

  TensorList jvp(const Tangents& tangents) const override {
    Point point;
    for (size_t i = 0; i < value_count_; ++i) {
      point.outputs.push_back(unpaired(i, tangents.output(i)));
    }
    for (size_t i = value_count_; i < is_complex_.size(); ++i) {
      point.inputs.push_back(unpaired(i, tangents.input(i)));
      point.seeds.push_back(unpaired(i, tangents.of(i)));
    }
    TensorList found = derivative_.push_forward(point);
    for (Tensor& tangent : found) tangent = as_pairs(tangent);
    return found;
  }

  TensorList vmap(const Batch& batch) const override { return batch.through(*this); }

  Tensor unpaired(size_t operand, const Tensor& tensor) const {
    return tensor.defined() && is_complex_[operand] ? reshape_as_complex(tensor) : tensor;
  }

 private:
  Derivative derivative_;
  size_t value_count_;
  SmallVector<bool, 8> is_complex_;
};

}  // namespace

TensorList with_derivative(const Derivative& derivative, TensorList values,
                           std::initializer_list<Tensor> inputs) {
  if (!any_differentiated(inputs)) return values;
  TensorList operands = values;
  operands.append(inputs.begin(), inputs.end());
  const Attach op(derivative, values.size(), operands);
  for (Tensor& operand : operands) operand = as_pairs(operand);
  TensorList results = plait::apply(op, operands);
  for (size_t i = 0; i < results.size(); ++i) results[i] = op.unpaired(i, results[i]);
  return results;
}

Tensor with_derivative_of(const Tensor& value, const Tensor& twin) {
  const auto pass = [](const Point& at) { return at.seeds; };
  return with_derivative({"linalg", {}, false, pass, pass}, {value}, {twin})[0];
}

Tensor without_derivative(std::string_view op, const Tensor& value,
                          std::initializer_list<Tensor> inputs) {
  const auto refuse = [op](const Point& /*at*/) -> TensorList {
    fail<NotImplementedError>("{}: the derivative is not implemented", op);
  };
  return with_derivative({op, {}, false, refuse, refuse}, {value}, inputs)[0];
}

}  // namespace plait::linalg
