#include "graph/running.h"

#include <algorithm>
#include <utility>

#include "core/launch.h"
#include "core/profiling.h"
#include "core/tensor_impl.h"

namespace plait::graph {
namespace {

using Views = SmallVector<TensorView, 8>;

void add_views(Views& views, const Refs& refs, std::span<const Place> places) {
  for (const Ref& ref : refs) {
    if (!ref.defined()) {
      views.emplace_back();
      continue;
    }
    const Place& place = places[ref.buffer];
    views.emplace_back(place.memory, ref.dtype, ref.layout).offset +=
        place.byte / itemsize(ref.dtype);
  }
}

/// Gives size 1 to the dimensions along which an input repeats, as an eager call has it.
void shrink_repeats(Loop& loop) {
  for (Ref& input : loop.inputs) {
    for (int64_t d = 0; d < input.layout.rank(); ++d) {
      int64_t& size = input.layout.shape[d];
      if (input.layout.strides[d] == 0) size = std::min<int64_t>(size, 1);
    }
  }
}

std::unique_ptr<Repeater> make_repeater(const Ir& ir) {
  const auto first = std::ranges::find_if(
      ir.buffers, [](const Buffer& buffer) { return buffer.device.is_accelerator(); });
  if (first == ir.buffers.end()) return nullptr;
  std::vector<Repeater::Step> steps;
  for (const Node& node : ir.nodes) {
    Repeater::Step step{node.draw == kNone && node.call == kNone && !node.has_effects, {}};
    each_ref(node, [&](const Ref& ref) {
      step.is_repeatable = step.is_repeatable && ir.buffers[ref.buffer].device == first->device;
      step.buffers.push_back(ref.buffer);
    });
    steps.push_back(std::move(step));
  }
  return backend_of(first->device).make_repeater(steps);
}

}  // namespace

Place Place::of(const Buffer& constant) {
  const TensorImpl& impl = constant.values.impl();
  return {impl.storage->plain_buffer(), impl.layout.offset * itemsize(impl.dtype)};
}

void run_node(const Ir& ir, const Node& node, std::span<const Place> places,
              const RunValues& values) {
  const Ref& first = node.kernel ? node.outputs[0] : node.loop->outputs[0];
  Backend& backend = backend_of(ir.buffers[first.buffer].device);
  const Op* kernel = node.call == kNone ? node.kernel.get() : values.calls[node.call].get();
  Views inputs;
  Views outputs;
  add_views(inputs, node.inputs, places);
  add_views(outputs, node.outputs, places);
  if (!node.loop) {
    const profiler::Timed timed(node.name, "op", inputs);
    if (node.draw == kNone) return kernel->run(backend, inputs, outputs);
    const std::unique_ptr<Op> sampler = node.kernel->clone();
    *sampler->random_stream() = values.streams[node.draw];
    return sampler->run(backend, inputs, outputs);
  }

  const Loop& loop = *node.loop;
  Views loaded;
  Views stored;
  add_views(loaded, loop.inputs, places);
  add_views(stored, loop.outputs, places);
  SmallVector<ProgramInput, 8> bound;
  for (const TensorView& view : loaded) bound.emplace_back().tensor = &view;
  const ProgramCall call{loop.program, loop.compute, loop.shape, bound, stored, loop.reducer};
  const profiler::Timed timed(node.name, "op", node.kernel ? inputs : loaded);
  if (!node.kernel) return backend.run(call);
  backend.run_with_epilogue(kernel->kernel_use().value(), inputs, outputs, call);
}

std::shared_ptr<Memory> Workspace::borrow(Device device, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  Backend& backend = backend_of(device);
  const int stream = backend.current_stream();
  const auto kept = std::ranges::find_if(blocks_, [&](const Block& block) {
    return block.memory->device() == device && block.stream == stream;
  });
  if (kept != blocks_.end()) {
    if (kept->memory.use_count() > 1) return std::make_shared<Memory>(bytes, device);
    if (kept->memory->bytes() >= static_cast<size_t>(bytes)) return kept->memory;
    blocks_.erase(kept);
  }
  blocks_.push_back({std::make_shared<Memory>(bytes, device), stream});
  return blocks_.back().memory;
}

Runnable::Runnable(Ir optimized)
    : ir(std::move(optimized)), writes(count_writes(ir)), repeater(make_repeater(ir)) {
  for (const Buffer& buffer : ir.buffers) {
    places.push_back(buffer.values.defined() ? Place::of(buffer) : Place());
  }
  int64_t elements = 0;
  for (Node& node : ir.nodes) {
    each_ref(node,
             [&](const Ref& ref) { elements += std::min(ref.layout.numel(), kHeavyElements); });
    if (node.kernel && node.kernel->communicates()) elements += kHeavyElements;
    if (node.loop) shrink_repeats(*node.loop);
  }
  is_heavy = elements >= kHeavyElements;
}

void Runnable::repeat(std::span<const Place> given, FunctionRef<void(size_t)> run_step) const {
  std::vector<uintptr_t> addresses;
  addresses.reserve(given.size());
  for (const Place& place : given) {
    addresses.push_back(reinterpret_cast<uintptr_t>(place.memory) + place.byte);
  }
  repeater->run(addresses, run_step);
}

}  // namespace plait::graph
