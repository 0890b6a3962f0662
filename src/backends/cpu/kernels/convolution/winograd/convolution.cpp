// 3x3 convolution at stride 1 by Winograd's F(4x4, 3x3), which takes 36 multiplications where the
// direct way takes 144 (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks"). A 4x4
// tile of the output is A'[(G w G') * (B' x B)]A. Summed over channels, each of the 36 products in
// the brackets is a matrix product.
//
// A spectrum is up to four times the size of its source. So the smaller operand is transformed
// whole, and the larger one a piece at a time that stays in cache. Pieces follow from the shapes
// alone, and so does the rounding.
//
// Pixels and taps that the checks find unsafe are computed again by direct sums. An unsafe weight,
// or too many unsafe taps, leave the whole problem to another method.

#include "backends/cpu/kernels/convolution/convolution.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/convolution/winograd/direct_sums.h"
#include "backends/cpu/kernels/convolution/winograd/round_numbers.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/programs/epilogue.h"
#include "backends/cpu/runtime/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/convolution/winograd/convolution.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/kernels/convolution/winograd/checks-inl.h"
#include "backends/cpu/kernels/convolution/winograd/spectrum-inl.h"
#include "backends/cpu/kernels/convolution/winograd/transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace winograd {
namespace {

using cpu::winograd::DirectSums;

// The pieces that keep a thread's work near a second-level cache. Speed is flat around these.
constexpr int64_t kImageTiles = 24;
constexpr int64_t kGradientTiles = 48;
constexpr int64_t kPanelDepth = 64;
constexpr int64_t kPanelFilters = 64;
/// Bounds the memory of the spectra that threads share.
constexpr int64_t kSharedTiles = 256;
/// Up to this many, each thread sums the gradient of all kernels.
constexpr int64_t kMostCachedKernels = int64_t{128} * 128;

/// The size, in whole `unit`s, that cuts `count` evenly into pieces of about `most` or less.
int64_t even_piece(int64_t count, int64_t most, int64_t unit) {
  return ceil_div(ceil_div(count, ceil_div(count, most)), unit) * unit;
}

/// The data gradient is the convolution of the output's gradient with the mirrored kernel.
class Convolution {
 public:
  explicit Convolution(const ConvolutionProblem& problem)
      : problem_(problem),
        is_mirrored_(problem.pass == ConvolutionPass::DataGradient),
        result_(tiled(is_mirrored_ ? problem.input : problem.output)),
        source_{is_mirrored_ ? problem.output : problem.input, result_.down, result_.across,
                padding(0), padding(1)},
        tiles_(result_.view.shape[0] * result_.down * result_.across),
        source_vectors_(vectors_for(source_.channels())),
        result_vectors_(vectors_for(result_.channels())) {}

  /// Both sides count the time of a vector's multiplication as 1.
  bool beats_direct_sums() const {
    constexpr double kTileTransform = 200;
    constexpr double kKernelTransform = 300;
    constexpr double kStart = 1 << 18;
    const auto pairs = static_cast<double>(source_vectors_ * kLanes * result_vectors_);
    const auto rows = static_cast<double>(ceil_div(tiles_, kRows) * kRows);
    const double own =
        rows * (kProducts * pairs +
                kTileTransform * static_cast<double>(source_vectors_ + result_vectors_)) +
        kKernelTransform * pairs + kStart;
    const int64_t pixels = std::min(result_.view.numel() / result_.channels(),
                                    source_.view.numel() / source_.channels());
    const double direct =
        9 * static_cast<double>(pixels) * static_cast<double>(source_.channels() * result_vectors_);
    return own < (problem_.form.dtype == DType::BFloat16 ? direct / 2 : direct);
  }

  bool write_image() const {
    const StagedInput weight(problem_.weight, DType::Float32, weight_order());
    const Dims& strides = weight.view().strides;
    const Kernels kernels{weight.data<float>() + (is_mirrored_ ? 8 * strides[3] : 0),
                          source_.channels(),
                          result_.channels(),
                          strides[is_mirrored_ ? 0 : 1],
                          strides[is_mirrored_ ? 1 : 0],
                          is_mirrored_ ? -strides[3] : strides[3]};
    const TensorView taps =
        weight.view().with({{9, kernels.rows, kernels.columns},
                            {strides[3], kernels.row_stride, kernels.column_stride},
                            weight.view().offset});
    if (cpu::winograd::has_round_filter(taps)) return false;
    std::vector<float> bias(problem_.bias.defined ? result_vectors_ * kLanes : 0);
    if (!bias.empty())
      copy({bias.data(), DType::Float32, Layout::contiguous(result_.channels())}, problem_.bias);
    const float* addend = bias.empty() ? nullptr : bias.data();
    const DirectSums direct(
        {source_.view, result_.view, taps, is_mirrored_, source_.top, source_.left, addend});
    return tiles_ < result_.channels() ? image_by_panels(kernels, addend, direct)
                                       : image_by_tiles(kernels, addend, direct);
  }

