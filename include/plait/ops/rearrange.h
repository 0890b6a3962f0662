#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// `repeats[d]` copies of the input along each dimension `d`. Extra counts add leading dimensions.
PLAIT_OP(method, "repeat(input, *repeats)")
Tensor repeat(const Tensor& input, const Dims& repeats);

/// Like `repeat`, but missing leading counts are 1.
PLAIT_OP(function, method, "tile(input, *dims)")
Tensor tile(const Tensor& input, const Dims& repeats);

/// Repeats each slice along `dim` in place, or each element of the flattened input, by a count of
/// its own. `output_size` is the sum of those, which `meta` cannot find.
PLAIT_OP(function, method, "repeat_interleave(input, repeats, dim=None, *, output_size=None)")
Tensor repeat_interleave(const Tensor& input, const Tensor& repeats,
                         std::optional<int64_t> dim = {}, std::optional<int64_t> output_size = {});

/// The same with one count for all.
PLAIT_OP(function, method, "repeat_interleave(input, repeats, dim=None, *, output_size=None)")
Tensor repeat_interleave(const Tensor& input, int64_t repeats, std::optional<int64_t> dim = {},
                         std::optional<int64_t> output_size = {});

/// Shifts along each of `dims`, or through the flattened input. What leaves one end enters the
/// other.
PLAIT_OP(function, method)
Tensor roll(const Tensor& input, const Dims& shifts, const Dims& dims = {});

/// Turns by `k` right angles, from the first of two `dims` towards the second.
PLAIT_OP(function, method)
Tensor rot90(const Tensor& input, int64_t k = 1, const Dims& dims = {0, 1});

/// `flip` of dimension 1.
PLAIT_OP(function, method)
Tensor fliplr(const Tensor& input);

/// `flip` of dimension 0.
PLAIT_OP(function, method)
Tensor flipud(const Tensor& input);

/// `cat` along dimension 1, or along 0 for vectors.
PLAIT_OP(function, out)
Tensor hstack(const std::vector<Tensor>& tensors);

/// `cat` along dimension 0, with vectors as rows.
PLAIT_OP(function, out, alias(row_stack))
Tensor vstack(const std::vector<Tensor>& tensors);

/// `cat` along dimension 2, after `atleast_3d`.
PLAIT_OP(function, out)
Tensor dstack(const std::vector<Tensor>& tensors);

/// `cat` along dimension 1, with vectors as columns.
PLAIT_OP(function, out)
Tensor column_stack(const std::vector<Tensor>& tensors);

enum class GridIndexing : uint8_t { Matrix, Cartesian };
PLAIT_CHOICES(GridIndexing, Error, Matrix = "ij", Cartesian = "xy")

/// Views of vectors, each expanded over a grid of them all. Cartesian indexing, which is 'xy' in
/// Python, swaps its first two axes.
PLAIT_OP(function, "meshgrid(*tensors, indexing=None)")
std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors,
                             GridIndexing indexing = GridIndexing::Matrix);

/// One row for each way to pick an element of every vector.
PLAIT_OP(function, "cartesian_prod(*tensors)")
Tensor cartesian_prod(const std::vector<Tensor>& tensors);

/// The matrices along the diagonal of one of zeros.
PLAIT_OP(function, "block_diag(*tensors)")
Tensor block_diag(const std::vector<Tensor>& tensors);

/// The Kronecker product: a copy of `other` for each element of `input`, times that element.
PLAIT_OP(function, method, out)
Tensor kron(const Tensor& input, const Tensor& other);

/// The differences of neighbours along `dim`, taken `n` times, after joining the optional ends on.
PLAIT_OP(function, method, out)
Tensor diff(const Tensor& input, int64_t n = 1, int64_t dim = -1, const Tensor& prepend = {},
            const Tensor& append = {});

}  // namespace plait
