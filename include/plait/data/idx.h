#pragma once

#include <string>

#include "plait/tensor.h"

namespace plait::data {

/// Reads an IDX file, the format of MNIST and its relatives, whether gzipped or not. The tensor has
/// the file's shape and element type. A truncated or corrupt file is an Error that names it.
Tensor read_idx(const std::string& path);

}  // namespace plait::data