  bool write_weight() const {
    if (cpu::winograd::are_both_round(source_.view, result_.view)) return false;
    const StagedOutput weight(problem_.weight, DType::Float32, weight_order());
    const Dims& strides = weight.view().strides;
    const Kernels kernels{weight.data<float>(), result_.channels(), source_.channels(),
                          strides[0],           strides[1],         strides[3]};
    const Scratch bounds(bounds_size() * itemsize(DType::Float32));
    std::fill_n(bounds.data<float>(), bounds_size(), 0.0F);
    if (kernels.rows * kernels.columns <= kMostCachedKernels) {
      weight_by_tiles(kernels, bounds.data<float>());
    } else {
      weight_by_panels(kernels, bounds.data<float>());
    }
    if (!cpu::winograd::make_safe({source_.view, result_.view, weight.view(), source_.top,
                                   source_.left, bounds.data<float>(), source_vectors_ * kLanes})) {
      return false;
    }
    weight.commit();
    if (problem_.bias.defined) sum_channels(problem_.output, problem_.bias);
    return true;
  }

 private:
  static TiledImage tiled(const TensorView& image) {
    return {image, ceil_div(image.shape[2], 4), ceil_div(image.shape[3], 4)};
  }
  int64_t padding(size_t d) const {
    return is_mirrored_ ? 2 - problem_.geometry.padding[d] : problem_.geometry.padding[d];
  }
  Order weight_order() const {
    return problem_.weight.is_channels_last() ? Order::ChannelsLast : Order::RowMajor;
  }
  int64_t panels() const { return ceil_div(result_vectors_, kPanelVectors); }
  int64_t vectors_in(int64_t panel) const {
    return std::min(kPanelVectors, result_vectors_ - panel * kPanelVectors);
  }

  int64_t bounds_size() const { return result_.channels() * source_vectors_ * kLanes; }

  /// Adds the bounds of some filters and channels to those of all, from `to` on.
  void add_bounds(const Spectrum& sums, int64_t filters, int64_t vectors, float* to) const {
    for (int64_t filter = 0; filter < filters; ++filter) {
      for (int64_t vector = 0; vector < vectors; ++vector) {
        float* at = to + (filter * source_vectors_ + vector) * kLanes;
        hn::Store(hn::Add(hn::Load(D(), at), hn::Load(D(), sums.at(kBounds, vector, filter))), D(),
                  at);
      }
    }
  }

  /// Calls `read(some tiles, the row of the first)`.
  static void in_parallel(Tiles tiles, FunctionRef<void(Tiles, int64_t)> read) {
    parallel_for(ceil_div(tiles.count, kRows), 1, [&](int64_t begin, int64_t end) {
      const int64_t first = begin * kRows;
      read({tiles.first + first, std::min(tiles.count, end * kRows) - first}, first);
    });
  }

  bool image_by_tiles(const Kernels& kernels, const float* bias, const DirectSums& direct) const {
    const int64_t depth = source_vectors_ * kLanes;
    const OwnedSpectrum weights(depth, vectors_in(0), panels());
    WeightCheck check(problem_.weight.numel());
    parallel_for(panels(), grain_for(kProducts * depth), [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        check.add(kernels.read(0, depth, panel * kPanelVectors, vectors_in(panel), weights[panel]));
      }
    });
    if (!check.has_passed()) return false;
    const Epilogue* epilogue =
        problem_.epilogue == nullptr
            ? nullptr
            : problem_.epilogue->claim(result_.view.bytes(), result_.channels());
    const int64_t block = even_piece(tiles_, kImageTiles, kRows);
    // A task is several blocks, so that each thread moves along memory of its own.
    constexpr int64_t kTasksForEach = 16;
    const int64_t span =
        even_piece(tiles_, ceil_div(tiles_, kTasksForEach * available_threads()), block);
    share_out(ceil_div(tiles_, span), [&](Tasks& tasks) {
      const OwnedSpectrum inputs(block, source_vectors_);
      const OwnedSpectrum sums(block, vectors_in(0));
      const auto block_from = [&](int64_t first) {
        if (first % span == 0 && first < tiles_) first = tasks.next().value_or(tiles_) * span;
        return Tiles{first, std::min(block, tiles_ - first)};
      };
      Upcoming upcoming;
      std::vector<TileNote> notes(block);
      std::vector<int64_t> unsafe;
      for (Tiles next = block_from(0); next.count > 0;) {
        const Tiles tiles = std::exchange(next, block_from(next.first + block));
        read_with_notes(source_, tiles, inputs, notes.data());
        unsafe.clear();
        find_unsafe_pixels(source_, result_.view, tiles, notes.data(), unsafe);
        upcoming.clear();
        result_.announce(tiles, 4, upcoming);
        if (epilogue != nullptr) {
          result_.for_each_run(tiles, 4, [&](int64_t pixel, int64_t count) {
            epilogue->announce(pixel, count, upcoming);
          });
        }
        source_.announce(next, 6, upcoming);
        upcoming.spread_over(steps_for(tiles.count, result_vectors_));
        for (int64_t panel = 0; panel < panels(); ++panel) {
          multiply<false>({inputs, weights[panel], sums, tiles.count, depth, vectors_in(panel)},
                          upcoming);
          result_.write(tiles, panel * kPanelVectors, vectors_in(panel), sums, bias);
        }
        direct.write(unsafe);
        if (epilogue == nullptr) continue;
        result_.for_each_run(tiles, 4, [&](int64_t pixel, int64_t count) {
          epilogue->run(pixel, 0, {count, result_.channels()});
        });
      }
    });
    return true;
  }

