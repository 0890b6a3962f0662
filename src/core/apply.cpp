#include <algorithm>
#include <utility>

#include "core/autocast_state.h"
#include "core/launch.h"
#include "core/op.h"
#include "core/rank_local.h"
#include "core/recording.h"
#include "core/split.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "core/writable.h"
#include "plait/grad_mode.h"

namespace plait {
namespace {

thread_local bool prefers_decompositions = false;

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

bool any_requires_grad(TensorSpan tensors) {
  return std::any_of(tensors.begin(), tensors.end(), [](const Tensor& tensor) {
    return tensor.defined() && tensor.requires_grad();
  });
}

bool gains_gradient(const Op& op, TensorSpan inputs, const ResultSpecs& specs) {
  return any_requires_grad(inputs) && op.gradient() != Gradient::None && is_grad_enabled() &&
         std::any_of(specs.begin(), specs.end(),
                     [](const ResultSpec& spec) { return is_floating_point(spec.dtype); });
}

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

TensorList make_views(const Op& op, TensorSpan inputs, ResultSpecs& specs, bool records) {
  TensorList views;
  for (ResultSpec& spec : specs) views.push_back(alias(inputs[0], std::move(spec.layout)));
  if (is_split_tensor(inputs[0])) {
    for (const Tensor& view : views) check_split_view(op.name(), view);
  }
  link_views(inputs[0], views);
  if (records) finish_recording(begin_recording(op, inputs, views), views, false);
  return views;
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

TensorList deliver(TensorList results, TensorSpan destinations) {
  for (size_t i = 0; i < destinations.size(); ++i) results[i] = destinations[i].copy_(results[i]);
  return results;
}

/// Whether the op needs a gradient node. Even values that need no gradient must replace the history
/// of those they overwrite.
bool check_writes(const Op& op, TensorSpan destinations, bool records) {
  if (!is_grad_enabled()) return records;
  for (const Tensor& destination : destinations) check_overwrite(op.name(), destination, records);
  return records || any_requires_grad(destinations);
}

void count_writes(TensorSpan destinations) {
  for (const Tensor& destination : destinations) {
    destination.impl().storage->count_write(destination.impl().hides_writes);
  }
}

/// Has `compute` stand in for the kernel. Autograd sees the op, and a tracer the ops that `compute`
/// applies. If that gives nothing, so does this.
TensorList apply_through(const Op& op, TensorSpan inputs, TensorSpan destinations, bool records,
                         FunctionRef<TensorList()> compute) {
  const bool in_place = !destinations.empty();
  records = check_writes(op, destinations, records);
  std::shared_ptr<Node> node =
      records && in_place ? begin_recording(op, inputs, destinations) : nullptr;
  TensorList outputs = compute();
  if (outputs.empty()) return {};
  count_writes(destinations);
  if (records && !in_place) node = begin_recording(op, inputs, outputs);
  if (node) finish_recording(node, outputs, in_place);
  return outputs;
}

/// `values` as a kernel would have given them: with the spec's strides, in memory of their own.
Tensor conformed(const Tensor& values, const ResultSpec& spec, TensorSpan others) {
  Tensor result = values.to(spec.dtype);
  const TensorImpl& impl = result.impl();
  const auto shares_storage = [&](const Tensor& other) {
    return other.defined() && other.impl().storage == impl.storage;
  };
  if (!impl.layout.addresses_same_elements(spec.layout) || impl.storage->format() ||
      std::ranges::any_of(others, shares_storage)) {
    result = result.permute(stride_order(spec.layout.strides)).clone(MemoryFormat::Contiguous);
  }
  return alias(result, spec.layout);
}

/// Does the work of a missing kernel, or nothing if the op has no decomposition.
TensorList run_decomposition(const Op& op, TensorSpan inputs, const ResultSpecs& specs,
                             TensorSpan destinations) {
  const NoGrad no_grad;
  const AutocastPause same_dtypes_as_the_kernel;
  TensorList results = op.decompose(inputs);
  if (results.empty()) return {};
  if (!destinations.empty()) return deliver(std::move(results), destinations);
  TensorList earlier(inputs.begin(), inputs.end());
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = earlier.emplace_back(conformed(results[i], specs[i], earlier));
  }
  return results;
}

}  // namespace

TensorList apply(const Op& op, TensorSpan inputs, TensorSpan destinations) {
  Device device = common_device(op, inputs, destinations);
  ResultSpecs specs = op.infer(inputs);
  if (specs.empty()) return {};
  for (const ResultSpec& spec : specs) check_shape(op.name(), spec.layout.shape);
  bool records = gains_gradient(op, inputs, specs);
  if (op.is_view()) return make_views(op, inputs, specs, records);

  const bool in_place = !destinations.empty();
  if (in_place) check_destinations(op, specs, destinations);
  Backend& backend = backend_of(in_place ? device : specs[0].device.value_or(device));
  device = backend.device();

  const bool is_split = std::ranges::any_of(inputs, is_split_tensor) ||
                        std::ranges::any_of(destinations, is_split_tensor);
  const bool must_decompose = (is_split && decomposes_on_tiles(op, inputs)) ||
                              (records && op.gradient() == Gradient::Decomposed);
  if (must_decompose || (prefers_decompositions && !is_split)) {
    const AutocastPause same_dtypes_as_the_kernel;
    TensorList results = op.decompose(inputs);
    if (!results.empty()) return deliver(std::move(results), destinations);
    PLAIT_CHECK_AS(NotImplementedError, !must_decompose, "{}: not implemented for device {}",
                   op.name(), device);
  }
  if (is_split) {
    return apply_through(op, inputs, destinations, records,
                         [&] { return run_on_tiles(op, inputs, specs, destinations); });
  }
  const bool is_local = any_rank_local(inputs);
  const Locality locality =
      is_local ? locality_after(op, inputs, destinations, specs[0].layout.shape, records)
               : Locality::None;
  if (!op.runs_on(backend, specs[0].dtype)) {
    TensorList results = apply_through(op, inputs, destinations, records, [&] {
      return run_decomposition(op, inputs, specs, destinations);
    });
    if (!results.empty()) return results;
    PLAIT_CHECK_AS(NotImplementedError, backend.falls_back(), "{}: not implemented for device {}",
                   op.name(), device);
  }

  const BlockedUse blocked = blocked_use(op, inputs, specs, destinations);
  TensorList outputs(destinations.begin(), destinations.end());
  Tracer* const tracer = active_tracer();
  if (!in_place) {
    const bool is_computed = tracer == nullptr || tracer->computes(op, inputs, specs);
    for (ResultSpec& spec : specs) {
      if (blocked != BlockedUse::None) spec.format = Format::NC1HWC0;
      const bool packed = is_stored_packed(spec, inputs, backend);
      outputs.push_back(allocate(std::move(spec), device, packed,
                                 is_computed ? Backing::Memory : Backing::Placeholder));
    }
  } else {
    records = check_writes(op, destinations, records);
  }

  const std::shared_ptr<Node> node = records ? begin_recording(op, inputs, outputs) : nullptr;
  const auto run = [&] { launch(op, backend, inputs, outputs, in_place, blocked); };
  // The tracer may have stopped meanwhile.
  if (tracer != nullptr && tracer == active_tracer()) {
    tracer->record(op, inputs, outputs, in_place, run);
  } else {
    run();
  }
  count_writes(destinations);
  for (size_t i = 0; is_local && i < outputs.size(); ++i) set_locality(outputs[i], locality);
  if (node) finish_recording(node, outputs, in_place);
  return outputs;
}

ResultSpec ResultSpec::image_like(const Tensor& model, const Dims& shape, DType dtype,
                                  Packing packing) {
  const Layout& layout = model.impl().layout;
  const bool channels_last = shape.rank() == layout.rank() && suggests_channels_last(layout);
  return {channels_last ? Layout::channels_last(shape) : Layout::contiguous(shape), dtype, packing};
}

PreferDecompositions::PreferDecompositions()
    : previous_(std::exchange(prefers_decompositions, true)) {}

PreferDecompositions::~PreferDecompositions() { prefers_decompositions = previous_; }

}  // namespace plait
