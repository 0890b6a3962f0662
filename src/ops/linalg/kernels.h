#pragma once

// The kernels of ops/attributes/linalg.h, on real or complex matrices. Their results have no
// derivatives; derivative.h attaches those. Operands must have the same batch dimensions.

#include <string_view>

#include "core/op.h"
#include "ops/attributes/linalg.h"

namespace plait::linalg {

/// It sets `is_complex` itself, and gives results in the order of the attributes' comment.
template <typename Attributes>
TensorList run(Attributes attributes, std::initializer_list<Tensor> inputs);

/// Throws LinAlgError unless `info` is all zeros; see CheckInfoAttributes. It reads no value here,
/// so a graph makes the check when it runs.
void check_info(std::string_view op, const Tensor& info, std::string_view failure);

}  // namespace plait::linalg
