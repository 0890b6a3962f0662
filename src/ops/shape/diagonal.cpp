#include "plait/ops/diagonal.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "ops/attributes/triangle.h"
#include "ops/kernel_rule.h"
#include "ops/lowering/lowering.h"
#include "ops/shape/view_op.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

class Diagonal final : public ViewOp<Diagonal> {
 public:
  static constexpr std::string_view kName = "diagonal";

  Diagonal(std::string_view op, int64_t offset, int64_t dim1, int64_t dim2, int64_t rank)
      : offset_(offset), row_(wrap_dim(op, dim1, rank)), column_(wrap_dim(op, dim2, rank)) {
    PLAIT_CHECK(row_ != column_, "{}: expected two different dimensions, but got {} and {}", op,
                dim1, dim2);
  }

  Layout layout(const Layout& input) const {
    const int64_t rows = input.shape[row_];
    const int64_t columns = input.shape[column_];
    const int64_t offset = std::clamp(offset_, -rows, columns);
    const int64_t length =
        offset >= 0 ? std::min(rows, columns - offset) : std::min(rows + offset, columns);
    Layout result{{}, {}, input.offset};
    if (length > 0) result.offset += std::abs(offset) * input.strides[offset >= 0 ? column_ : row_];
    for (int64_t d = 0; d < input.rank(); ++d) {
      if (d == row_ || d == column_) continue;
      result.shape.push_back(input.shape[d]);
      result.strides.push_back(input.strides[d]);
    }
    result.shape.push_back(length);
    result.strides.push_back(input.strides[row_] + input.strides[column_]);
    return result;
  }
  Tensor inverse(const Tensor& values, const Dims& shape) const {
    Tensor result = zeros(shape, values.options());
    of(result).copy_(values);
    return result;
  }

  /// The shape of the smallest square matrices that have `values` as this diagonal.
  Dims enclosing_shape(const Dims& values) const {
    Dims shape(values.begin(), values.end() - 1);
    constexpr int64_t kImpossible = int64_t{1} << 61;
    const int64_t size = values.back() + std::abs(std::clamp(offset_, -kImpossible, kImpossible));
    shape.insert(shape.begin() + std::min(row_, column_), size);
    shape.insert(shape.begin() + std::max(row_, column_), size);
    return shape;
  }

 private:
  int64_t offset_;
  int64_t row_;
  int64_t column_;
};

class Triangle final : public StructuredOp<Triangle, TriangleAttributes> {
 public:
  using StructuredOp::StructuredOp;

  static Triangle of(const Tensor& input, int64_t diagonal, bool upper) {
    PLAIT_CHECK(input.dim() >= 2, "{}: expected at least 2 dimensions, but got shape {}",
                upper ? "triu" : "tril", input.shape());
    return Triangle({std::clamp(diagonal, -input.size(-2), input.size(-1)), upper});
  }

  std::string_view name() const override { return attributes.upper ? "triu" : "tril"; }
  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), inputs[0].dtype())};
  }
  bool can_overwrite(size_t /*input*/) const override { return true; }

  TensorList decompose(TensorSpan inputs) const override {
    const Tensor& input = inputs[0];
    const TensorOptions options{DType::Int64, input.device()};
    const Tensor edge = unsqueeze(arange(input.size(-2), options), 1) + attributes.diagonal;
    const Tensor columns = arange(input.size(-1), options);
    return {masked_fill(input, attributes.upper ? columns < edge : columns > edge, 0)};
  }

  TensorList lower(const OpCall& call) const override { return lower_by_parts(call, *this, *this); }

  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override {
    return {apply_one(*this, {context.grad()})};
  }

  TensorList jvp(const Tangents& tangents) const override { return tangents.linear(*this); }
  TensorList vmap(const Batch& batch) const override { return batch.through(*this); }
};

