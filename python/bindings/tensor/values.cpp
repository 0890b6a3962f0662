// Tensors from nested Python sequences, and back.

#include <nanobind/stl/complex.h>

#include <cmath>
#include <vector>

#include <complex>
#include "core/dispatch.h"
#include "core/host.h"
#include "exchange/foreign_array.h"
#include "ops/creation/copy.h"
#include "plait/ops/creation.h"

namespace plait::python {
namespace {

bool is_plain_number(nb::handle object) {
  PyObject* pointer = object.ptr();
  return PyFloat_CheckExact(pointer) || PyLong_Check(pointer);
}

bool is_text(nb::handle object) {
  return PyUnicode_Check(object.ptr()) || PyBytes_Check(object.ptr());
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Whether the object stands for one element. A tensor with one element does, as in PyTorch.
bool is_element(nb::handle object) {
  if (is_plain_number(object)) return true;
  if (const Tensor* tensor = as_tensor(object)) return tensor->numel() == 1;
  return is_text(object) || PySequence_Check(object.ptr()) == 0 || is_numpy_scalar(object);
}

/// The first items of nested sequences give the shape, which all others must then have.
class NestedData {
 public:
  NestedData(std::string_view op, nb::handle data) : op_(op), data_(data) {
    nb::object item = nb::borrow(data);
    while (!is_element(item)) {
      if (as_tensor(item) != nullptr || is_ndarray(item)) {
        for (const int64_t size : nb::cast<Dims>(item.attr("shape"))) add_dimension(size);
        return;
      }
      add_dimension(static_cast<int64_t>(nb::len(item)));
      if (shape_.back() == 0) return;
      item = checked(PySequence_GetItem(item.ptr(), 0));
    }
  }

  Tensor to_tensor(OptionalDType dtype) const {
    if (dtype && is_float8(*dtype)) return to_tensor(DType::Float32).to(*dtype);
    // Allocating first turns away a shape that could only be walked for ever.
    if (!dtype) empty(shape_, {.dtype = DType::UInt8});
    Tensor result = empty(shape_, {.dtype = dtype ? *dtype : infer_dtype()});
    fill(result);
    return result;
  }

 private:
  void add_dimension(int64_t size) {
    PLAIT_CHECK_AS(ValueError, shape_.rank() < kMaxDims,
                   "{}: expected at most {} dimensions, but the data is nested deeper, or contains "
                   "itself",
                   op_, kMaxDims);
    shape_.push_back(size);
  }

  /// Calls `on_element(item)` for each number, and `on_block(item, dim)` for each tensor or array
  /// that spans the dimensions from `dim` on, in row-major order.
  void walk(nb::handle item, size_t dim, FunctionRef<void(nb::handle)> on_element,
            FunctionRef<void(nb::handle, size_t)> on_block) const {
    const bool innermost = dim == shape_.size();
    if (innermost && is_plain_number(item)) return on_element(item);
    if (as_tensor(item) != nullptr || is_ndarray(item)) return on_block(item, dim);
    PLAIT_CHECK_AS(TypeError, is_element(item) == innermost,
                   "{}: expected {} at dim {}, but got {}", op_,
                   innermost ? "a number" : "a sequence", dim, type_of(item));
    if (innermost) return on_element(item);

    const auto length = static_cast<int64_t>(nb::len(item));
    PLAIT_CHECK_AS(ValueError, length == shape_[dim],
                   "{}: expected a sequence of length {} at dim {}, but got {}", op_, shape_[dim],
                   dim, length);
    // Each item is fetched anew and held, since converting one may run code that alters the rest.
    for (int64_t i = 0; i < length; ++i) {
      if (i % 4096 == 0) host().check_interrupt();
      walk(checked(PySequence_GetItem(item.ptr(), i)), dim + 1, on_element, on_block);
    }
  }

  DType dtype_of_item(nb::handle item) const {
    if (PyBool_Check(item.ptr())) return DType::Bool;
    if (PyLong_Check(item.ptr())) return DType::Int64;
    if (PyFloat_CheckExact(item.ptr())) return get_default_dtype();
    if (PyComplex_CheckExact(item.ptr())) return complex_dtype(get_default_dtype());
    if (const Tensor* tensor = as_tensor(item)) return tensor->dtype();
    check_not_text(item);
    if (is_ndarray(item) || is_numpy_scalar(item)) return numpy_dtype(op_, item);
    PLAIT_CHECK(PyFloat_Check(item.ptr()), "{}: could not infer a dtype for {}{}", op_,
                type_of(item),
                !is_pytorch_tensor(item.type()) && nb::hasattr(item, "__dlpack__")
                    ? "; plait.from_dlpack converts it"
                    : "");
    return get_default_dtype();
  }

  DType infer_dtype() const {
    OptionalDType common;
    const auto include = [&](nb::handle item) {
      const DType dtype = dtype_of_item(item);
      if (common != dtype) common = promote_types(common.value_or(dtype), dtype);
    };
    walk(data_, 0, include, [&](nb::handle item, size_t /*dim*/) { include(item); });
    return common.value_or(get_default_dtype());
  }

  void check_not_text(nb::handle item) const {
    if (!is_text(item)) return;
    const std::string message = fmt::format("{}: expected numbers, but got {}", op_, type_of(item));
    if (item.is(data_)) throw TypeError(message);
    throw ValueError(message);  // PyTorch's type for text inside a sequence
  }

  Scalar number(nb::handle item, DType dtype) const {
    PyObject* pointer = item.ptr();
    check_not_text(item);
    if (!is_integer(dtype) || (!PyLong_Check(pointer) && PyIndex_Check(pointer) == 0)) {
      const double real = PyFloat_AsDouble(pointer);
      if (real == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
      return real;
    }
    Scalar integer;
    const DType widest = dtype == DType::UInt64 ? dtype : DType::Int64;
    PLAIT_CHECK_AS(
        ValueError, load_number(checked(PyNumber_Index(pointer)), integer) && integer.fits(widest),
        "{}: an integer overflows {}; give a floating-point dtype to keep it", op_, widest);
    return integer;
  }

  Tensor block(nb::handle item, size_t dim, DType dtype) const {
    const Tensor* tensor = as_tensor(item);
    // Copying turns an array's bools into 0 and 1.
    const Sharing sharing = dtype == DType::Bool ? Sharing::Never : Sharing::IfPossible;
    Tensor values = tensor != nullptr ? tensor->detach().to(Device()).to(dtype)
                                      : convert_ndarray(op_, item, dtype, sharing);
    const Dims expected(shape_.begin() + dim, shape_.end());
    PLAIT_CHECK_AS(ValueError, values.shape() == expected || (expected.empty() && is_element(item)),
                   "{}: expected an item of shape {} at dim {}, but got {}", op_, expected, dim,
                   values.shape());
    return values.contiguous();
  }

  void fill(const Tensor& result) const {
    const DType dtype = result.dtype();
    auto* next = static_cast<std::byte*>(result.data_ptr_briefly());
    const auto store_part = [&](Scalar value) {
      dispatch(real_dtype(dtype),
               [&]<typename T>() { *reinterpret_cast<T*>(next) = value.as<T>(); });
      next += itemsize(real_dtype(dtype));
    };
    const auto store_element = [&](nb::handle item) {
      if (is_complex(dtype)) {
        check_not_text(item);
        const Py_complex value = PyComplex_AsCComplex(item.ptr());
        if (PyErr_Occurred() != nullptr) throw nb::python_error();
        store_part(value.real);
        return store_part(value.imag);
      }
      const Scalar value = number(item, dtype);
      PLAIT_CHECK(!is_integer(dtype) || value.fits(dtype),
                  "{}: the value {} cannot be converted to {} without overflow", op_, value, dtype);
      store_part(value);
    };
    const auto store_block = [&](nb::handle item, size_t dim) {
      const Tensor values = block(item, dim, dtype);
      next = std::copy_n(static_cast<const std::byte*>(values.data_ptr_briefly()),
                         values.numel() * itemsize(dtype), next);
    };
    walk(data_, 0, store_element, store_block);
  }

  std::string_view op_;
  nb::handle data_;
  Dims shape_;
};

/// Anything but a tensor, on the CPU.
Tensor convert(std::string_view op, nb::handle data, OptionalDType dtype, Sharing sharing) {
  if (is_ndarray(data)) return convert_ndarray(op, data, dtype, sharing);
  return NestedData(op, data).to_tensor(dtype);
}

Tensor make_tensor(nb::handle data, const TensorOptions& options) {
  if (const Tensor* source = as_tensor(data)) return tensor(*source, options);
  const Tensor result = convert("tensor", data, options.dtype, Sharing::Never);
  return result.to(options.device.value_or(Device())).requires_grad_(options.requires_grad);
}

Tensor new_tensor(const Tensor& self, nb::handle data, const TensorOptions& options) {
  return make_tensor(data, options_like(self, options));
}

Tensor as_tensor_function(nb::handle data, OptionalDType dtype, const OptionalDevice& device) {
  const Tensor* given = as_tensor(data);
  const Tensor source =
      given != nullptr ? *given : convert("as_tensor", data, dtype, Sharing::IfPossible);
  return source.to(device ? device->get() : default_device().value_or(source.device()))
      .to(dtype.value_or(source.dtype()));
}

template <typename T>
nb::object nest(const Dims& shape, size_t dim, const T*& next) {
  if (dim == shape.size()) return nb::cast(*next++);
  host().check_interrupt();
  nb::object list = checked(PyList_New(shape[dim]));
  for (int64_t i = 0; i < shape[dim]; ++i) {
    PyList_SET_ITEM(list.ptr(), i, nest(shape, dim + 1, next).release().ptr());
  }
  return list;
}

template <typename T>
nb::object to_list_of(const Tensor& tensor) {
  const Tensor dense = tensor.to(dtype_of<T>()).contiguous();
  const T* next = dense.data_ptr_briefly<T>();
  return nest(dense.shape(), 0, next);
}

nb::object to_list(const Tensor& self) {
  PLAIT_CHECK_AS(NotImplementedError, !self.device().is_meta(),
                 "tolist: a tensor on the meta device has no values");
  const Tensor tensor = self.detach().to(Device());
  if (tensor.dtype() == DType::Bool) return to_list_of<bool>(tensor);
  if (tensor.dtype() == DType::UInt64) return to_list_of<uint64_t>(tensor);
  if (tensor.is_complex()) return to_list_of<std::complex<double>>(tensor);
  return tensor.is_floating_point() ? to_list_of<double>(tensor) : to_list_of<int64_t>(tensor);
}

}  // namespace

void bind_values(Binder& binder) {
  binder.op(kFunction, "tensor(data, **options)", make_tensor,
            "A new tensor with a copy of a number, nested sequences, a NumPy array or a "
            "tensor. Without a dtype, Python's integers give int64 and its floats the "
            "default dtype.");
  binder.method("new_tensor(self, data, **options)", new_tensor,
                "A copy of the data, by default with this tensor's dtype and device.");
  binder.op(kFunction, "as_tensor(data, dtype=None, device=None)", as_tensor_function,
            "Like `tensor`, but shares the memory of a tensor or NumPy array where it can, "
            "and keeps a tensor's gradient history.");
  binder.method("tolist(self) -> typing.Any", to_list,
                "The values as nested lists, or as a number for a 0-d tensor.");
}

}  // namespace plait::python
