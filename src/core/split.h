#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/stand_in.h"
#include "core/tensor_impl.h"
#include "plait/error.h"

// All that ops and autograd know of tensors that are split over ranks. Such a tensor has the layout
// of the whole over a storage that stands in for this rank's part, so code that knows nothing of
// parts is either right or fails. src/distributed/spatial implements both interfaces.

namespace plait {

/// Which rank has which part of a tensor.
class Placement {
 public:
  virtual ~Placement() = default;
  /// The values of a tensor of the same shape, placed so. It is differentiable.
  virtual Tensor place(const Tensor& tensor) const = 0;
};

/// The tensors that these methods get are views of the storage that has this StandIn.
class SplitValues : public StandIn {
 public:
  using StandIn::StandIn;
  const SplitValues* as_split() const final { return this; }

  /// Null if every rank has all of this view.
  virtual std::shared_ptr<const Placement> placement_of(const Tensor& view) const = 0;
  /// An ordinary tensor with all its values. It is differentiable.
  virtual Tensor gathered(const Tensor& view) const = 0;
};

/// Null for an ordinary or undefined tensor.
inline const SplitValues* split_values_of(const Tensor& tensor) {
  const StandIn* stand_in = tensor.defined() ? tensor.impl().storage->stand_in() : nullptr;
  return stand_in != nullptr ? stand_in->as_split() : nullptr;
}

inline bool is_split_tensor(const Tensor& tensor) { return split_values_of(tensor) != nullptr; }

/// Null for an ordinary tensor.
inline std::shared_ptr<const Placement> placement_of(const Tensor& tensor) {
  const SplitValues* split = split_values_of(tensor);
  return split != nullptr ? split->placement_of(tensor) : nullptr;
}

/// The same values in this placement, or with null whole on every rank.
inline Tensor placed(Tensor tensor, const Placement* placement) {
  if (placement != nullptr) return placement->place(tensor);
  const SplitValues* split = split_values_of(tensor);
  return split != nullptr ? split->gathered(tensor) : std::move(tensor);
}

/// Until the end of the scope, a large result that this thread makes from little or nothing, as
/// `zeros` does, is split like the last of these tensors whose sizes it has. It hides outer scopes.
class Proposals {
 public:
  using List = std::vector<std::shared_ptr<const Placement>>;

  explicit Proposals(List placements = {});
  Proposals(const Proposals&) = delete;
  Proposals& operator=(const Proposals&) = delete;
  ~Proposals();

  static List& in_force();

 private:
  List outer_;
};

/// For an op that cannot run on tiles. It may be one step of the op that the user called.
class SplitRefusal final : public NotImplementedError {
 public:
  SplitRefusal(std::string_view op, const std::string& reason);

  const char* what() const noexcept override { return message_.c_str(); }
  void credit_to(std::string_view op);

 private:
  std::string message_;
};

}  // namespace plait
