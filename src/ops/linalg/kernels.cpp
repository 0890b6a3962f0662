#include "ops/linalg/kernels.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "ops/kernel_rule.h"
#include "ops/linalg/derivative.h"
#include "ops/transform_rules.h"
#include "plait/ops/complex.h"

namespace plait::linalg {
namespace {

/// A kernel's first operand, which decides what its other operands and its results are like. The
/// checks are for saved graphs, since the public functions have made theirs.
class Shapes {
 public:
  Shapes(std::string_view kernel, TensorSpan inputs, bool is_complex)
      : given_(kernel, inputs, {}), is_complex_(is_complex) {
    const int64_t own_rank = is_complex ? 3 : 2;
    const Tensor& first = given_.any(0, own_rank);
    dtype_ = first.dtype();
    batch_ = Dims(first.shape().begin(), first.shape().end() - own_rank);
    rows = first.size(-own_rank);
    columns = first.size(1 - own_rank);
    least = std::min(rows, columns);
    expect(dtype_ == DType::Float32 || dtype_ == DType::Float64, "float32 or float64 matrices");
    expect_input(0, matrices(rows, columns));
  }

  void expect(bool holds, std::string_view what) const {
    PLAIT_CHECK(holds, "linalg: expected {}, but got shape {}", what, given_.any(0).shape());
  }
  void expect_square() const { expect(rows == columns, "square matrices"); }
  void expect_input(size_t input, const ResultSpec& spec) const {
    given_.shaped(input, spec.layout.shape, spec.dtype);
  }
  /// An input's size in a dimension that follows the batch.
  int64_t length(size_t input, int64_t dim) const {
    return given_.length(input, batch_.rank() + dim);
  }
  /// LAPACK counts in 32 bits. `elements` bounds the sizes and workspaces of a call.
  void expect_countable(double elements) const {
    expect(elements <= std::numeric_limits<int32_t>::max(), "matrices that LAPACK can index");
  }

  /// Column-major, as LAPACK writes them.
  ResultSpec matrices(int64_t m, int64_t n) const {
    expect_countable(static_cast<double>(std::max(m, n)));
    ResultSpec spec = values({n, m});
    std::swap(spec.layout.shape[batch_.size()], spec.layout.shape[batch_.size() + 1]);
    std::swap(spec.layout.strides[batch_.size()], spec.layout.strides[batch_.size() + 1]);
    return spec;
  }
  ResultSpec values(Dims sizes) const {
    if (is_complex_) sizes.push_back(2);
    return of(dtype_, sizes);
  }
  ResultSpec reals(int64_t count) const { return of(dtype_, count); }
  ResultSpec pivots(int64_t count) const { return of(DType::Int32, count); }
  ResultSpec info() const { return of(DType::Int32, {}); }
  ResultSpec of(DType dtype, const Dims& sizes) const {
    Dims shape = batch_;
    shape.append(sizes.begin(), sizes.end());
    check_shape("linalg", shape);
    return ResultSpec::contiguous(shape, dtype);
  }

  /// Checks an input of right-hand sides, and returns its spec.
  ResultSpec sides(size_t input) const {
    ResultSpec spec = matrices(rows, length(input, 1));
    expect_input(input, spec);
    return spec;
  }
  void expect_reflections(size_t input) const {
    expect(length(input, 0) <= least, "no more reflections than rows or columns");
    expect_input(input, values(length(input, 0)));
  }

  Shapes as_complex() const {
    Shapes shapes = *this;
    shapes.is_complex_ = true;
    return shapes;
  }

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t least = 0;

