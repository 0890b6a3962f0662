#include "graph/lazy/plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/host.h"
#include "core/profiling.h"
#include "core/tensor_impl.h"
#include "graph/passes.h"

namespace plait::graph {
namespace {

Ir prepared(Ir ir, bool fuses) {
  if (fuses) {
    optimize(ir);
  } else {
    remove_dead_code(ir);
    assign_layouts(ir);
  }
  return ir;
}

}  // namespace

Plan::Plan(StretchIr stretch, bool fuses)
    : graph_(prepared(std::move(stretch.ir), fuses)),
      starts_(std::move(stretch.starts)),
      numbers_(std::move(stretch.numbers)),
      draws_(std::move(stretch.draws)),
      weights_(find_weights(graph_)) {
  const Ir& ir = graph_.ir;
  const auto end = static_cast<int32_t>(ir.nodes.size());
  std::vector<bool> is_placed(ir.buffers.size());
  if (graph_.repeater) {
    planned_ = plan_memory(ir);
  } else {
    lifetimes_ = find_lifetimes(ir);
  }
  for (const Lifetime& lifetime : lifetimes_) is_placed[lifetime.buffers.back()] = true;
  std::vector<Lifetime> from_the_start;
  for (const Ref& result : ir.results) {
    if (is_placed[result.buffer]) continue;
    from_the_start.push_back({ir.buffers[result.buffer].bytes, kNone, end, {result.buffer}});
  }
  lifetimes_.insert(lifetimes_.begin(), from_the_start.begin(), from_the_start.end());
  by_last_use_.resize(lifetimes_.size());
  std::iota(by_last_use_.begin(), by_last_use_.end(), 0);
  std::ranges::sort(by_last_use_, {}, [&](int32_t i) { return lifetimes_[i].last; });

  std::vector<int32_t> last_use(ir.buffers.size(), kNone);
  for (int32_t i = 0; i < end; ++i) {
    each_ref(ir.nodes[i], [&](const Ref& ref) { last_use[ref.buffer] = i; });
  }
  for (BufferId id = 0; id < std::ssize(starts_); ++id) {
    if (ir.buffers[id].kind == Buffer::Kind::Input && last_use[id] != kNone) {
      inputs_.emplace_back(last_use[id], id);
    }
  }
  std::ranges::sort(inputs_);
}

int64_t Plan::bytes() const {
  const Ir& ir = graph_.ir;
  size_t total = ir.buffers.size() * (sizeof(Buffer) + sizeof(Lifetime));
  for (const Buffer& buffer : ir.buffers) total += buffer.values.defined() ? buffer.bytes : 0;
  for (const Node& node : ir.nodes) {
    constexpr size_t kOpOrProgram = 512;
    total += sizeof(Node) + kOpOrProgram;
    each_ref(node, [&](const Ref& ref) { total += sizeof(ref); });
  }
  return static_cast<int64_t>(total);
}

class Plan::Run {
 public:
  Run(const Plan& plan, Record& record)
      : plan_(plan),
        ir_(plan.graph_.ir),
        record_(record),
        places_(plan.graph_.places),
        memory_(plan.lifetimes_.size()),
        is_dying_(record.slots.size()) {}

  void prepare(Workspace& workspace) {
    for (const auto& [last_use, id] : plan_.inputs_) bind(id);
    for (const BufferId id : plan_.numbers_) bind_numbers(id);
    for (const int32_t call : plan_.draws_)
      streams_.push_back(*record_.calls[call]->random_stream());
    if (!plan_.weights_.empty()) forms_.resize(ir_.nodes.size());
    for (const Weight& weight : plan_.weights_) {
      const BufferId id = weight.ref.buffer;
      const Tensor& constant = ir_.buffers[id].values;
      Storage& storage = constant.defined() ? *constant.impl().storage : *record_.slots[id].storage;
      forms_[weight.node] = form_for(weight, storage, {{}, {}, places_[id].byte});
    }
    allocate_for(kNone);
    for (const MemoryPlan& plan : plan_.planned_) {
      void* block = kept_.emplace_back(workspace.borrow(plan.device, plan.bytes))->data();
      for (const MemoryPlan::Slot& slot : plan.slots) places_[slot.buffer] = {block, slot.offset};
      for (const auto [buffer, host] : plan.guests) places_[buffer] = places_[host];
    }
  }

  /// Touches no metadata that others can see.
  void execute() {
    const profiler::Timed timed("graph", "graph");
    const auto end = static_cast<int32_t>(ir_.nodes.size());
    int32_t next = 0;
    try {
      if (plan_.graph_.repeater) {
        plan_.graph_.repeat(places_, values(),
                            [&](size_t step, std::span<const Place> places, const RunValues& sent) {
                              next = static_cast<int32_t>(step);
                              run_node(ir_, ir_.nodes[step], places, sent);
                            });
        return;
      }
      for (; next < end; ++next) {
        run(next);
        free_after(next);
      }
    } catch (...) {
      failure_ = {std::current_exception(), ir_.nodes[next].origin};
      is_spoiled_.resize(ir_.buffers.size());
      spoil_outputs(next);
      while (++next < end) salvage(next);
    }
  }

