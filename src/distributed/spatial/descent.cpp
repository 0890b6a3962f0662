#include "distributed/spatial/descent.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <string>
#include <utility>

#include "core/split.h"
#include "distributed/lineage.h"
#include "distributed/plan.h"
#include "distributed/spatial/sketch.h"
#include "distributed/spatial/split_array.h"
#include "graph/attributes.h"
#include "ops/lowering/lowering.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait::distributed {
namespace {

constexpr int64_t kWords = sizeof(Lineage) / sizeof(int64_t);

/// A number that follows both the pattern and the scale of the values, and that rounding moves by
/// far less than a lineage's tolerance.
double summary_of(const Sketch& sketch, DType dtype) {
  // Smaller values may be all rounding, such as the gradient of a loss that is nearly zero.
  constexpr double kFloor = 1e-3;
  constexpr double kShareOfHalves = 1.0 / 32;
  const double norm = std::sqrt(sketch.squares) + kFloor;
  if (!std::isfinite(norm)) return 0;
  return (sketch.sum / norm + std::log(norm / kFloor)) * (is_half(dtype) ? kShareOfHalves : 1);
}

ResultSpecs lineage_spec() {
  return {{Layout::contiguous({kWords}), DType::Int64, Packing::Never, Device()}};
}

/// Gives the lineage of a wrapped tensor, with a new number on each run.
class Originate final : public Cloneable<Originate> {
 public:
  explicit Originate(int64_t number) : number_(number) {}

  std::string_view name() const override { return "lineage"; }
  bool has_effects() const override { return true; }
  ResultSpecs infer(TensorSpan /*inputs*/) const override { return lineage_spec(); }

  void run(Backend& /*backend*/, ViewSpan /*inputs*/, ViewSpan outputs) const override {
    static std::atomic<int64_t> wraps = 0;
    const int64_t own = ++wraps;
    const auto ops = static_cast<int64_t>(mixed(hash_of("wrap"), number_) | 1U);
    const Lineage lineage{ops, 0, {"wrap"}, own, own};
    std::memcpy(outputs[0].bytes(), &lineage, sizeof(Lineage));
  }

 private:
  int64_t number_;
};

Lineage read_lineage(const TensorView& words) {
  Lineage lineage;
  std::copy_n(words.bytes(), sizeof(Lineage), reinterpret_cast<std::byte*>(&lineage));
  return lineage;
}

/// From the lineages of an op's split inputs, and the values of the others, gives its own.
class Descend final : public Cloneable<Descend> {
 public:
  /// How an input counts. Inputs with equal ones may be exchanged.
  struct Role {
    uint64_t hash;
    double weight;
    bool is_lineage;
  };

  /// Without a name, it keeps that of the last input.
  Descend(std::string_view op, uint64_t hash, SmallVector<Role, 4> roles)
      : hash_(hash), roles_(std::move(roles)) {
    op.copy(op_.data(), op_.size() - 1);
  }

  std::string_view name() const override { return "lineage"; }
  ResultSpecs infer(TensorSpan /*inputs*/) const override { return lineage_spec(); }

  void run(Backend& /*backend*/, ViewSpan inputs, ViewSpan outputs) const override {
    const Lineage lineage = descend(inputs);
    std::memcpy(outputs[0].bytes(), &lineage, sizeof(Lineage));
  }

 private:
  /// How many of the inputs were wrapped before this one. That tells `a - b` from `b - a`.
  uint64_t count_older(ViewSpan inputs, const Lineage& parent) const {
    uint64_t count = 0;
    for (size_t i = 0; i < inputs.size() && parent.last_wrap != 0; ++i) {
      if (!roles_[i].is_lineage) continue;
      const Lineage other = read_lineage(inputs[i]);
      count += static_cast<uint64_t>(std::pair(other.last_wrap, other.first_wrap) <
                                     std::pair(parent.last_wrap, parent.first_wrap));
    }
    return count;
  }

  Lineage descend(ViewSpan inputs) const {
    // Old operands fade, so that their rounding does not add up over a long simulation.
    constexpr double kFading = 0.99;
    Lineage result{0, 0, op_};
    uint64_t ops = hash_;
    double weights = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!roles_[i].is_lineage) continue;
      const Lineage parent = read_lineage(inputs[i]);
      if (parent.ops == 0) return {};
      if (op_[0] == 0) result.last_op = parent.last_op;
      ops += mixed(parent.ops, roles_[i].hash + count_older(inputs, parent));
      result.last_wrap = std::max(result.last_wrap, parent.last_wrap);
      if (parent.first_wrap != 0 &&
          (result.first_wrap == 0 || parent.first_wrap < result.first_wrap)) {
        result.first_wrap = parent.first_wrap;
      }
      result.operands += parent.operands * roles_[i].weight;
      weights += roles_[i].weight;
    }
    if (weights > 0) result.operands *= kFading / weights;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (roles_[i].is_lineage) continue;
      for (const Sketch& sketch : sketch_blocks(inputs[i], inputs[i].shape)) {
        ops += mixed(sketch.exact, roles_[i].hash);
        result.operands += summary_of(sketch, inputs[i].dtype) * roles_[i].weight;
      }
    }
    result.ops = static_cast<int64_t>(mixed(ops, 0) | 1U);
    return result;
  }

  decltype(Lineage::last_op) op_{};
  uint64_t hash_;
  SmallVector<Role, 4> roles_;
};

/// Of a split tensor's view of its storage, and of an ordinary tensor's shape.
uint64_t hash_of_view(const Tensor& tensor) {
  const Layout& layout = tensor.impl().layout;
  const bool is_split = is_split_tensor(tensor);
  uint64_t hash = mixed(static_cast<uint64_t>(tensor.dtype()), is_split ? layout.offset : -1);
  for (int64_t d = 0; d < layout.rank(); ++d) {
    hash = mixed(mixed(hash, layout.shape[d]),
                 is_split && layout.shape[d] > 1 ? layout.strides[d] : 0);
  }
  return hash;
}

