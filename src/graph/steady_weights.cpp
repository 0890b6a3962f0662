#include "graph/steady_weights.h"

#include "core/tensor_impl.h"

namespace plait::graph {

SteadyWeights::SteadyWeights(const Ir& ir) : nodes_(ir.nodes.size()) {
  const std::vector<int32_t> writes = count_writes(ir);
  std::vector<int32_t> input_in(ir.buffers.size(), kNone);
  for (int32_t i = 0; i < std::ssize(ir.inputs); ++i) {
    if (ir.inputs[i].defined()) input_in[ir.inputs[i].buffer] = i;
  }
  for (size_t i = 0; i < nodes_; ++i) {
    const Node& node = ir.nodes[i];
    const std::optional<size_t> kept = node.traits().kept_input;
    if (!kept || !node.inputs[*kept].defined()) continue;
    const BufferId id = node.inputs[*kept].buffer;
    const Buffer& buffer = ir.buffers[id];
    if (writes[id] == 0 && buffer.device.is_cpu() &&
        (input_in[id] != kNone || buffer.kind == Buffer::Kind::Constant)) {
      weights_.push_back({i, input_in[id]});
    }
  }
}

SteadyWeights::Forms SteadyWeights::forms_for(TensorSpan inputs) {
  if (weights_.empty()) return {};
  Forms forms(nodes_);
  const std::lock_guard lock(mutex_);
  for (Weight& weight : weights_) {
    if (weight.input != kNone) {
      const TensorImpl& impl = inputs[weight.input].impl();
      const std::optional<uint64_t> writes = impl.storage->writes();
      if (!writes || writes != weight.writes || impl.storage != weight.storage.lock() ||
          !impl.layout.addresses_same_elements(weight.layout)) {
        weight = {weight.node, weight.input, impl.storage, impl.layout, writes};
        continue;
      }
    }
    if (!weight.form) weight.form = std::make_shared<KeptForm>();
    forms[weight.node] = weight.form;
  }
  return forms;
}

}  // namespace plait::graph
