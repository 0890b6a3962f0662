#include "plait/ops/pooling.h"

#include <algorithm>
#include <limits>

#include "core/dispatch.h"
#include "core/op.h"
#include "core/split.h"
#include "ops/attributes/pooling.h"
#include "ops/image/pool_axes.h"
#include "ops/image_axes.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

DType code_dtype(const PoolAxes& axes) {
  return box_taps(axes) <= std::numeric_limits<uint8_t>::max() + 1 ? DType::UInt8 : DType::Int32;
}

/// (N, C, windows * taps): the position of each tap. One that its window lacks repeats the first.
Tensor tap_positions(const Tensor& images, const PoolAxes& axes, const Tensor& mask) {
  const Tensor offsets = where(mask, tap_offsets(axes, images.device()), 0);
  const Tensor positions = window_starts(axes, images.device()).unsqueeze(1) + offsets;
  return positions.flatten().expand({images.size(0), images.size(1), -1});
}

/// (N, C, windows, taps): the values under each window.
Tensor gather_windows(const Tensor& input, const PoolAxes& axes, const Tensor& mask) {
  return gather(input.flatten(2), 2, tap_positions(input, axes, mask))
      .reshape({input.size(0), input.size(1), mask.size(0), mask.size(1)});
}

/// A gradient of the pooling's input: zeros, with `terms` added at `positions`.
Tensor scatter_to_input(const Tensor& terms, const Tensor& positions, const Dims& shape) {
  return scatter_add(zeros(shape, terms.options()).flatten(2), 2, positions.flatten(2),
                     terms.flatten(2))
      .reshape(shape);
}

Tensor positions_of_codes(const Tensor& codes, const PoolAxes& axes) {
  const Tensor taps = codes.to(DType::Int64);
  if (taps.numel() == 0 || taps.device().is_meta()) return taps;
  const Tensor offsets = gather(tap_offsets(axes, codes.device()), 0, taps.flatten());
  const Dims windows(codes.shape().begin() + 2, codes.shape().end());
  return offsets.view(codes.shape()) + window_starts(axes, codes.device()).view(windows);
}

class MaxPoolBackward : public StructuredOp<MaxPoolBackward, MaxPoolBackwardAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    // The codes lie in memory as the pooling's input did.
    return {ResultSpec::image_like(inputs[1], input_shape(inputs[0]), inputs[0].dtype(),
                                   Packing::LikeInputs)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor positions = positions_of_codes(inputs[1], attributes.axes);
    return {scatter_to_input(inputs[0], positions, input_shape(inputs[0]))};
  }
  Gradient gradient() const override { return Gradient::Decomposed; }

  TensorList jvp(const Tangents& tangents) const override { return tangents.linear(*this); }
  TensorList vmap(const Batch& batch) const override { return batch.through_merged(*this, {0, 1}); }

 private:
  Dims input_shape(const Tensor& grad) const {
    return resized(grad.shape(), attributes.axes, &PoolAxis::input);
  }
};

class MaxPool : public StructuredOp<MaxPool, MaxPoolAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Tensor& input = inputs[0];
    const Dims shape = resized(input.shape(), attributes.axes, &PoolAxis::output);
    return {ResultSpec::image_like(input, shape, input.dtype(), Packing::LikeInputs),
            ResultSpec::image_like(input, shape, code_dtype(attributes.axes), Packing::LikeInputs)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const PoolAxes& axes = attributes.axes;
    const Tensor& input = inputs[0];
    const auto [values, taps] = max(gather_windows(input, axes, tap_mask(axes, input.device())), 3);
    const Dims shape = resized(input.shape(), axes, &PoolAxis::output);
    return {values.reshape(shape), taps.to(code_dtype(axes)).reshape(shape)};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override { request.save_output(1); }
  TensorList backward(const BackwardContext& context) const override {
    return {apply_one(MaxPoolBackward({attributes.axes}), {context.grad(), context.output(1)})};
  }

  TensorList jvp(const Tangents& tangents) const override {
    const Tensor positions = positions_of_codes(tangents.output(1), attributes.axes);
    return {gather(tangents.of(0).flatten(2), 2, positions.flatten(2)).reshape(positions.shape())};
  }
  TensorList vmap(const Batch& batch) const override { return batch.through_merged(*this, {0}); }
};

