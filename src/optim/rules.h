#pragma once

// The update rules, which the optimizers of both APIs share.

#include <array>
#include <span>
#include <string_view>

#include "optim/live_options.h"
#include "plait/optim/optimizer.h"
#include "plait/tensor.h"

namespace plait::optim {

/// What a rule provides:
///
/// - `kName`, for messages.
/// - `kStateNames`, the keys of one parameter's state tensors in a state dict.
/// - `each_option`, which calls `visit(key, field)` for every option.
/// - `check`, which throws ValueError for options out of range.
/// - `check_param`, if it throws for some parameters.
/// - `update`, one step for one parameter, with gradients off. `state` follows `kStateNames`, and
///   the undefined tensors in it are made when they are needed. Numbers are read through `live`.
template <typename Options>
struct UpdateRule;

/// Whether a rule's state tensor is one number on the CPU.
constexpr bool is_number_state(std::string_view name) {
  return name == "step" || name == "mu_product" || name == "eta" || name == "mu";
}

/// Most state tensors are shaped like their parameter.
inline Dims state_shape(std::string_view name, const Tensor& param) {
  if (is_number_state(name)) return {};
  Dims shape = param.shape();
  if (name == "row_var" && param.dim() > 1) shape[param.dim() - 1] = 1;
  if (name == "col_var" && param.dim() > 1) shape[param.dim() - 2] = 1;
  return shape;
}

template <typename Options>
void check_params(std::span<const Tensor> params) {
  if constexpr (requires { UpdateRule<Options>::check_param(params[0]); }) {
    for (const Tensor& param : params) UpdateRule<Options>::check_param(param);
  }
}

template <>
struct UpdateRule<SGDOptions> {
  static constexpr std::string_view kName = "SGD";
  static constexpr std::array kStateNames = {"momentum_buffer"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("momentum", options.momentum);
    visit("dampening", options.dampening);
    visit("weight_decay", options.weight_decay);
    visit("nesterov", options.nesterov);
    visit("maximize", options.maximize);
  }
  static void check(const SGDOptions& options);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const SGDOptions& options, const LiveOptions& live);
};

template <>
struct UpdateRule<AdamOptions> {
  static constexpr std::string_view kName = "Adam";
  static constexpr std::array kStateNames = {"step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq"};

  static void each_shared_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("betas", options.betas);
    visit("eps", options.eps);
    visit("weight_decay", options.weight_decay);
    visit("amsgrad", options.amsgrad);
    visit("maximize", options.maximize);
  }
  static void each_option(auto& options, auto&& visit) {
    each_shared_option(options, visit);
    visit("decoupled_weight_decay", options.decoupled_weight_decay);
  }
  static void check(const AdamOptions& options);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const AdamOptions& options, const LiveOptions& live);
};

template <>
struct UpdateRule<AdamWOptions> {
  using Adam = UpdateRule<AdamOptions>;
  static constexpr std::string_view kName = "AdamW";
  static constexpr std::array kStateNames = Adam::kStateNames;

  static AdamOptions as_adam(const AdamWOptions& options) {
    return {options.lr,
            options.betas,
            options.eps,
            options.weight_decay,
            options.amsgrad,
            options.maximize,
            /*decoupled_weight_decay=*/true};
  }
  static void each_option(auto& options, auto&& visit) {
    Adam::each_shared_option(options, visit);
    // Written so that any Adam resumes the same rule; what is read into it is dropped.
    bool decoupled = true;
    visit("decoupled_weight_decay", decoupled);
  }
  static void check(const AdamWOptions& options) { Adam::check(as_adam(options)); }
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const AdamWOptions& options, const LiveOptions& live);
};

}  // namespace plait::optim
