#include "distributed/communicate.h"

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "core/copy.h"
#include "core/dispatch.h"
#include "core/expression.h"
#include "core/host.h"
#include "core/op.h"
#include "core/pairs.h"
#include "core/split.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "distributed/engine.h"
#include "distributed/spatial/rank_local.h"
#include "ops/lowering/lowering.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait::distributed {
namespace {

thread_local const Tensor* carried_lineage = nullptr;

/// A request, with what is known of those who wait for it.
struct Pending : Request {
  using Request::Request;

  /// Whether the program could wait again. It has no handle within a graph, or an op of plait's.
  bool has_handle = false;
  /// Set once a wait has failed.
  Engine* failed_in = nullptr;
};

/// The requests between their start and their finish. A ticket is a tensor with the number of one.
class Tickets {
 public:
  int64_t add(std::shared_ptr<Pending> request) {
    const std::lock_guard lock(mutex_);
    requests_[++last_] = std::move(request);
    return last_;
  }
  /// Null once it has been taken.
  std::shared_ptr<Pending> find(int64_t number, bool takes) {
    const std::lock_guard lock(mutex_);
    const auto found = requests_.find(number);
    if (found == requests_.end()) return nullptr;
    return takes ? std::move(requests_.extract(found).mapped()) : found->second;
  }

 private:
  std::mutex mutex_;
  int64_t last_ = 0;
  std::unordered_map<int64_t, std::shared_ptr<Pending>> requests_;
};

Tickets& tickets() {
  static Tickets& all = *new Tickets;
  return all;
}

Engine& engine_for(const Plan& plan) {
  const std::shared_ptr<World> world = plan.group->world.lock();
  PLAIT_CHECK(world, "{}: expected a job that is under way, but its process group was destroyed",
              plan.name);
  return Engine::of(world->groups[0]);
}

/// A request's memory as a device sees it: the memory itself on the CPU, and elsewhere a twin,
/// whose slots are copied to and from it.
class Staging {
 public:
  Staging(Backend& backend, const Request& request) : backend_(backend), host_(request.memory()) {
    if (!backend.device().is_cpu()) twin_.emplace(request.plan().bytes, backend.device());
  }

  void put(const Plan::Slot& slot, const TensorView& values) {
    copy_elements(backend_, view_of(slot), values);
    if (twin_) backend_.download(span_of(slot), host_ + slot.first_byte(), Blocking::Yes);
  }

  TensorView get(const Plan::Slot& slot) {
    if (twin_) backend_.upload(host_ + slot.first_byte(), span_of(slot), Blocking::No);
    return view_of(slot);
  }

 private:
  TensorView view_of(const Plan::Slot& slot) {
    return {twin_ ? twin_->data() : host_, slot.dtype, slot.layout};
  }
  TensorView span_of(const Plan::Slot& slot) {
    return view_of(slot).with({slot.layout.extent(), 1, slot.layout.offset});
  }

  Backend& backend_;
  std::byte* host_;
  std::optional<Memory> twin_;
};

int64_t read_number(Backend& backend, const TensorView& element) {
  int64_t number = 0;
  backend.download(element, &number, Blocking::Yes);
  return number;
}

void write_number(Backend& backend, const TensorView& element, int64_t number) {
  backend.upload(&number, element, Blocking::Yes);
}

/// The same plan for the `stored` forms of its tensors.
std::shared_ptr<const Plan> lowered(Plan plan) {
  for (std::vector<Plan::Slot>* slots : {&plan.inputs, &plan.outputs}) {
    for (Plan::Slot& slot : *slots) {
      if (is_complex(slot.dtype)) slot.layout = paired(slot.layout);
      slot.dtype = traits_of(slot.dtype).stored_as;
    }
  }
  return std::make_shared<const Plan>(std::move(plan));
}

template <typename Derived>
class Communication : public Cloneable<Derived> {
 public:
  explicit Communication(std::shared_ptr<const Plan> what) : plan(std::move(what)) {}

  bool has_effects() const final { return true; }
  bool communicates() const final { return true; }

