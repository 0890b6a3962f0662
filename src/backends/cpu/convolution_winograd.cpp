// 3x3 convolution at stride 1 by Winograd's F(2x2, 3x3), which takes 16 multiplications where the
// direct way takes 36 (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks"). A 2x2
// tile of the output is A'[(G w G') * (B' x B)]A. Summed over channels, each of the 16 products in
// the brackets is a matrix product. Larger tiles would save more, but lose a digit of accuracy.

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "backends/cpu/convolution.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/gemm.h"
#include "backends/cpu/gemm_tiles.h"
#include "backends/cpu/staging.h"
#include "backends/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/convolution_winograd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr int64_t kLanes = hn::MaxLanes(D());
constexpr int64_t kProducts = 16;
/// The product that every output of a tile takes once, and so the one that carries the bias.
constexpr int64_t kCentre = 5;
/// Keeps rows from sharing cache sets.
constexpr int64_t kSkew = 16;

enum class Matrix : uint8_t { BTransposed, G, GTransposed, A, ATransposed };

/// The matrix times a column.
template <Matrix kMatrix, size_t kSize>
HWY_INLINE void times(const V (&x)[kSize], V* y) {
  const V half = hn::Set(D(), 0.5F);
  if constexpr (kMatrix == Matrix::BTransposed) {
    y[0] = x[0] - x[2];
    y[1] = x[1] + x[2];
    y[2] = x[2] - x[1];
    y[3] = x[1] - x[3];
  } else if constexpr (kMatrix == Matrix::G) {
    y[0] = x[0];
    y[1] = (x[0] + x[2] + x[1]) * half;
    y[2] = (x[0] + x[2] - x[1]) * half;
    y[3] = x[2];
  } else if constexpr (kMatrix == Matrix::GTransposed) {
    y[0] = x[0] + (x[1] + x[2]) * half;
    y[1] = (x[1] - x[2]) * half;
    y[2] = x[3] + (x[1] + x[2]) * half;
  } else if constexpr (kMatrix == Matrix::A) {
    y[0] = x[0];
    y[1] = x[0] + x[1];
    y[2] = x[0] - x[1];
    y[3] = hn::Neg(x[1]);
  } else {
    y[0] = x[0] + x[1] + x[2];
    y[1] = x[1] - x[2] - x[3];
  }
}

/// A square whose entries are runs of channels.
template <size_t kSide>
using Square = std::array<float*, kSide * kSide>;

template <size_t kSide>
Square<kSide> spaced(float* first, int64_t step) {
  Square<kSide> square;
  for (int64_t i = 0; i < std::ssize(square); ++i) square[i] = first + i * step;
  return square;
}

/// to = matrix * from * matrix', for each of `count` channels.
template <Matrix kMatrix, size_t kFrom, size_t kTo>
HWY_NOINLINE void transform(const Square<kFrom>& from, const Square<kTo>& to, int64_t count) {
  for (int64_t c = 0; c < count; c += kLanes) {
    V rows[kFrom][kTo];
    V line[kFrom];
    for (size_t i = 0; i < kFrom; ++i) {
      for (size_t j = 0; j < kFrom; ++j) line[j] = hn::LoadU(D(), from[i * kFrom + j] + c);
      times<kMatrix>(line, rows[i]);
    }
    for (size_t j = 0; j < kTo; ++j) {
      V column[kTo];
      for (size_t i = 0; i < kFrom; ++i) line[i] = rows[i][j];
      times<kMatrix>(line, column);
      for (size_t i = 0; i < kTo; ++i) hn::StoreU(column[i], D(), to[i * kTo + j] + c);
    }
  }
}

/// Rows of 16 runs of `channels`: one row for each tile, or for each filter.
class Transformed {
 public:
  Transformed(int64_t rows, int64_t channels)
      : channels_(channels), memory_(rows * stride() * itemsize(DType::Float32)) {}

