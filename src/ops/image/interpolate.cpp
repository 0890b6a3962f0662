#include <array>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "core/dispatch.h"
#include "core/op.h"
#include "ops/attributes/resampling.h"
#include "ops/image_axes.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/pooling.h"
#include "plait/ops/resampling.h"

namespace plait {
namespace {

template <typename T>
Tensor resample_dimension(const Tensor& input, int64_t dim, const ResampleAxis& axis,
                          bool transposed) {
  std::vector<int64_t> sources;
  std::vector<int64_t> destinations;
  std::vector<T> weights;
  for (const ResampleTap<T>& tap : axis.taps<T>()) {
    sources.push_back(tap.input);
    destinations.push_back(tap.output);
    weights.push_back(tap.weight);
  }
  if (transposed) std::swap(sources, destinations);
  const TensorOptions there{.device = input.device()};
  Dims along = Dims::filled(input.dim(), 1);
  along[dim] = -1;
  const Tensor terms =
      index_select(input, dim, tensor(sources, there)) * tensor(weights, there).view(along);
  Dims shape = input.shape();
  shape[dim] = transposed ? axis.input : axis.output;
  return index_add(zeros(shape, input.options()), dim, tensor(destinations, there), terms);
}

class Resample : public StructuredOp<Resample, ResampleAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Tensor& input = inputs[0];
    Dims shape = input.shape();
    for (int64_t dim = 2; dim < input.dim(); ++dim) {
      shape[dim] = attributes.transposed ? axis(input, dim).input : axis(input, dim).output;
    }
    check_shape("interpolate", shape);
    return {ResultSpec::image_like(input, shape, input.dtype(), Packing::LikeInputs)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const DType dtype = inputs[0].dtype();
    Tensor result = inputs[0].to(dtype == DType::Float64 ? dtype : DType::Float32);
    for (int64_t dim = 2; dim < result.dim(); ++dim) {
      result = dispatch_float(dtype, [&]<typename T>() {
        return resample_dimension<T>(result, dim, axis(result, dim), attributes.transposed);
      });
    }
    return {result.to(dtype)};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override {
    return {apply_one(Resample({attributes.axes, !attributes.transposed}), {context.grad()})};
  }

  TensorList jvp(const Tangents& tangents) const override { return tangents.linear(*this); }
  TensorList vmap(const Batch& batch) const override { return batch.through_merged(*this, {0}); }

 private:
  const ResampleAxis& axis(const Tensor& image, int64_t dim) const {
    return attributes.axes[attributes.axes.size() + dim - image.dim()];
  }
};

struct Mode {
  std::string_view name;
  ResampleFilter filter;
  /// 0 where any number will do.
  int64_t spatial_dims;
};

/// In the order of InterpolationMode.
constexpr std::array<Mode, 7> kModes = {{{"nearest", ResampleFilter::Nearest, 0},
                                         {"nearest-exact", ResampleFilter::NearestExact, 0},
                                         {"linear", ResampleFilter::Linear, 1},
                                         {"bilinear", ResampleFilter::Linear, 2},
                                         {"bicubic", ResampleFilter::Cubic, 2},
                                         {"trilinear", ResampleFilter::Linear, 3},
                                         {"area", ResampleFilter::Nearest, 0}}};

void check_options(const Tensor& input, const InterpolateOptions& options, const Mode& mode) {
  const int64_t spatial_dims = input.dim() - 2;
  PLAIT_CHECK_AS(ValueError, mode.spatial_dims > 0 || !options.align_corners.has_value(),
                 "interpolate: expected align_corners only with mode 'linear', 'bilinear', "
                 "'bicubic' or 'trilinear', but got mode '{}'",
                 mode.name);
  PLAIT_CHECK_AS(ValueError, options.size.empty() != options.scale_factor.empty(),
                 "interpolate: expected either size or scale_factor, but got {}",
                 options.size.empty() ? "neither" : "both");
  const auto count = static_cast<int64_t>(options.size.size() + options.scale_factor.size());
  PLAIT_CHECK_AS(ValueError, count == 1 || count == spatial_dims,
                 "interpolate: expected a size or scale_factor for each spatial dimension of "
                 "shape {}, but got {}",
                 input.shape(), count);
  PLAIT_CHECK_AS(ValueError, options.size.empty() || !options.recompute_scale_factor,
                 "interpolate: expected recompute_scale_factor only with scale_factor, but got "
                 "size {}",
                 options.size);
  PLAIT_CHECK_AS(ValueError, !options.antialias || (mode.spatial_dims == 2 && spatial_dims == 2),
                 "interpolate: expected antialias only with mode 'bilinear' or 'bicubic' and a 4-D "
                 "input, but got mode '{}' and shape {}",
                 mode.name, input.shape());
  PLAIT_CHECK_AS(NotImplementedError, spatial_dims >= 1 && spatial_dims <= 3,
                 "interpolate: expected a 3-D, 4-D or 5-D input, but got shape {}", input.shape());
  PLAIT_CHECK_AS(NotImplementedError, mode.spatial_dims == 0 || mode.spatial_dims == spatial_dims,
                 "interpolate: expected a {}-D input for mode '{}', but got shape {}",
                 mode.spatial_dims + 2, mode.name, input.shape());
}

Dims output_size(const Tensor& input, const InterpolateOptions& options) {
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max();
  Dims sizes;
  for (int64_t dim = 2; dim < input.dim(); ++dim) {
    const auto entry = [&](const auto& list) { return list[list.size() == 1 ? 0 : dim - 2]; };
    const double size =
        options.size.empty()
            ? std::floor(static_cast<double>(input.size(dim)) * entry(options.scale_factor))
            : static_cast<double>(entry(options.size));
    PLAIT_CHECK(input.size(dim) > 0 && size >= 1 && size <= kLimit,
                "interpolate: expected spatial sizes from 1 to {}, but got {} in the input and {} "
                "in the output",
                kLimit, input.size(dim), size);
    sizes.push_back(static_cast<int64_t>(size));
  }
  return sizes;
}

bool is_sound(const ResampleAxis& axis) {
  const AxisPart& part = axis.part;
  if (std::min(axis.input, axis.output) < 1 || axis.output > INT32_MAX) return false;
  if (part.is_whole()) {
    const double scaled = std::floor(static_cast<double>(axis.input) * axis.scale_factor);
    return axis.filter <= ResampleFilter::Cubic &&
           (axis.scale_factor == 0 || scaled == static_cast<double>(axis.output));
  }
  const auto reads_own = [&](const auto& taps) {
    return std::ranges::all_of(taps,
                               [&](auto tap) { return tap.input >= 0 && tap.input < axis.input; });
  };
  return is_sound(part.whole_of(axis)) && lies_in_whole(axis) && reads_own(axis.taps<float>()) &&
         reads_own(axis.taps<double>());
}

const KernelRule kRule(+[](const ResampleAttributes& resample, const Operands& given) {
  const auto size = resample.transposed ? &ResampleAxis::output : &ResampleAxis::input;
  given.expect(spans_image(resample.axes, size, given.any(0, 3, 5).shape()) &&
                   std::ranges::all_of(resample.axes, is_sound),
               "axes that suit the input");
  return Resample(resample);
});

}  // namespace

Tensor interpolate(const Tensor& input, const InterpolateOptions& options) {
  const Mode& mode = kModes.at(static_cast<size_t>(options.mode));
  check_options(input, options, mode);
  const Dims sizes = output_size(input, options);
  if (options.mode == InterpolationMode::Area) {
    constexpr std::array kPools = {adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d};
    return kPools[sizes.size() - 1](input, sizes);
  }
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point() || input.dtype() == DType::UInt8,
                 "interpolate: expected a floating-point or uint8 input, but got {}",
                 input.dtype());

  const std::vector<double>& factors = options.scale_factor;
  const bool samples_by_factor = !factors.empty() && !options.recompute_scale_factor;
  ResampleAttributes attributes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    attributes.axes[attributes.axes.size() - sizes.size() + i] = {
        .input = input.shape()[2 + i],
        .output = sizes[i],
        .scale_factor = samples_by_factor ? factors[i % factors.size()] : 0,
        .filter = mode.filter,
        .align_corners = options.align_corners.value_or(false),
        .antialias = options.antialias};
  }
  const Resample resample(attributes);
  if (input.is_floating_point() || mode.spatial_dims == 0) return apply_one(resample, {input});
  const Tensor blended = apply_one(resample, {input.to(DType::Float32)});
  return (clamp(blended, 0, std::numeric_limits<uint8_t>::max()) + 0.5).to(DType::UInt8);
}

}  // namespace plait
