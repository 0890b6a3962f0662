#include "graph/lazy/stretch.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>

#include "core/deferral.h"
#include "core/dispatch.h"
#include "core/execution.h"
#include "core/host.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "graph/lazy/cache.h"

namespace plait::graph {
namespace {

// Past the lower bounds, a stretch ends where its first op comes again. A loop then has whole
// rounds in each stretch, and so the same key each time.
constexpr size_t kManySteps = 1024;
constexpr size_t kMostSteps = 8192;
constexpr size_t kManyDeadBytes = size_t{32} << 20;
constexpr size_t kMostDeadBytes = size_t{256} << 20;

/// Writes attributes down as words.
class AttributeWriter final : public FieldVisitor {
 public:
  explicit AttributeWriter(Words& words) : words_(words) {}

  void visit(bool& value) override { words_.push_back(value ? 1 : 0); }
  void visit(int64_t& value) override { words_.push_back(value); }
  void visit(double& value) override { words_.push_back(std::bit_cast<int64_t>(value)); }
  void visit(Scalar& value) override {
    words_.push_back(static_cast<int64_t>(value.dtype()));
    words_.push_back(value.is_floating_point() ? std::bit_cast<int64_t>(value.as<double>())
                                               : value.as<int64_t>());
  }
  void visit(std::string& value) override {
    words_.push_back(std::ssize(value));
    words_.insert(words_.end(), value.begin(), value.end());
  }
  void visit(std::optional<int64_t>& value) override {
    words_.insert(words_.end(), {value ? 1 : 0, value.value_or(0)});
  }
  size_t begin_list(size_t length) override {
    words_.push_back(static_cast<int64_t>(length));
    return length;
  }
  void visit_item(size_t /*index*/, Part item) override { item(*this); }
  void begin_struct() override {}
  void visit_field(std::string_view /*name*/, Presence /*presence*/, Part field) override {
    field(*this);
  }

