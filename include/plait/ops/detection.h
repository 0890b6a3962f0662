#pragma once

// Boxes, and the ops of object detectors. Python has them in `plait.vision.ops`. Boxes are
// (..., 4), and hold (left, top, right, bottom) unless a format says otherwise.

#include <cstdint>

#include "plait/ops/loss.h"
#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// Two corners; the top left corner and the size; or the centre and the size.
enum class BoxFormat : uint8_t { Xyxy, Xywh, Cxcywh };

/// The same boxes in another format. Integers give floats where a centre is read or written.
PLAIT_OP(internal)
Tensor box_convert(const Tensor& boxes, BoxFormat in_fmt, BoxFormat out_fmt);

/// The area of each box, with at least 32 bits.
PLAIT_OP(internal)
Tensor box_area(const Tensor& boxes, BoxFormat fmt = BoxFormat::Xyxy);

/// The boxes, cut to an image whose `size` is (height, width).
PLAIT_OP(internal)
Tensor clip_boxes_to_image(const Tensor& boxes, const Dims& size);

/// The indices of those of (N, 4) boxes whose sides are both at least `min_size`.
PLAIT_OP(internal)
Tensor remove_small_boxes(const Tensor& boxes, double min_size);

/// The first and last column and row in which each of (N, H, W) masks is not zero, as float32
/// boxes. An empty mask gives zeros.
PLAIT_OP(internal)
Tensor masks_to_boxes(const Tensor& masks);

/// The intersection over the union of each of (..., N, 4) boxes with each of (..., M, 4).
PLAIT_OP(internal)
Tensor box_iou(const Tensor& boxes1, const Tensor& boxes2, BoxFormat fmt = BoxFormat::Xyxy);
/// `box_iou`, less the share of the enclosing box that neither covers (arXiv:1902.09630).
PLAIT_OP(internal)
Tensor generalized_box_iou(const Tensor& boxes1, const Tensor& boxes2);
/// `box_iou`, less the squared distance of the centres in diagonals of the enclosing box
/// (arXiv:1911.08287).
PLAIT_OP(internal)
Tensor distance_box_iou(const Tensor& boxes1, const Tensor& boxes2, double eps = 1e-7);
/// `distance_box_iou`, less a term for unlike proportions, whose weight has no gradient.
PLAIT_OP(internal)
Tensor complete_box_iou(const Tensor& boxes1, const Tensor& boxes2, double eps = 1e-7);

/// One less the generalized IoU of each box with its partner. The mean of no boxes is 0.
PLAIT_OP(internal)
Tensor generalized_box_iou_loss(const Tensor& boxes1, const Tensor& boxes2,
                                Reduction reduction = Reduction::None, double eps = 1e-7);
/// The same for the distance IoU.
PLAIT_OP(internal)
Tensor distance_box_iou_loss(const Tensor& boxes1, const Tensor& boxes2,
                             Reduction reduction = Reduction::None, double eps = 1e-7);
/// The same for the complete IoU.
PLAIT_OP(internal)
Tensor complete_box_iou_loss(const Tensor& boxes1, const Tensor& boxes2,
                             Reduction reduction = Reduction::None, double eps = 1e-7);

/// The binary cross entropy of logits, times the probability of a wrong answer to the power `gamma`
/// (arXiv:1708.02002). Positives weigh `alpha` and negatives 1 - `alpha`, unless it is -1.
PLAIT_OP(internal)
Tensor sigmoid_focal_loss(const Tensor& inputs, const Tensor& targets, double alpha = 0.25,
                          double gamma = 2, Reduction reduction = Reduction::None);

/// Non-maximum suppression: the indices of (N, 4) boxes by falling score, without each one whose
/// IoU with an earlier survivor is above `iou_threshold`. Equal scores keep their order.
PLAIT_OP(internal, kernel(iou_threshold), traits(is_host_work))
Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold);
/// `nms`, in which a box suppresses only those with the same value in `idxs`.
PLAIT_OP(internal)
Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& idxs,
                   double iou_threshold);

struct RoiAlignOptions {
  /// Turns the boxes' coordinates into the input's.
  double spatial_scale = 1;
  /// The samples along each side of a bin. Below 1, there is about one for each pixel.
  int64_t sampling_ratio = -1;
  /// Whether pixels have their centres at 0.5, 1.5 and so on, in place of the whole numbers.
  bool aligned = false;
};

/// Divides regions of (N, C, H, W) into bins, and averages bilinear samples in each
/// (arXiv:1703.06870). `boxes` is (K, 5), with the number of an image before each box. The result
/// is (K, C, height, width) for an `output_size` of (height, width). The boxes get no gradient.
PLAIT_OP(internal)
Tensor roi_align(const Tensor& input, const Tensor& boxes, const Dims& output_size,
                 const RoiAlignOptions& options = {});

}  // namespace plait
