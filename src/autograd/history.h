#pragma once

#include "core/node.h"
#include "core/tensor_impl.h"

namespace plait {

/// Where the gradient of `tensor` goes; empty if it wants none.
Edge gradient_edge(const Tensor& tensor);

/// The same, whether or not the scope that wants it is watching.
Edge origin_of(const Tensor& tensor);

/// The node that made this tensor; null for a leaf.
std::shared_ptr<Node> grad_fn(const Tensor& tensor);

/// `set_origin` for values that have been written in place, which changes the origin of a view's
/// base.
void set_origin_of_write(const Tensor& tensor, Edge edge);

/// A new tensor over `values` that has this origin.
Tensor with_origin(const Tensor& values, Edge edge);

/// Throws if writing to `destination` with gradients on would corrupt a graph. `gains_gradient` is
/// whether the new values require one.
void check_overwrite(std::string_view op, const Tensor& destination, bool gains_gradient);

/// Links new views to the base of `input`, so that writes to either reach the other's history.
void link_views(const Tensor& input, TensorSpan views);

/// The tensor that `tensor` is a view of; null if it is none, or they no longer share a storage.
const Tensor* base_of(const Tensor& tensor);

}  // namespace plait
