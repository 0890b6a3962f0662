// The kernel takes (N, 4) boxes and optionally (N) int64 groups, and says which boxes survive. A
// box can suppress only later ones within its run of equal groups.

#include "ops/attributes/nms.h"

#include "core/op.h"
#include "ops/detection/box_checks.h"
#include "ops/kernel_rule.h"
#include "ops/value_checks.h"
#include "plait/ops/detection.h"
#include "plait/ops/indexing.h"
#include "plait/ops/sort.h"

namespace plait {
namespace {

class Nms final : public StructuredOp<Nms, NmsAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous({inputs[0].size(0)}, DType::Bool)};
  }
};

const KernelRule kRule(+[](const NmsAttributes& nms, const Operands& given) {
  const Tensor& boxes = given.floats(0, 2, 2);
  given.expect(boxes.size(1) == 4 && !is_half(boxes.dtype()), "float32 or float64 boxes");
  given.shaped_if_given(1, {boxes.size(0)}, DType::Int64);
  return Nms(nms);
});

void check_one_for_each(std::string_view op, std::string_view name, const Tensor& values,
                        const Tensor& boxes) {
  PLAIT_CHECK(values.shape() == Dims{boxes.size(0)},
              "{}: expected {} of shape [{}], with one for each box, but got {}", op, name,
              boxes.size(0), values.shape());
  check_not_complex(op, values.dtype());
}

/// The indices of the boxes by falling score.
Tensor ranking_of(std::string_view op, const Tensor& boxes, const Tensor& scores) {
  check_box_list(op, boxes);
  check_one_for_each(op, "scores", scores, boxes);
  check_has_values(op, boxes);
  return argsort(scores.detach(), 0, /*descending=*/true);
}

Tensor survivors(const Tensor& boxes, const Tensor& order, const Tensor& groups, double threshold) {
  const Tensor ordered = index_select(as_wide_floats(boxes.detach()), 0, order);
  return apply_one(Nms({threshold}), {ordered, groups});
}

}  // namespace

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold) {
  const Tensor ranking = ranking_of("nms", boxes, scores);
  return masked_select(ranking, survivors(boxes, ranking, {}, iou_threshold));
}

Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& idxs,
                   double iou_threshold) {
  const Tensor ranking = ranking_of("batched_nms", boxes, scores);
  check_one_for_each("batched_nms", "idxs", idxs, boxes);
  // The sort is stable, so each group stays ranked.
  const auto [groups, ranks] = sort(index_select(idxs.detach().to(DType::Int64), 0, ranking), 0);
  const Tensor survives = survivors(boxes, index_select(ranking, 0, ranks), groups, iou_threshold);
  return index_select(ranking, 0, sort(masked_select(ranks, survives), 0).values);
}

}  // namespace plait