class AvgPoolBackward : public StructuredOp<AvgPoolBackward, AvgPoolBackwardAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Tensor& grad = inputs[0];
    return {ResultSpec::image_like(grad, input_shape(grad), grad.dtype(), Packing::Preferred)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const PoolAxes& axes = attributes.forward.axes;
    const Tensor grad = inputs[0].to(compute_dtype(inputs[0].dtype()));
    const Tensor mask = tap_mask(axes, grad.device());
    const Tensor shares = grad.flatten(2) / window_divisors(attributes.forward, grad.device());
    const Tensor terms = where(mask, shares.unsqueeze(3), 0);
    return {scatter_to_input(terms, tap_positions(grad, axes, mask), input_shape(grad))
                .to(inputs[0].dtype())};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override;

  TensorList jvp(const Tangents& tangents) const override { return tangents.linear(*this); }
  TensorList vmap(const Batch& batch) const override { return batch.through_merged(*this, {0}); }

 private:
  Dims input_shape(const Tensor& grad) const {
    return resized(grad.shape(), attributes.forward.axes, &PoolAxis::input);
  }
};

class AvgPool : public StructuredOp<AvgPool, AvgPoolAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Tensor& input = inputs[0];
    return {ResultSpec::image_like(input, output_shape(input), input.dtype(), Packing::LikeInputs)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor input = inputs[0].to(compute_dtype(inputs[0].dtype()));
    const Tensor mask = tap_mask(attributes.axes, input.device());
    const Tensor sums = where(mask, gather_windows(input, attributes.axes, mask), 0).sum(3);
    const Tensor means = sums / window_divisors(attributes, input.device());
    return {means.reshape(output_shape(input)).to(inputs[0].dtype())};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override {
    return {apply_one(AvgPoolBackward({attributes}), {context.grad()})};
  }

  TensorList jvp(const Tangents& tangents) const override { return tangents.linear(*this); }
  TensorList vmap(const Batch& batch) const override { return batch.through_merged(*this, {0}); }

 private:
  Dims output_shape(const Tensor& input) const {
    return resized(input.shape(), attributes.axes, &PoolAxis::output);
  }
};

/// The two ops are linear, and each is the transpose of the other.
TensorList AvgPoolBackward::backward(const BackwardContext& context) const {
  return {apply_one(AvgPool(attributes.forward), {context.grad()})};
}

enum class Wanted : uint8_t { Values, ValuesAndIndices };

ValuesAndIndices pool_maxima(std::string_view op, const Tensor& input, int64_t spatial_dims,
                             const PoolAxes& axes, Wanted wanted) {
  PLAIT_CHECK_AS(NotImplementedError, input.dtype() != DType::Bool,
                 "{}: expected an input of numbers, but got bool", op);
  PLAIT_CHECK_AS(NotImplementedError, box_taps(axes) <= std::numeric_limits<int32_t>::max(),
                 "{}: expected windows of fewer than 2^31 elements, but got {}", op,
                 box_taps(axes));
  const bool is_batched = input.dim() == spatial_dims + 2;
  const Tensor batch = is_batched ? input : input.unsqueeze(0);
  const MaxPool pool({axes});
  // Kernels compare in floating point, which holds every other dtype exactly.
  const bool needs_integers =
      is_integer(input.dtype()) && itemsize(input.dtype()) == 8 && input.numel() > 0;
  const TensorList results =
      needs_integers ? pool.decompose({&batch, 1}) : plait::apply(pool, {batch});
  const auto like_input = [&](const Tensor& result) {
    return is_batched ? result : result.squeeze(0);
  };
  return {like_input(results[0]), wanted == Wanted::ValuesAndIndices
                                      ? like_input(positions_of_codes(results[1], axes))
                                      : Tensor()};
}

Tensor pool_means(std::string_view op, const Tensor& input, int64_t spatial_dims,
                  const AvgPoolAttributes& attributes) {
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point(),
                 "{}: expected a floating-point input, but got {}", op, input.dtype());
  if (input.dim() == spatial_dims + 2) return apply_one(AvgPool(attributes), {input});
  return apply_one(AvgPool(attributes), {input.unsqueeze(0)}).squeeze(0);
}

ValuesAndIndices max_pool(std::string_view op, int64_t spatial_dims, const Tensor& input,
                          const Dims& kernel_size, const MaxPoolOptions& options, Wanted wanted) {
  const PoolAxes axes = sliding_axes(op, input.shape(), spatial_dims, kernel_size, options);
  return pool_maxima(op, input, spatial_dims, axes, wanted);
}

Tensor avg_pool(std::string_view op, int64_t spatial_dims, const Tensor& input,
                const Dims& kernel_size, const AvgPoolOptions& options) {
  PLAIT_CHECK(options.divisor_override != 0, "{}: expected a non-zero divisor_override, but got 0",
              op);
  const PoolAxes axes = sliding_axes(
      op, input.shape(), spatial_dims, kernel_size,
      {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode});
  return pool_means(op, input, spatial_dims,
                    {axes, options.count_include_pad, options.divisor_override});
}

/// As a window, that would have every rank fetch the whole input. As a reduction, it sends little.
bool pools_tiles_globally(const Tensor& input, const PoolAxes& axes) {
  return is_split_tensor(input) &&
         std::ranges::all_of(axes, [](const PoolAxis& axis) { return axis.output == 1; });
}

