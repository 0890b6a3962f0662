#include "core/interceptor.h"
#include "core/op.h"
#include "core/tensor_impl.h"
#include "core/writable.h"

namespace plait {
namespace {

/// The CPU if there are no tensors.
Device common_device(const Op& op, TensorSpan inputs, TensorSpan destinations) {
  const Storage* first = nullptr;
  for (const TensorSpan tensors : {inputs, destinations}) {
    for (const Tensor& tensor : tensors) {
      if (!tensor.defined()) continue;
      const Storage* own = tensor.impl().storage.get();
      if (first == nullptr) first = own;
      PLAIT_CHECK(first->device() == own->device(),
                  "{}: expected all tensors to be on the same device, but got {} and {}", op.name(),
                  first->device(), own->device());
    }
  }
  return first != nullptr ? first->device() : Device();
}

void check_destinations(const Op& op, const ResultSpecs& specs, TensorSpan destinations) {
  PLAIT_CHECK(destinations.size() == specs.size(), "{}: expected {} destinations, but got {}",
              op.name(), specs.size(), destinations.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    check_writable(op.name(), destinations[i]);
    const TensorImpl& destination = destinations[i].impl();
    PLAIT_CHECK(destination.layout.shape == specs[i].layout.shape,
                "{}: expected a result of the destination's shape {}, but got {}", op.name(),
                destination.layout.shape, specs[i].layout.shape);
    PLAIT_CHECK(destination.dtype == specs[i].dtype,
                "{}: expected a destination of dtype {}, but got {}", op.name(), specs[i].dtype,
                destination.dtype);
    PLAIT_CHECK(!destination.layout.repeats_elements(),
                "{}: more than one element of the written-to tensor refers to a single memory "
                "location (shape {}, strides {}); clone() it first",
                op.name(), destination.layout.shape, destination.layout.strides);
  }
}

}  // namespace

TensorList apply(const Op& op, TensorSpan inputs, TensorSpan destinations) {
  const Device device = common_device(op, inputs, destinations);
  ResultSpecs specs = op.infer(inputs);
  if (specs.empty()) return {};
  for (const ResultSpec& spec : specs) check_shape(op.name(), spec.layout.shape);
  OpCall call{op, inputs, destinations, specs, nullptr};
  if (call.is_in_place()) {
    check_destinations(op, specs, destinations);
    call.backend = &backend_of(device);
  } else if (!op.is_view()) {
    call.backend = &backend_of(specs[0].device.value_or(device));
  }
  return send_down(call);
}

}  // namespace plait
