#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "plait/optim/optimizer.h"

// Optimizers that suit one kind of problem or parameter.

namespace plait::optim {

/// Gradient descent with a decaying rate. From step `t0` on, the state "ax" averages the parameter.
struct ASGDOptions {
  double lr = 1e-2;
  double lambd = 1e-4;
  double alpha = 0.75;
  double t0 = 1e6;
  double weight_decay = 0;
  bool maximize = false;
};

/// For whole batches. Each element's step grows while its gradient keeps its sign.
struct RpropOptions {
  /// The first step.
  double lr = 1e-2;
  /// The factors by which a step shrinks and grows.
  std::array<double, 2> etas = {0.5, 1.2};
  /// The least and the greatest step.
  std::array<double, 2> step_sizes = {1e-6, 50};
  bool maximize = false;
};

/// Saves memory: it keeps a matrix's second moment only by rows and by columns.
struct AdafactorOptions {
  /// The greatest step, as a share of the parameter's root mean square.
  double lr = 1e-2;
  double beta2_decay = -0.8;
  /// The least root of the second moment, which if unset is the dtype's epsilon, and the least root
  /// mean square that a parameter is taken to have.
  std::pair<std::optional<double>, double> eps = {std::nullopt, 1e-3};
  /// An update with a greater root mean square is scaled down to this.
  double d = 1;
  double weight_decay = 0;
  bool maximize = false;
};

/// The factor of Muon's rate for a matrix of m rows and n columns.
enum class MuonScale : uint8_t {
  Original,           ///< sqrt(max(1, m / n))
  MatchRmsAdamW,      ///< 0.2 * sqrt(max(m, n))
  SpectralUnclamped,  ///< sqrt(m / n)
};

/// For the matrices of hidden layers. It steps along its momentum, made nearly orthogonal.
struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;
  double momentum = 0.95;
  bool nesterov = true;
  /// Each of `ns_steps` Newton-Schulz steps turns a singular value x into a x + b x^3 + c x^5.
  std::array<double, 3> ns_coefficients = {3.4445, -4.775, 2.0315};
  double eps = 1e-7;
  int64_t ns_steps = 5;
  MuonScale adjust_lr_fn = MuonScale::Original;
};

/// Adam on only the rows that a sparse embedding has looked up. Of any other gradient, it takes the
/// rows that are not zero.
struct SparseAdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  bool maximize = false;
};

using ASGD = BasicOptimizer<ASGDOptions>;
using Rprop = BasicOptimizer<RpropOptions>;
using Adafactor = BasicOptimizer<AdafactorOptions>;
using Muon = BasicOptimizer<MuonOptions>;
using SparseAdam = BasicOptimizer<SparseAdamOptions>;

extern template class BasicOptimizer<ASGDOptions>;
extern template class BasicOptimizer<RpropOptions>;
extern template class BasicOptimizer<AdafactorOptions>;
extern template class BasicOptimizer<MuonOptions>;
extern template class BasicOptimizer<SparseAdamOptions>;

}  // namespace plait::optim
