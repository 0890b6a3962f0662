// The Tensor class: construction, what a tensor tells about itself, and Python's protocols.

#include "binder.h"
#include "core/backend.h"
#include "exchange/foreign_array.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait::python {
namespace {

/// `Tensor(other)` shares values, `Tensor(2, 3)` takes sizes, and anything else is data.
Tensor construct(const nb::args& arguments) {
  if (arguments.size() == 0) return empty({0});
  const nb::handle first = arguments[0];
  if (arguments.size() == 1) {
    if (const Tensor* source = as_tensor(first)) return source->detach();
    const nb::module_ module = nb::module_::import_("plait._C");
    if (PySequence_Check(first.ptr()) != 0 && !nb::isinstance(first, module.attr("_Size"))) {
      const nb::object made = module.attr("tensor")(first, "dtype"_a = get_default_dtype());
      return as_tensor(made)->detach();
    }
  }
  return empty(variadic_dims("Tensor", arguments));
}

Scalar only_element(std::string_view op, const Tensor& self) {
  PLAIT_CHECK_AS(
      ValueError, self.numel() == 1,
      "{}: only one element tensors can be converted to Python scalars, but got shape {}", op,
      self.shape());
  return self.item();
}

bool truth(const Tensor& self) {
  PLAIT_CHECK(self.numel() == 1, "bool: Boolean value of Tensor with {} is ambiguous; got shape {}",
              self.numel() == 0 ? "no values" : "more than one value", self.shape());
  return self.item<bool>();
}

/// True becomes 1.
Scalar without_bool(Scalar number) {
  return number.dtype() == DType::Bool ? number.as<int64_t>() : number;
}

nb::int_ as_index(const Tensor& self) {
  PLAIT_CHECK_AS(TypeError, self.numel() == 1 && !self.is_floating_point(),
                 "only integer tensors of a single element can be converted to an index, but got a "
                 "{} tensor of shape {}",
                 self.dtype(), self.shape());
  return nb::int_(nb::cast(without_bool(self.item())));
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

void bind_description(Binder& binder) {
  binder.tensor.def_prop_ro("shape", [](const Tensor& self) { return self.shape(); })
      .def_prop_ro("ndim", [](const Tensor& self) { return self.dim(); })
      .def_prop_ro("dtype", [](const Tensor& self) { return self.dtype(); })
      .def_prop_ro("device", [](const Tensor& self) { return self.device(); })
      .def_prop_ro("is_cpu", [](const Tensor& self) { return self.device().is_cpu(); })
      .def_prop_ro("is_cuda",
                   [](const Tensor& self) {
                     return self.device().type() == resolve_alias(DeviceType::Cuda);
                   })
      .def_prop_ro("is_opencl",
                   [](const Tensor& self) {
                     return self.device().type() == resolve_alias(DeviceType::OpenCL);
                   })
      .def_prop_ro("is_mps",
                   [](const Tensor& self) { return self.device().type() == DeviceType::Mps; })
      .def_prop_ro("is_sparse", [](const Tensor& /*self*/) { return false; })
      .def(
          "get_device", [](const Tensor& self) { return self.device().index().value_or(-1); },
          "The index of the device, or -1 if it has none, as the CPU does.")
      .def_prop_ro("is_meta", [](const Tensor& self) { return self.device().is_meta(); })
      .def_prop_ro("itemsize", [](const Tensor& self) { return itemsize(self.dtype()); })
      .def_prop_ro("nbytes",
                   [](const Tensor& self) { return self.numel() * itemsize(self.dtype()); })
      .def(
          "element_size", [](const Tensor& self) { return itemsize(self.dtype()); },
          "The bytes of one element.")
      .def(
          "dim", [](const Tensor& self) { return self.dim(); }, "The number of dimensions.")
      .def(
          "size", [](const Tensor& self, int64_t dim) { return self.size(dim); }, "dim"_a,
          "The size of one dimension, or the shape.")
      .def("size", [](const Tensor& self) { return self.shape(); })
      .def(
          "stride", [](const Tensor& self, int64_t dim) { return self.stride(dim); }, "dim"_a,
          "The step in elements along one dimension, or along each.")
      .def("stride", strides)
      .def(
          "storage_offset", [](const Tensor& self) { return self.storage_offset(); },
          "Where the first element lies in the storage, in elements.")
      .def(
          "is_contiguous",
          [](const Tensor& self, MemoryFormat format) { return self.is_contiguous(format); },
          nb::kw_only(), "memory_format"_a = MemoryFormat::Contiguous,
          "Whether the elements lie without gaps, in the order of that format.")
      .def("data_ptr", exposed_address,
           "The address of the first element, on the tensor's device.");
  binder.function_and_method(
      "numel", [](const Tensor& self) { return self.numel(); }, "The number of elements.");
  binder.function_and_method(
      "is_floating_point", [](const Tensor& self) { return self.is_floating_point(); },
      "Whether the dtype is a floating-point one.");
  binder.function_and_method(
      "is_complex", [](const Tensor& /*self*/) { return false; },
      "False, as there are no complex dtypes.");
  binder.function_and_method(
      "is_signed", [](const Tensor& self) { return is_signed(self.dtype()); },
      "Whether the dtype holds negative numbers.");
  binder.tensor.attr("ndimension") = binder.tensor.attr("dim");
  binder.tensor.attr("nelement") = binder.tensor.attr("numel");
  binder.module.def(
      "is_tensor", [](nb::handle object) { return as_tensor(object) != nullptr; }, "obj"_a.none(),
      "Whether obj is a tensor.");
}

void bind_protocols(nb::class_<TensorObject>& tensor) {
  tensor
      .def(
          "item", [](const Tensor& self) { return self.item(); },
          nb::sig("def item(self) -> typing.Any"), "The only element, as a Python number.")
      .def("__float__", [](const Tensor& self) { return only_element("float", self).as<double>(); })
      .def("__int__",
           [](const Tensor& self) {
             return nb::int_(nb::cast(without_bool(only_element("int", self))));
           })
      .def("__bool__", truth)
      .def("__index__", as_index)
      .def("__len__", length)
      .def("__iter__", iterate)
      .def("__reversed__", [](const Tensor& self) { return self.dim() > 0 ? flip(self, 0) : self; })
      .def("__contains__", [](const Tensor& self, const Operand& value) {
        return any(eq(self, value)).item<bool>();
      });
}

}  // namespace

void bind_tensor(Binder& binder) {
  binder.tensor.def(
      "__init__",
      [](nb::pointer_and_handle<TensorObject> self, const nb::args& arguments) {
        new (self.p) TensorObject(construct(arguments), self.h);
      },
      "Shares the values of a tensor, copies data in the default dtype, or takes sizes.");
  binder.tensor.def(
      "new",
      [](const Tensor& self, const nb::args& arguments, const nb::kwargs& keywords) {
        return nb::cast<Tensor>(
            nb::module_::import_("plait._legacy").attr("new")(self, *arguments, **keywords));
      },
      "As the constructor, but with this tensor's dtype and device.");
  bind_description(binder);
  bind_protocols(binder.tensor);
}

}  // namespace plait::python
