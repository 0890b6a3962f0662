#pragma once

// How the modules of both APIs match a state dict. They check every module before they write to
// any, so that a refused load changes nothing.

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plait/nn/module.h"

namespace plait::nn {

/// What a module keeps in a state dict under one name.
struct StateTarget {
  std::string name;
  /// Undefined for state that is no tensor, and takes any value.
  Tensor tensor;
  /// Whether older checkpoints lack it.
  bool is_optional = false;
};

/// An entry of a state dict.
struct StateSource {
  std::string key;
  Tensor tensor;
  /// For messages: what the value is, if it is no tensor.
  std::string other_type;
};

/// How a state dict fits one module, without its children. Numbers are places in the arguments.
struct StateMatch {
  /// Each target with the source to load into it.
  std::vector<std::pair<size_t, size_t>> loads;
  std::vector<std::string> missing_keys;
  std::vector<size_t> unexpected_sources;
  std::vector<std::string> errors;
};

/// Matches the module at `prefix`, which ends in a dot unless it is empty. With `assign`, sources
/// are to replace their targets instead of being copied into them.
StateMatch match_state(std::string_view prefix, std::span<const StateTarget> targets,
                       std::span<const std::string> children, std::span<const StateSource> sources,
                       bool assign);

/// Throws if there are `errors`, or with `strict` unmatched keys. `module` may be empty.
void check_load(std::string_view module, const IncompatibleKeys& keys,
                std::span<const std::string> errors, bool strict);

}  // namespace plait::nn
