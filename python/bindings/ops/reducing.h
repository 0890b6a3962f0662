#pragma once

// What the bindings of reductions, scans and sorts share.

#include <nanobind/stl/pair.h>

#include <type_traits>
#include <utility>

#include "binder.h"
#include "ops/results.h"

namespace plait::python {

using OptionalDims = std::optional<Dims>;
using OutPair = std::optional<std::pair<Tensor, Tensor>>;

#define PLAIT_DIM_KEYWORDS "dim"_a = nb::none(), "keepdim"_a = false

/// `deliver` for two results. Neither is written unless both can be.
template <typename Pair>
Pair deliver(std::string_view op, const OutPair& out, Pair results,
             const std::vector<Tensor>& inputs) {
  if (!out) return results;
  const auto& [first, second] = results;
  PLAIT_CHECK(out->first.dtype() == first.dtype() && out->second.dtype() == second.dtype(),
              "{}: expected `out` to have dtypes {} and {}, but got {} and {}", op, first.dtype(),
              second.dtype(), out->first.dtype(), out->second.dtype());
  prepare_out(op, out->first, first.shape(), first.dtype(), inputs);
  prepare_out(op, out->second, second.shape(), second.dtype(), inputs);
  return {out->first.copy_(first), out->second.copy_(second)};
}

/// The arguments that are tensors.
template <typename... Arguments>
std::vector<Tensor> tensors_among(const Arguments&... arguments) {
  std::vector<Tensor> tensors;
  const auto collect = [&]<typename T>([[maybe_unused]] const T& argument) {
    if constexpr (std::is_same_v<T, Tensor>) tensors.push_back(argument);
  };
  (collect(arguments), ...);
  return tensors;
}

/// Binds a function of a tensor and `Rest`, with the keyword `out`. `names` describes them all.
template <typename... Rest, typename Compute, typename... Names>
void bind_function_with_out(nb::module_& module, const char* name, const char* doc, Compute compute,
                            const Names&... names) {
  using Result = std::invoke_result_t<Compute, const Tensor&, const Rest&...>;
  using Out = std::conditional_t<std::is_same_v<Result, Tensor>, Tensor, OutPair>;
  const auto function = [=](const Tensor& input, const Rest&... rest, const Out& out) -> Result {
    return deliver(name, out, compute(input, rest...), tensors_among(input, rest...));
  };
  if constexpr ((std::is_same_v<Names, nb::kw_only> || ...)) {
    module.def(name, function, names..., PLAIT_OUT_KEYWORD, doc);
  } else {
    module.def(name, function, names..., nb::kw_only(), PLAIT_OUT_KEYWORD, doc);
  }
}

/// The same, and the method. `names` describes the arguments after the first.
template <typename... Rest, typename Compute, typename... Names>
void bind_with_out(Binder& binder, const char* name, const char* doc, Compute compute,
                   const Names&... names) {
  bind_function_with_out<Rest...>(binder.module, name, doc, compute, "input"_a, names...);
  binder.tensor.def(name, compute, names..., doc);
}

/// A variance's correction, from whichever of PyTorch's two arguments was given.
inline double correction_of(std::string_view op, std::optional<bool> unbiased,
                            std::optional<double> correction) {
  PLAIT_CHECK_AS(TypeError, !unbiased || !correction,
                 "{}: expected `unbiased` or `correction`, but got both", op);
  return correction.value_or(unbiased.value_or(true) ? 1 : 0);
}

}  // namespace plait::python
