#pragma once

#include "core/node.h"

// A write to a view or its base changes the values of both. These nodes work from layouts alone,
// so they cost the same however many view ops lie between the two.

namespace plait {

/// An origin for `view` that leads to the present origin of `base`.
Edge edge_of_view(const Tensor& base, const Tensor& view);

/// An origin for `base` after the values from `written` have replaced those under `view`.
Edge edge_after_write(const Tensor& base, const Tensor& view, Edge written);

}  // namespace plait
