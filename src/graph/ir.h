#pragma once

// The IR is a list of steps that read and write strided parts of buffers. A buffer stands for a
// storage, so views need no nodes, and a write through a view is a write to a part of a buffer.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/op.h"
#include "core/program.h"

namespace plait::graph {

using BufferId = int32_t;
inline constexpr int32_t kNone = -1;

struct Buffer {
  enum class Kind : uint8_t { Temporary, Input, Constant };

  Kind kind = Kind::Temporary;
  int64_t bytes = 0;
  Device device{};
  /// The array that it was made for.
  Dims shape{};
  DType dtype = DType::Float32;
  /// Whether that array is better stored channels-last, and after `assign_layouts` whether it is.
  bool is_packed = false;
  /// The format that a result in this buffer reports.
  std::optional<Format> format{};
  /// A constant's elements, contiguous.
  Tensor values{};
  /// It may be read before it is written, as the result of `empty` may.
  bool starts_undefined = false;
  bool stops_fusion = false;
  /// For an input: autograd does not see the writes to it.
  bool hides_writes = true;
};

/// Some elements of a buffer. It has no buffer where an optional tensor is left out.
struct Ref {
  BufferId buffer = kNone;
  DType dtype = DType::Float32;
  Layout layout{};

  bool defined() const { return buffer != kNone; }
  int64_t first_byte() const { return layout.offset * itemsize(dtype); }
  int64_t end_byte() const { return first_byte() + layout.extent() * itemsize(dtype); }

  /// Whether both give every index the same element.
  bool is_same(const Ref& other) const {
    return buffer == other.buffer && dtype == other.dtype &&
           layout.addresses_same_elements(other.layout);
  }
  /// By their ranges of bytes, so it errs towards true.
  bool may_overlap(const Ref& other) const {
    return buffer == other.buffer && first_byte() < other.end_byte() &&
           other.first_byte() < end_byte();
  }
};

using Refs = std::vector<Ref>;

/// A Program at every index of `shape`. Inputs have that shape, and so do outputs unless reduced. A
/// reduction's totals come first; see ProgramCall.
struct Loop {
  Program program;
  DType compute = DType::Float32;
  Dims shape{};
  Reducer reducer = Reducer::None;
  Refs inputs{};
  Refs outputs{};

  /// That of one op. An input without a buffer stands for the number at its place in `numbers`.
  static Loop of(const Program& program, DType compute, Reducer reducer, Refs inputs,
                 std::span<const double> numbers, Refs outputs);
  /// Whether an instruction, which holds a double, can stand for the number that rounds to this.
  static bool holds_exactly(double number, DType compute);
  /// Copies and casts `source`, which has the shape of `destination`.
  static Loop copy(const Ref& destination, const Ref& source);

  /// The Input instruction for `ref`, which is added unless it is there already.
  int16_t load(const Ref& ref);
  /// Removes the instructions and inputs that no output depends on.
  void prune();
};

/// A kernel, a loop, or a kernel with a loop as its epilogue.
struct Node {
  /// The ops that it came from.
  std::string name;
  std::shared_ptr<const Op> kernel{};
  /// The kernel's.
  Refs inputs{};
  Refs outputs{};
  std::optional<Loop> loop{};
  /// Which of the graph's random streams the kernel uses.
  int32_t draw = kNone;
  bool has_effects = false;
  /// Which of the run's own ops takes the kernel's place. Passes must then not rely on attributes.
  int32_t call = kNone;
  /// For a deferred op that may fail: its place among the ops of its stretch.
  int32_t origin = kNone;
  /// Its kernel need not check its indices.
  bool has_sound_indices = false;
  /// Loops that run together with `loop`. None of them all writes a buffer that another uses.
  std::vector<Loop> companions{};

  /// Those of a structured kernel, and otherwise none.
  KernelTraits traits() const {
    const std::optional<KernelUse> use = kernel ? kernel->kernel_use() : std::nullopt;
    return use ? use->type->traits : KernelTraits();
  }
};

struct Ir {
  std::vector<Buffer> buffers;
  std::vector<Node> nodes;
  /// Inputs share a buffer only if they overlap and one of them is written.
  Refs inputs;
  Refs results;

  BufferId add(Buffer buffer);
  /// A new temporary for a dense copy of `model`.
  Ref add_like(const Ref& model);
};

/// These visit the defined refs of a node, which may be const.
void each_read(auto& node, const auto& visit) {
  for (auto& ref : node.inputs) {
    if (ref.defined()) visit(ref);
  }
  if (!node.loop) return;
  for (auto& ref : node.loop->inputs) visit(ref);
  for (auto& loop : node.companions) {
    for (auto& ref : loop.inputs) visit(ref);
  }
}

void each_write(auto& node, const auto& visit) {
  for (auto& ref : node.outputs) visit(ref);
  if (!node.loop) return;
  for (auto& ref : node.loop->outputs) visit(ref);
  for (auto& loop : node.companions) {
    for (auto& ref : loop.outputs) visit(ref);
  }
}

void each_ref(auto& node, const auto& visit) {
  each_read(node, visit);
  each_write(node, visit);
}

/// Whether the node runs on a back end that `joins_loops`, and has only dtypes that it can join.
bool can_be_joined(const Ir& ir, const Node& node);
/// For each buffer, how many of the nodes' outputs lie in it.
std::vector<int32_t> count_writes(const Ir& ir);
/// For each buffer, whether a result lies in it.
std::vector<bool> holds_result(const Ir& ir);

/// Throws unless every ref lies within its buffer, every loop is well formed, no constant is
/// written, and nothing is read before it is written. `stage` is for the message.
void verify(const Ir& ir, std::string_view stage);

}  // namespace plait::graph
