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

/// PyTorch's rule. It goes by the order of strides, not by density, so that a crop counts too, and
/// takes a layout that suits both formats for row-major.
bool suggests_channels_last(const Layout& layout) {
  if (layout.rank() < 4 || layout.rank() > 5 || layout.numel() == 0 || layout.strides[1] == 0) {
    return false;
  }
  int64_t extent = layout.strides[1] * layout.shape[1];
  for (int64_t d = layout.rank() - 1; d > 1; --d) {
    if (layout.strides[d] < extent) return false;
    extent = layout.strides[d] * layout.shape[d];
  }
  return layout.strides[0] >= extent && extent != layout.strides[1];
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

ResultSpec ResultSpec::image_like(const Tensor& model, const Dims& shape, DType dtype,
                                  Packing packing) {
  const Layout& layout = model.impl().layout;
  const bool channels_last = shape.rank() == layout.rank() && suggests_channels_last(layout);
  return {channels_last ? Layout::channels_last(shape) : Layout::contiguous(shape), dtype, packing};
}

}  // namespace plait
