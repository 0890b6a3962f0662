#include <algorithm>
#include <array>
#include <bit>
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

/// A pointwise call that adds a sum's terms to one more input, so that they are never stored.
struct Adder {
  Adder(const ProgramCall& sum, PerOperand column_strides)
      : program(sum.program),
        inputs(sum.inputs.begin(), sum.inputs.end()),
        call{program, sum.compute, sum.shape, {}, {&sums, 1}} {
    const int16_t earlier = program.emit({Opcode::Input, {static_cast<int16_t>(inputs.size())}});
    program.outputs = {program.emit({Opcode::Add, {earlier, program.outputs[0]}})};
    inputs.push_back({&sums, {}});
    call.inputs = inputs;
    column_strides[0] = sizeof(float);
    column_strides.push_back(sizeof(float));
    compiled = jit::compile(call, column_strides);
  }
  Adder(const Adder&) = delete;
  Adder& operator=(const Adder&) = delete;

  /// It only describes a row, whose memory each thread brings.
  TensorView sums{nullptr, DType::Float32, Layout::contiguous(kMaxTileElements)};
  Program program;
  SmallVector<ProgramInput, 8> inputs;
  ProgramCall call;
  std::shared_ptr<const jit::CompiledProgram> compiled;
};

/// A task reduces one part of the values behind one tile of results.
class Reduction {
 public:
  explicit Reduction(const ProgramCall& call)
      : call_(call),
        reducer_(tile_reducer(call.reducer, call.compute)),
        capacity_(Interpreter::capacity(call)),
        loops_(plan_loops(call)) {
    // Where the columns are kept, the rows are reduced, so a tile has one line of results.
    if (!is_reduced(loops_[0])) {
      const size_t reduced =
          std::find_if(loops_.begin(), loops_.end(), is_reduced) - loops_.begin();
      if (reduced == loops_.size()) loops_.push_back({1, PerOperand(loops_[0].strides.size(), 0)});
      make_rows(loops_, reduced);
    }
    choose_tiles(loops_, capacity_, capacity_);
    shortened_ = without_last_term(call);
    if (reads_in_place()) {
      lengthen_tiles();
    } else if (sums_long_rows()) {
      shortened_.reset();
      adder_.emplace(call, loops_[0].strides);
    }
    if (shortened_) reducer_ = tile_sum_of(call.program.instructions.back().opcode, call.compute);
    compiled_ = jit::compile(terms(), loops_[0].strides);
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
    int64_t worthwhile = steps_ * tile_elements_ / kGrainElements;
    // One thread combines the parts, and each has a row of totals.
    constexpr int64_t kLeastRows = 8 * kGroupedRows;
    if (!is_reduced(loops_[0])) {
      worthwhile = std::min<int64_t>(
          worthwhile, std::bit_floor<uint64_t>(steps_ * loops_[1].tile / kLeastRows));
    }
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

  /// Whether the reducer reads the input where it lies, even in a tile of several rows.
  bool reads_in_place() const {
    const std::vector<Instruction>& steps = terms().program.instructions;
    if (steps.size() > 1 || steps[0].opcode != Opcode::Input) return false;
    const int16_t input = steps[0].arguments[0];
    const int64_t bytes = itemsize(call_.compute);
    return loops_[0].strides[1 + input] == bytes &&
           call_.inputs[input].tensor->dtype == call_.compute &&
           (is_reduced(loops_[0]) || (loops_[0].tile == loops_[0].size &&
                                      loops_[1].strides[1 + input] == loops_[0].size * bytes));
  }

  /// Such tiles need no room in the cache, and starting one takes a third as long as reading it.
  void lengthen_tiles() {
    Loop& reduced = loops_[is_reduced(loops_[0]) ? 0 : 1];
    reduced.tile = std::min(reduced.size, reduced.tile * kGroupedRows);
  }

  /// Whether each result comes from one row of a tile, and no input passes through a cast's room.
  bool has_short_rows() const {
    const auto is_cast = [&](const ProgramInput& input) {
      return !is_uniform(input) && input.tensor->dtype != call_.compute;
    };
    return is_reduced(loops_[0]) && loops_[0].size <= capacity_ &&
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
    std::optional<Evaluator> adding;
    if (adder_) adding.emplace(adder_->call, adder_->compiled.get(), tile_elements_);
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
      for (; adding && step + kGroupedRows <= last; step += kGroupedRows) {
        take_in_group(own.data(), *adding, cursor);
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

  void take_in_group(std::byte* totals, Evaluator& adding, TileCursor& cursor) const {
    const Extent extent = cursor.extent();
    // Two rows take turns, since an Evaluator may keep an input that it has seen at one address.
    alignas(kVectorBytes) std::array<std::array<std::byte, kTileBytes>, 2> sums;
    std::fill_n(sums[0].data(), extent.columns * sizeof(float), std::byte{});
    Blocks blocks(cursor.blocks().size() + 1, Block());
    blocks.front() = Block::dense(sums[0].data(), extent, DType::Float32);
    blocks.back() = Block::dense(sums[1].data(), extent, DType::Float32);
    for (int64_t row = 0; row < kGroupedRows; ++row, cursor.advance(reduced_)) {
      std::swap(blocks.front(), blocks.back());
      std::ranges::copy(cursor.blocks().subspan(1), blocks.begin() + 1);
      adding.run(blocks, extent);
    }
    take_in(totals, blocks.front().data, extent);
  }

  void take_in(std::byte* totals, const std::byte* tile, Extent extent) const {
    if (!is_reduced(loops_[0]))
      return reducer_.each_column(totals, tile, extent.rows, extent.columns);
    if (is_reduced(loops_[1])) extent = {1, extent.count()};
    // Only a single row can be longer. Its lanes are widened as often as in tiles of the usual
    // size.
    for (int64_t done = 0; done < extent.columns; done += capacity_) {
      reducer_.each_row(totals, tile + done * itemsize(call_.compute), extent.rows,
                        std::min(capacity_, extent.columns - done));
    }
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
  int64_t capacity_;
  /// Set where the reducer does the last step, which saves a pass.
  std::optional<Program> shortened_;
  std::shared_ptr<const jit::CompiledProgram> compiled_;
  /// Set where it `sums_long_rows`.
  std::optional<Adder> adder_;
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
