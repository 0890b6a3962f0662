#include "autograd/streams.h"

#include <algorithm>

#include "core/backend.h"

namespace plait {

void (*wait_for_stream)(Device device, int waiting, int awaited) = nullptr;

void ForwardStreams::await(const Node& node) {
  if (node.outputs().empty() || node.outputs()[0].device.is_cpu()) return;
  const std::pair stream(node.outputs()[0].device, node.stream());
  const int current = backend_of(stream.first).current_stream();
  if (stream.second == current || std::ranges::count(awaited_, stream) > 0) return;
  wait_for_stream(stream.first, current, stream.second);
  awaited_.push_back(stream);
}

void ForwardStreams::rejoin() const {
  for (const auto& [device, stream] : awaited_) {
    wait_for_stream(device, stream, backend_of(device).current_stream());
  }
}

}  // namespace plait
