#pragma once

// The rules of plait/optim/adaptive.h.

#include "optim/rules.h"
#include "plait/optim/adaptive.h"

namespace plait::optim {

template <>
struct UpdateRule<RMSpropOptions> {
  static constexpr std::string_view kName = "RMSprop";
  static constexpr std::array kStateNames = {"step", "square_avg", "momentum_buffer", "grad_avg"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("alpha", options.alpha);
    visit("eps", options.eps);
    visit("weight_decay", options.weight_decay);
    visit("momentum", options.momentum);
    visit("centered", options.centered);
    visit("maximize", options.maximize);
  }
  static void check(const RMSpropOptions& options);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const RMSpropOptions& options, const LiveOptions& live);
};

template <>
struct UpdateRule<AdagradOptions> {
  static constexpr std::string_view kName = "Adagrad";
  static constexpr std::array kStateNames = {"step", "sum"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("lr_decay", options.lr_decay);
    visit("weight_decay", options.weight_decay);
    visit("initial_accumulator_value", options.initial_accumulator_value);
    visit("eps", options.eps);
    visit("maximize", options.maximize);
  }
  static void check(const AdagradOptions& options);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const AdagradOptions& options, const LiveOptions& live);
};

template <>
struct UpdateRule<AdadeltaOptions> {
  static constexpr std::string_view kName = "Adadelta";
  static constexpr std::array kStateNames = {"step", "square_avg", "acc_delta"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("rho", options.rho);
    visit("eps", options.eps);
    visit("weight_decay", options.weight_decay);
    visit("maximize", options.maximize);
  }
  static void check(const AdadeltaOptions& options);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const AdadeltaOptions& options, const LiveOptions& live);
};

template <>
struct UpdateRule<AdamaxOptions> {
  static constexpr std::string_view kName = "Adamax";
  static constexpr std::array kStateNames = {"step", "exp_avg", "exp_inf"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("betas", options.betas);
    visit("eps", options.eps);
    visit("weight_decay", options.weight_decay);
    visit("maximize", options.maximize);
  }
  static void check(const AdamaxOptions& options);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const AdamaxOptions& options, const LiveOptions& live);
};

template <>
struct UpdateRule<NAdamOptions> {
  static constexpr std::string_view kName = "NAdam";
  static constexpr std::array kStateNames = {"step", "mu_product", "exp_avg", "exp_avg_sq"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("betas", options.betas);
    visit("eps", options.eps);
    visit("weight_decay", options.weight_decay);
    visit("momentum_decay", options.momentum_decay);
    visit("decoupled_weight_decay", options.decoupled_weight_decay);
    visit("maximize", options.maximize);
  }
  static void check(const NAdamOptions& options);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const NAdamOptions& options, const LiveOptions& live);
};

template <>
struct UpdateRule<RAdamOptions> {
  static constexpr std::string_view kName = "RAdam";
  static constexpr std::array kStateNames = {"step", "exp_avg", "exp_avg_sq"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("betas", options.betas);
    visit("eps", options.eps);
    visit("weight_decay", options.weight_decay);
    visit("decoupled_weight_decay", options.decoupled_weight_decay);
    visit("maximize", options.maximize);
  }
  static void check(const RAdamOptions& options);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const RAdamOptions& options, const LiveOptions& live);
};

}  // namespace plait::optim
