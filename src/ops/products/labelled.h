#pragma once

#include <string_view>
#include <vector>

#include "plait/tensor.h"

namespace plait {

/// A tensor with a number for each dimension. Dimensions with equal numbers share an index.
struct Labelled {
  Tensor tensor;
  Dims labels;
};

/// The product of one or more terms, summed over every label that `result` lacks. The labels of
/// `result` are distinct, and each appears in some term. Sizes of 1 broadcast.
Tensor contract(std::string_view op, std::vector<Labelled> terms, const Dims& result);

}  // namespace plait
