// The float32 weight gradient of layers with few channels and many positions, where oneDNN reaches
// about half of the processor's speed. A *band* of output positions stays in cache with the input
// beneath it, which is copied if it needs padding. Each element of a filter then lies at a fixed
// offset from its position, and a tile of elements by filters is summed over the band in registers.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/convolution/shares.h"
#include "backends/cpu/kernels/convolution/volume.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/simd/upcoming.h"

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
// A tile's sums take three quarters of the registers.
constexpr int64_t kTileElements = kLanes == 16 ? 8 : 6;
constexpr int64_t kTileVectors = kLanes == 16 ? 3 : 2;
/// A tile's vectors of this many positions fit a first-level cache.
constexpr int64_t kBandPositions = 192;
/// How many positions a tile sums before it asks for more of the next band.
constexpr int64_t kStretch = 32;
/// Bounds a band's input, to fit a second-level cache.
constexpr int64_t kBandElements = 1 << 17;
/// Bounds the memory of the partial sums.
constexpr int64_t kShareElements = 1 << 21;

/// The size that cuts `count` evenly into pieces of `most` or less.
int64_t even_piece(int64_t count, int64_t most) { return ceil_div(count, ceil_div(count, most)); }

class BandedWeightGradient {
 public:
  explicit BandedWeightGradient(const ConvolutionProblem& problem)
      : problem_(problem),
        input_(problem.input),
        grad_(problem.output),
        axes_(axes_of(problem.geometry)),
        columns_(even_piece(grad_.width, kBandPositions)),
        rows_(even_piece(grad_.height, kBandPositions / columns_)),
        bands_{grad_.samples, grad_.depth, ceil_div(grad_.height, rows_),
               ceil_div(grad_.width, columns_)},
        row_size_(axes_[2].reach(columns_) * input_.channels),
        elements_(problem.weight.numel() / grad_.channels),
        vectors_(ceil_div(grad_.channels, kLanes)),
        panels_(ceil_div(vectors_, kTileVectors)),
        tiles_(ceil_div(elements_, kTileElements)),
        share_size_((tiles_ * kTileElements + 1) * vectors_ * kLanes) {}

  /// Whether bands are long enough to repay storing each tile, and many enough to repay the shares.
  bool is_efficient() const {
    return rows_ * columns_ >= 48 && row_size_ <= kBandElements &&
           axes_[1].reach(rows_) <= kBandElements / row_size_ / axes_[0].kernel &&
           count_shares() >= 4;
  }

  bool run(bool is_swapped) const {
    const int64_t shares = count_shares();
    const Scratch scratch(shares * share_size_ * itemsize(DType::Float32));
    auto* sums = scratch.data<float>();
    const Pitch in_place =
        pitch_of(input_.width * input_.channels,
                 axes_[0].dilation * input_.height * input_.width * input_.channels);
    const Pitch copied = pitch_of(row_size_, plane_size());
    // Where shares are too few for the threads, each is cut up by its tiles.
    const int64_t cuts = std::min(tiles_, ceil_div(2 * int64_t{available_threads()}, shares));
    share_out(shares * cuts, [&](Tasks& tasks) {
      const Scratch input(axes_[0].kernel * plane_size() * itemsize(DType::Float32));
      const Scratch grads(rows_ * columns_ * kTileVectors * kLanes * itemsize(DType::Float32));
      Workspace work{input.data<float>(), grads.data<float>(), in_place, copied};
      while (const auto task = tasks.next()) {
        const int64_t share = *task / cuts;
        work.sums = sums + share * share_size_;
        work.first_tile = tiles_ * (*task % cuts) / cuts;
        work.last_tile = tiles_ * (*task % cuts + 1) / cuts;
        add_bands(bands_.count() * share / shares, bands_.count() * (share + 1) / shares, work);
      }
    });
    add_shares(sums, shares, share_size_);
    // The gradient's padding meets inputs that no tap does, and must not spread their NaN.
    const auto is_finite = [](float sum) { return std::isfinite(sum); };
    if (is_swapped && !std::all_of(sums, sums + share_size_, is_finite)) return false;
    const int64_t taps = elements_ / input_.channels;
    const int64_t tap_size = input_.channels * vectors_ * kLanes;
    for (int64_t tap = 0; is_swapped && tap < taps / 2; ++tap) {
      std::swap_ranges(sums + tap * tap_size, sums + (tap + 1) * tap_size,
                       sums + (taps - 1 - tap) * tap_size);
    }
    Layout layout = Layout::channels_last(problem_.weight.shape);
    for (int64_t& stride : layout.strides) stride *= vectors_ * kLanes;
    layout.strides[0] = 1;
    copy(problem_.weight, {sums, DType::Float32, layout});
    if (problem_.bias.defined) {
      std::copy_n(sums + tile_start(tiles_), grad_.channels, problem_.bias.data<float>());
    }
    return true;
  }

