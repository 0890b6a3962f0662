// The node of a custom function, and how its results join the graph.

#include "plait/function.h"

#include <algorithm>
#include <utility>

#include "autograd/anomaly.h"
#include "autograd/history.h"
#include "autograd/holdings.h"
#include "autograd/op_node.h"
#include "autograd/saved_tensor.h"
#include "autograd/transform.h"
#include "core/marker.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait::autograd {
namespace {

using Tensors = std::vector<Tensor>;

std::optional<uint32_t> position(const Tensors& tensors, const Tensor& wanted) {
  for (uint32_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].is_same(wanted)) return i;
  }
  return std::nullopt;
}

class FunctionNode final : public Node, public std::enable_shared_from_this<FunctionNode> {
 public:
  FunctionNode(std::shared_ptr<Function> function, Edges edges, const Tensors& outputs,
               bool materialize_grads)
      : Node(std::move(edges), outputs),
        function_(std::move(function)),
        materialize_grads_(materialize_grads) {}

  std::string name() const override { return function_->name() + "Backward"; }

  /// `results` have their history by now. Any other tensor that is saved has one that is older than
  /// this node, or the function's own, so holding that makes no cycle.
  void save(const Tensors& tensors, const Tensors& results) {
    for (const Tensor& tensor : tensors) {
      Saved& saved = saved_.emplace_back();
      if (!tensor.defined()) continue;
      saved.values = SavedTensor(alias(tensor));
      saved.original = tensor.shared_impl();
      if (tensor.requires_grad()) saved.result = position(results, tensor);
      if (tensor.impl().history.is_leaf_requiring_grad) saved.leaf = tensor;
      if (!saved.result) saved.edge = gradient_edge(tensor);
    }
    // The user's code runs in between, and could free the saved tensors.
    for (size_t i = 0; is_packing() && i < saved_.size(); ++i) {
      SavedTensor values = packed(saved_[i].values);
      if (i < saved_.size()) saved_[i].values = std::move(values);
    }
  }

  TensorList backward(std::span<Tensor> grads, std::span<const bool> needs) override {
    if (released_) fail_as_released(name());
    BackwardArguments arguments{{}, {}, {needs.begin(), needs.end()}};
    for (size_t i = 0; i < grads.size(); ++i) {
      const Output& kind = outputs()[i];
      arguments.grads.push_back(grads[i].defined() || !materialize_grads_
                                    ? std::move(grads[i])
                                    : zero_gradient(kind, {kind.dtype, kind.device}));
    }
    for (const Saved& saved : std::vector(saved_)) {
      arguments.saved.push_back(restore(saved, arguments.saved.size()));
    }
    const Tensors results = function_->backward(arguments);
    check(results);
    return {results.begin(), results.end()};
  }

  bool is_custom() const override { return true; }

  void release_saved() override {
    released_ = released_ || !saved_.empty();
    const std::vector<Saved> dropped = std::exchange(saved_, {});
  }

  void show(Holdings& holdings) override {
    // Under `vmap`, two nodes can have the same function.
    if (function_.use_count() == 1) holdings.add_function(*function_);
    for (const Saved& saved : saved_) {
      saved.values.show(holdings);
      holdings.add(saved.edge);
      holdings.add(saved.leaf);
    }
  }

 private:
  struct Saved {
    SavedTensor values;
    std::weak_ptr<TensorImpl> original;
    /// The original, if it is a leaf that requires a gradient.
    Tensor leaf;
    /// Its origin is this result of the node, or else `edge`.
    std::optional<uint32_t> result;
    Edge edge;
  };

  /// The very tensor that was saved, as long as that is unchanged: a leaf must come back as a leaf.
  Tensor restore(const Saved& saved, size_t index) {
    const Tensor values = saved.values.unpack([&] {
      return SavedTensor::Description{name(), fmt::format("saved tensor {}", index)};
    });
    if (!values.defined()) return {};
    const Edge edge = saved.result ? Edge{shared_from_this(), *saved.result} : saved.edge;
    Tensor original(saved.original.lock());
    if (original.defined() && original.impl().storage == values.impl().storage &&
        original.shape() == values.shape() &&
        original.impl().layout.addresses_same_elements(values.impl().layout) &&
        gradient_edge(original).node == edge.node) {
      return original;
    }
    return with_origin(values, edge);
  }

