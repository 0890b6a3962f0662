// Ops that put an array together, and whose decompositions would cost a copy from the host or the
// channels-last order.

#include "backends/gpu/kernels.h"
#include "ops/attributes/creation.h"
#include "ops/attributes/flip.h"
#include "ops/attributes/join.h"
#include "ops/attributes/pad.h"

namespace plait::gpu {
namespace {

constexpr Source kCount{Shape::Each, "    STORE(output, i, ADD(start, MULTIPLY((T)i, step)));"};

// `axes` has five numbers for each dimension, the fastest first: the sizes of the output and the
// input, the output's place for the input's first element, the direction, and the input's stride.
constexpr Source kRearrange{Shape::Each, R"(
    enum { CONSTANT, REFLECT, REPLICATE, CIRCULAR };
    long at = 0;
    bool inside = true;
    for (Index d = 0, rest = i; d < rank; ++d) {
      GLOBAL const long* axis = AS(long, axes) + 5 * d;
      const long size = axis[1];
      long place = (rest % (Index)axis[0] - axis[2]) * axis[3];
      rest /= (Index)axis[0];
      if (place < 0) place = mode == REFLECT ? -place : mode == CIRCULAR ? place + size : mode == REPLICATE ? 0 : -1;
      if (place >= size) {
        place = mode == REFLECT ? 2 * (size - 1) - place : mode == CIRCULAR ? place - size : mode == REPLICATE ? size - 1 : -1;
      }
      inside = inside && place >= 0;
      at += place * axis[4];
    }
    if (inside) move_element(output, i, input, at, input_type);
    else STORE(output, i, filler);)"};

static_assert(static_cast<int>(PadMode::Reflect) == 1 &&
              static_cast<int>(PadMode::Replicate) == 2 &&
              static_cast<int>(PadMode::Circular) == 3);

void arange(Context& context, const ArangeAttributes& attributes, ViewSpan /*inputs*/,
            ViewSpan outputs) {
  const DType widest = context.queue().target().has_doubles() ? DType::Float64 : DType::Float32;
  Launch(context, is_floating_point(outputs[0].dtype) ? widest : DType::Int64)
      .array("output", context.dense_output(outputs[0]))
      .number("start", attributes.start)
      .number("step", attributes.step)
      .each(kCount, outputs[0].numel());
}

void cat(Context& context, const CatAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  int64_t start = 0;
  for (const TensorView& input : inputs) {
    context.copy(narrowed(outputs[0], attributes.dim, start, input.shape[attributes.dim]), input);
    start += input.shape[attributes.dim];
  }
}

/// Pads, with `flipped` running backwards from `before`.
void rearrange(Context& context, const PadAttributes& padding, DimSet flipped,
               const TensorView& input, const TensorView& output) {
  const Dims order = stride_order(output.strides);
  std::vector<int64_t> axes;
  for (int64_t i = order.rank(); i-- > 0;) {
    const int64_t dim = order[i];
    axes.insert(axes.end(), {output.shape[dim], input.shape[dim], padding.before[dim],
                             flipped.contains(dim) ? -1 : 1, input.strides[dim]});
  }
  Launch(context, compute_dtype(output.dtype))
      .array("input", input)
      .array("output", context.dense_output(output.with(output.permuted(order))))
      .array("axes", context.constant(axes))
      .index("rank", order.rank())
      .index("mode", static_cast<int64_t>(padding.mode))
      .number("filler",
              output.dtype == DType::Bool ? Scalar(padding.value.as<bool>()) : padding.value)
      .each(kRearrange, output.numel());
}

void pad(Context& context, const PadAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  rearrange(context, attributes, {}, inputs[0], outputs[0]);
}

void flip(Context& context, const FlipAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  PadAttributes in_place{inputs[0].shape, inputs[0].shape};
  for (int64_t dim = 0; dim < inputs[0].rank(); ++dim) {
    in_place.before[dim] = attributes.dims.contains(dim) ? in_place.shape[dim] - 1 : 0;
  }
  rearrange(context, in_place, attributes.dims, inputs[0], outputs[0]);
}

const KernelRegistration<PadAttributes, pad> kPad;
const KernelRegistration<ArangeAttributes, arange> kArange;
const KernelRegistration<CatAttributes, cat> kCat;
const KernelRegistration<FlipAttributes, flip> kFlip;

}  // namespace
}  // namespace plait::gpu
