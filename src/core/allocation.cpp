#include "core/allocation.h"

#include <algorithm>
#include <utility>

#include "core/launch.h"
#include "core/tensor_impl.h"

namespace plait {
namespace {

bool is_stored_channels_last(const ResultSpec& spec, TensorSpan inputs, const Backend& backend) {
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

bool can_be_blocked(const ResultSpec& spec) {
  return spec.layout.is_contiguous() && spec.packing != Packing::Never &&
         spec.format.value_or(Format::NC1HWC0) == Format::NC1HWC0;
}

}  // namespace

TensorList allocate_results(const Op& op, TensorSpan inputs, ResultSpecs& specs,
                            const Backend& backend, Backing backing) {
  const Device device = backend.device();
  const bool stays_blocked = blocked_use(op, inputs, specs[0].layout.shape) != BlockedUse::None &&
                             std::all_of(specs.begin(), specs.end(), can_be_blocked);
  TensorList results;
  for (ResultSpec& spec : specs) {
    if (stays_blocked) spec.format = Format::NC1HWC0;
    const Dims& shape = spec.layout.shape;
    std::shared_ptr<Storage> storage;
    if (spec.format) {
      storage = Storage::in_format(*spec.format, shape, spec.dtype, device, backing);
    } else if (is_stored_channels_last(spec, inputs, backend)) {
      storage = Storage::channels_last(shape, spec.dtype, device, backing);
    } else {
      storage = std::make_shared<Storage>(shape.product() * itemsize(spec.dtype), device, backing);
    }
    results.emplace_back(
        std::make_shared<TensorImpl>(std::move(storage), std::move(spec.layout), spec.dtype));
  }
  return results;
}

}  // namespace plait
