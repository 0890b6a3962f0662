#pragma once

#include <string_view>

#include "backends/gpu/context.h"
#include "backends/gpu/launch.h"
#include "core/dispatch.h"
#include "core/random_stream.h"

namespace plait::gpu {

using Kernel = void (*)(Context& context, const void* attributes, ViewSpan inputs,
                        ViewSpan outputs);

/// The dtypes of the first output for which there is a kernel.
enum class Takes : uint8_t { Any, Floats };

void register_kernel(std::string_view name, Kernel kernel, Takes takes);

/// Makes `kernel` the GPU kernel of the op with these attributes. It takes
/// `(Context&, const Attributes&, ViewSpan inputs, ViewSpan outputs)`.
template <typename Attributes, auto kernel, Takes takes = Takes::Any>
struct KernelRegistration {
  KernelRegistration() {
    register_kernel(
        Attributes::kName,
        [](Context& context, const void* attributes, ViewSpan inputs, ViewSpan outputs) {
          kernel(context, *static_cast<const Attributes*>(attributes), inputs, outputs);
        },
        takes);
  }
};

// What kernels use of each other.

void run_loop(Context& context, const plugin::Loop& loop);
/// None of them writes what another uses.
void run_loops(Context& context, std::span<const plugin::Loop> loops);

/// The mean and the biased variance of (N, C, ...) for each group of neighbouring channels. They
/// have the shape (N, groups), or else (groups) and cover all samples.
void find_moments(Context& outer, const TensorView& x, const TensorView& means,
                  const TensorView& variances);

/// `result = scale * a b`, or that added to it or else to `bias`, which is one row. The batch
/// dimensions of `a` and `b` broadcast.
void multiply(Context& outer, const TensorView& result, const TensorView& a, const TensorView& b,
              double scale = 1, bool accumulates = false, const TensorView& bias = {});

/// Dense int64 arrays of one shape.
struct Keyed {
  TensorView keys;
  TensorView payloads;
};

/// Sorts each row by its keys. Equal ones keep their order. `rows` is overwritten.
Keyed sort_rows(Context& context, Keyed rows);

/// A dense array as lines along one dimension, which lie side by side.
struct Lines {
  Lines(const Dims& shape, int64_t dim);

  int64_t count;
  int64_t length;
  /// The distance between a line's elements.
  int64_t inner;
};

/// The source of `draw32` and `draw64`, which take SEED and COUNTER.
extern const std::string_view kPhilox;
/// Adds the arguments behind those two.
Launch& with_stream(Launch& launch, const Context& context, const RandomStream& stream);

/// (N, ..., C) of (N, C, ...).
inline TensorView channels_last(const TensorView& view) {
  Dims order{0};
  for (int64_t dim = 2; dim < view.rank(); ++dim) order.push_back(dim);
  order.push_back(1);
  return view.with(view.permuted(order));
}

inline TensorView transposed(const TensorView& matrices) {
  TensorView result = matrices;
  std::swap(*(result.shape.end() - 1), *(result.shape.end() - 2));
  std::swap(*(result.strides.end() - 1), *(result.strides.end() - 2));
  return result;
}

inline TensorView narrowed(const TensorView& view, int64_t dim, int64_t start, int64_t length) {
  return view.with(view.narrowed(dim, start, length));
}

/// A vector, which may be left out, made to broadcast along the channels of (N, C, ...).
inline TensorView along_channels(TensorView values, int64_t rank) {
  if (!values.defined) return values;
  Layout layout{Dims::filled(rank, 1), Dims::filled(rank, 0), values.offset};
  layout.shape[1] = values.shape[0];
  layout.strides[1] = values.strides[0];
  return values.with(layout);
}

/// `dense` is contiguous.
inline TensorView reshaped(const TensorView& dense, const Dims& shape) {
  return dense.with({shape, Layout::contiguous(shape).strides, dense.offset});
}

}  // namespace plait::gpu
