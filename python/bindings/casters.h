#pragma once

// Conversions between Python objects and plait's argument types.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "plait/generator.h"
#include "plait/ops/reduction.h"
#include "plait/ops/statistics.h"
#include "plait/tensor.h"

namespace plait::python {

namespace nb = nanobind;

/// The body of a Python tensor. A C++ tensor has at most one at a time, so `is` works.
struct TensorObject {
  Tensor tensor;

  /// `self` is the Python object that this is constructed in.
  TensorObject(Tensor wrapped, nb::handle self);
  TensorObject(const TensorObject&) = delete;
  TensorObject& operator=(const TensorObject&) = delete;
  ~TensorObject();
};

/// Makes the Tensor class, which has no methods yet.
nb::class_<TensorObject> define_tensor_class(nb::module_& module);

/// The tensor inside `object`, or null if it is none. It is valid while the object lives.
const Tensor* as_tensor(nb::handle object) noexcept;
/// A new reference to the tensor's Python object; None for an undefined tensor.
nb::handle wrap(const Tensor& tensor) noexcept;

/// Python and NumPy bools, integers and floats.
bool load_number(nb::handle object, Scalar& number) noexcept;
/// Python's and NumPy's complex numbers.
bool load_complex(nb::handle object, Operand& number) noexcept;
/// Anything with `__index__`, but for bools.
bool load_integer(nb::handle object, int64_t& integer) noexcept;
/// An integer, or a tuple or list of them.
bool load_dims(nb::handle object, Dims& dims) noexcept;
nb::handle wrap(Scalar number) noexcept;
/// A new `plait.Size`.
nb::handle wrap(const Dims& dims) noexcept;

/// A new named tuple of this type in `plait.return_types`.
nb::handle wrap_named_pair(const char* type, const Tensor& first, const Tensor& second) noexcept;

/// The body of a dtype or a memory format. Each value has one object, so `is` works.
template <typename Enum>
struct Constant {
  Enum value;

  /// By value; the module owns them.
  static inline std::array<PyObject*, kAllDTypes.size()> objects{};
};

/// Python's `complex`, `float`, `int` and `bool` stand for dtypes, as in PyTorch.
bool load_builtin_type(nb::handle object, DType& dtype) noexcept;

/// The argument of `device=`: a string, a device or an accelerator's index. It is parsed after
/// overload resolution, so that an unknown name gets its own message.
struct DeviceArgument {
  nb::object object;

  Device get() const;
  /// Throws if it names a device of another type.
  Device of_type(DeviceType type) const;
};

/// A number as a double. Unlike that, it refuses a tensor whose gradient would be lost.
struct Real {
  double value = 0;
  operator double() const { return value; }
};

/// Any object as a bool, for the flags that PyTorch only tests in Python.
struct Truth {
  bool value = false;
  operator bool() const { return value; }
};

/// Goes by name, which needs no import.
bool inherits_from(nb::handle type, std::string_view name);
inline bool is_pytorch_tensor(nb::handle type) {
  return inherits_from(type, "torch._C.TensorBase");
}

/// The one value of `plait.layout`.
struct Strided {};

using OptionalDType = std::optional<DType>;
using OptionalDevice = std::optional<DeviceArgument>;

}  // namespace plait::python

namespace nanobind::detail {

/// A parameter that may be None takes that as an undefined tensor.
template <>
struct type_caster<plait::Tensor> {
  using Value = plait::Tensor;
  static constexpr auto Name = const_name<plait::python::TensorObject>();
  template <typename T>
  using Cast = const plait::Tensor&;
  template <typename T>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle source, uint32_t flags, cleanup_list* /*cleanup*/) noexcept {
    static const plait::Tensor kUndefined;
    const bool absent = source.is_none() && (flags & cast_flags::accepts_none) != 0;
    tensor = absent ? &kUndefined : plait::python::as_tensor(source);
    return tensor != nullptr;
  }
  static handle from_cpp(const plait::Tensor& value, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return plait::python::wrap(value);
  }
  explicit operator const plait::Tensor&() const { return *tensor; }

  const plait::Tensor* tensor = nullptr;
};

template <typename Enum>
struct constant_caster {
  using Constant = plait::python::Constant<Enum>;
  NB_TYPE_CASTER(Enum, const_name<Constant>())

