#include "nn/state_load.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/check.h"

namespace plait::nn {
namespace {

/// Why `source` cannot be loaded into `target`, or nothing if it can.
std::string mismatch(const StateSource& source, const Tensor& target, bool assign) {
  const auto refusal = [&](const std::string& expected) {
    return fmt::format("While copying the parameter named \"{}\", expected {}.", source.key,
                       expected);
  };
  const Tensor& values = source.tensor;
  if (!target.defined()) return "";
  if (!values.defined()) return refusal("a Tensor from checkpoint, but got " + source.other_type);
  if (values.shape() != target.shape()) {
    return fmt::format(
        "size mismatch for {}: copying a param with shape {} from checkpoint, the shape in current "
        "model is {}.",
        source.key, values.shape(), target.shape());
  }
  if (assign && target.requires_grad() && !is_differentiable(values.dtype())) {
    return refusal(fmt::format("a floating-point dtype, but got {}", values.dtype()));
  }
  if (!assign && values.device().is_meta() != target.device().is_meta()) {
    return refusal(
        fmt::format("both tensors or neither on the meta device, but got {} in the checkpoint and "
                    "{} in the model. Python's assign=True replaces the model's",
                    values.device(), target.device()));
  }
  return "";
}

/// A line of the message, or nothing if there are no keys.
std::string listing(std::string_view kind, const std::vector<std::string>& keys) {
  std::string quoted;
  for (const std::string& key : keys) quoted += (quoted.empty() ? "\"" : ", \"") + key + '"';
  return keys.empty() ? "" : fmt::format("\n\t{} key(s) in state_dict: {}. ", kind, quoted);
}

}  // namespace

StateMatch match_state(std::string_view prefix, std::span<const StateTarget> targets,
                       std::span<const std::string> children, std::span<const StateSource> sources,
                       bool assign) {
  std::map<std::string_view, size_t> source_named;
  for (size_t i = 0; i < sources.size(); ++i) {
    const std::string_view key = sources[i].key;
    if (key.starts_with(prefix)) source_named.emplace(key.substr(prefix.size()), i);
  }
  StateMatch match;
  for (size_t i = 0; i < targets.size(); ++i) {
    const StateTarget& target = targets[i];
    const auto found = source_named.extract(target.name);
    if (found.empty()) {
      if (!target.is_optional) match.missing_keys.push_back(std::string(prefix) + target.name);
    } else if (std::string error = mismatch(sources[found.mapped()], target.tensor, assign);
               !error.empty()) {
      match.errors.push_back(std::move(error));
    } else {
      match.loads.emplace_back(i, found.mapped());
    }
  }
  const std::set<std::string_view> child_names(children.begin(), children.end());
  for (const auto& [name, source] : source_named) {
    const size_t dot = name.find('.');
    if (dot == std::string_view::npos || !child_names.contains(name.substr(0, dot))) {
      match.unexpected_sources.push_back(source);
    }
  }
  std::ranges::sort(match.unexpected_sources);
  return match;
}

void check_load(std::string_view module, const IncompatibleKeys& keys,
                std::span<const std::string> errors, bool strict) {
  std::string lines;
  if (strict) {
    lines = listing("Missing", keys.missing_keys) + listing("Unexpected", keys.unexpected_keys);
  }
  for (const std::string& error : errors) lines += "\n\t" + error;
  PLAIT_CHECK(lines.empty(), "Error(s) in loading state_dict{}{}:{}", module.empty() ? "" : " for ",
              module, lines);
}

}  // namespace plait::nn