 protected:
  std::shared_ptr<const Plan> plan;
};

/// From the plan's inputs, and any lineage after them, gives a ticket.
class Start final : public Communication<Start> {
 public:
  Start(std::shared_ptr<const Plan> what, Device device, std::optional<RandomStream> stream)
      : Communication(std::move(what)), device_(device), stream_(stream) {}

  std::string_view name() const override { return plan->name; }
  RandomStream* random_stream() override { return stream_ ? &*stream_ : nullptr; }
  ResultSpecs infer(TensorSpan /*inputs*/) const override {
    return {{Layout::contiguous({}), DType::Int64, Packing::Never, device_}};
  }
  TensorList lower(const OpCall& call) const override {
    return lower_stored(call, Start(lowered(*plan), device_, stream_));
  }

  void run(Backend& backend, ViewSpan inputs, ViewSpan outputs) const override {
    if (device_.is_meta()) return;
    const GroupState& group = *plan->group;
    PLAIT_CHECK(!group.is_dry || !group.world.expired(),
                "{}: the dry run that this was traced in has ended", plan->name);
    Lineage lineage;
    if (inputs.size() > plan->inputs.size()) {
      backend.download(inputs.back(), &lineage, Blocking::Yes);
    }
    const auto request = std::make_shared<Pending>(plan, backend, signature(), lineage);
    if (group.is_dry) std::fill_n(request->memory(), plan->bytes, std::byte{0});
    Staging staging(backend, *request);
    for (size_t i = 0; i < plan->inputs.size(); ++i) staging.put(plan->inputs[i], inputs[i]);
    if (group.is_connected()) engine_for(*plan).start(request);
    tickets().find(std::exchange(last_ticket_, tickets().add(request)), true);
    write_number(backend, outputs[0], last_ticket_);
  }

 private:
  std::string signature() const {
    std::string text = plan->signature;
    if (stream_) {
      text += fmt::format(" with seed {} after {} draws", stream_->seed, stream_->counter);
    }
    // Two threads' collectives could come in another order on each rank, and would be mixed up.
    thread_local const bool is_main_thread = gettid() == getpid();
    if (plan->is_collective && !is_main_thread) text += " outside the main thread";
    return text;
  }

  /// A graph that never waits for this would otherwise keep the request of each run.
  mutable int64_t last_ticket_ = 0;
  Device device_;
  std::optional<RandomStream> stream_;
};

/// From the ticket, writes the plan's outputs, and last the rank that a message came from.
class Finish final : public Communication<Finish> {
 public:
  Finish(std::shared_ptr<const Plan> what, ResultSpecs results, std::optional<Seconds> timeout)
      : Communication(std::move(what)), results_(std::move(results)), timeout_(timeout) {}

  std::string_view name() const override { return "wait"; }
  ResultSpecs infer(TensorSpan /*inputs*/) const override { return results_; }
  TensorList lower(const OpCall& call) const override {
    ResultSpecs results;
    for (const Tensor& destination : call.destinations) {
      const Tensor memory = stored(destination);
      results.push_back(ResultSpec::contiguous(memory.shape(), memory.dtype()));
    }
    return lower_stored(call, Finish(lowered(*plan), std::move(results), timeout_));
  }

  void run(Backend& backend, ViewSpan inputs, ViewSpan outputs) const override {
    if (backend.device().is_meta()) return;
    const int64_t ticket = read_number(backend, inputs[0]);
    const std::shared_ptr<Pending> request = tickets().find(ticket, false);
    PLAIT_CHECK(request, "{}: a graph can wait only for what it has started itself", plan->name);
    const GroupState& group = *plan->group;
    if (group.is_connected()) await(engine_for(*plan), *request);
    tickets().find(ticket, true);
    Staging staging(backend, *request);
    for (size_t i = 0; i < plan->outputs.size(); ++i) {
      deliver(backend, outputs[i], staging.get(plan->outputs[i]));
    }
    write_number(backend, outputs.back(), request->source());
  }

 private:
  void await(Engine& engine, Pending& request) const {
    try {
      engine.wait(request, timeout_.value_or(plan->group->timeout));
    } catch (...) {
      request.failed_in = &engine;
      if (!request.has_handle) engine.abandon(request);
      throw;
    }
  }

