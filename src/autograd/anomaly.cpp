#include "autograd/anomaly.h"

#include <atomic>

#include "core/host.h"
#include "core/interceptor.h"
#include "plait/autograd.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

std::atomic<bool> detects = false;
std::atomic<bool> checks_nan = true;

void check_no_nan(const Node& node, TensorSpan results, std::span<const bool> needs) {
  for (size_t i = 0; i < std::min(results.size(), needs.size()); ++i) {
    if (!needs[i] || !results[i].defined() || results[i].device().is_meta()) continue;
    look_beneath(results[i], [&](const Tensor& values) {
      PLAIT_CHECK(!any(values != values).item<bool>(),
                  "Function '{}' returned nan values in its {}th output.", node.name(), i);
    });
  }
}

}  // namespace

autograd::AnomalyDetection autograd::anomaly_detection() { return {detects, checks_nan}; }

void autograd::set_anomaly_detection(AnomalyDetection detection) {
  checks_nan = detection.check_nan;
  detects = detection.enabled;
}

void trace_if_detecting(Node& node) {
  if (detects) node.trace = std::make_unique<std::string>(host().stack_trace());
}

TensorList watched_backward(Node& node, std::span<Tensor> grads, std::span<const bool> needs) {
  try {
    TensorList results = node.backward(grads, needs);
    if (checks_nan) check_no_nan(node, results, needs);
    return results;
  } catch (const std::exception&) {
    if (node.trace && !node.trace->empty()) {
      host().warn(
          fmt::format("Error detected in {}. Traceback of forward call that caused the error:\n{}",
                      node.name(), *node.trace));
    }
    throw;
  }
}

}  // namespace plait
