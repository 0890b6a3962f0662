#pragma once

#include <string>
#include <vector>

#include "plait/graph.h"

namespace plait::graph {

/// A value for each variable.
using Sizes = std::vector<int64_t>;

/// What the dynamic dimensions of a graph's inputs depend on.
struct Variables {
  /// It runs from `min` to `max` in steps.
  struct Range {
    std::string name;
    int64_t min = 1;
    int64_t max = 1;
    int64_t step = 1;
  };
  /// A dimension whose size is `scale * variable + shift`.
  struct Use {
    int64_t input = 0;
    int64_t dim = 0;
    int64_t variable = 0;
    int64_t scale = 1;
    int64_t shift = 0;
  };

  std::vector<Range> ranges;
  std::vector<Use> uses;

  /// Checks what the user has asked for. The ranges are as wide as that allows.
  static Variables of(const std::vector<DynamicDim>& dims, const std::vector<Tensor>& examples,
                      const std::vector<std::string>& names);

  /// Throws if the inputs, which have these names, do not fit. `op` is for the message.
  Sizes read(std::string_view op, const std::vector<Tensor>& inputs,
             const std::vector<std::string>& names) const;
  /// The shape of an input, given one that it has at other sizes.
  Dims shape_at(const Sizes& sizes, int64_t input, Dims shape) const;
  /// Such as "batch=2, length=9".
  std::string text(const Sizes& sizes) const;

  Checkpoint describe() const;
  static Variables restore(const Checkpoint& saved, int64_t inputs);
};

}  // namespace plait::graph
