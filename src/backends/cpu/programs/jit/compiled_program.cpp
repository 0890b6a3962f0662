#include "backends/cpu/programs/jit/compiled_program.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "backends/cpu/programs/interpreter.h"
#include "backends/cpu/programs/pairs.h"
#include "core/key_bytes.h"

namespace plait::cpu::jit {

struct CompiledProgram {
  /// Where a value lies.
  struct Slot {
    enum Kind : uint8_t { Nowhere, Operand, Tile, Uniform };

    Kind kind = Nowhere;
    int index = 0;
  };
  struct Routine {
    Opcode opcode;
    std::array<Slot, 3> arguments;
    int result;
  };
  /// Routines, and then a loop.
  struct Stage {
    std::vector<Routine> routines{};
    MachineLoop loop{};
    std::vector<Slot> operands{};
  };
  /// An operand that the loops cannot reach where it lies, and the tile that stands for it.
  struct Staging {
    int operand;
    int tile;
  };

  /// For each instruction. Those that are the same at every index are computed once for each call.
  std::vector<Slot> slots;
  std::vector<Staging> loads;
  std::vector<Stage> stages;
  std::vector<Staging> stores;
  int uniforms = 0;
  int tiles = 0;
  /// Where a reduction's terms go.
  int terms = 0;
};

namespace {

using Slot = CompiledProgram::Slot;

thread_local Target widest_allowed = Target::Avx512;
thread_local int64_t calls = 0;

struct Access {
  DType dtype;
  Pace pace;
  /// Whether a loop can use it where it lies.
  bool is_direct;
};

using Accesses = SmallVector<Access, 16>;

Accesses accesses_of(const ProgramCall& call, std::span<const int64_t> column_strides) {
  Accesses accesses;
  for (const TensorView& output : call.outputs) {
    const bool is_dense = column_strides[accesses.size()] == itemsize(output.dtype);
    accesses.push_back(
        {output.dtype, Pace::Dense, is_dense && can_store(output.dtype, call.compute)});
  }
  for (const ProgramInput& input : call.inputs) {
    if (is_uniform(input)) {
      accesses.push_back({call.compute, Pace::Uniform, true});
      continue;
    }
    const DType dtype = input.tensor->dtype;
    const int64_t stride = column_strides[accesses.size()];
    accesses.push_back(
        {dtype, stride == 0 ? Pace::PerRow : Pace::Dense,
         (stride == 0 || stride == itemsize(dtype)) && can_load(dtype, call.compute)});
  }
  return accesses;
}

/// The interpreter makes a pass over the tile for each of these, and the machine code one for all.
bool saves_passes(const ProgramCall& call, const Accesses& accesses) {
  int passes = 0;
  bool has_routines = false;
  for (const Instruction& step : call.program.instructions) {
    if (needs_integers(step.opcode)) return false;
    if (arity(step.opcode) == 0) continue;
    passes += int{can_assemble(step.opcode, call.compute)};
    has_routines = has_routines || !can_assemble(step.opcode, call.compute);
  }
  if (passes == 0) return false;
  for (const Access& access : accesses) {
    if (access.is_direct && access.dtype != call.compute) ++passes;
  }
  // In a large call even one gains, since machine code takes long tiles and rows of any length.
  constexpr int64_t kLarge = 1 << 15;
  const size_t first = call.reducer == Reducer::None ? 0 : call.outputs.size();
  return passes > 1 ||
         (!has_routines && call.shape.product() >= kLarge &&
          std::ranges::all_of(accesses.begin() + first, accesses.end(), &Access::is_direct));
}

class Planner {
 public:
  Planner(const ProgramCall& call, const Accesses& accesses)
      : call_(call),
        accesses_(accesses),
        steps_(call.program.instructions),
        stage_of_(steps_.size()) {}

  std::shared_ptr<const CompiledProgram> plan(Target target) {
    place_values();
    for (int stage = 0; stage < std::ssize(plan_.stages); ++stage) {
      LoopSpec spec = loop_of(stage);
      if (spec.outputs.empty()) continue;
      plan_.stages[stage].loop = assemble(spec, target);
      if (plan_.stages[stage].loop.run == nullptr) return nullptr;
    }
    return std::make_shared<CompiledProgram>(std::move(plan_));
  }

 private:
  const Access& access(const Instruction& input) const { return accesses_[operand(input)]; }
  int operand(const Instruction& input) const {
    return static_cast<int>(call_.outputs.size()) + input.arguments[0];
  }
  Slot new_tile() { return {Slot::Tile, plan_.tiles++}; }

