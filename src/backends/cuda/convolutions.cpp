#include "backends/cuda/convolutions.h"

#include <algorithm>
#include <array>

#include "backends/cuda/factors.h"
#include "backends/gpu/work_log.h"
#include "core/check.h"
#include "core/plain_loop.h"

namespace plait::cuda {
namespace {

constexpr int64_t kMostWorkspaceBytes = int64_t{1} << 30;
constexpr size_t kMostShapes = 4096;
/// Of the output, the input and the weight.
constexpr std::array<int64_t, 3> kIds = {1, 2, 3};

/// A pass's kind of descriptor, and the names of its attributes.
struct Operation {
  const char* name;
  int kind;
  int alpha;
  int beta;
  int convolution;
  std::array<int, 3> arrays;
};

/// In the order of Convolution::Result.
constexpr std::array<Operation, 3> kOperations = {
    {{"output",
      kDnnForward,
      kDnnForwardAlpha,
      kDnnForwardBeta,
      kDnnForwardConvolution,
      {kDnnForwardOutput, kDnnForwardInput, kDnnForwardWeight}},
     {"input's gradient",
      kDnnBackwardData,
      kDnnDataAlpha,
      kDnnDataBeta,
      kDnnDataConvolution,
      {kDnnDataOutput, kDnnDataInput, kDnnDataWeight}},
     {"weight's gradient",
      kDnnBackwardFilter,
      kDnnFilterAlpha,
      kDnnFilterBeta,
      kDnnFilterConvolution,
      {kDnnFilterOutput, kDnnFilterInput, kDnnFilterWeight}}}};

/// cuDNN 9 numbers its errors by the thousand.
bool is_refusal(int status) {
  return status / 1000 == kDnnNotSupported / 1000 || status / 1000 == kDnnBadParameter / 1000;
}

/// Thrown where cuDNN refuses a description.
struct Refusal {};

/// One of cuDNN's descriptors, while it is being filled in.
class Draft {
 public:
  Draft(const CudnnApi& api, int kind)
      : api_(api), made_(nullptr, api.cudnnBackendDestroyDescriptor) {
    Handle handle = nullptr;
    check(api.cudnnBackendCreateDescriptor(kind, &handle));
    made_.reset(handle);
  }

  Draft& set(int attribute, int type, const void* values, int64_t count = 1) {
    check(api_.cudnnBackendSetAttribute(made_.get(), attribute, type, count, values));
    return *this;
  }
  Draft& choice(int attribute, int type, int value) { return set(attribute, type, &value); }
  Draft& integers(int attribute, const Dims& values) {
    return set(attribute, kDnnOfIntegers, values.begin(), values.rank());
  }
  Draft& part(int attribute, Handle other) { return set(attribute, kDnnOfDescriptors, &other); }

  Owned finish() {
    check(api_.cudnnBackendFinalize(made_.get()));
    return take();
  }
  /// For cuDNN to fill in.
  Owned take() { return std::move(made_); }

 private:
  void check(int status) const {
    if (is_refusal(status)) throw Refusal();
    api_.check(status, "describing a convolution");
  }

