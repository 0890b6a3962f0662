// The node that `apply` attaches for an op, and the tensors that it saves.

#include <algorithm>
#include <cctype>
#include <utility>

#include "autograd/history.h"
#include "autograd/view_history.h"
#include "core/recording.h"
#include "ops/strided.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait {
namespace {

/// Values only. Keeping the tensor itself would tie a node and its own output in a cycle.
struct Saved {
  bool is_output;
  size_t index;
  Tensor values{};
  uint64_t version = 0;

  void keep(Tensor detached) {
    values = std::move(detached);
    version = values.impl().storage->version();
  }
};

Edges edges_of(const Op& op, TensorSpan inputs) {
  Edges edges;
  if (op.gradient() == Gradient::None) return edges;
  for (const Tensor& input : inputs)
    edges.push_back(input.defined() ? gradient_edge(input) : Edge());
  return edges;
}

class OpNode final : public Node, public std::enable_shared_from_this<OpNode>, private SaveRequest {
 public:
  OpNode(const Op& op, TensorSpan inputs, TensorSpan outputs)
      : Node(edges_of(op, inputs), outputs), op_(op.clone()) {
    op_name = op_->name();
    for (const Tensor& input : inputs)
      input_shapes_.push_back(input.defined() ? input.shape() : Dims());
    if (!edges().empty()) op.save(*this);
    for (Saved& saved : saved_) {
      if (saved.is_output || !inputs[saved.index].defined()) continue;
      const Tensor values = inputs[saved.index].detach();
      const bool overwritten =
          !op.is_view() && std::any_of(outputs.begin(), outputs.end(), [&](const Tensor& output) {
            return output.impl().storage == values.impl().storage;
          });
      saved.keep(overwritten ? values.clone() : values);
    }
  }

  void save_outputs(TensorSpan outputs) {
    for (Saved& saved : saved_) {
      if (saved.is_output) saved.keep(outputs[saved.index].detach());
    }
  }

  /// "max_pool" gives "MaxPoolBackward0", in the manner of PyTorch.
  std::string name() const override {
    std::string text;
    bool starts_word = true;
    for (const char letter : op_name) {
      if (letter != '_') text += starts_word ? static_cast<char>(std::toupper(letter)) : letter;
      starts_word = letter == '_';
    }
    return text + "Backward0";
  }

  TensorList backward(std::span<Tensor> grads, std::span<const bool> needs) override {
    if (std::find(needs.begin(), needs.end(), true) == needs.end()) return {};
    return op_->backward(Context(*this, grads, needs));
  }

  void release_saved() override {
    released_ = true;
    saved_.clear();
  }

 private:
  class Context final : public BackwardContext {
   public:
    Context(OpNode& node, TensorSpan grads, std::span<const bool> needs)
        : node_(node), grads_(grads), needs_(needs) {}

    Tensor grad(size_t output) const override {
      if (has_grad(output)) return grads_[output];
      const Output& kind = node_.outputs()[output];
      return zeros(kind.shape, {.dtype = kind.dtype, .device = kind.device});
    }
    bool has_grad(size_t output) const override { return grads_[output].defined(); }
    bool needs(size_t input) const override { return input < needs_.size() && needs_[input]; }
    Tensor input(size_t input) const override { return node_.restore(false, input); }
    Tensor output(size_t output) const override { return node_.restore(true, output); }
    const Dims& input_shape(size_t input) const override { return node_.input_shapes_[input]; }

   private:
    OpNode& node_;
    TensorSpan grads_;
    std::span<const bool> needs_;
  };

  bool needs(size_t input) const override { return input < edges().size() && edges()[input]; }
  void save_input(size_t input) override { request(false, input); }
  void save_output(size_t output) override { request(true, output); }

  Saved* find(bool is_output, size_t index) {
    Saved* found = std::find_if(saved_.begin(), saved_.end(), [&](const Saved& saved) {
      return saved.is_output == is_output && saved.index == index;
    });
    return found == saved_.end() ? nullptr : found;
  }

  void request(bool is_output, size_t index) {
    if (find(is_output, index) == nullptr) saved_.push_back({is_output, index});
  }

  Tensor restore(bool is_output, size_t index) {
    PLAIT_CHECK(!released_,
                "{}: Trying to backward through the graph a second time, after its saved tensors "
                "have been freed; pass retain_graph=True to the first call",
                name());
    const Saved* saved = find(is_output, index);
    const char* role = is_output ? "output" : "input";
    PLAIT_CHECK(saved != nullptr, "{}: reads its {} {}, which it did not save", name(), role,
                index);
    if (!saved->values.defined()) return {};
    const uint64_t version = saved->values.impl().storage->version();
    PLAIT_CHECK(version == saved->version,
                "{}: one of the variables needed for gradient computation has been modified by an "
                "inplace operation: {} {} of {}, a {} tensor of shape {}, is at version {}; "
                "expected version {}",
                name(), role, index, op_->name(), saved->values.dtype(), saved->values.shape(),
                version, saved->version);
    if (!is_grad_enabled() || !saved->values.is_floating_point()) return saved->values;
    Tensor attached = saved->values.detach();
    set_origin(attached,
               is_output ? Edge{shared_from_this(), static_cast<uint32_t>(index)} : edges()[index]);
    return attached;
  }

  std::unique_ptr<Op> op_;
  SmallVector<Dims, 2> input_shapes_;
  SmallVector<Saved, 2> saved_;
  bool released_ = false;
};

}  // namespace

void check_overwrite(const Op& op, const Tensor& destination, bool gains_gradient) {
  const History& history = destination.impl().history;
  PLAIT_CHECK(!history.is_leaf_requiring_grad,
              "{}: a leaf Variable that requires grad is being used in an in-place operation; do "
              "this under no_grad()",
              op.name());
  const Tensor* base = base_of(destination);
  if (base == nullptr || !(gains_gradient || base->requires_grad())) return;
  PLAIT_CHECK(!base->impl().history.is_leaf_requiring_grad,
              "{}: a view of a leaf Variable that requires grad is being used in an in-place "
              "operation; do this under no_grad()",
              op.name());
  PLAIT_CHECK(history.follows_base,
              "{}: A view was created in no_grad mode and is being modified inplace with grad mode "
              "enabled; do both in the same mode",
              op.name());
  PLAIT_CHECK(!may_overlap_itself(base->impl().layout),
              "{}: cannot record a write to a view of a tensor that overlaps itself (shape {}, "
              "strides {}); clone() it first",
              op.name(), base->shape(), base->strides());
}

std::shared_ptr<Node> begin_recording(const Op& op, TensorSpan inputs, TensorSpan outputs) {
  return std::make_shared<OpNode>(op, inputs, outputs);
}

void finish_recording(const std::shared_ptr<Node>& node, TensorSpan outputs, bool in_place) {
  static_cast<OpNode&>(*node).save_outputs(outputs);
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (!output.is_floating_point()) continue;
    // A view takes its new origin from its base when it is next asked for one.
    const Tensor* base = in_place ? base_of(output) : nullptr;
    if (base != nullptr) {
      set_origin(*base, edge_after_write(*base, output, {node, i}));
    } else {
      set_origin(output, {node, i});
    }
  }
}

}  // namespace plait
