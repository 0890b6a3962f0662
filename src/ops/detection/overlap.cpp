// The IoU and its variants, in a few fused passes over the pairs of boxes.

#include <numbers>
#include <span>
#include <utility>
#include <vector>

#include "ops/detection/box_checks.h"
#include "ops/loss/reduce_losses.h"
#include "ops/pointwise/pointwise.h"
#include "plait/ops/detection.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

enum class Overlap : uint8_t { Plain, Generalized, Distance, Complete };

// Equal edges share the gradient, as in `minimum`. Otherwise a perfect box would be pushed away.
Expr lesser(const Expr& a, const Expr& b) { return where(a == b, (a + b) * 0.5, min(a, b)); }
Expr greater(const Expr& a, const Expr& b) { return where(a == b, (a + b) * 0.5, max(a, b)); }

Expr positive_part(const Expr& x) { return where(x < 0, 0, x); }
Expr square(const Expr& x) { return x * x; }

using Terms = std::span<const Expr>;

/// A function whose gradients are found symbolically. That takes far longer for one large formula
/// than for a few small ones.
Pointwise pass(int operands, Expr (*value_of)(Terms)) {
  return {
      "box_iou", Rule::Floating, operands, [value_of](const Variables& v) {
        Formula formula{value_of(v.in)};
        for (const Expr& operand : v.in) {
          formula.gradients.push_back(differentiate(formula.value, *operand.input_index(), v.g));
        }
        return formula;
      }};
}

// These two take the start and the end of two boxes along one axis.
Expr shared_length(Terms t) { return positive_part(lesser(t[1], t[3]) - greater(t[0], t[2])); }
Expr enclosing_length(Terms t) { return positive_part(greater(t[1], t[3]) - lesser(t[0], t[2])); }

/// Of the shared width and height, and the two areas.
Expr union_of(Terms t) { return t[2] + t[3] - t[0] * t[1]; }
/// Of those, and an epsilon.
Expr iou_of(Terms t) { return t[0] * t[1] / (union_of(t) + t[4]); }
/// Of those, the enclosing width and height, and an epsilon.
Expr uncovered_share(Terms t) { return (t[4] * t[5] - union_of(t)) / (t[4] * t[5] + t[6]); }
/// Of the two centres, the enclosing width and height, and an epsilon.
Expr relative_distance(Terms t) {
  return (square(t[0] - t[2]) + square(t[1] - t[3])) / (square(t[4]) + square(t[5]) + t[6]);
}

/// Each coordinate is contiguous, so that the passes read whole vectors.
class Boxes {
 public:
  explicit Boxes(const Tensor& boxes) : edges_(unbind(movedim(boxes, {-1}, {0}).contiguous(), 0)) {}

  // Axis 0 is x.
  const Tensor& start(size_t axis) const { return edges_[axis]; }
  const Tensor& end(size_t axis) const { return edges_[axis + 2]; }
  Tensor side(size_t axis) const { return end(axis) - start(axis); }
  Tensor centre(size_t axis) const { return (start(axis) + end(axis)) / 2; }
  Tensor area() const { return side(0) * side(1); }
  Tensor slant() const { return atan(side(0) / side(1)); }

 private:
  std::vector<Tensor> edges_;
};

