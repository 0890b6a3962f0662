#include "backends/cpu/kernels/convolution/sweep.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/programs/epilogue.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

constexpr auto kFloatBytes = static_cast<int64_t>(sizeof(float));

bool joins_equal_places(const Axis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0 && axis.input == axis.output;
}

}  // namespace

Sweep::Sweep(const ConvolutionProblem& problem)
    : problem_(problem),
      is_transposed_(problem.pass == ConvolutionPass::DataGradient),
      axes_(axes_of(problem.geometry)),
      source_(problem.source()),
      result_(problem.result()),
      source_step_(is_transposed_ ? 1 : axes_[2].stride),
      result_step_(is_transposed_ ? axes_[2].stride : 1) {
  // To a 1x1 kernel, all pixels are one row.
  if (std::ranges::all_of(axes_, joins_equal_places)) {
    const int64_t pixels = result_.count();
    static_cast<Grid&>(source_) = static_cast<Grid&>(result_) = {1, 1, 1, pixels};
    axes_ = {Axis{}, Axis{}, Axis{pixels, pixels}};
  }
  for (int64_t first = 0; first < std::min(result_step_, result_.width); ++first) {
    phases_.push_back(phase_at(first));
  }
  constexpr int64_t kPieceElements = 8192;
  constexpr int64_t kWholeTiles = 48;
  const int64_t most = ceil_div(kPieceElements, std::max(source_.channels, result_.channels));
  piece_width_ = ceil_div(most, kWholeTiles) * kWholeTiles;
  if (result_.width < 2 * piece_width_) piece_width_ = result_.width;
  pieces_ = {result_.samples, result_.depth, result_.height, ceil_div(result_.width, piece_width_)};
}

Sweep::Phase Sweep::phase_at(int64_t first) const {
  const Axis& width = axes_[2];
  const int64_t count = ceil_div(result_.width - first, result_step_);
  Phase phase{{}, {count}};
  for (int64_t tap = 0; tap < width.kernel; ++tap) {
    const int64_t distance = is_transposed_ ? first - width.shift(tap) : width.shift(tap);
    if (distance % result_step_ != 0) continue;
    const int64_t shift = distance / result_step_;
    const int64_t begin = std::max<int64_t>(ceil_div(-shift, source_step_), 0);
    const int64_t end = std::min(ceil_div(source_.width - shift, source_step_), count);
    if (begin >= end) continue;
    phase.columns.push_back({tap, shift, begin, end});
    if (begin > 0) phase.cuts.push_back(begin);
    phase.cuts.push_back(end);
  }
  std::ranges::sort(phase.cuts);
  phase.cuts.erase(std::unique(phase.cuts.begin(), phase.cuts.end()), phase.cuts.end());
  return phase;
}

int64_t Sweep::runs_in_row() const {
  int64_t runs = 0;
  for (const Phase& phase : phases_) runs += std::ssize(phase.cuts);
  return runs;
}

int64_t Sweep::first_pixel(const Piece& piece) const {
  return (piece.result - result_.view.data<float>()) / result_.channels + piece.begin;
}

void Sweep::find(int64_t index, Piece& piece) const {
  const auto& [depth, height, width] = axes_;
  const auto partner = is_transposed_ ? &Axis::output_of : &Axis::input_of;
  const Place place = pieces_.place(index);
  piece.begin = place.x * piece_width_;
  piece.end = std::min(piece.begin + piece_width_, result_.width);
  piece.result = result_.find<float>({place.sample, place.z, place.y, 0});
  piece.rows.clear();
  for (int64_t i = 0; i < depth.kernel; ++i) {
    const int64_t z = (depth.*partner)(place.z, i);
    for (int64_t j = 0; z >= 0 && j < height.kernel; ++j) {
      const float* row = source_.find<float>({place.sample, z, (height.*partner)(place.y, j), 0});
      if (row != nullptr) piece.rows.push_back({row, (i * height.kernel + j) * width.kernel});
    }
  }
}

