#include "backends/cpu/programs/interpreter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/programs/pairs.h"
#include "core/check.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

/// Fills `count` elements with the one at `from`, which may be the first of them.
void repeat(std::byte* to, const std::byte* from, DType dtype, int64_t count) {
  const Extent row = {1, count};
  move_block(Block::dense(to, row, dtype), {const_cast<std::byte*>(from), 0, 0, dtype}, row);
}

}  // namespace

Scalar constant_of(const Instruction& step, DType compute) {
  if (is_floating_point(compute)) return step.constant;
  // An edited graph can hold any number. One that no integer holds gives the least, as in a cast.
  const bool is_wide = itemsize(compute) == 8;
  const double least = is_wide ? -0x1p63 : -0x1p31;
  const double end = compute == DType::UInt64 ? 0x1p64 : -least;
  if (!(step.constant >= least && step.constant < end)) return static_cast<int64_t>(least);
  // Only an integer can wrap around.
  if (compute == DType::UInt64 && step.constant < 0) return static_cast<int64_t>(step.constant);
  return step.constant;
}

bool is_uniform(const ProgramInput& input) {
  for (int64_t d = 0; input.tensor != nullptr && d < input.tensor->rank(); ++d) {
    if (input.tensor->shape[d] != 1 && input.tensor->strides[d] != 0) return false;
  }
  return true;
}

void compute_uniform(std::byte* vector, const ProgramCall& call, const Instruction& step,
                     const TileArgument* arguments) {
  const ProgramInput input = step.opcode == Opcode::Input
                                 ? call.inputs[step.arguments[0]]
                                 : ProgramInput{nullptr, constant_of(step, call.compute)};
  if (arity(step.opcode) > 0) {
    tile_instructions(call.compute)[static_cast<size_t>(step.opcode)](vector, arguments, 1);
  } else if (input.tensor != nullptr) {
    load_block(vector, call.compute, Block::dense(input.tensor->bytes(), {}, input.tensor->dtype),
               {});
  } else if (itemsize(call.compute) < 4) {
    const auto number = input.number.as<int32_t>();
    tile_cast(call.compute, DType::Int32)(vector, reinterpret_cast<const std::byte*>(&number), 1);
  } else {
    dispatch_compute(call.compute,
                     [&]<typename T>() { *reinterpret_cast<T*>(vector) = input.number.as<T>(); });
  }
  repeat(vector, vector, call.compute, kVectorBytes / itemsize(call.compute));
}

