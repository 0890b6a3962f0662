#include "graph/executable.h"

#include <algorithm>
#include <utility>

#include "core/copy.h"
#include "core/host.h"
#include "core/profiling.h"
#include "core/tensor_impl.h"
#include "core/writable.h"
#include "graph/passes.h"
#include "ops/transform_rules.h"

namespace plait::graph {
namespace {

Ir optimized(Ir ir) {
  optimize(ir);
  return ir;
}

bool has_same_strides(Layout actual, const Layout& wanted) {
  actual.offset = wanted.offset;
  return actual.addresses_same_elements(wanted);
}

}  // namespace

Executable::Executable(Ir ir)
    : graph_(optimized(std::move(ir))),
      plans_(plan_memory(graph_.ir)),
      weights_(find_weights(graph_)) {}

int64_t Executable::planned_bytes() const {
  int64_t total = 0;
  for (const MemoryPlan& plan : plans_) total += plan.bytes;
  return total;
}

Executable::Forms Executable::forms_for(TensorSpan inputs) const {
  Forms forms(weights_.empty() ? 0 : ir().nodes.size());
  for (const Weight& weight : weights_) {
    const auto input = std::ranges::find(ir().inputs, weight.ref.buffer, &Ref::buffer);
    const TensorImpl& impl = input == ir().inputs.end()
                                 ? ir().buffers[weight.ref.buffer].values.impl()
                                 : inputs[input - ir().inputs.begin()].impl();
    forms[weight.node] = form_for(weight, *impl.storage, impl.layout);
  }
  return forms;
}

class Executable::Run {
 public:
  Run(const Executable& executable, Workspace& workspace)
      : executable_(executable),
        ir_(executable.graph_.ir),
        places_(executable.graph_.places),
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
    const bool is_written = executable_.graph_.writes[input.buffer] > 0;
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

  void execute(std::span<const RandomStream> streams, const Forms& forms) {
    for (const MemoryPlan& plan : executable_.plans_) {
      for (const auto [buffer, host] : plan.guests) places_[buffer] = places_[host];
    }
    const profiler::Timed timed("graph", "graph");
    if (executable_.graph_.repeater) {
      executable_.graph_.repeat(
          places_, {streams},
          [&](size_t step, std::span<const Place> places, const RunValues& values) {
            run_node(ir_, ir_.nodes[step], places, values);
          });
    } else {
      for (size_t i = 0; i < ir_.nodes.size(); ++i) {
        const KeptForm::Loan loan(forms.empty() ? nullptr : forms[i].get());
        run_node(ir_, ir_.nodes[i], places_, {streams});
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
    if (inputs[i].defined()) run.bind(ir().inputs[i], inputs[i]);
  }
  std::vector<Tensor> results;
  results.reserve(ir().results.size());
  for (const Ref& ref : ir().results) results.push_back(run.result(ref));
  const Forms forms = forms_for(inputs);
  const auto execute = [&] { run.execute(streams, forms); };
  graph_.is_heavy ? host().run_unlocked(execute) : execute();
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