uint64_t hash_of_program(const ProgramUse& use) {
  uint64_t hash = mixed(static_cast<uint64_t>(use.compute), static_cast<uint64_t>(use.reducer));
  for (const auto& [opcode, arguments, constant] : use.program.instructions) {
    hash = mixed(mixed(hash, static_cast<uint64_t>(opcode)), std::bit_cast<uint64_t>(constant));
    for (const int16_t argument : arguments) hash = mixed(hash, argument);
  }
  for (const std::optional<Scalar>& number : use.numbers) {
    hash = mixed(hash, number ? 1 : 0);
    if (!number) continue;
    hash = mixed(hash, is_floating_point(use.compute) || number->is_floating_point()
                           ? std::bit_cast<uint64_t>(number->as<double>())
                           : number->as<int64_t>());
  }
  return hash;
}

/// The destination of a copy is an operand too, and may hold anything.
void forget_unread(const ProgramUse& use, TensorList& inputs) {
  Tensor* next = inputs.begin();
  for (size_t i = 0; i < use.numbers.size(); ++i) {
    if (use.numbers[i]) continue;
    const auto reads = [&](const Instruction& step) {
      return step.opcode == Opcode::Input && step.arguments[0] == static_cast<int16_t>(i);
    };
    if (!is_split_tensor(*next) && std::ranges::none_of(use.program.instructions, reads))
      *next = {};
    ++next;
  }
}

Tensor descend(std::string_view op, uint64_t hash, TensorSpan inputs, bool commutes,
               const Grid& grid) {
  const auto is_meta = [](const Tensor& input) {
    return input.defined() && input.device().is_meta();
  };
  if (!grid.is_connected || std::ranges::any_of(inputs, is_meta)) return {};
  const NoGrad no_grad;
  TensorList read;
  SmallVector<Descend::Role, 4> roles;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    const bool is_split = is_split_tensor(inputs[i]);
    const size_t place = commutes ? 0 : i;
    read.push_back(is_split ? lineage_of(inputs[i]) : stored(inputs[i]).to(Device()));
    roles.push_back({mixed(hash_of_view(inputs[i]), place),
                     0.5 + 0.5 / static_cast<double>(place + 1), is_split});
  }
  return plait::apply(Descend(op, hash, std::move(roles)), read)[0];
}

}  // namespace

Tensor lineage_of(const Tensor& tensor) {
  return is_split_tensor(tensor) ? SplitArray::of(tensor).lineage : Tensor();
}

Tensor unknown_lineage(const Grid& grid) {
  return grid.is_connected ? zeros(kWords, {DType::Int64, Device()}) : Tensor();
}

bool covers_split_array(const Tensor& tensor) {
  const Layout& view = tensor.impl().layout;
  return view.numel() == SplitArray::of(tensor).layout.numel() && view.is_dense();
}

Tensor lineage_after(std::string_view step, const Tensor& input, const Grid& grid) {
  return descend(is_split_tensor(input) ? "" : step, hash_of(step), {&input, 1}, false, grid);
}

Tensor lineage_of_wrap(int64_t number, const Grid& grid) {
  return grid.is_connected ? plait::apply(Originate(number), {})[0] : Tensor();
}

Tensor lineage_after(const Op& op, TensorSpan inputs, const ResultSpecs& results,
                     const Grid& grid) {
  if (!grid.is_connected) return {};
  uint64_t hash = 0;
  bool commutes = false;
  TensorList counted(inputs.begin(), inputs.end());
  // A backward pass copies a gradient, or adds to the one or the other in place, by who else holds
  // it. That can differ between ranks, so neither a copy nor the order of a sum counts.
  if (const std::optional<ProgramUse> use = op.program_use()) {
    const std::vector<Instruction>& steps = use->program.instructions;
    if (steps.size() == 1 && use->reducer == Reducer::None && inputs.size() == 1 &&
        steps[0].opcode == Opcode::Input && !use->numbers[steps[0].arguments[0]] &&
        lineage_of(inputs[0]).defined() && inputs[0].dtype() == results[0].dtype &&
        inputs[0].impl().layout.addresses_same_elements(results[0].layout)) {
      return lineage_of(inputs[0]).clone();
    }
    commutes = steps.size() == 3 && steps.back().opcode == Opcode::Add;
    hash = hash_of_program(*use);
    forget_unread(*use, counted);
  } else {
    hash = mixed(hash_of(op.name()),
                 hash_of(graph::to_text(graph::describe_attributes(op.kernel_use().value()))));
  }
  for (const ResultSpec& result : results) {
    hash = mixed(hash, static_cast<uint64_t>(result.dtype));
    for (const int64_t size : result.layout.shape) hash = mixed(hash, size);
  }
  return descend(op.name(), hash, counted, commutes, grid);
}

Tensor lineage_of_result(const Tensor& call, size_t result) {
  if (result == 0 || !call.defined()) return call;
  return apply_one(Descend("", result, {{0, 1, true}}), {call});
}

void note_write(const Tensor& destination, const Tensor& values, const Layout& layout) {
  const Tensor own = lineage_of(destination);
  if (!own.defined() || !values.defined()) return;
  if (covers_split_array(destination) &&
      destination.impl().layout.addresses_same_elements(layout)) {
    own.copy_(values);
  } else {
    plait::apply(Descend("", 0, {{0, 1, true}, {hash_of_view(destination), 0.5, true}}),
                 {own, values}, {own});
  }
}

}  // namespace plait::distributed
