// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_WINOGRAD_BLOCKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_WINOGRAD_BLOCKS_INL_H_
#undef PLAIT_CPU_WINOGRAD_BLOCKS_INL_H_
#else
#define PLAIT_CPU_WINOGRAD_BLOCKS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "backends/cpu/kernels/convolution/winograd/transforms-inl.h"

// The order in which tiles go through the cache.

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE::winograd {

/// Cuts the tiles evenly into blocks. In a volume with large planes they *descend*: each lies one
/// plane beneath the one before it, with which it shares all layers but one.
class TileBlocks {
 public:
  /// A block has about `most` tiles or fewer, in whole `unit`s. `parts` can share blocks evenly.
  TileBlocks(const TiledImage& source, int64_t most, int64_t unit, int64_t parts = 1)
      : descent_(descends(source) ? source.grid.depth : 1),
        runs_(descent_ > 1 ? source.grid.samples * descent_ : 1),
        run_(source.grid.count() / runs_),
        unit_(unit),
        units_(ceil_div(run_, unit)),
        pieces_(descent_ > 1 ? ceil_div(run_, most)
                             : std::min(units_, ceil_div(run_, most * parts) * parts)) {}

  static bool descends(const TiledImage& source) {
    const int64_t plane = source.grid.height * source.grid.width;
    return source.layers > 1 && plane >= 16 && 8 * ceil_div(plane, kRows) * kRows <= 9 * plane;
  }

  int64_t count() const { return runs_ * pieces_; }
  int64_t largest() const { return ceil_div(units_, pieces_) * unit_; }
  bool is_beneath(int64_t index, int64_t other) const {
    return index == other + 1 && index % descent_ > 0;
  }

  /// Empty from `count()` on.
  Tiles operator[](int64_t index) const {
    if (index >= count()) return {};
    const int64_t piece = index / descent_ % pieces_;
    const int64_t run = index / descent_ / pieces_ * descent_ + index % descent_;
    return {run * run_ + start(piece), start(piece + 1) - start(piece)};
  }

 private:
  int64_t start(int64_t piece) const { return std::min(run_, units_ * piece / pieces_ * unit_); }

  int64_t descent_;
  /// What is cut up: each plane, or all tiles as one.
  int64_t runs_;
  int64_t run_;
  int64_t unit_;
  int64_t units_;
  int64_t pieces_;
};

/// The spectra of a block's layers, side by side as if they were more channels. Their slots form a
/// ring, so that a descent transforms each plane once.
class LayerRing {
 public:
  LayerRing(const TiledImage& source, const TileBlocks& blocks)
      : source_(source),
        blocks_(blocks),
        spectrum_(blocks.largest(), source.layers * source.vectors) {}

  const Spectrum& spectrum() const { return spectrum_; }
  /// The vector at which the first layer starts.
  int64_t turn() const { return first_slot_ * source_.vectors; }

  /// Calls `read(layer, its spectrum, its slot)` for those of a block that it does not hold yet.
  void load(int64_t block, FunctionRef<void(const TiledImage&, const Spectrum&, int64_t)> read) {
    const int64_t kept = kept_for(block);
    first_slot_ = kept > 0 ? (first_slot_ + 1) % source_.layers : 0;
    held_ = block;
    for (int64_t layer = kept; layer < source_.layers; ++layer) {
      const int64_t slot = (first_slot_ + layer) % source_.layers;
      read(source_.layer(layer), spectrum_.from(slot * source_.vectors), slot);
    }
  }

  /// Adds what loading this block next will read.
  void announce(int64_t block, Upcoming& upcoming) const {
    for (int64_t layer = kept_for(block); layer < source_.layers; ++layer) {
      source_.layer(layer).announce(blocks_[block], 6, upcoming);
    }
  }

 private:
  int64_t kept_for(int64_t block) const {
    return blocks_.is_beneath(block, held_) ? source_.layers - 1 : 0;
  }

  const TiledImage& source_;
  const TileBlocks& blocks_;
  OwnedSpectrum spectrum_;
  int64_t first_slot_ = 0;
  int64_t held_ = -1;
};

}  // namespace plait::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
