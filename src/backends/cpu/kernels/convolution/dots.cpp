// The float32 forward pass and data gradient with a result of very few channels, as in a network's
// last layer. Vectors along those would be nearly empty. So they lie along the source's channels,
// and each value of the result is a dot product.

#include <algorithm>
#include <cstdint>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/convolution/sweep.h"
#include "backends/cpu/kernels/staging.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/convolution/dots.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr int64_t kLanes = hn::MaxLanes(D());
constexpr int64_t kMostFilters = 4;
constexpr int64_t kTilePixels = kLanes == 16 ? 4 : 2;

/// The result's channels are its "filters", also in the data gradient.
class Dots {
 public:
  explicit Dots(const ConvolutionProblem& problem)
      : problem_(problem),
        sweep_(problem),
        channels_(sweep_.source().channels),
        filters_(sweep_.result().channels) {}

  /// Whether tiles are mostly filled.
  bool is_efficient() const { return sweep_.result().width >= 4 * sweep_.runs_in_row(); }

  void run() const {
    const Scratch weights(problem_.weight.numel() * itemsize(DType::Float32));
    const TensorView taps = problem_.taps_of(problem_.weight);
    copy({weights.data(), DType::Float32, {taps.shape, {filters_ * channels_, 1, channels_}}},
         taps);
    constexpr decltype(&Dots::write_run<1>) kByFilters[] = {
        &Dots::write_run<1>, &Dots::write_run<2>, &Dots::write_run<3>, &Dots::write_run<4>};
    const auto write = kByFilters[filters_ - 1];
    sweep_.write(kTilePixels * filters_, [&](Piece& piece) {
      sweep_.for_each_run(piece,
                          [&](const Run& run) { (this->*write)(run, weights.data<float>()); });
    });
  }

 private:
  /// The run's last pixel stands in for any that a tile lacks.
  template <int64_t kFilters>
  HWY_NOINLINE void write_run(const Run& run, const float* weights) const {
    const D d;
    const int64_t channels = channels_;
    const float* bias = problem_.bias.defined ? problem_.bias.data<float>() : nullptr;
    for (int64_t first = 0; first < run.count; first += kTilePixels) {
      run.upcoming.step();
      int64_t pixels[kTilePixels];
      V sums[kTilePixels * kFilters];
#pragma GCC unroll 16
      for (V& sum : sums) sum = hn::Zero(d);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kTilePixels; ++i) pixels[i] = std::min(first + i, run.count - 1);
      for (const Tap& tap : run.taps) {
        const float* weight = weights + tap.number * kFilters * channels;
        const float* source = tap.source;
        const float* end = source + channels;
        do {
#pragma GCC unroll 16
          for (int64_t i = 0; i < kTilePixels * kFilters; ++i) {
            sums[i] = hn::MulAdd(hn::LoadU(d, source + pixels[i / kFilters] * run.source_step),
                                 hn::Load(d, weight + i % kFilters * channels), sums[i]);
          }
          weight += kLanes;
          source += kLanes;
        } while (source != end);
      }
#pragma GCC unroll 16
      for (int64_t i = 0; i < kTilePixels * kFilters; ++i) {
        run.result[pixels[i / kFilters] * run.result_step + i % kFilters] =
            hn::GetLane(hn::SumOfLanes(d, sums[i])) + (bias != nullptr ? bias[i % kFilters] : 0);
      }
    }
  }

  const ConvolutionProblem& problem_;
  Sweep sweep_;
  int64_t channels_;
  int64_t filters_;
};

bool dots_pay(const ConvolutionProblem& problem) {
  if (problem.pass == ConvolutionPass::WeightGradient || problem.geometry.groups > 1) return false;
  const Volume result(problem.result());
  return result.channels <= std::min(kMostFilters, kLanes / 2) && result.count() >= 1024 &&
         problem.source().shape[1] % kLanes == 0 && Dots(problem).is_efficient();
}

void solve_by_dots(const ConvolutionProblem& problem) { Dots(problem).run(); }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(dots_pay);
HWY_EXPORT(solve_by_dots);

bool suits_dots(const ConvolutionProblem& problem) {
  return HWY_DYNAMIC_DISPATCH(dots_pay)(problem);
}

void convolve_by_dots(const ConvolutionProblem& problem) {
  HWY_DYNAMIC_DISPATCH(solve_by_dots)(problem);
}

}  // namespace plait::cpu
#endif
