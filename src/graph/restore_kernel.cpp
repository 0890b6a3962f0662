#include "graph/restore_kernel.h"

#include <algorithm>

#include "graph/attributes.h"
#include "graph/recorder.h"
#include "ops/kernel_rule.h"

namespace plait::graph {
namespace {

/// Whether the output lies in memory as a new result can.
bool lies_as_new(const Ref& output, const Buffer& buffer, const ResultSpec& spec) {
  Layout layout = output.layout;
  layout.offset = 0;
  if (layout.numel() == 0) return true;
  if (spec.packing == Packing::Never) {
    return !buffer.is_packed && layout.addresses_same_elements(spec.layout);
  }
  if (buffer.is_packed) return buffer.shape == layout.shape && layout.is_contiguous();
  return layout.addresses_same_elements(spec.layout) || layout.is_contiguous();
}

void check_outputs(const Ir& ir, const Node& node, const Op& op, const Operands& given) {
  const ResultSpecs specs = op.infer(given.inputs());
  const Refs& outputs = node.outputs;
  given.expect(specs.size() == outputs.size(), fmt::format("{} outputs", specs.size()));
  given.expect(std::ranges::any_of(outputs, [](const Ref& ref) { return ref.layout.numel() > 0; }),
               "an output that is not empty");
  for (size_t k = 0; k < specs.size(); ++k) {
    const Ref& output = outputs[k];
    const ResultSpec& spec = specs[k];
    given.expect(output.layout.shape == spec.layout.shape && output.dtype == spec.dtype,
                 fmt::format("output {} to be {} {}", k, spec.dtype, spec.layout.shape));
    // A kernel that works in place takes any strides.
    given.expect(op.can_overwrite(0) || lies_as_new(output, ir.buffers[output.buffer], spec),
                 fmt::format("output {} to have strides {}", k, spec.layout.strides));
    for (size_t earlier = 0; earlier < k; ++earlier) {
      given.expect(!output.may_overlap(outputs[earlier]), "outputs that do not overlap");
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Ref& input = node.inputs[i];
      given.expect(!input.may_overlap(output) || (op.can_overwrite(i) && input.is_same(output)),
                   "no output that overlaps an input");
    }
  }
}

}  // namespace

std::unique_ptr<Op> restore_kernel(const Ir& ir, const Node& node, std::string_view kernel,
                                   const Checkpoint& attributes) {
  TensorList inputs;
  for (const Ref& ref : node.inputs) {
    inputs.push_back(ref.defined() ? placeholder(ref.layout, ref.dtype, Device()) : Tensor());
  }
  const Operands given(kernel, inputs, {node.outputs[0].layout, node.outputs[0].dtype});
  std::unique_ptr<Op> op = restore_op(kernel, attributes, given);
  check_outputs(ir, node, *op, given);
  return op;
}

}  // namespace plait::graph
