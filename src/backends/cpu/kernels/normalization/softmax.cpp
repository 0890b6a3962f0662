#include "ops/attributes/softmax.h"

#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/normalization/softmax_loops.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

/// An exponential costs about this many simple operations.
constexpr int64_t kWorkPerElement = 4;

/// A dense (outer, length, inner) array. A line is the `length` values of one softmax.
struct Lines {
  int64_t count = 0;
  int64_t length = 0;
  int64_t inner = 0;
};

/// Calls `body(array offset, first line, count)` for those of lines [first, last) that adjoin.
template <typename Body>
void for_each_stretch(Lines lines, int64_t first, int64_t last, const Body& body) {
  for (int64_t line = first; line < last;) {
    const int64_t position = line % lines.inner;
    const int64_t count = std::min(last - line, lines.inner - position);
    body((line - position) * lines.length + position, line, count);
    line += count;
  }
}

/// Calls `move(array offset, tile offset)` for the values of lines [first, last), which are the
/// columns of a tile that is `width` wide.
template <typename Move>
void pair_with_tile(Lines lines, int64_t first, int64_t last, int64_t width, const Move& move) {
  // A length that the compiler knows lets it shuffle vectors.
  const auto interleave = [&]<int64_t kLength>() {
#pragma GCC ivdep
    for (int64_t line = first; line < last; ++line) {
      for (int64_t i = 0; i < kLength; ++i) move(line * kLength + i, i * width + line - first);
    }
  };
  if (lines.inner == 1) {
    if (lines.length == 2) return interleave.template operator()<2>();
    if (lines.length == 3) return interleave.template operator()<3>();
    if (lines.length == 4) return interleave.template operator()<4>();
    for (int64_t i = 0; i < lines.length; ++i) {
      for (int64_t line = first; line < last; ++line) {
        move(line * lines.length + i, i * width + line - first);
      }
    }
    return;
  }
  for_each_stretch(lines, first, last, [&](int64_t start, int64_t line, int64_t adjacent) {
    for (int64_t i = 0; i < lines.length; ++i) {
      for (int64_t j = 0; j < adjacent; ++j) {
        move(start + i * lines.inner + j, i * width + line - first + j);
      }
    }
  });
}

/// For lines that are short or strided. They become the columns of tiles that fit the cache, so
/// that every lane of a vector has work.
template <typename T>
void run_in_tiles(bool logarithm, Lines lines, const T* values, const T* grad, T* result) {
  constexpr int64_t kTileElements = 2048;
  constexpr int64_t kMinWidth = 4 * kSoftmaxLanes;
  const int64_t wanted = std::min(lines.count, std::max(kMinWidth, kTileElements / lines.length));
  // An odd number of vectors, since the rows of a column would otherwise share few cache sets.
  const int64_t width = (ceil_div(wanted, kSoftmaxLanes) | 1) * kSoftmaxLanes;
  const int64_t size = lines.length * width;
  const int64_t tiles = ceil_div(lines.count, width);
  parallel_for(tiles, grain_for(kWorkPerElement * size), [&](int64_t begin, int64_t end) {
    const Scratch scratch(3 * size * itemsize(dtype_of<T>()));
    T* tile_result = scratch.data<T>();
    T* tile_values = tile_result + size;
    T* tile_grad = grad == nullptr ? nullptr : tile_values + size;
    for (int64_t first = begin * width; first < end * width; first += width) {
      const int64_t last = std::min(lines.count, first + width);
      const auto load = [&](const T* array, T* tile) {
        if (last - first < width) std::fill_n(tile, size, T{0});
        pair_with_tile(lines, first, last, width,
                       [=](int64_t i, int64_t j) { tile[j] = array[i]; });
      };
      load(values, tile_values);
      if (grad != nullptr) load(grad, tile_grad);
      run_softmax({.dtype = dtype_of<T>(),
                   .logarithm = logarithm,
                   .rows = lines.length,
                   .columns = width,
                   .stride = width,
                   .values = tile_values,
                   .grad = tile_grad,
                   .result = tile_result});
      pair_with_tile(lines, first, last, width,
                     [=](int64_t i, int64_t j) { result[i] = tile_result[j]; });
    }
  });
}

/// For a few planes of whole vectors, as in segmentation. The cache can follow each of them.
bool are_few_planes(Lines lines) {
  constexpr int64_t kMostPlanes = 4;
  return lines.length <= kMostPlanes && lines.inner % kSoftmaxLanes == 0;
}

