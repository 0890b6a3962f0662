#include "core/execution.h"

#include <algorithm>
#include <utility>

#include "core/launch.h"
#include "core/tensor_impl.h"

namespace plait {
namespace {

bool is_stored_packed(const ResultSpec& spec, TensorSpan inputs, const Backend& backend) {
  const Dims& shape = spec.layout.shape;
  // With one channel or one position, both orders are the same.
  if (spec.packing == Packing::Never || shape.rank() < 3 || shape[1] == 1 ||
      shape.product() <= shape[0] * shape[1] || !spec.layout.is_contiguous()) {
    return false;
  }
  if (spec.packing == Packing::Preferred) return backend.prefers_channels_last();
  return std::any_of(inputs.begin(), inputs.end(), [&](const Tensor& input) {
    return input.defined() && input.dim() == shape.rank() &&
           input.impl().storage->packs_channels_of(input.impl().layout);
  });
}

Tensor allocate(ResultSpec&& spec, Device device, bool packed, Backing backing) {
  const Dims& shape = spec.layout.shape;
  std::shared_ptr<Storage> storage;
  if (spec.format) {
    storage = std::make_shared<Storage>(*spec.format, shape, spec.dtype, device, backing);
  } else if (packed) {
    storage = std::make_shared<Storage>(ImageShape::of(shape), spec.dtype, device, backing);
  } else {
    storage = std::make_shared<Storage>(shape.product() * itemsize(spec.dtype), device, backing);
  }
  return Tensor(
      std::make_shared<TensorImpl>(std::move(storage), std::move(spec.layout), spec.dtype));
}

}  // namespace

Execution::Execution(OpCall& call, Backing backing)
    : call_(call),
      blocked_(blocked_use(call.op, call.inputs, call.results, call.destinations)),
      outputs_(call.destinations.begin(), call.destinations.end()) {
  if (call.is_in_place()) return;
  const Device device = call.backend->device();
  for (ResultSpec& spec : call.results) {
    if (blocked_ != BlockedUse::None) spec.format = Format::NC1HWC0;
    const bool packed = is_stored_packed(spec, call.inputs, *call.backend);
    outputs_.push_back(allocate(std::move(spec), device, packed, backing));
  }
}

void Execution::run_kernel() const {
  launch(call_.op, *call_.backend, call_.inputs, outputs_, call_.is_in_place(), blocked_);
}

TensorList Execution::finish() {
  count_writes(call_.destinations);
  return std::move(outputs_);
}

TensorList execute(OpCall& call) {
  if (call.is_view()) {
    TensorList views;
    for (ResultSpec& spec : call.results) {
      views.push_back(alias(call.inputs[0], std::move(spec.layout)));
    }
    return views;
  }
  Execution execution(call, Backing::Memory);
  execution.run_kernel();
  return execution.finish();
}

void count_writes(TensorSpan destinations) {
  for (const Tensor& destination : destinations) {
    destination.impl().storage->count_write(destination.impl().hides_writes);
  }
}

}  // namespace plait
