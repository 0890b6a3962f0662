#include "backends/cpu/programs/epilogue.h"

#include <algorithm>
#include <optional>

#include "backends/cpu/programs/evaluator.h"
#include "backends/cpu/programs/programs.h"

namespace plait::cpu {
namespace {

/// `operand`, if it moves evenly along the rows and the columns of `result`.
std::optional<Block> as_matrix(const TensorView& operand, const TensorView& result,
                               int64_t columns) {
  const auto stride = [&](int64_t d) { return byte_stride(&operand, result.shape, d); };
  Block block{operand.bytes(), 0, itemsize(operand.dtype), operand.dtype};
  for (int64_t d = 0; d < result.rank(); ++d) {
    if (result.shape[d] == 1) continue;
    if (result.strides[d] == columns) {
      block.row_stride = stride(d);
    } else if (result.strides[d] == 1) {
      block.column_stride = stride(d);
    }
  }
  for (int64_t d = 0; d < result.rank(); ++d) {
    const int64_t step = result.strides[d];
    const int64_t even = step / columns * block.row_stride + step % columns * block.column_stride;
    if (result.shape[d] > 1 && stride(d) != even) return std::nullopt;
  }
  return block;
}

}  // namespace

const Epilogue* Epilogue::claim(const void* memory, int64_t columns) {
  // A small result stays in cache anyway.
  constexpr int64_t kLeastElements = 1 << 16;
  if (memory != result_.bytes() || result_.numel() < kLeastElements) return nullptr;
  Blocks blocks;
  PerOperand column_strides;
  const auto add = [&](const TensorView* operand) {
    const std::optional<Block> block =
        operand == nullptr ? Block() : as_matrix(*operand, result_, columns);
    if (!block) return false;
    blocks.push_back(*block);
    column_strides.push_back(block->column_stride);
    return true;
  };
  if (!std::ranges::all_of(call_.outputs, [&](const TensorView& view) { return add(&view); }) ||
      !std::ranges::all_of(call_.inputs, add, &ProgramInput::tensor)) {
    return nullptr;
  }
  blocks_ = blocks;
  compiled_ = jit::compile(call_, column_strides);
  return this;
}

void Epilogue::run(int64_t row, int64_t column, Extent part) const {
  const int64_t capacity =
      compiled_ && jit::takes_any_tile(*compiled_) ? part.count() : Interpreter::capacity(call_);
  const int64_t columns = std::min(part.columns, capacity);
  const int64_t rows = std::min(part.rows, capacity / columns);
  Evaluator evaluator(call_, compiled_.get(), rows * columns);
  Blocks tile = blocks_;
  for (int64_t i = 0; i < part.rows; i += rows) {
    for (int64_t j = 0; j < part.columns; j += columns) {
      for (size_t operand = 0; operand < tile.size(); ++operand) {
        const Block& whole = blocks_[operand];
        tile[operand].data =
            whole.data + (row + i) * whole.row_stride + (column + j) * whole.column_stride;
      }
      evaluator.run(tile, {std::min(rows, part.rows - i), std::min(columns, part.columns - j)});
    }
  }
}

void Epilogue::announce(int64_t row, int64_t rows, Upcoming& upcoming) const {
  for (const Block& block : blocks_) {
    if (block.data == result_.bytes() || block.column_stride != itemsize(block.dtype)) continue;
    upcoming.add(block.data + row * block.row_stride, rows * block.row_stride);
  }
}

const Block* Epilogue::other_matrix() const {
  const Block* found = nullptr;
  for (const Block& block : blocks_) {
    if (block.data != result_.bytes() && block.has_dense_rows() && block.row_stride != 0)
      found = &block;
  }
  return found;
}

void Epilogue::finish() const {
  if (blocks_.empty()) run_pointwise(call_);
}

}  // namespace plait::cpu
