#include "casters.h"

#include <utility>

#include "core/backend.h"
#include "core/tensor_impl.h"
#include "exchange/foreign_array.h"
#include "plait/accelerator.h"

namespace plait::python {
namespace {

// Both live as long as the module.
PyTypeObject* tensor_type = nullptr;
PyTypeObject* size_type = nullptr;

/// Runs `attempt`, and turns an exception into a plain refusal.
template <typename Attempt>
bool succeeds(const Attempt& attempt) noexcept {
  try {
    return attempt();
  } catch (const std::exception&) {
    return false;
  }
}

/// Runs `make`, and turns an exception into a null handle with Python's error set.
template <typename Make>
nb::handle made_by(const Make& make) noexcept {
  try {
    return make().release();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception&) {
    PyErr_NoMemory();
  }
  return {};
}

}  // namespace

nb::class_<TensorObject> define_tensor_class(nb::module_& module) {
  nb::class_<TensorObject> type(module, "Tensor", nb::dynamic_attr(), nb::is_weak_referenceable(),
                                nb::pooled(), "A strided array that can record its gradient.");
  tensor_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  module.attr("_Size") = nb::module_::import_("plait._size").attr("Size");
  size_type = reinterpret_cast<PyTypeObject*>(module.attr("_Size").ptr());
  return type;
}

TensorObject::TensorObject(Tensor wrapped, nb::handle self) : tensor(std::move(wrapped)) {
  tensor.impl().host_object = self.ptr();
}

TensorObject::~TensorObject() {
  void*& host = tensor.impl().host_object;
  if (host != nullptr && nb::inst_ptr<TensorObject>(static_cast<PyObject*>(host)) == this) {
    host = nullptr;
  }
}

const Tensor* as_tensor(nb::handle object) noexcept {
  // An instance is not ready if its `__init__` has not run.
  if (!PyObject_TypeCheck(object.ptr(), tensor_type) || !nb::inst_ready(object)) return nullptr;
  return &nb::inst_ptr<TensorObject>(object)->tensor;
}

nb::handle wrap(const Tensor& tensor) noexcept {
  if (!tensor.defined()) return nb::none().release();
  // An object that is being freed runs callbacks before it lets go, and must not be revived.
  auto* known = static_cast<PyObject*>(tensor.impl().host_object);
  if (known != nullptr && Py_REFCNT(known) > 0) return nb::handle(known).inc_ref();
  return made_by([&] {
    nb::object self = nb::inst_alloc(nb::handle(tensor_type));
    new (nb::inst_ptr<TensorObject>(self)) TensorObject(tensor, self);
    nb::inst_mark_ready(self);
    return self;
  });
}

bool inherits_from(nb::handle type, std::string_view name) {
  const auto bases = nb::borrow<nb::tuple>(reinterpret_cast<PyTypeObject*>(type.ptr())->tp_mro);
  for (const nb::handle base : bases) {
    if (reinterpret_cast<PyTypeObject*>(base.ptr())->tp_name == name) return true;
  }
  return false;
}

bool load_number(nb::handle object, Scalar& number) noexcept {
  PyObject* pointer = object.ptr();
  if (PyBool_Check(pointer)) {
    number = pointer == Py_True;
  } else if (PyLong_Check(pointer)) {
    int overflow = 0;
    number = PyLong_AsLongLongAndOverflow(pointer, &overflow);
    if (overflow <= 0) return overflow == 0;
    number = PyLong_AsUnsignedLongLong(pointer);
    if (PyErr_Occurred() == nullptr) return true;
    PyErr_Clear();
    return false;
  } else if (PyFloat_Check(pointer)) {
    number = PyFloat_AS_DOUBLE(pointer);
  } else {
    return succeeds([&] {
      if (!is_numpy_scalar(object)) return false;
      const nb::object plain = object.attr("item")();
      return !is_numpy_scalar(plain) && load_number(plain, number);
    });
  }
  return true;
}

bool load_complex(nb::handle object, Operand& number) noexcept {
  if (PyComplex_Check(object.ptr())) {
    const Py_complex value = PyComplex_AsCComplex(object.ptr());
    number = Operand::complex(value.real, value.imag);
    return true;
  }
  return succeeds([&] {
    if (!is_numpy_scalar(object)) return false;
    const nb::object plain = object.attr("item")();
    return !is_numpy_scalar(plain) && load_complex(plain, number);
  });
}

bool load_integer(nb::handle object, int64_t& integer) noexcept {
  if (PyBool_Check(object.ptr()) || PyIndex_Check(object.ptr()) == 0) return false;
  integer = PyLong_AsLongLong(object.ptr());
  if (integer != -1 || PyErr_Occurred() == nullptr) return true;
  PyErr_Clear();
  return false;
}

bool load_dims(nb::handle object, Dims& dims) noexcept {
  dims.clear();
  return succeeds([&] {
    if (!PyTuple_Check(object.ptr()) && !PyList_Check(object.ptr())) {
      return load_integer(object, dims.emplace_back());
    }
    // The length is read anew each time, since an item's `__index__` could change a list.
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object.ptr()); ++i) {
      const nb::object item = nb::borrow(PySequence_Fast_GET_ITEM(object.ptr(), i));
      if (!load_integer(item, dims.emplace_back())) return false;
    }
    return true;
  });
}

