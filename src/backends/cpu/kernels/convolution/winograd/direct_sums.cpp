#include "backends/cpu/kernels/convolution/winograd/direct_sums.h"

#include <algorithm>

#include "backends/cpu/kernels/products/gemm_tiles.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu::winograd {

template <typename T>
void DirectSums::write_batch(std::span<const int64_t> pixels) const {
  const auto& [source, result, taps, is_mirrored, kernel, padding, bias] = operands_;
  const int64_t channels = source.channels;
  const int64_t filters = result.channels;
  const int64_t count = std::ssize(pixels);
  const int64_t patch_size = taps.shape[0] * channels;
  const Scratch patches(count * patch_size * itemsize(DType::Float32));
  const Scratch sums(count * filters * itemsize(DType::Float32));
  for (int64_t i = 0; i < count; ++i) {
    const Place corner = result.place(pixels[i]).moved({-padding[0], -padding[1], -padding[2]});
    float* to = patches.data<float>() + i * patch_size + (is_mirrored ? patch_size - channels : 0);
    for (int64_t z = 0; z < kernel[0]; ++z) {
      for (int64_t y = 0; y < kernel[1]; ++y) {
        for (int64_t x = 0; x < kernel[2]; ++x, to += is_mirrored ? -channels : channels) {
          const T* from = source.find<T>(corner.moved({z, y, x}));
          from == nullptr ? std::fill_n(to, channels, 0.0F) : std::copy_n(from, channels, to);
        }
      }
    }
  }
  gemm_in_tiles({.m = count,
                 .n = filters,
                 .k = patch_size,
                 .a = {patches.data(), patch_size},
                 .b = {dense_taps_.data(), filters},
                 .c = sums.data(),
                 .c_stride = filters,
                 .bias = bias});
  for (int64_t i = 0; i < count; ++i) {
    const float* from = sums.data<float>() + i * filters;
    std::transform(from, from + filters, result.view.data<T>() + pixels[i] * filters,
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
      operands_.source.view.dtype == DType::BFloat16 ? write_batch<BFloat16>(batch)
                                                     : write_batch<float>(batch);
    }
  });
}

}  // namespace plait::cpu::winograd
