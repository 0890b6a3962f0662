#include <algorithm>
#include <array>
#include <optional>

#include "backends/cpu/programs/evaluator.h"
#include "backends/cpu/programs/loop_nest.h"
#include "backends/cpu/programs/programs.h"
#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

/// With fewer tiles of results than this, each is also split along the reduced loops. The split
/// follows from the shape alone, so that the thread count cannot change the rounding.
constexpr int64_t kWantedTasks = 256;
constexpr int64_t kTotalBytes = 8;
constexpr int64_t kGroupedRows = 8;

bool is_reduced(const Loop& loop) { return loop.strides[0] == 0; }

DType total_dtype(const ProgramCall& call) {
  if (is_floating_point(call.compute)) return DType::Float64;
  return call.compute == DType::UInt64 ? DType::UInt64 : DType::Int64;
}

/// The Program without its last step, if that only squares a value or takes its size for a sum.
std::optional<Program> without_last_term(const ProgramCall& call) {
  const Instruction& last = call.program.instructions.back();
  const bool squares = last.opcode == Opcode::Mul && last.arguments[0] == last.arguments[1];
  if (call.reducer != Reducer::Sum || !is_floating_point(call.compute) ||
      !(squares || last.opcode == Opcode::Abs)) {
    return std::nullopt;
  }
  Program rest = call.program;
  rest.instructions.pop_back();
  rest.outputs = {last.arguments[0]};
  return rest;
}

/// A task reduces one part of the values behind one tile of results.
class Reduction {
 public:
  explicit Reduction(const ProgramCall& call)
      : call_(call), reducer_(tile_reducer(call.reducer, call.compute)), loops_(plan_loops(call)) {
    // Where the columns are kept, the rows are reduced, so a tile has one line of results.
    if (!is_reduced(loops_[0])) {
      const size_t reduced =
          std::find_if(loops_.begin(), loops_.end(), is_reduced) - loops_.begin();
      if (reduced == loops_.size()) loops_.push_back({1, PerOperand(loops_[0].strides.size(), 0)});
      make_rows(loops_, reduced);
    }
    if (is_reduced(loops_[0])) shortened_ = without_last_term(call);
    if (shortened_) {
      reducer_.each_row = tile_sum_of(call.program.instructions.back().opcode, call.compute);
    }
    compiled_ = jit::compile(terms(), loops_[0].strides);
    const int64_t capacity = Interpreter::capacity(call);
    choose_tiles(loops_, capacity, capacity);
    if (has_short_rows()) {
      // No row's sum depends on how many share a tile, and starting one takes as long as a row.
      const int64_t gain = terms().program.instructions.size() == 1 ? 8 : compiled_ ? 4 : 1;
      loops_[1].tile = std::min({loops_[1].size, loops_[1].tile * gain, kMaxTileElements});
    }
    for (size_t i = 0; i < loops_.size(); ++i) {
      (is_reduced(loops_[i]) ? reduced_ : kept_).push_back(static_cast<int64_t>(i));
    }
    results_per_tile_ =
        (is_reduced(loops_[0]) ? 1 : loops_[0].tile) * (is_reduced(loops_[1]) ? 1 : loops_[1].tile);
    tile_elements_ = loops_[0].tile * loops_[1].tile;
    result_tiles_ = count_tiles(loops_, kept_);
    steps_ = count_tiles(loops_, reduced_);
    const int64_t worthwhile = steps_ * tile_elements_ / kGrainElements;
    parts_ = std::max<int64_t>(1, std::min(worthwhile, kWantedTasks / result_tiles_));
  }

  void run() {
    if (parts_ > 1) partial_ = Scratch(result_tiles_ * parts_ * results_per_tile_ * kTotalBytes);
    parallel_for(result_tiles_ * parts_, grain_for(steps_ * tile_elements_ / parts_),
                 [&](int64_t begin, int64_t end) { run_tasks(begin, end); });
    if (parts_ > 1) combine_parts();
  }

 private:
  using Totals = std::array<std::byte, kMaxTileElements * kTotalBytes>;

  /// Whether each result comes from one row of a tile, and no input passes through a cast's room.
  bool has_short_rows() const {
    const auto is_cast = [&](const ProgramInput& input) {
      return !is_uniform(input) && input.tensor->dtype != call_.compute;
    };
    return is_reduced(loops_[0]) && loops_[0].tile == loops_[0].size &&
           std::none_of(loops_.begin() + 1, loops_.end(), is_reduced) &&
           std::ranges::none_of(call_.inputs, is_cast);
  }

  std::byte* partial(int64_t task) const {
    return partial_.data<std::byte>() + task * results_per_tile_ * kTotalBytes;
  }

  ProgramCall terms() const {
    return {shortened_ ? *shortened_ : call_.program,
            call_.compute,
            call_.shape,
            call_.inputs,
            call_.outputs,
            call_.reducer};
  }