  void check(const Tensors& grads) const {
    PLAIT_CHECK(grads.size() == edges().size(),
                "function {} returned an incorrect number of gradients (expected {}, got {})",
                name(), edges().size(), grads.size());
    for (size_t i = 0; i < grads.size(); ++i) {
      const Edge& edge = edges()[i];
      if (!edge || !grads[i].defined()) continue;
      const Output& input = edge.node->outputs()[edge.output];
      PLAIT_CHECK(broadcasts_to(input.shape, grads[i].shape()),
                  "Function {} returned an invalid gradient at index {} - got {} but expected "
                  "shape compatible with {}",
                  name(), i, grads[i].shape(), input.shape);
    }
  }

  std::shared_ptr<Function> function_;
  std::vector<Saved> saved_;
  bool materialize_grads_;
  bool released_ = false;
};

void check_results(const Function& function, const ForwardContext& context, const Tensors& inputs,
                   const Tensors& outputs) {
  PLAIT_CHECK(!position(outputs, Tensor()), "{}: forward returned an undefined tensor",
              function.name());
  for (const Tensor& tensor : context.dirty) {
    PLAIT_CHECK(position(inputs, tensor) && position(outputs, tensor),
                "{}: expected every tensor that is marked as dirty to be both an input and a "
                "result of forward",
                function.name());
  }
}

/// The tensor that stands for `output`, as yet without history. One that shares memory with an
/// input or an earlier result becomes a view that cannot follow its base, because the history that
/// a write to either gives it would bypass the function.
Tensor unattached(const Tensor& output, const Tensors& inputs, const Tensors& earlier) {
  for (const Tensors* others : {&inputs, &earlier}) {
    for (const Tensor& other : *others) {
      if (!other.defined() || other.impl().storage != output.impl().storage) continue;
      Tensor view = alias(output);
      const NoGrad no_grad;
      link_views(other, {&view, 1});
      return view;
    }
  }
  return output.requires_grad() || base_of(output) != nullptr ? alias(output) : output;
}

}  // namespace

Outcome record_function(const std::shared_ptr<Function>& function, const Tensors& inputs,
                        FunctionRef<Outcome()> compute) {
  Edges edges;
  bool records = false;
  for (const Tensor& input : inputs) {
    edges.push_back(input.defined() && is_grad_enabled() ? gradient_edge(input) : Edge());
    records = records || edges.back();
  }

  Outcome outcome = compute();
  ForwardContext& context = outcome.context;
  const Tensors outputs = std::move(outcome.results);
  check_results(*function, context, inputs, outputs);
  if (Marker* marker = active_marker; marker != nullptr && records) {
    marker->check_function(function->name(), inputs, outputs);
  }
  for (const Tensor& tensor : context.dirty) {
    tensor.impl().storage->bump_version();
    if (records) check_overwrite(function->name(), tensor, true);
  }

  const auto node = records ? std::make_shared<FunctionNode>(function, std::move(edges), outputs,
                                                             context.materialize_grads)
                            : nullptr;
  Tensors results;
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    const bool differentiable = records && is_differentiable(output.dtype()) &&
                                !position(context.non_differentiable, output);
    const Edge origin = differentiable ? Edge{node, i} : Edge();
    if (position(context.dirty, output) && position(outputs, output) == i) {
      if (records && is_differentiable(output.dtype())) set_origin_of_write(output, origin);
      results.push_back(output);
    } else if (differentiable || output.requires_grad()) {
      results.push_back(unattached(output, inputs, results));
      set_origin(results.back(), origin);
    } else {
      results.push_back(output);
    }
  }

  for (Tensors* named : {&context.saved, &context.saved_for_jvp}) {
    for (Tensor& tensor : *named) {
      // An input that is returned unchanged is saved as an input, and a tensor with a graph of the
      // function's own keeps that.
      const std::optional<uint32_t> index = position(outputs, tensor);
      if (index && !position(inputs, tensor) && !tensor.requires_grad()) tensor = results[*index];
    }
  }
  for (Tensor& tensor : context.non_differentiable) {
    if (const std::optional<uint32_t> index = position(outputs, tensor)) tensor = results[*index];
  }
  if (records) {
    trace_if_detecting(*node);
    node->save(context.saved, results);
  }
  return {std::move(results), std::move(context)};
}

Tensors call(std::unique_ptr<Function> function, const Tensors& inputs) {
  return run_function(std::move(function), inputs).results;
}

Tensors Function::jvp(const JvpArguments& /*arguments*/) {
  fail<NotImplementedError>(
      "{}: You must implement the jvp function of a custom Function to use it in forward mode",
      name());
}

}  // namespace plait::autograd
