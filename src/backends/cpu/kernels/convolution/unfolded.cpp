// Convolution as matrix products. A patch is what one output position reads from one group of
// channels, ordered as a channels-last filter is. Patches are unfolded a tile at a time, so that
// they stay in cache.

#include <algorithm>
#include <cstdint>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/convolution/shares.h"
#include "backends/cpu/kernels/convolution/volume.h"
#include "backends/cpu/kernels/products/gemm.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

/// Finds the patches of a problem in its input.
class Patches {
 public:
  explicit Patches(const ConvolutionProblem& problem)
      : input_(as_triple(problem.geometry.input_size, 1)),
        kernel_(as_triple(problem.geometry.kernel_size, 1)),
        output_(as_triple(problem.geometry.output_size, 1)),
        stride_(as_triple(problem.geometry.stride, 1)),
        padding_(as_triple(problem.geometry.padding, 0)),
        dilation_(as_triple(problem.geometry.dilation, 1)),
        channels_(problem.input.shape[1]),
        group_channels_(problem.weight.shape[1]) {}

  /// Walks the patches of `count` output positions from `first`, counted through the batch. Each
  /// run that is contiguous in the input is given to `visit(patch_offset, input_offset, length)`.
  /// Padding is skipped.
  template <typename Visit>
  void for_each_run(int64_t first, int64_t count, int64_t group, const Visit& visit) const {
    const int64_t line = kernel_[2] * group_channels_;
    const bool taps_adjoin = dilation_[2] == 1 && group_channels_ == channels_;
    int64_t x = first % output_[2];
    int64_t output_row = first / output_[2];
    for (int64_t done = 0; done < count; x = 0, ++output_row) {
      const int64_t width = std::min(output_[2] - x, count - done);
      const int64_t y = output_row % output_[1];
      const int64_t z = output_row / output_[1] % output_[0];
      const int64_t sample = output_row / output_[1] / output_[0];
      for (int64_t tap = 0; tap < kernel_[0] * kernel_[1]; ++tap) {
        const int64_t from_z = position(0, z, tap / kernel_[1]);
        const int64_t from_y = position(1, y, tap % kernel_[1]);
        if (!is_inside(0, from_z) || !is_inside(1, from_y)) continue;
        const int64_t row = ((sample * input_[0] + from_z) * input_[1] + from_y) * input_[2];
        for (int64_t i = 0; i < width; ++i) {
          const int64_t patch = (done + i) * size() + tap * line;
          const int64_t from_x = position(2, x + i, 0);
          if (taps_adjoin && from_x >= 0 && from_x + kernel_[2] <= input_[2]) {
            visit(patch, (row + from_x) * channels_, line);
            continue;
          }
          for (int64_t t = 0; t < kernel_[2]; ++t) {
            const int64_t column = from_x + t * dilation_[2];
            if (!is_inside(2, column)) continue;
            visit(patch + t * group_channels_, (row + column) * channels_ + group * group_channels_,
                  group_channels_);
          }
        }
      }
      done += width;
    }
  }

  /// The elements of one patch.
  int64_t size() const { return kernel_[0] * kernel_[1] * kernel_[2] * group_channels_; }

 private:
  int64_t position(size_t dim, int64_t output, int64_t tap) const {
    return output * stride_[dim] + tap * dilation_[dim] - padding_[dim];
  }
  bool is_inside(size_t dim, int64_t position) const {
    return position >= 0 && position < input_[dim];
  }

  Triple input_;
  Triple kernel_;
  Triple output_;
  Triple stride_;
  Triple padding_;
  Triple dilation_;
  int64_t channels_;
  int64_t group_channels_;
};

template <typename T>
class UnfoldedConvolution {
 public:
  explicit UnfoldedConvolution(const ConvolutionProblem& problem)
      : patches_(problem),
        dtype_(problem.input.dtype),
        input_(problem.input.data<T>()),
        weight_(problem.weight.data<T>()),
        bias_(problem.bias.defined ? problem.bias.data<T>() : nullptr),
        output_(problem.output.data<T>()),
        batch_(problem.input.shape[0]),
        sample_size_(problem.input.numel() / batch_),
        groups_(problem.geometry.groups),
        channels_(problem.output.shape[1]),
        filters_(channels_ / groups_),
        positions_(problem.output.numel() / channels_),
        tile_(std::clamp<int64_t>(kTileElements / patches_.size(), 64, 1024)) {}

  void forward() const {
    parallel_for(ceil_div(positions_, tile_), grain(tile_), [&](int64_t begin, int64_t end) {
      for_each_tile(begin * tile_, std::min(end * tile_, positions_), [&](const Tile& tile) {
        unfold(tile);
        gemm({.dtype = dtype_,
              .m = tile.count,
              .n = filters_,
              .k = patches_.size(),
              .a = {tile.patches, patches_.size()},
              .b = {weight_ + filter_offset(tile), patches_.size(), true},
              .c = output_of(tile),
              .c_stride = channels_,
              .bias = bias_ == nullptr ? nullptr : bias_ + tile.group * filters_});
      });
    });
  }

