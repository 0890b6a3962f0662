// The vendors' libraries do one thing here: forward transforms of complex lines. For each
// dimension, a kernel gathers such lines, and another puts the results in their places.

#include "ops/attributes/fourier.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/gpu/kernels.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

// `is_real` marks the frequencies that have no imaginary part in the spectrum of real values.
constexpr Source kGather{Shape::Each, R"(
    const Index k = i % length, line = i / length;
    const Index at = ((line / inner * size + k) * inner + line % inner) * parts;
    const bool is_there = k < size && line < count, is_real = k == 0 || k == length - k;
    const T weight = doubles && !is_real ? 2 : 1;
    const bool has_imaginary = is_there && parts == 2 && !(to_real && is_real);
    STORE(lines, 2 * i, is_there ? weight * LOAD(input, at) : (T)0);
    STORE(lines, 2 * i + 1, has_imaginary ? weight * sign * LOAD(input, at + 1) : (T)0);)"};

constexpr Source kPlace{Shape::Each, R"(
    const Index k = i / inner % size, line = i / inner / size * inner + i % inner;
    const Index at = 2 * (line * length + k);
    const bool is_real = k == 0 || k == length - k;
    const T weight = doubles && !is_real ? 2 * scale : scale;
    STORE(output, parts * i, weight * LOAD(lines, at));
    if (parts == 2) {
      STORE(output, 2 * i + 1, from_real && is_real ? (T)0 : weight * sign * LOAD(lines, at + 1));
    })"};

/// A plan is slow to make, and fits one count of lines. So similar counts are rounded up to one.
int64_t planned_count(int64_t count, int64_t length) {
  constexpr int64_t kFewestValues = 4096;
  const auto least = static_cast<uint64_t>(std::max(count, kFewestValues / length));
  const auto step = static_cast<int64_t>(std::max<uint64_t>(std::bit_floor(least) / 4, 1));
  return ceil_div(static_cast<int64_t>(least), step) * step;
}

/// Both views are dense, and end in a dimension of one part or two.
void run_pass(Context& outer, const FourierAttributes& fourier, int64_t i, double scale,
              const TensorView& input, const TensorView& output) {
  Context context = outer.nested();
  const int64_t dim = fourier.dims[i];
  const int64_t length = fourier.lengths[i];
  const Lines lines(Dims(input.shape.begin(), input.shape.end() - 1), dim);
  const int64_t count = planned_count(lines.count, length);
  const TensorView gathered = context.scratch({count, length, 2}, input.dtype);
  const bool from_real = input.shape.back() == 1;
  const bool to_real = output.shape.back() == 1;
  const auto launch = [&](const char* name, const TensorView& view) {
    Launch common(context, input.dtype);
    // The inverse transform is the forward one between two conjugations.
    common.array(name, view)
        .array("lines", gathered)
        .index("length", length)
        .index("inner", lines.inner)
        .index("size", view.shape[dim])
        .index("parts", view.shape.back())
        .number("sign", fourier.inverse ? -1 : 1);
    return common;
  };
  launch("input", input)
      .index("count", lines.count)
      .index("to_real", to_real ? 1 : 0)
      .index("doubles", to_real && !fourier.is_adjoint ? 1 : 0)
      .each(kGather, count * length);
  if (length > 1) {
    context.queue().transform({input.dtype, length, count}, address_of(gathered),
                              context.services());
  }
  launch("output", output)
      .index("from_real", from_real ? 1 : 0)
      .index("doubles", from_real && fourier.is_adjoint ? 1 : 0)
      .number("scale", scale)
      .each(kPlace, lines.count * output.shape[dim]);
}

TensorView with_parts(const TensorView& dense, bool holds_pairs) {
  Dims shape = dense.shape;
  if (!holds_pairs) shape.push_back(1);
  return reshaped(dense, shape);
}

void fourier(Context& context, const FourierAttributes& attributes, ViewSpan inputs,
             ViewSpan outputs) {
  if (inputs[0].numel() == 0) return context.fill(outputs[0], 0);
  TensorView source = with_parts(context.dense(inputs[0]), attributes.takes_pairs());
  const TensorView output = with_parts(context.dense_output(outputs[0]), attributes.gives_pairs());
  const int64_t passes = attributes.dims.rank();
  for (int64_t pass = 0; pass < passes; ++pass) {
    const int64_t i = attributes.index_of_pass(pass);
    Dims shape = source.shape;
    shape[attributes.dims[i]] = attributes.sizes[i];
    shape.back() = 2;
    TensorView target = pass == passes - 1 ? output : context.scratch(shape, output.dtype);
    run_pass(context, attributes, i, pass == 0 ? attributes.scale() : 1, source, target);
    source = std::move(target);
  }
}

const KernelRegistration<FourierAttributes, fourier, Takes::Floats> kFourier;

}  // namespace
}  // namespace plait::gpu
