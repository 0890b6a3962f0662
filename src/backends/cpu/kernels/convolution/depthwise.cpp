// Depthwise convolution in float32, for the shapes at which oneDNN falls back on matrix products of
// one column. In every pass, each tap of the kernel connects a run of an input row with a run of an
// output row, and two of the three tensors are multiplied into the third.

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/convolution/volume.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/convolution/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/for_each_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE void add_products(float* sums, const float* a, const float* b, int64_t count) {
  for_each_vector<float>(count, [&](auto d, int64_t i) HWY_ATTR {
    const auto sum = hn::MulAdd(hn::LoadU(d, a + i), hn::LoadU(d, b + i), hn::LoadU(d, sums + i));
    hn::StoreU(sum, d, sums + i);
  });
}

class Depthwise {
 public:
  explicit Depthwise(const ConvolutionProblem& problem)
      : problem_(problem),
        channels_(problem.input.shape[1]),
        taps_(problem.geometry.kernel_size.product()),
        axes_(axes_of(problem.geometry)) {
    // At stride 1 neighbouring positions adjoin, so that even few channels fill vectors.
    constexpr int64_t kLeastRun = 128;
    constexpr int64_t kWidestVector = 16;
    if (axes_[2].stride == 1 && channels_ < kLeastRun) {
      const int64_t whole_vectors = std::lcm(channels_, kWidestVector);
      repeats_ =
          std::min(ceil_div(kLeastRun, whole_vectors) * whole_vectors / channels_, axes_[2].output);
    }
    run_ = repeats_ * channels_;
  }

