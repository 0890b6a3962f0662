#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/node.h"
#include "plait/autograd.h"

namespace plait {

/// The hooks of one tensor, in the order that they run.
class HookList {
 public:
  struct Entry {
    uint64_t id;
    /// Shared with a pass that is running it, since a hook may remove itself.
    std::shared_ptr<autograd::GradientHook> hook;
    /// The number of the `func::grad` or `func::vjp` that it was added within, or 0.
    uint64_t scope;
  };

  std::vector<Entry> entries;
  uint64_t next_id = 0;
};

/// Passes the gradient of one of the node's outputs through that tensor's hooks. The pass of a
/// `func::grad` or `func::vjp` gives its `scope`, and runs only the hooks that were added within
/// it.
void run_gradient_hooks(const Node& node, size_t output, Tensor& grad,
                        std::optional<uint64_t> scope);

/// `register_post_accumulate_grad_hook` for a hook whose result is ignored.
autograd::HookHandle add_post_accumulate_hook(const Tensor& leaf, autograd::GradientHook hook);
void run_post_accumulate_hooks(const Tensor& leaf);

}  // namespace plait
