// The op that gives a custom op's results their gradient.

#include <algorithm>
#include <memory>
#include <utility>

#include "core/interceptor.h"
#include "ops/custom/custom.h"
#include "ops/transform_rules.h"

namespace plait::library {
namespace {

struct Formula {
  /// Where a saved tensor lies among the op's inputs or results.
  struct Place {
    bool is_result;
    size_t index;
  };

  std::string name;
  size_t inputs;
  size_t results;
  /// Without its tensors, which autograd keeps.
  Backward backward{};
  std::vector<Place> saved{};
};

/// Its inputs are the custom op's, then the other tensors that were saved, and under a transform
/// the values. Elsewhere the values stay out, since a result that aliases an input is copied.
class Adopt final : public Cloneable<Adopt> {
 public:
  Adopt(std::shared_ptr<const Formula> formula, const Tensors& values)
      : formula_(std::move(formula)), values_(values) {}

  std::string_view name() const override { return formula_->name; }

  ResultSpecs infer(TensorSpan /*inputs*/) const override { return specs_of(values_); }

  bool runs_on(const Backend& /*backend*/, TensorSpan /*inputs*/,
               const ResultSpecs& /*results*/) const override {
    return false;
  }
  TensorList decompose(TensorSpan /*inputs*/) const override {
    // It may stand in for the kernel, beneath autograd, but not for the gradient.
    if (is_grad_enabled()) return {};
    TensorList results;
    for (const Tensor& value : values_) results.push_back(alias(value));
    return results;
  }
  TensorList lower(const OpCall& call) const override { return decompose(call.inputs); }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    for (const auto [is_result, index] : formula_->saved) {
      is_result ? request.save_output(index) : request.save_input(index);
    }
  }

  TensorList backward(const BackwardContext& context) const override {
    const Backward& backward = formula_->backward;
    PLAIT_CHECK(backward.function != nullptr,
                "Trying to backward through {}, but no autograd formula was registered; see "
                "register_autograd",
                name());
    Tensors grads;
    for (size_t i = 0; i < formula_->results; ++i) {
      grads.push_back(backward.materialize_grads || context.has_grad(i) ? context.grad(i)
                                                                        : Tensor());
    }
    Tensors saved;
    for (const auto [is_result, index] : formula_->saved) {
      saved.push_back(is_result ? context.output(index) : context.input(index));
    }
    std::vector<bool> needs;
    for (size_t i = 0; i < formula_->inputs; ++i) needs.push_back(context.needs(i));

    const Tensors results = backward.function(grads, saved, needs);
    PLAIT_CHECK(results.size() == needs.size(),
                "{}: expected {} gradients from its backward, but got {}", name(), needs.size(),
                results.size());
    TensorList gradients;
    for (size_t i = 0; i < needs.size(); ++i) {
      const Tensor& gradient = gradients.emplace_back(needs[i] ? results[i] : Tensor());
      PLAIT_CHECK(!gradient.defined() || broadcasts_to(context.input_shape(i), gradient.shape()),
                  "{}: expected a gradient of shape {} for its input tensor {}, but got {}", name(),
                  context.input_shape(i), i, gradient.shape());
    }
    return gradients;
  }

  TensorList jvp(const Tangents& /*tangents*/) const override { refuse_forward_mode(name()); }
  /// The samples have got their history outside the `vmap` as they were computed.
  TensorList vmap(const Batch& batch) const override {
    TensorList values;
    for (size_t i = batch.inputs.size() - formula_->results; i < batch.inputs.size(); ++i) {
      values.push_back(batch.expanded(i));
    }
    return values;
  }

 private:
  std::shared_ptr<const Formula> formula_;
  /// The caller's. The copy that autograd keeps never reads them.
  TensorSpan values_;
};

size_t position_of(const Tensor& tensor, const Tensors& tensors) {
  return std::ranges::find_if(tensors, [&](const Tensor& each) { return each.is_same(tensor); }) -
         tensors.begin();
}

}  // namespace

Tensors with_history(const CustomOp& op, const Tensors& inputs, const Tensors& values) {
  if (values.empty()) return {};
  const auto formula = std::make_shared<Formula>(Formula{op.name, inputs.size(), values.size()});
  Tensors operands = inputs;
  if (op.setup_backward && is_grad_enabled() &&
      std::ranges::any_of(inputs, &Tensor::requires_grad)) {
    const NoGrad no_grad;
    formula->backward = op.setup_backward(inputs, values);
  }
  for (const Tensor& tensor : std::exchange(formula->backward.saved, {})) {
    const size_t result = position_of(tensor, values);
    const size_t operand = position_of(tensor, operands);
    const bool is_result = result < values.size();
    if (!is_result && operand == operands.size()) operands.push_back(tensor);
    formula->saved.push_back({is_result, is_result ? result : operand});
  }
  if (std::ranges::any_of(operands, is_transformed)) {
    operands.insert(operands.end(), values.begin(), values.end());
  }

  const TensorList adopted = plait::apply(Adopt(formula, values), operands);
  Tensors results(adopted.begin(), adopted.end());
  for (const size_t i : formula->backward.non_differentiable) {
    PLAIT_CHECK_AS(IndexError, i < results.size(),
                   "{}: marks result {} as non-differentiable, but has only {}", op.name, i,
                   results.size());
    results[i] = values[i];
  }
  return results;
}

}  // namespace plait::library
