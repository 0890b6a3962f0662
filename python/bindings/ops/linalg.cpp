#include "plait/ops/matmul.h"

#include <array>

#include "binder.h"
#include "ops/results.h"

namespace plait::python {
namespace {

using Product = Tensor (*)(const Tensor&, const Tensor&);

/// Binds the method, and the function with its `out=`.
void bind_product(Binder& binder, const char* name, Product product, const char* other,
                  const char* doc) {
  const auto with_out = [name, product](const Tensor& a, const Tensor& b,
                                        const Tensor& out) -> Tensor {
    Tensor result = product(a, b);
    if (!out.defined()) return result;
    PLAIT_CHECK(out.dtype() == result.dtype(), "{}: expected out to have dtype {}, but got {}",
                name, result.dtype(), out.dtype());
    return assign_out(name, out, result, std::array{a, b});
  };
  binder.module.def(name, with_out, "input"_a, nb::arg(other), nb::kw_only(),
                    "out"_a.none() = nb::none(), doc);
  binder.tensor.def(name, product, nb::arg(other), doc);
}

}  // namespace

void bind_linalg(Binder& binder) {
  bind_product(binder, "matmul", matmul, "other",
               "The product of matrices or vectors. Dimensions before the last two broadcast.");
  bind_product(binder, "mm", mm, "mat2", "The product of two matrices.");
  bind_product(binder, "bmm", bmm, "mat2", "The products of two equally long batches of matrices.");
  bind_product(binder, "mv", mv, "vec", "The product of a matrix and a vector.");
  bind_product(binder, "dot", dot, "tensor", "The inner product of two vectors.");
  bind_product(binder, "outer", outer, "vec2", "The outer product of two vectors.");
  binder.tensor.def("__matmul__", matmul, nb::is_operator());

  binder.module.def("_linear", linear, "input"_a, "weight"_a, "bias"_a.none() = nb::none(),
                    "input @ weight.T + bias.");
}

}  // namespace plait::python