 private:
  Words& words_;
};

/// An exception of the first of these kinds that `error` is.
template <typename Kind, typename... Others>
std::exception_ptr like(const Error& error, const std::string& message) {
  if constexpr (sizeof...(Others) > 0) {
    if (dynamic_cast<const Kind*>(&error) == nullptr) return like<Others...>(error, message);
  }
  return std::make_exception_ptr(Kind(message));
}

}  // namespace

Slot* Stretch::find(Storage& storage) {
  if (!storage.has_pending_use()) return nullptr;
  std::vector<Slot>& slots = record_.slots;
  const size_t hint = storage.slot_hint.load(std::memory_order_relaxed);
  if (hint < slots.size() && slots[hint].storage == &storage) return &slots[hint];
  // Another thread's stretch reads it too.
  const auto found = std::ranges::find(slots, &storage, &Slot::storage);
  return found == slots.end() ? nullptr : &*found;
}

bool Stretch::precedes(Storage& storage, Access access) {
  const Slot* slot = find(storage);
  return slot != nullptr && (slot->is_written || access == Access::Write);
}

bool Stretch::has_made(const Tensor& tensor) {
  const Slot* slot = find(*tensor.impl().storage);
  return slot != nullptr && slot->is_made;
}

bool Stretch::has_other_dtype(const Tensor& tensor) {
  const Slot* slot = find(*tensor.impl().storage);
  return slot != nullptr && slot->dtype != tensor.impl().dtype;
}

bool Stretch::is_due(const OpCall& call) const {
  if (record_.steps < kManySteps && dead_bytes_ < kManyDeadBytes) return false;
  return record_.steps >= kMostSteps || dead_bytes_ >= kMostDeadBytes ||
         (call.op.name() == first_name_ && call.results[0].layout.shape == first_shape_);
}

void Stretch::note_held_bytes(size_t bytes) {
  uncounted_bytes_ += bytes;
  if (uncounted_bytes_ < kManyDeadBytes) return;
  uncounted_bytes_ = dead_bytes_ = 0;
  for (const Slot& slot : record_.slots) {
    if (slot.held.use_count() == 1) dead_bytes_ += slot.held->bytes();
  }
}

Slot& Stretch::add_slot(Storage& storage, Slot slot) {
  storage.slot_hint.store(static_cast<uint32_t>(record_.slots.size()), std::memory_order_relaxed);
  storage.begin_pending(slot.is_written ? Access::Write : Access::Read);
  slot.device = storage.device();
  return record_.slots.emplace_back(std::move(slot));
}

Slot& Stretch::slot_for(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  Storage& storage = *impl.storage;
  if (Slot* known = find(storage)) return *known;
  note_held_bytes(storage.bytes());
  return add_slot(storage, {.storage = &storage,
                            .held = impl.storage,
                            .origin = storage.is_packed() ? 0 : impl.layout.offset,
                            .dtype = impl.dtype});
}

void Stretch::add_ref(const Slot& slot, const Layout& layout) {
  Words& words = record_.words;
  const int64_t rank = layout.rank();
  words.push_back((&slot - record_.slots.data()) << kRankBits | rank);
  words.push_back(layout.offset - slot.origin);
  int64_t count = 1;
  for (const int64_t size : layout.shape) count *= words.emplace_back(size);
  for (const int64_t stride : layout.strides) words.push_back(stride);
  elements_ += std::min<int64_t>(count, INT32_MAX);
}

void Stretch::add_input(const Tensor& tensor) {
  if (!tensor.defined()) return record_.words.push_back(kAbsent);
  add_ref(slot_for(tensor), tensor.impl().layout);
}

void Stretch::add_operands(const ProgramUse& use, TensorSpan inputs) {
  const Tensor* next = inputs.data();
  for (const std::optional<Scalar>& number : use.numbers) {
    if (!number) {
      add_input(*next++);
      continue;
    }
    record_.words.push_back(kNumber);
    dispatch_compute(use.compute, [&]<typename T>() {
      const T value = number->as<T>();
      std::memcpy(&record_.numbers.emplace_back(), &value, sizeof(T));
    });
  }
}

void Stretch::describe_kernel(const OpCall& call, const KernelUse& use, Header& header) {
  header.identity = use.type;
  for (size_t i = 0; call.is_in_place() && i < std::min<size_t>(header.operands, CHAR_BIT); ++i) {
    if (call.op.can_overwrite(i)) header.overwrites |= 1U << i;
  }
  // Each run brings its own op, so attributes may change freely. But loops are made of them, and a
  // device replays its launches with the attributes that they had.
  const bool is_fixed = call.op.is_random()
                            ? call.backend->joins_loops()
                            : use.type->offers_loops() || !call.backend->device().is_cpu();
  header.kind = is_fixed ? Header::Kind::Kernel : Header::Kind::KernelOfTheCall;
  if (header.kind == Header::Kind::Kernel) {
    const size_t before = record_.words.size();
    AttributeWriter writer(record_.words);
    use.type->show(use.attributes, writer);
    header.attribute_words = static_cast<uint32_t>(record_.words.size() - before);
  }
  record_.calls.push_back(call.op.clone());
}

TensorList Stretch::add(OpCall& call, TensorSpan inputs, bool may_fail) {
  const Op& op = call.op;
  const std::string_view name = op.name();
  if (empty()) {
    mode_ = lazy_mode();
    first_name_ = name;
    first_shape_ = call.results[0].layout.shape;
  }
  if (may_fail) {
    places_.push_back({static_cast<int32_t>(record_.steps), name, host().call_site(),
                       record_.words.size(), early_checks_.start(op, inputs)});
  }
  Execution execution(call, Backing::Deferred);

  Words& words = record_.words;
  const size_t start = words.size();
  words.resize(start + kHeaderWords);
  Header header{.name = name.data(),
                .name_length = static_cast<uint16_t>(name.size()),
                .outputs = static_cast<uint8_t>(execution.outputs().size()),
                .may_fail = may_fail};
  const std::optional<KernelUse> kernel = op.kernel_use();
  if (kernel) {
    header.operands = static_cast<uint32_t>(inputs.size());
    for (const Tensor& input : inputs) add_input(input);
  } else if (const std::optional<ProgramUse> use = op.program_use()) {
    header.kind = Header::Kind::Loop;
    header.identity = &use->program;
    header.compute = use->compute;
    header.reducer = use->reducer;
    header.operands = static_cast<uint32_t>(use->numbers.size());
    add_operands(*use, inputs);
  }
  for (const Tensor& output : execution.outputs()) {
    const TensorImpl& impl = output.impl();
    Storage& storage = *impl.storage;
    Slot& slot = call.is_in_place() ? slot_for(output)
                                    : add_slot(storage, {.storage = &storage,
                                                         .made = impl.storage,
                                                         .dtype = impl.dtype,
                                                         .is_made = true,
                                                         .is_written = true,
                                                         .is_packed = storage.is_packed()});
    if (!std::exchange(slot.is_written, true)) {
      storage.begin_pending(Access::Write);
      storage.end_pending(Access::Read);
    }
    add_ref(slot, impl.layout);
  }
  if (kernel) describe_kernel(call, *kernel, header);
  std::memcpy(&words[start], &header, sizeof(header));
  ++record_.steps;
  last_allocation_ = header.kind == Header::Kind::Allocation ? std::optional(start) : std::nullopt;
  return execution.finish();
}

bool Stretch::allocate_now(Storage& storage) {
  if (!last_allocation_ || record_.slots.back().storage != &storage) return false;
  storage.adopt(Memory(storage.bytes(), storage.device()), storage.is_packed());
  storage.end_pending(Access::Write);
  record_.words.resize(*std::exchange(last_allocation_, std::nullopt));
  record_.slots.pop_back();
  --record_.steps;
  return true;
}

void Stretch::stop_fuse(Storage& storage) {
  if (Slot* slot = find(storage)) slot->stops_fusion = true;
}

void Stretch::finish_checks() {
  const std::vector<int64_t> strays = early_checks_.finish();
  std::erase_if(places_, [&](Place& place) {
    const auto [first, end] = std::exchange(place.checks, {});
    if (first == end || std::any_of(&strays[first], &strays[end - 1] + 1, std::identity()))
      return false;
    Header header;
    std::memcpy(static_cast<void*>(&header), &record_.words[place.header], sizeof(header));
    header.may_fail = false;
    std::memcpy(&record_.words[place.header], &header, sizeof(header));
    return true;
  });
}

bool Stretch::may_fail() {
  finish_checks();
  return !places_.empty();
}

void Stretch::seal() {
  finish_checks();
  Words& words = record_.words;
  for (Slot& slot : record_.slots) {
    if (slot.is_made) {
      slot.held = slot.made.lock();
    } else if (slot.storage->is_packed() && slot.storage->packed_array().dtype() == slot.dtype) {
      const Dims shape = slot.storage->packed_array().shape().dims();
      const Access access = slot.is_written ? Access::Write : Access::Read;
      slot.packed_memory =
          slot.storage->resolve(Layout::contiguous(shape), slot.dtype, slot.hold, access).buffer;
      slot.is_packed = slot.hold != nullptr;
      words.insert(words.end(), shape.begin(), shape.end());
    }
    int64_t word = slot.device.index().value_or(0);
    word = word << CHAR_BIT | static_cast<int64_t>(slot.device.type());
    word = word << CHAR_BIT | static_cast<int64_t>(slot.dtype);
    for (const bool flag :
         {slot.is_made, slot.held != nullptr, slot.is_packed, slot.stops_fusion}) {
      word = word << 1 | (flag ? 1 : 0);
    }
    // Negative, unlike a size.
    words.push_back(~word);
  }
  words.push_back(static_cast<int64_t>(record_.steps));
}

std::exception_ptr Stretch::with_place(const Failure& failure) const {
  const auto place = std::ranges::find(places_, failure.step, &Place::step);
  if (place == places_.end()) return failure.error;
  try {
    std::rethrow_exception(failure.error);
  } catch (const Error& error) {
    std::string message = error.what();
    // A loop does not know which op it is.
    if (message.starts_with("ZeroDivisionError"))
      message = fmt::format("{}: {}", place->op, message);
    if (!place->line.empty()) message += " (" + place->line + ")";
    return like<LinAlgError, IndexError, ValueError, TypeError, NotImplementedError,
                OutOfMemoryError, Error>(error, message);
  } catch (...) {
    return failure.error;
  }
}

std::exception_ptr Stretch::run(std::vector<Slot>& released) {
  const Eagerly own_work;
  const TracePause unrecorded;
  std::exception_ptr error;
  try {
    seal();
    const auto [plan, workspace] = find_plan(record_, elements_, mode_);
    if (const std::optional<Failure> failure = plan->run(record_, *workspace)) {
      error = with_place(*failure);
    }
  } catch (...) {
    error = std::current_exception();
  }
  for (Slot& slot : record_.slots) {
    if (slot.is_made && !slot.held) slot.held = slot.made.lock();
    if (slot.held) slot.held->end_pending(slot.is_written ? Access::Write : Access::Read);
  }
  const size_t slots = record_.slots.size();
  released.swap(record_.slots);
  record_.slots.reserve(slots);
  record_.words.clear();
  record_.numbers.clear();
  record_.calls.clear();
  record_.steps = uncounted_bytes_ = dead_bytes_ = 0;
  elements_ = 0;
  places_.clear();
  early_checks_ = {};
  last_allocation_.reset();
  return error;
}

}  // namespace plait::graph
