#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/function_ref.h"
#include "core/node.h"

namespace plait {

/// Gives back the values of a saved tensor.
using Unpacker = std::function<Tensor()>;
/// Takes a tensor that a node would keep, and keeps it in some other way.
using Packer = std::function<Unpacker(const Tensor&)>;

/// The packer that this thread pushed last gets every tensor that is saved.
void push_packer(Packer packer);
void pop_packer();
bool is_packing();

/// Values that a node keeps for its backward pass. Keeping a tensor with its history would tie a
/// node and its own output in a cycle.
class SavedTensor {
 public:
  /// For errors: who saved the tensor, and which one it is.
  struct Description {
    std::string owner;
    std::string role;
  };

  SavedTensor() = default;
  explicit SavedTensor(Tensor detached);

  bool is_packed() const { return packed_ != nullptr; }
  /// Undefined if nothing was saved. Throws if the values have been written to since.
  Tensor unpack(FunctionRef<Description()> describe) const;
  void show(Holdings& holdings) const;

  /// The same values in the care of this thread's packer, if it has one.
  friend SavedTensor packed(SavedTensor saved);

 private:
  struct Packed;

  Tensor values_;
  uint64_t version_ = 0;
  std::shared_ptr<Packed> packed_;
};

[[noreturn]] void fail_as_released(const std::string& node);

}  // namespace plait