template <typename T>
void run_in_planes(bool logarithm, Lines lines, const T* values, const T* grad, T* result) {
  const int64_t grain = grain_for(kWorkPerElement * lines.length * kSoftmaxLanes);
  parallel_for(lines.count / kSoftmaxLanes, grain, [&](int64_t begin, int64_t end) {
    for_each_stretch(lines, begin * kSoftmaxLanes, end * kSoftmaxLanes,
                     [&](int64_t offset, int64_t /*line*/, int64_t count) {
                       run_softmax({.dtype = dtype_of<T>(),
                                    .logarithm = logarithm,
                                    .rows = lines.length,
                                    .columns = count,
                                    .stride = lines.inner,
                                    .values = values + offset,
                                    .grad = grad == nullptr ? nullptr : grad + offset,
                                    .result = result + offset});
                     });
  });
}

template <typename T>
void run_in_rows(bool logarithm, Lines lines, const T* values, const T* grad, T* result) {
  const int64_t grain = grain_for(kWorkPerElement * lines.length);
  parallel_for(lines.count, grain, [&](int64_t begin, int64_t end) {
    const int64_t offset = begin * lines.length;
    run_softmax({.dtype = dtype_of<T>(),
                 .logarithm = logarithm,
                 .along_rows = true,
                 .rows = end - begin,
                 .columns = lines.length,
                 .values = values + offset,
                 .grad = grad == nullptr ? nullptr : grad + offset,
                 .result = result + offset});
  });
}

/// Works in the order in which `values` lies in memory. `grad` is undefined in a forward pass.
void run_staged(const SoftmaxAttributes& attributes, const TensorView& values,
                const TensorView& grad, const TensorView& result) {
  Dims order = stride_order(values.strides);
  auto* place = std::ranges::find(order, attributes.dim);
  Lines lines{.length = values.shape[attributes.dim], .inner = 1};
  lines.count = values.numel() / lines.length;
  for (const int64_t* dim = place + 1; dim != order.end(); ++dim) lines.inner *= values.shape[*dim];
  const bool in_rows = lines.length >= kSoftmaxLanes && lines.inner < kSoftmaxLanes;
  if (in_rows) std::rotate(place, place + 1, order.end());

  const auto ordered = [&](const TensorView& tensor) {
    return tensor.defined ? tensor.with(tensor.permuted(order)) : tensor;
  };
  const DType dtype = compute_dtype(values.dtype);
  const StagedInput staged_values(ordered(values), dtype);
  const StagedInput staged_grad(ordered(grad), dtype);
  const StagedOutput staged_result(ordered(result), dtype);
  dispatch_float(dtype, [&]<typename T>() {
    const auto loop = in_rows                 ? run_in_rows<T>
                      : are_few_planes(lines) ? run_in_planes<T>
                                              : run_in_tiles<T>;
    loop(attributes.logarithm, lines, staged_values.data<T>(), staged_grad.data<T>(),
         staged_result.data<T>());
  });
  staged_result.commit();
}

/// Half types go in slabs, so that their float32 copies stay small.
void run(const SoftmaxAttributes& attributes, const TensorView& values, const TensorView& grad,
         const TensorView& result) {
  constexpr int64_t kSlabElements = int64_t{1} << 18;
  constexpr int64_t kFewestLines = 64;
  const int64_t most = std::max(kSlabElements, kFewestLines * values.shape[attributes.dim]);
  if (!is_half(values.dtype) || values.numel() <= most) {
    return run_staged(attributes, values, grad, result);
  }
  const Dims order = stride_order(values.strides);
  const int64_t outermost = *std::ranges::find_if(
      order, [&](int64_t dim) { return dim != attributes.dim && values.shape[dim] > 1; });
  const int64_t size = values.shape[outermost];
  const int64_t step = std::max<int64_t>(1, most / (values.numel() / size));
  for (int64_t first = 0; first < size; first += step) {
    const auto slab = [&](const TensorView& view) {
      const int64_t length = std::min(step, size - first);
      return view.defined ? view.with(view.narrowed(outermost, first, length)) : view;
    };
    run(attributes, slab(values), slab(grad), slab(result));
  }
}

void softmax(const SoftmaxAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  run(attributes, inputs[0], {}, outputs[0]);
}

void softmax_backward(const SoftmaxBackwardAttributes& attributes, ViewSpan inputs,
                      ViewSpan outputs) {
  run(attributes.forward, inputs[1], inputs[0], outputs[0]);
}

const KernelRegistration<SoftmaxAttributes, softmax> kSoftmax;
const KernelRegistration<SoftmaxBackwardAttributes, softmax_backward> kSoftmaxBackward;

}  // namespace
}  // namespace plait::cpu
