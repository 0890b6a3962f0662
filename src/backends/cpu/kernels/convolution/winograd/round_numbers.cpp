#include "backends/cpu/kernels/convolution/winograd/round_numbers.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace plait::cpu::winograd {
namespace {

/// The bits that some numbers use. Magnitudes are kept as integers, which order alike and
/// vectorize.
class UsedBits {
 public:
  template <typename T>
  void add(const T* values, int64_t count) {
    constexpr int32_t kFraction = (1 << 23) - 1;
    int32_t largest = largest_;
    int32_t finest = finest_;
    for (int64_t i = 0; i < count; ++i) {
      const int32_t bits = std::bit_cast<int32_t>(static_cast<float>(values[i])) & INT32_MAX;
      const int32_t without_last = (bits & kFraction) == 0 ? 0 : bits & (bits - 1);
      const float last = std::bit_cast<float>(bits) - std::bit_cast<float>(without_last);
      largest = std::max(largest, bits);
      finest = std::min(finest, bits == 0 ? kInfinity : std::bit_cast<int32_t>(last));
    }
    largest_ = largest;
    finest_ = finest;
  }

  bool are_round() const {
    const auto finest = std::bit_cast<float>(finest_);
    return finest >= 1 || std::bit_cast<float>(largest_) <= 1024 * finest;
  }

 private:
  static constexpr int32_t kInfinity = 0x7F800000;

  int32_t largest_ = 0;
  /// The least that the last set bit of any number is worth.
  int32_t finest_ = kInfinity;
};

template <typename T>
bool are_both_round_in(const TensorView& first, const TensorView& second) {
  // Taking turns ends the search as soon as either image shows a number that is not round.
  constexpr int64_t kTurn = 256;
  const auto goes_on = [&](const TensorView& image, int64_t from, UsedBits& used) {
    if (from < image.numel())
      used.add(image.data<T>() + from, std::min(kTurn, image.numel() - from));
    return used.are_round();
  };
  UsedBits of_first;
  UsedBits of_second;
  for (int64_t from = 0; from < std::max(first.numel(), second.numel()); from += kTurn) {
    if (!goes_on(first, from, of_first) || !goes_on(second, from, of_second)) return false;
  }
  return true;
}

}  // namespace

bool has_round_filter(const TensorView& taps) {
  const int64_t count = taps.shape[0];
  for (int64_t filter = 0; filter < taps.shape[2]; ++filter) {
    const float* values = taps.data<float>() + filter * taps.strides[2];
    UsedBits used;
    for (int64_t i = 0; i < count * taps.shape[1] && used.are_round(); ++i) {
      used.add(values + i % count * taps.strides[0] + i / count * taps.strides[1], 1);
    }
    if (used.are_round()) return true;
  }
  return false;
}

bool are_both_round(const TensorView& first, const TensorView& second) {
  return first.dtype == DType::BFloat16 ? are_both_round_in<BFloat16>(first, second)
                                        : are_both_round_in<float>(first, second);
}

}  // namespace plait::cpu::winograd
