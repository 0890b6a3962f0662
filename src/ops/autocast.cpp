#include "ops/autocast.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/tensor_impl.h"
#include "ops/steady_casts.h"
#include "plait/grad_mode.h"

namespace plait {
namespace {

// The rows of the pointwise table that PyTorch's lists for CUDA run in float32.
constexpr auto kWidenedPointwise = std::to_array<std::string_view>(
    {"acos", "asin", "cosh", "erfinv", "exp", "expm1", "log", "log10", "log1p", "log2", "pow",
     "reciprocal", "rsqrt", "sinh", "tan"});

bool mixes_half_and_float32(std::initializer_list<Operand> operands) {
  bool has_half = false;
  bool has_float32 = false;
  for (const Operand& operand : operands) {
    if (!operand.is_tensor() || !operand.tensor().defined()) continue;
    has_half = has_half || is_half(operand.tensor().dtype());
    has_float32 = has_float32 || operand.tensor().dtype() == DType::Float32;
  }
  return has_half && has_float32;
}

/// A cast, and all that it depends on.
struct CachedCast {
  /// Held so that its address goes to no other tensor.
  Tensor source;
  std::weak_ptr<Storage> storage;
  Layout layout;
  uint64_t writes = 0;
  Tensor result;
  std::optional<uint64_t> result_writes;

  bool is_current(DType dtype) const {
    const TensorImpl& impl = source.impl();
    return result.dtype() == dtype && result.requires_grad() == is_grad_enabled() &&
           storage.lock() == impl.storage && impl.layout.addresses_same_elements(layout) &&
           impl.storage->writes() == writes && result.impl().storage->writes() == result_writes;
  }
};

thread_local std::unordered_map<const TensorImpl*, CachedCast> cache;

Tensor cast_parameter(const Tensor& parameter, DType dtype) {
  const TensorImpl& impl = parameter.impl();
  const std::optional<uint64_t> writes = impl.storage->writes();
  if (!writes) return parameter.to(dtype);
  const auto found = cache.find(&impl);
  if (found != cache.end() && found->second.is_current(dtype)) return found->second.result;
  CachedCast cast{parameter, impl.storage, impl.layout, *writes, steady_cast(parameter, dtype), {}};
  cast.result_writes = cast.result.impl().storage->writes();
  cache[&impl] = cast;
  return cast.result;
}

}  // namespace

AutocastState autocast_state() { return current_autocast(); }

void set_autocast_state(AutocastState state) {
  for (const DType dtype : {state.dtype, state.accelerator_dtype}) {
    PLAIT_CHECK_AS(ValueError, is_half(dtype), "autocast: expected bfloat16 or float16, but got {}",
                   dtype);
  }
  current_autocast() = state;
  if (!state.enabled && !state.accelerator) clear_autocast_cache();
}

void set_autocast(DeviceType type, DType dtype, bool enabled) {
  AutocastState state = current_autocast();
  type = resolve_alias(type);
  if (type == DeviceType::Cpu) {
    state.enabled = enabled;
    state.dtype = dtype;
  } else if (enabled || state.accelerator == type) {
    state.accelerator = enabled ? std::optional(type) : std::nullopt;
    state.accelerator_dtype = dtype;
  }
  set_autocast_state(state);
}

void clear_autocast_cache() {
  // Freeing a tensor's hooks runs the user's code, which must find the cache whole.
  if (!cache.empty()) std::exchange(cache, {}).clear();
}

AutocastCall::AutocastCall(AutocastRule rule, std::initializer_list<Operand> operands)
    : rule_(rule), state_(current_autocast()) {
  if (rule == AutocastRule::PromoteOnAccelerators) {
    applies_ = mixes_half_and_float32(operands);
  } else if (rule != AutocastRule::Float32OnAccelerators) {
    pause_.emplace();
  }
}

std::optional<DType> AutocastCall::dtype_for(const Tensor& input) const {
  if (!applies_ || !input.defined() || !input.is_floating_point() ||
      input.dtype() == DType::Float64) {
    return std::nullopt;
  }
  if (input.device().is_cpu()) {
    if (!state_.enabled || !pause_) return std::nullopt;
    return rule_ == AutocastRule::Half ? state_.dtype : DType::Float32;
  }
  if (state_.accelerator != input.device().type() || rule_ == AutocastRule::Float32OnCpu) {
    return std::nullopt;
  }
  return rule_ == AutocastRule::Half ? state_.accelerator_dtype : DType::Float32;
}

Tensor AutocastCall::operator()(const Tensor& tensor) const {
  const std::optional<DType> dtype = dtype_for(tensor);
  if (!dtype) return tensor;
  const bool is_cached = state_.cache_enabled && is_half(*dtype) &&
                         tensor.dtype() == DType::Float32 &&
                         tensor.impl().history.is_leaf_requiring_grad;
  return is_cached ? cast_parameter(tensor, *dtype) : tensor.to(*dtype);
}

AutocastCall::CastOperand AutocastCall::operator()(const Operand& operand) const {
  return {operand.is_tensor() ? (*this)(operand.tensor()) : Tensor(), operand};
}

bool autocast_widens(std::string_view pointwise_op, const Tensor& input) {
  return is_half(input.dtype()) && current_autocast().accelerator == input.device().type() &&
         std::ranges::find(kWidenedPointwise, pointwise_op) != kWidenedPointwise.end();
}

}  // namespace plait
