#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "plait/tensor.h"

namespace plait {

struct PrintOptions {
  /// Digits after the point.
  int64_t precision = 4;
  /// A tensor with more elements shows only the ends of its long dimensions.
  double threshold = 1000;
  /// How many elements each of those ends has.
  int64_t edgeitems = 3;
  int64_t linewidth = 80;
  /// Unset, the values decide whether to use scientific notation.
  std::optional<bool> sci_mode{};
};

/// The options of `to_string(tensor)`, which all threads share.
PrintOptions get_printoptions();
void set_printoptions(const PrintOptions& options);

/// The text of a tensor under other options, with another word before the parenthesis, or with
/// another package before the dtype.
std::string to_string(const Tensor& tensor, const PrintOptions& options,
                      std::string_view name = "tensor", std::string_view package = "plait");

}  // namespace plait
