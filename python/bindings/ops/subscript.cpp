// What Python writes in square brackets.

#include <algorithm>

#include "binder.h"
#include "core/host.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"

namespace plait::python {
namespace {

bool is_sequence(nb::handle object) {
  return PySequence_Check(object.ptr()) != 0 && !nb::isinstance<nb::str>(object);
}

Slice load_slice(nb::handle object) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(object.ptr(), &start, &stop, &step) != 0) throw nb::python_error();
  return Slice(start, stop, step);
}

/// A list, a range or a NumPy array.
Tensor load_index_tensor(nb::handle object) {
  const auto tensor = nb::cast<Tensor>(nb::module_::import_("plait").attr("tensor")(object));
  const bool has_no_kind = tensor.numel() == 0 && tensor.is_floating_point();
  const DType dtype = tensor.dtype();
  PLAIT_CHECK_AS(IndexError, dtype != DType::UInt64 || !any(tensor > INT64_MAX).item<bool>(),
                 "index: expected integers that fit int64, but got {}", tensor.amax().item());
  const bool is_other = dtype == DType::Int8 || dtype == DType::Int16 || is_wide_unsigned(dtype);
  return has_no_kind || is_other ? tensor.to(DType::Int64) : tensor;
}

Index load_index(nb::handle object) {
  if (PySlice_Check(object.ptr())) return load_slice(object);
  if (object.is_none()) return NewAxis;
  if (object.is(Py_Ellipsis)) return Ellipsis;
  if (PyBool_Check(object.ptr())) return object.is(Py_True);
  if (const Tensor* tensor = as_tensor(object)) return *tensor;
  if (int64_t position = 0; load_integer(object, position)) return position;
  PLAIT_CHECK_AS(IndexError, !PyLong_Check(object.ptr()),
                 "index: expected an integer that fits 64 bits, but got a larger one");
  if (is_sequence(object)) return load_index_tensor(object);
  const std::string message = fmt::format(
      "index: expected integers, slices, ..., None, bools, or tensors, lists or arrays of "
      "integers or bools, but got {}",
      type_of(object));
  if (nb::isinstance<nb::str>(object)) throw TypeError(message);  // PyTorch's type for text
  throw IndexError(message);
}

/// PyTorch still reads a short list that holds more than numbers as a tuple, as NumPy once did.
bool stands_for_tuple(nb::handle key) {
  constexpr size_t kLongest = 31;
  if (!nb::isinstance<nb::list>(key) || nb::len(key) > kLongest) return false;
  const nb::tuple items(key);
  return std::any_of(items.begin(), items.end(), [](nb::handle item) {
    return item.is_none() || item.is(Py_Ellipsis) || PySlice_Check(item.ptr()) ||
           as_tensor(item) != nullptr || is_sequence(item);
  });
}

Indices load_indices(nb::handle key) {
  if (stands_for_tuple(key)) {
    host().warn("a list that holds more than numbers is read as a tuple; write x[tuple(items)]");
    return load_indices(nb::tuple(key));
  }
  Indices indices;
  if (nb::isinstance<nb::tuple>(key)) {
    for (const nb::handle item : nb::borrow<nb::tuple>(key)) indices.push_back(load_index(item));
  } else {
    indices.push_back(load_index(key));
  }
  return indices;
}

Tensor get_item(const Tensor& self, nb::handle key) {
  // Datasets come here once for every sample.
  if (int64_t position = 0; PyLong_CheckExact(key.ptr()) && load_integer(key, position)) {
    return self.select(0, position);
  }
  return index(self, load_indices(key));
}

void set_item(const Tensor& self, nb::handle key, nb::handle value) {
  Operand values;
  PLAIT_CHECK_AS(TypeError, nb::try_cast(value, values),
                 "index_put_: expected a tensor or a number to assign, but got {}", type_of(value));
  index_put_(self, load_indices(key), values);
}

void delete_item(const Tensor& /*self*/, nb::handle /*key*/) {
  throw TypeError("Tensor does not support deleting items");
}

}  // namespace

void bind_subscript(Binder& binder) {
  binder.method("__getitem__(self, key, /)", get_item);
  binder.method("__setitem__(self, key, value, /)", set_item);
  binder.method("__delitem__(self, key, /)", delete_item);
}

}  // namespace plait::python
