#pragma once

#include <vector>

#include "tiled/whole.h"

// How a node computes only a box of its results. One without a rule computes all of them.

namespace plait::tiled {

/// The dimensions along which the node can compute a part. All of its results have those alike.
DimSet free_dims(const Node& node);

/// Whether each result reads only a few neighbours, however large the image is.
bool is_local(const Node& node);

/// Nodes that compute at least `box` of the first result, which is whole but for the free
/// dimensions. Their refs are parts of the node's.
std::vector<Node> parts_for(const Node& node, const Box& box);

}  // namespace plait::tiled
