// All float32 passes at stride 1 where both images have very few channels, as in a stencil or after
// a network's last layer. Vectors lie along the pixels. The source is copied into padded planes,
// one for each channel. Rows then run on into each other, and each tap is a fixed offset. What is
// computed for the padding between two rows is dropped.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/convolution/shares.h"
#include "backends/cpu/kernels/convolution/volume.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/convolution/planes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr int64_t kLanes = hn::MaxLanes(D());
constexpr int64_t kMostChannels = 4;
/// For each filter, a tile sums this many vectors of pixels, or in the weight's gradient this many
/// elements of the filter.
constexpr int64_t kTileSums = kLanes == 16 ? 6 : 3;
constexpr int64_t kTilePixels = kTileSums * kLanes;
/// A block has about this many pixels.
constexpr int64_t kBlockPixels = 1536;

/// The result's channels are its "filters", also in the data gradient.
class Planes {
 public:
  explicit Planes(const ConvolutionProblem& problem)
      : problem_(problem),
        is_mirrored_(problem.pass == ConvolutionPass::DataGradient),
        axes_(axes_of(problem.geometry)),
        source_(problem.source()),
        result_(problem.result()),
        padded_{source_.samples, axes_[0].reach(result_.depth), axes_[1].reach(result_.height),
                axes_[2].reach(result_.width)},
        rows_(std::clamp<int64_t>(kBlockPixels / padded_.width, 1, result_.height)),
        columns_(ceil_div(result_.width, ceil_div(result_.width, kBlockPixels))),
        blocks_{result_.samples, result_.depth, ceil_div(result_.height, rows_),
                ceil_div(result_.width, columns_)},
        pitch_(ceil_div(pixels_in(rows_, columns_), kTilePixels) * kTilePixels) {}

  /// Whether the source lies within the planes, and most of what is computed is kept.
  bool is_efficient() const {
    const Place first = corner();
    return padded_.has(first) &&
           padded_.has(first.moved({source_.depth - 1, source_.height - 1, source_.width - 1})) &&
           2 * rows_ * columns_ >= pitch_ && padded_.count() <= 4 * result_.count();
  }

  bool run() const {
    // A block's last tile may reach beyond the planes.
    const int64_t size = source_.channels * padded_.count() + kTilePixels;
    const Scratch memory(size * itemsize(DType::Float32));
    auto* planes = memory.data<float>();
    fill({planes, DType::Float32, Layout::contiguous(size)}, 0);
    const Dims shape = {source_.samples, source_.depth, source_.height, source_.width,
                        source_.channels};
    const int64_t area = padded_.height * padded_.width;
    copy({planes + padded_.number(corner()),
          DType::Float32,
          {shape, {padded_.depth * area, area, padded_.width, 1, padded_.count()}}},
         {source_.view.bytes(), DType::Float32, Layout::contiguous(shape)});
    constexpr decltype(&Planes::run_with<1>) kByFilters[] = {
        &Planes::run_with<1>, &Planes::run_with<2>, &Planes::run_with<3>, &Planes::run_with<4>};
    return (this->*kByFilters[result_.channels - 1])(planes);
  }

 private:
  /// With the padding between the rows.
  int64_t pixels_in(int64_t rows, int64_t columns) const {
    return (rows - 1) * padded_.width + columns;
  }

  /// Where the source begins in the planes.
  Place corner() const {
    const auto before = [&](const Axis& axis) {
      return is_mirrored_ ? axis.reach(1) - 1 - axis.padding : axis.padding;
    };
    return {0, before(axes_[0]), before(axes_[1]), before(axes_[2])};
  }

