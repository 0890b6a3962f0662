#include <utility>

#include "ops/detection/box_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/detection.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// The first two columns, and the last two.
std::pair<Tensor, Tensor> halves(const Tensor& boxes) {
  return {narrow(boxes, -1, 0, 2), narrow(boxes, -1, 2, 2)};
}

/// (..., 2): the widths and heights.
Tensor sides_of(const Tensor& boxes, BoxFormat format) {
  const auto [first, second] = halves(boxes);
  return format == BoxFormat::Xyxy ? second - first : second;
}

/// The first and the last place in each row of a mask that is set, or zeros.
std::pair<Tensor, Tensor> extent_of(const Tensor& is_set) {
  const int64_t length = is_set.size(1);
  const Tensor places = arange(length, {DType::Int64, is_set.device()});
  const Tensor first = amin(where(is_set, places, length), {1});
  return {where(first == length, 0, first), amax(where(is_set, places, 0), {1})};
}

}  // namespace

Tensor box_convert(const Tensor& boxes, BoxFormat in_fmt, BoxFormat out_fmt) {
  check_boxes("box_convert", boxes);
  if (in_fmt == out_fmt) return boxes.clone();
  const auto [first, second] = halves(boxes);
  const bool is_centred = in_fmt == BoxFormat::Cxcywh;
  const Tensor start = is_centred ? first - second / 2 : first;
  if (out_fmt == BoxFormat::Xyxy) {
    return cat({start, first + (is_centred ? second / 2 : second)}, -1);
  }
  const Tensor sides = sides_of(boxes, in_fmt);
  return cat({out_fmt == BoxFormat::Xywh ? start : start + sides / 2, sides}, -1);
}

Tensor box_area(const Tensor& boxes, BoxFormat fmt) {
  check_boxes("box_area", boxes);
  const DType least = boxes.is_floating_point() ? DType::Float32 : DType::Int32;
  const Tensor sides = sides_of(boxes.to(promote_types(boxes.dtype(), least)), fmt);
  return select(sides, -1, 0) * select(sides, -1, 1);
}

Tensor clip_boxes_to_image(const Tensor& boxes, const Dims& size) {
  check_boxes("clip_boxes_to_image", boxes);
  PLAIT_CHECK_AS(ValueError, size.rank() == 2 && size[0] >= 0 && size[1] >= 0,
                 "clip_boxes_to_image: expected a size of (height, width), but got {}", size);
  const Tensor points = unflatten(boxes, -1, {2, 2});
  const Tensor x = clamp(select(points, -1, 0), 0, size[1]);
  const Tensor y = clamp(select(points, -1, 1), 0, size[0]);
  return flatten(stack({x, y}, -1), -2);
}

Tensor remove_small_boxes(const Tensor& boxes, double min_size) {
  check_box_list("remove_small_boxes", boxes);
  return select(nonzero(all(sides_of(boxes, BoxFormat::Xyxy) >= min_size, {1})), 1, 0);
}

Tensor masks_to_boxes(const Tensor& masks) {
  PLAIT_CHECK(masks.dim() == 3, "masks_to_boxes: expected masks of shape (N, H, W), but got {}",
              masks.shape());
  if (masks.numel() == 0) return zeros({masks.size(0), 4}, {DType::Float32, masks.device()});
  const Tensor is_set = masks.to(DType::Bool);
  const auto [left, right] = extent_of(any(is_set, {1}));
  const auto [top, bottom] = extent_of(any(is_set, {2}));
  return stack({left, top, right, bottom}, 1).to(DType::Float32);
}

}  // namespace plait
