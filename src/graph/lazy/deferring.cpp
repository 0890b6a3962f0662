// The interceptor that decides which ops wait, and which run at once.

#include <algorithm>
#include <utility>

#include "core/deferral.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "graph/lazy/known_indices.h"
#include "graph/lazy/threads.h"

namespace plait::graph {
namespace {

/// On the CPU, an op on no more elements than this takes less time to run than to note.
constexpr int64_t kTinyElements = 128;
/// Memory that others can change is copied for a deferred op, if it is no larger than this or than
/// twice the op's pending inputs. Otherwise the copy would cost more than fusing gains.
constexpr int64_t kCheapBytes = int64_t{64} << 10;

int64_t bytes_reached(const TensorImpl& impl) {
  return impl.layout.extent() * itemsize(impl.dtype);
}

Tensor snapshot_of(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  const auto copy = std::make_shared<Storage>(bytes_reached(impl), Device());
  const TensorView values(impl.storage->buffer_for(Access::Read), impl.dtype, impl.layout);
  std::copy_n(values.bytes(), copy->bytes(), static_cast<std::byte*>(copy->plain_buffer()));
  return Tensor(
      std::make_shared<TensorImpl>(copy, Layout{values.shape, values.strides}, impl.dtype));
}

/// What the operands of a call say about deferring it.
struct OperandFacts {
  explicit OperandFacts(const OpCall& call) {
    for (const Tensor& input : call.inputs) {
      if (!input.defined()) continue;
      const TensorImpl& impl = note(input);
      if (impl.storage->is_pending()) {
        must_wait = true;
      } else if (impl.storage->is_open_to_others()) {
        are_plain = are_plain && impl.storage->device().is_cpu();
        has_open_input = true;
      }
    }
    for (const Tensor& destination : call.destinations) {
      const Storage& storage = *note(destination).storage;
      must_wait = must_wait || storage.has_pending_use();
      are_plain = are_plain && !storage.is_open_to_others();
    }
    for (const ResultSpec& result : call.results) {
      const int64_t count = result.layout.numel();
      written += std::min(count, kTinyElements + 1);
      are_plain = are_plain && !result.format;
    }
  }

  const TensorImpl& note(const Tensor& tensor) {
    const TensorImpl& impl = tensor.impl();
    read += std::min(impl.layout.numel(), kTinyElements + 1);
    are_plain = are_plain && impl.storage->can_be_deferred();
    if (dtype.value_or(impl.dtype) != impl.dtype) has_mixed_dtypes = true;
    dtype = impl.dtype;
    return impl;
  }

