#include "ops/autocast.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/tensor_impl.h"
#include "plait/grad_mode.h"

namespace plait {
namespace {

// PyTorch's lists for the CPU, as far as plait has the ops.
constexpr auto kLowerPrecision = std::to_array<std::string_view>(
    {"addbmm", "addmm", "baddbmm", "bmm", "conv", "conv_transpose", "linear", "matmul", "mm",
     "prelu", "scaled_dot_product_attention", "vecdot"});
// clang-format off
constexpr auto kFloat32 = std::to_array<std::string_view>({
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cosine_embedding_loss",
    "cross_entropy", "ctc_loss", "hinge_embedding_loss", "huber_loss", "kl_div", "l1_loss",
    "margin_ranking_loss", "mse_loss", "multi_margin_loss", "nll_loss", "poisson_nll_loss",
    "smooth_l1_loss", "soft_margin_loss", "triplet_margin_loss",
    "cdist", "grid_sample", "index_copy", "max_unpool", "nanquantile", "pad", "pool3d", "prod",
    "quantile", "trace"});
// Of those, PyTorch's lists for CUDA leave these alone.
constexpr auto kOnlyOnCpu = std::to_array<std::string_view>({
    "index_copy", "max_unpool", "nanquantile", "pad", "pool3d", "quantile", "trace"});
// The pointwise ops and reductions that those lists add.
constexpr auto kFloat32OnAccelerators = std::to_array<std::string_view>({
    "acos", "asin", "cosh", "cosine_similarity", "cumprod", "cumsum", "erfinv", "exp", "expm1", "group_norm",
    "layer_norm", "log", "log10", "log1p", "log2", "log_softmax", "logsumexp", "norm", "pow",
    "reciprocal", "rsqrt", "sinh", "softmax", "softplus", "sum", "tan"});
// clang-format on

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
  CachedCast cast{parameter, impl.storage, impl.layout, *writes, parameter.to(dtype), {}};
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

Tensor AutocastOp::operator()(const Tensor& tensor) const {
  if (!tensor.defined() || !tensor.is_floating_point() || tensor.dtype() == DType::Float64 ||
      !pause_.was_enabled_on(tensor.device())) {
    return tensor;
  }
  const bool is_cpu = tensor.device().is_cpu();
  if (!is_cpu && std::ranges::find(kOnlyOnCpu, op_) != kOnlyOnCpu.end()) return tensor;
  if (std::ranges::find(kLowerPrecision, op_) == kLowerPrecision.end()) {
    PLAIT_CHECK(std::ranges::find(kFloat32, op_) != kFloat32.end(),
                "{}: is on none of autocast's lists", op_);
    return tensor.to(DType::Float32);
  }
  const AutocastState state = current_autocast();
  const bool is_cached = state.cache_enabled && tensor.dtype() == DType::Float32 &&
                         tensor.impl().history.is_leaf_requiring_grad;
  const DType dtype = is_cpu ? state.dtype : state.accelerator_dtype;
  return is_cached ? cast_parameter(tensor, dtype) : tensor.to(dtype);
}

bool autocast_promotes(std::initializer_list<Tensor> operands) {
  if (current_autocast().accelerator != operands.begin()->device().type()) return false;
  size_t halves = 0;
  size_t floats = 0;
  for (const Tensor& operand : operands) {
    if (!operand.defined()) continue;
    if (!is_half(operand.dtype()) && operand.dtype() != DType::Float32) return false;
    ++(is_half(operand.dtype()) ? halves : floats);
  }
  return halves > 0 && floats > 0;
}

bool autocast_widens(std::string_view op, const Tensor& input) {
  return is_half(input.dtype()) && current_autocast().accelerator == input.device().type() &&
         std::ranges::find(kFloat32OnAccelerators, op) != kFloat32OnAccelerators.end();
}

}  // namespace plait
