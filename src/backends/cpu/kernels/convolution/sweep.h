#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/convolution/volume.h"
#include "backends/cpu/simd/upcoming.h"
#include "core/function_ref.h"

namespace plait::cpu {

struct Tap {
  /// The channels that it reads for a run's first pixel.
  const float* source;
  /// Its place in the kernel, in row-major order.
  int64_t number;
};

/// Evenly spaced pixels of one row of the result, at all of which the same taps miss the padding.
struct Run {
  float* result;
  int64_t count;
  /// In elements, from one pixel to the next.
  int64_t result_step;
  int64_t source_step;
  std::span<const Tap> taps;
  /// The taps come in groups of this many, which follow each other in the source and in the kernel.
  int64_t adjoining;
  Upcoming& upcoming;
};

/// A row of the result, or a part of a long one.
struct Piece {
  /// At the row's first pixel.
  float* result = nullptr;
  /// Along the row.
  int64_t begin = 0;
  int64_t end = 0;
  /// The first tap of each of the kernel's rows that meets the source, at that row's first pixel.
  std::vector<Tap> rows;
  /// To be stepped with each tile.
  Upcoming upcoming;
  /// Room for a run's.
  std::vector<Tap> taps;
};

/// Walks along a float32 problem's result, so that a kernel needs to know nothing of ranks,
/// strides, dilation or padding.
class Sweep {
 public:
  using Kernel = FunctionRef<void(Piece&)>;

  explicit Sweep(const ConvolutionProblem& problem);

  const Volume& source() const { return source_; }
  const Volume& result() const { return result_; }
  int64_t pieces() const { return pieces_.count(); }
  /// The runs into which the padding and the stride cut a row.
  int64_t runs_in_row() const;

  /// Gives the kernel these pieces, while the memory of each next one is fetched. The kernel's
  /// tiles hold about `tile_size` elements of the result.
  void visit(int64_t begin, int64_t end, int64_t tile_size, Kernel kernel,
             const Epilogue* epilogue = nullptr) const;

  /// Visits all pieces in parallel, and runs the problem's epilogue on each while it is in cache.
  void write(int64_t tile_size, Kernel kernel) const;

  void for_each_run(Piece& piece, FunctionRef<void(const Run&)> body) const;

 private:
  /// A tap along the width. It reads pixel `shift` for a phase's first, and serves [begin, end).
  struct Column {
    int64_t tap;
    int64_t shift;
    int64_t begin;
    int64_t end;
  };
  /// Every `stride`th pixel of a data gradient's row has the same taps. Other rows are one phase.
  struct Phase {
    std::vector<Column> columns;
    /// In order, where a column begins or ends, and then the number of pixels.
    std::vector<int64_t> cuts;
  };

  Phase phase_at(int64_t first) const;
  int64_t first_pixel(const Piece& piece) const;
  void find(int64_t index, Piece& piece) const;
  void announce(const Piece& next, Piece& present) const;

  const ConvolutionProblem& problem_;
  bool is_transposed_;
  std::array<Axis, 3> axes_;
  Volume source_;
  Volume result_;
  /// In pixels, from one of a phase to the next.
  int64_t source_step_;
  int64_t result_step_;
  std::vector<Phase> phases_;
  int64_t piece_width_;
  Grid pieces_{};
};

}  // namespace plait::cpu