  int64_t stride() const { return kProducts * channels_ + kSkew; }
  Square<4> row(int64_t index) const { return spaced<4>(matrix(0) + index * stride(), channels_); }
  float* matrix(int64_t product) const { return memory_.data<float>() + product * channels_; }

 private:
  int64_t channels_;
  Scratch memory_;
};

/// The data gradient is the convolution of the output's gradient with the mirrored kernel.
class Winograd {
 public:
  explicit Winograd(const ConvolutionProblem& problem)
      : problem_(problem),
        is_mirrored_(problem.pass == ConvolutionPass::DataGradient),
        source_(is_mirrored_ ? problem.output : problem.input),
        result_(is_mirrored_ ? problem.input : problem.output),
        filters_(problem.weight.shape[0]),
        channels_(problem.weight.shape[1]),
        down_(ceil_div(result_.shape[2], 2)),
        across_(ceil_div(result_.shape[3], 2)),
        tiles_(result_.shape[0] * down_ * across_),
        block_(ceil_div(tiles_, ceil_div(tiles_, kBlockTiles))) {}

  /// Whether the products outweigh the transforms, and most tiles are whole.
  bool is_efficient() const {
    constexpr int64_t kLeastChannels = 64;
    constexpr int64_t kLeastTiles = 192;
    return (is_narrow() || std::min(filters_, channels_) >= kLeastChannels) &&
           filters_ % kLanes == 0 && channels_ % kLanes == 0 && tiles_ >= kLeastTiles &&
           3 * result_.shape[2] * result_.shape[3] >= 8 * down_ * across_;
  }

  void write_image() const {
    const int64_t sources = source_.shape[1];
    const int64_t results = result_.shape[1];
    const Transformed weight = transformed_weight();
    std::vector<PackedFactor> factors;
    factors.reserve(kProducts);
    for (int64_t i = 0; i < kProducts; ++i) {
      factors.emplace_back(GemmFactor{weight.matrix(i), weight.stride(), !is_mirrored_},
                           DType::Float32, sources, results, is_narrow());
    }
    const Epilogue* epilogue =
        problem_.epilogue == nullptr ? nullptr : problem_.epilogue->claim(result_.bytes(), results);
    // A narrow layer has so little arithmetic that each thread must keep its blocks in cache.
    const int64_t block = is_narrow() ? kCachedChannels / (sources + results) / 6 * 6 : block_;
    const int64_t blocks = ceil_div(tiles_, block);
    parallel_for(blocks, is_narrow() ? 1 : blocks, [&](int64_t begin, int64_t end) {
      const Transformed inputs(block, sources);
      const Transformed products(block, results);
      for (int64_t first = begin * block; first < end * block; first += block) {
        const int64_t count = std::min(block, tiles_ - first);
        read_inputs(first, count, inputs);
        for_each_product([&](int64_t i) {
          gemm({.m = count,
                .n = results,
                .k = sources,
                .a = {inputs.matrix(i), inputs.stride()},
                .b = factors[i].factor(),
                .c = products.matrix(i),
                .c_stride = products.stride(),
                .bias = i == kCentre && problem_.bias.defined ? problem_.bias.bytes() : nullptr});
        });
        for_each_tile<2>(result_, first, count, 0, 0, [&](int64_t row, const Square<2>& tile) {
          transform<Matrix::ATransposed, 4, 2>(products.row(row), tile, results);
        });
        if (epilogue != nullptr) run_on_tiles(*epilogue, first, count);
      }
    });
  }