  void run_tasks(int64_t begin, int64_t end) const {
    const ProgramCall call = terms();
    Evaluator evaluator(call, compiled_.get(), tile_elements_);
    TileCursor cursor(call_, loops_);
    alignas(kVectorBytes) Totals own;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task % parts_;
      const int64_t first = steps_ * part / parts_;
      const int64_t last = steps_ * (part + 1) / parts_;
      cursor.seek(kept_, task / parts_);
      cursor.seek(reduced_, first);
      reducer_.clear(own.data(), results_per_tile_);
      int64_t step = first;
      if (sums_long_rows()) {
        for (; step + kGroupedRows <= last; step += kGroupedRows) {
          take_in_group(own.data(), evaluator, cursor);
        }
      }
      for (; step < last; ++step, cursor.advance(reduced_)) {
        take_in(own.data(), evaluator.evaluate(cursor.blocks(), cursor.extent()), cursor.extent());
      }
      if (parts_ == 1) {
        store(cursor, own.data());
      } else {
        std::copy_n(own.data(), results_per_tile_ * kTotalBytes, partial(task));
      }
    }
  }

  /// Whether each tile is one row of float32, to be added to the rows before.
  bool sums_long_rows() const {
    return call_.reducer == Reducer::Sum && call_.compute == DType::Float32 &&
           !is_reduced(loops_[0]) && loops_[1].tile == 1;
  }

  /// Adds a few rows in float32 first, since widening each costs more than reading it.
  void take_in_group(std::byte* totals, Evaluator& evaluator, TileCursor& cursor) const {
    const TileInstruction add = tile_instructions(call_.compute)[static_cast<size_t>(Opcode::Add)];
    const Extent extent = cursor.extent();
    // The instruction reads whole vectors, and a row may end where its memory does.
    constexpr auto kLanes = static_cast<int64_t>(kVectorBytes / sizeof(float));
    const int64_t whole = extent.columns / kLanes * kLanes;
    alignas(kVectorBytes) std::array<float, kMaxTileElements> group;
    auto* sums = reinterpret_cast<std::byte*>(group.data());
    for (int64_t row = 0; row < kGroupedRows; ++row, cursor.advance(reduced_)) {
      const std::byte* bytes = evaluator.evaluate(cursor.blocks(), extent);
      const auto* values = reinterpret_cast<const float*>(bytes);
      if (row == 0) {
        std::copy_n(values, extent.columns, group.data());
        continue;
      }
      const std::array<TileArgument, 2> terms = {{{sums}, {bytes}}};
      add(sums, terms.data(), whole);
      for (int64_t c = whole; c < extent.columns; ++c) group[c] += values[c];
    }
    take_in(totals, sums, extent);
  }

  void take_in(std::byte* totals, const std::byte* tile, Extent extent) const {
    if (!is_reduced(loops_[0]))
      return reducer_.each_column(totals, tile, extent.rows, extent.columns);
    if (is_reduced(loops_[1])) extent = {1, extent.count()};
    reducer_.each_row(totals, tile, extent.rows, extent.columns);
  }

  void store(const TileCursor& cursor, const std::byte* totals) const {
    Block output = cursor.blocks()[0];
    Extent line = {1, cursor.extent().columns};
    if (is_reduced(loops_[0])) {
      output.column_stride = output.row_stride;
      line.columns = is_reduced(loops_[1]) ? 1 : cursor.extent().rows;
    }
    store_block(output, totals, total_dtype(call_), line);
  }

  void combine_parts() const {
    const TileReducer reducer = tile_reducer(call_.reducer, total_dtype(call_));
    TileCursor cursor(call_, loops_);
    for (int64_t tile = 0; tile < result_tiles_; ++tile, cursor.advance(kept_)) {
      std::byte* totals = partial(tile * parts_);
      reducer.each_column(totals, partial(tile * parts_ + 1), parts_ - 1, results_per_tile_);
      store(cursor, totals);
    }
  }

  const ProgramCall& call_;
  TileReducer reducer_;
  /// Set where the reducer does the last step, which saves a pass.
  std::optional<Program> shortened_;
  std::shared_ptr<const jit::CompiledProgram> compiled_;
  Loops loops_;
  Dims kept_;
  Dims reduced_;
  int64_t results_per_tile_;
  int64_t tile_elements_;
  int64_t result_tiles_;
  /// The tiles of values behind one tile of results.
  int64_t steps_;
  int64_t parts_;
  Scratch partial_;
};

}  // namespace

void run_reduction(const ProgramCall& call) {
  if (call.shape.product() > 0) return Reduction(call).run();
  fill(call.outputs[0], call.reducer == Reducer::Product ? 1 : 0);
}

}  // namespace plait::cpu
