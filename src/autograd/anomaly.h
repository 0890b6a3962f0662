#pragma once

#include "core/node.h"

namespace plait {

/// Notes where the program is on a new node, if anomalies are being detected.
void trace_if_detecting(Node& node);

/// `node.backward`, with the checks and the warning of `AnomalyDetection`.
TensorList watched_backward(Node& node, std::span<Tensor> grads, std::span<const bool> needs);

}  // namespace plait