  /// Each instruction goes into the first stage that has its arguments. A value gets a tile if a
  /// routine or a later stage reads it.
  void place_values() {
    plan_.slots.resize(steps_.size());
    plan_.stages.resize(1);
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Instruction& step = steps_[i];
      const std::span arguments(step.arguments.data(), arity(step.opcode));
      const auto is_uniform_value = [&](int16_t value) {
        return plan_.slots[value].kind == Slot::Uniform;
      };
      if (step.opcode == Opcode::Input ? access(step).pace == Pace::Uniform
                                       : std::ranges::all_of(arguments, is_uniform_value)) {
        plan_.slots[i] = {Slot::Uniform, plan_.uniforms++};
      } else if (step.opcode == Opcode::Input) {
        plan_.slots[i] = access(step).is_direct ? Slot{Slot::Operand, operand(step)} : new_tile();
        if (!access(step).is_direct) plan_.loads.push_back({operand(step), plan_.slots[i].index});
      } else {
        for (const int16_t argument : arguments)
          stage_of_[i] = std::max(stage_of_[i], stage_of_[argument]);
        if (!can_assemble(step.opcode, call_.compute)) add_routine(i);
        for (const int16_t argument : arguments) keep_for(argument, stage_of_[i]);
      }
    }
    for (const int16_t output : call_.program.outputs) {
      keep_for(output, static_cast<int>(plan_.stages.size()) - 1);
    }
  }

  void add_routine(size_t value) {
    const Instruction& step = steps_[value];
    const int stage = ++stage_of_[value];
    CompiledProgram::Routine routine{step.opcode, {}, 0};
    for (int a = 0; a < arity(step.opcode); ++a) {
      const int16_t argument = step.arguments[a];
      keep_for(argument, stage);
      routine.arguments[a] = plan_.slots[argument];
      if (routine.arguments[a].kind != Slot::Operand) continue;
      // Routines read whole vectors, in the dtype that they compute in.
      routine.arguments[a] = new_tile();
      saved_.push_back({argument, routine.arguments[a]});
    }
    plan_.slots[value] = new_tile();
    routine.result = plan_.slots[value].index;
    if (stage == std::ssize(plan_.stages)) plan_.stages.emplace_back();
    plan_.stages[stage].routines.push_back(routine);
  }

  void keep_for(int16_t value, int stage) {
    if (plan_.slots[value].kind != Slot::Nowhere || stage_of_[value] == stage) return;
    plan_.slots[value] = new_tile();
    saved_.push_back({value, plan_.slots[value]});
  }

  bool is_computed_in(size_t value, int stage) const {
    const Opcode opcode = steps_[value].opcode;
    return stage_of_[value] == stage && arity(opcode) > 0 && can_assemble(opcode, call_.compute) &&
           plan_.slots[value].kind != Slot::Uniform;
  }

  /// Only the last stage writes the outputs, when nothing reads the inputs any more.
  LoopSpec loop_of(int stage) {
    LoopSpec spec{{}, call_.compute, {}, {}};
    std::vector<Slot>& operands = plan_.stages[stage].operands;
    std::vector<int16_t> places(steps_.size(), -1);
    const auto append = [&](size_t value, const Instruction& step) {
      places[value] = static_cast<int16_t>(spec.program.instructions.size());
      spec.program.instructions.push_back(step);
    };
    const auto place_of = [&](int16_t value) {
      if (places[value] >= 0) return places[value];
      const Slot slot = plan_.slots[value];
      append(value, {Opcode::Input, {static_cast<int16_t>(operands.size())}});
      operands.push_back(slot);
      spec.inputs.push_back(
          slot.kind == Slot::Operand
              ? OperandKind{accesses_[slot.index].dtype, accesses_[slot.index].pace}
              : OperandKind{call_.compute, slot.kind == Slot::Tile ? Pace::Dense : Pace::Uniform});
      return places[value];
    };
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (!is_computed_in(i, stage)) continue;
      Instruction step = steps_[i];
      for (int a = 0; a < arity(step.opcode); ++a) step.arguments[a] = place_of(step.arguments[a]);
      append(i, step);
    }
    std::vector<Slot> written;
    const auto write = [&](int16_t value, Slot slot) {
      spec.program.outputs.push_back(place_of(value));
      spec.outputs.push_back(slot.kind == Slot::Operand ? accesses_[slot.index].dtype
                                                        : call_.compute);
      written.push_back(slot);
    };
    for (const auto& [value, slot] : saved_) {
      if (stage_of_[value] == stage) write(value, slot);
    }
    for (int k = 0; stage + 1 == std::ssize(plan_.stages) && k < std::ssize(call_.outputs); ++k) {
      const bool is_term = call_.reducer != Reducer::None;
      const Slot slot = accesses_[k].is_direct && !is_term ? Slot{Slot::Operand, k} : new_tile();
      write(call_.program.outputs[k], slot);
      if (is_term) plan_.terms = slot.index;
      if (!is_term && slot.kind == Slot::Tile) plan_.stores.push_back({k, slot.index});
    }
    operands.insert(operands.end(), written.begin(), written.end());
    return spec;
  }

  const ProgramCall& call_;
  const Accesses& accesses_;
  const std::vector<Instruction>& steps_;
  std::vector<int> stage_of_;
  /// The values that loops write to tiles.
  std::vector<std::pair<int16_t, Slot>> saved_;
  CompiledProgram plan_;
};