/// The boxes broadcast against each other.
Tensor overlap(std::string_view op, Overlap kind, const Tensor& boxes1, const Tensor& boxes2,
               double union_eps, double eps) {
  static const Pointwise kShared = pass(4, shared_length);
  static const Pointwise kEnclosing = pass(4, enclosing_length);
  static const Pointwise kIou = pass(5, iou_of);
  static const Pointwise kUncovered = pass(7, uncovered_share);
  static const Pointwise kDistance = pass(7, relative_distance);
  broadcast_shapes(op, boxes1.shape(), boxes2.shape());  // so that the error names this op
  const Tensor first = as_wide_floats(boxes1);
  const Tensor second = as_wide_floats(boxes2);
  const DType dtype = promote_types(first.dtype(), second.dtype());
  const Boxes a(first.to(dtype));
  const Boxes b(second.to(dtype));
  const auto along_both_axes = [&](const Pointwise& length) {
    return std::pair(length({a.start(0), a.end(0), b.start(0), b.end(0)}),
                     length({a.start(1), a.end(1), b.start(1), b.end(1)}));
  };
  const auto [shared_x, shared_y] = along_both_axes(kShared);
  Tensor iou = kIou({shared_x, shared_y, a.area(), b.area(), union_eps});
  if (kind == Overlap::Plain) return iou;
  const auto [width, height] = along_both_axes(kEnclosing);
  if (kind == Overlap::Generalized) {
    return iou - kUncovered({shared_x, shared_y, a.area(), b.area(), width, height, eps});
  }
  Tensor nearness =
      iou - kDistance({a.centre(0), a.centre(1), b.centre(0), b.centre(1), width, height, eps});
  if (kind == Overlap::Distance) return nearness;
  const Tensor gap = (a.slant() - b.slant()) * (2 * std::numbers::inv_pi);
  const Tensor unlikeness = gap * gap;
  return nearness - (unlikeness / (1 - iou + unlikeness + eps)).detach() * unlikeness;
}

Tensor of_all_pairs(std::string_view op, Overlap kind, const Tensor& boxes1, const Tensor& boxes2,
                    double eps = 0, BoxFormat format = BoxFormat::Xyxy) {
  const auto corners = [&](const Tensor& boxes) {
    PLAIT_CHECK(boxes.dim() >= 2 && boxes.size(-1) == 4,
                "{}: expected boxes of shape (..., N, 4), but got {}", op, boxes.shape());
    check_not_complex(op, boxes.dtype());
    if (format == BoxFormat::Xyxy) return boxes;
    return box_convert(as_wide_floats(boxes), format, BoxFormat::Xyxy);
  };
  return overlap(op, kind, unsqueeze(corners(boxes1), -2), unsqueeze(corners(boxes2), -3), 0, eps);
}

Tensor loss_of(std::string_view op, Overlap kind, const Tensor& boxes1, const Tensor& boxes2,
               Reduction reduction, double eps) {
  check_boxes(op, boxes1);
  check_boxes(op, boxes2);
  const Tensor losses = 1 - overlap(op, kind, boxes1, boxes2, eps, eps);
  // An image without objects must not turn the loss into NaN.
  const bool is_mean_of_none = reduction == Reduction::Mean && losses.numel() == 0;
  return reduce_losses(losses, is_mean_of_none ? Reduction::Sum : reduction);
}

}  // namespace

Tensor box_iou(const Tensor& boxes1, const Tensor& boxes2, BoxFormat fmt) {
  return of_all_pairs("box_iou", Overlap::Plain, boxes1, boxes2, 0, fmt);
}

Tensor generalized_box_iou(const Tensor& boxes1, const Tensor& boxes2) {
  return of_all_pairs("generalized_box_iou", Overlap::Generalized, boxes1, boxes2);
}

Tensor distance_box_iou(const Tensor& boxes1, const Tensor& boxes2, double eps) {
  return of_all_pairs("distance_box_iou", Overlap::Distance, boxes1, boxes2, eps);
}

Tensor complete_box_iou(const Tensor& boxes1, const Tensor& boxes2, double eps) {
  return of_all_pairs("complete_box_iou", Overlap::Complete, boxes1, boxes2, eps);
}

Tensor generalized_box_iou_loss(const Tensor& boxes1, const Tensor& boxes2, Reduction reduction,
                                double eps) {
  return loss_of("generalized_box_iou_loss", Overlap::Generalized, boxes1, boxes2, reduction, eps);
}

Tensor distance_box_iou_loss(const Tensor& boxes1, const Tensor& boxes2, Reduction reduction,
                             double eps) {
  return loss_of("distance_box_iou_loss", Overlap::Distance, boxes1, boxes2, reduction, eps);
}

Tensor complete_box_iou_loss(const Tensor& boxes1, const Tensor& boxes2, Reduction reduction,
                             double eps) {
  return loss_of("complete_box_iou_loss", Overlap::Complete, boxes1, boxes2, reduction, eps);
}

}  // namespace plait