 private:
  /// Output positions that adjoin: whole rows of a plane, or a part of one row.
  struct Band {
    Place first;
    int64_t rows;
    int64_t columns;

    int64_t count() const { return rows * columns; }
  };

  /// How the input beneath a band is laid out.
  struct Pitch {
    int64_t row;
    /// In the order of a channels-last filter. The sums of those that fill the last tile are
    /// dropped.
    std::vector<int64_t> offsets;
  };

  struct Operands {
    const float* input;
    const Pitch* pitch;
    const float* grad = nullptr;
    int64_t grad_step = 0;
  };

  struct Workspace {
    /// Room for the padded input, and for one panel of the gradient.
    float* input;
    float* grads;
    const Pitch& in_place;
    const Pitch& copied;
    float* sums = nullptr;
    int64_t first_tile = 0;
    int64_t last_tile = 0;
    Upcoming upcoming{};
  };

  /// A power of two, which threads divide evenly. Each share has enough positions to repay its
  /// sums.
  int64_t count_shares() const {
    const int64_t most = std::min(
        {kShareElements / share_size_, grad_.count() / 1024, bands_.count(), int64_t{256}});
    return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most)));
  }

  int64_t plane_size() const { return axes_[1].reach(rows_) * row_size_; }
  int64_t tile_start(int64_t tile) const { return tile * kTileElements * vectors_ * kLanes; }

  Pitch pitch_of(int64_t row, int64_t plane) const {
    const auto& [depth, height, width] = axes_;
    const Grid taps{1, depth.kernel, height.kernel, width.kernel};
    std::vector<int64_t> offsets(tiles_ * kTileElements);
    for (int64_t tap = 0; tap < taps.count(); ++tap) {
      const Place place = taps.place(tap);
      std::iota(&offsets[tap * input_.channels], &offsets[tap * input_.channels] + input_.channels,
                place.z * plane + place.y * height.dilation * row +
                    place.x * width.dilation * input_.channels);
    }
    return {row, std::move(offsets)};
  }

  Band band_at(int64_t index) const {
    const Place place = bands_.place(index);
    const Place first{place.sample, place.z, place.y * rows_, place.x * columns_};
    return {first, std::min(rows_, grad_.height - first.y),
            std::min(columns_, grad_.width - first.x)};
  }

  /// Calls `body(offset in the buffer, zeros before, values or null, their count)` for each row of
  /// the input beneath a band.
  template <class Body>
  void for_each_input_row(const Band& band, const Body& body) const {
    const auto& [depth, height, width] = axes_;
    const int64_t left = band.first.x * width.stride - width.padding;
    const int64_t x = std::max<int64_t>(left, 0);
    const int64_t count = std::min(left + width.reach(band.columns), input_.width) - x;
    for (int64_t tap = 0; tap < depth.kernel; ++tap) {
      const Place corner{band.first.sample, depth.input_of(band.first.z, tap),
                         band.first.y * height.stride - height.padding, x};
      for (int64_t row = 0; row < height.reach(band.rows); ++row) {
        body(tap * plane_size() + row * row_size_, (x - left) * input_.channels,
             count > 0 ? input_.find<float>(corner.moved({0, row, 0})) : nullptr,
             count * input_.channels);
      }
    }
  }

  void announce(const Band& band, Upcoming& upcoming) const {
    constexpr auto kBytes = static_cast<int64_t>(sizeof(float));
    for_each_input_row(band, [&](int64_t, int64_t, const float* values, int64_t count) {
      if (values != nullptr) upcoming.add(values, count * kBytes);
    });
    upcoming.add(grad_.find<float>(band.first), band.count() * grad_.channels * kBytes);
  }

  Operands load_input(const Band& band, const Workspace& work) const {
    const auto& [depth, height, width] = axes_;
    const Place corner{band.first.sample, band.first.z * depth.stride - depth.padding,
                       band.first.y * height.stride - height.padding,
                       band.first.x * width.stride - width.padding};
    const Triple farthest{depth.reach(1) - 1, height.reach(band.rows) - 1,
                          width.reach(band.columns) - 1};
    if (input_.has(corner) && input_.has(corner.moved(farthest))) {
      return {input_.find<float>(corner), &work.in_place};
    }
    for_each_input_row(band, [&](int64_t at, int64_t before, const float* values, int64_t count) {
      float* to = work.input + at;
      if (values != nullptr) to = std::copy_n(values, count, std::fill_n(to, before, 0.0F));
      std::fill(to, work.input + at + row_size_, 0.0F);
    });
    return {work.input, &work.copied};
  }

  void add_bands(int64_t begin, int64_t end, Workspace& work) const {
    // The bias's sums follow the last tile, and belong to whoever has that.
    float* bias = work.last_tile == tiles_ ? work.sums + tile_start(tiles_) : nullptr;
    std::fill(work.sums + tile_start(work.first_tile),
              work.sums + (bias != nullptr ? share_size_ : tile_start(work.last_tile)), 0.0F);
    for (int64_t index = begin; index < end; ++index) {
      const Band band = band_at(index);
      const Operands operands = load_input(band, work);
      work.upcoming.clear();
      if (index + 1 < end) announce(band_at(index + 1), work.upcoming);
      work.upcoming.spread_over(panels_ * (work.last_tile - work.first_tile) * band.rows *
                                ceil_div(band.columns, kStretch));
      for (int64_t panel = 0; panel < panels_; ++panel) {
        const int64_t first = vectors_ * panel / panels_;
        const int64_t count = vectors_ * (panel + 1) / panels_ - first;
        if (count == kTileVectors) {
          add_panel<kTileVectors>(band, operands, first * kLanes, bias, work);
        } else {
          count == 2 ? add_panel<2>(band, operands, first * kLanes, bias, work)
                     : add_panel<1>(band, operands, first * kLanes, bias, work);
        }
      }
    }
  }

  template <int64_t kVectors>
  void add_panel(const Band& band, Operands operands, int64_t filter, float* bias,
                 Workspace& work) const {
    const D d;
    constexpr int64_t kWidth = kVectors * kLanes;
    const int64_t filters = grad_.channels;
    // Lanes beyond the last filter take whatever follows it. Their sums are dropped.
    const float* end = problem_.output.data<float>() + grad_.count() * filters;
    operands.grad = grad_.find<float>(band.first) + filter;
    operands.grad_step = filters;
    // Vectors that lie a large power of two apart would share a few sets of the cache.
    constexpr int64_t kCrowded = 64;
    if (filters % kCrowded == 0 || end - operands.grad < (band.count() - 1) * filters + kWidth) {
      for (int64_t i = 0; i < band.count(); ++i) {
        const float* from = operands.grad + i * filters;
        float* to = work.grads + i * kWidth;
        end - from >= kWidth ? hwy::CopyBytes<kWidth * sizeof(float)>(from, to)
                             : std::fill(std::copy(from, end, to), to + kWidth, 0.0F);
      }
      operands.grad = work.grads;
      operands.grad_step = kWidth;
    }
    for (int64_t tile = work.first_tile; tile < work.last_tile; ++tile) {
      add_tile<kVectors>(band, operands, tile, work.sums + tile_start(tile) + filter,
                         work.upcoming);
    }
    if (bias == nullptr || !problem_.bias.defined) return;
    V totals[kVectors];
    for (V& total : totals) total = hn::Zero(d);
    for (int64_t i = 0; i < band.count(); ++i, operands.grad += operands.grad_step) {
      for (int64_t v = 0; v < kVectors; ++v) {
        totals[v] = hn::Add(totals[v], hn::LoadU(d, operands.grad + v * kLanes));
      }
    }
    for (int64_t v = 0; v < kVectors; ++v) add_to(bias + filter + v * kLanes, totals[v]);
  }

  static HWY_INLINE void add_to(float* sum, V term) {
    hn::Store(hn::Add(hn::Load(D(), sum), term), D(), sum);
  }

  template <int64_t kVectors>
  HWY_NOINLINE void add_tile(const Band& band, const Operands& operands, int64_t tile, float* to,
                             Upcoming& upcoming) const {
    const D d;
    const int64_t* offsets = &operands.pitch->offsets[tile * kTileElements];
    const int64_t step = axes_[2].stride * input_.channels;
    const int64_t grad_step = operands.grad_step;
    const float* grad = operands.grad;
    V sums[kTileElements][kVectors];
#pragma GCC unroll 24
    for (int64_t i = 0; i < kTileElements * kVectors; ++i) {
      sums[i / kVectors][i % kVectors] = hn::Zero(d);
    }
    for (int64_t y = 0; y < band.rows; ++y) {
      const float* input = operands.input + y * axes_[1].stride * operands.pitch->row;
      for (int64_t left = band.columns; left > 0; left -= kStretch) {
        upcoming.step();
        const float* end = grad + std::min(left, kStretch) * grad_step;
        do {
#pragma GCC unroll 8
          for (int64_t i = 0; i < kTileElements; ++i) {
            const V factor = hn::Set(d, input[offsets[i]]);
#pragma GCC unroll 3
            for (int64_t v = 0; v < kVectors; ++v) {
              sums[i][v] = hn::MulAdd(factor, hn::LoadU(d, grad + v * kLanes), sums[i][v]);
            }
          }
          input += step;
          grad += grad_step;
        } while (grad != end);
      }
    }
#pragma GCC unroll 24
    for (int64_t i = 0; i < kTileElements * kVectors; ++i) {
      add_to(to + (i / kVectors * vectors_ + i % kVectors) * kLanes,
             sums[i / kVectors][i % kVectors]);
    }
  }

  const ConvolutionProblem& problem_;
  Volume input_;
  Volume grad_;
  std::array<Axis, 3> axes_;
  /// Of a whole band.
  int64_t columns_;
  int64_t rows_;
  Grid bands_;
  /// The elements of a padded input row beneath a band.
  int64_t row_size_;
  /// Of one filter.
  int64_t elements_;
  /// Those that hold all filters. A panel is as many of them as a tile takes.
  int64_t vectors_;
  int64_t panels_;
  /// In one panel.
  int64_t tiles_;
  /// The sums of one share, as (elements, filters). The bias's are a last row.
  int64_t share_size_;
};