void Sweep::announce(const Piece& next, Piece& present) const {
  // A part of a row needs only what the tap that is furthest ahead will read.
  int64_t begin = 0;
  int64_t end = source_.width;
  if (pieces_.width > 1) {
    const Axis& width = axes_[2];
    const auto ahead = [&](int64_t x) {
      return std::clamp<int64_t>(is_transposed_ ? (x + width.padding) / width.stride
                                                : x * width.stride + width.shift(width.kernel - 1),
                                 0, source_.width);
    };
    begin = next.begin == 0 ? 0 : ahead(next.begin);
    end = ahead(next.end);
  }
  // Rows that the present piece reads are in cache. Both lists run the same way through memory.
  auto known = present.rows.begin();
  for (const Tap& row : next.rows) {
    const auto found = std::ranges::find(known, present.rows.end(), row.source, &Tap::source);
    if (pieces_.width == 1 && found != present.rows.end()) {
      known = found;
      continue;
    }
    present.upcoming.add(row.source + begin * source_.channels,
                         (end - begin) * source_.channels * kFloatBytes);
  }
  present.upcoming.add(next.result + next.begin * result_.channels,
                       (next.end - next.begin) * result_.channels * kFloatBytes);
}

void Sweep::for_each_run(Piece& piece, FunctionRef<void(const Run&)> body) const {
  const bool columns_adjoin = !is_transposed_ && axes_[2].dilation == 1 && !piece.rows.empty();
  for (int64_t first = 0; first < std::ssize(phases_); ++first) {
    const Phase& phase = phases_[first];
    int64_t at = std::max<int64_t>(ceil_div(piece.begin - first, result_step_), 0);
    const int64_t last = ceil_div(piece.end - first, result_step_);
    for (auto cut = std::ranges::upper_bound(phase.cuts, at); at < last; at = *cut++) {
      piece.taps.clear();
      for (const Tap& row : piece.rows) {
        for (const Column& column : phase.columns) {
          if (at < column.begin || at >= column.end) continue;
          piece.taps.push_back({row.source + (at * source_step_ + column.shift) * source_.channels,
                                row.number + column.tap});
        }
      }
      body({piece.result + (first + at * result_step_) * result_.channels,
            std::min(*cut, last) - at, result_step_ * result_.channels,
            source_step_ * source_.channels, piece.taps,
            columns_adjoin ? std::ssize(piece.taps) / std::ssize(piece.rows) : 1, piece.upcoming});
    }
  }
}

void Sweep::visit(int64_t begin, int64_t end, int64_t tile_size, Kernel kernel,
                  const Epilogue* epilogue) const {
  std::array<Piece, 2> both;
  find(begin, both[begin % 2]);
  int64_t finished = first_pixel(both[begin % 2]);
  // The pixels whose epilogue has yet to run.
  int64_t waiting = 0;
  for (int64_t index = begin; index < end; ++index) {
    Piece& piece = both[index % 2];
    const int64_t pixels = piece.end - piece.begin;
    piece.upcoming.clear();
    if (epilogue != nullptr) epilogue->announce(finished + waiting, pixels, piece.upcoming);
    if (index + 1 < end) {
      find(index + 1, both[1 - index % 2]);
      announce(both[1 - index % 2], piece);
    }
    piece.upcoming.spread_over(ceil_div(pixels * result_.channels, tile_size));
    kernel(piece);
    waiting += pixels;
    if (epilogue != nullptr &&
        (index + 1 == end || waiting * result_.channels >= Epilogue::kPartElements)) {
      epilogue->run(finished, 0, {waiting, result_.channels});
      finished += std::exchange(waiting, 0);
    }
  }
}

void Sweep::write(int64_t tile_size, Kernel kernel) const {
  const Epilogue* epilogue = problem_.epilogue == nullptr
                                 ? nullptr
                                 : problem_.epilogue->claim(result_.view.bytes(), result_.channels);
  constexpr int64_t kMultiplicationsAtOnce = 8;
  const int64_t work = piece_width_ * problem_.weight.numel() / kMultiplicationsAtOnce;
  // Several tasks for each thread keep a slow core from holding the others up.
  constexpr int64_t kTasksForEach = 8;
  const int64_t span =
      std::max(grain_for(work), ceil_div(pieces(), kTasksForEach * available_threads()));
  share_out(ceil_div(pieces(), span), [&](Tasks& tasks) {
    while (const auto task = tasks.next()) {
      visit(*task * span, std::min((*task + 1) * span, pieces()), tile_size, kernel, epilogue);
    }
  });
}

}  // namespace plait::cpu