  /// Blocks are summed in turn, so that threads cannot change the rounding.
  void write_weight() const {
    const Transformed inputs(block_, channels_);
    const Transformed grads(block_, filters_);
    const Transformed sums(filters_, channels_);
    std::vector<double> bias(filters_);
    for (int64_t first = 0; first < tiles_; first += block_) {
      const int64_t count = std::min(block_, tiles_ - first);
      read_inputs(first, count, inputs);
      for_each_tile<2>(result_, first, count, 0, 0, [&](int64_t row, const Square<2>& tile) {
        transform<Matrix::A, 2, 4>(tile, grads.row(row), filters_);
      });
      for_each_product([&](int64_t i) {
        gemm({.m = filters_,
              .n = channels_,
              .k = count,
              .a = {grads.matrix(i), grads.stride(), true},
              .b = {inputs.matrix(i), inputs.stride()},
              .c = sums.matrix(i),
              .c_stride = sums.stride(),
              .accumulate = first > 0});
      });
      for (int64_t row = 0; problem_.bias.defined && row < count; ++row) {
        const float* totals = grads.row(row)[kCentre];
        for (int64_t filter = 0; filter < filters_; ++filter) bias[filter] += totals[filter];
      }
    }
    for_each_filter([&](int64_t filter, float* given, const Square<3>& taps) {
      transform<Matrix::GTransposed, 4, 3>(sums.row(filter), taps, channels_);
      for_each_weight(
          [&](int64_t offset, int64_t tap, int64_t c) { given[offset] = taps[tap][c]; });
    });
    if (problem_.bias.defined) std::ranges::copy(bias, problem_.bias.data<float>());
  }

 private:
  static constexpr int64_t kBlockTiles = 384;
  /// Tiles times channels whose transforms take 256 KiB.
  static constexpr int64_t kCachedChannels = 4096;

  /// Whether all the transformed weights fit a second-level cache beside a block, and fill the
  /// vectors of a product's tiles.
  bool is_narrow() const {
    constexpr int64_t kLeastChannels = 16;
    constexpr int64_t kMostWeights = 2048;
    return problem_.pass != ConvolutionPass::WeightGradient &&
           std::min(filters_, channels_) >= kLeastChannels &&
           result_.shape[1] % (2 * kLanes) == 0 && filters_ * channels_ <= kMostWeights;
  }