/// Vectors lie along the filters. If those are very few, then at stride 1 the two images can swap
/// roles, which mirrors the kernel.
class Swapped {
 public:
  static bool pays(const ConvolutionProblem& problem) {
    const int64_t filters = problem.output.shape[1];
    return 2 * filters <= std::min(kLanes, problem.input.shape[1]) &&
           problem.geometry.stride == Dims::filled(problem.geometry.rank(), 1);
  }

  explicit Swapped(const ConvolutionProblem& given)
      : given_(given), geometry_(given.geometry), weight_(given.weight) {
    std::swap(geometry_.input_size, geometry_.output_size);
    for (size_t d = 0; d < geometry_.rank(); ++d) {
      geometry_.padding[d] = geometry_.span(d) - 1 - geometry_.padding[d];
    }
    std::swap(weight_.shape[0], weight_.shape[1]);
    std::swap(weight_.strides[0], weight_.strides[1]);
  }

  ConvolutionProblem problem() const {
    return {given_.pass, geometry_, given_.output, weight_, no_bias_, given_.input, given_.form};
  }

 private:
  const ConvolutionProblem& given_;
  ConvolutionGeometry geometry_;
  TensorView weight_;
  TensorView no_bias_;
};

bool bands_pay(const ConvolutionProblem& problem) {
  const ConvolutionGeometry& geometry = problem.geometry;
  if (problem.pass != ConvolutionPass::WeightGradient || kLanes < 4 || geometry.groups != 1) {
    return false;
  }
  for (size_t d = 0; d < geometry.rank(); ++d) {
    if (geometry.stride[d] > geometry.kernel_size[d] || geometry.span(d) > kBandElements) {
      return false;
    }
  }
  return BandedWeightGradient(Swapped::pays(problem) ? Swapped(problem).problem() : problem)
      .is_efficient();
}

bool sum_bands(const ConvolutionProblem& problem) {
  if (!Swapped::pays(problem)) return BandedWeightGradient(problem).run(false);
  if (!BandedWeightGradient(Swapped(problem).problem()).run(true)) return false;
  if (problem.bias.defined) sum_channels(problem.output, problem.bias);
  return true;
}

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

bool weight_gradient_in_bands(const ConvolutionProblem& problem) {
  return HWY_DYNAMIC_DISPATCH(sum_bands)(problem);
}

}  // namespace plait::cpu
#endif