bool load_builtin_type(nb::handle object, DType& dtype) noexcept {
  for (const auto& [type, meaning] :
       {std::pair{&PyFloat_Type, DType::Float64}, std::pair{&PyLong_Type, DType::Int64},
        std::pair{&PyBool_Type, DType::Bool}, std::pair{&PyComplex_Type, DType::Complex128}}) {
    if (!object.is(nb::handle(type))) continue;
    dtype = meaning;
    return true;
  }
  return false;
}

nb::handle wrap(Scalar number) noexcept {
  if (number.is_floating_point()) return PyFloat_FromDouble(number.as<double>());
  if (number.dtype() == DType::Bool) return PyBool_FromLong(number.as<int64_t>());
  if (number.dtype() == DType::UInt64) return PyLong_FromUnsignedLongLong(number.as<uint64_t>());
  return PyLong_FromLongLong(number.as<int64_t>());
}

nb::handle wrap(const Dims& dims) noexcept {
  return made_by([&] {
    nb::list sizes;
    for (const int64_t size : dims) sizes.append(size);
    // The tuple's own constructor, since these sizes need none of the checks of Size's.
    return nb::steal(PyTuple_Type.tp_new(size_type, nb::make_tuple(sizes).ptr(), nullptr));
  });
}

nb::handle wrap_named_pair(const char* type, const Tensor& first, const Tensor& second) noexcept {
  return made_by(
      [&] { return nb::module_::import_("plait.return_types").attr(type)(first, second); });
}

Device DeviceArgument::get() const {
  if (nb::isinstance<nb::str>(object)) return {nb::cast<std::string>(object)};
  if (nb::isinstance<Device>(object)) return nb::cast<Device>(object);
  return of_type(current_accelerator().value_or(DeviceType::Cuda));
}

Device DeviceArgument::of_type(DeviceType type) const {
  type = resolve_alias(type);
  if (int64_t index = 0; nb::try_cast(object, index)) return {type, index};
  PLAIT_CHECK(!nb::isinstance<nb::int_>(object), "device: the index {} is out of range",
              nb::str(object).c_str());
  const Device device = get();
  PLAIT_CHECK(resolve_alias(device.type()) == type, "device: expected one of type '{}', but got {}",
              Device(type), device);
  return device;
}

}  // namespace plait::python

bool nanobind::detail::type_caster<plait::Scalar>::from_python(handle source, uint32_t /*flags*/,
                                                               cleanup_list* /*cleanup*/) noexcept {
  if (plait::python::load_number(source, value)) return true;
  const plait::Tensor* tensor = plait::python::as_tensor(source);
  if (tensor == nullptr) return false;
  return plait::python::succeeds([&] {
    if (tensor->dim() != 0 || tensor->requires_grad()) return false;
    value = tensor->item();
    return true;
  });
}