  static void for_each_product(FunctionRef<void(int64_t)> body) {
    parallel_for(kProducts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) body(i);
    });
  }

  /// Gives `body` each filter's number, its weights, and room for its taps.
  void for_each_filter(FunctionRef<void(int64_t, float*, const Square<3>&)> body) const {
    parallel_for(filters_, grain_for(kProducts * channels_), [&](int64_t begin, int64_t end) {
      std::vector<float> room(9 * (channels_ + kSkew));
      for (int64_t filter = begin; filter < end; ++filter) {
        body(filter, problem_.weight.data<float>() + filter * problem_.weight.strides[0],
             spaced<3>(room.data(), channels_ + kSkew));
      }
    });
  }

  /// Calls `body(offset, tap, channel)` for each weight of a filter.
  template <typename Body>
  HWY_INLINE void for_each_weight(const Body& body) const {
    const int64_t channel_stride = problem_.weight.strides[1];
    const int64_t tap_stride = problem_.weight.strides[3];
    for (int64_t c = 0; c < channels_; ++c) {
      for (int64_t tap = 0; tap < 9; ++tap) body(c * channel_stride + tap * tap_stride, tap, c);
    }
  }

  Transformed transformed_weight() const {
    Transformed weight(filters_, channels_);
    for_each_filter([&](int64_t filter, const float* given, Square<3> taps) {
      for_each_weight(
          [&](int64_t offset, int64_t tap, int64_t c) { taps[tap][c] = given[offset]; });
      if (is_mirrored_) std::ranges::reverse(taps);
      transform<Matrix::G, 3, 4>(taps, weight.row(filter), channels_);
    });
    return weight;
  }

  /// Gives `body` the squares of `image` that start `top` and `left` before each of `count` tiles.
  /// Entries outside the image share a run that starts as zeros.
  template <size_t kSide>
  void for_each_tile(const TensorView& image, int64_t first, int64_t count, int64_t top,
                     int64_t left, FunctionRef<void(int64_t, const Square<kSide>&)> body) const {
    constexpr auto kLength = static_cast<int64_t>(kSide);
    const int64_t channels = image.shape[1];
    const int64_t height = image.shape[2];
    const int64_t width = image.shape[3];
    parallel_for(count, grain_for(kProducts * channels), [&](int64_t begin, int64_t end) {
      std::vector<float> outside(channels);
      float* const data = image.data<float>();
      Square<kSide> square;
      // While squares lie wholly inside, each is the last one moved along.
      int64_t more_inside = 0;
      for (int64_t row = begin; row < end; body(row++, square)) {
        if (more_inside-- > 0) {
          for (float*& entry : square) entry += 2 * channels;
          continue;
        }
        const int64_t strip = (first + row) / across_;
        const int64_t sample = strip / down_;
        const int64_t column = (first + row) % across_;
        const int64_t corner_y = strip % down_ * 2 - top;
        const int64_t corner_x = column * 2 - left;
        for (int64_t i = 0; i < kLength * kLength; ++i) {
          const int64_t y = corner_y + i / kLength;
          const int64_t x = corner_x + i % kLength;
          square[i] = y >= 0 && y < height && x >= 0 && x < width
                          ? data + ((sample * height + y) * width + x) * channels
                          : outside.data();
        }
        if (corner_x >= 0 && corner_y >= 0 && corner_y + kLength <= height) {
          more_inside = std::min((width - kLength - corner_x) / 2, across_ - 1 - column);
        }
      }
    });
  }

  /// The epilogue's matrix has a row for each pixel.
  void run_on_tiles(const Epilogue& epilogue, int64_t first, int64_t count) const {
    const int64_t channels = result_.shape[1];
    const int64_t height = result_.shape[2];
    const int64_t width = result_.shape[3];
    // Split as in `for_each_tile`, so that each thread finds the pixels that it has just written.
    parallel_for(count, grain_for(kProducts * channels), [&](int64_t begin, int64_t end) {
      for (int64_t tile = first + begin; tile < first + end;) {
        const int64_t strip = tile / across_;
        const int64_t next = std::min(first + end, (strip + 1) * across_);
        const int64_t x = tile % across_ * 2;
        const int64_t pixels = std::min(2 * (next - tile), width - x);
        const int64_t top = strip % down_ * 2;
        for (int64_t y = top; y < std::min(top + 2, height); ++y) {
          epilogue.run((strip / down_ * height + y) * width + x, 0, {pixels, channels});
        }
        tile = next;
      }
    });
  }

  void read_inputs(int64_t first, int64_t count, const Transformed& inputs) const {
    const auto padding = [&](size_t d) {
      return is_mirrored_ ? 2 - problem_.geometry.padding[d] : problem_.geometry.padding[d];
    };
    for_each_tile<4>(
        source_, first, count, padding(0), padding(1), [&](int64_t row, const Square<4>& square) {
          transform<Matrix::BTransposed, 4, 4>(square, inputs.row(row), source_.shape[1]);
        });
  }

  const ConvolutionProblem& problem_;
  bool is_mirrored_;
  const TensorView& source_;
  const TensorView& result_;
  int64_t filters_;
  int64_t channels_;
  /// The tiles of one sample, in height and in width.
  int64_t down_;
  int64_t across_;
  int64_t tiles_;
  /// The tiles that are transformed at a time.
  int64_t block_;
};

bool solve_winograd(const ConvolutionProblem& problem) {
  const ConvolutionGeometry& geometry = problem.geometry;
  const Dims ones{1, 1};
  if (kLanes < 4 || geometry.kernel_size != Dims{3, 3} || geometry.stride != ones ||
      geometry.dilation != ones || geometry.groups != 1) {
    return false;
  }
  const Winograd winograd(problem);
  if (!winograd.is_efficient()) return false;
  problem.pass == ConvolutionPass::WeightGradient ? winograd.write_weight()
                                                  : winograd.write_image();
  return true;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(solve_winograd);

bool convolve_by_winograd(const ConvolutionProblem& problem) {
  return HWY_DYNAMIC_DISPATCH(solve_winograd)(problem);
}

}  // namespace plait::cpu
#endif