  const CudnnApi& api_;
  Owned made_;
};

/// Returns how many there are.
int64_t read(const CudnnApi& api, Handle descriptor, int attribute, int type, void* values,
             int64_t room = 1) {
  int64_t count = 0;
  const int status =
      api.cudnnBackendGetAttribute(descriptor, attribute, type, room, &count, values);
  if (is_refusal(status)) throw Refusal();
  api.check(status, "choosing a convolution's engine");
  return count;
}

int dnn_type(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? kDnnFloat16 : kDnnBFloat16;
  return dtype == DType::Float64 ? kDnnFloat64 : kDnnFloat32;
}

/// cuDNN needs two spatial dimensions or more.
Dims spatial(Dims values, int64_t missing) {
  if (values.size() == 1) values.insert(values.begin(), missing);
  return values;
}

/// Of the output, the input and the weight. cuDNN finds the groups from these.
std::array<Dims, 3> shapes_of(const gpu::Convolution& pass) {
  const ConvolutionGeometry& geometry = pass.geometry;
  const auto shape = [](Dims leading, const Dims& sizes) {
    for (const int64_t size : spatial(sizes, 1)) leading.push_back(size);
    return leading;
  };
  return {
      shape({pass.samples, pass.output_channels}, geometry.output_size),
      shape({pass.samples, pass.input_channels}, geometry.input_size),
      shape({pass.output_channels, pass.input_channels / geometry.groups}, geometry.kernel_size)};
}

Dims strides_of(const Dims& shape, bool is_channels_last) {
  Dims strides = Dims::filled(shape.size(), 1);
  int64_t step = is_channels_last ? shape[1] : 1;
  for (size_t d = shape.size(); d-- > 2; step *= shape[d]) strides[d] = step;
  if (!is_channels_last) strides[1] = std::exchange(step, step * shape[1]);
  strides[0] = step;
  return strides;
}

/// The graph of one operation, after the descriptors that it is made of.
std::vector<Owned> describe(const CudnnApi& api, Handle handle, const gpu::Convolution& pass) {
  const ConvolutionGeometry& geometry = pass.geometry;
  const Operation& names = kOperations[static_cast<size_t>(pass.result)];
  const bool is_wide = pass.dtype == DType::Float64;
  std::vector<Owned> parts;
  Draft operation(api, names.kind);
  for (const Dims& shape : shapes_of(pass)) {
    const size_t array = parts.size();
    parts.push_back(Draft(api, kDnnTensor)
                        .choice(kDnnDataType, kDnnOfDataTypes, dnn_type(pass.dtype))
                        .integers(kDnnSizes, shape)
                        .integers(kDnnStrides, strides_of(shape, pass.is_channels_last))
                        .integers(kDnnId, kIds[array])
                        .integers(kDnnAlignment, 16)
                        .finish());
    operation.part(names.arrays[array], parts.back().get());
  }
  const Dims padding = spatial(geometry.padding, 0);
  parts.push_back(Draft(api, kDnnConvolution)
                      .choice(kDnnComputeType, kDnnOfDataTypes, is_wide ? kDnnFloat64 : kDnnFloat32)
                      .choice(kDnnMode, kDnnOfModes, kDnnCrossCorrelation)
                      .integers(kDnnSpatialRank, padding.rank())
                      .integers(kDnnPaddingBefore, padding)
                      .integers(kDnnPaddingAfter, padding)
                      .integers(kDnnDilations, spatial(geometry.dilation, 1))
                      .integers(kDnnFilterStrides, spatial(geometry.stride, 1))
                      .finish());
  const Factors factors(pass.dtype, 1, 0);
  const int number = is_wide ? kDnnOfDoubles : kDnnOfFloats;
  parts.push_back(operation.part(names.convolution, parts.back().get())
                      .set(names.alpha, number, factors.alpha())
                      .set(names.beta, number, factors.beta())
                      .finish());
  parts.push_back(Draft(api, kDnnGraph)
                      .part(kDnnGraphOperations, parts.back().get())
                      .set(kDnnGraphHandle, kDnnOfHandles, &handle)
                      .finish());
  return parts;
}

/// Results must repeat from run to run, and be as exact as the settings ask.
bool is_allowed(const gpu::Convolution& pass, int note) {
  if (note == kDnnIsNondeterministic || note == kDnnNarrowsSums) return false;
  if (is_half(pass.dtype)) return true;
  return note != kDnnNarrowsInputs &&
         (note != kDnnUsesTensorCores || pass.allows_tf32 || pass.dtype == DType::Float64);
}

std::vector<int64_t> key_of(const gpu::Convolution& pass) {
  const ConvolutionGeometry& geometry = pass.geometry;
  std::vector<int64_t> key = {static_cast<int64_t>(pass.result),
                              static_cast<int64_t>(pass.dtype),
                              pass.allows_tf32 ? 1 : 0,
                              pass.is_channels_last ? 1 : 0,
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

std::string text_of(const gpu::Convolution& pass) {
  const auto& [output, input, weight] = shapes_of(pass);
  return fmt::format("the {} of a convolution from {} by {} to {} in {}",
                     kOperations[static_cast<size_t>(pass.result)].name, input, weight, output,
                     pass.dtype);
}

}  // namespace

Convolutions::Convolutions(const CudnnApi& api) : api_(api) {
  PLAIT_CALL(api_, cudnnCreate, &handle_);
}

Convolutions::Methods Convolutions::find_methods(const gpu::Convolution& pass) const {
  Methods methods;
  try {
    methods.parts = describe(api_, handle_, pass);
  } catch (const Refusal&) {
    return methods;
  }
  for (const int mode : {kDnnHeuristic, kDnnFallbacks}) {
    try {
      const Owned ranking = Draft(api_, kDnnRanking)
                                .part(kDnnRankingGraph, methods.parts.back().get())
                                .choice(kDnnRankingMode, kDnnOfHeuristics, mode)
                                .finish();
      int64_t count = read(api_, ranking.get(), kDnnRankingResults, kDnnOfDescriptors, nullptr, 0);
      std::vector<Owned> configurations;
      std::vector<Handle> handles;
      while (std::ssize(handles) < count) {
        handles.push_back(configurations.emplace_back(Draft(api_, kDnnConfiguration).take()).get());
      }
      if (count == 0) continue;
      count =
          read(api_, ranking.get(), kDnnRankingResults, kDnnOfDescriptors, handles.data(), count);
      for (Owned& configuration : std::span(configurations).first(count)) {
        const Owned engine = Draft(api_, kDnnEngine).take();
        Handle handle = engine.get();
        read(api_, configuration.get(), kDnnConfigurationEngine, kDnnOfDescriptors, &handle);
        std::array<int, 32> notes{};
        const int64_t noted =
            read(api_, handle, kDnnEngineNotes, kDnnOfNotes, notes.data(), notes.size());
        if (!std::all_of(notes.begin(), notes.begin() + noted,
                         [&](int note) { return is_allowed(pass, note); })) {
          continue;
        }
        int64_t number = 0;
        read(api_, handle, kDnnEngineNumber, kDnnOfIntegers, &number);
        methods.ranked.push_back({std::move(configuration), number});
      }
    } catch (const Refusal&) {
      // The other list may still have a way.
    }
  }
  return methods;
}

bool Convolutions::make_plan(Method& method, const gpu::Convolution& pass) const {
  try {
    Owned plan = Draft(api_, kDnnPlan)
                     .set(kDnnPlanHandle, kDnnOfHandles, &handle_)
                     .part(kDnnPlanConfiguration, method.configuration.get())
                     .finish();
    read(api_, plan.get(), kDnnPlanWorkspace, kDnnOfIntegers, &method.workspace_bytes);
    // A workspace may hold copies of the operands.
    int64_t operand_bytes = 0;
    for (const Dims& shape : shapes_of(pass))
      operand_bytes += shape.product() * itemsize(pass.dtype);
    if (method.workspace_bytes > kMostWorkspaceBytes + 2 * operand_bytes) return false;
    method.plan = std::move(plan);
  } catch (const Refusal&) {
    return false;
  }
  gpu::log_work("plan", method.workspace_bytes,
                fmt::format("cuDNN's engine {} for {}", method.engine, text_of(pass)));
  return true;
}

int Convolutions::execute(const Method& method, const gpu::Convolution& pass,
                          plugin::Address workspace) const {
  const std::array addresses = {pass.output, pass.input, pass.weight};
  try {
    const Owned pack =
        Draft(api_, kDnnPack)
            .set(kDnnPackIds, kDnnOfIntegers, kIds.data(), kIds.size())
            .set(kDnnPackPointers, kDnnOfPointers, addresses.data(), addresses.size())
            .set(kDnnPackWorkspace, kDnnOfPointers, &workspace)
            .finish();
    return api_.cudnnBackendExecute(handle_, method.plan.value().get(), pack.get());
  } catch (const Refusal&) {
    return kDnnNotSupported;
  }
}

bool Convolutions::run(const gpu::Convolution& pass, Handle stream, plugin::Services& services) {
  PLAIT_CALL(api_, cudnnSetStream, handle_, stream);
  std::vector<int64_t> key = key_of(pass);
  auto known = methods_.find(key);
  if (known == methods_.end()) {
    if (methods_.size() == kMostShapes) methods_.clear();
    known = methods_.emplace(std::move(key), find_methods(pass)).first;
  }
  std::vector<Method>& ranked = known->second.ranked;
  // A method whose workspace does not fit just now keeps its rank for the next call.
  std::exception_ptr shortage;
  for (auto method = ranked.begin(); method != ranked.end();) {
    try {
      int status = kDnnNotSupported;
      gpu::with_room(services, [&] {
        if (!method->plan && !make_plan(*method, pass)) return;
        status = execute(*method, pass, services.scratch(method->workspace_bytes));
        services.release_scratch(1);
        if (!is_refusal(status)) api_.check(status, "a convolution");
      });
      if (status == 0) return true;
      method = ranked.erase(method);
    } catch (const OutOfMemoryError&) {
      shortage = std::current_exception();
      ++method;
    }
  }
  if (shortage) std::rethrow_exception(shortage);
  const std::string problem = fmt::format("cuDNN has no deterministic way to {}", text_of(pass));
  gpu::log_work("fallback", 0, problem);
  services.warn(fmt::format("cuda: {}, so it takes a slower way", problem));
  return false;
}

}  // namespace plait::cuda
