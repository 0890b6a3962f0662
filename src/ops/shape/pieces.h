#pragma once

// A composite op works on pieces where its temporaries would be many times as large as its input.

#include <vector>

#include "core/function_ref.h"
#include "plait/tensor.h"

namespace plait {

/// Consecutive parts of a vector, at least one. Vectors of one length and device are cut alike.
std::vector<Tensor> pieces_of(const Tensor& vector);

/// `function(input)`, which works element by element and gives `dtype` with no gradient.
Tensor map_pieces(const Tensor& input, DType dtype, FunctionRef<Tensor(const Tensor&)> function);

}  // namespace plait
