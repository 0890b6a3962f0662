#pragma once

// The rules of plait/optim/specialized.h.

#include "optim/fields.h"
#include "optim/rules.h"
#include "plait/optim/specialized.h"

namespace plait::optim {

template <>
struct UpdateRule<ASGDOptions> {
  static constexpr std::string_view kName = "ASGD";
  static constexpr std::array kStateNames = {"step", "eta", "mu", "ax"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("lambd", options.lambd);
    visit("alpha", options.alpha);
    visit("t0", options.t0);
    visit("weight_decay", options.weight_decay);
    visit("maximize", options.maximize);
  }
  static void check(const ASGDOptions& options);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const ASGDOptions& options, const LiveOptions& live);
};

template <>
struct UpdateRule<RpropOptions> {
  static constexpr std::string_view kName = "Rprop";
  static constexpr std::array kStateNames = {"step", "prev", "step_size"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("etas", options.etas);
    visit("step_sizes", options.step_sizes);
    visit("maximize", options.maximize);
  }
  static void check(const RpropOptions& options);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const RpropOptions& options, const LiveOptions& live);
};

template <>
struct UpdateRule<AdafactorOptions> {
  static constexpr std::string_view kName = "Adafactor";
  static constexpr std::array kStateNames = {"step", "row_var", "col_var", "variance"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("beta2_decay", options.beta2_decay);
    visit("eps", options.eps);
    visit("d", options.d);
    visit("weight_decay", options.weight_decay);
    visit("maximize", options.maximize);
  }
  static void check(const AdafactorOptions& options);
  static void check_param(const Tensor& param);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const AdafactorOptions& options, const LiveOptions& live);
};

template <>
struct UpdateRule<MuonOptions> {
  static constexpr std::string_view kName = "Muon";
  static constexpr std::array kStateNames = {"momentum_buffer"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("weight_decay", options.weight_decay);
    visit("momentum", options.momentum);
    visit("nesterov", options.nesterov);
    visit("ns_coefficients", options.ns_coefficients);
    visit("eps", options.eps);
    visit("ns_steps", options.ns_steps);
    static constexpr std::array kScales = {"original", "match_rms_adamw", "spectral_unclamped"};
    visit_choice("adjust_lr_fn", options.adjust_lr_fn, kScales, visit);
  }
  static void check(const MuonOptions& options);
  static void check_param(const Tensor& param);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const MuonOptions& options, const LiveOptions& live);
};

template <>
struct UpdateRule<SparseAdamOptions> {
  static constexpr std::string_view kName = "SparseAdam";
  static constexpr std::array kStateNames = {"step", "exp_avg", "exp_avg_sq"};

  static void each_option(auto& options, auto&& visit) {
    visit("lr", options.lr);
    visit("betas", options.betas);
    visit("eps", options.eps);
    visit("maximize", options.maximize);
  }
  static void check(const SparseAdamOptions& options);
  static void check_param(const Tensor& param);
  static void update(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
                     const SparseAdamOptions& options, const LiveOptions& live);
};

}  // namespace plait::optim