/// Numbers are no part of it, so a new learning rate needs no new code.
void write_key(std::string& key, const ProgramCall& call, const Accesses& accesses, Target target) {
  key.clear();
  const auto add = appender_to(key);
  add(target, call.compute, call.reducer != Reducer::None, call.outputs.size(), accesses.size());
  for (const Access& access : accesses) add(access);
  for (const int16_t output : call.program.outputs) add(output);
  for (const Instruction& step : call.program.instructions) add(step.opcode, step.arguments);
}

}  // namespace

std::shared_ptr<const CompiledProgram> compile(const ProgramCall& call,
                                               std::span<const int64_t> column_strides) {
  // Smaller calls take less time than finding their code does.
  constexpr int64_t kLeastElements = 256;
  constexpr size_t kMostPrograms = 4096;
  const Target target = std::min(widest_allowed, native_target());
  if (target == Target::None || !is_floating_point(call.compute) ||
      call.shape.product() < kLeastElements) {
    return nullptr;
  }
  const Accesses accesses = accesses_of(call, column_strides);
  if (!saves_passes(call, accesses)) return nullptr;

  // Each thread has its own, so that neither a lookup nor a fork meets a lock.
  thread_local std::unordered_map<std::string, std::shared_ptr<const CompiledProgram>> cache;
  thread_local std::string key;
  write_key(key, call, accesses, target);
  auto found = cache.find(key);
  if (found == cache.end()) {
    if (cache.size() == kMostPrograms) cache.clear();
    found = cache.emplace(key, Planner(call, accesses).plan(target)).first;
  }
  if (found->second) ++calls;
  return found->second;
}

bool takes_any_tile(const CompiledProgram& program) { return program.tiles == 0; }

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the room is working memory
Runner::Runner(const CompiledProgram& program, const ProgramCall& call, int64_t tile_elements)
    : program_(program),
      compute_(call.compute),
      tile_bytes_(ceil_div(tile_elements * itemsize(call.compute), kVectorBytes) * kVectorBytes),
      uniforms_(room_.data()) {
  const int64_t bytes = program.uniforms * kVectorBytes + program.tiles * tile_bytes_;
  if (bytes > std::ssize(room_)) {
    large_room_ = Scratch(bytes);
    uniforms_ = large_room_.data<std::byte>();
  }
  tiles_ = uniform(program.uniforms);
  for (size_t i = 0; i < program.slots.size(); ++i) {
    if (program.slots[i].kind != Slot::Uniform) continue;
    const Instruction& step = call.program.instructions[i];
    std::array<TileArgument, 3> arguments;
    for (int a = 0; a < arity(step.opcode); ++a) {
      arguments[a] = {uniform(program.slots[step.arguments[a]].index), true};
    }
    compute_uniform(uniform(program.slots[i].index), call, step, arguments.data());
  }
}

void Runner::run(std::span<const Block> blocks, Extent extent) {
  for (const auto& [operand, index] : program_.loads)
    load_block(tile(index), compute_, blocks[operand], extent);
  for (const CompiledProgram::Stage& stage : program_.stages) {
    for (const CompiledProgram::Routine& routine : stage.routines) {
      std::array<TileArgument, 3> arguments;
      for (int a = 0; a < arity(routine.opcode); ++a) {
        const auto [kind, index] = routine.arguments[a];
        arguments[a] = {kind == Slot::Tile ? tile(index) : uniform(index), kind == Slot::Uniform};
      }
      tile_instructions(compute_)[static_cast<size_t>(routine.opcode)](
          tile(routine.result), arguments.data(), extent.count());
    }
    if (stage.loop.run == nullptr) continue;
    SmallVector<Cursor, 48> cursors;
    for (const auto [kind, index] : stage.operands) {
      if (kind == Slot::Operand) {
        cursors.push_back({blocks[index].data, blocks[index].row_stride});
      } else {
        cursors.push_back({kind == Slot::Tile ? tile(index) : uniform(index),
                           extent.columns * itemsize(compute_)});
      }
    }
    stage.loop.run(cursors.data(), extent.rows, extent.columns);
  }
  const std::vector<CompiledProgram::Staging>& stores = program_.stores;
  if (stores.size() == 2 &&
      are_paired(blocks[stores[0].operand], blocks[stores[1].operand], compute_)) {
    return store_pairs(blocks[stores[0].operand], tile(stores[0].tile), tile(stores[1].tile),
                       extent);
  }
  for (const auto& [operand, index] : stores)
    store_block(blocks[operand], tile(index), compute_, extent);
}

const std::byte* Runner::evaluate(std::span<const Block> blocks, Extent extent) {
  run(blocks, extent);
  return tile(program_.terms);
}

TargetScope::TargetScope(Target target) : previous_(std::exchange(widest_allowed, target)) {}

TargetScope::~TargetScope() { widest_allowed = previous_; }

int64_t compiled_calls() { return calls; }

}  // namespace plait::cpu::jit
