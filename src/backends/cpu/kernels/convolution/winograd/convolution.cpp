// 3x3 convolution at stride 1 by Winograd's F(4x4, 3x3), which takes 36 multiplications where the
// direct way takes 144 (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks"). A 4x4
// tile of the output is A'[(G w G') * (B' x B)]A. Summed over channels, each of the 36 products in
// the brackets is a matrix product. F(2x2, 5x5) has the same B and the same products, where the
// direct way takes 100. In a volume, the planes that a window covers are its *layers*, and are
// summed over as channels are.
//
// A spectrum is up to four times the size of its source. So the smaller operand is transformed
// whole, and the larger one a piece at a time that stays in cache. The order of each sum follows
// from the shapes alone, however the threads cut the work up.
//
// Pixels and taps that the checks find unsafe are computed again by direct sums. An unsafe weight,
// or too many unsafe taps, leave the whole problem to another method.

#include "backends/cpu/kernels/convolution/convolution.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/convolution/shares.h"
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
        result_(tiled(Volume(problem.result()))),
        source_{Volume(problem.source()),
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
    int64_t products = source_.channels() * result_vectors_;
    if (problem_.pass == ConvolutionPass::WeightGradient && 2 * result_.channels() <= kLanes) {
      // Bands then lay their vectors along the channels.
      products = std::min(products, result_.channels() * source_vectors_);
    }
    const double direct = static_cast<double>(pixels) * static_cast<double>(taps() * products);
    if (problem_.form.dtype != DType::BFloat16) return own < direct;
    // bfloat16 is multiplied in pairs, and fastest by plait's own product.
    return own < direct / (suits_product(problem_) ? 3 : 2);
  }

  bool write_image() const {
    const StagedInput weight(problem_.weight, DType::Float32, weight_order());
    const TensorView by_tap = problem_.taps_of(weight.view());
    const Dims& strides = by_tap.strides;
    const Kernels kernels{weight.data<float>() + (is_mirrored_ ? (taps() - 1) * strides[0] : 0),
                          kernel_[2],
                          source_.channels(),
                          result_.channels(),
                          strides[1],
                          strides[2],
                          is_mirrored_ ? -strides[0] : strides[0]};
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

  /// A part of one plane of the weight.
  struct Patch {
    int64_t first_filter;
    int64_t filters;
    int64_t layer;
    int64_t first_vector;
    int64_t vectors;
  };

  /// Writes or adds a patch of the gradient, and its bounds.
  void write_sums(const Spectrum& sums, const Patch& patch, const Kernels& kernels, float* bounds,
                  bool adds) const {
    const auto [first_filter, filters, layer, first_vector, vectors] = patch;
    kernels.layer(layer).write(first_filter, filters, first_vector, vectors, sums, adds);
    for (int64_t row = 0; row < filters; ++row) {
      float* to = bounds + ((first_filter + row) * layered_vectors_ + layer * source_vectors_ +
                            first_vector) *
                               kLanes;
      for (int64_t vector = 0; vector < vectors; ++vector, to += kLanes) {
        const V bound = hn::Load(D(), sums.at(kBounds, vector, row));
        hn::Store(adds ? hn::Add(hn::Load(D(), to), bound) : bound, D(), to);
      }
    }
  }

  /// Calls `read(some tiles, the row of the first, layer)` for all tiles and layers.
  static void in_parallel(Tiles tiles, int64_t layers,
                          FunctionRef<void(Tiles, int64_t, int64_t)> read) {
    parallel_for(ceil_div(tiles.count, kRows) * layers, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = i / layers * kRows;
        read({tiles.first + row, std::min(kRows, tiles.count - row)}, row, i % layers);
      }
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
    // Smaller blocks read the weights more often, which is better than leaving threads idle.
    const int64_t each = ceil_div(tiles_, available_threads() * kRows) * kRows;
    const TileBlocks blocks(
        source_, each > 2 * kImageTiles ? kImageTiles : even_piece(each, kImageTiles, kRows),
        kRows);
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
          result_.narrowed(panel * kPanelVectors, vectors_in(panel)).write(tiles, sums, bias);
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
    in_parallel({0, tiles_}, source_.layers, [&](Tiles some, int64_t row, int64_t layer) {
      read_with_notes(source_.layer(layer), some, inputs.from(layer * source_vectors_, row),
                      &notes[layer * tiles_ + row]);
    });
    WeightCheck check(problem_.weight.numel());
    // Where panels are too few for the threads, several transform the same one for other tiles.
    const int64_t share =
        even_piece(tiles_,
                   std::max(kImageTiles,
                            ceil_div(tiles_, std::max<int64_t>(available_threads() / panels(), 1))),
                   kRows);
    share_out(panels() * ceil_div(tiles_, share), [&](Tasks& tasks) {
      const OwnedSpectrum weights(piece, vectors_in(0));
      const OwnedSpectrum sums(share, vectors_in(0));
      Upcoming upcoming;
      while (const auto task = tasks.next()) {
        const int64_t vector = *task % panels() * kPanelVectors;
        const int64_t vectors = vectors_in(*task % panels());
        const int64_t row = *task / panels() * share;
        const Tiles tiles{row, std::min(share, tiles_ - row)};
        for (int64_t i = 0; i < source_.layers * pieces; ++i) {
          const int64_t layer = i / pieces;
          const int64_t first = i % pieces * piece;
          const int64_t count = std::min(piece, depth - first);
          const WeightNote note = kernels.layer(layer).read(first, count, vector, vectors, weights);
          if (row == 0) check.add(note);
          if (!check.has_passed()) return;
          upcoming.clear();
          if (i + 1 < source_.layers * pieces) {
            kernels.layer((i + 1) / pieces)
                .announce((i + 1) % pieces * piece, piece, vector, vectors, upcoming);
          }
          upcoming.spread_over(steps_for(tiles.count, 1));
          multiply<false>({inputs.from(layer * source_vectors_ + first / kLanes, row), weights,
                           sums, tiles.count, count, vectors, i > 0},
                          upcoming);
        }
        result_.narrowed(vector, vectors).write(tiles, sums, bias);
      }
    });
    if (!check.has_passed()) return false;
    std::vector<int64_t> unsafe;
    find_unsafe_pixels(source_, result_.image, {0, tiles_}, notes.data(), tiles_, unsafe);
    direct.write(unsafe);
    return true;
  }

  /// Writes what these blocks give to the kernels and bounds of some channels and filters.
  void sum_blocks(const TileBlocks& blocks, int64_t begin, int64_t end, const TiledImage& source,
                  const TiledImage& result, const Kernels& kernels, float* bounds) const {
    const int64_t filter = result.first_vector * kLanes;
    const int64_t filters = std::min(result.vectors * kLanes, kernels.rows - filter);
    const int64_t columns = source.layers * source.vectors;
    LayerRing inputs(source, blocks);
    const OwnedSpectrum grads(blocks.largest(), result.vectors);
    const OwnedSpectrum sums(filters, columns);
    Upcoming upcoming;
    for (int64_t block = begin; block < end; ++block) {
      const Tiles tiles = blocks[block];
      inputs.load(block, [&](const TiledImage& layer, const Spectrum& to, int64_t /*slot*/) {
        read_with_bounds<Matrix::BTransposed>(layer, tiles, to);
      });
      read_with_bounds<Matrix::A>(result, tiles, grads);
      upcoming.clear();
      if (block + 1 < end) {
        inputs.announce(block + 1, upcoming);
        result.announce(blocks[block + 1], result.step, upcoming);
      }
      upcoming.spread_over(steps_for(filters, columns));
      const auto add = [&](int64_t from, int64_t to, int64_t vectors) {
        multiply<true>({grads, inputs.spectrum().from(from), sums.from(to), filters, tiles.count,
                        vectors, block > begin},
                       upcoming);
      };
      add(inputs.turn(), 0, columns - inputs.turn());
      add(0, columns - inputs.turn(), inputs.turn());
    }
    for (int64_t layer = 0; layer < source.layers; ++layer) {
      write_sums(sums.from(layer * source.vectors),
                 {filter, filters, layer, source.first_vector, source.vectors}, kernels, bounds,
                 false);
    }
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
    // Where parts are too few for the threads, each is cut into slices of channels by filters.
    const int64_t wanted = ceil_div(available_threads(), parts);
    const auto root =
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::sqrt(wanted))));
    const int64_t across =
        std::min(source_vectors_, ceil_div(wanted, std::min(root, result_vectors_)));
    const int64_t down = std::min(result_vectors_, ceil_div(wanted, across));
    share_out(parts * across * down, [&](Tasks& tasks) {
      while (const auto task = tasks.next()) {
        const int64_t part = *task / across / down;
        Kernels partial = kernels;
        if (part > 0) partial.data = partials.data<float>() + (part - 1) * size;
        sum_blocks(blocks, blocks.count() * part / parts, blocks.count() * (part + 1) / parts,
                   source_.slice(*task % across, across),
                   result_.slice(*task / across % down, down), partial,
                   partial_bounds.data<float>() + part * bounds_size());
      }
    });
    add_shares(partial_bounds.data<float>(), parts, bounds_size());
    std::copy_n(partial_bounds.data<float>(), bounds_size(), bounds);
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
    const int64_t height =
        std::min(kPanelFilters, ceil_div(result_vectors_ * columns, available_threads()) * kLanes);
    const OwnedSpectrum inputs(block, layered_vectors_);
    const OwnedSpectrum grads(block, result_vectors_);
    for (int64_t first = 0; first < tiles_; first += block) {
      const Tiles tiles{first, std::min(block, tiles_ - first)};
      in_parallel(tiles, source_.layers + 1, [&](Tiles some, int64_t row, int64_t layer) {
        if (layer == source_.layers)
          return read_with_bounds<Matrix::A>(result_, some, grads.from(0, row));
        read_with_bounds<Matrix::BTransposed>(source_.layer(layer), some,
                                              inputs.from(layer * source_vectors_, row));
      });
      share_out(ceil_div(kernels.rows, height) * columns, [&](Tasks& tasks) {
        const OwnedSpectrum sums(height, kPanelVectors);
        Upcoming upcoming;
        while (const auto task = tasks.next()) {
          const int64_t filter = *task / columns * height;
          const int64_t filters = std::min(height, kernels.rows - filter);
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
          write_sums(sums, {filter, filters, layer, vector, vectors}, kernels, bounds, first > 0);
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
