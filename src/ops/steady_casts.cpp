#include "ops/steady_casts.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "core/interceptor.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "plait/grad_mode.h"

namespace plait {
namespace {

struct Cast {
  Layout layout;
  DType dtype;
  /// Undefined until the second time.
  Tensor result{};
  std::optional<uint64_t> result_writes{};

  /// A deferred cast has no values if an op before it failed.
  bool is_sound() const {
    return result.defined() && !result.requires_grad() &&
           result.impl().storage->can_be_deferred() && result_writes &&
           result.impl().storage->writes() == result_writes;
  }
};

/// What `Storage::kept_forms` points to.
struct Kept {
  /// Those of the storage when the casts were made.
  uint64_t writes = 0;
  std::vector<Cast> casts;
  std::shared_ptr<void> kernel_forms;
};

/// Guards the casts of all storages. No tensor is made or freed under it.
std::mutex casts_mutex;

Kept& kept_with(Storage& storage) {
  if (!storage.kept_forms) storage.kept_forms = std::make_shared<Kept>();
  return *static_cast<Kept*>(storage.kept_forms.get());
}

/// Puts `cast` in the place of the one for the same elements and dtype, and returns that. With
/// `only_adds`, one that is there stays.
std::optional<Cast> exchange(Storage& storage, uint64_t writes, Cast cast, bool only_adds) {
  // A storage may hold all the weights of a model, or be read through ever new views.
  constexpr size_t kMostCasts = 256;
  std::vector<Cast> stale;
  const std::lock_guard lock(casts_mutex);
  Kept& kept = kept_with(storage);
  if (std::exchange(kept.writes, writes) != writes || kept.casts.size() > kMostCasts) {
    stale.swap(kept.casts);
  }
  for (Cast& known : kept.casts) {
    if (known.layout != cast.layout || known.dtype != cast.dtype) continue;
    return only_adds ? known : std::exchange(known, std::move(cast));
  }
  kept.casts.push_back(std::move(cast));
  return std::nullopt;
}

}  // namespace

Tensor steady_cast(const Tensor& parameter, DType dtype) {
  const TensorImpl& impl = parameter.impl();
  Storage& storage = *impl.storage;
  const std::optional<uint64_t> writes = storage.writes();
  // Traces and transforms have to see the cast.
  if (!writes || !storage.device().is_cpu() || !storage.can_be_deferred() ||
      active_tracer() != nullptr || top_pushed() != nullptr || !storage.annexes().empty()) {
    return parameter.to(dtype);
  }
  // In training too, this frees what a write has outdated.
  const std::optional<Cast> known = exchange(storage, *writes, {impl.layout, dtype}, true);
  if (!known || is_grad_enabled()) return parameter.to(dtype);
  if (known->is_sound()) return known->result;
  Tensor result = parameter.to(dtype);
  exchange(storage, *writes, {impl.layout, dtype, result, result.impl().storage->writes()}, false);
  return result;
}

std::shared_ptr<void>& kernel_forms_of(Storage& storage) {
  const std::lock_guard lock(casts_mutex);
  return kept_with(storage).kernel_forms;
}

}  // namespace plait
