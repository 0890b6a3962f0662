#include "graph/executable.h"

#include <algorithm>
#include <utility>

#include "core/copy.h"
#include "core/host.h"
#include "core/launch.h"
#include "core/profiling.h"
#include "core/tensor_impl.h"
#include "core/writable.h"
#include "graph/passes.h"
#include "ops/transform_rules.h"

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

bool has_same_strides(Layout actual, const Layout& wanted) {
  actual.offset = wanted.offset;
  return actual.addresses_same_elements(wanted);
}

/// For the first accelerator that the graph uses, if that has one.
std::unique_ptr<Repeater> make_repeater(const Ir& ir) {
  const auto first = std::ranges::find_if(
      ir.buffers, [](const Buffer& buffer) { return buffer.device.is_accelerator(); });
  if (first == ir.buffers.end()) return nullptr;
  std::vector<Repeater::Step> steps;
  for (const Node& node : ir.nodes) {
    Repeater::Step step{node.draw == kNone && !node.has_effects, {}};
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
              std::span<const RandomStream> streams) {
  const Ref& first = node.kernel ? node.outputs[0] : node.loop->outputs[0];
  Backend& backend = backend_of(ir.buffers[first.buffer].device);
  Views inputs;
  Views outputs;
  add_views(inputs, node.inputs, places);
  add_views(outputs, node.outputs, places);
  if (!node.loop) {
    const profiler::Timed timed(node.name, "op", inputs);
    if (node.draw == kNone) return node.kernel->run(backend, inputs, outputs);
    const std::unique_ptr<Op> sampler = node.kernel->clone();
    *sampler->random_stream() = streams[node.draw];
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
  backend.run_with_epilogue(node.kernel->kernel_use().value(), inputs, outputs, call);
}

std::shared_ptr<Memory> Workspace::borrow(Device device, int64_t bytes) {
  // Below this, a block is cut from memory that the allocator has anyway.
  constexpr int64_t kLargeBytes = int64_t{16} << 20;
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
  // The traced call ran eagerly, and left as much again in pieces that are too small to serve.
  if (bytes >= kLargeBytes) backend.empty_cache();
  blocks_.push_back({std::make_shared<Memory>(bytes, device), stream});
  return blocks_.back().memory;
}

Executable::Executable(Ir ir) : ir_(std::move(ir)) {
  optimize(ir_);
  plans_ = plan_memory(ir_);
  writes_ = count_writes(ir_);
  for (const Buffer& buffer : ir_.buffers) {
    constant_places_.push_back(buffer.values.defined() ? Place::of(buffer) : Place());
  }
  int64_t elements = 0;
  for (Node& node : ir_.nodes) {
    each_ref(node,
             [&](const Ref& ref) { elements += std::min(ref.layout.numel(), kHeavyElements); });
    if (node.kernel && node.kernel->communicates()) elements += kHeavyElements;
    if (node.loop) shrink_repeats(*node.loop);
  }
  is_heavy_ = elements >= kHeavyElements;
  repeater_ = make_repeater(ir_);
  steady_weights_ = std::make_unique<SteadyWeights>(ir_);
}

int64_t Executable::planned_bytes() const {
  int64_t total = 0;
  for (const MemoryPlan& plan : plans_) total += plan.bytes;
  return total;
}

class Executable::Run {
 public:
  Run(const Executable& executable, Workspace& workspace)
      : executable_(executable),
        ir_(executable.ir_),
        places_(executable.constant_places_),
        homes_(ir_.buffers.size()) {
    for (const MemoryPlan& plan : executable.plans_) {
      const std::shared_ptr<Memory> block = workspace.borrow(plan.device, plan.bytes);
      held_.push_back(block);
      void* memory = block->data();
      for (const MemoryPlan::Slot& slot : plan.slots) places_[slot.buffer] = {memory, slot.offset};
    }
  }

  /// Another thread may have cached the old values under the count that `bind` gave them.
  ~Run() {
    for (const std::shared_ptr<Storage>& storage : written_) storage->count_write(true);
  }

  void bind(const Ref& input, const Tensor& tensor) {
    const Buffer& buffer = ir_.buffers[input.buffer];
    const TensorImpl& impl = tensor.impl();
    Storage& storage = *impl.storage;
    const bool is_written = executable_.writes_[input.buffer] > 0;
    const bool lies_as_traced = has_same_strides(impl.layout, input.layout);
    if (is_written) {
      check_writable("graph", tensor);
      storage.count_write(buffer.hides_writes || impl.hides_writes);
      written_.push_back(impl.storage);
    }
    if (is_written || (lies_as_traced && !buffer.is_packed && !storage.format())) {
      storage.plain_buffer();
    }
    MemoryHold hold;
    const TensorView given = storage.resolve(impl.layout, impl.dtype, hold);
    if (hold) held_.push_back(std::move(hold));

    const Layout wanted =
        buffer.is_packed && input.layout.numel() > 0
            ? channels_last_layout(input.layout, ImageShape::of(buffer.shape)).value()
            : input.layout;
    Home& home = homes_[input.buffer];
    if (lies_as_traced) {
      home = {impl.storage, (impl.layout.offset - input.layout.offset) * itemsize(input.dtype)};
    } else {
      held_.push_back(impl.storage);
    }
    if (has_same_strides(given, wanted)) {
      places_[input.buffer] = {given.buffer,
                               (given.offset - wanted.offset) * itemsize(input.dtype)};
      return;
    }
    const std::shared_ptr<Storage> copy = allocate(input.buffer);
    const TensorView staged(places_[input.buffer].memory, input.dtype, wanted);
    copy_elements(backend_of(buffer.device), staged, given);
    if (is_written) write_backs_.push_back({given, staged, buffer.device});
    if (!lies_as_traced) home = {copy};
    held_.push_back(copy);
  }

  Tensor result(const Ref& ref) {
    if (!ref.defined()) return {};
    Home& home = homes_[ref.buffer];
    if (!home.storage) home.storage = allocate(ref.buffer);
    Layout layout = ref.layout;
    layout.offset += home.byte / itemsize(ref.dtype);
    return Tensor(std::make_shared<TensorImpl>(home.storage, std::move(layout), ref.dtype));
  }

  void execute(std::span<const RandomStream> streams, const SteadyWeights::Forms& forms) {
    for (const MemoryPlan& plan : executable_.plans_) {
      for (const auto [buffer, host] : plan.guests) places_[buffer] = places_[host];
    }
    const profiler::Timed timed("graph", "graph");
    if (executable_.repeater_) {
      std::vector<uintptr_t> addresses;
      addresses.reserve(places_.size());
      for (const Place& place : places_) {
        addresses.push_back(reinterpret_cast<uintptr_t>(place.memory) + place.byte);
      }
      executable_.repeater_->run(
          addresses, [&](size_t step) { run_node(ir_, ir_.nodes[step], places_, streams); });
    } else {
      for (size_t i = 0; i < ir_.nodes.size(); ++i) {
        const KeptForm::Loan loan(forms.empty() ? nullptr : forms[i].get());
        run_node(ir_, ir_.nodes[i], places_, streams);
      }
    }
    for (const WriteBack& write : write_backs_) {
      copy_elements(backend_of(write.device), write.given, write.staged);
    }
  }

 private:
  /// The storage that a buffer's results share, and where in that the buffer starts.
  struct Home {
    std::shared_ptr<Storage> storage;
    int64_t byte = 0;
  };
  struct WriteBack {
    TensorView given;
    TensorView staged;
    Device device;
  };

  std::shared_ptr<Storage> allocate(BufferId id) {
    const Buffer& buffer = ir_.buffers[id];
    if (buffer.is_packed) {
      auto storage = Storage::channels_last(buffer.shape, buffer.dtype, buffer.device);
      places_[id] = {storage
                         ->resolve(Layout::contiguous(buffer.shape), buffer.dtype,
                                   held_.emplace_back(), Access::Write)
                         .buffer};
      return storage;
    }
    auto storage = buffer.format ? Storage::in_format(*buffer.format, buffer.shape, buffer.dtype,
                                                      buffer.device)
                                 : std::make_shared<Storage>(buffer.bytes, buffer.device);
    places_[id] = {storage->row_major_buffer()};
    return storage;
  }

  const Executable& executable_;
  const Ir& ir_;
  std::vector<Place> places_;
  std::vector<Home> homes_;
  std::vector<MemoryHold> held_;
  std::vector<std::shared_ptr<Storage>> written_;
  std::vector<WriteBack> write_backs_;
};

std::vector<Tensor> Executable::run(TensorSpan inputs, std::span<const RandomStream> streams,
                                    Workspace& workspace) const {
  Run run(*this, workspace);
  for (size_t i = 0; i < inputs.size(); ++i) {
    PLAIT_CHECK_AS(NotImplementedError, !is_transformed(inputs[i]),
                   "graph: expected no input that is batched or has a tangent; trace the "
                   "transformed function instead");
    if (inputs[i].defined()) run.bind(ir_.inputs[i], inputs[i]);
  }
  std::vector<Tensor> results;
  results.reserve(ir_.results.size());
  for (const Ref& ref : ir_.results) results.push_back(run.result(ref));
  const SteadyWeights::Forms forms = steady_weights_->forms_for(inputs);
  const auto execute = [&] { run.execute(streams, forms); };
  is_heavy_ ? host().run_unlocked(execute) : execute();
  return results;
}

std::shared_ptr<const Executable> Variants::find(const Ir& ir, const Key& key,
                                                 FunctionRef<void(Ir&)> specialize) {
  constexpr size_t kMostVariants = 32;
  const std::lock_guard lock(mutex_);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  Ir copy = ir;
  specialize(copy);
  if (known_.size() == kMostVariants) known_.clear();
  return known_.emplace(key, std::make_shared<Executable>(std::move(copy))).first->second;
}

}  // namespace plait::graph
