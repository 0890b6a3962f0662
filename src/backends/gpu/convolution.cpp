// Convolutions go to the vendor's library where there is one. Otherwise the input is unfolded, a
// few samples at a time, into a matrix with a row for each output position.

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "backends/gpu/kernels.h"
#include "backends/gpu/work_log.h"
#include "core/copy.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

using Result = Convolution::Result;
/// In the order of Result.
using Arrays = std::array<TensorView, 3>;

constexpr int64_t kMostUnfoldedBytes = int64_t{64} << 20;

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

Dims in_three_dims(Dims values, int64_t missing) {
  while (values.size() < 3) values.insert(values.begin(), missing);
  return values;
}

/// Whether unfolding would change nothing.
bool is_pointwise(const ConvolutionGeometry& geometry) {
  return geometry.kernel_size.product() == 1 && geometry.stride.product() == 1 &&
         geometry.input_size == geometry.output_size &&
         geometry.padding == Dims::filled(geometry.rank(), 0);
}

/// The three arrays of a pass, dense, and with their channels last if `is_last`.
class Pass {
 public:
  Pass(Context& context, Result result, const ConvolutionGeometry& geometry, const Arrays& arrays,
       DType operand_dtype, DType result_dtype, bool is_last = true)
      : context_(context),
        is_last_(is_last),
        result_(result),
        geometry_(geometry),
        output_(staged(arrays, Result::Output, operand_dtype, result_dtype)),
        input_(staged(arrays, Result::Input, operand_dtype, result_dtype)),
        weight_(staged(arrays, Result::Weight, operand_dtype, result_dtype)) {}

  bool run_in_library() const {
    const int64_t channels = is_last_ ? input_.rank() - 1 : 1;
    const int64_t elements = output_.numel() + input_.numel() + weight_.numel();
    log_work("launch", elements * itemsize(input_.dtype), "library");
    return context_.queue().convolve(
        {result_, geometry_, input_.dtype, input_.shape[0], input_.shape[channels],
         output_.shape[channels], address_of(input_), address_of(weight_), address_of(output_),
         is_last_, context_.settings().tf32_convolutions},
        context_.services());
  }

  void run_unfolded() const {
    const int64_t groups = geometry_.groups;
    const int64_t samples = input_.shape[0];
    const int64_t positions = geometry_.output_size.product();
    const int64_t width = weight_.numel() / weight_.shape[0];
    const int64_t filters = weight_.shape[0] / groups;
    const TensorView weights = reshaped(weight_, {groups, filters, width});
    const int64_t fitting =
        kMostUnfoldedBytes / (positions * groups * width * itemsize(input_.dtype));
    const int64_t step =
        is_pointwise(geometry_) ? samples : std::clamp<int64_t>(fitting, 1, samples);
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
          is_pointwise(geometry_) ? image
                                  : part.scratch(count * positions * groups * width, image.dtype);
      const TensorView columns = by_group(unfolded, count, width);
      if (result_ == Result::Input) {
        multiply(part, columns, outputs, weights);
        if (!is_pointwise(geometry_)) rearrange(kFold, image, unfolded, image.numel());
        continue;
      }
      if (!is_pointwise(geometry_)) rearrange(kUnfold, image, unfolded, unfolded.numel());
      if (result_ == Result::Output) {
        multiply(part, outputs, columns, transposed(weights));
      } else {
        multiply(part, weights, transposed(outputs), columns, 1, first > 0);
      }
    }
  }

 private:
  TensorView staged(const Arrays& arrays, Result which, DType operand_dtype,
                    DType result_dtype) const {
    const TensorView& given = arrays[static_cast<size_t>(which)];
    const TensorView view = is_last_ ? channels_last(given) : given;
    return which == result_ ? context_.aligned_output(view, result_dtype)
                            : context_.aligned(view, operand_dtype);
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
  bool is_last_;
  Result result_;
  const ConvolutionGeometry& geometry_;
  TensorView output_;
  TensorView input_;
  TensorView weight_;
};

void convolve(Context& outer, Result result, const ConvolutionGeometry& geometry,
              const Arrays& arrays);

/// Scratch memory of an image's shape, channels-last.
TensorView image_scratch(Context& context, const Dims& shape, DType dtype) {
  const TensorView last =
      context.scratch(channels_last({nullptr, dtype, Layout::contiguous(shape)}).shape, dtype);
  Dims order{0, shape.rank() - 1};
  for (int64_t dim = 1; dim < shape.rank() - 1; ++dim) order.push_back(dim);
  return last.with(last.permuted(order));
}

/// Whether its output is what the same padding on both sides gives.
bool is_padded_evenly(const ConvolutionGeometry& geometry) {
  for (size_t d = 0; d < geometry.rank(); ++d) {
    const int64_t padded = geometry.input_size[d] + 2 * geometry.padding[d];
    if (geometry.padding[d] < 0 || padded < geometry.span(d) ||
        (padded - geometry.span(d)) / geometry.stride[d] + 1 != geometry.output_size[d]) {
      return false;
    }
  }
  return true;
}

/// The shape of the input with its padding, and without what no output reads.
Dims padded_shape(const ConvolutionGeometry& geometry, const TensorView& input) {
  Dims shape = input.shape;
  for (size_t d = 0; d < geometry.rank(); ++d) {
    shape[d + 2] += geometry.padding[d] + geometry.padding_after(d);
  }
  return shape;
}

