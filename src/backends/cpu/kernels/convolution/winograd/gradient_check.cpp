#include "backends/cpu/kernels/convolution/winograd/gradient_check.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "backends/cpu/runtime/threads.h"

namespace plait::cpu::winograd {
namespace {

/// How many times the root of a tap's squared terms the root of its bound may be.
constexpr double kSpread = 128;
constexpr double kUnscale = 1 / (kSpread * kInputScale * kGradScale);
/// In the time that a lone sum takes to pass over a word of bits.
constexpr int64_t kTermCost = 4;

using Word = uint32_t;
constexpr int64_t kWordBits = 32;

/// Numbers the pixels of the padded input, so that a tap is a fixed distance from its output.
struct PaddedGrid : Grid {
  PaddedGrid(const Grid& output, int64_t planes)
      : Grid{output.samples, output.depth + planes - 1, output.height + 2, output.width + 2},
        farthest(distance({planes - 1, 2, 2})) {}

  int64_t words() const { return ceil_div(count(), kWordBits); }
  int64_t distance(const Triple& tap) const { return number(Place{}.moved(tap)); }

  int64_t farthest;
};

/// For each channel, a bit for each place of the grid at which it may not be zero.
class Support {
 public:
  /// Rules nothing out.
  explicit Support(const PaddedGrid& grid) : bits_(length_for(grid), ~Word{0}) {}

  template <typename T>
  void find(const PaddedGrid& grid, const Volume& image, const Triple& shift) {
    const int64_t channels = image.channels;
    stride_ = length_for(grid);
    bits_.assign(channels * stride_, 0);
    parallel_for(grid.words(), grain_for(kWordBits * channels), [&](int64_t begin, int64_t end) {
      std::vector<Word> words(channels);
      for (int64_t word = begin; word < end; ++word) {
        std::ranges::fill(words, 0);
        for (int64_t bit = 0; bit < kWordBits; ++bit) {
          const T* pixel = image.find<T>(grid.place(word * kWordBits + bit).moved(shift));
          if (pixel == nullptr) continue;
          for (int64_t c = 0; c < channels; ++c) {
            words[c] |= Word{static_cast<float>(pixel[c]) != 0} << bit;
          }
        }
        for (int64_t c = 0; c < channels; ++c) bits_[c * stride_ + word] = words[c];
      }
    });
  }

  const Word* of(int64_t channel) const { return bits_.data() + channel * stride_; }

 private:
  static int64_t length_for(const PaddedGrid& grid) {
    return grid.words() + grid.farthest / kWordBits + 1;
  }

  std::vector<Word> bits_;
  int64_t stride_ = 0;
};

template <typename T>
class Check {
 public:
  explicit Check(const WeightGradient& gradient)
      : gradient_(gradient),
        corner_{-gradient.padding[0], -gradient.padding[1], -gradient.padding[2]},
        grid_(gradient.grad, gradient.planes),
        inputs_(grid_),
        grads_(grid_),
        step_(grid_.words() * 5 / 13) {
    while (std::gcd(step_, grid_.words()) != 1) ++step_;
  }

  bool run() {
    // Finding the supports takes about the first time, and a direct convolution the second.
    const Dims& shape = gradient_.weight.shape;
    const int64_t finding = grid_.words() * 3 * (shape[0] + shape[1]);
    const int64_t direct = grid_.words() * shape.product() / 2;
    if (run_within(finding)) return true;
    if (!is_finite_) return false;
    // Behind a ReLU, many taps have hardly a term that is not zero. Bits find those few quickly.
    // The terms come in the same order, so it does not matter how far the first attempt got.
    inputs_.find<T>(grid_, gradient_.input, corner_);
    grads_.find<T>(grid_, gradient_.grad, {});
    return run_within(direct);
  }

 private:
  bool run_within(int64_t time) {
    const TensorView& weight = gradient_.weight;
    time_left_ = time;
    const int64_t planes = gradient_.planes;
    const int64_t count = weight.shape[0] * planes;
    // Filters differ widely in how many of their taps need a closer look.
    share_out(count, [&](Tasks& tasks) {
      while (const auto task = tasks.next()) {
        check_plane(*task / planes, *task % planes);
      }
    });
    return is_finite_ && time_left_ >= 0;
  }

