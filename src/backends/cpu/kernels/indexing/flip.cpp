// A copy in the result's physical order, which reads the input with negative strides.

#include "ops/attributes/flip.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/programs/pairs.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

struct Loop {
  int64_t size;
  int64_t input_stride;
  int64_t output_stride;
};

template <typename T>
void copy_line(Loop line, const T* __restrict input, T* __restrict output) {
  if (line.output_stride == 1 && line.input_stride == 1) {
    std::copy_n(input, line.size, output);
  } else if (line.output_stride == 1 && line.input_stride == -1) {
    int64_t i = 0;
    // The baseline instruction set cannot reverse a vector of bytes, so these go by eights.
    for (; sizeof(T) == 1 && i + 8 <= line.size; i += 8) {
      uint64_t word = 0;
      std::memcpy(&word, input - i - 7, sizeof(word));
      word = __builtin_bswap64(word);
      std::memcpy(output + i, &word, sizeof(word));
    }
    for (; i < line.size; ++i) output[i] = input[-i];
  } else {
    for (int64_t i = 0; i < line.size; ++i) {
      output[i * line.output_stride] = input[i * line.input_stride];
    }
  }
}

template <typename T>
void copy_nest(Loop outer, std::span<const Loop> inner, const T* input, T* output) {
  if (inner.empty()) return copy_line(outer, input, output);
  for (int64_t i = 0; i < outer.size; ++i) {
    const T* from = input + i * outer.input_stride;
    T* to = output + i * outer.output_stride;
    inner.size() == 1 ? copy_line(inner[0], from, to)
                      : copy_nest(inner[0], inner.subspan(1), from, to);
  }
}

void flip(const FlipAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const TensorView& output = outputs[0];
  if (const std::optional<TensorView> to = with_joined_pairs(output)) {
    const std::optional<TensorView> from = with_joined_pairs(inputs[0]);
    if (from && !attributes.dims.contains(to->rank()))
      return flip(attributes, {&*from, 1}, {&*to, 1});
  }
  SmallVector<Loop, 6> loops;
  int64_t start = 0;
  for (const int64_t dim : stride_order(output.strides)) {
    Loop loop{output.shape[dim], inputs[0].strides[dim], output.strides[dim]};
    if (loop.size == 1) continue;
    if (attributes.dims.contains(dim)) {
      start += (loop.size - 1) * loop.input_stride;
      loop.input_stride = -loop.input_stride;
    }
    if (!loops.empty() && loops.back().input_stride == loop.size * loop.input_stride &&
        loops.back().output_stride == loop.size * loop.output_stride) {
      loop.size *= loops.back().size;
      loops.pop_back();
    }
    loops.push_back(loop);
  }
  if (loops.empty()) loops.push_back({1, 0, 0});
  const Loop outer = loops[0];
  dispatch_itemsize(output.dtype, [&]<typename T>() {
    parallel_for(outer.size, grain_for(output.numel() / outer.size),
                 [&](int64_t begin, int64_t end) {
                   copy_nest<T>({end - begin, outer.input_stride, outer.output_stride},
                                {loops.begin() + 1, loops.end()},
                                inputs[0].data<T>() + start + begin * outer.input_stride,
                                output.data<T>() + begin * outer.output_stride);
                 });
  });
}

const KernelRegistration<FlipAttributes, flip> kFlip;

}  // namespace
}  // namespace plait::cpu
