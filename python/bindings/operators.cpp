// Python's operators. Each returns NotImplemented for an operand that is no tensor or number.

#include <algorithm>
#include <utility>

#include "binder.h"
#include "ops/pointwise_rows.h"
#include "plait/ops/pointwise.h"

namespace plait::python {
namespace {

const PointwiseRow* row_named(std::string_view name) {
  const auto rows = pointwise_rows();
  return *std::find_if(rows.begin(), rows.end(),
                       [&](const PointwiseRow* row) { return row->function.name() == name; });
}

/// Two operands, and the default of the row's parameter if it has one.
SmallVector<Operand, 3> operands_for(const PointwiseRow& row, const Operand& a, const Operand& b) {
  SmallVector<Operand, 3> operands = {a, b};
  if (row.parameter) operands.push_back(*row.parameter);
  return operands;
}

void bind_binary(Binder& binder, const char* symbol, const PointwiseRow* row) {
  binder.tensor.def(
      fmt::format("__{}__", symbol).c_str(),
      [row](const Tensor& self, const Operand& other) {
        return row->function(operands_for(*row, self, other));
      },
      nb::is_operator());
}

void bind_reflected_and_in_place(Binder& binder, const char* symbol, const PointwiseRow* row) {
  binder.tensor.def(
      fmt::format("__r{}__", symbol).c_str(),
      [row](const Tensor& self, const Operand& other) {
        return row->function(operands_for(*row, other, self));
      },
      nb::is_operator());
  binder.tensor.def(
      fmt::format("__i{}__", symbol).c_str(),
      [row](const Tensor& self, const Operand& other) {
        row->function.in_place(operands_for(*row, self, other));
        return self;
      },
      nb::is_operator());
}

}  // namespace

void bind_operators(Binder& binder) {
  for (const auto& [symbol, name] : {std::pair{"add", "add"},
                                     {"sub", "sub"},
                                     {"mul", "mul"},
                                     {"truediv", "true_divide"},
                                     {"floordiv", "floor_divide"},
                                     {"mod", "remainder"},
                                     {"pow", "pow"},
                                     {"lshift", "bitwise_left_shift"},
                                     {"rshift", "bitwise_right_shift"},
                                     {"and", "bitwise_and"},
                                     {"or", "bitwise_or"},
                                     {"xor", "bitwise_xor"}}) {
    bind_binary(binder, symbol, row_named(name));
    bind_reflected_and_in_place(binder, symbol, row_named(name));
  }
  for (const char* name : {"lt", "le", "gt", "ge", "eq", "ne"}) {
    bind_binary(binder, name, row_named(name));
  }
  binder.tensor.def("__neg__", [](const Tensor& self) { return self.neg(); })
      .def("__abs__", [](const Tensor& self) { return self.abs(); })
      .def("__invert__", [](const Tensor& self) { return self.bitwise_not(); })
      .def("__pos__", positive);
}

}  // namespace plait::python
