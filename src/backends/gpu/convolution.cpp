// Convolutions go to the vendor's library where there is one. Otherwise the input is unfolded, a
// few samples at a time, into a matrix with a row for each output position.

#include <algorithm>

#include "backends/gpu/kernels.h"
#include "core/copy.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

using Result = Convolution::Result;

constexpr int64_t kMostUnfoldedBytes = int64_t{64} << 20;
/// What tensor cores ask of their operands.
constexpr Address kAlignment = 16;

// `columns` is (positions, groups, taps, channels of a group).
constexpr Source kUnfold{Shape::Teams, R"(
    Index tap = i % (taps0 * taps1 * taps2), position = i / (taps0 * taps1 * taps2);
    const Index group = position % groups;
    position /= groups;
    const Index x = position % output2 * stride2 + tap % taps2 * dilation2 - padding2;
    position /= output2;
    tap /= taps2;
    const Index y = position % output1 * stride1 + tap % taps1 * dilation1 - padding1;
    position /= output1;
    const Index z = position % output0 * stride0 + tap / taps1 * dilation0 - padding0;
    const bool inside = x >= 0 && x < input2 && y >= 0 && y < input1 && z >= 0 && z < input0;
    const Index pixel = inside ? ((position / output0 * input0 + z) * input1 + y) * input2 + x : 0;
    const Index from = (pixel * groups + group) * channels;
    ALONG(c, channels) STORE(columns, i * channels + c, inside ? LOAD(image, from + c) : (T)0);)"};

// Each element collects the terms that were unfolded from it, so no two threads write to one.
constexpr Source kFold{Shape::Teams, R"(
    const Index group = i % groups, pixel = i / groups, x = pixel % input2;
    const Index y = pixel / input2 % input1, z = pixel / input2 / input1 % input0;
    const Index sample = pixel / input2 / input1 / input0;
    GLOBAL T* to = AS(T, image) + i * channels;
    ALONG(c, channels) to[c] = 0;
    TAPS(0, z) TAPS(1, y) TAPS(2, x) {
      const Index position = ((sample * output0 + at0 / stride0) * output1 + at1 / stride1) * output2 + at2 / stride2;
      const Index tap = (tap0 * taps1 + tap1) * taps2 + tap2;
      GLOBAL const T* from = AS(T, columns) + ((position * groups + group) * taps0 * taps1 * taps2 + tap) * channels;
      ALONG(c, channels) to[c] += from[c];
    })",
                       R"(