  /// The forward pass or the data gradient. Each row of the result belongs to one thread.
  template <ConvolutionPass kPass>
  void write_image() const {
    const TensorView& result = kPass == ConvolutionPass::Forward ? problem_.output : problem_.input;
    std::vector<float> weights(taps_ * run_);
    const float* given = problem_.weight.data<float>();
    for (int64_t tap = 0; tap < taps_; ++tap) {
      for (int64_t i = 0; i < run_; ++i)
        weights[tap * run_ + i] = given[i % channels_ * taps_ + tap];
    }
    const int64_t row_size = result.shape.back() * channels_;
    std::vector<float> blank(row_size);
    for (int64_t i = 0; problem_.bias.defined && i < row_size; i += channels_) {
      std::copy_n(problem_.bias.data<float>(), channels_, &blank[i]);
    }
    parallel_for(result.numel() / row_size, grain_for(row_size * taps_ / 4),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t row = begin; row < end; ++row) {
                     std::ranges::copy(blank, result.data<float>() + row * row_size);
                     connect_row<kPass>(row, weights.data());
                   }
                 });
  }

  /// Sums shares of the rows apart, and then the shares. Only the shapes decide on the shares.
  void write_weight() const {
    constexpr int64_t kMostShares = 32;
    const int64_t row_size = axes_[2].output * channels_;
    const int64_t rows = problem_.output.numel() / row_size;
    const int64_t shares =
        std::clamp<int64_t>(rows * axes_[2].output / repeats_ / 64, 1, std::min(rows, kMostShares));
    // The bias's sums follow the taps'.
    const int64_t share_size = (taps_ + 1) * run_;
    std::vector<float> sums(shares * share_size);
    const std::vector<float> ones(run_, 1);
    parallel_for(shares, 1, [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t share = begin; share < end; ++share) {
        float* sum = &sums[share * share_size];
        for (int64_t row = share * rows / shares; row < (share + 1) * rows / shares; ++row) {
          connect_row<ConvolutionPass::WeightGradient>(row, sum);
          const float* grad = problem_.output.data<float>() + row * row_size;
          for (int64_t i = 0; problem_.bias.defined && i < row_size; i += run_) {
            add_products(sum + taps_ * run_, grad + i, ones.data(), std::min(run_, row_size - i));
          }
        }
      }
    });
    std::vector<double> totals((taps_ + 1) * channels_);
    for (int64_t line = 0; line < shares * (taps_ + 1) * repeats_; ++line) {
      double* total = &totals[line / repeats_ % (taps_ + 1) * channels_];
      for (int64_t c = 0; c < channels_; ++c) total[c] += sums[line * channels_ + c];
    }
    copy(problem_.weight.with({{channels_, taps_}, {taps_, 1}, problem_.weight.offset}),
         {totals.data(), DType::Float64, {{channels_, taps_}, {1, channels_}}});
    if (problem_.bias.defined) {
      copy(problem_.bias,
           {&totals[taps_ * channels_], DType::Float64, Layout::contiguous(channels_)});
    }
  }

 private:
  /// `row` is one of the input for the data gradient, and otherwise one of the output. `weights`
  /// has a run for each tap.
  template <ConvolutionPass kPass>
  HWY_NOINLINE void connect_row(int64_t row, float* weights) const {
    constexpr bool kIsInput = kPass == ConvolutionPass::DataGradient;
    constexpr auto kOwn = kIsInput ? &Axis::input : &Axis::output;
    constexpr auto kOther = kIsInput ? &Axis::output : &Axis::input;
    constexpr auto kPartner = kIsInput ? &Axis::output_of : &Axis::input_of;
    const auto& [depth, height, width] = axes_;
    const int64_t plane = row / (height.*kOwn);
    for (int64_t i = 0; i < depth.kernel; ++i) {
      const int64_t z = (depth.*kPartner)(plane % (depth.*kOwn), i);
      for (int64_t j = 0; z >= 0 && j < height.kernel; ++j) {
        const int64_t y = (height.*kPartner)(row % (height.*kOwn), j);
        if (y < 0) continue;
        const int64_t other = (plane / (depth.*kOwn) * (depth.*kOther) + z) * (height.*kOther) + y;
        connect_rows<kPass>(
            problem_.input.data<float>() + (kIsInput ? row : other) * width.input * channels_,
            weights + (i * height.kernel + j) * width.kernel * run_,
            problem_.output.data<float>() + (kIsInput ? other : row) * width.output * channels_);
      }
    }
  }

  template <ConvolutionPass kPass>
  HWY_INLINE void connect_rows(float* input_row, float* weights, float* output_row) const {
    // Long rows go in stretches, which stay in cache for all taps.
    constexpr int64_t kStretchElements = 2048;
    const Axis width = axes_[2];
    const int64_t channels = channels_;
    const int64_t repeats = repeats_;
    const int64_t stretch = ceil_div(kStretchElements, run_) * repeats;
    for (int64_t start = 0; start < width.output; start += stretch) {
      for (int64_t tap = 0; tap < width.kernel; ++tap) {
        float* weight = weights + tap * run_;
        const int64_t shift = width.shift(tap);
        const int64_t end =
            std::min({ceil_div(width.input - shift, width.stride), width.output, start + stretch});
        for (int64_t x = std::max(ceil_div(-shift, width.stride), start); x < end; x += repeats) {
          float* input = input_row + (x * width.stride + shift) * channels;
          float* output = output_row + x * channels;
          const int64_t count = std::min(repeats, end - x) * channels;
          if constexpr (kPass == ConvolutionPass::Forward) {
            add_products(output, input, weight, count);
          } else if constexpr (kPass == ConvolutionPass::DataGradient) {
            add_products(input, output, weight, count);
          } else {
            add_products(weight, input, output, count);
          }
        }
      }
    }
  }

  const ConvolutionProblem& problem_;
  int64_t channels_;
  int64_t taps_;
  /// Depth, height and width.
  std::array<Axis, 3> axes_;
  /// The positions in a run, and its elements.
  int64_t repeats_ = 1;
  int64_t run_ = 0;
};

void solve_depthwise(const ConvolutionProblem& problem) {
  const Depthwise depthwise(problem);
  switch (problem.pass) {
    case ConvolutionPass::Forward:
      return depthwise.write_image<ConvolutionPass::Forward>();
    case ConvolutionPass::DataGradient:
      return depthwise.write_image<ConvolutionPass::DataGradient>();
    case ConvolutionPass::WeightGradient:
      return depthwise.write_weight();
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(solve_depthwise);

void convolve_depthwise(const ConvolutionProblem& problem) {
  HWY_DYNAMIC_DISPATCH(solve_depthwise)(problem);
}

}  // namespace plait::cpu
#endif
