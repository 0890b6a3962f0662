// How the recorder turns tensors into refs, and ops into nodes.

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/dispatch.h"
#include "core/execution.h"
#include "graph/recorder.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait::graph {
namespace {

bool any_requires_grad(TensorSpan tensors) {
  return std::ranges::any_of(
      tensors, [](const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); });
}

/// Shows each kernel to this thread's tracer, which decides whether it runs.
class Tracing final : public Interceptor {
  bool claims(const OpCall& call) const override {
    return !call.is_view() && active_tracer() != nullptr;
  }

  TensorList intercept(OpCall& call) override {
    Tracer& tracer = *active_tracer();
    const bool computes = call.is_in_place() || tracer.computes(call.op, call.inputs, call.results);
    Execution execution(call, computes ? Backing::Memory : Backing::Placeholder);
    tracer.record(call.op, call.inputs, execution.outputs(), call.is_in_place(),
                  [&] { execution.run_kernel(); });
    return execution.finish();
  }
};

Tracing tracing;
const Standing kStanding(Tier::Execution, tracing);

}  // namespace

bool Recorder::is_constant(const Op& op, TensorSpan inputs) {
  const bool is_opaque = op.has_effects() && !op.kernel_use();
  if (op.is_random() || op.communicates() || is_opaque) return false;
  return std::ranges::all_of(inputs, [&](const Tensor& input) {
    const Made* made = input.defined() ? find_made(input) : nullptr;
    return !input.defined() || (made != nullptr && made->is_constant);
  });
}

bool Recorder::computes(const Op& op, TensorSpan inputs, const ResultSpecs& results) {
  // Constants are computed so that programs can fill and read small tables, not whole batches.
  constexpr int64_t kMostElements = int64_t{1} << 24;
  return is_constant(op, inputs) && results[0].layout.numel() <= kMostElements;
}

void Recorder::record(const Op& op, TensorSpan inputs, TensorSpan outputs, bool in_place,
                      FunctionRef<void()> launch) {
  const bool constant =
      is_constant(op, inputs) &&
      (in_place ? is_constant(op, outputs) : !outputs[0].impl().storage->is_placeholder());
  Refs read;
  for (const Tensor& input : inputs) read.push_back(input.defined() ? ref_for(input) : Ref());
  const bool gains_history = in_place && is_grad_enabled() &&
                             (any_requires_grad(outputs) ||
                              (op.gradient() != Gradient::None && any_requires_grad(inputs)));
  Refs written;
  for (const Tensor& output : outputs) {
    written.push_back(in_place ? destination_ref(output, gains_history)
                               : new_ref(output, constant));
    if (Made* made = find_made(output)) {
      made->is_constant = constant;
      made->was_set = made->was_set || (constant && !op.only_allocates());
    }
  }
  if (!interruption_) add_node(op, std::move(read), std::move(written));
  if (!constant) return;
  try {
    launch();
  } catch (...) {
    has_failed_kernel_ = true;
    throw;
  }
}

void Recorder::add_node(const Op& op, Refs inputs, Refs outputs) {
  if (op.only_allocates() ||
      std::ranges::all_of(outputs, [](const Ref& ref) { return ref.layout.numel() == 0; })) {
    for (const Ref& output : outputs) {
      Buffer& buffer = ir_.buffers[output.buffer];
      buffer.starts_undefined = buffer.starts_undefined || op.only_allocates() || buffer.bytes == 0;
    }
    return;
  }
  Node node{.name = std::string(op.name()), .has_effects = op.has_effects()};
  if (const std::optional<ProgramUse> use = op.program_use()) {
    node.loop = loop_for(*use, inputs, std::move(outputs));
  } else {
    std::unique_ptr<Op> kernel = op.clone();
    if (const RandomStream* stream = kernel->random_stream()) node.draw = find_draw(*stream);
    node.kernel = std::move(kernel);
    node.inputs = std::move(inputs);
    node.outputs = std::move(outputs);
  }
  ir_.nodes.push_back(std::move(node));
}

Loop Recorder::loop_for(const ProgramUse& use, const Refs& inputs, Refs outputs) {
  const Device device = ir_.buffers[outputs[0].buffer].device;
  Refs operands;
  std::vector<double> numbers;
  auto next = inputs.begin();
  for (const std::optional<Scalar>& number : use.numbers) {
    operands.push_back(number ? Ref() : *next++);
    numbers.push_back(dispatch_compute(use.compute, [&]<typename T>() {
      return static_cast<double>(number.value_or(0).as<T>());
    }));
    if (!number || Loop::holds_exactly(numbers.back(), use.compute)) continue;
    const TracePause pause;
    const int64_t bits = use.compute == DType::UInt64 ? static_cast<int64_t>(number->as<uint64_t>())
                                                      : number->as<int64_t>();
    const Tensor values = full({}, bits, {DType::Int64, device});
    operands.back() = {
        ir_.add(
            {Buffer::Kind::Constant, sizeof(int64_t), device, {}, DType::Int64, false, {}, values}),
        DType::Int64};
  }
  return Loop::of(use.program, use.compute, use.reducer, std::move(operands), numbers,
                  std::move(outputs));
}

