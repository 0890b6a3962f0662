#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "plait/optim/optimizer.h"

namespace plait::optim {

enum class LineSearch : uint8_t { None, StrongWolfe };

struct LBFGSOptions {
  /// The length of a step, or with a line search the first length that is tried.
  double lr = 1;
  /// The most iterations in one `step`.
  int64_t max_iter = 20;
  /// A `step` ends once it has called its closure this often, and has moved. Unset, it is 1.25
  /// times `max_iter`.
  std::optional<int64_t> max_eval{};
  /// A `step` ends when no element of the gradient is larger.
  double tolerance_grad = 1e-7;
  /// A `step` ends when the loss or the parameters change by less.
  double tolerance_change = 1e-9;
  int64_t history_size = 100;
  LineSearch line_search_fn = LineSearch::None;
  bool maximize = false;
};

/// Throws, since the method needs a closure.
template <>
void BasicOptimizer<LBFGSOptions>::step();
extern template class BasicOptimizer<LBFGSOptions>;

struct LBFGSState;

/// A quasi-Newton method for losses without noise. It takes one group of parameters, on one device.
class LBFGS : public BasicOptimizer<LBFGSOptions> {
 public:
  explicit LBFGS(std::vector<Tensor> params, const LBFGSOptions& options = {});
  ~LBFGS() override;

  /// `closure` clears the gradients, computes them anew and returns the loss. The result is the
  /// loss before the step.
  Tensor step(const std::function<Tensor()>& closure);
  using BasicOptimizer::step;

  Checkpoint state_dict() const override;
  void load_state_dict(const Checkpoint& state) override;

 private:
  std::unique_ptr<LBFGSState> memory_;
};

}  // namespace plait::optim
