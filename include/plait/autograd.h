#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "plait/grad_mode.h"
#include "plait/tensor.h"

namespace plait {
class HookList;
}

namespace plait::autograd {

/// Adds the gradients of `outputs` to the `grad()` of every leaf they depend on, or only to that of
/// `inputs` if any are given. `gradients` may be left out, or hold undefined tensors, for outputs
/// with one element.
void backward(const std::vector<Tensor>& outputs, const std::vector<Tensor>& gradients = {},
              const BackwardOptions& options = {}, const std::vector<Tensor>& inputs = {});

struct GradOptions {
  std::optional<bool> retain_graph{};
  bool create_graph = false;
  /// Gives an undefined tensor, not an error, for an input that the outputs do not depend on.
  bool allow_unused = false;
};

/// Returns the gradients of `outputs` with respect to `inputs`, and changes no `grad()`.
std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const std::vector<Tensor>& gradients = {},
                         const GradOptions& options = {});

/// Names a hook. The hook stays when its handle is dropped.
class HookHandle {
 public:
  /// For plait's own use.
  HookHandle(std::weak_ptr<HookList> list, uint64_t id) : list_(std::move(list)), id_(id) {}

  /// Removes the hook, if it is still there.
  void remove() const;

 private:
  std::weak_ptr<HookList> list_;
  uint64_t id_;
};

/// Gets a gradient, which it must not change. It returns another of the same shape, dtype and
/// device to use in its place, or an undefined tensor.
using GradientHook = std::function<Tensor(const Tensor& grad)>;

/// Calls `hook` whenever the gradient of the tensor's present values has been computed. A hook that
/// holds its own tensor keeps both alive until it is removed.
HookHandle register_hook(const Tensor& tensor, GradientHook hook);

/// Calls `hook` with the leaf whenever a backward pass has added to its `grad()`.
HookHandle register_post_accumulate_grad_hook(const Tensor& leaf,
                                              std::function<void(const Tensor& leaf)> hook);

/// Whether `retain_grad` is in force for this tensor.
bool retains_grad(const Tensor& tensor);

/// How often the tensor's memory has been written to in place.
uint64_t version_of(const Tensor& tensor);

struct AnomalyDetection {
  /// When a step of a backward pass fails, a warning says where the program made that step.
  bool enabled = false;
  /// While enabled, a step that gives a NaN fails.
  bool check_nan = true;
};

/// The setting is shared by all threads.
AnomalyDetection anomaly_detection();
void set_anomaly_detection(AnomalyDetection detection);

}  // namespace plait::autograd