  void check_plane(int64_t filter, int64_t z) {
    const TensorView& weight = gradient_.weight;
    const float* bounds =
        gradient_.bounds + (filter * gradient_.planes + z) * gradient_.bounds_stride;
    const int64_t channels = weight.shape[1];
    const int64_t channel_stride = weight.strides[1];
    const int64_t tap_stride = weight.strides.back();
    float* kernels = weight.data<float>() + filter * weight.strides[0] + z * 9 * tap_stride;
    const int64_t allowed = time_left_;
    int64_t time = 0;
    for (int64_t channel = 0; channel < channels && time <= allowed; ++channel) {
      if (!std::isfinite(bounds[channel])) {
        is_finite_ = false;
        return;
      }
      // A large sum has large terms, which settles all but about one tap in a hundred.
      float* taps = kernels + channel * channel_stride;
      float least = std::abs(taps[0]);
      for (int64_t tap = 1; tap < 9; ++tap) {
        least = std::min(least, std::abs(taps[tap * tap_stride]));
      }
      const double enough = bounds[channel] * kUnscale * kUnscale;
      if (double{least} * least >= enough) continue;
      for (int64_t tap = 0; tap < 9; ++tap) {
        float& value = taps[tap * tap_stride];
        if (double{value} * value >= enough) continue;
        time += check_tap(filter, channel, {z, tap / 3, tap % 3}, enough, value);
      }
    }
    time_left_ -= time;
  }

  /// Goes through the tap's terms until their squares are `enough`, and otherwise writes their sum.
  /// Returns the time that it took. The order is scattered, so that no dull region holds it up.
  int64_t check_tap(int64_t filter, int64_t channel, const Triple& tap, double enough,
                    float& value) const {
    const int64_t words = grid_.words();
    const int64_t shift = grid_.distance(tap) % kWordBits;
    const Word* grads = grads_.of(filter);
    const Word* inputs = inputs_.of(channel) + grid_.distance(tap) / kWordBits;
    const Triple reach{corner_[0] + tap[0], corner_[1] + tap[1], corner_[2] + tap[2]};
    const int64_t end = std::min(gradient_.grad.width, gradient_.input.width - reach[2]);
    double sum = 0;
    double squares = 0;
    int64_t time = 0;
    for (int64_t left = words, word = 0; left > 0; --left, ++time) {
      word += word + step_ < words ? step_ : step_ - words;
      const uint64_t pair = uint64_t{inputs[word + 1]} << kWordBits | inputs[word];
      for (Word bits = grads[word] & pair >> shift; bits != 0;) {
        // The bits of one row at a time, since finding a place takes divisions.
        Place row = grid_.place(word * kWordBits + std::countr_zero(bits));
        const int64_t row_bit = std::countr_zero(bits) - std::exchange(row.x, 0);
        const T* grad = gradient_.grad.find<T>(row);
        const T* input = gradient_.input.find<T>(row.moved({reach[0], reach[1], 0}));
        for (; bits != 0 && std::countr_zero(bits) - row_bit < grid_.width; bits &= bits - 1) {
          time += kTermCost;
          const int64_t x = std::countr_zero(bits) - row_bit;
          if (grad == nullptr || input == nullptr || x < -reach[2] || x >= end) continue;
          const double term = double{grad[x * gradient_.grad.channels + filter]} *
                              double{input[(x + reach[2]) * gradient_.input.channels + channel]};
          sum += term;
          squares += term * term;
          if (squares >= enough) return time;
        }
      }
    }
    value = static_cast<float>(sum);
    return time;
  }

  const WeightGradient& gradient_;
  /// Of the first output's window.
  Triple corner_;
  PaddedGrid grid_;
  Support inputs_;
  Support grads_;
  int64_t step_;
  std::atomic<int64_t> time_left_ = 0;
  std::atomic<bool> is_finite_ = true;
};

}  // namespace

bool make_safe(const WeightGradient& gradient) {
  return gradient.input.view.dtype == DType::BFloat16 ? Check<BFloat16>(gradient).run()
                                                      : Check<float>(gradient).run();
}

}  // namespace plait::cpu::winograd