  bool from_python(handle source, uint32_t flags, cleanup_list* /*cleanup*/) noexcept {
    for (size_t i = 0; i < Constant::objects.size(); ++i) {
      if (Constant::objects[i] != source.ptr()) continue;
      value = static_cast<Enum>(i);
      return true;
    }
    if constexpr (std::is_same_v<Enum, plait::DType>) {
      if ((flags & cast_flags::convert) != 0)
        return plait::python::load_builtin_type(source, value);
    }
    return false;
  }
  static handle from_cpp(Enum constant, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return handle(Constant::objects[static_cast<size_t>(constant)]).inc_ref();
  }
};

template <>
struct type_caster<plait::DType> : constant_caster<plait::DType> {};
template <>
struct type_caster<plait::MemoryFormat> : constant_caster<plait::MemoryFormat> {};

template <>
struct type_caster<plait::ValuesAndIndices> {
  NB_TYPE_CASTER(plait::ValuesAndIndices, const_name("plait.return_types.ValuesAndIndices"))

  static handle from_cpp(const plait::ValuesAndIndices& pair, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return plait::python::wrap_named_pair("ValuesAndIndices", pair.values, pair.indices);
  }
};

template <>
struct type_caster<plait::MinAndMax> {
  NB_TYPE_CASTER(plait::MinAndMax, const_name("plait.return_types.aminmax"))

  static handle from_cpp(const plait::MinAndMax& pair, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return plait::python::wrap_named_pair("aminmax", pair.min, pair.max);
  }
};

/// None is the default generator.
template <>
struct type_caster<plait::Generator> : type_caster_base<plait::Generator> {
  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    static const handle kDefault =
        cast(&plait::default_generator(), rv_policy::reference).release();
    return type_caster_base::from_python(source.is_none() ? kDefault : source, flags, cleanup);
  }
};

/// The parser fills it from a factory's keywords.
template <>
struct type_caster<plait::TensorOptions> {
  NB_TYPE_CASTER(plait::TensorOptions, const_name("object"))

  bool from_python(handle /*source*/, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return false;
  }
};

/// A number. A 0-d tensor that needs no gradient counts as one, as in PyTorch.
template <>
struct type_caster<plait::Scalar> {
  NB_TYPE_CASTER(plait::Scalar, const_name("float"))

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept;
  static handle from_cpp(plait::Scalar number, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return plait::python::wrap(number);
  }
};

template <>
struct type_caster<plait::python::Real> {
  NB_TYPE_CASTER(plait::python::Real, const_name("float"))

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    make_caster<plait::Scalar> number;
    if (!number.from_python(source, flags, cleanup)) {
      return PyLong_Check(source.ptr()) && try_cast(source, value.value);  // beyond 64 bits
    }
    value.value = number.value.as<double>();
    return true;
  }
};

template <>
struct type_caster<plait::python::Truth> {
  NB_TYPE_CASTER(plait::python::Truth, const_name("bool"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const int truth = PyObject_IsTrue(source.ptr());
    if (truth < 0) PyErr_Clear();
    value.value = truth > 0;
    return truth >= 0;
  }
};

template <>
struct type_caster<plait::Operand> {
  NB_TYPE_CASTER(plait::Operand,
                 const_name<plait::python::TensorObject>() + const_name(" | complex"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (const plait::Tensor* tensor = plait::python::as_tensor(source)) {
      value = *tensor;
      return true;
    }
    plait::Scalar number;
    if (!plait::python::load_number(source, number))
      return plait::python::load_complex(source, value);
    value = number;
    return true;
  }
};

template <>
struct type_caster<plait::Dims> {
  NB_TYPE_CASTER(plait::Dims, io_name("int | collections.abc.Sequence[int]", "plait._size.Size"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return plait::python::load_dims(source, value);
  }
  static handle from_cpp(const plait::Dims& dims, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return plait::python::wrap(dims);
  }
};

template <>
struct type_caster<plait::python::DeviceArgument> {
  NB_TYPE_CASTER(plait::python::DeviceArgument,
                 const_name<plait::Device>() + const_name(" | str | int"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = borrow(source);
    return isinstance<str>(source) || PyLong_CheckExact(source.ptr()) ||
           isinstance<plait::Device>(source);
  }
};

}  // namespace nanobind::detail