#define TAPS(d, place) \
  for (Index tap##d = 0, at##d = place + padding##d; tap##d < taps##d && at##d >= 0; \
       ++tap##d, at##d -= dilation##d) \
    if (at##d % stride##d == 0 && at##d / stride##d < output##d)
)"};

TensorView channels_last(const TensorView& view) {
  Dims order{0};
  for (int64_t dim = 2; dim < view.rank(); ++dim) order.push_back(dim);
  order.push_back(1);
  return view.with(view.permuted(order));
}

Dims in_three_dims(Dims values, int64_t missing) {
  while (values.size() < 3) values.insert(values.begin(), missing);
  return values;
}

/// The three arrays of a pass, dense and with their channels last.
class Pass {
 public:
  Pass(Context& context, Result result, const ConvolutionGeometry& geometry,
       const std::array<TensorView, 3>& arrays, DType operand_dtype, DType result_dtype)
      : context_(context),
        result_(result),
        geometry_(geometry),
        output_(staged(arrays, Result::Output, operand_dtype, result_dtype)),
        input_(staged(arrays, Result::Input, operand_dtype, result_dtype)),
        weight_(staged(arrays, Result::Weight, operand_dtype, result_dtype)) {}

  bool run_in_library() const {
    return context_.queue().convolve(
        {result_, geometry_, input_.dtype, input_.shape[0], input_.shape.back(),
         output_.shape.back(), address_of(input_), address_of(weight_), address_of(output_),
         context_.settings().tf32_convolutions},
        context_.services());
  }

  void run_unfolded() const {
    const int64_t groups = geometry_.groups;
    const int64_t samples = input_.shape[0];
    const int64_t positions = geometry_.output_size.product();
    const int64_t width = weight_.numel() / weight_.shape[0];
    const int64_t filters = weight_.shape[0] / groups;
    const TensorView weights = reshaped(weight_, {groups, filters, width});
    const int64_t step = std::clamp<int64_t>(
        kMostUnfoldedBytes / (positions * groups * width * itemsize(input_.dtype)), 1, samples);
    const auto by_group = [&](const TensorView& dense, int64_t count, int64_t columns) {
      const TensorView rows = reshaped(dense, {count * positions, groups, columns});
      return rows.with(rows.permuted({1, 0, 2}));
    };
    for (int64_t first = 0; first < samples; first += step) {
      Context part = context_.nested();
      const int64_t count = std::min(step, samples - first);
      const TensorView image = narrowed(input_, 0, first, count);
      const TensorView outputs = by_group(narrowed(output_, 0, first, count), count, filters);
      const TensorView unfolded =
          is_pointwise() ? image : part.scratch(count * positions * groups * width, image.dtype);
      const TensorView columns = by_group(unfolded, count, width);
      if (result_ == Result::Input) {
        multiply(part, columns, outputs, weights);
        if (!is_pointwise()) rearrange(kFold, image, unfolded, image.numel());
        continue;
      }
      if (!is_pointwise()) rearrange(kUnfold, image, unfolded, unfolded.numel());
      if (result_ == Result::Output) {
        multiply(part, outputs, columns, transposed(weights));
      } else {
        multiply(part, weights, transposed(outputs), columns, 1, first > 0);
      }
    }
  }

 private:
  TensorView staged(const std::array<TensorView, 3>& arrays, Result which, DType operand_dtype,
                    DType result_dtype) const {
    const TensorView view = channels_last(arrays[static_cast<size_t>(which)]);
    const bool is_aligned = address_of(view) % kAlignment == 0;
    if (which == result_) {
      return is_aligned ? context_.dense_output(view, result_dtype)
                        : context_.staged_output(view, result_dtype);
    }
    return is_aligned ? context_.dense(view, operand_dtype) : context_.staged(view, operand_dtype);
  }

  /// Whether unfolding would change nothing.
  bool is_pointwise() const {
    return geometry_.kernel_size.product() == 1 && geometry_.stride.product() == 1 &&
           geometry_.input_size == geometry_.output_size &&
           geometry_.padding == Dims::filled(geometry_.rank(), 0);
  }

  void rearrange(const Source& source, const TensorView& image, const TensorView& columns,
                 int64_t written) const {
    const int64_t channels = weight_.shape.back();
    Launch(context_, compute_dtype(image.dtype))
        .array("image", image)
        .array("columns", columns)
        .indices("input", in_three_dims(geometry_.input_size, 1))
        .indices("output", in_three_dims(geometry_.output_size, 1))
        .indices("taps", in_three_dims(geometry_.kernel_size, 1))
        .indices("stride", in_three_dims(geometry_.stride, 1))
        .indices("padding", in_three_dims(geometry_.padding, 0))
        .indices("dilation", in_three_dims(geometry_.dilation, 1))
        .index("groups", geometry_.groups)
        .index("channels", channels)
        .teams(source, written / channels, channels, true);
  }

  Context& context_;
  Result result_;
  const ConvolutionGeometry& geometry_;
  TensorView output_;
  TensorView input_;
  TensorView weight_;
};

/// `arrays` are in the order of Result.
void convolve(Context& outer, Result result, const ConvolutionGeometry& geometry,
              const std::array<TensorView, 3>& arrays) {
  const TensorView& written = arrays[static_cast<size_t>(result)];
  if (std::ranges::any_of(arrays, [](const TensorView& array) { return array.numel() == 0; })) {
    return outer.fill(written, 0);
  }
  if (outer.settings().library_convolutions && outer.queue().has_convolutions(outer.services())) {
    Context context = outer.nested();
    if (Pass(context, result, geometry, arrays, written.dtype, written.dtype).run_in_library()) {
      return context.finish();
    }
  }
  plugin::Settings settings = outer.settings();
  settings.tf32_products = settings.tf32_convolutions;
  Context context(outer.queue(), outer.services(), settings);
  const DType compute = compute_dtype(written.dtype);
  const DType operands = outer.queue().multiplies_halves() ? written.dtype : compute;
  // The gradients are summed over several steps.
  Pass(context, result, geometry, arrays, operands, result == Result::Output ? operands : compute)
      .run_unfolded();
  context.finish();
}

void convolution(Context& context, const ConvolutionAttributes& attributes, ViewSpan inputs,
                 ViewSpan outputs) {
  static const Program& sum = program_of(Expr::input(0) + Expr::input(1));
  convolve(context, Result::Output, attributes.geometry, {outputs[0], inputs[0], inputs[1]});
  if (!inputs[2].defined) return;
  const TensorView output = channels_last(outputs[0]);
  context.map(sum, compute_dtype(output.dtype), {output, inputs[2]}, output);
}

void data_gradient(Context& context, const ConvolutionDataGradientAttributes& attributes,
                   ViewSpan inputs, ViewSpan outputs) {
  convolve(context, Result::Input, attributes.geometry, {inputs[0], outputs[0], inputs[1]});
}

void weight_gradient(Context& context, const ConvolutionWeightGradientAttributes& attributes,
                     ViewSpan inputs, ViewSpan outputs) {
  const TensorView& grad = inputs[1];
  convolve(context, Result::Weight, attributes.geometry, {grad, inputs[0], outputs[0]});
  if (!attributes.with_bias) return;
  context.reduce(identity_program(), Reducer::Sum, compute_dtype(grad.dtype), grad.shape, {grad},
                 along_channels(outputs[1], grad.rank()));
}

const KernelRegistration<ConvolutionAttributes, convolution, Takes::Floats> kConvolution;
const KernelRegistration<ConvolutionDataGradientAttributes, data_gradient, Takes::Floats> kData;
const KernelRegistration<ConvolutionWeightGradientAttributes, weight_gradient, Takes::Floats>
    kWeight;

}  // namespace
}  // namespace plait::gpu
