#include "plait/ops/rearrange.h"

#include <algorithm>
#include <utility>

#include "ops/indexing/run_numbers.h"
#include "ops/shape/view_op.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/scan.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

int64_t checked_product(std::string_view op, int64_t size, int64_t count) {
  PLAIT_CHECK(count >= 0, "{}: expected no negative count, but got {}", op, count);
  int64_t product = 0;
  PLAIT_CHECK(!__builtin_mul_overflow(size, count, &product), "{}: the result is too large", op);
  return product;
}

/// A view with `count` copies along a new dimension.
Tensor copies_along(const Tensor& input, int64_t dim, int64_t count) {
  Dims shape = input.shape();
  shape.insert(shape.begin() + dim, count);
  return expand(unsqueeze(input, dim), shape);
}

Tensor with_rank(Tensor input, int64_t rank) {
  while (input.dim() < rank) input = unsqueeze(input, 0);
  return input;
}

void check_output_size(std::optional<int64_t> given, int64_t actual) {
  PLAIT_CHECK(given.value_or(actual) == actual,
              "repeat_interleave: expected an output_size of {}, but got {}", actual, *given);
}

std::vector<Tensor> each(std::string_view op, std::vector<Tensor> tensors,
                         Tensor (*function)(const Tensor&)) {
  PLAIT_CHECK(!tensors.empty(), "{}: expected at least one tensor, but got none", op);
  for (Tensor& tensor : tensors) tensor = function(tensor);
  return tensors;
}

}  // namespace

Tensor repeat(const Tensor& input, const Dims& repeats) {
  PLAIT_CHECK(repeats.rank() >= input.dim(),
              "repeat: expected at least one count for each dimension of shape {}, but got {}",
              input.shape(), repeats);
  Tensor copies = with_rank(input, repeats.rank());
  Dims shape = copies.shape();
  for (int64_t d = repeats.rank(); d-- > 0;) {
    shape[d] = checked_product("repeat", shape[d], repeats[d]);
    if (repeats[d] != 1) copies = copies_along(copies, d, repeats[d]);
  }
  return unlinked_view(copies.clone(MemoryFormat::Contiguous), shape);
}

Tensor tile(const Tensor& input, const Dims& repeats) {
  Dims counts = Dims::filled(std::max<int64_t>(input.dim() - repeats.rank(), 0), 1);
  counts.append(repeats.begin(), repeats.end());
  return repeat(input, counts);
}

Tensor repeat_interleave(const Tensor& input, int64_t repeats, std::optional<int64_t> dim,
                         std::optional<int64_t> output_size) {
  if (!dim) return repeat_interleave(flatten(input), repeats, 0, output_size);
  const int64_t size = checked_product("repeat_interleave", input.size(*dim), repeats);
  check_output_size(output_size, size);
  const int64_t along = wrap_dim("repeat_interleave", *dim, input.dim());
  Dims shape = input.shape();
  shape[along] = size;
  // A few long strided copies beat many short runs.
  constexpr int64_t kShortRun = 8;
  if (along == input.dim() - 1 && repeats > 1 && repeats <= kShortRun) {
    return unlinked_view(stack(std::vector(repeats, input), -1).contiguous(), shape);
  }
  return unlinked_view(copies_along(input, along + 1, repeats).clone(MemoryFormat::Contiguous),
                       shape);
}

Tensor repeat_interleave(const Tensor& input, const Tensor& repeats, std::optional<int64_t> dim,
                         std::optional<int64_t> output_size) {
  if (!dim) return repeat_interleave(flatten(input), repeats, 0, output_size);
  const int64_t size = input.size(*dim);
  PLAIT_CHECK(repeats.dtype() == DType::Int64 || repeats.dtype() == DType::Int32,
              "repeat_interleave: expected int32 or int64 counts, but got {}", repeats.dtype());
  PLAIT_CHECK(repeats.dim() <= 1 && (repeats.numel() == 1 || repeats.numel() == size),
              "repeat_interleave: expected one count or a vector of {}, but got shape {}", size,
              repeats.shape());
  const Tensor ends = cumsum(expand(repeats, size), 0);
  int64_t total = 0;
  if (repeats.device().is_meta()) {
    PLAIT_CHECK_AS(NotImplementedError, output_size.has_value(),
                   "repeat_interleave: expected an output_size for counts on the meta device");
    total = *output_size;
  } else if (size != 0) {
    const auto least = repeats.amin().item<int64_t>();
    PLAIT_CHECK(least >= 0, "repeat_interleave: expected no negative count, but got {}", least);
    PLAIT_CHECK(ends.amin().item<int64_t>() >= 0, "repeat_interleave: the result is too large");
    total = ends[-1].item<int64_t>();
  }
  check_output_size(output_size, total);
  check_shape("repeat_interleave", total);
  return index_select(input, *dim, run_numbers(ends, total));
}

Tensor rot90(const Tensor& input, int64_t k, const Dims& dims) {
  const auto exists = [&](int64_t dim) { return dim >= -input.dim() && dim < input.dim(); };
  PLAIT_CHECK(dims.size() == 2 && exists(dims[0]) && exists(dims[1]) &&
                  (dims[0] - dims[1]) % input.dim() != 0,
              "rot90: expected two different dimensions of shape {}, but got {}", input.shape(),
              dims);
  switch (k & 3) {
    case 1:
      return transpose(flip(input, dims[1]), dims[0], dims[1]);
    case 2:
      return flip(input, dims);
    case 3:
      return transpose(flip(input, dims[0]), dims[0], dims[1]);
    default:
      return input.clone(MemoryFormat::Contiguous);
  }
}

