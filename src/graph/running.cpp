#include "graph/running.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "core/launch.h"
#include "core/profiling.h"
#include "core/sound_indices.h"
#include "core/tensor_impl.h"
#include "graph/fixed_places.h"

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

std::optional<Device> first_accelerator(const Ir& ir) {
  const auto first = std::ranges::find_if(
      ir.buffers, [](const Buffer& buffer) { return buffer.device.is_accelerator(); });
  return first == ir.buffers.end() ? std::nullopt : std::optional(first->device);
}

/// The random streams count as one more buffer.
std::unique_ptr<Repeater> make_repeater(const Ir& ir) {
  const std::optional<Device> device = first_accelerator(ir);
  if (!device) return nullptr;
  Backend& backend = backend_of(*device);
  std::vector<Repeater::Step> steps;
  for (const Node& node : ir.nodes) {
    const bool draws = node.draw != kNone;
    Repeater::Step step{
        (!draws || backend.joins_loops()) && node.call == kNone && !node.has_effects, {}};
    if (draws) step.buffers.push_back(static_cast<int32_t>(ir.buffers.size()));
    each_ref(node, [&](const Ref& ref) {
      step.is_repeatable = step.is_repeatable && ir.buffers[ref.buffer].device == *device;
      step.buffers.push_back(ref.buffer);
    });
    steps.push_back(std::move(step));
  }
  return backend.make_repeater(steps);
}

/// A Loop at the places of one run.
class BoundLoop {
 public:
  BoundLoop(const Loop& loop, std::span<const Place> places) : loop_(loop) {
    add_views(loaded_, loop.inputs, places);
    add_views(stored_, loop.outputs, places);
    for (const TensorView& view : loaded_) inputs_.emplace_back().tensor = &view;
  }
  BoundLoop(const BoundLoop&) = delete;
  BoundLoop& operator=(const BoundLoop&) = delete;

  const Views& loaded() const { return loaded_; }
  ProgramCall call() const {
    return {loop_.program, loop_.compute, loop_.shape, inputs_, stored_, loop_.reducer};
  }

 private:
  const Loop& loop_;
  Views loaded_;
  Views stored_;
  SmallVector<ProgramInput, 8> inputs_;
};

void run_sampler(Backend& backend, const Node& node, ViewSpan inputs, ViewSpan outputs,
                 const RunValues& values) {
  const std::unique_ptr<Op> sampler = node.kernel->clone();
  *sampler->random_stream() = values.streams[node.draw];
  if (values.sent_streams == nullptr || values.sent_streams->device() != backend.device()) {
    return sampler->run(backend, inputs, outputs);
  }
  KernelUse use = sampler->kernel_use().value();
  use.random_stream = static_cast<const RandomStream*>(values.sent_streams->data()) + node.draw;
  backend.run_kernel(use, inputs, outputs);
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
    const SoundIndices promise(node.has_sound_indices);
    return node.draw == kNone ? kernel->run(backend, inputs, outputs)
                              : run_sampler(backend, node, inputs, outputs, values);
  }

  const BoundLoop loop(*node.loop, places);
  const profiler::Timed timed(node.name, "op", node.kernel ? inputs : loop.loaded());
  if (node.kernel) {
    return backend.run_with_epilogue(kernel->kernel_use().value(), inputs, outputs, loop.call());
  }
  if (node.companions.empty()) return backend.run(loop.call());
  std::deque<BoundLoop> others;
  std::vector<ProgramCall> calls = {loop.call()};
  for (const Loop& other : node.companions)
    calls.push_back(others.emplace_back(other, places).call());
  backend.run_all(calls);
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
    std::ranges::for_each(node.companions, shrink_repeats);
  }
  is_heavy = elements >= kHeavyElements;
  if (const std::optional<Device> device = first_accelerator(ir);
      repeater && device && backend_of(*device).joins_loops()) {
    fixed_places = std::make_shared<FixedPlaces>(ir, *device);
    room_for_streams = std::make_shared<Workspace>();
  }
}

void Runnable::repeat(
    std::span<const Place> given, RunValues values,
    FunctionRef<void(size_t, std::span<const Place>, const RunValues&)> run_step) const {
  std::shared_ptr<Memory> sent;
  if (room_for_streams && !values.streams.empty()) {
    const Device device = first_accelerator(ir).value();
    const auto bytes = static_cast<int64_t>(values.streams.size_bytes());
    sent = room_for_streams->borrow(device, bytes);
    values.sent_streams = sent.get();
    backend_of(device).upload(values.streams.data(),
                              {sent->data(), DType::UInt8, Layout::contiguous(bytes)},
                              Blocking::No);
  }
  const auto run = [&](std::span<const Place> used) {
    std::vector<uintptr_t> addresses(used.size());
    std::ranges::transform(used, addresses.begin(), &Place::address);
    addresses.push_back(sent ? Place{sent->data()}.address() : 0);
    repeater->run(addresses, [&](size_t step) { run_step(step, used, values); });
  };
  fixed_places ? fixed_places->run(given, run) : run(given);
}

}  // namespace plait::graph
