#include "transforms/reverse_mode.h"

#include <algorithm>
#include <utility>

#include "autograd/engine.h"
#include "autograd/history.h"
#include "autograd/op_node.h"
#include "autograd/scope.h"
#include "core/interceptor.h"
#include "plait/ops/creation.h"

namespace plait::func {
namespace {

/// Where a scope's gradient of one primal arrives. Those of outer scopes pass through.
class Variable final : public Node {
 public:
  Variable(Edge source, const Tensor& primal, uint64_t scope)
      : Node({std::move(source)}, {&primal, 1}, scope) {}

  std::string name() const override { return "AliasBackward0"; }
  TensorList backward(std::span<Tensor> grads, std::span<const bool> /*needs*/) override {
    return {std::move(grads[0])};
  }
};

struct PullBack {
  std::string_view op;
  uint64_t scope = 0;
  std::vector<Edge> variables{};
  /// Empty for a value that depends on no variable.
  std::vector<Edge> roots{};
  std::vector<Dims> shapes{};

  Tensors operator()(const Tensors& cotangents) const {
    PLAIT_CHECK(cotangents.size() == roots.size(),
                "{}: expected a cotangent for each of {} results, but got {}", op, roots.size(),
                cotangents.size());
    std::vector<Edge> used;
    Tensors given;
    // Beneath a transform, the samples or tangents may have a history that does not show here.
    bool is_wanted_outside = top_pushed() != nullptr;
    for (size_t i = 0; i < roots.size(); ++i) {
      if (!cotangents[i].defined()) continue;
      PLAIT_CHECK(cotangents[i].shape() == shapes[i],
                  "{}: expected a cotangent of shape {} for result {}, but got {}", op, shapes[i],
                  i, cotangents[i].shape());
      if (!roots[i]) continue;
      used.push_back(roots[i]);
      given.push_back(cotangents[i]);
      is_wanted_outside = is_wanted_outside || cotangents[i].requires_grad() ||
                          autograd::is_watching(roots[i].node->scope());
    }
    Tensors grads = autograd::gradients_at(variables, used, given,
                                           is_wanted_outside && is_grad_enabled(), scope);
    for (size_t i = 0; i < grads.size(); ++i) {
      const Node::Output& kind = variables[i].node->outputs()[0];
      if (!grads[i].defined()) grads[i] = zero_gradient(kind, {kind.dtype, kind.device});
    }
    return grads;
  }
};

Results gradients_and_value(std::string_view op, const Function& function, const Tensors& inputs,
                            const Argnums& argnums) {
  const Partial partial(op, function, inputs, argnums);
  Vjp run = run_reversible(op, partial.function, partial.variables);
  const Tensors& values = run.results.values;
  PLAIT_CHECK(values.size() == 1, "{}: expected the function to return one tensor, but got {}", op,
              values.size());
  PLAIT_CHECK(values[0].dim() == 0 && values[0].is_floating_point(),
              "{}: expected the function to return a floating-point scalar, but got a {} tensor of "
              "shape {}; use vjp or jacrev for that",
              op, values[0].dtype(), values[0].shape());
  run.results.aux.insert(run.results.aux.begin(), values[0]);
  return {run.pull_back({ones({}, values[0].options())}), std::move(run.results.aux)};
}

}  // namespace

Partial::Partial(std::string_view op, const Function& whole, const Tensors& inputs,
                 const Argnums& argnums) {
  for (const size_t position : argnums) {
    PLAIT_CHECK(position < inputs.size() && std::ranges::count(argnums, position) == 1,
                "{}: expected argnums that differ and lie below {}, but got {}", op, inputs.size(),
                position);
    PLAIT_CHECK(is_differentiable(inputs[position].dtype()),
                "{}: expected floating-point tensors to differentiate by, but got {}", op,
                inputs[position].dtype());
    variables.push_back(inputs[position]);
  }
  function = [&](const Tensors& given) {
    Tensors all = inputs;
    for (size_t i = 0; i < given.size(); ++i) all[argnums[i]] = given[i];
    return whole(all);
  };
}

Vjp run_reversible(std::string_view op, const Function& function, const Tensors& primals) {
  PullBack pull_back{op};
  Results results;
  {
    const autograd::GradientScope scope;
    Tensors variables;
    for (const Tensor& primal : primals) {
      PLAIT_CHECK(is_differentiable(primal.dtype()),
                  "{}: expected floating-point tensors to differentiate by, but got {}", op,
                  primal.dtype());
      const Edge edge{std::make_shared<Variable>(gradient_edge(primal), primal, scope.number())};
      pull_back.variables.push_back(edge);
      variables.emplace_back(with_origin(primal, edge)).impl().history.is_variable = true;
    }
    pull_back.scope = scope.number();
    results = function(variables);
    for (const Tensor& variable : variables) variable.impl().history.is_variable = false;
    for (const Tensor& value : results.values) {
      pull_back.roots.push_back(gradient_edge(value));
      pull_back.shapes.push_back(value.shape());
    }
  }
  // A history that nothing outside wants would only keep the graph alive.
  for (Tensors* tensors : {&results.values, &results.aux}) {
    for (Tensor& tensor : *tensors) {
      if (!tensor.requires_grad()) tensor = alias(tensor);
    }
  }
  return {std::move(results), std::move(pull_back)};
}

Vjp vjp(const Function& function, const Tensors& primals) {
  return run_reversible("vjp", function, primals);
}

Function grad(Function function, Argnums argnums) {
  return [function = std::move(function), argnums = std::move(argnums)](const Tensors& inputs) {
    Results results = gradients_and_value("grad", function, inputs, argnums);
    results.aux.erase(results.aux.begin());
    return results;
  };
}

Function grad_and_value(Function function, Argnums argnums) {
  return [function = std::move(function), argnums = std::move(argnums)](const Tensors& inputs) {
    return gradients_and_value("grad_and_value", function, inputs, argnums);
  };
}

}  // namespace plait::func
