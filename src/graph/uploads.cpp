// An optimizer computes a few numbers on the host for each parameter. Sent one by one, they would
// cost more than the updates, and keep a device from replaying those as one.

#include <algorithm>
#include <span>
#include <utility>

#include "graph/passes.h"

namespace plait::graph {
namespace {

constexpr int64_t kSlotBytes = 8;

class UploadJoiner {
 public:
  explicit UploadJoiner(Ir& ir)
      : ir_(ir), writes_(count_writes(ir)), results_(holds_result(ir)), moved_(ir.buffers.size()) {}

  void run() {
    std::vector<Node> nodes = std::exchange(ir_.nodes, {});
    for (auto first = nodes.begin(); first != nodes.end();) {
      const auto last = std::find_if(first, nodes.end(), [&](const Node& node) {
        return node.kernel && !uploads_number(node);
      });
      join({first, last});
      if (last == nodes.end()) break;
      ir_.nodes.push_back(std::move(*last));
      first = last + 1;
    }
    for (Node& node : ir_.nodes) {
      each_read(node, [&](Ref& ref) {
        if (ref.buffer >= std::ssize(moved_) || !moved_[ref.buffer].defined()) return;
        const Ref& slot = moved_[ref.buffer];
        ref.buffer = slot.buffer;
        ref.layout.offset += slot.first_byte() / itemsize(ref.dtype);
      });
    }
  }

 private:
  Device device_of(const Ref& ref) const { return ir_.buffers[ref.buffer].device; }

  bool uploads_number(const Node& node) const {
    if (!node.kernel || !node.kernel->transfers()) return false;
    const Ref& output = node.outputs[0];
    return device_of(output).is_accelerator() && output.layout.numel() == 1 &&
           writes_[output.buffer] == 1 && !results_[output.buffer];
  }

  /// Runs the host's loops, then one upload, then the device's loops. Only uploads connect them.
  void join(std::span<Node> nodes) {
    const auto is_upload = [](const Node& node) { return node.kernel != nullptr; };
    const auto first = std::ranges::find_if(nodes, is_upload);
    const auto elsewhere = [&](const Node& node) {
      return is_upload(node) && device_of(node.outputs[0]) != device_of(first->outputs[0]);
    };
    const int64_t bytes = std::ranges::count_if(nodes, is_upload) * kSlotBytes;
    if (bytes <= kSlotBytes || std::ranges::any_of(nodes, elsewhere)) {
      std::ranges::move(nodes, std::back_inserter(ir_.nodes));
      return;
    }
    const auto block_on = [&](Device device) {
      return Ref{ir_.add({.bytes = bytes, .device = device, .shape = bytes, .dtype = DType::UInt8}),
                 DType::UInt8, Layout::contiguous(bytes)};
    };
    const Ref sent = block_on(Device());
    const Ref arrived = block_on(device_of(first->outputs[0]));
    std::vector<Node> later = {{first->name, first->kernel, {sent}, {arrived}}};
    int64_t byte = 0;
    for (Node& node : nodes) {
      if (!is_upload(node)) {
        (device_of(node.loop->outputs[0]).is_cpu() ? ir_.nodes : later).push_back(std::move(node));
        continue;
      }
      Ref slot = node.outputs[0];
      slot.layout.offset = std::exchange(byte, byte + kSlotBytes) / itemsize(slot.dtype);
      moved_[slot.buffer] = {arrived.buffer, slot.dtype, slot.layout};
      slot.buffer = sent.buffer;
      ir_.nodes.push_back({.name = "copy", .loop = Loop::copy(slot, node.inputs[0])});
    }
    std::ranges::move(later, std::back_inserter(ir_.nodes));
  }

  Ir& ir_;
  /// For each of the original buffers.
  std::vector<int32_t> writes_;
  std::vector<bool> results_;
  Refs moved_;
};

}  // namespace

void join_uploads(Ir& ir) { UploadJoiner(ir).run(); }

}  // namespace plait::graph