  /// Counts of elements, which stop a little above what is tiny.
  int64_t read = 0;
  int64_t written = 0;
  /// Whether a graph can use them.
  bool are_plain = true;
  /// Whether running the op now would need pending work to run first.
  bool must_wait = false;
  bool has_open_input = false;
  bool has_mixed_dtypes = false;
  std::optional<DType> dtype;
};

/// Whether the call views one storage as two dtypes, which a stretch does not follow.
bool reinterprets(const OpCall& call) {
  SmallVector<std::pair<const Storage*, DType>, 8> uses;
  for (const TensorSpan tensors : {call.inputs, call.destinations}) {
    for (const Tensor& tensor : tensors) {
      if (tensor.defined()) uses.emplace_back(tensor.impl().storage.get(), tensor.impl().dtype);
    }
  }
  std::sort(uses.begin(), uses.end());
  return std::adjacent_find(uses.begin(), uses.end(), [](const auto& a, const auto& b) {
           return a.first == b.first && a.second != b.second;
         }) != uses.end();
}

bool is_worth_copying(TensorSpan inputs) {
  int64_t open = 0;
  int64_t pending = 0;
  for (const Tensor& input : inputs) {
    if (!input.defined()) continue;
    const Storage& storage = *input.impl().storage;
    if (storage.is_pending()) pending += bytes_reached(input.impl());
    if (storage.is_open_to_others()) open += bytes_reached(input.impl());
  }
  return open <= std::max(kCheapBytes, 2 * pending);
}

bool is_from_before(const Tensor& tensor) {
  return tensor.defined() &&
         !tensor.impl().storage->annexes().is_younger_than(reads_refused_since());
}

/// Few integers on a device are most likely indices, which can be checked early only if they exist.
bool makes_indices(const OpCall& call) {
  constexpr int64_t kMostIndices = int64_t{1} << 16;
  const ResultSpec& result = call.results[0];
  const Lazy::Mode& mode = lazy_mode();
  return result.dtype == DType::Int64 && call.backend->joins_loops() && !call.is_in_place() &&
         result.layout.numel() <= kMostIndices && !mode.defers_all && !mode.refuses_reads;
}

bool is_worth_deferring(const OpCall& call, const OperandFacts& operands) {
  if (!operands.are_plain || operands.written == 0) return false;
  if (operands.has_mixed_dtypes && reinterprets(call)) return false;
  if (operands.has_open_input) return operands.must_wait && is_worth_copying(call.inputs);
  if (!operands.must_wait && makes_indices(call)) return false;
  if (operands.must_wait || operands.read + operands.written > kTinyElements) return true;
  if (!call.backend->device().is_cpu()) return true;
  // A counter, such as an optimizer's, may be read again.
  if (call.is_in_place() && operands.written == 1) return false;
  // Whether a read is refused must not depend on sizes. The function's own constants may be read.
  const Lazy::Mode& mode = lazy_mode();
  return mode.defers_all ||
         (mode.refuses_reads && std::ranges::any_of(call.inputs, is_from_before));
}

/// Whether the op can raise an error that depends on values, other than its indices.
bool may_fail(const Op& op) {
  const std::optional<ProgramUse> use = op.program_use();
  if (!use) return op.has_effects();
  if (is_floating_point(use->compute)) return false;
  const bool has_sound_divisor =
      use->numbers.size() == 2 && use->numbers[1] && use->numbers[1]->as<double>() != 0;
  return !has_sound_divisor && (use->program.uses(Opcode::Div) || use->program.uses(Opcode::Fmod));
}

class Deferring final : public Interceptor, public Deferrer {
  bool claims(const OpCall& call) const override {
    return !call.is_view() && lazy_mode().defers && active_tracer() == nullptr;
  }

  TensorList intercept(OpCall& call) override {
    if (ThreadStretch::others_are_pending()) each_access(call, &ThreadStretch::settle_others);
    if (call.is_in_place()) ThreadStretch::own().run_fallible(call.destinations);
    const OperandFacts operands(call);
    const Op& op = call.op;
    if (!is_worth_deferring(call, operands) || call.backend->device().is_meta() ||
        !(op.program_use() || op.kernel_use() || op.only_allocates())) {
      return operands.must_wait ? run_now(call) : pass_down(call);
    }
    // An index that is known to be bad raises here, where the program may be ready to catch it.
    const IndexVerdict indices = look_at_indices(op, call.inputs);
    if (indices == IndexVerdict::Bad) return run_now(call);

    const bool can_fail = indices == IndexVerdict::Unknown || may_fail(op);
    if (!operands.has_open_input) return ThreadStretch::own().add(call, call.inputs, can_fail);
    TensorList inputs(call.inputs.begin(), call.inputs.end());
    for (Tensor& input : inputs) {
      if (input.defined() && input.impl().storage->is_open_to_others()) input = snapshot_of(input);
    }
    return ThreadStretch::own().add(call, inputs, can_fail);
  }

  TensorList run_now(OpCall& call) const {
    const Eagerly is_no_read;
    each_access(call, [](Storage& storage, Access access) { storage.settle(access); });
    return pass_down(call);
  }

  static void each_access(const OpCall& call, FunctionRef<void(Storage&, Access)> visit) {
    for (const Tensor& input : call.inputs) {
      if (input.defined()) visit(*input.impl().storage, Access::Read);
    }
    for (const Tensor& output : call.destinations) visit(*output.impl().storage, Access::Write);
  }

  void settle(Storage& storage, Access access) override {
    ThreadStretch::own().settle(storage, access);
  }
  void run_pending() override { ThreadStretch::own().run(); }
  void run_fallible() override { ThreadStretch::own().run_fallible(); }
  void stop_fuse(Storage& storage) override { ThreadStretch::own().stop_fuse(storage); }
};

Deferring deferring;
const Standing kStanding(Tier::Execution, deferring);
[[maybe_unused]] const Deferrer* const kRegistered = deferrer = &deferring;

}  // namespace
}  // namespace plait::graph
