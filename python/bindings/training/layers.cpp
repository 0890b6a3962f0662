// What Python's modules share with those of C++. Their classes have checked the arguments' types.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include <tuple>

#include "binder.h"
#include "nn/norm_step.h"
#include "nn/parameters.h"
#include "nn/state_load.h"

namespace plait::python {
namespace {

using OptionalTensor = std::optional<Tensor>;
using Strings = std::vector<std::string>;

auto match_state(std::string_view prefix,
                 const std::vector<std::tuple<std::string, OptionalTensor, bool>>& own,
                 const Strings& children, const nb::list& entries, bool assign) {
  std::vector<nn::StateTarget> targets;
  for (const auto& [name, tensor, is_optional] : own) {
    targets.push_back({name, tensor.value_or(Tensor()), is_optional});
  }
  std::vector<nn::StateSource> sources;
  for (const nb::handle entry : entries) {
    const nb::object value = entry[1];
    const Tensor* tensor = as_tensor(value);
    sources.push_back({nb::cast<std::string>(nb::str(nb::object(entry[0]))),
                       tensor != nullptr ? *tensor : Tensor(),
                       tensor != nullptr ? "" : nb::inst_name(value).c_str()});
  }
  const nn::StateMatch match = nn::match_state(prefix, targets, children, sources, assign);
  return std::tuple(match.loads, match.missing_keys, match.unexpected_sources, match.errors);
}

/// `training`, `track_running_stats` and the momentum.
using NormTuple = std::tuple<bool, bool, std::optional<double>>;

nn::NormSettings norm_settings(const NormTuple& values) {
  return std::apply([](const auto&... each) { return nn::NormSettings{each...}; }, values);
}

}  // namespace

void bind_layers(Binder& binder) {
  nb::module_& module = binder.module;
  module.def("_match_state", match_state);
  module.def("_check_load", [](std::string_view name, const Strings& missing,
                               const Strings& unexpected, const Strings& errors, bool strict) {
    nn::check_load(name, {missing, unexpected}, errors, strict);
  });
  module.def("_check_norm_rank", nn::check_norm_rank);
  module.def("_plan_batch_norm", [](const NormTuple& settings, const OptionalTensor& mean,
                                    const OptionalTensor& count) {
    const auto [passes, uses_batch, momentum, counts] = nn::plan_batch_norm(
        norm_settings(settings), mean.value_or(Tensor()), count.value_or(Tensor()));
    return std::tuple(passes, uses_batch, momentum, counts);
  });
  module.def("_plan_instance_norm",
             [](const NormTuple& settings, std::string_view layer, int64_t sample_rank,
                const Dims& shape, int64_t features, bool affine) {
               const auto [has_batch, uses_input, momentum, warning] = nn::plan_instance_norm(
                   norm_settings(settings), layer, sample_rank, shape, features, affine);
               return std::tuple(has_batch, uses_input, momentum, warning);
             });
  module.def("_conv_weight_shape", nn::conv_weight_shape);
  module.def("_check_same_padding", nn::check_same_padding);
  module.def("_check_group_norm", nn::check_group_norm);
  module.def("_padding_row", nn::padding_row);
  module.def("_reset_embedding", nn::reset_embedding);
  module.def("_recurrent_shapes", [](std::string_view mode, int64_t input_size, int64_t hidden_size,
                                     int64_t num_layers, bool bias, double dropout,
                                     bool bidirectional, int64_t proj_size) {
    const CellKind kind = mode == "LSTM"  ? CellKind::LSTM
                          : mode == "GRU" ? CellKind::GRU
                                          : CellKind::Tanh;
    return nn::recurrent_shapes(mode, kind, input_size, hidden_size,
                                {num_layers, bias, false, dropout, bidirectional, proj_size});
  });
  module.def("_reset_recurrent", [](const std::vector<Tensor>& parameters, int64_t hidden_size) {
    nn::reset_recurrent(parameters, hidden_size);
  });
  module.def("_attention_shapes", [](int64_t embed_dim, int64_t num_heads, int64_t kdim,
                                     int64_t vdim, bool bias, bool add_bias_kv) {
    return nn::attention_shapes(
        embed_dim, num_heads,
        {.bias = bias, .add_bias_kv = add_bias_kv, .kdim = kdim, .vdim = vdim});
  });
  module.def("_reset_attention", [](const std::vector<OptionalTensor>& weights) {
    const auto at = [&](size_t i) { return weights.at(i).value_or(Tensor()); };
    nn::reset_attention({at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8)});
  });
}

}  // namespace plait::python
