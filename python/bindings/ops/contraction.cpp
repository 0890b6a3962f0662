#include "plait/ops/contraction.h"

#include <string>

#include "ops/reducing.h"
#include "plait/ops/matmul.h"

namespace plait::python {
namespace {

void bind_scaled_sum(Binder& binder, const char* name, decltype(&addmm) compute, const char* first,
                     const char* second, const char* doc) {
  bind_with_out<Tensor, Tensor, Scalar, Scalar>(binder, name, doc, compute, nb::arg(first),
                                                nb::arg(second), nb::kw_only(), "beta"_a = 1,
                                                "alpha"_a = 1);
  binder.function_and_method(
      fmt::format("{}_", name).c_str(),
      [=](const Tensor& self, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha)
          -> Tensor { return assign_in_place(name, self, compute(self, a, b, beta, alpha)); },
      nb::arg(first), nb::arg(second), nb::kw_only(), "beta"_a = 1, "alpha"_a = 1,
      in_place_doc(name).c_str());
}

}  // namespace

void bind_contraction(Binder& binder) {
  nb::module_& module = binder.module;
  module.def("_einsum", [](const std::string& equation, const std::vector<Tensor>& operands) {
    return einsum(equation, operands);
  });
  module.def(
      "tensordot",
      [](const Tensor& a, const Tensor& b, int64_t count, const Tensor& out) {
        return deliver("tensordot", out, tensordot(a, b, count), {a, b});
      },
      "a"_a, "b"_a, "dims"_a = 2, PLAIT_OUT_KEYWORD,
      "Sums the products over the last `dims` dimensions of `a` and the first of `b`, or over two "
      "lists of dimensions.");
  module.def(
      "tensordot",
      [](const Tensor& a, const Tensor& b, const std::pair<Dims, Dims>& dims, const Tensor& out) {
        return deliver("tensordot", out, tensordot(a, b, dims.first, dims.second), {a, b});
      },
      "a"_a, "b"_a, "dims"_a, PLAIT_OUT_KEYWORD);
  bind_with_out<Tensor>(binder, "inner", "Sums the products over the last dimension of both.",
                        inner, "other"_a);
  bind_with_out<Tensor, std::optional<int64_t>>(
      binder, "cross", "The cross products along `dim`, or else the first dimension of size 3.",
      cross, "other"_a, "dim"_a = nb::none());
  bind_with_out<int64_t>(binder, "matrix_power", "The product of `n` copies of each square matrix.",
                         matrix_power, "n"_a);
  module.def("bilinear", bilinear, "input1"_a, "input2"_a, "weight"_a, "bias"_a.none() = nb::none(),
             "input1 @ weight[o] @ input2 + bias[o], for each o.");

  bind_scaled_sum(binder, "addmm", addmm, "mat1", "mat2", "beta * input + alpha * mm(mat1, mat2).");
  bind_scaled_sum(binder, "baddbmm", baddbmm, "batch1", "batch2",
                  "beta * input + alpha * bmm(batch1, batch2).");
  bind_scaled_sum(binder, "addbmm", addbmm, "batch1", "batch2",
                  "beta * input + alpha * bmm(batch1, batch2).sum(0).");
  bind_scaled_sum(binder, "addmv", addmv, "mat", "vec", "beta * input + alpha * mv(mat, vec).");
  bind_scaled_sum(binder, "addr", addr, "vec1", "vec2",
                  "beta * input + alpha * outer(vec1, vec2).");

  bind_function_with_out<Tensor, int64_t>(
      module, "_linalg_cross", "The cross products of vectors along `dim`.",
      [](const Tensor& input, const Tensor& other, int64_t dim) {
        return cross(input, other, dim);
      },
      "input"_a, "other"_a, nb::kw_only(), "dim"_a = -1);
  bind_function_with_out<Tensor, int64_t>(module, "_vecdot",
                                          "The dot products of vectors along `dim`.", vecdot, "x"_a,
                                          "y"_a, nb::kw_only(), "dim"_a = -1);
  module.def(
      "_multi_dot",
      [](const std::vector<Tensor>& tensors, const Tensor& out) {
        return deliver("multi_dot", out, multi_dot(tensors), tensors);
      },
      "tensors"_a, nb::kw_only(), PLAIT_OUT_KEYWORD,
      "The product of a chain of matrices, in the cheapest order.");
}

}  // namespace plait::python
