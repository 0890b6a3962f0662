// The float32 forward pass and data gradient of layers with a small weight and long rows. These
// wait for memory about as long as they compute. Unlike oneDNN's, this kernel does both at once,
// and runs the epilogue while the result is in cache. A tile of pixels by filters is summed in
// registers.

#include <algorithm>
#include <cstdint>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/convolution/sweep.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/convolution/direct.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr int64_t kLanes = hn::MaxLanes(D());
// A tile's sums take three quarters of the registers.
constexpr int64_t kTilePixels = kLanes == 16 ? 8 : 6;
constexpr int64_t kTileVectors = kLanes == 16 ? 3 : 2;

/// The result's channels are its "filters", also in the data gradient.
class Direct {
 public:
  explicit Direct(const ConvolutionProblem& problem)
      : problem_(problem),
        sweep_(problem),
        channels_(sweep_.source().channels),
        filters_(sweep_.result().channels),
        taps_(problem.geometry.kernel_size.product()),
        vectors_(ceil_div(filters_, kLanes)),
        panels_(ceil_div(vectors_, kTileVectors)),
        lines_(taps_ * channels_ + 1) {}

  /// Whether tiles are mostly filled.
  bool is_efficient() const {
    // oneDNN is faster on windows with the few channels of a first layer, or one vector of filters.
    constexpr int64_t kFewestChannels = 8;
    return filters_ >= kLanes && (taps_ == 1 || (channels_ >= kFewestChannels && vectors_ > 1)) &&
           sweep_.result().width >= 2 * kTilePixels * std::max<int64_t>(sweep_.runs_in_row(), 2);
  }

