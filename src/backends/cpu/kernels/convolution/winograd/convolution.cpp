// 3x3 convolution at stride 1 by Winograd's F(4x4, 3x3), which takes 36 multiplications where the
// direct way takes 144 (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks"). A 4x4
// tile of the output is A'[(G w G') * (B' x B)]A. Summed over channels, each of the 36 products in
// the brackets is a matrix product. F(2x2, 5x5) has the same B and the same products, where the
// direct way takes 100. In a volume, the planes that a window covers are its *layers*, and are
// summed over as channels are.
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

#include "backends/cpu/kernels/convolution/winograd/blocks-inl.h"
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
        kernel_(as_triple(problem.geometry.kernel_size, 1)),
        padding_(source_padding()),
        result_(tiled(Volume(is_mirrored_ ? problem.input : problem.output))),
        source_{Volume(is_mirrored_ ? problem.output : problem.input),
                result_.grid,
                result_.step,
                kernel_[0],
                {-padding_[0], -padding_[1], -padding_[2]}},
        tiles_(result_.grid.count()),
        source_vectors_(vectors_for(source_.channels())),
        layered_vectors_(source_.layers * source_vectors_),
        result_vectors_(vectors_for(result_.channels())) {}

  /// Both sides count the time of a vector's multiplication as 1.
  bool beats_direct_sums() const {
    constexpr double kTileTransform = 200;
    constexpr double kKernelTransform = 300;
    constexpr double kStart = 1 << 18;
    const auto pairs = static_cast<double>(layered_vectors_ * kLanes * result_vectors_);
    const auto rows = static_cast<double>(ceil_div(tiles_, kRows) * kRows);
    const int64_t transforms =
        (TileBlocks::descends(source_) ? source_vectors_ : layered_vectors_) + result_vectors_;
    const double own =
        rows * (kProducts * pairs + kTileTransform * static_cast<double>(transforms)) +
        kKernelTransform * pairs + kStart;
    const int64_t pixels = std::min(result_.image.count(), source_.image.count());
    const double direct = static_cast<double>(pixels) *
                          static_cast<double>(taps() * source_.channels() * result_vectors_);
    return own < (problem_.form.dtype == DType::BFloat16 ? direct / 2 : direct);
  }

  bool write_image() const {
    const StagedInput weight(problem_.weight, DType::Float32, weight_order());
    const Dims& strides = weight.view().strides;
    const Kernels kernels{weight.data<float>() + (is_mirrored_ ? (taps() - 1) * strides.back() : 0),
                          kernel_[2],
                          source_.channels(),
                          result_.channels(),
                          strides[is_mirrored_ ? 0 : 1],
                          strides[is_mirrored_ ? 1 : 0],
                          is_mirrored_ ? -strides.back() : strides.back()};
    const TensorView by_tap =
        weight.view().with({{taps(), kernels.rows, kernels.columns},
                            {strides.back(), kernels.row_stride, kernels.column_stride},
                            weight.view().offset});
    if (cpu::winograd::has_round_filter(by_tap)) return false;
    std::vector<float> bias(problem_.bias.defined ? result_vectors_ * kLanes : 0);
    if (!bias.empty())
      copy({bias.data(), DType::Float32, Layout::contiguous(result_.channels())}, problem_.bias);
    const float* addend = bias.empty() ? nullptr : bias.data();
    const DirectSums direct(
        {source_.image, result_.image, by_tap, is_mirrored_, kernel_, padding_, addend});
    return tiles_ < result_.channels() ? image_by_panels(kernels, addend, direct)
                                       : image_by_tiles(kernels, addend, direct);
  }

  bool write_weight() const {
    if (cpu::winograd::are_both_round(problem_.input, problem_.output)) return false;
    const StagedOutput weight(problem_.weight, DType::Float32, weight_order());
    const Dims& strides = weight.view().strides;
    const Kernels kernels{weight.data<float>(), kernel_[2], result_.channels(), source_.channels(),
                          strides[0],           strides[1], strides.back()};
    const Scratch bounds(bounds_size() * itemsize(DType::Float32));
    std::fill_n(bounds.data<float>(), bounds_size(), 0.0F);
    if (kernels.rows * kernels.columns * source_.layers <= kMostCachedKernels) {
      weight_by_tiles(kernels, bounds.data<float>());
    } else {
      weight_by_panels(kernels, bounds.data<float>());
    }
    if (!cpu::winograd::make_safe({source_.image, result_.image, weight.view(), kernel_[0],
                                   padding_, bounds.data<float>(), source_vectors_ * kLanes})) {
      return false;
    }
    weight.commit();
    if (problem_.bias.defined) sum_channels(problem_.output, problem_.bias);
    return true;
  }

 private:
  TiledImage tiled(const Volume& image) const {
    const int64_t step = 7 - kernel_[2];
    return {image,
            {image.samples, image.depth, ceil_div(image.height, step), ceil_div(image.width, step)},
            step};
  }
  Triple source_padding() const {
    Triple padding = as_triple(problem_.geometry.padding, 0);
    for (size_t d = 0; is_mirrored_ && d < 3; ++d) padding[d] = kernel_[d] - 1 - padding[d];
    return padding;
  }
  int64_t taps() const { return kernel_[0] * kernel_[1] * kernel_[2]; }
  Order weight_order() const {
    return problem_.weight.is_channels_last() ? Order::ChannelsLast : Order::RowMajor;
  }
  int64_t panels() const { return ceil_div(result_vectors_, kPanelVectors); }
  int64_t vectors_in(int64_t panel) const {
    return std::min(kPanelVectors, result_vectors_ - panel * kPanelVectors);
  }

  int64_t bounds_size() const { return result_.channels() * layered_vectors_ * kLanes; }

  /// Adds the bounds of some filters and channels to those of all, from `to` on.
  void add_bounds(const Spectrum& sums, int64_t filters, int64_t vectors, float* to) const {
    for (int64_t filter = 0; filter < filters; ++filter) {
      for (int64_t vector = 0; vector < vectors; ++vector) {
        float* at = to + (filter * layered_vectors_ + vector) * kLanes;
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
    const OwnedSpectrum weights(source_.layers * depth, vectors_in(0), panels());
    WeightCheck check(problem_.weight.numel());
    const int64_t pieces = panels() * layered_vectors_;
    parallel_for(pieces, grain_for(4 * kProducts * kLanes), [&](int64_t begin, int64_t end) {
      for (int64_t piece = begin; piece < end; ++piece) {
        const int64_t panel = piece / layered_vectors_;
        const int64_t row = piece % layered_vectors_ * kLanes;
        check.add(kernels.layer(row / depth)
                      .read(row % depth, kLanes, panel * kPanelVectors, vectors_in(panel),
                            weights[panel].from(0, row)));
      }
    });
    if (!check.has_passed()) return false;
    const Epilogue* epilogue =
        problem_.epilogue == nullptr
            ? nullptr
            : problem_.epilogue->claim(result_.image.view.bytes(), result_.channels());
    const TileBlocks blocks(source_, kImageTiles, kRows);
    // A task is several blocks, so that each thread moves along memory of its own.
    constexpr int64_t kTasksForEach = 16;
    const int64_t span = ceil_div(blocks.count(), kTasksForEach * available_threads());
    share_out(ceil_div(blocks.count(), span), [&](Tasks& tasks) {
      LayerRing inputs(source_, blocks);
      const OwnedSpectrum sums(blocks.largest(), vectors_in(0));
      const auto block_from = [&](int64_t block) {
        return block % span == 0 ? tasks.next().value_or(blocks.count()) * span : block;
      };
      Upcoming upcoming;
      std::vector<TileNote> notes(source_.layers * blocks.largest());
      std::vector<int64_t> unsafe;
      for (int64_t next = block_from(0); next < blocks.count();) {
        const int64_t block = std::exchange(next, block_from(next + 1));
        const Tiles tiles = blocks[block];
        inputs.load(block, [&](const TiledImage& layer, const Spectrum& to, int64_t slot) {
          read_with_notes(layer, tiles, to, &notes[slot * blocks.largest()]);
        });
        unsafe.clear();
        find_unsafe_pixels(source_, result_.image, tiles, notes.data(), blocks.largest(), unsafe);
        upcoming.clear();
        result_.announce(tiles, result_.step, upcoming);
        if (epilogue != nullptr) {
          result_.for_each_run(tiles, result_.step, [&](int64_t pixel, int64_t count) {
            epilogue->announce(pixel, count, upcoming);
          });
        }
        inputs.announce(next, upcoming);
        upcoming.spread_over(steps_for(tiles.count, result_vectors_));
        for (int64_t panel = 0; panel < panels(); ++panel) {
          multiply<false>({inputs.spectrum(), weights[panel], sums, tiles.count,
                           source_.layers * depth, vectors_in(panel), false, inputs.turn()},
                          upcoming);
          result_.write(tiles, panel * kPanelVectors, vectors_in(panel), sums, bias);
        }
        direct.write(unsafe);
        if (epilogue == nullptr) continue;
        result_.for_each_run(tiles, result_.step, [&](int64_t pixel, int64_t count) {
          epilogue->run(pixel, 0, {count, result_.channels()});
        });
      }
    });
    return true;
  }

  bool image_by_panels(const Kernels& kernels, const float* bias, const DirectSums& direct) const {
    const int64_t depth = source_vectors_ * kLanes;
    const int64_t piece = even_piece(depth, kPanelDepth, kLanes);
    const int64_t pieces = ceil_div(depth, piece);
    const OwnedSpectrum inputs(tiles_, layered_vectors_);
    std::vector<TileNote> notes(source_.layers * tiles_);
    in_parallel({0, tiles_}, [&](Tiles some, int64_t row) {
      for (int64_t layer = 0; layer < source_.layers; ++layer) {
        read_with_notes(source_.layer(layer), some, inputs.from(layer * source_vectors_, row),
                        &notes[layer * tiles_ + row]);
      }
    });
    WeightCheck check(problem_.weight.numel());
    share_out(panels(), [&](Tasks& tasks) {
      const OwnedSpectrum weights(piece, vectors_in(0));
      const OwnedSpectrum sums(tiles_, vectors_in(0));
      Upcoming upcoming;
      while (const auto panel = tasks.next()) {
        const int64_t vector = *panel * kPanelVectors;
        for (int64_t i = 0; i < source_.layers * pieces; ++i) {
          const int64_t layer = i / pieces;
          const int64_t first = i % pieces * piece;
          const int64_t count = std::min(piece, depth - first);
          check.add(kernels.layer(layer).read(first, count, vector, vectors_in(*panel), weights));
          if (!check.has_passed()) return;
          upcoming.clear();
          if (i + 1 < source_.layers * pieces) {
            kernels.layer((i + 1) / pieces)
                .announce((i + 1) % pieces * piece, piece, vector, vectors_in(*panel), upcoming);
          }
          upcoming.spread_over(steps_for(tiles_, 1));
          multiply<false>({inputs.from(layer * source_vectors_ + first / kLanes), weights, sums,
                           tiles_, count, vectors_in(*panel), i > 0},
                          upcoming);
        }
        result_.write({0, tiles_}, vector, vectors_in(*panel), sums, bias);
      }
    });
    if (!check.has_passed()) return false;
    std::vector<int64_t> unsafe;
    find_unsafe_pixels(source_, result_.image, {0, tiles_}, notes.data(), tiles_, unsafe);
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
    const TileBlocks blocks(source_, kGradientTiles, 1, parts);
    share_out(parts, [&](Tasks& tasks) {
      LayerRing inputs(source_, blocks);
      const OwnedSpectrum grads(blocks.largest(), result_vectors_);
      const OwnedSpectrum sums(kernels.rows, layered_vectors_);
      Upcoming upcoming;
      while (const auto part = tasks.next()) {
        const int64_t begin = blocks.count() * *part / parts;
        const int64_t end = blocks.count() * (*part + 1) / parts;
        for (int64_t block = begin; block < end; ++block) {
          const Tiles tiles = blocks[block];
          inputs.load(block, [&](const TiledImage& layer, const Spectrum& to, int64_t /*slot*/) {
            read_with_bounds<Matrix::BTransposed>(layer, tiles, to);
          });
          read_with_bounds<Matrix::A>(result_, tiles, grads);
          upcoming.clear();
          if (block + 1 < end) {
            inputs.announce(block + 1, upcoming);
            result_.announce(blocks[block + 1], result_.step, upcoming);
          }
          upcoming.spread_over(steps_for(kernels.rows, layered_vectors_));
          const auto add = [&](int64_t from, int64_t to, int64_t vectors) {
            multiply<true>({grads, inputs.spectrum().from(from), sums.from(to), kernels.rows,
                            tiles.count, vectors, block > begin},
                           upcoming);
          };
          add(inputs.turn(), 0, layered_vectors_ - inputs.turn());
          add(0, layered_vectors_ - inputs.turn(), inputs.turn());
        }
        Kernels partial = kernels;
        if (*part > 0) partial.data = partials.data<float>() + (*part - 1) * size;
        for (int64_t layer = 0; layer < source_.layers; ++layer) {
          partial.layer(layer).write(0, kernels.rows, 0, source_vectors_,
                                     sums.from(layer * source_vectors_), false);
        }
        float* own_bounds = partial_bounds.data<float>() + *part * bounds_size();
        std::fill_n(own_bounds, bounds_size(), 0.0F);
        add_bounds(sums, kernels.rows, layered_vectors_, own_bounds);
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
    const int64_t layer_columns = ceil_div(source_vectors_, kPanelVectors);
    const int64_t columns = source_.layers * layer_columns;
    const OwnedSpectrum inputs(block, layered_vectors_);
    const OwnedSpectrum grads(block, result_vectors_);
    for (int64_t first = 0; first < tiles_; first += block) {
      const Tiles tiles{first, std::min(block, tiles_ - first)};
      in_parallel(tiles, [&](Tiles some, int64_t row) {
        for (int64_t layer = 0; layer < source_.layers; ++layer) {
          read_with_bounds<Matrix::BTransposed>(source_.layer(layer), some,
                                                inputs.from(layer * source_vectors_, row));
        }
        read_with_bounds<Matrix::A>(result_, some, grads.from(0, row));
      });
      share_out(ceil_div(kernels.rows, kPanelFilters) * columns, [&](Tasks& tasks) {
        const OwnedSpectrum sums(kPanelFilters, kPanelVectors);
        Upcoming upcoming;
        while (const auto task = tasks.next()) {
          const int64_t filter = *task / columns * kPanelFilters;
          const int64_t filters = std::min(kPanelFilters, kernels.rows - filter);
          const int64_t layer = *task % columns / layer_columns;
          const int64_t vector = *task % layer_columns * kPanelVectors;
          const int64_t column = layer * source_vectors_ + vector;
          const int64_t vectors = std::min(kPanelVectors, source_vectors_ - vector);
          upcoming.clear();
          kernels.layer(layer).announce(filter, filters, vector, vectors, upcoming);
          upcoming.spread_over(steps_for(filters, vectors));
          multiply<true>({grads.from(filter / kLanes), inputs.from(column), sums, filters,
                          tiles.count, vectors},
                         upcoming);
          kernels.layer(layer).write(filter, filters, vector, vectors, sums, first > 0);
          add_bounds(sums, filters, vectors,
                     bounds + (filter * layered_vectors_ + column) * kLanes);
        }
      });
    }
  }

  const ConvolutionProblem& problem_;
  bool is_mirrored_;
  Triple kernel_;
  /// Of the source.
  Triple padding_;
  TiledImage result_;
  TiledImage source_;
  int64_t tiles_;
  int64_t source_vectors_;
  /// Those of all layers.
  int64_t layered_vectors_;
  int64_t result_vectors_;
};

}  // namespace
}  // namespace winograd

namespace {

bool winograd_pays(const ConvolutionProblem& problem) {
  const ConvolutionGeometry& geometry = problem.geometry;
  const Dims ones = Dims::filled(geometry.rank(), 1);
  const auto [depth, height, width] = as_triple(geometry.kernel_size, 1);
  // Its gain at 5x5 is about what bfloat16's direct sums have, or what a weight's checks can cost.
  const bool gains_at_5x5 =
      problem.form.dtype == DType::Float32 && problem.pass != ConvolutionPass::WeightGradient;
  return winograd::kLanes >= 4 && height == width && (width == 3 || (width == 5 && gains_at_5x5)) &&
         geometry.stride == ones && geometry.dilation == ones && geometry.groups == 1 &&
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
