#pragma once

#include <array>

#include "plait/optim/optimizer.h"

// Optimizers beyond SGD and Adam. Each adapts its step to every element's past gradients.

namespace plait::optim {

/// Divides by the root of a moving mean of squared gradients.
struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool maximize = false;
};

/// Divides by the root of the sum of all squared gradients.
struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  bool maximize = false;
};

/// Scales gradients by the ratio of recent steps to recent gradients.
struct AdadeltaOptions {
  double lr = 1;
  double rho = 0.9;
  double eps = 1e-6;
  double weight_decay = 0;
  bool maximize = false;
};

/// Adam with a decaying maximum in place of the second moment.
struct AdamaxOptions {
  double lr = 2e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool maximize = false;
};

/// Adam with Nesterov's momentum.
struct NAdamOptions {
  double lr = 2e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum_decay = 4e-3;
  bool decoupled_weight_decay = false;
  bool maximize = false;
};

/// Adam that uses the second moment only as far as its estimate can be trusted.
struct RAdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool decoupled_weight_decay = false;
  bool maximize = false;
};

using RMSprop = BasicOptimizer<RMSpropOptions>;
using Adagrad = BasicOptimizer<AdagradOptions>;
using Adadelta = BasicOptimizer<AdadeltaOptions>;
using Adamax = BasicOptimizer<AdamaxOptions>;
using NAdam = BasicOptimizer<NAdamOptions>;
using RAdam = BasicOptimizer<RAdamOptions>;

extern template class BasicOptimizer<RMSpropOptions>;
extern template class BasicOptimizer<AdagradOptions>;
extern template class BasicOptimizer<AdadeltaOptions>;
extern template class BasicOptimizer<AdamaxOptions>;
extern template class BasicOptimizer<NAdamOptions>;
extern template class BasicOptimizer<RAdamOptions>;

}  // namespace plait::optim
