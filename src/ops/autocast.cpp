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
  PLAIT_CHECK_AS(ValueError, state.dtype == DType::BFloat16 || state.dtype == DType::Float16,
                 "autocast: expected bfloat16 or float16, but got {}", state.dtype);
  current_autocast() = state;
  if (!state.enabled) clear_autocast_cache();
}

void clear_autocast_cache() {
  // Freeing a tensor's hooks runs the user's code, which must find the cache whole.
  if (!cache.empty()) std::exchange(cache, {}).clear();
}

Tensor AutocastOp::operator()(const Tensor& tensor) const {
  if (!tensor.defined() || !tensor.is_floating_point() || tensor.dtype() == DType::Float64 ||
      !tensor.device().is_cpu()) {
    return tensor;
  }
  if (std::ranges::find(kLowerPrecision, op_) == kLowerPrecision.end()) {
    PLAIT_CHECK(std::ranges::find(kFloat32, op_) != kFloat32.end(),
                "{}: is on none of autocast's lists", op_);
    return tensor.to(DType::Float32);
  }
  const AutocastState state = current_autocast();
  const bool is_cached = state.cache_enabled && tensor.dtype() == DType::Float32 &&
                         tensor.impl().history.is_leaf_requiring_grad;
  return is_cached ? cast_parameter(tensor, state.dtype) : tensor.to(state.dtype);
}

}  // namespace plait
