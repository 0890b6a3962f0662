// Python's operators. Each returns NotImplemented for an operand that is no tensor or number.

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "binder.h"
#include "exchange/foreign_array.h"
#include "ops/pointwise/pointwise_rows.h"
#include "ops/pointwise/promotion.h"
#include "plait/ops/matmul.h"
#include "plait/ops/pointwise.h"

namespace plait::python {
namespace {

/// An operand that may also be an integer beyond 64 bits. Were that declined, Python would answer
/// `==` by comparing identities.
struct OtherOperand {
  Operand operand;
  nb::handle wide_integer;

  bool load_wide_integer(nb::handle object) noexcept {
    wide_integer = object;
    try {
      return PyLong_Check(object.ptr()) ||
             (is_numpy_scalar(object) && PyIndex_Check(object.ptr()) != 0);
    } catch (const std::exception&) {
      return false;
    }
  }

  Operand beside(const Tensor& self, const PointwiseRow& row) const {
    const bool is_unsigned = self.dtype() == DType::UInt64;
    const bool fits = !wide_integer.is_valid() &&
                      (operand.is_tensor() || is_unsigned || own_dtype(operand) != DType::UInt64);
    if (!fits && !is_differentiable(self.dtype())) {
      throw std::overflow_error(fmt::format(
          "{}: expected an integer that fits {} beside a {} tensor, but got a wider one",
          row.function.name(), is_unsigned ? DType::UInt64 : DType::Int64, self.dtype()));
    }
    if (!wide_integer.is_valid()) return operand;
    const double value = PyFloat_AsDouble(wide_integer.ptr());
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return Scalar(value);
  }
};

}  // namespace
}  // namespace plait::python

template <>
struct nanobind::detail::type_caster<plait::python::OtherOperand> {
  NB_TYPE_CASTER(plait::python::OtherOperand, make_caster<plait::Operand>::Name)

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    make_caster<plait::Operand> ordinary;
    if (!ordinary.from_python(source, flags, cleanup)) return value.load_wide_integer(source);
    value.operand = std::move(ordinary.value);
    return true;
  }
};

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

/// Binds `__symbol__`, and unless it compares, `__rsymbol__` and `__isymbol__`.
void bind_binary(Binder& binder, const char* symbol, std::string_view name, bool compares) {
  const PointwiseRow* row = row_named(name);
  const auto bind = [&](const char* prefix, const Callable& callable) {
    binder.op(kOperator, fmt::format("__{}{}__(self, other, /)", prefix, symbol), callable);
  };
  bind("", [row](const Tensor& self, const OtherOperand& other) {
    return row->function(operands_for(*row, self, other.beside(self, *row)));
  });
  if (compares) return;
  bind("r", [row](const Tensor& self, const OtherOperand& other) {
    return row->function(operands_for(*row, other.beside(self, *row), self));
  });
  bind("i", [row](const Tensor& self, const OtherOperand& other) {
    row->function.in_place(operands_for(*row, self, other.beside(self, *row)));
    return self;
  });
}

}  // namespace

void bind_operators(Binder& binder) {
  const std::pair<const char*, const char*> arithmetic[] = {{"add", "add"},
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
                                                            {"xor", "bitwise_xor"}};
  for (const auto& [symbol, name] : arithmetic) bind_binary(binder, symbol, name, false);
  for (const char* name : {"lt", "le", "gt", "ge", "eq", "ne"})
    bind_binary(binder, name, name, true);
  binder.op(kOperator, "__matmul__(self, other, /)", matmul);
  binder.op(kOperator, "__rmatmul__(self, other, /)",
            [](const Tensor& self, const Tensor& other) { return matmul(other, self); });
  binder.method("__neg__(self)", &Tensor::neg);
  binder.method("__abs__(self)", &Tensor::abs);
  binder.method("__invert__(self)", &Tensor::bitwise_not);
  binder.method("__pos__(self)", positive);
}

}  // namespace plait::python