  std::optional<Failure> finish() {
    for (size_t i = 0; i < memory_.size(); ++i) {
      const BufferId id = plan_.lifetimes_[i].buffers.back();
      const bool is_result = plan_.lifetimes_[i].last == std::ssize(ir_.nodes);
      if (!is_result || !memory_[i] || (failure_ && is_spoiled_[id])) continue;
      record_.slots[id].storage->adopt(std::move(*memory_[i]), ir_.buffers[id].is_packed);
    }
    return std::move(failure_);
  }

 private:
  void bind(BufferId id) {
    Slot& slot = record_.slots[id];
    Storage& storage = *slot.storage;
    if (ir_.buffers[id].is_packed) {
      places_[id] = {slot.packed_memory};
    } else {
      slot.hold.reset();
      places_[id] = {storage.plain_buffer(),
                     (slot.origin + plan_.starts_[id]) * itemsize(slot.dtype)};
    }
    // Giving back someone else's memory could need the interpreter.
    is_dying_[id] =
        slot.held.use_count() == 1 && !storage.is_borrowed() && storage.annexes().empty();
  }

  void bind_numbers(BufferId id) {
    const Buffer& buffer = ir_.buffers[id];
    places_[id] = {record_.numbers.data()};
    if (buffer.device.is_cpu()) return;
    places_[id] = {
        kept_.emplace_back(std::make_shared<Memory>(buffer.bytes, buffer.device))->data()};
    backend_of(buffer.device)
        .upload(record_.numbers.data(),
                {places_[id].memory, buffer.dtype, Layout::contiguous(buffer.shape)}, Blocking::No);
  }

  void allocate_for(int32_t node) {
    for (; allocated_ < memory_.size() && plan_.lifetimes_[allocated_].first <= node;
         ++allocated_) {
      const std::vector<BufferId>& buffers = plan_.lifetimes_[allocated_].buffers;
      if (failure_ && is_spoiled_[buffers[0]]) continue;
      const Buffer& buffer = ir_.buffers[buffers[0]];
      void* memory = memory_[allocated_].emplace(buffer.bytes, buffer.device).data();
      for (const BufferId id : buffers) places_[id] = {memory};
    }
  }

  void free_after(int32_t node) {
    const std::vector<int32_t>& order = plan_.by_last_use_;
    for (; freed_ < order.size() && plan_.lifetimes_[order[freed_]].last <= node; ++freed_) {
      memory_[order[freed_]].reset();
    }
    for (; passed_ < plan_.inputs_.size() && plan_.inputs_[passed_].first <= node; ++passed_) {
      const BufferId id = plan_.inputs_[passed_].second;
      if (!is_dying_[id]) continue;
      record_.slots[id].hold.reset();
      record_.slots[id].held.reset();
    }
  }

  RunValues values() const { return {streams_, record_.calls}; }

  void run(int32_t node) {
    allocate_for(node);
    const KeptForm::Loan loan(forms_.empty() ? nullptr : forms_[node].get());
    run_node(ir_, ir_.nodes[node], places_, values());
  }

  void spoil_outputs(int32_t node) {
    each_write(ir_.nodes[node], [&](const Ref& ref) { is_spoiled_[ref.buffer] = true; });
  }

  /// The program has gone on past the failure, and holds later results that it may still want.
  void salvage(int32_t node) {
    bool is_sound = true;
    each_ref(ir_.nodes[node],
             [&](const Ref& ref) { is_sound = is_sound && !is_spoiled_[ref.buffer]; });
    each_write(ir_.nodes[node], [&](const Ref& ref) {
      is_sound = is_sound && ir_.buffers[ref.buffer].kind != Buffer::Kind::Input;
    });
    try {
      is_sound ? run(node) : spoil_outputs(node);
    } catch (const Error&) {
      spoil_outputs(node);
    }
    free_after(node);
  }

  const Plan& plan_;
  const Ir& ir_;
  Record& record_;
  std::vector<Place> places_;
  std::vector<RandomStream> streams_;
  /// For each lifetime.
  std::vector<std::optional<Memory>> memory_;
  /// For each slot: whether only this run still holds it.
  std::vector<bool> is_dying_;
  std::vector<std::shared_ptr<KeptForm>> forms_;
  std::vector<std::shared_ptr<Memory>> kept_;
  /// How far the plan's three lists have been followed.
  size_t allocated_ = 0;
  size_t freed_ = 0;
  size_t passed_ = 0;
  std::optional<Failure> failure_;
  std::vector<bool> is_spoiled_;
};

std::optional<Failure> Plan::run(Record& record, Workspace& workspace) const {
  Run run(*this, record);
  run.prepare(workspace);
  const auto execute = [&] { run.execute(); };
  graph_.is_heavy ? host().run_unlocked(execute) : execute();
  return run.finish();
}

}  // namespace plait::graph
