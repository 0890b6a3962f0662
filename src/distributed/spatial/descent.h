#pragma once

#include <string_view>

#include "core/op.h"
#include "distributed/spatial/tiling.h"

// Each split storage has its Lineage in a small tensor on the CPU, which ops compute. So a graph
// finds the same ones as eager code, whatever it is given. The tensor is undefined where there is
// nobody to compare with, as in a dry run.

namespace plait::distributed {

/// Undefined for an ordinary tensor.
Tensor lineage_of(const Tensor& tensor);
/// One that matches any, as do all that descend from it.
Tensor unknown_lineage(const Grid& grid);

/// For a step that is no op of `apply`, from one tensor or none.
Tensor lineage_after(std::string_view step, const Tensor& input, const Grid& grid);
/// For a call of `mesh.wrap`, whose values the ranks cannot compare. They agree on `number`.
Tensor lineage_of_wrap(int64_t number, const Grid& grid);
/// That of an op's call, from which those of its results follow.
Tensor lineage_after(const Op& op, TensorSpan inputs, const ResultSpecs& results, const Grid& grid);
/// The first result has the call's own.
Tensor lineage_of_result(const Tensor& call, size_t result);
/// Changes the lineage of a split tensor that an op has written a result to, of this lineage. The
/// op would otherwise have given the result `layout`.
void note_write(const Tensor& destination, const Tensor& values, const Layout& layout);

/// Whether it views each element of its storage once.
bool covers_split_array(const Tensor& tensor);

}  // namespace plait::distributed
