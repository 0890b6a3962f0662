#include "ops/lowering/lowering.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "core/autocast_state.h"
#include "core/dispatch.h"
#include "core/pairs.h"
#include "core/tensor_impl.h"
#include "ops/decomposition.h"
#include "ops/pointwise/pointwise.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait {
namespace {

Tensor alias_as(const Tensor& tensor, Layout layout, DType dtype) {
  Tensor result = alias(tensor, std::move(layout));
  result.impl().dtype = dtype;
  return result;
}

/// The first dtype of the call that kernels do not know.
std::optional<DType> lowered_dtype(const OpCall& call) {
  for (const Tensor& input : call.inputs) {
    if (input.defined() && is_lowered(input.impl().dtype)) return input.impl().dtype;
  }
  for (const ResultSpec& result : call.results) {
    if (is_lowered(result.dtype)) return result.dtype;
  }
  return std::nullopt;
}

class Lowering final : public Interceptor {
  bool claims(const OpCall& call) const override { return !call.is_view() && lowered_dtype(call); }

  TensorList intercept(OpCall& call) override {
    const NoGrad is_recorded_above;
    const AutocastPause dtypes_are_settled;
    TensorList results;
    if (!call.results[0].format) results = call.op.lower(call);
    if (results.empty()) refuse(call);
    if (!call.is_in_place()) return conformed(std::move(results), call.results, call.inputs);
    return results[0].is_same(call.destinations[0])
               ? results
               : deliver(std::move(results), call.destinations);
  }

  [[noreturn]] static void refuse(const OpCall& call) {
    const DType dtype = *lowered_dtype(call);
    PLAIT_CHECK_AS(NotImplementedError, !is_complex(dtype), "{}: expected a real dtype, but got {}",
                   call.op.name(), dtype);
    fail<NotImplementedError>(
        "{}: expected a dtype to compute in, but got {}, which only stores values; cast it with "
        "`to` first",
        call.op.name(), dtype);
  }
};

Lowering lowering;
const Standing kStanding(Tier::Lowering, lowering);

TensorList all_stored(TensorSpan tensors) {
  TensorList views;
  for (const Tensor& tensor : tensors) views.push_back(stored(tensor));
  return views;
}

TensorList parts_of(TensorSpan tensors, int64_t part) {
  TensorList views;
  for (const Tensor& tensor : tensors) {
    views.push_back(tensor.defined() && tensor.is_complex() ? stored_part(tensor, part) : tensor);
  }
  return views;
}

}  // namespace

Tensor stored(const Tensor& tensor) {
  if (!tensor.defined() || !is_lowered(tensor.dtype())) return tensor;
  const Layout& layout = tensor.impl().layout;
  return alias_as(tensor, tensor.is_complex() ? paired(layout) : layout,
                  traits_of(tensor.dtype()).stored_as);
}

Tensor from_stored(const Tensor& values, DType dtype) {
  if (!is_lowered(dtype)) return values;
  if (!is_complex(dtype)) return alias_as(values, values.impl().layout, dtype);
  const Tensor pairs =
      is_paired(values.impl().layout) ? values : values.clone(MemoryFormat::Contiguous);
  return alias_as(pairs, unpaired(pairs.impl().layout), dtype);
}

Tensor stored_part(const Tensor& tensor, int64_t part) {
  Layout layout = tensor.impl().layout;
  for (int64_t& stride : layout.strides) stride *= 2;
  layout.offset = 2 * layout.offset + part;
  return alias_as(tensor, std::move(layout), real_dtype(tensor.dtype()));
}

Tensor allocate_lowered(const ResultSpec& spec, Device device) {
  const Dims& shape = spec.layout.shape;
  const Tensor memory = empty(is_complex(spec.dtype) ? paired(spec.layout).shape : shape,
                              {traits_of(spec.dtype).stored_as, device});
  return alias_as(memory, spec.layout, spec.dtype);
}

void write_parts(const Tensor& destination, const Operand& real, const Operand& imag) {
  static const FusedUpdate join("complex", std::array{Expr::input(0), Expr::input(1)});
  const NoGrad no_grad;
  join(std::array{real, imag},
       std::array{stored_part(destination, 0), stored_part(destination, 1)});
}

Tensor complex_constant(const Operand& number, DType dtype, Device device) {
  Tensor result = allocate_lowered({{}, dtype}, device);
  write_parts(result, number.real(), number.imag());
  return result;
}

TensorList lower_stored(const OpCall& call, const Op& op) {
  TensorList results = plait::apply(op, all_stored(call.inputs), all_stored(call.destinations));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] =
        call.is_in_place() ? call.destinations[i] : from_stored(results[i], call.results[i].dtype);
  }
  return results;
}

TensorList lower_by_parts(const OpCall& call, const Op& real, const Op& imag) {
  if (!is_complex(call.results[0].dtype)) return {};
  const Tensor reals =
      plait::apply(real, parts_of(call.inputs, 0), parts_of(call.destinations, 0))[0];
  const Tensor imags =
      plait::apply(imag, parts_of(call.inputs, 1), parts_of(call.destinations, 1))[0];
  if (call.is_in_place()) return {call.destinations[0]};
  const Tensor result = allocate_lowered(call.results[0], call.backend->device());
  write_parts(result, reals, imags);
  return {result};
}

}  // namespace plait
