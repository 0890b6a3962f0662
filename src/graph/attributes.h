#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/op.h"
#include "plait/serialize.h"

// The attributes of structured kernels as plain data, by which graphs are compared, printed, saved
// and exported.

namespace plait {
class Operands;
}  // namespace plait

namespace plait::graph {

/// A Dict of the fields, without any random stream.
Checkpoint describe_attributes(const KernelUse& use);

/// The op that runs that kernel. Throws unless the attributes and the inputs suit it.
std::unique_ptr<Op> restore_op(std::string_view name, const Checkpoint& attributes,
                               const Operands& given);

/// Gives "dim=1, logarithm=true" for a Dict.
std::string to_text(const Checkpoint& attributes);

}  // namespace plait::graph