Tensor triangle_indices(std::string_view op, int64_t rows, int64_t columns, int64_t offset,
                        bool upper, const TensorOptions& options) {
  check_shape(op, {rows, columns});
  offset = std::clamp(offset, -rows, columns);
  // Only these rows keep a column, and each keeps one more or fewer than the last, or all of them.
  const int64_t begin = upper ? 0 : std::max<int64_t>(-offset, 0);
  const int64_t end = columns == 0 ? begin : upper ? std::min(rows, columns - offset) : rows;
  const auto cut = [&](int64_t row) {
    return std::clamp<int64_t>(row + offset + (upper ? 0 : 1), 0, columns);
  };
  const auto kept = [&](int64_t row) { return upper ? columns - cut(row) : cut(row); };
  const int64_t shortest = begin == end ? 0 : kept(upper ? end - 1 : begin);
  const int64_t longest = begin == end ? 0 : kept(upper ? begin : end - 1);
  const int64_t rise = longest - shortest;
  const int64_t count = (end - begin) * longest - rise * (rise + 1) / 2;
  const bool is_int32 = options.dtype == DType::Int32;
  const Tensor result = empty({2, count}, {is_int32 ? DType::Int32 : DType::Int64});
  const auto write = [&]<typename T>(T* next) {
    for (int64_t row = begin; row < end; next += kept(row++)) {
      std::fill_n(next, kept(row), static_cast<T>(row));
      std::iota(next + count, next + count + kept(row), static_cast<T>(upper ? cut(row) : 0));
    }
  };
  is_int32 ? write(result.data_ptr_briefly<int32_t>()) : write(result.data_ptr_briefly<int64_t>());
  return result.to(options.dtype.value_or(DType::Int64))
      .to(options.device.value_or(Device()))
      .requires_grad_(options.requires_grad);
}

const KernelRule kRule(+[](const TriangleAttributes& triangle, const Operands& given) {
  return Triangle::of(given.any(0), triangle.diagonal, triangle.upper);
});

}  // namespace

Tensor diagonal(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  return Diagonal("diagonal", offset, dim1, dim2, input.dim()).of(input);
}

Tensor diag_embed(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  const Diagonal view("diag_embed", offset, dim1, dim2, input.dim() + 1);
  const Dims shape = view.enclosing_shape(input.shape());
  check_shape("diag_embed", shape);
  return view.inverse(input, shape);
}

Tensor diag(const Tensor& input, int64_t diagonal) {
  PLAIT_CHECK(input.dim() == 1 || input.dim() == 2,
              "diag: expected a vector or a matrix, but got shape {}", input.shape());
  return input.dim() == 1 ? diag_embed(input, diagonal) : plait::diagonal(input, diagonal).clone();
}

Tensor diagflat(const Tensor& input, int64_t offset) { return diag_embed(flatten(input), offset); }

Tensor trace_uncast(const Tensor& input) {
  PLAIT_CHECK(input.dim() == 2, "trace: expected a matrix, but got shape {}", input.shape());
  return diagonal(input).sum();
}

const Tensor& fill_diagonal_(const Tensor& input, Scalar value, bool wrap) {
  const Dims& shape = input.shape();
  PLAIT_CHECK(
      input.dim() == 2 || (input.dim() > 2 && shape == Dims::filled(shape.size(), shape[0])),
      "fill_diagonal_: expected a matrix, or more dimensions of one size, but got shape {}", shape);
  Tensor line = input;
  while (line.dim() > 1) line = diagonal(line);
  line.fill_(value);
  const int64_t period = shape[1] + 1;
  if (!wrap || input.numel() == 0 || shape[0] <= period) return input;
  const int64_t whole = shape[0] / period;
  diagonal(unflatten(narrow(input, 0, 0, whole * period), 0, {whole, period}), 0, 1, 2)
      .fill_(value);
  diagonal(slice(input, 0, whole * period)).fill_(value);
  return input;
}

Tensor tril(const Tensor& input, int64_t diagonal) {
  return apply_one(Triangle::of(input, diagonal, false), {input});
}

const Tensor& tril_(const Tensor& input, int64_t diagonal) {
  plait::apply(Triangle::of(input, diagonal, false), {input}, {input});
  return input;
}

Tensor triu(const Tensor& input, int64_t diagonal) {
  return apply_one(Triangle::of(input, diagonal, true), {input});
}

const Tensor& triu_(const Tensor& input, int64_t diagonal) {
  plait::apply(Triangle::of(input, diagonal, true), {input}, {input});
  return input;
}

Tensor tril_indices(int64_t rows, int64_t columns, int64_t offset, const TensorOptions& options) {
  return triangle_indices("tril_indices", rows, columns, offset, false, options);
}

Tensor triu_indices(int64_t rows, int64_t columns, int64_t offset, const TensorOptions& options) {
  return triangle_indices("triu_indices", rows, columns, offset, true, options);
}

}  // namespace plait
