// The Tensor class: construction, what a tensor tells about itself, and Python's protocols.

#include "binder.h"
#include "core/backend.h"
#include "exchange/foreign_array.h"
#include "overrides/overrides.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait::python {
namespace {

/// `Tensor(2, 3)` takes sizes, and any sequence but a Size is data. As in PyTorch, the result is
/// on the CPU whatever the default device is.
Tensor construct(const nb::args& arguments) {
  if (arguments.size() == 0) return empty({0}, {.device = Device()});
  const nb::handle first = arguments[0];
  if (arguments.size() == 1) {
    const nb::module_ module = nb::module_::import_("plait._C");
    if (PySequence_Check(first.ptr()) != 0 && !nb::isinstance(first, module.attr("_Size"))) {
      const nb::object made =
          module.attr("tensor")(first, "dtype"_a = get_default_dtype(), "device"_a = "cpu");
      return as_tensor(made)->detach();
    }
  }
  const bool is_size = arguments.size() == 1 && is_list(first);
  return empty(expect<Dims>("Tensor(): argument 'size'", is_size ? first : nb::handle(arguments)),
               {.device = Device()});
}

Scalar only_element(std::string_view op, const Tensor& self) {
  PLAIT_CHECK_AS(
      ValueError, self.numel() == 1,
      "{}: only one element tensors can be converted to Python scalars, but got shape {}", op,
      self.shape());
  return self.item();
}

nb::typed<nb::object, nb::any> item(const Tensor& self) {
  if (!self.is_complex()) return nb::cast(self.item());
  const auto real_part = real(self).item<double>();
  return nb::steal(PyComplex_FromDoubles(real_part, imag(self).item<double>()));
}

nb::object to_complex(const Tensor& self) {
  only_element("complex", real(self));
  return nb::handle(reinterpret_cast<PyObject*>(&PyComplex_Type))(item(self));
}

bool truth(const Tensor& self) {
  PLAIT_CHECK(self.numel() == 1, "bool: Boolean value of Tensor with {} is ambiguous; got shape {}",
              self.numel() == 0 ? "no values" : "more than one value", self.shape());
  return (self.is_complex() ? self != 0 : self).item<bool>();
}

/// True becomes 1.
nb::int_ to_int(Scalar number) {
  return nb::int_(nb::cast(number.dtype() == DType::Bool ? number.as<int64_t>() : number));
}

nb::int_ as_index(const Tensor& self) {
  PLAIT_CHECK_AS(TypeError, self.numel() == 1 && !is_differentiable(self.dtype()),
                 "only integer tensors of a single element can be converted to an index, but got a "
                 "{} tensor of shape {}",
                 self.dtype(), self.shape());
  return to_int(self.item());
}

int64_t length(const Tensor& self) {
  PLAIT_CHECK_AS(TypeError, self.dim() > 0, "len() of a 0-d tensor");
  return self.size(0);
}

nb::typed<nb::iterator, Tensor> iterate(const Tensor& self) {
  PLAIT_CHECK_AS(TypeError, self.dim() > 0, "iteration over a 0-d tensor");
  return nb::iter(to_tuple(unbind(self)));
}

nb::typed<nb::tuple, int64_t, nb::ellipsis> strides(const Tensor& self) {
  return nb::tuple(nb::cast(std::vector<int64_t>(self.strides().begin(), self.strides().end())));
}

nb::object make_tensor(nb::handle type, const nb::args& arguments) {
  const Tensor* source = arguments.size() == 1 ? as_tensor(arguments[0]) : nullptr;
  return source != nullptr ? as_subclass(*source, type)
                           : make_subclass(type, construct(arguments), false);
}

/// As in PyTorch, `__new__` makes the tensor, and `__init__` is that of `object`.
void bind_construction(nb::handle type) {
  nb::delattr(type, "__init__");
  static const nb::handle make =
      def(type, "__new__(cls, *args) -> typing.Self", make_tensor,
          "Shares the values of a tensor, copies data in the default dtype, or takes sizes.");
  auto* slots = reinterpret_cast<PyTypeObject*>(type.ptr());
  slots->tp_vectorcall = nullptr;
  // Only a slot of the class's own has Python refuse `object.__new__(Tensor)`.
  slots->tp_new = [](PyTypeObject* cls, PyObject* args, PyObject* kwargs) {
    const nb::object bound = nb::steal(PyMethod_New(make.ptr(), nb::handle(cls).ptr()));
    return bound.is_valid() ? PyObject_Call(bound.ptr(), args, kwargs) : nullptr;
  };
}

nb::object legacy_new(const Tensor& self, const nb::args& arguments, nb::handle size,
                      nb::handle device) {
  return nb::module_::import_("plait._legacy")
      .attr("new")(self, *arguments, "size"_a = size, "device"_a = device);
}

template <DeviceType kType>
bool is_on(const Tensor& self) {
  return self.device().type() == (kType == DeviceType::Mps ? kType : resolve_alias(kType));
}

bool never(const Tensor& /*self*/) { return false; }
int64_t element_size(const Tensor& self) { return itemsize(self.dtype()); }

bool is_contiguous(const Tensor& self, OptionalFormat format) {
  return self.is_contiguous(format.value_or(MemoryFormat::Contiguous));
}

void bind_description(Binder& binder) {
  binder.property("shape", &Tensor::shape);
  binder.property("ndim", &Tensor::dim);
  binder.property("dtype", &Tensor::dtype);
  binder.property("device", &Tensor::device);
  binder.property("is_cpu", [](const Tensor& self) { return self.device().is_cpu(); });
  binder.property("is_meta", [](const Tensor& self) { return self.device().is_meta(); });
  binder.property("is_cuda", is_on<DeviceType::Cuda>);
  binder.property("is_opencl", is_on<DeviceType::OpenCL>);
  binder.property("is_mps", is_on<DeviceType::Mps>);
  binder.property("is_sparse", never);
  binder.property("itemsize", element_size);
  binder.property("nbytes", [](const Tensor& self) { return self.numel() * element_size(self); });
  binder.method(
      "get_device(self)", [](const Tensor& self) { return self.device().index().value_or(-1); },
      "The index of the device, or -1 if it has none, as the CPU does.");
  binder.method("element_size(self)", element_size, "The bytes of one element.");
  binder.method("dim(self)", &Tensor::dim, "The number of dimensions.");
  binder.method("size(self, dim)", &Tensor::size, "The size of one dimension.");
  binder.method("size(self)", &Tensor::shape, "The shape.");
  binder.method("stride(self, dim)", &Tensor::stride, "The step in elements along one dimension.");
  binder.method("stride(self)", strides, "The step along each.");
  binder.method("storage_offset(self)", &Tensor::storage_offset,
                "Where the first element lies in the storage, in elements.");
  binder.method("is_contiguous(self, *, memory_format=None)", is_contiguous,
                "Whether the elements lie without gaps, in the order of that format.");
  binder.method("data_ptr(self)", exposed_address,
                "The address of the first element, on the tensor's device.");
  constexpr Forms kBoth = kFunction | kMethod;
  binder.op(kBoth, "numel(input)", &Tensor::numel, "The number of elements.");
  binder.op(kBoth, "is_floating_point(input)", &Tensor::is_floating_point,
            "Whether the dtype is a floating-point one.");
  binder.op(kBoth, "is_complex(input)", &Tensor::is_complex, "Whether the dtype is a complex one.");
  binder.op(
      kBoth, "is_signed(input)", [](const Tensor& self) { return is_signed(self.dtype()); },
      "Whether the dtype holds negative numbers.");
  binder.tensor.attr("ndimension") = binder.tensor.attr("dim");
  binder.tensor.attr("nelement") = binder.tensor.attr("numel");
  def(
      binder.module, "is_tensor(obj)",
      [](nb::handle object) { return as_tensor(object) != nullptr; }, "Whether obj is a tensor.");
}

void bind_protocols(Binder& binder) {
  binder.method("item(self) -> typing.Any", item, "The only element, as a Python number.");
  binder.method("__float__(self)",
                [](const Tensor& self) { return only_element("float", self).as<double>(); });
  binder.method("__int__(self)",
                [](const Tensor& self) { return to_int(only_element("int", self)); });
  binder.method("__complex__(self) -> complex", to_complex);
  binder.method("__bool__(self)", truth);
  binder.method("__index__(self)", as_index);
  binder.method("__len__(self)", length);
  binder.method("__iter__(self)", iterate);
  binder.method("__reversed__(self)",
                [](const Tensor& self) { return self.dim() > 0 ? flip(self, 0) : self; });
  binder.method("__contains__(self, value, /)", [](const Tensor& self, const Operand& value) {
    return any(eq(self, value)).item<bool>();
  });
}

}  // namespace

void bind_tensor(Binder& binder) {
  bind_construction(binder.tensor);
  binder.method("new(self, *args, size=None, device=None) -> Tensor", legacy_new,
                "As the constructor, but with this tensor's dtype and device.");
  bind_description(binder);
  bind_protocols(binder);
}

}  // namespace plait::python
