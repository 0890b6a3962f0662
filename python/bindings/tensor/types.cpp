// dtype, layout, memory_format and device.

#include <utility>

#include "binder.h"
#include "core/backend.h"

namespace plait::python {
namespace {

std::string_view to_string(MemoryFormat format) {
  static constexpr std::array kNames = {"preserve_format", "contiguous_format", "channels_last",
                                        "channels_last_3d"};
  return kNames[static_cast<size_t>(format)];
}

/// For a class whose only objects are the module's.
void refuse_construction(nb::handle type) {
  reinterpret_cast<PyTypeObject*>(type.ptr())->tp_vectorcall = [](PyObject* self, PyObject* const*,
                                                                  size_t, PyObject*) {
    const nb::object name = nb::steal(PyType_GetName(reinterpret_cast<PyTypeObject*>(self)));
    return PyErr_Format(PyExc_TypeError, "cannot create 'plait.%U' instances", name.ptr());
  };
}

template <typename Class>
std::string with_package(std::string_view name) {
  return fmt::format("{}.{}", nb::cast<std::string>(nb::type<Class>().attr("__module__")), name);
}

/// Makes the class, and one object in the module for each value.
template <typename Enum, typename Values>
nb::class_<Constant<Enum>> define_constants(nb::module_& module, const char* name, const char* doc,
                                            const Values& values) {
  nb::class_<Constant<Enum>> type(module, name, nb::is_final(), doc);
  refuse_construction(type);
  type.def(Method("__repr__(self)",
                  [](Enum self) { return with_package<Constant<Enum>>(to_string(self)); }));
  // A string tells pickle and copy that this is a global of that name.
  type.def(Method("__reduce__(self)", [](Enum self) { return to_string(self); }));
  for (const Enum value : values) {
    nb::object object = nb::cast(Constant<Enum>{value});
    module.attr(std::string(to_string(value)).c_str()) = object;
    Constant<Enum>::objects[static_cast<size_t>(value)] = object.release().ptr();
  }
  return type;
}

DType to_complex(DType self) {
  PLAIT_CHECK(is_differentiable(self) && !is_float8(self),
              "to_complex: expected a floating-point dtype, but got {}", self);
  return complex_dtype(self);
}

void bind_dtype(nb::module_& module) {
  define_constants<DType>(module, "dtype", "The type of a tensor's elements.", kAllDTypes)
      .def(Property("itemsize", [](DType self) { return itemsize(self); }))
      .def(Property("is_floating_point", [](DType self) { return is_floating_point(self); }))
      .def(Property("is_complex", [](DType self) { return is_complex(self); }))
      .def(Method(
          "to_real(self)", [](DType self) { return real_dtype(self); },
          "The dtype of a complex dtype's parts. Any other dtype gives itself."))
      .def(Method("to_complex(self)", to_complex, "The complex dtype whose parts have this dtype."))
      .def(Property("is_signed", [](DType self) { return is_signed(self); }));
  for (const auto& [name, dtype] :
       {std::pair{"short", DType::Int16}, std::pair{"int", DType::Int32},
        std::pair{"long", DType::Int64}, std::pair{"half", DType::Float16},
        std::pair{"float", DType::Float32}, std::pair{"double", DType::Float64},
        std::pair{"cfloat", DType::Complex64}, std::pair{"cdouble", DType::Complex128}}) {
    module.attr(name) = dtype;
  }
  def(module, "promote_types(type1, type2)", promote_types, "The smallest dtype that holds both.");
  def(module, "can_cast(from_, to)", can_cast, "Whether a cast keeps the kind of value.");
  def(module, "get_default_dtype()", get_default_dtype, "The floating-point dtype of new tensors.");
  def(module, "set_default_dtype(d)", set_default_dtype,
      "Sets the dtype that Python floats and factories give.");
}

Device make_device(const std::string& type, std::optional<int64_t> index) {
  const Device named(type);
  PLAIT_CHECK(!index || !named.index(), "device: got an index both in '{}' and as an argument",
              type);
  return index ? Device(named.type(), index) : named;
}

std::string device_repr(Device self) {
  const std::string index = self.index() ? fmt::format(", index={}", *self.index()) : "";
  return fmt::format("device(type='{}'{})", self.type_name(), index);
}

void bind_device(nb::module_& module) {
  nb::class_<Device>(module, "device", nb::is_final(), "Where a tensor lives.")
      .def(Method("__init__(self, type, index=None)", constructor(make_device)))
      .def(Method("__init__(self, device)",
                  constructor(+[](const DeviceArgument& device) { return Device(device.get()); })))
      .def(Property("type", &Device::type_name))
      .def(Property("index", &Device::index))
      .def(Method("__repr__(self)", device_repr))
      .def(Method("__str__(self)", [](Device self) { return plait::to_string(self); }))
      .def(Method("__hash__(self)",
                  [](Device self) { return nb::hash(nb::cast(plait::to_string(self))); }))
      .def(Method("__eq__(self, other, /)",
                  [](Device self, nb::handle other) {
                    return nb::isinstance<Device>(other) && self == nb::cast<Device>(other);
                  }))
      .def(Method("__reduce__(self)", [](Device self) {
        return nb::make_tuple(nb::type<Device>(), nb::make_tuple(plait::to_string(self)));
      }));
}

void bind_layout(Binder& binder) {
  nb::class_<Strided>(binder.module, "layout", nb::is_final(), "How a tensor keeps its elements.")
      .def(Method("__repr__(self)",
                  [](const Strided& /*self*/) { return with_package<Strided>("strided"); }))
      .def(Method("__reduce__(self)", [](const Strided& /*self*/) { return "strided"; }));
  refuse_construction(nb::type<Strided>());
  const nb::object strided = nb::cast(Strided());
  binder.module.attr("strided") = strided;
  binder.property("layout -> plait._C.layout",
                  [strided](const Tensor& /*self*/) { return strided; });
}

}  // namespace

void bind_types(Binder& binder) {
  bind_dtype(binder.module);
  bind_device(binder.module);
  bind_layout(binder);
  define_constants<MemoryFormat>(
      binder.module, "memory_format", "An order of strides.",
      std::array{MemoryFormat::Preserve, MemoryFormat::Contiguous, MemoryFormat::ChannelsLast,
                 MemoryFormat::ChannelsLast3d});
}

}  // namespace plait::python
