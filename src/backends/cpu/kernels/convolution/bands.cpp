// The float32 weight gradient of layers with few channels and many positions, where oneDNN reaches
// about half of the processor's speed. A band of input rows is copied, with its padding, into a
// buffer that stays in cache. There the taps of one kernel row and their channels form a contiguous
// *line*, and a tile of line elements by filters is summed over the band in registers.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/convolution/bands.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr int64_t kLanes = hn::MaxLanes(D());
/// The vectors that a tile sums: three quarters of the registers.
constexpr int64_t kSums = kLanes == 16 ? 24 : 12;
/// Bounds a band's input and output together, to fit a second-level cache.
constexpr int64_t kBandElements = 1 << 17;
/// Bounds the memory of the partial sums.
constexpr int64_t kShareElements = 1 << 21;

class BandedWeightGradient {
 public:
  explicit BandedWeightGradient(const ConvolutionProblem& problem)
      : problem_(problem),
        geometry_(problem.geometry),
        channels_(problem.input.shape[1]),
        filters_(problem.output.shape[1]),
        width_(geometry_.output_size[1]),
        tile_vectors_(filters_ % (2 * kLanes) == 0 ? 2 : 1),
        tile_rows_(kSums / tile_vectors_),
        line_(ceil_div(geometry_.kernel_size[1] * channels_, tile_rows_) * tile_rows_),
        row_size_(((width_ - 1) * geometry_.stride[1] + geometry_.kernel_size[1]) * channels_),
        band_rows_(std::clamp<int64_t>(
            kBandElements / (row_size_ * geometry_.stride[0] + width_ * filters_), 1,
            geometry_.output_size[0])),
        sample_bands_(ceil_div(geometry_.output_size[0], band_rows_)),
        bands_(problem.input.shape[0] * sample_bands_),
        weight_size_(geometry_.kernel_size[0] * line_ * filters_),
        shares_(count_shares()) {}

  /// Whether tiles are mostly filled, and bands are long enough to repay storing each tile.
  bool is_efficient() const {
    return filters_ % kLanes == 0 && 4 * geometry_.kernel_size[1] * channels_ >= 3 * line_ &&
           row_size_ <= kBandElements && band_rows_ * width_ >= 128 &&
           shares_ >= 4 * available_threads();
  }

  /// Sums shares of the bands apart, and then the shares. Only the shapes decide on the shares.
  void run() const {
    const int64_t share_size = weight_size_ + filters_;
    const Scratch scratch(shares_ * share_size * itemsize(DType::Float32));
    auto* sums = scratch.data<float>();
    parallel_for(shares_, 1, [&](int64_t begin, int64_t end) {
      // The last tile of a line may read beyond it. Those sums are dropped.
      const int64_t room = input_rows(band_rows_) * row_size_ + kSums;
      const Scratch band(room * itemsize(DType::Float32));
      std::fill_n(band.data<float>(), room, 0.0F);
      for (int64_t share = begin; share < end; ++share) {
        std::fill_n(sums + share * share_size, share_size, 0.0F);
        for (int64_t i = share * bands_ / shares_; i < (share + 1) * bands_ / shares_; ++i) {
          add_band(i, band.data<float>(), sums + share * share_size);
        }
      }
    });
    parallel_for(share_size, grain_for(shares_), [&](int64_t begin, int64_t end) {
      for (int64_t share = 1; share < shares_; ++share) {
        for (int64_t i = begin; i < end; ++i) sums[i] += sums[share * share_size + i];
      }
    });
    const Dims strides{1, filters_, line_ * filters_, channels_ * filters_};
    copy(problem_.weight, {sums, DType::Float32, {problem_.weight.shape, strides}});
    if (problem_.bias.defined) {
      std::copy_n(sums + weight_size_, filters_, problem_.bias.data<float>());
    }
  }

