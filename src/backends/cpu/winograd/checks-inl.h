// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_WINOGRAD_CHECKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_WINOGRAD_CHECKS_INL_H_
#undef PLAIT_CPU_WINOGRAD_CHECKS_INL_H_
#else
#define PLAIT_CPU_WINOGRAD_CHECKS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/threads.h"
#include "backends/cpu/winograd/magnitudes-inl.h"
#include "backends/cpu/winograd/transforms-inl.h"

// The transforms mix a whole tile, so each result's rounding error follows the largest value in it,
// where a direct sum's follows only the values that it adds. These checks find the results for
// which that makes a difference. They depend on the values alone, and never on the threads.

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE::winograd {

/// A zero tap must keep its pixel out altogether, as causal and blind-spot kernels need.
class WeightCheck {
 public:
  /// A large layer has a few zeros by chance, above all if it was stored in float16.
  explicit WeightCheck(int64_t taps) : zeros_left_(taps >> 17) {}

  void add(const WeightNote& note) {
    if (!note.is_moderate) is_moderate_ = false;
    if (note.zeros > 0) zeros_left_ -= note.zeros;
  }
  bool has_passed() const { return is_moderate_ && zeros_left_ >= 0; }

 private:
  std::atomic<int64_t> zeros_left_;
  std::atomic<bool> is_moderate_ = true;
};

/// Appends the pixels of `result` whose windows in `source` are too small for their tiles.
inline void find_unsafe_pixels(const TiledImage& source, const TensorView& result, Tiles tiles,
                               const TileNote* notes, std::vector<int64_t>& pixels) {
  const int64_t height = result.shape[2];
  const int64_t width = result.shape[3];
  for (int64_t tile = tiles.first; tile < tiles.first + tiles.count; ++tile) {
    const TileNote& note = notes[tile - tiles.first];
    if (note.is_even && is_moderate(note.largest)) continue;
    const auto square = source.pixel_magnitudes<6>(tile);
    const int64_t strip = tile / source.across;
    const int64_t y = strip % source.down * 4;
    const int64_t x = tile % source.across * 4;
    for (int64_t i = 0; i < std::min<int64_t>(4, height - y); ++i) {
      for (int64_t j = 0; j < std::min<int64_t>(4, width - x); ++j) {
        float window = 0;
        for (int64_t tap = 0; tap < 9; ++tap) {
          window = std::max(window, square[i + tap / 3][j + tap % 3]);
        }
        if (is_moderate(note.largest) && note.largest <= kSpread * window) continue;
        pixels.push_back((strip / source.down * height + y + i) * width + x + j);
      }
    }
  }
}

/// The sum of the squares of the terms that each tap's gradient takes from one tile.
inline std::array<double, 9> squared_terms(const TiledImage& input, const TiledImage& grad,
                                           int64_t tile) {
  const auto inputs = input.pixel_magnitudes<6>(tile);
  const auto grads = grad.pixel_magnitudes<4>(tile);
  std::array<double, 9> sums{};
  for (int64_t tap = 0; tap < 9; ++tap) {
    for (int64_t i = 0; i < 4; ++i) {
      for (int64_t j = 0; j < 4; ++j) {
        const double term = double{grads[i][j]} * inputs[i + tap / 3][j + tap % 3];
        sums[tap] += term * term;
      }
    }
  }
  return sums;
}

/// Whether the rounding of all tiles together is small beside the terms of each tap's direct sum.
/// Those terms are looked at only until there are enough, which a small share of the tiles mostly
/// is.
inline bool is_weight_gradient_safe(const TiledImage& input, const TiledImage& grad,
                                    std::span<const TileNote> of_input,
                                    std::span<const TileNote> of_grad) {
  // A prime, so that one round's tiles do not all lie at the image's edge.
  constexpr int64_t kRounds = 61;
  const int64_t tiles = std::ssize(of_input);
  double rounding = 0;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    if (!is_moderate(of_input[tile].largest) || !is_moderate(of_grad[tile].largest)) return false;
    const double product = double{of_input[tile].largest} * of_grad[tile].largest;
    rounding += product * product;
  }
  std::array<double, 9> totals{};
  std::vector<std::array<double, 9>> terms;
  const int64_t grain = grain_for(36 * (input.channels() + grad.channels()));
  for (int64_t round = 0; round < std::min(kRounds, tiles); ++round) {
    terms.resize(ceil_div(tiles - round, kRounds));
    parallel_for(std::ssize(terms), grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        terms[i] = squared_terms(input, grad, round + i * kRounds);
      }
    });
    for (const auto& of_tile : terms) {
      for (int64_t tap = 0; tap < 9; ++tap) totals[tap] += of_tile[tap];
    }
    if (rounding <= kSpread * kSpread * std::ranges::min(totals)) return true;
  }
  return false;
}

}  // namespace plait::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