int64_t Interpreter::capacity(const ProgramCall& call) {
  const int64_t bytes = call.program.instructions.size() > 8 ? kTileBytes / 2 : kTileBytes;
  return bytes / itemsize(call.compute);
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the room is working memory
Interpreter::Interpreter(const ProgramCall& call, int64_t tile_elements)
    : call_(call), loops_(tile_instructions(call.compute)), unused_room_(room_.data()) {
  const std::vector<Instruction>& instructions = call.program.instructions;
  const int64_t tile_bytes =
      ceil_div(tile_elements * itemsize(call.compute), kVectorBytes) * kVectorBytes;
  // The most that can be needed. Only what is used gets touched.
  const int64_t most = (std::ssize(instructions) + 1) * tile_bytes;
  if (most > std::ssize(room_)) {
    large_room_ = Scratch(most);
    unused_room_ = large_room_.data<std::byte>();
  }

  for (size_t i = 0; i < instructions.size(); ++i) {
    const Instruction& step = instructions[i];
    values_.emplace_back();
    bool uniform = true;
    for (int a = 0; a < arity(step.opcode); ++a) {
      Value& argument = values_[step.arguments[a]];
      argument.last_use = static_cast<int>(i);
      uniform = uniform && argument.where.uniform;
    }
    if (step.opcode == Opcode::Input) uniform = is_uniform(call.inputs[step.arguments[0]]);
    PLAIT_CHECK(arity(step.opcode) == 0 || loops_[static_cast<size_t>(step.opcode)] != nullptr,
                "instruction {} cannot compute in {}", static_cast<int>(step.opcode), call.compute);
    if (uniform) make_uniform(i);
  }
  for (const int16_t output : call.program.outputs)
    values_[output].last_use = static_cast<int>(values_.size());
  for (size_t k = 0; k < call.outputs.size(); ++k) {
    const int source = call.program.outputs[k];
    if (call.outputs[k].dtype == call.compute && !overwrites_live_input(k, source)) {
      values_[source].writes_output = static_cast<int>(k);
    }
  }
  assign_rooms(tile_bytes);
  if (call.outputs.size() == 1 && call.outputs[0].dtype == DType::Bool &&
      is_comparison(instructions.back().opcode) && !values_.back().where.uniform) {
    predicate_ = tile_predicate(instructions.back().opcode, call.compute);
  }
  if (call.outputs.size() == 1 && instructions.size() == 1 && !values_[0].where.uniform) {
    const DType source = call.inputs[instructions[0].arguments[0]].tensor->dtype;
    // The compute dtype can be left out where it changes no value.
    if (call.compute == compute_dtype(source)) cast_ = tile_cast(call.outputs[0].dtype, source);
  }
}

void Interpreter::make_uniform(size_t index) {
  const Instruction& step = call_.program.instructions[index];
  std::byte* room = std::exchange(unused_room_, unused_room_ + kVectorBytes);
  compute_uniform(room, call_, step, arguments_of(step).data());
  values_[index].where = {room, true};
}

bool Interpreter::overwrites_live_input(size_t output, int instruction) const {
  for (size_t i = 0; i < values_.size(); ++i) {
    const Instruction& step = call_.program.instructions[i];
    if (step.opcode != Opcode::Input || values_[i].last_use <= instruction) continue;
    const TensorView* input = call_.inputs[step.arguments[0]].tensor;
    if (input != nullptr && input->bytes() == call_.outputs[output].bytes()) return true;
  }
  return false;
}

void Interpreter::assign_rooms(int64_t tile_bytes) {
  const std::vector<Instruction>& instructions = call_.program.instructions;
  SmallVector<std::byte*, 8> vacant;
  for (size_t i = 0; i < instructions.size(); ++i) {
    if (values_[i].where.uniform) continue;
    const Instruction& step = instructions[i];
    for (int a = 0; a < arity(step.opcode); ++a) {
      Value& argument = values_[step.arguments[a]];
      // An input keeps its room, whose content may serve the next tile too.
      if (argument.last_use == static_cast<int>(i) && !argument.where.uniform &&
          instructions[step.arguments[a]].opcode != Opcode::Input) {
        vacant.push_back(argument.room);
        argument.last_use = -1;
      }
    }
    if (vacant.empty() || step.opcode == Opcode::Input) {
      values_[i].room = std::exchange(unused_room_, unused_room_ + tile_bytes);
    } else {
      values_[i].room = vacant.back();
      vacant.pop_back();
    }
  }
  spare_tile_ = unused_room_;
}

std::array<TileArgument, 3> Interpreter::arguments_of(const Instruction& step) const {
  std::array<TileArgument, 3> arguments;
  for (int a = 0; a < arity(step.opcode); ++a) arguments[a] = values_[step.arguments[a]].where;
  return arguments;
}

void Interpreter::load(Value& value, const Block& block, Extent extent, bool in_place) const {
  // One vector can stand for a tile that repeats an element, as a channel's bias does.
  value.where.uniform = block.column_stride == 0 && extent.rows == 1 && predicate_ == nullptr;
  if (value.where.uniform) extent.columns = kVectorBytes / itemsize(call_.compute);
  if (in_place && block.dtype == call_.compute && block.is_dense(extent)) {
    value.where.data = block.data;
    return;
  }
  value.where.data = value.room;
  if (value.loaded_from == block.data && value.loaded_extent == extent) return;
  load_block(value.room, call_.compute, block, extent);
  value.loaded_from = block.data;
  value.loaded_extent = extent;
}

void Interpreter::compute(std::span<const Block> blocks, Extent extent, size_t steps, bool writes) {
  const int64_t count = extent.count();
  const bool whole_vectors = count * itemsize(call_.compute) % kVectorBytes == 0;
  const std::vector<Instruction>& instructions = call_.program.instructions;
  for (size_t i = 0; i < steps; ++i) {
    Value& value = values_[i];
    if (value.room == nullptr) continue;  // computed once for all tiles
    const Instruction& step = instructions[i];
    if (step.opcode == Opcode::Input) {
      // An input that is also a result is copied, as another result may overwrite it first.
      const Block& block = blocks[call_.outputs.size() + step.arguments[0]];
      const auto outputs = blocks.first(call_.outputs.size());
      const bool at_risk = outputs.size() > 1 && value.last_use == std::ssize(values_) &&
                           std::ranges::find(outputs, block.data, &Block::data) != outputs.end();
      // Only instructions read past the last element; casts and reducers do not.
      load(value, block, extent, (whole_vectors || instructions.size() == 1) && !at_risk);
      continue;
    }
    const bool direct = writes && whole_vectors && value.writes_output >= 0 &&
                        blocks[value.writes_output].is_dense(extent);
    std::byte* result = direct ? blocks[value.writes_output].data : value.room;
    loops_[static_cast<size_t>(step.opcode)](result, arguments_of(step).data(), count);
    value.where.data = result;
  }
}

const std::byte* Interpreter::dense(size_t index, int64_t count) {
  const TileArgument& where = values_[index].where;
  if (!where.uniform) return where.data;
  // A value without a room is the same in every tile.
  const std::pair wanted(index, count);
  if (values_[index].room != nullptr || wanted != in_spare_tile_) {
    repeat(spare_tile_, where.data, call_.compute, count);
  }
  in_spare_tile_ = wanted;
  return spare_tile_;
}

void Interpreter::run(std::span<const Block> blocks, Extent extent) {
  if (cast_ != nullptr && blocks[0].is_dense(extent)) {
    const Block& source = blocks[1 + call_.program.instructions[0].arguments[0]];
    if (source.is_dense(extent)) return cast_(blocks[0].data, source.data, extent.count());
  }
  if (predicate_ != nullptr && blocks[0].is_dense(extent)) {
    compute(blocks, extent, values_.size() - 1, false);
    const auto& compared = call_.program.instructions.back().arguments;
    const std::array arguments = {values_[compared[0]].where, values_[compared[1]].where};
    return predicate_(blocks[0].data, arguments.data(), extent.count());
  }
  compute(blocks, extent, values_.size(), true);
  const std::vector<int16_t>& results = call_.program.outputs;
  // There is one spare tile, for a part that is the same everywhere.
  if (results.size() == 2 && are_paired(blocks[0], blocks[1], call_.compute) &&
      !values_[results[0]].where.uniform) {
    return store_pairs(blocks[0], dense(results[0], extent.count()),
                       dense(results[1], extent.count()), extent);
  }
  for (size_t k = 0; k < call_.outputs.size(); ++k) {
    const TileArgument& result = values_[call_.program.outputs[k]].where;
    if (result.uniform && blocks[k].dtype == call_.compute) {
      move_block(blocks[k], {const_cast<std::byte*>(result.data), 0, 0, call_.compute}, extent);
      continue;
    }
    const std::byte* values = dense(call_.program.outputs[k], extent.count());
    if (values != blocks[k].data) store_block(blocks[k], values, call_.compute, extent);
  }
}

const std::byte* Interpreter::evaluate(std::span<const Block> blocks, Extent extent) {
  compute(blocks, extent, values_.size(), false);
  return dense(call_.program.outputs[0], extent.count());
}

}  // namespace plait::cpu