  void run() const {
    const Scratch weights(vectors_ * lines_ * kLanes * itemsize(DType::Float32));
    parallel_for(panels_, grain_for(kTileVectors * kLanes * lines_),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t panel = begin; panel < end; ++panel) {
                     pack(panel, weights.data<float>());
                   }
                 });
    sweep_.write(kTilePixels * filters_ / panels_, [&](Piece& piece) {
      sweep_.for_each_run(piece, [&](const Run& run) { write_run(run, weights.data<float>()); });
    });
  }

 private:
  int64_t first_vector(int64_t panel) const { return vectors_ * panel / panels_; }
  /// The last vector overlaps the one before it, so that none is partial.
  int64_t first_filter(int64_t vector) const {
    return std::min(vector * kLanes, filters_ - kLanes);
  }

  void pack(int64_t panel, float* weights) const {
    const TensorView weight = problem_.taps_of(problem_.weight);
    const int64_t channel_stride = weight.strides[1];
    const int64_t filter_stride = weight.strides[2];
    const int64_t first = first_vector(panel);
    const int64_t width = (first_vector(panel + 1) - first) * kLanes;
    for (int64_t i = 0; i < width; i += kLanes) {
      const int64_t filter = first_filter(first + i / kLanes);
      float* to = weights + first * lines_ * kLanes + i;
      problem_.bias.defined ? std::copy_n(problem_.bias.data<float>() + filter, kLanes, to)
                            : std::fill_n(to, kLanes, 0.0F);
      for (int64_t tap = 0; tap < taps_; ++tap) {
        const float* from = weight.data<float>() + filter * filter_stride + tap * weight.strides[0];
        for (int64_t c = 0; c < channels_; ++c, from += channel_stride) {
          to += width;
          for (int64_t lane = 0; lane < kLanes; ++lane) to[lane] = from[lane * filter_stride];
        }
      }
    }
  }

  void write_run(const Run& run, const float* weights) const {
    constexpr int64_t kFew = kTilePixels / 3;
    int64_t pixel = 0;
    for (; run.count - pixel > 2 * kFew; pixel += kTilePixels) {
      write_pixels<kTilePixels>(run, pixel, weights);
    }
    for (; pixel < run.count; pixel += kFew) write_pixels<kFew>(run, pixel, weights);
  }

  template <int64_t kPixels>
  void write_pixels(const Run& run, int64_t pixel, const float* weights) const {
    for (int64_t panel = 0, first = 0; panel < panels_; ++panel) {
      run.upcoming.step();
      const int64_t count = first_vector(panel + 1) - first;
      if (count == kTileVectors) {
        write_tile<kPixels, kTileVectors>(run, pixel, first, weights);
      } else {
        count == 2 ? write_tile<kPixels, 2>(run, pixel, first, weights)
                   : write_tile<kPixels, 1>(run, pixel, first, weights);
      }
      first += count;
    }
  }

  /// The run's last pixel stands in for any that are missing.
  template <int64_t kPixels, int64_t kVectors>
  HWY_NOINLINE void write_tile(const Run& run, int64_t pixel, int64_t vector,
                               const float* weights) const {
    const D d;
    constexpr int64_t kWidth = kVectors * kLanes;
    const float* bias = weights + vector * lines_ * kLanes;
    int64_t offsets[kPixels];
    V sums[kPixels][kVectors];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kPixels; ++i) {
      offsets[i] = std::min(pixel + i, run.count - 1) * run.source_step;
#pragma GCC unroll 3
      for (int64_t v = 0; v < kVectors; ++v) sums[i][v] = hn::Load(d, bias + v * kLanes);
    }
    for (int64_t first = 0; first < std::ssize(run.taps); first += run.adjoining) {
      const Tap& tap = run.taps[first];
      const float* weight = bias + (1 + tap.number * channels_) * kWidth;
      const float* source = tap.source;
      const float* end = source + run.adjoining * channels_;
      do {
#pragma GCC unroll 8
        for (int64_t i = 0; i < kPixels; ++i) {
          const V factor = hn::Set(d, source[offsets[i]]);
#pragma GCC unroll 3
          for (int64_t v = 0; v < kVectors; ++v) {
            sums[i][v] = hn::MulAdd(factor, hn::Load(d, weight + v * kLanes), sums[i][v]);
          }
        }
        weight += kWidth;
      } while (++source != end);
    }
    const int64_t count = run.count - pixel;
    const int64_t step = run.result_step;
    const int64_t last = first_filter(vector + kVectors - 1) - vector * kLanes;
    float* result = run.result + pixel * step + vector * kLanes;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kPixels; ++i, result += step) {
      if (i >= count) break;
#pragma GCC unroll 3
      for (int64_t v = 0; v < kVectors; ++v) {
        hn::StoreU(sums[i][v], d, result + (v + 1 < kVectors ? v * kLanes : last));
      }
    }
  }

  const ConvolutionProblem& problem_;
  Sweep sweep_;
  int64_t channels_;
  int64_t filters_;
  int64_t taps_;
  /// Those that hold all filters. A panel is as many of them as a tile takes.
  int64_t vectors_;
  int64_t panels_;
  /// Of a packed panel: the bias, and then one for each channel of each tap.
  int64_t lines_;
};

bool direct_pays(const ConvolutionProblem& problem) {
  // The weight must stay in cache, and be used often enough to repay packing it.
  constexpr int64_t kLargestWeight = 1 << 16;
  constexpr int64_t kLeastPixels = 2048;
  return problem.pass != ConvolutionPass::WeightGradient && kLanes >= 4 &&
         problem.geometry.groups == 1 && problem.weight.numel() <= kLargestWeight &&
         Volume(problem.result()).count() >= kLeastPixels && Direct(problem).is_efficient();
}

void solve_directly(const ConvolutionProblem& problem) { Direct(problem).run(); }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(direct_pays);
HWY_EXPORT(solve_directly);

bool suits_direct(const ConvolutionProblem& problem) {
  return HWY_DYNAMIC_DISPATCH(direct_pays)(problem);
}

void convolve_directly(const ConvolutionProblem& problem) {
  HWY_DYNAMIC_DISPATCH(solve_directly)(problem);
}

}  // namespace plait::cpu
#endif