Tensor fliplr(const Tensor& input) {
  PLAIT_CHECK(input.dim() >= 2, "fliplr: expected at least 2 dimensions, but got shape {}",
              input.shape());
  return flip(input, 1);
}

Tensor flipud(const Tensor& input) {
  PLAIT_CHECK(input.dim() >= 1, "flipud: expected at least one dimension, but got a 0-d tensor");
  return flip(input, 0);
}

Tensor hstack(const std::vector<Tensor>& tensors) {
  const std::vector<Tensor> pieces = each("hstack", tensors, atleast_1d);
  return cat(pieces, pieces[0].dim() == 1 ? 0 : 1);
}

Tensor vstack(const std::vector<Tensor>& tensors) {
  return cat(each("vstack", tensors, atleast_2d), 0);
}

Tensor dstack(const std::vector<Tensor>& tensors) {
  return cat(each("dstack", tensors, atleast_3d), 2);
}

Tensor column_stack(const std::vector<Tensor>& tensors) {
  const auto as_column = [](const Tensor& x) { return x.dim() < 2 ? view(x, {x.numel(), 1}) : x; };
  return cat(each("column_stack", tensors, as_column), 1);
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors, GridIndexing indexing) {
  std::vector<Tensor> axes = each("meshgrid", tensors, atleast_1d);
  const bool swaps = indexing == GridIndexing::Cartesian && axes.size() > 1;
  if (swaps) std::swap(axes[0], axes[1]);
  Dims shape;
  for (const Tensor& axis : axes) {
    PLAIT_CHECK(axis.dim() == 1, "meshgrid: expected vectors, but got shape {}", axis.shape());
    PLAIT_CHECK(axis.dtype() == axes[0].dtype() && axis.device() == axes[0].device(),
                "meshgrid: expected one dtype and device, but got {} on {} and {} on {}",
                axes[0].dtype(), axes[0].device(), axis.dtype(), axis.device());
    shape.push_back(axis.numel());
  }
  for (size_t d = 0; d < axes.size(); ++d) {
    Dims line = Dims::filled(axes.size(), 1);
    line[d] = shape[d];
    axes[d] = expand(view(axes[d], line), shape);
  }
  if (swaps) std::swap(axes[0], axes[1]);
  return axes;
}

Tensor cartesian_prod(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    PLAIT_CHECK(tensor.dim() == 1, "cartesian_prod: expected vectors, but got shape {}",
                tensor.shape());
  }
  if (tensors.size() == 1) return tensors[0];
  const std::vector<Tensor> grids = meshgrid(tensors);
  return unlinked_view(stack(grids, -1).contiguous(), {grids[0].numel(), std::ssize(grids)});
}

Tensor block_diag(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) return empty({1, 0});
  const std::vector<Tensor> blocks = each("block_diag", tensors, atleast_2d);
  Dims shape = {0, 0};
  DType dtype = blocks[0].dtype();
  for (const Tensor& block : blocks) {
    PLAIT_CHECK(block.dim() == 2, "block_diag: expected at most 2 dimensions, but got shape {}",
                block.shape());
    PLAIT_CHECK(block.device() == blocks[0].device(),
                "block_diag: expected all tensors to be on the same device, but got {} and {}",
                blocks[0].device(), block.device());
    shape = {shape[0] + block.size(0), shape[1] + block.size(1)};
    check_shape("block_diag", shape);
    dtype = promote_types(dtype, block.dtype());
  }
  Tensor result = zeros(shape, {dtype, blocks[0].device()});
  int64_t row = 0;
  int64_t column = 0;
  for (const Tensor& block : blocks) {
    result.narrow(0, row, block.size(0)).narrow(1, column, block.size(1)).copy_(block);
    row += block.size(0);
    column += block.size(1);
  }
  return result;
}

Tensor kron(const Tensor& input, const Tensor& other) {
  const int64_t rank = std::max(input.dim(), other.dim());
  Tensor outer = with_rank(input, rank);
  Tensor inner = with_rank(other, rank);
  Dims shape = outer.shape();
  for (int64_t d = rank; d-- > 0;) {
    shape[d] = checked_product("kron", shape[d], inner.size(d));
    outer = unsqueeze(outer, d + 1);
    inner = unsqueeze(inner, d);
  }
  return unlinked_view((outer * inner).contiguous(), shape);
}

Tensor diff(const Tensor& input, int64_t n, int64_t dim, const Tensor& prepend,
            const Tensor& append) {
  PLAIT_CHECK(input.dim() > 0, "diff: expected at least one dimension, but got a 0-d tensor");
  PLAIT_CHECK(n >= 0, "diff: expected an order of at least 0, but got {}", n);
  dim = wrap_dim("diff", dim, input.dim());
  if (n == 0) return input.clone();
  std::vector<Tensor> pieces = {prepend, input, append};
  std::erase_if(pieces, [](const Tensor& piece) { return !piece.defined(); });
  Tensor result = pieces.size() == 1 ? input : cat(pieces, dim);
  for (int64_t left = std::min(n, std::max<int64_t>(result.size(dim), 1)); left > 0; --left) {
    const Tensor later = slice(result, dim, 1);
    const Tensor earlier = slice(result, dim, 0, -1);
    result = result.dtype() == DType::Bool ? later != earlier : later - earlier;
  }
  return result;
}

}  // namespace plait
