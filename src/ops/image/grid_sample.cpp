#include "ops/attributes/grid_sample.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/dispatch.h"
#include "core/op.h"
#include "ops/attributes/resampling.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/matmul.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/resampling.h"

namespace plait {
namespace {

using Outside = GridSampleAttributes::Outside;

/// Positions along an axis, and their derivatives by the grid's coordinate.
struct AxisPoints {
  Tensor values;
  Tensor slopes;
};

AxisPoints brought_inside(const GridSampleAttributes& attributes, AxisPoints positions,
                          int64_t size) {
  auto& [values, slopes] = positions;
  if (attributes.outside == Outside::Zeros) return positions;
  if (const int64_t span = attributes.span(size);
      attributes.outside == Outside::Reflection && span > 0) {
    const Tensor phase = (values - attributes.origin()) % (2 * span);
    values = where(phase > span, 2 * span - phase, phase) + attributes.origin();
    slopes = where(phase > span, -slopes, slopes);
  }
  slopes = where((values > 0) & (values < size - 1), slopes, 0);
  values = where(values > 0, where(values < size - 1, values, size - 1), 0);
  return positions;
}

/// One element that each point reads. All members have a value for each point.
struct Tap {
  /// In the flattened channel; 0 where it is not inside.
  Tensor index;
  Tensor is_inside;
  Tensor weight;
  /// The weight's derivative by each coordinate, from the first spatial dimension on.
  std::vector<Tensor> slopes;
};

std::vector<Tap> axis_taps(const GridSampleAttributes& attributes, const Tensor& coordinates,
                           int64_t size) {
  const double half_span = static_cast<double>(attributes.span(size)) / 2;
  AxisPoints point{(coordinates + 1) * half_span + attributes.origin(),
                   full_like(coordinates, half_span)};
  if (attributes.taps < 4) point = brought_inside(attributes, point, size);
  std::vector<Tap> taps;
  const auto add = [&](const Tensor& position, const Tensor& weight, const Operand& slope) {
    const Tensor is_inside = (position >= 0) & (position <= size - 1);
    taps.push_back({where(is_inside, position, 0).to(DType::Int64),
                    is_inside,
                    weight,
                    {mul(point.slopes, slope)}});
  };
  const Tensor before = floor(point.values.detach());
  const Tensor fraction = point.values - before;
  if (attributes.taps == 1) {
    add(round(point.values.detach()), ones_like(fraction), 0);
  } else if (attributes.taps == 2) {
    add(before, 1 - fraction, -1);
    add(before + 1, fraction, 1);
  } else {
    constexpr double kA = kCubicSharpness;
    for (int tap = -1; tap <= 2; ++tap) {
      const int side = tap > 0 ? -1 : 1;
      const Tensor d = (fraction - tap) * side;
      const bool is_near = tap == 0 || tap == 1;
      add(brought_inside(attributes, {before + tap, point.slopes}, size).values,
          is_near ? near_cubic_weight(d, kA) : far_cubic_weight(d, kA),
          (is_near ? near_cubic_slope(d, kA) : far_cubic_slope(d, kA)) * side);
    }
  }
  return taps;
}

/// The products of the axes' taps. Their members are (N, 1, points).
std::vector<Tap> all_taps(const GridSampleAttributes& attributes, const Dims& input_shape,
                          const Tensor& grid) {
  const Tensor points = grid.to(compute_dtype(grid.dtype())).flatten(1, -2).unsqueeze(1);
  const auto along = [&](int64_t dim) {
    return axis_taps(attributes, points.select(3, grid.dim() - 1 - dim), input_shape[dim]);
  };
  std::vector<Tap> taps = along(2);
  for (int64_t dim = 3; dim < grid.dim(); ++dim) {
    std::vector<Tap> products;
    for (const Tap& inner : along(dim)) {
      for (Tap tap : taps) {
        for (Tensor& slope : tap.slopes) slope = slope * inner.weight;
        tap.slopes.push_back(tap.weight * inner.slopes[0]);
        products.push_back({tap.index * input_shape[dim] + inner.index,
                            tap.is_inside & inner.is_inside, tap.weight * inner.weight,
                            tap.slopes});
      }
    }
    taps = std::move(products);
  }
  return taps;
}

/// (N, C, positions), in the dtype of computation.
Tensor as_planes(const Tensor& image) { return image.to(compute_dtype(image.dtype())).flatten(2); }

Tensor read(const Tensor& planes, const Tap& tap) {
  return where(tap.is_inside, gather(planes, 2, tap.index.expand({-1, planes.size(1), -1})), 0);
}

class GridSampleBackward : public StructuredOp<GridSampleBackward, GridSampleBackwardAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const DType dtype = inputs[1].dtype();
    return {ResultSpec::contiguous(inputs[1].shape(), dtype, Packing::LikeInputs),
            ResultSpec::contiguous(inputs[2].shape(), dtype)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor grad = as_planes(inputs[0]);
    const Tensor planes = as_planes(inputs[1]);
    const Tensor& grid = inputs[2];
    Tensor input_grad = zeros(planes.shape(), planes.options());
    Tensor grid_grad = zeros({}, planes.options());
    for (const Tap& tap : all_taps(attributes.forward, inputs[1].shape(), grid)) {
      input_grad = scatter_add(input_grad, 2, tap.index.expand(grad.shape()),
                               where(tap.is_inside, grad * tap.weight, 0));
      const Tensor slopes = stack({tap.slopes.rbegin(), tap.slopes.rend()}, 3);
      grid_grad = grid_grad + (grad * read(planes, tap)).sum(1, true).unsqueeze(3) * slopes;
    }
    return {input_grad.reshape(inputs[1].shape()).to(grid.dtype()),
            grid_grad.reshape(grid.shape()).to(grid.dtype())};
  }
  Gradient gradient() const override { return Gradient::Decomposed; }

