#include "core/rank_local.h"

#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "core/split.h"
#include "core/tensor_impl.h"

namespace plait {
namespace {

struct Registry {
  static constexpr size_t kLeastLimit = 64;

  std::mutex mutex;
  /// The weak pointer keeps the address from being used again.
  std::unordered_map<const TensorImpl*, std::weak_ptr<TensorImpl>> tensors;
  /// At this size, the dead are removed.
  size_t limit = kLeastLimit;
};

Registry& registry() {
  static Registry& all = *new Registry;
  return all;
}

}  // namespace

bool is_rank_local(const Tensor& tensor) {
  if (!may_have_rank_local_tensors || !tensor.defined()) return false;
  const TensorImpl& impl = tensor.impl();
  const std::lock_guard lock(registry().mutex);
  const auto& tensors = registry().tensors;
  // A view also shows what has been written to its base since.
  return tensors.contains(&impl) ||
         (impl.history.base.defined() && tensors.contains(&impl.history.base.impl()));
}

void set_rank_local(const Tensor& tensor, bool is_local) {
  if (!is_local && !may_have_rank_local_tensors) return;
  auto& [mutex, tensors, limit] = registry();
  const std::lock_guard lock(mutex);
  for (const Tensor* each : {&tensor, &std::as_const(tensor.impl().history.base)}) {
    if (!each->defined()) continue;
    if (is_local) {
      tensors.try_emplace(&each->impl(), each->shared_impl());
    } else {
      tensors.erase(&each->impl());
    }
  }
  if (tensors.size() >= limit) {
    std::erase_if(tensors, [](const auto& entry) { return entry.second.expired(); });
    limit = 2 * tensors.size() + Registry::kLeastLimit;
  }
  may_have_rank_local_tensors = !tensors.empty();
}

void refuse_partial_gradients(std::string_view op, std::span<const Tensor> operands) {
  for (const Tensor& operand : operands) {
    PLAIT_CHECK(!operand.defined() || !operand.requires_grad() || is_split_tensor(operand) ||
                    is_rank_local(operand),
                "{}: a tensor of shape {} that requires a gradient meets a tile of mesh.tile(y), "
                "and would get only that tile's part of it; pass mesh.share(weight, y) in its "
                "place, run the op on y itself, or use no_grad()",
                op, operand.shape());
  }
}

}  // namespace plait