  /// Of each element of a filter, in the order (tap, channel).
  std::vector<int64_t> find_offsets() const {
    const Grid taps{1, axes_[0].kernel, axes_[1].kernel, axes_[2].kernel};
    std::vector<int64_t> offsets;
    for (int64_t tap = 0; tap < taps.count(); ++tap) {
      const auto [sample, z, y, x] = taps.place(is_mirrored_ ? taps.count() - 1 - tap : tap);
      const Place place{0, z * axes_[0].dilation, y * axes_[1].dilation, x * axes_[2].dilation};
      for (int64_t channel = 0; channel < source_.channels; ++channel) {
        offsets.push_back(channel * padded_.count() + padded_.number(place));
      }
    }
    return offsets;
  }

  /// Whole rows of one plane of the result, or a part of one row.
  struct Block {
    /// Of its first pixel, in the padded planes.
    int64_t start;
    int64_t pixels;
    TensorView in_result;
    /// The same elements, with a line of `pitch_` for each filter.
    TensorView in_lines;
  };

  Block block_at(int64_t index, float* lines) const {
    Place first = blocks_.place(index);
    first.y *= rows_;
    first.x *= columns_;
    const Dims shape = {std::min(rows_, result_.height - first.y),
                        std::min(columns_, result_.width - first.x), result_.channels};
    return {padded_.number(first),
            pixels_in(shape[0], shape[1]),
            {result_.find<float>(first), DType::Float32, Layout::contiguous(shape)},
            {lines, DType::Float32, {shape, {padded_.width, 1, pitch_}}}};
  }

  template <int64_t kFilters>
  bool run_with(const float* planes) const {
    if (problem_.pass == ConvolutionPass::WeightGradient) return write_weight<kFilters>(planes);
    const std::vector<int64_t> offsets = find_offsets();
    const StagedInput weight(problem_.taps_of(problem_.weight), DType::Float32);
    const int64_t work = pitch_ * problem_.weight.numel() / 8;
    parallel_for(blocks_.count(), grain_for(work), [&](int64_t begin, int64_t end) {
      const Scratch lines(kFilters * pitch_ * itemsize(DType::Float32));
      for (int64_t index = begin; index < end; ++index) {
        const Block block = block_at(index, lines.data<float>());
        for (int64_t pixel = 0; pixel < block.pixels; pixel += kTilePixels) {
          write_tile<kFilters>(planes + block.start + pixel, offsets, weight.data<float>(),
                               lines.data<float>() + pixel);
        }
        copy(block.in_result, block.in_lines);
      }
    });
    return true;
  }

  template <int64_t kFilters>
  HWY_NOINLINE void write_tile(const float* source, const std::vector<int64_t>& offsets,
                               const float* weight, float* lines) const {
    const D d;
    const float* bias = problem_.bias.defined ? problem_.bias.data<float>() : nullptr;
    V sums[kTileSums * kFilters];
#pragma GCC unroll 24
    for (int64_t i = 0; i < kTileSums * kFilters; ++i) {
      sums[i] = hn::Set(d, bias == nullptr ? 0 : bias[i % kFilters]);
    }
    for (const int64_t offset : offsets) {
#pragma GCC unroll 24
      for (int64_t i = 0; i < kTileSums * kFilters; ++i) {
        sums[i] = hn::MulAdd(hn::LoadU(d, source + offset + i / kFilters * kLanes),
                             hn::Set(d, weight[i % kFilters]), sums[i]);
      }
      weight += kFilters;
    }
#pragma GCC unroll 24
    for (int64_t i = 0; i < kTileSums * kFilters; ++i) {
      hn::StoreU(sums[i], d, lines + i % kFilters * pitch_ + i / kFilters * kLanes);
    }
  }