  TensorList vmap(const Batch& batch) const override {
    return batch.through_merged(*this, {0, 1, 2});
  }
};

class GridSample : public StructuredOp<GridSample, GridSampleAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    Dims shape{inputs[0].size(0), inputs[0].size(1)};
    shape.append(inputs[1].shape().begin() + 1, inputs[1].shape().end() - 1);
    return {ResultSpec::contiguous(shape, inputs[0].dtype(), Packing::LikeInputs)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor planes = as_planes(inputs[0]);
    Tensor sum = zeros({}, planes.options());
    for (const Tap& tap : all_taps(attributes, inputs[0].shape(), inputs[1])) {
      sum = sum + read(planes, tap) * tap.weight;
    }
    return {sum.reshape(infer(inputs)[0].layout.shape).to(inputs[0].dtype())};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    request.save_input(0);
    request.save_input(1);
  }
  TensorList backward(const BackwardContext& context) const override {
    return plait::apply(GridSampleBackward({attributes}),
                        {context.grad(), context.input(0), context.input(1)});
  }

  TensorList vmap(const Batch& batch) const override { return batch.through_merged(*this, {0, 1}); }
};

void check_operands(const Tensor& input, const Tensor& grid, bool is_cubic) {
  PLAIT_CHECK((input.dim() == 4 || input.dim() == 5) && grid.dim() == input.dim() &&
                  grid.size(0) == input.size(0) && grid.size(-1) == input.dim() - 2,
              "grid_sample: expected shapes [N, C, H, W] and [N, H', W', 2], or [N, C, D, H, W] "
              "and [N, D', H', W', 3], but got {} and {}",
              input.shape(), grid.shape());
  PLAIT_CHECK(std::find(input.shape().begin() + 2, input.shape().end(), 0) == input.shape().end(),
              "grid_sample: expected non-empty spatial dimensions, but got shape {}",
              input.shape());
  PLAIT_CHECK(!is_cubic || input.dim() == 4,
              "grid_sample: expected a 4-D input for mode 'bicubic', but got shape {}",
              input.shape());
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point(),
                 "grid_sample: expected a floating-point input, but got {}", input.dtype());
  PLAIT_CHECK(grid.dtype() == input.dtype(),
              "grid_sample: expected an input and a grid of the same dtype, but got {} and {}",
              input.dtype(), grid.dtype());
}

