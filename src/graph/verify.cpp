#include <algorithm>

#include "core/dispatch.h"
#include "graph/ir.h"

namespace plait::graph {
namespace {

class Verifier {
 public:
  Verifier(const Ir& ir, std::string_view stage) : ir_(ir), stage_(stage) {
    for (const Buffer& buffer : ir.buffers) {
      expect(buffer.bytes >= 0, "buffers of no negative size");
      expect(!is_lowered(buffer.dtype) || !(buffer.is_packed || buffer.format), "real images");
      is_defined_.push_back(buffer.kind != Buffer::Kind::Temporary || buffer.starts_undefined);
    }
  }

  void run() {
    std::vector<bool> is_bound(ir_.buffers.size());
    for (const Ref& input : ir_.inputs) {
      check(input);
      expect(ir_.buffers[input.buffer].kind == Buffer::Kind::Input, "inputs in input buffers");
      is_bound[input.buffer] = true;
    }
    const auto check_read = [&](const Ref& ref) {
      check(ref);
      const Buffer& buffer = ir_.buffers[ref.buffer];
      expect(is_defined_[ref.buffer] || ref.layout.numel() == 0, "a write before each read");
      expect(buffer.kind != Buffer::Kind::Input || is_bound[ref.buffer],
             "an input for each buffer");
      expect(buffer.kind != Buffer::Kind::Constant || has_values(buffer), "values for constants");
    };
    const auto check_write = [&](const Ref& ref) {
      check(ref);
      is_defined_[ref.buffer] = true;
      check_read(ref);
      expect(ir_.buffers[ref.buffer].kind != Buffer::Kind::Constant, "no write to a constant");
      expect(!ref.layout.repeats_elements(), "outputs whose elements are distinct");
    };
    for (const Node& node : ir_.nodes) {
      node_ = node.name;
      expect(!node.outputs.empty() || (node.loop && !node.kernel), "a kernel's outputs or a loop");
      for (const Ref& ref : node.inputs) {
        if (ref.defined()) check_read(ref);
      }
      std::ranges::for_each(node.outputs, check_write);
      each_ref(node, [&](const Ref& ref) { expect(!is_lowered(ref.dtype), "dtypes of kernels"); });
      if (!node.loop) continue;
      std::ranges::for_each(node.loop->inputs, check_read);
      std::ranges::for_each(node.loop->outputs, check_write);
      check(*node.loop, node.loop->outputs.size() > 1 && can_be_joined(ir_, node));
    }
    node_ = "results";
    for (const Ref& result : ir_.results) {
      if (!result.defined()) continue;
      check_read(result);
      expect(ir_.buffers[result.buffer].kind != Buffer::Kind::Constant, "no constant as a result");
    }
  }

 private:
  void expect(bool holds, std::string_view what) const {
    PLAIT_CHECK(holds, "{}: the graph is malformed: expected {}, at {}", stage_, what, node_);
  }

  static bool has_values(const Buffer& buffer) {
    return buffer.values.defined() && buffer.values.is_contiguous() &&
           buffer.values.numel() * itemsize(buffer.values.dtype()) == buffer.bytes;
  }

  void check(const Ref& ref) const {
    expect(ref.buffer >= 0 && ref.buffer < std::ssize(ir_.buffers), "a known buffer");
    const Layout& layout = ref.layout;
    check_shape(stage_, layout.shape);
    expect(layout.strides.size() == layout.shape.size(), "a stride for each size");
    if (layout.numel() == 0) return;
    // Counted down, since a sum could overflow.
    int64_t room = ir_.buffers[ref.buffer].bytes / itemsize(ref.dtype) - 1;
    expect(layout.offset >= 0 && layout.offset <= room, "an offset within the buffer");
    room -= layout.offset;
    for (size_t d = 0; d < layout.shape.size(); ++d) {
      const int64_t steps = layout.shape[d] - 1;
      if (steps == 0) continue;
      expect(layout.strides[d] >= 0 && layout.strides[d] <= room / steps,
             "elements within the buffer");
      room -= layout.strides[d] * steps;
    }
  }

  void check(const Loop& loop, bool is_joined) const {
    const std::vector<Instruction>& steps = loop.program.instructions;
    expect(loop.compute == compute_dtype(real_dtype(loop.compute)), "a dtype to compute in");
    for (int64_t i = 0; i < std::ssize(steps); ++i) {
      const Instruction& step = steps[i];
      const auto is_below = [](int16_t index, int64_t end) { return index >= 0 && index < end; };
      expect(step.opcode != Opcode::Input || is_below(step.arguments[0], std::ssize(loop.inputs)),
             "a known input");
      const bool is_float = is_floating_point(loop.compute);
      expect(is_float ? !needs_integers(step.opcode) : !needs_floats(step.opcode),
             "instructions that suit the dtype to compute in");
      for (int a = 0; a < arity(step.opcode); ++a) {
        expect(is_below(step.arguments[a], i), "earlier instructions as arguments");
      }
    }
    expect(!loop.outputs.empty() && loop.outputs.size() == loop.program.outputs.size(),
           "a value for each output");
    for (const int16_t output : loop.program.outputs) {
      expect(output >= 0 && output < std::ssize(steps), "known instructions as outputs");
    }
    expect(loop.outputs.size() > 1 || loop.program.outputs[0] + 1 == std::ssize(steps),
           "the last instruction as the only output");
    for (const Ref& input : loop.inputs) {
      expect(input.layout.shape == loop.shape, "inputs of the loop's shape");
    }
    for (const Ref& output : loop.outputs) {
      const Dims& shape = output.layout.shape;
      const bool is_total = shape == loop.outputs[0].layout.shape &&
                            shape.rank() == loop.shape.rank() && broadcasts_to(shape, loop.shape);
      expect(loop.reducer == Reducer::None ? shape == loop.shape
             : is_joined                   ? is_total || shape == loop.shape
                                           : is_total && loop.outputs.size() == 1,
             "outputs that suit the loop's shape");
    }
  }

  const Ir& ir_;
  std::string_view stage_;
  std::string_view node_ = "inputs";
  std::vector<bool> is_defined_;
};

}  // namespace

void verify(const Ir& ir, std::string_view stage) { Verifier(ir, stage).run(); }

}  // namespace plait::graph
