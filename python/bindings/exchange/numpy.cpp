// Exchange with NumPy, through the buffer protocol, so that neither building nor importing plait
// needs NumPy.

#include <memory>
#include <string_view>

#include "core/layout.h"
#include "exchange/foreign_array.h"
#include "plait/grad_mode.h"

namespace plait::python {
namespace {

bool is_known_to_numpy(DType dtype) { return dtype != DType::BFloat16 && !is_float8(dtype); }

/// The `kind` of the matching NumPy dtype.
char numpy_kind(DType dtype) {
  if (dtype == DType::Bool) return 'b';
  if (is_floating_point(dtype)) return 'f';
  if (is_complex(dtype)) return 'c';
  return is_signed(dtype) ? 'i' : 'u';
}

nb::str numpy_name(DType dtype) {
  const std::string_view name = to_string(dtype);
  return nb::str(name.data(), name.size());
}

bool has_native_order(nb::handle array) {
  return nb::cast<bool>(array.attr("dtype").attr("isnative"));
}

/// A hold on an array's memory, which may end on any thread, or after the interpreter has.
struct Buffer final : Py_buffer, Lender {
  explicit Buffer(nb::handle array) : Py_buffer{} {
    if (PyObject_GetBuffer(array.ptr(), this, PyBUF_STRIDES) != 0) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() override {
    if (!nb::is_alive()) return;
    if (const nb::gil_scoped_acquire lock; lock) PyBuffer_Release(this);
  }

  /// So it is if nothing else refers to the array, or to those that it is a view of.
  bool is_out_of_reach() const override {
    for (nb::handle array = obj; !is_alone && Py_REFCNT(array.ptr()) == 1 && is_ndarray(array);) {
      is_alone = nb::cast<bool>(array.attr("flags").attr("owndata"));
      array = nb::object(array.attr("base")).ptr();
    }
    return is_alone;
  }

  mutable bool is_alone = false;
};

ForeignArray borrow_array(std::string_view op, nb::handle array, DType dtype) {
  const auto buffer = std::make_shared<Buffer>(array);
  // A subclass can claim any dtype.
  PLAIT_CHECK_AS(TypeError, buffer->itemsize == itemsize(dtype),
                 "{}: expected elements of {}, but those of this {} have {} bytes", op, dtype,
                 type_of(array), buffer->itemsize);
  const Dims shape(buffer->shape, buffer->shape + buffer->ndim);
  check_shape(op, shape);
  return {.data = static_cast<std::byte*>(buffer->buf),
          .dtype = dtype,
          .shape = shape,
          .byte_strides = Dims(buffer->strides, buffer->strides + buffer->ndim),
          .writable = buffer->readonly == 0,
          .owner = buffer,
          .lender = buffer};
}

void check_ndarray(std::string_view op, nb::handle object) {
  PLAIT_CHECK_AS(TypeError, is_ndarray(object), "{}: expected a numpy.ndarray, but got {}", op,
                 type_of(object));
}

Tensor from_numpy(nb::handle array) {
  check_ndarray("from_numpy", array);
  const ForeignArray foreign = borrow_array("from_numpy", array, numpy_dtype("from_numpy", array));
  const std::string_view obstacle =
      has_native_order(array) ? foreign.layout_obstacle() : "another byte order";
  PLAIT_CHECK_AS(ValueError, obstacle.empty(),
                 "from_numpy: cannot share an array with {}; plait.tensor(array) copies it",
                 obstacle);
  return foreign.share();
}

nb::object to_numpy(const Tensor& self, bool force) {
  PLAIT_CHECK_AS(TypeError, force || self.device().is_cpu(),
                 "numpy: expected a tensor on the CPU, but got one on {}; use tensor.cpu().numpy()",
                 self.device());
  PLAIT_CHECK(force || !self.requires_grad() || !is_grad_enabled(),
              "numpy: cannot export a tensor that requires grad; use tensor.detach().numpy()");
  PLAIT_CHECK_AS(TypeError, is_known_to_numpy(self.dtype()),
                 "numpy: NumPy has no {}; use tensor.float().numpy()", self.dtype());
  const nb::object array =
      nb::module_::import_("numpy").attr("asarray")(export_array(self.detach().to(Device())));
  // The buffer's format gives `longlong` or `ulonglong`, equal dtypes with other scalar types.
  const bool is_long = is_integer(self.dtype()) && itemsize(self.dtype()) == 8;
  return is_long ? array.attr("view")(numpy_name(self.dtype())) : array;
}

nb::object to_array(const Tensor& self, nb::handle dtype, std::optional<bool> copy) {
  return nb::module_::import_("numpy").attr("asarray")(to_numpy(self, false), dtype,
                                                       "copy"_a = copy);
}

/// A 0-d tensor is the scalar that NumPy may ask for, and the result needs no context.
Tensor wrap_result(const Tensor& /*self*/, nb::handle array, nb::handle /*context*/,
                   bool /*return_scalar*/) {
  check_ndarray("__array_wrap__", array);
  return convert_ndarray("__array_wrap__", array, std::nullopt, Sharing::IfPossible);
}

}  // namespace

bool is_ndarray(nb::handle object) { return inherits_from(object.type(), "numpy.ndarray"); }

bool is_numpy_scalar(nb::handle object) { return inherits_from(object.type(), "numpy.generic"); }

DType numpy_dtype(std::string_view op, nb::handle array) {
  const nb::object foreign = array.attr("dtype");
  const auto kind = nb::cast<char>(foreign.attr("kind"));
  const auto size = nb::cast<int64_t>(foreign.attr("itemsize"));
  for (const DType dtype : kAllDTypes) {
    if (is_known_to_numpy(dtype) && numpy_kind(dtype) == kind && itemsize(dtype) == size) {
      return dtype;
    }
  }
  fail<TypeError>(
      "{}: expected NumPy data of bool, an integer type, float16 to float64, complex64 or "
      "complex128, but got {}",
      op, std::string_view(nb::str(foreign).c_str()));
}

Tensor convert_ndarray(std::string_view op, nb::handle array, OptionalDType dtype,
                       Sharing sharing) {
  const DType source = numpy_dtype(op, array);
  const nb::object readable =
      has_native_order(array) ? nb::borrow(array) : array.attr("astype")(numpy_name(source));
  const ForeignArray foreign = borrow_array(op, readable, source);
  if (dtype.value_or(source) == source) {
    return sharing == Sharing::IfPossible && foreign.can_share() ? foreign.share() : foreign.copy();
  }
  // The cast only reads, and makes the copy.
  const bool castable = source != DType::Bool && foreign.layout_obstacle().empty();
  return (castable ? foreign.share() : foreign.copy()).to(*dtype);
}

void bind_numpy(Binder& binder) {
  def(binder.module, "from_numpy(ndarray: numpy.typing.NDArray[typing.Any], /) -> Tensor",
      from_numpy, "A tensor over the array's memory. It refuses writes if the array is read-only.");
  binder.method(
      "numpy(self, *, force: bool=False) -> numpy.typing.NDArray[typing.Any]", to_numpy,
      "A NumPy array over the tensor's memory. `force` first detaches the tensor and moves it "
      "to the CPU.");
  binder.method(
      "__array__(self, dtype: typing.Any=None, copy: bool | None=None) -> "
      "numpy.typing.NDArray[typing.Any]",
      to_array);
  binder.method("__array_wrap__(self, array, context=None, return_scalar=False)", wrap_result);
  // Makes NumPy's operators leave an expression with a tensor to the tensor's.
  binder.tensor.attr("__array_priority__") = 1000;
}

}  // namespace plait::python