  /// Patches overlap within a sample, so each sample belongs to one thread.
  void data_gradient() const {
    const int64_t per_sample = positions_ / batch_;
    parallel_for(batch_, grain(per_sample), [&](int64_t begin, int64_t end) {
      std::fill(input_ + begin * sample_size_, input_ + end * sample_size_, T{0});
      for (int64_t sample = begin; sample < end; ++sample) {
        for_each_tile(sample * per_sample, (sample + 1) * per_sample, [&](const Tile& tile) {
          gemm({.dtype = dtype_,
                .m = tile.count,
                .n = patches_.size(),
                .k = filters_,
                .a = {output_of(tile), channels_},
                .b = {weight_ + filter_offset(tile), patches_.size()},
                .c = tile.patches,
                .c_stride = patches_.size()});
          fold(tile);
        });
      }
    });
  }

  void weight_gradient() const {
    const int64_t weight_size = channels_ * patches_.size();
    const int64_t share_size = weight_size + channels_;
    const int64_t most_shares = std::clamp<int64_t>(kShareElements / share_size, 1, 32);
    const int64_t span = ceil_div(ceil_div(positions_, tile_), most_shares) * tile_;
    const int64_t shares = ceil_div(positions_, span);
    const Scratch scratch(shares * share_size * itemsize(dtype_));
    T* const sums = scratch.data<T>();

    parallel_for(shares, grain(span), [&](int64_t begin, int64_t end) {
      for (int64_t share = begin; share < end; ++share) {
        T* const sum = sums + share * share_size;
        std::fill_n(sum, share_size, T{0});
        for_each_tile(share * span, std::min((share + 1) * span, positions_),
                      [&](const Tile& tile) { add_weight_gradient(tile, sum, sum + weight_size); });
      }
    });
    add_shares(sums, shares, share_size);
    std::copy_n(sums, weight_size, weight_);
    if (bias_ != nullptr) std::copy_n(sums + weight_size, channels_, bias_);
  }

 private:
  static constexpr int64_t kTileElements = 1 << 16;
  /// Bounds the memory of the weight gradient's shares.
  static constexpr int64_t kShareElements = 1 << 21;

  /// One group of channels at `count` output positions, and room for their patches.
  struct Tile {
    int64_t first;
    int64_t count;
    int64_t group;
    T* patches;
  };

  static void add(T* sums, const T* terms, int64_t count) {
    for (int64_t i = 0; i < count; ++i) sums[i] += terms[i];
  }

  int64_t grain(int64_t positions) const {
    return grain_for_multiplications(static_cast<double>(positions) *
                                     static_cast<double>(channels_ * patches_.size()));
  }
  int64_t filter_offset(const Tile& tile) const { return tile.group * filters_ * patches_.size(); }
  T* output_of(const Tile& tile) const {
    return output_ + tile.first * channels_ + tile.group * filters_;
  }

  void for_each_tile(int64_t begin, int64_t end, FunctionRef<void(const Tile&)> visit) const {
    const Scratch room(std::min(tile_, end - begin) * patches_.size() * itemsize(dtype_));
    for (int64_t first = begin; first < end; first += tile_) {
      for (int64_t group = 0; group < groups_; ++group) {
        visit({first, std::min(tile_, end - first), group, room.data<T>()});
      }
    }
  }

  void unfold(const Tile& tile) const {
    std::fill_n(tile.patches, tile.count * patches_.size(), T{0});
    patches_.for_each_run(tile.first, tile.count, tile.group,
                          [&](int64_t patch, int64_t input, int64_t length) {
                            std::copy_n(input_ + input, length, tile.patches + patch);
                          });
  }

  void fold(const Tile& tile) const {
    patches_.for_each_run(tile.first, tile.count, tile.group,
                          [&](int64_t patch, int64_t input, int64_t length) {
                            add(input_ + input, tile.patches + patch, length);
                          });
  }

  void add_weight_gradient(const Tile& tile, T* weight_sum, T* bias_sum) const {
    unfold(tile);
    gemm({.dtype = dtype_,
          .m = filters_,
          .n = patches_.size(),
          .k = tile.count,
          .a = {output_of(tile), channels_, true},
          .b = {tile.patches, patches_.size()},
          .c = weight_sum + filter_offset(tile),
          .c_stride = patches_.size(),
          .accumulate = true});
    if (bias_ == nullptr) return;
    for (int64_t i = 0; i < tile.count; ++i) {
      add(bias_sum + tile.group * filters_, output_of(tile) + i * channels_, filters_);
    }
  }

  Patches patches_;
  DType dtype_;
  T* input_;
  T* weight_;
  T* bias_;
  T* output_;
  int64_t batch_;
  int64_t sample_size_;
  int64_t groups_;
  /// Of the output.
  int64_t channels_;
  /// In one group.
  int64_t filters_;
  /// Of the output, in the whole batch.
  int64_t positions_;
  /// The positions in a tile.
  int64_t tile_;
};

template <typename T>
void solve(const ConvolutionProblem& problem) {
  const UnfoldedConvolution<T> convolution(problem);
  switch (problem.pass) {
    case ConvolutionPass::Forward:
      return convolution.forward();
    case ConvolutionPass::DataGradient:
      return convolution.data_gradient();
    case ConvolutionPass::WeightGradient:
      return convolution.weight_gradient();
  }
}

}  // namespace

void convolve_unfolded(const ConvolutionProblem& problem) {
  switch (problem.input.dtype) {
    case DType::Float32:
      return solve<float>(problem);
    case DType::Float64:
      return solve<double>(problem);
    default:
      return solve<uint64_t>(problem);
  }
}

}  // namespace plait::cpu