  bool image_by_panels(const Kernels& kernels, const float* bias, const DirectSums& direct) const {
    const int64_t depth = source_vectors_ * kLanes;
    const int64_t piece = even_piece(depth, kPanelDepth, kLanes);
    const OwnedSpectrum inputs(tiles_, source_vectors_);
    std::vector<TileNote> notes(tiles_);
    in_parallel({0, tiles_}, [&](Tiles some, int64_t row) {
      read_with_notes(source_, some, inputs.from(0, row), &notes[row]);
    });
    WeightCheck check(problem_.weight.numel());
    share_out(panels(), [&](Tasks& tasks) {
      const OwnedSpectrum weights(piece, vectors_in(0));
      const OwnedSpectrum sums(tiles_, vectors_in(0));
      Upcoming upcoming;
      while (const auto panel = tasks.next()) {
        for (int64_t first = 0; first < depth; first += piece) {
          const int64_t count = std::min(piece, depth - first);
          check.add(
              kernels.read(first, count, *panel * kPanelVectors, vectors_in(*panel), weights));
          if (!check.has_passed()) return;
          upcoming.clear();
          if (first + piece < depth)
            kernels.announce(first + piece, piece, *panel * kPanelVectors, vectors_in(*panel),
                             upcoming);
          upcoming.spread_over(steps_for(tiles_, 1));
          multiply<false>({inputs.from(first / kLanes), weights, sums, tiles_, count,
                           vectors_in(*panel), first > 0},
                          upcoming);
        }
        result_.write({0, tiles_}, *panel * kPanelVectors, vectors_in(*panel), sums, bias);
      }
    });
    if (!check.has_passed()) return false;
    std::vector<int64_t> unsafe;
    find_unsafe_pixels(source_, result_.view, {0, tiles_}, notes.data(), unsafe);
    direct.write(unsafe);
    return true;
  }

