#pragma once

// How the optimizers of both APIs take in parameters, options and saved state.

#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/check.h"
#include "optim/fields.h"
#include "optim/rules.h"

namespace plait::optim {

/// Checks that `params` can form a group beside the `present` parameters. Returns whether one of
/// them comes twice.
bool check_new_group(std::span<const Tensor> present, std::span<const Tensor> params);

/// Throws for the options of PyTorch's that no rule has.
void refuse_unsupported(std::string_view rule, Lookup group);

/// Whether the groups of older checkpoints may lack this number. They may lack any flag.
constexpr bool is_later_option(std::string_view rule, std::string_view key) {
  return key == "initial_accumulator_value" || (rule == "RMSprop" && key == "momentum");
}

/// `options`, with the values that a parameter group holds. Ranges are not checked, since a
/// scheduler may have left them.
template <typename Options>
Options read_options(Lookup group, Options options = {}) {
  using Rule = UpdateRule<Options>;
  refuse_unsupported(Rule::kName, group);
  Rule::each_option(options, [&]<typename Option>(const char* key, Option& option) {
    const std::optional<Checkpoint> value = group(key);
    if (value) return Field{key, &option}.set(Rule::kName, *value);
    constexpr bool kIsFlag = std::is_same_v<Option, bool>;
    PLAIT_CHECK_AS(ValueError, kIsFlag || is_later_option(Rule::kName, key),
                   "expected parameter groups of {}, but got one without {}", Rule::kName, key);
  });
  return options;
}

template <typename Options>
Checkpoint::Dict write_options(Options options) {
  Checkpoint::Dict entries;
  UpdateRule<Options>::each_option(options, [&](const char* key, auto& option) {
    entries.emplace_back(key, Field{key, &option}.get());
  });
  return entries;
}

/// Checks that a saved state has as many parameters in each group as the optimizer.
void check_group_sizes(const std::vector<int64_t>& sizes, const std::vector<int64_t>& saved_sizes);

/// The state tensors that were saved for `param`, in the order of `names` and with their shapes
/// checked. Missing ones are undefined.
std::vector<Tensor> read_state(std::span<const char* const> names, const Tensor& param,
                               Lookup saved);

/// A copy of a state tensor. Unless it is a number such as a count, that is on the device of
/// `param` and of its floating-point dtype.
Tensor copy_state(const Tensor& param, const Tensor& saved, bool is_number);

}  // namespace plait::optim
