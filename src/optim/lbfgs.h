#pragma once

// L-BFGS, as the optimizers of both APIs run it.

#include <deque>
#include <optional>
#include <span>

#include "core/function_ref.h"
#include "optim/fields.h"
#include "optim/rules.h"
#include "plait/optim/lbfgs.h"

namespace plait::optim {

/// It has no `update`, as it moves all parameters at once.
template <>
struct UpdateRule<LBFGSOptions> {
  static constexpr std::string_view kName = "LBFGS";
  static constexpr std::array<const char*, 0> kStateNames{};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("max_iter", options.max_iter);
    visit("max_eval", options.max_eval);
    visit("tolerance_grad", options.tolerance_grad);
    visit("tolerance_change", options.tolerance_change);
    visit("history_size", options.history_size);
    static constexpr std::array<const char*, 2> kSearches = {nullptr, "strong_wolfe"};
    visit_choice("line_search_fn", options.line_search_fn, kSearches, visit);
    visit("maximize", options.maximize);
  }
  static void check(const LBFGSOptions& options);
};

/// Its vectors have one element for each real number of the parameters. They are replaced and never
/// written to, so a state dict can share them.
struct LBFGSState {
  /// What one iteration has shown of the Hessian.
  struct Curvature {
    Tensor move;
    Tensor gradient_change;
    /// One over the inner product of those two.
    Tensor rho;
  };

  /// Reads and checks the entries of a state dict, of which there may be none.
  static LBFGSState read(std::span<const Tensor> params, Lookup saved);
  Checkpoint::Dict write() const;

  int64_t evaluations = 0;
  int64_t iterations = 0;
  /// The last iteration began with this gradient and loss, and moved by `step` times `direction`.
  Tensor gradient;
  double loss = 0;
  Tensor direction;
  double step = 0;
  /// The oldest comes first.
  std::deque<Curvature> history;
  /// The multiple of the identity that stands for the inverse Hessian beyond the history.
  double scale = 1;
};

/// One `step`. `closure` runs with gradients on, and returns the loss. If it throws, the parameters
/// are those of the last iterate, and `state` fits them.
void run_lbfgs(std::span<const Tensor> params, const LBFGSOptions& options, LBFGSState& state,
               FunctionRef<double()> closure);

void check_one_group(size_t groups);

}  // namespace plait::optim