  /// Each part of the tiles has a gradient of its own, and those are added in turn.
  void weight_by_tiles(const Kernels& kernels, float* bounds) const {
    // Parts are for threads to share, and beyond 32 of them to keep float sums short.
    constexpr int64_t kMostPartials = 1 << 21;
    const int64_t size = problem_.weight.numel();
    const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max(
        std::clamp<int64_t>(tiles_ / 192, 2, 32), std::min(tiles_ / 512, kMostPartials / size))));
    const Scratch partials((parts - 1) * size * itemsize(DType::Float32));
    const Scratch partial_bounds(parts * bounds_size() * itemsize(DType::Float32));
    share_out(parts, [&](Tasks& tasks) {
      const int64_t block = even_piece(ceil_div(tiles_, parts), kGradientTiles, kRows);
      const OwnedSpectrum inputs(block, source_vectors_);
      const OwnedSpectrum grads(block, result_vectors_);
      const OwnedSpectrum sums(kernels.rows, source_vectors_);
      Upcoming upcoming;
      while (const auto part = tasks.next()) {
        const int64_t begin = tiles_ * *part / parts;
        const int64_t end = tiles_ * (*part + 1) / parts;
        for (int64_t first = begin; first < end; first += block) {
          const Tiles tiles{first, std::min(block, end - first)};
          read_with_bounds<Matrix::BTransposed>(source_, tiles, inputs);
          read_with_bounds<Matrix::A>(result_, tiles, grads);
          const Tiles next{first + block, std::min(block, end - first - block)};
          upcoming.clear();
          source_.announce(next, 6, upcoming);
          result_.announce(next, 4, upcoming);
          upcoming.spread_over(steps_for(kernels.rows, source_vectors_));
          multiply<true>(
              {grads, inputs, sums, kernels.rows, tiles.count, source_vectors_, first > begin},
              upcoming);
        }
        Kernels partial = kernels;
        if (*part > 0) partial.data = partials.data<float>() + (*part - 1) * size;
        partial.write(0, kernels.rows, 0, source_vectors_, sums, false);
        float* own_bounds = partial_bounds.data<float>() + *part * bounds_size();
        std::fill_n(own_bounds, bounds_size(), 0.0F);
        add_bounds(sums, kernels.rows, source_vectors_, own_bounds);
      }
    });
    for (int64_t part = 0; part < parts; ++part) {
      const float* own_bounds = partial_bounds.data<float>() + part * bounds_size();
      std::transform(bounds, bounds + bounds_size(), own_bounds, bounds, std::plus());
    }
    parallel_for(size, grain_for(parts), [&](int64_t begin, int64_t end) {
      std::vector<double> totals(kernels.data + begin, kernels.data + end);
      for (int64_t part = 0; part + 1 < parts; ++part) {
        const float* partial = partials.data<float>() + part * size + begin;
        for (int64_t i = 0; i < end - begin; ++i) totals[i] += partial[i];
      }
      std::ranges::copy(totals, kernels.data + begin);
    });
  }

  void weight_by_panels(const Kernels& kernels, float* bounds) const {
    const int64_t block = even_piece(tiles_, kSharedTiles, kRows);
    const int64_t columns = ceil_div(source_vectors_, kPanelVectors);
    const OwnedSpectrum inputs(block, source_vectors_);
    const OwnedSpectrum grads(block, result_vectors_);
    for (int64_t first = 0; first < tiles_; first += block) {
      const Tiles tiles{first, std::min(block, tiles_ - first)};
      in_parallel(tiles, [&](Tiles some, int64_t row) {
        read_with_bounds<Matrix::BTransposed>(source_, some, inputs.from(0, row));
        read_with_bounds<Matrix::A>(result_, some, grads.from(0, row));
      });
      share_out(ceil_div(kernels.rows, kPanelFilters) * columns, [&](Tasks& tasks) {
        const OwnedSpectrum sums(kPanelFilters, kPanelVectors);
        Upcoming upcoming;
        while (const auto task = tasks.next()) {
          const int64_t filter = *task / columns * kPanelFilters;
          const int64_t filters = std::min(kPanelFilters, kernels.rows - filter);
          const int64_t vector = *task % columns * kPanelVectors;
          const int64_t vectors = std::min(kPanelVectors, source_vectors_ - vector);
          upcoming.clear();
          kernels.announce(filter, filters, vector, vectors, upcoming);
          upcoming.spread_over(steps_for(filters, vectors));
          multiply<true>({grads.from(filter / kLanes), inputs.from(vector), sums, filters,
                          tiles.count, vectors},
                         upcoming);
          kernels.write(filter, filters, vector, vectors, sums, first > 0);
          add_bounds(sums, filters, vectors, bounds + (filter * source_vectors_ + vector) * kLanes);
        }
      });
    }
  }

  const ConvolutionProblem& problem_;
  bool is_mirrored_;
  TiledImage result_;
  TiledImage source_;
  int64_t tiles_;
  int64_t source_vectors_;
  int64_t result_vectors_;
};

}  // namespace
}  // namespace winograd

namespace {

bool winograd_pays(const ConvolutionProblem& problem) {
  const ConvolutionGeometry& geometry = problem.geometry;
  const Dims ones{1, 1};
  return winograd::kLanes >= 4 && geometry.kernel_size == Dims{3, 3} && geometry.stride == ones &&
         geometry.dilation == ones && geometry.groups == 1 &&
         winograd::Convolution(problem).beats_direct_sums();
}

bool solve_winograd(const ConvolutionProblem& problem) {
  const winograd::Convolution convolution(problem);
  return problem.pass == ConvolutionPass::WeightGradient ? convolution.write_weight()
                                                         : convolution.write_image();
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(winograd_pays);
HWY_EXPORT(solve_winograd);

bool suits_winograd(const ConvolutionProblem& problem) {
  return HWY_DYNAMIC_DISPATCH(winograd_pays)(problem);
}

bool convolve_by_winograd(const ConvolutionProblem& problem) {
  return HWY_DYNAMIC_DISPATCH(solve_winograd)(problem);
}

}  // namespace plait::cpu
#endif