  template <int64_t kFilters>
  bool write_weight(const float* planes) const {
    constexpr int64_t kMostShares = 128;
    std::vector<int64_t> offsets = find_offsets();
    // The sums of those that fill the last tile are dropped.
    offsets.resize(ceil_div(std::ssize(offsets), kTileSums) * kTileSums);
    const int64_t size = std::ssize(offsets) * kFilters;
    const int64_t blocks = blocks_.count();
    const auto shares =
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(blocks, kMostShares)));
    std::vector<double> sums(shares * size);
    parallel_for(shares, 1, [&](int64_t begin, int64_t end) {
      std::vector<float> lines;
      for (int64_t share = begin; share < end; ++share) {
        for (int64_t i = blocks * share / shares; i < blocks * (share + 1) / shares; ++i) {
          lines.assign(kFilters * pitch_, 0);
          const Block block = block_at(i, lines.data());
          copy(block.in_lines, block.in_result);
          for (int64_t first = 0; first < std::ssize(offsets); first += kTileSums) {
            sum_tile<kFilters>(planes + block.start, &offsets[first], lines.data(), block.pixels,
                               &sums[share * size + first * kFilters]);
          }
        }
      }
    });
    add_shares(sums.data(), shares, size);
    // The zeros between the gradient's rows meet inputs that no tap does, and must not spread NaN.
    const auto is_finite = [](double sum) { return std::isfinite(sum); };
    if (!std::all_of(sums.data(), sums.data() + size, is_finite)) return false;
    const TensorView weight = problem_.taps_of(problem_.weight);
    copy(weight, {sums.data(), DType::Float64, Layout::contiguous(weight.shape)});
    if (problem_.bias.defined) sum_channels(problem_.output, problem_.bias);
    return true;
  }

  template <int64_t kFilters>
  HWY_NOINLINE void sum_tile(const float* source, const int64_t* offsets, const float* lines,
                             int64_t pixels, double* totals) const {
    const D d;
    // Sums stay in float32 only while they are short.
    for (int64_t first = 0; first < pixels; first += 128 * kLanes) {
      V sums[kTileSums * kFilters];
#pragma GCC unroll 24
      for (V& sum : sums) sum = hn::Zero(d);
      for (int64_t x = first; x < std::min(pixels, first + 128 * kLanes); x += kLanes) {
#pragma GCC unroll 24
        for (int64_t i = 0; i < kTileSums * kFilters; ++i) {
          sums[i] = hn::MulAdd(hn::LoadU(d, source + offsets[i / kFilters] + x),
                               hn::LoadU(d, lines + i % kFilters * pitch_ + x), sums[i]);
        }
      }
#pragma GCC unroll 24
      for (int64_t i = 0; i < kTileSums * kFilters; ++i) {
        totals[i] += hn::GetLane(hn::SumOfLanes(d, sums[i]));
      }
    }
  }

  const ConvolutionProblem& problem_;
  bool is_mirrored_;
  std::array<Axis, 3> axes_;
  Volume source_;
  Volume result_;
  /// One channel of the source.
  Grid padded_;
  /// Of a whole block.
  int64_t rows_;
  int64_t columns_;
  Grid blocks_;
  /// A block's pixels, with the padding and in whole tiles.
  int64_t pitch_;
};

bool planes_pay(const ConvolutionProblem& problem) {
  constexpr int64_t kLeastPixels = 2048;
  // Fewer do not repay the copies.
  constexpr int64_t kFewestTaps = 7;
  const ConvolutionGeometry& geometry = problem.geometry;
  for (size_t d = 0; d < geometry.rank(); ++d) {
    if (geometry.stride[d] > 1 || geometry.span(d) > 4 * geometry.output_size[d]) return false;
  }
  return kLanes >= 4 &&
         std::max(problem.input.shape[1], problem.output.shape[1]) <= kMostChannels &&
         geometry.kernel_size.product() >= kFewestTaps && geometry.groups == 1 &&
         Volume(problem.result()).count() >= kLeastPixels && Planes(problem).is_efficient();
}

bool solve_in_planes(const ConvolutionProblem& problem) { return Planes(problem).run(); }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(planes_pay);
HWY_EXPORT(solve_in_planes);

bool suits_planes(const ConvolutionProblem& problem) {
  return HWY_DYNAMIC_DISPATCH(planes_pay)(problem);
}

bool convolve_in_planes(const ConvolutionProblem& problem) {
  return HWY_DYNAMIC_DISPATCH(solve_in_planes)(problem);
}

}  // namespace plait::cpu
#endif