  void deliver(Backend& backend, const TensorView& output, const TensorView& values) const {
    if (plan->divisor == 1) return copy_elements(backend, output, values);
    static const Program kQuotient = [] {
      const Expr quotient = Expr::input(0) / Expr::input(1);
      return to_program({&quotient, 1});
    }();
    const std::array<ProgramInput, 2> operands = {{{&values, {}}, {nullptr, plan->divisor}}};
    backend.run({kQuotient, values.dtype, output.shape, operands, {&output, 1}});
  }

  ResultSpecs results_;
  std::optional<Seconds> timeout_;
};

void log(const std::shared_ptr<const Plan>& plan, bool is_wait) {
  const std::shared_ptr<World> world = plan->group->world.lock();
  if (world && world->log) world->log->push_back({plan, is_wait});
}

}  // namespace

class Work::State {
 public:
  State(std::shared_ptr<const Plan> plan, Tensor ticket, const std::vector<Tensor>& outputs)
      : plan_(std::move(plan)), ticket_(std::move(ticket)) {
    for (const Tensor& output : outputs) outputs_.push_back(output.detach());
    Storage& storage = *ticket_.impl().storage;
    if (!storage.device().is_meta() && !storage.is_placeholder()) {
      number_ =
          read_number(backend_of(storage.device()), {storage.plain_buffer(), DType::Int64, {}});
    }
    if (const auto request = tickets().find(number_, false)) {
      request->has_handle = !plan_->is_internal;
    }
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    const std::shared_ptr<Pending> request = tickets().find(number_, true);
    if (request && request->failed_in != nullptr) request->failed_in->abandon(*request);
  }

  /// Keeps it for the group's next barrier, and for `clear_dropped`.
  static void enqueue(const std::shared_ptr<State>& state) {
    const Plan& plan = *state->plan_;
    const bool is_receive = plan.name == "recv";
    if (plan.is_internal || (!plan.is_collective && !is_receive)) return;
    plan.group->unfinished.push_back(state);
  }

  /// Frees what the program has dropped the handles of, without waiting for other ranks.
  static void clear_dropped(GroupState& group) {
    std::vector<std::shared_ptr<State>>& queue = group.unfinished;
    if (active_tracer() != nullptr) return;
    std::erase_if(queue, [](const auto& state) { return state->is_only_traced(); });
    for (size_t i = 0; i < queue.size() && !group.is_dry;) {
      if (queue[i].use_count() > 1) {
        ++i;
        continue;
      }
      const std::shared_ptr<State> dropped = queue[i];
      if (dropped->plan_->is_collective) {
        if (!dropped->is_completed()) return;
        continue;
      }
      dropped->leave_queue();
      PLAIT_CHECK(dropped->outputs_[0].impl().storage.use_count() == 1,
                  "irecv: the handle of {} was dropped, so its tensor is never written; keep the "
                  "handle, and call its wait()",
                  dropped->plan_->signature);
    }
  }

  void wait(std::optional<Seconds> timeout) {
    if (source_.defined()) return;
    if (plan_->name == "barrier") trace_barrier();
    // Leaving the list must not free it.
    const std::vector<std::shared_ptr<State>> earlier = leave_queue();
    log(plan_, true);
    const NoGrad no_grad;
    TensorList outputs = outputs_;
    outputs.push_back(empty({}, {DType::Int64, ticket_.device()}));
    ResultSpecs results;
    for (const Tensor& output : outputs) {
      results.push_back(ResultSpec::contiguous(output.shape(), output.dtype()));
    }
    plait::apply(Finish(plan_, std::move(results), timeout), {&ticket_, 1}, outputs);
    source_ = outputs.back();
    outputs_.clear();
    // As in PyTorch, a barrier also stands for the collectives before it.
    for (const std::shared_ptr<State>& other : earlier) {
      if (other.get() != this && other->is_only_traced() == is_only_traced()) other->wait({});
    }
  }

  bool is_completed() {
    interrupt_trace("asks whether communication has completed");
    const std::shared_ptr<Pending> request = tickets().find(number_, false);
    const GroupState& group = *plan_->group;
    if (request && group.is_connected() && !engine_for(*plan_).is_settled(*request)) return false;
    wait({});
    return true;
  }