Ref Recorder::ref_for(const Tensor& tensor) {
  Made* made = find_made(tensor);
  if (made == nullptr) return root_ref(tensor);
  if (made->is_exposed) take_snapshot(*made, tensor);
  return {made->buffer, tensor.dtype(), tensor.impl().layout};
}

Ref Recorder::root_ref(const Tensor& tensor) {
  const size_t index = root_beneath(tensor);
  Root& root = roots_[index];
  const TensorImpl& first = root.first.impl();
  // The buffer is only the root's own part of its storage, which may lie anywhere in the next call.
  const int64_t start = first.layout.offset * itemsize(first.dtype);
  const int64_t bytes = first.layout.extent() * itemsize(first.dtype);
  if (root.buffer == kNone) {
    const Storage& storage = *first.storage;
    root.buffer = ir_.add(
        {Buffer::Kind::Input, bytes, storage.device(), first.layout.shape, first.dtype,
         storage.packs_channels_of(first.layout) && storage.is_whole(first.layout, first.dtype)});
  }
  Ref ref{root.buffer, tensor.dtype(), tensor.impl().layout};
  if (ref.dtype != first.dtype) depend_on_offsets();
  ref.layout.offset = ref.layout.numel() == 0 ? 0 : ref.layout.offset - start / itemsize(ref.dtype);
  if (start % itemsize(ref.dtype) != 0 || ref.first_byte() < 0 || ref.end_byte() > bytes) {
    interrupt("views memory outside a tensor that it was given");
  }
  return ref;
}

Ref Recorder::new_ref(const Tensor& tensor, bool constant) {
  const TensorImpl& impl = tensor.impl();
  const Storage& storage = *impl.storage;
  const BufferId buffer = ir_.add({Buffer::Kind::Temporary, static_cast<int64_t>(storage.bytes()),
                                   storage.device(), impl.layout.shape, impl.dtype,
                                   storage.is_packed() && !storage.format(), storage.format()});
  made_[&storage] = {impl.storage, buffer, constant};
  born_.try_emplace(&impl, tensor.shared_impl());
  return {buffer, impl.dtype, impl.layout};
}

Ref Recorder::destination_ref(const Tensor& tensor, bool gains_history) {
  Ref ref = ref_for(tensor);
  if (Made* made = find_made(tensor)) {
    if (tensor.impl().storage->is_borrowed()) interrupt("writes to the memory of an array");
    make_writable(*made);
    ref.buffer = made->buffer;
  } else if (gains_history && is_differentiable(tensor.dtype())) {
    interrupt("writes in place to a tensor from outside, in a way that autograd must follow");
  } else if (!tensor.impl().hides_writes) {
    ir_.buffers[ref.buffer].hides_writes = false;
  }
  return ref;
}

Ref Recorder::result_for(const Tensor& tensor) {
  Ref ref = ref_for(tensor);
  if (Made* made = find_made(tensor)) {
    make_writable(*made);
    ref.buffer = made->buffer;
  }
  return ref;
}

void Recorder::take_snapshot(Made& made, const Tensor& tensor) {
  const TracePause pause;
  Storage& storage = *tensor.impl().storage;
  const auto bytes = static_cast<int64_t>(storage.bytes());
  const auto* memory = static_cast<const std::byte*>(storage.plain_buffer());
  if (made.buffer != kNone) {
    const Tensor& known = ir_.buffers[made.buffer].values;
    if (known.defined() &&
        (bytes == 0 || std::memcmp(memory, known.data_ptr_briefly(), storage.bytes()) == 0)) {
      return;
    }
  }
  const DType element = traits_of(tensor.dtype()).stored_as;
  const DType dtype = bytes % itemsize(element) == 0 ? element : DType::UInt8;
  const Tensor values = empty(bytes / itemsize(dtype), {dtype, Device()});
  std::copy_n(memory, bytes, static_cast<std::byte*>(values.data_ptr_briefly()));
  made.buffer =
      ir_.add({Buffer::Kind::Constant, bytes, Device(), values.shape(), dtype, false, {}, values});
}

void Recorder::make_writable(Made& made) {
  made.is_exposed = false;
  const Buffer& buffer = ir_.buffers[made.buffer];
  if (buffer.kind != Buffer::Kind::Constant) return;
  const Ref constant{made.buffer, buffer.dtype, Layout::contiguous(buffer.shape)};
  const Ref copy = ir_.add_like(constant);
  ir_.nodes.push_back({.name = "copy", .loop = Loop::copy(copy, constant)});
  made.buffer = copy.buffer;
}

void Recorder::stop_fuse(const Tensor& tensor) {
  const BufferId buffer = ref_for(tensor).buffer;
  ir_.buffers[buffer].stops_fusion = true;
}

}  // namespace plait::graph
