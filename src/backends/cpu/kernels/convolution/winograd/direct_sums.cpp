#include "backends/cpu/kernels/convolution/winograd/direct_sums.h"

#include <algorithm>

#include "backends/cpu/kernels/products/gemm_tiles.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu::winograd {

template <typename T>
void DirectSums::write_batch(std::span<const int64_t> pixels) const {
  const auto& [source, result, taps, is_mirrored, top, left, bias] = operands_;
  const int64_t channels = source.shape[1];
  const int64_t height = source.shape[2];
  const int64_t width = source.shape[3];
  const int64_t filters = result.shape[1];
  const int64_t count = std::ssize(pixels);
  const Scratch patches(count * 9 * channels * itemsize(DType::Float32));
  const Scratch sums(count * filters * itemsize(DType::Float32));
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = pixels[i] / result.shape[3];
    const int64_t sample = row / result.shape[2];
    for (int64_t tap = 0; tap < 9; ++tap) {
      const int64_t y = row % result.shape[2] - top + tap / 3;
      const int64_t x = pixels[i] % result.shape[3] - left + tap % 3;
      float* to = patches.data<float>() + (9 * i + (is_mirrored ? 8 - tap : tap)) * channels;
      if (y < 0 || x < 0 || y >= height || x >= width) {
        std::fill_n(to, channels, 0.0F);
      } else {
        std::copy_n(source.data<T>() + ((sample * height + y) * width + x) * channels, channels,
                    to);
      }
    }
  }
  gemm_in_tiles({.m = count,
                 .n = filters,
                 .k = 9 * channels,
                 .a = {patches.data(), 9 * channels},
                 .b = {dense_taps_.data(), filters},
                 .c = sums.data(),
                 .c_stride = filters,
                 .bias = bias});
  for (int64_t i = 0; i < count; ++i) {
    const float* from = sums.data<float>() + i * filters;
    std::transform(from, from + filters, result.data<T>() + pixels[i] * filters,
                   [](float sum) { return T(sum); });
  }
}

void DirectSums::write(std::span<const int64_t> pixels) const {
  if (pixels.empty()) return;
  std::call_once(taps_are_copied_, [&] {
    const TensorView& taps = operands_.taps;
    dense_taps_ = Scratch(taps.numel() * itemsize(DType::Float32));
    copy({dense_taps_.data(), DType::Float32, Layout::contiguous(taps.shape)}, taps);
  });
  constexpr int64_t kBatch = 96;
  const int64_t count = std::ssize(pixels);
  parallel_for(ceil_div(count, kBatch), 1, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kBatch; first < end * kBatch; first += kBatch) {
      const auto batch = pixels.subspan(first, std::min(kBatch, count - first));
      operands_.source.dtype == DType::BFloat16 ? write_batch<BFloat16>(batch)
                                                : write_batch<float>(batch);
    }
  });
}

}  // namespace plait::cpu::winograd
