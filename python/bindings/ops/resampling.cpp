#include "plait/ops/resampling.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>

#include <algorithm>
#include <initializer_list>
#include <variant>

#include "binder.h"

namespace plait::python {
namespace {

/// `names` are in the order of the enumerators.
template <typename Enum, typename Exception = ValueError>
Enum parse(std::string_view op, std::string_view argument, std::string_view name,
           std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string choices;
  for (const std::string_view choice : names) choices += fmt::format("'{}', ", choice);
  fail<Exception>("{}: expected {} to be one of {}but got '{}'", op, argument, choices, name);
}

using Sizes = std::variant<int64_t, std::vector<int64_t>>;
using Factors = std::variant<double, std::vector<double>>;

/// Unlike in C++, a list of one entry does not stand for every dimension.
template <typename T>
std::vector<T> entries(const std::optional<std::variant<T, std::vector<T>>>& argument,
                       const Tensor& input) {
  if (!argument) return {};
  if (const T* one = std::get_if<T>(&*argument)) return {*one};
  const auto& list = std::get<std::vector<T>>(*argument);
  PLAIT_CHECK_AS(ValueError, std::ssize(list) == input.dim() - 2,
                 "interpolate: expected a size or scale_factor for each spatial dimension of "
                 "shape {}, but got {}",
                 input.shape(), list.size());
  return list;
}

}  // namespace

void bind_resampling(Binder& binder) {
  binder.module.def(
      "_interpolate",
      [](const Tensor& input, const std::optional<Sizes>& size,
         const std::optional<Factors>& scale_factor, std::string_view mode,
         std::optional<bool> align_corners, std::optional<bool> recompute_scale_factor,
         bool antialias) {
        return interpolate(
            input, {entries(size, input), entries(scale_factor, input),
                    parse<InterpolationMode, NotImplementedError>(
                        "interpolate", "mode", mode,
                        {"nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear",
                         "area"}),
                    align_corners, recompute_scale_factor.value_or(false), antialias});
      },
      "input"_a, "size"_a.none(), "scale_factor"_a.none(), "mode"_a, "align_corners"_a.none(),
      "recompute_scale_factor"_a.none(), "antialias"_a);
  binder.module.def(
      "_grid_sample",
      [](const Tensor& input, const Tensor& grid, std::string_view mode,
         std::string_view padding_mode, std::optional<bool> align_corners) {
        return grid_sample(
            input, grid,
            {parse<GridSampleMode>("grid_sample", "mode", mode, {"bilinear", "nearest", "bicubic"}),
             parse<GridPadding>("grid_sample", "padding_mode", padding_mode,
                                {"zeros", "border", "reflection"}),
             align_corners.value_or(false)});
      },
      "input"_a, "grid"_a, "mode"_a, "padding_mode"_a, "align_corners"_a.none());
  binder.module.def(
      "_affine_grid",
      [](const Tensor& theta, const Dims& size, std::optional<bool> align_corners) {
        return affine_grid(theta, size, align_corners.value_or(false));
      },
      "theta"_a, "size"_a, "align_corners"_a.none());
}

}  // namespace plait::python
