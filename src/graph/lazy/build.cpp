#include "graph/lazy/build.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/dispatch.h"
#include "graph/passes.h"

namespace plait::graph {
namespace {

class Builder {
 public:
  Builder(const Record& record, const std::vector<bool>& vary)
      : record_(record), vary_(vary), next_(record.words.data()), ends_(record.slots.size()) {
    built_.starts.resize(record.slots.size());
    ir_.nodes.reserve(record.steps);
    for (const Slot& slot : record.slots) {
      ir_.add({.kind = slot.is_made ? Buffer::Kind::Temporary : Buffer::Kind::Input,
               .bytes = kNone,
               .device = slot.device,
               .dtype = slot.dtype,
               .is_packed = slot.is_packed,
               .stops_fusion = slot.stops_fusion});
    }
  }

  StretchIr build() {
    for (size_t step = 0; step < record_.steps; ++step) add_step(static_cast<int32_t>(step));
    for (BufferId id = 0; id < std::ssize(record_.slots); ++id) finish_buffer(id);
    for (Node& node : ir_.nodes) {
      each_ref(node, [&](Ref& ref) {
        if (ref.buffer >= std::ssize(built_.starts)) return;
        Layout& layout = ref.layout;
        layout.offset = layout.numel() == 0 ? 0 : layout.offset - built_.starts[ref.buffer];
      });
    }
    separate_overlaps(ir_);
    return std::move(built_);
  }

 private:
  void add_step(int32_t step) {
    Header header;
    std::memcpy(static_cast<void*>(&header), next_, sizeof(header));
    next_ += kHeaderWords;
    Refs operands;
    SmallVector<size_t, 8> numbers;
    for (size_t i = 0; i < header.operands; ++i) {
      if (*next_ == kNumber) numbers.push_back(i);
      operands.push_back(read_ref());
    }
    Refs outputs;
    for (size_t i = 0; i < header.outputs; ++i) outputs.push_back(read_ref());
    next_ += header.attribute_words;
    if (header.kind == Header::Kind::Allocation) {
      for (const Ref& output : outputs) ir_.buffers[output.buffer].starts_undefined = true;
      return;
    }

    Node node{.name = {header.name, header.name_length}, .has_effects = header.may_fail};
    if (header.may_fail) node.origin = step;
    if (header.kind == Header::Kind::Loop) {
      std::vector<double> constants(operands.size());
      const Device device = ir_.buffers[outputs[0].buffer].device;
      for (const size_t i : numbers)
        constants[i] = bind_number(header.compute, device, operands[i]);
      node.loop = Loop::of(*static_cast<const Program*>(header.identity), header.compute,
                           header.reducer, std::move(operands), constants, std::move(outputs));
    } else {
      node.kernel = record_.calls[calls_]->clone();
      node.has_sound_indices = !header.may_fail;
      if (header.kind == Header::Kind::KernelOfTheCall) {
        node.call = calls_;
      } else if (node.kernel->is_random()) {
        node.draw = static_cast<int32_t>(built_.draws.size());
        built_.draws.push_back(calls_);
      }
      ++calls_;
      node.inputs = std::move(operands);
      node.outputs = std::move(outputs);
    }
    ir_.nodes.push_back(std::move(node));
  }

  Ref read_ref() {
    const int64_t first = *next_++;
    if (first < 0) return {};
    const auto id = static_cast<BufferId>(first >> kRankBits);
    const int64_t rank = first & ((1 << kRankBits) - 1);
    const int64_t* sizes = next_ + 1;
    Buffer& buffer = ir_.buffers[id];
    Ref ref{id, buffer.dtype, {{sizes, sizes + rank}, {sizes + rank, sizes + 2 * rank}, *next_}};
    next_ = sizes + 2 * rank;
    if (buffer.kind == Buffer::Kind::Temporary && buffer.bytes == kNone) {
      buffer.shape = ref.layout.shape;
      buffer.bytes = ref.layout.numel() * itemsize(ref.dtype);
    } else if (buffer.kind == Buffer::Kind::Input && ref.layout.numel() > 0) {
      built_.starts[id] = std::min(built_.starts[id], ref.layout.offset);
      ends_[id] = std::max(ends_[id], ref.layout.offset + ref.layout.extent());
    }
    return ref;
  }

  /// Gives the next number as a constant, or else points `ref` at it.
  double bind_number(DType compute, Device device, Ref& ref) {
    const size_t index = numbers_++;
    const double value = dispatch_compute(compute, [&]<typename T>() {
      T number;
      std::memcpy(&number, &record_.numbers[index], sizeof(T));
      return static_cast<double>(number);
    });
    if (!vary_[index] && Loop::holds_exactly(value, compute)) return value;
    const auto byte = static_cast<int64_t>(index * sizeof(int64_t));
    ref = {numbers_on(device), compute, {{}, {}, byte / itemsize(compute)}};
    return 0;
  }

  BufferId numbers_on(Device device) {
    for (const BufferId id : built_.numbers) {
      if (ir_.buffers[id].device == device) return id;
    }
    const int64_t count = std::ssize(record_.numbers);
    const BufferId id =
        ir_.add({Buffer::Kind::Input, count * itemsize(DType::Int64), device, count, DType::Int64});
    ir_.inputs.push_back({id, DType::Int64, Layout::contiguous(count)});
    return built_.numbers.emplace_back(id);
  }

  void finish_buffer(BufferId id) {
    const Slot& slot = record_.slots[id];
    Buffer& buffer = ir_.buffers[id];
    if (!slot.is_made && slot.is_packed) {
      const PackedArray& array = slot.storage->packed_array();
      buffer.shape = array.shape().dims();
      buffer.bytes = buffer.shape.product() * itemsize(slot.dtype);
    } else if (!slot.is_made) {
      buffer.shape = ends_[id] - built_.starts[id];
      buffer.bytes = buffer.shape[0] * itemsize(slot.dtype);
    }
    if (!slot.held) return;
    const Ref whole{id, slot.dtype, Layout::contiguous(buffer.shape)};
    (slot.is_made ? ir_.results : ir_.inputs).push_back(whole);
  }

  const Record& record_;
  const std::vector<bool>& vary_;
  const int64_t* next_;
  size_t numbers_ = 0;
  int32_t calls_ = 0;
  StretchIr built_;
  Ir& ir_ = built_.ir;
  /// For each slot from before, the end of what is used of it.
  std::vector<int64_t> ends_;
};

}  // namespace

StretchIr build_ir(const Record& record, const std::vector<bool>& vary) {
  return Builder(record, vary).build();
}

}  // namespace plait::graph
