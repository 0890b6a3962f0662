#include "backends/cuda/convolutions.h"

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/plain_loop.h"

namespace plait::cuda {
namespace {

using Result = gpu::Convolution::Result;

constexpr size_t kMostWorkspaceBytes = size_t{1} << 30;
constexpr size_t kMostPlans = 4096;

/// A pass's functions, and the arrays that they take in turn.
struct Functions {
  decltype(CudnnApi::cudnnGetConvolutionForwardAlgorithm_v7) rate;
  decltype(CudnnApi::cudnnGetConvolutionForwardWorkspaceSize) measure;
  decltype(CudnnApi::cudnnConvolutionForward) run;
  std::array<size_t, 3> order;
};

Functions functions_for(const CudnnApi& api, Result result) {
  constexpr auto kOutput = static_cast<size_t>(Result::Output);
  constexpr auto kInput = static_cast<size_t>(Result::Input);
  constexpr auto kWeight = static_cast<size_t>(Result::Weight);
  if (result == Result::Output) {
    return {api.cudnnGetConvolutionForwardAlgorithm_v7,
            api.cudnnGetConvolutionForwardWorkspaceSize,
            api.cudnnConvolutionForward,
            {kInput, kWeight, kOutput}};
  }
  if (result == Result::Input) {
    return {api.cudnnGetConvolutionBackwardDataAlgorithm_v7,
            api.cudnnGetConvolutionBackwardDataWorkspaceSize,
            api.cudnnConvolutionBackwardData,
            {kWeight, kOutput, kInput}};
  }
  return {api.cudnnGetConvolutionBackwardFilterAlgorithm_v7,
          api.cudnnGetConvolutionBackwardFilterWorkspaceSize,
          api.cudnnConvolutionBackwardFilter,
          {kInput, kOutput, kWeight}};
}

/// cuDNN 9 numbers its errors by the thousand.
bool is_refusal(int status) {
  return status / 1000 == kDnnNotSupported / 1000 || status / 1000 == kDnnBadParameter / 1000;
}

int dnn_type(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? kDnnFloat16 : kDnnBFloat16;
  return dtype == DType::Float64 ? kDnnFloat64 : kDnnFloat32;
}

int math_for(const gpu::Convolution& pass) {
  if (is_half(pass.dtype)) return kDnnTensorCores;
  return pass.dtype == DType::Float32 && !pass.allows_tf32 ? kDnnPlainMath : kDnnDefaultMath;
}

/// cuDNN needs two spatial dimensions or more.
std::vector<int> spatial(const Dims& values, int missing) {
  std::vector<int> numbers(values.begin(), values.end());
  if (numbers.size() == 1) numbers.insert(numbers.begin(), missing);
  return numbers;
}

std::vector<int> shape_of(int64_t first, int64_t channels, const Dims& sizes) {
  std::vector<int> shape = spatial(sizes, 1);
  shape.insert(shape.begin(), {static_cast<int>(first), static_cast<int>(channels)});
  return shape;
}

/// Whether the output is what equal padding on both sides gives, and all counts fit an int.
bool suits_cudnn(const gpu::Convolution& pass) {
  constexpr int64_t kLargest = std::numeric_limits<int>::max();
  const ConvolutionGeometry& geometry = pass.geometry;
  for (size_t d = 0; d < geometry.rank(); ++d) {
    const int64_t padded = geometry.input_size[d] + 2 * geometry.padding[d];
    if (geometry.padding[d] < 0 || padded < geometry.span(d) ||
        (padded - geometry.span(d)) / geometry.stride[d] + 1 != geometry.output_size[d] ||
        std::max({padded, geometry.stride[d], geometry.dilation[d]}) > kLargest) {
      return false;
    }
  }
  return std::max({pass.samples * pass.input_channels * geometry.input_size.product(),
                   pass.samples * pass.output_channels * geometry.output_size.product(),
                   pass.input_channels / geometry.groups * pass.output_channels *
                       geometry.kernel_size.product()}) <= kLargest;
}

std::vector<int64_t> key_of(const gpu::Convolution& pass) {
  const ConvolutionGeometry& geometry = pass.geometry;
  std::vector<int64_t> key = {static_cast<int64_t>(pass.result),
                              static_cast<int64_t>(pass.dtype),
                              math_for(pass),
                              pass.samples,
                              pass.input_channels,
                              pass.output_channels,
                              geometry.groups};
  for (const Dims* list : {&geometry.input_size, &geometry.kernel_size, &geometry.output_size,
                           &geometry.stride, &geometry.padding, &geometry.dilation}) {
    key.insert(key.end(), list->begin(), list->end());
  }
  return key;
}

}  // namespace

Convolutions::Convolutions(const CudnnApi& api, Handle stream) : api_(api) {
  PLAIT_CALL(api_, cudnnCreate, &handle_);
  PLAIT_CALL(api_, cudnnSetStream, handle_, stream);
}

std::optional<Convolutions::Plan> Convolutions::describe(const gpu::Convolution& pass) const {
  const ConvolutionGeometry& geometry = pass.geometry;
  const int type = dnn_type(pass.dtype);
  const int rank = std::max(2, static_cast<int>(geometry.rank()));
  bool is_refused = false;
  const auto note = [&](int status) {
    if (is_refusal(status)) is_refused = true;
    if (!is_refused) api_.check(status, "describing a convolution");
  };
  const auto create = [&](int (*make)(Handle*), int (*destroy)(Handle)) {
    Handle made = nullptr;
    api_.check(make(&made), "creating a descriptor");
    return Descriptor(made, destroy);
  };
  const auto image = [&](int64_t channels, const Dims& sizes) {
    Descriptor made = create(api_.cudnnCreateTensorDescriptor, api_.cudnnDestroyTensorDescriptor);
    const std::vector<int> shape = shape_of(pass.samples, channels, sizes);
    std::vector<int> strides(shape.size(), 1);
    int step = shape[1];
    for (size_t d = shape.size(); d-- > 2; step *= shape[d]) strides[d] = step;
    strides[0] = step;
    note(api_.cudnnSetTensorNdDescriptor(made.get(), type, rank + 2, shape.data(), strides.data()));
    return made;
  };
  Plan plan{{image(pass.output_channels, geometry.output_size),
             image(pass.input_channels, geometry.input_size),
             create(api_.cudnnCreateFilterDescriptor, api_.cudnnDestroyFilterDescriptor)},
            create(api_.cudnnCreateConvolutionDescriptor, api_.cudnnDestroyConvolutionDescriptor)};
  note(api_.cudnnSetFilterNdDescriptor(
      plan.arrays[2].get(), type, kDnnChannelsLast, rank + 2,
      shape_of(pass.output_channels, pass.input_channels / geometry.groups, geometry.kernel_size)
          .data()));
  Handle convolution = plan.convolution.get();
  note(api_.cudnnSetConvolutionNdDescriptor(
      convolution, rank, spatial(geometry.padding, 0).data(), spatial(geometry.stride, 1).data(),
      spatial(geometry.dilation, 1).data(), kDnnCrossCorrelation,
      pass.dtype == DType::Float64 ? kDnnFloat64 : kDnnFloat32));
  note(api_.cudnnSetConvolutionGroupCount(convolution, static_cast<int>(geometry.groups)));
  note(api_.cudnnSetConvolutionMathType(convolution, math_for(pass)));
  return is_refused ? std::nullopt : std::optional(std::move(plan));
}

std::optional<Convolutions::Plan> Convolutions::make_plan(const gpu::Convolution& pass) const {
  std::optional<Plan> plan = suits_cudnn(pass) ? describe(pass) : std::nullopt;
  if (!plan) return plan;
  const Functions functions = functions_for(api_, pass.result);
  const auto array = [&](size_t i) { return plan->arrays[functions.order[i]].get(); };
  std::array<AlgorithmRating, 16> ratings{};
  int count = 0;
  const int status = functions.rate(handle_, array(0), array(1), plan->convolution.get(), array(2),
                                    ratings.size(), &count, ratings.data());
  if (is_refusal(status)) return std::nullopt;
  api_.check(status, "choosing a convolution's algorithm");
  // A rating is that of an algorithm together with a kind of arithmetic.
  for (const AlgorithmRating& rating : std::span(ratings).first(count)) {
    const bool must_be_exact = math_for(pass) == kDnnPlainMath;
    if (rating.status != 0 || rating.determinism != kDnnDeterministic ||
        (!is_half(pass.dtype) && rating.math == kDnnConvertingMath) ||
        (must_be_exact && rating.math == kDnnTensorCores)) {
      continue;
    }
    Method method{rating.algorithm, must_be_exact ? kDnnPlainMath : rating.math, 0};
    PLAIT_CALL(api_, cudnnSetConvolutionMathType, plan->convolution.get(), method.math);
    if (functions.measure(handle_, array(0), array(1), plan->convolution.get(), array(2),
                          method.algorithm, &method.workspace_bytes) == 0 &&
        method.workspace_bytes <= kMostWorkspaceBytes) {
      plan->methods.push_back(method);
    }
  }
  return plan;
}

bool Convolutions::run(const gpu::Convolution& pass, plugin::Services& services) {
  std::vector<int64_t> key = key_of(pass);
  auto known = plans_.find(key);
  if (known == plans_.end()) {
    if (plans_.size() == kMostPlans) plans_.clear();
    known = plans_.emplace(std::move(key), make_plan(pass)).first;
  }
  std::optional<Plan>& plan = known->second;
  if (!plan) return false;

  const Functions functions = functions_for(api_, pass.result);
  const std::array addresses = {pass.output, pass.input, pass.weight};
  const auto array = [&](size_t i) { return plan->arrays[functions.order[i]].get(); };
  const auto memory = [&](size_t i) { return as_buffer(addresses[functions.order[i]]); };
  const Factors factors(pass.dtype, 1, 0);
  for (std::vector<Method>& methods = plan->methods; !methods.empty();
       methods.erase(methods.begin())) {
    const Method& method = methods.front();
    plugin::Address workspace = 0;
    try {
      workspace = services.scratch(method.workspace_bytes);
    } catch (const OutOfMemoryError&) {
      if (methods.size() == 1) throw;
      continue;
    }
    PLAIT_CALL(api_, cudnnSetConvolutionMathType, plan->convolution.get(), method.math);
    const int status =
        functions.run(handle_, factors.alpha(), array(0), memory(0), array(1), memory(1),
                      plan->convolution.get(), method.algorithm, as_buffer(workspace),
                      method.workspace_bytes, factors.beta(), array(2), memory(2));
    services.release_scratch(1);
    if (is_refusal(status)) continue;
    api_.check(status, "a convolution");
    return true;
  }
  return false;
}

}  // namespace plait::cuda
