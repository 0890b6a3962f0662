#include "ops/kernel_rule.h"

#include <unordered_map>

namespace plait {
namespace {

std::unordered_map<std::string_view, KernelRule::Make>& rules() {
  // Never destroyed, since other threads may still load graphs while the process exits.
  static auto& table = *new std::unordered_map<std::string_view, KernelRule::Make>;
  return table;
}

}  // namespace

void Operands::expect(bool holds, std::string_view what) const {
  if (holds) return;
  std::string got;
  for (const Tensor& input : inputs_) {
    if (!got.empty()) got += ", ";
    got += input.defined() ? fmt::format("{} {}", input.dtype(), input.shape()) : "None";
  }
  fail("{}: expected {}, with the inputs ({})", kernel_, what, got);
}

const Tensor& Operands::optional(size_t input) const {
  expect(input < inputs_.size(), fmt::format("at least {} inputs", input + 1));
  return inputs_[input];
}

const Tensor& Operands::any(size_t input, int64_t least_rank, int64_t most_rank) const {
  const Tensor& tensor = optional(input);
  expect(tensor.defined() && tensor.dim() >= least_rank && tensor.dim() <= most_rank,
         fmt::format("input {} to have {} to {} dimensions", input, least_rank, most_rank));
  return tensor;
}

const Tensor& Operands::floats(size_t input, int64_t least_rank, int64_t most_rank) const {
  const Tensor& tensor = any(input, least_rank, most_rank);
  expect(tensor.is_floating_point(), fmt::format("input {} to be floating-point", input));
  return tensor;
}

const Tensor& Operands::indices(size_t input) const {
  const Tensor& tensor = any(input, 1, 1);
  expect(tensor.dtype() == DType::Int32 || tensor.dtype() == DType::Int64,
         fmt::format("input {} to be int32 or int64", input));
  return tensor;
}

int64_t Operands::length(size_t input, int64_t dim) const {
  const Tensor& tensor = any(input);
  expect(dim >= 0 && dim < tensor.dim(), fmt::format("input {} to have dimension {}", input, dim));
  return tensor.size(dim);
}

void Operands::shaped(size_t input, const Dims& shape, std::optional<DType> dtype) const {
  const Tensor& tensor = dtype ? any(input) : floats(input);
  const DType wanted = dtype.value_or(tensor.dtype());
  expect(tensor.shape() == shape && tensor.dtype() == wanted,
         fmt::format("input {} to be {} {}", input, wanted, shape));
}

void Operands::shaped_if_given(size_t input, const Dims& shape, std::optional<DType> dtype) const {
  if (optional(input).defined()) shaped(input, shape, dtype);
}

void KernelRule::add(std::string_view kernel, Make make) {
  rules().emplace(kernel, std::move(make));
}

std::unique_ptr<Op> KernelRule::make_op(std::string_view kernel, FieldVisitor& reader,
                                        const Operands& given) {
  const auto found = rules().find(kernel);
  PLAIT_CHECK(found != rules().end(), "expected a kernel that files may hold, but got '{}'",
              kernel);
  return found->second(reader, given);
}

}  // namespace plait
