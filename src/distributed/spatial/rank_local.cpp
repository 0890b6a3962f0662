#include "distributed/spatial/rank_local.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/op.h"
#include "core/split.h"
#include "core/tensor_impl.h"
#include "plait/grad_mode.h"

namespace plait {
namespace {

struct Registry {
  static constexpr size_t kLeastLimit = 64;

  struct Entry {
    /// Keeps the address from being used again.
    std::weak_ptr<TensorImpl> tensor;
    Locality locality = Locality::None;
  };

  std::mutex mutex;
  std::unordered_map<const TensorImpl*, Entry> tensors;
  /// At this size, the dead are removed.
  size_t limit = kLeastLimit;
};

Registry& registry() {
  static Registry& all = *new Registry;
  return all;
}

class LocalityMarker final : public Marker {
  void alias(const Tensor& source, const Tensor& result) override {
    if (const Locality own = locality_of(source); own != Locality::None) set_locality(result, own);
  }
  void check_function(std::string_view name, TensorSpan inputs, TensorSpan outputs) override {
    if (any_rank_local(outputs)) refuse_partial_gradients(name, inputs);
  }
  void clear(const Tensor& tensor) override { set_locality(tensor, Locality::None); }
};

LocalityMarker locality_marker;

bool is_tile(Locality locality) {
  return locality == Locality::Tile || locality == Locality::OddTile;
}

/// What a value depends on.
struct Sources {
  bool has_tile = false;
  /// One that is not shared, and that the value's gradient would reach.
  bool has_weight = false;

  bool is_mixed() const { return has_tile && has_weight; }
  bool is_constant() const { return !has_tile && !has_weight; }
};

Sources sources_of(const Tensor& tensor) {
  if (!tensor.defined() || is_split_tensor(tensor)) return {};
  const Locality locality = locality_of(tensor);
  return {locality != Locality::None,
          tensor.requires_grad() && (locality == Locality::None || locality == Locality::MixedSum)};
}

/// Whether what depends on a tile and what depends on a weight meet only as terms of a sum.
bool only_adds_terms(const Op& op, TensorSpan inputs) {
  const std::optional<ProgramUse> use = op.program_use();
  if (!use || (use->reducer != Reducer::None && use->reducer != Reducer::Sum)) return false;
  std::vector<Sources> given;
  auto next = inputs.begin();
  for (const std::optional<Scalar>& number : use->numbers) {
    given.push_back(number ? Sources() : sources_of(*next++));
  }
  std::vector<Sources> values;
  for (const auto& [opcode, arguments, constant] : use->program.instructions) {
    Sources value = opcode == Opcode::Input ? given[arguments[0]] : Sources();
    for (int i = 0; i < arity(opcode); ++i) {
      value.has_tile |= values[arguments[i]].has_tile;
      value.has_weight |= values[arguments[i]].has_weight;
    }
    const auto is_constant = [&, at = arguments](int i) { return values[at[i]].is_constant(); };
    const bool is_linear = opcode == Opcode::Input || opcode == Opcode::Add ||
                           opcode == Opcode::Sub || opcode == Opcode::Neg ||
                           (opcode == Opcode::Mul && (is_constant(0) || is_constant(1))) ||
                           (opcode == Opcode::Div && is_constant(1));
    if (value.is_mixed() && !is_linear) return false;
    values.push_back(value);
  }
  return true;
}

}  // namespace

Locality locality_of(const Tensor& tensor) {
  if (active_marker == nullptr || !tensor.defined()) return Locality::None;
  Locality locality = Locality::None;
  {
    const std::lock_guard lock(registry().mutex);
    // A view also shows what has been written to its base since.
    for (const Tensor* each : {&tensor, &std::as_const(tensor.impl().history.base)}) {
      if (!each->defined()) continue;
      const auto found = registry().tensors.find(&each->impl());
      if (found != registry().tensors.end()) locality = std::max(locality, found->second.locality);
    }
  }
  if (is_tile(locality) && tensor.dim() == 0) return Locality::Term;
  return locality == Locality::Term && tensor.numel() != 1 ? Locality::Tile : locality;
}

void set_locality(const Tensor& tensor, Locality locality) {
  if (locality == Locality::None && active_marker == nullptr) return;
  auto& [mutex, tensors, limit] = registry();
  const std::lock_guard lock(mutex);
  for (const Tensor* each : {&tensor, &std::as_const(tensor.impl().history.base)}) {
    if (!each->defined()) continue;
    if (locality == Locality::None) {
      tensors.erase(&each->impl());
      continue;
    }
    Registry::Entry& entry = tensors[&each->impl()];
    // The rest of a base stays what it was.
    entry = {each->shared_impl(), each == &tensor ? locality : std::max(locality, entry.locality)};
  }
  if (tensors.size() >= limit) {
    std::erase_if(tensors, [](const auto& entry) { return entry.second.tensor.expired(); });
    limit = 2 * tensors.size() + Registry::kLeastLimit;
  }
  active_marker = tensors.empty() ? nullptr : &locality_marker;
}

Locality locality_after(const Op& op, TensorSpan inputs, TensorSpan destinations, const Dims& shape,
                        bool records) {
  const auto has_weight = [](const Tensor& tensor) { return sources_of(tensor).has_weight; };
  const bool is_number = shape.product() == 1;
  const bool reads_tile = std::ranges::any_of(inputs, is_tile, locality_of);
  if (records && std::ranges::any_of(inputs, has_weight)) {
    if (is_number && !reads_tile && only_adds_terms(op, inputs)) return Locality::MixedSum;
    refuse_partial_gradients(op.name(), inputs);
  }
  for (const Tensor& destination : destinations) {
    if (sources_of(destination).is_mixed()) return Locality::MixedSum;
  }
  if (is_grad_enabled()) refuse_partial_gradients(op.name(), destinations);
  // A tile that happens to have one element is no Term, since other ranks' may have more.
  const std::optional<ProgramUse> use = op.program_use();
  const bool reduces = use && use->reducer != Reducer::None;
  if (is_number && (!reads_tile || reduces || shape.empty())) return Locality::Term;
  const bool is_odd = std::ranges::count(inputs, Locality::OddTile, locality_of) > 0;
  return is_odd ? Locality::OddTile : Locality::Tile;
}

void refuse_partial_gradients(std::string_view op, TensorSpan operands) {
  for (const Tensor& operand : operands) {
    const Sources sources = sources_of(operand);
    PLAIT_CHECK(!sources.is_mixed(),
                "{}: a sum of a term from mesh.tile(y) and an ordinary term can only be added to "
                "other terms and scaled by constants, or the ordinary term would get only this "
                "rank's part of its gradient; compute on y itself, or use detach()",
                op);
    PLAIT_CHECK(!sources.has_weight,
                "{}: a tensor of shape {} that requires a gradient meets a tile of mesh.tile(y), "
                "and would get only that tile's part of it; run the op on y itself, use no_grad(), "
                "or pass mesh.share(weight, y), which sums the gradient over the tiles. A term of "
                "the loss that should count once, such as a penalty, must not be shared: add it to "
                "the tile's loss after that is reduced to one number",
                op, operand.shape());
  }
}

}  // namespace plait