 private:
  Operands given_;
  bool is_complex_;
  DType dtype_ = DType::Float32;
  Dims batch_;
};

ResultSpecs results_of(const CholeskyAttributes& /*attributes*/, const Shapes& a) {
  a.expect_square();
  return {a.matrices(a.rows, a.rows), a.info()};
}

ResultSpecs results_of(const CholeskyInverseAttributes& /*attributes*/, const Shapes& a) {
  return results_of(CholeskyAttributes(), a);
}

ResultSpecs results_of(const SolveTriangularAttributes& /*attributes*/, const Shapes& a) {
  a.expect_square();
  return {a.sides(1)};
}

ResultSpecs results_of(const LuFactorAttributes& /*attributes*/, const Shapes& a) {
  return {a.matrices(a.rows, a.columns), a.pivots(a.least), a.info()};
}

ResultSpecs results_of(const SwapRowsAttributes& /*attributes*/, const Shapes& b) {
  b.expect(b.length(1, 0) <= b.rows, "no more pivots than rows");
  b.expect_input(1, b.pivots(b.length(1, 0)));
  return {b.matrices(b.rows, b.columns)};
}

ResultSpecs results_of(const LdlFactorAttributes& /*attributes*/, const Shapes& a) {
  a.expect_square();
  return results_of(LuFactorAttributes(), a);
}

ResultSpecs results_of(const LdlSolveAttributes& /*attributes*/, const Shapes& a) {
  a.expect_square();
  a.expect_input(2, a.pivots(a.rows));
  return {a.sides(1)};
}

ResultSpecs results_of(const GeqrfAttributes& /*attributes*/, const Shapes& a) {
  return {a.matrices(a.rows, a.columns), a.values(a.least)};
}

ResultSpecs results_of(const HouseholderProductAttributes& /*attributes*/, const Shapes& a) {
  a.expect(a.rows >= a.columns, "no more columns than rows");
  a.expect_reflections(1);
  return {a.matrices(a.rows, a.columns)};
}

ResultSpecs results_of(const OrmqrAttributes& /*attributes*/, const Shapes& a) {
  a.expect_reflections(1);
  return {a.sides(2)};
}

ResultSpecs results_of(const LstsqAttributes& attributes, const Shapes& a) {
  a.expect(attributes.driver <= LstsqAttributes::Driver::Gelss, "a driver that exists");
  a.sides(1);
  return {a.matrices(a.columns, a.length(1, 1)), a.of(DType::Int64, {}), a.reals(a.least),
          a.info()};
}

ResultSpecs results_of(const EighAttributes& attributes, const Shapes& a) {
  a.expect_square();
  const int64_t n = attributes.vectors ? a.rows : 0;
  a.expect_countable(2.0 * static_cast<double>(n) * static_cast<double>(n + 4));
  return {a.reals(a.rows), a.matrices(n, n), a.info()};
}

ResultSpecs results_of(const EigAttributes& attributes, const Shapes& a) {
  a.expect_square();
  const int64_t n = attributes.vectors ? a.rows : 0;
  return {a.as_complex().values(a.rows), a.as_complex().matrices(n, n), a.info()};
}

ResultSpecs results_of(const SvdAttributes& attributes, const Shapes& a) {
  if (!attributes.vectors) return {a.matrices(0, 0), a.reals(a.least), a.matrices(0, 0), a.info()};
  a.expect_countable(5.0 * static_cast<double>(a.least) * static_cast<double>(a.least + 2));
  const bool full = attributes.full_matrices;
  return {a.matrices(a.rows, full ? a.rows : a.least), a.reals(a.least),
          a.matrices(full ? a.columns : a.least, a.columns), a.info()};
}

ResultSpecs results_of(const MatrixExpAttributes& /*attributes*/, const Shapes& a) {
  a.expect_square();
  return {a.values({a.rows, a.rows})};
}

template <typename Attributes>
class MatrixKernel final : public StructuredOp<MatrixKernel<Attributes>, Attributes> {
 public:
  using StructuredOp<MatrixKernel, Attributes>::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Attributes& own = this->attributes;
    return results_of(own, Shapes(Attributes::kName, inputs, own.is_complex));
  }
  TensorList vmap(const Batch& batch) const override { return batch.through(*this); }

  static MatrixKernel restore(const Attributes& saved, const Operands& given) {
    MatrixKernel op(saved);
    op.infer(given.inputs());
    return op;
  }
};

class CheckInfo final : public StructuredOp<CheckInfo, CheckInfoAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), DType::Bool)};
  }
  bool has_effects() const override { return true; }
  TensorList vmap(const Batch& batch) const override { return batch.through(*this); }
};

const KernelRule kCheckRule(+[](const CheckInfoAttributes& check, const Operands& given) {
  given.expect(given.any(0).dtype() == DType::Int32, "an info in int32");
  return CheckInfo(check);
});

TensorList apply_to_pairs(const Op& op, std::initializer_list<Tensor> inputs, bool gives_pairs) {
  TensorList operands;
  for (const Tensor& input : inputs) {
    const Tensor values = constant(input);
    operands.push_back(input.is_complex() ? view_as_real(values) : values);
  }
  TensorList results = plait::apply(op, operands);
  for (Tensor& result : results) {
    // After the batch, real results have at most one dimension, and pairs at least two.
    if (gives_pairs && result.dim() >= inputs.begin()->dim()) result = reshape_as_complex(result);
  }
  return results;
}

}  // namespace

template <typename Attributes>
TensorList run(Attributes attributes, std::initializer_list<Tensor> inputs) {
  attributes.is_complex = inputs.begin()->is_complex();
  return apply_to_pairs(MatrixKernel<Attributes>(attributes), inputs,
                        attributes.is_complex || std::is_same_v<Attributes, EigAttributes>);
}

#define PLAIT_KERNEL(Name)                                                  \
  template TensorList run(Name##Attributes, std::initializer_list<Tensor>); \
  const KernelRule k##Name##Rule(&MatrixKernel<Name##Attributes>::restore);
PLAIT_KERNEL(Cholesky)
PLAIT_KERNEL(CholeskyInverse)
PLAIT_KERNEL(SolveTriangular)
PLAIT_KERNEL(LuFactor)
PLAIT_KERNEL(SwapRows)
PLAIT_KERNEL(LdlFactor)
PLAIT_KERNEL(LdlSolve)
PLAIT_KERNEL(Geqrf)
PLAIT_KERNEL(HouseholderProduct)
PLAIT_KERNEL(Ormqr)
PLAIT_KERNEL(Lstsq)
PLAIT_KERNEL(Eigh)
PLAIT_KERNEL(Eig)
PLAIT_KERNEL(Svd)
PLAIT_KERNEL(MatrixExp)
#undef PLAIT_KERNEL

void check_info(std::string_view op, const Tensor& info, std::string_view failure) {
  plait::apply(CheckInfo({std::string(op), std::string(failure)}), {info});
}

}  // namespace plait::linalg
