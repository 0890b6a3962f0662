#pragma once

#include <memory>
#include <vector>

#include "autograd/transform.h"
#include "core/tensor_impl.h"

namespace plait::func {

/// A transform that keeps what it knows of a tensor with the tensor's storage. Views then need no
/// rules, since they find the same annex, and a write through one reaches all the others.
class Level : public autograd::Transform {
 protected:
  Level() = default;
  /// Goes on with the tensors of the level that has this number. It leaves its annexes in place.
  explicit Level(uint64_t number) : number_(number), is_resumed_(true) {}
  /// Takes its annexes away. They can hold a graph that holds their own storage.
  ~Level();

  /// Null for an undefined tensor, and for one that this level knows nothing of.
  Annex* annex_of(const Tensor& tensor) const {
    return tensor.defined() ? tensor.impl().storage->annexes().find(number_) : nullptr;
  }
  void attach(const Tensor& tensor, std::unique_ptr<Annex> annex);
  /// Throws for an op that talks to other processes, which would see only one sample or no tangent.
  static void refuse_communication(const OpCall& call, std::string_view transform);

  const uint64_t number_ = new_scope_number();

 private:
  static constexpr size_t kLeastLimit = 256;

  bool is_resumed_ = false;
  std::vector<std::weak_ptr<Storage>> storages_;
  /// At this size, the dead are removed.
  size_t limit_ = kLeastLimit;
};

/// The whole storage of `tensor` as a vector.
Layout whole_storage(const Tensor& tensor);

/// Whether the input shares its storage with a destination.
bool is_overwritten(const Tensor& input, TensorSpan destinations);

}  // namespace plait::func
