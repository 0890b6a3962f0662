#pragma once

#include <memory>
#include <utility>

#include "core/op.h"

// Ops on this rank's tiles, which are ordinary tensors.

namespace plait::distributed {

/// The result that `whole` describes, for a tile of it.
ResultSpec for_tile(const ResultSpec& whole, const Dims& shape);

/// Runs the kernel of `op`, but with these results in place of its own shape rule's.
TensorList run_local(std::unique_ptr<Op> op, TensorSpan inputs, ResultSpecs results,
                     TensorSpan destinations = {});

/// An uninitialized result, packed as it would be from `model`.
Tensor blank(ResultSpec result, const Tensor& model);

template <typename Attributes>
const Attributes& attributes_of(const Op& op) {
  return *static_cast<const Attributes*>(op.kernel_use().value().attributes);
}

/// The attributes of the forward op, from its own or from those of its gradient.
auto& forward_of(auto& attributes) {
  if constexpr (requires { attributes.forward; }) {
    return attributes.forward;
  } else {
    return attributes;
  }
}

/// A structured op with other attributes.
template <typename Attributes>
std::unique_ptr<Op> with_attributes(const Op& op, Attributes attributes) {
  std::unique_ptr<Op> copy = op.clone();
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the copy is not const
  const_cast<Attributes&>(attributes_of<Attributes>(*copy)) = std::move(attributes);
  return copy;
}

}  // namespace plait::distributed