/// The input and the grid are the inputs from `first` on.
ResultSpec check_sampling(const GridSampleAttributes& sampling, size_t first,
                          const Operands& given) {
  check_operands(given.any(first), given.any(first + 1), sampling.taps == 4);
  given.expect((sampling.taps == 1 || sampling.taps == 2 || sampling.taps == 4) &&
                   sampling.outside <= Outside::Reflection,
               "known modes");
  return GridSample(sampling).infer(given.inputs().subspan(first))[0];
}

const KernelRule kForward(+[](const GridSampleAttributes& sampling, const Operands& given) {
  check_sampling(sampling, 0, given);
  return GridSample(sampling);
});

const KernelRule kBackward(+[](const GridSampleBackwardAttributes& backward,
                               const Operands& given) {
  given.shaped(0, check_sampling(backward.forward, 1, given).layout.shape);
  return GridSampleBackward(backward);
});

}  // namespace

Tensor grid_sample_uncast(const Tensor& input, const Tensor& grid,
                          const GridSampleOptions& options) {
  check_operands(input, grid, options.mode == GridSampleMode::Bicubic);
  // In the order of GridSampleMode and GridPadding.
  constexpr std::array kTaps = {2, 1, 4};
  constexpr std::array kOutside = {Outside::Zeros, Outside::Border, Outside::Reflection};
  return apply_one(
      GridSample({kTaps.at(static_cast<size_t>(options.mode)),
                  kOutside.at(static_cast<size_t>(options.padding_mode)), options.align_corners}),
      {input, grid});
}

Tensor affine_grid(const Tensor& theta, const Dims& size, bool align_corners) {
  PLAIT_CHECK_AS(ValueError, theta.is_floating_point(),
                 "affine_grid: expected a floating-point theta, but got {}", theta.dtype());
  PLAIT_CHECK_AS(NotImplementedError, size.rank() == 4 || size.rank() == 5,
                 "affine_grid: expected a size of 4 or 5 elements, but got {}", size);
  PLAIT_CHECK_AS(ValueError, *std::ranges::min_element(size) > 0,
                 "affine_grid: expected a positive size, but got {}", size);
  const int64_t rank = size.rank() - 2;
  const Dims theta_shape{size[0], rank, rank + 1};
  PLAIT_CHECK_AS(ValueError, theta.shape() == theta_shape,
                 "affine_grid: expected a theta of shape {} for size {}, but got {}", theta_shape,
                 size, theta.shape());

  const TensorOptions options{.dtype = compute_dtype(theta.dtype()), .device = theta.device()};
  const Dims spatial(size.begin() + 2, size.end());
  std::vector<Tensor> coordinates;
  for (int64_t d = rank - 1; d >= 0; --d) {
    const double end =
        align_corners && spatial[d] > 1 ? 1 : 1 - 1 / static_cast<double>(spatial[d]);
    Dims along = Dims::filled(rank, 1);
    along[d] = -1;
    coordinates.push_back(linspace(-end, end, spatial[d], options).view(along).expand(spatial));
  }
  coordinates.push_back(ones({}, options).expand(spatial));
  const Tensor points = stack(coordinates, -1).flatten(0, -2);
  Dims shape{size[0]};
  shape.append(spatial.begin(), spatial.end());
  shape.push_back(rank);
  return matmul(points, theta.to(points.dtype()).transpose(1, 2))
      .reshape(shape)
      .to(theta.dtype())
      .contiguous();
}

}  // namespace plait
