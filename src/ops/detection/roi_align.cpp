// Both ops are linear in their first input, and each is the other's gradient.

#include "ops/attributes/roi_align.h"

#include <cmath>
#include <utility>

#include "core/op.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/value_checks.h"
#include "plait/ops/detection.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

Tensor sampled(const RoiAlignAttributes& attributes, const Tensor& input, const Tensor& boxes);

class RoiAlignBackward final : public StructuredOp<RoiAlignBackward, RoiAlignBackwardAttributes> {
 public:
  RoiAlignBackward(const RoiAlignAttributes& forward, Dims input_shape)
      : StructuredOp({forward}), input_shape_(std::move(input_shape)) {}

  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(input_shape_, inputs[0].dtype(), Packing::Preferred)};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override { request.save_input(1); }
  TensorList backward(const BackwardContext& context) const override {
    return {sampled(attributes.forward, context.grad(), context.input(1))};
  }

 private:
  Dims input_shape_;
};

class RoiAlign final : public StructuredOp<RoiAlign, RoiAlignAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Dims shape{inputs[1].size(0), inputs[0].size(1), attributes.height, attributes.width};
    check_shape(name(), shape);
    return {ResultSpec::contiguous(shape, inputs[0].dtype(), Packing::Preferred)};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override { request.save_input(1); }
  TensorList backward(const BackwardContext& context) const override {
    return {apply_one(RoiAlignBackward(attributes, context.input_shape(0)),
                      {context.grad(), context.input(1)})};
  }
};

Tensor sampled(const RoiAlignAttributes& attributes, const Tensor& input, const Tensor& boxes) {
  return apply_one(RoiAlign(attributes), {input, boxes});
}

void check_attributes(const RoiAlignAttributes& attributes) {
  PLAIT_CHECK(attributes.height > 0 && attributes.width > 0,
              "roi_align: expected a positive output_size, but got [{}, {}]", attributes.height,
              attributes.width);
  PLAIT_CHECK(attributes.sampling_ratio <= RoiAlignAttributes::kMostSamples,
              "roi_align: expected a sampling_ratio of at most {}, but got {}",
              RoiAlignAttributes::kMostSamples, attributes.sampling_ratio);
  PLAIT_CHECK(std::isfinite(attributes.spatial_scale),
              "roi_align: expected a finite spatial_scale, but got {}", attributes.spatial_scale);
}

void check_saved(const RoiAlignAttributes& attributes, const Operands& given) {
  check_attributes(attributes);
  given.shaped(1, {given.length(1, 0), 5}, compute_dtype(given.floats(0, 4, 4).dtype()));
}

const KernelRule kForward(+[](const RoiAlignAttributes& attributes, const Operands& given) {
  check_saved(attributes, given);
  return RoiAlign(attributes);
});

const KernelRule kBackward(+[](const RoiAlignBackwardAttributes& backward, const Operands& given) {
  const RoiAlignAttributes& forward = backward.forward;
  const Dims& shape = given.result().layout.shape;
  check_saved(forward, given);
  given.expect(shape.rank() == 4, "a result of 4 dimensions");
  given.shaped(0, {given.length(1, 0), shape[1], forward.height, forward.width});
  return RoiAlignBackward(forward, shape);
});

}  // namespace

Tensor roi_align(const Tensor& input, const Tensor& boxes, const Dims& output_size,
                 const RoiAlignOptions& options) {
  PLAIT_CHECK(input.dim() == 4 && boxes.dim() == 2 && boxes.size(1) == 5,
              "roi_align: expected an input (N, C, H, W) and boxes (K, 5), but got {} and {}",
              input.shape(), boxes.shape());
  PLAIT_CHECK(output_size.rank() == 1 || output_size.rank() == 2,
              "roi_align: expected an output_size of one or two numbers, but got {}", output_size);
  check_floating("roi_align", input.dtype());
  check_not_complex("roi_align", boxes.dtype());
  const RoiAlignAttributes attributes{output_size[0], output_size.back(), options.spatial_scale,
                                      options.sampling_ratio, options.aligned};
  check_attributes(attributes);
  const Tensor regions = boxes.detach().to(compute_dtype(input.dtype()));
  require_within(select(regions, 1, 0),
                 fmt::format("roi_align: expected each box to start with the number of one of {} "
                             "images, but got {{}}",
                             input.size(0)),
                 0, static_cast<double>(input.size(0) - 1));
  return sampled(attributes, input, regions);
}

}  // namespace plait
