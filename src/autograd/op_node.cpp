// The node that `apply` attaches for an op, and the tensors that it saves.

#include "autograd/op_node.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "autograd/anomaly.h"
#include "autograd/history.h"
#include "autograd/saved_tensor.h"
#include "core/autocast_state.h"
#include "core/split.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait {
namespace {

struct Saved {
  bool is_output;
  size_t index;
  SavedTensor tensor{};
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
      const Tensor values = alias(inputs[saved.index]);
      const bool overwritten =
          !op.is_view() && std::any_of(outputs.begin(), outputs.end(), [&](const Tensor& output) {
            return output.impl().storage == values.impl().storage;
          });
      saved.tensor = SavedTensor(overwritten ? alias(values.clone()) : values);
    }
  }

  void save_outputs(TensorSpan outputs) {
    for (Saved& saved : saved_) {
      if (saved.is_output) saved.tensor = SavedTensor(alias(outputs[saved.index]));
    }
  }

  void pack_saved() {
    // The user's code runs in between, and could free the saved tensors.
    for (size_t i = 0; i < saved_.size(); ++i) {
      SavedTensor tensor = packed(saved_[i].tensor);
      if (i < saved_.size()) saved_[i].tensor = std::move(tensor);
    }
  }

  void show(Holdings& holdings) override {
    for (const Saved& saved : saved_) saved.tensor.show(holdings);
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
    const AutocastPause same_dtypes_as_forward;
    return op_->backward(Context(*this, grads, needs));
  }

  void release_saved() override {
    released_ = true;
    const SmallVector<Saved, 2> dropped = std::move(saved_);
  }

 private:
  class Context final : public BackwardContext {
   public:
    Context(OpNode& node, TensorSpan grads, std::span<const bool> needs)
        : node_(node), grads_(grads), needs_(needs) {}

    Tensor grad(size_t output) const override {
      if (has_grad(output)) return grads_[output];
      const Output& kind = node_.outputs()[output];
      return zero_gradient(kind, {.dtype = kind.dtype, .device = kind.device});
    }
    bool has_grad(size_t output) const override { return grads_[output].defined(); }
    bool needs(size_t input) const override { return input < needs_.size() && needs_[input]; }
    Tensor input(size_t input) const override { return read(false, input); }
    Tensor output(size_t output) const override { return read(true, output); }
    const Dims& input_shape(size_t input) const override { return node_.input_shapes_[input]; }
    Tensor zeros_for(size_t input, const TensorOptions& options) const override {
      const Edge& edge = node_.edges()[input];
      return zero_gradient(edge.node->outputs()[edge.output], options);
    }

   private:
    struct Unpacked {
      const Saved* source;
      Tensor values;
    };

    Tensor read(bool is_output, size_t index) const {
      const Saved& saved = node_.saved(is_output, index);
      if (!saved.tensor.is_packed()) return node_.restore(saved);
      // Unpacking can mean recomputing, so it is done once.
      for (const Unpacked& known : unpacked_) {
        if (known.source == &saved) return known.values;
      }
      unpacked_.push_back({&saved, node_.restore(Saved(saved))});
      return unpacked_.back().values;
    }

    mutable SmallVector<Unpacked, 2> unpacked_;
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

  const Saved& saved(bool is_output, size_t index) {
    if (released_) fail_as_released(name());
    const Saved* found = find(is_output, index);
    PLAIT_CHECK(found != nullptr, "{}: reads its {} {}, which it did not save", name(),
                is_output ? "output" : "input", index);
    return *found;
  }

  Tensor restore(const Saved& saved) {
    Tensor values = saved.tensor.unpack([&] {
      return SavedTensor::Description{
          name(), fmt::format("{} {} of {}", saved.is_output ? "output" : "input", saved.index,
                              op_->name())};
    });
    if (!values.defined() || !is_grad_enabled() || !is_differentiable(values.dtype()))
      return values;
    const auto index = static_cast<uint32_t>(saved.index);
    return with_origin(values, saved.is_output ? Edge{shared_from_this(), index} : edges()[index]);
  }

  std::unique_ptr<Op> op_;
  SmallVector<Dims, 2> input_shapes_;
  SmallVector<Saved, 2> saved_;
  bool released_ = false;
};

}  // namespace

Tensor zero_gradient(const Node::Output& output, const TensorOptions& options) {
  if (!output.placement) return zeros(output.shape, options);
  return output.placement->place(zeros({}, options).expand(output.shape));
}

std::shared_ptr<Node> begin_recording(const Op& op, TensorSpan inputs, TensorSpan outputs) {
  return std::make_shared<OpNode>(op, inputs, outputs);
}

void finish_recording(const std::shared_ptr<Node>& node, TensorSpan outputs, bool in_place) {
  auto& op_node = static_cast<OpNode&>(*node);
  op_node.save_outputs(outputs);
  for (uint32_t i = 0; i < outputs.size(); ++i) {
    if (is_differentiable(outputs[i].dtype())) {
      (in_place ? set_origin_of_write : set_origin)(outputs[i], {node, i});
    }
  }
  // These can run the user's code, which must not come between an op's checks and its kernel.
  trace_if_detecting(op_node);
  if (is_packing()) op_node.pack_saved();
}

}  // namespace plait
