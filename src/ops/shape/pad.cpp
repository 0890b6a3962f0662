// Padding, and rolling, which is circular padding that crops as much as it adds.

#include "plait/ops/pad.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "core/node.h"
#include "core/op.h"
#include "core/split.h"
#include "ops/attributes/pad.h"
#include "ops/creation/copy.h"
#include "ops/kernel_rule.h"
#include "ops/lowering/lowering.h"
#include "ops/shape/view_op.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/rearrange.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

Tensor sources(const PadAxis& axis, int64_t begin, int64_t end, Device device) {
  std::vector<int64_t> positions(end - begin);
  for (int64_t i = begin; i < end; ++i) positions[i - begin] = axis.source(i);
  return tensor(positions, {.device = device});
}

class Pad final : public StructuredOp<Pad, PadAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    check_shape(name(), attributes.shape);
    return {ResultSpec::image_like(inputs[0], attributes.shape, inputs[0].dtype(),
                                   Packing::LikeInputs)};
  }

  TensorList decompose(TensorSpan inputs) const override {
    Tensor result = inputs[0].clone();
    for (int64_t dim = 0; dim < result.dim(); ++dim) {
      const PadAxis axis = attributes.axis(result.shape(), dim);
      if (!axis.is_padded()) continue;
      if (axis.mode != PadMode::Constant) {
        result = index_select(result, dim, sources(axis, 0, axis.output_size, result.device()));
        continue;
      }
      Dims shape = result.shape();
      shape[dim] = axis.output_size;
      const Tensor padded = full(shape, attributes.value, result.options());
      const int64_t length = axis.end() - axis.begin();
      const int64_t first = length == 0 ? 0 : axis.source(axis.begin());
      narrow(padded, dim, axis.begin(), length).copy_(narrow(result, dim, first, length));
      result = padded;
    }
    return {result};
  }

  TensorList lower(const OpCall& call) const override {
    PadAttributes plain{attributes.shape, attributes.before, attributes.mode};
    if (attributes.value.as<double>() != 0) return lower_by_parts(call, *this, Pad(plain));
    if (call.inputs[0].is_complex()) {
      plain.shape.push_back(2);
      plain.before.push_back(0);
    }
    return lower_stored(call, Pad(plain));
  }

  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override {
    const Dims& shape = context.input_shape(0);
    Tensor grad = context.grad();
    const PadMode mode = attributes.mode;
    if (mode == PadMode::Constant || (mode == PadMode::Circular && shape == grad.shape())) {
      Dims back = attributes.before;
      for (int64_t& before : back) before = -before;
      return {apply_one(Pad({shape, back, mode}), {grad})};
    }
    for (int64_t dim = 0; dim < shape.rank(); ++dim) {
      const PadAxis axis = attributes.axis(shape, dim);
      if (axis.is_padded()) grad = fold_borders(grad, dim, axis);
    }
    return {grad};
  }

  TensorList jvp(const Tangents& tangents) const override {
    return tangents.linear(Pad({attributes.shape, attributes.before, attributes.mode}));
  }
  TensorList vmap(const Batch& batch) const override {
    return batch.through(Pad({prefixed(batch.size, attributes.shape),
                              prefixed(0, attributes.before), attributes.mode, attributes.value}));
  }

 private:
  /// Crops the borders of one dimension, and adds each of their slices to its source.
  static Tensor fold_borders(const Tensor& grad, int64_t dim, const PadAxis& axis) {
    PadAttributes crop{grad.shape(), Dims::filled(grad.shape().size(), 0)};
    crop.shape[dim] = axis.input_size;
    crop.before[dim] = -axis.before;
    Tensor result = apply_one(Pad(std::move(crop)), {grad});
    const auto fold = [&](int64_t begin, int64_t end) {
      if (begin == end) return;
      index_add_(result, dim, sources(axis, begin, end, grad.device()),
                 slice(grad, dim, begin, end));
    };
    fold(0, axis.begin());
    fold(axis.end(), axis.output_size);
    return result;
  }
};

/// Positions `begin` to `end` of a padded dimension, which lie on one side of the input's ends.
Tensor stretch(const Tensor& input, int64_t dim, const PadAxis& axis, int64_t begin, int64_t end) {
  const int64_t first = axis.source(begin);
  const int64_t last = axis.source(end - 1);
  const Tensor slices = slice(input, dim, std::min(first, last), std::max(first, last) + 1);
  Dims shape = input.shape();
  shape[dim] = end - begin;
  return first > last ? flip(slices, dim) : slices.expand(shape);
}

/// On a tensor that is split over ranks, borders are slices that are joined to it. Each rank then
/// fetches only those that it needs, also from the far side.
Tensor padded(PadAttributes attributes, const Tensor& input) {
  if (!is_split_tensor(input) || attributes.mode == PadMode::Constant) {
    return apply_one(Pad(std::move(attributes)), {input});
  }
  Tensor result = input;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    const PadAxis axis = attributes.axis(input.shape(), dim);
    if (!axis.is_padded()) continue;
    const Dims bounds = {0, axis.begin(), axis.end(), axis.output_size};
    std::vector<Tensor> parts;
    for (size_t i = 1; i < bounds.size(); ++i) {
      if (bounds[i] > bounds[i - 1])
        parts.push_back(stretch(result, dim, axis, bounds[i - 1], bounds[i]));
    }
    result = parts.empty() ? narrow(result, dim, 0, 0).clone() : cat(parts, dim);
  }
  return result.is_same(input) ? input.clone() : result;
}