 private:
  /// A power of two, which threads divide evenly. Each share has enough positions to repay its
  /// sums.
  int64_t count_shares() const {
    const int64_t positions = problem_.output.numel() / filters_;
    const int64_t most =
        std::min({kShareElements / weight_size_, positions / 1024, bands_, int64_t{256}});
    return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most)));
  }

  int64_t input_rows(int64_t output_rows) const {
    return (output_rows - 1) * geometry_.stride[0] + geometry_.kernel_size[0];
  }

  /// Copies `count` rows of a sample from row `first`. The padding at their sides is never written.
  void load_band(int64_t sample, int64_t first, int64_t count, float* band) const {
    const int64_t height = geometry_.input_size[0];
    const int64_t source_size = geometry_.input_size[1] * channels_;
    const int64_t left = std::min(geometry_.padding[1] * channels_, row_size_);
    const int64_t length = std::min(source_size, row_size_ - left);
    for (int64_t y = first; y < first + count; ++y, band += row_size_) {
      if (y < 0 || y >= height) {
        std::fill_n(band + left, length, 0.0F);
      } else {
        std::copy_n(problem_.input.data<float>() + (sample * height + y) * source_size, length,
                    band + left);
      }
    }
  }

  void add_band(int64_t index, float* band, float* sums) const {
    const int64_t sample = index / sample_bands_;
    const int64_t y = index % sample_bands_ * band_rows_;
    const int64_t rows = std::min(band_rows_, geometry_.output_size[0] - y);
    load_band(sample, y * geometry_.stride[0] - geometry_.padding[0], input_rows(rows), band);
    const float* grad =
        problem_.output.data<float>() + (sample * geometry_.output_size[0] + y) * width_ * filters_;

    for (int64_t filter = 0; filter < filters_; filter += tile_vectors_ * kLanes) {
      for (int64_t tap = 0; tap < geometry_.kernel_size[0]; ++tap) {
        for (int64_t i = 0; i < line_; i += tile_rows_) {
          const float* input = band + tap * row_size_ + i;
          float* tile = sums + (tap * line_ + i) * filters_ + filter;
          tile_vectors_ == 2 ? add_tile<2>(input, grad + filter, rows, tile)
                             : add_tile<1>(input, grad + filter, rows, tile);
        }
      }
    }
    if (!problem_.bias.defined) return;
    const D d;
    for (int64_t filter = 0; filter < filters_; filter += kLanes) {
      V sum = hn::Zero(d);
      for (int64_t i = 0; i < rows * width_; ++i) {
        sum = hn::Add(sum, hn::LoadU(d, grad + i * filters_ + filter));
      }
      float* bias = sums + weight_size_ + filter;
      hn::StoreU(hn::Add(hn::LoadU(d, bias), sum), d, bias);
    }
  }

  template <int64_t kVectors>
  HWY_NOINLINE void add_tile(const float* band, const float* grad, int64_t rows,
                             float* tile) const {
    const D d;
    const int64_t step = geometry_.stride[1] * channels_;
    V sums[kSums];
#pragma GCC unroll 24
    for (V& sum : sums) sum = hn::Zero(d);
    for (int64_t y = 0; y < rows; ++y) {
      const float* input = band + y * geometry_.stride[0] * row_size_;
      for (int64_t x = 0; x < width_; ++x, input += step, grad += filters_) {
#pragma GCC unroll 24
        for (int64_t i = 0; i < kSums; ++i) {
          sums[i] = hn::MulAdd(hn::Set(d, input[i / kVectors]),
                               hn::LoadU(d, grad + i % kVectors * kLanes), sums[i]);
        }
      }
    }
#pragma GCC unroll 24
    for (int64_t i = 0; i < kSums; ++i) {
      float* to = tile + i / kVectors * filters_ + i % kVectors * kLanes;
      hn::StoreU(hn::Add(hn::LoadU(d, to), sums[i]), d, to);
    }
  }

  const ConvolutionProblem& problem_;
  const ConvolutionGeometry& geometry_;
  int64_t channels_;
  int64_t filters_;
  /// Of the output.
  int64_t width_;
  int64_t tile_vectors_;
  int64_t tile_rows_;
  /// The elements of a line, rounded up to whole tiles.
  int64_t line_;
  /// The elements of a padded input row.
  int64_t row_size_;
  /// The output rows of a band.
  int64_t band_rows_;
  int64_t sample_bands_;
  int64_t bands_;
  /// The sums of one share, as (kernel rows, line, filters). The bias's follow them.
  int64_t weight_size_;
  int64_t shares_;
};

bool bands_pay(const ConvolutionProblem& problem) {
  const ConvolutionGeometry& geometry = problem.geometry;
  if (problem.pass != ConvolutionPass::WeightGradient) return false;
  if (kLanes < 4 || geometry.rank() != 2 || geometry.groups != 1) return false;
  for (size_t d = 0; d < 2; ++d) {
    const int64_t kernel = geometry.kernel_size[d];
    if (geometry.dilation[d] > 1 || geometry.stride[d] > kernel || geometry.padding[d] >= kernel) {
      return false;
    }
  }
  return BandedWeightGradient(problem).is_efficient();
}

void sum_bands(const ConvolutionProblem& problem) { BandedWeightGradient(problem).run(); }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(bands_pay);
HWY_EXPORT(sum_bands);

bool suits_bands(const ConvolutionProblem& problem) {
  return HWY_DYNAMIC_DISPATCH(bands_pay)(problem);
}

void weight_gradient_in_bands(const ConvolutionProblem& problem) {
  HWY_DYNAMIC_DISPATCH(sum_bands)(problem);
}

}  // namespace plait::cpu
#endif
