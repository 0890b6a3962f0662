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
#include <vector>

#include "backends/cpu/kernels/convolution/winograd/gradient_check.h"
#include "backends/cpu/kernels/convolution/winograd/magnitudes-inl.h"
#include "backends/cpu/kernels/convolution/winograd/transforms-inl.h"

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

/// Transforms tiles for an image, and writes a note on each.
inline void read_with_notes(const TiledImage& image, Tiles tiles, const Spectrum& to,
                            TileNote* notes) {
  VI all = hn::Zero(DI());
  VI middle[4] = {};
  const auto note_square = [&](int64_t row, int64_t vector, auto square, VI largest) HWY_ATTR {
    all = hn::Max(all, largest);
    for (int64_t i = 0; i < 4; ++i) {
      middle[i] =
          hn::Max(middle[i], magnitudes(load_widened(D(), square.at(2 + i / 2, 2 + i % 2))));
    }
    if (vector + 1 < image.vectors) return;
    TileNote note{largest_lane(all), true};
    const VI least = magnitudes(hn::Set(D(), note.largest / kSpread));
    for (VI& pixel : middle) {
      note.is_even &= !hn::AllTrue(DI(), hn::Lt(pixel, least));
      pixel = hn::Zero(DI());
    }
    all = hn::Zero(DI());
    notes[row] = note;
  };
  image.read<Matrix::BTransposed>(tiles, to, note_square);
}

/// Appends the result's pixels whose windows in `source` are too small for their tiles. `notes` has
/// a list for each layer, in any order and `stride` apart.
inline void find_unsafe_pixels(const TiledImage& source, const Grid& result, Tiles tiles,
                               const TileNote* notes, int64_t stride,
                               std::vector<int64_t>& pixels) {
  const int64_t step = source.step;
  const int64_t side = 7 - step;
  for (int64_t row = 0; row < tiles.count; ++row) {
    // Every window reaches into the layer with the largest value, so that one's note decides.
    TileNote note = notes[row];
    for (int64_t layer = 1; layer < source.layers; ++layer) {
      const TileNote& other = notes[layer * stride + row];
      if (other.largest > note.largest || !is_moderate(other.largest)) note = other;
    }
    if (note.is_even && is_moderate(note.largest)) continue;
    const auto square = source.pixel_magnitudes(tiles.first + row);
    const auto [sample, z, down, across] = source.grid.place(tiles.first + row);
    const int64_t y = down * step;
    const int64_t x = across * step;
    for (int64_t i = 0; i < std::min(step, result.height - y); ++i) {
      std::array<float, 6> columns{};
      for (int64_t tap = 0; tap < side; ++tap) {
        for (int64_t j = 0; j < 6; ++j) columns[j] = std::max(columns[j], square[i + tap][j]);
      }
      for (int64_t j = 0; j < std::min(step, result.width - x); ++j) {
        const float window = *std::max_element(&columns[j], &columns[j] + side);
        if (is_moderate(note.largest) && note.largest <= kSpread * window) continue;
        pixels.push_back(result.number({sample, z, y + i, x + j}));
      }
    }
  }
}

/// Transforms tiles for a weight's gradient, together with their factors of its bounds.
template <Matrix kMatrix>
void read_with_bounds(const TiledImage& image, Tiles tiles, const Spectrum& to) {
  // Raising small factors keeps their products from underflowing, and errs on the safe side.
  constexpr float kLeast = 0x1p-31F;
  const V scale =
      hn::Set(D(), kMatrix == Matrix::A ? cpu::winograd::kGradScale : cpu::winograd::kInputScale);
  image.read<kMatrix>(
      tiles, to, [&](int64_t row, int64_t vector, auto /*square*/, VI largest) HWY_ATTR {
        const VI scaled = magnitudes(hn::Mul(hn::BitCast(D(), largest), scale));
        const VI raised = hn::Max(scaled, magnitudes(hn::Set(D(), kLeast)));
        const V factor =
            hn::BitCast(D(), hn::IfThenZeroElse(hn::Eq(largest, hn::Zero(DI())), raised));
        hn::Store(hn::Mul(factor, factor), D(), to.at(kBounds, vector, row));
      });
}

}  // namespace plait::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
