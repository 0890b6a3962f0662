// The recorder's knowledge of the world outside the function. record_ops.cpp has how ops become
// nodes.

#include "graph/recorder.h"

#include <algorithm>
#include <utility>

#include "autograd/history.h"
#include "autograd/hooks.h"
#include "core/split.h"
#include "graph/passes.h"
#include "plait/autocast.h"
#include "plait/ops/creation.h"

namespace plait::graph {

namespace {

uint64_t hook_changes(const History& history) {
  uint64_t changes = history.retains_grad ? 1 : 0;
  for (const HookList* list : {history.hooks.get(), history.post_accumulate_hooks.get()}) {
    if (list != nullptr) changes += 2 * list->next_id - list->entries.size();
  }
  return changes + reinterpret_cast<uintptr_t>(history.listener.lock().get());
}

/// `empty` followed by a write to all of it is as good as any result.
void note_filled_buffers(Ir& ir) {
  std::vector<bool> is_used(ir.buffers.size());
  for (const Node& node : ir.nodes) {
    each_read(node, [&](const Ref& ref) { is_used[ref.buffer] = true; });
    each_write(node, [&](const Ref& ref) {
      Buffer& buffer = ir.buffers[ref.buffer];
      if (!is_used[ref.buffer] && ref.layout.numel() * itemsize(ref.dtype) == buffer.bytes) {
        buffer.starts_undefined = false;
      }
      is_used[ref.buffer] = true;
    });
  }
}

}  // namespace

Signature Signature::of(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  return {impl.layout.shape, impl.layout.strides,       impl.dtype,
          tensor.device(),   impl.storage->format(),    tensor.requires_grad(),
          tensor.is_leaf(),  hook_changes(impl.history)};
}

Tensor placeholder(Layout layout, DType dtype, Device device) {
  layout.offset = 0;
  auto storage =
      std::make_shared<Storage>(layout.extent() * itemsize(dtype), device, Backing::Placeholder);
  return Tensor(std::make_shared<TensorImpl>(std::move(storage), std::move(layout), dtype));
}

bool Recorder::Root::has_moved() const {
  const TensorImpl& now = handle.impl();
  const TensorImpl& then = first.impl();
  return now.storage != then.storage || now.layout != then.layout || now.dtype != then.dtype;
}

Recorder::Recorder(TensorSpan arguments, Complaint complaint, std::vector<Draw> draws)
    : complaint_(std::move(complaint)), outer_(active_tracer()) {
  // A cast from before would be taken for a tensor in its own right.
  clear_autocast_cache();
  for (Draw& draw : draws) {
    draw_indices_.try_emplace({draw.stream.seed, draw.stream.counter}, draws_.size());
    draws_.push_back(std::move(draw));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    PLAIT_CHECK_AS(NotImplementedError, !is_split_tensor(arguments[i]),
                   "trace: expected no split tensor as an argument; pass its tile, and wrap that "
                   "within the function");
    if (!root_index(arguments[i])) add_root(arguments[i], {Source::Kind::Argument, i});
  }
  set_active_tracer(this);
}

Recorder::~Recorder() {
  stop();
  for (const Root& root : roots_) {
    TensorImpl& impl = root.handle.impl();
    impl.storage = root.first.impl().storage;
    impl.layout = root.first.impl().layout;
    impl.dtype = root.first.dtype();
    const Signature& signature = root.source.signature;
    impl.history.is_leaf_requiring_grad = signature.requires_grad && signature.is_leaf;
    if (root.writes_grad) impl.history.grad = root.first_grad;
  }
}

void Recorder::stop() {
  if (!std::exchange(is_recording_, false)) return;
  set_active_tracer(outer_);
  clear_autocast_cache();
}

void Recorder::interrupt(std::string_view reason) {
  // It goes on recording, in case the function catches the exception.
  if (!interruption_) interruption_ = reason;
  const TracePause pause;
  complaint_(std::string(reason));
}

std::optional<size_t> Recorder::root_index(const Tensor& tensor) const {
  const auto found = root_indices_.find(&tensor.impl());
  return found == root_indices_.end() ? std::nullopt : std::optional(found->second);
}

size_t Recorder::add_root(const Tensor& tensor, Source source) {
  const TracePause pause;
  source.signature = Signature::of(tensor);
  source.offset = tensor.impl().layout.offset;
  if (const std::shared_ptr<plait::Node> origin = grad_fn(tensor)) {
    outer_nodes_.insert(origin->sequence());
  }
  const size_t index = roots_.size();
  roots_.push_back(
      {std::move(source), tensor, plait::alias(tensor), tensor.impl().history.revision});
  root_indices_[&tensor.impl()] = index;
  aliases_[&tensor.impl()] = {tensor.shared_impl(), index};
  return index;
}

Recorder::Made* Recorder::find_made(const Tensor& tensor) {
  const auto found = made_.find(tensor.impl().storage.get());
  return found == made_.end() ? nullptr : &found->second;
}

size_t Recorder::root_beneath(const Tensor& tensor) {
  const auto found = aliases_.find(&tensor.impl());
  if (found != aliases_.end()) return found->second.root;
  return add_root(tensor, {.tensor = tensor});
}

Recorder::Root* Recorder::as_root(const Tensor& tensor) {
  if (born_.contains(&tensor.impl())) return nullptr;
  // Only its tile, an ordinary tensor, has values for a graph to read.
  if (is_split_tensor(tensor)) {
    if (tensor.requires_grad()) interrupt("holds a split tensor that requires a gradient");
    return nullptr;
  }
  if (tensor.impl().storage->is_stand_in()) return nullptr;
  if (const std::optional<size_t> index = root_index(tensor)) return &roots_[*index];
  if (find_made(tensor) != nullptr) return nullptr;
  const size_t index = root_beneath(tensor);
  return &roots_[index];
}

void Recorder::touch(const Tensor& tensor) { as_root(tensor); }

void Recorder::alias(const Tensor& source, const Tensor& result) {
  if (!root_index(result)) born_.try_emplace(&result.impl(), result.shared_impl());
  if (find_made(source) != nullptr || is_split_tensor(source) ||
      source.impl().storage->is_stand_in())
    return;
  const size_t root = root_beneath(source);
  aliases_[&result.impl()] = {result.shared_impl(), root};
}

void Recorder::borrow(const Tensor& tensor) {
  born_.try_emplace(&tensor.impl(), tensor.shared_impl());
  const std::shared_ptr<Storage>& storage = tensor.impl().storage;
  made_[storage.get()] = {.storage = storage, .is_constant = true, .is_exposed = true};
}

void Recorder::read_values(const Tensor& tensor, bool may_write) {
  Made* made = find_made(tensor);
  if (made == nullptr || !made->is_constant) return interrupt("reads a tensor's values");
  made->is_exposed = made->is_exposed || may_write;
}

void Recorder::read_grad(const Tensor& tensor) {
  const Root* root = as_root(tensor);
  if (root == nullptr || root->writes_grad || root->source.reads_grad) return;
  const size_t owner = root - roots_.data();
  std::optional<size_t> gradient;
  if (const Tensor& grad = tensor.impl().history.grad; grad.defined()) {
    gradient = root_index(grad);
    if (!gradient) gradient = add_root(grad, {Source::Kind::Gradient, owner});
  }
  roots_[owner].source.reads_grad = true;
  roots_[owner].source.gradient = gradient;
}

void Recorder::write_grad(const Tensor& tensor) {
  Root* root = as_root(tensor);
  if (root == nullptr || std::exchange(root->writes_grad, true)) return;
  root->first_grad = tensor.impl().history.grad;
}

void Recorder::run_backward(const plait::Node& node, bool retains_graph) {
  if (!allows_outer_nodes_ && outer_nodes_.contains(node.sequence())) {
    return interrupt("runs a backward pass through a tensor that was computed before the call");
  }
  const Tensor leaf = node.leaf();
  if (!leaf.defined()) {
    if (!retains_graph) released_nodes_.insert(node.sequence());
    return;
  }
  const History& history = leaf.impl().history;
  const auto has_any = [](const auto& list) { return list && !list->entries.empty(); };
  if (as_root(leaf) != nullptr &&
      (has_any(history.hooks) || has_any(history.post_accumulate_hooks))) {
    interrupt("runs a parameter's gradient hook");
  }
}

bool Recorder::has_released(const plait::Node& node) const {
  return released_nodes_.contains(node.sequence());
}

RandomStream Recorder::draw(const Generator& generator) {
  // The generator is left alone. These streams only have to tell the draws apart.
  constexpr uint64_t kDrySeed = 0x9e3779b97f4a7c15;
  const RandomStream stream{kDrySeed, draws_.size()};
  // Ops use a stream at once. Only attention, with the default generator, uses one again.
  if (generator.is_same(default_generator())) {
    draw_indices_[{stream.seed, stream.counter}] = static_cast<int32_t>(draws_.size());
  }
  draws_.push_back({generator, stream});
  has_unused_draw_ = true;
  return stream;
}

int32_t Recorder::find_draw(const RandomStream& stream) {
  if (std::exchange(has_unused_draw_, false) && draws_.back().stream == stream) {
    return static_cast<int32_t>(draws_.size() - 1);
  }
  const auto found = draw_indices_.find({stream.seed, stream.counter});
  // Ops on the meta device draw nothing.
  return found == draw_indices_.end() ? kNone : found->second;
}

Tensor Recorder::live_numbers(int64_t count, std::function<bool(std::span<double>)> read) {
  const TracePause pause;
  const Tensor numbers = empty(count, {DType::Float64, Device()});
  read({numbers.data_ptr_briefly<double>(), static_cast<size_t>(count)});
  add_root(numbers, {.kind = Source::Kind::Numbers, .read = std::move(read), .name = "options"});
  return numbers;
}

std::vector<Tensor> Recorder::survivors() const {
  std::vector<Tensor> alive;
  for (const auto& [address, tensor] : born_) {
    if (std::shared_ptr<TensorImpl> impl = tensor.lock()) alive.emplace_back(std::move(impl));
  }
  return alive;
}

bool Recorder::skipped_update_of(const Tensor& tensor) const {
  const Storage& storage = *tensor.impl().storage;
  const auto found = made_.find(&storage);
  return found != made_.end() && !found->second.is_constant && !storage.is_placeholder();
}

bool Recorder::is_unset(const Tensor& tensor) const {
  if (!skipped_update_of(tensor)) return false;
  const Made& made = made_.at(tensor.impl().storage.get());
  return !made.was_set && !made.is_exposed;
}

std::optional<Recorded> Recorder::take(Refs results) {
  stop();
  if (has_failed_kernel_) interrupt("catches an error that depends on values");
  if (interruption_) return std::nullopt;
  Recorded recorded;
  Ir& ir = recorded.ir = std::move(ir_);
  ir.results = std::move(results);
  for (const Root& root : roots_) {
    if (root.buffer != kNone) ir.inputs.push_back({root.buffer});
  }
  remove_dead_code(ir);
  ir.inputs.clear();
  note_filled_buffers(ir);

  std::vector<bool> is_used = holds_result(ir);
  for (const Node& node : ir.nodes)
    each_ref(node, [&](const Ref& ref) { is_used[ref.buffer] = true; });
  const std::vector<int32_t> writes = count_writes(ir);
  for (size_t i = 0; i < roots_.size(); ++i) {
    if (roots_[i].buffer != kNone && is_used[roots_[i].buffer]) recorded.sources.push_back(i);
  }
  // The arguments, and then the others in the order of their first use.
  std::ranges::stable_sort(recorded.sources, {}, [&](size_t i) {
    return roots_[i].source.kind == Source::Kind::Argument ? kNone : roots_[i].buffer;
  });
  TensorList inputs;
  for (const size_t source : recorded.sources) {
    const Root& root = roots_[source];
    ir.inputs.push_back(
        {root.buffer, root.first.dtype(), {root.first.shape(), root.first.strides()}});
    inputs.push_back(root.first);
    recorded.is_written.push_back(writes[root.buffer] > 0);
    if (writes[root.buffer] > 0) ir.buffers[root.buffer].is_packed = false;
  }
  recorded.overlaps = find_overlaps(inputs, recorded.is_written);
  if (!std::ranges::all_of(recorded.overlaps, &Overlap::is_alike)) {
    interrupt("writes memory that it also reaches as an unrelated tensor");
    return std::nullopt;
  }
  share_buffers(recorded);
  separate_overlaps(ir);
  verify(ir, "trace");
  return recorded;
}

void Recorder::share_buffers(Recorded& recorded) {
  Ir& ir = recorded.ir;
  std::unordered_map<BufferId, std::pair<BufferId, int64_t>> moves;
  for (size_t i = 0; i < ir.inputs.size(); ++i) {
    const Overlap& overlap = recorded.overlaps[i];
    if (overlap.leader == i) continue;
    const BufferId own = ir.inputs[i].buffer;
    const BufferId leader = ir.inputs[overlap.leader].buffer;
    Buffer& shared = ir.buffers[leader];
    shared.bytes = std::max(shared.bytes, overlap.bytes + ir.buffers[own].bytes);
    shared.hides_writes = shared.hides_writes && ir.buffers[own].hides_writes;
    shared.is_packed = false;
    moves[own] = {leader, overlap.bytes};
  }
  if (moves.empty()) return;
  const auto move = [&](Ref& ref) {
    const auto found = moves.find(ref.buffer);
    if (found == moves.end()) return;
    ref.buffer = found->second.first;
    ref.layout.offset += found->second.second / itemsize(ref.dtype);
  };
  for (Node& node : ir.nodes) each_ref(node, move);
  std::ranges::for_each(ir.inputs, move);
  std::ranges::for_each(ir.results, move);
}

}  // namespace plait::graph