/// By way of a copy of the input that has its padding.
void convolve_padded(Context& outer, Result result, ConvolutionGeometry geometry,
                     const Arrays& arrays) {
  Context context = outer.nested();
  const auto& [output, input, weight] = arrays;
  const TensorView padded = image_scratch(context, padded_shape(geometry, input), input.dtype);
  TensorView inside = padded;
  TensorView read = input;
  for (size_t d = 0; d < geometry.rank(); ++d) {
    const auto dim = static_cast<int64_t>(d) + 2;
    const int64_t before = std::exchange(geometry.padding[d], 0);
    const int64_t first = std::clamp<int64_t>(before, 0, padded.shape[dim]);
    const int64_t count = std::clamp(before + input.shape[dim], first, padded.shape[dim]) - first;
    inside = narrowed(inside, dim, first, count);
    read = narrowed(read, dim, count == 0 ? 0 : first - before, count);
    geometry.input_size[d] = padded.shape[dim];
  }
  if (result != Result::Input) {
    context.fill(padded, 0);
    context.copy(inside, read);
  }
  convolve(context, result, geometry, {output, padded, weight});
  if (result != Result::Input) return;
  if (read.shape != input.shape) context.fill(input, 0);
  context.copy(read, inside);
}

/// The dimension to cut, if there is one: the samples, or else the output's longest.
std::optional<int64_t> dim_to_cut(const TensorView& output) {
  if (output.shape[0] > 1) return 0;
  const auto* longest = std::max_element(output.shape.begin() + 2, output.shape.end());
  return *longest > 1 ? std::optional(longest - output.shape.begin()) : std::nullopt;
}

/// One half of the output at a time. Gradients that both halves reach are added up.
void convolve_halves(Context& outer, Result result, const ConvolutionGeometry& geometry,
                     const Arrays& arrays, int64_t dim) {
  static const Program& sum = program_of(Expr::input(0) + Expr::input(1));
  const auto which = static_cast<size_t>(result);
  const bool adds = result == Result::Weight || (result == Result::Input && dim > 0);
  if (adds) outer.fill(arrays[which], 0);
  const int64_t length = arrays[0].shape[dim];
  for (const auto& [first, end] : {std::pair(int64_t{0}, length / 2), {length / 2, length}}) {
    Context context = outer.nested();
    ConvolutionGeometry part = geometry;
    int64_t from = first;
    int64_t to = end;
    if (dim > 0) {
      const size_t d = dim - 2;
      const int64_t reach = first * part.stride[d] - part.padding[d];
      from = std::clamp<int64_t>(reach, 0, part.input_size[d]);
      to = std::clamp(reach + (end - first - 1) * part.stride[d] + part.span(d), from,
                      part.input_size[d]);
      part.padding[d] = from - reach;
      part.input_size[d] = to - from;
      part.output_size[d] = end - first;
    }
    Arrays parts = {narrowed(arrays[0], dim, first, end - first),
                    narrowed(arrays[1], dim, from, to - from), arrays[2]};
    const TensorView total = parts[which];
    if (adds) parts[which] = image_scratch(context, total.shape, total.dtype);
    convolve(context, result, part, parts);
    if (adds) context.map(sum, compute_dtype(total.dtype), {total, parts[which]}, total);
  }
}

/// cuDNN counts in ints.
int64_t most_elements() {
  static const int64_t kMost = [] {
    const char* text = std::getenv("PLAIT_CONVOLVED_ELEMENTS");
    return text == nullptr ? std::numeric_limits<int>::max() : std::strtoll(text, nullptr, 10);
  }();
  return kMost;
}

/// A pointwise layer is one product already, and the library is slow on few channels.
bool suits_library(Context& context, const ConvolutionGeometry& geometry,
                   const TensorView& weight) {
  const bool is_narrow =
      std::min(weight.shape[0], weight.shape[1]) * itemsize(weight.dtype) < kWidestLoad;
  return context.settings().library_convolutions &&
         !(is_pointwise(geometry) && geometry.groups == 1 && is_narrow) &&
         context.queue().has_convolutions(context.services());
}

void convolve(Context& outer, Result result, const ConvolutionGeometry& geometry,
              const Arrays& arrays) {
  const auto& [output, input, weight] = arrays;
  const TensorView& written = arrays[static_cast<size_t>(result)];
  if (std::ranges::any_of(arrays, [](const TensorView& array) { return array.numel() == 0; })) {
    return outer.fill(written, 0);
  }
  const std::optional<int64_t> cut = dim_to_cut(output);
  if (suits_library(outer, geometry, weight)) {
    const bool is_even = is_padded_evenly(geometry);
    const int64_t inputs = is_even ? input.numel() : padded_shape(geometry, input).product();
    if (cut && std::max(inputs, output.numel()) > most_elements()) {
      return convolve_halves(outer, result, geometry, arrays, *cut);
    }
    if (!is_even) return convolve_padded(outer, result, geometry, arrays);
    Context context = outer.nested();
    // cuDNN has no kernels for float64 with the channels last.
    const DType dtype = written.dtype;
    if (Pass(context, result, geometry, arrays, dtype, dtype, dtype != DType::Float64)
            .run_in_library()) {
      return context.finish();
    }
  }
  const DType compute = compute_dtype(written.dtype);
  const int64_t columns = weight.numel() / weight.shape[0] * geometry.groups;
  if (cut && !is_pointwise(geometry) &&
      geometry.output_size.product() * columns > std::min(most_elements(), kMostUnfoldedBytes)) {
    return convolve_halves(outer, result, geometry, arrays, *cut);
  }
  Job job = outer.job();
  job.settings.tf32_products = job.settings.tf32_convolutions;
  Context context(outer.queue(), outer.services(), job);
  const DType operands = outer.queue().multiplies_halves() ? written.dtype : compute;
  // The gradients are summed over several steps.
  const bool is_summed =
      result == Result::Weight || (result == Result::Input && !is_pointwise(geometry));
  Pass(context, result, geometry, arrays, operands, is_summed ? compute : operands).run_unfolded();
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
