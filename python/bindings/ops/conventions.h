#pragma once

// What the generated bindings call: for PyTorch's customary parameters, and for results.

#include "binder.h"
#include "core/host.h"
#include "plait/ops/search.h"

namespace plait::python {

/// The reduction that the deprecated arguments of a loss ask for, if either is given.
inline std::string_view reduction_of(std::optional<Truth> size_average, std::optional<Truth> reduce,
                                     std::string_view reduction) {
  if (!size_average && !reduce) return reduction;
  reduction = reduce && !*reduce ? "none" : size_average && !*size_average ? "sum" : "mean";
  host().warn(
      fmt::format("size_average and reduce are deprecated; pass reduction='{}'", reduction));
  return reduction;
}

/// A variance's correction, from whichever of the two arguments was given.
inline Real correction_of(std::string_view op, std::optional<bool> unbiased,
                          std::optional<Real> correction) {
  PLAIT_CHECK_AS(TypeError, !unbiased || !correction,
                 "{}: expected `unbiased` or `correction`, but got both", op);
  return correction.value_or(Real{unbiased.value_or(true) ? 1.0 : 0.0});
}

/// Pooling gives a plain tuple, where other ops give a named one.
inline std::pair<Tensor, Tensor> to_pair(const ValuesAndIndices& result) {
  return {result.values, result.indices};
}

/// What was asked for; the values alone are in no tuple.
inline AnyObject to_tuple(const Unique& result) {
  Tensors parts = {result.values, result.inverse, result.counts};
  std::erase_if(parts, [](const Tensor& part) { return !part.defined(); });
  return parts.size() == 1 ? nb::cast(parts[0]) : nb::object(to_tuple(parts));
}

/// The adapter of a row's `via`. One whose first parameter is text gets the op's name there.
template <typename Result, typename... Args>
Callable adapted(std::string_view op, Result (*adapter)(std::string_view, Args...)) {
  return [=](Args... args) { return adapter(op, args...); };
}
inline Callable adapted(std::string_view /*op*/, const Callable& adapter) { return adapter; }

}  // namespace plait::python