/// For the modes that take the border from the input.
void check_batch(const Tensor& input, const Dims& widths) {
  const int64_t padded = widths.rank() / 2;
  const int64_t leading = input.dim() - padded;
  PLAIT_CHECK_AS(NotImplementedError, padded >= 1 && padded <= 3 && (leading == 1 || leading == 2),
                 "pad: expected 2, 4 or 6 widths that leave 1 or 2 leading dimensions, as only the "
                 "constant mode takes others, but got {} for shape {}",
                 widths, input.shape());
  const Dims sizes(input.shape().end() - padded, input.shape().end());
  PLAIT_CHECK(sizes.product() > 0, "pad: expected no padded dimension of size 0, but got shape {}",
              input.shape());
}

void check_widths(PadMode mode, int64_t dim, int64_t size, int64_t before, int64_t after) {
  // Within this limit the sums below cannot overflow.
  constexpr int64_t kLimit = int64_t{1} << 61;
  const auto [least, most] = std::minmax(before, after);
  PLAIT_CHECK(least > -kLimit && most < kLimit,
              "pad: expected widths of less than 2^61, but got {} and {}", before, after);
  const int64_t kept = size + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
  const bool crops_first = mode == PadMode::Constant || mode == PadMode::Circular;
  PLAIT_CHECK(crops_first ? kept >= 0 : size + before + after > 0,
              "pad: widths {} and {} crop too much of dimension {}, which has size {}", before,
              after, dim, size);
  PLAIT_CHECK(
      mode != PadMode::Reflect || most < size,
      "pad: expected widths below the size {} of dimension {} to reflect, but got {} and {}", size,
      dim, before, after);
  PLAIT_CHECK(mode != PadMode::Circular || most <= kept,
              "pad: expected widths that wrap around the size {} of dimension {} at most once, but "
              "got {} and {}",
              size, dim, before, after);
}

const KernelRule kRule(+[](const PadAttributes& pad, const Operands& given) {
  const Tensor& input = given.any(0, pad.shape.rank(), pad.shape.rank());
  check_shape("pad", pad.shape);
  given.expect(pad.before.rank() == input.dim() && pad.mode <= PadMode::Circular,
               "a known mode, and a width for each dimension");
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    const PadAxis axis = pad.axis(input.shape(), dim);
    given.expect(axis.before > -(int64_t{1} << 61) && axis.before < int64_t{1} << 61,
                 "widths of less than 2^61");
    // If the ends of a border read the input, so does all of it.
    for (const int64_t end : {int64_t{0}, axis.output_size - 1}) {
      given.expect(pad.mode == PadMode::Constant ||
                       (axis.source(end) >= 0 && axis.source(end) < axis.input_size),
                   "borders that reflect or wrap around at most once");
    }
  }
  return Pad(pad);
});

}  // namespace

Tensor pad_uncast(const Tensor& input, const Dims& widths, PadMode mode, Scalar value) {
  PLAIT_CHECK(widths.size() % 2 == 0 && widths.rank() <= 2 * input.dim(),
              "pad: expected two widths each for at most {} dimensions, but got {}", input.dim(),
              widths);
  if (mode != PadMode::Constant) {
    PLAIT_CHECK(value.as<double>() == 0, "pad: expected a value only in constant mode, but got {}",
                value);
    check_batch(input, widths);
  }
  check_fits("pad", value, input.dtype());
  PadAttributes attributes{input.shape(), Dims::filled(input.shape().size(), 0), mode,
                           as_attribute(value, input.dtype())};
  Tensor source = input;
  for (int64_t pair = 0; pair < widths.rank() / 2; ++pair) {
    const int64_t dim = input.dim() - 1 - pair;
    const int64_t size = input.shape()[dim];
    const int64_t before = widths[2 * pair];
    const int64_t after = widths[2 * pair + 1];
    check_widths(mode, dim, size, before, after);
    attributes.shape[dim] = size + before + after;
    attributes.before[dim] = before;
    if (mode == PadMode::Circular && (before < 0 || after < 0)) {
      // As in PyTorch, only what is left after cropping wraps around.
      source = slice(source, dim, std::max<int64_t>(-before, 0), std::min(size, size + after));
      attributes.before[dim] = std::max<int64_t>(before, 0);
    }
  }
  return padded(std::move(attributes), source);
}

Tensor roll(const Tensor& input, const Dims& shifts, const Dims& dims) {
  if (dims.empty() && shifts.size() == 1) {
    return unlinked_view(roll(flatten(input), shifts, {0}), input.shape());
  }
  PLAIT_CHECK(!shifts.empty() && shifts.size() == dims.size(),
              "roll: expected one shift for each dimension, but got shifts {} and dims {}", shifts,
              dims);
  PadAttributes attributes{input.shape(), Dims::filled(input.shape().size(), 0), PadMode::Circular};
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t size = input.size(dims[i]);
    int64_t& before = attributes.before[wrap_dim("roll", dims[i], input.dim())];
    if (size != 0) before = (before + shifts[i] % size) % size;
  }
  return credited_to("roll", padded(std::move(attributes), input));
}

}  // namespace plait