ValuesAndIndices adaptive_max_pool(std::string_view op, int64_t spatial_dims, const Tensor& input,
                                   const Dims& output_size, Wanted wanted) {
  const PoolAxes axes = adaptive_axes<Error>(op, input.shape(), spatial_dims, output_size);
  if (wanted == Wanted::Values && pools_tiles_globally(input, axes)) {
    // From the last dimension on, so that the first of equal maxima wins.
    Tensor values = input;
    for (int64_t dim = 1; dim <= spatial_dims; ++dim) values = max(values, -dim, true).values;
    return {values, {}};
  }
  return pool_maxima(op, input, spatial_dims, axes, wanted);
}

Tensor adaptive_avg_pool(std::string_view op, int64_t spatial_dims, const Tensor& input,
                         const Dims& output_size) {
  const PoolAxes axes = adaptive_axes<ValueError>(op, input.shape(), spatial_dims, output_size);
  if (!pools_tiles_globally(input, axes)) return pool_means(op, input, spatial_dims, {axes});
  Dims dims;
  for (int64_t dim = -spatial_dims; dim < 0; ++dim) dims.push_back(dim);
  return input.mean(dims, true);
}

/// The first input has the axes' `size`.
const Tensor& check_image(const PoolAxes& axes, int64_t PoolAxis::*size, const Operands& given) {
  const Tensor& image = given.any(0, 3, 5);
  given.expect(spans_image(axes, size, image.shape()) && std::ranges::all_of(axes, is_sound),
               "windows that suit the input");
  check_shape("pool", {axes[0].max_taps(), axes[1].max_taps(), axes[2].max_taps()});
  return image;
}

const KernelRule kMax(+[](const MaxPoolAttributes& pool, const Operands& given) {
  check_image(pool.axes, &PoolAxis::input, given);
  return MaxPool(pool);
});

// The kernel compares each code with those of its window, so a stray one reaches nothing.
const KernelRule kMaxBackward(+[](const MaxPoolBackwardAttributes& pool, const Operands& given) {
  const Tensor& grad = check_image(pool.axes, &PoolAxis::output, given);
  given.shaped(1, grad.shape(), code_dtype(pool.axes));
  return MaxPoolBackward(pool);
});

const KernelRule kAvg(+[](const AvgPoolAttributes& pool, const Operands& given) {
  check_image(pool.axes, &PoolAxis::input, given);
  given.floats(0);
  return AvgPool(pool);
});

const KernelRule kAvgBackward(+[](const AvgPoolBackwardAttributes& pool, const Operands& given) {
  check_image(pool.forward.axes, &PoolAxis::output, given);
  given.floats(0);
  return AvgPoolBackward(pool);
});

}  // namespace

// Only the rows for three dimensions have an autocast rule.
#define PLAIT_DEFINE_POOLING(N, SUFFIX)                                                           \
  Tensor max_pool##N##d##SUFFIX(const Tensor& input, const Dims& kernel_size,                     \
                                const MaxPoolOptions& options) {                                  \
    return max_pool("max_pool" #N "d", N, input, kernel_size, options, Wanted::Values).values;    \
  }                                                                                               \
  ValuesAndIndices max_pool##N##d_with_indices##SUFFIX(                                           \
      const Tensor& input, const Dims& kernel_size, const MaxPoolOptions& options) {              \
    return max_pool("max_pool" #N "d", N, input, kernel_size, options, Wanted::ValuesAndIndices); \
  }                                                                                               \
  Tensor avg_pool##N##d##SUFFIX(const Tensor& input, const Dims& kernel_size,                     \
                                const AvgPoolOptions& options) {                                  \
    return avg_pool("avg_pool" #N "d", N, input, kernel_size, options);                           \
  }                                                                                               \
  Tensor adaptive_max_pool##N##d##SUFFIX(const Tensor& input, const Dims& output_size) {          \
    return adaptive_max_pool("adaptive_max_pool" #N "d", N, input, output_size, Wanted::Values)   \
        .values;                                                                                  \
  }                                                                                               \
  ValuesAndIndices adaptive_max_pool##N##d_with_indices##SUFFIX(const Tensor& input,              \
                                                                const Dims& output_size) {        \
    return adaptive_max_pool("adaptive_max_pool" #N "d", N, input, output_size,                   \
                             Wanted::ValuesAndIndices);                                           \
  }                                                                                               \
  Tensor adaptive_avg_pool##N##d##SUFFIX(const Tensor& input, const Dims& output_size) {          \
    return adaptive_avg_pool("adaptive_avg_pool" #N "d", N, input, output_size);                  \
  }
PLAIT_DEFINE_POOLING(1, )
PLAIT_DEFINE_POOLING(2, )
PLAIT_DEFINE_POOLING(3, _uncast)
#undef PLAIT_DEFINE_POOLING

}  // namespace plait