  int source_rank() const {
    PLAIT_CHECK(source_.defined(), "source_rank: expected a receive that has been waited for");
    return source_.item<int>();
  }

 private:
  /// Whether it was started in a trace that computes nothing.
  bool is_only_traced() const { return ticket_.impl().storage->is_placeholder(); }

  /// A graph's barrier cannot stand for the collectives that were started outside it.
  void trace_barrier() const {
    Tracer* tracer = active_tracer();
    if (tracer == nullptr) return;
    const auto is_from_before = [&](const std::shared_ptr<State>& state) {
      return state->plan_->is_collective && !state->is_only_traced() && state->tracer_ != tracer;
    };
    if (std::ranges::any_of(plan_->group->unfinished, is_from_before)) {
      tracer->interrupt("waits for collectives from before the call");
    }
  }

  /// Takes this out of the group's queue, and a barrier all the collectives before it too.
  std::vector<std::shared_ptr<State>> leave_queue() const {
    std::vector<std::shared_ptr<State>>& queue = plan_->group->unfinished;
    const auto own = std::ranges::find(queue, this, &std::shared_ptr<State>::get);
    if (own == queue.end()) return {};
    const auto first = std::stable_partition(
        plan_->name == "barrier" ? queue.begin() : own, own,
        [](const std::shared_ptr<State>& state) { return !state->plan_->is_collective; });
    std::vector<std::shared_ptr<State>> taken(first, own + 1);
    queue.erase(first, own + 1);
    return taken;
  }

  std::shared_ptr<const Plan> plan_;
  Tensor ticket_;
  int64_t number_ = 0;
  /// The one that saw its start, if any.
  Tracer* tracer_ = active_tracer();
  TensorList outputs_;
  /// Defined once it has finished.
  Tensor source_;
};

void Work::wait(std::optional<Seconds> timeout) const { state_->wait(timeout); }
bool Work::is_completed() const { return state_->is_completed(); }
int Work::source_rank() const { return state_->source_rank(); }

CarryLineage::CarryLineage(Tensor lineage)
    : lineage_(std::move(lineage)),
      outer_(std::exchange(carried_lineage, lineage_.defined() ? &lineage_ : nullptr)) {}

CarryLineage::~CarryLineage() { carried_lineage = outer_; }

Work start(Plan plan, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
           std::optional<RandomStream> stream) {
  const std::vector<Tensor>& some = inputs.empty() ? outputs : inputs;
  const Device device = some.empty() ? Device() : some[0].device();
  // Once it has started, the other ranks count on its finish.
  for (const Tensor& output : outputs) {
    PLAIT_CHECK(!is_split_tensor(output),
                "{}: expected an ordinary tensor, but got a split one; use mesh.gather() or "
                "mesh.tile() first",
                plan.name);
    PLAIT_CHECK(output.device() == device && !output.impl().layout.repeats_elements(),
                "{}: expected a tensor on {} with distinct elements to write to, but got one of "
                "shape {} and strides {} on {}",
                plan.name, device, output.shape(), output.strides(), output.device());
  }
  plan.signature = fmt::format("{}({})", plan.name, plan.signature);
  if (plan.group->name != "world") plan.signature += " of group " + plan.group->name;
  const auto shared = std::make_shared<const Plan>(std::move(plan));
  const NoGrad no_grad;
  Work::State::clear_dropped(*shared->group);
  TensorList read(inputs.begin(), inputs.end());
  if (carried_lineage != nullptr) read.push_back(carried_lineage->to(device));
  for (const Tensor& output : outputs) {
    if (shared->is_collective) set_locality(output, Locality::None);
  }
  const auto state = std::make_shared<Work::State>(
      shared, plait::apply(Start(shared, device, stream), read)[0], outputs);
  log(shared, false);
  Work::State::enqueue(state);
  return Work(state);
}

void agree(std::string_view op, const std::string& arguments, const Group& group,
           std::optional<RandomStream> stream) {
  start({std::string(op), joined(op, group), true, arguments}, {}, {}, stream).wait();
}

Layout layout_for_travel(const Dims& shape) {
  return shape.rank() == 4 || shape.rank() == 5 ? Layout::channels_last(shape)
                                                : Layout::contiguous(shape);
}

}  // namespace plait::distributed
